"""A fused function gives what the plain one gives on NumPy's arrays, or says why it cannot."""

import builtins
import copy
import cProfile
import functools
import gc
import inspect
import math
import numbers
import operator
import sys
import types
import weakref
from collections.abc import Iterable

import numpy as np
import pytest

import lanewise as lw
from fusing import BYTES, EDGES, GRID, X, Y, assert_as_numpy
from random_arrays import BFLOAT16, assert_same_bits

SCALE = 2.0
settings = types.ModuleType("settings")


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda x, y: (x + y, x < 0, 1 - x), (X, Y)),
        (lambda x: (x * 2,), (X,)),
        (lambda x, unused: x, (X, GRID)),
        (lambda x: (x, 2.5), (X,)),
        (lambda x, y: divmod(x, y) + divmod(7, y), (X, Y)),
        (lambda b: (~b, ~(b > 0), b // 5, -7 % b, b << 2, b / 3), (BYTES,)),
        (lambda x: (x**0.5, x**2, x**-1, x**2.0, np.power(x, 0.5)), (EDGES,)),
        (lambda x, p: x**p, (EDGES, 0.5)),
        (lambda b: (b**2, b**3, 2 ** abs(b), abs(b) ** 0.5), (BYTES,)),
        (lambda c: (c**2, np.power(c, 2), np.round(c)), (X > 0,)),
        (lambda b: (np.rint(b), np.fabs(b), np.round(b), np.radians(b)), (BYTES,)),
        (lambda x: (np.deg2rad(x), np.degrees(x), np.rad2deg(x.astype(float))), (X,)),
        (lambda x: x * np.where(x > 0, 1.0, 0.1), (X,)),
        (lambda x, a: x * np.where(x > 0, a, 3), (X, 7)),
        (lambda x, a: x * np.sqrt(a), (X, 2.0)),
        (lambda x, a: (x * np.asarray(a), x * np.array([a]), x * np.full(25, a)), (X, 0.1)),
        (lambda x, a: (x * 2**70, x / -(10**30), x + a**40), (X, 7)),
        (lambda x: x * np.sqrt(2), (X,)),
        (lambda x: (np.clip(x, -1, 1), x.clip(min=0.5), np.clip(x, None, 1.5)), (X,)),
        (lambda b: (np.clip(b, -300, 5), np.clip(b, -300, None), b.clip(max=300)), (BYTES,)),
        (lambda x, a: np.clip(a, x, 2), (X, 0.1)),
        (lambda x: (x.astype(int), x.astype("f2"), np.astype(x, np.dtype(bool))), (X,)),
        (lambda x, b: b.astype(x.dtype) / x.shape[0] + len(x) * x.ndim - x.size, (X, BYTES)),
        (lambda x: x * np.finfo((x * 2).dtype).eps * (x + 1).dtype.type(0.1), (X,)),
        (lambda x: x + np.shape(x.sum(0))[0] + np.ndim(x) + np.size(x, 1), (GRID,)),
        (lambda z: (z.real, z.imag * 2, z.conj(), z + (1 - 0.5j)), (X + 1j * Y,)),
        (lambda x: (np.zeros_like(x), np.ones_like(x, int), np.full_like(x, 0.1)), (X,)),
        (lambda g: (g.sum(), g.mean(axis=0), np.max(g, (0, 1), keepdims=True)), (GRID,)),
        (lambda g: (g.argmin(1), np.any(g > 4, axis=-1), g.prod(np.int64(0))), (GRID,)),
        (lambda g, axis: g - g.min(axis, keepdims=True), (GRID, 1)),
        (lambda x: x * [0.1] + np.float64(0.1) + np.array(2, np.int8), (X,)),
        (lambda x, y: lw.leaky_relu(x, alpha=0.2) * lw.softmax(y) + lw.sum(x), (X, Y)),
        (lambda x: x * lw.where(x > 0, 0.1, 2) * lw.exp(0.5), (X,)),
        (lambda x, a: x * lw.exp(a), (X, 0.5)),
        (lambda x, y: lw.evaluate("a * b, -a", a=x + 1, b=y), (X, Y)),
        (lambda *xs, **named: xs[0] - xs[1], (X, Y)),
        (lambda xs: sum(xs) - xs[0], ([X, Y, BYTES],)),
        (lambda x: copy.copy(x) + copy.deepcopy(x) + x.copy(), (X,)),
        (lambda x, a: x + isinstance(a, float) + 2 * np.isscalar(a) + 4 * np.isscalar(x), (X, 1.0)),
        (lambda x: x if isinstance(x, np.ndarray) and not hasattr(x, "mask") else -x, (X,)),
        (np.maximum, (X, Y)),
        (functools.partial(np.clip, a_min=-1, a_max=2), (X,)),
    ],
)
def test_it_gives_numpys_bits_and_types(function, args):
    assert_as_numpy(function, *args)


