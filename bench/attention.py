"""The contests of attention. "eager" is PyTorch's own flash kernel."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from case import Case, differentiated, evaluated
from harness import Call, Contenders
from layers import summing
from scores import Score
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

ATTENTION_BACKENDS = {
    "cpu": {"eager": SDPBackend.FLASH_ATTENTION},
    "cuda": {"eager": SDPBackend.FLASH_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION},
}


class Heads:
    """Random inputs, and what pto's forward pass saves.

    The shape is sequences, heads, groups, queries, keys and head size.
    """

    def __init__(self, case: Case) -> None:
        batch, heads, groups, queries, keys, size = case.shape
        self.case = case
        self.is_causal = case.name.startswith("causal")
        self.shapes = [(batch, heads, queries, size), *[(batch, groups, keys, size)] * 2]
        self.inputs = self.like_inputs()
        self.out = self.like_out()
        self.log_sum_exp = self.out.new_empty(self.out.shape[:-1], dtype=torch.float32)
        self.product_flops = (1 if self.is_causal else 2) * self.out.numel() * keys

    def like_inputs(self) -> tuple[Tensor, ...]:
        return tuple(self.case.random(*shape) for shape in self.shapes)

    def like_out(self) -> Tensor:
        return self.case.random(*self.shapes[0])

    def pto(self, function: str, *arguments: Tensor) -> Call:
        saved = (*self.inputs, self.out, self.log_sum_exp)
        return self.case.pto(function, self.is_causal, *saved, *arguments)

    def forward(self) -> Call:
        call = self.pto("attention")
        return lambda: (call(), self.out)[1]

    def fused(self, backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor]:
        options = {"is_causal": self.is_causal, "enable_gqa": q.shape[1] != k.shape[1]}
        with sdpa_kernel(backend):
            return (functional.scaled_dot_product_attention(q, k, v, **options),)

    def unfused(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        if self.is_causal:
            is_seen = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril()
            scores = scores.where(is_seen, -math.inf)
        return scores.softmax(-1) @ v

    def first_group(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """The part that is checked, in float64."""
        groups = self.case.shape[2]
        return tuple(each[:1, : each.shape[1] // groups].double() for each in tensors)


def attention(case: Case) -> Iterator[Score]:
    heads = Heads(case)
    contenders: Contenders = {"pto": heads.forward()}
    for name, backend in ATTENTION_BACKENDS[case.device].items():
        contenders[name] = evaluated(partial(heads.fused, backend), list(heads.inputs))
    expected = heads.unfused(*heads.first_group(*heads.inputs))
    yield case.score(case.name, 2 * heads.product_flops, contenders, expected)


def backward(case: Case) -> Iterator[Score]:
    heads = Heads(case)
    heads.forward()()
    upstream, gradients = heads.like_out(), heads.like_inputs()
    call = heads.pto("attention_backward", upstream, *gradients)
    contenders: Contenders = {"pto": lambda: (call(), gradients[0])[1]}
    for name, backend in ATTENTION_BACKENDS[case.device].items():
        formula = partial(heads.fused, backend)
        contenders[name] = differentiated(formula, list(heads.inputs), [upstream])
    *inputs, given = heads.first_group(*heads.inputs, upstream)
    expected = differentiated(lambda *x: (heads.unfused(*x),), inputs, [given])()
    yield case.score(case.name, 5 * heads.product_flops, contenders, expected)


def higher_order(case: Case) -> Iterator[Score]:
    """The value and then its tangent or its HVP. PyTorch's fused kernels have neither."""
    heads = Heads(case)
    is_hvp = case.name.endswith("hvp")
    upstream, tangents, results = heads.like_out(), heads.like_inputs(), heads.like_inputs()
    forward = heads.forward()
    if is_hvp:
        call = heads.pto("attention_hvp", upstream, *tangents, *results)
    else:
        call = heads.pto("attention_jvp", *tangents, results[0])

    def formula(given: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        def gradients(*inputs: Tensor) -> tuple[Tensor, ...]:
            return tuple(torch.func.vjp(heads.unfused, *inputs)[1](given))

        if is_hvp:
            return tuple(torch.func.jvp(gradients, tensors[:3], tensors[3:])[1])
        return tuple(reversed(torch.func.jvp(heads.unfused, tensors[:3], tensors[3:])))

    arguments = [upstream, *heads.inputs, *tangents]
    contenders: Contenders = {"pto": lambda: (forward(), call(), results[0])[2]}
    for name, form in case.with_compiled(formula).items():
        contenders[name] = evaluated(form, arguments)
    expected = formula(*heads.first_group(*arguments))[0]
    yield case.score(case.name, (21 if is_hvp else 6) * heads.product_flops, contenders, expected)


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
