"""Cross-entropy and its Hessian-vector product."""

from typing import TYPE_CHECKING, Literal, cast

from pto_tile import _library
from pto_tile._arrays import Array
from pto_tile._calls import call

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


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
        logits: [N, V] or [B, T, V]. `u` has the same shape and dtype.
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
    return call(_library.CE_HVP, (logits, u, labels, None, ignore_index, shift), backend, out)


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
    inplace_backward: bool = False,
    backend: str = "auto",
    vocab_group: "ProcessGroup | None" = None,
    batch_group: "ProcessGroup | None" = None,
) -> Array:
    """The cross-entropy over the last dimension, in float32 if the logits have 16 bits.

    Args:
        class_weights: [V], of the loss's dtype.
        z_loss: Adds this times `logsumexp(logits) ** 2` to each position.
        inplace_backward: Lets the backward pass write the gradient over `logits`.

    The other arguments are as for `ce_hvp` or for PyTorch's `cross_entropy`.
    """
    if vocab_group is not None or batch_group is not None:
        from pto_tile import _distributed

        settings = _distributed.Settings(
            reduction, ignore_index, shift, label_smoothing, z_loss, inplace_backward, backend
        )
        return _distributed.cross_entropy(
            logits, labels, class_weights, settings, vocab_group, batch_group
        )
    options = (reduction, ignore_index, shift, label_smoothing, z_loss, inplace_backward)
    return call(_library.CROSS_ENTROPY, (logits, labels, class_weights, *options), backend)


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
    tf32: bool = False,
    backend: str = "auto",
) -> Array:
    """`cross_entropy(hidden @ weight.T + bias, labels)`, for PyTorch's tensors.

    Up to second order it holds only a chunk of the logits at a time, unrounded. `weight` is [V, D].
    It and `bias` may be float32 beside 16-bit hidden states.
    """
    from pto_tile import _linear_loss, ops  # noqa: F401

    options = (ignore_index, label_smoothing, z_loss, tf32)
    return cast(
        Array,
        _linear_loss.linear_cross_entropy(
            hidden, weight, labels, bias, class_weights, reduction, shift, options, backend
        ),
    )
