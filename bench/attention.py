"""The contests of attention. "eager" is PyTorch's own flash kernel."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from case import Case
from harness import Contenders
from layers import summing
from scores import Score
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

ATTENTION_BACKENDS = {
    "cpu": {"eager": SDPBackend.FLASH_ATTENTION},
    "cuda": {"eager": SDPBackend.FLASH_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION},
}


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
