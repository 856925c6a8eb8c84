"""Times softmax on a CUDA GPU, in Lanewise and its peers, and prints a Markdown table.

As in bench.gpu, the contestants compile at once and then take turns, and every result is checked.
"""

import argparse
import multiprocessing
import operator
import os
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import lanewise

from .gpu import LARGE_SIDE, TITLES, TOLERANCES, best_time, copy_bandwidth
from .report import table
from .tracing import Function

LENGTHS = [128, 4096, 50_000, 50_257, 131_072]


def softmax_of(name: str) -> Function:
    import torch

    softmax: Function = operator.methodcaller("softmax", -1)
    if name == "jax":
        import jax

        softmax = jax.jit(jax.nn.softmax)
    elif name == "torch":
        softmax = torch.compile(lambda x: x.softmax(-1), fullgraph=True, dynamic=False)
    elif name != "eager":
        softmax = lanewise.compile("softmax(x)", mode="fast" if name == "fast" else "strict")
    return softmax


def checked_input(name: str, softmax: Function, dtype: str, length: int) -> Any:
    import torch

    torch.manual_seed(0)
    shape = (LARGE_SIDE**2 // length, length)
    x = torch.empty(shape, dtype=getattr(torch, dtype), device="cuda").uniform_(-4, 4)
    expected = x[::61].double().softmax(-1)
    torch.cuda.synchronize()
    if name == "jax":
        import jax

        x = jax.dlpack.from_dlpack(x)
    error = (torch.from_dlpack(softmax(x))[::61] - expected).norm() / expected.norm()
    if not error < TOLERANCES[dtype]:
        raise RuntimeError(f"{name} gives a wrong result for rows of {length}")
    return x


def compete(name: str, dtype: str, lengths: list[int], all_compiled: Any, turn: Any) -> list[float]:
    """The bandwidth of a copy, and then of softmax for each length."""
    import torch

    try:
        softmax = softmax_of(name)
        for length in lengths:
            checked_input(name, softmax, dtype, length)
            torch.cuda.empty_cache()
    finally:
        all_compiled.wait()
    with turn:
        bandwidths = [copy_bandwidth(dtype)]
        for length in lengths:
            x = checked_input(name, softmax, dtype, length)
            bandwidths.append(2 * x.nbytes / best_time(softmax, [x], 20, 4))
        return bandwidths


def main() -> None:
    import torch

    peers = ["eager", "torch", "jax"]
    parser = argparse.ArgumentParser("python -m bench.gpu_softmax", description=__doc__)
    parser.add_argument("--length", nargs="+", type=int, default=LENGTHS)
    parser.add_argument("--peer", nargs="*", choices=peers, default=peers)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA GPU")
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    names = ["strict", "fast", *options.peer]
    keys = [(name, dtype) for name in names for dtype in TOLERANCES]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(keys), context) as pool:
        shared = manager.Barrier(len(keys)), manager.Lock()
        futures = {key: pool.submit(compete, *key, options.length, *shared) for key in keys}
        results = {key: future.result() for key, future in futures.items()}
    copy = max(bandwidths[0] for bandwidths in results.values())

    def cell(name: str, index: int) -> str:
        return " / ".join(f"{100 * results[name, d][index] / copy:.1f}" for d in TOLERANCES)

    rows = [[f"{n:,}", *[cell(name, i) for name in names]] for i, n in enumerate(options.length, 1)]
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print(f"## Softmax: percent of copy bandwidth ({copy / 1e9:,.0f} GB/s), 2^28 elements\n")
    print(table(["Row; float32 / bfloat16", *[TITLES[name] for name in names]], rows))


if __name__ == "__main__":
    main()
