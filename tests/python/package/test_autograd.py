"""Gradients against PyTorch's own, and kernels as nodes of its graph."""

import copy
import gc
import os
import re
import runpy
import sys
import weakref
from contextlib import nullcontext
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import lanewise as lw
from checkout import ROOT
from lanewise._functions import element_wise, library, signature_of

pytestmark = pytest.mark.frameworks

OTHER_NAMES = {
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "hard_swish": F.hardswish,
    "log_sigmoid": F.logsigmoid,
    "mod": torch.remainder,
    "shrink": F.hardshrink,
    "softplus": lambda x: F.softplus(x, threshold=700),
    "trigamma": lambda x: torch.polygamma(1, x),
}


def peer_of(name):
    for space in (torch.special, torch, F):
        if callable(getattr(space, name, None)) and name not in OTHER_NAMES:
            return getattr(space, name)
    return OTHER_NAMES.get(name)


def arity_of(name):
    required = [p for p in element_wise()[name].parameters.split(", ") if "=" not in p]
    return 3 if name == "clip" else len(required)


PEERS = sorted(
    name
    for name, f in element_wise().items()
    if name == f.name and f.derivative not in (None, "zero") and peer_of(name)
    if name not in ("where", "ldexp", "frexp", "prelu", "heaviside", "imag")
)


def leaves(*arrays):
    return [torch.tensor(array, requires_grad=True) for array in arrays]


def gradients_of(y, inputs, dy, **options):
    return torch.autograd.grad(y, inputs, dy, materialize_grads=True, **options)


