"""The losses' kernels as operators."""

from typing import Any

from pto_tile import _native
from pto_tile._family import Family
from pto_tile._operator import Operator
from pto_tile._results import empty, empty_like, empty_of, is_wider


def _like_u(logits: Any, u: Any, *_: object) -> Any:
    return empty(logits, logits.shape, wide=True) if is_wider(logits, u) else empty_like(logits)


CE_HVP = Operator(
    "ce_hvp",
    "Tensor logits, Tensor u, Tensor labels, Tensor? count, int ignore_index, bool shift",
    _like_u,
)
# Its callers go the long way if the dtypes differ.
CE_HVP.has_shortcut = True


def _loss(logits: Any, _labels: Any, _weights: Any, reduction: str, *_: object) -> Any:
    return empty(logits, logits.shape[:-1] if reduction == "none" else (), wide=True)


def _saved(logits: Any, *_: object) -> Any:
    return empty(logits, (*logits.shape[:-1], _native.CROSS_ENTROPY_SAVED), wide=True)


def _z_loss_part(logits: Any, *rest: Any) -> Any:
    *_, is_wanted, _wants_predicted, _inplace_backward = rest
    return _loss(logits, *rest) if is_wanted else empty(logits, (0,), wide=True)


def _predicted(logits: Any, *rest: Any) -> Any:
    *_, is_wanted, _inplace_backward = rest
    return empty_of("int64", logits, logits.shape[:-1]) if is_wanted else empty(logits, (0,))


def _with_wanted_results(*arguments: Any) -> None:
    *given, loss, part, predicted, saved, backend = arguments
    *_, wants_part, wants_predicted, _inplace_backward = given
    extras = (part if wants_part else None, predicted if wants_predicted else None)
    _native.cross_entropy(*given, loss, *extras, saved, backend)


_TENSORS = "Tensor logits, Tensor labels, Tensor? class_weights"
_OPTIONS = "str reduction, int ignore_index, bool shift, float label_smoothing, float z_loss"
# A result that is not wanted is an empty array.
FULL_CROSS_ENTROPY = Operator(
    "_cross_entropy",
    f"{_TENSORS}, {_OPTIONS}, float? softcap, bool return_z_loss, bool return_predicted, "
    "bool inplace_backward",
    _loss,
    _z_loss_part,
    _predicted,
    _saved,
    kernel=_with_wanted_results,
    title="cross_entropy",
)
CROSS_ENTROPY_FAMILY = Family(FULL_CROSS_ENTROPY, inputs=1, results=["loss"], saved=["saved"])
# The options that the two operators below lack, which come before `inplace_backward`.
PLAIN: tuple[Any, ...] = (None, False, False)
CROSS_ENTROPY = Operator(
    "cross_entropy",
    f"{_TENSORS}, {_OPTIONS}, bool inplace_backward",
    _loss,
    _saved,
    kernel=lambda *x: _native.cross_entropy(*x[:8], *PLAIN, *x[8:10], None, None, *x[10:]),
)
CROSS_ENTROPY_BACKWARD = Operator(
    "cross_entropy_backward",
    f"{_TENSORS}, Tensor saved, Tensor grad_loss, {_OPTIONS}",
    empty_like,
    kernel=lambda *x: _native.cross_entropy_vjp(*x[:10], *PLAIN, False, *x[10:]),
)


def _shard_sums(logits: Any, _u: Any, labels: Any, *_: object) -> Any:
    # The kernel passes over ignored positions.
    return empty(logits, (3, *labels.shape), wide=True).zero_()


# The steps of a loss whose vocabulary is split. They are operators only so that tracers see them.
SHARD_SUMS = Operator(
    "_shard_sums",
    "Tensor logits, Tensor? u, Tensor labels, Tensor vocabulary, int ignore_index",
    _shard_sums,
)
SHARD_HVP = Operator(
    "_shard_hvp", "Tensor logits, Tensor u, Tensor counted, Tensor terms", empty_like
)
SHARD_GRADIENT = Operator(
    "_shard_gradient", "Tensor logits, Tensor columns, Tensor counted, Tensor terms", empty_like
)
