"""Arrays on the GPU in every layout: through the C interface, since DLPack cannot describe all."""

import numpy as np
import pytest

import lanewise as lw
from cuda_driver import needs_cuda, sampled
from cuda_launch import launch_on_copies
from random_arrays import DTYPES, assert_same_bits, random_values, scattered
from random_programs import FUNCTIONS, large_shape, random_program

pytestmark = needs_cuda

SHARES = 8
"""The random programs come in so many tests, which can run at once."""


@pytest.mark.sample(SHARES)
@pytest.mark.parametrize("share", range(SHARES))
def test_random_programs_in_any_layout_give_the_cpus_bits(share):
    random = np.random.default_rng(share)
    for seed in sampled(range(share, 3 * len(FUNCTIONS), SHARES), 10, share):
        program = random_program(seed, **({"shape": large_shape} if seed % 25 == 0 else {}))
        expected = program.run()
        outputs = [np.zeros_like(result) for result in expected]
        if seed % 2:
            outputs = [scattered(random, output) for output in outputs]
        names = lw.compile(program.source).inputs
        launch_on_copies(program.source, [program.inputs[name] for name in names], outputs)
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_same_bits(actual, wanted, str(program))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_broadcasts_offsets_and_transpositions(dtype):
    random = np.random.default_rng(0)
    for rows, columns in [(256, 384), (150, 208), (131, 67), (17, 16)]:
        x = random_values(random, dtype, (2, rows, columns))
        y = random_values(random, dtype, (2, 2 * columns, 2 * columns))
        condition = random_values(random, bool, (rows, 1))
        for view in [
            y[0, 0, :columns],
            y[0, :rows, :1],
            y[0, 0, 1 : columns + 1],
            y[0, 0, ::-2],
            random_values(random, dtype, (2, columns, rows)).transpose(0, 2, 1),
            random_values(random, dtype, (columns, 2, rows)).transpose(1, 2, 0),
        ]:
            out = np.zeros_like(x)
            launch_on_copies("where(c, x, y)", [condition, x, view], [out])
            expected = np.where(condition, x, view)
            if dtype.kind == "b":  # Any byte but 0 is true, and is stored as 1.
                expected = expected.view(np.uint8) != 0
            assert_same_bits(out, expected, f"strides {view.strides}")


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    "source",
    [
        "u[2:, 1:-1] + u[:-2, 1:-1] * u[1:-1, 2:] - u[1:-1, :-2] * v[1:-1, 1:-1]",
        "u[1:, :64] + u[:-1, 1:65] * v[1:, :64] - v[:-1, 2:66]",
        "u * v + position(u, axis=0) * position(u, axis=1)",
    ],
)
def test_neighbouring_operands_with_equal_or_other_strides(source, dtype):
    """One whose strides are all those of the operand before it shares that one's arithmetic."""
    random = np.random.default_rng(0)
    a, b = random.integers(0, 99, (2, 80, 160)).astype(dtype)
    unaligned = np.frombuffer(b"0" + b.tobytes(), dtype, offset=1).reshape(b.shape)
    for u, v in [
        (a[:33, :66], b[1:34, 3:69]),
        (a[:33, :66], b[:66:2, :66]),
        (a[:33, :66], b[:33, :132:2]),
        (a[:33, :66], unaligned[:33, :66]),
        (a[:68, :32].T, b[:68, :32].T),
        (a[:68, :32].T, b[:32, :68]),
    ]:
        expected = lw.compile(source)(u, v)
        out = np.zeros(expected.shape, expected.dtype)
        launch_on_copies(source, [u, v], [out])
        assert_same_bits(out, expected, f"strides {u.strides} and {v.strides}")


@pytest.mark.parametrize("source", ["x * y + z", "gelu(x) * tanh(y) + erfc(z) * sin(y)"])
def test_transpositions_of_mixed_types(source):
    random = np.random.default_rng(0)
    x = random_values(random, np.float32, (128, 192))
    y = random_values(random, np.float16, (192, 128)).T
    z = random_values(random, np.int8, (192, 129))[:, 1:].T
    out = np.zeros_like(x)
    launch_on_copies(source, [x, y, z], [out])
    assert_same_bits(out, lw.compile(source)(x, y, z))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.complex128])
def test_a_transposition_writes_only_its_output(dtype):
    random = np.random.default_rng(0)
    for rows, columns in [(70, 48), (67, 129), (16, 16)]:
        x = random.integers(0, 99, (3, 144, 80)).astype(dtype)[:, :columns, :rows].mT
        out = np.full((3, 80, 144), 7, dtype)
        expected = out.copy()
        expected[:, :rows, :columns] = x + x
        launch_on_copies("x + y", [x, x], [out[:, :rows, :columns]])
        assert_same_bits(out, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_bits_of_a_negated_zero_survive_the_assembler(dtype):
    x = np.array([-0.0, 0.0, 1.0], dtype)
    for function in [lw.minimum, lw.maximum, lw.fmin, lw.fmax]:
        for limit in [-0.0, 0.0]:
            assert_same_bits(function(x, limit, device="cuda"), function(x, limit))


def test_more_axes_than_the_parameters_hold():
    random = np.random.default_rng(0)
    arrays = [random.integers(0, 99, (2,) * 8).transpose(random.permutation(8)) for _ in range(90)]
    out = np.zeros((2,) * 8, np.int64)
    launch_on_copies(" + ".join(f"x{i}" for i in range(90)), arrays, [out])
    assert_same_bits(out, sum(arrays))


@pytest.mark.sample(5)
@pytest.mark.parametrize(
    "source",
    [
        "x * n",
        "softmax(x * n)",
        "x - mean(x * n, axis=0)",
        "x + roll(x, n, 1)",
        "x[1:] = x[1:] * n; x",
    ],
)
def test_a_call_borrows_the_last_ones_schedule_only_if_that_suits(source):
    """Each call differs from the one before in at most one way."""
    random = np.random.default_rng(0)
    choices = {"rows": [4, 6], "offset": [0, 1, 2], "step": [1, 2], "n": [1, 2], "in_place": [0, 1]}
    call = {name: values[0] for name, values in choices.items()}
    for name in random.choice(list(choices), 60):
        call[name] = int(random.choice(choices[name]))
        both = random.normal(size=(2, call["rows"], 72)).astype(np.float32)
        x, apart = both[..., call["offset"] :: call["step"]][..., :32]
        inputs = {"x": x, "n": call["n"]}
        kernel = lw.compile(source)
        expected = kernel(**inputs)
        out = x if call["in_place"] else apart
        launch_on_copies(source, [inputs[name] for name in kernel.inputs], [out])
        assert_same_bits(out, expected, str(call))
