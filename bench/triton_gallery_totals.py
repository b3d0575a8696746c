"""Triton peers of examples/gallery/totals.hpp."""

import layers
import torch
import triton
import triton.language as tl
from torch import Tensor
from triton_gallery_tuning import tuned

EPSILON = tl.constexpr(layers.EPSILON)


@tuned("block", (8192, 4), (16384, 8), (32768, 16))
@triton.jit
def sum_of_squares_kernel(
    x: tl.tensor, total: tl.tensor, count: tl.tensor, block: tl.constexpr
) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    v = tl.load(x + at, at < count, 0.0).to(tl.float32)
    tl.atomic_add(total, tl.sum(v * v), sem="relaxed")


def sum_of_squares(x: Tensor, total: Tensor) -> None:
    count = x.numel()
    sum_of_squares_kernel[lambda meta: (triton.cdiv(count, meta["block"]),)](
        x, total.zero_(), count
    )


@tuned("tall wide", (64, 128, 4), (128, 128, 8), (128, 256, 8))
@triton.jit
def bias_gradient_kernel(
    dy: tl.tensor,
    db: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    tall: tl.constexpr,
    wide: tl.constexpr,
) -> None:
    rows = tl.program_id(1) * tall + tl.arange(0, tall)[:, None]
    cols = tl.program_id(0) * wide + tl.arange(0, wide)
    v = tl.load(dy + rows * width + cols[None, :], (rows < height) & (cols[None, :] < width), 0.0)
    tl.atomic_add(db + cols, tl.sum(v.to(tl.float32), 0), cols < width, sem="relaxed")


def bias_gradient(dy: Tensor, db: Tensor) -> None:
    height, width = dy.shape
    bias_gradient_kernel[
        lambda meta: (triton.cdiv(width, meta["wide"]), triton.cdiv(height, meta["tall"]))
    ](dy, db.zero_(), height, width)


@tuned("block", (2048, 4), (4096, 4), (8192, 8))
@triton.jit
def distillation_kernel(
    student: tl.tensor, teacher: tl.tensor, loss: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    """One pass, with running maxima."""
    row = tl.program_id(0) * width
    s_top = -float("inf")
    t_top = -float("inf")
    s_total = 0.0
    t_total = 0.0
    gap = 0.0
    for start in range(0, width, block):
        cols = start + tl.arange(0, block)
        s = tl.load(student + row + cols, cols < width, -1e30).to(tl.float32)
        t = tl.load(teacher + row + cols, cols < width, -1e30).to(tl.float32)
        s_new = tl.maximum(s_top, tl.max(s))
        t_new = tl.maximum(t_top, tl.max(t))
        e = tl.exp(t - t_new)
        shrink = tl.exp(t_top - t_new)
        s_total = s_total * tl.exp(s_top - s_new) + tl.sum(tl.exp(s - s_new))
        t_total = t_total * shrink + tl.sum(e)
        gap = gap * shrink + tl.sum(e * (t - s))
        s_top = s_new
        t_top = t_new
    divergence = gap / t_total + s_top - t_top + tl.log(s_total / t_total)
    tl.atomic_add(loss, divergence / tl.num_programs(0), sem="relaxed")


def distillation_loss(student: Tensor, teacher: Tensor, loss: Tensor) -> None:
    distillation_kernel[(len(student),)](student, teacher, loss.zero_(), student.shape[1])


@tuned("stages", (1, 8), (3, 8), (3, 16))
@triton.jit
def rms_norm_backward_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    dy: tl.tensor,
    dx: tl.tensor,
    partial: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    block: tl.constexpr,
    stages: tl.constexpr,
) -> None:
    """Each program takes a stripe of rows, and keeps its own sum for the weight."""
    cols = tl.arange(0, block)
    inside = cols < width
    w = tl.load(weight + cols, inside, 0.0).to(tl.float32)
    dweight = tl.zeros([block], tl.float32)
    for row in tl.range(tl.program_id(0), height, tl.num_programs(0), num_stages=stages):
        v = tl.load(x + row * width + cols, inside, 0.0).to(tl.float32)
        g = tl.load(dy + row * width + cols, inside, 0.0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(v * v) / width + EPSILON)
        normal = v * scale
        along = tl.sum(g * w * normal) / width
        tl.store(dx + row * width + cols, (g * w - normal * along) * scale, inside)
        dweight += g * normal
    tl.store(partial + tl.program_id(0) * width + cols, dweight, inside)


def rms_norm_backward(x: Tensor, weight: Tensor, dy: Tensor, dx: Tensor, dweight: Tensor) -> None:
    height, width = x.shape
    stripes = 2 * torch.cuda.get_device_properties(x.device).multi_processor_count
    partial = dweight.new_empty(stripes, width)
    block = triton.next_power_of_2(width)
    rms_norm_backward_kernel[(stripes,)](x, weight, dy, dx, partial, height, width, block)
    torch.sum(partial, 0, out=dweight)


@tuned("block", (512, 4), (1024, 4), (4096, 8))
@triton.jit
def embedding_gradient_kernel(
    dy: tl.tensor, tokens: tl.tensor, dtable: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    row = tl.program_id(1)
    cols = tl.program_id(0) * block + tl.arange(0, block)
    g = tl.load(dy + row * width + cols, cols < width)
    tl.atomic_add(dtable + tl.load(tokens + row) * width + cols, g, cols < width, sem="relaxed")


def embedding_gradient(dy: Tensor, tokens: Tensor, dtable: Tensor) -> None:
    count, width = dy.shape
    embedding_gradient_kernel[lambda meta: (triton.cdiv(width, meta["block"]), count)](
        dy, tokens, dtable, width
    )
