"""Derivatives of an operator's formula in plain PyTorch, for the orders that have no kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pto_tile._rules import Derivatives, Formula, Rule
from pto_tile._transforms import living, outside_tangents

OfTensors = Callable[..., tuple[Tensor, ...]]


def _pulling_back(function: OfTensors, at: Any, positions: list[int]) -> Any:
    def partial(*moved: Tensor) -> tuple[Tensor, ...]:
        replaced = dict(zip(positions, moved, strict=True))
        return function(*(replaced.get(k, each) for k, each in enumerate(at)))

    return torch.func.vjp(partial, *(living(at[k]) for k in positions))


def vjp(
    function: OfTensors, at: Derivatives, gradients: Derivatives, wanted: Sequence[bool]
) -> Derivatives:
    positions = [k for k, is_wanted in enumerate(wanted) if is_wanted]
    if not positions:
        return (None,) * len(wanted)
    results, pull = _pulling_back(function, at, positions)
    given = zip(gradients, results, strict=True)
    found = pull(tuple(torch.zeros_like(y) if g is None else g for g, y in given))
    return tuple(dict(zip(positions, found, strict=True)).get(k) for k in range(len(wanted)))


def jvp(function: OfTensors, at: Derivatives, tangents: Derivatives) -> tuple[Tensor, ...]:
    """By reverse mode twice, since forward mode cannot start while dual tensors are in use."""
    positions = [k for k, tangent in enumerate(tangents) if tangent is not None]
    if not positions:
        return tuple(map(torch.zeros_like, function(*at)))
    results, pull = _pulling_back(function, at, positions)
    push = torch.func.vjp(pull, tuple(map(torch.zeros_like, results)))[1]
    return tuple(push(tuple(tangents[k] for k in positions))[0])


def keep_tensors(ctx: Any, tensors: Derivatives, _results: Derivatives) -> Derivatives:
    ctx.set_materialize_grads(False)
    return tensors


def rule_for(
    formula: Formula,
    *,
    backward: Callable[..., Derivatives] | None = None,
    tangent: Callable[..., Derivatives] | None = None,
) -> Rule:
    """Saves an operator's tensors, and takes from `formula` each mode that is not given."""

    def with_options(options: tuple[Any, ...]) -> OfTensors:
        return lambda *tensors: formula(*tensors, *options[:-1])

    def by_vjp(ctx: Any, g: Derivatives, saved: Derivatives, *options: Any) -> Derivatives:
        return vjp(with_options(options), saved, g, ctx.needs_input_grad[: len(saved)])

    def by_jvp(_: Any, tangents: Derivatives, saved: Derivatives, *options: Any) -> Derivatives:
        return outside_tangents(
            lambda at, along: jvp(with_options(options), at, along), saved, tangents
        )

    return Rule(formula, keep_tensors, backward or by_vjp, tangent or by_jvp)
