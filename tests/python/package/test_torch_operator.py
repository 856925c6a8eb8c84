"""Kernels as the operator lanewise::call, under each of PyTorch's transforms and tracers."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses import FakeTensorMode
from torch.func import grad, hessian, jacfwd, jacrev, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

import lanewise as lw
from lanewise._operator import OPERATOR, arguments_for

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*torch.jit"),
]


def random(*shape, seed=0, **options):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64, **options)


def assert_equal(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0)


def calls_in(graph):
    targets = [str(node.target) for node in graph.graph.nodes if node.op == "call_function"]
    return [target for target in targets if "getitem" not in target]


@pytest.fixture(autouse=True)
def _nothing_compiled():
    torch.compiler.reset()


X, W = random(3, 4), random(4, seed=1)

PROGRAMS = {
    "silu(x) * w": lambda x, w: F.silu(x) * w,
    "layer_norm(x, w, w * w)": lambda x, w: F.layer_norm(x, [4], w, w * w),
    "sum(x * x) * w": lambda x, w: (x * x).sum() * w,
    "logsumexp(x) * sum(w)": lambda x, w: x.logsumexp(-1) * w.sum(),
    "logsumexp(x, axis=-2) * w": lambda x, w: x.logsumexp(-2) * w,
    "softmax(x, axis=0) * cumsum(w, axis=-1)": lambda x, w: x.softmax(0) * w.cumsum(-1),
    "tanh(x[1:, ::2]) * w[:2]": lambda x, w: x[1:, ::2].tanh() * w[:2],
    "concatenate((sin(x), w[None]))": lambda x, w: torch.cat((x.sin(), w[None])),
    "reshape(transpose(x * w), (2, -1))": lambda x, w: (x * w).T.reshape(2, -1),
    "cross_entropy(x * w, argmin(x, axis=-1))": lambda x, w: F.cross_entropy(
        x * w, x.argmin(-1), reduction="none"
    ),
}


def kernel_of(text):
    return lw.compile(f"def main(x, w):\n    return {text}")


def loss_of(function):
    return lambda x, w: function(x, w).sin().sum()


TRANSFORMS = {
    "vmap": lambda f: vmap(f, (1, None))(random(3, 2, 4), W),
    "vmap of both, nested": lambda f: vmap(vmap(f, (None, 0)), (0, None))(
        random(2, 3, 4), random(3, 4)
    ),
    "a gradient for each sample": lambda f: vmap(grad(loss_of(f), (0, 1)), (0, None))(
        random(3, 3, 4), W
    ),
    "the gradient of vmap": lambda f: grad(loss_of(vmap(f, (0, None))), 1)(random(2, 3, 4), W),
    "jacrev": lambda f: jacrev(f, (0, 1))(X, W),
    "jacfwd": lambda f: jacfwd(f, 1)(X, W),
    "hessian": lambda f: hessian(loss_of(f), 1)(X, W),
    "forward mode twice": lambda f: jacfwd(jacfwd(lambda t: f(X * t, W + t)))(X[0, 0]),
    "batched gradients": lambda f: torch.autograd.functional.jacobian(f, (X, W), vectorize=True),
    "functionalize": lambda f: torch.func.functionalize(f)(X, W),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("text", PROGRAMS)
def test_a_transform_gives_what_it_does_for_pytorchs_functions(text, transform):
    function = PROGRAMS[text]
    if transform == "forward mode twice" and "layer_norm" in text:  # PyTorch's own is wrong there.
        function = lambda x, w: (  # noqa: E731
            (x - x.mean(-1, True)) * (x.var(-1, False, True) + 1e-5).rsqrt() * w + w * w
        )
    assert_close(TRANSFORMS[transform](kernel_of(text)), TRANSFORMS[transform](function))


def test_a_fused_function_under_transforms_with_a_captured_parameter():
    def results(fuse):
        w = W.clone().requires_grad_()
        function = fuse(lambda x: F.silu(x * w) * (2 * w) + x.pow(2).mean(-1, keepdim=True))
        slopes = vmap(grad(lambda x: function(x).sum()))(X)
        return slopes, torch.autograd.grad(slopes.sum(), w)

    assert_close(results(lw.fuse), results(lambda function: function))


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
def test_forward_mode_under_a_tracer():
    assert_close(*(torch.func.linearize(f, X)[1](X) for f in (lw.gelu, F.gelu)))


def test_vmap_makes_one_call_where_axes_count_from_the_end():
    kernel = kernel_of("rms_norm(silu(x), w), max(x, axis=-1), 2.5")
    x = random(5, 3, 4)
    graph = make_fx(lambda x, w: vmap(kernel, (0, None))(x, w))(x, W)
    assert calls_in(graph).count("lanewise.call.default") == 1
    samples = [torch.stack(y) for y in zip(*(kernel(row, W) for row in x), strict=True)]
    assert_equal(graph(x, W), samples)
    slopes = vmap(grad(loss_of(kernel_of("rms_norm(silu(x), w)")), 1), (0, None))
    assert calls_in(make_fx(slopes)(x, W)).count("lanewise.call.default") == 2


def test_a_call_under_a_transform_on_tensors_from_outside_it():
    for w in (W, W.clone().requires_grad_()):
        function = lambda x: (x * lw.exp(w)).sum()  # noqa: B023, E731
        assert_close(grad(function)(W), w.exp())
        assert_close(vmap(function)(X), X @ w.exp())


def test_vmap_hides_its_axis():
    with pytest.raises(ValueError, match="axis -2"):
        vmap(lambda x: lw.sum(x, axis=-2))(X)
    assert vmap(lw.sum)(X[:0]).shape == (0,)


@pytest.mark.parametrize(
    "number", [True, 3, 0.1, np.inf, 1 + 2j, np.float32(2), [1, 2, 3, 4], ml_dtypes.bfloat16(3)]
)
def test_numbers_and_other_arrays_keep_their_types(number):
    x = X.half()
    assert_equal(make_fx(lambda x: lw.multiply(x, number))(x)(-x), lw.multiply(-x, number))


def test_tensors_with_no_data():
    y = lw.evaluate("sum(x, axis=0) > 0", x=X.to("meta"))
    assert (y.shape, y.dtype, y.device.type) == ((4,), torch.bool, "meta")
    with FakeTensorMode():
        y = lw.multiply(torch.tensor(2.0), torch.empty(2, 3, device="cuda"))
    assert (y.shape, y.device.type) == ((2, 3), "cuda")


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("silu(x * k) * w", random(4, 3).T),
        ("rms_norm(x, w, k), argmax(x), x", X),
        ("transpose(x * w)[1:] * k", random(3, 8)[:, ::2]),
    ],
)
def test_opcheck(text, x):
    kernel = lw.compile(f"def main(x, w, k):\n    return {text}")
    inputs = x.detach().requires_grad_(), W.clone().requires_grad_(), 0.5
    torch.library.opcheck(OPERATOR, arguments_for(kernel, inputs))


SYMBOLIC = [
    *PROGRAMS,
    "pad(x, ((1, 2), (0, 0)), 'edge'), diff(x, axis=0), stack((x, x), axis=1), roll(flip(x), 1)",
    "take(w, argmax(x, axis=1)), take_along_axis(x, argmax(x, axis=1, keepdims=True))",
    "cumsum(x), var(x, axis=1), element_count(x), swapaxes(expand_dims(x, 0), 1, 2)",
]


@pytest.mark.parametrize("text", SYMBOLIC)
def test_a_graph_of_both_passes_serves_other_sizes(text):
    kernel = kernel_of(text)

    def both(x, w):
        y = kernel(x, w)
        return (y, *torch.autograd.grad(y, (x, w), y)) if text in PROGRAMS else y

    graph = make_fx(both, tracing_mode="symbolic")(
        *(random(*shape, requires_grad=True) for shape in [(7, 4), (4,)])
    )
    assert calls_in(graph).count("lanewise.call.default") == 1 + (text in PROGRAMS)
    values = [node.meta.get("val") for node in graph.graph.nodes]
    rows = values[0].shape[0].node.expr
    assert rows.is_symbol
    sizes = {n.node.expr: 9 if n.node.expr == rows else 4 for x in values[:2] for n in x.shape}
    promised = [
        tuple(n if isinstance(n, int) else n.node.expr.subs(sizes) for n in y.meta["val"].shape)
        for y in [*graph.graph.nodes][-1].args[0]
    ]
    results = both(random(9, 4, requires_grad=True), W.clone().requires_grad_())
    assert promised == [y.shape for y in results]


def test_a_size_that_cannot_be_followed_is_fixed():
    kernel = lw.compile("x[: element_count(x, 0) // 2]")
    compiled = torch.compile(lambda x: kernel(x).sum(0), backend="aot_eager", dynamic=True)
    for x in (random(6, 3), random(9, 3)):
        assert_equal(compiled(x), x[: len(x) // 2].sum(0))


# ---- torch.compile and torch.export ----

SWIGLU = lw.compile('y = silu(x) # it\'s """ text\ny * w')
SCALE = 2.0


