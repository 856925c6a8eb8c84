"""Copies of a function's code, in which a hook sees the operands of some instructions first.

np.asarray(x) asks x for a real array, and `table[x]` asks it for an index, so no stand-in can
follow either. Replacing np.asarray would show in other threads. Instead the tracer runs a copy of
the function's code, with the same globals and cells, and a few more instructions:

    f(a, b)         runs as     (hook + f)(a, b)
    y[i] = v        runs as     i, y, v = hook + [v, y, i];  y[i] = v

A hook returns before the original instruction runs, so it adds no frame to the stack. Most of the
time it gives back what it got. redirection.py has the hooks.
"""

import dis
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from .bytecode import is_subscript

_IS_KNOWN_FORMAT = sys.implementation.name == "cpython" and sys.version_info < (3, 16)
"""Elsewhere code runs as it is, and what would need a hook is refused."""

_NULL_COMES_FIRST = sys.version_info < (3, 13)
"""Whether a call has a NULL below its function on the stack, or above it."""

_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_CALL_PREFIXES = ("KW_NAMES", "PRECALL")
_STORES = {"STORE_SUBSCR": 3, "STORE_SLICE": 4}
_JUMP_PREFIXES = 2
"""Each jump has this many EXTENDED_ARGs, so that no offset depends on another."""


class Hook:
    """`hook + value` takes one instruction, which is the same in each version of Python."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __add__(self, value: Any) -> Any:
        return self._function(value)


class Hooks(NamedTuple):
    """All but the first take a list of the operands, and give them back in reverse."""

    call: Hook
    subscript: Hook
    store: Hook
    update: Hook
    update_item: Hook
    """For the operator of `y[i] += v`, whose result is stored next."""


class _Original(NamedTuple):
    code: CodeType


def original_of(code: CodeType) -> CodeType:
    last = code.co_consts[-1] if code.co_consts else None
    return last.code if type(last) is _Original else code


def _sample(a: Any, b: Any) -> Any:
    a, b = a + b.attribute
    return a


_SAMPLES = {
    step.opname: (step.arg or 0, (after.offset - step.offset) // 2 - 1)
    for step, after in itertools.pairwise(dis.get_instructions(_sample))
}
"""Each instruction's argument there, and the length of the cache that follows it."""


