"""Times fused chains in Lanewise and its peers, and prints Markdown tables.

Every result is checked before it is timed. The contestants then take turns, and each one's best
round of its best form is reported.
"""

import argparse
import os

import lanewise

from . import measure, report
from .chains import CHAINS, Chain
from .measure import run_confined
from .peers import CONTESTANTS, OURS
from .report import section

SIZES = [16, 65_536, 30_000_000]
THREADED_SIZE = 1_000_000
"""From here up a size runs on all threads, and below on one."""
CALL_SIZE = 1000
"""Below this, the time of the whole call is reported."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    chains = [chain.name for chain in CHAINS]
    peers = [name for name in CONTESTANTS if name not in OURS]
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("--chain", nargs="+", choices=chains, default=chains)
    parser.add_argument("--peer", nargs="*", choices=peers, default=peers)
    parser.add_argument("--size", nargs="+", type=positive, default=SIZES, help="elements")
    parser.add_argument(
        "--threads",
        type=positive,
        default=lanewise.set_threads(0),
        help=f"for sizes of {THREADED_SIZE:,} or more; smaller ones use one",
    )
    parser.add_argument("--rounds", type=positive, help="default: 5 on all threads, 25 on one")
    return parser.parse_args()


def report_size(chains: list[Chain], size: int, options: argparse.Namespace) -> None:
    contestants = OURS + options.peer
    threads = options.threads if size >= THREADED_SIZE else 1
    rounds = options.rounds or (5 if size >= THREADED_SIZE else 25)
    times = run_confined(threads, measure.time_chains, chains, contestants, size, threads, rounds)
    if size < CALL_SIZE:
        unit = 1e-9
        add = run_confined(1, measure.time_numpy_add, size)
        note = f"Nanoseconds a call. `np.add(x, y, out=o)` takes {report.number(add / unit)}."
    else:
        unit = 1e-9 * size
        note = "Nanoseconds an element."
    if size >= THREADED_SIZE:
        bandwidth = run_confined(threads, measure.copy_bandwidth, threads)
        note += f" A copy reads and writes {report.number(bandwidth / 1e9)} GB/s in all."
    title = f"{size:,} elements, {threads} thread{'s' * (threads > 1)}"
    section(title, note, report.times_table(chains, contestants, times, unit))


def report_first_calls(chains: list[Chain], options: argparse.Namespace) -> None:
    contestants = OURS + [peer for peer in options.peer if peer == "jax"]
    times: measure.Times = {}
    for contestant in contestants:
        column = run_confined(options.threads, measure.time_first_calls, chains, contestant)
        for chain, seconds in column.items():
            times.setdefault(chain, {})[contestant] = seconds
    section(
        "First call",
        "Milliseconds from text to result. The first row is a process's first expression, `x + x`.",
        report.times_table(chains, contestants, times, 1e-3),
    )


def main() -> None:
    options = parse_arguments()
    chains = [chain for chain in CHAINS if chain.name in options.chain]
    os.environ["JAX_PLATFORMS"] = "cpu"
    print(report.describe_setup(options.peer), flush=True)
    for size in options.size:
        report_size(chains, size, options)
    report_first_calls(chains, options)


if __name__ == "__main__":
    main()
