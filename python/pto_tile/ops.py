"""Importing this registers the library's kernels as `torch.ops.pto.*`."""

from typing import Any

import torch

from pto_tile import _autograd, _loaded_rules  # noqa: F401
from pto_tile._autocast import KEYS, autocast_kernel
from pto_tile._batching import batching_kernel
from pto_tile._loaded import Derivative
from pto_tile._operator import OPERATORS, Operator
from pto_tile._rules import DECOMPOSITIONS, RULES, autograd_kernel

__all__: list[str] = []

if not hasattr(torch.library, "custom_op"):
    raise ImportError(f"pto: PyTorch must be version 2.4 or later, not {torch.__version__}")

# The registrations last as long as this object.
_LIBRARY = torch.library.Library("pto", "FRAGMENT")


def register(operator: Operator) -> None:
    if isinstance(operator, Derivative):
        RULES[operator.name] = _loaded_rules.rule_of(operator)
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
    # A custom operator's own autograd kernel drops tangents silently.
    kernel = autograd_kernel(operator)
    for key in ("AutogradCPU", "AutogradCUDA", "AutogradMeta"):
        _LIBRARY.impl(operator.name, kernel, key, with_keyset=True)
    if operator.name in RULES or operator.name in DECOMPOSITIONS:
        _LIBRARY.impl(operator.name, batching_kernel(operator), "FuncTorchBatched")
    for device, key in KEYS.items():
        if casting := autocast_kernel(operator, device):
            _LIBRARY.impl(operator.name, casting, key)


for each in OPERATORS:
    register(each)