@pytest.mark.parametrize("name", PEERS)
def test_each_function_at_its_kinks_and_ties(name):
    points = [-3.0, -1.5, -1.0, -0.5, 0.0, 0.25, 0.5, 1.0, 2.0, 3.0, 6.0]
    inputs = leaves(*np.meshgrid(*[points] * arity_of(name)))
    ours, theirs = getattr(lw, name)(*inputs), peer_of(name)(*inputs)
    dy = torch.full_like(ours, 1 + 2j if ours.is_complex() else 1.5)
    for got, wanted in zip(*(gradients_of(y, inputs, dy) for y in (ours, theirs)), strict=True):
        counts = theirs.isfinite() & wanted.isfinite() & (wanted.abs() < 1e12)
        if name == "clip":  # With equal limits, PyTorch gives all to any one of the three.
            counts &= inputs[1] != inputs[2]
        assert counts.sum() >= 2
        assert_close(got[counts], wanted[counts], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("limits", [(-1, 1), (None, 1), (0.0, None)])
def test_a_clip_by_numbers(limits):
    (x,) = leaves([-np.inf, -1.0, 0.0, 0.5, 1.0, np.inf])
    source = f"clip(x, {limits[0]}, {limits[1]})"
    results = lw.evaluate(source, x=x), x.clamp(*limits)
    assert_close(*(gradients_of(y, x, torch.ones_like(x)) for y in results))


@pytest.mark.parametrize("name", [n for n in PEERS if "complex128" in element_wise()[n].bounds])
def test_each_complex_function(name):
    random = np.random.default_rng(1)
    inputs = leaves(*random.normal(size=(arity_of(name), 40, 2)) @ np.array([1, 1j]))
    peer = {"sign": torch.sgn, "log1p": torch.log1p}.get(name) or peer_of(name)
    ours, theirs = getattr(lw, name)(*inputs), peer(*inputs)
    dy = torch.randn(40, dtype=ours.dtype, generator=torch.Generator().manual_seed(0))
    assert_close(gradients_of(ours, inputs, dy), gradients_of(theirs, inputs, dy))


# ---- Random programs. Each step takes arrays that broadcast to (3, 4, 5), and gives another. ----

SHAPES = [(3, 4, 5), (4, 5), (3, 1, 5), (4, 1), (5,), ()]


def whole(x):
    return x.expand(3, 4, 5)


STEPS = {
    "A + B": lambda a, b: a + b,
    "A * B - A": lambda a, b: a * b - a,
    "A / (1 + B**2)": lambda a, b: a / (1 + b**2),
    "silu(A) * gelu(B)": lambda a, b: F.silu(a) * F.gelu(b),
    "tanh(A) + cos(B)": lambda a, b: a.tanh() + b.cos(),
    "(1 + abs(A)) ** sin(B)": lambda a, b: (1 + a.abs()) ** b.sin(),
    "where(A > 0.1, B, erf(A))": lambda a, b: torch.where(a > 0.1, b, a.erf()),
    "maximum(A, B) + logaddexp(A, B)": lambda a, b: torch.maximum(a, b) + torch.logaddexp(a, b),
    "atan2(A, 2 + sigmoid(B))": lambda a, b: torch.atan2(a, 2 + b.sigmoid()),
    "real(exp(1j * A) * (B + 2j))": lambda a, b: (torch.exp(1j * a) * (b + 2j)).real,
    "A * stop_gradient(B)": lambda a, b: a * b.detach(),
    "mean(A) * B": lambda a, b: a.mean() * b,
    "sum(W, axis=0)": lambda a, b: whole(a).sum(0),
    "max(W, axis=(0, 1))": lambda a, b: whole(a).amax((0, 1)),
    "prod(cos(W), axis=1, keepdims=True)": lambda a, b: whole(a).cos().prod(1, keepdim=True),
    "var(W, axis=-1, ddof=1, keepdims=True)": lambda a, b: whole(a).var(-1, keepdim=True),
    "logsumexp(W, keepdims=True)": lambda a, b: whole(a).logsumexp(-1, keepdim=True),
    "softmax(W, axis=1) + log_softmax(W)": lambda a, b: (
        whole(a).softmax(1) + whole(a).log_softmax(-1)
    ),
    "rms_norm(W, B, 0.1)": lambda a, b: F.rms_norm(whole(a), (5,), eps=0.1) * b,
    "layer_norm(W, B, A, 0.1)": lambda a, b: F.layer_norm(whole(a), (5,), eps=0.1) * b + a,
    "cumsum(W, axis=1)": lambda a, b: whole(a).cumsum(1),
    "cumprod(cos(W), axis=-1)": lambda a, b: whole(a).cos().cumprod(-1),
    "W[1, :, 2:3] * B": lambda a, b: whole(a)[1, :, 2:3] * b,
    "concatenate((-W[..., 2:], W[..., :2]), axis=-1)": lambda a, b: torch.cat(
        (-whole(a)[..., 2:], whole(a)[..., :2]), -1
    ),
    "roll(flip(W, 0), 2, axis=1)": lambda a, b: whole(a).flip(0).roll(2, 1),
    "reshape(transpose(W, (2, 0, 1)), (3, 4, 5))": lambda a, b: (
        whole(a).permute(2, 0, 1).reshape(3, 4, 5)
    ),
}


def random_program(random, steps):
    """Its text, its inputs, and PyTorch's two results."""
    shapes = [SHAPES[i] for i in random.integers(len(SHAPES), size=3)]
    inputs = leaves(*(random.normal(size=shape) for shape in shapes))
    values, lines = list(inputs), ["def main(x0, x1, x2):"]
    for text in random.choice(steps, 6):
        a, b = len(values) - 1 - random.integers(2), random.integers(len(values))
        step = text.replace("W", "broadcast_to(A, (3, 4, 5))")
        lines.append(f"    x{len(values)} = " + step.replace("A", f"x{a}").replace("B", f"x{b}"))
        values.append(STEPS[text](values[a], values[b]))
    return "\n".join([*lines, "    return x8, x7"]), inputs, (values[8], values[7])


@pytest.mark.parametrize("seed", range(150))
def test_a_random_program(seed):
    random = np.random.default_rng(seed)
    source, inputs, expected = random_program(random, list(STEPS))
    dys = [torch.tensor(random.normal(size=y.shape)) for y in expected]
    weights = [torch.tensor(random.normal(size=x.shape)) for x in inputs]
    results = []
    for outputs in (lw.compile(source)(*inputs), expected):
        first = gradients_of(outputs, inputs, dys, create_graph=True)
        loss = sum((g * w).sum() for g, w in zip(first, weights, strict=True)) + 0 * inputs[0].sum()
        results.append((outputs, first, gradients_of(loss, inputs, None)))
    assert_close(*results, rtol=1e-7, atol=1e-8, msg=lambda text: f"{text}\n{source}")


# ---- Finite differences ----

CHECKS_ALL = os.environ.get("LANEWISE_GRADCHECK") == "all"
"""Otherwise a sample."""


def check_by_differences(function, inputs):
    """In both modes, and to second order."""
    torch.manual_seed(0)
    assert gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("seed", range(100 if CHECKS_ALL else 4))
def test_gradcheck_of_a_random_program(seed):
    """Differences see through stop_gradient, and a maximum of broadcast copies has ties."""
    steps = [text for text in STEPS if not text.startswith(("A * stop", "max"))]
    source, inputs, _ = random_program(np.random.default_rng(seed), steps)
    check_by_differences(lw.compile(source), inputs)


SPECIAL_CALLS = {
    "acosh": "1 + a",
    "assigned": "a, (0,), b[1]",
    "broadcast_like": "a[0], b",
    "broadcast_to": "a, (2, 2, 3)",
    "clip": "a, b - 0.2, c + 0.2",
    "concatenate": "(a, b)",
    "cross_entropy": "a, position(a, 0)[:, 0]",
    "expand_dims": "a, 1",
    "layer_norm": "a, b, c",
    "ldexp": "a, 3",
    "pad": "a, 1",
    "reshape": "a, (3, 2)",
    "rms_norm": "a, b",
    "roll": "a, 1",
    "soft_threshold": "a, real(b) / 2",
    "stack": "(a, b)",
    "subscript": "a, (1,)",
    "sum_to": "a, b[0]",
    "swapaxes": "a, 0, 1",
    "take_along_axis": "a, position(a, 0)[:, :1]",
    "where": "real(a) > 0.5, b, c",
}
DIFFERENTIABLE = [
    (name, dtype)
    for name, f in library().items()
    for dtype in ("float64", "complex128")
    if name == f.name and f.derivative is not None and dtype in f.bounds
]


@pytest.mark.parametrize(
    ("name", "dtype"), DIFFERENTIABLE if CHECKS_ALL else Random(0).sample(DIFFERENTIABLE, 30)
)
def test_gradcheck_of_each_function(name, dtype):
    count = sum(p.default is p.empty for p in signature_of(name).parameters.values())
    arguments = SPECIAL_CALLS.get(name, ", ".join("abc"[:count]))
    parts = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 2, 3))
    inputs = leaves(*(parts[0] if dtype == "float64" else parts[0] + 1j * parts[1]))
    kernel = lw.compile(f"def main(a, b, c):\n    return {name}({arguments})")
    results = kernel(*inputs)
    if any(y.requires_grad for y in (results if isinstance(results, tuple) else [results])):
        check_by_differences(kernel, inputs)
    else:
        assert name == "zeros_like" or not results.is_floating_point()


