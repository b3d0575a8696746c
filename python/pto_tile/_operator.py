"""A library kernel as a function that returns new arrays, run directly or through PyTorch."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from pto_tile import _native
from pto_tile._arrays import aligned, mark_written, require_array, require_mutable
from pto_tile._native import concerns_pytorch
from pto_tile._numbers import require_float64, require_int64
from pto_tile._results import Unfinished, empty_like

OPERATORS: list["Operator"] = []


def is_watched(arguments: tuple[Any, ...]) -> bool:
    """Whether PyTorch must see a call: to differentiate, trace or transform it.

    Its dispatcher costs far more than a small kernel, so other calls go round it.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    return torch.compiler.is_dynamo_compiling() or concerns_pytorch(arguments)


def _is_differentiated(tensor: Any) -> bool:
    from pto_tile._tangents import has_tangent

    return (tensor.requires_grad and sys.modules["torch"].is_grad_enabled()) or has_tangent(tensor)


class Operator:
    """`parameters` is the schema's list, without the backend that every operator takes last.

    There is one of `allocators` for each result. It makes that array from the arguments, real or
    fake, and leaves it to the kernel to find fault with them. In each method, `given` are the
    caller's own arrays for the first few results. `title` is what errors call it.

    If its tensors' first axes are independent, `shared` names those that have no such axis.
    """

    def __init__(
        self,
        name: str,
        parameters: str,
        *allocators: Callable[..., Any],
        kernel: Callable[..., None] | None = None,
        title: str | None = None,
        shared: tuple[str, ...] | None = None,
    ) -> None:
        self.name = name
        self.title = title or name
        self.shared = shared
        self.parameters = parameters
        self.kinds = [each.split()[0] for each in parameters.split(", ")]
        self.names = [each.split()[1] for each in parameters.split(", ")]
        self.allocators = allocators
        self.tensors = parameters.count("Tensor")
        self.kernel = kernel or getattr(_native, name.removeprefix("_"))
        self.has_shortcut = allocators == (empty_like,)
        OPERATORS.append(self)

    def launch(self, arguments: tuple[Any, ...], backend: str, given: Sequence[Any]) -> list[Any]:
        for out in given:
            require_mutable(self.title, "out", out)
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
        try:
            self.kernel(*arguments, *results, backend)
        except ValueError as error:
            self.try_aligned(error, arguments, results, backend)
        if isinstance(results[-1], Unfinished):
            return [*given, *(each.finish() for each in results[len(given) :])]
        return results

    def try_aligned(
        self, error: ValueError, arguments: tuple[Any, ...], results: list[Any], backend: str
    ) -> None:
        """After a refusal, so that other calls do not pay for looking."""
        if not str(error).endswith("is not aligned to the size of its elements"):
            raise error
        self.kernel(*map(aligned, arguments), *results, backend)

    def require_arrays(self, arguments: tuple[Any, ...]) -> None:
        for kind, name, argument in zip(self.kinds, self.names, arguments, strict=True):
            if kind == "Tensor":
                require_array(self.title, name, argument)

    def dispatch(self, arguments: tuple[Any, ...], backend: str, given: Sequence[Any]) -> list[Any]:
        """Goes through `torch.ops.pto`, which must have been registered."""
        torch = sys.modules["torch"]
        # The dispatcher's own complaints are RuntimeErrors, which quote the whole schema.
        for kind, name, argument in zip(self.kinds, self.names, arguments, strict=True):
            if kind in ("int", "SymInt"):
                require_int64(self.title, name, argument)
            elif kind.startswith("float"):
                if isinstance(argument, torch.Tensor) and _is_differentiated(argument):
                    raise TypeError(
                        f"pto: {self.title}: {name} is a number with no derivative; detach it"
                    )
                require_float64(self.title, name, argument)
            is_needed = kind == "Tensor" or (kind == "Tensor?" and argument is not None)
            if is_needed and not isinstance(argument, torch.Tensor):
                raise TypeError(
                    f"pto: {self.title}: {name} must be a torch.Tensor, "
                    f"not {type(argument).__name__}"
                )
        found = getattr(torch.ops.pto, self.name).default(*arguments, backend)
        results = list(found) if isinstance(found, tuple) else [found]
        for index, out in enumerate(given):
            results[index] = self.deliver(results[index], out)
        return results

    def deliver(self, result: Any, out: Any) -> Any:
        """PyTorch follows a copy, where it could not follow a kernel that works in place."""
        for attribute, error in (
            ("dtype", TypeError),
            ("shape", ValueError),
            ("device", ValueError),
        ):
            wanted = getattr(result, attribute)
            found = (
                getattr(out, attribute) if isinstance(out, sys.modules["torch"].Tensor) else None
            )
            if found != wanted:
                raise error(
                    f"pto: {self.title}: out must have the {attribute} {wanted}, not {found}"
                )
        return out.copy_(result)
