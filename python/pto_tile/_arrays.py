"""What differs between array libraries. None is imported here: an array proves that its own is."""

import sys
from typing import Any, TypeVar

Array = TypeVar("Array")

DLPACK_CPU = 1
DLPACK_CUDA = (2, 13)  # Device memory and managed memory.
DLPACK_DEFAULT_STREAM = 1


def library_of(array: object, name: str, array_type: str) -> Any:
    """The module `name` if `array` is one of its arrays, or else None."""
    module = sys.modules.get(name)
    return module if module and isinstance(array, getattr(module, array_type)) else None


def dtype_of(array: Any) -> Any:
    """None if it has none. An old torch.compile cannot ask a tensor whether it has an attribute."""
    return array.dtype if library_of(array, "torch", "Tensor") else getattr(array, "dtype", None)


def dtype_name(array: object) -> str:
    return str(dtype_of(array)).removeprefix("torch.")


def require_array(function: str, name: str, array: object) -> None:
    if not hasattr(array, "__dlpack__"):
        raise TypeError(
            f"pto: {function}: {name} must be an array that supports DLPack, "
            f"not {type(array).__name__}"
        )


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
    is_on_gpu = array.__dlpack_device__()[0] in DLPACK_CUDA
    consumer = (stream or DLPACK_DEFAULT_STREAM) if is_on_gpu else None
    if torch := library_of(array, "torch", "Tensor"):
        # PyTorch orders its export against the current GPU's stream, whichever holds the tensor.
        with torch.cuda.device_of(array):
            return _capsule_of(array.detach(), consumer)
    return _capsule_of(array, consumer)


def _capsule_of(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # The library is older than DLPack 1.
        return array.__dlpack__(stream=stream)


def is_dtensor(array: object) -> bool:
    # PyTorch 2.4 has this module, without the class.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(array, getattr(module, "DTensor", ()))


def aligned(array: Any) -> Any:
    """A copy of a tensor that starts within an element, as weights mapped from a file may."""
    if library_of(array, "torch", "Tensor") and array.data_ptr() % array.itemsize != 0:
        return array.clone()
    return array
