"""Exact products with the curvature of a PyTorch model, through pto's fused kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel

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
        self._may_skip_logits = True

    def matvec(self, v: Any) -> Any:
        """The mean over the batches of the matrix times `v`, a flat tensor or NumPy array."""
        if not isinstance(v, Tensor):
            wide = torch.promote_types(self.dtype, torch.float32)
            return self.matvec(torch.tensor(v, dtype=wide, device=self.device)).cpu().numpy()
        if torch.is_inference_mode_enabled() or v.is_inference():
            with torch.inference_mode(False):
                return self.matvec(v.clone())
        if v.shape != (self.size,):
            raise ValueError(
                f"pto: {self._title}: v must have the shape [{self.size}], not {list(v.shape)}"
            )
        pairs = zip(self._pieces(v.detach()), self.parameters.values(), strict=True)
        tangents = [piece.to(value) for piece, value in pairs]
        total = torch.zeros(self.size, dtype=wide_dtype(v), device=self.device)
        parts = self._pieces(total)
        count = 0
        self.report = Fused()
        for batch in self.batches:
            self._batch_seed = self._seed + count
            # An attention that stays PyTorch's has every derivative only in this form.
            with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
                found = self._times_for(batch, tangents)
            for part, term in zip(parts, found, strict=True):
                if term is not None:
                    part.add_(term.to(self.device))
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

    def _pieces(self, flat: Tensor) -> list[Tensor]:
        pairs = zip(flat.split(self._sizes), self.parameters.values(), strict=True)
        return [piece.view(value.shape) for piece, value in pairs]

    def _times_for(self, batch: Any, tangents: list[Tensor]) -> _Tensors:
        try:
            if self._may_skip_logits and (head := _logit_free.find_head(self.model)) is not None:
                with suppress(NeedsLogits):
                    return self._times_without_logits(head, batch, tangents)
                self._may_skip_logits = False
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
        self._may_skip_logits = isinstance(loss_of_output_fn, CausalLmLoss)
        self._has_forward_mode = True

    def _push_forward(
        self, outputs: Callable[[], _Tensors], tangents: list[Tensor]
    ) -> tuple[_Tensors, _Tensors]:
        """The outputs and their tangents. The model runs again for its graph, since one run would
        keep a graph of the tangents too."""
        if self._has_forward_mode:
            try:
                if found := self._by_forward_mode(outputs, tangents):
                    return found
            except torch.OutOfMemoryError:
                raise
            except RuntimeError:  # If forward mode is not to blame, the other way fails too.
                pass
        found = self._by_reverse_mode(outputs, tangents)
        self._has_forward_mode = False
        return found

    def _by_forward_mode(
        self, outputs: Callable[[], _Tensors], tangents: list[Tensor]
    ) -> tuple[_Tensors, _Tensors] | None:
        """None if a parameter may have come in without its tangent, as through a stored view."""

        def moving_outputs() -> _Tensors:
            stand_ins = {id(x): x.detach() for x in self.model.parameters()}
            # A tangent needs memory of its own, and `make_dual` would take two launches for each.
            copies = torch._foreach_mul(tangents, 1)
            for x, u in zip(self.parameters.values(), copies, strict=True):
                stand_ins[id(x)] = _model_runs.dual_of(x.detach(), u)
            with _model_runs.with_tangents(self.model, stand_ins):
                return outputs()

        with forward_ad.dual_level():
            found = self._run(moving_outputs)
            if any(y is not None and y.requires_grad for y in found):
                return None
            pairs = [(None, None) if y is None else forward_ad.unpack_dual(y) for y in found]
        return tuple(y for y, _ in pairs), tuple(u for _, u in pairs)

    def _by_reverse_mode(
        self, outputs: Callable[[], _Tensors], tangents: list[Tensor]
    ) -> tuple[_Tensors, _Tensors]:
        """A gradient is linear in what comes from above, so its own gradient is a tangent."""
        found = self._run(outputs)
        probes = {
            k: torch.zeros_like(y, requires_grad=True) for k, y in enumerate(found) if y is not None
        }
        given = tuple(map(probes.get, range(len(found))))
        slopes = _gradients(found, list(self.parameters.values()), given, create_graph=True)
        along = dict(
            zip(probes, _gradients(slopes, list(probes.values()), tuple(tangents)), strict=True)
        )
        return tuple(y if y is None else y.detach() for y in found), tuple(
            map(along.get, range(len(found)))
        )

    def _times(self, batch: Any, tangents: list[Tensor]) -> _Tensors:
        def outputs() -> _Tensors:
            output = self.forward_fn(self.model, batch)
            if not isinstance(output, Tensor):
                raise TypeError(
                    f"pto: {self._title}: forward_fn must return a tensor, "
                    f"not {type(output).__name__}"
                )
            return (output,)

        (output,), (u,) = self._push_forward(outputs, tangents)
        upstream = None if output is None or u is None else self._loss_times(output, batch, u)
        del output, u
        return _gradients(self._run(outputs), list(self.parameters.values()), (upstream,))

    def _loss_times(self, output: Tensor, batch: Any, u: Tensor) -> Any:
        if hvp := getattr(self.loss_of_output_fn, "hvp", None):
            with torch.no_grad():
                return hvp(output, batch, u)
        leaf = output.detach().requires_grad_()
        with self.report:
            loss = self.loss_of_output_fn(leaf, batch)
        return _hessian_times(self._title, loss, [leaf], (u,))[0]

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

        at, along = (_head.Layer(*each) for each in self._push_forward(factors, tangents))
        through_head = partial(_head.gauss_newton, at, along, labels.flatten(), IGNORED, self._tf32)
        upstream, outputs = _model_runs.side_by_side(
            at.hidden.device, through_head, lambda: self._run(factors)
        )
        del at, along, through_head
        return _gradients(outputs, list(self.parameters.values()), upstream)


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
