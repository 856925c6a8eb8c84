"""On any library's arrays, a fused function gives what the plain one gives, or is refused."""

import operator
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import lanewise as lw
from random_arrays import ROUNDS
from random_functions import DTYPES, assert_close, check_random_functions, gaps, numbers

SHAPES = [(3, 4), (3, 4), (4,)]


def assert_same(actual, expected):
    if type(expected) in (bool, int, float):  # A fused function's numbers are NumPy's.
        expected = np.asarray(expected)[()]
    if isinstance(expected, np.ndarray | np.generic) and not expected.ndim:
        actual, expected = actual[()], expected[()]
    assert type(actual) is type(expected)
    if isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(actual, expected)
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected)
    elif isinstance(expected, xr.DataArray):
        assert_same(actual.data, expected.data)
        xr.testing.assert_identical(actual.copy(data=expected.data), expected)
    elif isinstance(expected, da.Array):
        assert_same(actual.compute(scheduler="sync"), expected.compute(scheduler="sync"))
    elif np.ma.isMA(expected):
        assert_close(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
        assert_close(actual.filled(0), expected.filled(0))
    else:
        assert_close(np.asarray(actual), np.asarray(expected))


def plain_arrays(kinds, random):
    return [numbers(random, shape, kinds.choice(DTYPES)) for shape in SHAPES]


def masked_arrays(kinds, random):
    def mask(x):
        return [x, np.ma.array(x), *[np.ma.array(x, mask=gaps(random, x.shape))] * 3]

    return [mask(x)[kinds.integers(5)] for x in plain_arrays(kinds, random)]


def nullable(random, x):
    names = {"f8": "Float64", "f4": "Float32", "i8": "Int64", "i4": "Int32", "u1": "UInt8"}
    return x.astype(names.get(x.to_numpy().dtype.str[1:], "boolean")).mask(gaps(random, x.shape))


def series(kinds, random):
    index = pd.Index([*"abcde"], name="key")
    arrays = [numbers(random, 5, kinds.choice(DTYPES)) for _ in range(3)]
    columns = [pd.Series(x, index, name=kinds.choice(["u", "v"])) for x in arrays]
    choices = [[s, s, nullable(random, s), nullable(random, s), s.to_numpy()] for s in columns]
    return [own[kinds.integers(5)] for own in choices]


def frames(kinds, random):
    a, b, c = plain_arrays(kinds, random)
    rows, columns = [10, 20, 30], [*"pqrs"]
    own = [pd.DataFrame(a, rows, columns), pd.DataFrame(b, rows, columns), pd.Series(c, columns)]
    return [[x, x, nullable(random, x)][kinds.integers(3)] for x in own]


def data_arrays(kinds, random):
    sizes = {"time": 3, "lon": 3, "member": 2}
    choices = [["time", "lon"], ["time", "lon"], ["lon", "time"], ["lon"], ["time"], ["member"], []]

    def make(dims):
        data = numbers(random, [sizes[dim] for dim in dims], kinds.choice(DTYPES))
        coords = {dim: np.arange(3) * 10 for dim in dims if dim != "member"}
        coords["height"] = kinds.integers(2)
        attrs = {"units": str(kinds.choice(["m", "s"]))}
        array = xr.DataArray(data, coords, dims, str(kinds.choice(["u", "v"])), attrs)
        return data if kinds.random() < 0.15 else array

    return [make(choices[kinds.integers(len(choices))]) for _ in range(3)]


def dask_arrays(kinds, random):
    return [da.from_array(x, 2) for x in plain_arrays(kinds, random)]


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (plain_arrays, 30),
        (masked_arrays, 80),
        (series, 40),
        (frames, 20),
        (data_arrays, 25),
        (dask_arrays, 12),
    ],
)
def test_random_functions_give_the_plain_result_or_a_refusal(make, count):
    check_random_functions(make, assert_same, range(count * ROUNDS))


@pytest.mark.frameworks
def test_random_functions_of_tensors():
    import torch

    check_random_functions(tensors(torch.from_numpy), assert_same, range(60 * ROUNDS))


