"""Matrix products."""

from typing import Literal

from pto_tile import _library
from pto_tile._arrays import Array, dtype_name, dtype_of
from pto_tile._calls import call

Activation = Literal["none", "relu", "gelu", "gelu_tanh", "silu"]
_SCALED_RESULTS = ("float32", "float16", "bfloat16")


def _addend(function: str, out: Array | None) -> Array:
    if out is None:
        raise ValueError(f"pto: {function}: accumulate adds to out, which is None")
    return out


def matmul(
    a: Array,
    b: Array,
    bias: Array | None = None,
    *,
    activation: Activation = "none",
    tf32: bool = False,
    widen: bool = False,
    accumulate: bool = False,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`activation(a @ b + bias)`, for [M, K] times [K, N]. Each may have a batch axis in front.

    int8 factors give int32, and with `widen` 16-bit floats give float32. `bias` is [N], of the
    result's dtype. `tf32` lets a GPU round float32 factors to TF32.

    `accumulate` adds the result to `out` before the one rounding. The dtype of
    `out` then says whether the product widens.
    """
    size = getattr(dtype_of(a), "itemsize", None)
    if size == 1 and dtype_name(a).startswith("float8"):
        raise TypeError(f"pto: matmul: a has the dtype {dtype_name(a)}; use scaled_matmul")
    if accumulate:
        arguments = (a, b, bias, _addend("matmul", out), activation, tf32)
        return call(_library.ACCUMULATING_MATMUL, arguments, backend, out)
    if size == 1 or (size == 2 and widen):
        return call(_library.WIDENING_MATMUL, (a, b, bias, activation), backend, out)
    return call(_library.MATMUL, (a, b, bias, activation, tf32), backend, out)


def scaled_matmul(
    a: Array,
    b: Array,
    a_scales: Array,
    b_scales: Array,
    bias: Array | None = None,
    *,
    activation: Activation = "none",
    dtype: Literal["float32", "float16", "bfloat16"] | None = None,
    accumulate: bool = False,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`matmul` of FP8 matrices, each element of which stands for itself times a float32 scale.

    Along each axis a factor's scales have one entry, or one for every 128 elements. Along M or N
    they may also have one for each element. The result has the `dtype` named, or else that of
    `out`, or else float32.
    """
    name = dtype or ("float32" if out is None else dtype_name(out))
    if name not in _SCALED_RESULTS:
        raise TypeError(
            f"pto: scaled_matmul: the result's dtype must be one of {_SCALED_RESULTS}, not {name!r}"
        )
    addend = _addend("scaled_matmul", out) if accumulate else None
    arguments = (a, b, a_scales, b_scales, bias, addend, activation, name)
    return call(_library.SCALED_MATMUL, arguments, backend, out)