@pytest.mark.parametrize(
    "value",
    [
        *[0.1, -0.0, 5e-324, 1e308, math.inf, -math.inf, math.nan, True, -(2**63), 2**64 - 1],
        *[complex(-0.0, math.inf), np.float32(0.1), np.float16(-0.0), np.uint64(2**64 - 1)],
        *[np.int8(-128), np.True_, np.complex64(0.1j), np.float64(0.1), BFLOAT16.type(0.1)],
    ],
    ids=repr,
)
def test_constants_are_exact_and_keep_their_type(value):
    assert_as_numpy(lambda: value)
    assert_as_numpy(lambda x: np.where(x, value, x), np.array([0, 1], np.result_type(value)))
    if not isinstance(value, int):
        assert_as_numpy(lambda x: x + value, X)


def test_keywords_defaults_and_out(traces):
    @lw.fuse
    def blend(x, y=0.5, *, gain=2, invert=False):
        """Its own words."""
        return (-x if invert else x) * gain + y

    for _ in range(2):
        assert_as_numpy(blend, X)
        assert_as_numpy(blend, y=X, x=Y, gain=3)
        assert_as_numpy(blend, X, invert=True)
        assert_as_numpy(blend, X, invert=False)
    assert len(traces) == 4
    out = np.empty_like(X)
    assert blend(X, out=out) is out
    assert_same_bits(out, X * 2 + 0.5)
    assert (blend.__name__, blend.__doc__) == ("blend", "Its own words.")
    assert list(inspect.signature(blend).parameters) == ["x", "y", "gain", "invert"]


def test_a_parameter_called_out_is_the_functions_own():
    assert_as_numpy(lambda x, out: x - out, X, out=Y)


def test_the_mode_reaches_the_kernel(traces):
    lw.fuse(mode="fast")(lambda x: x + 1)(X)
    assert traces[0].mode == "fast"
    with pytest.raises(ValueError, match="not 'quick'"):
        lw.fuse(mode="quick")


def test_nested_functions_and_loops_are_one_kernel(traces):
    @lw.fuse
    def step(x, rate):
        return rate * x * (1 - x)

    @lw.fuse
    def orbit(x, rate, steps):
        for _ in range(steps):
            x = step(x, rate)
        return x

    expected = x = Y / 6
    for _ in range(300):
        expected = 3.7 * expected * (1 - expected)
    assert_same_bits(orbit(x, 3.7, 300), expected)
    assert_same_bits(orbit(x, 3.7, 300), expected)
    (kernel,) = traces
    assert kernel.inputs == ("x", "rate")
    assert len(kernel.source) < 300 * 200  # Each step uses x twice.
    assert_same_bits(orbit(x, 2.0, 1), 2.0 * x * (1 - x))


def test_a_method_sees_its_object_change():
    class Layer:
        @lw.fuse
        def forward(self, x):
            return x * self.weight + self.bias

    layer = Layer()
    for layer.weight, layer.bias in [(Y, 1.0), (X, 2.0)]:
        assert_same_bits(layer.forward(X), X * layer.weight + layer.bias)


# ---- Scalars ----


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: x * a,
        lambda x, a: x * a**3 / (a // 0.75 + 9) + abs(-a),
        lambda x, a: x * np.exp(-a) * np.clip(a, 0, 1),
    ],
)
def test_a_changing_scalar_is_traced_once(function, traces):
    fused = lw.fuse(function)
    for a in np.linspace(-2, 2, 9).tolist():
        assert_as_numpy(fused, X, a)
    assert len(traces) == 1


def test_a_branch_on_a_scalar_is_traced_once_for_each_side(traces):
    fused = lw.fuse(lambda x, a: x * (1 / a) if a > 0 else x - a)
    for a in [1.0, 0.0, 2.0, -1.0, math.nan, 3.0]:
        assert_as_numpy(fused, X, a)
    assert len(traces) == 2


