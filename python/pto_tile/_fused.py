"""Runs PyTorch's own functions as pto's."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from pto_tile import _replacements, ops  # noqa: F401
from pto_tile._replacements import REPLACEMENTS, Declined


class Fused(TorchFunctionMode):
    """`replaced` counts the calls that ran as pto's by name, and `declined` the others by name and
    reason. `str` gives both."""

    def __init__(self) -> None:
        super().__init__()
        self.replaced: Counter[str] = Counter()
        self.declined: Counter[tuple[str, str]] = Counter()

    def __enter__(self) -> "Fused":
        _spell_gelu_as_one_call()
        super().__enter__()
        return self

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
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


def _spell_gelu_as_one_call() -> None:
    """GPT-2 writes GELU as eight operations, which no mode could tell from any others.

    Outside `fused` its module goes on doing so.
    """
    module = getattr(sys.modules.get("transformers.activations"), "NewGELUActivation", None)
    if module is None or hasattr(module.forward, "as_written"):
        return
    as_written = module.forward

    def forward(self: Any, input: Tensor) -> Any:
        if any(isinstance(mode, Fused) for mode in _get_current_function_mode_stack()):
            return functional.gelu(input, approximate="tanh")
        return as_written(self, input)

    setattr(forward, "as_written", as_written)  # noqa: B010
    module.forward = forward
