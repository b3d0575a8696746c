"""Cross-entropy and its Hessian-vector product."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from pto_tile import _loss_library
from pto_tile._arrays import Array, dtype_of, is_dtensor
from pto_tile._calls import call, register_for, results_of

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


def _count(labels: Any, ignore_index: int, shift: bool) -> Any:
    return ((labels[..., 1:] if shift else labels) != ignore_index).sum().reshape(1)


def ce_hvp(
    logits: Array,
    u: Array,
    labels: Array,
    *,
    ignore_index: int = -100,
    shift: bool = False,
    out: Array | None = None,
    backend: str = "auto",
    vocab_group: "ProcessGroup | None" = None,
    batch_group: "ProcessGroup | None" = None,
) -> Array:
    """The Hessian of the mean cross-entropy with respect to `logits`, times `u`.

    With `p = softmax(logits)` and n labels that are not `ignore_index`, each of their positions
    gets `p * (u - sum(p * u)) / n`, and the others get zeros.

    Args:
        logits: [N, V] or [B, T, V]. `u` has the same shape, and the same dtype or float32, and so
            has the result.
        labels: [N] or [B, T].
        shift: Position t takes label t + 1, as in a causal language model.
        out: Receives the result. It may be `u` or `logits`.
        backend: Also takes "eager", the plain PyTorch formula.
        vocab_group: Ranks that each hold some columns, in rank order, and the same labels.
        batch_group: Ranks that each hold some positions. n counts those of all.
    """
    if backend == "eager":
        from pto_tile import _eager

        if vocab_group is not None or batch_group is not None:
            raise ValueError("pto: ce_hvp: backend 'eager' takes no process group")
        return _eager.ce_hvp(logits, u, labels, ignore_index, shift, out)
    if vocab_group is not None or batch_group is not None:
        from pto_tile import _distributed

        return _distributed.ce_hvp(
            logits, u, labels, ignore_index, shift, out, backend, vocab_group, batch_group
        )
    count = _count(labels, ignore_index, shift) if is_dtensor(labels) else None
    arguments = (logits, u, labels, count, ignore_index, shift)
    if out is None and dtype_of(u) != dtype_of(logits):
        return results_of(_loss_library.CE_HVP, arguments, backend)[0]
    return call(_loss_library.CE_HVP, arguments, backend, out)


def cross_entropy(
    logits: Array,
    labels: Array,
    *,
    class_weights: Array | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    ignore_index: int = -100,
    shift: bool = False,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    softcap: float | None = None,
    return_z_loss: bool = False,
    return_predicted: bool = False,
    inplace_backward: bool = False,
    backend: str = "auto",
    vocab_group: "ProcessGroup | None" = None,
    batch_group: "ProcessGroup | None" = None,
) -> Any:
    """The cross-entropy over the last dimension, in float32 if the logits have 16 bits.

    Args:
        class_weights: [V], of the loss's dtype.
        z_loss: Adds this times `logsumexp(logits) ** 2` to each position.
        softcap: Makes each logit `softcap * tanh(logit / softcap)` first.
        return_z_loss: Also returns the part of the loss that `z_loss` added, with no derivative.
        return_predicted: Also returns, last, each position's likeliest class, or -1 if ignored.
        inplace_backward: Lets the backward pass write the gradient over `logits`.

    The other arguments are as for `ce_hvp` or for PyTorch's `cross_entropy`.
    """
    options = (reduction, ignore_index, shift, label_smoothing, z_loss)
    extras = (softcap, return_z_loss, return_predicted)
    found: Sequence[Any]
    if vocab_group is not None or batch_group is not None or is_dtensor(logits):
        from pto_tile import _distributed

        settings = _distributed.Settings(*options, *extras, inplace_backward, backend)
        found = _distributed.cross_entropy(
            logits, labels, class_weights, settings, vocab_group, batch_group
        )
    elif softcap is None and return_z_loss is False and return_predicted is False:
        arguments = (logits, labels, class_weights, *options, inplace_backward)
        return call(_loss_library.CROSS_ENTROPY, arguments, backend)
    else:
        in_full = (logits, labels, class_weights, *options, *extras, inplace_backward)
        found = results_of(_loss_library.FULL_CROSS_ENTROPY, in_full, backend)
    return _asked_for(found, return_z_loss, return_predicted)


def _asked_for(found: Sequence[Any], return_z_loss: bool, return_predicted: bool) -> Any:
    extras = [found[k] for k, wanted in ((1, return_z_loss), (2, return_predicted)) if wanted]
    return (found[0], *extras) if extras else found[0]


def linear_cross_entropy(
    hidden: Array,
    weight: Array,
    labels: Array,
    *,
    bias: Array | None = None,
    class_weights: Array | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    ignore_index: int = -100,
    shift: bool = False,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    softcap: float | None = None,
    return_z_loss: bool = False,
    return_predicted: bool = False,
    tf32: bool = False,
    backend: str = "auto",
) -> Any:
    """`cross_entropy(hidden @ weight.T + bias, labels)`, for PyTorch's tensors.

    Up to second order it holds only a chunk of the logits at a time, unrounded. `weight` is [V, D].
    It and `bias` may be float32 beside 16-bit hidden states. A reduced loss finds the gradients
    that autograd will want at once, so use `torch.no_grad()` if there will be no backward pass.
    """
    from pto_tile import _linear_loss

    register_for(hidden)
    options = (
        ignore_index,
        label_smoothing,
        z_loss,
        softcap,
        return_z_loss,
        return_predicted,
        tf32,
    )
    found = _linear_loss.linear_cross_entropy(
        hidden, weight, labels, bias, class_weights, reduction, shift, options, backend
    )
    return _asked_for(found, return_z_loss, return_predicted)
