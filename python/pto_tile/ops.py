"""Importing this registers the library's kernels as `torch.ops.pto.*`."""

from typing import Any

import torch
from torch.autograd import forward_ad

from pto_tile import _autograd
from pto_tile._operator import OPERATORS, Operator

__all__: list[str] = []


def register(operator: Operator) -> None:
    is_single = len(operator.allocators) == 1
    returns = "Tensor" if is_single else f"({', '.join(['Tensor'] * len(operator.allocators))})"

    def real(*arguments: Any) -> Any:
        results = operator.run(arguments[:-1], arguments[-1])
        return results[0] if is_single else tuple(results)

    def fake(*arguments: Any) -> Any:
        results = [allocate(*arguments[:-1]) for allocate in operator.allocators]
        return results[0] if is_single else tuple(results)

    definition = torch.library.custom_op(
        f"pto::{operator.name}",
        real,
        mutates_args=(),
        schema=f"({operator.parameters}, str backend) -> {returns}",
    )
    definition.register_fake(fake)
    if rule := _autograd.RULES.get(operator.name):
        definition.register_autograd(rule.backward, setup_context=rule.save)


def call(name: str, parameters: str, arguments: tuple[Any, ...]) -> Any:
    # The dispatcher's own complaints are RuntimeErrors, and it would drop a tangent silently.
    for parameter, argument in zip(parameters.split(", "), arguments[:-1], strict=True):
        kind, label = parameter.split()
        if not isinstance(argument, torch.Tensor):
            if kind == "Tensor" or (kind == "Tensor?" and argument is not None):
                raise TypeError(
                    f"pto: {name}: {label} must be a torch.Tensor, not {type(argument).__name__}"
                )
        elif forward_ad.unpack_dual(argument).tangent is not None:
            raise NotImplementedError(f"pto: {name} has no forward-mode derivative for {label}")
    return getattr(torch.ops.pto, name).default(*arguments)


for each in OPERATORS:
    register(each)
