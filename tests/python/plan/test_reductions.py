"""Each reduction against NumPy, and sums and products against a model of the fixed order."""

import inspect
import itertools
import warnings

import numpy as np
import pytest

import lanewise as lw
from random_arrays import BFLOAT16, NUMPY_DTYPES, assert_same_bits, random_values, scattered
from reduction_devices import cases_for, on_each_device
from reduction_model import ordered_prod, ordered_sum, roundings

REDUCTIONS = ["sum", "prod", "mean", "max", "min", "any", "all", "argmax", "argmin"]
REDUCTIONS += ["count_nonzero"]
ORDERING = ["max", "min", "argmax", "argmin"]

# Around each edge of the order (32 and 1,024 elements, powers of two blocks) and of the tiles.
SHAPES = [
    *[(n,) for n in (1, 7, 32, 33, 1024, 1025, 3 * 1024, 5 * 1024 + 9, 200_001)],
    *[(700, 3), (3, 700), (70, 128), (65, 1100), (2500, 40), (5, 70_000), (40_000, 2)],
    *[(9, 1, 35), (4, 1030, 33), (50, 3, 3), (3, 4, 5, 6)],
    *[(150, 19), (1000, 131)],
]


def all_axes(rank):
    subsets = [s for n in range(2, rank + 1) for s in itertools.combinations(range(rank), n)]
    return [None, *range(-rank, 0), *subsets]


def layouts(random, x):
    return [x, np.asfortranarray(x), scattered(random, x)]


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments, **options)


# ---- The fixed order ----


@pytest.mark.sample(1)
@on_each_device
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", BFLOAT16, "c8"], ids=lambda d: str(d))
def test_sums_follow_the_fixed_order(dtype, device):
    random = np.random.default_rng(0)
    for shape in cases_for(device, SHAPES, 6):
        x = (random.normal(size=shape) * random.choice([1e-3, 1, 30], shape)).astype(dtype)
        x = x + 1j * x[::-1] if x.dtype.kind == "c" else x
        for axis in all_axes(x.ndim):
            expected = ordered_sum(x, axis=axis)
            for view in layouts(random, x):
                actual = lw.sum(view, axis=axis, device=device)
                assert_same_bits(actual, expected, f"{shape}, {axis}, {view.strides}")


@on_each_device
def test_products_follow_the_fixed_order(device):
    random = np.random.default_rng(1)
    for shape in cases_for(device, SHAPES, 6):
        x = np.exp(random.normal(0, 0.02, shape)).astype("f4")
        for axis in all_axes(x.ndim):
            actual = lw.prod(x, axis=axis, keepdims=True, device=device)
            assert_same_bits(actual, ordered_prod(x, axis=axis, keepdims=True), f"{shape}, {axis}")


@on_each_device
def test_softmax_and_rms_norm_are_their_formulas(device):
    random = np.random.default_rng(2)
    for shape in cases_for(device, SHAPES, 6):
        x, w = (random.normal(1, 3, shape).astype("f4") for _ in range(2))
        e = lw.exp(x - x.max(-1, keepdims=True))
        mean_square = ordered_sum(x * x, axis=-1, keepdims=True) / shape[-1]
        layer_norm = lw.layer_norm(x, w, w)
        for view in layouts(random, x):
            softmax = lw.softmax(view, device=device)
            assert_same_bits(softmax, e / ordered_sum(e, axis=-1, keepdims=True), str(shape))
            normed = lw.rms_norm(view, w, device=device)
            assert_same_bits(normed, x * (1 / np.sqrt(mean_square + 1e-6)) * w, str(shape))
            assert_same_bits(lw.layer_norm(view, w, w, device=device), layer_norm, str(shape))


@on_each_device
def test_rare_lanes_join_a_sum_in_order(device):
    x = np.random.default_rng(3).normal(size=(3, 5000)).astype("f4")
    x[:, ::211] *= 1e20
    actual = lw.evaluate("sum(sin(x), axis=1)", x=x, device=device)
    assert_same_bits(actual, ordered_sum(lw.sin(x), axis=1))


