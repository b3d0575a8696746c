"""Logits whose columns are split between ranks, and what the ranks agree on for each position."""

from typing import Any

import torch
from torch import Tensor, distributed

from pto_tile._calls import call
from pto_tile._collectives import gather
from pto_tile._loss_library import SHARD_SUMS
from pto_tile._operator import Operator


def sequences(rows: Tensor) -> Tensor:
    """[N, V] or [B, T, V] as the latter."""
    return rows if rows.ndim == 3 else rows.unsqueeze(0)


def write_rows(
    operator: Operator, logits: Tensor, others: tuple[Tensor, ...], backend: str, out: Tensor | None
) -> Tensor:
    """What an operator on [B, T, V] gives, in the shape of `logits`."""
    arguments = (sequences(logits), *others)
    if out is None:
        result = call(operator, arguments, backend)
        return result if logits.ndim == 3 else result.squeeze(0)
    call(operator, arguments, backend, sequences(out))
    return out


class Shard:
    """One rank's columns. Nothing here waits for the device, so even widths stay tensors."""

    def __init__(self, logits: Tensor, labels: Tensor, ignore_index: int, group: Any) -> None:
        self.logits = sequences(logits)
        self.labels = labels.reshape(self.logits.shape[:-1])
        self.counted = self.labels != ignore_index
        self.ignore_index = ignore_index
        self.group = group
        self.widths = gather(labels.new_full((1,), logits.shape[-1]), group)
        self.vocabulary = self.widths.sum(0)

    def columns(self) -> Tensor:
        """Where each label would be among this rank's columns."""
        return self.labels - self.widths[: distributed.get_rank(self.group)].sum()

    def sums(self, u: Tensor | None, backend: str) -> Tensor:
        """[3, B, T]: the maximum, the sum of exponentials, and their dot with `u` if it is given,
        or else the sum of the logits less their maximum."""
        arguments = (self.logits, u, self.labels, self.vocabulary, self.ignore_index)
        return call(SHARD_SUMS, arguments, backend)


class Merge:
    """Moves sums of exponentials from each rank's own maximum to the greatest, and adds them."""

    def __init__(self, maxima: Tensor) -> None:
        self.maximum = maxima.amax(0)
        self.offsets = maxima - self.maximum
        self.is_void = maxima == -torch.inf

    def __call__(self, sums: Tensor) -> Tensor:
        return torch.where(self.is_void, 0, sums * self.offsets.exp()).sum(0)
