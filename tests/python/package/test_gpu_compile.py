"""The torch.compile back end on a GPU."""

import pytest

from cuda_driver import HAS_GPU

if not HAS_GPU:  # Before PyTorch, which takes seconds to import.
    pytest.skip("it needs an NVIDIA GPU", allow_module_level=True)

import torch
import torch.nn.functional as F

from lanewise.torch import _warm_up
from torch_models import assert_same_step, compiled

pytestmark = pytest.mark.filterwarnings("error:Lanewise")


@pytest.fixture(autouse=True)
def _start_afresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


def block(x, weight):
    """It has a row's and a column's reductions, a join, and several kernels."""
    y = F.layer_norm(x, x.shape[-1:], weight)
    y = F.silu(torch.cat((-y[:, 32:], y[:, :32]), -1)) * x
    return y, y.float().softmax(0)


def inputs(rows, dtype=torch.float32):
    return torch.randn(rows, 64, device="cuda").to(dtype), torch.randn(64, device="cuda").to(dtype)


@pytest.mark.parametrize(("name", "mode"), [("llama", "strict"), ("resnet", "fast")])
def test_a_model_trains_as_in_eager_mode(name, mode):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        reports = assert_same_step(name, "cuda", [2], mode)
    assert all(len(report.calls) > 3 for report in reports)


def test_a_head_with_an_odd_number_of_classes_is_padded():
    def loss(x, scale, weight):
        return F.cross_entropy(F.linear(F.rms_norm(x, [512], scale), weight).float(), labels)

    labels = torch.randint(1001, (512,), device="cuda")
    shapes = (512, 512), (512,), (1001, 512)
    operands = [(torch.randn(x, device="cuda") / 4).bfloat16().requires_grad_() for x in shapes]
    ours, reports = compiled(loss)
    results = [(y, *torch.autograd.grad(y, operands)) for y in (ours(*operands), loss(*operands))]
    for actual, expected in zip(*results, strict=True):
        assert (actual - expected).float().norm() < 0.03 * expected.float().norm()
    assert all("constant_pad_nd" in str(x) and "rms_norm" not in str(x) for x in reports)


def test_attention_with_a_mask_of_whole_rows_is_one_operator():
    def attend(q):
        mask = (torch.arange(197, device="cuda")[:, None] != 5).expand(2, 1, 197, 197)
        return F.scaled_dot_product_attention(q, q, q, mask)

    q = torch.randn(2, 197, 3, 64, device="cuda").bfloat16().transpose(1, 2)
    ours, reports = compiled(attend)
    torch.testing.assert_close(ours(q), attend(q), rtol=0.02, atol=0.02, check_stride=True)
    assert "bmm" not in str(reports[0])


def test_strict_results_have_the_bits_of_the_cpu():
    x, weight = inputs(50, torch.bfloat16)
    ours = compiled(block)[0]
    for on_gpu, on_cpu in zip(ours(x, weight), ours(x.cpu(), weight.cpu()), strict=True):
        assert torch.equal(on_gpu.cpu(), on_cpu)


def test_kernels_compile_side_by_side_and_run_on_the_current_stream(monkeypatch):
    errors, call_each_once = [], _warm_up.call_each_once
    monkeypatch.setattr(_warm_up, "call_each_once", lambda *x: errors.extend(call_each_once(*x)))
    ours, reports = compiled(block, dynamic=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        for rows in (40, 300):
            x, weight = inputs(rows)
            torch.cuda._sleep(10**7)
            x += 1  # A kernel on another stream would not wait for this.
            torch.testing.assert_close(ours(x, weight), block(x, weight), rtol=1e-4, atol=1e-5)
    assert len(reports) == 1
    assert len(errors) > 1
    assert not any(errors)


def test_a_captured_graph_reads_new_inputs_and_draws_new_masks():
    ours = compiled(lambda x, weight: (*block(x, weight), F.dropout(x, 0.5)))[0]
    x, weight = inputs(200)
    ours(x, weight)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        *results, dropped = ours(x, weight)
    masks = []
    for _ in range(2):
        x.normal_()
        graph.replay()
        torch.testing.assert_close(results, list(block(x, weight)), rtol=1e-4, atol=1e-5)
        masks.append(dropped != 0)
        assert torch.equal(dropped, 2 * x * masks[-1])
    assert (masks[0] == masks[1]).float().mean().item() == pytest.approx(0.5, abs=0.03)


def test_a_scalar_may_stay_on_the_host_and_a_look_up_stays_with_aten():
    table, rows, scale = inputs(9)[0], torch.tensor([3, 1], device="cuda"), torch.tensor(2.0)
    ours, reports = compiled(lambda: (F.embedding(rows, table) * (scale + 1)).cpu())
    assert torch.equal(ours(), table[rows].cpu() * 3)
    assert "cannot report an index" in str(reports[0])


def test_a_scalar_may_be_an_element_of_a_host_tensor():
    x, scales = inputs(9)[0], torch.tensor([2.0, 3.0]).half()
    assert torch.equal(compiled(lambda: x * scales.float()[1])[0](), x * 3)
