"""How PyTorch's two modes of differentiation reach an operator's derivatives.

A rule is applied in the operator's own autograd kernel, as PyTorch's are. The dispatcher comes by
there once for each nested transform, so rules work in any nesting, and under the compiler.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from pto_tile._operator import Operator, is_watched
from pto_tile._tangents import refuse_tangents

Derivatives = tuple[Tensor | None, ...]


@dataclass(frozen=True)
class Rule:
    """`keep(ctx, tensors, results)` chooses the tensors to save.

    `backward` and `jvp` take autograd's context, the gradients of the results or the tangents of
    the tensors, what was saved, and the inputs that are not tensors. `backward` gives the gradients
    of the leading inputs, and the rest must need none.
    """

    keep: Callable[[Any, Derivatives, tuple[Tensor, ...]], Derivatives]
    backward: Callable[..., Derivatives]
    jvp: Callable[..., Derivatives] | None = None


RULES: dict[str, Rule] = {}


def apply(
    operator: Operator, arguments: tuple[Any, ...], backend: str, *given: Tensor
) -> tuple[Tensor, ...]:
    way = operator.dispatch if is_watched(arguments) else operator.launch
    return tuple(way(arguments, backend, given))


def _has_tangent(argument: object) -> bool:
    return isinstance(argument, Tensor) and forward_ad.unpack_dual(argument).tangent is not None


def _function_for(operator: Operator, rule: Rule | None, below: Callable[..., Any]) -> Any:
    def forward(ctx: Any, *arguments: Any) -> Any:
        *inputs, (keys, records, carries_tangents) = arguments
        # A Function turns both off, which would hide the call from the transforms around this one.
        with torch.set_grad_enabled(records), forward_ad._set_fwd_grad_enabled(carries_tangents):
            found = below(keys, *inputs)
        if rule is not None:
            tensors, ctx.options = tuple(inputs[: operator.tensors]), inputs[operator.tensors :]
            kept = rule.keep(ctx, tensors, found if isinstance(found, tuple) else (found,))
            ctx.save_for_backward(*kept)
            ctx.save_for_forward(*kept)
        return found

    def backward(ctx: Any, *incoming: Tensor) -> Derivatives:
        if rule is None:
            raise RuntimeError(f"pto: {operator.name} has no autograd formula")
        needed = ctx.needs_input_grad
        found = rule.backward(ctx, incoming, ctx.saved_tensors, *ctx.options)
        if True in needed[len(found) :]:
            name = operator.names[needed.index(True, len(found))]
            raise NotImplementedError(f"pto: {operator.name} has no gradient for {name}")
        return tuple(found[k] if is_needed else None for k, is_needed in enumerate(needed))

    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        assert rule is not None
        assert rule.jvp is not None
        # An outer transform must see the tangents of what is saved, and this one must not.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = tuple(
                x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors
            )
            return rule.jvp(ctx, tangents[: operator.tensors], saved, *ctx.options)

    methods = {each.__name__: staticmethod(each) for each in (forward, backward, jvp)}
    return type(f"pto_{operator.name}", (torch.autograd.function._SingleLevelFunction,), methods)


def autograd_kernel(operator: Operator) -> Callable[..., Any]:
    overload = getattr(torch.ops.pto, operator.name).default
    rule = RULES.get(operator.name)

    def below(keys: Any, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return overload.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    function = _function_for(operator, rule, below)

    @torch._disable_dynamo
    def kernel(keys: Any, *arguments: Any) -> Any:
        if rule is None or rule.jvp is None:
            refuse_tangents(operator.name, zip(operator.names, arguments, strict=False))
        records = torch.is_grad_enabled()
        if not (records and torch._C._any_requires_grad(*arguments)) and not any(
            map(_has_tangent, arguments)
        ):
            return below(keys, *arguments)
        with enable_single_level_autograd_function():
            return function.apply(*arguments, (keys, records, torch._C._is_fwd_grad_enabled()))

    return kernel
