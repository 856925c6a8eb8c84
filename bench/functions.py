"""Times single functions in Lanewise, SLEEF, libmvec and PyTorch, and measures their errors."""

import argparse
import ctypes
import ctypes.util
import functools
import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

import lanewise

from . import native, report
from .chains import Array, Uniform, aligned_empty
from .measure import Entry
from .peers import OURS
from .tracing import Form

SIZE = 16_384
CALL_SIZE = 16
"""A call on this many elements is timed too, and its time is taken off."""
ROUNDS = 10
LOOPS = "function_loops.c"
DTYPES = ["float32", "float64"]

FUNCTIONS = {
    "exp": [Uniform(-20, 20)],
    "log": [Uniform(0.001, 10)],
    "sin": [Uniform(-10, 10)],
    "cos": [Uniform(-10, 10)],
    "pow": [Uniform(0.1, 10), Uniform(-10, 10)],
    "tanh": [Uniform(-4, 4)],
    "erf": [Uniform(-3, 3)],
    "tan": [Uniform(-10, 10)],
    "asin": [Uniform(-1, 1)],
    "atan": [Uniform(-4, 4)],
    "atan2": [Uniform(-4, 4), Uniform(-4, 4)],
    "expm1": [Uniform(-4, 4)],
    "log1p": [Uniform(-0.9, 4)],
}
TITLES = {**report.TITLES, "sleef": "SLEEF", "libmvec": "libmvec", "torch": "PyTorch"}
RIVALS = {"strict": "sleef", "fast": "libmvec"}
"""The peer that promises the same accuracy as each mode."""

INSTRUCTION_SETS = {
    ("x86_64", 16): ("sse4", "b"),
    ("x86_64", 32): ("avx2", "d"),
    ("x86_64", 64): ("avx512f", "e"),
    ("aarch64", 16): ("advsimd", "n"),
}
"""By machine and vector size: what the names of SLEEF's and of libmvec's functions call it."""


@dataclass(frozen=True)
class Result:
    seconds: float
    """For one element."""
    error: float
    """The greatest, in ULP."""


def vector_size() -> int:
    return ctypes.c_size_t.in_dll(native.load(LOOPS), "vector_size").value


@functools.cache
def find_function(library: str, name: str) -> object | None:
    path = ctypes.util.find_library(library)
    return getattr(ctypes.CDLL(path), name, None) if path else None


def map_function(loop: str, function: object, count: int, arrays: list[Array]) -> Form:
    """A call of a C loop. The first array is the output."""
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]
    call = native.load(LOOPS)[f"{loop}_{len(arrays) - 1}"]
    return functools.partial(call, function, ctypes.c_size_t(count), *pointers)


