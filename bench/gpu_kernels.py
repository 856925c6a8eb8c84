"""The kernels of bench.gpu_survey, most of them from a training step. Each is one text, which
Lanewise compiles and PyTorch runs as Python."""

import ast
from dataclasses import dataclass
from typing import Any

from .survey.cases import STENCILS
from .tracing import Function

TOKENS = 1 << 15


@dataclass(frozen=True)
class Array:
    shape: tuple[int, ...]
    dtype: str
    low: float = -2
    high: float = 2


@dataclass(frozen=True)
class Kernel:
    name: str
    source: str
    inputs: dict[str, Array]
    native: Function | None = None
    """PyTorch's own operation for the same results, if the text does not already call it."""
    drops: bool = False
    """Each contestant zeroes its own choice of elements."""

    @property
    def title(self) -> str:
        first = next(iter(self.inputs.values()))
        return f"{self.name}, {first.dtype} {' x '.join(map(str, first.shape))}"

    @property
    def program(self) -> str:
        *lines, results = (line.strip() for line in self.source.strip().splitlines())
        return "\n    ".join([f"def main({', '.join(self.inputs)}):", *lines, f"return {results}"])


def torch_function(kernel: Kernel, is_reference: bool = False) -> Function:
    """The reference is for float64 inputs, and skips every cast."""
    import torch

    def reduction(function: Function) -> Function:
        return lambda x, axis=None, keepdims=False: function(x, dim=axis, keepdim=keepdims)

    def cast(dtype: Any) -> Function:
        return lambda x: x if is_reference else x.to(dtype)

    def norm(function: Function, eps: float) -> Function:
        return lambda x, *weights: function(x, x.shape[-1:], *weights, eps=eps)

    plain = ["abs", "exp", "round", "rsqrt", "sigmoid", "sqrt", "where"]
    scope: dict[str, Any] = {name: getattr(torch, name) for name in plain}
    scope |= {
        name: reduction(getattr(torch, name))
        for name in ["sum", "mean", "nanmean", "argmax", "logsumexp"]
    }
    scope |= {name: cast(getattr(torch, name)) for name in ["float32", "bfloat16", "int8"]}
    scope |= {
        "__name__": __name__,
        "max": reduction(torch.amax),
        "var": lambda x, axis=None: x.var(axis, correction=0),
        "cumsum": lambda x, axis: x.cumsum(axis),
        "cross_entropy": lambda x, y: torch.nn.functional.cross_entropy(x, y, reduction="none"),
        "concatenate": lambda arrays, axis: torch.cat(arrays, axis),
        "position": lambda x: x,
        "random_uniform": lambda seed, x: torch.rand_like(x, dtype=torch.float32),
        "softmax": lambda x: x.softmax(-1),
        "log_softmax": lambda x: x.log_softmax(-1),
        "rms_norm": norm(torch.nn.functional.rms_norm, 1e-6),
        "layer_norm": norm(torch.nn.functional.layer_norm, 1e-5),
    }
    exec(compile(ast.parse(kernel.program), kernel.title, "exec"), scope)
    main: Function = scope["main"]
    return main


