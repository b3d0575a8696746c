"""PyTorch's functions, with its own signatures, in terms of pto's."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pto_tile import _library
from pto_tile._attention import attention
from pto_tile._checks import FLOATS
from pto_tile._layers import layer_norm, log_softmax, rms_norm, softmax
from pto_tile._losses import cross_entropy
from pto_tile._precision import autocast_dtype
from pto_tile._rules import apply

LARGEST_HEAD = 256
LARGEST_RANK = 5


class Declined(Exception):
    """Why a call stays PyTorch's, which then also finds any fault in it."""


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Declined(otherwise)


def _require_floats(x: Any, *others: Any, is_cast: bool = False) -> None:
    for each in (x, *others):
        if each is None:
            continue
        _require(
            isinstance(each, Tensor) and each.dtype in FLOATS, "an argument is not a float tensor"
        )
        _require(each.device.type in ("cpu", "cuda") and each.device == x.device, "of its device")
        _require(
            each.layout == torch.strided and not each.is_nested, "a tensor is sparse or nested"
        )
        _require(
            type(each).__module__.startswith("torch") and not hasattr(each, "placements"),
            "a tensor is of a subclass",
        )
        _require(
            1 <= each.ndim <= LARGEST_RANK and each.numel() > 0,
            "a tensor is empty, or has no axes or over 5",
        )
        is_wide = torch.float64 in (each.dtype, x.dtype)
        _require(each.dtype == x.dtype or (is_cast and not is_wide), "its dtypes differ")


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    is_boolean = attn_mask is not None and attn_mask.dtype == torch.bool
    mask, bias = (attn_mask, None) if is_boolean else (None, attn_mask)
    _require_floats(query, key, value, bias, is_cast=autocast_dtype(query) is not None)
    if query.ndim == key.ndim == value.ndim == 3 and (attn_mask is None or attn_mask.ndim <= 3):
        heads = (query[None], key[None], value[None])
        return _attention(
            *heads, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )[0]
    _require(
        query.ndim == key.ndim == 4 and len(query) == len(key), "it is not [B, H, S, D] throughout"
    )
    _require(key.shape == value.shape and query.shape[3] == key.shape[3], "its head sizes differ")
    _require(query.shape[3] <= LARGEST_HEAD, f"its heads are larger than {LARGEST_HEAD}")
    shares = enable_gqa and query.shape[1] % key.shape[1] == 0
    _require(shares or query.shape[1] == key.shape[1], "its keys are broadcast over the heads")
    _require(not is_causal or attn_mask is None, "it has both a mask and is_causal")
    return attention(
        query,
        key,
        value,
        causal="top_left" if is_causal else "none",
        scale=scale,
        window=(-1, -1),  # With any option, a call passes one operator fewer.
        bias=bias,
        mask=mask,
        dropout=dropout_p,
        tf32=query.is_cuda and torch.backends.cuda.matmul.allow_tf32,
    )


def _require_last_axis(x: Tensor, shape: Any, *parameters: Tensor | None) -> None:
    given = [each for each in parameters if each is not None]
    are_wide = all(getattr(each, "dtype", None) == torch.float32 for each in given)
    _require_floats(x, *given, is_cast=are_wide or (x.is_cuda and autocast_dtype(x) is not None))
    _require(tuple(shape) == tuple(x.shape[-1:]), "it is not over the last axis alone")


def _layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Any:
    _require_last_axis(input, normalized_shape, weight, bias)
    return layer_norm(input.contiguous(), weight, bias, eps=eps)


def _rms_norm(
    input: Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None
) -> Any:
    _require_last_axis(input, normalized_shape, weight)
    _require(eps is not None or input.dtype.itemsize > 2, "its eps is left to PyTorch")
    return rms_norm(
        input.contiguous(), weight, eps=torch.finfo(input.dtype).eps if eps is None else eps
    )


def _along_rows(ours: Callable[..., Any]) -> Callable[..., Any]:
    def replacement(
        input: Tensor, dim: Any = None, dtype: Any = None, *, _stacklevel: int = 3
    ) -> Any:
        _require_floats(input)
        _require(dim in (-1, input.ndim - 1), "it is not over the last axis")
        _require(
            dtype is None or autocast_dtype(input) is None or dtype.itemsize > 2, "of its dtype"
        )
        return ours((input if dtype is None else input.to(dtype)).contiguous())

    return replacement


def _cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    ignore_index: int = -100,
    reduce: Any = None,
    reduction: Any = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    _require_floats(input, weight, is_cast=True)
    _require(target.dtype == torch.int64, "its targets are not int64 labels")
    _require(input.ndim == 2, "its logits are not [N, V]")
    _require(size_average is None and reduce is None, "it has deprecated arguments")
    loss: Any = cross_entropy(
        input,
        target,
        class_weights=weight if weight is None or weight.dtype.itemsize > 2 else weight.float(),
        reduction=reduction,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
    )
    return loss if autocast_dtype(input) else loss.to(input.dtype)


def _gelu(input: Tensor, approximate: str = "none") -> Tensor:
    _require_floats(input)
    _require(approximate in ("none", "tanh"), "its approximation is unknown")
    return apply(
        _library.ACTIVATION, (input, "gelu" if approximate == "none" else "gelu_tanh"), "auto"
    )[0]


def _silu(input: Tensor, inplace: bool = False) -> Tensor:
    _require_floats(input)
    _require(not inplace, "it works in place")
    return apply(_library.ACTIVATION, (input, "silu"), "auto")[0]


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    functional.scaled_dot_product_attention: _attention,
    functional.layer_norm: _layer_norm,
    functional.rms_norm: _rms_norm,
    functional.cross_entropy: _cross_entropy,
    functional.gelu: _gelu,
    functional.silu: _silu,
    **dict.fromkeys([functional.softmax, torch.softmax, Tensor.softmax], _along_rows(softmax)),
    **dict.fromkeys(
        [functional.log_softmax, torch.log_softmax, Tensor.log_softmax], _along_rows(log_softmax)
    ),
}


KEYWORDS = {each: set(inspect.signature(each).parameters) for each in REPLACEMENTS.values()}


def attempt(replacement: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> Any:
    _require(keywords.keys() <= KEYWORDS[replacement], "it has a keyword that pto does not take")
    return replacement(*arguments, **keywords)
