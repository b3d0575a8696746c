"""A small call of every library function, beside the same thing in plain PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import pto_tile
from support import torch_loss


class Case(NamedTuple):
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    has_gradient: bool = True

    def inputs(self, device: str, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        return [torch.randn(shape, dtype=dtype, device=device) for shape in self.shapes]

    def leaves(self, device: str, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        return [each.requires_grad_(self.has_gradient) for each in self.inputs(device, dtype)]


ROWS, WIDTH = (2, 3, 6), (6,)


def steps(like: Tensor, *shape: int) -> Tensor:
    """0, 1, 2 and so on, made on the device so that a graph can capture it."""
    return torch.arange(torch.Size(shape).numel(), device=like.device).view(shape)


def labels(x: Tensor) -> Tensor:
    return torch.where(steps(x, 2, 3) == 4, -100, steps(x, 2, 3))


def class_weights(x: Tensor) -> Tensor:
    return (1 + steps(x, 6)).to(x.dtype)


def tables(x: Tensor) -> tuple[Tensor, Tensor]:
    angles = steps(x, 4, 3).to(x.dtype)
    return angles.cos(), angles.sin()


def rope(x: Tensor, positions: Tensor, interleaved: bool) -> Tensor:
    cos, sin = (table[positions].unsqueeze(1) for table in tables(x))
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = (a * cos - b * sin, b * cos + a * sin)
    return torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)


def z_loss(x: Tensor) -> Tensor:
    penalties = 0.1 * x.logsumexp(-1).square() * (labels(x) >= 0)
    return torch_loss(x, labels(x), reduction="none").view(2, 3) + penalties


def attention(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, **options)


def paged_attention(q: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    page_table, lengths = (1 - steps(q, 1, 2)).int(), (6 + steps(q, 1)).int()
    return pto_tile.paged_attention(q, keys, values, page_table, lengths)


def unpaged_attention(q: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    k, v = (pages.flip(0).flatten(0, 1)[None, :6].transpose(1, 2) for pages in (keys, values))
    return attention(q.unsqueeze(2), k, v).squeeze(2)


CASES = {
    "softmax": Case(pto_tile.softmax, lambda x: x.softmax(-1), [ROWS]),
    "log_softmax": Case(pto_tile.log_softmax, lambda x: x.log_softmax(-1), [ROWS]),
    "rms_norm": Case(
        lambda x, w: pto_tile.rms_norm(x, w, eps=0.1),
        lambda x, w: functional.rms_norm(x, WIDTH, w, 0.1),
        [ROWS, WIDTH],
    ),
    "add_rms_norm": Case(
        pto_tile.add_rms_norm,
        lambda x, r, w: (functional.rms_norm(x + r, WIDTH, w, 1e-5), x + r),
        [ROWS, ROWS, WIDTH],
    ),
    "layer_norm": Case(
        pto_tile.layer_norm,
        lambda x, w, b: functional.layer_norm(x, WIDTH, w, b),
        [ROWS, WIDTH, WIDTH],
    ),
    "layer_norm plain": Case(
        pto_tile.layer_norm, lambda x: functional.layer_norm(x, WIDTH), [ROWS]
    ),
    "swiglu": Case(pto_tile.swiglu, lambda gate, up: functional.silu(gate) * up, [ROWS, ROWS]),
    "geglu": Case(pto_tile.geglu, lambda gate, up: functional.gelu(gate) * up, [ROWS, ROWS]),
    "geglu tanh": Case(
        lambda gate, up: pto_tile.geglu(gate, up, tanh_approximation=True),
        lambda gate, up: functional.gelu(gate, approximate="tanh") * up,
        [ROWS, ROWS],
    ),
    "rope": Case(
        lambda x: pto_tile.rope(x, *tables(x)), lambda x: rope(x, steps(x, 2), False), [ROWS]
    ),
    "rope interleaved": Case(
        lambda x: pto_tile.rope(x, *tables(x), positions=3 - steps(x, 2), interleaved=True),
        lambda x: rope(x, 3 - steps(x, 2), True),
        [ROWS],
    ),
    "ce_hvp": Case(
        lambda x, u: pto_tile.ce_hvp(x, u, labels(x), shift=True),
        lambda x, u: pto_tile.ce_hvp(x, u, labels(x), shift=True, backend="eager"),
        [ROWS, ROWS],
    ),
    "cross_entropy": Case(
        lambda x: pto_tile.cross_entropy(x, labels(x), shift=True),
        lambda x: torch_loss(x, labels(x), shift=True),
        [ROWS],
    ),
    "cross_entropy weighted": Case(
        lambda x: pto_tile.cross_entropy(
            x, labels(x), class_weights=class_weights(x), label_smoothing=0.2
        ),
        lambda x: torch_loss(x, labels(x), weight=class_weights(x), label_smoothing=0.2),
        [ROWS],
    ),
    "cross_entropy z_loss": Case(
        lambda x: pto_tile.cross_entropy(x, labels(x), reduction="none", z_loss=0.1), z_loss, [ROWS]
    ),
    "cross_entropy softcap": Case(
        lambda x: pto_tile.cross_entropy(x, labels(x), softcap=1.5, label_smoothing=0.2),
        lambda x: torch_loss(1.5 * (x / 1.5).tanh(), labels(x), label_smoothing=0.2),
        [ROWS],
    ),
    "matmul": Case(
        lambda a, b, bias: pto_tile.matmul(a, b, bias, activation="silu"),
        lambda a, b, bias: functional.silu(a @ b + bias),
        [(2, 3, 4), (4, 6), WIDTH],
    ),
    "linear_cross_entropy": Case(
        lambda h, w, b: pto_tile.linear_cross_entropy(
            h, w, labels(h), bias=b, class_weights=class_weights(h), shift=True, label_smoothing=0.2
        ),
        lambda h, w, b: torch_loss(
            h @ w.T + b, labels(h), shift=True, weight=class_weights(h), label_smoothing=0.2
        ),
        [(2, 3, 4), (6, 4), WIDTH],
    ),
    "linear_cross_entropy unreduced": Case(
        lambda h, w: pto_tile.linear_cross_entropy(h, w, labels(h), reduction="none", softcap=2),
        lambda h, w: torch_loss(2 * (h @ w.T / 2).tanh(), labels(h), reduction="none").view(2, 3),
        [(2, 3, 4), (6, 4)],
    ),
    "attention": Case(
        lambda q, k, v: pto_tile.attention(q, k, v, causal="top_left", scale=0.3),
        lambda q, k, v: attention(q, k, v, is_causal=True, scale=0.3),
        [(2, 4, 3, 16), (2, 2, 5, 16), (2, 2, 5, 16)],
    ),
    "paged_attention": Case(
        paged_attention,
        unpaged_attention,
        [(1, 4, 16), (2, 4, 2, 16), (2, 4, 2, 16)],
        has_gradient=False,
    ),
}


def outputs(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def with_gradients(function: Callable[..., Any], inputs: list[Tensor]) -> tuple[Tensor, ...]:
    """The function's results, and then the gradients of a fixed combination of them, if any."""
    results = outputs(function(*inputs))
    if not inputs[0].requires_grad:
        return results
    weights = [(1 + steps(each, *each.shape)).to(each.dtype).cos() for each in results]
    return results + torch.autograd.grad(results, inputs, weights)


class Recorder(TorchDispatchMode):
    """Keeps a call of each of pto's operators."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "pto":
            self.calls.setdefault(func, args)
        return func(*args, **(kwargs or {}))


def operator_calls(case: Case, device: str) -> list[tuple[Any, tuple[Any, ...]]]:
    """The case's operator and then those of its backward pass, each with some arguments."""
    with Recorder() as recorder:
        with_gradients(case.ours, case.leaves(device))
    return list(recorder.calls.items())
