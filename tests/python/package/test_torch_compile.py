"""The torch.compile back end on the CPU, against eager mode."""

import copy
import functools
import random
from importlib.metadata import entry_points

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import torch_samples
from lanewise.torch import _backend, _rewrites, _warm_up, _wrapper
from torch_models import MODELS, assert_same_step, compiled

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("error:Lanewise")]


@pytest.fixture(autouse=True)
def _start_afresh(monkeypatch):
    monkeypatch.setenv("PATH", "")  # No compiler is needed.
    torch._dynamo.reset()
    torch.manual_seed(0)


def assert_as_eager(function, *arguments, **settings):
    """Results, their strides, and what becomes of the arguments. Gives the reports."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    function_of_ours, reports = compiled(function, **settings)
    torch.testing.assert_close(function_of_ours(*ours), function(*theirs), check_stride=True)
    torch.testing.assert_close(ours, theirs)
    return reports


def assert_gradients_as_eager(function, x, *others):
    """For `x`, after two calls. Also the results, and what becomes of the others."""
    results = []
    for each in (compiled(function)[0], function):
        leaf, own = x.clone().requires_grad_(), copy.deepcopy(others)
        y = each(leaf, *own) + each(leaf, *own)
        results.append((y, torch.autograd.grad(y, leaf, y), own))
    torch.testing.assert_close(*results)


def test_pytorch_finds_it_by_name():
    assert "lanewise" in entry_points(group="torch_dynamo_backends").names
    x = torch.randn(5)
    for mode in (None, "fast"):
        function = torch.compile(lambda x: F.silu(x) * 2, backend="lanewise", mode=mode)
        torch.testing.assert_close(function(x), F.silu(x) * 2, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mode": "max-autotune"}, "mode must be"),
        ({"options": {"fuse": True}}, "not 'fuse'"),
        ({"options": {"report": True}}, "must be a function"),
    ],
)
def test_a_bad_option_is_named(settings, message):
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="lanewise", **settings)(torch.ones(2))


# ---- Operators and models ----


@pytest.mark.parametrize(
    "case", random.Random(0).sample(torch_samples.CASES, 24), ids=torch_samples.name_of
)
def test_a_sample_of_opinfo(case):
    torch_samples.check(*case, limit=4)


def test_the_overloads_that_opinfo_does_not_reach():
    """Most take a Python number."""

    def function(i, x):
        bits = i & 3, i | 4, i ^ 5, i << 2, i >> 1, i << i.abs(), i >> i.abs()
        shifts = i.bitwise_left_shift(3), i.bitwise_right_shift(1)
        quotients = i % -3, i.fmod(3), torch.ops.aten.div.Scalar_mode(i, -2, rounding_mode="floor")
        limits = i.clamp(-1, 2), x.clamp_min(0), x.clamp_max(0), i > 2.5, x <= 0, i < 1
        copies = torch.zeros_like(x).copy_(i[:1]), x[i], x * torch.tensor([2.0])
        sevenths = torch.ops.aten.true_divide(i, 7), *torch.unsafe_split(x / 7, 3)
        return *bits, *shifts, *quotients, *limits, *copies, *sevenths, 2**x, 1 - x

    (report,) = assert_as_eager(function, torch.arange(-4, 4, dtype=torch.int32), torch.randn(8))
    assert not report.fallbacks


def test_a_number_that_does_not_fit_wraps_as_in_eager_mode():
    assert_as_eager(lambda u: (u + -1, u == -1, u < 300), torch.arange(250, 256).byte())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_as_in_eager_mode(name):
    """Dynamo would take twice as long over a second size, so only the smallest model gets one."""
    reports = assert_same_step(name, "cpu", sizes=[2, 3] if name == "resnet" else [2])
    assert all(len(report.calls) > 3 for report in reports)


def test_decoding_compiles_once_for_all_lengths():
    model = MODELS["llama"]()[0].eval().requires_grad_(False)
    tokens = torch.randint(90, (2, 9))
    expected = model(tokens).logits
    cache = model(tokens[:, :5], use_cache=True).past_key_values
    for layer in cache.layers:
        torch._dynamo.mark_dynamic(layer.keys, 2)
        torch._dynamo.mark_dynamic(layer.values, 2)
    step, reports = compiled(lambda token: model(token, None, None, cache).logits)
    for i in range(5, 9):
        torch.testing.assert_close(step(tokens[:, i : i + 1].clone()), expected[:, i : i + 1])
    assert len(reports) == 1


def test_a_frozen_batch_norm_has_a_gradient_under_autocast():
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 1), torch.nn.BatchNorm2d(4).eval())
    x = torch.randn(2, 2, 3, 3, requires_grad=True)
    with torch.autocast("cpu"):
        results = compiled(model)[0](x), model(x)
    gradients = [torch.autograd.grad(y.float().square().sum(), x) for y in results]
    torch.testing.assert_close(*gradients, rtol=0.03, atol=0.03)


def test_autocast_around_backward_changes_no_type():
    x, w = torch.randn(4, 4), torch.randn(4, 4, requires_grad=True)

    def function(x, w):
        return (F.silu(x @ w) @ w).sum()

    loss = compiled(function)[0](x, w)
    with torch.autocast("cpu"):
        gradient = torch.autograd.grad(loss, w)
    torch.testing.assert_close(gradient, torch.autograd.grad(function(x, w), w))


# ---- Fusion ----


def test_an_optimizer_s_step_is_one_pass():
    """The count of steps takes the other call, and a copy."""
    ours, theirs = (torch.ones(3, 5, requires_grad=True) for _ in range(2))
    ours.grad = theirs.grad = torch.randn(3, 5)
    optimizer, eager = torch.optim.AdamW([ours]), torch.optim.AdamW([theirs])
    step, reports = compiled(lambda: optimizer.step())
    for _ in range(2):
        step()
        eager.step()
    torch.testing.assert_close(ours, theirs)
    assert (len(reports[0].calls), reports[0].fallbacks) == (2, [("aten.copy_.default", "no rule")])


def test_the_rms_norm_that_a_gpu_dispatches_is_fused():
    def both_ways(x, w, dy):
        y, scale = torch.ops.aten._fused_rms_norm(x, [8], w, 1e-5)
        return y, *torch.ops.aten._fused_rms_norm_backward(dy, x, [8], scale, w, [True, True])

    x, w, dy = torch.randn(3, 8), torch.randn(8), torch.randn(3, 8)
    y, pull_back = torch.func.vjp(lambda x, w: F.rms_norm(x, [8], w, 1e-5), x, w)
    ours, reports = compiled(both_ways)
    torch.testing.assert_close(ours(x, w, dy), (y, *pull_back(dy)))
    assert not reports[0].fallbacks


@pytest.mark.parametrize(("inner", "columns", "has_bias"), [(16, 21, False), (11, 13, True)])
def test_a_product_s_rows_are_padded_as_on_a_gpu(monkeypatch, inner, columns, has_bias):
    """Small integers make every sum exact."""
    monkeypatch.setattr(_rewrites, "_GPUS", ("cpu",))
    monkeypatch.setattr(_rewrites, "_LEAST_PADDED_SIDE", 9)
    lengths = []

    def spy(function, *operands):
        lengths.extend(max(x.stride()) for x in operands[-2:])
        return function(*operands)

    for operator in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
        monkeypatch.setitem(_wrapper._PRODUCTS, operator, functools.partial(spy, operator))
    ours, reports = compiled(lambda *operands: F.linear(*operands) * 2)
    for rows in (10, 19):
        shapes = [(rows, inner), (columns, inner), *[(columns,)] * has_bias]
        operands = [torch.randint(-2, 3, x).bfloat16().requires_grad_() for x in shapes]
        torch._dynamo.mark_dynamic(operands[0], 0)
        dy = torch.randint(-1, 2, (rows, columns)).bfloat16()
        results = [
            (y, torch.autograd.grad(y, operands, dy))
            for y in (ours(*operands), F.linear(*operands) * 2)
        ]
        torch.testing.assert_close(*results, rtol=0, atol=0, check_stride=True)
    assert len(reports) == 2
    assert len(lengths) == 12
    assert all(n % 8 == 0 for n in lengths)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_mask_of_whole_rows_is_taken_out_of_attention_as_on_a_gpu(monkeypatch, is_dynamic):
    def attend(q, is_kept):
        mask = is_kept[:, None].expand(len(q), 1, -1, len(is_kept))
        first = F.scaled_dot_product_attention(q, q, q, mask, scale=0.5)
        return F.scaled_dot_product_attention(first + q, q, q, attn_mask=mask).view(-1)

    monkeypatch.setattr(_rewrites, "_GPUS", ("cpu",))
    operands = torch.randn(3, 2, 5, 8, requires_grad=True), torch.arange(5) != 2
    ours, reports = compiled(attend, dynamic=is_dynamic)
    results = [(y := f(*operands), torch.autograd.grad(y, operands[0], y)) for f in (ours, attend)]
    torch.testing.assert_close(*results)
    assert "attn_mask" not in reports[0].source


def test_a_mask_of_whole_rows_may_change_afterwards_or_be_in_vmap(monkeypatch):
    def attend(q, is_kept):
        return F.scaled_dot_product_attention(q, q, q, is_kept[:, None].expand(5, 5))

    def function(q, is_kept):
        by_keys = is_kept.expand(5, 5)
        y = attend(q, is_kept) + F.scaled_dot_product_attention(q, q, q, by_keys)
        by_keys.t_()
        return y + torch.vmap(attend, (0, None))(q, ~is_kept)

    monkeypatch.setattr(_rewrites, "_GPUS", ("cpu",))
    assert_gradients_as_eager(function, torch.randn(2, 5, 8), torch.arange(5) != 2)


def test_equal_layers_share_a_kernel_and_the_report_says_what_fell_back():
    def layers(x, w):
        for _ in range(3):
            x = F.rms_norm(x + F.silu(x @ w.T), [8])
        return x.to(torch.complex64).exp()

    (report,) = assert_as_eager(layers, torch.randn(4, 8), torch.randn(8, 8))
    assert (len(report.calls), len(report.kernels)) == (3, 1)
    assert "3 x aten.mm.default: no rule" in str(report)
    assert ("aten.exp.default", "the type complex64") in report.fallbacks


def test_a_rotary_embedding_and_its_layout_are_one_call():
    def rotate(x, c, s):
        x = x.view(2, 5, 3, 8).transpose(1, 2)
        return (x * c + torch.cat((-x[..., 4:], x[..., :4]), -1) * s).contiguous()

    (report,) = assert_as_eager(rotate, torch.randn(10, 24), *torch.randn(2, 5, 8))
    assert (len(report.calls), report.fallbacks) == (1, [])


def test_cross_entropy_saves_only_its_16_bit_logits():
    x = torch.randn(2, 6, 500, dtype=torch.bfloat16, requires_grad=True)
    w, labels = torch.randn(500, 500, dtype=torch.bfloat16), torch.randint(500, (12,))
    loss, reports = compiled(lambda x: F.cross_entropy((x @ w).float().view(12, 500), labels))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        loss(x).backward()
    assert [x.dtype for x in saved if x.numel() == 6000] == [torch.bfloat16]
    assert len(reports[1].calls) == 1


def test_strict_bfloat16_arithmetic_has_the_bits_of_eager_mode():
    x, y = torch.randn(2, 1000).bfloat16()

    def function(x, y):
        return (x * y + x) / (y - 0.5 * x)

    assert torch.equal(compiled(function)[0](x, y), function(x, y))


def test_dynamic_sizes_give_one_graph():
    def function(x):
        rows = torch.arange(x.shape[0])[:, None]
        y = torch.cat([x[1:] * x.shape[1], x[:1]]) / x.numel() ** 0.5
        return (y + rows).softmax(-1).t(), y.reshape(-1)[::2].sum()

    ours, reports = compiled(function, dynamic=True)
    for shape in [(4, 6), (9, 5), (3, 70)]:
        x = torch.randn(shape)
        torch.testing.assert_close(ours(x), function(x), check_stride=True)
    assert len(reports) == 1


def test_a_size_that_depends_on_the_data_stays_with_aten():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        (report,) = assert_as_eager(lambda x: (x * 2)[x > 0].exp().sum() + x, torch.randn(20))
    assert ("aten.exp.default", "a size that depends on the data") in report.fallbacks


# ---- Memory ----


def _updates_an_argument(x, y):
    old = x * 1
    x.mul_(2).add_(y)
    y[1:] = x[:-1]
    return old, x.double()


def _swaps(x, y):
    old = x.clone()
    x.copy_(y.t() + 1)
    y.copy_(old - 1)


def _reads_a_product_again(x, y):
    z = x @ y
    diagonal = z.diagonal()
    return (z + 1) @ y + diagonal


def _reads_its_transpose(x, y):
    z = x @ y
    return z.t() * 2 + z


def _writes_rows(x, y):
    x.index_copy_(0, torch.tensor([2, 0]), y[:2] * 2)
    return x @ y


def _returns_a_transpose(x, y):
    return (x.t() + y.t()).exp(), (x + y)[1:, ::2], x.sum(0).expand(3, 4)


@pytest.mark.parametrize(
    "function",
    [
        *(_updates_an_argument, _swaps, _reads_a_product_again, _reads_its_transpose),
        *(_writes_rows, _returns_a_transpose),
    ],
)
def test_mutation_and_strides_are_as_in_eager_mode(function):
    assert_as_eager(function, torch.randn(4, 4), torch.randn(4, 4))


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (3, 2, 1, 0)])
def test_strides_that_tracing_gets_wrong(order):
    def function(x):
        return x.roll(1, 2), 2**x, F.batch_norm(x, None, None, training=True)

    assert_as_eager(function, torch.empty_permuted((2, 4, 3, 5), order).normal_())


def test_outputs_alias_as_in_eager_mode():
    x = torch.zeros(9)[1:]
    same, copied, whole, part = compiled(lambda x: (x[2:], x.clone(), (y := x + 1), y[2:]))[0](x)
    same += 5
    part += 1
    assert (x[2], copied[2], whole[2], whole[0]) == (5, 0, 2, 1)


def test_a_map_writes_over_a_dead_product_and_into_its_argument():
    x, w = torch.randn(2, 4, 4)
    (report,) = assert_as_eager(lambda x, w: x.add_(F.gelu(w @ w) @ w).shape, x, w)
    assert "empty" not in report.source


def _language_loss(x, w, labels):
    return F.cross_entropy((x @ w).float().view(-1, w.shape[1]), labels)


def _loss_operands(classes):
    x = torch.randn(4, 8, 16, dtype=torch.bfloat16, requires_grad=True)
    return x, torch.randn(16, classes, dtype=torch.bfloat16), torch.randint(classes, (32,))


@pytest.mark.parametrize("watcher", [None, "hook", "second pass"])
def test_a_gradient_is_written_over_the_saved_logits_unless_they_are_kept(monkeypatch, watcher):
    addresses, kept = [], []

    def product(a, b):
        addresses.extend([a.data_ptr(), (result := torch.mm(a, b)).data_ptr()])
        return result

    monkeypatch.setitem(_wrapper._PRODUCTS, torch.ops.aten.mm.default, product)
    operands = _loss_operands(500)
    expected = torch.autograd.grad(_language_loss(*operands), operands[0])
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: (watcher == "hook" and kept.append((x, x.clone()))) or x, lambda x: x
    ):
        loss = compiled(_language_loss)[0](*operands)
    for keeps in [True, False] if watcher == "second pass" else [False]:
        gradients = torch.autograd.grad(loss, operands[0], retain_graph=keeps)
        torch.testing.assert_close(gradients, expected)
    assert (addresses[2] == addresses[1]) == (watcher is None)
    assert all(torch.equal(*pair) for pair in kept)


@pytest.mark.parametrize("holder", ["array", "storage"])
def test_memory_that_a_hook_keeps_in_another_form_is_not_overwritten(holder):
    kept = []

    def pack(x):
        memory = x.detach().numpy().copy() if holder == "array" else x.untyped_storage()
        kept.append((memory, memory.tolist()))
        return memory, x.storage_offset(), x.shape, x.stride()

    def unpack(saved):
        return torch.from_numpy(saved[0]) if holder == "array" else torch.empty(0).set_(*saved)

    function, reports = compiled(lambda x: ((x @ x).sin() @ x).sum())
    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        function(torch.randn(4, 4, requires_grad=True)).backward()
    assert "is_spare" in reports[1].source
    assert all(memory.tolist() == before for memory, before in kept)


@pytest.mark.parametrize("is_parameter", [False, True])
def test_a_gradient_uses_the_old_values_of_an_argument_that_is_then_updated(is_parameter):
    def function(x, average):
        y = (x - average[1:].t()).sin() * (x + average[0]).cos()
        with torch.no_grad():
            average.lerp_(x.mean(), 0.5)
        return y

    average = torch.randn(5, 4, requires_grad=is_parameter)
    assert_gradients_as_eager(function, torch.randn(4, 4), average)


def test_masks_that_are_long_or_many_are_not_all_inlined():
    def function(rows):
        mask = rows[0][:, None] < rows[1]
        for i in range(16):  # There are 4 ** 16 paths through this.
            mask = (mask | (rows[i] > 0)) ^ (mask & (rows[i][:, None] > 0))
            mask = mask[i].float()[:, None] <= mask[:, i].float()
        parts = [rows[i : i + 4] for i in range(0, len(rows), 4)]
        return mask, torch.cat([torch.where(a[:, None] < b, c, d) for a, b, c, d in parts])

    assert_as_eager(function, [torch.randn(16) for _ in range(128)])


def test_a_one_hot_gradient_never_goes_to_memory(monkeypatch):
    """Padding for a GPU's product puts its sum and its other reader in different kernels."""
    monkeypatch.setattr(_rewrites, "_GPUS", ("cpu",))
    monkeypatch.setattr(_rewrites, "_LEAST_PADDED_SIDE", 9)
    operands = _loss_operands(501)
    loss, reports = compiled(_language_loss)
    gradients = [torch.autograd.grad(f(*operands), operands[0]) for f in (loss, _language_loss)]
    torch.testing.assert_close(*gradients)
    assert "empty((32, 504,)" in reports[1].source
    assert "empty((32, 501,)" not in reports[1].source