@pytest.mark.sample(0)
@on_each_device
@pytest.mark.parametrize("mode", ["strict", "fast"])
def test_seventeen_million_ones(mode, device):
    count = 17_000_000
    ones = np.ones(2 * count, "f4")
    for x, axis in [(ones[:count], None), (ones.reshape(2, -1), 1), (ones.reshape(-1, 2), 0)]:
        assert np.all(lw.sum(x, axis=axis, mode=mode, device=device) == count)
    assert lw.sum(ones[:count].reshape(17_000, 1000), mode=mode, device=device) == count


@on_each_device
def test_sixteen_bit_floats_round_once(device):
    assert lw.sum(np.ones(5000, "f2"), device=device) == 5000
    assert lw.sum(np.ones((32, 32), BFLOAT16), device=device) == 1024
    assert lw.mean(np.full(100_000, 1000, "f2"), device=device) == 1000


# ---- As in NumPy ----


@pytest.mark.sample(16)
@on_each_device
@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_types_shapes_and_exact_values(name, dtype, device):
    if dtype.kind == "c" and name in ORDERING:
        with pytest.raises(TypeError, match=f"'{name}' does not take complex"):
            getattr(lw, name)(np.ones(3, dtype), device=device)
        return
    random = np.random.default_rng(4)
    for shape in [(), (1,), (75,), (1, 40), (3, 1, 1200), (90, 4, 2)]:
        # Small whole numbers make every order exact.
        x = random.choice([1] * 200 + [-1] * 200 + [0], shape).astype(dtype)
        if name not in ["sum", "prod", "mean"] or (dtype.kind in "iu" and name != "mean"):
            x = random_values(random, dtype, shape)
        elif dtype.kind == "u":
            x = x % 7
        x = np.asarray(x != 0 if dtype.kind == "b" else x)
        for axis, keepdims in itertools.product(all_axes(x.ndim), [False, True]):
            if not (isinstance(axis, tuple) and name.startswith("arg")):
                assert_like_numpy(name, x, device, axis=axis, keepdims=keepdims)


def assert_like_numpy(name, x, device, **options):
    actual = np.asarray(getattr(lw, name)(x, device=device, **options))
    wide = x.astype("f4") if x.dtype == "f2" else x
    expected = np.asarray(quietly(getattr(np, name), x, **options))
    expected[...] = quietly(getattr(np, name), wide, **options)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), options
    if name == "mean" and x.dtype.kind == "c":  # NumPy multiplies by a reciprocal.
        np.testing.assert_allclose(actual, expected, rtol=3 * np.finfo(x.dtype).eps)
    else:
        np.testing.assert_array_equal(actual, expected, f"{x.shape}, {options}")


@on_each_device
@pytest.mark.parametrize("name", REDUCTIONS)
def test_empty_axes(name, device):
    for shape, axis in itertools.product([(0, 3), (3, 0), (0, 0)], [None, 0, 1]):
        x = np.zeros(shape, "f4")
        if name in ORDERING and (axis is None or shape[axis] == 0):
            with pytest.raises(ValueError, match=f"{name} needs at least one element"):
                getattr(lw, name)(x, axis=axis, device=device)
        else:
            assert_like_numpy(name, x, device, axis=axis)


@on_each_device
def test_zeros_and_nans(device):
    zeros = np.float32([-0.0, 0.0, -0.0])
    assert_same_bits(lw.sum(zeros[::2], device=device), np.float32(0))
    assert_same_bits(lw.max(zeros, device=device), np.float32(0))
    assert_same_bits(lw.min(-zeros, device=device), np.float32(-0.0))
    assert_same_bits(lw.prod(np.complex64([np.inf]), device=device), np.complex64(np.inf))
    for place in [0, 31, 1500, 2999]:
        x = np.arange(3000, dtype="f4")
        x[[place, -1]] = np.nan
        results = lw.evaluate("max(x), min(x), argmax(x), argmin(x)", x=x, device=device)
        np.testing.assert_equal(results, (np.nan, np.nan, place, place))


@on_each_device
def test_an_index_is_in_c_order_whatever_the_layout(device):
    random = np.random.default_rng(5)
    for shape in cases_for(device, SHAPES, 6):
        x = random.integers(0, 3000, shape).astype("i2")
        for view, axis in itertools.product(layouts(random, x), [None, 0, -1]):
            assert_like_numpy("argmax", view, device, axis=axis)


# ---- Rows ----