def reciprocal_or_zero(x, a):
    try:
        return x * (1 / a)
    except ZeroDivisionError:
        return x * 0


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda x, a: x * (a * a // 2**70), [2**40, 3]),
        (lambda x, a: x * 2**a, [3, -1]),
        (lambda x, a: x + a**0.5, [4.0, -4.0]),
        (lambda x, a: x * (a + a) + (a is True), [True, False]),
        (lambda x, a: x * math.copysign(1, a), [0.0, -0.0, 0.0]),
        (lambda x, a: x * {1: 5, 2: 7}[a] * [0, 1, 2][a], [1, 2]),
        (lambda x, a: x * len(f"{a:.1f}{a}") + round(a) + a.is_integer(), [1.0, 10.25]),
        (lambda x, a: x * max(a, 1) * divmod(a, 2)[1], [0.5, 3.0]),
        (lambda x, a: x * a * a, [np.float64(0.1), 0.1, np.float16(0.1), 1, 1j]),
        (lambda x, a: x if a is None else x * len(a), [None, "ab", "abc", (1,), [1, 2]]),
        (lambda x, a: a(x), [np.abs, np.square, lambda x: -x]),
        (reciprocal_or_zero, [0.0, 2.0, 0.0, 4.0]),
    ],
)
def test_scalars_keep_pythons_meaning(function, values):
    fused = lw.fuse(function)
    for value in values:
        assert_as_numpy(fused, X, value)


def test_a_trace_that_read_a_type_or_a_shape_is_not_used_for_another():
    fused = lw.fuse(lambda x: x.astype(x.dtype) * (x + 1).shape[-1])
    for x in [X, BYTES, X[:4], GRID, X]:
        assert_as_numpy(fused, x)


# ---- What a function captures ----


def scaled(x):
    return x * SCALE


def test_a_global_that_changes_is_noticed(monkeypatch, traces):
    fused = lw.fuse(lambda x: sum([scaled(x) for _ in range(2)]) + settings.offset)
    for scale, offset in [(2.0, 1), (3.0, 1), (3.0, 5)]:
        monkeypatch.setitem(globals(), "SCALE", scale)
        monkeypatch.setattr(settings, "offset", offset, raising=False)
        assert_as_numpy(fused, X)
    assert len(traces) == 3


