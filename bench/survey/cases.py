"""The survey's cases: a grid of operations, types, shapes and axes.

A case is one text, which Lanewise compiles and the peers run as Python. Where a peer's users have a
quicker way to write it, the case holds that too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from . import loops

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    """An array of random numbers. With no range, floats lie within 4 of 0, and integers fill their
    type, up to 16 bits. A bool is true where a number from the range is positive."""

    dtype: str
    shape: Shape
    range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Case:
    kind: str
    text: str
    inputs: dict[str, Operand | float]
    loop: str | None = None
    """The body of Numba's function, which fills `out`, and `out1` if there are two results."""
    numpy: str | None = None
    """A second text for NumPy."""
    c_loop: str | None = None
    """Its function in block_loops.c."""
    slack: int = 0
    """How far an integer result may be from the true one, where it is a rounded float."""
    is_compiled: bool = False
    """Whether torch.compile is a second form of PyTorch's. It takes seconds for each case."""

    @property
    def name(self) -> str:
        arrays = [x for x in self.inputs.values() if isinstance(x, Operand)]
        dtypes = dict.fromkeys(x.dtype for x in arrays)
        shapes = dict.fromkeys("x".join(map(str, x.shape)) for x in arrays)
        return f"{','.join(dtypes)} {self.text} [{', '.join(shapes)}]"


FLAT = (131_072,)
FLOATS = ["float32", "float64"]
HALVES = ["float16", "bfloat16"]
NARROW = ["int8", "uint8", "int16", "uint16"]
POSITIVE = (0.5, 4)
UNIT = (-0.99, 0.99)
SCALARS = {"a": 1.5, "b": -0.75}


def shapes_of(inputs: dict[str, Operand | float]) -> dict[str, Shape]:
    return {name: x.shape for name, x in inputs.items() if isinstance(x, Operand)}


def used(text: str, **inputs: Operand | float) -> dict[str, Operand | float]:
    names = loops.names(text)
    return {name: x for name, x in (SCALARS | inputs).items() if name in names}


def map_case(kind: str, text: str, x: Operand, y: Operand | None = None) -> Case:
    inputs = used(text, x=x, y=y or x, z=x)
    loop = loops.map_loop(text, shapes_of(inputs))
    return Case(kind, text, inputs, loop)


# ---- Element by element ----

ARITHMETIC = [
    *["x + y", "x * a", "x / y", "a / x", "-x", "abs(x)", "x * y + z", "a * x + b * y"],
    *["(x - y) ** 2", "(x - y) / (abs(z) + 1.0)", "((0.3 * x + 0.2) * x - 1.5) * x + 2.0"],
    *["maximum(x, y)", "maximum(x, 0.0)", "clip(x, -1.0, 1.0)", "where(x > 0.0, x, 0.1 * x)"],
    *["where(x > y, x, z)", "x > y", "(x > 0.0) & (y < 1.0)", "isnan(x)", "isfinite(x)"],
    *["floor(x)", "rint(x)", "sign(x)", "copysign(x, y)", "x % y", "x // y", "fmod(x, a)"],
    *["sqrt(x * x + y * y)", "x - floor(x)"],
]
FUNCTIONS = {
    None: "exp exp2 expm1 sin cos tan atan sinh cosh tanh asinh cbrt erf erfc sigmoid silu gelu",
    POSITIVE: "sqrt rsqrt log log2 log10 log1p",
    UNIT: "asin acos atanh",
}
CHAINS = [
    *["hypot(x, y)", "atan2(x, y)", "logaddexp(x, y)", "abs(x) ** y", "abs(x) ** a", "2.0 ** x"],
    *["exp(-x * x)", "log1p(exp(x))", "sin(x) * cos(y)", "x * tanh(y)"],
]
COMPLEX = ["x + y", "x * y", "x / y", "x * conj(y)", "x * a", "abs(x)", "exp(x)", "sqrt(x)"]


