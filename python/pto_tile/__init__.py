"""pto's fused kernels, on the arrays of PyTorch, NumPy, CuPy and JAX.

Every function works where its arrays are, without copies, and returns arrays of the same library.
`out` names an existing array for the result, which for most functions may be one of the inputs.
`backend` is "auto", or a pto device that can reach the arrays: "cpu", "cuda", "sim" or "ref".
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from pto_tile._attention import attention, paged_attention
from pto_tile._callables import LossOfOutput, cross_entropy_loss_of_output, hf_lm_loss_of_output
from pto_tile._layers import (
    add_rms_norm,
    geglu,
    layer_norm,
    log_softmax,
    rms_norm,
    rope,
    softmax,
    swiglu,
)
from pto_tile._load import load
from pto_tile._losses import ce_hvp, cross_entropy, linear_cross_entropy
from pto_tile._native import Error, __version__, synchronize
from pto_tile._products import matmul, scaled_matmul

if TYPE_CHECKING:
    from pto_tile._fused import Fused

__all__ = [
    "Error",
    "LossOfOutput",
    "__version__",
    "add_rms_norm",
    "attention",
    "ce_hvp",
    "cross_entropy",
    "cross_entropy_loss_of_output",
    "fused",
    "geglu",
    "hf_lm_loss_of_output",
    "layer_norm",
    "linear_cross_entropy",
    "load",
    "log_softmax",
    "matmul",
    "paged_attention",
    "rms_norm",
    "rope",
    "scaled_matmul",
    "softmax",
    "swiglu",
    "synchronize",
]

# Otherwise the operators are registered by the first call that needs one.
if sys.modules.get("torch") is not None:
    import pto_tile.ops  # noqa: F401


def fused() -> "Fused":
    """Inside this, PyTorch's own attention, norms, softmax, loss and activations run as pto's.

    Printing it says which calls did, and why the others did not.
    """
    from pto_tile._fused import Fused

    return Fused()


def __getattr__(name: str) -> Any:
    # It needs PyTorch, which the package does not.
    if name == "curvature":
        return importlib.import_module("pto_tile.curvature")
    raise AttributeError(f"module 'pto_tile' has no attribute {name!r}")
