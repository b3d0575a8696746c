"""`linear_cross_entropy`: its operators, their rules, and the checks of its arguments."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pto_tile import _formulas, _head_kernels
from pto_tile._checks import (
    FLOATS,
    INDICES,
    mean_divisor,
    require,
    require_reduction,
    same_or_wide,
)
from pto_tile._family import Family
from pto_tile._family_rules import FamilyRules
from pto_tile._head import Layer, Options
from pto_tile._operator import Operator
from pto_tile._precision import autocast_dtype, widened
from pto_tile._results import empty, empty_of
from pto_tile._rules import apply

NAME = "linear_cross_entropy"
# Gradients of larger hidden states are not kept from the forward pass, so memory stays bounded.
FORESEEN_BYTES = 2**29


def _per_row(dtype: str | None, wanted: str) -> Any:
    def allocate(hidden: Tensor, *rest: Any) -> Any:
        shape = hidden.shape[:-1] if getattr(Options(*rest[4:]), wanted) else (0,)
        return empty_of(dtype, hidden, shape) if dtype else empty(hidden, shape, wide=True)

    return allocate


def _foreseen(position: int, *arguments: Any) -> Any:
    """The weight's and the bias's stay wide, as they were summed."""
    shape = arguments[position].shape if arguments[-1] >> position & 1 else (0,)
    return empty(arguments[0], shape, wide=position > 0)


OPERATOR = Operator(
    f"_{NAME}",
    "Tensor hidden, Tensor weight, Tensor? bias, Tensor labels, Tensor? class_weights, "
    "bool is_summed, bool shift, int ignore_index, float label_smoothing, float z_loss, "
    "float? softcap, bool return_z_loss, bool return_predicted, bool tf32, int foreseen",
    lambda hidden, *rest: empty(hidden, () if rest[4] else hidden.shape[:-1], wide=True),
    _per_row(None, "return_z_loss"),
    _per_row("int64", "return_predicted"),
    *(partial(_foreseen, position) for position in range(3)),
    kernel=_head_kernels.linear_cross_entropy,
    title=NAME,
)
FAMILY = Family(
    OPERATOR,
    inputs=3,
    results=["loss"],
    saved=[f"foreseen_{name}" for name in Layer._fields],
    kernels=_head_kernels,
)


def _formula(
    hidden: Tensor, weight: Tensor, bias: Any, labels: Tensor, class_weights: Any, *rest: Any
) -> tuple[Tensor, ...]:
    options = Options(*rest)
    logits = widened(hidden) @ widened(weight.to(hidden.dtype)).T
    losses, parts, predicted, _ = _formulas.cross_entropy(
        logits if bias is None else logits + bias,
        *(labels, class_weights, "none", options.ignore_index, options.shift),
        *(options.label_smoothing, options.z_loss, options.softcap),
    )
    unforeseen = (losses.new_zeros(0) for _ in range(3))
    return losses.sum() if options.is_summed else losses, parts, predicted, *unforeseen


def register() -> None:
    FamilyRules(FAMILY, _formula)


def _check(hidden: Any, weight: Any, bias: Any, labels: Any) -> None:
    require(NAME, "hidden", hidden, FLOATS)
    parameters = same_or_wide(hidden)
    require(NAME, "weight", weight, parameters)
    require(NAME, "labels", labels, INDICES)
    if bias is not None:
        require(NAME, "bias", bias, parameters)
    shapes = {"hidden": hidden, "weight": weight, "labels": labels, "bias": bias}
    fits = hidden.ndim in (2, 3) and weight.ndim == 2 and hidden.shape[-1] == weight.shape[1]
    if (
        not fits
        or labels.shape != hidden.shape[:-1]
        or (bias is not None and bias.shape != weight.shape[:1])
    ):
        given = ", ".join(
            f"{name} is {list(x.shape)}" for name, x in shapes.items() if x is not None
        )
        raise ValueError(
            f"pto: {NAME}: hidden must be [N, D] or [B, T, D], weight [V, D], bias [V], and "
            f"labels like hidden without its last axis, but {given}"
        )


def linear_cross_entropy(
    hidden: Any,
    weight: Any,
    labels: Any,
    bias: Any,
    class_weights: Any,
    reduction: str,
    shift: bool,
    options: tuple[int, float, float, float | None, bool, bool, bool],
    backend: str,
) -> tuple[Any, ...]:
    """The loss, its z-loss and the predictions. `options` run from `ignore_index` to `tf32`."""
    if isinstance(hidden, Tensor) and (dtype := autocast_dtype(hidden)):
        hidden = hidden.to(dtype)
    _check(hidden, weight, bias, labels)
    require_reduction(NAME, reduction)
    tensors = (hidden.contiguous() if hidden.ndim == 3 else hidden, weight, bias, labels)
    is_summed, foreseen = reduction != "none", 0
    if is_summed and hidden.numel() * hidden.itemsize <= FORESEEN_BYTES and torch.is_grad_enabled():
        foreseen = sum(1 << k for k, x in enumerate(tensors) if x is not None and x.requires_grad)
    chosen = Options(is_summed, shift, *options, foreseen)
    loss, parts, predicted, *_ = apply(OPERATOR, (*tensors, class_weights, *chosen), backend)
    if not is_summed:
        return loss, parts, predicted
    part = parts.sum() if chosen.return_z_loss else None
    if reduction == "sum":
        return loss, part, predicted
    divisor = mean_divisor(labels[..., 1:] if shift else labels, chosen.ignore_index, class_weights)
    # The mean of nothing is NaN, but its gradient is zero.
    mean = (loss / divisor.where(divisor != 0, 1)).where(divisor != 0, torch.nan)
    return mean, part if part is None else part / divisor, predicted
