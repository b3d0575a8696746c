"""The losses over ranks that split the vocabulary, the batch or both."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pto_tile import _inplace, _native
from pto_tile._calls import results_of
from pto_tile._checks import aligned_labels, require_operands, require_reduction
from pto_tile._collectives import gather, require_groups, total_over
from pto_tile._loss_library import CE_HVP, FULL_CROSS_ENTROPY, SHARD_GRADIENT, SHARD_HVP
from pto_tile._numbers import require_finite, require_int64
from pto_tile._precision import wide_dtype
from pto_tile._shards import Merge, Shard, sequences, write_rows
from pto_tile._tangents import refuse_tangents


class Settings(NamedTuple):
    reduction: str
    ignore_index: int
    shift: bool
    label_smoothing: float
    z_loss: float
    softcap: float | None
    return_z_loss: bool
    return_predicted: bool
    inplace_backward: bool
    backend: str


def require_whole_sequences(function: str, logits: Tensor, shift: bool, batch_group: Any) -> None:
    if shift and batch_group is not None and logits.ndim == 2:
        raise ValueError(
            f"pto: {function}: shift would need a label from the next rank of batch_group, since "
            "[N, V] logits are one sequence; give [B, T, V], or shift the labels before splitting"
        )


def ce_hvp(
    logits: Any,
    u: Any,
    labels: Any,
    ignore_index: int,
    shift: bool,
    out: Any,
    backend: str,
    vocab_group: Any,
    batch_group: Any,
) -> Any:
    require_operands("ce_hvp", logits, labels, u=u, out=u if out is None else out)
    require_int64("ce_hvp", "ignore_index", ignore_index)
    require_groups("ce_hvp", vocab_group=vocab_group, batch_group=batch_group)
    require_whole_sequences("ce_hvp", logits, shift, batch_group)
    # Before any collective, which may fail on a transform's tensors without saying why.
    refuse_tangents("ce_hvp", [("logits", logits), ("u", u)])
    aligned = aligned_labels(labels, ignore_index, shift)
    count = total_over(batch_group, (aligned != ignore_index).sum())
    if vocab_group is None:
        arguments = (logits, u, labels, count, ignore_index, shift)
        return results_of(CE_HVP, arguments, backend, () if out is None else (out,))[0]

    logits = logits.to(u.dtype)
    operands = (logits, u) if out is None else (logits, u, out)
    if torch.is_grad_enabled() and any(each.requires_grad for each in operands):
        raise NotImplementedError("pto: ce_hvp has no gradient with vocab_group; detach its inputs")
    shard = Shard(logits, aligned, ignore_index, vocab_group)
    maxima, totals, dots = gather(shard.sums(sequences(u), backend), vocab_group).unbind(1)
    merge = Merge(maxima)
    total = merge(totals)
    terms = torch.stack([merge.maximum, 1 / (total * count), merge(dots) / total])
    return write_rows(SHARD_HVP, logits, (sequences(u), shard.counted, terms), backend, out)


class ShardedCrossEntropy(torch.autograd.Function):
    """Each position's loss and z-loss, the same on every rank, from one rank's columns."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, labels: Tensor, settings: Settings, group: Any
    ) -> tuple[Tensor, Tensor]:
        shard = Shard(logits, labels, settings.ignore_index, group)
        sums = shard.sums(None, settings.backend)
        columns, width = shard.columns(), logits.shape[-1]
        chosen = sums.new_zeros(columns.shape)
        if width > 0:
            nearest = shard.logits.gather(-1, columns.clamp(0, width - 1).unsqueeze(-1)).squeeze(-1)
            chosen = torch.where((columns >= 0) & (columns < width), nearest, chosen)

        gathered = gather(torch.cat([sums, chosen.unsqueeze(0)]), group)
        maxima, totals, spreads, chosen = gathered.unbind(1)
        merge = Merge(maxima)
        total = merge(totals)
        # The maximum stays apart from the logarithm, which a large one would swallow.
        log_total = total.log()
        loss = log_total - (chosen.sum(0) - merge.maximum)
        if smoothing := settings.label_smoothing:
            widths = shard.widths.unsqueeze(-1)
            spreads = torch.where(merge.is_void, 0, spreads) + widths * merge.offsets
            mean = torch.where(widths == 0, 0, spreads).sum(0) / shard.vocabulary
            loss = (1 - smoothing) * loss + smoothing * (log_total - mean)
        scale, part = 1 / total, torch.zeros_like(loss)
        if settings.z_loss:
            log_sum_exp = merge.maximum + log_total
            part = settings.z_loss * log_sum_exp**2
            scale = scale * (1 + 2 * settings.z_loss * log_sum_exp)

        ctx.save_for_backward(
            logits, columns, shard.counted, shard.vocabulary, merge.maximum, scale
        )
        ctx.settings = settings
        _inplace.note_request(ctx, settings.inplace_backward)
        loss, part = (
            torch.where(shard.counted, x, 0).reshape(labels.shape) for x in (loss + part, part)
        )
        ctx.mark_non_differentiable(part)
        return loss, part

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _grad_part: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                "pto: cross_entropy has no second derivative with vocab_group; use ce_hvp"
            )
        logits, columns, counted, vocabulary, maximum, scale = ctx.saved_tensors
        grad, smoothing = grad.reshape(columns.shape), ctx.settings.label_smoothing
        terms = torch.stack(
            [maximum, grad * scale, grad * smoothing / vocabulary, grad * (1 - smoothing)]
        )
        others = (columns, counted, terms)
        out = _inplace.memory_for_gradient(ctx, logits, *others)
        gradient = write_rows(SHARD_GRADIENT, logits, others, ctx.settings.backend, out)
        return gradient, None, None, None


