"""Times the chains with AVX-512 and with AVX2.

A process keeps to one instruction set, so two processes take turns on the same cores.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from statistics import median

import lanewise

from . import measure, report
from .chains import CHAINS, make_problem
from .peers import OURS

SIZES = [65_536, 30_000_000]
ROUNDS = 15


def choose(instruction_set: str) -> None:
    os.environ["LANEWISE_ISA"] = instruction_set


@lru_cache(maxsize=1)
def entries_of(chain: int, size: int, threads: int) -> list[measure.Entry]:
    return measure.make_entries(make_problem(CHAINS[chain], size), OURS, threads)


def take_turn(chain: int, mode: int, size: int, threads: int) -> float:
    entry = entries_of(chain, size, threads)[mode]
    entry.best = float("inf")
    entry.sample()
    entry.sample()
    return entry.best


def speedups(size: int, threads: int) -> list[list[float]]:
    """For each chain and mode, the median over the rounds of AVX2's time over AVX-512's."""
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, choose, ("avx2",)) as narrow,
        ProcessPoolExecutor(1, spawn, choose, ("avx512",)) as wide,
    ):

        def speedup(chain: int, mode: int) -> float:
            turn = partial(take_turn, chain, mode, size, threads)
            return median(
                narrow.submit(turn).result() / wide.submit(turn).result() for _ in range(ROUNDS)
            )

        return [[speedup(chain, mode) for mode in range(len(OURS))] for chain in range(len(CHAINS))]


def report_instruction_sets(all_threads: int) -> None:
    header = ["Chain"]
    rows = [[chain.name] for chain in CHAINS]
    for size, threads in zip(SIZES, [1, all_threads], strict=True):
        header += [f"{size:,}, {mode}" for mode in OURS]
        ratios = measure.run_confined(threads, speedups, size, threads)
        for row, own in zip(rows, ratios, strict=True):
            row += map(report.number, own)
    report.section(
        "AVX-512 against AVX2",
        "The time with AVX2 over the time with AVX-512, by elements and mode.",
        report.table(header, rows),
    )


if __name__ == "__main__":
    if "avx512" not in lanewise.devices()["cpu"]:
        raise SystemExit("This needs a processor with AVX-512, and LANEWISE_ISA unset.")
    print(report.describe_setup([]), flush=True)
    report_instruction_sets(lanewise.set_threads(0))
