"""Running a model with other tensors in the place of its own, and leaving it as it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from pto_tile._tangents import primal_of

# By the `id` of the tensor that each stands for.
StandIns = dict[int, Tensor]


class _Substituting(TorchFunctionMode):
    """Reaches a parameter that is kept elsewhere than in its module, such as in a list."""

    def __init__(self, duals: StandIns) -> None:
        super().__init__()
        self.duals = duals

    def substituted(self, x: Any) -> Any:
        if type(x) in (tuple, list):
            return type(x)(map(self.substituted, x))
        if isinstance(x, (tuple, list, dict)):  # Slower, but it can remake any of them.
            return tree_map_only(Tensor, self.substituted, x)
        found = self.duals.get(id(x), x)
        # Forward mode would carry a tangent through `no_grad`, where reverse mode stops.
        return found if torch.is_grad_enabled() else primal_of(found)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args = self.substituted(args)
        kwargs = {name: self.substituted(x) for name, x in kwargs.items()} if kwargs else {}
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


def dual_of(x: Tensor, tangent: Tensor) -> Tensor:
    """PyTorch gives a tangent as much memory as all of its tensor's storage, which may be a flat
    vector of every parameter."""
    is_alone = x.untyped_storage().nbytes() <= x.numel() * x.itemsize
    return forward_ad.make_dual(x if is_alone else x.clone(), tangent)


@contextmanager
def with_tangents(model: nn.Module, duals: StandIns) -> Iterator[None]:
    with _swapped(model, duals), _Substituting(duals):
        yield


@cache
def _side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)


def side_by_side(
    device: torch.device, queue_work: Callable[[], Any], run_model: Callable[[], Any]
) -> tuple[Any, Any]:
    """A model's many small calls leave a GPU idle, and some wait for all that is on their stream.

    So other work, which gives tensors or None, has a stream of its own meanwhile.
    """
    if device.type != "cuda":
        return queue_work(), run_model()
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            found = queue_work()
        for each in found:
            if each is not None:
                each.record_stream(main)
        return found, run_model()
    finally:
        main.wait_stream(side)
