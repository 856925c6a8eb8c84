"""The Python work that each call repeats before its kernel runs.

Values live in numbered slots: first the call's arguments, and then constants and the results of
steps. A step applies a function to some slots. A guard is a step whose result must be the same as
when the function was traced. extension/dispatcher.c takes the steps, and reads the fields of Step
and Trace by position.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import is_same

Watch = tuple[object, ...]
"""A dict and a key, or an object and an attribute; then its value, unless it must be absent."""


class Step(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[int, ...]
    result: int
    is_guard: bool


class Trace(NamedTuple):
    run: Callable[..., Any]
    watches: tuple[Watch, ...]
    later_values: tuple[Any, ...]
    """The slots after the arguments. A guard's holds the result that it expects."""
    steps: tuple[Step, ...]
    input_slots: tuple[int, ...]


def itself(value: object) -> object:
    return value


class Steps:
    def __init__(self, arguments: Sequence[object]) -> None:
        self.values: list[Any] = list(arguments)
        self.watches: dict[object, Watch] = {}
        self.is_reusable = True
        self._argument_count = len(arguments)
        self._steps: dict[int, Step] = {}
        self._expected: dict[int, Any] = {}
        self._results: dict[object, int] = {}
        self._errors: dict[str, Any] = dict(np.geterr())

    def sets_own_errors(self) -> bool:
        """Whether the function has asked NumPy to raise where it otherwise would not."""
        now: Any = np.geterr()
        return now != self._errors and any(
            how in ("raise", "call") for _, how in now.items() - self._errors.items()
        )

    def keep(self, value: object) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def add_step(self, function: Callable[..., Any], *slots: int) -> int:
        self.is_reusable &= not self.sets_own_errors()
        try:
            value = function(*[self.values[slot] for slot in slots])
        except Exception:
            self.is_reusable = False  # The function may catch it.
            raise
        return self.add_done_step(function, slots, value)

    def add_done_step(self, function: Callable[..., Any], slots: Sequence[int], value: Any) -> int:
        slot = self.keep(value)
        self._steps[slot] = Step(function, tuple(slots), slot, False)
        return slot

    def expect(self, slot: int, snapshot: object) -> None:
        """Makes a guard of the step that fills the slot."""
        if slot not in self._steps:
            slot = self.add_step(itself, slot)
        self._expected[slot] = snapshot

    def guard_all(self, function: Callable[..., Any], *slots: int) -> Any:
        """Gives the function's value for those slots. The trace now depends on it."""
        if (function, slots) not in self._results:
            self._results[function, slots] = result = self.add_step(function, *slots)
            self.expect(result, self.values[result])
        return self.values[self._results[function, slots]]

    def guard(self, slot: int, function: Callable[[Any], Any] = itself) -> Any:
        return self.guard_all(function, slot)

    def still_hold(self, end: int) -> bool:
        """Whether the guards before that slot would pass, were they taken now."""
        values = self.values[:end]
        for slot, (function, operands, *_) in self._steps.items():
            if slot >= end:
                break
            try:
                values[slot] = function(*[values[own] for own in operands])
            except (AttributeError, LookupError):
                return False
            if slot in self._expected and not is_same(values[slot], self._expected[slot]):
                return False
        return True

    def to_trace(self, run: Callable[..., Any], input_slots: Sequence[int]) -> Trace:
        # A trace must not keep one call's arrays alive.
        later = [
            self._expected.get(slot) if slot in self._steps else value
            for slot, value in enumerate(self.values)
        ]
        steps = [x._replace(is_guard=x.result in self._expected) for x in self._steps.values()]
        watches = tuple(self.watches.values())
        del later[: self._argument_count]
        return Trace(run, watches, tuple(later), tuple(steps), tuple(input_slots))