RMS_NORM_BACKWARD = """
    r = rsqrt(mean(float32(x) * float32(x), axis=-1, keepdims=True) + 1e-6)
    normed = float32(x) * r
    g = float32(dy) * float32(w)
    dx = r * (g - normed * mean(g * normed, axis=-1, keepdims=True))
    {type}(dx), {type}(sum(float32(dy) * normed, axis={axes}))
"""
LAYER_NORM_BACKWARD = """
    normed = (float32(x) - centre) * r
    g = float32(dy) * float32(w)
    along = normed * mean(g * normed, axis=-1, keepdims=True)
    dx = r * (g - mean(g, axis=-1, keepdims=True) - along)
    dw = sum(float32(dy) * normed, axis={axes})
    {type}(dx), {type}(dw), {type}(sum(float32(dy), axis={axes}))
"""
ADAMW = """
    first = 0.9 * m + 0.1 * float32(g)
    second = 0.999 * v + 0.001 * float32(g) * float32(g)
    p * 0.9999 - 0.001 * (first / 0.65) / (sqrt(second / 0.01) + 1e-8), first, second
"""
BATCH_NORM = """
    d = float32(x) - mean(float32(x), axis={axes}, keepdims=True)
    r = rsqrt(mean(d * d, axis={axes}, keepdims=True) + 1e-5)
    bfloat16(d * r * w + b)
"""
BATCH_NORM_BACKWARD = """
    normed = (float32(x) - centre) * r
    db = mean(float32(dy), axis={axes}, keepdims=True)
    dw = mean(float32(dy) * normed, axis={axes}, keepdims=True)
    bfloat16((float32(dy) - db - normed * dw) * (r * w)), dw, db
"""
SOFTMAX_BACKWARD = """
    bfloat16(float32(y) * (float32(dy) - sum(float32(dy) * float32(y), axis=-1, keepdims=True)))
"""
BIAS_SILU_BACKWARD = """
    z = float32(x) + float32(b)
    s = sigmoid(z)
    dx = float32(dy) * s * (1 + z * (1 - s))
    bfloat16(dx), bfloat16(sum(dx, axis=0))
"""
QUANTISE = """
    scale = max(abs(float32(x)), axis=-1, keepdims=True) / 127
    int8(round(float32(x) / scale)), scale
"""


def native_layer_norm_backward(x: Any, dy: Any, w: Any, centre: Any, r: Any) -> Any:
    import torch

    return torch.ops.aten.native_layer_norm_backward(dy, x, w.shape, centre, r, w, w, [True] * 3)


def native_batch_norm(x: Any, w: Any, b: Any) -> Any:
    import torch

    return torch.nn.functional.batch_norm(x, None, None, w.flatten(), b.flatten(), training=True)


def norms(shape: tuple[int, ...], dtype: str) -> list[Kernel]:
    x, w = Array(shape, dtype), Array(shape[-1:], dtype)
    saved = Array((*shape[:-1], 1), "float32", 0.5, 1)
    names = {"type": dtype, "axes": tuple(range(len(shape) - 1))}
    backward = {"x": x, "dy": x, "w": w}
    return [
        Kernel("RMS norm", "rms_norm(x, w)", {"x": x, "w": w}),
        Kernel("layer norm", "layer_norm(x, w, b)", {"x": x, "w": w, "b": w}),
        Kernel("RMS norm backward", RMS_NORM_BACKWARD.format(**names), backward),
        Kernel(
            "layer norm backward",
            LAYER_NORM_BACKWARD.format(**names),
            backward | {"centre": saved, "r": saved},
            native_layer_norm_backward,
        ),
    ]


def batch_norms(shape: tuple[int, ...]) -> list[Kernel]:
    """The channels are axis 1."""
    x = Array(shape, "bfloat16")
    w = Array((shape[1], *[1] * (len(shape) - 2)), "float32", 0.5, 1)
    axes = (0, *range(2, len(shape)))
    backward = {"x": x, "dy": x, "w": w, "centre": w, "r": w}
    return [
        Kernel(
            "batch norm", BATCH_NORM.format(axes=axes), {"x": x, "w": w, "b": w}, native_batch_norm
        ),
        Kernel("batch norm backward", BATCH_NORM_BACKWARD.format(axes=axes), backward),
    ]


def of_one(name: str, source: str, *shape: int, dtype: str = "bfloat16") -> Kernel:
    return Kernel(name, source, {"x": Array(shape, dtype, -8, 8)})


def stencils(*shape: int) -> list[Kernel]:
    step = STENCILS[len(shape)][0]
    chain = f"u = {step}\nv = {step.replace('x[', 'u[')}\n{step.replace('x[', 'v[')}"
    return [
        of_one("stencil", step, *shape, dtype="float32"),
        of_one("chain of three stencils", chain, *shape, dtype="float32"),
    ]


def native_look_up(table: Any, indices: Any) -> Any:
    return table.index_select(0, indices)


def look_up(name: str, table: Array, count: int) -> Kernel:
    indices = Array((count,), "int64", 0, table.shape[0] - 1)
    return Kernel(name, "t[i]", {"t": table, "i": indices}, native_look_up)


