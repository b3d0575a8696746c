"""Float32 weights and tangents beside 16-bit tensors, and FP8 factors."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional

import pto_tile
from cases import CASES
from support import assert_near, autograd_hvp, loss_inputs, torch_loss
from transforms import autograd, forward, nested, reverse


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["rms_norm", "add_rms_norm", "layer_norm"])
def test_norms_take_float32_weights(device, name, dtype):
    case = CASES[name]
    x = [each if each.ndim == 1 else each.to(dtype) for each in case.inputs(device)]

    def widened(*x):
        found = case.ours(*(each.float() for each in x))
        return tuple(y.to(dtype) for y in found) if isinstance(found, tuple) else found.to(dtype)

    for transforms in ([forward], [reverse], [reverse, forward], [reverse, reverse]):
        for got, want in zip(
            *(nested(f, transforms)(*x) for f in (case.ours, widened)), strict=True
        ):
            assert got.dtype == want.dtype
            assert_near(got, want, 8 * torch.finfo(dtype).eps)


def test_the_gradient_of_a_float32_bias_is_not_rounded(device):
    x = torch.ones(4096, 8, dtype=torch.bfloat16, device=device)
    bias = torch.ones(8, device=device, requires_grad=True)
    upstream = torch.ones_like(x).index_fill(0, torch.tensor(0, device=device), 2)
    assert (
        torch.autograd.grad(pto_tile.layer_norm(x, None, bias), bias, upstream)[0] == 4097
    ).all()
    with pytest.raises(TypeError, match="bias must have the dtype bfloat16"):
        pto_tile.layer_norm(x, x[0], bias)


@pytest.mark.parametrize("backend", ["auto", "eager"])
def test_the_hessian_takes_a_float32_tangent(device, backend):
    logits, u, labels = loss_inputs((2, 4, 33), device)
    logits = logits.bfloat16()
    got = pto_tile.ce_hvp(logits, u, labels, backend=backend)
    assert got.dtype == torch.float32
    assert_near(got, autograd_hvp(logits, u, labels))
    assert_near(pto_tile.ce_hvp(logits, u, labels, out=u, backend=backend), got)


def test_dual_logits_take_a_float32_tangent(device):
    logits, u, labels = loss_inputs((8, 33), device)
    logits = logits.bfloat16().requires_grad_()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(logits, u)
        loss = pto_tile.cross_entropy(dual, labels)
        results = loss, *torch.autograd.grad(loss, dual), pto_tile.softmax(dual)
        slope, product, moved = (forward_ad.unpack_dual(y).tangent for y in results)
    assert_near(slope, torch.func.jvp(lambda x: torch_loss(x, labels), (logits.float(),), (u,))[1])
    assert_near(product, autograd_hvp(logits, u, labels), 1e-2)
    assert_near(moved, torch.func.jvp(lambda x: x.softmax(-1), (logits.float(),), (u,))[1], 2e-2)


@pytest.mark.parametrize("transforms", [[reverse], [forward], [autograd, autograd]], ids=len)
def test_scaled_products_have_derivatives(device, transforms):
    a, b = (torch.randn(s, device=device).to(torch.float8_e4m3fn) for s in [(5, 200), (200, 3)])
    x = [torch.rand(s, device=device, requires_grad=True) for s in [(5, 2), (1, 1), (3,)]]

    def ours(*x):
        return pto_tile.scaled_matmul(a, b, *x, activation="gelu")

    def theirs(a_scales, b_scales, bias):
        left = a.float() * a_scales.repeat_interleave(128, 1)[:, :200]
        return functional.gelu(left @ (b.float() * b_scales) + bias)

    for got, want in zip(*(nested(f, transforms)(*x) for f in (ours, theirs)), strict=True):
        assert_near(got, want, 1e-4 if device == "cpu" else 2e-2)
    (gradient,) = torch.autograd.grad(pto_tile.scaled_matmul(a.requires_grad_(), b, *x).sum(), a)
    assert gradient.dtype == a.dtype
    assert_near(gradient[:, :128], x[0][:, :1] * (b.float() * x[1]).sum(1)[:128], 0.07)
