"""A kernel that `load` has compiled, and its derivatives, as operators.

Every derivative is forward mode taken some times over, of the kernel or of its reverse mode. With
`order` such directions, each float tensor has `2**order` *terms*: term 0 is its value, and the bits
of another's number are the directions that it is the derivative along. An operator takes every term
of its inputs, where None is zero, and gives the last term of its results.
"""

import keyword
import re
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from operator import index
from typing import Any

from pto_tile import _native
from pto_tile._arrays import dtype_name, dtype_of, library_of, require_array, require_mutable
from pto_tile._loaded_launch import Launch
from pto_tile._operator import Operator
from pto_tile._results import empty, empty_like, empty_of
from pto_tile._variants import Parameter, Variant

# PyTorch's limit, less the backend.
_MOST_ARGUMENTS = 63


def _python_name(name: str, taken: Collection[str]) -> str:
    name = re.sub(r"\W|^(?=\d)", "_", name)
    while keyword.iskeyword(name) or name == "backend" or name in taken:
        name += "_"
    return name


class LoadedKernel:
    """`tag` sets its operators' names apart from those of any other kernel."""

    def __init__(self, variants: list[Variant], tag: str) -> None:
        self.variants, self.name = variants, variants[0].name
        forms = {tuple(p._replace(dtype="") for p in v.parameters) for v in variants}
        if len(forms) > 1:
            raise _native.Error(
                f"pto: load: only the dtypes of {self.name}'s floats may depend on its element type"
            )
        self.parameters: list[Parameter] = []
        for each in variants[0].parameters:
            name = _python_name(each.name, [earlier.name for earlier in self.parameters])
            self.parameters.append(each._replace(name=name))
        self.scalars = [each for each in self.parameters if each.role == "Scalar"]
        self.inputs = [each for each in self.parameters if each.role in ("In", "InOut")]
        self.outputs = [each for each in self.parameters if each.role in ("Out", "InOut")]

        # The Dims that only outputs have, and the keywords that give them.
        self.free_dims: dict[str, str] = {}
        bound = {extent for each in self.inputs for extent in each.extents}
        for extent in (extent for each in self.outputs for extent in each.extents):
            if isinstance(extent, str) and extent not in bound and extent not in self.free_dims:
                taken = [*(each.name for each in self.parameters), *self.free_dims.values()]
                self.free_dims[extent] = _python_name(extent, taken)

        self.derivatives = {(False, 0): Derivative(self, tag, False, 0)}
        # A compiled graph that is read from PyTorch's cache needs them all to exist already.
        if any(each.moves for each in self.inputs) and any(each.moves for each in self.outputs):
            for reverse in (False, True):
                order = 0 if reverse else 1
                while self.has_room(reverse, order):
                    self.derivatives[reverse, order] = Derivative(self, tag, reverse, order)
                    order += 1

    @cached_property
    def independent_dim(self) -> str | None:
        """A Dim of its inputs along which it takes the slices one by one, and treats them alike."""
        dim, *others = {each.native(_native.independent_dim) for each in self.variants}
        return None if others or dim in self.free_dims else dim

    def has_room(self, reverse: bool, order: int) -> bool:
        floats = sum(each.moves for each in self.parameters)
        gradients = sum(each.moves for each in self.inputs) if reverse else 0
        count = len(self.parameters) + gradients + (floats + gradients) * (2**order - 1)
        return count <= min(_native.MOST_PARAMETERS, _MOST_ARGUMENTS - 1 - len(self.free_dims))

    def derivative(self, reverse: bool, order: int) -> "Derivative":
        if (reverse, order) not in self.derivatives:
            raise NotImplementedError(
                f"pto: {self.name}: a derivative of order {order + reverse} would need a kernel of "
                f"more than {_native.MOST_PARAMETERS} parameters"
            )
        return self.derivatives[reverse, order]


