"""Triton peers of examples/gallery/selection.hpp."""

import triton
import triton.language as tl
from torch import Tensor
from triton_gallery_tuning import tuned


@tuned("block", (2048, 8), (8192, 16), (16384, 32))
@triton.jit
def top_1_kernel(
    x: tl.tensor, values: tl.tensor, tokens: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    row = tl.program_id(0)
    best = tl.full([block], -float("inf"), tl.float32)
    places = tl.zeros([block], tl.int32)
    for start in range(0, width, block):
        cols = start + tl.arange(0, block)
        v = tl.load(x + row * width + cols, cols < width, -float("inf"))
        places = tl.where(v > best, cols, places)
        best = tl.maximum(best, v)
    top = tl.max(best)
    tl.store(values + row, top)
    tl.store(tokens + row, tl.min(tl.where(best == top, places, width)))


def top_1(x: Tensor, values: Tensor, tokens: Tensor) -> None:
    top_1_kernel[(len(x),)](x, values, tokens, x.shape[1])


@tuned("block", (4, 1), (16, 4), (32, 4))
@triton.jit
def route_kernel(
    logits: tl.tensor,
    weights: tl.tensor,
    experts: tl.tensor,
    count: tl.tensor,
    width: tl.constexpr,
    chosen: tl.constexpr,
    block: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * block + tl.arange(0, block)[:, None]
    cols = tl.arange(0, width)[None, :]
    ranks = tl.arange(0, chosen)[None, :]
    x = tl.load(logits + rows * width + cols, rows < count, 0.0)
    e = tl.exp(x - tl.max(x, 1, keep_dims=True))
    p = e / tl.sum(e, 1, keep_dims=True)
    tops = tl.zeros([block, chosen], tl.float32)
    places = tl.zeros([block, chosen], tl.int32)
    for rank in tl.static_range(chosen):
        top = tl.max(p, 1, keep_dims=True)
        place = tl.min(tl.where(p == top, cols, width), 1, keep_dims=True)
        tops = tl.where(ranks == rank, top, tops)
        places = tl.where(ranks == rank, place, places)
        p = tl.where(cols == place, -1.0, p)
    tl.store(weights + rows * chosen + ranks, tops / tl.sum(tops, 1, keep_dims=True), rows < count)
    tl.store(experts + rows * chosen + ranks, places, rows < count)


def route(logits: Tensor, weights: Tensor, experts: Tensor) -> None:
    count, width = logits.shape
    route_kernel[lambda meta: (triton.cdiv(count, meta["block"]),)](
        logits, weights, experts, count, width, weights.shape[1]
    )


@tuned("tall wide", (16, 128, 4), (32, 64, 4), (16, 256, 8))
@triton.jit
def middle_argmax_kernel(
    x: tl.tensor,
    out: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    tall: tl.constexpr,
    wide: tl.constexpr,
) -> None:
    batch = tl.program_id(1)
    cols = tl.program_id(0) * wide + tl.arange(0, wide)[None, :]
    best = tl.full([tall, wide], -float("inf"), tl.float32)
    places = tl.zeros([tall, wide], tl.int32)
    for start in range(0, height, tall):
        rows = start + tl.arange(0, tall)[:, None]
        inside = (rows < height) & (cols < width)
        v = tl.load(x + (batch * height + rows) * width + cols, inside, -float("inf"))
        places = tl.where(v > best, rows, places)
        best = tl.maximum(best, v)
    is_top = best == tl.max(best, 0, keep_dims=True)
    first = tl.min(tl.where(is_top, places, height), 0, keep_dims=True)
    tl.store(out + batch * width + cols, first, cols < width)


def middle_argmax(x: Tensor, out: Tensor) -> None:
    batch, height, width = x.shape
    middle_argmax_kernel[lambda meta: (triton.cdiv(width, meta["wide"]), batch)](
        x, out, height, width
    )
