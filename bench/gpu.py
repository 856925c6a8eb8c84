"""Times fused chains on a CUDA GPU, in Lanewise and its peers, and prints Markdown tables.

Each contestant has a process for each dtype. They all compile at once, with every cache off, and
then take turns on the GPU. Every result is checked before it is timed.
"""

import argparse
import math
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import lanewise

from .chains import CHAINS, WIDE, Chain, Uniform
from .report import number, table
from .tracing import ELEMENTARY, Function, define

TITLES = {
    "strict": "Lanewise strict",
    "fast": "Lanewise fast",
    "eager": "PyTorch",
    "torch": "torch.compile",
    "jax": "jax.jit",
}
TOLERANCES = {"float32": 1e-4, "bfloat16": 3e-2}
LARGE_SIDE = 1 << 14
SMALL_SIDE = 1 << 6
COMPARED_SIDE = 1 << 11

START_UP = Chain("start-up", "", "x + x", {"x": WIDE})
TRANSPOSED = Chain("transposed", "", "x + y", {"x": WIDE, "y": WIDE})
ODD_TRANSPOSED = replace(TRANSPOSED, name="transposed_odd")
GPU_CHAINS = [
    Chain("sigmoid", "", "sigmoid(x)", {"x": WIDE}),
    Chain("gelu", "", "gelu(x)", {"x": WIDE}),
    *[chain for chain in CHAINS if chain.name in ("swiglu", "black_scholes", "bias_gelu")],
    TRANSPOSED,
    ODD_TRANSPOSED,
]


@dataclass
class Results:
    """One contestant's at one dtype, by chain."""

    first_call: dict[str, float] = field(default_factory=dict)
    bandwidth: dict[str, float] = field(default_factory=dict)
    small_call: dict[str, float] = field(default_factory=dict)
    differing: dict[str, float] = field(default_factory=dict)


def is_transposed(chain: Chain) -> bool:
    return chain.name in (TRANSPOSED.name, ODD_TRANSPOSED.name)


def make_inputs(chain: Chain, side: int) -> list[Any]:
    import torch

    if chain.name == ODD_TRANSPOSED.name:
        side += 1

    def make(spec: Uniform) -> Any:
        shape = (side,) if spec.is_row else (side, side)
        array = torch.empty(shape, dtype=getattr(torch, chain.dtype), device="cuda")
        return array.uniform_(spec.low, spec.high)

    torch.manual_seed(0)
    inputs: list[Any] = [
        make(spec) if isinstance(spec, Uniform) else spec for spec in chain.inputs.values()
    ]
    return [inputs[0], inputs[1].T] if is_transposed(chain) else inputs


def on_arrays(function: Function, values: list[Any]) -> list[Any]:
    return [value if isinstance(value, float) else function(value) for value in values]


def eager_function(chain: Chain) -> Function:
    import torch

    functions = {name: getattr(torch, name) for name in [*ELEMENTARY, "erfc", "sigmoid"]}
    functions |= {name: getattr(torch.nn.functional, name) for name in ["silu", "gelu"]}
    return define(chain, functions)


def jax_function(chain: Chain) -> Function:
    import jax

    functions = {name: getattr(jax.numpy, name) for name in ELEMENTARY}
    functions |= {"erf": jax.lax.erf, "erfc": jax.lax.erfc}
    functions |= {"sigmoid": jax.nn.sigmoid, "silu": jax.nn.silu}
    main = define(chain, functions)
    scalars = [i for i, spec in enumerate(chain.inputs.values()) if isinstance(spec, float)]
    function = (lambda x, y: main(x, y.T)) if is_transposed(chain) else main
    compiled: Function = jax.jit(function, static_argnums=scalars)
    return compiled


class Contestant:
    def __init__(self, name: str, chain: Chain) -> None:
        import torch

        self.name, self.chain = name, chain
        self.function: Function
        if name == "jax":
            self.function = jax_function(chain)
        elif name == "torch":
            self.function = torch.compile(eager_function(chain), fullgraph=True, dynamic=False)
        elif name == "eager":
            self.function = eager_function(chain)
        else:
            self.function = lanewise.compile(
                chain.source, mode="fast" if name == "fast" else "strict"
            )

    def adopt(self, inputs: list[Any]) -> list[Any]:
        if self.name != "jax":
            return inputs
        import jax

        # JAX has no views, so its function does the transposing.
        return on_arrays(lambda x: jax.dlpack.from_dlpack(x if x.is_contiguous() else x.T), inputs)

    def seconds_a_call(self, inputs: list[Any], calls: int, rounds: int) -> float:
        return best_time(self.function, self.adopt(inputs), calls, rounds)

    def check(self, inputs: list[Any]) -> None:
        import torch

        result = torch.from_dlpack(self.function(*self.adopt(inputs)))

        def sample(array: Any) -> Any:
            return array.broadcast_to(result.shape)[::61, ::67].double()

        expected = eager_function(self.chain)(*on_arrays(sample, inputs))
        error = (sample(result) - expected).norm() / expected.norm()
        if result.dtype != inputs[0].dtype or not error < TOLERANCES[self.chain.dtype]:
            raise RuntimeError(f"{self.name} gives a wrong result for {self.chain.name}")

    def share_differing_from_cpu(self) -> float:
        inputs = make_inputs(self.chain, COMPARED_SIDE)
        on_cpu = self.function(*on_arrays(lambda x: x.cpu(), inputs))
        return float((self.function(*inputs).cpu() != on_cpu).double().mean())