@pytest.mark.parametrize("shape", [(), (5000,), (50, 100)])
@pytest.mark.parametrize("change", [-0.0, 3.0])
def test_a_captured_array_counts_as_it_was_at_each_use(shape, change):
    def change_one_element(x):
        signs = np.zeros(shape).T
        before = np.copysign(x, signs) + signs
        signs.flat[signs.size // 3] = change
        return before, np.copysign(x, signs) + signs

    assert_as_numpy(lw.fuse(change_one_element), np.ones(shape).T)


def test_a_replaced_builtin_or_function_of_a_library_is_noticed(monkeypatch):
    fused = lw.fuse(lambda x: np.floor(x) * math.tau + pow(3, 2))
    assert_as_numpy(fused, X)
    for owner, name, value in [(np, "floor", np.ceil), (math, "tau", 6), (builtins, "pow", max)]:
        monkeypatch.setattr(owner, name, value)
        assert_as_numpy(fused, X)
    monkeypatch.setitem(globals(), "pow", min)
    assert_as_numpy(fused, X)


def test_state_that_is_reached_indirectly_is_read_at_each_call(monkeypatch):
    class Gain(np.float32):
        pass

    def helper(x):
        return x

    gain, inner = Gain(1), lw.fuse(lambda x: x)
    functions = [
        lambda x: x * gain.extra,
        lambda x: x * (lambda f: f.extra)(inner),
        lambda x: x * (lambda f: f.__globals__["SCALE"])(helper),
    ]
    fused = list(map(lw.fuse, functions))
    for value in [3.0, 4.0]:
        gain.extra = inner.extra = value
        monkeypatch.setitem(globals(), "SCALE", value)
        for function in fused:
            assert_as_numpy(function, X)


def test_a_closure_variable_that_changes_is_noticed(traces):
    fused = lw.fuse(lambda x: x * scale)
    scale = 2
    assert_as_numpy(fused, X)
    scale = 2.5
    assert_as_numpy(fused, X)
    assert len(traces) == 2


def test_mutable_things_are_read_at_each_call(traces):
    weights, table, box = Y.copy(), {"a": 1.0}, types.SimpleNamespace(b=Y)
    functions = [
        lambda x: x * weights,
        lambda x: x * (weights - weights[0]),
        lambda x: x * table["a"],
        lambda x, table=table: x * table["a"],
        lambda x: x * box.b,
    ]
    for fused in map(lw.fuse, functions):
        assert_as_numpy(fused, X)
        weights *= 2
        table["a"] += 1
        box.b = box.b + 1
        assert_as_numpy(fused, X)
    assert len(set(traces[:4])) == 1


def test_a_random_number_is_drawn_at_each_call():
    fused = lw.fuse(lambda x: x + np.random.default_rng().random(25))
    assert (fused(X) != fused(X)).any()


def test_a_trace_keeps_no_array_alive():
    fused = lw.fuse(lambda x, pair: x * x.shape[0] + pair[0] * pair[1].astype(x.dtype))
    arrays = [X.copy() for _ in range(3)]
    fused(arrays[0], arrays[1:])
    watched = list(map(weakref.ref, arrays))
    del arrays
    gc.collect()
    assert [reference() for reference in watched] == [None] * 3


def test_changed_defaults_and_disguised_helpers_are_noticed():
    def helper(x, gain=1.0, *, offset=0.0):
        return x * gain + offset

    @functools.wraps(lw.relu)
    def disguised(x):
        return x * scale

    def reads_attribute(x):
        try:
            return x * helper.gain
        except AttributeError:
            return x

    scale = 2.0
    table = np.frompyfunc(lambda _: scale, 1, 1)
    functions = [helper, disguised, reads_attribute, lambda x: helper(x), lambda x: x * table(0)]
    fused = list(map(lw.fuse, functions))
    for change in range(5):
        if change == 1:
            helper.__defaults__ = (3.0,)
        if change == 2:
            helper.__kwdefaults__["offset"] = 4.0
        if change == 3:
            helper.gain = 7.0
        scale += 1
        for function in fused:
            assert_as_numpy(function, X)


@pytest.mark.parametrize(
    "view", [lambda b: np.broadcast_to(b, (25,)), lambda b: b.view(np.recarray), memoryview]
)
def test_a_captured_view_counts_as_it_was(view):
    def change_base(x):
        b = np.ones(1)
        y = x * view(b)
        b *= 5
        return y, x * view(b)

    assert_as_numpy(change_base, X)


@pytest.mark.parametrize(
    "change", ["b *= 5", "b[0] = 9", "b.fill(0)", "np.add(b, 1, out=b)", "np.copyto(b, 2)"]
)
@pytest.mark.parametrize("name", ["box.b", "array"])
def test_changing_an_argument_by_another_name_is_refused(change, name):
    space = {"np": np, "array": Y.copy()}
    space["box"] = types.SimpleNamespace(b=space["array"])
    exec(f"def f(x):\n y = x * 2\n b = {name}\n {change}\n return y", space)
    assert_as_numpy(space["f"], X)
    space["array"][:] = Y
    with pytest.raises(TypeError, match="by another name"):
        lw.fuse(space["f"])(space["array"][::-1])


# ---- What a stand-in cannot imitate ----

MISSING = object()


def checks_its_argument(x, k):
    if k < 0:
        raise TypeError(f"not for {type(x)}")
    return type(SCALE) is float


@pytest.mark.parametrize(
    "question",
    [
        lambda x, k: np.isscalar(x.sum()),
        lambda x, k: np.isscalar(x.sum(axis=0)),
        lambda x, k: isinstance(x.max(), float),
        lambda x, k: isinstance(x.max(), np.ndarray),
        lambda x, k: isinstance(np.where(x.any(), 1, 2), np.ndarray),
        lambda x, k: isinstance(x.argmax(), numbers.Integral),
        lambda x, k: isinstance(x.max(), Iterable),
        lambda x, k: isinstance(x + 1, Iterable),
        lambda x, k: isinstance(k * 2, int),
        lambda x, k: hasattr(x.max(), "__len__"),
        lambda x, k: hasattr(k, "__array__"),
        lambda x, k: hasattr(k, "__len__"),
        lambda x, k: hasattr(x, "is_integer"),
        lambda x, k: hasattr(x.max(), "__getitem__") + 2 * hasattr(k, "__array_function__"),
        lambda x, k: hasattr(x.max(), "__array_function__"),
        lambda x, k: isinstance(np.where(x.any(), 1, 2).real, np.ndarray),
        lambda x, k: isinstance(np.where(x.any(), 1, 2).astype(float), np.ndarray),
        lambda x, k: isinstance(np.where(x.any(), 1, 2).copy(), np.ndarray),
        lambda x, k: k.__class__ is float,
        lambda x, k: x is None or k is MISSING or k is True,
        lambda x, k: x is k or x is Y,
        lambda x, k: x.dtype.type is np.float32,
        lambda x, k: isinstance(SCALE, type),
        lambda x, k: all(map(isinstance, [x.max()], [float])),
        lambda x, k: type(k) is float,
        lambda x, k: type(x) is np.ndarray,
        lambda x, k: type(x.max()) in (np.float32, int),
        lambda x, k: type(k * 2) in (int, float),
        lw.fuse(lambda x, k: type(k) is float),
        checks_its_argument,
    ],
)
def test_questions_get_the_real_values_answers(question):
    fused = lw.fuse(lambda x, k: x + question(x, k))
    for arguments in [(X, 2.0), (GRID, 2.0), (BYTES, 2)]:
        assert_as_numpy(fused, *arguments)


class Asks:
    def __getitem__(self, k):
        return type(k) is float


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda x, k: float in map(type, [k]), "use isinstance"),
        (lambda x, k, kind=type: kind(k) is float, "use isinstance"),
        (lambda x, k: operator.is_(x, X), "`is`"),
        (lambda x, k: Asks()[k], "use isinstance"),
        (lambda x, k: id(x) == id(X), r"id\(\)"),
        (lambda x, k: x is X, "`is`"),
        (lambda x, k: k is SCALE, "`is`"),
        (lambda x, k: x.real is x, "`is`"),
        (lambda x, k: (lambda y: (lambda z: y is z)(y.real))(x * 2), "`is`"),
        (lambda x, k: x.astype(x.dtype, copy=False) is x, "`is`"),
    ],
)
def test_questions_that_would_get_another_answer_are_refused(question, message):
    hook = sys.gettrace()
    with pytest.raises(TypeError, match=message):
        lw.fuse(lambda x, k: x + question(x, k))(X, SCALE)
    assert sys.gettrace() is hook


