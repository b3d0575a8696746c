"""The contests of matrix products. Each shape is rows, columns and depth.

"eager" is cuBLAS or MKL, and "plain" is the manual's loop, with the tile that the library takes.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch
from case import TYPE_NAMES, Case, evaluated
from harness import BF16, FP8, FP32, Contenders, first_rows_mismatch
from scores import Score
from torch import Tensor
from torch.nn import functional

CHECKED_ROWS = 300
# The Triton product has no masks, and no strides for its left factor.
TRITON_MULTIPLE = 2048
BLOCK = 128


def factors(case: Case, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The layout "transposed" is the right factor's, and "gradient" says that the left one is."""
    rows, cols, depth = case.shape
    random = partial(torch.randn, dtype=dtype or case.dtype, device=case.device)
    a = random(depth, rows).T if case.layout == "gradient" else random(rows, depth)
    b = random(cols, depth).T if case.layout == "transposed" else random(depth, cols)
    return a, b.div_(math.sqrt(depth)), random(rows, cols)


def score(case: Case, contenders: Contenders, expected: Tensor) -> Score:
    return case.score(case.name, 2 * math.prod(case.shape), contenders, expected)


def matmul(tiles: Mapping[Any, str], case: Case) -> Iterator[Score]:
    """`tiles` has the plain loop's, by shape, type and layout."""
    a, b, out = factors(case)
    contenders: Contenders = {
        "pto": case.pto("matmul", False, a, b, out),
        "eager": partial(torch.matmul, a, b, out=out),
    }
    if tile := tiles.get((case.shape, case.dtype, case.layout)):
        contenders["plain"] = case.pto(f"plain_{TYPE_NAMES[case.dtype]}_{tile}", a, b, out)
    if (
        case.dtype != FP32
        and a.is_contiguous()
        and all(extent % TRITON_MULTIPLE == 0 for extent in case.shape)
    ):
        contenders |= case.triton("triton_gemm", "gemm", a, b, out)
    yield score(case, contenders, a[:CHECKED_ROWS].double() @ b.double())


def tf32_matmul(case: Case) -> Iterator[Score]:
    a, b, out = factors(case)

    def by_cublas() -> Tensor:
        torch.set_float32_matmul_precision("high")
        torch.matmul(a, b, out=out)
        torch.set_float32_matmul_precision("highest")
        return out

    contenders: Contenders = {"pto": case.pto("matmul", True, a, b, out), "eager": by_cublas}
    expected = a[:CHECKED_ROWS].double() @ b.double()
    yield case.contest(
        case.name,
        2 * math.prod(case.shape),
        contenders,
        lambda name: first_rows_mismatch(contenders[name], expected, is_tf32=True),
    )


def linear_gelu(case: Case) -> Iterator[Score]:
    """The floor is PyTorch's product alone."""
    x, weight, out = factors(case)
    bias = case.random(case.shape[1])

    def formula(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor]:
        return (functional.gelu(torch.addmm(bias, x, weight)),)

    contenders: Contenders = {
        "pto": case.pto("linear_gelu", x, weight, bias, out),
        "floor": partial(torch.matmul, x, weight, out=out),
    }
    for name, form in case.with_compiled(formula).items():
        contenders[name] = evaluated(form, [x, weight, bias])
    yield score(
        case, contenders, formula(x[:CHECKED_ROWS].double(), weight.double(), bias.double())[0]
    )


def fp8_factors(case: Case) -> tuple[Tensor, Tensor, Tensor]:
    a, b, out = factors(case, BF16)
    return a.to(FP8), (b * math.sqrt(case.shape[2])).to(FP8), out


def random_scales(case: Case, *shape: int) -> Tensor:
    return 0.5 + torch.rand(shape, device=case.device)


def scaled_matmul(case: Case) -> Iterator[Score]:
    """With a scale for each tensor, or for each row and column. Neither side skimps on its sums."""
    a, b, out = fp8_factors(case)
    rows, cols = (1, 1) if case.name == "scaled_matmul" else case.shape[:2]
    a_scales, b_scales = random_scales(case, rows, 1), random_scales(case, 1, cols)
    contenders: Contenders = {
        "pto": case.pto("scaled_matmul", a, b, a_scales, b_scales, out),
        "eager": partial(torch._scaled_mm, a, b, a_scales, b_scales, out_dtype=BF16),
    }
    yield score(case, contenders, (a.double() * a_scales)[:CHECKED_ROWS] @ (b.double() * b_scales))
