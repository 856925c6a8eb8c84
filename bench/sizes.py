"""Times a light and a heavy chain from 1 to 300 million elements, and measures their memory."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import lanewise

from . import measure, report
from .chains import WIDE, Array, Chain, Problem, aligned_empty

SIZES = [1, 16, 256, 4096, 16_384, 65_536, 262_144, 10**6, 4 * 10**6, 30 * 10**6, 300 * 10**6]
CHAINS = [
    Chain("light", "float32", "1.5 * x + y", {"x": WIDE, "y": WIDE}),
    Chain("heavy", "float32", "silu(x) * sin(y)", {"x": WIDE, "y": WIDE}),
]
PERIOD = 100_003
"""The inputs repeat, since so many random numbers would take longer than the measurements."""
ROUNDS = 4


@dataclass(frozen=True)
class Result:
    seconds: list[float]
    """For each element: each chain on one thread, and then on all."""
    extra_bytes: int


def resident_bytes(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return 1024 * int(match[1])


def reset_peak_memory() -> int:
    Path("/proc/self/clear_refs").write_text("5")
    return resident_bytes("VmRSS")


def repeating_array(seed: int) -> Array:
    array = aligned_empty((SIZES[-1],), np.dtype(np.float32))
    period = np.random.default_rng(seed).uniform(WIDE.low, WIDE.high, PERIOD).astype(array.dtype)
    for start in range(0, array.size, PERIOD):
        array[start : start + PERIOD] = period[: array.size - start]
    return array


def measure_size(x: Array, y: Array, out: Array, threads: int) -> Result:
    seconds, extra_bytes = [], 0
    for chain in CHAINS:
        entry = measure.Entry("strict", partial(lanewise.compile(chain.source), x, y, out=out))
        for count in [1, threads]:
            lanewise.set_threads(count)
            before = reset_peak_memory()
            entry.best = np.inf
            for _ in range(ROUNDS):
                entry.sample()
            extra_bytes = max(extra_bytes, resident_bytes("VmHWM") - before)
            seconds.append(entry.best / out.size)
        measure.check_agreement(Problem(chain, {"x": x, "y": y}, out), [entry])
    return Result(seconds, extra_bytes)


def measure_sizes(threads: int) -> list[Result]:
    x, y, out = map(repeating_array, range(3))
    return [measure_size(x[:size], y[:size], out[:size], threads) for size in SIZES]


def report_sizes(threads: int) -> None:
    results = measure.run_confined(threads, measure_sizes, threads)
    counts = ["1 thread", f"{threads} thread{'s' * (threads > 1)}"]
    columns = [f"{chain.name.capitalize()}, {count}" for chain in CHAINS for count in counts]
    rows = [
        [
            f"{size:,}",
            *[report.number(seconds / 1e-9) for seconds in result.seconds],
            f"{result.extra_bytes // 1024:,}",
        ]
        for size, result in zip(SIZES, results, strict=True)
    ]
    formulas = ", and the ".join(f"{chain.name} chain is `{chain.body}`" for chain in CHAINS)
    report.section(
        "Sizes",
        f"Nanoseconds an element, in strict float32. The {formulas}. "
        "Extra memory is the most that the calls add to the process's peak, compiling included.",
        report.table(["Elements", *columns, "Extra memory, KiB"], rows),
    )


if __name__ == "__main__":
    print(report.describe_setup([]), flush=True)
    report_sizes(lanewise.set_threads(0))
