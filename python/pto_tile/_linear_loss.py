"""`linear_cross_entropy`: its operators, their rules, and the checks of its arguments."""

from typing import Any

import torch
from torch import Tensor

from pto_tile import _formulas, _head, _native
from pto_tile._checks import (
    FLOATS,
    INDICES,
    aligned_labels,
    mean_divisor,
    require,
    require_reduction,
)
from pto_tile._family import Family
from pto_tile._family_rules import FamilyRules
from pto_tile._operator import Operator
from pto_tile._precision import autocast_dtype, widened
from pto_tile._results import empty
from pto_tile._rules import apply

NAME = "linear_cross_entropy"
OPERATOR = Operator(
    f"_{NAME}",
    "Tensor hidden, Tensor weight, Tensor? bias, Tensor labels, Tensor? class_weights, "
    "int ignore_index, float label_smoothing, float z_loss, bool tf32",
    lambda hidden, *_: empty(hidden, hidden.shape[:1], wide=True),
    lambda hidden, *_: empty(hidden, (hidden.shape[0], _native.CROSS_ENTROPY_SAVED), wide=True),
    kernel=_head.linear_cross_entropy,
    title=NAME,
)
FAMILY = Family(OPERATOR, inputs=3, results=["losses"], saved=["saved"], kernels=_head)


def _formula(
    hidden: Tensor, weight: Tensor, bias: Any, labels: Tensor, *rest: Any
) -> tuple[Tensor, Tensor]:
    class_weights, ignore_index, smoothing, z_loss, _tf32 = rest
    logits = widened(hidden) @ widened(weight.to(hidden.dtype)).T
    logits = logits if bias is None else logits + bias
    options = ("none", ignore_index, False, smoothing, z_loss, False)
    return _formulas.cross_entropy(logits, labels, class_weights, *options)


def register() -> None:
    FamilyRules(FAMILY, _formula)


def _check(hidden: Any, weight: Any, bias: Any, labels: Any) -> None:
    require(NAME, "hidden", hidden, FLOATS)
    # float32 weights go with 16-bit hidden states.
    parameters = (hidden.dtype, torch.float32) if hidden.dtype.itemsize == 2 else (hidden.dtype,)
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
    options: tuple[int, float, float, bool],
    backend: str,
) -> Tensor:
    if isinstance(hidden, Tensor) and (dtype := autocast_dtype(hidden)):
        hidden = hidden.to(dtype)
    _check(hidden, weight, bias, labels)
    require_reduction(NAME, reduction)
    aligned = aligned_labels(labels, options[0], shift)
    rows = hidden.reshape(aligned.numel(), hidden.shape[-1])
    tensors = (rows, weight, bias, aligned.reshape(-1), class_weights)
    losses = apply(OPERATOR, (*tensors, *options), backend)[0]
    if reduction == "none":
        return losses.view(labels.shape)
    total = losses.sum()
    return total if reduction == "sum" else total / mean_divisor(aligned, options[0], class_weights)
