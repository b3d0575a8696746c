"""Formulas in PyTorch compute in 32 bits or more, as the kernels do, and round only a result."""

import torch
from torch import Tensor


def wide_dtype(tensor: Tensor) -> torch.dtype:
    return torch.promote_types(tensor.dtype, torch.float32)


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(wide_dtype(tensor))