def _encode(name: str, argument: int = 0, caches: int | None = None, prefixes: int = 0) -> bytes:
    parts = argument.to_bytes(max(prefixes + 1, (argument.bit_length() + 7) // 8), "big")
    opcodes = [*[dis.EXTENDED_ARG] * (len(parts) - 1), dis.opmap[name]]
    caches = _SAMPLES.get(name, (0, 0))[1] if caches is None else caches
    return bytes(itertools.chain(*zip(opcodes, parts, strict=True))) + bytes(2 * caches)


def _swap(depth: int) -> bytes:
    return _encode("SWAP", depth) if depth > 1 else b""


def _apply_hook(constant: int) -> bytes:
    """To the top of the stack."""
    add = _encode("BINARY_OP", _SAMPLES["BINARY_OP"][0])
    return _encode("LOAD_CONST", constant) + _swap(2) + add


def _decorates(steps: list[dis.Instruction], index: int) -> bool:
    """A decorator is called with no NULL, and has its argument where the function would be."""
    while steps[index].opname in ("CALL", "PRECALL") and steps[index].arg == 0:
        index -= 1
    return steps[index].opname == "MAKE_FUNCTION"


def _insertions(steps: list[dis.Instruction], first_hook: int) -> Iterator[tuple[int, bytes]]:
    """What to put before which instruction."""

    def apply(hook: str) -> bytes:
        return _apply_hook(first_hook + Hooks._fields.index(hook))

    def apply_to_list(hook: str, count: int) -> bytes:
        return _encode("BUILD_LIST", count) + apply(hook) + _encode("UNPACK_SEQUENCE", count)

    for index, step in enumerate(steps):
        if step.opname in _CALLS:
            start = index
            while steps[start - 1].opname in _CALL_PREFIXES:
                start -= 1
            taken = -sum(dis.stack_effect(x.opcode, x.arg) for x in steps[start : index + 1])
            if not (_NULL_COMES_FIRST and _decorates(steps, index)):
                swap = _swap(taken if _NULL_COMES_FIRST else taken + 1)
                yield start, swap + apply("call") + swap
        elif step.opname in _STORES:
            yield index, apply_to_list("store", _STORES[step.opname])
        elif is_subscript(step):
            yield index, apply_to_list("subscript", 2)
        elif step.opname == "BINARY_OP" and step.argrepr.endswith("="):
            following = next(x.opname for x in steps[index + 1 :] if x.opname != "SWAP")
            yield index, apply_to_list("update_item" if following in _STORES else "update", 2)


def _copy_of(step: dis.Instruction, caches: int, jump: int = 0) -> bytes:
    argument = step.arg or 0
    if step.opcode in dis.hasjrel:
        return _encode(step.opname, argument + jump, caches, _JUMP_PREFIXES)
    is_method = step.opname == "LOAD_ATTR" and sys.version_info >= (3, 12) and argument & 1
    if _NULL_COMES_FIRST and (is_method or step.opname == "LOAD_METHOD"):
        # As a bound method, it lies where any other function would.
        return _encode("LOAD_ATTR", argument - is_method) + _encode("PUSH_NULL") + _swap(2)
    return _encode(step.opname, argument, caches)


def rewrite(code: CodeType, hooks: Hooks) -> CodeType:
    return _rewrite(code, code.co_filename, hooks)  # Code of two files may compare equal.


@functools.lru_cache(maxsize=2048)
def _rewrite(code: CodeType, _: str, hooks: Hooks) -> CodeType:
    every = list(dis.get_instructions(code))
    is_delegating = any(step.opname == "SEND" for step in every)  # Its jump is read as one byte.
    if not _IS_KNOWN_FORMAT or is_delegating or original_of(code) is not code:
        return code
    all_ends = [*(step.offset for step in every[1:]), len(code.co_code)]
    steps = [step for step in every if step.opname != "EXTENDED_ARG"]
    ends = [end for step, end in zip(every, all_ends, strict=True) if step.opname != "EXTENDED_ARG"]
    caches = [(end - step.offset) // 2 - 1 for step, end in zip(steps, ends, strict=True)]
    before = dict(_insertions(steps, len(code.co_consts)))
    parts = [before.get(i, b"") + _copy_of(step, caches[i]) for i, step in enumerate(steps)]
    moved = dict(zip([0, *ends], itertools.accumulate(map(len, parts), initial=0), strict=True))
    for i, (step, end) in enumerate(zip(steps, ends, strict=True)):
        if step.opcode in dis.hasjrel:
            growth = abs(moved[step.argval] - moved[end]) - abs(step.argval - end)
            parts[i] = _copy_of(step, caches[i], growth // 2)
    constants = [rewrite(x, hooks) if type(x) is CodeType else x for x in code.co_consts]
    return code.replace(
        co_code=b"".join(parts),
        co_consts=(*constants, *hooks, _Original(code)),
        co_stacksize=code.co_stacksize + 2,
        co_linetable=bytes(_line_table(code.co_firstlineno, steps, parts)),
        co_exceptiontable=bytes(_exception_table(code, moved)),
    )


# ---- The two tables, in the formats of CPython's InternalDocs ----


def _digits(number: int) -> list[int]:
    """Six bits each, the lowest first."""
    return [number >> shift & 63 for shift in range(0, max(number.bit_length(), 1), 6)]


def _continued(digits: list[int]) -> list[int]:
    return [*(digit | 64 for digit in digits[:-1]), digits[-1]]


def _line_table(line: int, steps: list[dis.Instruction], parts: list[bytes]) -> Iterator[int]:
    """Each entry covers up to 8 instructions, with a full position (form 14) or none (15)."""
    for step, part in zip(steps, parts, strict=True):
        first, last, *columns = step.positions or (None, None)
        for left in range(len(part) // 2, 0, -8):
            yield 128 | (15 if first is None else 14) << 3 | min(left, 8) - 1
            if first is not None:
                change, line = abs(first - line) << 1 | (first < line), first
                numbers = [0 if column is None else column + 1 for column in columns]
                for number in [change, (last or first) - first, *numbers]:
                    yield from _continued(_digits(number))


def _exception_table(code: CodeType, moved: dict[int, int]) -> Iterator[int]:
    entries: Any = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    for entry in entries:
        start, end, target = (moved[x] // 2 for x in (entry.start, entry.end, entry.target))
        numbers = [start, end - start, target, entry.depth << 1 | entry.lasti]
        first, *rest = (byte for x in numbers for byte in _continued(_digits(x)[::-1]))
        yield from (first | 128, *rest)
