"""The derivative of each operator that has one. An operator's last input is its backend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pto_tile import _layers, _losses, _products
from pto_tile._operator import Operator, is_watched

Needed = tuple[bool, ...]
Gradients = tuple[Tensor | None, ...]


@dataclass(frozen=True)
class Rule:
    """`formula` gives the gradients of the leading inputs; the rest must need none.

    It takes which inputs need one, the incoming gradients, the tensors that `keep` chose from the
    inputs and outputs, and then the inputs that are not tensors.
    """

    operator: Operator
    keep: Callable[[tuple[Any, ...], Any], tuple[Tensor | None, ...]]
    formula: Callable[..., Gradients]

    def save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        tensors = self.operator.parameters.count("Tensor")
        ctx.save_for_backward(*self.keep(inputs[:tensors], output))
        ctx.options = inputs[tensors:]
        if self.operator is _losses.CROSS_ENTROPY:
            ctx.mark_non_differentiable(output[1])

    def backward(self, ctx: Any, *incoming: Tensor) -> Gradients:
        needed = ctx.needs_input_grad
        found = self.formula(needed, *incoming, *ctx.saved_tensors, *ctx.options)
        if True in needed[len(found) :]:
            parameter = self.operator.parameters.split(", ")[needed.index(True, len(found))]
            raise NotImplementedError(
                f"pto: {self.operator.name} has no gradient for {parameter.split()[1]}"
            )
        return tuple(found[k] if is_needed else None for k, is_needed in enumerate(needed))


RULES: dict[str, Rule] = {}


def rule(
    operator: Operator,
    keep: Callable[[tuple[Any, ...], Any], tuple[Any, ...]] = lambda inputs, _: inputs,
) -> Callable[[Callable[..., Gradients]], None]:
    def register(formula: Callable[..., Gradients]) -> None:
        RULES[operator.name] = Rule(operator, keep, formula)

    return register


@rule(_layers.SOFTMAX, keep=lambda _, out: (out,))
def softmax(_: Needed, grad: Tensor, out: Tensor, backend: str) -> Gradients:
    return (_layers.SOFTMAX_BACKWARD((out, grad), backend),)


@rule(_layers.LOG_SOFTMAX, keep=lambda _, out: (out,))
def log_softmax(_: Needed, grad: Tensor, out: Tensor, backend: str) -> Gradients:
    return (_layers.LOG_SOFTMAX_BACKWARD((out, grad), backend),)


@rule(_layers.RMS_NORM)
def rms_norm(
    _: Needed, grad: Tensor, x: Tensor, weight: Any, eps: float, backend: str
) -> Gradients:
    return tuple(_layers.RMS_NORM_BACKWARD.results((x, weight, grad, eps), backend))


@rule(_layers.ADD_RMS_NORM, keep=lambda inputs, outputs: (outputs[1], inputs[2]))
def add_rms_norm(
    _: Needed, grad: Tensor, grad_sum: Tensor, total: Tensor, weight: Any, eps: float, backend: str
) -> Gradients:
    arguments = (total, weight, grad, grad_sum, eps)
    grad_x, grad_weight = _layers.ADD_RMS_NORM_BACKWARD.results(arguments, backend)
    return grad_x, grad_x, grad_weight


@rule(_layers.LAYER_NORM)
def layer_norm(
    _: Needed, grad: Tensor, x: Tensor, weight: Any, bias: Any, eps: float, backend: str
) -> Gradients:
    return tuple(_layers.LAYER_NORM_BACKWARD.results((x, weight, bias, grad, eps), backend))


@rule(_layers.SWIGLU)
def swiglu(_: Needed, grad: Tensor, gate: Tensor, up: Tensor, backend: str) -> Gradients:
    return tuple(_layers.SWIGLU_BACKWARD.results((gate, up, grad), backend))


@rule(_layers.GEGLU)
def geglu(
    _: Needed, grad: Tensor, gate: Tensor, up: Tensor, uses_tanh: bool, backend: str
) -> Gradients:
    return tuple(_layers.GEGLU_BACKWARD.results((gate, up, grad, uses_tanh), backend))


@rule(_layers.ROPE, keep=lambda inputs, _: inputs[1:])
def rope(_: Needed, grad: Tensor, *rotation: Any) -> Gradients:
    return (_layers.ROPE_BACKWARD((grad, *rotation[:-1]), rotation[-1]),)


@rule(_losses.CE_HVP)
def ce_hvp(needed: Needed, grad: Tensor, logits: Tensor, u: Tensor, *rest: Any) -> Gradients:
    """The result, dotted with `grad`, is the covariance of `grad` and `u` under the softmax."""

    def hessian_times(vector: Tensor) -> Tensor:
        return _losses.CE_HVP((logits, vector.to(u.dtype), *rest[:-1]), rest[-1])

    if not needed[0]:
        return None, hessian_times(grad)
    p = torch.softmax(logits, -1, dtype=torch.promote_types(logits.dtype, torch.float32))
    centred_grad, centred_u = (each - (p * each).sum(-1, keepdim=True) for each in (grad, u))
    return hessian_times(centred_grad * centred_u), hessian_times(grad)


@rule(_losses.CROSS_ENTROPY, keep=lambda inputs, outputs: (*inputs, outputs[1]))
def cross_entropy(
    _: Needed, grad: Tensor, _grad_saved: Tensor, logits: Tensor, *rest: Any
) -> Gradients:
    labels, class_weights, saved, *options, inplace, backend = rest
    arguments = (logits, labels, class_weights, saved, grad, *options)
    out = logits.detach() if inplace and not is_watched(arguments) else None
    return (_losses.CROSS_ENTROPY_BACKWARD(arguments, backend, out),)


@rule(_losses.CROSS_ENTROPY_BACKWARD)
def cross_entropy_backward(needed: Needed, vector: Tensor, logits: Tensor, *rest: Any) -> Gradients:
    labels, class_weights, saved, grad_loss, *options, backend = rest
    reduction, ignore_index, shift, _smoothing, z_loss = options
    if class_weights is not None or z_loss != 0:
        raise NotImplementedError(
            "pto: cross_entropy has no second derivative with class_weights or z_loss"
        )
    count = None if reduction == "mean" else labels.new_ones(1, dtype=torch.int64)
    product = _losses.CE_HVP((logits, vector, labels, count, ignore_index, shift), backend)
    grad_logits = (product * grad_loss.unsqueeze(-1)).to(logits.dtype)
    if not needed[4]:
        return grad_logits, None, None, None, None
    unit = (logits, labels, None, saved, torch.ones_like(grad_loss), *options)
    terms = _losses.CROSS_ENTROPY_BACKWARD(unit, backend) * vector
    slope = terms.sum(-1 if reduction == "none" else None, dtype=grad_loss.dtype)
    return grad_logits, None, None, None, slope


ACTIVATION_SLOPES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda grad, x: torch.ops.aten.threshold_backward(grad, x, 0),
    "gelu": torch.ops.aten.gelu_backward,
    "gelu_tanh": lambda grad, x: torch.ops.aten.gelu_backward(grad, x, approximate="tanh"),
    # PyTorch's own silu_backward has no derivative.
    "silu": lambda grad, x: grad * x.sigmoid() * (1 + x * (-x).sigmoid()),
}


@rule(_products.MATMUL)
def matmul(
    needed: Needed,
    grad: Tensor,
    a: Tensor,
    b: Tensor,
    bias: Any,
    activation: str,
    tf32: bool,
    backend: str,
) -> Gradients:
    def product(left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
        return _products.MATMUL((left, right, addend, "none", tf32), backend)

    if activation != "none":
        grad = ACTIVATION_SLOPES[activation](grad, product(a, b, bias))
    return (
        product(grad, b.mT).sum_to_size(a.shape) if needed[0] else None,
        product(a.mT, grad).sum_to_size(b.shape) if needed[1] else None,
        grad.sum_to_size(bias.shape) if needed[2] else None,
    )