def elementwise() -> Iterator[Case]:
    for text, dtype in product(ARITHMETIC, FLOATS):
        yield map_case("arithmetic", text, Operand(dtype, FLAT))
    for (span, names), dtype in product(FUNCTIONS.items(), FLOATS):
        for name in names.split():
            yield map_case("function", f"{name}(x)", Operand(dtype, FLAT, span))
    for text, dtype in product(CHAINS, FLOATS):
        yield map_case("function", text, Operand(dtype, FLAT))
    texts = ["x + y", "x * y + z", "x * a", "maximum(x, y)", "x > y", "exp(x)", "silu(x) * y"]
    for text, dtype in product(texts, HALVES):
        yield map_case("half", text, Operand(dtype, FLAT))
    for text, dtype in product(COMPLEX, ["complex64", "complex128"]):
        yield map_case("complex", text, Operand(dtype, (65_536,)))


SPECIAL = {
    None: "erfcx ndtr log_ndtr sinc",
    (-12, 12): "i0 i1 i0e i1e",
    (0.01, 30): "gamma gammaln digamma trigamma entr",
    UNIT: "erfinv",
    (0, 1): "erfcinv ndtri logit",
}


def special() -> Iterator[Case]:
    """SciPy's functions stand in NumPy's column."""
    calls = [(f"{name}(x)", span) for span, names in SPECIAL.items() for name in names.split()]
    calls += [(f"{name}(x, y)", (0.01, 30)) for name in ["betaln", "xlogy", "xlog1py"]]
    for (text, span), dtype in product(calls, FLOATS):
        x = Operand(dtype, (32_768,), span)
        yield Case("special", text, used(text, x=x, y=x))


def powers() -> Iterator[Case]:
    texts = [f"x ** {k}" for k in [2, 3, 4, 5, 8, 12, -1, -2, -3, -6, 0.5, 1.5, 2.5, -0.5, -1.5]]
    texts += ["4 * ((1 / x) ** 12 - (1 / x) ** 6)", "x + 0.044715 * x ** 3"]
    for text, dtype in product(texts, FLOATS):
        yield map_case("power", text, Operand(dtype, FLAT, POSITIVE))
    for dtype in [*HALVES, "int32", "int64", "complex128"]:
        yield map_case("power", "x ** 3", Operand(dtype, FLAT, (1, 9)))


def integers() -> Iterator[Case]:
    texts = ["x + y", "x * y", "x & y", "x >> 2", "x // 7", "x % 10", "x > 100", "x == y"]
    texts += ["maximum(x, y)", "where(x > y, x - y, y - x)", "clip(x, 10, 100)"]
    for text, dtype in product(texts, [*NARROW, "int32", "int64"]):
        yield map_case("narrow" if dtype in NARROW else "integer", text, Operand(dtype, FLAT))
    for text in ["255 - x", "uint8((uint16(x) * 77 + uint16(y) * 179) >> 8)"]:
        yield map_case("narrow", text, Operand("uint8", FLAT))
    for text in ["x & y", "x | ~y", "(x ^ y) & z", "x != y"]:
        yield map_case("narrow", text, Operand("bool", FLAT))
    for dtype in ["uint8", "float32"]:
        yield map_case("narrow", "where(y, x, z)", Operand(dtype, FLAT), Operand("bool", FLAT))
    for dtype in ["int8", "uint8", "int16"]:
        yield reduction_case("narrow", "sum", "int32(x) * y", Operand(dtype, FLAT), None)


def conversions() -> Iterator[Case]:
    targets = {
        "bool": "int32 float32",
        "int8": "int32 float32",
        "uint8": "int16 float32 float64",
        "int16": "int8 float32",
        "int32": "uint8 int16 int64 float32 float64",
        "uint32": "float32",
        "int64": "int32 float32 float64",
        "uint64": "float64",
        "float16": "float32",
        "bfloat16": "float32",
        "float32": "bool int8 uint8 int16 int32 int64 float16 bfloat16 float64",
        "float64": "int32 int64 float32",
    }
    for source, names in targets.items():
        x = Operand(source, FLAT, (0, 100) if "float" in source else None)
        yield from (map_case("conversion", f"{name}(x)", x) for name in names.split())
    yield map_case("conversion", "float32(x) / 255.0", Operand("uint8", FLAT))
    yield map_case("conversion", "uint8(clip(x, 0.0, 255.0))", Operand("float32", FLAT, (-9, 300)))


