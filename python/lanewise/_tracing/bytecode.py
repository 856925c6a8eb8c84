"""What a function's instructions say: which names it reads, and where it asks about its values."""

import dis
import functools
import itertools
from types import CodeType, FrameType
from typing import Any, NamedTuple

Name = tuple[str, ...] | None
"""A variable and its attributes. It is empty for a constant, and None for any other expression."""

_VARIABLES = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
_UNFOLLOWED = ("IMPORT_NAME", "LOAD_BUILD_CLASS", "STORE_GLOBAL", "DELETE_ATTR")
_BACK_DOORS = ("__globals__", "__closure__", "__dict__", "gi_frame", "__getattribute__")

_CLASS_ASKERS = ("isinstance", "_abc_instancecheck", "__class__")
_WRITERS = {"out", "fill", "sort", "put", "putmask", "place", "copyto", "shuffle", "at", "inplace"}


class Site(NamedTuple):
    """Something on a line that identity.py must check before the line runs."""

    question: str
    """One of "is", "call" and "write"."""
    names: tuple[Name, ...]


Lines = dict[CodeType, set[int]]
"""The lines of each code object that have run."""


class Item(NamedTuple):
    key: Any


Path = tuple[str | Item, ...]
"""Attributes and constant subscripts, such as those after `a` in `a.b["c"]`.

It ends with Item(isinstance) if the value is only handed to that function.
"""


class Reads(NamedTuple):
    globals: list[tuple[str, Path]]
    variables: list[tuple[str, Path]]
    names: frozenset[str]
    """Of every attribute and global."""
    stored: frozenset[str]
    """The attributes that it assigns to. It uses their owners whole."""


@functools.lru_cache(maxsize=1024)
def reads_of(code: CodeType, lines: frozenset[int] | None) -> Reads | None:
    """On those lines, or on all. None if it also reads or changes what no path describes."""
    found: list[tuple[bool, str, Path]] = []
    every = [x for own in nested(code) for x in dis.get_instructions(own)]
    every = [step for step in every if step.opname != "EXTENDED_ARG"]
    names, stored, is_open, asked = set(), set(), False, None
    for before, step, after in zip([every[0], *every], every, [*every[1:], every[0]], strict=False):
        line = step.positions and step.positions.lineno
        if lines is not None and line and line not in lines:
            is_open = False
            continue
        is_nonlocal = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        is_back_door = step.opname == "LOAD_ATTR" and step.argval in _BACK_DOORS
        if is_nonlocal or is_back_door or step.opname in _UNFOLLOWED:
            return None
        if step.opcode in dis.hasname:
            names.add(step.argval)
        if step.opname == "STORE_ATTR":
            stored.add(step.argval)
        is_callee = step.opname == "LOAD_GLOBAL" and (step.arg or 0) & 1
        if asked and step.opname in ("PRECALL", "CALL") and step.arg == 2:
            found[asked:] = map(_only_asked_about, found[asked:])
        if is_callee or not _is_operand(step):
            asked = len(found) + 1 if is_callee and step.argval == "isinstance" else None
        if is_open and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            found[-1] = (*found[-1][:2], (*found[-1][2], step.argval))
        elif is_open and is_subscript(step) and _is_key(before):
            found[-1] = (*found[-1][:2], (*found[-1][2], Item(before.argval)))
        elif not (_is_key(step) and is_subscript(after)):
            loaded = _loaded_by(step)
            found += [(step.opname == "LOAD_GLOBAL", name, ()) for name in loaded]
            is_open = bool(loaded)
    reads = dict.fromkeys(found)
    return Reads(
        [(name, path) for is_global, name, path in reads if is_global],
        [(name, path) for is_global, name, path in reads if not is_global],
        frozenset(names),
        frozenset(stored),
    )


def _is_operand(step: dis.Instruction) -> bool:
    """Whether it loads a variable or an attribute, or makes a tuple, and starts no other call."""
    is_method = step.opname == "LOAD_ATTR" and step.argrepr != step.argval
    return step.opname.startswith((*_VARIABLES, "LOAD_ATTR", "BUILD_TUPLE")) and not is_method


def _only_asked_about(read: tuple[bool, str, Path]) -> tuple[bool, str, Path]:
    is_global, name, path = read
    return is_global, name, (*path, Item(isinstance)) if is_global else path


def _loaded_by(step: dis.Instruction) -> tuple[str, ...]:
    if not step.opname.startswith((*_VARIABLES, "STORE_FAST_LOAD_FAST")):
        return ()
    names = step.argval if type(step.argval) is tuple else (step.argval,)
    return names[1:] if step.opname.startswith("STORE") else names


def _is_key(step: dis.Instruction) -> bool:
    return step.opname in _CONSTANTS and type(step.argval) in (int, str)


