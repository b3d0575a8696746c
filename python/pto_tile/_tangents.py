"""Forward-mode tangents, and their refusal where a function has no derivative for them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# A compiled graph enters the only level there is without telling `forward_ad`.
LEVEL = 0


def has_tangent(x: object) -> bool:
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.is_inference():
        return False
    # Unpacking takes a view, which other layouts do not have.
    return x.layout == torch.strided and torch._unpack_dual(x, LEVEL)[1] is not None


def primal_of(x: Tensor | None) -> Tensor | None:
    return torch._unpack_dual(x, LEVEL)[0] if x is not None and has_tangent(x) else x


def refuse_tangents(function: str, arguments: Iterable[tuple[str, Any]]) -> None:
    for name, each in arguments:
        if has_tangent(each):
            raise NotImplementedError(f"pto: {function} has no forward-mode derivative for {name}")
