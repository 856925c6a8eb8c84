"""PyTorch tensors on the CPU."""

import multiprocessing
import operator
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import lanewise as lw
from random_arrays import DTYPES

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*torch.jit"),
]

X = torch.linspace(-3, 3, 24).reshape(4, 6)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", [dtype.name for dtype in DTYPES])
def test_a_tensor_gives_a_tensor(name):
    x = X.abs().to(getattr(torch, name))
    for view in [x, x.T, x[1:, ::2], x[0].expand(3, 6), x[2, 2], x[:0]]:
        assert_equal(lw.evaluate("x", x=view), view)


def test_bfloat16_arithmetic():
    x = X.bfloat16()
    assert_equal(lw.evaluate("x * x + x", x=x), x * x + x)


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_float8_in_and_out(name):
    narrow = X.to(getattr(torch, f"float8_{name}"))
    assert_equal(lw.evaluate(f"float8_{name}(x)", x=X), narrow)
    assert_equal(lw.evaluate("float32(x)", x=narrow), narrow.float())


def test_one_tensor_among_the_inputs_makes_every_result_a_tensor():
    total, is_less = lw.evaluate("y + x, y < 1", y=np.ones(6, np.float32), x=X)
    assert_equal(total, X + 1)
    assert_equal(is_less, torch.zeros(6, dtype=torch.bool))


def test_a_tensor_as_the_output():
    x = X.clone()
    assert lw.evaluate("-x", x=x, out=x) is x
    assert_equal(x, -X)


def test_lazily_conjugated_and_negated_views():
    z = torch.complex(X, X + 1)
    for view in [z.conj(), z.conj().imag]:
        assert_equal(lw.evaluate("x + x", x=view), view + view)
        with pytest.raises(ValueError, match="conjugated or negated"):
            lw.evaluate("x", x=view, out=view)


