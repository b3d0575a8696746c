"""The tasks of examples/gallery/selection.hpp."""

import torch
from case import Case
from gallery_task import Task, empty
from torch import Tensor

CHOSEN_EXPERTS = 8


def ranked(case: Case, count: int) -> list[Tensor]:
    return [empty(case, case.shape[0], count, dtype=dtype) for dtype in [case.dtype, torch.int32]]


def top_k(k: int, case: Case) -> Task:
    def formula(x: Tensor) -> tuple[Tensor, ...]:
        return tuple(x.topk(k) if k > 1 else x.max(-1, keepdim=True))

    triton = "selection.top_1" if k == 1 else None
    return Task(f"top_{k}", formula, [case.input()], ranked(case, k), triton=triton)


def top_p(case: Case) -> Task:
    def formula(logits: Tensor, draws: Tensor, p: float) -> tuple[Tensor]:
        ordered, tokens = logits.softmax(-1).sort(descending=True)
        running = ordered.cumsum(-1)
        kept = torch.where(running - ordered < p, ordered, 0).sum(-1)
        rank = torch.searchsorted(running, (draws * kept)[:, None])
        return (tokens.gather(-1, rank)[:, 0],)

    rows = case.shape[0]
    # Peaked, as a model's are. Among flat ones rounding would choose the token.
    logits, draws = 4 * case.input(), torch.rand(rows, device=case.device)
    return Task("top_p", formula, [logits, draws, 0.9], [empty(case, rows, dtype=torch.int32)])


def sort_rows(case: Case) -> Task:
    def formula(x: Tensor) -> tuple[Tensor, ...]:
        return tuple(x.sort(descending=True))

    return Task("sort_rows", formula, [case.input()], ranked(case, case.shape[1]))


def route(case: Case) -> Task:
    def formula(logits: Tensor) -> tuple[Tensor, Tensor]:
        weights, experts = logits.softmax(-1).topk(CHOSEN_EXPERTS)
        return weights / weights.sum(-1, keepdim=True), experts

    outputs = ranked(case, CHOSEN_EXPERTS)
    return Task("route", formula, [case.input()], outputs, triton="selection.route")


def middle_argmax(case: Case) -> Task:
    return Task(
        "middle_argmax",
        lambda x: (x.argmax(1),),
        [case.random(*case.shape)],
        [empty(case, case.shape[0], case.shape[2], dtype=torch.int32)],
        triton="selection.middle_argmax",
    )
