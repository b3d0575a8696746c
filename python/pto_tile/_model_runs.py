"""Running a model with other tensors in the place of its own, and leaving it as it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

# By the `id` of the tensor that each stands for.
StandIns = dict[int, Tensor]


class _Substituting(TorchFunctionMode):
    """Reaches a parameter that is kept elsewhere than in its module, such as in a list."""

    def __init__(self, duals: StandIns) -> None:
        super().__init__()
        self.duals = duals

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map(lambda x: self.duals.get(id(x), x), (args, kwargs or {}))
        found = func(*args, **kwargs)
        if func is not functional.embedding or kwargs.get("padding_idx") is None:
            return found
        # Reverse mode holds the padding's row still, and forward mode does not.
        is_padding = args[0] == kwargs["padding_idx"] % len(args[1])
        return torch.where(is_padding.unsqueeze(-1), found.detach(), found)


@contextmanager
def _swapped(model: nn.Module, stand_ins: StandIns) -> Iterator[None]:
    tables: list[Any] = [table for m in model.modules() for table in (m._parameters, m._buffers)]
    originals = [dict(table) for table in tables]
    try:
        for table in tables:
            table.update({name: stand_ins.get(id(x), x) for name, x in table.items()})
        yield
    finally:
        for table, original in zip(tables, originals, strict=True):
            table.update(original)


@contextmanager
def repeatable(model: nn.Module, device: torch.device, seed: int) -> Iterator[None]:
    """Draws its random numbers from `seed`, and updates only copies of the running means."""
    training = (module for module in model.modules() if module.training)
    copies = {id(x): x.clone() for module in training for x in module.buffers(recurse=False)}
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), _swapped(model, copies):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        yield


@contextmanager
def with_tangents(model: nn.Module, duals: StandIns) -> Iterator[None]:
    with _swapped(model, duals), _Substituting(duals):
        yield
