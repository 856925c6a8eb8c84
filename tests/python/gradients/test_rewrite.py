"""What grad, derivative and stop_gradient mean, in text, in a graph and in a fused function."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from command import output_of
from lanewise._core import Graph, Kernel
from random_arrays import BFLOAT16, assert_same_bits

X = np.array([-2.0, 0.0, 0.5, 4.0])
both_ways = pytest.mark.parametrize("way", ["grad", "derivative"])


@both_ways
@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("D(x, x)", 1),
        ("D(3, x) + 0 * x", 0),
        ("D(floor(x) + (x > 0), x)", 0),
        ("D(x * float64(int32(x)), x)", [-2, 0, 0, 4]),
        ("D(x * stop_gradient(x), x)", X),
        ("D(x + stop_gradient(round(x) - x), x)", 1),
        ("D(D(x * x * stop_gradient(x), x), x)", 2 * X),
        ("D(D(3 * x, x), x)", 0),
        ("D(float64(float8_e4m3fn(x)) * 2, x)", 2),
        ("D(x * x if x > 0 and not x > 1 else -x, x)", [-1, -1, 1, -1]),
        # A variable is one value, whatever else is equal to it.
        ("a = 2 * x\nD(a * a, a)", 4 * X),
        ("a = 2 * x\nD(a + 2 * x, a)", 1),
        ("a = 2 * x\nb = 2 * x\nD(a * a * b, b)", 4 * X * X),
        ("a = x\nD(a * x, a)", 2 * X),
        ("x = x + 1\nD(x * x, x)", 2 * X + 2),
        ("def slope(y, v: float64): return D(y, v)\nslope(x * x, x)", 2 * X),
        ("def slope(v): return D(v * v, v)\nD(slope(3 * x), x)", 6),
        ("def D(y, v): return y - v\nD(3 * x, x)", 2 * X),
    ],
)
def test_meaning(way, source, wanted):
    got = lw.evaluate(source.replace("D", way), x=X)
    assert_same_bits(got, np.broadcast_to(wanted, X.shape) + 0.0)


def test_derivative_has_the_shape_of_y():
    column = X[:, None]
    assert_array_equal(lw.evaluate("derivative(x + w, x)", x=X, w=column), np.ones((4, 4)))
    assert_array_equal(lw.evaluate("derivative(s * s * x, s)", s=3.0, x=X), 6 * X)
    assert_array_equal(lw.evaluate("derivative(s * s * x, s)", s=3, x=X), 6 * X)
    assert_array_equal(lw.evaluate("a = 2.0\nderivative(a * x + 2.0, a)", x=X), X)
    assert lw.evaluate("derivative(w, x)", x=column, w=X).shape == (4,)


def test_an_options_greeks():
    source = """