@lw.fuse
def scaled(x, w, shift=1):
    return F.silu(x) * w * SCALE + x.pow(2).mean(-1, keepdim=True) + shift


CALLS = {
    "kernel": lambda x, w: SWIGLU(x, w=w),
    "function": lambda x, w: lw.layer_norm(x, w, eps=0.5, mode="fast"),
    "shape function": lambda x, w: lw.pad(x, 1),
    "evaluate": lambda x, w: lw.evaluate("x * k + w, max(x)", x=x, w=w, k=3)[0],
    "fused": lambda x, w: scaled(x, w, shift=0.25),
}


def with_gradient(function, x):
    x = x.clone().requires_grad_()
    y = function(x, W)
    return y, torch.autograd.grad(y, x, y.cos())


@pytest.mark.parametrize("name", CALLS)
def test_torch_compile_keeps_one_node_for_each_pass_and_all_sizes(name):
    graphs = []

    def keep(graph, _):
        graphs.append([x for x in calls_in(graph) if "sym_size" not in x])
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    backend = aot_autograd(fw_compiler=keep)
    compiled = torch.compile(CALLS[name], backend=backend, fullgraph=True, dynamic=True)
    for x in (random(5, 4), random(7, 4)):
        assert_equal(with_gradient(compiled, x), with_gradient(CALLS[name], x))
    assert graphs == [["lanewise.call.default"]] * 2


