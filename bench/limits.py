"""How fast this machine could run a chain, if only its memory or only its arithmetic counted."""

import ctypes
import re
import timeit
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

import lanewise

from . import native
from .chains import Problem, aligned_empty

LOOPS = "peak_loops.c"
CACHE_LINE = 64
SAMPLES = 9
SAMPLE_BYTES = 50_000_000
PEAK_VALUES = 2048
FREE_OPERATIONS = {"load", "load_imaginary", "bitcast"}
DIVIDER_OPERATIONS = {"divide", "sqrt"}


class Limits(NamedTuple):
    """The times are seconds for the whole array. A chain that reduces has no one loop to count."""

    bytes_moved: int
    memory_time: float
    operations: int | None = None
    arithmetic_time: float | None = None


def copy_time(total_bytes: int, threads: int) -> float:
    """Of a copy that reads half of these bytes and writes the other half, by the quickest way."""
    length = total_bytes // 2 // threads // CACHE_LINE * CACHE_LINE
    arrays = aligned_empty((2, threads, length), np.dtype(np.uint8))
    arrays.fill(1)
    targets, sources = ([ctypes.c_void_p(row.ctypes.data) for row in rows] for rows in arrays)
    lengths = [ctypes.c_size_t(length)] * threads
    calls = 1 + SAMPLE_BYTES // total_bytes
    with ThreadPoolExecutor(threads) as pool:
        spread = pool.map if threads > 1 else map

        def best_time(copy: Callable[..., object]) -> float:
            timer = timeit.Timer(lambda: list(spread(copy, targets, sources, lengths)))
            return min(timer.repeat(SAMPLES, calls)) / calls

        loops = native.load(LOOPS)
        return min(map(best_time, [ctypes.memmove, loops.copy_vectors, loops.stream_vectors]))


def seconds_per_byte(loop_name: str, dtype: type[np.floating]) -> float:
    values = aligned_empty((PEAK_VALUES,), np.dtype(dtype))
    values[...] = np.linspace(0.3, 0.9, PEAK_VALUES)
    loop = native.load(LOOPS)[f"peak_{loop_name}"]
    loop.restype = ctypes.c_size_t
    run = partial(loop, values.ctypes.data_as(ctypes.c_void_p))
    return min(timeit.repeat(run, repeat=SAMPLES, number=1)) / int(run())


def count_operations(problem: Problem) -> Counter[tuple[str, str]]:
    """What fast mode's common body does for each element, by operation and type."""
    text = lanewise.compile(problem.chain.source, mode="fast").emit("ir", *problem.inputs.values())
    body = text.split("each lane:")[1].split("\n\n")[0]
    found = re.findall(r": (\w+) = (\w+)", body)
    return Counter((name, kind) for kind, name in found if name not in FREE_OPERATIONS)


def element_time(counts: Counter[tuple[str, str]]) -> float:
    """The divider works beside the other units, so the slower of the two counts."""
    simple_bytes, divider_time = 0, 0.0
    for (name, kind), count in counts.items():
        dtype = np.float64 if kind.endswith("64") else np.float32
        result_bytes = count * np.dtype(dtype).itemsize
        simple_bytes += result_bytes
        if name in DIVIDER_OPERATIONS:
            divider_time += result_bytes * seconds_per_byte(f"{name}_{kind}", dtype)
    return max(simple_bytes * seconds_per_byte("simple", np.float32), divider_time)


def measure_limits(problem: Problem, threads: int) -> Limits:
    arrays = [value for value in problem.inputs.values() if isinstance(value, np.ndarray)]
    bytes_moved = sum(array.nbytes for array in [*arrays, problem.out])
    memory_time = copy_time(bytes_moved, threads)
    if problem.chain.reduces:
        return Limits(bytes_moved, memory_time)
    counts = count_operations(problem)
    arithmetic_time = element_time(counts) * problem.out.size / threads
    return Limits(bytes_moved, memory_time, counts.total(), arithmetic_time)
