"""Arrays that are already on the GPU: every layout, streams and graphs, and each library."""

import os
import threading

import numpy as np
import pytest

import lanewise as lw
from cuda_driver import needs_gpu
from cuda_launch import launch_on_copies
from random_arrays import DTYPES, assert_same_bits, random_values, scattered
from random_programs import FUNCTIONS, large_shape, random_program

pytestmark = needs_gpu
torch = pytest.importorskip("torch")
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

SHARES = 8
"""The random programs come in so many tests, which can run at once."""


def random_tensor(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype).cuda()


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


# ---- Layouts, through the C interface, since DLPack cannot describe them all ----


@pytest.mark.parametrize("share", range(SHARES))
def test_random_programs_in_any_layout_give_the_cpus_bits(share):
    random = np.random.default_rng(share)
    for seed in range(share, 3 * len(FUNCTIONS), SHARES):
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


# ---- PyTorch ----


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_tensor_gives_a_tensor_on_its_device(dtype):
    x = random_tensor(40, 24).abs().to(getattr(torch, dtype.name))
    for view in [x, x.T, x[1:, ::2], x[0].expand(3, 24), x[2, 2], x[:0]]:
        result = lw.evaluate("x", x=view)
        assert (result.device, result.dtype) == (x.device, x.dtype)
        assert_equal(result.cpu(), view.cpu())


def test_a_fused_function_takes_tensors():
    @lw.fuse
    def gate(x, y):
        product = np.where(x > 0, lw.silu(x), 0.5) * y
        return product, product.sum(axis=-1)

    x, y = random_tensor(2, 37, 200)
    for actual, expected in zip(gate(x, y), gate(x.cpu(), y.cpu()), strict=True):
        assert_equal(actual, expected.cuda())


def test_scalars_may_lie_on_either_side():
    x = random_tensor(1000)
    for scalar in [1.5, np.float32(1.5), torch.tensor(1.5), x.new_tensor(1.5), x.new_tensor([1.5])]:
        assert_equal(lw.evaluate("a * x", a=scalar, x=x), 1.5 * x)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float64, torch.complex128])
def test_an_overlap_gives_the_result_of_a_copy(dtype):
    x = (9 * random_tensor(300, 300).abs()).to(dtype)
    expected = x + x.T
    assert lw.evaluate("x + y", x=x, y=x.T, out=x) is x
    assert_equal(x, expected)
    flat = x.flatten()
    expected = flat[:-1] + flat[1]
    assert_equal(lw.evaluate("x + y", x=flat[:-1], y=flat[1], out=flat[1:]), expected)


