"""Attention in plain PyTorch, which stores its scores. Derivatives past the second need it."""

import math

import torch
from torch import Tensor

from pto_tile import _library
from pto_tile._precision import widened
from pto_tile._rules import apply

LARGEST_HEAD = 256


def _kept(scores: Tensor, seed_offset: Tensor | None, dropout: float, seed: int) -> Tensor:
    """The kernel shows which weights it keeps, when its values are one-hot."""
    batch, heads, queries, keys = scores.shape
    places = torch.arange(keys, device=scores.device)
    pieces = [scores.new_zeros(batch, heads, queries, 0, dtype=torch.bool)]
    for first in range(0, keys, LARGEST_HEAD):
        v = (
            (places[:, None] == places[first : first + LARGEST_HEAD])
            .float()
            .expand(batch, 1, -1, -1)
        )
        q = v.new_zeros(()).expand(batch, heads, queries, v.shape[-1])
        tensors = (q, v, v, None, None, None, None, seed_offset)
        options = ("none", 1.0, -1, -1, None, dropout, seed, False)
        pieces.append(apply(_library.FLASH_ATTENTION, (*tensors, *options), "auto")[0] > 0)
    return torch.cat(pieces, -1)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    query_lengths: Tensor | None,
    key_lengths: Tensor | None,
    seed_offset: Tensor | None,
    causal: str,
    scale: float | None,
    left: int,
    right: int,
    softcap: float | None,
    dropout: float,
    seed: int,
    _tf32: bool,
) -> tuple[Tensor, Tensor]:
    i = torch.arange(q.shape[2], device=q.device)[:, None]
    j = torch.arange(k.shape[2], device=q.device)[None]
    queries = q.shape[2] if query_lengths is None else query_lengths[:, None, None, None]
    keys = k.shape[2] if key_lengths is None else key_lengths[:, None, None, None]
    past = j - i - (keys - queries if causal == "bottom_right" else 0)
    is_seen = (i < queries) & (j < keys)
    if left >= 0:
        is_seen = is_seen & (past >= -left)
    if right >= 0 or causal != "none":
        is_seen = is_seen & (past <= (right if causal == "none" else 0))
    if mask is not None:
        is_seen = is_seen & mask

    sharing = q.shape[1] // max(k.shape[1], 1)
    k, v = (widened(x).where((j < keys).mT, 0).repeat_interleave(sharing, 1) for x in (k, v))
    scores = widened(q).where(i < queries, 0) @ k.mT
    scores = scores * (q.shape[3] ** -0.5 if scale is None else scale)
    if softcap is not None:
        scores = (scores / softcap).tanh() * softcap
    if bias is not None:
        is_seen = is_seen & (bias != -math.inf)
        scores = scores + bias.where(is_seen, 0)

    # PyTorch's own softmax has a tangent that reverse mode cannot follow.
    is_blank = ~is_seen.any(-1, keepdim=True)
    scores = scores.where(is_seen, -math.inf)
    top = scores.detach().logsumexp(-1, keepdim=True).where(~is_blank, 0)
    weights = (scores - top).exp()
    total = weights.sum(-1, keepdim=True).where(~is_blank, 1)
    weights = weights / total
    if dropout > 0:
        weights = (
            weights
            * _kept(scores, seed_offset, dropout, seed)
            * (1 / (1 - dropout) if dropout < 1 else 0)
        )
    log_sum_exp = (top + total.log()).where(~is_blank, -math.inf)
    return (weights @ v).to(q.dtype), log_sum_exp.squeeze(-1)