def test_a_trace_for_two_arrays_is_not_used_for_one():
    fused = lw.fuse(lambda a, b: a * 0 if a is b else a + b)
    assert_as_numpy(fused, X, Y)
    with pytest.raises(TypeError, match="`is`"):
        fused(X, X)


# ---- Long loops ----


@pytest.mark.parametrize(
    "turn",
    [lambda y: y**0.5 + 1, lambda y: y + y.shape[0], lambda y: y + (y * 2 + 1).dtype.type(1)],
)
def test_tracing_takes_linear_time(turn):
    def loop(y, count):
        for _ in range(count):
            y = turn(y)
        return y

    def calls(count):
        profile = cProfile.Profile()
        profile.runcall(lw.fuse(loop), Y, count)
        return sum(entry.callcount for entry in profile.getstats())

    calls(2)  # A process's first trace also builds tables.
    assert calls(200) < 4.4 * calls(50)


def test_a_loop_may_derive_many_numbers():
    @lw.fuse
    def loop(a, k):
        y = a
        for i in range(200):
            y = y + a * (k * i)
        return y

    for k in [0.1, 0.3, 2]:
        assert_as_numpy(loop, X, k)


def test_a_python_number_is_rounded_to_float16_as_in_numpy():
    def function(x, k):
        arithmetic = x * k, k - x, x / k, x + 2049, x % k, x // k, x * 65536.0, x * (1 / 0.9)
        return *arithmetic, x > k, x == 0.3, np.maximum(x, k), np.clip(x, -k, k), np.copysign(k, x)

    assert_as_numpy(function, np.linspace(-3, 3, 201).astype(np.float16), 0.9)


# ---- In place ----


def accumulate(x, y):
    total = x * 2
    alias, before = total, total + 0
    total = total.conj()  # the same array, since it is real
    total += y
    total **= 2
    np.maximum(total, 3, out=total)
    np.negative(y, out=before)
    return alias, before


