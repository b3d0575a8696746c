"""Tensors in a call that no operator stands for: a user's kernel, or one that mixes libraries."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from pto_tile._operator import Operator
from pto_tile._tracing import is_being_traced


# Dynamo cannot follow an export through DLPack.
@torch._disable_dynamo
def launch(
    operator: Operator, arguments: tuple[Any, ...], backend: str, given: tuple[Any, ...]
) -> list[Any]:
    names = [*operator.names, *["out"] * len(given)]
    written = range(len(arguments), len(names))
    admitted = admit(operator.title, names, arguments + given, written, like=arguments[0])
    return operator.launch(admitted[: len(arguments)], backend, given)


# Dynamo's fake tensors would hide a tangent.
@torch._disable_dynamo
def admit(
    function: str,
    names: Sequence[str],
    arguments: Sequence[Any],
    written: Sequence[int],
    like: object = None,
) -> tuple[Any, ...]:
    """The arguments with each tensor's elements in memory, unless PyTorch would miss the call.

    The results are the `written` arguments, and any new arrays, which are of the library of `like`.
    """
    gives_tensor = any(
        isinstance(each, Tensor) for each in [like, *(arguments[k] for k in written)]
    )
    if gives_tensor and is_being_traced():
        raise ValueError(
            f"pto: {function}: the trace would leave this call out; call a library function with "
            "tensors only, and your own kernel from a torch.library.custom_op"
        )
    admitted = list(arguments)
    for position, tensor in enumerate(arguments):
        if not isinstance(tensor, Tensor):
            continue
        loses_gradient = gives_tensor and tensor.requires_grad and torch.is_grad_enabled()
        if loses_gradient or forward_ad.unpack_dual(tensor).tangent is not None:
            raise ValueError(
                f"pto: {function}: {names[position]} requires a gradient, which this call would "
                "lose; detach it, or call a library function with tensors only, and your own "
                "kernel from an operator that has a backward"
            )
        if tensor.is_neg() or tensor._is_zerotensor():
            if position in written:
                raise ValueError(
                    f"pto: {function}: {names[position]} is written, but it is a negated view or "
                    "a ZeroTensor, whose memory does not hold its elements"
                )
            admitted[position] = _in_memory(tensor)
    return tuple(admitted)


def _in_memory(tensor: Tensor) -> Tensor:
    if tensor.is_neg():
        return tensor.resolve_neg()
    return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