class Derivative(Operator):
    """Takes the tensors that are not floats, then each term of the floats, scalars and free Dims.

    With `reverse`, a term holds the gradients of the outputs after the inputs, and the last
    argument has a bit for each input whose gradient is wanted. The others come back empty.
    """

    def __init__(self, loaded: LoadedKernel, tag: str, reverse: bool, order: int) -> None:
        self.loaded, self.reverse, self.order = loaded, reverse, order
        self.is_primal = not reverse and order == 0
        self.fixed = [each for each in loaded.inputs if not each.moves]
        self.moving = [each for each in loaded.inputs if each.moves]
        floats = [each for each in loaded.outputs if each.moves]
        self.term = [*self.moving, *(floats if reverse else [])]
        self.results = self.moving if reverse else loaded.outputs if self.is_primal else floats
        # What each tensor is a term of.
        self.sources = [*self.fixed, *self.term * 2**order]

        kinds = ["Tensor?"] * len(self.sources)
        for each in loaded.scalars:
            is_float = "float" in each.dtype
            kinds.append("float" if is_float else "bool" if each.dtype == "bool" else "SymInt")
        kinds += ["SymInt"] * len(loaded.free_dims) + ["int"] * reverse
        word = re.sub(r"[^A-Za-z0-9_]", "", loaded.name)
        super().__init__(
            f"_{word}_{tag}{'_vjp' * reverse}{'_jvp' * order}",
            # A schema cannot hold every name that C++ can.
            ", ".join(f"{kind} a{k}" for k, kind in enumerate(kinds)),
            *(partial(self.allocate, k) for k in range(len(self.results))),
            kernel=self.launch_variant,
            title=loaded.name,
        )
        named = [each.name for each in (*self.sources, *loaded.scalars)]
        self.names = [*named, *loaded.free_dims.values(), *["wanted"] * reverse]
        self.inputs = self.sources[: len(loaded.inputs)]
        self.chosen: dict[tuple[Any, ...], Variant] = {}
        self.positions = {each.name: k for k, each in enumerate(loaded.parameters)}

    def terms_of(self, tensors: Sequence[Any]) -> list[tuple[Any, ...]]:
        starts = range(len(self.fixed), self.tensors, len(self.term) or 1)
        return [tuple(tensors[k : k + len(self.term)]) for k in starts] or [()]

    def variant_for(self, arguments: Sequence[Any]) -> Variant:
        """The one that takes these dtypes, or else the one whose refusal comes latest."""
        dtypes = tuple(map(dtype_of, arguments[: len(self.inputs)]))
        if dtypes not in self.chosen:
            self.chosen[dtypes] = max(self.loaded.variants, key=partial(self.agreements, arguments))
        return self.chosen[dtypes]

    def agreements(self, arguments: Sequence[Any], variant: Variant) -> list[bool]:
        return [
            x is None or dtype_name(x) == self.dtype_in(variant, each)
            for each, x in zip(self.inputs, arguments, strict=False)
        ]

    def dtype_in(self, variant: Variant, parameter: Parameter) -> str:
        return variant.parameters[self.positions[parameter.name]].dtype

    def dtypes_under_autocast(self, arguments: Sequence[Any]) -> dict[int, str]:
        """By position: those of the first variant, unless another takes the tensors as they are."""
        variant = self.variant_for(arguments)
        if not all(self.agreements(arguments, variant)):
            variant = self.loaded.variants[0]
        inputs = enumerate(self.inputs)
        return {k: self.dtype_in(variant, each) for k, each in inputs if each.moves}

    def first_array(self, arguments: Sequence[Any]) -> Any:
        """The results are of its library, and on its device."""
        given = dict(zip(self.inputs, arguments, strict=False))
        for each in self.loaded.inputs:
            if given[each] is not None:
                require_array(self.title, each.name, given[each])
                return given[each]
        raise TypeError(f"pto: {self.title}: every input is None, so none tells the device")

    def shape_of(self, parameter: Parameter, arguments: Sequence[Any]) -> list[Any]:
        return [
            self.size_of(extent, arguments) if isinstance(extent, str) else extent
            for extent in parameter.extents
        ]

    def size_of(self, dim: str, arguments: Sequence[Any]) -> Any:
        if name := self.loaded.free_dims.get(dim):
            return _extent(self.title, name, arguments[self.names.index(name)])
        for each, x in zip(self.inputs, arguments, strict=False):
            if x is not None and dim in each.extents:
                require_array(self.title, each.name, x)
                shape = x.shape or (1,)
                if len(shape) != len(each.extents):
                    raise ValueError(
                        f"pto: {self.title}: {each.name} has the shape {list(x.shape)}, but the "
                        f"kernel takes {each.shape}"
                    )
                return shape[each.extents.index(dim)]
        return 0

    def is_given(self, result: int, arguments: Sequence[Any]) -> bool:
        """Whether that result is wanted, and is not of an absent tensor."""
        if self.reverse:
            return bool(arguments[-1] >> result & 1)
        parameter = self.results[result]
        return parameter.role == "Out" or arguments[self.inputs.index(parameter)] is not None

    def allocate(self, result: int, *arguments: Any) -> Any:
        if not self.is_given(result, arguments):
            return empty(self.first_array(arguments), (0,))
        if self.reverse:
            return empty_like(arguments[len(self.fixed) + result])
        return self.new(self.results[result], arguments)

    def new(self, parameter: Parameter, arguments: Sequence[Any]) -> Any:
        dtype = self.dtype_in(self.variant_for(arguments), parameter)
        if parameter.role == "InOut":
            array = arguments[self.inputs.index(parameter)]
            require_array(self.title, parameter.name, array)
            require_mutable(self.title, parameter.name, array)
            return empty_like(array)
        return empty_of(dtype, self.first_array(arguments), self.shape_of(parameter, arguments))

    def launch_variant(self, *everything: Any) -> None:
        arguments, backend = everything[: len(self.names)], everything[-1]
        results = {
            each: y if self.is_given(k, arguments) else None
            for k, (each, y) in enumerate(
                zip(self.results, everything[len(self.names) : -1], strict=True)
            )
        }
        variant = self.variant_for(arguments)
        variant = variant.vjp if self.reverse else variant
        for _ in range(self.order):
            variant = variant.jvp
        variant.native(
            _native.launch_loaded, *Launch(self, variant, arguments, results).arguments(), backend
        )


def _extent(title: str, name: str, size: Any) -> Any:
    if library_of(size, "torch", "SymInt"):
        return size
    if not hasattr(size, "__index__"):
        raise TypeError(f"pto: {title}: {name} must be an integer, not {type(size).__name__}")
    if size < 0:
        raise ValueError(f"pto: {title}: {name} is {size}, but an extent cannot be negative")
    return index(size)
