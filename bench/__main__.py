"""Times fused chains in Lanewise and its peers, and prints Markdown tables.

Every result is checked before it is timed. The contestants then take turns, and each one's best
round of its best form is reported.
"""

import argparse
import os
from pathlib import Path

import lanewise

from . import chart, functions, layouts, measure, report, sizes
from .chains import CHAINS, Chain
from .measure import run_confined
from .peers import CONTESTANTS, OURS
from .report import section

SIZES = [16, 65_536, 30_000_000]
THREADED_SIZE = 1_000_000
"""From here up a size runs on all threads, and below on one."""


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
    parser.add_argument("--chart", type=Path, help="draw the chains' ratios into this SVG file")
    parser.add_argument("--all", action="store_true", help="also functions, layouts and sizes")
    options = parser.parse_args()
    if options.chart and not (options.peer and max(options.size) >= measure.CALL_SIZE):
        parser.error(f"a chart needs a peer, and a size of {measure.CALL_SIZE:,} or more")
    return options


def report_size(
    chains: list[Chain], size: int, options: argparse.Namespace
) -> tuple[str, measure.Times]:
    contestants = OURS + options.peer
    threads = options.threads if size >= THREADED_SIZE else 1
    rounds = options.rounds or (5 if size >= THREADED_SIZE else 25)
    title = f"{size:,} elements, {threads} thread{'s' * (threads > 1)}"
    times, limits = run_confined(
        threads, measure.time_chains, chains, contestants, size, threads, rounds
    )
    if size < measure.CALL_SIZE:
        ratios = run_confined(1, measure.compare_with_add, chains, size, rounds)
        note = (
            f"Nanoseconds a call. Lanewise takes {min(ratios):.2f} to {max(ratios):.2f} times as "
            "long as `np.add(x, y, out=o)`."
        )
        section(title, note, report.times_table(chains, contestants, times, 1e-9))
    else:
        section(
            title,
            "Nanoseconds an element.",
            report.times_table(chains, contestants, times, 1e-9 * size),
            "The machine's limits, for each element:",
            report.limits_table(times, limits, size),
        )
    return title, times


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


def report_chains(options: argparse.Namespace) -> None:
    chains = [chain for chain in CHAINS if chain.name in options.chain]
    panels = {}
    for size in options.size:
        title, times = report_size(chains, size, options)
        if size >= measure.CALL_SIZE:
            panels[title] = times
    report_first_calls(chains, options)
    if options.chart:
        chart.draw(panels, options.chart)


def main() -> None:
    options = parse_arguments()
    os.environ["JAX_PLATFORMS"] = "cpu"
    print(report.describe_setup(options.peer), flush=True)
    report_chains(options)
    if options.all:
        print("", run_confined(1, functions.functions_report), sep="\n", flush=True)
        layouts.report_layouts(options.peer, options.threads)
        sizes.report_sizes(options.threads)


if __name__ == "__main__":
    main()
