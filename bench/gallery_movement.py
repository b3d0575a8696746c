"""The tasks of examples/gallery/movement.hpp."""

import torch
from case import TYPE_NAMES, Case
from gallery_task import Task, widened
from torch import Tensor
from torch.nn import functional

STENCIL = (-1 / 12, 4 / 3, -5 / 2, 4 / 3, -1 / 12)


def transpose(case: Case) -> Task:
    return Task(
        "transpose_matrix",
        lambda x: (x.T.contiguous(),),
        [case.input()],
        [case.random(*reversed(case.shape))],
        triton="movement.transpose",
    )


def stencil_1d(case: Case) -> Task:
    def formula(x: Tensor) -> tuple[Tensor]:
        padded = functional.pad(widened(x), (2, 2))
        total = STENCIL[0] * padded[: len(x)]
        for k in range(1, 5):
            total = total.add(padded[k : k + len(x)], alpha=STENCIL[k])
        return (total.to(x.dtype),)

    kernel = f"stencil_1d_{TYPE_NAMES[case.dtype].lower()}"
    return Task(kernel, formula, case.vectors(1), case.outputs(1), triton="movement.stencil_1d")


def stencil_2d(case: Case) -> Task:
    rows, cols = case.shape

    def formula(x: Tensor, weights: Tensor) -> tuple[Tensor]:
        padded = functional.pad(x, (1, 1, 1, 1))
        total = weights[0, 0] * padded[:rows, :cols]
        for r, c in [(k // 3, k % 3) for k in range(1, 9)]:
            total = total.addcmul(weights[r, c], padded[r : r + rows, c : c + cols])
        return (total,)

    inputs = [case.input(), case.random(3, 3)]
    return Task("stencil_2d", formula, inputs, case.outputs(1), triton="movement.stencil_2d")


def embedding(case: Case) -> Task:
    count, width, vocabulary = case.shape
    out = case.random(count, width)
    return Task(
        "embedding",
        lambda table, tokens: (functional.embedding(tokens, table),),
        [case.random(vocabulary, width), torch.randint(vocabulary, (count,), device=case.device)],
        [out],
        triton="movement.embedding",
        traffic=(out.nbytes, out.nbytes),
    )
