"""cumsum and cumprod against NumPy, and against a model of their order."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import lanewise as lw
import scan_order
import source_runners
from random_arrays import BFLOAT16, NUMPY_DTYPES, assert_same_bits, random_values
from reduction_devices import cases_for, on_each_device, on_each_strict_device, on_every_device
from reduction_model import ordered_cumprod, ordered_cumsum
from scan_order import check_order, wild

# Around each edge of a vector, a warp, a tile and a span.
SHAPES = [
    *[(n,) for n in (1, 2, 17, 256, 257, 1025, 8192, 40_000, 131_072, 200_001)],
    *[(700, 3), (3, 700), (70, 128), (65, 1100), (2500, 40), (3, 70_000), (40_000, 2)],
    *[(9, 1, 35), (4, 530, 33), (3, 4, 5, 6)],
    *[(90, 8), (90, 13), (300, 25)],
]


# ---- The order ----


@on_every_device
def test_sums_follow_the_order(device):
    check_order(
        device, "f4", cases_for(device, SHAPES if device in ["cpu", "cuda"] else SHAPES[::3], 5)
    )


@pytest.mark.sample(2)
@on_each_device
@pytest.mark.parametrize("dtype", ["f8", "c8", "c16", "f2", BFLOAT16], ids=lambda d: str(d))
def test_other_types_follow_the_order(dtype, device):
    check_order(device, dtype, cases_for(device, [(257,), (40_000,), (70, 128), (1100, 9)], 2))


@pytest.mark.parametrize("isa", ["portable", "avx2"])
def test_other_instruction_sets_follow_the_order(isa):
    environment = os.environ | {"LANEWISE_ISA": isa}
    subprocess.run([sys.executable, scan_order.__file__], env=environment, check=True)


@on_each_strict_device
def test_products_follow_the_order(device):
    random = np.random.default_rng(1)
    for shape in [(300,), (40_000,), (700, 9)]:
        x = (np.exp(random.normal(0, 0.02, shape)) * random.choice([-1, 1], shape)).astype("f4")
        assert_same_bits(lw.cumprod(x, axis=0, device=device), ordered_cumprod(x, 0), str(shape))


@on_every_device
def test_a_product_overflows_only_where_a_prefix_does(device):
    x = np.full((4, 2000), 2, "f4")
    x[0, 0] = 0
    x[1, :4], x[1, 4:] = [2.0**-100, 1, 2.0**100, 2.0**100], 1
    x[2, 1000:] = 0.5
    x[3] = -x[2, ::-1]
    with np.errstate(over="ignore"):
        expected = np.cumprod(x.astype("f8"), 1).astype("f4")
    is_normal = (abs(expected) >= 2.0**-126) | (expected == 0)  # A shader flushes the others.
    assert_same_bits(lw.cumprod(x, axis=1, device=device)[is_normal], expected[is_normal])


def test_threads_change_no_bit():
    """With threads to spare, long rows are cut."""
    x = wild(np.random.default_rng(2), (1200, 1000))
    previous = lw.set_threads(0)
    try:
        for view, axis in [(x, None), (x, 0), (x, 1), (x.reshape(-1, 3), 0), (x.view("c8"), None)]:
            expected = ordered_cumsum(view, axis)
            for threads in [1, 2, 5]:
                lw.set_threads(threads)
                assert_same_bits(lw.cumsum(view, axis=axis), expected)
    finally:
        lw.set_threads(previous)


@pytest.mark.sample(0)
@on_each_strict_device
def test_a_row_of_many_pieces(device):
    """It passes 2^24, where a running float32 stops, and the host transfer's pieces."""
    count = 17_000_001
    sums = lw.cumsum(np.ones(count, "f4"), device=device)
    # Above 2^24, the first half's exact total meets an exact prefix.
    assert_same_bits(sums, np.arange(1, count + 1).astype("f4"))


