"""The tasks of examples/losses/losses.hpp: the gradient and the HVP of each row's loss."""

from collections.abc import Callable

import torch
from case import Case, Formula
from gallery_task import Task, widened
from torch import Tensor

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes the logits, the labels and a teacher's logits, and gives each row's loss."""


def at_labels(x: Tensor, labels: Tensor) -> Tensor:
    return x.gather(-1, labels[:, None])[:, 0]


def cross_entropy(x: Tensor, labels: Tensor, _teacher: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(x, labels, reduction="none")


def soft_capped(x: Tensor, labels: Tensor, teacher: Tensor) -> Tensor:
    return cross_entropy(30 * (x / 30).tanh(), labels, teacher)


def z_loss(x: Tensor, labels: Tensor, _teacher: Tensor) -> Tensor:
    total = x.logsumexp(-1)
    return total - at_labels(x, labels) + 0.01 * total.square()


def focal(x: Tensor, labels: Tensor, _teacher: Tensor) -> Tensor:
    log_p = at_labels(x.log_softmax(-1), labels)
    return -(1 - log_p.exp()).square() * log_p


def entropy(x: Tensor, _labels: Tensor, _teacher: Tensor) -> Tensor:
    log_p = x.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def reverse_kl(x: Tensor, _labels: Tensor, teacher: Tensor) -> Tensor:
    log_p = x.log_softmax(-1)
    return (log_p.exp() * (log_p - widened(teacher).log_softmax(-1))).sum(-1)


def brier(x: Tensor, labels: Tensor, _teacher: Tensor) -> Tensor:
    p = x.softmax(-1)
    return p.square().sum(-1) - 2 * at_labels(p, labels) + 1


LOSSES: list[Loss] = [cross_entropy, soft_capped, z_loss, focal, entropy, reverse_kl, brier]


def gradient_of(loss: Loss, labels: Tensor, teacher: Tensor) -> Callable[[Tensor], Tensor]:
    def total(x: Tensor) -> Tensor:
        return loss(widened(x), labels, teacher).sum()

    return lambda x: torch.func.grad(total)(x)


def task_of(loss: Loss, formula: Formula, matrices: list[Tensor], case: Case) -> Task:
    """The formula takes `matrices`, the labels and the teacher."""
    labels = torch.randint(case.shape[1], case.shape[:1], device=case.device)
    matrices_read = len(matrices) + (loss is reverse_kl)
    return Task(
        case.name.removeprefix("derived_"),
        formula,
        [*matrices, labels, case.input()],
        case.outputs(1),
        traffic=(case.bytes_of(matrices_read), case.bytes_of(1)),
        checks_a_sample=True,
    )


def gradient(loss: Loss, case: Case) -> Task:
    def formula(x: Tensor, labels: Tensor, teacher: Tensor) -> tuple[Tensor]:
        return (gradient_of(loss, labels, teacher)(x),)

    return task_of(loss, formula, [case.input()], case)


def hvp(loss: Loss, case: Case) -> Task:
    def formula(x: Tensor, u: Tensor, labels: Tensor, teacher: Tensor) -> tuple[Tensor]:
        return (torch.func.jvp(gradient_of(loss, labels, teacher), (x,), (u,))[1],)

    task = task_of(loss, formula, case.inputs(2), case)
    if loss is cross_entropy:
        x, u, labels, _teacher = task.inputs
        # These losses are summed, where the library's are averaged.
        one = torch.ones(1, dtype=torch.int64, device=case.device)
        task.library = case.bridge.bind("ce_hvp_over", one, x, u, labels, *task.outputs)
    return task
