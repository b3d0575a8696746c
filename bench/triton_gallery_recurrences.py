"""Triton peers of examples/gallery/recurrences.hpp."""

import triton
import triton.language as tl
from torch import Tensor
from triton_gallery_tuning import tuned


@tuned("block", (1024, 4), (4096, 8), (8192, 16))
@triton.jit
def cumsum_kernel(x: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    row = tl.program_id(0) * width
    carry = 0.0
    for start in range(0, width, block):
        cols = start + tl.arange(0, block)
        v = tl.load(x + row + cols, cols < width, 0.0)
        tl.store(out + row + cols, carry + tl.cumsum(v), cols < width)
        carry += tl.sum(v)


def cumsum(x: Tensor, out: Tensor) -> None:
    cumsum_kernel[(len(x),)](x, out, x.shape[1])


@triton.jit
def in_turn(a1: tl.tensor, x1: tl.tensor, a2: tl.tensor, x2: tl.tensor) -> tuple[tl.tensor, ...]:
    return a1 * a2, a2 * x1 + x2


@tuned("block", (512, 4), (1024, 4), (4096, 8))
@triton.jit
def row_recurrence_kernel(
    a: tl.tensor, x: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    row = tl.program_id(0) * width
    carry = 0.0
    for start in range(0, width, block):
        cols = start + tl.arange(0, block)
        decay = tl.load(a + row + cols, cols < width, 1.0)
        h = tl.load(x + row + cols, cols < width, 0.0)
        decay, h = tl.associative_scan((decay, h), 0, in_turn)
        h += decay * carry
        tl.store(out + row + cols, h, cols < width)
        carry = tl.sum(tl.where(cols == start + block - 1, h, 0.0))


def row_recurrence(a: Tensor, x: Tensor, out: Tensor) -> None:
    row_recurrence_kernel[(len(x),)](a, x, out, x.shape[1])


@tuned("block stages", (32, 16, 1), (128, 8, 4), (128, 16, 1))
@triton.jit
def time_recurrence_kernel(
    a: tl.tensor,
    x: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    width: tl.tensor,
    block: tl.constexpr,
    stages: tl.constexpr,
) -> None:
    cols = tl.program_id(0) * block + tl.arange(0, block)
    h = tl.zeros([block], tl.float32)
    for t in tl.range(length, num_stages=stages):
        at = (tl.program_id(1) * length + t) * width + cols
        h = tl.load(a + at, cols < width) * h + tl.load(x + at, cols < width)
        tl.store(out + at, h, cols < width)


def time_recurrence(a: Tensor, x: Tensor, out: Tensor) -> None:
    batch, length, width = x.shape
    time_recurrence_kernel[lambda meta: (triton.cdiv(width, meta["block"]), batch)](
        a, x, out, length, width
    )


@tuned("block stages", (16, 4, 1), (32, 8, 1), (64, 8, 4))
@triton.jit
def selective_scan_kernel(
    x: tl.tensor,
    steps: tl.tensor,
    rates: tl.tensor,
    entry: tl.tensor,
    readout: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    width: tl.tensor,
    states: tl.constexpr,
    block: tl.constexpr,
    stages: tl.constexpr,
) -> None:
    channels = tl.program_id(0) * block + tl.arange(0, block)
    inside = channels < width
    state = tl.arange(0, states)
    rate = tl.load(rates + channels[:, None] * states + state[None, :], inside[:, None])
    h = tl.zeros([block, states], tl.float32)
    for t in tl.range(length, num_stages=stages):
        row = tl.program_id(1) * length + t
        step = tl.load(steps + row * width + channels, inside)
        given = step * tl.load(x + row * width + channels, inside)
        h *= tl.exp(rate * step[:, None])
        h += given[:, None] * tl.load(entry + row * states + state)[None, :]
        y = tl.sum(h * tl.load(readout + row * states + state)[None, :], 1)
        tl.store(out + row * width + channels, y, inside)


def selective_scan(
    x: Tensor, steps: Tensor, rates: Tensor, entry: Tensor, readout: Tensor, out: Tensor
) -> None:
    batch, length, width = x.shape
    selective_scan_kernel[lambda meta: (triton.cdiv(width, meta["block"]), batch)](
        x, steps, rates, entry, readout, out, length, width, rates.shape[1]
    )
