"""Runs PyTorch's own functions as pto's."""

from collections import Counter
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pto_tile import _patches, _replacements, ops  # noqa: F401
from pto_tile._replacements import REPLACEMENTS, Declined


def _opened(function: Any) -> Callable[..., Any]:
    """A copy that runs its own body under a mode, where the original would hand itself over."""
    scope = function.__globals__ | {"has_torch_function": lambda _: False}
    return FunctionType(function.__code__, scope, argdefs=function.__defaults__)


# A mode is off while it runs a function, and so would miss the attention inside this one.
MULTI_HEAD_ATTENTION = _opened(functional.multi_head_attention_forward)


class Fused(TorchFunctionMode):
    """`replaced` counts the calls that ran as pto's by name, and `declined` the others by name and
    reason. `str` gives both."""

    def __init__(self) -> None:
        super().__init__()
        self.replaced: Counter[str] = Counter()
        self.declined: Counter[tuple[str, str]] = Counter()

    def __enter__(self) -> "Fused":
        if not torch.compiler.is_compiling():
            _patches.install(Fused)
        super().__enter__()
        return self

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.multi_head_attention_forward:
            with self:
                return MULTI_HEAD_ATTENTION(*args, **kwargs)
        if (replacement := REPLACEMENTS.get(func)) is None:
            return func(*args, **kwargs)
        name = func.__name__
        try:
            result = _replacements.attempt(replacement, args, kwargs)
        except Declined as reason:
            if not torch.compiler.is_compiling():
                self.declined[name, str(reason)] += 1
        else:
            if not torch.compiler.is_compiling():
                self.replaced[name] += 1
            return result
        return func(*args, **kwargs)

    def __str__(self) -> str:
        ours = [f"{name}: {count} as pto's" for name, count in self.replaced.items()]
        theirs = [
            f"{name}: {count} as PyTorch's, since {why}"
            for (name, why), count in self.declined.items()
        ]
        return "\n".join(sorted(ours + theirs)) or "No call that pto has a kernel for was made."
