"""What crosses between ranks.

A trace of torch.distributed's usual functions leaves out the wait for their results, so a tracer is
given the functional all-reduce, whose wait is an operator too.
"""

from typing import Any

import torch
from torch import Tensor, distributed

from pto_tile._tracing import is_being_traced


def require_groups(function: str, **groups: Any) -> None:
    for name, group in groups.items():
        if group is not None and not isinstance(group, distributed.ProcessGroup):
            raise TypeError(
                f"pto: {function}: {name} must be a process group that holds this rank, "
                f"not {group!r}"
            )


def gather(tensor: Tensor, group: Any) -> Tensor:
    """Every rank's tensor, stacked in rank order."""
    size = distributed.get_world_size(group)
    if is_being_traced():
        # Gloo's gather copies on a thread of its own, which a tracer would follow there.
        parts = [torch.zeros_like(tensor)] * size
        parts[distributed.get_rank(group)] = tensor
        return total_over(group, torch.stack(parts))
    gathered = tensor.new_empty((size, *tensor.shape))
    distributed.all_gather(list(gathered.unbind()), tensor, group=group)
    return gathered


def total_over(group: Any, part: Tensor) -> Tensor:
    total = part.detach().clone()
    if group is None:
        return total
    if is_being_traced():
        functional = torch.ops._c10d_functional
        return functional.wait_tensor(functional.all_reduce(total, "sum", group.group_name))
    distributed.all_reduce(total, group=group)
    return total