@pytest.mark.parametrize("backend", ["inductor", "lanewise"])
def test_a_compilers_code_calls_the_operator(backend):
    backend = __import__("lanewise.torch").torch.backend if backend == "lanewise" else backend
    compiled = torch.compile(SWIGLU, backend=backend, fullgraph=True)
    x = random(4, 3).T
    assert_equal(with_gradient(compiled, x), with_gradient(SWIGLU, x))


def test_torch_compile_notices_what_a_fused_function_reads(monkeypatch):
    settings = {"power": 2}
    power = lw.fuse(lambda x: x ** settings["power"])
    function = lambda x, kernel: kernel(power(scaled(x, x)), x)  # noqa: E731
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    assert_equal(compiled(X, SWIGLU), function(X, SWIGLU))
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert_equal(compiled(X, SWIGLU), function(X, SWIGLU))
    settings["power"] = 3
    assert_equal(compiled(X, SWIGLU), function(X, SWIGLU))
    assert_equal(compiled(X, kernel_of("x - w")), function(X, kernel_of("x - w")))


@pytest.mark.parametrize("dynamic", [None, True])
def test_torch_compile_follows_numbers_that_change(dynamic):
    loss = lw.fuse(lambda x, k: F.cross_entropy(F.normalize(x) * k, x.argmax(-1)))
    function = lambda x, k, n: (loss(x, k), lw.evaluate("x * k + n", x=x, k=k, n=n))  # noqa: E731
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    for k, n in [(0.5, 2), (1.5, 3), (2.5, 4)]:
        assert_equal(compiled(X, k, n), function(X, k, n))


