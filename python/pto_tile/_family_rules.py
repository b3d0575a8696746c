"""The rules of a family's four operators. Up to second order, each is another of the four.

The Hessian is symmetric, so the backward pass of `vjp` and that of `jvp` are both `vjp_jvp`. What
is left goes through the formula.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from torch import Tensor

from pto_tile import _by_formula
from pto_tile._family import Family
from pto_tile._rules import RULES, Derivatives, Rule, apply

Formula = Callable[..., tuple[Tensor, ...]]


def _split(values: Sequence[Any], *counts: int) -> list[tuple[Any, ...]]:
    ends = accumulate(counts, initial=0)
    return [tuple(values[start:stop]) for start, stop in pairwise(ends)]


def _bits(flags: Sequence[bool]) -> int:
    return sum(flag << k for k, flag in enumerate(flags))


def _flags(bits: int, count: int) -> list[bool]:
    return [bool(bits >> k & 1) for k in range(count)]


def _keep_tensors(ctx: Any, tensors: Derivatives, _results: Derivatives) -> Derivatives:
    ctx.set_materialize_grads(False)
    return tensors


def _keep_both(ctx: Any, tensors: Derivatives, results: Derivatives) -> Derivatives:
    return (*_keep_tensors(ctx, tensors, results), *results)


class FamilyRules:
    """`formula` takes the forward operator's arguments, but for the backend.

    Below, `x` is the forward operator's tensors, `y` its results, and `g` their gradients.
    """

    def __init__(self, family: Family, formula: Formula) -> None:
        self.family = family
        self.formula = formula
        self.tensors, self.inputs = family.forward.tensors, family.inputs
        self.results = family.results
        self.no_results = (None,) * family.results

    def register(self) -> None:
        family = self.family
        RULES[family.forward.name] = Rule(_keep_both, self.forward_backward, self.forward_jvp)
        RULES[family.vjp.name] = Rule(_keep_tensors, self.vjp_backward, self.vjp_jvp)
        RULES[family.jvp.name] = Rule(_keep_both, self.jvp_backward, self.jvp_jvp)
        RULES[family.vjp_jvp.name] = Rule(_keep_tensors, self.second_backward, self.second_jvp)

    def for_inputs(
        self, operator: Any, tensors: Derivatives, wanted: Sequence[bool], options: Any
    ) -> Derivatives:
        """The gradients that are wanted, and None for the forward operator's other tensors."""
        wanted = wanted[: self.inputs]
        if not any(wanted):
            return (None,) * self.inputs
        found = apply(operator, (*tensors, _bits(wanted), *options[:-1]), options[-1])
        return tuple(x if flag else None for x, flag in zip(found, wanted, strict=True))

    def padded(self, gradients: Derivatives) -> Derivatives:
        return (*gradients, *(None,) * (self.tensors - self.inputs), *self.no_results)

    def forward_backward(
        self, ctx: Any, g: Derivatives, saved: Derivatives, *options: Any
    ) -> Derivatives:
        return self.for_inputs(self.family.vjp, (*saved, *g), ctx.needs_input_grad, options)

    def forward_jvp(
        self, _: Any, d_x: Derivatives, saved: Derivatives, *options: Any
    ) -> Derivatives:
        return apply(self.family.jvp, (*saved, *d_x[: self.inputs], *options[:-1]), options[-1])

    def vjp_backward(
        self, ctx: Any, along: Derivatives, saved: Derivatives, wanted: int, *options: Any
    ) -> Derivatives:
        flags = _flags(wanted, self.inputs)
        d_x = tuple(each if flag else None for each, flag in zip(along, flags, strict=True))
        needed = ctx.needs_input_grad
        d_y: Derivatives = self.no_results
        if any(needed[self.tensors + self.results :]):
            d_y = self.forward_jvp(ctx, d_x, saved[: -self.results], *options)
        tensors = (*saved, *d_x, *d_y, *self.no_results)
        return (*self.padded(self.for_inputs(self.family.vjp_jvp, tensors, needed, options)), *d_y)

    def vjp_jvp(
        self, _: Any, tangents: Derivatives, saved: Derivatives, wanted: int, *options: Any
    ) -> Derivatives:
        moving = (*tangents[: self.inputs], *tangents[self.tensors :])
        return apply(self.family.vjp_jvp, (*saved, *moving, wanted, *options[:-1]), options[-1])

    def jvp_backward(
        self, ctx: Any, g: Derivatives, saved: Derivatives, *options: Any
    ) -> Derivatives:
        at, moving = _split(saved, self.tensors + self.results, self.inputs + self.results)
        needed = ctx.needs_input_grad
        second = (*at, *g, *moving, *self.no_results)
        return (
            *self.padded(self.for_inputs(self.family.vjp_jvp, second, needed, options)),
            *self.for_inputs(self.family.vjp, (*at, *g), needed[len(at) :], options),
        )

    def jvp_jvp(
        self, _: Any, tangents: Derivatives, saved: Derivatives, *options: Any
    ) -> Derivatives:
        def tangent(*tensors: Tensor | None) -> tuple[Tensor, ...]:
            x, _y, d_x = _split(tensors, self.tensors, self.results, self.inputs)
            return _by_formula.jvp(lambda *x: self.formula(*x, *options[:-1]), x, d_x)

        return _by_formula.jvp_in_rule(tangent, saved[: -self.results], tangents)

    def second_formula(self, wanted: int, options: Any) -> Formula:
        flags = _flags(wanted, self.inputs)

        def gradients(*tensors: Any) -> tuple[Tensor, ...]:
            x, g = _split(tensors, self.tensors, self.results)
            found = _by_formula.vjp(lambda *x: self.formula(*x, *options[:-1]), x, g, flags)
            return tuple(x[0].new_zeros(0) if each is None else each for each in found)

        def second(*tensors: Any) -> tuple[Tensor, ...]:
            results = self.results
            x, y, g, d_x, _d_y, d_g = _split(
                tensors, self.tensors, results, results, self.inputs, results, results
            )
            g = _by_formula.or_zeros(g, y)
            return _by_formula.jvp(gradients, (*x, *g), (*self.padded(d_x)[: self.tensors], *d_g))

        return second

    def second_backward(
        self, ctx: Any, g: Derivatives, saved: Derivatives, wanted: int, *options: Any
    ) -> Derivatives:
        needed = ctx.needs_input_grad[: len(saved)]
        return _by_formula.vjp(self.second_formula(wanted, options), saved, g, needed)

    def second_jvp(
        self, _: Any, tangents: Derivatives, saved: Derivatives, wanted: int, *options: Any
    ) -> Derivatives:
        return _by_formula.jvp_in_rule(self.second_formula(wanted, options), saved, tangents)
