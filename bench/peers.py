"""Each library's best forms of a chain. A peer yields none for a chain that it cannot run.

A form is a call that computes the chain and returns the finished result. The imports are local, so
that a run needs only the peers that it names.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from typing import Any, Literal

import numpy as np

import lanewise

from . import reduction_peers
from .chains import Array, Chain, Problem, aligned_empty
from .tracing import ELEMENTARY, Form, Function, Node, define, operations, trace


def lanewise_forms(
    mode: Literal["strict", "fast"], problem: Problem, threads: int
) -> Iterator[Form]:
    lanewise.set_threads(threads)
    kernel = lanewise.compile(problem.chain.source, mode=mode)
    inputs, out = tuple(problem.inputs.values()), problem.out
    yield lambda: kernel(*inputs, out=out)


def numpy_functions() -> dict[str, Function]:
    from scipy import special

    return {**vars(np), "erf": special.erf, "erfc": special.erfc}


def numpy_forms(problem: Problem, threads: int) -> Iterator[Form]:
    """One ufunc after another, with no allocation: each writes to a buffer that is free by then."""
    if problem.chain.reduces:
        yield from reduction_peers.numpy_forms(problem)
        return
    nodes = operations(trace(problem.chain))
    functions = numpy_functions()
    last_use = {x: node for node in nodes for x in node.operands if isinstance(x, Node)}
    buffers: dict[Node, Array] = {}
    free = [problem.out]

    def argument(operand: Any) -> Any:
        if not isinstance(operand, Node):
            return np.array(operand, problem.out.dtype)
        return buffers[operand] if operand.operands else problem.inputs[operand.name]

    steps = []
    for node in nodes:
        arguments = [argument(operand) for operand in node.operands]
        free += [buffers.pop(x) for x in list(buffers) if last_use[x] is node]
        buffers[node] = free.pop() if free else aligned_empty(problem.out.shape, problem.out.dtype)
        steps.append(partial(functions[node.name], *arguments, buffers[node]))

    def run() -> Any:
        for step in steps:
            result = step()
        return result

    yield run


NUMEXPR_TEMPLATES = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "negative": "(-{})",
    "square": "({} ** 2)",
    "asin": "arcsin({})",
    "fmax": "maximum({}, {})",
    "fmin": "minimum({}, {})",
    **{name: name + "({})" for name in ["cos", "exp", "log", "sin", "sqrt"]},
}


def numexpr_forms(problem: Problem, threads: int) -> Iterator[Form]:
    import numexpr

    numexpr.set_num_threads(threads)
    if problem.chain.reduces:
        yield from reduction_peers.numexpr_forms(problem)
        return
    result = trace(problem.chain)
    names = {node.name for node in operations(result)}
    if problem.chain.dtype == "bfloat16" or not names <= NUMEXPR_TEMPLATES.keys():
        return
    values: dict[str, Array] = {}

    def spell(node: Any) -> str:
        if not isinstance(node, Node):
            # A literal would be a double, and would widen float32 arithmetic.
            name = f"constant{len(values)}"
            values[name] = np.array(node, problem.out.dtype)
            return name
        if not node.operands:
            values[node.name] = problem.inputs[node.name]
            return node.name
        return NUMEXPR_TEMPLATES[node.name].format(*map(spell, node.operands))

    text = spell(result)
    signature = [(name, numexpr.necompiler.getType(value)) for name, value in values.items()]
    program = numexpr.NumExpr(text, signature)
    yield partial(program, *values.values(), out=problem.out, ex_uses_vml=False)


def numba_loop(problem: Problem) -> str:
    """The text of a loop that applies `main` to each element, in the output's order in memory."""
    out = problem.out
    axes = sorted(range(out.ndim), key=lambda axis: -abs(out.strides[axis]))

    def element(name: str, value: Any) -> str:
        extents = enumerate(np.shape(value), out.ndim - np.ndim(value))
        indices = [f"i{axis}" if extent > 1 else "0" for axis, extent in extents]
        return f"{name}[{', '.join(indices)}]" if indices else name

    def loop(axis: int) -> str:
        if axis == axes[0]:
            return f"for i{axis} in prange(out.shape[{axis}]):"
        # Whoever writes a loop over x, y and z spells out the 3, which lets it be unrolled.
        extent = out.shape[axis] if out.shape[axis] <= 4 else f"out.shape[{axis}]"
        return f"for i{axis} in range({extent}):"

    lines = [
        f"def loop(out, {', '.join(problem.inputs)}):",
        *map(loop, axes),
        f"{element('out', out)} = main({', '.join(starmap(element, problem.inputs.items()))})",
    ]
    return "\n".join("    " * depth + line for depth, line in enumerate(lines))


