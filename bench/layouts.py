"""Times strided, transposed and short-axis arrays in Lanewise and its peers."""

import argparse
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np

import lanewise

from . import measure, report
from .chains import WIDE, Array, Chain, Problem, aligned_empty
from .peers import CONTESTANTS, OURS, jax_chain
from .tracing import Form

PEERS = [name for name in CONTESTANTS if name not in OURS]
IN_CACHE = 2**16
LARGE = 2**24
CHAINS = {"light": "1.5 * x + y", "heavy": "silu(x) * y"}


@dataclass(frozen=True)
class View:
    """A view of a dense array, in a form that NumPy and JAX both understand."""

    base_shape: tuple[int, ...]
    index: Any = ...
    is_transposed: bool = False

    def of(self, base: Any) -> Any:
        return base[self.index].T if self.is_transposed else base[self.index]

    def store(self, base: Any, value: Any) -> Any:
        """JAX's way to write through it."""
        value = value.T if self.is_transposed else value
        return value if isinstance(self.index, EllipsisType) else base.at[self.index].set(value)


def layouts(size: int) -> dict[str, tuple[View, View, View]]:
    """The views of x, y and the output, which has about `size` elements."""
    side = math.isqrt(size)
    odd = side - 5
    dense, triples = View((size,)), View((size // 3, 3))
    alternate = View((2 * size,), np.s_[::2])
    square, fortran = View((side, side)), View((side, side), is_transposed=True)
    odd_square = View((odd, odd))
    return {
        "x[::2], y[::2]": (alternate, alternate, dense),
        "x[:, 1] of (n, 5)": (View((size, 5), np.s_[:, 1]), dense, dense),
        "x[::-1]": (View((size,), np.s_[::-1]), dense, dense),
        "out[::2]": (dense, dense, alternate),
        "y.T, side a power of 2": (square, fortran, square),
        "y.T, odd side": (odd_square, View((odd, odd), is_transposed=True), odd_square),
        "Fortran order": (fortran, fortran, fortran),
        "(n, 3), (3,)": (triples, View((3,)), triples),
        "(n, 3), (n, 1)": (triples, View((size // 3, 1)), triples),
        "x[:, :3] of (n, 4)": (View((size // 3, 4), np.s_[:, :3]), triples, triples),
        "(n, 1), (n,)": (View((side, 1)), View((side,)), square),
    }


@dataclass(frozen=True)
class Case:
    layout: str
    weight: str = "light"
    dtype: str = "float32"

    @property
    def name(self) -> str:
        return f"`{self.layout}`, {self.weight} {self.dtype}"


# torch.compile takes seconds for each case, so only the light float32 chain tries every layout.
ONE_OF_EACH_KIND = ["x[::2], y[::2]", "y.T, side a power of 2", "(n, 3), (n, 1)"]
CASES = {
    IN_CACHE: [
        *map(Case, layouts(IN_CACHE)),
        *[Case(layout, dtype="float64") for layout in ONE_OF_EACH_KIND],
        *[Case(layout, "heavy") for layout in ONE_OF_EACH_KIND],
    ],
    LARGE: [*map(Case, [*ONE_OF_EACH_KIND, "y.T, odd side", "out[::2]"])],
}


@dataclass(frozen=True)
class Viewed:
    """A result of JAX's, which is viewed only when it is checked."""

    view: View
    base: Any

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.view.of(np.asarray(self.base))


def jax_forms(chain: Chain, views: tuple[View, ...], bases: list[Array]) -> Iterator[Form]:
    """JAX has no strides, so it holds the dense arrays, and compiles the views with the chain."""
    import jax

    function = jax_chain(chain)
    *input_views, out_view = views
    *inputs, buffer = map(jax.numpy.array, bases)

    def store(out: Any, *arrays: Any) -> Any:
        return out_view.store(out, function(*map(View.of, input_views, arrays)))

    compiled = jax.jit(store, donate_argnums=0, keep_unused=True)

    def run() -> Viewed:
        nonlocal buffer
        buffer = compiled(buffer, *inputs).block_until_ready()
        return Viewed(out_view, buffer)

    yield run


def make_entries(
    case: Case, contestants: list[str], size: int, threads: int
) -> tuple[Problem, list[measure.Entry]]:
    chain = Chain(case.name, case.dtype, CHAINS[case.weight], {"x": WIDE, "y": WIDE})
    views = layouts(size)[case.layout]
    bases = [aligned_empty(view.base_shape, np.dtype(case.dtype)) for view in views]
    for seed, base in enumerate(bases):
        np.random.default_rng(seed).random(dtype=base.dtype, out=base)
    x, y, out = map(View.of, views, bases)
    problem = Problem(chain, {"x": x, "y": y}, out)

    def forms(name: str) -> Iterator[Form]:
        if name == "jax":
            return jax_forms(chain, views, bases)
        return CONTESTANTS[name](problem, threads)

    return problem, [measure.Entry(name, form) for name in contestants for form in forms(name)]


def time_cases(contestants: list[str], size: int, threads: int, rounds: int) -> measure.Times:
    """Seconds for each element of the output."""
    times = {}
    for case in CASES[size]:
        print(f"{case.name}, {size:,} elements", file=sys.stderr)
        problem, entries = make_entries(case, contestants, size, threads)
        measure.check_agreement(problem, entries)
        best = measure.run_rounds(entries, rounds, threads)
        times[case.name] = {name: seconds / problem.out.size for name, seconds in best.items()}
    return times


def report_layouts(peers: list[str], threads: int) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    contestants = OURS + peers
    formulas = ", and the ".join(f"{weight} chain is `{text}`" for weight, text in CHAINS.items())
    for size, count, rounds in [(IN_CACHE, 1, 10), (LARGE, threads, 3)]:
        times = measure.run_confined(count, time_cases, contestants, size, count, rounds)
        report.section(
            f"Layouts, {size:,} elements, {count} thread{'s' * (count > 1)}",
            f"Nanoseconds an element. The {formulas}.",
            report.times_table([], contestants, times, 1e-9),
        )


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.layouts", description=__doc__)
    parser.add_argument("--peer", nargs="*", choices=PEERS, default=PEERS)
    peers = parser.parse_args().peer
    print(report.describe_setup(peers), flush=True)
    report_layouts(peers, lanewise.set_threads(0))


if __name__ == "__main__":
    main()
