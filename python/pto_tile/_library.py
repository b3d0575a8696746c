"""The kernels of layers and products as operators: what each takes, and what it gives."""

from typing import Any

from pto_tile import _native
from pto_tile._family import Family
from pto_tile._operator import Operator
from pto_tile._results import empty, empty_like, empty_of, is_wider


def _gradient_for(x: Any, parameter: Any, *others: Any) -> Any:
    shape = (0,) if parameter is None else parameter.shape
    return empty(x, shape, wide=is_wider(x, parameter, *others))


def _weight_gradient(x: Any, weight: Any, *_: object) -> Any:
    return _gradient_for(x, weight)


SOFTMAX = Operator("softmax", "Tensor x", empty_like, shared=())
SOFTMAX_BACKWARD = Operator(
    "softmax_backward", "Tensor out, Tensor grad_out", empty_like, shared=()
)
LOG_SOFTMAX = Operator("log_softmax", "Tensor x", empty_like, shared=())
LOG_SOFTMAX_BACKWARD = Operator(
    "log_softmax_backward", "Tensor out, Tensor grad_out", empty_like, shared=()
)
RMS_NORM = Operator(
    "rms_norm", "Tensor x, Tensor? weight, float eps", empty_like, shared=("weight",)
)
RMS_NORM_BACKWARD = Operator(
    "rms_norm_backward",
    "Tensor x, Tensor? weight, Tensor grad_out, float eps",
    empty_like,
    _weight_gradient,
)
ADD_RMS_NORM = Operator(
    "add_rms_norm",
    "Tensor x, Tensor residual, Tensor? weight, float eps",
    empty_like,
    empty_like,
    shared=("weight",),
)
ADD_RMS_NORM_BACKWARD = Operator(
    "add_rms_norm_backward",
    "Tensor sum, Tensor? weight, Tensor grad_out, Tensor grad_sum, float eps",
    empty_like,
    _weight_gradient,
)
LAYER_NORM = Operator(
    "layer_norm",
    "Tensor x, Tensor? weight, Tensor? bias, float eps",
    empty_like,
    shared=("weight", "bias"),
)
LAYER_NORM_BACKWARD = Operator(
    "layer_norm_backward",
    "Tensor x, Tensor? weight, Tensor? bias, Tensor grad_out, float eps",
    empty_like,
    lambda x, weight, bias, *_: _gradient_for(x, weight, bias),
    lambda x, weight, bias, *_: _gradient_for(x, bias, weight),
)
SWIGLU = Operator("swiglu", "Tensor gate, Tensor up", empty_like, shared=())
SWIGLU_BACKWARD = Operator(
    "swiglu_backward", "Tensor gate, Tensor up, Tensor grad_out", empty_like, empty_like
)
GEGLU = Operator("geglu", "Tensor gate, Tensor up, bool tanh_approximation", empty_like, shared=())
GEGLU_BACKWARD = Operator(
    "geglu_backward",
    "Tensor gate, Tensor up, Tensor grad_out, bool tanh_approximation",
    empty_like,
    empty_like,
)
ACTIVATION = Operator(
    "_activation", "Tensor x, str kind", empty_like, title="activation", shared=()
)
ACTIVATION_FAMILY = Family(ACTIVATION, inputs=1)
RMS_NORM_FAMILY = Family(RMS_NORM, inputs=2)
LAYER_NORM_FAMILY = Family(LAYER_NORM, inputs=3)
SWIGLU_FAMILY = Family(SWIGLU, inputs=2)
GEGLU_FAMILY = Family(GEGLU, inputs=2)
LOG_SOFTMAX_JVP = Operator("_log_softmax_jvp", "Tensor out, Tensor d_x", empty_like, shared=())
_MOVING = "Tensor out, Tensor grad_out, Tensor? d_out, Tensor? d_grad_out"
SOFTMAX_BACKWARD_JVP = Operator("_softmax_backward_jvp", _MOVING, empty_like, shared=())
LOG_SOFTMAX_BACKWARD_JVP = Operator("_log_softmax_backward_jvp", _MOVING, empty_like, shared=())
SOFTMAX_BACKWARD_VJP = Operator(
    "_softmax_backward_vjp",
    "Tensor out, Tensor grad_out, Tensor along, bool is_log",
    empty_like,
    empty_like,
    shared=(),
)
_ROTATION = "Tensor cos, Tensor sin, Tensor? positions, bool interleaved"
ROPE = Operator("rope", f"Tensor x, {_ROTATION}", empty_like)
ROPE_BACKWARD = Operator("rope_backward", f"Tensor grad_out, {_ROTATION}", empty_like)


