"""Takes the place of a Hugging Face causal model's last layer, without changing the model.

The layer is given no rows, so it costs nothing. That is only safe if nothing is done with its
result, which is known from the identity and version of what comes back. Otherwise the caller
starts again.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from pto_tile._callables import IGNORED
from pto_tile._losses import linear_cross_entropy
from pto_tile._precision import autocast_dtype


class NeedsLogits(Exception):
    pass


def find_head(model: nn.Module) -> nn.Linear | None:
    head: Any = getattr(model, "get_output_embeddings", lambda: None)()
    if type(head) is not nn.Linear or head._forward_hooks or head._forward_pre_hooks:
        return None
    return head


class Interception:
    def __init__(self) -> None:
        self.factors: tuple[Tensor, Tensor, Tensor | None] | None = None
        self.stand_in: Tensor | None = None
        self.version = 0

    def before(self, head: nn.Linear, arguments: tuple[Tensor, ...]) -> tuple[Tensor]:
        (hidden,) = arguments
        if self.factors is not None:
            raise NeedsLogits
        self.factors = hidden.to(autocast_dtype(hidden) or hidden.dtype), head.weight, head.bias
        return (hidden[..., :0, :],)

    def after(self, _head: nn.Linear, _arguments: Any, result: Tensor) -> None:
        self.stand_in, self.version = result, result._version

    def factors_of(self, logits: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        if self.factors is None or self.stand_in is None or logits is not self.stand_in:
            raise NeedsLogits
        if self.stand_in._version != self.version:
            raise NeedsLogits
        return self.factors


@contextmanager
def intercepting(head: nn.Linear) -> Iterator[Interception]:
    seen = Interception()
    with ExitStack() as stack:
        stack.enter_context(head.register_forward_pre_hook(seen.before))
        stack.enter_context(head.register_forward_hook(seen.after))
        try:
            yield seen
        except (RuntimeError, ValueError, IndexError) as error:
            # The empty logits may be to blame. If not, the second try fails in the same way.
            if seen.stand_in is None or isinstance(error, torch.OutOfMemoryError):
                raise
            raise NeedsLogits from error


def loss_without_logits(
    model: Any, head: nn.Linear, find_loss: Callable[[], Tensor], tf32: bool
) -> Tensor:
    """`find_loss()`, which must be the model's own loss for the labels that it is given."""
    usual = getattr(model, "loss_function", None)
    if getattr(usual, "__name__", None) != "ForCausalLMLoss":
        raise NeedsLogits
    found: list[Any] = []

    def loss_function(logits: Any, labels: Tensor, *_: Any, **options: Any) -> Any:
        if any(
            options.get(name) is not None
            for name in ("num_items_in_batch", "shift_labels", "ignore_index")
        ):
            raise NeedsLogits
        hidden, weight, bias = seen.factors_of(logits)
        found.append(
            linear_cross_entropy(
                hidden, weight, labels, bias=bias, ignore_index=IGNORED, shift=True, tf32=tf32
            )
        )
        return found[-1]

    had_its_own = "_loss_function" in vars(model)
    model.loss_function = loss_function
    try:
        with intercepting(head) as seen:
            loss = find_loss()
    finally:
        model.loss_function = usual
        if not had_its_own:
            vars(model).pop("_loss_function", None)
    if len(found) != 1 or loss is not found[0] or loss._version != 0:
        raise NeedsLogits
    return loss
