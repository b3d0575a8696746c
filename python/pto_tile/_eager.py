"""The CE HVP in plain PyTorch, to check the kernel against and to step through."""

from typing import Any

import torch

from pto_tile._checks import aligned_labels, require_operands
from pto_tile._numbers import require_int64
from pto_tile._precision import wide_dtype


def ce_hvp(logits: Any, u: Any, labels: Any, ignore_index: int, shift: bool, out: Any) -> Any:
    require_operands("ce_hvp", logits, labels, u=u, out=u if out is None else out)
    require_int64("ce_hvp", "ignore_index", ignore_index)
    labels = aligned_labels(labels, ignore_index, shift)
    counted = labels != ignore_index
    if not torch.compiler.is_compiling():
        wrong = labels[counted & ((labels < 0) | (labels >= logits.shape[-1]))]
        if len(wrong) > 0:
            raise ValueError(
                f"pto: ce_hvp: label {int(wrong[0])} is neither ignore_index ({ignore_index}) "
                f"nor in [0, {logits.shape[-1]})"
            )

    p = torch.softmax(logits, -1, dtype=wide_dtype(logits))
    product = p * (u - (p * u).sum(-1, keepdim=True)) / counted.sum().clamp(min=1)
    result = torch.where(counted.unsqueeze(-1), product, 0).to(u.dtype)
    return result if out is None else out.copy_(result)
