"""The rules of a family's four operators. Up to second order, each is another of the four.

The Hessian is symmetric, so the backward pass of `vjp` and that of `jvp` are both `vjp_jvp`. What
is left goes through the formula.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from pto_tile import _by_formula
from pto_tile._by_formula import keep_tensors, rule_for
from pto_tile._family import Family
from pto_tile._operator import Operator
from pto_tile._rules import RULES, Derivatives, Formula, Rule, apply


def _split(values: Sequence[Any], *counts: int) -> list[tuple[Any, ...]]:
    """Pieces of these lengths, and the rest."""
    ends = [*accumulate(counts, initial=0), len(values)]
    return [tuple(values[start:stop]) for start, stop in pairwise(ends)]


def _flags(bits: int, count: int) -> list[bool]:
    return [bool(bits >> k & 1) for k in range(count)]


def _only(gradients: Derivatives, wanted: int) -> Derivatives:
    return tuple(each if wanted >> k & 1 else None for k, each in enumerate(gradients))


def _nothing(count: int) -> Derivatives:
    return (None,) * count


class FamilyRules:
    """Below, `x` is the forward operator's tensors, `y` its results, and `g` their gradients."""

    takes_wide_tangents = False

    def __init__(self, family: Family, formula: Formula) -> None:
        self.family = family
        self.formula = formula
        self.tensors, self.inputs = family.forward.tensors, family.inputs
        self.results, self.saved = family.results, family.saved
        wide = self.takes_wide_tangents
        RULES[family.forward.name] = Rule(
            formula, self.keep, self.backward, self.tangent, takes_wide_tangents=wide
        )
        RULES[family.vjp.name] = Rule(
            self.vjp_formula,
            keep_tensors,
            self.vjp_backward,
            self.vjp_tangent,
            takes_wide_tangents=wide,
        )
        RULES[family.jvp.name] = rule_for(self.jvp_formula, backward=self.jvp_backward)
        self.third_order = rule_for(self.vjp_jvp_formula)
        RULES[family.vjp_jvp.name] = replace(self.third_order, backward=self.vjp_jvp_backward)

    def keep(self, ctx: Any, x: Derivatives, y: Derivatives) -> Derivatives:
        ctx.mark_non_differentiable(*y[self.results :])
        return (*keep_tensors(ctx, x, y), *y[len(y) - self.saved :])

    def for_inputs(
        self, operator: Operator, tensors: Derivatives, wanted: Sequence[bool], options: Any
    ) -> Derivatives:
        wanted = wanted[: self.inputs]
        if not any(wanted):
            return _nothing(self.inputs)
        bits = sum(flag << k for k, flag in enumerate(wanted))
        found = apply(operator, (*tensors, bits, *options[:-1]), options[-1])
        return tuple(x if flag else None for x, flag in zip(found, wanted, strict=True))

    def second(
        self,
        ctx: Any,
        at: Derivatives,
        g: Derivatives,
        d_x: Derivatives,
        d_y: Derivatives,
        options: Any,
    ) -> Derivatives:
        """The Hessian of `<g, y>` times `d_x`, for each of `at`."""
        self.refuse_constants(ctx.needs_input_grad, "gradient")
        d_saved = d_y if self.family.saves_results else _nothing(self.saved)
        tensors = (*at, *g, *d_x, *d_saved, *_nothing(self.results))
        found = self.for_inputs(self.family.vjp_jvp, tensors, ctx.needs_input_grad, options)
        return (*found, *_nothing(len(at) - self.inputs))

    def refuse_constants(self, is_moving: Sequence[bool], what: str) -> None:
        forward = self.family.forward
        for k in range(self.inputs, self.tensors):
            if is_moving[k]:
                raise NotImplementedError(
                    f"pto: {forward.title} has no {what} for {forward.names[k]}"
                )

    def backward(self, ctx: Any, g: Derivatives, at: Derivatives, *options: Any) -> Derivatives:
        g = g[: self.results]
        return self.for_inputs(self.family.vjp, (*at, *g), ctx.needs_input_grad, options)

    def tangent(self, _: Any, d_x: Derivatives, at: Derivatives, *options: Any) -> Derivatives:
        self.refuse_constants([each is not None for each in d_x], "forward-mode derivative")
        d_y = apply(self.family.jvp, (*at, *d_x[: self.inputs], *options[:-1]), options[-1])
        return (*d_y, *_nothing(len(self.family.forward.allocators) - self.results))

    def vjp_backward(
        self, ctx: Any, along: Derivatives, saved: Derivatives, wanted: int, *options: Any
    ) -> Derivatives:
        at, g = _split(saved, self.tensors + self.saved)
        d_x = _only(along, wanted)
        d_y = _nothing(self.results)
        if any(ctx.needs_input_grad[len(at) :]):
            d_y = apply(self.family.jvp, (*at, *d_x, *options[:-1]), options[-1])
        return (*self.second(ctx, at, g, d_x, d_y, options), *d_y)

    def vjp_tangent(
        self, _: Any, tangents: Derivatives, saved: Derivatives, *options: Any
    ) -> Derivatives:
        self.refuse_constants([each is not None for each in tangents], "forward-mode derivative")
        moving = (*tangents[: self.inputs], *tangents[self.tensors :])
        return apply(self.family.vjp_jvp, (*saved, *moving, *options[:-1]), options[-1])

    def jvp_backward(
        self, ctx: Any, g: Derivatives, saved: Derivatives, *options: Any
    ) -> Derivatives:
        at, d_x = _split(saved, self.tensors + self.saved)
        needed = ctx.needs_input_grad[len(at) :]
        return (
            *self.second(ctx, at, g, d_x, _nothing(self.results), options),
            *self.for_inputs(self.family.vjp, (*at, *g), needed, options),
        )

    def vjp_jvp_backward(
        self, ctx: Any, along: Derivatives, saved: Derivatives, wanted: int, *options: Any
    ) -> Derivatives:
        """It is linear in its tangents, so their gradients are still of second order."""
        counts = (self.tensors + self.saved + self.results, self.inputs, self.saved, self.results)
        of_point, of_d_x, _, of_d_g, _ = _split(ctx.needs_input_grad, *counts)
        if any(of_point):
            return self.third_order.backward(ctx, along, saved, wanted, *options)
        point = saved[: len(of_point)]
        d_x = _only(along, wanted)
        unmoved = _nothing(self.saved + self.results)
        d_y = _nothing(self.results)
        if any(of_d_g):
            at = point[: -self.results]
            d_y = apply(self.family.jvp, (*at, *d_x, *options[:-1]), options[-1])
        products = self.for_inputs(self.family.vjp_jvp, (*point, *d_x, *unmoved), of_d_x, options)
        return (*_nothing(len(point)), *products, *_nothing(self.saved), *d_y)

    def of_tensors(self, options: tuple[Any, ...]) -> Formula:
        return lambda *x: self.formula(*x, *options)[: self.results]

    def jvp_formula(self, *arguments: Any) -> tuple[Tensor, ...]:
        x, _, d_x, options = _split(arguments, self.tensors, self.saved, self.inputs)
        return _by_formula.jvp(self.of_tensors(options), x, d_x)

    def vjp_formula(self, *arguments: Any) -> tuple[Tensor, ...]:
        x, _, g, (wanted, *options) = _split(arguments, self.tensors, self.saved, self.results)
        found = _by_formula.vjp(self.of_tensors(tuple(options)), x, g, _flags(wanted, self.inputs))
        return tuple(x[0].new_zeros(0) if each is None else each for each in found)

    def vjp_jvp_formula(self, *arguments: Any) -> tuple[Tensor, ...]:
        at, g, d_x, _, d_g, rest = _split(
            arguments,
            self.tensors + self.saved,
            self.results,
            self.inputs,
            self.saved,
            self.results,
        )
        g = tuple(
            torch.zeros_like(d) if each is None and d is not None else each
            for each, d in zip(g, d_g, strict=True)
        )
        tangents = (*d_x, *_nothing(len(at) - self.inputs), *d_g)
        return _by_formula.jvp(lambda *moved: self.vjp_formula(*moved, *rest), (*at, *g), tangents)
