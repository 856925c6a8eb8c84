"""Whether a function is sure to do the same again, given the same arguments.

It is if all the code that it can reach is pure, and all the data that it can reach is unchanged.
Its instructions say what that is. For `x * self.gain + TABLE["bias"]`, the guards are:

    self.gain       is 2.0
    TABLE["bias"]   is an array with these bytes

An array that only an argument leads to, as `self.u`, can be an input instead: see containers.py.
A tensor must be one, since a copy would not carry its gradient.

A variable that holds something immutable gets a watch, which is cheaper. A dict, list or object
that is used whole, as by a loop or a call, is guarded whole. Anything else, such as a call of
`time` or a random generator, may differ next time, and the function is traced at each call.

Libraries often warn or log on a branch that is seldom taken. So if a function reaches something of
that kind, its next trace looks only at the lines that have run, and is kept if no other runs.
"""

import builtins
import collections
import enum
import functools
import inspect
import itertools
import math
import operator
import sys
import types
from collections.abc import Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any, Generic

import numpy as np

from .._core import Dispatcher, Kernel, dtype_names
from .._programs import compile, evaluate
from .._wrapped import is_instance
from .bytecode import Item, Lines, Path, Reads, compares_identities, is_trusted, nested, reads_of
from .containers import can_replace
from .steps import Steps

_IMMUTABLE_TYPES = (type(None), bool, int, float, complex, str, bytes, range, Kernel)
_SUBSCRIPTED = (dict, list, tuple, collections.OrderedDict, types.MappingProxyType)

_PURE_MODULES = ("math", "cmath", "_operator")
_PURE_BUILTINS = """abs all any bool complex dict divmod enumerate filter float hasattr int
    isinstance len list map max min pow range reversed round set slice sorted str sum tuple zip
    callable frozenset issubclass iter next Ellipsis NotImplemented"""
_PURE_IN_NUMPY = """arange array asanyarray asarray ascontiguousarray dtype empty errstate eye finfo
    full iinfo isscalar issubdtype ndarray ones zeros broadcast_shapes fromiter identity
    promote_types tri"""
_PURE_IN_ITERTOOLS = "accumulate chain combinations pairwise permutations product repeat"
_PURE = {
    id(value): value
    for value in [
        *(getattr(builtins, name) for name in _PURE_BUILTINS.split()),
        *(getattr(np, name) for name in _PURE_IN_NUMPY.split()),
        *(getattr(itertools, name) for name in _PURE_IN_ITERTOOLS.split()),
        *(collections.OrderedDict, functools.partial, functools.reduce, compile, evaluate),
    ]
}
_PANDAS_CLASSES = ("Series", "DataFrame", "Index", "DatetimeIndex")

_PLAIN_BASES = (object, tuple, types.SimpleNamespace, Generic)
_UNUSED_METHODS = """init post_init new init_subclass class_getitem repr str hash setattr delattr
    getstate setstate getnewargs reduce replace annotate_func dict weakref"""
_UNUSED = {f"__{name}__" for name in _UNUSED_METHODS.split()}
"""Pure code cannot reach these methods of an object that exists, or learns no number from them."""
_FIELD = type(vars(collections.namedtuple("_Pair", "first"))["first"])

_MAX_SLOTS = 1000
_MAX_BYTES = 1 << 20
"""Beyond these, checking would save little, and each trace would hold a large copy."""
_MAX_DEPTH = 16

_MISSING: Any = object()


class _UnstableError(Exception):
    """The function can reach something that no guard covers."""


