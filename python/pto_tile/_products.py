"""Matrix products."""

from typing import Literal

from pto_tile import _library
from pto_tile._arrays import Array
from pto_tile._calls import call


def matmul(
    a: Array,
    b: Array,
    bias: Array | None = None,
    *,
    activation: Literal["none", "relu", "gelu", "gelu_tanh", "silu"] = "none",
    tf32: bool = False,
    widen: bool = False,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`activation(a @ b + bias)`, for [M, K] times [K, N]. Each may have a batch axis in front.

    int8 factors give int32, and with `widen` 16-bit floats give float32. `bias` is [N], of the
    result's dtype. `tf32` lets a GPU round float32 factors to TF32.
    """
    size = getattr(getattr(a, "dtype", None), "itemsize", None)
    if size == 1 or (size == 2 and widen):
        return call(_library.WIDENING_MATMUL, (a, b, bias, activation), backend, out)
    return call(_library.MATMUL, (a, b, bias, activation, tf32), backend, out)