def test_torch_compile_takes_a_size_that_depends_on_the_data():
    def function(x, w):
        return SWIGLU(x[x[:, 0] > 0], w).sum()

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    for x in (X, -X):
        assert_equal(with_gradient(compiled, x), with_gradient(function, x))


def test_what_cannot_join_the_graph_breaks_it():
    w, count = W.clone().requires_grad_(), [0]
    captures = lw.fuse(lambda x: x * w)

    @lw.fuse
    def counts(x):
        count[0] += 1
        return x * count[0]

    function = lambda x: (captures(x + 1), counts(x), lw.exp(np.zeros(2)))  # noqa: E731
    compiled = torch.compile(function, backend="aot_eager")
    for _ in range(2):
        product, multiple, ones = compiled(X)
        assert_close(torch.autograd.grad(product.sum(), w)[0], (X + 1).sum(0))
        assert_equal(multiple, X * count[0])
        assert isinstance(ones, np.ndarray)
    torch.compiler.reset()
    with pytest.raises(Exception, match="takes all its tensors as arguments"):
        torch.compile(function, backend="eager", fullgraph=True)(X)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(W.clone())

    def forward(self, x):
        y = lw.clip(SWIGLU(x, self.weight), -np.inf, 1)
        return scaled(y, self.weight)


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_one_node_for_each_call(strict):
    network, rows = Network(), torch.export.Dim("rows")
    program = torch.export.export(network, (X,), dynamic_shapes=[{0: rows}], strict=strict)
    for own in (program, program.run_decompositions()):
        assert calls_in(own) == ["lanewise.call.default"] * 3
    x = random(9, 4)
    functions = (lambda x, _: program.module()(x), lambda x, _: network(x))
    assert_equal(*(with_gradient(function, x) for function in functions))


def test_export_follows_the_parameters_that_a_fused_method_reads():
    class Captures(Network):
        @lw.fuse
        def forward(self, x):
            return x * self.weight + self.weight.exp()

    module = torch.export.export(Captures(), (X,)).module()
    with torch.no_grad():
        module.weight += 1
    assert_close(module(X), X * (W + 1) + (W + 1).exp())


@pytest.mark.parametrize("wrap", [lambda module: module, torch.nn.Sequential])
def test_a_module_whose_forward_is_fused_can_be_compiled(wrap):
    class Scales(Network):
        @lw.fuse
        def forward(self, x):
            return x * self.weight

    module = Scales()
    y = torch.compile(wrap(module), backend="aot_eager")(X)
    assert_close(y, X * W)
    assert_close(torch.autograd.grad(y.sum(), module.weight)[0], X.sum(0))


def test_an_exported_program_runs_in_another_process(tmp_path):
    x = X.clone().requires_grad_()
    y = Network()(x)
    torch.export.save(torch.export.export(Network(), (X,)), tmp_path / "network.pt2")
    torch.save((x, y, *torch.autograd.grad(y.sum(), x)), tmp_path / "expected.pt")
    script = """if True:
        import torch, lanewise.torch
        x, y, slope = torch.load("expected.pt")
        result = torch.export.load("network.pt2").module()(x)
        assert result.equal(y) and torch.autograd.grad(result.sum(), x)[0].equal(slope)"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("policy", [CheckpointPolicy.MUST_SAVE, CheckpointPolicy.MUST_RECOMPUTE])
def test_selective_checkpointing(policy):
    def function(x, w):
        return lw.tanh(SWIGLU(x, w))

    def checkpointed(x, w):
        contexts = create_selective_checkpoint_contexts(
            lambda _, operator, *__, **___: (
                policy if operator is OPERATOR else CheckpointPolicy.PREFER_RECOMPUTE
            )
        )
        return checkpoint(function, x, w, use_reentrant=False, context_fn=lambda: contexts)

    assert_equal(with_gradient(checkpointed, X), with_gradient(function, X))
