"""The contests of examples/gallery/attention.hpp. "library" is the same loop written by hand."""

import math
from collections.abc import Callable, Iterator

import torch
from case import CHECKED_ROWS, Case
from harness import FP32, Call, Contenders
from scores import Score
from torch import Tensor
from torch.nn import functional

WINDOW = 512
CAP = 30
CHECKED_HEADS = 2


def masked_softmax(scores: Tensor, is_seen: Tensor) -> Tensor:
    return scores.masked_fill(~is_seen, -math.inf).softmax(-1)


# Each takes the scaled scores, how far each key is behind each query, and each head's ALiBi slope.
WEIGHTS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "plain": lambda s, _behind, _slopes: s.softmax(-1),
    "causal": lambda s, behind, _slopes: masked_softmax(s, behind >= 0),
    "window": lambda s, behind, _slopes: masked_softmax(s, (behind >= 0) & (behind < WINDOW)),
    "alibi": lambda s, behind, slopes: masked_softmax(s - behind * slopes, behind >= 0),
    "capped": lambda s, _behind, _slopes: (CAP * (s / CAP).tanh()).softmax(-1),
    "sigmoid": lambda s, _behind, _slopes: (s - math.log(s.shape[-1])).sigmoid(),
}


def both_forms(case: Case, *arguments: Tensor) -> Contenders:
    """The last argument is the result."""

    def launch(name: str) -> Call:
        run = case.bridge.bind_kernel(name, *arguments)
        return lambda: (run(), arguments[-1])[1]

    return {"pto": launch(case.name), "library": launch(case.name.replace("gallery", "tiled"))}


def formula(variant: str, heads: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """For the first few of `heads`."""
    places = torch.arange(q.shape[1], device=q.device)
    slopes = torch.exp2(-8 * (places[: len(q), None, None] + 1) / heads)
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    return WEIGHTS[variant](scores, places[:, None] - places, slopes) @ v


def first_heads(tensors: list[Tensor]) -> tuple[Tensor, ...]:
    return tuple(tensor[:CHECKED_HEADS].double() for tensor in tensors)


def attention(variant: str, case: Case) -> Iterator[Score]:
    """The shape is heads, length and head size. The work counts hidden scores too."""
    *inputs, out = case.outputs(4)
    expected = formula(variant, case.shape[0], *first_heads(inputs))
    flops = 4 * math.prod(case.shape) * case.shape[1]
    yield case.score(case.name, flops, both_forms(case, *inputs, out), expected)


def tangent(case: Case) -> Iterator[Score]:
    inputs, tangents = case.outputs(3), case.outputs(3)
    out, out_tangent = case.outputs(2)
    expected = torch.func.jvp(
        lambda *at: formula("plain", case.shape[0], *at), first_heads(inputs), first_heads(tangents)
    )[1]
    flops = 12 * math.prod(case.shape) * case.shape[1]
    yield case.score(
        case.name, flops, both_forms(case, *inputs, out, *tangents, out_tangent), expected
    )


def vocabulary_loss(case: Case) -> Iterator[Score]:
    """The shape is tokens, words and depth. "eager" stores the logits."""
    tokens, words, depth = case.shape
    hidden, weight = case.random(tokens, depth), case.random(words, depth).div_(math.sqrt(depth))
    labels = torch.randint(words, (tokens,), device=case.device)
    losses = torch.empty(tokens, dtype=FP32, device=case.device)
    contenders = both_forms(case, hidden, weight, labels, losses)
    contenders["eager"] = lambda: functional.cross_entropy(
        hidden @ weight.T, labels, reduction="none"
    )
    logits = hidden[:CHECKED_ROWS].double() @ weight.double().T
    expected = functional.cross_entropy(logits, labels[:CHECKED_ROWS], reduction="none")
    yield case.score(case.name, 2 * math.prod(case.shape), contenders, expected)
