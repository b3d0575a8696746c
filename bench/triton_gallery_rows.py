"""Triton peers of examples/gallery/rows.hpp."""

import layers
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice
from triton_gallery_tuning import tuned

EPSILON = tl.constexpr(layers.EPSILON)
LONGEST_SEGMENT = 2048


@tuned("", (2,), (4,), (8,))
@triton.jit
def jagged_softmax_kernel(
    x: tl.tensor, offsets: tl.tensor, out: tl.tensor, block: tl.constexpr
) -> None:
    start = tl.load(offsets + tl.program_id(0))
    length = (tl.load(offsets + tl.program_id(0) + 1) - start).to(tl.int32)
    cols = tl.arange(0, block)
    v = tl.load(x + start + cols, cols < length, -float("inf"))
    e = tl.exp(v - tl.max(v))
    tl.store(out + start + cols, e / tl.sum(e), cols < length)


def jagged_softmax(x: Tensor, offsets: Tensor, out: Tensor) -> None:
    jagged_softmax_kernel[(len(offsets) - 1,)](x, offsets, out, LONGEST_SEGMENT)


@tuned("", (2,), (4,), (8,))
@triton.jit
def qk_norm_rope_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    out: tl.tensor,
    heads: tl.constexpr,
    half: tl.constexpr,
) -> None:
    token = tl.program_id(0)
    cols = tl.arange(0, half)[None, :]
    at = (token * heads + tl.arange(0, heads)[:, None]) * 2 * half + cols
    low = tl.load(x + at).to(tl.float32)
    high = tl.load(x + at + half).to(tl.float32)
    scale = tl.rsqrt(tl.sum(low * low + high * high, 1, keep_dims=True) / (2 * half) + EPSILON)
    a = low * scale * tl.load(weight + cols).to(tl.float32)
    b = high * scale * tl.load(weight + half + cols).to(tl.float32)
    c = tl.load(cos + token * half + cols)
    s = tl.load(sin + token * half + cols)
    tl.store(out + at, a * c - b * s)
    tl.store(out + at + half, b * c + a * s)


def qk_norm_rope(x: Tensor, weight: Tensor, cos: Tensor, sin: Tensor, out: Tensor) -> None:
    qk_norm_rope_kernel[(len(x),)](x, weight, cos, sin, out, x.shape[1], cos.shape[1])


@tuned("", (4,), (8,), (16,))
@triton.jit
def quantise_kernel(
    x: tl.tensor, out: tl.tensor, scales: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    row = tl.program_id(0)
    cols = tl.arange(0, block)
    v = tl.load(x + row * width + cols, cols < width, 0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(v)), EPSILON) / 127
    tl.store(out + row * width + cols, libdevice.rint(v / scale).to(tl.int8), cols < width)
    tl.store(scales + row, scale)


def quantise(x: Tensor, out: Tensor, scales: Tensor) -> None:
    height, width = x.shape
    quantise_kernel[(height,)](x, out, scales, width, triton.next_power_of_2(width))


@tuned("block", (1024, 4), (2048, 8), (4096, 8))
@triton.jit
def chunked_rms_norm_kernel(
    x: tl.tensor, weight: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    row = tl.program_id(0) * width
    squares = tl.zeros([block], tl.float32)
    for start in range(0, width, block):
        cols = start + tl.arange(0, block)
        v = tl.load(x + row + cols, cols < width, 0.0).to(tl.float32)
        squares += v * v
    scale = tl.rsqrt(tl.sum(squares) / width + EPSILON)
    for start in range(0, width, block):
        cols = start + tl.arange(0, block)
        v = tl.load(x + row + cols, cols < width).to(tl.float32)
        w = tl.load(weight + cols, cols < width).to(tl.float32)
        tl.store(out + row + cols, v * scale * w, cols < width)


def chunked_rms_norm(x: Tensor, weight: Tensor, out: Tensor) -> None:
    chunked_rms_norm_kernel[(len(x),)](x, weight, out, x.shape[1])
