"""The contests of examples/gallery/products.hpp. Each shape is rows, columns and depth."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import torch
from case import Case
from harness import BF16, Call, Contenders
from layers import summing
from products import BLOCK, CHECKED_ROWS, factors, fp8_factors, random_scales, score
from scores import Score
from torch import Tensor
from torch.nn import functional

EXPERTS = 8


def launch(case: Case, *arguments: Tensor) -> Call:
    run = case.bridge.bind_kernel(case.name, *arguments)
    return lambda: (run(), arguments[-1])[1]


def linear_gelu(case: Case) -> Iterator[Score]:
    """The peer is cuBLASLt with its own epilogue."""
    x, weight, out = factors(case)
    bias = case.random(case.shape[1])
    contenders: Contenders = {
        "pto": launch(case, x, weight.T, bias, out),
        "eager": partial(torch._addmm_activation, bias, x, weight, use_gelu=True),
    }
    sums = x[:CHECKED_ROWS].double() @ weight.double() + bias
    yield score(case, contenders, functional.gelu(sums, approximate="tanh"))


def grouped_product(case: Case) -> Iterator[Score]:
    """The groups have random sizes. The floor is cuBLAS on each, with sizes known to the host."""
    rows, cols, depth = case.shape
    x, out = case.random(rows, depth), case.random(rows, cols)
    weights = case.random(EXPERTS, depth, cols).div_(math.sqrt(depth))
    cuts = torch.randint(rows, (EXPERTS - 1,), generator=torch.Generator().manual_seed(0))
    ends = [0, *sorted(cuts.tolist()), rows]
    offsets = torch.tensor(ends, device=case.device)

    def one_by_one(x: Tensor, weights: Tensor, out: Tensor) -> Tensor:
        for weight, (first, last) in zip(weights, itertools.pairwise(ends), strict=True):
            torch.matmul(x[first:last], weight, out=out[first:last])
        return out

    contenders: Contenders = {
        "pto": launch(case, x, weights, offsets, out),
        "eager": partial(torch._grouped_mm, x, weights, offsets[1:].int()),
        "floor": partial(one_by_one, x, weights, out),
    }
    yield score(case, contenders, one_by_one(x.double(), weights.double(), out.double()))


def int4_product(case: Case) -> Iterator[Score]:
    """The floor reads the packed weights, and "eager" has them already in BF16."""
    rows, cols, depth = case.shape
    x, out = case.random(rows, depth), case.random(rows, cols)
    packed = torch.randint(256, (cols, depth // 2), dtype=torch.uint8, device=case.device)
    scales = random_scales(case, depth // BLOCK, cols) / math.sqrt(depth)
    groups = packed.view(cols, -1, BLOCK // 2).int()
    weight = ((torch.cat([groups & 15, groups >> 4], -1) - 8) * scales.T[..., None]).flatten(1)
    contenders: Contenders = {
        "pto": launch(case, x, packed, scales, out),
        "floor": summing(packed.view(torch.float32)),
        "eager": partial(torch.matmul, x, weight.to(BF16).T, out=out),
        **case.triton("triton_int4", "product", x, packed, scales, out),
    }
    yield score(case, contenders, x.double() @ weight.double().T)


def block_scaled_product(case: Case) -> Iterator[Score]:
    rows, cols, depth = case.shape
    x, weight, out = fp8_factors(case)
    # cuBLAS wants the scales of neighbouring rows side by side.
    x_scales = random_scales(case, depth // BLOCK, rows).T
    weight_scales = random_scales(case, cols // BLOCK, depth // BLOCK)
    contenders: Contenders = {
        "pto": launch(case, x, weight.T, x_scales, weight_scales, out),
        "eager": partial(torch._scaled_mm, x, weight, x_scales, weight_scales.T, out_dtype=BF16),
    }
    left = x.double() * x_scales.repeat_interleave(BLOCK, 1)
    right = weight.double() * weight_scales.T.repeat_interleave(BLOCK, 0).repeat_interleave(
        BLOCK, 1
    )
    yield score(case, contenders, left[:CHECKED_ROWS] @ right)
