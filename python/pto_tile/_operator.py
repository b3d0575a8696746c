"""A library kernel as a function that returns new arrays, called directly or through PyTorch."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from pto_tile import _native
from pto_tile._arrays import empty_like, mark_written, require_array, require_mutable
from pto_tile._native import is_plain_pytorch_call

OPERATORS: list["Operator"] = []


def is_watched(arguments: tuple[Any, ...]) -> bool:
    """Whether PyTorch must see a call: to differentiate, trace or transform it.

    Its dispatcher costs far more than a small kernel, so other calls go round it.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(arguments[0], torch.Tensor):
        return False
    return torch.compiler.is_dynamo_compiling() or not is_plain_pytorch_call(arguments)


class Operator:
    """`parameters` is the schema's list, without the backend that every operator takes last.

    There is one of `allocators` for each result. It makes that array from the arguments, real or
    fake, and leaves it to the kernel to find fault with them.
    """

    def __init__(self, name: str, parameters: str, *allocators: Callable[..., Any]) -> None:
        self.name = name
        self.parameters = parameters
        self.allocators = allocators
        self.kernel = getattr(_native, name)
        self.has_shortcut = allocators == (empty_like,)
        OPERATORS.append(self)

    def __call__(self, arguments: tuple[Any, ...], backend: str, out: Any = None) -> Any:
        """The first result, in `out` if that is not None."""
        # The commonest call by the shortest way, because each Python frame counts on a tiny tensor.
        if (
            out is None
            and self.has_shortcut
            and (torch := sys.modules.get("torch")) is not None
            and not torch.compiler.is_dynamo_compiling()
            and is_plain_pytorch_call(arguments)
        ):
            out = torch.empty_like(arguments[0])
            self.kernel(*arguments, out, backend)
            return out
        return self.results(arguments, backend, () if out is None else (out,))[0]

    def results(
        self, arguments: tuple[Any, ...], backend: str, given: tuple[Any, ...] = ()
    ) -> list[Any]:
        """`given` are the caller's own arrays for the first few."""
        if is_watched(arguments + given):
            results = self.dispatch(arguments, backend)
            for index, out in enumerate(given):
                results[index] = self.deliver(results[index], out)
            return results

        for out in given:
            require_mutable(self.name, "out", out)
        try:
            return self.run(arguments, backend, given)
        finally:  # A launch that fails may have written part of its output.
            for out in given:
                mark_written(out)

    def run(self, arguments: tuple[Any, ...], backend: str, given: Sequence[Any] = ()) -> list[Any]:
        results = [*given]
        try:
            for allocate in self.allocators[len(given) :]:
                results.append(allocate(*arguments))
        except AttributeError:
            self.require_arrays(arguments)
            raise
        self.kernel(*arguments, *results, backend)
        return results

    def require_arrays(self, arguments: tuple[Any, ...]) -> None:
        for parameter, argument in zip(self.parameters.split(", "), arguments, strict=True):
            kind, name = parameter.split()
            if kind == "Tensor":
                require_array(self.name, name, argument)

    def dispatch(self, arguments: tuple[Any, ...], backend: str) -> list[Any]:
        from pto_tile import ops

        results = ops.call(self.name, self.parameters, (*arguments, backend))
        return list(results) if isinstance(results, tuple) else [results]

    def deliver(self, result: Any, out: Any) -> Any:
        """PyTorch follows a copy, where it could not follow a kernel that works in place."""
        for attribute, error in (
            ("dtype", TypeError),
            ("shape", ValueError),
            ("device", ValueError),
        ):
            wanted, found = getattr(result, attribute), getattr(out, attribute, None)
            if found != wanted:
                raise error(
                    f"pto: {self.name}: out must have the {attribute} {wanted}, not {found}"
                )
        return out.copy_(result)
