"""Stepping out of the innermost of torch.func's transforms.

An operator's rule runs in the midst of that transform's own dispatch, where no other can start.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.pyfunctorch import coerce_cinterpreter


def innermost() -> Any:
    found = _functorch.peek_interpreter_stack()
    return found and coerce_cinterpreter(found)


def living(tensor: Tensor) -> Tensor:
    """Without the wrappers of transforms that have ended, whose levels a new one may take."""
    while _functorch.is_dead_tensor_wrapper(tensor):
        tensor = _functorch.unwrap_if_dead(tensor)
    return tensor


@contextmanager
def outside(transform: Any) -> Iterator[None]:
    """A transform turns off every other feature of the dispatcher, and this turns them on again."""
    state = torch._C
    autocast = state.DispatchKeySet(state.DispatchKey.AutocastCPU).add(
        state.DispatchKey.AutocastCUDA
    )
    with (
        transform.lower(),
        state._ForceDispatchKeyGuard(state._dispatch_tls_local_include_set(), autocast),
    ):
        yield


def outside_tangents(
    function: Callable[..., tuple[Tensor, ...]], *groups: Sequence[Tensor | None]
) -> tuple[Tensor, ...]:
    """`function(*groups)`, for a rule of forward mode."""
    transform = innermost()
    if transform is None:
        return function(*groups)
    level = transform.level()
    unwrapped = [
        tuple(x if x is None else _functorch._unwrap_for_grad(x, level) for x in group)
        for group in groups
    ]
    with outside(transform):
        found = function(*unwrapped)
    return tuple(_functorch._wrap_for_grad(each, level) for each in found)