class SumOverRanks(torch.autograd.Function):
    """Every rank goes on with the same sum, so each needs only the gradient of its own part."""

    @staticmethod
    def forward(_ctx: Any, part: Tensor, group: Any) -> Tensor:
        return total_over(group, part)

    @staticmethod
    def backward(_ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None


def cross_entropy(
    logits: Any,
    labels: Any,
    class_weights: Any,
    settings: Settings,
    vocab_group: Any,
    batch_group: Any,
) -> tuple[Any, ...]:
    """The loss, its z-loss and the predictions. With no group, the logits are a DTensor."""
    require_operands("cross_entropy", logits, labels)
    require_int64("cross_entropy", "ignore_index", settings.ignore_index)
    require_finite("cross_entropy", "z_loss", settings.z_loss, torch.finfo(wide_dtype(logits)))
    require_groups("cross_entropy", vocab_group=vocab_group, batch_group=batch_group)
    require_whole_sequences("cross_entropy", logits, settings.shift, batch_group)
    if vocab_group is not None or batch_group is not None:
        refuse_tangents("cross_entropy", [("logits", logits)])
    require_reduction("cross_entropy", settings.reduction)
    if not 0 <= settings.label_smoothing <= 1:
        raise ValueError(
            f"pto: cross_entropy: label_smoothing must be in [0, 1], not {settings.label_smoothing}"
        )

    if vocab_group is None:
        *options, backend = settings._replace(reduction="none")
        arguments = (logits, labels, class_weights, *options)
        losses, parts, predicted, saved = results_of(FULL_CROSS_ENTROPY, arguments, backend)
        weights = saved[..., _native.CROSS_ENTROPY_WEIGHT]
    else:
        _refuse_with_split_vocabulary(class_weights, settings)
        aligned = aligned_labels(labels, settings.ignore_index, settings.shift)
        losses, parts = ShardedCrossEntropy.apply(logits, aligned, settings, vocab_group)
        predicted, weights = None, aligned != settings.ignore_index
    if settings.reduction == "none":
        return losses, parts, predicted

    divisor = total_over(batch_group, weights.sum()) if settings.reduction == "mean" else 1

    def reduced(each: Tensor) -> Any:
        total = each.sum() if batch_group is None else SumOverRanks.apply(each.sum(), batch_group)
        return total / divisor

    return reduced(losses), reduced(parts) if settings.return_z_loss else None, predicted


def _refuse_with_split_vocabulary(class_weights: Any, settings: Settings) -> None:
    for name, is_used in (
        ("class_weights", class_weights is not None),
        ("softcap", settings.softcap is not None),
        ("return_predicted", settings.return_predicted),
    ):
        if is_used:
            raise ValueError(f"pto: cross_entropy: {name} cannot be used with vocab_group")
