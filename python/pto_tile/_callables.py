"""Losses of a model's output that know their own Hessian, as Gauss-Newton operators want them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pto_tile._losses import ce_hvp

if TYPE_CHECKING:
    from torch import Tensor

IGNORED = -100
BACKENDS = ("auto", "eager", "cpu", "cuda", "sim", "ref", "triton", "compile")


@dataclass(frozen=True)
class LossOfOutput(ABC):
    """`loss(output, batch)` is plain PyTorch, with derivatives of any order. `hvp` is fused."""

    fused: str = "auto"
    inplace: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.fused, str) or self.fused.partition(":")[0] not in BACKENDS:
            raise ValueError(f"pto: fused must be one of {BACKENDS}, not {self.fused!r}")

    @abstractmethod
    def __call__(self, output: "Tensor", batch: Any) -> "Tensor": ...

    @abstractmethod
    def hvp(self, output: "Tensor", batch: Any, u: "Tensor") -> "Tensor":
        """The Hessian of the loss with respect to `output`, times `u`."""

    def _product(self, logits: "Tensor", u: "Tensor", labels: "Tensor", shift: bool) -> "Tensor":
        out = u if self.inplace else None
        return ce_hvp(logits, u, labels, shift=shift, out=out, backend=self.fused)


class CausalLmLoss(LossOfOutput):
    def __call__(self, output: "Tensor", batch: Mapping[str, Any]) -> "Tensor":
        from torch.nn import functional

        from pto_tile._checks import aligned_labels

        # Moving the labels spares a copy of the logits.
        labels = aligned_labels(batch["labels"], IGNORED, shift=True)
        return functional.cross_entropy(output.flatten(0, -2), labels.flatten())

    def hvp(self, output: "Tensor", batch: Mapping[str, Any], u: "Tensor") -> "Tensor":
        labels = batch["labels"]
        if output.ndim > 3 and u.shape == output.shape and labels.shape == output.shape[:-1]:
            sequences = output.flatten(0, -3), u.flatten(0, -3), labels.flatten(0, -2)
            return self._product(*sequences, shift=True).reshape(u.shape)
        return self._product(output, u, labels, shift=True)


def _as_labels(targets: "Tensor", output: "Tensor") -> "Tensor":
    """PyTorch takes bytes as labels too."""
    is_narrow = not targets.is_floating_point() and targets.dtype.itemsize < 4
    return (targets.long() if is_narrow else targets).to(output.device)


class ClassifierLoss(LossOfOutput):
    def __call__(self, output: "Tensor", batch: Sequence[Any]) -> "Tensor":
        from torch.nn import functional

        return functional.cross_entropy(output, batch[1])

    def hvp(self, output: "Tensor", batch: Sequence[Any] | None, u: "Tensor") -> "Tensor":
        """With no targets, every position counts, and the classes are the last dimension."""
        targets = None if batch is None else batch[1]
        if targets is None:
            targets = output.new_zeros(output.shape[:-1]).long()
        elif targets.is_floating_point() and targets.shape == output.shape:
            return self._hvp_for_probabilities(output, targets, u)
        elif output.ndim > 2 and u.shape == output.shape and targets.shape == output[:, 0].shape:
            # As in PyTorch, the classes are dimension 1.
            logits, tangent = (each.flatten(2).mT for each in (output, u))
            product = self._product(
                logits, tangent, _as_labels(targets.flatten(1), output), shift=False
            )
            return product.mT.reshape(u.shape)
        labels = _as_labels(targets, output)
        if (
            output.ndim in (2, 3)
            or u.shape != output.shape
            or labels.numel() != output[..., 0].numel()
        ):
            return self._product(output, u, labels, shift=False)
        logits, tangent = (each.reshape(-1, output.shape[-1]) for each in (output, u))
        return self._product(logits, tangent, labels.flatten(), shift=False).reshape(u.shape)

    def _hvp_for_probabilities(self, output: "Tensor", targets: "Tensor", u: "Tensor") -> "Tensor":
        """They enter the Hessian only through their sum."""
        from pto_tile._precision import wide_dtype, widened

        classes = min(targets.ndim - 1, 1)
        mass = targets.sum(classes, keepdim=True, dtype=wide_dtype(targets))
        batch = (None, mass.squeeze(classes).long().zero_())
        if output.dtype.itemsize != 2 or getattr(u, "dtype", None) != output.dtype:
            return self.hvp(output, batch, u).mul_(mass)
        product = self.hvp(widened(output), batch, widened(u)).mul_(mass)
        return u.copy_(product) if self.inplace else product.to(u.dtype)


def hf_lm_loss_of_output(fused: str = "auto", *, inplace: bool = False) -> LossOfOutput:
    """The loss of a HuggingFace causal language model, from its logits and `batch["labels"]`.

    The labels are unshifted, and -100 is ignored. `fused` is the `backend` of `ce_hvp`. With
    `inplace`, `hvp` may write its result over `u`.
    """
    return CausalLmLoss(fused, inplace)


def cross_entropy_loss_of_output(fused: str = "auto", *, inplace: bool = False) -> LossOfOutput:
    """PyTorch's mean `cross_entropy`, for batches that are `(inputs, targets)`."""
    return ClassifierLoss(fused, inplace)
