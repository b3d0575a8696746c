"""A Triton peer: the plain tiled product, with its tiles autotuned and ordered for the cache."""

import torch
import triton
import triton.language as tl

CONFIGS = [
    triton.Config(
        {"height": height, "width": width, "step": 64}, num_warps=warps, num_stages=stages
    )
    for height, width, warps in [(128, 128, 4), (128, 128, 8), (128, 256, 8), (256, 128, 8)]
    for stages in [3, 4]
]


@triton.autotune(CONFIGS, key=["rows", "cols", "depth", "b_down"])
@triton.jit
def gemm_kernel(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    cols: tl.tensor,
    depth: tl.tensor,
    b_down: tl.tensor,
    b_across: tl.tensor,
    height: tl.constexpr,
    width: tl.constexpr,
    step: tl.constexpr,
) -> None:
    # Neighbouring programs walk down bands of eight tiles, and so share their columns of b.
    band, within = tl.program_id(0) // (8 * cols // width), tl.program_id(0) % (8 * cols // width)
    i = (8 * band + within % 8) * height + tl.arange(0, height)[:, None]
    j = within // 8 * width + tl.arange(0, width)[None, :]
    left = a + i * depth + tl.arange(0, step)[None, :]
    right = b + tl.arange(0, step)[:, None] * b_down + j * b_across
    total = tl.zeros((height, width), tl.float32)
    for _ in range(0, depth, step):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += step
        right += step * b_down
    tl.store(out + i * cols + j, total.to(out.dtype.element_ty))


def gemm(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    """Has no masks, so `a` and `out` must be dense, and whole bands of tiles."""
    (rows, depth), cols = a.shape, b.shape[1]
    if rows % 2048 or cols % 256 or depth % 64:
        raise ValueError(f"{rows} x {cols} x {depth} is not a whole number of bands")

    def programs(tile: dict[str, int]) -> tuple[int]:
        return (rows // tile["height"] * (cols // tile["width"]),)

    gemm_kernel[programs](a, b, out, rows, cols, depth, *b.stride())
    return out
