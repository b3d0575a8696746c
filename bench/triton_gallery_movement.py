"""Triton peers of examples/gallery/movement.hpp."""

import gallery_movement
import triton
import triton.language as tl
from torch import Tensor
from triton_gallery_tuning import tuned

STENCIL = tl.constexpr(gallery_movement.STENCIL)


@tuned("side", (64, 4), (64, 8), (128, 8))
@triton.jit
def transpose_kernel(
    x: tl.tensor, out: tl.tensor, height: tl.tensor, width: tl.tensor, side: tl.constexpr
) -> None:
    rows = tl.program_id(1) * side + tl.arange(0, side)[:, None]
    cols = tl.program_id(0) * side + tl.arange(0, side)[None, :]
    inside = (rows < height) & (cols < width)
    tl.store(out + cols * height + rows, tl.load(x + rows * width + cols, inside), inside)


def transpose(x: Tensor, out: Tensor) -> None:
    height, width = x.shape
    transpose_kernel[
        lambda meta: (triton.cdiv(width, meta["side"]), triton.cdiv(height, meta["side"]))
    ](x, out, height, width)


@tuned("block", (512, 4), (1024, 4), (2048, 8))
@triton.jit
def stencil_1d_kernel(x: tl.tensor, out: tl.tensor, count: tl.tensor, block: tl.constexpr) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    total = tl.zeros([block], tl.float32)
    for k in tl.static_range(5):
        near = at + k - 2
        total += STENCIL[k] * tl.load(x + near, (near >= 0) & (near < count), 0.0).to(tl.float32)
    tl.store(out + at, total, at < count)


def stencil_1d(x: Tensor, out: Tensor) -> None:
    stencil_1d_kernel[lambda meta: (triton.cdiv(len(x), meta["block"]),)](x, out, len(x))


@tuned("tall wide", (1, 1024, 4), (4, 256, 4), (16, 128, 8))
@triton.jit
def stencil_2d_kernel(
    x: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    tall: tl.constexpr,
    wide: tl.constexpr,
) -> None:
    rows = tl.program_id(1) * tall + tl.arange(0, tall)[:, None]
    cols = tl.program_id(0) * wide + tl.arange(0, wide)[None, :]
    total = tl.zeros([tall, wide], tl.float32)
    for k in tl.static_range(9):
        r = rows + k // 3 - 1
        c = cols + k % 3 - 1
        inside = (r >= 0) & (r < height) & (c >= 0) & (c < width)
        total += tl.load(weights + k) * tl.load(x + r * width + c, inside, 0.0)
    tl.store(out + rows * width + cols, total, (rows < height) & (cols < width))


def stencil_2d(x: Tensor, weights: Tensor, out: Tensor) -> None:
    height, width = x.shape
    stencil_2d_kernel[
        lambda meta: (triton.cdiv(width, meta["wide"]), triton.cdiv(height, meta["tall"]))
    ](x, weights, out, height, width)


@tuned("block", (1024, 4), (2048, 4), (4096, 8))
@triton.jit
def embedding_kernel(
    table: tl.tensor, tokens: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    row = tl.program_id(1)
    cols = tl.program_id(0) * block + tl.arange(0, block)
    v = tl.load(table + tl.load(tokens + row) * width + cols, cols < width)
    tl.store(out + row * width + cols, v, cols < width)


def embedding(table: Tensor, tokens: Tensor, out: Tensor) -> None:
    count, width = out.shape
    embedding_kernel[lambda meta: (triton.cdiv(width, meta["block"]), count)](
        table, tokens, out, width
    )
