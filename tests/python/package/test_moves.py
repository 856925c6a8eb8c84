"""Programs that move elements, on chunked, masked and labelled arrays."""

import itertools
import math
import pickle
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback

import lanewise as lw
import random_views
from lanewise._core import find_boxes, run_boxes
from lanewise._graphs import as_tuple
from lanewise._wrapped.halos import describe
from random_arrays import ROUNDS, assert_same_bits

X = np.random.default_rng(0).normal(size=(24, 40)).astype(np.float32)
STENCIL = "x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * x[1:-1, 1:-1]"
CHAIN = f"x = tanh({STENCIL}); x = tanh({STENCIL}); {STENCIL}"


@pytest.fixture(autouse=True)
def on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def random_program(seed):
    return random_views.Program(seed, steps=6 + seed % 3 * 4)


# ---- Boxes ----


def part_of(array, box):
    return array[(*(slice(a, a + n) for a, n in zip(box[1], box[2], strict=True)), ...)]


def check_random_boxes(seed, device="cpu"):
    program, random = random_program(seed), np.random.default_rng(seed)
    kernel, inputs = lw.compile(program.text, device=device), list(program.inputs.values())
    wholes = tuple(map(describe, inputs))
    for _ in range(3):
        wanted = ()
        for index, y in enumerate(program.expected):
            start = tuple(int(random.integers(max(n, 1))) for n in y.shape)
            left = [n - first for n, first in zip(y.shape, start, strict=True)]
            shape = tuple(int(random.integers(min(n, 1), n + 1)) for n in left)
            wanted += ((index, start, shape),) * bool(random.integers(5))
        parts = [part_of(inputs[box[0]], box) for box in find_boxes(kernel, wholes, wanted)]
        expected = [part_of(program.expected[box[0]], box) for box in wanted]
        outs = tuple(np.full_like(y, 99) for y in expected)
        parts = tuple(x.copy("K") if seed % 2 else x for x in parts)
        run_boxes(kernel, wholes, wanted, outs, parts)
        for out, y in zip(outs, expected, strict=True):
            np.testing.assert_array_equal(out, y, f"seed {seed}: {program.text}", strict=True)


def test_random_boxes_of_random_programs():
    for seed in range(300 * ROUNDS):
        check_random_boxes(seed)


@pytest.mark.parametrize(
    ("program", "box", "needed"),
    [
        (STENCIL, ((5, 6), (4, 10)), [((5, 6), (6, 12))]),
        (CHAIN, ((5, 6), (4, 10)), [((5, 6), (10, 16))]),
        ("x + roll(x, 1, 0)", ((0, 0), (4, 40)), [((0, 0), (4, 40)), ((23, 0), (1, 40))]),
        ("pad(x, 2)", ((0, 0), (2, 44)), []),
        ("transpose(x)", ((1, 2), (3, 4)), [((2, 1), (4, 3))]),
        ("reshape(x, -1)", ((70,), (20,)), [((1, 0), (2, 40))]),
        ("softmax(x[1:])", ((3, 5), (2, 2)), [((4, 0), (2, 40))]),
        ("x - mean(x, axis=0)", ((3, 5), (2, 2)), [((0, 5), (24, 2))]),
        ("cumsum(x, axis=1)", ((3, 5), (2, 2)), [((3, 0), (2, 40))]),
        ("position(x) / element_count(x)", ((3, 5), (2, 2)), [((3, 5), (2, 2))]),
        ("x * 2", ((3, 5), (2, 2)), [((3, 5), (2, 2))]),
    ],
)
def test_a_box_needs_its_halo_and_no_more(program, box, needed):
    kernel, wanted = lw.compile(program), ((0, *box),)
    found = find_boxes(kernel, (describe(X),), wanted)
    assert sorted(x[1:] for x in found) == needed
    expected = part_of(kernel(X), wanted[0])
    out = np.empty_like(expected)
    run_boxes(kernel, (describe(X),), wanted, (out,), tuple(part_of(X, x) for x in found))
    assert_same_bits(out, expected)