def test_autograd_notices_an_overwritten_tensor():
    saved = X.clone()
    loss = (torch.ones_like(X, requires_grad=True) * saved).sum()
    lw.evaluate("-x", x=X, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode():
    with torch.inference_mode():
        x = X.clone()
        assert_equal(lw.relu(x, out=x), X.relu())


def test_an_output_that_requires_a_gradient_is_refused():
    parameter = torch.nn.Parameter(X.clone())
    with pytest.raises(ValueError, match="out= cannot record a gradient"):
        lw.relu(X, out=parameter)


def python_calls(function):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        function()
    finally:
        sys.setprofile(None)
    return calls[1:]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_parameter_takes_the_short_path_when_no_gradient_is_recorded(mode):
    kernel, parameter = lw.compile("x * w"), torch.nn.Parameter(X.clone())
    with mode():
        result = kernel(X, X)
        assert python_calls(lambda: kernel(parameter, parameter[0], out=result)) == []
        result = kernel(X, parameter)
        assert type(result) is torch.Tensor
        assert not result.requires_grad
        assert_equal(result, X * X)
        assert_equal(kernel(parameter, 2, out=parameter).detach(), 2 * X)
    assert parameter._version == 1


def thread_count():
    return len(os.listdir("/proc/self/task"))


@pytest.fixture
def _many_threads():
    theirs, ours = torch.get_num_threads(), lw.set_threads(24)
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(theirs)
    lw.set_threads(ours)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.usefixtures("_many_threads")
def test_a_call_on_tensors_runs_on_pytorchs_threads():
    x = torch.linspace(0, 1, 4_000_000, dtype=torch.float64).sin()  # That starts them.
    before = thread_count()
    y = lw.gamma(x)
    assert thread_count() == before
    assert_equal(y, torch.from_numpy(lw.gamma(x.numpy())))
    assert thread_count() > before


@pytest.mark.usefixtures("_many_threads")
def test_a_forked_child_does_not_wait_for_its_parents_threads():
    x = torch.linspace(1, 2, 1_000_000)
    expected = lw.gamma(x).numpy()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(lw.gamma(x).numpy(), expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only GCC's OpenMP would wait")
def test_nor_does_one_that_imports_lanewise_itself():
    script = """if True:
        import os, signal, torch
        torch.set_num_threads(2)
        x = torch.ones(1_000_000).exp()
        if os.fork():
            os._exit(os.wait()[1] != 0)
        signal.alarm(60)
        import lanewise as lw
        lw.set_threads(2)
        os._exit(int(lw.gamma(x)[-1] != lw.gamma(x[0])))"""
    subprocess.run([sys.executable, "-c", script], check=True)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        context.save_for_forward(x)
        return lw.square(x)

    @staticmethod
    def backward(context, slope):
        return lw.evaluate("2 * x * slope", x=context.saved_tensors[0], slope=slope)

    jvp = backward


def test_an_autograd_function_may_call_kernels():
    parameter = torch.nn.Parameter(X.clone())
    Square.apply(parameter).sum().backward()
    assert_equal(parameter.grad, 2 * X)
    with forward_ad.dual_level():
        result = Square.apply(forward_ad.make_dual(X, torch.ones_like(X)))
        assert_equal(forward_ad.unpack_dual(result).tangent, 2 * X)


def test_a_tangent_is_never_dropped():
    with forward_ad.dual_level(), torch.no_grad():
        dual = forward_ad.make_dual(X.clone(), X)
        assert_equal(forward_ad.unpack_dual(lw.multiply(dual, 2)).tangent, 2 * X)
        for x, y, out in [(dual, 2, X.clone()), ([dual], 2, None), (X, 2, dual)]:
            with pytest.raises(ValueError, match="tangent"):
                lw.multiply(x, y, out=out)
        assert_equal(lw.multiply(X, dual.detach()), X * X)


def test_an_inference_tensor_is_written_only_in_inference_mode():
    with torch.inference_mode():
        x = X.clone()
    with pytest.raises(ValueError, match="'out' is an inference tensor"):
        lw.relu(X, out=x)
    assert_equal(lw.negative(x), -X)


def test_a_refused_call_leaves_the_version():
    out = X.double()
    with pytest.raises(TypeError, match="float64"):
        lw.relu(X, out=out)
    assert out._version == 0


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


def under(mode, function):
    with mode:
        return function(X)


RECORDERS = {
    "make_fx": lambda f: make_fx(f)(X)(-X),
    "before dispatch": lambda f: make_fx(f, pre_dispatch=True)(X)(-X),
    "jit.trace": lambda f: torch.jit._trace.trace(f, X, check_trace=False)(-X),
    "vmap": lambda f: torch.vmap(f)(X),
    "functionalize": lambda f: torch.func.functionalize(f)(X),
    "a dispatch mode": lambda f: under(Passing(), f),
}


@pytest.mark.parametrize("name", RECORDERS)
def test_what_records_pytorchs_operations_sees_a_call(name):
    record, out = RECORDERS[name], np.empty(X.shape, np.float32)
    fused = lw.fuse(lambda x: x.relu() * 2)
    assert_equal(record(lambda x: lw.relu(x[1:])), record(lambda x: x[1:].relu()))
    assert_equal(record(lambda x: fused(x)), record(lambda x: x.relu() * 2))
    for function in [lambda x: lw.relu(x, out=out), lambda x: lw.relu(out, out=x)]:
        with pytest.raises(ValueError, match="a call with out="):
            record(function)
    with pytest.raises(ValueError, match="join tensors with"):
        record(lambda x: lw.relu([x, x]))


@torch.library.custom_op("lanewise_tests::relu", mutates_args=())
def relu_operator(x: torch.Tensor) -> torch.Tensor:
    return lw.relu(x)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", RECORDERS)
def test_a_custom_operator_can_be_recorded(name):
    assert_equal(RECORDERS[name](lambda x: relu_operator(x)), RECORDERS[name](lambda x: x.relu()))


@pytest.mark.filterwarnings("ignore:Dynamo")
def test_torch_compile_leaves_a_kernel_out_of_its_graph():
    kernel = lw.compile("x * 2, sum(x, axis=0)")

    @torch.compile(backend="aot_eager")
    def function(x, out):
        doubled, total = kernel(x + 1, out=(out, None))
        return total - doubled

    for x in [X.round(), -X.round()]:
        out = torch.empty_like(x)
        assert_equal(function(x, out), (x + 1).sum(0) - 2 * (x + 1))
        assert out._version > 0


def test_a_default_device_and_a_plain_subclass_change_nothing():
    class Tagged(torch.Tensor):
        pass

    with torch.device("meta"):
        results = lw.negative(X), lw.less(X, 0)
    assert_equal(results, (-X, X < 0))
    assert_equal(lw.negative(X.as_subclass(Tagged)[1:]), -X[1:])


def test_a_mask_beside_a_tensor_is_kept():
    assert lw.add(np.ma.masked_equal([1.0, 2.0], 2), torch.ones(2)).tolist() == [2, None]


class Wrapper(torch.Tensor):
    """It has no memory of its own, as DTensor has none."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, x):
        return cls._make_wrapper_subclass(cls, x.shape, x.stride(), x.storage_offset())

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return NotImplemented


class Metres(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return super().__torch_function__(function, types, args, kwargs)


def test_a_slice_of_a_dtensor_is_refused():
    from torch.distributed.tensor import DTensor, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        half = DTensor.from_local(X, init_device_mesh("cpu", (1,))).chunk(2, -1)[1]
        for function in [lw.negative, lw.fuse(lambda x: -x)]:
            with pytest.raises(TypeError, match="class DTensor"):
                function(half)
        assert_equal(lw.negative(half.to_local()), -X[:, 3:])
    finally:
        torch.distributed.destroy_process_group()


def freed_slice():
    """FSDP frees parameters in this way."""
    x = X.clone()[2:]
    x.untyped_storage().resize_(0)
    return x


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X.to_sparse(), "'x' cannot share its memory"),
        (X.to_mkldnn(), "'x' cannot share its memory"),
        (torch._efficientzerotensor(8)[4:], "'x' cannot share its memory"),
        (torch._to_functional_tensor(X[2:]), "'x' cannot share its memory"),
        (freed_slice(), "'x' cannot share its memory"),
        (torch.nested.nested_tensor([X, X[1:]], layout=torch.jagged), "operators are its own"),
        (torch.nn.UninitializedParameter(), "operators are its own"),
        (Wrapper(X[2:]), "class Wrapper"),
        (X.as_subclass(Metres), "class Metres"),
        (X.to(torch.float8_e8m0fnu), "'x' has a dtype"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_tensors(x, message):
    with pytest.raises(TypeError, match=message):
        lw.relu(x)
    with pytest.raises(TypeError, match=message.replace("'x'", "'out'")):
        lw.relu(X, out=x)


def test_a_fused_function_takes_tensors():
    x = torch.linspace(-1, 1, 5, dtype=torch.float16)
    result = lw.fuse(lambda t: np.abs(t * np.float64(2)).astype(t.dtype) + t.shape[0])(x)
    assert torch.equal(result, (x * 2).abs() + 5)


WEIGHT = torch.linspace(1, 2, 6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "text",
    [
        "F.silu(x) * y",
        "x * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6).to(x.dtype)",
        "WEIGHT * F.gelu(x, approximate='tanh') + torch.add(WEIGHT, y, alpha=2)",
        "F.rms_norm(x, [6]), F.layer_norm(x, [6], y[0]), x.softmax(0)",
        "F.dropout(x, training=False) + F.softplus(y)",
        "torch.cat((-x[..., 3:], x[..., :3]), dim=-1) * y.flip(0)",
        "x.masked_fill(y > 0, 2).clamp(min=-1), torch.where(x > y, x, 0.5), x.long().exp()",
        "x.max(1).indices, x.sum(dim=0) / x.size(0), x.chunk(2, -1)[1], torch.zeros_like(x)",
        "x.view(x.numel()).cumsum(0), x.t().unsqueeze(0), x.var(-1)",
    ],
)
def test_a_fused_function_takes_torchs_functions(text, dtype):
    function = eval(f"lambda x, y: ({text})", {**globals(), "F": torch.nn.functional})
    fused = lw.fuse(function)
    bound = 1e-2 if dtype.itemsize == 2 else 1e-5
    for x in (X.to(dtype), X[1:].to(dtype)):
        torch.testing.assert_close(fused(x, x.cos()), function(x, x.cos()), rtol=bound, atol=bound)


@pytest.mark.parametrize("dim", [0, -1])
def test_a_fused_function_works_along_the_dimension_of_a_scalar(dim):
    names = (
        "cumsum cumprod sum prod mean amax argmin any logsumexp softmax log_softmax flip squeeze"
    )
    for name in names.split():
        for x in (torch.tensor(1.5), torch.tensor(3, dtype=torch.int8)):
            function = eval(f"lambda x: x.{name}({dim})")
            if x.is_floating_point() or name.startswith("cum"):
                torch.testing.assert_close(lw.fuse(function)(x), function(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_a_fused_operator_rounds_a_scalar_as_pytorch_does(dtype):
    def function(x, s):
        return x * s, s * x, x / s, s / x, x // s, x + s, s - x, x % s, x < s

    x = (3 * torch.randn(500, generator=torch.Generator().manual_seed(0))).to(dtype)
    number = 1.2345678
    scalars = [number, 2051, np.float64(number), torch.tensor(2051)]
    for s in [*scalars, torch.tensor(number), torch.tensor(number, dtype=torch.float64)]:
        assert_equal(lw.fuse(function)(x, s), function(x, s))
    assert_equal(lw.fuse(lambda i: 0.3 / i)(torch.arange(1, 500)), 0.3 / torch.arange(1, 500))


def test_a_fused_function_hands_its_numbers_to_torchs_compiled_functions():
    def function(x, k):
        bounded = torch.clamp(x, min=k) + WEIGHT.clamp(max=k)
        return torch.mul(x, k), torch.where(x > 0, x, k), bounded

    fused = lw.fuse(function)
    for k in (1.5, 0.25, 2):
        assert_equal(fused(X, k), function(X, k))


def test_torchs_functions_have_gradients_when_fused():
    def function(x, w):
        normed = torch.nn.functional.layer_norm(x, [6], w)
        return (torch.nn.functional.silu(normed) * x.detach()).log_softmax(-1)[:, 0].sum()

    inputs = X.sin().requires_grad_(), WEIGHT.clone().requires_grad_()
    gradients = [torch.autograd.grad(f(*inputs), inputs) for f in (lw.fuse(function), function)]
    torch.testing.assert_close(*gradients)


def test_torchs_simple_functions_are_traced_once_for_all_shapes():
    silu = torch.nn.functional.silu
    fused = lw.fuse(lambda x: torch.exp(silu(x)).to(torch.float64).pow(2).mean(-1, keepdim=True))
    fused(X)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("lanewise._tracing.pytorch.call")
        assert fused(X[1:, 1:]).shape == (3, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x.sort()", "aten.sort"),
        ("F.dropout(x)", "dropout"),
        ("x.add_(1)", "in place"),
        ("F.relu(x, inplace=True)", "in place"),
        ("x * x.is_contiguous()", "memory"),
        ("x * x.sum().item()", "item"),
        ("(y := x * 2, z := y.view(-1), operator.iadd(y, 1), z + 1)[-1]", "view"),
    ],
)
def test_what_a_fused_function_refuses_of_torchs(text, message):
    names = {"F": torch.nn.functional, "operator": operator}
    with pytest.raises(TypeError, match=message):
        lw.fuse(eval(f"lambda x: {text}", names))(X)


UNDER_AUTOCAST = [
    "F.silu(x) * x.exp(), x.prod(-1), x.sum(), x.softmax(-1), x.pow(2).mean(-1)",
    "x**2, 1 / x, x * 2",
    "F.layer_norm(x, [6], w), F.softplus(x), torch.cat((x, x * w)), x.to(torch.float16)",
    "F.mse_loss(x, x * w)",
]


@pytest.mark.parametrize("text", UNDER_AUTOCAST)
def test_a_fused_function_has_the_types_of_a_gpus_autocast(text):
    """Fake tensors follow its rules without one."""
    function = eval(f"lambda x, w: ({text})", {"F": torch.nn.functional, "torch": torch})
    torch.set_autocast_enabled("cuda", True)
    try:
        with torch._subclasses.FakeTensorMode():
            x = torch.empty(4, 6, dtype=torch.float16, device="cuda")
            results = [f(x, x.new_empty(6, dtype=X.dtype)) for f in (lw.fuse(function), function)]
    finally:
        torch.set_autocast_enabled("cuda", False)
    ours, theirs = ([y.dtype for y in torch.utils._pytree.tree_leaves(own)] for own in results)
    assert ours == theirs
    assert torch.float32 in ours


@pytest.mark.parametrize("text", UNDER_AUTOCAST)
def test_a_fused_function_has_the_types_of_autocast(text):
    function = eval(f"lambda x, w: ({text})", {"F": torch.nn.functional, "torch": torch})
    fused, x = lw.fuse(function), X.bfloat16()
    for is_on in (False, True, False):
        with torch.autocast("cpu", enabled=is_on):
            torch.testing.assert_close(fused(x, WEIGHT), function(x, WEIGHT), rtol=2e-2, atol=2e-2)