def vector_form(library: str, name: str, out: Array, inputs: list[Array]) -> Form | None:
    sleef_set, libmvec_set = INSTRUCTION_SETS[platform.machine(), vector_size()]
    lanes = vector_size() // out.itemsize
    is_single = out.dtype == np.float32
    symbols = {
        "sleef": f"Sleef_{name}{'f' if is_single else 'd'}{lanes}_u10{sleef_set}",
        "mvec": f"_ZGV{libmvec_set}N{lanes}{'v' * len(inputs)}_{name}{'f' * is_single}",
    }
    if function := find_function(library, symbols[library]):
        return map_function("map_vectors", function, out.size // lanes, [out, *inputs])
    return None


def lanewise_form(
    mode: Literal["strict", "fast"], name: str, out: Array, inputs: list[Array]
) -> Form:
    kernel = lanewise.compile(f"{name}({', '.join('xy'[: len(inputs)])})", mode=mode)
    return functools.partial(kernel, *inputs, out=out)


def torch_form(name: str, out: Array, inputs: list[Array]) -> Form:
    import torch

    torch.set_num_threads(1)
    tensors = map(torch.from_numpy, inputs)
    return functools.partial(getattr(torch, name), *tensors, out=torch.from_numpy(out))


CONTESTANTS: dict[str, Callable[[str, Array, list[Array]], Form | None]] = {
    "strict": functools.partial(lanewise_form, "strict"),
    "fast": functools.partial(lanewise_form, "fast"),
    "sleef": functools.partial(vector_form, "sleef"),
    "libmvec": functools.partial(vector_form, "mvec"),
    "torch": torch_form,
}
PEERS = [name for name in CONTESTANTS if name not in OURS]


def make_inputs(name: str, dtype: str) -> list[Array]:
    random = np.random.default_rng(0)
    inputs = [aligned_empty((SIZE,), np.dtype(dtype)) for _ in FUNCTIONS[name]]
    for array, spec in zip(inputs, FUNCTIONS[name], strict=True):
        array[...] = random.uniform(spec.low, spec.high, SIZE)
    return inputs


def true_values(name: str, inputs: list[Array]) -> Array:
    """From the C library's long double function."""
    arrays = [np.empty(SIZE, np.longdouble), *[array.astype(np.longdouble) for array in inputs]]
    map_function("map_long_doubles", find_function("m", f"{name}l"), SIZE, arrays)()
    return arrays[0]


def greatest_error(form: Form, out: Array, truth: Array) -> float:
    out.fill(np.nan)
    form()
    _, exponents = np.frexp(truth)
    return float(np.max(np.ldexp(abs(out - truth), np.finfo(out.dtype).nmant + 1 - exponents)))


def measure_function(name: str, dtype: str, contestants: list[str]) -> dict[str, Result]:
    """Leaves out a peer that lacks the function."""
    inputs = make_inputs(name, dtype)
    out = aligned_empty((SIZE,), np.dtype(dtype))
    pairs = []
    for contestant in contestants:
        whole = CONTESTANTS[contestant](name, out, inputs)
        call = CONTESTANTS[contestant](name, out[:CALL_SIZE], [x[:CALL_SIZE] for x in inputs])
        if whole and call:
            pairs.append((Entry(contestant, whole), Entry(contestant, call)))
    for _ in range(ROUNDS):
        for pair in pairs:
            for entry in pair:
                entry.sample()
    truth = true_values(name, inputs)
    return {
        whole.contestant: Result(
            (whole.best - call.best) / (SIZE - CALL_SIZE), greatest_error(whole.form, out, truth)
        )
        for whole, call in pairs
    }


def table_row(name: str, contestants: list[str], results: dict[str, Result]) -> list[str]:
    def cell(result: Result | None) -> str:
        return f"{report.number(result.seconds * 1e9)} ({result.error:.2f})" if result else "n/a"

    ratios = [
        results[rival].seconds / results[mode].seconds if rival in results else None
        for mode, rival in RIVALS.items()
    ]
    return [name, *map(cell, map(results.get, contestants)), *map(report.number, ratios)]


def functions_report(names: Sequence[str] = (*FUNCTIONS,), peers: Sequence[str] = PEERS) -> str:
    """A Markdown section. The process should be confined to one core."""
    lanewise.set_threads(1)
    contestants = [*OURS, *peers]
    titles = [TITLES[name] for name in contestants]
    titles += [f"{TITLES[rival]} / {mode}" for mode, rival in RIVALS.items()]
    paragraphs = [
        f"## Single functions, {SIZE:,} elements, 1 thread",
        "Nanoseconds an element, and in brackets the greatest error on those elements in ULP.",
    ]
    for dtype in DTYPES:
        rows = [table_row(f, contestants, measure_function(f, dtype, contestants)) for f in names]
        paragraphs.append(report.table([dtype, *titles], rows))
    return "\n\n".join(paragraphs)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.functions", description=__doc__)
    parser.add_argument("--function", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--peer", nargs="*", choices=PEERS, default=PEERS)
    options = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(functions_report(options.function, options.peer))


if __name__ == "__main__":
    main()