@on_each_device
@pytest.mark.parametrize("mode", ["strict", "fast"])
@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8"], ids=lambda d: str(d))
def test_softmax_survives_large_values_and_masks(dtype, mode, device):
    inf, nan = np.inf, np.nan
    x = [[6e4, -inf, 6e4], [-6e4, -inf, -inf], [-inf] * 3, [0, nan, 0], [0, inf, 0]]
    source = "softmax(x), log_softmax(x), logsumexp(x)"
    results = lw.evaluate(source, x=np.array(x, dtype), mode=mode, device=device)
    softmax, log_softmax, logsumexp = (result.astype("f8") for result in results)
    np.testing.assert_array_equal(softmax[:4], [[0.5, 0, 0.5], [1, 0, 0], [nan] * 3, [nan] * 3])
    half = np.log(0.5)
    np.testing.assert_allclose(log_softmax[:2], [[half, -inf, half], [0, -inf, -inf]], 1e-2, 1e-6)
    np.testing.assert_allclose(logsumexp, [6e4, -6e4, -inf, nan, inf], 1e-2)


@on_each_device
def test_softmax_holds_its_stated_bound(device):
    random = np.random.default_rng(6)
    for length in [2, 100, 5000]:
        x = random.uniform(-30, 30, (200, length)).astype("f4")
        below = x.max(-1, keepdims=True) - x.astype("f8")
        expected = np.exp(-below) / np.exp(-below).sum(-1, keepdims=True)
        units = roundings([length], [0]) + 5 + np.log(length) + below
        assert (abs(lw.softmax(x, device=device) / expected - 1) <= units * 2.0**-24).all()


@pytest.mark.sample(0)
@on_each_device
@pytest.mark.parametrize("length", [3, 100, 4099])
def test_arrays_larger_than_the_cache(length, device):
    rows = np.random.default_rng(7).normal(size=(61, length)).astype("f4")
    repeats = 12_000_000 // rows.size
    actual = lw.softmax(np.tile(rows, (repeats, 1)), device=device)
    assert (actual.reshape(repeats, *rows.shape) == lw.softmax(rows)).all()


@on_each_device
def test_rows_may_be_empty(device):
    x = np.zeros((2, 0), "f4")
    softmax, normed, total = lw.evaluate(
        "softmax(x), rms_norm(x, 1), logsumexp(x)", x=x, device=device
    )
    assert softmax.shape == normed.shape == (2, 0)
    assert_same_bits(total, np.float32([-np.inf, -np.inf]))


def test_eps_is_not_rounded_to_sixteen_bits():
    x = np.full(4, 1e-4, "f2")
    wide = x.astype("f8")
    expected = wide / np.sqrt(wide**2 + 1e-8)
    np.testing.assert_allclose(lw.rms_norm(x, 1.0, eps=1e-8), expected, 1e-3)


# ---- The language ----


def test_axes_pass_through_variables_and_definitions():
    source = """
def spread(v, along, *, keep=False):
    return max(v, axis=along, keepdims=keep) - min(v + shift, axis=along, keepdims=keep)
def twice(v):
    return v, 2 * v
outer = (0, 2)
a, b = twice(x)
spread(a, outer), spread(b, -2, keep=True), spread(x, None), sum(x, axis=())
"""
    x = np.arange(24).reshape(2, 3, 4) ** 2
    expected = [np.ptp(x, (0, 2)) - 1, np.ptp(2 * x, -2, keepdims=True) - 1, np.ptp(x) - 1, x]
    for actual, wanted in zip(lw.evaluate(source, x=x, shift=1), expected, strict=True):
        assert_same_bits(actual, wanted)


def test_a_result_broadcasts_as_any_array_does():
    x = np.arange(40 * 40).reshape(40, 40) ** 2 % 101
    assert_same_bits(lw.evaluate("x - max(x, axis=1)", x=x), x - x.max(1))
    assert_same_bits(lw.evaluate("y * sum(x, axis=1)", x=x, y=x[0]), x[0] * x.sum(1))
    assert_same_bits(lw.sum(x, axis=1, out=np.zeros((3, 40), int)), np.tile(x.sum(1), (3, 1)))


