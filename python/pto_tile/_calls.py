"""The way that a user's call takes to its kernel. PyTorch's parts are imported on first need."""

import sys
from typing import Any

from pto_tile._arrays import is_dtensor
from pto_tile._native import concerns_pytorch
from pto_tile._operator import Operator, is_watched


def call(operator: Operator, arguments: tuple[Any, ...], backend: str, out: Any = None) -> Any:
    """The first result, in `out` if that is not None."""
    # The commonest call by the shortest way, because each Python frame counts on a tiny tensor.
    if (
        out is None
        and operator.has_shortcut
        and (torch := sys.modules.get("torch")) is not None
        and isinstance(arguments[0], torch.Tensor)
        and not torch.compiler.is_dynamo_compiling()
        and not concerns_pytorch(arguments)
    ):
        out = torch.empty_like(arguments[0])
        try:
            operator.kernel(*arguments, out, backend)
        except ValueError as error:
            operator.try_aligned(error, arguments, [out], backend)
        return out
    return results_of(operator, arguments, backend, () if out is None else (out,))[0]


def results_of(
    operator: Operator, arguments: tuple[Any, ...], backend: str, given: tuple[Any, ...] = ()
) -> list[Any]:
    """`given` are the caller's own arrays for the first few."""
    if not is_watched(arguments + given):
        return operator.launch(arguments, backend, given)
    if not any(_is_foreign(each) for each in arguments + given):
        register_for(arguments[0])
        return operator.dispatch(arguments, backend, given)

    from pto_tile import _unseen

    return _unseen.launch(operator, arguments, backend, given)


def register_for(tensor: object) -> None:
    """Tells PyTorch of the operators, before a call that it must see."""
    from pto_tile import ops  # noqa: F401

    if is_dtensor(tensor):
        from pto_tile import _sharding  # noqa: F401


def _is_foreign(argument: object) -> bool:
    """Whether it is an array, but not PyTorch's."""
    if argument is None or isinstance(argument, (sys.modules["torch"].Tensor, int, float, str)):
        return False
    return hasattr(argument, "__dlpack__")