@pytest.mark.parametrize(
    ("wanted", "parts", "message"),
    [
        ([(1, (0, 0), (1, 1))], [], "must name another of the program's 1 outputs"),
        ([(0, (0, 0), (1, 1))] * 2, [], "must name another"),
        ([(0, (23, 0), (1, 1))], [], r"shape \(1, 1\) at \(23, 0\) is not within the output"),
        ([(0, (-1, 0), (1, 1))], [], "is not within"),
        ([(0, (0, 0), (1, 1))], [], r"part 0 must be a box of input 'x': float32, with shape"),
        ([(0, (0, 0), (1, 1))], [X[:2, :1]], r"part 0 must .* shape \(1, 1\)"),
        ([(0, (0, 0), (1, 1))], [X[:1, :1]] * 2, "need 1 parts, but got 2"),
    ],
)
def test_bad_boxes_and_parts_are_refused(wanted, parts, message):
    outs = tuple(np.empty(box[2], X.dtype) for box in wanted)
    with pytest.raises(ValueError, match=message):
        run_boxes(lw.compile("x[1:]"), (describe(X),), tuple(wanted), outs, tuple(parts))


@pytest.mark.parametrize("position", range(4))
def test_boxes_take_no_list_since_another_thread_could_empty_it(position):
    arguments = [(describe(X),), ((0, (0, 0), (1, 1)),), (np.empty((1, 1), "f4"),), (X[1:2, :1],)]
    run_boxes(lw.compile("x[1:]"), *arguments)
    arguments[position] = list(arguments[position])
    with pytest.raises(TypeError, match="must be tuple, not list"):
        run_boxes(lw.compile("x[1:]"), *arguments)


# ---- Dask ----


def in_random_chunks(random, x):
    if not isinstance(x, np.ndarray):
        return x
    ends = [sorted(random.integers(0, n + 1, random.choice([0, 1, 2]))) for n in x.shape]
    return da.from_array(
        x,
        tuple(tuple(np.diff([0, *own, n]).tolist()) for own, n in zip(ends, x.shape, strict=True)),
    )


def test_random_programs_in_chunks():
    for seed in range(40 * ROUNDS):
        program, random = random_program(seed), np.random.default_rng(seed)
        inputs = [in_random_chunks(random, x) for x in program.inputs.values()]
        results = as_tuple(lw.compile(program.text)(*inputs))
        for lazy, result, y in zip(results, dask.compute(*results), program.expected, strict=True):
            assert (lazy.shape, lazy.dtype) == (y.shape, y.dtype)
            np.testing.assert_array_equal(result, y, f"seed {seed}: {program.text}", strict=True)


@pytest.mark.parametrize(
    ("program", "chunks", "blocks"),
    [
        (STENCIL, (6, 10), (4, 4)),
        (CHAIN, (12, 20), (2, 2)),
        ("x[1:-1] = (x[2:] + x[:-2]) / 3; x", (6, 40), (4, 1)),
        ("transpose(sin(x))", (6, 20), (2, 4)),
        ("concatenate((x, exp(y)))", (6, 40), (8, 1)),
        ("concatenate((x, exp(y)), 1)", (6, 40), (4, 1)),
        ("softmax(diff(x, axis=0))", (6, 40), (4, 1)),
        ("flip(x) - max(x[1:])", (6, 10), (4, 4)),
        ("argmax(roll(x, 3, 1), axis=1)", (6, 10), (4,)),
        ("cumsum(x[:, 1:], axis=1)", (6, 40), (4, 1)),
        ("cross_entropy(x, argmax(y, axis=1))", (6, 10), (4,)),
        ("grad(pad(x, 2, 'reflect')[::2] ** 2, x)", (6, 10), (4, 4)),
        ("flip(x) * position(x) / element_count(x, 0)", (6, 10), (4, 4)),
        ("x * position(x) / element_count(x, 0)", (6, 10), (4, 4)),
        ("broadcast_like(x[0], y)", (6, 10), (4, 4)),
        ("x[:, :24] + transpose(x)[:24]", (6, 6), (4, 4)),
    ],
)
def test_chunks_follow_the_inputs_and_give_the_bits_in_memory(program, chunks, blocks):
    inputs = {"x": X, "y": -X}
    lazy = lw.evaluate(program, {name: da.from_array(x, chunks) for name, x in inputs.items()})
    assert lazy.numblocks == blocks
    assert_same_bits(pickle.loads(pickle.dumps(lazy)).compute(), lw.evaluate(program, inputs))


def test_a_stencil_is_lazy_makes_each_chunk_once_and_holds_few():
    made = []

    def make(block_id):
        made.append(block_id)
        return np.random.default_rng(block_id).random((256, 512))

    x = da.map_blocks(make, chunks=((256,) * 40, (512,)), meta=np.empty((0, 0)))
    y = lw.evaluate(f"{CHAIN} + roll(x, 1, 0)[2:, 2:]", x=x)
    assert not made
    tracemalloc.start()
    peaks = y.max(axis=1).compute()
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(made) == 40
    assert most < x.nbytes / 3
    whole = lw.evaluate(f"{CHAIN} + roll(x, 1, 0)[2:, 2:]", x=x.compute())
    assert_same_bits(peaks, whole.max(axis=1))


