"""The tasks of examples/gallery/elementwise.hpp."""

from collections.abc import Sequence

import torch
from case import Case
from gallery_task import Task
from torch import Tensor

DROPPED = 0.1
BETA1, BETA2, ADAM_EPSILON, WEIGHT_DECAY = 0.9, 0.999, 1e-8, 0.01


def dropout(case: Case) -> Task:
    x = case.input()

    def expected(results: Sequence[Tensor]) -> tuple[Tensor]:
        is_dropped = results[0] == 0
        is_fair = (is_dropped.double().mean() - DROPPED).abs() < 0.005
        return (torch.where(is_dropped & is_fair, 0, x.double() / (1 - DROPPED)),)

    return Task(
        "dropout",
        lambda x, _seed: (torch.nn.functional.dropout(x, DROPPED),),
        [x, 7],
        case.outputs(1),
        triton="elementwise.dropout",
        expected=expected,
    )


def adamw(case: Case) -> Task:
    def formula(
        g: Tensor, rate: float, step: int, w: Tensor, m: Tensor, v: Tensor
    ) -> tuple[Tensor, ...]:
        m.copy_(BETA1 * m + (1 - BETA1) * g)
        v.copy_(BETA2 * v + (1 - BETA2) * g * g)
        update = m / (1 - BETA1**step) / ((v / (1 - BETA2**step)).sqrt() + ADAM_EPSILON)
        return w.sub_(rate * (update + WEIGHT_DECAY * w)), m, v

    def fused(
        g: Tensor, rate: float, _step: int, w: Tensor, m: Tensor, v: Tensor
    ) -> tuple[Tensor, ...]:
        settings = {
            "beta1": BETA1,
            "beta2": BETA2,
            "eps": ADAM_EPSILON,
            "weight_decay": WEIGHT_DECAY,
        }
        torch._fused_adamw_(
            [w], [g], [m], [v], [], [steps], lr=rate, amsgrad=False, maximize=False, **settings
        )
        return w, m, v

    # The rate is large so that a wrong update shows.
    rate, step = 0.1, 30
    steps = torch.tensor(float(step), device=case.device)
    g, w, m, v = case.vectors(4)
    inputs = [g, rate, step, w, m, v.square_()]
    return Task(
        "adamw", formula, inputs, updated=[w, m, v], eager=fused, triton="elementwise.adamw"
    )
