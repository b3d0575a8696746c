"""Functions of each row, or of each element. All have gradients in PyTorch."""

from typing import Any

from pto_tile._arrays import Array, empty, empty_like
from pto_tile._operator import Operator


def _gradient_for(x: Any, parameter: Any) -> Any:
    return empty(x, (0,) if parameter is None else parameter.shape)


def _weight_gradient(x: Any, weight: Any, *_: object) -> Any:
    return _gradient_for(x, weight)


def _bias_gradient(x: Any, _weight: Any, bias: Any, *_: object) -> Any:
    return _gradient_for(x, bias)


SOFTMAX = Operator("softmax", "Tensor x", empty_like)
SOFTMAX_BACKWARD = Operator("softmax_backward", "Tensor out, Tensor grad_out", empty_like)
LOG_SOFTMAX = Operator("log_softmax", "Tensor x", empty_like)
LOG_SOFTMAX_BACKWARD = Operator("log_softmax_backward", "Tensor out, Tensor grad_out", empty_like)
RMS_NORM = Operator("rms_norm", "Tensor x, Tensor? weight, float eps", empty_like)
RMS_NORM_BACKWARD = Operator(
    "rms_norm_backward",
    "Tensor x, Tensor? weight, Tensor grad_out, float eps",
    empty_like,
    _weight_gradient,
)
ADD_RMS_NORM = Operator(
    "add_rms_norm", "Tensor x, Tensor residual, Tensor? weight, float eps", empty_like, empty_like
)
ADD_RMS_NORM_BACKWARD = Operator(
    "add_rms_norm_backward",
    "Tensor sum, Tensor? weight, Tensor grad_out, Tensor grad_sum, float eps",
    empty_like,
    _weight_gradient,
)
LAYER_NORM = Operator("layer_norm", "Tensor x, Tensor? weight, Tensor? bias, float eps", empty_like)
LAYER_NORM_BACKWARD = Operator(
    "layer_norm_backward",
    "Tensor x, Tensor? weight, Tensor? bias, Tensor grad_out, float eps",
    empty_like,
    _weight_gradient,
    _bias_gradient,
)
SWIGLU = Operator("swiglu", "Tensor gate, Tensor up", empty_like)
SWIGLU_BACKWARD = Operator(
    "swiglu_backward", "Tensor gate, Tensor up, Tensor grad_out", empty_like, empty_like
)
GEGLU = Operator("geglu", "Tensor gate, Tensor up, bool tanh_approximation", empty_like)
GEGLU_BACKWARD = Operator(
    "geglu_backward",
    "Tensor gate, Tensor up, Tensor grad_out, bool tanh_approximation",
    empty_like,
    empty_like,
)
_ROTATION = "Tensor cos, Tensor sin, Tensor? positions, bool interleaved"
ROPE = Operator("rope", f"Tensor x, {_ROTATION}", empty_like)
ROPE_BACKWARD = Operator("rope_backward", f"Tensor grad_out, {_ROTATION}", empty_like)


def softmax(x: Array, *, out: Array | None = None, backend: str = "auto") -> Array:
    """The softmax over the last dimension."""
    return SOFTMAX((x,), backend, out)


def log_softmax(x: Array, *, out: Array | None = None, backend: str = "auto") -> Array:
    """The logarithm of the softmax over the last dimension."""
    return LOG_SOFTMAX((x,), backend, out)


def rms_norm(
    x: Array,
    weight: Array | None = None,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`x / sqrt(mean(x * x) + eps) * weight`, over the last dimension."""
    return RMS_NORM((x, weight, eps), backend, out)


def add_rms_norm(
    x: Array,
    residual: Array,
    weight: Array | None = None,
    *,
    eps: float = 1e-5,
    out: tuple[Array, Array] | None = None,
    backend: str = "auto",
) -> tuple[Array, Array]:
    """`rms_norm(x + residual, weight)` and `x + residual`. `out=(x, residual)` works in place."""
    if out is not None and not (isinstance(out, tuple) and len(out) == 2):
        raise TypeError("pto: add_rms_norm: out must be a tuple of two arrays")
    normalised, total = ADD_RMS_NORM.results((x, residual, weight, eps), backend, out or ())
    return normalised, total


def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias`, over the last dimension."""
    return LAYER_NORM((x, weight, bias, eps), backend, out)


def swiglu(gate: Array, up: Array, *, out: Array | None = None, backend: str = "auto") -> Array:
    """`silu(gate) * up`."""
    return SWIGLU((gate, up), backend, out)


def geglu(
    gate: Array,
    up: Array,
    *,
    tanh_approximation: bool = False,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`gelu(gate) * up`."""
    return GEGLU((gate, up, tanh_approximation), backend, out)


def rope(
    x: Array,
    cos: Array,
    sin: Array,
    *,
    positions: Array | None = None,
    interleaved: bool = False,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """Rotary position embedding of `x`, which is [B, T, H, D] or [T, H, D].

    The tables are [positions, D / 2], in float32 if `x` has 16 bits. Token t takes their row t, or
    the one that `positions` names. Pair k is the elements k and k + D / 2 or, if `interleaved`,
    2k and 2k + 1.
    """
    return ROPE((x, cos, sin, positions, interleaved), backend, out)
