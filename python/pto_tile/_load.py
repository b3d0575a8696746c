"""A user's own kernels, from C++ text to Python functions."""

import hashlib
import inspect
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from pto_tile import _native
from pto_tile._arrays import library_of, require_mutable
from pto_tile._calls import results_of
from pto_tile._loaded import LoadedKernel
from pto_tile._operator import is_watched
from pto_tile._variants import Variant

_ELEMENTS = {"float32": "FP32", "float64": "FP64", "bfloat16": "BF16", "float16": "FP16"}
_WHAT_IS_A_KERNEL = (
    "a kernel is a void function, or a variable that holds a lambda or a pto::kernel. It takes "
    "only In, Out, InOut, Scalar and Index, with an input and an output. It may be a template of "
    "one element type, but may not be overloaded, static or in an unnamed namespace"
)

_loading = threading.Lock()
_modules: dict[str, ModuleType] = {}


def load(source: str | os.PathLike[str], *, dtypes: Iterable[Any] = tuple(_ELEMENTS)) -> ModuleType:
    """Compiles C++ text, or a file of it, and gives a module with a function for each kernel.

    A function takes its kernel's inputs and scalars, and returns its outputs. PyTorch can
    differentiate it in either mode. `<pto/ad.hpp>` is included, and the namespace `pto` is in use.

    Args:
        dtypes: What a template of one element type is compiled for.
    """
    from pto_tile._compiler import Source, library_for

    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(
            f"pto: load: source must be C++ text or a path, not {type(source).__name__}"
        )
    # Any text that defines a kernel has one of these characters.
    is_text = isinstance(source, str) and any(each in source for each in "{#\n")
    if is_text and not os.path.isfile(source):  # noqa: PTH113 (Path raises for a long name)
        found = Source.of_text(str(source))
    else:
        found = Source.of_file(Path(source).expanduser())
    elements = _elements_for(dtypes)
    with _loading:
        library = library_for(found, elements)
        digest = hashlib.sha256(library).hexdigest()[:16]
        if digest not in _modules:
            _modules[digest] = _module_of(found.name, library, digest)
        return _modules[digest]


def _elements_for(dtypes: Iterable[Any]) -> list[str]:
    names = [getattr(each, "__name__", str(each)).removeprefix("torch.") for each in dtypes]
    if not names or not set(names) <= set(_ELEMENTS):
        raise ValueError(f"pto: load: dtypes must be some of {list(_ELEMENTS)}, not {dtypes!r}")
    return [element for name, element in _ELEMENTS.items() if name in names]


def _variants_in(name: str, library: bytes, digest: str) -> dict[str, list[Variant]]:
    # The loader knows a library by its path, so that tells it from every other.
    with tempfile.NamedTemporaryFile(prefix=f"pto-{digest}-", suffix=".so") as file:
        file.write(library)
        file.flush()
        capsules = _native.open_kernels(os.fsencode(file.name))
    kernels: dict[str, list[Variant]] = {}
    for variant in map(Variant, capsules):
        others = kernels.setdefault(variant.name.rpartition("::")[2], [])
        if others and others[0].name != variant.name:
            raise _native.Error(
                f"pto: load: {others[0].name} and {variant.name} would have one name in Python"
            )
        others.append(variant)
    if not kernels:
        raise _native.Error(f"pto: load: {name} has no kernel; {_WHAT_IS_A_KERNEL}")
    return kernels


def _module_of(name: str, library: bytes, digest: str) -> ModuleType:
    kernels = _variants_in(name, library, digest)
    if sys.modules.get("torch") is not None:
        import pto_tile.ops  # noqa: F401
    # One that is imported later registers these with the rest.
    registries = [sys.modules.get(f"pto_tile.{each}") for each in ("ops", "_sharding")]

    def missing(wanted: str) -> Any:
        raise AttributeError(
            f"pto: {name} has no kernel {wanted!r}, but has {list(kernels)}; {_WHAT_IS_A_KERNEL}"
        )

    module = ModuleType(Path(name).stem)
    vars(module).update(__getattr__=missing, __all__=list(kernels))
    for number, (title, variants) in enumerate(kernels.items()):
        kernel = LoadedKernel(variants, f"{digest}_{number}")
        for registry in filter(None, registries):
            for operator in kernel.derivatives.values():
                registry.register(operator)
        setattr(module, title, _function_for(kernel))
    return module


def _function_for(kernel: LoadedKernel) -> Callable[..., Any]:
    title, operator = kernel.name, kernel.derivative(False, 0)
    positional = tuple(each.name for each in kernel.parameters if each.role != "Out")
    optional = tuple(each.name for each in kernel.parameters if each.is_optional)
    names, outputs = tuple(operator.names), tuple(each.name for each in kernel.outputs)
    updated = tuple(each.name for each in kernel.outputs if each.role == "InOut")

    def function(*arguments: Any, backend: str = "auto", **named: Any) -> Any:
        if len(arguments) > len(positional):
            raise TypeError(
                f"pto: {title} takes {len(positional)} arguments by position, not "
                f"{len(arguments)}: {', '.join(positional)}. It returns its outputs"
            )
        given = {positional[k]: argument for k, argument in enumerate(arguments)}
        for name in named:
            if name in given or name not in names:
                fault = "is given twice" if name in given else "is not one of its inputs"
                raise TypeError(f"pto: {title}: {name} {fault}")
            given[name] = named[name]
        for name in names:
            if given.get(name) is None and name not in optional:
                raise TypeError(f"pto: {title}: {name} is missing")

        ordered = tuple([given.get(name) for name in names])
        targets = {name: given.get(name) for name in updated}
        if targets and is_watched(ordered):
            # Autograd saves what the operator is given, so that must not change.
            ordered = tuple([_copy(given.get(n)) if n in updated else given.get(n) for n in names])
        results = results_of(operator, ordered, backend)
        for name in updated:
            k = outputs.index(name)
            results[k] = _update(title, name, targets[name], results[k])
        return results[0] if len(results) == 1 else tuple(results)

    function.__name__ = function.__qualname__ = title
    function.__doc__ = f"The kernel {title}({', '.join(map(str, kernel.parameters))})."
    vars(function)["__signature__"] = _signature_of(kernel, positional, optional)
    return function


def _copy(array: Any) -> Any:
    return array.clone() if library_of(array, "torch", "Tensor") else array


def _update(title: str, name: str, array: Any, result: Any) -> Any:
    if array is not None:
        require_mutable(title, name, array)
        array[...] = result
    return array


def _signature_of(
    kernel: LoadedKernel, positional: tuple[str, ...], optional: tuple[str, ...]
) -> inspect.Signature:
    kind = inspect.Parameter
    return inspect.Signature(
        [
            *(
                kind(
                    name,
                    kind.POSITIONAL_OR_KEYWORD,
                    default=None if set(positional[k:]) <= set(optional) else kind.empty,
                )
                for k, name in enumerate(positional)
            ),
            *(kind(name, kind.KEYWORD_ONLY) for name in kernel.free_dims.values()),
            kind("backend", kind.KEYWORD_ONLY, default="auto"),
        ]
    )