def test_an_operator_whose_strides_are_not_those_it_declares():
    @torch.library.custom_op("lanewise_tests::by_columns", mutates_args=())
    def by_columns(x: torch.Tensor) -> torch.Tensor:
        return x.t().contiguous().t()

    by_columns.register_fake(torch.empty_like)
    x = torch.randn(3, 5)
    assert torch.equal(compiled(lambda x: by_columns(x)[1:, 2] * 2)[0](x), x[1:, 2] * 2)


def test_kernels_can_be_called_side_by_side_on_scratch_memory(monkeypatch):
    """That is how a GPU's are compiled."""
    errors = []

    def call_each(launches, hints):
        errors.extend(_warm_up.call_each_once(launches, hints, "cpu", None))

    monkeypatch.setattr(_backend, "warm_up_gpus", call_each)
    x = torch.randn(6, 7)
    assert_as_eager(lambda x: (x[1:, 1:] * len(x), x.half().sum(0), x > 0), x, dynamic=True)
    assert len(errors) > 1
    assert not any(errors)


# ---- Dropout ----


def test_dropout_keeps_its_distribution_and_follows_the_seed():
    drop = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))[0]
    x = torch.ones(200, 200, requires_grad=True)
    torch.manual_seed(1)
    (first, second), (later, _) = drop(x), drop(x)
    torch.manual_seed(1)
    assert torch.equal(drop(x)[0], first)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    for other in (second, later, first.t(), first.roll(1)):
        assert (first + other == 0).float().mean().item() == pytest.approx(0.0625, abs=0.01)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


