"""Which gradients the present backward pass will use.

A Function is told which inputs require a gradient, even those that lead to nothing that was asked
for. PyTorch's own operators skip them.
"""

from typing import Any

import torch


class _Pruned:
    """Autograd's context, but for `needs_input_grad`."""

    def __init__(self, ctx: Any, needs_input_grad: tuple[bool, ...]) -> None:
        self._ctx, self.needs_input_grad = ctx, needs_input_grad

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ctx, name)


def _will_run(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # It is a leaf that `torch.autograd.grad` was asked about.
        return True


def pruned(ctx: Any) -> Any:
    needed = ctx.needs_input_grad
    if sum(needed) < 2 or torch.compiler.is_compiling():
        return ctx
    nodes = (node for node, _ in ctx.next_functions if node is not None)
    return _Pruned(ctx, tuple(is_needed and _will_run(next(nodes)) for is_needed in needed))
