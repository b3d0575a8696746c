"""The extension's handles of loaded kernels, and their parameters."""

from functools import cached_property
from typing import Any, NamedTuple

from pto_tile import _native
from pto_tile._kernel import name_arguments


class Parameter(NamedTuple):
    name: str
    role: str
    dtype: str
    extents: tuple[int | str, ...]
    is_optional: bool
    moves: bool  # Whether it has derivatives.

    @property
    def shape(self) -> str:
        return f"[{', '.join(map(str, self.extents))}]"

    def __str__(self) -> str:
        return f"{self.name}: {self.role} {self.dtype}{self.shape if self.extents else ''}"


class Variant:
    """A kernel for one choice of dtypes, or a derivative of one."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule
        self.name, parameters = _native.describe_loaded(capsule)
        self.parameters = [
            Parameter(name, role, dtype, extents, optional, role != "Scalar" and "float" in dtype)
            for name, role, dtype, extents, optional in parameters
        ]

    @cached_property
    def jvp(self) -> "Variant":
        return Variant(self.native(_native.derive_loaded, False))

    @cached_property
    def vjp(self) -> "Variant":
        return Variant(self.native(_native.derive_loaded, True))

    def native(self, function: Any, *arguments: Any) -> Any:
        try:
            return function(self.capsule, *arguments)
        except _native.Error as error:
            name_arguments(error, [each.name for each in self.parameters])
            raise
