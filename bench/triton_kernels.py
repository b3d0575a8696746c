"""Triton peers: the usual way to write these kernels, two streaming passes over each row."""

import torch
import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"block": block}, num_warps=warps)
    for block, warps in [(256, 1), (1024, 4), (4096, 8), (8192, 16)]
]


@triton.autotune(CONFIGS, key=["width", "with_tangent"])
@triton.jit
def row_kernel(
    logits: tl.tensor,
    tangent: tl.tensor,
    labels: tl.tensor,
    count: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    with_tangent: tl.constexpr,
    block: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * width
    scale = 1.0
    if with_tangent:
        scale = tl.where(tl.load(labels + tl.program_id(0)) == -100, 0.0, 1.0 / tl.load(count))
    top = -float("inf")
    total = 0.0
    dot = 0.0
    for start in range(0, width, block):
        cols = start + tl.arange(0, block)
        x = tl.load(logits + row + cols, cols < width, -float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x))
        e = tl.exp(x - new_top)
        shrink = tl.exp(top - new_top)
        total = total * shrink + tl.sum(e)
        if with_tangent:
            u = tl.load(tangent + row + cols, cols < width, 0.0).to(tl.float32)
            dot = dot * shrink + tl.sum(e * u)
        top = new_top
    for start in range(0, width, block):
        cols = start + tl.arange(0, block)
        x = tl.load(logits + row + cols, cols < width).to(tl.float32)
        result = tl.exp(x - top) * (scale / total)
        if with_tangent:
            result *= tl.load(tangent + row + cols, cols < width).to(tl.float32) - dot / total
        tl.store(out + row + cols, result, cols < width)


def softmax(x: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    row_kernel[(len(x),)](x, x, x, x, out, x.shape[1], False)
    return out


def ce_hvp(
    x: torch.Tensor, tangent: torch.Tensor, labels: torch.Tensor, out: torch.Tensor
) -> torch.Tensor:
    row_kernel[(len(x),)](x, tangent, labels, (labels != -100).sum(), out, x.shape[1], True)
    return out