# ---- As a node of PyTorch's graph ----

X, W = np.linspace(-2, 2, 12).reshape(3, 4), np.array([0.5, -1.0, 2.0, 1.5])


@pytest.mark.parametrize(
    "source",
    [
        "silu(x) * w",
        "rms_norm(x, w), mean(x), argmax(x)",
        "layer_norm(x, w, w * w)",
        "cross_entropy(x * w, position(x, 0)[:, 0])",
        "exp(1j * x) * w, abs(x + w * 1j)",
        "x[:, 1:] * w[:-1], int32(x > w)",
        "where(x > 0, sqrt(x), w)",
    ],
)
def test_gradcheck_in_both_modes_and_to_second_order(source):
    kernel = lw.compile(source)
    assert gradcheck(kernel, leaves(X, W), check_forward_ad=True)
    assert gradgradcheck(kernel, leaves(X, W), check_fwd_over_rev=True)


def test_a_fused_function_with_a_captured_parameter():
    layer = torch.nn.Linear(4, 4, dtype=torch.float64)

    def plain(x, k):
        return lw.gelu(x * k + layer.bias) * x + 2 * layer.weight[0]

    fused, (x,) = lw.fuse(plain), leaves(X)
    for k in (0.5, 2.0, 2.0):
        inputs = [x, layer.bias, layer.weight]
        assert_close(*(gradients_of(f(x, k).sum(), inputs, None) for f in (fused, plain)))
        with torch.no_grad():
            fused(x, k)
            layer.bias += 1


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(W))
        self.norm = torch.nn.LayerNorm(4, dtype=torch.float64, bias=False)
        self.register_buffer("scale", torch.tensor(2.0))

    @lw.fuse
    def forward(self, x):
        y = F.silu(x * (1 + self.weight)) * self.norm.weight.exp() / self.scale
        return y if self.norm.bias is None else y + self.norm.bias