@pytest.mark.frameworks
def test_random_functions_of_jax_arrays():
    import jax.numpy as jnp

    check_random_functions(tensors(jnp.asarray), assert_same, range(4 * ROUNDS))


@pytest.mark.frameworks
def test_numpys_work_on_tensors_keeps_numpys_meaning():
    import torch

    x = torch.tensor([0.0, 0.5, 1.0], dtype=torch.float64)
    for function in [lambda x: np.add(x > 0, x > 0), lambda x: operator.eq(np.ones_like(x), x)]:
        with warnings.catch_warnings(action="ignore"):
            assert_same(lw.fuse(function)(x), function(x))


@pytest.mark.frameworks
def test_a_bound_that_jax_would_wrap_is_refused():
    import jax.numpy as jnp

    x, fused = jnp.uint8([1, 200]), lw.fuse(lambda x, k: x.clip(k, 100))
    assert fused(x, 5).tolist() == [5, 100]
    with pytest.raises(TypeError, match="does not fit uint8"):
        fused(x, -1)


def tensors(convert):
    return lambda kinds, random: list(map(convert, plain_arrays(kinds, random)))


# ---- Particular cases ----

GAPPY = pd.Series([1.0, np.nan, 3.0], [*"abc"], name="s")
NULLABLE = pd.Series([1, None, 0], [*"abc"], dtype="Int64")
FRAME = pd.DataFrame({"p": [1.0, np.nan, 4.0], "q": [2.0, 5.0, -1.0]}, [*"abc"])
MASKED = np.ma.masked_equal([1.0, -999.0, 0.0, 4.0], -999)
CLEAR = np.ma.array([1.0, -2.0, 0.0, 4.0], mask=False)
FIELD = xr.DataArray([[1.0, 2.0], [np.nan, 5.0]], {"time": [7, 8], "lon": [0, 90]}, ("time", "lon"))
WEIGHT = xr.DataArray([1.0, 10.0], {"lon": [0, 90]}, "lon")
LAZY = da.from_array(np.arange(6.0).reshape(2, 3), 2)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda s: s - s.mean(), (GAPPY,)),
        (lambda s: s / np.sqrt(s - 2).sum(), (GAPPY.dropna(),)),
        (lambda s: np.where(s > 1, s, 0), (GAPPY,)),
        (lambda s: s * isinstance(s, pd.Series) + isinstance(s, np.ndarray), (GAPPY,)),
        (lambda s: (s > 0) | True, (NULLABLE,)),
        (lambda s: s**0 + s.sum(), (NULLABLE,)),
        (lambda s: s.astype(float) + (1, 2, 3), (NULLABLE,)),  # noqa: RUF005
        (lambda a, w: w + a.sum(), (FIELD.assign_coords(lon=("lon", [0, 90], {"u": 1})), WEIGHT)),
        (lambda s: (s > 5).argmax() + (s < 5).argmin(), (NULLABLE[1:],)),
        (lambda s: (s + np.inf).argmin() + 2 * s.argmax(), (NULLABLE.iloc[[1, 2, 0]],)),
        (lambda a, w: a.clip(w, a) + np.clip(a, 1, 3), (FIELD, WEIGHT)),
        (lambda s: s / s, (NULLABLE,)),
        (lambda s: np.sqrt(2) * s, (GAPPY.astype("f4"),)),
        (lambda s: s * GAPPY, (np.ones(3),)),
        (lambda s: lw.softmax(s) + lw.relu(s), (GAPPY.dropna(),)),
        (lambda s: lw.relu(s) + s, (NULLABLE,)),
        (lambda s, t: s + t, (GAPPY, GAPPY.rename_axis("key"))),
        (lambda s: s * 2, (GAPPY.set_axis(pd.MultiIndex.from_arrays([[1, 1, 2], [*"aba"]])),)),
        (lambda i: i * 2 - i.max(), (pd.Index([1.0, 5.0], name="i"),)),
        (lambda f: (f - f.mean()) / f.max(), (FRAME,)),
        (lambda f, s: f.sum(axis=1) * s, (FRAME, GAPPY)),
        (lambda f: (f / 0).sum(), (FRAME.astype("Float64"),)),
        (lambda f: np.argmax(f, axis=1), (FRAME.fillna(3).astype("Float64"),)),
        (lambda f: f * 2, (FRAME.assign(r=[1, 2, 3]),)),
        (lambda w, a: (w * a).sum(axis=0), (WEIGHT, FIELD)),
        (lambda w, a: (a - a.mean("lon")) / (w * a).max(dim="time"), (WEIGHT, FIELD)),
        (lambda a: a.prod(["time", "lon"]) + a.mean(dim=["lon"]), (FIELD,)),
        (lambda a: a.sum("lon", keepdims=True), (FIELD,)),
        (lambda a, b: a - b, (FIELD, FIELD.T)),
        (lambda a: lw.sum(a, axis=1) * 2, (FIELD,)),
        (lambda a: a - a.mean("time"), (FIELD.chunk(1),)),
        (lambda a: a * 2, (FIELD.stack(cell=["time", "lon"]),)),
        (lambda m: np.log(m) + 1 / m, (MASKED,)),
        (lambda m, n: lw.where(n > 0, m, n) + lw.where(m > 0, n, 1), (MASKED, CLEAR)),
        (lambda s, t: lw.where(t > 0, s, 5) + lw.log(s - 1), (NULLABLE, NULLABLE.fillna(0))),
        (lambda m: m - m.mean(), (MASKED,)),
        (lambda m: m.var() + m * np.std(m, ddof=1), (MASKED,)),
        (lambda m: m.var(ddof=2), (MASKED,)),
        (lambda s: s.std() + s * np.var(s), (GAPPY,)),
        (lambda s: s.std() + s * s.var(ddof=0), (NULLABLE,)),
        (lambda s: s.cumsum() + np.cumprod(s), (GAPPY,)),
        (lambda s, a: s.values[1:] * a.to_numpy(), (GAPPY, FIELD)),
        (lambda s: s.cumsum(), (NULLABLE,)),
        (lambda m: m.cumsum(-1) + m.cumprod(), (np.ma.array(1.5),)),
        (lambda m: m.cumsum(0), (np.ma.array(1.5, mask=True),)),
        (lambda a: a.cumsum(), (xr.DataArray(np.nan),)),
        (lambda x: np.repeat(x, 2, -1), (np.array(1.5),)),
        (lambda f: f.cumsum() * f.cumprod(axis=1), (FRAME,)),
        (lambda a: a.cumsum("time") + a.cumprod(dim="lon"), (FIELD,)),
        (lambda m: m.cumsum() + lw.softmax(m) * lw.sum(m), (MASKED,)),
        (lambda f: (f - f.mean()) / f.std(), (FRAME,)),
        (lambda a: a.std("time") + a.var(ddof=1), (FIELD,)),
        (lambda m: np.array([1.0, np.inf, 1, 1]) / m, (MASKED,)),
        (lambda m: m * 0.1, (MASKED.astype("f4"),)),
        (lambda m: m + np.ma.isMaskedArray(m), (MASKED,)),
        (lambda m: np.where(m > 0, m, 0), (CLEAR,)),
        (lambda m: np.sqrt(m) * 2, (da.from_array(CLEAR, 2),)),
        (lambda d: d + np.isscalar(d.sum()) + isinstance(d, da.Array), (LAZY,)),
    ],
)
def test_it_follows_the_librarys_rules(function, args):
    fused = lw.fuse(function)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(2):
            assert_same(fused(*args), function(*args))


