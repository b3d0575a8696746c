"""The slopes of a product's activations, in operations that PyTorch can differentiate again."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

# Below this every slope is zero even in float64, and powers of the argument could overflow.
FLAT_BELOW = -800


def _gelu(x: Tensor) -> Tensor:
    return 0.5 * torch.erfc(x * -math.sqrt(0.5)) + x * (-0.5 * x * x).exp() / math.sqrt(math.tau)


def _gelu_tanh(x: Tensor) -> Tensor:
    linear, square = math.sqrt(8 / math.pi) * x, 0.044715 * x * x
    gate = (linear * (1 + square)).sigmoid()
    return gate * (1 + (1 - gate) * linear * (1 + 3 * square))


def _silu(x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return gate * (1 + (1 - gate) * x)


# Nothing in these cancels for a negative argument, nor in their derivatives.
LOWER_SLOPES: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
    "silu": _silu,
}


def times_slope(activation: str, grad: Tensor, x: Tensor) -> Tensor:
    """`x` has 32 bits or more. So has the result, unless the dtype of `grad` holds it exactly."""
    if activation == "relu":
        return torch.ops.aten.threshold_backward(grad.to(x.dtype), x, 0).to(grad.dtype)
    # The slopes at x and -x add up to 1.
    is_upper = x > 0
    lower = LOWER_SLOPES[activation](torch.where(is_upper, -x, x).clamp(min=FLAT_BELOW))
    return grad * torch.where(is_upper, 1 - lower, lower)