def test_a_side_stream_orders_the_kernel_and_is_not_waited_for():
    kernel = lw.compile("x + 1")
    x = torch.zeros(1 << 20, device="cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        kernel(x.fill_(0))
        side.synchronize()
        torch.cuda._sleep(1 << 30)
        result = kernel(x.fill_(5))
        assert not side.query()
        assert_equal(result, torch.full_like(x, 6))


def test_a_graph_captures_first_calls_and_outlives_their_kernels():
    x, scale = random_tensor(64, 64), torch.ones((), device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = lw.compile("x * scale + 17")(x, scale)
        lw.compile("y - z")(y, y.T, out=y)
    for value in [2, 3]:
        scale.fill_(value)
        graph.replay()
        assert_equal(y, (x * value + 17) - (x * value + 17).T)


def test_a_thread_that_has_no_context():
    x, results = random_tensor(100), []
    out = torch.empty_like(x)
    thread = threading.Thread(target=lambda: results.append(lw.evaluate("-x", x=x, out=out)))
    thread.start()
    thread.join()
    assert_equal(results[0], -x)


def test_more_than_two_to_the_32_elements():
    rows, columns = 65_600, 65_552
    row = (torch.arange(columns, device="cuda") % 251).to(torch.uint8)
    column = (torch.arange(rows, device="cuda") % 241).to(torch.uint8)[:, None]
    x = lw.evaluate("row + column", row=row, column=column)
    lw.evaluate("x + x", x=x, out=x)
    odd = x.flatten()[1:]
    lw.evaluate("~x", x=odd, out=odd)
    x[0, 0] = ~x[0, 0]
    for part, part_column in zip(x.split(4096), column.split(4096), strict=True):
        assert torch.equal(part, ~(2 * (row + part_column)))


def test_a_transposition_too_long_for_one_launch():
    for rows, columns in [(24_016, 24_000), (17, 1 << 25)]:
        x = torch.randint(0, 256, (columns, rows), dtype=torch.uint8, device="cuda").T
        out = torch.zeros(x.shape, dtype=torch.uint8, device="cuda")
        assert torch.equal(lw.evaluate("~x", x=x, out=out), ~x)


@pytest.mark.parametrize("function", [lw.gelu, lw.erfc, lw.log])
def test_a_moderate_quotient_gives_the_cpus_bits_for_every_float32(function):
    size = 1 << 26
    steps, x, y = np.arange(size, dtype=np.int32), np.empty(size, "i4"), np.empty(size, "f4")
    on_gpu = torch.from_numpy(steps).cuda()
    for first in range(-(1 << 31), 1 << 31, size):
        lw.evaluate("steps + first", steps=steps, first=first, out=x)
        expected = torch.from_numpy(function(x.view("f4"), out=y)).cuda()
        actual = function((on_gpu + first).view(torch.float32))
        is_same = actual.view(torch.int32) == expected.view(torch.int32)
        assert (is_same | (actual.isnan() & expected.isnan())).all()


def test_refusals_name_the_operands():
    x = random_tensor(4)
    with pytest.raises(ValueError, match="'y' is on cuda:0, but 'x' is on the CPU"):
        lw.evaluate("x + y", x=np.ones(4, np.float32), y=x)
    with pytest.raises(ValueError, match="'x' is on cuda:0, but 'out' is on the CPU"):
        lw.relu(x, out=x.cpu())
    with pytest.raises(ValueError, match="'x' requires a gradient"):
        lw.relu(x.clone().requires_grad_())
    with pytest.raises(torch.OutOfMemoryError):
        lw.relu(x[0].expand(1 << 40))
    assert_equal(lw.relu(x), x.relu())


# ---- CuPy and JAX ----


def test_cupy_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    values = random_values(np.random.default_rng(0), np.float32, (300, 200))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.asarray(values)
        result = lw.gelu(x.T[::-1])
        assert isinstance(result, cupy.ndarray)
        assert_same_bits(result.get(), lw.gelu(values.T[::-1]))
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(1 << 30)
        x.set(np.ones_like(values), stream)
        assert lw.evaluate("x + 1", x=x, out=x) is x
        assert (x.get() == 2).all()
    with pytest.raises(TypeError, match=r"'x' is a cupy\.ndarray, but 'y' is a torch\.Tensor"):
        lw.evaluate("x + y", x=x, y=random_tensor(200))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_between_its_own_operations(dtype):
    jax = pytest.importorskip("jax")
    x = jax.numpy.linspace(-4, 4, 1 << 24).astype(dtype).reshape(-1, 256)
    kernel = lw.compile("silu(x) * y")
    expected = kernel(-np.asarray(x), np.asarray(x[0]))
    for _ in range(3):
        result = kernel(-x, x[0])
        assert isinstance(result, jax.Array)
        assert result.device == x.device
        assert_same_bits(-result, -expected)


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 3)])
def test_jax_with_several_results_and_a_scalar_on_the_host(shape):
    jax = pytest.importorskip("jax")
    x = jax.numpy.full(shape, 2.0, "float32")
    a = jax.device_put(np.float32(3), jax.devices("cpu")[0])
    product, is_less = lw.evaluate("a * x, x < a", a=a, x=x)
    assert_same_bits(np.asarray(product), np.full(shape, 6, np.float32))
    assert_same_bits(np.asarray(is_less), np.full(shape, True))


def test_jax_orders_a_call_without_the_host_waiting():
    jax = pytest.importorskip("jax")
    (kind,) = [kind for kind in lw._kinds.KINDS if kind.module_name == "jax"]
    kernel, shape = lw.compile("x + y"), (1 << 24,)
    overwrite = jax.jit(lambda x: x * 0, donate_argnums=0)
    late = torch.zeros(shape, device="cuda")
    # Five rounds pass through all the streams that JAX hands out in turn.
    for value in range(5):
        x = jax.numpy.full(shape, 2.0, "float32")
        torch.cuda._sleep(1 << 28)
        y = jax.dlpack.from_dlpack(late.fill_(value)) + 1
        if value % 2:  # The kernel is then held up long after its inputs are ready.
            with torch.cuda.stream(torch.cuda.ExternalStream(kind.stream(0))):
                torch.cuda._sleep(1 << 30)
        result = kernel(x, y)
        assert not (value % 2 and result.is_ready())
        overwrite(x)
        del y
        reusers = [jax.numpy.full(shape, -1.0, "float32") for _ in range(4)]
        assert (np.asarray(result) == value + 3).all()
        assert not overwrite(result).any()
        assert all((array == -1).all() for array in reusers)
