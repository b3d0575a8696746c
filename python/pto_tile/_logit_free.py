"""Takes the place of a Hugging Face causal model's last layer, without changing the model.

The layer is given no rows, so it costs nothing. That is only safe if nothing is done with its
result, so a placeholder stands for that, and any use of it makes the caller start again.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from torch import Tensor, nn
from torch.nn.modules import module
from torch.utils._pytree import tree_leaves

from pto_tile._callables import IGNORED
from pto_tile._losses import linear_cross_entropy
from pto_tile._precision import autocast_dtype


class NeedsLogits(Exception):
    pass


def find_head(model: nn.Module) -> nn.Linear | None:
    """The last layer, if calling it does no more than multiply."""
    head: Any = getattr(model, "get_output_embeddings", lambda: None)()
    if type(head) is not nn.Linear or "forward" in vars(head):
        return None
    hooks = (
        head._forward_hooks,
        head._forward_pre_hooks,
        head._backward_hooks,
        head._backward_pre_hooks,
    )
    shared = (
        module._global_forward_hooks,
        module._global_forward_pre_hooks,
        module._global_backward_hooks,
    )
    return None if any(hooks) or any(shared) else head


# These change nothing about logits that are never rounded, or tell nothing of their values.
_CASTS = (Tensor.float, Tensor.contiguous)
_QUESTIONS = (Tensor.dtype, Tensor.device)


class Interception:
    def __init__(self) -> None:
        self.factors: tuple[Tensor, Tensor, Tensor | None] | None = None
        self.placeholder: Tensor | None = None
        # In case the model catches the exception.
        self.was_used = False

    def before(self, head: nn.Linear, arguments: tuple[Tensor, ...]) -> tuple[Tensor]:
        if self.factors is not None or len(arguments) != 1:
            self.refuse()
        (hidden,) = arguments
        self.factors = hidden.to(autocast_dtype(hidden) or hidden.dtype), head.weight, head.bias
        return (hidden[..., :0, :],)

    def after(self, _head: nn.Linear, _arguments: Any, result: Tensor) -> Tensor:
        self.placeholder = result.detach().as_subclass(_Placeholder)
        vars(self.placeholder)["refuse"] = self.refuse
        return self.placeholder

    def refuse(self) -> NoReturn:
        self.was_used = True
        raise NeedsLogits("pto: these logits were never computed")

    def factors_of(self, logits: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        if self.factors is None or logits is not self.placeholder:
            self.refuse()
        return self.factors


class _Placeholder(Tensor):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _CASTS:
            return args[0]
        if any(getattr(func, "__self__", None) is each for each in _QUESTIONS):
            return super().__torch_function__(func, types, args, kwargs)
        placeholder = next(x for x in tree_leaves((args, kwargs)) if isinstance(x, cls))
        return vars(placeholder)["refuse"]()


@contextmanager
def intercepting(head: nn.Linear) -> Iterator[Interception]:
    seen = Interception()
    try:
        with head.register_forward_pre_hook(seen.before), head.register_forward_hook(seen.after):
            yield seen
    finally:
        # The placeholder refers back to this, and a cycle would keep the hidden states alive.
        seen.factors = seen.placeholder = None
    if seen.was_used:
        raise NeedsLogits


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
