"""Importing this tells DTensor how the operators divide among ranks.

Each rank takes some rows, and holds the weights whole. DTensor moves its tensors to one of the
placements offered here, so any other gives the right result too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from pto_tile import _library, ops  # noqa: F401
from pto_tile._linear_loss import FAMILY as HEAD_FAMILY
from pto_tile._loaded import Derivative
from pto_tile._loss_library import CE_HVP, CROSS_ENTROPY_FAMILY
from pto_tile._operator import OPERATORS, Operator

Named = dict[str, Any]
Strategy = tuple[list[Any], list[Any]]

WHOLE = ("weight", "bias", "class_weights", "count", "cos", "sin", "b", "mask")
SUMS = ("foreseen_weight", "foreseen_bias")
# The rank that these have when their first axis is the batch.
BATCHED = {"bias": 4, "mask": 4, "positions": 2}
PRODUCTS = (_library.MATMUL, _library.WIDENING_MATMUL)


def _before_the_last(rank: int, _named: Named) -> int:
    return rank - 1


def _of_a_loss(rank: int, named: Named) -> int:
    needs_every_row = named.get("reduction") == "mean" or named.get("count", True) is None
    return 0 if needs_every_row else rank - 1 - bool(named["shift"])


def _of_attention(_rank: int, named: Named) -> int:
    """Which weights are dropped depends on a sequence's number."""
    return 0 if named.get("dropout") else 1


# How many of an operator's leading axes are independent, given its first tensor's rank.
AXES: dict[Operator, Callable[[int, Named], int]] = {
    **{each: _before_the_last for each in OPERATORS if each.shared is not None},
    _library.ADD_RMS_NORM_BACKWARD: _before_the_last,
    **dict.fromkeys([_library.ATTENTION, *_library.ATTENTION_FAMILY.operators], _of_attention),
    **dict.fromkeys([_library.ROPE, _library.ROPE_BACKWARD], lambda rank, _: rank - 3),
    **dict.fromkeys(PRODUCTS, lambda rank, named: rank - 1 if named["b"].ndim == 2 else 0),
    **dict.fromkeys([CE_HVP, *CROSS_ENTROPY_FAMILY.operators, *HEAD_FAMILY.operators], _of_a_loss),
}


def _placement(name: str, tensor: Any, axis: int, length: int) -> Any:
    name = name.removeprefix("d_")
    if name in SUMS and tensor.shape != (0,):
        return Partial()
    has_axis = tensor.ndim == BATCHED[name] if name in BATCHED else name not in WHOLE
    is_split = has_axis and tensor.ndim > axis and tensor.shape[axis] == length
    return Shard(axis) if is_split else Replicate()


def _result_shapes(operator: Operator, named: Named, inputs: list[Any], extra: int) -> list[Any]:
    """With `extra` more rows in each tensor that is split."""

    def stand_in(x: Any, placement: Any) -> Any:
        if placement is None:
            return x
        shape = [length + extra * placement.is_shard(k) for k, length in enumerate(x.shape)]
        return torch.empty(shape, dtype=x.tensor_meta.dtype, device="meta")

    arguments = list(map(stand_in, named.values(), inputs))
    return [allocate(*arguments).shape for allocate in operator.allocators]


def _by_rows(operator: Operator, named: Named, axis: int) -> Strategy:
    """A result that does not grow with the rows is a sum over them."""
    length = named[operator.names[0]].shape[axis]
    inputs = [
        _placement(name, x, axis, length) if hasattr(x, "placements") else None
        for name, x in named.items()
    ]
    shapes = zip(*(_result_shapes(operator, named, inputs, extra) for extra in (0, 1)), strict=True)
    results = [
        Shard(axis) if shape != longer else Replicate() if shape == (0,) else Partial()
        for shape, longer in shapes
    ]
    return results, [*inputs, None]


def _by_own_rows(operator: Derivative, arguments: tuple[Any, ...]) -> list[Strategy]:
    """For a loaded kernel. The gradient of a tensor that every row reads is a sum over them."""
    dim = operator.loaded.independent_dim
    if dim is None:
        return []
    inputs: list[Any] = [None] * len(arguments)
    for k, each in enumerate(operator.sources):
        if arguments[k] is not None:
            inputs[k] = Shard(0) if each.extents[0] == dim else Replicate()
    results = [Shard(0) if each.extents[0] == dim else Partial() for each in operator.results]
    given = (operator.is_given(k, arguments[:-1]) for k in range(len(results)))
    return [([y if next(given) else Replicate() for y in results], inputs)]


def _strategies(operator: Operator, *arguments: Any) -> list[Strategy]:
    named = dict(zip(operator.names, arguments, strict=False))
    whole = [Replicate() if hasattr(x, "placements") else None for x in arguments]
    found: list[Strategy] = [([Replicate()] * len(operator.allocators), whole)]
    if isinstance(operator, Derivative):
        return found + _by_own_rows(operator, arguments)
    first = arguments[0]
    axes = range(AXES[operator](first.ndim, named) if operator in AXES else 0)
    found += [_by_rows(operator, named, axis) for axis in axes if first.shape[axis] > 1]
    # A weight's gradient sums over the rows.
    if operator in PRODUCTS and named["bias"] is None and named["activation"] == "none":
        factors = [Shard(first.ndim - 1), Shard(named["b"].ndim - 2)]
        found.append(([Partial()], [*factors, *whole[2:]]))
    return found


def register(operator: Operator) -> None:
    overload = getattr(torch.ops.pto, operator.name).default
    register_sharding(overload)(partial(_strategies, operator))
    # Otherwise DTensor reuses a strategy between calls that differ in an option, such as `shift`.
    propagator = DTensor._op_dispatcher.sharding_propagator
    propagator.op_to_schema_info[overload] = RuntimeSchemaInfo(0, needs_pytree=True)


for each in OPERATORS:
    register(each)
