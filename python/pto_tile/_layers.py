"""Functions of each row, or of each element. All have derivatives in PyTorch."""

from typing import Any

from pto_tile import _library
from pto_tile._arrays import Array, require_array
from pto_tile._calls import call, results_of
from pto_tile._operator import Operator


def _along(operator: Operator, x: Any, dim: int, out: Any, backend: str) -> Any:
    if dim == -1:
        return call(operator, (x,), backend, out)
    require_array(operator.title, "x", x)
    if not isinstance(dim, int) or not -x.ndim <= dim < x.ndim:
        raise ValueError(f"pto: {operator.title}: dim is {dim!r}, but x has {x.ndim} dimensions")
    turned = None if out is None else out.swapaxes(dim, -1)
    result = call(operator, (x.swapaxes(dim, -1),), backend, turned)
    return result.swapaxes(dim, -1) if out is None else out


def softmax(x: Array, dim: int = -1, *, out: Array | None = None, backend: str = "auto") -> Array:
    """The softmax over one dimension. The last is the fastest."""
    return _along(_library.SOFTMAX, x, dim, out, backend)


def log_softmax(
    x: Array, dim: int = -1, *, out: Array | None = None, backend: str = "auto"
) -> Array:
    """The logarithm of the softmax."""
    return _along(_library.LOG_SOFTMAX, x, dim, out, backend)


def rms_norm(
    x: Array,
    weight: Array | None = None,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`x / sqrt(mean(x * x) + eps) * weight`, over the last dimension."""
    return call(_library.RMS_NORM, (x, weight, eps), backend, out)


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
    arguments = (x, residual, weight, eps)
    normalised, total = results_of(_library.ADD_RMS_NORM, arguments, backend, out or ())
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
    return call(_library.LAYER_NORM, (x, weight, bias, eps), backend, out)


def swiglu(gate: Array, up: Array, *, out: Array | None = None, backend: str = "auto") -> Array:
    """`silu(gate) * up`."""
    return call(_library.SWIGLU, (gate, up), backend, out)


def geglu(
    gate: Array,
    up: Array,
    *,
    tanh_approximation: bool = False,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`gelu(gate) * up`."""
    return call(_library.GEGLU, (gate, up, tanh_approximation), backend, out)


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
    return call(_library.ROPE, (x, cos, sin, positions, interleaved), backend, out)
