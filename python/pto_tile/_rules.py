"""How PyTorch's two modes of differentiation reach an operator's derivatives.

A rule is applied in the operator's own autograd kernel, as PyTorch's are. The dispatcher comes by
there once for each nested transform, so rules work in any nesting, and under the compiler.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from pto_tile._autocast import CAST
from pto_tile._native import needs_dispatcher
from pto_tile._operator import Operator, is_watched
from pto_tile._pruning import pruned
from pto_tile._tangents import has_tangent, primal_of, refuse_tangents

Derivatives = tuple[Tensor | None, ...]


# An operator's results from its arguments, but for the backend, in what PyTorch can transform.
Formula = Callable[..., tuple[Tensor, ...]]


@dataclass(frozen=True)
class Rule:
    """`keep(ctx, tensors, results)` chooses the tensors to save.

    `backward` and `jvp` take autograd's context, the gradients of the results or the tangents of
    the tensors, what was saved, and the inputs that are not tensors. `backward` gives the gradients
    of the leading inputs, and the rest must need none. A tangent has its tensor's dtype, or float32
    if the rule `takes_wide_tangents`.

    `mapped(count, arguments, axes, backend)` gives the results under vmap, in place of `formula`.
    """

    formula: Formula
    keep: Callable[[Any, Derivatives, tuple[Tensor, ...]], Derivatives]
    backward: Callable[..., Derivatives]
    jvp: Callable[..., Derivatives]
    mapped: Callable[..., Sequence[Tensor]] | None = None
    takes_wide_tangents: bool = False


RULES: dict[str, Rule] = {}
# Operators that become others when they are differentiated or mapped. These take the backend too.
DECOMPOSITIONS: dict[str, Callable[..., Any]] = {}


def _may_go_round(operator: Operator, arguments: tuple[Any, ...]) -> bool:
    """Derivatives are often taken under autocast or beside dual tensors, to no effect on them."""
    if not is_watched(arguments):
        return True
    if torch.compiler.is_compiling() or operator in CAST or needs_dispatcher(arguments):
        return False
    return not any(map(has_tangent, arguments))


def apply(
    operator: Operator, arguments: tuple[Any, ...], backend: str, *given: Tensor
) -> tuple[Tensor, ...]:
    way = operator.launch if _may_go_round(operator, arguments) else operator.dispatch
    return tuple(way(arguments, backend, given))


# PyTorch 2.4 lacks the faster one.
_any_requires_grad = getattr(
    torch._C,
    "_any_requires_grad",
    lambda *arguments: any(isinstance(x, Tensor) and x.requires_grad for x in arguments),
)


_DEVICE_KEYS = (torch._C.DispatchKey.CPU, torch._C.DispatchKey.CUDA)


def _as_taken(rule: Rule, tangent: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    """PyTorch lets a tangent have any float dtype."""
    if tangent is None or tangent.dtype == dtype or not dtype.is_floating_point:
        return tangent
    stays_wide = rule.takes_wide_tangents and dtype.itemsize == 2
    return tangent.to(torch.float32 if stays_wide else dtype)


def _function_for(operator: Operator, rule: Rule | None, below: Callable[..., Any]) -> Any:
    def forward(ctx: Any, *arguments: Any) -> Any:
        *inputs, (keys, records, carries_tangents) = arguments
        # A Function turns both off, which would hide the call from the transforms around this one.
        with torch.set_grad_enabled(records), forward_ad._set_fwd_grad_enabled(carries_tangents):
            found = below(keys, *inputs)
        if rule is not None:
            tensors, ctx.options = tuple(inputs[: operator.tensors]), inputs[operator.tensors :]
            ctx.dtypes = [x if x is None else x.dtype for x in tensors]
            kept = rule.keep(ctx, tensors, found if isinstance(found, tuple) else (found,))
            ctx.save_for_backward(*kept)
            ctx.save_for_forward(*kept)
        return found

    def backward(ctx: Any, *incoming: Tensor) -> Derivatives:
        if rule is None:
            raise RuntimeError(f"pto: {operator.title} has no autograd formula")
        ctx = pruned(ctx)
        needed = ctx.needs_input_grad
        if True not in needed or all(each is None for each in incoming):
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
            moving = tuple(map(partial(_as_taken, rule), tangents, ctx.dtypes))
            found = rule.jvp(ctx, moving, saved, *ctx.options)
        return found[0] if len(found) == 1 else found

    methods = {each.__name__: staticmethod(each) for each in (forward, backward, jvp)}
    return type(f"pto_{operator.name}", (torch.autograd.function._SingleLevelFunction,), methods)


def autograd_kernel(operator: Operator) -> Callable[..., Any]:
    overload = getattr(torch.ops.pto, operator.name).default
    rule = RULES.get(operator.name)

    def below(keys: Any, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            rest = keys & torch._C._after_autograd_keyset
            if rest.highestPriorityTypeId() not in _DEVICE_KEYS:
                return overload.redispatch(rest, *arguments)
            # Only the kernel is left, and PyTorch's way there takes longer than a launch.
            results = operator.run(arguments[:-1], arguments[-1])
            return results[0] if len(results) == 1 else tuple(results)

    function = _function_for(operator, rule, below)
    decomposition = DECOMPOSITIONS.get(operator.name)

    @torch._disable_dynamo
    def kernel(keys: Any, *arguments: Any) -> Any:
        if rule is None and decomposition is None:
            refuse_tangents(operator.title, zip(operator.names, arguments, strict=False))
        records = torch.is_grad_enabled()
        if not (records and _any_requires_grad(*arguments)) and not any(
            map(has_tangent, arguments)
        ):
            return below(keys, *arguments)
        if decomposition is not None:
            return decomposition(*arguments)
        with enable_single_level_autograd_function():
            return function.apply(*arguments, (keys, records, torch._C._is_fwd_grad_enabled()))

    return kernel
