"""The tasks of examples/gallery/totals.hpp."""

import torch
from case import Case
from gallery_task import Task, empty, widened
from harness import FP32
from layers import EPSILON
from torch import Tensor


def sum_of_squares(case: Case) -> Task:
    def by_norms(x: Tensor) -> tuple[Tensor]:
        return (torch.linalg.vector_norm(x, dim=1, dtype=FP32).square().sum(),)

    return Task(
        "sum_of_squares",
        lambda x: (widened(x).square().sum(),),
        [case.input()],
        [empty(case, 1)],
        eager=by_norms,
        triton="totals.sum_of_squares",
    )


def bias_gradient(case: Case) -> Task:
    return Task(
        "bias_gradient",
        lambda dy: (dy.sum(0, dtype=torch.promote_types(dy.dtype, FP32)),),
        [case.input()],
        [empty(case, case.shape[1])],
        triton="totals.bias_gradient",
    )


def distillation_loss(case: Case) -> Task:
    def formula(student: Tensor, teacher: Tensor) -> tuple[Tensor]:
        log_q, log_p = widened(student).log_softmax(-1), widened(teacher).log_softmax(-1)
        return ((log_p.exp() * (log_p - log_q)).sum(-1).mean(),)

    inputs, outputs = case.inputs(2), [empty(case, 1)]
    return Task("distillation_loss", formula, inputs, outputs, triton="totals.distillation_loss")


def rms_norm_backward(case: Case) -> Task:
    def formula(x: Tensor, weight: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        scale = (widened(x).square().mean(-1, keepdim=True) + EPSILON).rsqrt()
        normal, dnormal = x * scale, widened(dy) * weight
        dx = (dnormal - normal * (dnormal * normal).mean(-1, keepdim=True)) * scale
        return dx.to(x.dtype), (dy * normal).sum(0)

    (x, dy), (weight,) = case.inputs(2), case.vectors(1)
    # Autograd's own pass starts from the scales that its forward pass saved.
    leaves = [tensor.detach().requires_grad_() for tensor in [x, weight]]
    y = torch.nn.functional.rms_norm(leaves[0], weight.shape, leaves[1], EPSILON)
    return Task(
        "rms_norm_backward",
        formula,
        [x, weight, dy],
        [*case.outputs(1), empty(case, len(weight))],
        eager=lambda *_: torch.autograd.grad(y, leaves, dy, retain_graph=True),
        triton="totals.rms_norm_backward",
    )


def embedding_gradient(case: Case) -> Task:
    count, width, vocabulary = case.shape
    dy, dtable = case.random(count, width), case.random(vocabulary, width)
    return Task(
        "embedding_gradient",
        lambda dy, tokens, dtable: (dtable.index_add_(0, tokens, dy),),
        [dy, torch.randint(vocabulary, (count,), device=case.device), dtable],
        updated=[dtable],
        triton="totals.embedding_gradient",
        traffic=(2 * dy.nbytes, dy.nbytes),
    )
