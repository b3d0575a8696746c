"""The rules of a loaded kernel's operators, in the words of `_loaded`. Each is another of them.

A last term is linear in each other term, and its slope by one is the derivative along the
directions that this one lacks. So a gradient needs a higher order only where it is by term 0.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pto_tile._loaded import Derivative
from pto_tile._rules import Derivatives, Rule, apply

Axes = Sequence[int | None]


class _Rules:
    def __init__(self, operator: Derivative) -> None:
        self.operator = operator
        self.width = len(operator.moving)

    def keep(self, ctx: Any, tensors: Derivatives, results: tuple[Tensor, ...]) -> Derivatives:
        ctx.set_materialize_grads(False)
        pairs = zip(self.operator.results, results, strict=True)
        ctx.mark_non_differentiable(*(y for each, y in pairs if not each.moves))
        return tensors

    def derive(
        self, saved: Derivatives, terms: list[Derivatives], options: Any, wanted: int | None = None
    ) -> Derivatives:
        """The float results for `terms`, in reverse mode if some gradients are `wanted`."""
        own, reverse = self.operator, wanted is not None
        operator = own.loaded.derivative(reverse, len(terms).bit_length() - 1)
        width = len(operator.term)
        tensors = [x for term in terms for x in (*term, *[None] * width)[:width]]
        scalars = options[: len(own.loaded.scalars) + len(own.loaded.free_dims)]
        arguments = (*saved[: len(own.fixed)], *tensors, *scalars, *[wanted] * reverse)
        return apply(operator, arguments, options[-1])

    def tangent(
        self, _: Any, tangents: Derivatives, saved: Derivatives, *options: Any
    ) -> Derivatives:
        operator = self.operator
        terms = [*operator.terms_of(saved), *operator.terms_of(tangents)]
        if not any(each.moves for each in operator.results):
            return (None,) * len(operator.results)
        found = iter(self.derive(saved, terms, options, options[-2] if operator.reverse else None))
        return tuple(next(found) if each.moves else None for each in operator.results)

    def backward(
        self, ctx: Any, incoming: Derivatives, saved: Derivatives, *options: Any
    ) -> Derivatives:
        operator, arguments = self.operator, (*saved, *options[:-1])
        given = tuple(
            g if operator.is_given(k, arguments) else None
            for k, (each, g) in enumerate(zip(operator.results, incoming, strict=True))
            if each.moves
        )
        terms = operator.terms_of(saved)
        found: list[Tensor | None] = [None] * len(operator.fixed)
        for number, needed in enumerate(operator.terms_of(ctx.needs_input_grad)):
            lacking = [term for k, term in enumerate(terms) if k & number == 0]
            if operator.reverse:
                lacking += [given, *[()] * (len(lacking) - 1)]
            else:
                lacking[0] = (*lacking[0], *given)
            found += self.by_inputs(saved, lacking, needed[: self.width], options)
            of_outputs = needed[self.width :]
            found += (
                self.derive(saved, lacking, options)
                if any(of_outputs)
                else [None] * len(of_outputs)
            )
        return tuple(found)

    def by_inputs(
        self, saved: Derivatives, terms: list[Derivatives], needed: Sequence[bool], options: Any
    ) -> Derivatives:
        if not any(needed):
            return (None,) * len(needed)
        for each, is_needed in zip(self.operator.moving, needed, strict=True):
            if is_needed and each.role == "InOut":
                raise NotImplementedError(
                    f"pto: {self.operator.title} has no gradient for {each.name}, which it "
                    "overwrites; give the kernel an In to read and an Out to write"
                )
        return self.derive(saved, terms, options, sum(flag << k for k, flag in enumerate(needed)))

    def mapped(self, count: int, arguments: list[Any], axes: Axes, backend: str) -> list[Tensor]:
        """The samples join in one launch where the kernel takes its rows one by one."""
        operator = self.operator
        dim = operator.loaded.independent_dim
        joins = [each.extents[0] == dim for each in operator.sources]
        shares_all_else = all(a is None or j for a, j in zip(axes, joins, strict=False)) and all(
            each.extents[0] == dim or not operator.is_given(k, arguments)
            for k, each in enumerate(operator.results)
        )
        if dim is None or not shares_all_else:
            return self.one_by_one(count, arguments, axes, backend)
        stacked = {
            k: x.expand(count, *x.shape) if axis is None else x.movedim(axis, 0)
            for k, (x, axis, is_joined) in enumerate(zip(arguments, axes, joins, strict=False))
            if is_joined and x is not None
        }
        rows = [x.shape[1] if x.ndim > 1 else None for x in stacked.values()]
        if not rows or rows[0] is None or any(each != rows[0] for each in rows):
            return self.one_by_one(count, arguments, axes, backend)
        joined = [stacked[k].flatten(0, 1) if k in stacked else x for k, x in enumerate(arguments)]
        return [
            y.unflatten(0, (count, rows[0])) if operator.is_given(k, joined) else y.expand(count, 0)
            for k, y in enumerate(apply(operator, tuple(joined), backend))
        ]

    def one_by_one(
        self, count: int, arguments: list[Any], axes: Axes, backend: str
    ) -> list[Tensor]:
        pairs = list(zip(arguments, axes, strict=True))
        if count == 0:
            like = [x if axis is None else x.sum(axis, dtype=x.dtype) for x, axis in pairs]
            results = (allocate(*like) for allocate in self.operator.allocators)
            return [y.expand(0, *y.shape) for y in results]
        samples = (
            tuple(x if axis is None else x.select(axis, k) for x, axis in pairs)
            for k in range(count)
        )
        found = [apply(self.operator, sample, backend) for sample in samples]
        return [torch.stack(each) for each in zip(*found, strict=True)]


def rule_of(operator: Derivative) -> Rule:
    rules = _Rules(operator)

    def itself(*arguments: Any) -> tuple[Tensor, ...]:
        return apply(operator, arguments, "auto")

    return Rule(itself, rules.keep, rules.backward, rules.tangent, rules.mapped)