class Inches(pd.Series):
    def __mul__(self, other):
        return self


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        (lambda m: np.where(np.ma.getmaskarray(m), 0, m), (MASKED,), "mask cannot be traced"),
        (lambda m: np.ma.is_masked(m * 2), (MASKED,), "mask cannot be traced"),
        (lambda m: np.where(m > 0, m, 0), (MASKED,), "with gaps"),
        (lambda m: np.where(np.log(m) > 0, 1, 0), (CLEAR,), "with gaps"),
        (lambda m: lw.rms_norm(m, 1), (MASKED,), "fill them first"),
        (lambda m, n: np.exp(m).__iadd__(n), (CLEAR, MASKED), "another may share"),
        (lambda x, m: (x * 2).__iadd__(m), (np.ones(4), MASKED), "plain array with a masked one"),
        (lambda a, w: np.clip(a, w, a), (FIELD, WEIGHT), "use the .clip method"),
        (lambda x, bins: np.digitize(x, bins), (np.ones(3), np.arange(3)), "constant bins"),
        (lambda f: divmod(f, 2), (FRAME,), "use // and %"),
        (lambda s: -(s > 1), (GAPPY,), "use '~'"),
        (lambda x, k: x * pd.isna(k), (GAPPY, np.nan), "sees a stand-in"),
        (lambda m: lw.where(m > 0, m, np.ma.masked), (CLEAR,), "has no type"),
        (lambda s: 7 // s, (pd.Series([1, 0]),), "divisor of 0"),
        (lambda s: s.astype(int), (GAPPY,), "NaN"),
        (lambda s: s.clip(2, 1), (GAPPY,), "cross"),
        (lambda s: s * hasattr(s, "index"), (GAPPY,), "index cannot be traced"),
        (lambda s, t: s + t, (GAPPY, GAPPY[::-1]), "align"),
        (lambda f: f - f.mean(axis=1), (FRAME,), "align"),
        (lambda f: f.sum(), (FRAME.assign(r=[1, 2, 3]),), "differ in type"),
        (lambda s: s * 2, (Inches([1.0]),), "arithmetic is its own"),
        (lambda s: s * 2, (GAPPY.astype("Sparse[float]"),), "astype"),
        (lambda a, b: np.where(a > 1, a, b), (FIELD, FIELD.T), "by position"),
        (lambda s, m: s + m, (GAPPY, MASKED[:3]), "two libraries"),
    ],
)
def test_what_it_cannot_follow_is_refused(function, args, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lw.fuse(function)(*args)


def test_one_trace_serves_other_labels_and_gaps():
    def function(s, t):
        return (s - s.mean()) * t

    fused = lw.fuse(function)
    for s in [GAPPY.dropna(), GAPPY, GAPPY.set_axis([5, 6, 7])]:
        assert_same(fused(s, s * 2), function(s, s * 2))
    assert [len(traces) for traces in fused._traces.values()] == [1]
    with pytest.raises(ValueError, match="align"):
        fused(GAPPY, GAPPY[::-1])


def test_a_captured_series_counts_as_it_was():
    def function(x):
        s = GAPPY.copy()
        y = x * s
        s.iloc[0] = 9
        return y + s

    assert_same(lw.fuse(function)(np.ones(3)), function(np.ones(3)))


def test_out_and_a_fill_value():
    fused = lw.fuse(lambda m: 1 / m)
    out = np.ma.zeros(4)
    assert fused(MASKED, out=out) is out
    assert_same(out, 1 / MASKED)
    assert fused(MASKED).fill_value == -999
    out = np.full(4, 5.0)
    with pytest.raises(ValueError, match="with gaps"):
        lw.fuse(lambda m: np.where(m > 0, m, 0))(MASKED, out=out)
    assert (out == 5).all()


@pytest.mark.frameworks
def test_tensors_keep_pytorchs_types_and_class():
    import torch

    fused = lw.fuse(lambda t: t * 0.5 + isinstance(t, torch.Tensor) + torch.is_tensor(t / 3))
    for dtype in [torch.int64, torch.float64, torch.float16]:
        t = torch.arange(4, dtype=dtype)
        assert_same(fused(t), t * 0.5 + 2)
    with pytest.raises(TypeError, match="and not max"):
        lw.fuse(lambda t: t.max(0))(t)
