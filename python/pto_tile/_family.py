"""An operator with fused kernels for its first and second derivatives, as four operators.

Each takes the forward operator's tensors and its saved results first, and its options last.
Between them come:

- for `vjp`, which gives the inputs' gradients: the results' gradients, and `wanted`;
- for `jvp`, which gives the results' tangents: the inputs' tangents;
- for `vjp_jvp`, which gives the tangents of `vjp`: the results' gradients, the tangents of the
  inputs, of the saved results and of the gradients, and `wanted`.

A gradient or tangent of None is zero. Saved results, and their tangents, only spare the kernels
from finding them again: each operator is a function of its other arguments. `wanted` has a bit for
each input, and a gradient that is not wanted comes back as an empty array.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pto_tile import _native
from pto_tile._operator import Operator
from pto_tile._results import empty, empty_like


class Family:
    """The first `inputs` tensors of `forward` have derivatives, and so have its leading `results`.

    `saved` names its last results, which the kernels take. Those are the functions
    `<title>_vjp`, `<title>_jvp` and `<title>_vjp_jvp` of the module `kernels`.
    """

    def __init__(
        self,
        forward: Operator,
        inputs: int,
        results: Sequence[str] = ("out",),
        saved: Sequence[str] = (),
        kernels: object = _native,
    ) -> None:
        self.forward, self.kernels = forward, kernels
        self.inputs, self.results, self.saved = inputs, len(results), len(saved)
        self.saves_results = list(saved) == list(results)
        parameters = forward.parameters.split(", ")
        self.leading = [*parameters[: forward.tensors], *(f"Tensor {name}" for name in saved)]
        self.options = parameters[forward.tensors :]
        names, gradients = forward.names[:inputs], [f"grad_{name}" for name in results]
        self.vjp = self.giving_gradients("vjp", gradients)
        self.jvp = self.giving_tangents([f"d_{name}" for name in names])
        tangents = [f"d_{name}" for name in [*names, *saved, *gradients]]
        self.vjp_jvp = self.giving_gradients("vjp_jvp", [*gradients, *tangents])
        self.operators = (forward, self.vjp, self.jvp, self.vjp_jvp)

    def giving_tangents(self, optional: list[str]) -> Operator:
        tensors = [*self.leading, *(f"Tensor? {name}" for name in optional)]

        def like_result(allocate: Callable[..., Any], *arguments: Any) -> Any:
            return allocate(*arguments[: self.forward.tensors], *arguments[len(tensors) :])

        return Operator(
            f"_{self.forward.title}_jvp",
            ", ".join([*tensors, *self.options]),
            *(partial(like_result, each) for each in self.forward.allocators[: self.results]),
            kernel=getattr(self.kernels, f"{self.forward.title}_jvp"),
            shared=self.forward.shared,
        )

    def giving_gradients(self, suffix: str, optional: list[str]) -> Operator:
        tensors = [*self.leading, *(f"Tensor? {name}" for name in optional)]
        native = getattr(self.kernels, f"{self.forward.title}_{suffix}")

        def gradient(position: int, *arguments: Any) -> Any:
            is_wanted = arguments[len(tensors)] >> position & 1
            return empty_like(arguments[position]) if is_wanted else empty(arguments[0], (0,))

        def kernel(*arguments: Any) -> None:
            wanted, *options = arguments[len(tensors) : -1 - self.inputs]
            gradients = arguments[-1 - self.inputs : -1]
            given = (each if wanted >> k & 1 else None for k, each in enumerate(gradients))
            native(*arguments[: len(tensors)], *options, *given, arguments[-1])

        return Operator(
            f"_{self.forward.title}_{suffix}",
            ", ".join([*tensors, "int wanted", *self.options]),
            *(partial(gradient, k) for k in range(self.inputs)),
            kernel=kernel,
            shared=self.forward.shared,
        )
