"""Operators under vmap. The mapped axis joins a kernel's own first one wherever it can.

Otherwise, as with a weight for each sample, the operator's formula is mapped.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch

from pto_tile._operator import Operator
from pto_tile._rules import DECOMPOSITIONS, RULES, apply
from pto_tile._transforms import innermost, outside

Axes = Sequence[int | None]


def _find_shared(operator: Operator, named: dict[str, Any], axes: Axes) -> set[str] | None:
    """The tensors that stay as they are; None if the mapped axis cannot join the first."""
    if operator.shared is None:
        return None
    shared = {
        n for n, x in named.items() if n.removeprefix("d_") in operator.shared and x is not None
    }
    is_summed = any(named.get("wanted", 0) >> operator.names.index(n) & 1 for n in operator.shared)
    has_own_sequences = any(named[n].ndim == 4 and len(named[n]) != 1 for n in shared)
    is_mapped = any(axes[operator.names.index(n)] is not None for n in shared)
    return None if is_summed or has_own_sequences or is_mapped else shared


def _joined(
    operator: Operator,
    count: int,
    named: dict[str, Any],
    axes: Axes,
    shared: set[str],
    backend: str,
) -> list[Tensor]:
    stacked = {
        name: x.expand(count, *x.shape) if axis is None else x.movedim(axis, 0)
        for (name, x), axis in zip(named.items(), axes, strict=True)
        if isinstance(x, Tensor) and name not in shared
    }
    first = stacked[operator.names[0]]
    # A single row has no axis before it.
    leading = first.shape[: min(first.ndim - 1, 2)]
    joined = named | {name: x.flatten(0, len(leading) - 1) for name, x in stacked.items()}
    return [
        y.expand(count, 0) if y.shape == (0,) else y.unflatten(0, leading)
        for y in apply(operator, tuple(joined.values()), backend)
    ]


def _mapped(
    operator: Operator, count: int, arguments: list[Any], axes: Axes, backend: str
) -> Sequence[Tensor]:
    named = dict(zip(operator.names, arguments, strict=True))
    if decomposition := DECOMPOSITIONS.get(operator.name):
        found = torch.vmap(decomposition, (*axes, None))(*arguments, backend)
        return found if isinstance(found, tuple) else (found,)
    if mapped := RULES[operator.name].mapped:
        return mapped(count, arguments, axes, backend)
    if named.get("dropout"):
        # Which weights are dropped depends on a sequence's number, so each sample takes a call.
        pairs = list(zip(arguments, axes, strict=True))
        samples = (
            tuple(x if a is None else x.select(a, k) for x, a in pairs) for k in range(count)
        )
        return [
            torch.stack(y)
            for y in zip(*(apply(operator, x, backend) for x in samples), strict=True)
        ]
    if (shared := _find_shared(operator, named, axes)) is not None:
        return _joined(operator, count, named, axes, shared, backend)
    return tuple(torch.vmap(RULES[operator.name].formula, tuple(axes))(*arguments))


def batching_kernel(operator: Operator) -> Callable[..., Any]:
    def kernel(*all_arguments: Any) -> Any:
        *given, backend = all_arguments
        transform = innermost()
        level, count = transform.level(), transform.batch_size()
        pairs = [
            _functorch._unwrap_batched(x, level) if isinstance(x, Tensor) else (x, None)
            for x in given
        ]
        arguments, axes = [x for x, _ in pairs], [axis for _, axis in pairs]
        with outside(transform):
            if all(axis is None for axis in axes):
                results = apply(operator, tuple(arguments), backend)
            else:
                mapped = _mapped(operator, count, arguments, axes, backend)
                results = tuple(_functorch._add_batch_dim(y, 0, level) for y in mapped)
        return results[0] if len(results) == 1 else results

    return kernel
