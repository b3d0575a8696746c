"""An operator with fused kernels for its first and second derivatives, as four operators.

Each takes the forward operator's tensors first, and its options last. Between them come:

- `vjp`, which gives the inputs' gradients: the results, their gradients, and `wanted`.
- `jvp`, which gives the results' tangents: the results, and the inputs' tangents.
- `vjp_jvp`, which gives the tangents of `vjp`: the results, their gradients, the tangents of the
  inputs, of the results and of the gradients, and `wanted`.

A gradient or tangent of None is zero. The results, and their tangents, only spare the kernels from
finding them again: each operator is a function of its other arguments. `wanted` has a bit for each
input, and a gradient that is not wanted comes back as an empty array.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from pto_tile import _native
from pto_tile._operator import Operator
from pto_tile._results import empty, empty_like


class Family:
    """The first `inputs` tensors of `forward` have derivatives. `results` names its results.

    The kernels are the native functions `<stem>_vjp`, `<stem>_jvp` and `<stem>_vjp_jvp`.
    """

    def __init__(self, forward: Operator, stem: str, inputs: int, results: list[str]) -> None:
        self.forward = forward
        self.inputs = inputs
        self.results = len(results)
        parameters = forward.parameters.split(", ")
        tensors, options = parameters[: forward.tensors], parameters[forward.tensors :]
        saved = [*tensors, *(f"Tensor {name}" for name in results)]
        names = forward.names[:inputs]
        gradients = [f"grad_{name}" for name in results]

        def derivative(suffix: str, optional: list[str], gives_gradients: bool) -> Operator:
            before = [*saved, *(f"Tensor? {name}" for name in optional)]
            native = getattr(_native, f"{stem}_{suffix}")
            name = f"_{stem}_{suffix}"
            if not gives_gradients:
                like_results = (partial(_like, len(tensors) + k) for k in range(len(results)))
                return Operator(name, ", ".join([*before, *options]), *like_results)
            return Operator(
                name,
                ", ".join([*before, "int wanted", *options]),
                *(partial(_gradient, k, len(before)) for k in range(inputs)),
                kernel=partial(_with_wanted, native, inputs, len(before)),
            )

        self.vjp = derivative("vjp", gradients, gives_gradients=True)
        self.jvp = derivative("jvp", [f"d_{name}" for name in names], gives_gradients=False)
        tangents = [f"d_{name}" for name in [*names, *results, *gradients]]
        self.vjp_jvp = derivative("vjp_jvp", [*gradients, *tangents], gives_gradients=True)


def _like(position: int, *arguments: Any) -> Any:
    return empty_like(arguments[position])


def _gradient(position: int, wanted_at: int, *arguments: Any) -> Any:
    if arguments[wanted_at] >> position & 1:
        return empty_like(arguments[position])
    return empty(arguments[0], (0,))


def _with_wanted(native: Callable[..., None], inputs: int, wanted_at: int, *arguments: Any) -> None:
    *before, wanted = arguments[: wanted_at + 1]
    options = arguments[wanted_at + 1 : -1 - inputs]
    gradients = arguments[-1 - inputs : -1]
    given = (each if wanted >> k & 1 else None for k, each in enumerate(gradients))
    native(*before, *options, *given, arguments[-1])