def native_dropout(x: Any) -> Any:
    import torch

    return torch.nn.functional.dropout(x, 0.1)


ROTARY = """
    y = float32(x)
    bfloat16(y * c + concatenate((-y[..., 64:], y[..., :64]), axis=-1) * s)
"""
DROPOUT = "bfloat16(where(random_uniform(7, position(x)) < 0.1, 0.0, float32(x) / 0.9))"
ANGLES = Array((4096, 128), "float32", -1, 1)
STATE = Array((1 << 26,), "float32")
SCORES = Array((TOKENS * 2, 2048), "bfloat16")
HIDDEN = Array((TOKENS // 2, 8192), "bfloat16")
KERNELS = [
    *norms((TOKENS, 4096), "bfloat16"),
    *norms((64, 2048, 768), "bfloat16"),
    *norms((TOKENS // 2, 5120), "float32"),
    *[
        of_one(name, source, rows, vocabulary)
        for rows, vocabulary in [(4096, 32_000), (4096, 50_257), (2048, 128_256)]
        for name, source in [
            ("softmax", "softmax(x)"),
            ("log_softmax", "log_softmax(x)"),
            ("argmax", "argmax(x, axis=-1)"),
        ]
    ],
    of_one("log_softmax", "log_softmax(x)", 2048, 50_257, dtype="float32"),
    of_one("logsumexp", "logsumexp(x, axis=-1)", 2048, 128_256),
    Kernel("softmax", "softmax(x)", {"x": SCORES}),
    Kernel(
        "bias and SiLU backward",
        BIAS_SILU_BACKWARD,
        {"x": HIDDEN, "dy": HIDDEN, "b": Array(HIDDEN.shape[1:], "bfloat16")},
    ),
    Kernel("softmax backward", SOFTMAX_BACKWARD, {"y": SCORES, "dy": SCORES}),
    Kernel(
        "AdamW",
        ADAMW,
        {
            "p": STATE,
            "g": Array(STATE.shape, "bfloat16"),
            "m": STATE,
            "v": Array(STATE.shape, "float32", 0.1, 1),
        },
    ),
    *batch_norms((256, 128, 56, 56)),
    *batch_norms((1 << 19, 256)),
    of_one("int8 quantisation", QUANTISE, 1 << 22, 32),
    of_one("int8 quantisation", QUANTISE, 1 << 20, 128),
    of_one("int8 quantisation", QUANTISE, TOKENS, 4096),
    of_one("column sum", "sum(x, axis=0)", TOKENS, 4096),
    of_one("column sum", "sum(x, axis=(0, 1))", 64, 2048, 768, dtype="float32"),
    *[
        Kernel(
            "cross-entropy",
            "cross_entropy(x, labels)",
            {
                "x": Array((rows, classes), "bfloat16", -8, 8),
                "labels": Array((rows,), "int64", 0, classes - 1),
            },
        )
        for rows, classes in [(4096, 50_257), (2048, 128_256)]
    ],
    *[
        of_one(f"{name} along axis {axis}", f"{name}(x, axis={axis})", *shape, dtype="float32")
        for name in ["var", "nanmean", "cumsum"]
        for shape, axis in [((1 << 26,), 0), ((TOKENS // 2, 4096), 1), ((TOKENS // 2, 4096), 0)]
    ],
    *stencils(8192, 8192),
    *stencils(400, 400, 400),
    Kernel(
        "rotary embedding",
        ROTARY,
        {"x": Array((8, 32, 4096, 128), "bfloat16"), "c": ANGLES, "s": ANGLES},
    ),
    Kernel(
        "dropout", DROPOUT, {"x": Array(HIDDEN.shape, "bfloat16", 1, 2)}, native_dropout, drops=True
    ),
    look_up("take", Array((256,), "float32"), 1 << 26),
    look_up("embedding", Array((32_000, 4096), "bfloat16"), TOKENS),
    of_one("gradient norm", "sqrt(sum(float32(x) * float32(x)))", 1 << 27),
]
