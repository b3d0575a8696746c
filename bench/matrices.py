"""The contests of products and attention.

"eager" is cuBLAS or MKL for a product, and PyTorch's own flash kernel for attention. "plain" is
pto's tiled loop as the manual writes it.
"""

import math
from collections.abc import Iterator
from functools import partial

import torch
from case import Case, evaluated
from harness import Contenders
from layers import summing
from scores import Score
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

CHECKED_ROWS = 300
# The Triton product has no masks.
TRITON_MULTIPLE = 2048
ATTENTION_BACKENDS = {
    "cpu": {"eager": SDPBackend.FLASH_ATTENTION},
    "cuda": {"eager": SDPBackend.FLASH_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION},
}


def factors(case: Case) -> tuple[Tensor, Tensor, Tensor]:
    """The shape is rows, columns and depth, and the layout is the right factor's."""
    rows, cols, depth = case.shape
    b = case.random(cols, depth).T if case.layout == "transposed" else case.random(depth, cols)
    return case.random(rows, depth), b.div_(math.sqrt(depth)), case.random(rows, cols)


def matmul(case: Case) -> Iterator[Score]:
    a, b, out = factors(case)
    contenders: Contenders = {
        "pto": case.pto("matmul", a, b, out),
        "eager": partial(torch.matmul, a, b, out=out),
        "plain": case.pto("plain_gemm", a, b, out),
    }
    if all(extent % TRITON_MULTIPLE == 0 for extent in case.shape):
        contenders |= case.triton("triton_gemm", "gemm", a, b, out)
    expected = a[:CHECKED_ROWS].double() @ b.double()
    yield case.score(case.name, 2 * math.prod(case.shape), contenders, expected)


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
    expected = formula(x[:CHECKED_ROWS].double(), weight.double(), bias.double())[0]
    yield case.score(case.name, 2 * math.prod(case.shape), contenders, expected)


def attention(case: Case) -> Iterator[Score]:
    """The shape is sequences, heads, length and head size."""
    *_, length, head_size = case.shape
    q, k, v, out = case.outputs(4)
    is_causal = case.name == "causal_attention"

    def with_backend(backend: SDPBackend) -> Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal)

    contenders: Contenders = {"pto": case.pto("attention", is_causal, q, k, v, out)}
    for name, backend in ATTENTION_BACKENDS[case.device].items():
        contenders[name] = partial(with_backend, backend)
    scores = q[:1, :2].double() @ k[:1, :2].double().mT / math.sqrt(head_size)
    if is_causal:
        scores += torch.full_like(scores, -math.inf).triu(1)
    flops = (2 if is_causal else 4) * math.prod(case.shape) * length
    yield case.score(case.name, flops, contenders, scores.softmax(-1) @ v[:1, :2].double())


def paged_attention(case: Case) -> Iterator[Score]:
    """The shape is sequences and length. PyTorch has no pages, so it gets them already gathered."""
    batch, length = case.shape
    heads, key_heads, head_size, page_size = 32, 8, 128, 16
    pages = batch * length // page_size
    pools = case.random(2, pages, page_size, key_heads, head_size)
    query, out = case.random(2, batch, heads, head_size)
    table = torch.randperm(pages, dtype=torch.int32, device=case.device).view(batch, -1)
    lengths = torch.full_like(table[:, 0], length)
    keys, values = pools[:, table].flatten(2, 3).transpose(2, 3).contiguous()

    def attend(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        grouped = query.unflatten(1, (key_heads, -1))
        return functional.scaled_dot_product_attention(grouped, keys, values).flatten(1, 2)

    contenders: Contenders = {
        "pto": case.pto("paged_attention", query, *pools, table, lengths, out),
        "floor": summing(pools),
        "eager": partial(attend, query, keys, values),
    }
    expected = attend(query[:1].double(), keys[:1].double(), values[:1].double())
    yield case.score(case.name, pools.nbytes, contenders, expected)