def _product_shape(a: Any, b: Any) -> tuple[int, ...]:
    a_batch, b_batch = tuple(a.shape[:-2]), tuple(b.shape[:-2])
    batch = b_batch if b_batch and (not a_batch or a_batch[0] == 1) else a_batch
    return (*batch, *a.shape[-2:-1], *b.shape[-1:])


_FACTORS = "Tensor a, Tensor b, Tensor? bias, str activation"
MATMUL = Operator(
    "matmul", f"{_FACTORS}, bool tf32", lambda a, b, *_: empty(a, _product_shape(a, b))
)
WIDENING_MATMUL = Operator(
    "widening_matmul", _FACTORS, lambda a, b, *_: empty(a, _product_shape(a, b), wide=True)
)


def _scaled_product(a: Any, b: Any, *rest: Any) -> Any:
    *_, addend, _activation, dtype = rest
    return empty_of(dtype, a, _product_shape(a, b)) if addend is None else addend.clone()


# A kernel adds to its output. A direct call gives it the addend itself, and an operator a copy.
ACCUMULATING_MATMUL = Operator(
    "accumulating_matmul",
    "Tensor a, Tensor b, Tensor? bias, Tensor addend, str activation, bool tf32",
    lambda _a, _b, _bias, addend, *_: addend.clone(),
)
SCALED_MATMUL = Operator(
    "scaled_matmul",
    "Tensor a, Tensor b, Tensor a_scales, Tensor b_scales, Tensor? bias, Tensor? addend, "
    "str activation, str dtype",
    _scaled_product,
)
FLASH_ATTENTION = Operator(
    "flash_attention",
    "Tensor q, Tensor k, Tensor v, Tensor? bias, Tensor? mask, Tensor? query_lengths, "
    "Tensor? key_lengths, Tensor? seed_offset, str causal, float? scale, int window_left, "
    "int window_right, float? softcap, float dropout, SymInt seed, bool tf32",
    empty_like,
    lambda q, *_: empty(q, q.shape[:-1], wide=True),
    kernel=_native.attention,
    title="attention",
    shared=("bias", "mask"),
)
ATTENTION_FAMILY = Family(
    FLASH_ATTENTION, inputs=4, results=["out", "log_sum_exp"], saved=["out", "log_sum_exp"]
)


def with_every_option(q: Any, k: Any, v: Any, bias: Any, *rest: Any) -> tuple[Any, ...]:
    """The arguments of `flash_attention` for those of `attention`, and any that follow them."""
    lengths, options = rest[:2], rest[2:4]
    return q, k, v, bias, None, *lengths, None, *options, -1, -1, None, 0.0, 0, False, *rest[4:]


ATTENTION = Operator(
    "attention",
    "Tensor q, Tensor k, Tensor v, Tensor? bias, Tensor? query_lengths, Tensor? key_lengths, "
    "str causal, float? scale",
    *FLASH_ATTENTION.allocators,
    kernel=lambda *arguments: _native.attention(*with_every_option(*arguments)),
)
PAGED_ATTENTION = Operator(
    "paged_attention",
    "Tensor query, Tensor keys, Tensor values, Tensor page_table, Tensor lengths, float? scale",
    empty_like,
)
