"""The derivatives of the cross-entropy and of its Hessian-vector product."""

from typing import Any

import torch
from torch import Tensor

from pto_tile import _formulas, _inplace, _loss_library
from pto_tile._by_formula import rule_for
from pto_tile._family_rules import FamilyRules
from pto_tile._precision import widened
from pto_tile._rules import DECOMPOSITIONS, RULES, Derivatives, Rule, apply


class LossRules(FamilyRules):
    """The gradient may take the logits' memory."""

    takes_wide_tangents = True

    def keep(self, ctx: Any, x: Derivatives, y: Derivatives) -> Derivatives:
        _inplace.note_request(ctx, ctx.options[-2])
        return super().keep(ctx, x, y)

    def backward(self, ctx: Any, g: Derivatives, at: Any, *options: Any) -> Derivatives:
        out = _inplace.memory_for_gradient(ctx, *at, g[0])
        if out is None:
            return super().backward(ctx, g, at, *options)
        return apply(self.family.vjp, (*at, g[0], 1, *options[:-1]), options[-1], out)


def _hessian_times(logits: Tensor, vector: Tensor, rest: tuple[Any, ...]) -> Tensor:
    return apply(_loss_library.CE_HVP, (logits, vector, *rest[:-1]), rest[-1])[0]


def _third_derivative(logits: Tensor, u: Tensor, v: Tensor, rest: tuple[Any, ...]) -> Tensor:
    """The product, dotted with `v`, is the covariance of `u` and `v` under the softmax."""
    x = widened(logits)
    (p,) = _formulas.softmax(x)
    centred_u, centred_v = (each - (p * each).sum(-1, keepdim=True) for each in (u, v))
    return _hessian_times(x, centred_u * centred_v, rest)


def _hvp_backward(ctx: Any, grads: Any, saved: Any, *options: Any) -> Derivatives:
    logits, u, rest = saved[0], saved[1], (*saved[2:], *options)
    needed = ctx.needs_input_grad
    return (
        _third_derivative(logits, u, grads[0], rest).to(logits.dtype) if needed[0] else None,
        _hessian_times(logits, grads[0], rest) if needed[1] else None,
    )


def _hvp_tangent(_: Any, moving: Any, saved: Any, *options: Any) -> Derivatives:
    logits, u, rest = saved[0], saved[1], (*saved[2:], *options)
    terms = []
    if moving[0] is not None:
        terms.append(_third_derivative(logits, u, moving[0], rest).to(u.dtype))
    if moving[1] is not None:
        terms.append(_hessian_times(logits, moving[1], rest))
    return (terms[0] if len(terms) == 1 else torch.add(*terms),)


def _register_plain(rules: LossRules) -> None:
    """`cross_entropy` has the derivatives of the operator that takes every option."""

    def in_full(rule: Any) -> Any:
        return lambda *x: rule(*x[:-2], *_loss_library.PLAIN, *x[-2:])[:2]

    RULES[_loss_library.CROSS_ENTROPY.name] = Rule(
        lambda *x: _formulas.cross_entropy(*x[:-1], *_loss_library.PLAIN)[::3],
        rules.keep,
        in_full(rules.backward),
        in_full(rules.tangent),
        takes_wide_tangents=rules.takes_wide_tangents,
    )


def register() -> None:
    _register_plain(LossRules(_loss_library.CROSS_ENTROPY_FAMILY, _formulas.cross_entropy))
    RULES[_loss_library.CE_HVP.name] = rule_for(
        _formulas.ce_hvp, backward=_hvp_backward, tangent=_hvp_tangent
    )
    DECOMPOSITIONS[_loss_library.CROSS_ENTROPY_BACKWARD.name] = lambda *arguments: apply(
        _loss_library.CROSS_ENTROPY_FAMILY.vjp,
        (*arguments[:5], 1, *arguments[5:-1], *_loss_library.PLAIN, False),
        arguments[-1],
    )[0]
