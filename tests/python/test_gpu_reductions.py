"""Reductions of arrays that are on the GPU: each way in which threads can share a row."""

import numpy as np
import pytest

import lanewise as lw
from cuda_driver import needs_gpu
from cuda_launch import launch_on_copies
from random_arrays import DTYPES, assert_same_bits, random_values, scattered

pytestmark = needs_gpu
torch = pytest.importorskip("torch")

# Part of a warp, a warp, a block, a cluster and several launches; each whole and ragged.
LENGTHS = [1, 3, 24, 128, 520, 1000, 1024, 4096, 5001, 20_001, 32_768, 50_264, 131_072, 300_001]
PROGRAMS = [
    "softmax(x * 0.5 + w)",
    "layer_norm(x, w, w), mean(x, axis=-1), argmax(x, axis=-1, keepdims=True)",
    "sum((x - w)**2, axis=-1), max(x, axis=-1)",
]


def random_tensor(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def results_of(source, mode="strict", **inputs):
    results = lw.evaluate(source, inputs, mode=mode)
    return [result.cpu() for result in (results if isinstance(results, tuple) else [results])]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("length", LENGTHS)
def test_strict_rows_have_the_cpus_bits(length, dtype):
    x, w = random_tensor(37, length, dtype=dtype), random_tensor(length, dtype=dtype).flip(0)
    for source in PROGRAMS:
        expected = results_of(source, x=x, w=w)
        for view in [x.cuda(), x.cuda().T.contiguous().T]:
            actual = results_of(source, x=view, w=w.cuda())
            torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("length", LENGTHS)
def test_fast_rows_are_near_pytorchs_in_double_precision(length, dtype):
    x = (3 * random_tensor(37, length, dtype=dtype)).cuda()
    wide = x.double()
    expected = [wide.softmax(-1).cpu(), wide.square().sum(-1).cpu(), wide.square().sum().cpu()]
    tolerance = 2e-5 if dtype == torch.float32 else 2**-7
    for view in [x, x.T.contiguous().T]:
        for source, wanted in zip(
            ["softmax(x)", "sum(x * x, axis=1)", "sum(x * x)"], expected, strict=True
        ):
            (actual,) = results_of(source, "fast", x=view)
            torch.testing.assert_close(actual.double(), wanted, rtol=tolerance, atol=0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_in_any_layout(dtype):
    random = np.random.default_rng(0)
    names = ["sum", "prod", "any", "all"] + ([] if dtype.kind == "c" else ["min", "argmax"])
    for shape, axis in [((5, 48), 1), ((2100, 6), 0), ((3, 20_000), None), ((7, 9, 40), (0, 2))]:
        usable = [name for name in names if name != "argmax" or not isinstance(axis, tuple)]
        source = ", ".join(f"{name}(x, axis={axis})" for name in usable)
        x = random_values(random, dtype, shape)
        if dtype.kind not in "biu":  # A NaN would hide the other elements.
            x = np.exp(random.normal(0, 0.01, shape) * (1 + 1j if dtype.kind == "c" else 1)).astype(
                dtype
            )
        expected = lw.evaluate(source, x=x)
        for view in [x, scattered(random, x)]:
            outputs = [scattered(random, np.zeros_like(result)) for result in expected]
            launch_on_copies(source, [view], outputs)
            for actual, wanted in zip(outputs, expected, strict=True):
                assert_same_bits(actual, wanted, f"{source}, strides {view.strides}")


@pytest.mark.parametrize("length", [100, 50_264, 300_001])
def test_rows_in_place(length):
    x = random_tensor(5, length)
    on_gpu = x.cuda()
    lw.evaluate("softmax(x)", x=on_gpu, out=on_gpu)
    assert torch.equal(on_gpu.cpu(), lw.softmax(x))


def test_more_rows_than_one_launch_numbers_and_a_row_past_32_bits():
    x = torch.arange(251, dtype=torch.uint8, device="cuda").repeat(1_100_000).view(-1, 2)
    assert torch.equal(lw.any(x[:, :1], axis=1), x[:, 0] != 0)
    assert torch.equal(lw.max(x, axis=1), torch.maximum(x[:, 0], x[:, 1]))
    del x
    long = torch.zeros(2**32 + 16, dtype=torch.uint8, device="cuda")
    long[-3] = 1
    assert lw.argmax(long).item() == 2**32 + 13


def test_a_graph_replays_reductions_and_their_temporaries():
    kernel = lw.compile("x - mean(x), softmax(x)")
    x = torch.zeros(300, 700, device="cuda")
    kernel(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = kernel(x)
    x.copy_(random_tensor(300, 700))
    graph.replay()
    for actual, expected in zip(results, kernel(x.cpu()), strict=True):
        assert torch.equal(actual.cpu(), expected)
