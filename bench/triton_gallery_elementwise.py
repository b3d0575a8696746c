"""Triton peers of examples/gallery/elementwise.hpp."""

import gallery_elementwise as settings
import triton
import triton.language as tl
from torch import Tensor
from triton_gallery_tuning import tuned

DROPPED = tl.constexpr(settings.DROPPED)
BETA1 = tl.constexpr(settings.BETA1)
BETA2 = tl.constexpr(settings.BETA2)
ADAM_EPSILON = tl.constexpr(settings.ADAM_EPSILON)
WEIGHT_DECAY = tl.constexpr(settings.WEIGHT_DECAY)


@tuned("block", (512, 2), (1024, 4), (2048, 8))
@triton.jit
def dropout_kernel(
    x: tl.tensor, seed: tl.tensor, out: tl.tensor, count: tl.tensor, block: tl.constexpr
) -> None:
    """A block of Philox has four words, and each serves one quarter of the program's elements."""
    lanes = tl.arange(0, block)
    uniforms = tl.rand4x(seed, tl.program_id(0) * block + lanes)
    for quarter in tl.static_range(4):
        at = (4 * tl.program_id(0) + quarter) * block + lanes
        v = tl.load(x + at, at < count).to(tl.float32)
        kept = tl.where(uniforms[quarter] < DROPPED, 0.0, v * (1 / (1 - DROPPED)))
        tl.store(out + at, kept, at < count)


def dropout(x: Tensor, seed: int, out: Tensor) -> None:
    count = x.numel()
    dropout_kernel[lambda meta: (triton.cdiv(count, 4 * meta["block"]),)](x, seed, out, count)


@tuned("block", (512, 4), (1024, 4), (2048, 8))
@triton.jit
def adamw_kernel(
    gradient: tl.tensor,
    weights: tl.tensor,
    means: tl.tensor,
    squares: tl.tensor,
    rate: tl.tensor,
    mean_bias: tl.tensor,
    square_bias: tl.tensor,
    count: tl.tensor,
    block: tl.constexpr,
) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    inside = at < count
    g = tl.load(gradient + at, inside)
    w = tl.load(weights + at, inside)
    m = BETA1 * tl.load(means + at, inside) + (1 - BETA1) * g
    v = BETA2 * tl.load(squares + at, inside) + (1 - BETA2) * g * g
    update = m / mean_bias / (tl.sqrt(v / square_bias) + ADAM_EPSILON)
    tl.store(weights + at, w - rate * (update + WEIGHT_DECAY * w), inside)
    tl.store(means + at, m, inside)
    tl.store(squares + at, v, inside)


def adamw(g: Tensor, rate: float, step: int, w: Tensor, m: Tensor, v: Tensor) -> None:
    biases = 1 - settings.BETA1**step, 1 - settings.BETA2**step
    adamw_kernel[lambda meta: (triton.cdiv(len(g), meta["block"]),)](
        g, w, m, v, rate, *biases, len(g)
    )