def check_module(function, module):
    (x,) = leaves(X)
    inputs, results = [x, *module.parameters()], [function(x), Gated.forward.__wrapped__(module, x)]
    assert_close(*results)
    assert_close(*(gradients_of(y.sum(), inputs, None) for y in results))


@pytest.mark.parametrize("is_bound", [False, True])
def test_a_fused_method_is_traced_once_for_its_modules_parameters(is_bound, monkeypatch):
    module = Gated()
    function = lw.fuse(Gated.forward.__wrapped__.__get__(module)) if is_bound else module
    check_module(function, module)
    with monkeypatch.context() as patch:
        patch.delattr("lanewise._tracing.fused.Run")
        with torch.no_grad():
            module.weight += 1
        module.norm.weight = torch.nn.Parameter(torch.tensor(W))
        module.scale = torch.tensor(3.0)
        check_module(function, module)
    module.norm.bias = torch.nn.Parameter(torch.tensor(W))
    check_module(function, module)
    module.norm.weight = module.weight
    check_module(function, module)
    module.norm = torch.nn.LayerNorm(4, dtype=torch.float64)
    check_module(function, module)
    torch.nn.utils.parametrize.register_parametrization(module, "weight", torch.nn.Tanh())
    check_module(function, module)


def test_a_fused_method_takes_parameters_from_torch_func():
    module, x = Gated(), torch.tensor(X)
    gradients = torch.func.grad(lambda own: torch.func.functional_call(module, own, x).sum())(
        dict(module.named_parameters())
    )
    Gated.forward.__wrapped__(module, x).sum().backward()
    assert_close(gradients, {name: own.grad for name, own in module.named_parameters()})


def test_work_on_a_modules_tensors_that_cannot_be_traced_is_left_to_pytorch():
    @lw.fuse
    def function(module, x):
        module.scale.add_(1)
        return x * module.weight.sort().values * module.scale.item()

    module, x = Gated(), torch.tensor(X)
    for scale in (3, 4):
        assert_close(function(module, x), x * module.weight.sort().values * scale)


def test_a_fused_function_that_was_first_called_without_gradients():
    (w,) = leaves(W)
    fused = lw.fuse(lambda x: x * w)
    with torch.no_grad():
        fused(torch.tensor(X))
    fused(torch.tensor(X)).sum().backward()
    assert_close(w.grad, torch.tensor(X.sum(0)))