def is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname, step.argrepr) == ("BINARY_OP", "[]")


@functools.lru_cache(maxsize=1024)
def compares_identities(code: CodeType) -> bool:
    """With anything but a constant, such as None."""
    steps = [x.opname for own in nested(code) for x in dis.get_instructions(own)]
    return any(b == "IS_OP" and a not in _CONSTANTS for a, b in itertools.pairwise(steps))


def is_trusted(globals: dict[str, Any]) -> bool:
    """Whether a module goes on to ask a stand-in, whatever its type. Its lines are not watched."""
    name = str(globals.get("__name__"))
    return name.partition(".")[0] in ("lanewise", "numpy", "copy") or name == "torch.overrides"


def nested(code: CodeType) -> list[CodeType]:
    """With the functions and comprehensions inside it."""
    return [code, *(x for own in code.co_consts if type(own) is CodeType for x in nested(own))]


@functools.lru_cache(maxsize=1024)
def sites_of(code: CodeType, is_rewritten: bool) -> dict[int | None, list[Site]]:
    """For each line. Operands are found by following the loads since the last other instruction."""
    sites: dict[int | None, list[Site]] = {}
    loaded: list[Name] = []
    firsts: dict[int | None, Name] = {}
    for step in dis.get_instructions(code):
        line, name = step.positions.lineno if step.positions else None, step.opname
        found = sites.setdefault(line, [])
        words = step.argval if type(step.argval) is tuple else (step.argval,)
        if name == "KW_NAMES":
            words = code.co_consts[step.arg or 0]
        is_writer = not name.startswith((*_VARIABLES, "STORE")) and any(
            type(word) is str and (word in _WRITERS or word[-1:] == "_" != word[:1])
            for word in words
        )
        if is_writer or name in ("STORE_SUBSCR", "STORE_SLICE"):
            found.append(Site("write", (None,)))
        if name == "BINARY_OP" and step.argrepr.endswith("="):
            found.append(Site("write", (firsts.get(line),)))
        if name in ("EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP"):
            continue
        is_called = name == "LOAD_GLOBAL" and (step.arg or 0) & 1
        if is_rewritten and is_called and step.argval == "type":
            loaded.append(None)  # That call is redirected, and gets the real answer.
        elif variables := _loaded_by(step):
            loaded += [(variable,) for variable in variables]
            firsts.setdefault(line, loaded[-1])
        elif name in _CONSTANTS:
            loaded.append(() if type(step.argval) in (type(None), bool, type(...), str) else None)
        elif name in ("LOAD_ATTR", "LOAD_METHOD") and loaded:
            is_first = firsts.get(line) is loaded[-1]
            loaded[-1] = (*(loaded[-1] or ("",)), step.argval)
            firsts[line] = loaded[-1] if is_first else firsts.get(line)
        else:
            if name == "IS_OP":
                found.append(Site("is", tuple([None, None, *loaded][-2:])))
            count = (step.arg or 0) if name == "CALL" else 0
            if 0 < count < len(loaded) and loaded[-count - 1]:
                found.append(Site("call", tuple(loaded[-count - 1 :])))
                del loaded[-count - 1 :]
            # The rest may be called with other expressions, or handed to something that calls them.
            found += [Site("call", (own, None, None)) for own in loaded if own]
            loaded = [None]
    return {line: found for line, found in sites.items() if found}


def is_at_operator(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("BINARY_OP", "COMPARE_OP")


def is_asking(frame: FrameType, attribute: str) -> bool:
    """Whether Python code wants to know about it. C code that looks one up means to use it."""
    return frame.f_lasti in _questions(frame.f_code, attribute == "__class__")


@functools.lru_cache(maxsize=1024)
def _questions(code: CodeType, is_class: bool) -> set[int]:
    """The offsets of the instructions that ask for a class, or else for an attribute."""
    askers = _CLASS_ASKERS if is_class else ("hasattr", "getattr")
    offsets: set[int] = set()
    if set(askers).isdisjoint(code.co_names) and not has_instruction(code, "MATCH_CLASS"):
        return offsets
    starts, is_question = set(), False
    for step in dis.get_instructions(code):
        start = step.positions and (step.positions.lineno, step.positions.col_offset)
        if is_question:  # f_lasti may be at the end of the last instruction's cache.
            offsets.update(range(max(offsets), step.offset))
        if step.opname == "LOAD_GLOBAL" and step.argval in askers:
            starts.add(start)
        is_question = step.opname in ("PRECALL", "CALL") and start in starts
        is_question |= is_class and (step.opname == "MATCH_CLASS" or step.argval == "__class__")
        if is_question:
            offsets.add(step.offset)
    return offsets


def has_instruction(code: CodeType, name: str) -> bool:
    return any(dis.opmap[name] in own.co_code[::2] for own in nested(code))