def accumulate_scalar(x):
    total = alias = x.max()
    total += x
    return total, alias


def test_in_place_operators_keep_the_type_and_reach_other_names():
    assert_as_numpy(accumulate, X, Y.astype(float) / 3)
    assert_as_numpy(accumulate, GRID, GRID[0])
    assert_as_numpy(accumulate_scalar, X)
    with pytest.raises(TypeError, match="from float32 to int8"):
        lw.fuse(accumulate)(BYTES, Y)


def change_view(x):
    z = x * 1j
    part = z.imag
    z *= 2
    return part


def catch_refusal(x):
    try:
        return np.sort(x)
    except TypeError:
        return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else -x, r"branch on an array.*np\.where"),
        (lambda x: 0 < x < 1, r"np\.where"),
        (lambda x: max(x, 0), r"np\.where"),
        (lambda x: sum(x), "looping"),
        (lambda x: x * {24: 2}.get(x.argmax(), 1), "in a dict"),
        (lambda x: x * len([1] * x.argmax()), "repeating a list"),
        (lambda x: x @ x, "matmul"),
        (lambda x: math.exp(x), "math module"),
        (lambda x: np.add.reduceat(x, [1]), "add.reduceat"),
        (lambda x: np.spacing(x), "spacing"),
        (lambda x: np.add(x, 1, order="F"), "add cannot be traced with order="),
        (lambda x: x.strides, r"\.strides cannot"),
        (lambda x: {x.dtype}, "not set"),
        (lambda x: np.where(x), "numpy.where"),
        (lambda x: x.astype(str), "no type"),
        (lambda x: x * np.longdouble(2), "dtype|longdouble"),
        (lambda x: lw.exp(x, out=x), "out="),
        (lambda x: None, "must return an array"),
        (change_view, "a view"),
        (
            catch_refusal,
            r"numpy.sort cannot be traced\n.*test_fuse.py, line \d+: return np.sort\(x\)",
        ),
        (lambda x: setattr(x * 2, "shape", (5, 5)), r"assigning to \.shape"),
        (np.errstate(divide="raise")(lambda x: 1 / x), "floating-point errors"),
    ],
)
def test_what_cannot_be_traced_is_named(function, message):
    x = X.copy()
    with pytest.raises(TypeError, match=message):
        lw.fuse(function)(x)
    assert_same_bits(x, X)


def test_a_negative_integer_power_is_refused_as_in_numpy():
    fused = lw.fuse(lambda b, n: b**n)
    assert_as_numpy(fused, BYTES, 3)
    with pytest.raises(ValueError, match="negative integer powers"):
        fused(BYTES, -3)
    assert_as_numpy(fused, BYTES, abs(BYTES))
    for base in [BYTES, 2]:
        with pytest.raises(ValueError, match="negative exponent"):
            fused(base, BYTES)


def test_arrays_with_arithmetic_of_their_own_are_refused():
    class Metres(np.ndarray):
        def __array_ufunc__(self, *args, **kwargs):
            return NotImplemented

    with pytest.raises(TypeError, match="'x' is of the class Metres"):
        lw.fuse(lambda x: x * x)(X.view(Metres))
    with pytest.raises(TypeError, match="'captured' is of the class matrix"):
        lw.fuse(lambda x: x * GRID.view(np.matrix))(GRID)


def test_a_tracer_that_escapes_is_refused():
    kept = []
    lw.fuse(lambda x: kept.append(x) or x)(X)
    with pytest.raises(TypeError, match="after its fused function has returned"):
        kept[0] + 1
    with pytest.raises(TypeError, match="another fused call"):
        lw.fuse(lambda x: x + kept[0])(X)


def test_names_are_never_read_as_program_text():
    names = [
        "pi",
        "nan",
        "lambda",
        "größe",
        "_0",
        "_input0",
        "main",
        "{}",
        "a): return 0 #",
        "",
        "x",
    ]
    fused = lw.fuse(lambda x, /, **named: x + sum(named.values()))
    assert_as_numpy(fused, X, **{name: Y * i for i, name in enumerate(names)})
    with pytest.raises(ValueError, match=r"'left'.*'right'"):
        lw.fuse(lambda left, right: left + right)(X, GRID)
