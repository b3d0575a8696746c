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
from pto_tile._tangents import has_tangent, primal_of, refuse_tangents

Derivatives = tuple[Tensor | None, ...]


# An operator's results from its arguments, but for the backend, in what PyTorch can transform.
Formula = Callable[..., tuple[Tensor, ...]]


@dataclass(frozen=True)
class Rule:
    """`keep(ctx, tensors, results)` chooses the tensors to save.

    `backward` and `jvp` take autograd's context, the gradients of the results or the tangents of
    the tensors, what was saved, and the inputs that are not tensors. `backward` gives the gradients
    of the leading inputs, and the rest must need none.
    """

    formula: Formula
    keep: Callable[[Any, Derivatives, tuple[Tensor, ...]], Derivatives]
    backward: Callable[..., Derivatives]
    jvp: Callable[..., Derivatives]


RULES: dict[str, Rule] = {}
# Operators that become others when they are differentiated or mapped. These take the backend too.
DECOMPOSITIONS: dict[str, Callable[..., Any]] = {}


def apply(
    operator: Operator, arguments: tuple[Any, ...], backend: str, *given: Tensor
) -> tuple[Tensor, ...]:
    way = operator.dispatch if is_watched(arguments) else operator.launch
    return tuple(way(arguments, backend, given))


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
            raise RuntimeError(f"pto: {operator.title} has no autograd formula")
        needed = ctx.needs_input_grad
        if all(each is None for each in incoming):
            return (None,) * len(needed)
        found = rule.backward(ctx, incoming, ctx.saved_tensors, *ctx.options)
        if True in needed[len(found) :]:
            name = operator.names[needed.index(True, len(found))]
            raise NotImplementedError(f"pto: {operator.title} has no gradient for {name}")
        return tuple(found[k] if is_needed else None for k, is_needed in enumerate(needed))

    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        assert rule is not None
        # An outer transform must see the tangents of what is saved, and this one must not.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = tuple(map(primal_of, ctx.saved_tensors))
            found = rule.jvp(ctx, tangents[: operator.tensors], saved, *ctx.options)
        return found[0] if len(found) == 1 else found

    methods = {each.__name__: staticmethod(each) for each in (forward, backward, jvp)}
    return type(f"pto_{operator.name}", (torch.autograd.function._SingleLevelFunction,), methods)


def autograd_kernel(operator: Operator) -> Callable[..., Any]:
    overload = getattr(torch.ops.pto, operator.name).default
    rule = RULES.get(operator.name)

    def below(keys: Any, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return overload.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    function = _function_for(operator, rule, below)
    decomposition = DECOMPOSITIONS.get(operator.name)

    @torch._disable_dynamo
    def kernel(keys: Any, *arguments: Any) -> Any:
        if rule is None and decomposition is None:
            refuse_tangents(operator.title, zip(operator.names, arguments, strict=False))
        records = torch.is_grad_enabled()
        if not (records and torch._C._any_requires_grad(*arguments)) and not any(
            map(has_tangent, arguments)
        ):
            return below(keys, *arguments)
        if decomposition is not None:
            return decomposition(*arguments)
        with enable_single_level_autograd_function():
            return function.apply(*arguments, (keys, records, torch._C._is_fwd_grad_enabled()))

    return kernel