def broadcasts() -> Iterator[Case]:
    pairs: list[tuple[Shape, Shape]] = [
        ((512, 128), (128,)),
        ((512, 128), (512, 1)),
        ((4096, 16), (16,)),
        ((4096, 16), (4096, 1)),
        ((32768, 3), (3,)),
        ((32768, 3), (32768, 1)),
        ((16, 64, 64), (64, 1)),
        ((16, 64, 64), (16, 1, 64)),
        ((512, 1), (256,)),
    ]
    texts = ["x + y", "x * cos(exp(y) * 3)", "x / sqrt(y * y + 1.0)"]
    for (large, small), text in product(pairs, texts):
        for dtype in FLOATS if large == (512, 128) else ["float32"]:
            yield map_case("broadcast", text, Operand(dtype, large), Operand(dtype, small, UNIT))
    x = Operand("float32", (512, 128))
    for small, axis in product([(128,), (512, 1)], [0, -1]):
        y = Operand("float32", small, UNIT)
        yield reduction_case("broadcast", "sum", "x * cos(exp(y) * 3)", x, axis, y)


# ---- Reductions ----

Axis = int | tuple[int, ...] | None
AXES: list[tuple[Shape, Axis]] = [
    (FLAT, None),
    ((512, 512), -1),
    ((512, 512), 0),
    ((32, 8192), 0),
    ((8192, 16), 0),
    ((32, 64, 64), 1),
]


def reduction_case(
    kind: str, name: str, term: str, x: Operand, axis: Axis, y: Operand | None = None
) -> Case:
    text = f"{name}({term})" if axis is None else f"{name}({term}, axis={axis})"
    inputs = used(term, x=x, y=y or x)
    loop = loops.reduction_loop(name, term, shapes_of(inputs), axis)
    is_dot = (name, term) == ("sum", "x * y") and axis in (None, -1)
    return Case(kind, text, inputs, loop, "vecdot(x, y)" if is_dot else None)


def reductions() -> Iterator[Case]:
    grid = [
        ("sum", "sum", ["float32", "float64", "int32", "uint8"]),
        ("sum", "mean", ["float32"]),
        ("extreme", "max", ["float32", "float64", "int32", "int16", "uint8"]),
        ("extreme", "min", ["float32"]),
        ("argmax", "argmax", ["float32", "float64", "int32", "uint8"]),
        ("argmax", "argmin", ["float32"]),
        ("logical", "count_nonzero", ["bool"]),
    ]
    for (kind, name, dtypes), (shape, axis) in product(grid, AXES):
        yield from (reduction_case(kind, name, "x", Operand(t, shape), axis) for t in dtypes)
    for shape, axis in AXES:
        # Nothing decides these early.
        yield reduction_case("logical", "any", "x", Operand("bool", shape, (-2, -1)), axis)
        yield reduction_case("logical", "all", "x", Operand("bool", shape, (1, 2)), axis)
    yield reduction_case("logical", "any", "~x", Operand("bool", FLAT), None)  # It stops at once.
    x = Operand("float32", FLAT)
    for name, term in [("any", "x > 5.0"), ("all", "isfinite(x)"), ("sum", "x > 0.0")]:
        yield reduction_case("logical", name, term, x, None)
    yield reduction_case("extreme", "max", "abs(x - y)", x, None)
    for term, dtype in product(["x * y", "(x - y) ** 2", "abs(x)", "exp(x)"], FLOATS):
        yield reduction_case("sum", "sum", term, Operand(dtype, FLAT), None)
    yield reduction_case("sum", "prod", "x", Operand("float64", FLAT, (0.999, 1.001)), None)
    yield reduction_case("sum", "sum", "x", Operand("bfloat16", (512, 512)), -1)
    for axes in [(0, 2), (0, 1), (1, 2)]:
        yield reduction_case("sum", "sum", "x", Operand("float32", (32, 64, 64)), axes)