def test_a_task_has_a_limit():
    x = da.zeros((10**4, 10**4), chunks=1000)
    for program in ["reshape(x, -1)", "broadcast_to(x[0], (100000, 10000))"]:
        assert math.prod(lw.evaluate(program, x=x).chunksize) * 8 <= 2**27
    with pytest.raises(ValueError, match=r"needs a box \(10000, 10000\) of 'x'.*rechunk"):
        lw.evaluate("take(x, 5)", x=x)


def test_a_task_gets_only_its_share_of_the_chunks_that_it_gathers_from():
    random = np.random.default_rng(0)
    logits, labels = random.normal(size=(64, 4096)), random.integers(4096, size=64)
    x, held = da.from_array(logits, (64, 128)), []

    def note(key, graph, state):
        held.append(sum(np.asarray(state["cache"][k]).nbytes for k in state["dependencies"][key]))

    with dask.config.set({"array.chunk-size": "1KiB"}), Callback(pretask=note):
        (losses,) = dask.compute(lw.cross_entropy(x, labels), optimize_graph=False)
    assert max(held) <= 4 * x.blocks[0, 0].nbytes + labels.nbytes
    assert_same_bits(losses, lw.cross_entropy(logits, labels))


def test_a_table_in_memory_may_have_any_size():
    table, i = np.arange(5000.0), np.arange(0, 5000, 7)
    with dask.config.set({"array.chunk-size": "1KiB"}):
        assert_same_bits(lw.take(table, da.from_array(i, 100)).compute(), table[i])


def test_a_scan_beside_views_goes_through_the_chunks_as_it_does_alone():
    x, counts = da.from_array(X, (6, 10)), np.arange(5000) % 7
    alone = lw.cumsum(x, axis=1).compute()
    assert_same_bits(lw.evaluate("cumsum(x, axis=1)[:, 1:]", x=x).compute(), alone[:, 1:])
    with dask.config.set({"array.chunk-size": "1KiB"}):
        window = lw.evaluate("c = cumsum(flip(x)); c[5:] - c[:-5]", x=da.from_array(counts, 100))
    assert_same_bits(window.compute(), np.convolve(counts[-2::-1], [1] * 5, "valid"))


def test_an_index_out_of_range_is_refused_by_its_chunk():
    result = lw.evaluate("x[i]", x=X, i=da.from_array(np.array([0, 1, 2, 24]), 2))
    assert_same_bits(result.blocks[0].compute(), X[:2])
    with pytest.raises(ValueError, match="index 24 is out of range"):
        result.compute()


def test_a_lazy_scalar_is_a_value_but_decides_no_shape():
    x, n = da.from_array(X, 10), da.from_array(np.arange(3)).sum()
    assert_same_bits(lw.evaluate("x[1:] * n", x=x, n=n).compute(), X[1:] * np.int64(3))
    with pytest.raises(ValueError, match="depends on the value of a scalar"):
        lw.evaluate("x[n:]", x=x, n=n)


# ---- Masks ----


def assert_same_masked(result, expected):
    assert np.array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    assert_same_bits(np.ma.filled(result, 0), np.ma.filled(expected, 0))


def test_masks_of_random_programs_go_where_nan_does():
    checked = 0
    for seed in range(200 * ROUNDS):
        program = random_views.Program(seed, dtypes=["f4"])
        if any(name in program.text for name in ["sum", "max", "zeros_like"]):
            continue
        random, inputs = np.random.default_rng(seed), dict(program.inputs)
        for name in [name for name in inputs if name[0] == "x" and random.integers(4)]:
            inputs[name] = np.ma.array(inputs[name], mask=random.random(inputs[name].shape) < 0.2)
        kernel = lw.compile(program.text)
        marked = kernel(*(x.filled(np.nan) if np.ma.isMA(x) else x for x in inputs.values()))
        if seed % 8 == 0:
            inputs = {name: in_random_chunks(random, x) for name, x in inputs.items()}
        results = dask.compute(*as_tuple(kernel(**inputs)))
        for result, y, nans in zip(results, program.expected, as_tuple(marked), strict=True):
            assert np.array_equal(np.ma.getmaskarray(result), np.isnan(nans)), program.text
            assert np.ma.allequal(result, y), program.text
        checked += 1
    assert checked > 100