def numba_forms(problem: Problem, threads: int) -> Iterator[Form]:
    import numba

    if problem.chain.dtype == "bfloat16":
        return
    numba.set_num_threads(threads)
    if problem.chain.reduces:
        yield from reduction_peers.numba_forms(problem, threads)
        return
    scalar = problem.out.dtype.type
    inputs = [value if np.ndim(value) else scalar(value) for value in problem.inputs.values()]
    functions = {name: getattr(np, name) for name in ELEMENTARY}
    functions |= {"asin": math.asin, "erf": math.erf, "erfc": math.erfc}
    functions |= {"fmax": max, "fmin": min, "literal": problem.out.real.dtype.type}

    def form(fastmath: bool) -> Form:
        jit = partial(numba.njit, fastmath=fastmath, error_model="numpy")
        scope = {"prange": numba.prange, "main": define(problem.chain, functions, jit)}
        exec(numba_loop(problem), scope)
        loop, out = jit(scope["loop"], parallel=threads > 1), problem.out
        return lambda: loop(out, *inputs) or out

    yield from map(form, [False, True])


def jax_chain(chain: Chain) -> Function:
    import jax

    jax.config.update("jax_enable_x64", True)
    functions = {name: getattr(jax.numpy, name) for name in ELEMENTARY}
    functions |= {"fmax": jax.numpy.maximum, "fmin": jax.numpy.minimum, "silu": jax.nn.silu}
    functions |= {"erf": jax.lax.erf, "erfc": jax.lax.erfc, **reduction_peers.jax_functions()}
    return define(chain, functions)


def jax_function(problem: Problem) -> tuple[Function, list[Any]]:
    """The chain, not yet compiled, and its inputs as JAX arrays."""
    import jax

    function = jax_chain(problem.chain)
    inputs = [jax.device_put(np.asarray(x, problem.out.dtype)) for x in problem.inputs.values()]
    return function, jax.block_until_ready(inputs)


def jax_forms(problem: Problem, threads: int) -> Iterator[Form]:
    """JAX has no setting for threads: it uses the cores that the process is confined to."""
    import jax

    function, inputs = jax_function(problem)
    plain = jax.jit(function)
    yield lambda: plain(*inputs).block_until_ready()

    donating = jax.jit(lambda _, *rest: function(*rest), donate_argnums=0, keep_unused=True)
    buffer = jax.numpy.zeros(problem.out.shape, problem.out.dtype)

    def reuse_buffer() -> Any:
        nonlocal buffer
        buffer = donating(buffer, *inputs).block_until_ready()
        return buffer

    yield reuse_buffer


def torch_forms(problem: Problem, threads: int) -> Iterator[Form]:
    import torch

    def tensor(value: Any) -> Any:
        array = np.asarray(value, problem.out.dtype)
        if problem.chain.dtype == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    if any(stride < 0 for x in problem.inputs.values() for stride in np.asarray(x).strides):
        return  # A tensor has no negative strides.
    torch.set_num_threads(threads)
    torch.compiler.reset()  # Else it stops compiling after a few versions of `store`.
    functions = {name: getattr(torch, name) for name in [*ELEMENTARY, "erf", "erfc"]}
    functions |= {"fmax": torch.maximum, "fmin": torch.minimum}
    functions |= {"silu": torch.nn.functional.silu, "gelu": torch.nn.functional.gelu}
    function = define(problem.chain, functions | reduction_peers.torch_functions())

    def store(out: Any, *inputs: Any) -> None:
        out.copy_(function(*inputs))

    compiled = torch.compile(store, fullgraph=True, dynamic=False)
    tensors = [tensor(value) for value in [problem.out, *problem.inputs.values()]]
    yield lambda: compiled(*tensors) or problem.out
    if problem.chain.name == "softmax":  # PyTorch has a fused kernel of its own for it.
        yield partial(torch.softmax, tensors[1], -1, out=tensors[0])


OURS = ["strict", "fast"]

CONTESTANTS: dict[str, Callable[[Problem, int], Iterator[Form]]] = {
    "strict": partial(lanewise_forms, "strict"),
    "fast": partial(lanewise_forms, "fast"),
    "numpy": numpy_forms,
    "numexpr": numexpr_forms,
    "numba": numba_forms,
    "jax": jax_forms,
    "torch": torch_forms,
}