def test_only_the_gradients_that_are_needed_are_computed():
    (x,), indices = leaves(X), torch.zeros(4, dtype=torch.int64)
    lw.evaluate("x * take(w, i)", x=x, w=torch.tensor(W), i=indices).sum().backward()
    assert_close(x.grad, torch.full_like(x, 0.5))
    with pytest.raises(TypeError, match="'take' has no derivative"):
        lw.take(x, indices).sum().backward()


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("shape", [(512, 32_000), (32, 512_000), (160_000, 100)])
def test_cross_entropy_keeps_nothing_large_but_the_logits_and_their_gradient(shape):
    loss_of = lw.compile("mean(cross_entropy(x, labels))")
    x, labels = torch.ones(shape, requires_grad=True), torch.zeros(shape[0], dtype=torch.int64)
    torch.autograd.grad(loss_of(x, labels), x)  # It compiles, and starts the threads.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = resident_bytes("VmRSS")
    loss = loss_of(x, labels)
    assert resident_bytes("VmHWM") - before < 0.2 * x.nbytes
    loss.backward()
    assert resident_bytes("VmHWM") - before < 1.2 * x.nbytes
    assert_close(x.grad[-1, :2] * shape[0], torch.tensor([1 / shape[1] - 1, 1 / shape[1]]))


@pytest.mark.parametrize("way", ["plain", "numbers", "forward mode"])
def test_a_node_saves_only_the_inputs_and_frees_them(way):
    (x,), saved = leaves(X), []
    hidden = x + 1
    with (
        torch.autograd.forward_ad.dual_level() if way == "forward mode" else nullcontext(),
        torch.autograd.graph.saved_tensors_hooks(lambda y: saved.append(y.shape) or y, lambda y: y),
    ):
        y = lw.evaluate("sum(gelu(x) * k)", x=hidden, k=hidden[0] if way == "plain" else 2)
    assert saved == [(3, 4), (4,)][: 1 + (way == "plain")]
    memory = weakref.ref(hidden.untyped_storage())
    del hidden
    y.backward()
    assert memory() is None


def test_a_change_to_a_saved_input_is_noticed_or_harmless():
    (x,), w = leaves(X), W.copy()
    y = lw.multiply(x, w)
    w[:] = 0
    y.sum().backward()
    assert_close(x.grad, torch.tensor(W).expand(3, 4))
    h = x + 1
    y = lw.tanh(h)
    h.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("way", ["plain", "checkpoint", "autocast", "compile"])
def test_a_network_trains_as_with_pytorchs_activation(way):
    torch.manual_seed(0)
    first, x = torch.nn.Linear(4, 8), torch.randn(16, 4)
    weights = []
    for activation in (lw.gelu, F.gelu):
        layer = copy.deepcopy(first)

        def model(x, layer=layer, activation=activation):
            return activation(layer(x)).float().square().mean()

        model = torch.compile(model, backend="eager") if way == "compile" else model
        optimiser = torch.optim.SGD(layer.parameters(), 0.5)
        for _ in range(3):
            optimiser.zero_grad()
            with torch.autocast("cpu", enabled=way == "autocast"):
                loss = (
                    checkpoint(model, x, use_reentrant=False) if way == "checkpoint" else model(x)
                )
            loss.backward()
            optimiser.step()
        weights.append(layer.weight)
    assert not torch.allclose(weights[0], first.weight, atol=1e-2)
    assert_close(*weights, rtol=0, atol=2e-3 if way == "autocast" else 1e-6)


def test_the_example_learns_its_wave(capsys):
    runpy.run_path(str(ROOT / "examples/train_network.py"))
    assert float(capsys.readouterr().out.split()[-1]) < 0.1


def test_stop_gradient():
    (x,) = leaves(X)
    (lw.stop_gradient(x) * x).sum().backward()
    assert_close(x.grad, x.detach())


