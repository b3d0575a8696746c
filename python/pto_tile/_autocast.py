"""Under autocast, an operator takes the dtypes that PyTorch's of the same name does."""

from collections.abc import Callable
from itertools import starmap
from typing import Any

import torch
from torch import Tensor

from pto_tile import _library
from pto_tile._loaded import Derivative
from pto_tile._operator import Operator

KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}
NARROWED = (_library.MATMUL, _library.ATTENTION, _library.FLASH_ATTENTION)
# PyTorch widens these only on a GPU. The losses compute in float32 as it is.
WIDENED = (_library.SOFTMAX, _library.LOG_SOFTMAX, _library.LAYER_NORM, _library.RMS_NORM)
CAST = frozenset(NARROWED + WIDENED)


def autocast_kernel(operator: Operator, device: str) -> Callable[..., Any] | None:
    loaded = operator if isinstance(operator, Derivative) and operator.is_primal else None
    if not loaded and operator not in NARROWED and not (operator in WIDENED and device == "cuda"):
        return None
    overload = getattr(torch.ops.pto, operator.name).default
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, KEYS[device]))

    def kernel(*arguments: Any) -> Any:
        dtype = torch.get_autocast_dtype(device) if operator in NARROWED else torch.float32
        own = loaded.dtypes_under_autocast(arguments) if loaded else {}

        def cast(position: int, x: Any) -> Any:
            is_float = isinstance(x, Tensor) and x.is_floating_point()
            if not is_float or x.dtype == torch.float64:
                return x
            return x.to(getattr(torch, own[position]) if position in own else dtype)

        with torch._C._ExcludeDispatchKeyGuard(keys):
            return overload(*starmap(cast, enumerate(arguments)))

    return kernel