def cdf(d): return 0.5 * erfc(-d * sqrt(0.5))
d = (log(s / k) + (r + vol * vol / 2) * t) / (vol * sqrt(t))
price = s * cdf(d) - k * exp(-r * t) * cdf(d - vol * sqrt(t))
delta = derivative(price, s)
delta, derivative(delta, s), derivative(price, vol), cdf(d), exp(-d * d / 2) / sqrt(2 * pi)
"""
    s = np.linspace(80, 120, 9)
    delta, gamma, vega, cdf, density = lw.evaluate(source, s=s, k=100, r=0.03, vol=0.2, t=4)
    assert_allclose([delta, gamma, vega], [cdf, density / (s * 0.4), s * density * 2], 1e-12)


@both_ways
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32, np.complex64], ids=str)
def test_the_type(way, dtype):
    x = X.astype(dtype)
    assert lw.evaluate(f"{way}(tanh(x) * 0.1, x)", x=x).dtype == dtype
    wider = lw.evaluate(f"{way}(x * float64(0.1), x)", x=x)
    assert wider.dtype == (dtype if way == "grad" else lw.multiply(x, np.float64(1)).dtype)


def test_a_wider_result_has_all_its_digits():
    assert_array_equal(lw.evaluate("derivative(float64(x) * 0.1, x)", x=np.float32(X)), 0.1)


def test_a_float16_gradient_does_not_overflow_on_the_way():
    x = np.float16([0.001])
    assert_allclose(lw.evaluate("grad(1 / x * 0.001, x)", x=x), -0.001 / float(x[0]) ** 2, 1e-3)


@both_ways
@pytest.mark.parametrize(
    "side", ["sqrt(x)", "log(x) * exp(1 / x)", "x ** 0.3 / sqrt(x)", "x * nan"]
)
@pytest.mark.parametrize(
    "choice",
    ["where(x > 0, SIDE, x * x)", "x * x if x <= 0 else SIDE", "x * x + where(x > 0, 2 * SIDE, 0)"],
)
@pytest.mark.parametrize("mode", ["strict", "fast"])
def test_the_side_that_is_not_chosen_adds_zero(way, side, choice, mode):
    source = f"a = {way}({choice.replace('SIDE', side)}, x)\nb = {way}(a, x)\na, b, {way}(b, x)"
    x = np.array([-3.0, -1e-300, 0.0])
    assert_array_equal(lw.evaluate(source, x=x, mode=mode), [2 * x, [2] * 3, [0] * 3])


@both_ways
def test_other_choices_and_what_follows_one(way):
    for source in ["sqrt(relu(x))", "sqrt(where(x > 0, x, 0))", "maximum(log(abs(x)), 9) + x**0"]:
        assert_array_equal(lw.evaluate(f"{way}({source}, x)", x=np.array([-1.0, 0.0])), 0)


@both_ways
def test_a_nan_that_is_chosen_shows(way):
    assert np.isnan(lw.evaluate(f"{way}(where(x < 0, sqrt(x), 0), x)", x=X)[0])
    assert np.isnan(lw.evaluate(f"{way}(cbrt(x) ** 3, x)", x=X)[1])


@both_ways
def test_refusals(way):
    with pytest.raises(TypeError, match=r"column .*argument must be an input or a variable"):
        lw.compile(f"{way}(sin(2 * x), 2 * x)")
    with pytest.raises(TypeError, match="one value is needed here"):
        lw.compile(f"{way}((x, x), x)")
    with pytest.raises(TypeError, match=r"^line 1, column 1: "):
        lw.compile(f"{way}(stack(((x, x), x)), x)")
    with pytest.raises(ValueError, match="takes 2 arguments"):
        lw.compile(f"{way}(x)")
    with pytest.raises(TypeError, match="not integers or bools"):
        lw.evaluate(f"{way}(tanh(x), x)", x=np.arange(3))
    with pytest.raises(TypeError, match=r"lanewise\.fuse"):
        getattr(lw, way)(X * X, X)


def test_derivative_refuses_what_mixes_elements():
    for mixing in ("sum(x)", "softmax(x)", "x - mean(exp(x))", "stack((x, x))"):
        with pytest.raises(
            TypeError, match=r"'(sum|softmax|mean|stack)' mixes the variable's elements"
        ):
            lw.compile(f"derivative({mixing}, x)")
    source = "derivative(x * sum(w) + stop_gradient(max(x)) + where(x > mean(x), x, 0), x)"
    assert_array_equal(lw.evaluate(source, x=X, w=X), [2.5, 2.5, 2.5, 3.5])


def test_a_shape_or_a_broadcast_mixes_nothing():
    w = np.arange(8.0).reshape(2, 4)
    for source, wanted in [
        ("broadcast_like(x * x, w)", [2 * X] * 2),
        ("broadcast_to(x, (2, 4)) + 1", np.ones((2, 4))),
        ("x * broadcast_like(3.0, x)", [3] * 4),
        ("x * sum_to(w, x)", w.sum(0)),
    ]:
        got = lw.evaluate(f"derivative({source}, x)", {"x": X, "w": w})
        assert_same_bits(got, np.array(wanted, float))


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("grad(sum(x, axis=5), x)", "in sum: axis 5 is out of bounds"),
        ("grad(-nansum(x * x, axis=1, keepdims=True), x)", "axis 1 is out of bounds"),
        ("grad(sum(sum(x, axis=(0, 0))), x)", "twice|repeat|duplicate"),
        ("D(x + position(x, axis=4), x)", "axis 4 is out of bounds"),
        ("D(x + element_count(x + w), x)", "do not broadcast"),
        ("D(floor(x) + w, x)", "do not broadcast"),
        ("D(count_nonzero(x, axis=4), x)", "axis 4 is out of bounds"),
        ("D(w[7], x)", "index 7 is out of range"),
        ("D(max(w[:0]), x)", "at least one element"),
        ("D(w & 1, x)", "'&' does not take"),
    ],
)
@both_ways
def test_an_error_is_reported_from_a_part_that_the_gradient_does_not_need(way, source, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        lw.evaluate(source.replace("D", way), {"x": X, "w": X[:3]})


def test_an_axis_that_the_gradient_does_not_need_is_checked_at_each_call():
    kernel = lw.compile("grad(sum(x * x, axis=1), x)")
    for _ in range(2):
        assert_array_equal(kernel(X.reshape(2, 2)), 2 * X.reshape(2, 2))
    with pytest.raises(ValueError, match="axis 1 is out of bounds"):
        kernel(X)
    assert kernel.emit("wgsl", "float32", form="functions")


def test_an_error_names_no_private_function():
    with pytest.raises(ValueError, match=r"^in a derivative: shapes \(4,\) and \(3,\)"):
        lw.evaluate("grad(x + w, x)", x=X, w=X[:3])


def test_only_the_functions_of_rules_can_be_named():
    for name in ("gelu_slope", f"two_sum@{lw.__version__}", "gelu_slope@0.0.1", "d_gelu"):
        with pytest.raises(ValueError, match="unknown function"):
            lw.compile(f"`{name}`(x)")


def test_a_program_that_grows_too_far_is_refused():
    with pytest.raises(ValueError, match="limited to"):
        lw.evaluate("y = mish(tanh(x))\n" + "y = grad(y, x)\n" * 30 + "y", x=X)


def test_a_long_chain():
    source = "y = x\n" + "y = y * 1.001 + 1\n" * 5000 + "grad(y, x), derivative(y, x)"
    assert_allclose(lw.evaluate(source, x=X), 1.001**5000, 1e-11)


def test_an_element_wise_gradient_does_not_reduce():
    text = Graph().read(lw.compile("grad(gelu(x) * x, x)")).text
    assert "sum" not in text
    assert Graph().read(lw.compile(text)).text == text


def test_a_graph_a_pickle_and_the_command_give_the_bits_of_text():
    wanted = lw.evaluate("grad(mish(x), x)", x=X)
    graph = Graph()
    x = graph.input("x")
    kernel = Kernel(graph.program([x], [graph.call("grad", graph.call("mish", x), x)]))
    for own in (kernel, lw.compile("grad(mish(x), x)")):
        assert_same_bits(pickle.loads(pickle.dumps(own))(X), wanted)
    printed = output_of("eval", "grad(mish(x), x)", "x=-2.0,0.0,0.5,4.0")
    assert printed == str(wanted.tolist())


@both_ways
def test_in_a_fused_function(way):
    differentiate = getattr(lw, way)

    @lw.fuse
    def slopes(x, k):
        h = x * k
        y = np.sin(h) * lw.stop_gradient(x) + lw.gelu(h)
        return differentiate(y, x), differentiate(differentiate(y, h), h)

    source = (
        f"h = x * k\ny = sin(h) * stop_gradient(x) + gelu(h)\n{way}(y, x), {way}({way}(y, h), h)"
    )
    for k in (0.5, 3.0):
        assert_allclose(slopes(X, k), lw.evaluate(source, x=X, k=k), 1e-14)


def test_a_fused_function_differentiates_slices():
    @lw.fuse
    def roughness(x):
        return lw.grad(np.sum((x[1:] - x[:-1]) ** 2) / len(x), x)

    assert_array_equal(roughness(X), [-1, 0.75, -1.5, 1.75])


def test_a_fused_function_refuses_a_variable_that_it_cannot_follow():
    def twice(x, k):
        h = 2 * x
        return lw.grad(h + 2 * x, h)

    for function, reason in [
        (twice, "an equal value"),
        (lambda x, k: lw.derivative(x * (1 / k), k), "an array of rank 0"),
        (lambda x, k: lw.grad(x * (X + 1), X), "an array that is an argument"),
    ]:
        with pytest.raises(TypeError, match=reason):
            lw.fuse(function)(X, 2.0)
    with pytest.raises(TypeError, match="masked"):
        lw.fuse(lambda x: lw.grad(x * x, x))(np.ma.array(X, mask=X > 0))
