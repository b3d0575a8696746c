"""Whether a loss's backward pass may write its gradient over the logits.

Autograd notices when a saved tensor has been overwritten, but not one that was saved through hooks,
as checkpoints and offloading do it. Where those may hold the logits, the gradient gets new memory.
"""

from typing import Any

import torch
from torch import Tensor

from pto_tile._operator import is_watched


def are_hooks_active() -> bool:
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("hooks are active"):
            return False
    except RuntimeError:
        return True


def note_request(ctx: Any, is_requested: bool) -> None:
    """Called as the loss saves its logits."""
    ctx.may_overwrite = is_requested and not (torch.compiler.is_compiling() or are_hooks_active())


def memory_for_gradient(ctx: Any, logits: Tensor, *other_inputs: Any) -> Tensor | None:
    """The logits' own, or None."""
    if not ctx.may_overwrite or is_watched((logits, *other_inputs)):
        return None
    if any(getattr(each, "unpack_hook", None) for each in _saved_by(ctx, "_raw_saved_tensors")):
        return None
    views = [logits] if logits._base is None else [logits, logits._base]
    if any(_may_have_hooks(each.grad_fn) for each in views if each.grad_fn is not None):
        return None
    return logits.detach()


def _may_have_hooks(producer: Any) -> bool:
    # This stands for an operation on part of a tensor, and does not show what that saved.
    if producer.name() == "torch::autograd::CopySlices":
        return True
    for name in dir(producer):
        if not name.startswith("_raw_saved_"):
            continue
        # An old PyTorch does not show hooks, so there any saved result is taken to have them.
        may_be_result = name.startswith(("_raw_saved_result", "_raw_saved_tensors"))
        if any(getattr(each, "unpack_hook", may_be_result) for each in _saved_by(producer, name)):
            return True
    return False


def _saved_by(node: Any, name: str) -> tuple[Any, ...]:
    try:
        saved = getattr(node, name)
    except RuntimeError:  # An earlier backward pass has freed them.
        return ()
    return saved if isinstance(saved, tuple) else (saved,)