M = np.ma.masked_greater(X, 1)


def assigned(x, index, value):
    x = np.ma.array(x, copy=True)
    x[index] = value
    return x


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("m[1:] - m[:-1]", M[1:] - M[:-1]),
        ("diff(m, 2)", np.ma.diff(M, 2)),
        ("concatenate((x, transpose(m)[0][None, :4]), None)", np.ma.append(X, M.T[0, :4])),
        ("roll(m, 3, 0)", np.roll(M, 3, 0)),
        ("m[2:] = 0; m", assigned(M, np.s_[2:], 0)),
        ("x[::2] = m[0]; x", assigned(X, np.s_[::2], M[0])),
        ("m[:, i]", M[:, [3, 1]]),
        ("flip(max(m[2:4], axis=0))", np.flip(M[2:4].max(axis=0))),
        ("min(m, axis=0)", M.min(axis=0)),
        ("zeros_like(m)", np.zeros_like(M)),
        ("reshape_like(x, transpose(m))", X.reshape(40, 24)),
        ("broadcast_like(m[0], m)", np.ma.stack([M[0]] * 24)),
        ("m * float32(element_count(m, 0))", M * np.float32(24)),
        ("position(m, 0)", np.indices(X.shape)[0]),
    ],
)
def test_masks_move_as_in_numpy(program, expected):
    for m in [M, da.from_array(M, (5, 16))]:
        (result,) = dask.compute(lw.evaluate(program, {"m": m, "x": X, "i": [3, 1]}))
        assert_same_masked(result, expected)


def test_masked_elements_are_not_summed_to_a_shape_or_taken_as_indices():
    with pytest.raises(ValueError, match="sum_to cannot skip masked"):
        lw.evaluate("sum_to(m, m[0])", m=M)
    with pytest.raises(ValueError, match="cross_entropy cannot skip masked"):
        lw.evaluate("cross_entropy(m, i)", m=M, i=np.arange(24))
    with pytest.raises(ValueError, match="take takes no masked or missing indices"):
        lw.evaluate("take(x, i)", x=X, i=np.ma.array([1, 2], mask=[0, 1]))


# ---- Labels ----

FRAME = pd.DataFrame(X)
GRID = xr.DataArray(X, dims=("a", "b"))


@pytest.mark.parametrize("x", [FRAME, FRAME[0], FRAME.astype({0: "f8"}), GRID, GRID.chunk(a=6)])
@pytest.mark.parametrize("program", ["x[1:]", "roll(x, 1, 0)", "flip(x)", "x[0] = 1; x"])
def test_labels_do_not_move(program, x):
    with pytest.raises(TypeError, match=r"moves elements.*\.values"):
        lw.evaluate(program, x=x)


@pytest.mark.parametrize("x", [FRAME, GRID, GRID.chunk(a=6, b=9)])
def test_positions_and_counts_keep_labels(x):
    program = "broadcast_like(1, x) + position(x, 0) * element_count(x, 1) - position(x)"
    result = lw.evaluate(program, x=x)
    assert type(result) is type(x)
    assert_same_bits(result.values, lw.evaluate(program, x=X))


def test_positions_whose_axis_is_in_doubt_are_refused():
    with pytest.raises(ValueError, match="ambiguous"):
        lw.evaluate("x + position(y, 0)", x=GRID, y=GRID.T)
    with pytest.raises(ValueError, match="ambiguous"):
        lw.evaluate("x + position(y, -1)", x=GRID, y=GRID[:, 0])
    with pytest.raises(TypeError, match="columns differ in type"):
        lw.evaluate("position(x, 1)", x=FRAME.astype({0: "f8"}))


@pytest.mark.parametrize(
    ("program", "x"),
    [
        *((STENCIL, x) for x in [X, da.from_array(X, 10)]),
        *itertools.product(
            ["reshape(transpose(x)[3], (2, 12))", "x[5, 7]", "x[argmax(x, axis=0)[2:]]"],
            [X, da.from_array(X, 10)],
        ),
        *itertools.product(["reshape(transpose(x)[3], (2, 12))", "pad(x[2:], 1)"], [M]),
        ("x * position(x, 0)", X),
    ],
)
def test_a_fused_function_calls_a_kernel_with_views(program, x):
    kernel = lw.compile(program)

    def function(x):
        return kernel(x + 1) * 2

    fused, plain = lw.fuse(function)(x), function(x)
    assert type(fused) is type(plain)
    assert_same_bits(*(y.filled(np.nan) if x is M else np.asarray(y) for y in (fused, plain)))
