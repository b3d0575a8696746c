"""A Triton peer for the gallery's product with weights of four bits. It has no masks."""

import torch
import triton
import triton.language as tl

ROWS = 16
CONFIGS = [
    triton.Config({"width": width}, num_warps=warps, num_stages=stages)
    for width, warps in [(32, 2), (32, 4), (64, 4), (128, 4)]
    for stages in [3, 5]
]


@triton.autotune(CONFIGS, key=["cols", "depth"])
@triton.jit
def product_kernel(
    x: tl.tensor,
    packed: tl.tensor,
    scales: tl.tensor,
    out: tl.tensor,
    cols: tl.tensor,
    depth: tl.tensor,
    width: tl.constexpr,
) -> None:
    i = 16 * tl.program_id(1) + tl.arange(0, 16)[:, None]
    j = width * tl.program_id(0) + tl.arange(0, width)[None, :]
    k = tl.arange(0, 64)
    total = tl.zeros((16, width), tl.float32)
    for group in range(depth // 128):
        pairs = tl.load(packed + j * (depth // 2) + 64 * group + k[:, None]).to(tl.int32)
        scale = tl.load(scales + group * cols + j)
        for half in tl.static_range(2):
            weights = ((pairs >> 4 * half & 15) - 8).to(tl.float32) * scale
            left = tl.load(x + i * depth + 128 * group + 64 * half + k[None, :])
            total = tl.dot(left, weights.to(tl.bfloat16), total)
    tl.store(out + i * cols + j, total.to(tl.bfloat16))


def product(
    x: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor, out: torch.Tensor
) -> torch.Tensor:
    (rows, depth), cols = x.shape, out.shape[1]

    def programs(tile: dict[str, int]) -> tuple[int, int]:
        return cols // tile["width"], rows // ROWS

    product_kernel[programs](x, packed, scales, out, cols, depth)
    return out
