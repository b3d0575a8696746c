"""Forward-mode tangents, for which no function here has a derivative."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.autograd import forward_ad


def refuse_tangents(function: str, arguments: Iterable[tuple[str, Any]]) -> None:
    if forward_ad._current_level < 0:
        return
    for name, each in arguments:
        if torch.is_tensor(each) and forward_ad.unpack_dual(each).tangent is not None:
            raise NotImplementedError(f"pto: {function} has no forward-mode derivative for {name}")