class Captures:
    def __init__(self, steps: Steps) -> None:
        self.lines: Lines | None = None
        """The lines that are expected to run, or None for all."""
        self.is_known = True
        """Whether guards cover all that was looked at."""
        self.arrays: list[int] = []
        """The slots of the arrays that are constants."""
        self.has_copies = False
        """Whether guards compare those with copies."""
        self.inputs: list[int] = []
        """The slots of the arrays that get stand-ins."""
        self.sources: dict[int, tuple[int, str | Item]] = {}
        """For each slot that was read from another: that one, and the key."""
        self.owner: int | None = None
        """The slot of `self`, if the function is a bound method."""
        self.functions: set[FunctionType] = set()
        self._steps, self._values = steps, steps.values
        self._reads: dict[object, int] = {}
        self._firsts: dict[int, int] = {}
        self._followed: set[object] = set()
        self._objects: list[int] = []
        self._tensors: list[int] = []
        self._names: set[str] = set()
        self._stored: set[str] = set()
        self._callables: list[object] = []
        self._shared: set[int] = set()

    @property
    def is_complete(self) -> bool:
        """Whether these are all that it can reach, on any line."""
        return self.is_known and self.lines is None

    def add_call(
        self, function: Any, arguments: dict[int, int | str], lines: Lines | None, least_size: float
    ) -> None:
        """`arguments` has the slot, and the position or keyword, of each that gets no stand-in.

        A NumPy array in one of them is an input if it has at least `least_size` elements, and a
        tensor unless that is infinite.
        """
        self.lines = lines
        try:
            self.owner = self._use(function)
            for slot, place in arguments.items():
                self._pass(slot, function, place)
            self._follow_names()
            self._guard_stores()
            self._guard_arrays({*arguments, self.owner}, least_size)
            self._guard_identities()
        except _UnstableError:
            self.is_known = self._steps.is_reusable = False

    def watches_hold(self) -> bool:
        return all(
            _look_up(owner, str(name)) is (value[0] if value else _MISSING)
            for owner, name, *value in self._steps.watches.values()
        )

    # ---- Code ----

    def _use(self, value: Any) -> int | None:
        """For what a watch covers, or the fused function holds. Gives a method's `self` a slot."""
        if type(value) is MethodType:
            self._use(value.__func__)
            self._pass(owner := self._steps.keep(value.__self__), value.__func__, 0)
            return owner
        if not self._add_immutable(value):
            self._follow(self._steps.keep(value), ())
        return None

    def _add_immutable(self, value: Any) -> bool:
        """False for data that can change in place."""
        kind = type(value)
        if issubclass(kind, FunctionType | Dispatcher):
            self._callables.append(value)
        if kind is FunctionType and not _is_pure_in_torch(value):
            self._add_function(value)
        elif Dispatcher in kind.__mro__:
            _require(all(name.startswith("_") for name in vars(value)))
            _require(self.lines is None)  # It may use a trace of its own, and run no line.
            self._use(value._function)
        elif kind in (tuple, frozenset):
            return all(map(self._add_immutable, value))
        else:
            return _is_constant(value)
        return True

    def _add_function(self, function: Any) -> None:
        _require(not vars(function).keys() - {"__wrapped__", "__signature__"})
        # functools.wraps copies __module__, so only the globals say whose function this is.
        is_ours = function.__globals__.get("__name__") == "lanewise._functions"
        if is_ours or id(function) in _PURE or function in self.functions:
            return
        self.functions.add(function)
        # Reloading a module in a notebook gives its functions new code.
        self._watch(function, "__code__")
        reads = self._reads_of(function)
        if reads is None:
            raise _UnstableError
        self._names |= reads.names
        self._stored |= reads.stored
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._use(self._watch(function, name))
        for name, path in reads.globals:
            if name in function.__globals__:
                self._follow_name(function.__globals__, name, path)
            else:
                self._watch(function.__globals__, name)
                self._follow_name(vars(builtins), name, path)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for name, path in reads.variables:
            if name in cells:
                self._follow_name(cells[name], "cell_contents", path)

    def _reads_of(self, function: FunctionType) -> Reads | None:
        code = function.__code__
        if self.lines is None or is_trusted(function.__globals__):
            return reads_of(code, None)
        return reads_of(code, frozenset().union(*(self.lines.get(x, ()) for x in nested(code))))

    def _pass(self, slot: int, function: Any, place: int | str) -> None:
        """Follows what the function reads of the argument at that position or keyword."""
        if type(function) is MethodType:
            function, place = function.__func__, place + 1 if type(place) is int else place
        while isinstance(function, Dispatcher):
            function = vars(function)["_function"]
        paths: Sequence[Path] = [()]
        if type(function) is FunctionType and (reads := self._reads_of(function)):
            code = function.__code__
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            parameters: dict[int | str, str] = dict(enumerate(names[: code.co_argcount]))
            parameters.update({name: name for name in names[code.co_posonlyargcount :]})
            if place in parameters:
                paths = [path for name, path in reads.variables if name == parameters[place]]
        for path in paths:
            self._follow(slot, path)

    # ---- Data ----

    def _watch(self, owner: Any, name: str) -> Any:
        value = _look_up(owner, name)
        watch = (owner, name) if value is _MISSING else (owner, name, value)
        self._steps.watches[id(owner), name] = watch
        return value

    def _follow_name(self, owner: Any, name: str, path: Path) -> None:
        value = _look_up(owner, name)
        _require(value is not _MISSING)
        if type(value) is ModuleType and path and type(path[0]) is str:
            self._watch(owner, name)
            self._follow_name(vars(value) if path[0] in vars(value) else value, path[0], path[1:])
        elif path == (Item(isinstance),) and type(value) is type:
            self._watch(owner, name)
        elif not (path and isinstance(value, type)) and self._add_immutable(value):
            # A function's attributes, unlike a number's, can be assigned to.
            _require(not (path and isinstance(value, FunctionType | Dispatcher)))
            self._watch(owner, name)
        else:
            if id(owner) not in self._reads:
                self._reads[id(owner)] = self._steps.keep(owner)
            key = Item(name) if type(owner) is dict else name
            self._follow(self._read(self._reads[id(owner)], key), path)

    def _read(self, slot: int, key: str | Item) -> int:
        if (slot, key) not in self._reads:
            _require(len(self._values) < _MAX_SLOTS)
            get = operator.attrgetter(key) if isinstance(key, str) else operator.itemgetter(key.key)
            self._reads[slot, key] = self._steps.add_step(get, slot)
            self.sources[self._reads[slot, key]] = slot, key
        return self._reads[slot, key]

    def _follow(self, slot: int, path: Path) -> None:
        """The function reads along this path from the slot's value, and uses what it finds."""
        value = self._values[slot]
        if not isinstance(value, (*_IMMUTABLE_TYPES, tuple)):
            first = self._firsts.setdefault(id(value), slot)
            if first != slot and (first, slot) not in self._followed:
                self._followed.add((first, slot))
                self._steps.guard_all(operator.is_, first, slot)
                if not self._is_self_of_method(slot, first):
                    self._shared.add(first)
            slot = first
        if (slot, path) in self._followed:
            return
        self._followed.add((slot, path))
        key = path[0] if path else None
        if type(key) is Item and _has_item(value, key.key):
            self._follow(self._read(slot, key), path[1:])
        elif type(key) is str and type(value) is ModuleType:
            self._steps.expect(slot, value)
            self._follow_name(vars(value) if key in vars(value) else value, key, path[1:])
        elif type(key) is str and (_is_plain_object(value) or _is_plain_class(value)):
            self._follow_attribute(slot, key, path[1:])
        else:
            _require(not (path and isinstance(value, FunctionType | Dispatcher)))
            self._add_whole(slot)

    def _is_self_of_method(self, slot: int, owner: int) -> bool:
        """Whether the slot is `owner.method.__self__`, which in a copy of the owner is the copy."""
        method, key = self.sources.get(slot, (slot, None))
        source, name = self.sources.get(method, (None, None))
        if key != "__self__" or source != owner or type(name) is not str:
            return False
        return isinstance(inspect.getattr_static(self._values[owner], name, None), _METHODS)

    def _follow_attribute(self, slot: int, name: str, path: Path) -> None:
        value = self._values[slot]
        found = inspect.getattr_static(value, name, _MISSING)
        if found is _MISSING and (table := _table_in_module(value, name)):
            self._follow(slot, (table, Item(name), *path))
            stored = self._read(self._read(slot, table), Item(name))
            attribute = self._steps.add_step(operator.attrgetter(name), slot)
            self._steps.guard_all(operator.is_, attribute, stored)
        elif found is _MISSING or (type(found) in _FIELDS and not hasattr(value, name)):
            _require(not hasattr(type(value), "__getattr__"))
            self._steps.guard_all(hasattr, slot, self._steps.keep(name))
        elif name == "__class__":
            self._steps.guard(slot, type)
            if path:
                self._follow(self._read(slot, name), path)
        elif type(found) is property and not isinstance(value, type):
            self._watch(self._steps.guard(slot, type), name)
            self._use(found.fget)
            self._pass(slot, found.fget, 0)
        else:
            is_known = isinstance(found, (*_FIELDS, *_METHODS)) or isinstance(value, enum.EnumType)
            _require(is_known or not hasattr(type(found), "__get__"))
            self._follow(self._read(slot, name), path)

    def _add_whole(self, slot: int) -> None:
        value, steps = self._values[slot], self._steps
        kind = type(value)
        if self._add_immutable(value):
            steps.expect(slot, value)
        elif kind is np.ndarray:
            _require(not value.dtype.hasobject)
            self.arrays.append(slot)
        elif is_instance(value, "torch", "Tensor"):
            _require(value.layout == sys.modules["torch"].strided)
            self._tensors.append(slot)
        elif (snapshot := _snapshot(value, _MAX_DEPTH)) is not _MISSING:
            steps.expect(slot, snapshot)
        elif kind in (dict, list, tuple):
            steps.guard(slot, type)
            keys = steps.guard(slot, tuple) if kind is dict else range(steps.guard(slot, len))
            _require(_is_constant(tuple(keys)))
            for key in keys:
                self._follow(self._read(slot, Item(key)), ())
        elif kind is MethodType:
            self._follow(self._read(slot, "__func__"), ())
            self._pass(self._read(slot, "__self__"), value.__func__, 0)
        elif kind is functools.partial:
            for name in ("func", "args", "keywords"):
                self._follow(self._read(slot, name), ())
        else:
            _require(_is_plain_object(value))
            steps.guard(slot, type)
            self._objects.append(slot)

    def _follow_names(self) -> None:
        """Of an object that is used whole, any attribute that some code names may be read."""
        done: set[tuple[int, str]] = set()
        while pending := [
            (slot, name)
            for slot in self._objects
            for name in sorted(self._names | _implied_names(type(self._values[slot])))
            if (slot, name) not in done
        ]:
            # These two look up attributes that no instruction names.
            _require(self._names.isdisjoint(["hasattr", "format", "format_map"]))
            done.update(pending)
            for slot, name in pending:
                if hasattr(type(self._values[slot]), name) or name in _own(self._values[slot]):
                    self._follow(slot, (name,))
        for slot in self._objects:
            if hasattr(self._values[slot], "__dict__"):
                self._steps.guard(self._steps.add_step(vars, slot), tuple)

    def _guard_stores(self) -> None:
        """An assignment to an attribute must run no code, and any change must fail a guard."""
        for name in sorted(self._stored):
            for kind in {type(self._values[slot]) for slot in self._objects}:
                _require(type(kind.__setattr__) is types.WrapperDescriptorType)
                _require(not isinstance(inspect.getattr_static(kind, name, None), property))
            for owner in self._callables:
                self._watch(vars(owner), name)

    def _guard_arrays(self, roots: set[int | None], least_size: float) -> None:
        values, steps = self._values, self._steps
        arrays, tensors = dict.fromkeys(self.arrays), dict.fromkeys(self._tensors)
        _require(all(least_size < math.inf and self._is_replaceable(x, roots) for x in tensors))
        inputs = [
            slot
            for slot in arrays
            if values[slot].size >= least_size
            and values[slot].dtype.name in dtype_names
            and self._is_replaceable(slot, roots)
        ]
        self.arrays = [slot for slot in arrays if slot not in inputs]
        self.inputs = [*inputs, *tensors]
        self.has_copies = sum(values[slot].nbytes for slot in self.arrays) <= _MAX_BYTES
        steps.is_reusable &= self.has_copies
        for slot in self.arrays if self.has_copies else ():
            steps.expect(slot, values[slot].copy("K"))
        for slot in self.inputs:
            steps.guard(slot, type)

    def _is_replaceable(self, slot: int, roots: set[int | None]) -> bool:
        """Whether the function can reach it in one way only, which starts at a root."""
        while slot in self.sources and slot not in self._shared:
            slot, key = self.sources[slot]
            if not can_replace(self._values[slot], key):
                return False
        return slot in roots and slot not in self._shared

    def _guard_identities(self) -> None:
        """Where the function can tell two equal things apart. Objects compare by identity."""
        asks = any(compares_identities(function.__code__) for function in self.functions)
        if asks or len(self._objects) > 1:
            for slot in self._firsts.values() if asks else self._objects:
                if type(self._values[slot]) is not MethodType and slot not in self.inputs:
                    self._steps.guard(slot, id)