@on_every_device
@pytest.mark.parametrize("mode", ["strict", "fast"])
def test_a_sum_of_numbers_that_are_not_negative_never_falls(mode, device):
    """Other parallel orders fall where a zero, or a speck, starts a new subtree."""
    random = np.random.default_rng(3)
    shape = (6, 70_000) if device == "cpu" else (6, 9000)
    x = random.random(shape).astype("f4")
    x[0, ::2] = 0
    x[1] *= random.random(shape[1]) < 0.02
    x[2] = np.exp2(random.integers(-40, 5, shape[1]))
    x[3] = np.where(np.arange(shape[1]) % 32, x[3], 1e-30)
    x[4] = random.choice([0, 2.0**-24, 2.0**-25, 3 * 2.0**-25], shape[1])  # ties, after a 1
    x[4, 0] = 1
    x[5] *= 2e35  # It overflows.
    for axis, view in [(1, x), (0, x.T.copy()), (None, x)]:
        sums = lw.evaluate(f"cumsum(x * y, axis={axis})", x=view, y=0.7, mode=mode, device=device)
        sums = np.moveaxis(sums, axis or 0, 0)
        assert (sums[1:] >= sums[:-1]).all()


def test_the_error_grows_as_the_logarithm():
    x = np.float32([4096, *[0.0002] * 511])
    truth = np.cumsum(x.astype("f8"))
    assert (abs(lw.cumsum(x) - truth) <= 9 * 2.0**-24 * truth).all()
    x = np.full(1 << 21, 0.1, "f4") + np.random.default_rng(4).random(1 << 21, "f4") / 1000
    truth = np.cumsum(x.astype("f8"))
    assert (abs(lw.cumsum(x) - truth) <= 21 * 2.0**-24 * truth).all()


# ---- As in NumPy ----


@pytest.mark.sample(4)
@on_each_device
@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_types_shapes_and_exact_values(name, dtype, device):
    random = np.random.default_rng(5)
    for shape in [(), (0,), (2, 0), (1, 1), (75,), (3, 1, 300), (90, 2)]:
        if dtype.kind in "fc":
            x = random.choice([1, -1, 1j][: 2 + (dtype.kind == "c")], shape).astype(dtype)
        else:
            x = np.asarray(random_values(random, dtype, shape) | dtype.type(name == "cumprod"))
        for axis in [None, *range(-max(x.ndim, 1), 0)]:
            actual = getattr(lw, name)(x, axis=axis, device=device)
            np.testing.assert_array_equal(actual, getattr(np, name)(x, axis), strict=True)


@on_each_strict_device
def test_zeros_infinities_and_nans(device):
    x = np.zeros((3, 3000), "f4")
    x[0], x[1, 1500], x[2, [5, 2000]] = -0.0, np.nan, [np.inf, -np.inf]
    with np.errstate(invalid="ignore"):
        assert_same_bits(lw.cumsum(x, axis=1, device=device), np.cumsum(x, 1))


# ---- In programs ----