def best_time(function: Function, inputs: list[Any], calls: int, rounds: int) -> float:
    import torch

    best = math.inf
    for _ in range(rounds):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            result = function(*inputs)
        getattr(result, "block_until_ready", torch.cuda.synchronize)()
        best = min(best, (time.perf_counter() - start) / calls)
    return best


def copy_bandwidth(dtype: str) -> float:
    import torch

    (source,) = make_inputs(replace(START_UP, dtype=dtype), LARGE_SIDE)
    return float(2 * source.nbytes / best_time(torch.empty_like(source).copy_, [source], 20, 4))


def measure(contestant: Contestant, results: Results) -> None:
    chain = contestant.chain
    inputs = make_inputs(chain, LARGE_SIDE)
    contestant.check(inputs)
    moved = inputs[0].nbytes + sum(getattr(value, "nbytes", 0) for value in inputs)
    results.bandwidth[chain.name] = moved / contestant.seconds_a_call(inputs, 20, 4)
    if chain.name == "swiglu":
        small = make_inputs(chain, SMALL_SIDE)
        results.small_call[chain.name] = contestant.seconds_a_call(small, 500, 5)


def compete(name: str, dtype: str, chains: list[Chain], all_compiled: Any, turn: Any) -> Results:
    import torch

    results, contestants = Results(), []
    try:
        for chain in [replace(chain, dtype=dtype) for chain in [START_UP, *chains]]:
            contestant = Contestant(name, chain)
            inputs = make_inputs(chain, LARGE_SIDE)
            results.first_call[chain.name] = contestant.seconds_a_call(inputs, 1, 1)
            if chain.name == "swiglu":
                contestant.seconds_a_call(make_inputs(chain, SMALL_SIDE), 1, 1)
            if name in ("strict", "eager"):
                results.differing[chain.name] = contestant.share_differing_from_cpu()
            contestants.append(contestant)
            del inputs
            torch.cuda.empty_cache()
    finally:
        all_compiled.wait()
    with turn:
        results.bandwidth["copy"] = copy_bandwidth(dtype)
        for contestant in contestants[1:]:
            measure(contestant, results)
            torch.cuda.empty_cache()
    return results


def run(names: list[str], chains: list[Chain]) -> dict[tuple[str, str], Results]:
    context = multiprocessing.get_context("spawn")
    keys = [(name, dtype) for name in names for dtype in TOLERANCES]
    with context.Manager() as manager, ProcessPoolExecutor(len(keys), context) as pool:
        shared = manager.Barrier(len(keys)), manager.Lock()
        futures = {key: pool.submit(compete, *key, chains, *shared) for key in keys}
        return {key: future.result() for key, future in futures.items()}


def report(results: dict[tuple[str, str], Results], names: list[str], chains: list[str]) -> None:
    def section(
        title: str, rows: list[str], values: Callable[[Results], dict[str, float]], unit: float
    ) -> None:
        shown = [name for name in names if values(results[name, "float32"])]

        def cell(name: str, row: str) -> str:
            return " / ".join(number(values(results[name, d])[row] / unit) for d in TOLERANCES)

        cells = [[row, *[cell(name, row) for name in shown]] for row in rows]
        header = ["float32 / bfloat16", *[TITLES[name] for name in shown]]
        print("", f"## {title}", "", table(header, cells), sep="\n")

    copy = max(result.bandwidth["copy"] for result in results.values())
    title = f"Percent of copy bandwidth ({copy / 1e9:,.0f} GB/s), 2^28 elements"
    section(title, chains, lambda r: r.bandwidth, copy / 100)
    section("Milliseconds for a first call", [START_UP.name, *chains], lambda r: r.first_call, 1e-3)
    if "swiglu" in chains:
        section("Microseconds a call, 4,096 elements", ["swiglu"], lambda r: r.small_call, 1e-6)
    section("Percent of results that differ from the CPU's", chains, lambda r: r.differing, 0.01)


def main() -> None:
    import torch

    chain_names, peers = [chain.name for chain in GPU_CHAINS], ["eager", "torch", "jax"]
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    parser.add_argument("--chain", nargs="+", choices=chain_names, default=chain_names)
    parser.add_argument("--peer", nargs="*", choices=peers, default=peers)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA GPU")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    names = ["strict", "fast", *options.peer]
    with tempfile.TemporaryDirectory() as empty:
        os.environ |= {
            "CUDA_CACHE_DISABLE": "1",
            "TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # each chain is one kernel
            "TRITON_CACHE_DIR": empty,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "OMP_NUM_THREADS": "1",
        }
        results = run(names, [chain for chain in GPU_CHAINS if chain.name in options.chain])
    report(results, names, options.chain)


if __name__ == "__main__":
    main()
