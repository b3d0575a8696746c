"""What a mode cannot reach by itself. Each wrapper acts as before where the mode is not active."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils import checkpoint


def _wrap_once(owner: Any, name: str, make: Callable[[Any], Any]) -> None:
    original = getattr(owner, name)
    if not hasattr(original, "is_ptos"):
        wrapper: Any = wraps(original)(make(original))
        wrapper.is_ptos = True
        setattr(owner, name, wrapper)


def install(kind: type[TorchFunctionMode]) -> None:
    def active() -> Any:
        return next((x for x in _get_current_function_mode_stack() if isinstance(x, kind)), None)

    def gelu_in_one_call(as_written: Any) -> Any:
        def forward(self: Any, input: Tensor) -> Any:
            if active() is None:
                return as_written(self, input)
            return functional.gelu(input, approximate="tanh")

        return forward

    def recomputing_alike(start_checkpoint: Any) -> Any:
        def start(function: Any, *arguments: Any, **options: Any) -> Any:
            mode = active()

            def in_mode(*given: Any, **keywords: Any) -> Any:
                if active() is not None:
                    return function(*given, **keywords)
                with mode:
                    return function(*given, **keywords)

            return start_checkpoint(function if mode is None else in_mode, *arguments, **options)

        return start

    # GPT-2 writes GELU as eight operations, which no mode could tell from any others.
    if module := getattr(sys.modules.get("transformers.activations"), "NewGELUActivation", None):
        _wrap_once(module, "forward", gelu_in_one_call)
    # A checkpoint runs its function again in the backward pass, where no mode is active.
    _wrap_once(checkpoint.CheckpointFunction, "apply", recomputing_alike)
    start = "_checkpoint_without_reentrant_generator"
    renamed = f"{start}_impl"  # Newer releases of PyTorch call this one.
    _wrap_once(checkpoint, renamed if hasattr(checkpoint, renamed) else start, recomputing_alike)
