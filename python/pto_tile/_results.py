"""New arrays for a call's results, of the library of its first argument."""

from collections.abc import Sequence
from typing import Any

from pto_tile import _native
from pto_tile._arrays import DLPACK_CPU, DLPACK_CUDA, export, library_of


class Unfinished:
    """pto's own memory, which a library of read-only arrays adopts once it has been written."""

    def __init__(self, like: Any, capsule: object) -> None:
        self.like = like
        self.capsule = capsule

    def __dlpack__(self, **_options: object) -> object:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        device_type, ordinal = self.like.__dlpack_device__()
        return (DLPACK_CUDA[0], ordinal) if device_type in DLPACK_CUDA else (DLPACK_CPU, 0)

    def finish(self) -> Any:
        return self.like.__array_namespace__().from_dlpack(self, device=self.like.device)


def empty(like: Any, shape: Sequence[int], *, wide: bool = False) -> Any:
    """A new array beside `like`, of its dtype or, if `wide`, of the one its sums are taken in."""
    widened = {1: "int32", 2: "float32"}.get(like.dtype.itemsize) if wide else None
    return empty_of(widened, like, shape)


def is_wider(x: Any, *others: Any) -> bool:
    """Whether one of `others` has 32 bits beside the 16 of `x`."""
    sizes = [getattr(getattr(each, "dtype", None), "itemsize", 0) for each in others]
    return bool(x.dtype.itemsize == 2 and 4 in sizes)


def empty_of(dtype: str | None, like: Any, shape: Sequence[int]) -> Any:
    """A new array beside `like`, of the dtype named or else of its own."""
    if torch := library_of(like, "torch", "Tensor"):
        return like.new_empty(shape, dtype=getattr(torch, dtype) if dtype else None)
    if numpy := library_of(like, "numpy", "ndarray"):
        return numpy.empty(shape, dtype or like.dtype)
    if cupy := library_of(like, "cupy", "ndarray"):
        with like.device:
            return cupy.empty(shape, dtype or like.dtype)
    namespace = like.__array_namespace__()
    if (exported := _read_only_export(like)) is not None:
        return Unfinished(like, _native.allocate_like(exported, tuple(shape), dtype))
    chosen = getattr(namespace, dtype) if dtype else like.dtype
    return namespace.empty(shape, dtype=chosen, device=like.device)


def empty_like(like: Any, *_other_arguments: object) -> Any:
    if torch := library_of(like, "torch", "Tensor"):
        return torch.empty_like(like)
    return empty(like, like.shape)


def _read_only_export(array: Any) -> object | None:
    try:
        exported = export(array, 0)
    except Exception:  # The kernel fails in the same way, and names the argument.
        return None
    return exported if _native.is_read_only(exported) else None
