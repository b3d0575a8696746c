"""The tasks of examples/gallery/recurrences.hpp."""

import torch
from case import Case
from gallery_task import Task
from torch import Tensor

STATES = 16


def states(a: Tensor, h: Tensor) -> Tensor:
    """h = a * h + x along axis 1, by doubling: PyTorch would launch a loop step by step."""
    for gap in [2**power for power in range((h.shape[1] - 1).bit_length())]:
        h = torch.cat([h[:, :gap], torch.addcmul(h[:, gap:], a[:, gap:], h[:, :-gap])], 1)
        a = torch.cat([a[:, :gap], a[:, gap:] * a[:, :-gap]], 1)
    return h


def cumsum(case: Case) -> Task:
    inputs, outputs = case.inputs(1), case.outputs(1)
    return Task("cumsum", lambda x: (x.cumsum(1),), inputs, outputs, triton="recurrences.cumsum")


def recurrence(kernel: str, case: Case) -> Task:
    # Decays near 1, so that a state which is lost between chunks shows.
    a, x = (case.random(*case.shape) + 5).sigmoid(), case.random(*case.shape)
    triton = f"recurrences.{kernel}"
    return Task(kernel, lambda a, x: (states(a, x),), [a, x], case.outputs(1), triton=triton)


def along_rows(case: Case) -> Task:
    return recurrence("row_recurrence", case)


def along_time(case: Case) -> Task:
    return recurrence("time_recurrence", case)


def selective_scan(case: Case) -> Task:
    def formula(
        x: Tensor, steps: Tensor, rates: Tensor, entry: Tensor, readout: Tensor
    ) -> tuple[Tensor]:
        h = states((steps[..., None] * rates).exp(), (steps * x)[..., None] * entry[:, :, None])
        return ((h * readout[:, :, None]).sum(-1),)

    batch, length, channels = case.shape
    x, steps = case.random(*case.shape), 0.1 * case.random(*case.shape).sigmoid()
    rates = -case.random(channels, STATES).exp()
    inputs = [x, steps, rates, *(case.random(batch, length, STATES) for _ in range(2))]
    triton = "recurrences.selective_scan"
    return Task("selective_scan", formula, inputs, case.outputs(1), triton=triton)
