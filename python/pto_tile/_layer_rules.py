"""The derivatives of the functions of each row or element."""

from typing import Any

from torch import Tensor

from pto_tile import _by_formula, _formulas, _library
from pto_tile._by_formula import rule_for
from pto_tile._family_rules import FamilyRules
from pto_tile._operator import Operator
from pto_tile._rules import DECOMPOSITIONS, RULES, Derivatives, Formula, Rule, apply


def _register_softmax(
    forward: Operator, backward: Operator, tangent: Operator, second: Operator, *formulas: Formula
) -> None:
    """Only the result is saved, so each derivative is a function of that."""
    of_forward, of_backward = formulas

    def times(operator: Operator) -> Any:
        return lambda _, vector, out, backend: apply(operator, (*out, *vector), backend)

    def of_second(*tensors: Tensor | None) -> tuple[Tensor, ...]:
        return _by_formula.jvp(of_backward, tensors[:2], tensors[2:])

    RULES[forward.name] = Rule(of_forward, lambda _, _x, out: out, times(backward), times(tangent))
    RULES[backward.name] = rule_for(
        of_backward,
        backward=lambda _, along, at, backend: apply(
            _library.SOFTMAX_BACKWARD_VJP, (*at, *along, forward is _library.LOG_SOFTMAX), backend
        ),
        tangent=lambda _, moving, at, backend: apply(second, (*at, *moving), backend),
    )
    RULES[second.name] = rule_for(of_second)


def _softmax_backward_vjp(out: Tensor, grad: Tensor, along: Tensor, is_log: bool) -> Any:
    formula = _formulas.log_softmax_backward if is_log else _formulas.softmax_backward
    return _by_formula.vjp(formula, (out, grad), (along,), (True, True))


def _log_softmax_jvp_backward(_: Any, along: Any, at: Any, backend: str) -> Derivatives:
    """That tangent is the transpose of the backward pass, so the two swap their vectors."""
    out, d_x = at
    of_out = apply(_library.LOG_SOFTMAX_BACKWARD_JVP, (out, *along, d_x, None), backend)
    return *of_out, *apply(_library.LOG_SOFTMAX_BACKWARD, (out, *along), backend)


def _register_rotation(operator: Operator, opposite: Operator, formula: Formula) -> None:
    def keep(ctx: Any, tensors: Derivatives, _results: Derivatives) -> Derivatives:
        ctx.set_materialize_grads(False)
        return tensors[1:]

    def backward(_: Any, grad: Derivatives, tables: Derivatives, *options: Any) -> Derivatives:
        return apply(opposite, (*grad, *tables, *options[:-1]), options[-1])

    def tangent(_: Any, moving: Derivatives, tables: Derivatives, *options: Any) -> Derivatives:
        if moving[1] is not None or moving[2] is not None:
            name = "sin" if moving[1] is None else "cos"
            raise NotImplementedError(
                f"pto: {operator.name} has no forward-mode derivative for {name}"
            )
        return apply(operator, (moving[0], *tables, *options[:-1]), options[-1])

    RULES[operator.name] = Rule(formula, keep, backward, tangent)


def _register_add_rms_norm() -> None:
    norm = _library.RMS_NORM_FAMILY

    def formula(x: Tensor, residual: Tensor, weight: Any, eps: float) -> tuple[Tensor, Tensor]:
        total = x + residual
        return _formulas.rms_norm(total, weight, eps)[0], total

    def backward(
        _: Any, grads: Derivatives, at: Derivatives, eps: float, backend: str
    ) -> Derivatives:
        grad_x, grad_weight = apply(_library.ADD_RMS_NORM_BACKWARD, (*at, *grads, eps), backend)
        return grad_x, grad_x, grad_weight

    def tangent(_: Any, moving: Any, at: Derivatives, eps: float, backend: str) -> Derivatives:
        d_sum = moving[0] + moving[1]
        return *apply(norm.jvp, (*at, d_sum, moving[2], eps), backend), d_sum

    def backward_in_parts(
        total: Tensor, weight: Any, grad: Tensor, grad_sum: Tensor, eps: float, backend: str
    ) -> tuple[Tensor, Tensor]:
        wanted = 0b01 if weight is None else 0b11
        grad_x, grad_weight = apply(norm.vjp, (total, weight, grad, wanted, eps), backend)
        return grad_x + grad_sum, grad_weight

    RULES[_library.ADD_RMS_NORM.name] = Rule(
        formula, lambda _, x, y: (y[1], x[2]), backward, tangent
    )
    DECOMPOSITIONS[_library.ADD_RMS_NORM_BACKWARD.name] = backward_in_parts


def register() -> None:
    _register_softmax(
        _library.SOFTMAX,
        _library.SOFTMAX_BACKWARD,
        _library.SOFTMAX_BACKWARD,  # Its Jacobian is symmetric.
        _library.SOFTMAX_BACKWARD_JVP,
        _formulas.softmax,
        _formulas.softmax_backward,
    )
    _register_softmax(
        _library.LOG_SOFTMAX,
        _library.LOG_SOFTMAX_BACKWARD,
        _library.LOG_SOFTMAX_JVP,
        _library.LOG_SOFTMAX_BACKWARD_JVP,
        _formulas.log_softmax,
        _formulas.log_softmax_backward,
    )
    RULES[_library.LOG_SOFTMAX_JVP.name] = rule_for(
        _formulas.log_softmax_jvp, backward=_log_softmax_jvp_backward
    )
    RULES[_library.SOFTMAX_BACKWARD_VJP.name] = rule_for(_softmax_backward_vjp)
    FamilyRules(_library.RMS_NORM_FAMILY, _formulas.rms_norm)
    FamilyRules(_library.LAYER_NORM_FAMILY, _formulas.layer_norm)
    FamilyRules(_library.SWIGLU_FAMILY, _formulas.swiglu)
    FamilyRules(_library.GEGLU_FAMILY, _formulas.geglu)
    FamilyRules(_library.ACTIVATION_FAMILY, _formulas.activation)
    _register_add_rms_norm()
    _register_rotation(_library.ROPE, _library.ROPE_BACKWARD, _formulas.rope)
    _register_rotation(_library.ROPE_BACKWARD, _library.ROPE, _formulas.rope_backward)
