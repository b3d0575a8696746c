"""The derivative of each operator that has one. An operator's last input is its backend."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pto_tile import _attention_formula, _inplace, _library
from pto_tile._activations import times_slope
from pto_tile._family_rules import FamilyRules
from pto_tile._operator import Operator
from pto_tile._precision import widened
from pto_tile._rules import RULES, Rule, apply

Gradients = tuple[Tensor | None, ...]

FamilyRules(_library.ATTENTION, _attention_formula.attention).register()


def rule(
    operator: Operator, keep: Callable[..., Gradients] = lambda _, inputs, _results: inputs
) -> Callable[[Callable[..., Gradients]], None]:
    """For a formula that takes the context, each gradient, each saved tensor and each option."""

    def register(formula: Callable[..., Gradients]) -> None:
        RULES[operator.name] = Rule(
            keep, lambda ctx, incoming, saved, *options: formula(ctx, *incoming, *saved, *options)
        )

    return register


@rule(_library.SOFTMAX, keep=lambda _, _inputs, results: results)
def softmax(_: Any, grad: Tensor, out: Tensor, backend: str) -> Gradients:
    return apply(_library.SOFTMAX_BACKWARD, (out, grad), backend)


@rule(_library.LOG_SOFTMAX, keep=lambda _, _inputs, results: results)
def log_softmax(_: Any, grad: Tensor, out: Tensor, backend: str) -> Gradients:
    return apply(_library.LOG_SOFTMAX_BACKWARD, (out, grad), backend)


@rule(_library.RMS_NORM)
def rms_norm(_: Any, grad: Tensor, x: Tensor, weight: Any, eps: float, backend: str) -> Gradients:
    return apply(_library.RMS_NORM_BACKWARD, (x, weight, grad, eps), backend)


@rule(_library.ADD_RMS_NORM, keep=lambda _, inputs, results: (results[1], inputs[2]))
def add_rms_norm(
    _: Any, grad: Tensor, grad_sum: Tensor, total: Tensor, weight: Any, eps: float, backend: str
) -> Gradients:
    arguments = (total, weight, grad, grad_sum, eps)
    grad_x, grad_weight = apply(_library.ADD_RMS_NORM_BACKWARD, arguments, backend)
    return grad_x, grad_x, grad_weight


@rule(_library.LAYER_NORM)
def layer_norm(
    _: Any, grad: Tensor, x: Tensor, weight: Any, bias: Any, eps: float, backend: str
) -> Gradients:
    return apply(_library.LAYER_NORM_BACKWARD, (x, weight, bias, grad, eps), backend)


@rule(_library.SWIGLU)
def swiglu(_: Any, grad: Tensor, gate: Tensor, up: Tensor, backend: str) -> Gradients:
    return apply(_library.SWIGLU_BACKWARD, (gate, up, grad), backend)


@rule(_library.GEGLU)
def geglu(
    _: Any, grad: Tensor, gate: Tensor, up: Tensor, uses_tanh: bool, backend: str
) -> Gradients:
    return apply(_library.GEGLU_BACKWARD, (gate, up, grad, uses_tanh), backend)


@rule(_library.ROPE, keep=lambda _, inputs, _results: inputs[1:])
def rope(_: Any, grad: Tensor, *rotation: Any) -> Gradients:
    return apply(_library.ROPE_BACKWARD, (grad, *rotation[:-1]), rotation[-1])


@rule(_library.CE_HVP)
def ce_hvp(ctx: Any, grad: Tensor, logits: Tensor, u: Tensor, *rest: Any) -> Gradients:
    """The result, dotted with `grad`, is the covariance of `grad` and `u` under the softmax."""

    def hessian_times(at: Tensor, vector: Tensor) -> Tensor:
        return apply(_library.CE_HVP, (at, vector, *rest[:-1]), rest[-1])[0].to(u.dtype)

    grad_u = hessian_times(logits, grad) if ctx.needs_input_grad[1] else None
    if not ctx.needs_input_grad[0]:
        return None, grad_u
    x = widened(logits)
    p = torch.softmax(x, -1)
    centred_grad, centred_u = (each - (p * each).sum(-1, keepdim=True) for each in (grad, u))
    return hessian_times(x, centred_grad * centred_u), grad_u


def _keep_for_loss(ctx: Any, inputs: Gradients, results: Gradients) -> Gradients:
    ctx.mark_non_differentiable(results[1])
    _inplace.note_request(ctx, ctx.options[-2])
    return (*inputs, results[1])


@rule(_library.CROSS_ENTROPY, keep=_keep_for_loss)
def cross_entropy(
    ctx: Any, grad: Tensor, _grad_saved: Tensor, logits: Tensor, *rest: Any
) -> Gradients:
    labels, class_weights, saved, *options, _inplace_backward, backend = rest
    arguments = (logits, labels, class_weights, saved, grad, *options)
    out = _inplace.memory_for_gradient(ctx, *arguments)
    given = () if out is None else (out,)
    return apply(_library.CROSS_ENTROPY_BACKWARD, arguments, backend, *given)


@rule(_library.CROSS_ENTROPY_BACKWARD)
def cross_entropy_backward(ctx: Any, incoming: Tensor, logits: Tensor, *rest: Any) -> Gradients:
    labels, class_weights, saved, grad_loss, *options, backend = rest
    reduction, ignore_index, shift, _smoothing, z_loss = options
    if class_weights is not None or z_loss != 0:
        raise NotImplementedError(
            "pto: cross_entropy has no second derivative with class_weights or z_loss"
        )
    x, vector = widened(logits), widened(incoming)
    count = None if reduction == "mean" else labels.new_ones(1, dtype=torch.int64)
    (product,) = apply(_library.CE_HVP, (x, vector, labels, count, ignore_index, shift), backend)
    slope = None
    if ctx.needs_input_grad[4]:
        unit = (x, labels, None, saved, torch.ones_like(grad_loss), *options)
        terms = apply(_library.CROSS_ENTROPY_BACKWARD, unit, backend)[0] * vector
        slope = terms.sum(-1) if reduction == "none" else terms.sum()
    del x, vector  # Each may be a copy of twice the logits' size.
    return (product * grad_loss.unsqueeze(-1)).to(logits.dtype), None, None, None, slope


def _stacked(matrices: Tensor) -> Tensor:
    """A batch of matrices, or a single one, as one matrix of all their rows."""
    return matrices.reshape(math.prod(matrices.shape[:-1]), matrices.shape[-1])


@rule(_library.MATMUL)
def matmul(
    ctx: Any, grad: Tensor, a: Tensor, b: Tensor, bias: Any, activation: str, *rest: Any
) -> Gradients:
    tf32, backend = rest
    # TF32 holds any 16-bit float exactly, and has the range of float32.
    tf32 = tf32 or a.dtype.itemsize == 2

    def product(left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
        dtype = torch.promote_types(left.dtype, right.dtype)
        arguments = (left.to(dtype), right.to(dtype), addend, "none", tf32 and dtype.itemsize == 4)
        return apply(_library.MATMUL, arguments, backend)[0]

    def gradient(factor: Tensor, left: Tensor, right: Tensor) -> Tensor:
        if grad.ndim == 3 and (factor.ndim == 2 or factor.shape[0] != grad.shape[0]):
            # The batch shares this factor. As part of the depth, it is summed before any rounding.
            left, right = _stacked(left.mT).mT, _stacked(right)
        return product(left, right).reshape(factor.shape).to(factor.dtype)

    def before_activation() -> Tensor:
        addend = None if bias is None else widened(bias)
        if a.dtype.itemsize == 2 and not torch.is_grad_enabled():  # Quicker, but has no gradient.
            return apply(_library.WIDENING_MATMUL, (a, b, addend, "none"), backend)[0]
        return product(widened(a), b, addend)

    if activation != "none":
        grad = times_slope(activation, grad, before_activation())
    # bfloat16 has the range of float32, so nothing is lost for want of a later scale.
    factor = grad.to(a.dtype) if a.dtype == torch.bfloat16 else grad
    needed = ctx.needs_input_grad
    return (
        gradient(a, factor, b.mT) if needed[0] else None,
        gradient(b, a.mT, factor) if needed[1] else None,
        grad.sum_to_size(bias.shape).to(bias.dtype) if needed[2] else None,
    )