_FIELDS = (types.MemberDescriptorType, _FIELD)
_METHODS = (FunctionType, Dispatcher, staticmethod, classmethod)


def _require(condition: bool) -> None:
    if not condition:
        raise _UnstableError


def _look_up(owner: Any, name: str) -> Any:
    try:
        return owner.get(name, _MISSING) if type(owner) is dict else getattr(owner, name, _MISSING)
    except ValueError:  # A cell has no value yet.
        return _MISSING


def _is_constant(value: Any) -> bool:
    """Whether it never changes, and does nothing impure if it is called."""
    kind = type(value)
    if kind in _IMMUTABLE_TYPES or id(value) in _PURE or kind is type(np.where):
        return True
    if _is_pure_in_torch(value):
        return True
    if kind is tuple:
        return all(map(_is_constant, value))
    if kind is np.ufunc:  # np.frompyfunc makes one of any function.
        return any("O" not in signature for signature in value.types)
    if issubclass(kind, np.number | np.bool_ | np.dtype):  # A user's subclass may have attributes.
        return not hasattr(value, "__dict__")
    if issubclass(kind, enum.Enum):
        return _is_constant(value.value) and not any(map(_is_code, vars(kind).items()))
    if kind is type(len):
        return value.__module__ in _PURE_MODULES and value.__name__ not in ("is_", "is_not")
    if not issubclass(kind, type):
        return False
    if issubclass(value, np.generic | BaseException):
        return value.__module__ in ("builtins", "numpy", "ml_dtypes")
    if value.__bases__ == (tuple,) and "_fields" in vars(value):
        return not any(map(_is_code, vars(value).items()))
    return any(value is getattr(sys.modules.get("pandas"), x, None) for x in _PANDAS_CLASSES)


