"""Importing this registers the library's kernels as `torch.ops.pto.*`."""

from typing import Any

import torch

from pto_tile import _autograd
from pto_tile._operator import OPERATORS, Operator
from pto_tile._tangents import refuse_tangents

__all__: list[str] = []

if not hasattr(torch.library, "custom_op"):
    raise ImportError(f"pto: PyTorch must be version 2.4 or later, not {torch.__version__}")

# The registrations last as long as this object.
_LIBRARY = torch.library.Library("pto", "FRAGMENT")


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
    _guard_autograd(operator, definition)


def _guard_autograd(operator: Operator, definition: Any) -> None:
    """A custom operator's autograd kernel drops tangents silently, so this puts a check before it.

    Only there is every tangent in sight: the dispatcher comes by once for each nested transform.
    """
    overload = getattr(torch.ops.pto, operator.name).default
    record_backward = torch._library.autograd.make_autograd_impl(overload, definition)

    @torch._disable_dynamo
    def checked(keys: Any, *arguments: Any) -> Any:
        refuse_tangents(operator.name, zip(operator.names, arguments, strict=False))
        return record_backward(keys, *arguments)

    for key in ("AutogradCPU", "AutogradCUDA", "AutogradMeta"):
        _LIBRARY.impl(operator.name, checked, key, with_keyset=True)


for each in OPERATORS:
    register(each)
