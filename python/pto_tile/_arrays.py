"""What differs between array libraries. None is imported here: an array proves that its own is."""

import sys
from collections.abc import Sequence
from typing import Any, TypeVar

Array = TypeVar("Array")

DLPACK_CUDA = (2, 13)  # Device memory and managed memory.
DLPACK_DEFAULT_STREAM = 1


def library_of(array: object, name: str, array_type: str) -> Any:
    """The module `name` if `array` is one of its arrays, or else None."""
    module = sys.modules.get(name)
    return module if module and isinstance(array, getattr(module, array_type)) else None


def require_array(function: str, name: str, array: object) -> None:
    if not hasattr(array, "__dlpack__"):
        raise TypeError(
            f"pto: {function}: {name} must be an array that supports DLPack, "
            f"not {type(array).__name__}"
        )


def empty(like: Any, shape: Sequence[int], *, wide: bool = False) -> Any:
    """A new array beside `like`, of its dtype or, if `wide`, of the one its sums are taken in."""
    widened = {1: "int32", 2: "float32"}.get(like.dtype.itemsize) if wide else None
    if torch := library_of(like, "torch", "Tensor"):
        return like.new_empty(shape, dtype=getattr(torch, widened) if widened else None)
    if numpy := library_of(like, "numpy", "ndarray"):
        return numpy.empty(shape, widened or like.dtype)
    if cupy := library_of(like, "cupy", "ndarray"):
        with like.device:
            return cupy.empty(shape, widened or like.dtype)
    namespace = like.__array_namespace__()
    dtype = getattr(namespace, widened) if widened else like.dtype
    return namespace.empty(shape, dtype=dtype, device=like.device)


def empty_like(like: Any, *_other_arguments: object) -> Any:
    if torch := library_of(like, "torch", "Tensor"):
        return torch.empty_like(like)
    return empty(like, like.shape)


def require_mutable(function: str, name: str, array: object) -> None:
    if library_of(array, "jax", "Array"):
        raise TypeError(f"pto: {function}: {name} is written, but JAX arrays are immutable")


def mark_written(array: object) -> None:
    """Lets autograd notice if it had saved the old contents."""
    if torch := library_of(array, "torch", "Tensor"):
        torch.autograd.graph.increment_version(array)


def current_stream(array: Any) -> int | None:
    """The CUDA stream on which the array's library queues work, or None if it does not say."""
    device_type, ordinal = array.__dlpack_device__()
    if device_type not in DLPACK_CUDA:
        return 0
    if torch := library_of(array, "torch", "Tensor"):
        return int(torch.cuda.current_stream(ordinal).cuda_stream)
    if cupy := library_of(array, "cupy", "ndarray"):
        return int(cupy.cuda.get_current_stream(ordinal).ptr)
    return None


def export(array: Any, stream: int) -> object:
    """A DLPack capsule of the array, which is ready for work that is queued on `stream`."""
    if library_of(array, "torch", "Tensor"):
        array = array.detach()
    is_on_gpu = array.__dlpack_device__()[0] in DLPACK_CUDA
    consumer = (stream or DLPACK_DEFAULT_STREAM) if is_on_gpu else None
    try:
        return array.__dlpack__(stream=consumer, max_version=(1, 0))
    except TypeError:  # The library is older than DLPack 1.
        return array.__dlpack__(stream=consumer)