def statistics() -> Iterator[Case]:
    axes = [*AXES[:3], ((1 << 22,), None), ((18_000, 7), -1), ((6500, 20), -1), ((6500, 20), 0)]
    for name, dtype, (shape, axis) in product(["var", "nanmean", "cumsum"], FLOATS, axes):
        text = f"{name}(x, axis={0 if axis is None else axis})"
        yield Case("scan" if name == "cumsum" else "statistic", text, {"x": Operand(dtype, shape)})
    for classes in [50_257, 128_256]:
        inputs: dict[str, Operand | float] = {
            "x": Operand("float32", (32, classes)),
            "labels": Operand("int64", (32,), (0, classes - 1)),
        }
        yield Case("loss", "cross_entropy(x, labels)", inputs, is_compiled=True)


def rows_of(length: int, dtype: str = "float32") -> Operand:
    return Operand(dtype, (131_072 // length, length))


def short_rows() -> Iterator[Case]:
    terms = [("sum", "x"), ("sum", "x * y"), ("max", "x"), ("argmax", "x")]
    for (name, term), length in product(terms, [3, 8, 16, 32, 100, 128, 288]):
        yield reduction_case("rows", name, term, rows_of(length), -1)
    for length in [3, 16, 128]:
        yield reduction_case("rows", "sum", "x * y", rows_of(length, "float64"), -1)


def norms() -> Iterator[Case]:
    functions = [
        ("softmax", "softmax(x)", loops.SOFTMAX),
        ("softmax", "log_softmax(x)", loops.LOG_SOFTMAX),
        ("softmax", "logsumexp(x)", loops.LOGSUMEXP),
        ("norm", "rms_norm(x, w)", loops.RMS_NORM),
        ("norm", "layer_norm(x, w, c)", loops.LAYER_NORM),
        ("norm", "x / sqrt(sum(x * x, axis=-1, keepdims=True))", loops.UNIT_ROWS),
        ("norm", "x - mean(x, axis=-1, keepdims=True)", loops.CENTRED_ROWS),
    ]
    arrays = [*map(rows_of, [16, 128, 288, 1024, 4096]), rows_of(128, "float64")]
    for (kind, text, loop), x in product(functions, arrays):
        row = Operand(x.dtype, x.shape[1:])
        yield Case(kind, text, used(text, x=x, w=row, c=row), loop)
    yield Case("softmax", "softmax(x, axis=0)", {"x": rows_of(512)})


def backward_passes() -> Iterator[Case]:
    scaled = "r = rsqrt(mean(x * x, axis=-1, keepdims=True) + 1e-6); h = x * r; g = dy * w; "
    dx = scaled + "r * (g - h * mean(g * h, axis=-1, keepdims=True))"
    texts = [
        (dx, loops.rms_norm_backward(with_weight=False)),
        (dx + ", sum(dy * h, axis=0)", loops.rms_norm_backward(with_weight=True)),
        ("x * (dy - sum(dy * x, axis=-1, keepdims=True))", loops.SOFTMAX_BACKWARD),
    ]
    for (text, loop), x in product(texts, map(rows_of, [128, 1024])):
        yield Case("backward", text, used(text, x=x, dy=x, w=Operand(x.dtype, x.shape[1:])), loop)


def quantised_blocks() -> Iterator[Case]:
    """Blocks of 32 int8 numbers with a scale each."""
    x = rows_of(32)
    q = Operand("int8", x.shape)
    column, scales = Operand("float32", (x.shape[0], 1)), Operand("float32", x.shape[:1], POSITIVE)
    text = "s = max(abs(x), axis=-1, keepdims=True) / 127.0; int8(rint(x / s)), s"
    yield Case("quantised", text, {"x": x}, loops.QUANTISE, c_loop="quantise", slack=1)
    yield Case(
        "quantised", "float32(q) * s", {"q": q, "s": column}, loops.DEQUANTISE, c_loop="dequantise"
    )
    text = "sum(float32(sum(int32(p) * q, axis=-1)) * s * t)"
    yield Case(
        "quantised",
        text,
        {"p": q, "q": q, "s": scales, "t": scales},
        loops.BLOCK_DOT,
        c_loop="block_dot",
    )


# ---- Slices and joins ----

STENCILS = {
    2: [
        "0.2 * (x[1:-1, 1:-1] + x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])",
        "x[2:, 1:-1] + x[:-2, 1:-1] - 2.0 * x[1:-1, 1:-1]",
        "x[:-2, 2:] - x[:-2, :-2] + 2.0 * (x[1:-1, 2:] - x[1:-1, :-2]) + x[2:, 2:] - x[2:, :-2]",
    ],
    3: [
        "x[2:, 1:-1, 1:-1] + x[:-2, 1:-1, 1:-1] + x[1:-1, 2:, 1:-1] + x[1:-1, :-2, 1:-1]"
        " + x[1:-1, 1:-1, 2:] + x[1:-1, 1:-1, :-2] - 6.0 * x[1:-1, 1:-1, 1:-1]"
    ],
}


DROPOUT = "where(random_uniform(7, position(x)) < 0.1, 0.0, x / 0.9)"


def views() -> Iterator[Case]:
    for shape, dtype in product([(360, 360), (2000, 2000), (50, 50, 50), (160, 160, 160)], FLOATS):
        step = (texts := STENCILS[len(shape)])[0]
        chain = f"u = {step}; v = {step.replace('x[', 'u[')}; {step.replace('x[', 'v[')}"
        for text in [*texts, chain]:
            loop = loops.stencil_loop(text, len(shape))
            yield Case("stencil", text, {"x": Operand(dtype, shape)}, loop)
    for heads, length, half in [(8, 128, 64), (32, 512, 32)]:
        text = f"x * c + concatenate((-x[..., {half}:], x[..., :{half}]), axis=-1) * s"
        x, angles = Operand("float32", (heads, length, 2 * half)), (length, 2 * half)
        inputs = used(text, x=x, c=Operand("float32", angles), s=Operand("float32", angles))
        yield Case("rotary", text, inputs, loops.ROTARY, is_compiled=True)


def look_ups() -> Iterator[Case]:
    for dtype, index in [("float32", "int64"), ("float64", "int32"), ("uint8", "int32")]:
        t, i = Operand(dtype, (256,)), Operand(index, FLAT, (0, 255))
        yield Case("take", "t[i]", {"t": t, "i": i}, numpy="take(t, i)")
    for rows, columns, count in [(1000, 4, 32_768), (4096, 64, 2048), (32_000, 768, 2048)]:
        t, i = Operand("float32", (rows, columns)), Operand("int64", (count,), (0, rows - 1))
        yield Case("embedding", "t[i]", {"t": t, "i": i}, numpy="take(t, i, 0)")


def dropout() -> Iterator[Case]:
    """The peers draw their own numbers, so only what is kept can be compared."""
    for shape in [FLAT, (2048, 2048)]:
        yield Case("dropout", DROPOUT, {"x": Operand("float32", shape, POSITIVE)}, is_compiled=True)


CASES = [
    case
    for group in [
        *[elementwise, special, powers, integers, conversions, broadcasts],
        *[reductions, statistics, short_rows, norms, backward_passes, quantised_blocks],
        views,
        *[look_ups, dropout],
    ]
    for case in group()
]
KINDS = list(dict.fromkeys(case.kind for case in CASES))

WATCHED = {
    "float64 x ** 3 [131072]",
    "float64 4 * ((1 / x) ** 12 - (1 / x) ** 6) [131072]",
    "float64 x ** 0.5 [131072]",
    "uint8 255 - x [131072]",
    "uint8 x // 7 [131072]",
    "int16 x > 100 [131072]",
    "bool x & y [131072]",
    "int8 sum(int32(x) * y) [131072]",
    "int64 float32(x) [131072]",
    "float32 max(x) [131072]",
    "bool any(x) [131072]",
    "uint8 max(x, axis=0) [32x8192]",
    "float32 argmax(x) [131072]",
    "float64 sum(x, axis=0) [512x512]",
    "float32 sum(x * y, axis=-1) [1024x128]",
    "float32 rms_norm(x, w) [455x288, 288]",
    "float32 softmax(x) [8192x16]",
    "float32 softmax(x) [1024x128]",
    "float32 x * cos(exp(y) * 3) [512x128, 128]",
    *[case.name for case in quantised_blocks()],
}
"""Samples of the kinds of work that are hardest for a fused kernel to win. They have a mean of
their own."""
assert WATCHED.issubset(case.name for case in CASES)