def test_names_and_weak_values():
    x = np.float32([1, 2, 3])
    assert_same_bits(lw.evaluate("sum(sum * max)", sum=x, max=2.0), np.float32(12))
    assert_same_bits(lw.evaluate("sum(where(x > 1, 1, 0))", x=x), np.int64(2))
    assert_same_bits(lw.evaluate("unused = sum(x, axis=5); x", x=x), x)
    with pytest.raises(ValueError, match="300 does not fit int8"):
        lw.evaluate("sum(x + n)", x=np.int8([1]), n=300)


def test_a_result_follows_the_inputs_order_in_memory():
    x = np.asfortranarray(np.ones((3, 4, 5)))
    assert lw.sum(x, axis=1).flags.f_contiguous
    assert lw.softmax(x).flags.f_contiguous


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("max(x, x)", ValueError, r"maximum\(a, b\)"),
        ("min(x, 0)", ValueError, r"minimum\(a, b\)"),
        ("sum(x, 0)", ValueError, "write axis="),
        ("sum(x, axis=x)", TypeError, "axis must be an integer"),
        ("sum(x, axis=0.5)", TypeError, "axis must be an integer"),
        ("sum(x, keepdims=x)", TypeError, "keepdims must be True or False"),
        ("argmax(x, axis=(0, 1))", TypeError, "cannot be a tuple"),
        ("x + softmax(x, axis=2)", ValueError, r"column 5: axis 2 is out of bounds .* \(2, 3\)"),
        ("sum(x, axis=-99)", ValueError, "out of bounds"),
        ("sum(x, axis=(1, -1))", ValueError, "axis 1 is given twice"),
        ("x - mean(x, axis=1)", ValueError, r"the result of mean with shape \(2,\) do not broad"),
        ("sum(None) + x", TypeError, "not None"),
        ("x + None", TypeError, "not None"),
        ("rms_norm(x, 1, None)", TypeError, "not None"),
        ("a = (0, 1); y = x; a", TypeError, "one value is needed"),
        ("+".join(f"sum(x + {i})" for i in range(70)), ValueError, "too many reductions"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_the_cause(source, error, message):
    with pytest.raises(error, match=message):
        lw.evaluate(source, x=np.ones((2, 3)))


def test_wrappers_take_axes_by_name():
    assert str(inspect.signature(lw.sum)).startswith("(x, *, axis=None, keepdims=False, out=")
    assert lw.sum(np.ones((2, 3)), axis=(np.int64(1),), keepdims=1).shape == (2, 1)
    with pytest.raises(TypeError, match="maximum"):
        lw.max([1.0], [2.0])
    with pytest.raises(TypeError, match="integer"):
        lw.sum([1.0], axis="0")


def test_a_later_pass_reads_the_positions_that_a_row_task_finds():
    x = np.random.default_rng(0).standard_normal((40, 128)).astype(np.float32)
    source = "x - max(x, axis=1, keepdims=True), sum(argmin(x, axis=1)), max(max(x * x, axis=1))"
    expected = x - x.max(1, keepdims=True), x.argmin(1).sum(), (x * x).max()
    for actual, wanted in zip(lw.evaluate(source, x=x), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_positions_beside_hoisted_work():
    x = np.random.default_rng(0).integers(-99, 99, (260, 128), np.int16)
    positions, total = lw.evaluate("argmin(x - w, axis=-1), sum(w + 1)", x=x, w=x[0])
    np.testing.assert_array_equal(positions, (x - x[0]).argmin(-1))
    assert total == (x[0] + 1).sum()


@on_each_device
@pytest.mark.parametrize("outer", ["argmin", "max", "sum"])
def test_an_argmax_may_be_reduced_again(outer, device):
    """The first result is then an input like any other, and may need a buffer."""
    random = np.random.default_rng(0)
    cases = [((9, 9, 9, 9), 2, 1), ((3, 40, 5, 7), 0, 1), ((5, 3, 70, 20), 1, 0)]
    for shape, first, second in cases if device == "cpu" else cases[:1]:
        text = f"{outer}(argmax(x, axis={first}, keepdims=True), axis={second})"
        for order in "CF":
            x = np.asarray(random.random(shape, np.float32), order=order)
            expected = getattr(x.argmax(first, keepdims=True), outer)(second)
            np.testing.assert_array_equal(lw.evaluate(text, x=x, device=device), expected)
