"""Argument checks for the forms of the losses that use PyTorch's own operations."""

from typing import Any

import torch

FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
INDICES = (torch.int64, torch.int32)


def require(function: str, name: str, tensor: Any, dtypes: tuple[torch.dtype, ...]) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(
            f"pto: {function}: {name} must be a torch.Tensor, not {type(tensor).__name__}"
        )
    if tensor.dtype not in dtypes:
        wanted = " or ".join([str(dtype) for dtype in dtypes])
        raise TypeError(f"pto: {function}: {name} must have the dtype {wanted}, not {tensor.dtype}")


def same_or_wide(x: torch.Tensor) -> tuple[torch.dtype, ...]:
    """The dtypes that a weight or a tangent may have beside `x`."""
    return (x.dtype, torch.float32) if x.dtype.itemsize == 2 else (x.dtype,)


def require_operands(function: str, logits: Any, labels: Any, **like_logits: Any) -> None:
    require(function, "logits", logits, FLOATS)
    if logits.ndim not in (2, 3):
        raise ValueError(
            f"pto: {function}: logits must be [N, V] or [B, T, V], not {list(logits.shape)}"
        )
    dtypes = same_or_wide(logits)
    for name, tensor in {**like_logits, "labels": labels}.items():
        require(function, name, tensor, INDICES if name == "labels" else dtypes)
        dtypes = (tensor.dtype,)  # The result must have the dtype of the tangent before it.
        shape = logits.shape[:-1] if name == "labels" else logits.shape
        if tensor.shape != shape:
            raise ValueError(
                f"pto: {function}: {name} must have the shape {list(shape)}, "
                f"not {list(tensor.shape)}"
            )
        if tensor.device != logits.device:
            raise ValueError(
                f"pto: {function}: {name} is on {tensor.device}, but logits is on {logits.device}"
            )


def aligned_labels(labels: torch.Tensor, ignore_index: int, shift: bool) -> torch.Tensor:
    """The int64 label of each position."""
    if not shift:
        return labels.long()
    following = torch.full_like(labels, ignore_index, dtype=torch.int64)
    following[..., :-1] = labels[..., 1:]
    return following


def require_reduction(function: str, reduction: object) -> None:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(
            f"pto: {function}: reduction must be one of 'none', 'mean', 'sum', not {reduction!r}"
        )


def mean_divisor(labels: torch.Tensor, ignore_index: int, class_weights: Any) -> torch.Tensor:
    weights = labels != ignore_index
    if class_weights is not None:
        weights = weights * class_weights[labels.clamp(0, len(class_weights) - 1)]
    return weights.sum()
