"""Derivatives of an operator's formula in plain PyTorch, for the orders that have no kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.pyfunctorch import coerce_cinterpreter

from pto_tile._rules import Derivatives

Formula = Callable[..., tuple[Tensor, ...]]


def or_zeros(given: Sequence[Tensor | None], like: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(torch.zeros_like(y) if x is None else x for x, y in zip(given, like, strict=True))


def _of_some(formula: Formula, at: Derivatives, positions: list[int]) -> Formula:
    def partial(*moved: Tensor) -> tuple[Tensor, ...]:
        replaced = dict(zip(positions, moved, strict=True))
        return formula(*(replaced.get(k, each) for k, each in enumerate(at)))

    return partial


def vjp(
    formula: Formula, at: Derivatives, gradients: Derivatives, wanted: Sequence[bool]
) -> Derivatives:
    positions = [k for k, is_wanted in enumerate(wanted) if is_wanted]
    if not positions:
        return (None,) * len(wanted)
    results, pull = torch.func.vjp(_of_some(formula, at, positions), *(at[k] for k in positions))
    found = dict(zip(positions, pull(or_zeros(gradients, results)), strict=True))
    return tuple(found.get(k) for k in range(len(wanted)))


def jvp(formula: Formula, at: Derivatives, tangents: Derivatives) -> tuple[Tensor, ...]:
    """By reverse mode twice, since forward mode cannot start while dual tensors are in use."""
    positions = [k for k, tangent in enumerate(tangents) if tangent is not None]
    if not positions:
        return tuple(map(torch.zeros_like, formula(*at)))
    results, pull = torch.func.vjp(_of_some(formula, at, positions), *(at[k] for k in positions))
    push = torch.func.vjp(pull, tuple(map(torch.zeros_like, results)))[1]
    return tuple(push(tuple(tangents[k] for k in positions))[0])


def jvp_in_rule(formula: Formula, at: Derivatives, tangents: Derivatives) -> tuple[Tensor, ...]:
    """A tangent is asked for in the midst of a transform's own dispatch, where no other can start.

    So this steps out to the transforms around that one.
    """
    innermost = _functorch.peek_interpreter_stack()
    if innermost is None:
        return jvp(formula, at, tangents)
    transform: Any = coerce_cinterpreter(innermost)
    level = transform.level()

    def unwrapped(tensors: Derivatives) -> Derivatives:
        return tuple(x if x is None else _functorch._unwrap_for_grad(x, level) for x in tensors)

    at, tangents = unwrapped(at), unwrapped(tangents)
    keys, excluding = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with (
        transform.lower(),
        excluding(keys.FuncTorchDynamicLayerFrontMode, False),
        excluding(keys.FuncTorchGradWrapper, False),
    ):
        found = jvp(formula, at, tangents)
    return tuple(_functorch._wrap_for_grad(each, level) for each in found)