def _is_pure_in_torch(value: Any) -> bool:
    """A type, or a function that stands for an operator on tensors and draws no random numbers."""
    torch = sys.modules.get("torch")
    if not (torch and type(value) in (FunctionType, type(len))):
        return type(value) is getattr(torch, "dtype", None)
    name, homes = value.__name__, (torch, torch.nn.functional)
    # One of these that draws random numbers for a stand-in is refused.
    if getattr(value, "__globals__", None) is vars(torch.nn.functional):
        return True
    if not (any(vars(x).get(name) is value for x in homes) and hasattr(torch.ops.aten, name)):
        return False
    packet = getattr(torch.ops.aten, name)
    overloads = [getattr(packet, own) for own in packet.overloads()]
    firsts = [str(first.type) for x in overloads for first in x._schema.arguments[:1]]
    is_random = any(torch.Tag.nondeterministic_seeded in x.tags for x in overloads)
    return any("Tensor" in first for first in firsts) and not is_random


def _table_in_module(value: Any, name: str) -> str | None:
    """The dict in which a torch.nn.Module keeps that parameter, buffer or submodule."""
    if not is_instance(value, "torch.nn", "Module"):
        return None
    if type(value).__getattr__ is not sys.modules["torch.nn"].Module.__getattr__:
        return None
    tables = ("_parameters", "_buffers", "_modules")
    return next((table for table in tables if name in vars(value).get(table, ())), None)


