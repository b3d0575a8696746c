"""Exact products with the curvature of a PyTorch model, through pto's fused kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from pto_tile import _head, _logit_free, _model_runs
from pto_tile._callables import IGNORED, CausalLmLoss
from pto_tile._checks import aligned_labels
from pto_tile._collectives import require_groups, total_over
from pto_tile._fused import Fused
from pto_tile._logit_free import NeedsLogits
from pto_tile._precision import wide_dtype

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

__all__ = ["GGNOperator", "HessianOperator"]

_Filter = Callable[[str, nn.Parameter], bool]
_Tensors = tuple[Tensor | None, ...]


def _gradients(
    results: _Tensors, inputs: list[Any], given: _Tensors, create_graph: bool = False
) -> _Tensors:
    """None stands for zero, throughout."""
    pairs = [
        (y, g)
        for y, g in zip(results, given, strict=True)
        if y is not None and g is not None and y.requires_grad
    ]
    if not pairs:
        return (None,) * len(inputs)
    moving, upstream = zip(*pairs, strict=True)
    return torch.autograd.grad(
        moving, inputs, upstream, allow_unused=True, create_graph=create_graph
    )


class _Curvature(ABC):
    def __init__(
        self,
        model: nn.Module,
        batches: Iterable[Any],
        param_filter: _Filter | None,
        group: "ProcessGroup | None",
    ) -> None:
        self._title = type(self).__name__
        if isinstance(batches, Iterator):
            raise TypeError(
                f"pto: {self._title}: batches is read for every product, so it must be a list or a "
                "DataLoader, not an iterator"
            )
        require_groups(self._title, group=group)
        self.model, self.batches, self.group = model, batches, group
        self.parameters = {
            name: value
            for name, value in model.named_parameters()
            if value.requires_grad and (param_filter is None or param_filter(name, value))
        }
        if not self.parameters:
            raise ValueError(
                f"pto: {self._title}: no parameter requires a gradient and passes param_filter"
            )
        first = next(iter(self.parameters.values()))
        self.device, self.dtype = first.device, first.dtype
        self._sizes = [value.numel() for value in self.parameters.values()]
        self.size = sum(self._sizes)
        self.shape = (self.size, self.size)
        self.report = Fused()
        self._seed = self._batch_seed = torch.initial_seed() % 2**62
        self._head = _logit_free.find_head(model)

    def matvec(self, v: Any) -> Any:
        """The mean over the batches of the matrix times `v`, a flat tensor or NumPy array."""
        if not isinstance(v, Tensor):
            wide = torch.promote_types(self.dtype, torch.float32)
            return self.matvec(torch.tensor(v, dtype=wide, device=self.device)).cpu().numpy()
        if v.shape != (self.size,):
            raise ValueError(
                f"pto: {self._title}: v must have the shape [{self.size}], not {list(v.shape)}"
            )
        pairs = zip(v.detach().split(self._sizes), self.parameters.values(), strict=True)
        tangents = [piece.to(value).view(value.shape) for piece, value in pairs]
        total = torch.zeros(self.size, dtype=wide_dtype(v), device=self.device)
        count = 0
        self.report = Fused()
        for batch in self.batches:
            self._batch_seed = self._seed + count
            with torch.enable_grad():
                found = self._times_for(batch, tangents)
            for part, term in zip(total.split(self._sizes), found, strict=True):
                if term is not None:
                    part.add_(term.to_dense().reshape(-1).to(self.device))
            count += 1
        if self.group is not None:
            total, count = (
                total_over(self.group, total),
                int(total_over(self.group, total.new_tensor(count))),
            )
        if count == 0:
            raise ValueError(f"pto: {self._title}: there are no batches")
        return total.div_(count).to(v.dtype)

    rmatvec = __call__ = __matmul__ = matvec

    def to_scipy(self) -> Any:
        """A `LinearOperator`, for `scipy.sparse.linalg.eigsh` and its kin."""
        from scipy.sparse.linalg import LinearOperator

        dtype = "float64" if self.dtype == torch.float64 else "float32"
        return LinearOperator(self.shape, *[lambda v: self.matvec(v.reshape(-1))] * 2, dtype=dtype)

    def _times_for(self, batch: Any, tangents: list[Tensor]) -> _Tensors:
        try:
            if self._head is not None:
                with suppress(NeedsLogits):
                    return self._times_without_logits(self._head, batch, tangents)
                self._head = None
            return self._times(batch, tangents)
        finally:
            torch.clear_autocast_cache()

    def _run(self, function: Callable[[], Any]) -> Any:
        with _model_runs.repeatable(self.model, self.device, self._batch_seed), self.report:
            return function()

    @property
    def _tf32(self) -> bool:
        return self.device.type == "cuda" and torch.backends.cuda.matmul.allow_tf32

    @abstractmethod
    def _times(self, batch: Any, tangents: list[Tensor]) -> _Tensors: ...

    @abstractmethod
    def _times_without_logits(
        self, head: nn.Linear, batch: Any, tangents: list[Tensor]
    ) -> _Tensors: ...


class GGNOperator(_Curvature):
    """The Gauss-Newton matrix J'HJ, where J takes the parameters to `forward_fn(model, batch)`, and
    H is the Hessian of `loss_of_output_fn(output, batch)`.

    Args:
        param_filter: Takes a parameter's name and the parameter, and says whether it is included.
        group: Ranks that each hold some of the batches.
    """

    def __init__(
        self,
        model: nn.Module,
        batches: Iterable[Any],
        forward_fn: Callable[[Any, Any], Tensor],
        loss_of_output_fn: Callable[[Tensor, Any], Tensor],
        *,
        param_filter: _Filter | None = None,
        group: "ProcessGroup | None" = None,
    ) -> None:
        super().__init__(model, batches, param_filter, group)
        self.forward_fn, self.loss_of_output_fn = forward_fn, loss_of_output_fn
        if not isinstance(loss_of_output_fn, CausalLmLoss):
            self._head = None

    def _sandwich(
        self,
        outputs: Callable[[], _Tensors],
        middle: Callable[[Any, Any], _Tensors],
        tangents: list[Tensor],
    ) -> _Tensors:
        """The model runs twice, since one run would keep a graph of its tangents too."""

        def moving_outputs() -> _Tensors:
            pairs = zip(self.parameters.values(), tangents, strict=True)
            duals = {id(x): forward_ad.make_dual(x.detach(), u) for x, u in pairs}
            with _model_runs.with_tangents(self.model, duals):
                return outputs()

        with torch.no_grad(), forward_ad.dual_level():
            unpacked = [
                (None, None) if y is None else forward_ad.unpack_dual(y)
                for y in self._run(moving_outputs)
            ]
        with torch.no_grad():
            upstream = middle(*zip(*unpacked, strict=True))
        del unpacked
        return _gradients(self._run(outputs), list(self.parameters.values()), upstream)

    def _times(self, batch: Any, tangents: list[Tensor]) -> _Tensors:
        def outputs() -> _Tensors:
            output = self.forward_fn(self.model, batch)
            if not isinstance(output, Tensor):
                raise TypeError(
                    f"pto: {self._title}: forward_fn must return a tensor, "
                    f"not {type(output).__name__}"
                )
            return (output,)

        def middle(output: tuple[Tensor], u: _Tensors) -> _Tensors:
            if u[0] is None:
                return u
            if hvp := getattr(self.loss_of_output_fn, "hvp", None):
                return (hvp(output[0], batch, u[0]),)
            leaf = output[0].detach().requires_grad_()
            with torch.enable_grad():
                with self.report:
                    loss = self.loss_of_output_fn(leaf, batch)
                return _hessian_times(self._title, loss, [leaf], u)

        return self._sandwich(outputs, middle, tangents)

    def _times_without_logits(
        self, head: nn.Linear, batch: Any, tangents: list[Tensor]
    ) -> _Tensors:
        labels = aligned_labels(batch["labels"], IGNORED, shift=True)

        def factors() -> _Tensors:
            with _logit_free.intercepting(head) as seen:
                hidden, weight, bias = seen.factors_of(self.forward_fn(self.model, batch))
            if hidden.shape[:-1] != labels.shape:
                raise NeedsLogits
            return hidden.flatten(0, -2), weight, bias

        def middle(at: Any, along: Any) -> _Tensors:
            wanted: Any = tuple(u if u is None else torch.empty_like(u) for u in along)
            _head.gauss_newton(at, along, wanted, labels.flatten(), IGNORED, self._tf32)
            return tuple(wanted)

        return self._sandwich(factors, middle, tangents)


def _hessian_times(title: str, loss: Any, inputs: list[Any], tangents: _Tensors) -> _Tensors:
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        given = list(loss.shape) if isinstance(loss, Tensor) else type(loss).__name__
        raise TypeError(f"pto: {title}: the loss must be a tensor of one element, not {given}")
    slopes = _gradients((loss,), inputs, (torch.ones_like(loss),), create_graph=True)
    return _gradients(slopes, inputs, tangents)


class HessianOperator(_Curvature):
    """The Hessian of `loss_fn(model, batch)`. The other arguments are those of `GGNOperator`."""

    def __init__(
        self,
        model: nn.Module,
        batches: Iterable[Any],
        loss_fn: Callable[[Any, Any], Tensor],
        *,
        param_filter: _Filter | None = None,
        group: "ProcessGroup | None" = None,
    ) -> None:
        super().__init__(model, batches, param_filter, group)
        self.loss_fn = loss_fn

    def _of(self, find_loss: Callable[[], Tensor], tangents: list[Tensor]) -> _Tensors:
        inputs = list(self.parameters.values())
        return _hessian_times(self._title, self._run(find_loss), inputs, tuple(tangents))

    def _times(self, batch: Any, tangents: list[Tensor]) -> _Tensors:
        return self._of(lambda: self.loss_fn(self.model, batch), tangents)

    def _times_without_logits(
        self, head: nn.Linear, batch: Any, tangents: list[Tensor]
    ) -> _Tensors:
        def loss() -> Tensor:
            return self.loss_fn(self.model, batch)

        return self._of(
            lambda: _logit_free.loss_without_logits(self.model, head, loss, self._tf32), tangents
        )
