"""Matrix products and attention."""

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


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: Literal["none", "top_left", "bottom_right"] = "none",
    scale: float | None = None,
    bias: Array | None = None,
    query_lengths: Array | None = None,
    key_lengths: Array | None = None,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`softmax(q @ k.mT * scale + bias) @ v`, without storing the scores. It has no gradient.

    `q` is [B, H, Sq, D], and `k` and `v` are [B, G, Sk, D], where G divides H. `scale` defaults to
    1 / sqrt(D). The lengths are int32 [B]. A query that sees no key gets zeros.
    """
    return call(
        _library.ATTENTION, (q, k, v, bias, query_lengths, key_lengths, causal, scale), backend, out
    )


def paged_attention(
    query: Array,
    keys: Array,
    values: Array,
    page_table: Array,
    lengths: Array,
    *,
    scale: float | None = None,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """Attention of one new token of each sequence, [B, H, D]. It has no gradient.

    `keys` and `values` are [pages, page size, G, D]. Sequence b has `lengths[b]` tokens, in the
    pages that `page_table[b]` lists. Those two are int32.
    """
    return call(
        _library.PAGED_ATTENTION, (query, keys, values, page_table, lengths, scale), backend, out
    )