def _is_code(item: tuple[str, Any]) -> bool:
    """Whether a class's attribute is a method or a property that its author wrote."""
    function = getattr(item[1], "fget", getattr(item[1], "__func__", item[1]))
    home = getattr(function, "__globals__", {"__name__": "enum"}).get("__name__", "")
    return home not in ("enum", "collections") and not home.startswith("namedtuple_")


def _snapshot(value: Any, depth: int) -> Any:
    """A copy of constants in dicts, lists and tuples, or else _MISSING."""
    if type(value) is set and all(type(item) in (int, str) for item in value):
        return set(value)
    if type(value) not in (dict, list, tuple):
        return value if _is_constant(value) else _MISSING
    _require(depth > 0 and len(value) < _MAX_SLOTS)
    items = [_snapshot(x, depth - 1) for x in (value.items() if type(value) is dict else value)]
    return _MISSING if any(x is _MISSING for x in items) else type(value)(items)


def _has_item(value: Any, key: Any) -> bool:
    if type(value) in (list, tuple):
        return type(key) is int and -len(value) <= key < len(value)
    return type(value) in _SUBSCRIPTED and key in value


def _own(value: object) -> Any:
    return vars(value) if hasattr(value, "__dict__") else ()


def _is_plain_class(value: Any) -> bool:
    """Whether its instances keep all their state in attributes."""
    if not isinstance(value, type) or id(value) in _PURE:
        return False
    is_tuple = issubclass(value, tuple) and hasattr(value, "_fields")
    is_plain = (
        issubclass(value, types.SimpleNamespace | enum.Enum) or value.__new__ is object.__new__
    )
    lookup = inspect.getattr_static(value, "__getattribute__")
    return (is_tuple or is_plain) and type(lookup) is types.WrapperDescriptorType


def _is_plain_object(value: object) -> bool:
    return _is_plain_class(type(value)) and not isinstance(value, enum.Enum)


def _implied_names(kind: type) -> frozenset[str]:
    """The attributes that Python's own syntax can use: special methods, and a tuple's fields."""
    own = [item for base in kind.__mro__ if base not in _PLAIN_BASES for item in vars(base).items()]
    special = {name for name, x in own if name.startswith("__") and hasattr(type(x), "__get__")}
    return frozenset({*special - _UNUSED, *getattr(kind, "_fields", ())})
