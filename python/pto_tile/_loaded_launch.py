"""Lays out a loaded operator's arguments and results as its derived kernel takes them."""

from collections.abc import Sequence
from typing import Any

from pto_tile._results import empty_like, empty_of
from pto_tile._variants import Parameter, Variant


class Launch:
    """The kernel's own parameters come first, then in reverse mode the gradients, and then each
    further term of the floats among those. Only PyTorch's tensors have derivatives.
    """

    def __init__(
        self,
        operator: Any,  # A `Derivative`, whose module imports this one.
        variant: Variant,
        given: Sequence[Any],
        results: dict[Parameter, Any],
    ) -> None:
        self.operator, self.variant, self.given, self.results = operator, variant, given, results
        self.terms = operator.terms_of(given)

    def arguments(self) -> list[Any]:
        operator = self.operator
        found: list[Any] = []
        for number in range(len(self.terms)):
            for each in operator.loaded.parameters:
                if each.moves:
                    found.append(self.term_of(each, number, self.is_written(len(found))))
                elif number == 0:
                    found.append(self.constant(each))
            for each in operator.moving if operator.reverse else ():
                if each.role == "In":
                    found.append(self.output(each, number, self.is_written(len(found))))
        return found

    def is_written(self, position: int) -> bool:
        return self.variant.parameters[position].role != "In"

    def constant(self, parameter: Parameter) -> Any:
        operator = self.operator
        if parameter.role in ("Scalar", "In"):
            return self.given[operator.names.index(parameter.name)]
        if parameter.role == "Out":
            return self.results[parameter] if operator.is_primal else self.new(parameter)
        initial = self.given[operator.names.index(parameter.name)]
        if initial is None:
            return None
        array = self.results[parameter] if operator.is_primal else self.new(parameter)
        array[...] = initial
        return array

    def term_of(self, parameter: Parameter, number: int, is_written: bool) -> Any:
        operator, term = self.operator, self.terms[number]
        if parameter.role == "In":
            return term[operator.moving.index(parameter)]
        if parameter.role == "InOut" and self.given[operator.inputs.index(parameter)] is None:
            return None
        if operator.reverse:
            gradient = term[operator.term.index(parameter, len(operator.moving))]
            return self.zero(parameter) if gradient is None and number == 0 else gradient
        array = self.output(parameter, number, is_written)
        if parameter.role == "InOut" and is_written:
            initial = term[operator.moving.index(parameter)]
            array[...] = 0 if initial is None else initial
        return array

    def output(self, parameter: Parameter, number: int, is_written: bool) -> Any:
        result = self.results[parameter]
        if result is None or number == len(self.terms) - 1:
            return result
        # Only the last term is wanted, and a term that is never touched needs only its shape.
        return empty_like(result) if is_written else result.new_empty(()).expand(result.shape)

    def new(self, parameter: Parameter) -> Any:
        return self.operator.new(parameter, self.given)

    def zero(self, parameter: Parameter) -> Any:
        operator = self.operator
        dtype = operator.dtype_in(self.variant, parameter)
        zero = empty_of(dtype, operator.first_array(self.given), ()).zero_()
        return zero.expand(operator.shape_of(parameter, self.given))
