"""Formulas in PyTorch compute in 32 bits or more, as the kernels do, and round only a result."""

import torch
from torch import Tensor


def wide_dtype(tensor: Tensor) -> torch.dtype:
    return torch.promote_types(tensor.dtype, torch.float32)


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(wide_dtype(tensor))


def autocast_dtype(x: Tensor) -> torch.dtype | None:
    """What autocast would narrow `x` to for a product, if it is on."""
    device = x.device.type
    is_cast = x.is_floating_point() and x.dtype != torch.float64 and device in ("cpu", "cuda")
    return (
        torch.get_autocast_dtype(device) if is_cast and torch.is_autocast_enabled(device) else None
    )