@pytest.mark.parametrize(
    "plain",
    [
        lambda x, w: (x * w, x.detach().mean(), w + 1),
        lambda x, w: (x * w).detach(),
        lambda x, w: ((x > 0).double(), x.long() * w, torch.where(x > 0, w, 0), x.round()),
        lambda x, w: (torch.zeros_like(x), x.argmax(-1) * 0.5, x.sum()),
    ],
)
def test_a_result_requires_a_gradient_only_if_pytorchs_does(plain):
    results = [f(*leaves(X), torch.tensor(W)) for f in (lw.fuse(plain), plain)]
    ours, theirs = ([y.requires_grad for y in own] for own in results)
    assert ours == theirs


def test_an_input_that_no_used_result_depends_on_gets_no_gradient():
    x, w = leaves(X, W)
    lw.compile("x * stop_gradient(w), 3 * w")(x, w)[0].sum().backward()
    assert_close(x.grad, w.detach().expand(3, 4))
    assert w.grad is None


@pytest.mark.parametrize(
    "after", [torch.sgn, lambda y: F.embedding(torch.tensor([1, 1]), y, sparse=True)]
)
def test_a_gradient_that_is_not_stored_densely(after):
    (x,) = leaves(X)
    gradients = [gradients_of(after(f(x)).sum(), x, None) for f in (lw.positive, torch.clone)]
    assert_close(*gradients, check_layout=False)


def test_a_tangent_that_is_not_stored():
    with torch.autograd.forward_ad.dual_level():
        x = torch.autograd.forward_ad.make_dual(torch.tensor(W), torch.tensor(W))
        assert not torch.autograd.forward_ad.unpack_dual(lw.exp(x.sgn())).tangent.any()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_fused_function_that_turns_gradients_off(mode):
    x, w = leaves(X, W)

    def plain(x):
        with mode():
            shift = lw.exp(x * w).amax(-1, keepdim=True)
            shift += x.abs().mean()
        return (x * w + shift).sin()

    fused = lw.fuse(plain)
    with torch.no_grad():
        fused(x)
    assert_close(*(gradients_of(f(x).sum(), [x, w], None) for f in (fused, plain)))


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x

    @staticmethod
    def backward(context, slope):
        return -slope


class Reversing(torch.nn.Module):
    def forward(self, x):
        return Reverse.apply(x)


def test_a_gradient_that_a_trace_would_get_wrong_is_refused():
    (x,) = leaves(X)
    for inner in (Reverse.apply, Reversing()):
        fused = lw.fuse(lambda x, inner=inner: 2 * inner(x))
        assert_close(fused(x.detach()), 2 * x)
        with pytest.raises(TypeError, match=r"autograd\.Function cannot be traced"):
            fused(x)

    @lw.fuse
    def shifted(x):
        y = 2 * x
        with torch.no_grad():
            y += 1
        return y

    with pytest.raises(TypeError, match="in place with gradients off"):
        shifted(x)
    with pytest.raises(TypeError, match=r"grad cannot be traced after torch\.no_grad"):
        lw.fuse(torch.no_grad()(lambda x: lw.grad(x * x, x)))(x)
    with pytest.raises(TypeError, match="in forward mode"):
        torch.func.jacfwd(lw.fuse(torch.no_grad()(lambda x: 2 * x)))(x)


def test_tracing_does_not_keep_an_activation():
    hidden = leaves(X)[0] + 1
    memory = weakref.ref(hidden.untyped_storage())
    gc.disable()
    try:
        lw.fuse(lambda x: x * x)(hidden)
        del hidden
        assert memory() is None
    finally:
        gc.enable()


def test_what_cannot_record_a_gradient_is_refused():
    (w,) = leaves(W)
    with pytest.raises(ValueError, match="out= cannot record a gradient"):
        lw.exp(w, out=torch.empty(4, dtype=torch.float64))
    with pytest.raises(ValueError, match=r"'x\[\.\.\.\]' requires a gradient"):
        lw.exp([w, w])
    for other in (pd.Series(W), np.ma.array(W, mask=W > 1)):
        with pytest.raises(ValueError, match="'x' has a gradient to record"):
            lw.add(w, other)