PROGRAMS = {
    "cumsum(exp(x) * y, axis=-1) > y": lambda x, y: (ordered_cumsum(lw.exp(x) * y, -1) > y,),
    "cumsum(softmax(x + y), axis=-1)": lambda x, y: (ordered_cumsum(lw.softmax(x + y), -1),),
    "c = cumsum(x, axis=-1); c - x, c / max(y, axis=-1, keepdims=True), sum(x, axis=-1)": (
        lambda x, y: (
            ordered_cumsum(x, -1) - x,
            ordered_cumsum(x, -1) / y.max(-1, keepdims=True),
            lw.sum(x, axis=-1),
        )
    ),
    "cumsum(cumsum(x, axis=0), axis=1) + cumsum(y)": lambda x, y: (
        ordered_cumsum(ordered_cumsum(x, 0), 1) + ordered_cumsum(y, None),
    ),
    "c = cumsum(x + y); c / max(c)": lambda x, y: (
        ordered_cumsum(x + y, None) / ordered_cumsum(x + y, None).max(),
    ),
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@on_each_device
@pytest.mark.parametrize("source", PROGRAMS)
def test_fused_scans(source, device):
    random = np.random.default_rng(6)
    for shape in [(5, 70), (2, 40_001)]:
        x, y = random.normal(size=shape).astype("f4"), wild(random, shape[1:])
        results = as_tuple(lw.evaluate(source, x=x, y=y, device=device))
        for actual, expected in zip(results, PROGRAMS[source](x, y), strict=True):
            assert_same_bits(actual, expected, str(shape))


@on_each_device
def test_an_output_may_lie_over_an_input(device):
    random = np.random.default_rng(7)
    for shape, axis in itertools.product([(40, 21), (2, 40_001)], [0, 1]):
        x = wild(random, shape)
        expected = ordered_cumsum(x, axis) + x
        kernel = lw.compile(f"cumsum(x, axis={axis}) + x", device=device)
        for make_out in [lambda own: own, np.flip]:
            own = x.copy()
            assert_same_bits(kernel(own, out=make_out(own)), expected)
        own, other = x.copy(), np.zeros_like(x)
        lw.evaluate(f"cumsum(x, axis={axis}) + x, -x", x=own, out=(own, other), device=device)
        assert_same_bits(own, expected)
        assert_same_bits(other, -x)


@on_each_device
def test_scans_among_views(device):
    x = wild(np.random.default_rng(10), (5, 70))
    sums = ordered_cumsum(x, 1)
    for source, expected in {
        "flip(cumsum(flip(x, 1), axis=1), 1)": ordered_cumsum(x[:, ::-1], 1)[:, ::-1],
        "c = cumsum(x, axis=1); c / c[:, -1:]": sums / sums[:, -1:],
        "pad(cumsum(x, axis=1)[:, :-1], ((0, 0), (1, 0)))": np.pad(sums[:, :-1], ((0, 0), (1, 0))),
        "reshape(cumsum(transpose(x) * 2), (7, -1))": ordered_cumsum(x.T * 2, None).reshape(7, -1),
        "cumsum(roll(x, 3, 1), axis=0)": ordered_cumsum(np.roll(x, 3, 1), 0),
        "cumsum(x[0, 0]) + x[:0, 0]": np.float32([]),
        "cumsum(x[1, 2])": x[1, 2:3],
        "cumsum(position(x, 0))": np.cumsum(np.indices(x.shape)[0]),
        "cumsum(position(x, 1), axis=1)": np.cumsum(np.indices(x.shape)[1], 1),
        "cumsum(zeros_like(x) + 1, axis=1)": np.cumsum(np.ones_like(x), 1),
    }.items():
        assert_same_bits(lw.evaluate(source, x=x, device=device), expected, source)


def test_an_operand_and_its_readers_share_the_pass():
    kernel = lw.compile("cumsum(exp(x), axis=1) > u")
    schedule = kernel.emit("schedule", np.ones((50, 3000), "f4"), np.ones((50, 1), "f4"))
    assert schedule.count("task") == 1
    assert "temporary" not in schedule


@pytest.mark.parametrize("target", ["c", "hlsl"])
def test_emitted_text(target):
    source = "cumsum(x * 2, axis=-1) - max(x, axis=-1, keepdims=True), sum(x, axis=-1)"
    for length in [1, 70, 3100]:
        x = np.random.default_rng(8).integers(-99, 99, (3, length)).astype("f4")
        x = x if target == "hlsl" else x / 7
        mode = "fast" if target == "hlsl" else "strict"
        results = source_runners.run(target, source, {"x": x}, mode)
        for actual, expected in zip(results, lw.evaluate(source, x=x), strict=True):
            assert_same_bits(actual, expected)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("cumsum(x)", "only reductions over the last axis"),
        ("cumsum(x, axis=-1) + cumsum(-x, axis=-1)", "column 22: .* takes one scan"),
        ("max(cumsum(x, axis=-1), axis=-1)", "no reduction of its result"),
    ],
)
def test_emitted_text_names_what_does_not_fit(source, message):
    with pytest.raises(ValueError, match=message):
        lw.compile(source).emit("wgsl", "float32")


def test_errors_name_the_cause():
    with pytest.raises(TypeError, match="axis cannot be a tuple"):
        lw.cumsum(np.ones((2, 3)), axis=(0, 1))
    with pytest.raises(ValueError, match=r"axis 2 is out of bounds .* \(2, 3\)"):
        lw.cumsum(np.ones((2, 3)), axis=2)
    with pytest.raises(ValueError, match=r"result of cumsum with shape \(6,\) do not broadcast"):
        lw.evaluate("x + cumsum(x)", x=np.ones((2, 3)))