def test_a_checkpoint_draws_the_same_mask_again():
    x = torch.ones(100, requires_grad=True)
    y = compiled(lambda x: checkpoint(F.dropout, x, 0.5, use_reentrant=False))[0](x)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


# ---- Errors ----


@pytest.mark.parametrize("index", [-1, 5])
def test_a_bad_index_raises_pytorch_s_error(index):
    table, indices = torch.randn(5, 5), torch.tensor([0, 1, 2, 3, index])
    with pytest.raises(IndexError, match="out of range"):
        compiled(lambda: F.embedding(indices, table) * 2)[0]()
    with pytest.raises(IndexError, match="out of range"):
        compiled(lambda: F.cross_entropy(table, indices))[0]()


def test_aten_does_the_work_of_a_kernel_that_refuses(monkeypatch):
    class Refusing:
        source = ""

        def __init__(self, *arguments, **settings):
            pass

        def __call__(self, *inputs, out):
            raise ValueError("a limit")

    def function(x):
        y = (x @ x.t())[1:].exp()
        return (y + torch.ones_like(y)).view(-1).cos(), y.sum(0) / len(x)

    monkeypatch.setattr(_wrapper, "Kernel", Refusing)
    with pytest.warns(UserWarning, match="a limit"):
        assert_as_eager(function, torch.randn(3, 4), dynamic=True)


def test_aten_runs_a_graph_that_we_fail_on(monkeypatch):
    monkeypatch.setattr(_backend, "Wrapper", None)
    with pytest.warns(UserWarning, match="a whole graph"):
        (report,) = assert_as_eager(_writes_rows, torch.randn(4, 4), torch.randn(4, 4))
    assert not report.calls


def test_a_branch_runs():
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, [x * 2]) + 1

    assert_as_eager(function, torch.randn(4))
