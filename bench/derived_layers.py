"""The tasks of examples/losses/layers.hpp: the backward pass of each forward kernel."""

from collections.abc import Callable
from functools import partial

import torch
from case import Case
from gallery_task import Task
from layers import EPSILON
from torch import Tensor
from torch.nn import functional


def backward_of(forward: Callable[..., Tensor], primals: list[Tensor], case: Case) -> Task:
    """The inputs are the primals and then the cotangent. Each primal gets a gradient."""

    def formula(*inputs: Tensor) -> tuple[Tensor, ...]:
        pull_back = torch.func.vjp(forward, *inputs[:-1])[1]
        return tuple(pull_back(inputs[-1]))

    dy = case.input()
    # Autograd's own pass starts from what its forward pass saved.
    leaves = [primal.detach().requires_grad_() for primal in primals]
    y = forward(*leaves)
    return Task(
        case.name.removeprefix("derived_"),
        formula,
        [*primals, dy],
        [torch.empty_like(primal) for primal in primals],
        eager=lambda *_: torch.autograd.grad(y, leaves, dy, retain_graph=True),
    )


def rms_norm(case: Case) -> Task:
    def forward(x: Tensor, w: Tensor) -> Tensor:
        return functional.rms_norm(x, w.shape, w, EPSILON)

    task = backward_of(forward, [case.input(), *case.vectors(1)], case)
    dx, dw = task.outputs
    task.library = case.bridge.bind("rms_norm_backward", *task.inputs, dw, dx)
    return task


def layer_norm(case: Case) -> Task:
    def forward(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return functional.layer_norm(x, w.shape, w, b, EPSILON)

    task = backward_of(forward, [case.input(), *case.vectors(2)], case)
    (x, w, _b, dy), (dx, dw, db) = task.inputs, task.outputs
    task.library = case.bridge.bind("layer_norm_backward", x, w, dy, dw, db, dx)
    return task


def softmax(name: str, case: Case) -> Task:
    forward, x = partial(getattr(torch, name), dim=-1), case.input()
    task = backward_of(forward, [x], case)
    # The library starts from the saved result, which the derived kernel finds again.
    task.library = case.bridge.bind(f"{name}_backward", forward(x), task.inputs[-1], *task.outputs)
    return task


def glu(name: str, activation: Callable[[Tensor], Tensor], case: Case) -> Task:
    task = backward_of(lambda gate, up: activation(gate) * up, case.inputs(2), case)
    dgate, dup = task.outputs
    task.library = case.bridge.bind(f"{name}_backward", *task.inputs, dup, dgate)
    return task


TASKS: dict[str, Callable[[Case], Task]] = {
    "rms_norm": rms_norm,
    "layer_norm": layer_norm,
    "softmax": partial(softmax, "softmax"),
    "log_softmax": partial(softmax, "log_softmax"),
    "swiglu": partial(glu, "swiglu", functional.silu),
    "geglu": partial(glu, "geglu", functional.gelu),
}
