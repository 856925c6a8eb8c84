"""PyTorch tensors on the CPU."""

import numpy as np
import pytest

import lanewise as lw
from random_arrays import DTYPES

torch = pytest.importorskip("torch")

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


def test_a_tensor_that_requires_a_gradient_is_refused():
    parameter = torch.nn.Parameter(X.clone())
    with pytest.raises(ValueError, match=r"'x' requires a gradient.*detach"):
        lw.relu(parameter)
    with pytest.raises(ValueError, match="'out' requires a gradient"):
        lw.relu(X, out=parameter)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X.to("meta"), "'x' is on the device meta"),
        (X.to_sparse(), "'x' cannot share its memory"),
        (X.to(torch.float8_e8m0fnu), "'x' has a dtype"),
    ],
)
def test_refused_tensors(x, message):
    with pytest.raises(TypeError, match=message):
        lw.relu(x)


def test_a_fused_function_takes_tensors_but_not_torchs_functions():
    x = torch.linspace(-1, 1, 5, dtype=torch.float16)
    result = lw.fuse(lambda t: np.abs(t * np.float64(2)).astype(t.dtype) + t.shape[0])(x)
    assert torch.equal(result, (x * 2).abs() + 5)
    with pytest.raises(TypeError, match="Tensor"):
        lw.fuse(lambda t: torch.exp(t))(x)
