"""One run of a function on stand-ins: what it is given, and what it must leave as it was."""

import functools
import math
import operator
from collections.abc import Sequence
from types import MethodType
from typing import Any

from .._programs import Device, Mode
from . import identity
from .bytecode import Item, Lines
from .containers import Contents, replaced
from .finishing import finish
from .operands import StandIn, is_array_like
from .recording import Recording, is_number
from .redirection import redirect
from .steps import Trace
from .tracers import Array, Scalar


def call_plain(function: Any, arguments: Sequence[Any], keywords: list[str]) -> Any:
    """The last arguments have these names."""
    count = len(arguments) - len(keywords)
    named = dict(zip(keywords, arguments[count:], strict=True))
    return identity.enter(redirect(function), arguments[:count], named)


class Run:
    def __init__(
        self,
        function: Any,
        arguments: Sequence[Any],
        keywords: list[str],
        parameters: list[str],
        options: tuple[Mode, Device],
    ) -> None:
        self.recording = recording = Recording(arguments, options, Array)
        self._function, self._keywords = function, keywords
        count = len(arguments) - len(keywords)
        self._names = [*(parameters + ["args"] * count)[:count], *keywords]
        self._given = [_stand_in(recording, slot, name) for slot, name in enumerate(self._names)]
        places = enumerate([*range(count), *keywords])
        self._real = {slot: place for slot, place in places if self._given[slot] is arguments[slot]}
        self._copies = [x for slot, x in enumerate(self._given) if slot not in self._real]
        """What has stand-ins inside. A change to one would not reach the real argument."""
        self._lines: Lines = {}
        self._guards_end = 0

    def prepare(self, expected: Lines | None, least_size: float) -> tuple[int, ...]:
        """Guards what the function reads. Gives the slots of the inputs that its arguments hold."""
        captures = self.recording.captures
        captures.add_call(self._function, self._real, expected, least_size)
        self._guards_end = len(self.recording.values)
        return tuple(captures.inputs)

    def trace(self, definition: list[tuple[str, int]]) -> Trace:
        recording = self.recording
        owner = self._function.__self__ if type(self._function) is MethodType else self._function
        real = Contents([owner, *(recording.values[slot] for slot in self._real)])
        try:
            self._replace_held_arrays()
            copies = Contents(self._copies, depth=1, room=math.inf)
            recording.check_aliases()
            plain = functools.partial(call_plain, self._function, self._given, self._keywords)
            result = identity.run_watched(recording, plain, self._lines)
            recording.definition = definition
            if real.have_gained(StandIn):
                recording.refuse(
                    "storing a traced value in an argument's item or attribute cannot be traced; "
                    "return it"
                )
            if copies.have_changed():
                recording.refuse(
                    "changing a list, dict or object of arrays cannot be traced; change a copy"
                )
            return finish(recording, result)
        except Exception as error:
            if real.have_gained(StandIn):
                real.restore()
            if recording.refusal and recording.refusal is not error:  # Some code has caught it.
                raise recording.refusal from None
            raise
        finally:
            recording.is_open = False

    def _replace_held_arrays(self) -> None:
        recording, captures = self.recording, self.recording.captures
        changes: dict[int, dict[str | Item, Any]] = {slot: {} for slot in captures.inputs}
        while changes:  # A slot comes after the one from which it was read.
            own = changes.pop(slot := max(changes))
            source = captures.sources.get(slot)
            if own:
                self._copies.append(new := replaced(recording.values[slot], own))
            else:
                key = captures.sources[slot][1]
                new = _stand_in(recording, slot, str(key.key) if isinstance(key, Item) else key)
            if source:
                changes.setdefault(source[0], {})[source[1]] = new
            elif slot == captures.owner:
                self._function = MethodType(self._function.__func__, new)
            else:
                self._given[slot] = new

    def all_lines(self) -> Lines:
        """The lines that have run, in this trace or an earlier one."""
        seen = self.recording.captures.lines or {}
        return seen | {code: own | seen.get(code, own) for code, own in self._lines.items()}

    def _had_no_effect(self) -> bool:
        recording, expected = self.recording, self.recording.captures.lines
        is_known = recording.captures.is_known and expected in (None, self.all_lines())
        is_known = is_known and recording.captures.watches_hold()
        return is_known and recording.still_hold(self._guards_end)

    def is_reusable(self) -> bool:
        """A function that changes what it has read must run at each call."""
        return self.recording.is_reusable and self._had_no_effect()

    def can_be_repeated(self) -> bool:
        """Whether another run, with other arrays as inputs, would show no sign of this one."""
        captures = self.recording.captures
        return captures.has_copies and self._had_no_effect()


def _stand_in(recording: Recording, slot: int, name: str) -> object:
    value = recording.values[slot]
    if is_number(value) and type(value) is not bool:
        return Scalar(recording, slot, name)
    if is_array_like(value):
        return Array(recording, recording.add_array(slot, name), slot)
    if type(value) in (tuple, list) and value and all(map(is_array_like, value)):
        count = len(recording.guard(slot, _types_of))
        slots = [recording.add_step(operator.itemgetter(i), slot) for i in range(count)]
        return type(value)(_stand_in(recording, own, f"{name}{i}") for i, own in enumerate(slots))
    return value


def _types_of(values: Sequence[object]) -> tuple[type, ...]:
    return tuple(map(type, values))
