"""Attention."""

import random
from collections.abc import Sequence
from typing import Any, Literal, cast

from pto_tile import _library
from pto_tile._arrays import Array, library_of
from pto_tile._calls import call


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
    window: tuple[int, int] | None = None,
    softcap: float | None = None,
    mask: Array | None = None,
    dropout: float = 0.0,
    seed: int | None = None,
    tf32: bool = False,
    out: Array | None = None,
    backend: str = "auto",
) -> Array:
    """`softmax(q @ k.mT * scale + bias) @ v`. No derivative up to the second stores the scores.

    Args:
        q: [B, H, Sq, D]. `k` and `v` are [B, G, Sk, D], where G divides H.
        scale: Defaults to 1 / sqrt(D).
        bias: Broadcasts to [B, H, Sq, Sk].
        query_lengths: int32 [B], as `key_lengths` is. A query that sees no key gets zeros.
        window: How many keys a query sees before and after its own place; -1 is no limit.
        softcap: Makes each scaled score `softcap * tanh(score / softcap)`, before the bias.
        mask: Boolean, and broadcasts as the bias does. A key is seen where it is true.
        dropout: The chance that a weight is dropped.
        seed: Decides which are. Without it, one is drawn from PyTorch's generator, or Python's.
        tf32: Lets a GPU round float32 factors to TF32.
    """
    if window is None and softcap is None and mask is None and dropout == 0 and tf32 is False:
        arguments = (q, k, v, bias, query_lengths, key_lengths, causal, scale)
        return call(_library.ATTENTION, arguments, backend, out)
    if window is None:
        window = (-1, -1)
    if not isinstance(window, Sequence) or len(window) != 2:
        raise TypeError(f"pto: attention: window must be a pair (left, right), not {window!r}")
    drawn = None
    if seed is None and dropout != 0:
        # On its device, a checkpoint draws the same again, and a replayed graph another.
        if torch := library_of(q, "torch", "Tensor"):
            drawn = torch.randint(2**62, (1,), device=cast(Any, q).device)
        else:
            seed = random.getrandbits(63)
    tensors = (q, k, v, bias, mask, query_lengths, key_lengths, drawn)
    options = (causal, scale, *window, softcap, dropout, 0 if seed is None else seed, tf32)
    return call(_library.FLASH_ATTENTION, (*tensors, *options), backend, out)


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
