"""The operators in plain PyTorch, with their arguments and results. 16-bit floats are widened."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pto_tile._checks import aligned_labels
from pto_tile._precision import wide_dtype, widened

One = tuple[Tensor]


def _along(x: Tensor) -> Tensor:
    return x.sum(-1, keepdim=True)


def _log_softmax(x: Tensor) -> Tensor:
    """Reverse mode cannot follow the tangent of PyTorch's own."""
    shifted = widened(x) - x.detach().amax(-1, keepdim=True)
    return shifted - _along(shifted.exp()).log()


def softmax(x: Tensor) -> One:
    return (_log_softmax(x).exp().to(x.dtype),)


def log_softmax(x: Tensor) -> One:
    return (_log_softmax(x).to(x.dtype),)


def softmax_backward(out: Tensor, grad: Tensor) -> One:
    p = widened(out)
    return ((p * (grad - _along(p * grad))).to(out.dtype),)


def log_softmax_backward(out: Tensor, grad: Tensor) -> One:
    return ((grad - widened(out).exp() * _along(widened(grad))).to(out.dtype),)


def log_softmax_jvp(out: Tensor, tangent: Tensor) -> One:
    return ((tangent - _along(widened(out).exp() * tangent)).to(out.dtype),)


def _scaled(wide: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    unit = wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt()
    return unit if weight is None else unit * weight


def rms_norm(x: Tensor, weight: Tensor | None, eps: float) -> One:
    return (_scaled(widened(x), weight, eps).to(x.dtype),)


def layer_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> One:
    out = _scaled(widened(x) - widened(x).mean(-1, keepdim=True), weight, eps)
    return ((out if bias is None else out + bias).to(x.dtype),)


def _activated(x: Tensor, kind: str) -> Tensor:
    if kind in ("gelu", "gelu_tanh"):
        return functional.gelu(x, approximate="none" if kind == "gelu" else "tanh")
    return {"none": x, "relu": x.relu(), "silu": x * x.sigmoid()}[kind]


def activation(x: Tensor, kind: str) -> One:
    return (_activated(widened(x), kind).to(x.dtype),)


def swiglu(gate: Tensor, up: Tensor) -> One:
    return ((_activated(widened(gate), "silu") * up).to(gate.dtype),)


def geglu(gate: Tensor, up: Tensor, uses_tanh: bool) -> One:
    return ((_activated(widened(gate), "gelu_tanh" if uses_tanh else "gelu") * up).to(gate.dtype),)


def rope(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, interleaved: bool) -> One:
    rows = slice(x.shape[-3]) if positions is None else positions
    cos, sin = cos[rows].unsqueeze(-2), sin[rows].unsqueeze(-2)
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = (a * cos - b * sin, b * cos + a * sin)
    out = torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)
    return (out.to(x.dtype),)


def rope_backward(grad: Tensor, cos: Tensor, sin: Tensor, *rest: Any) -> One:
    return rope(grad, cos, -sin, *rest)


def matmul(a: Tensor, b: Tensor, bias: Tensor | None, kind: str, _tf32: bool) -> One:
    product = widened(a) @ widened(b)
    return (_activated(product if bias is None else product + bias, kind).to(a.dtype),)


def ce_hvp(
    logits: Tensor, u: Tensor, labels: Tensor, count: Tensor | None, ignore_index: int, shift: bool
) -> One:
    counted = (aligned_labels(labels, ignore_index, shift) != ignore_index).unsqueeze(-1)
    p = _log_softmax(logits.where(counted, 0)).exp()
    (product,) = softmax_backward(p, widened(u).where(counted, 0))
    return ((product / (counted.sum() if count is None else count).clamp(min=1)).to(u.dtype),)


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    class_weights: Tensor | None,
    reduction: str,
    ignore_index: int,
    shift: bool,
    smoothing: float,
    z_loss: float,
    softcap: float | None,
    *_what_is_returned: bool,
) -> tuple[Tensor, ...]:
    """The last result is what the kernel saves: pto/kernels/support/loss_support.hpp lists it."""
    labels = aligned_labels(labels, ignore_index, shift)
    counted = labels != ignore_index
    labels = labels.where(counted, 0).long()
    x = widened(logits.where(counted.unsqueeze(-1), 0))
    predicted = x.argmax(-1).where(counted, -1)
    if softcap is not None:
        x = softcap * (x / softcap).tanh()
    if class_weights is None:
        class_weights = torch.ones(x.shape[-1], dtype=wide_dtype(logits), device=x.device)
    top = x.detach().amax(-1)
    shifted = x - top.unsqueeze(-1)
    total = shifted.exp().sum(-1)
    log_p = shifted - total.log().unsqueeze(-1)
    weight = class_weights.gather(0, labels.flatten()).view(labels.shape)
    mass = (1 - smoothing) * weight
    loss = -mass * log_p.gather(-1, labels.unsqueeze(-1)).squeeze(-1)
    if smoothing:
        loss = loss - smoothing * (class_weights * log_p).mean(-1)
        mass = mass + smoothing * class_weights.mean()
    part = torch.zeros_like(loss)
    if z_loss:
        log_sum_exp = top + total.log()
        part = z_loss * weight * log_sum_exp.square()
        mass = mass + 2 * z_loss * weight * log_sum_exp
    loss, part = (loss + part).where(counted, 0), part.where(counted, 0).detach()
    saved = torch.stack([top, total, weight, mass], -1).where(counted.unsqueeze(-1), 0).detach()
    if reduction != "none":
        divisor = weight.where(counted, 0).sum() if reduction == "mean" else 1
        loss, part = loss.sum() / divisor, part.sum() / divisor
    return loss, part, predicted, saved
