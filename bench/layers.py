"""The row kernels' contests.

The floor is copies and additions that move the same bytes, or a sum for a kernel that only reads.
"""

from collections.abc import Iterator
from functools import partial

import torch
from case import CHECKED_ROWS, Case, evaluated, first_rows
from harness import FP32, Call, Contenders
from scores import Score
from torch import Tensor
from torch.nn import functional

HEAD_SIZE = 128
EPSILON = 1e-5
IGNORED = -100


def both(first: Call, second: Call) -> Call:
    return lambda: (first(), second())[1]


def ce_hvp(case: Case) -> Iterator[Score]:
    (x, u), (out,) = case.inputs(2), case.outputs(1)
    labels = torch.randint(case.shape[1], case.shape[:1], device=case.device)

    def formula(logits: Tensor, tangent: Tensor) -> tuple[Tensor]:
        wide = torch.promote_types(logits.dtype, FP32)
        counted = labels[:, None] != IGNORED
        p, u = logits.softmax(-1, dtype=wide), tangent.to(wide)
        scale = counted[: len(p)] / counted.sum()
        return ((p * (u - (p * u).sum(-1, keepdim=True)) * scale).to(logits.dtype),)

    contenders: Contenders = {
        "pto": case.pto("ce_hvp", x, u, labels, out),
        "floor": partial(torch.add, x, u, out=out),
    }
    contenders |= {name: evaluated(f, [x, u]) for name, f in case.with_compiled(formula).items()}
    if case.layout == "dense":
        contenders |= case.triton("triton_kernels", "ce_hvp", x, u, labels, out)
    yield case.score(case.name, case.bytes_of(3), contenders, formula(*first_rows([x, u]))[0])


def softmax(case: Case) -> Iterator[Score]:
    (x, dy), (y, dx) = case.inputs(2), case.outputs(2)
    function = getattr(torch, case.name)
    forward: Contenders = {
        "pto": case.pto(f"{case.name}_forward", x, y),
        "floor": partial(y.copy_, x),
    }
    if case.name == "softmax" and case.layout == "dense":
        forward |= case.triton("triton_kernels", "softmax", x, y)
    backward: Contenders = {
        "pto": case.pto(f"{case.name}_backward", y, dy, dx),
        "floor": partial(torch.add, y, dy, out=dx),
    }
    return case.compare(lambda x: (function(x, -1),), [x], [dy], (2, forward), (3, backward))


def rms_norm(case: Case) -> Iterator[Score]:
    (x, dy), (out,), (w, dw) = case.inputs(2), case.outputs(1), case.vectors(2)

    def formula(x: Tensor, w: Tensor) -> tuple[Tensor]:
        return (functional.rms_norm(x, w.shape, w, EPSILON),)

    forward: Contenders = {
        "pto": case.pto("rms_norm_forward", x, w, out),
        "floor": partial(out.copy_, x),
    }
    backward: Contenders = {
        "pto": case.pto("rms_norm_backward", x, w, dy, dw, out),
        "floor": partial(torch.add, x, dy, out=out),
    }
    return case.compare(formula, [x, w], [dy], (2, forward), (3, backward))


def add_rms_norm(case: Case) -> Iterator[Score]:
    (x, residual, dy, dsum), (total, out) = case.inputs(4), case.outputs(2)
    w, dw = case.vectors(2)

    def formula(x: Tensor, residual: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return functional.rms_norm(total, w.shape, w, EPSILON), total

    forward: Contenders = {
        "pto": case.pto("add_rms_norm_forward", x, residual, w, total, out),
        "floor": both(partial(total.copy_, x), partial(out.copy_, residual)),
    }
    backward: Contenders = {
        "pto": case.pto("add_rms_norm_backward", total, w, dsum, dy, dw, out),
        "floor": partial(torch.addcmul, total, dsum, dy, out=out),
    }
    return case.compare(formula, [x, residual, w], [dy, dsum], (4, forward), (4, backward))


def layer_norm(case: Case) -> Iterator[Score]:
    (x, dy), (out,), (w, b, dw, db) = case.inputs(2), case.outputs(1), case.vectors(4)

    def formula(x: Tensor, w: Tensor, b: Tensor) -> tuple[Tensor]:
        return (functional.layer_norm(x, w.shape, w, b, EPSILON),)

    forward: Contenders = {
        "pto": case.pto("layer_norm_forward", x, w, b, out),
        "floor": partial(out.copy_, x),
    }
    backward: Contenders = {
        "pto": case.pto("layer_norm_backward", x, w, dy, dw, db, out),
        "floor": partial(torch.add, x, dy, out=out),
    }
    return case.compare(formula, [x, w, b], [dy], (2, forward), (3, backward))


def glu(case: Case) -> Iterator[Score]:
    (gate, up, dy), (dup, out) = case.inputs(3), case.outputs(2)
    activation = functional.silu if case.name == "swiglu" else functional.gelu

    def formula(gate: Tensor, up: Tensor) -> tuple[Tensor]:
        return (activation(gate) * up,)

    add = partial(torch.add, gate, up, out=out)
    forward: Contenders = {"pto": case.pto(f"{case.name}_forward", gate, up, out), "floor": add}
    backward: Contenders = {
        "pto": case.pto(f"{case.name}_backward", gate, up, dy, dup, out),
        "floor": both(add, partial(dup.copy_, dy)),
    }
    return case.compare(formula, [gate, up], [dy], (3, forward), (5, backward))


def rope(case: Case) -> Iterator[Score]:
    """The width is that of all the heads together."""
    x, dy, out = (t.unflatten(1, (-1, HEAD_SIZE)) for t in case.inputs(2) + case.outputs(1))
    angles = torch.randn(len(x), HEAD_SIZE // 2, device=case.device)
    cos, sin = angles.cos(), angles.sin()
    interleaved = case.name == "interleaved_rope"

    def formula(x: Tensor) -> tuple[Tensor]:
        a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
        c, s = cos[: len(x), None], sin[: len(x), None]
        turned = [(a * c - b * s).to(x.dtype), (b * c + a * s).to(x.dtype)]
        return (torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1),)

    floor = partial(out.copy_, x)
    forward: Contenders = {
        "pto": case.pto("rope_forward", interleaved, x, cos, sin, out),
        "floor": floor,
    }
    backward: Contenders = {
        "pto": case.pto("rope_backward", interleaved, dy, cos, sin, out),
        "floor": floor,
    }
    return case.compare(formula, [x], [dy], (2, forward), (2, backward))


def summing(tensor: Tensor) -> Call:
    """PyTorch reads fastest in FP32, so pairs of 16-bit elements pass for that."""
    if tensor.is_contiguous():
        tensor = tensor.flatten()[: tensor.numel() // 2 * 2].view(FP32)
    return partial(torch.sum, tensor)


def cross_entropy(case: Case) -> Iterator[Score]:
    (rows, width), x, (dx,) = case.shape, case.input(), case.outputs(1)
    labels = torch.randint(width, (rows,), device=case.device)
    saved = torch.empty(rows, 4, device=case.device)
    loss, one = torch.empty(1, device=case.device), torch.ones(1, device=case.device)
    targets = functional.one_hot(labels[:CHECKED_ROWS], width)

    def formula(x: Tensor) -> tuple[Tensor]:
        # A 16-bit total of the losses would overflow, or stop growing.
        return (functional.cross_entropy(x, labels, reduction="none").mean().view(1),)

    forward: Contenders = {
        "pto": case.pto("cross_entropy_forward", x, labels, saved, loss),
        "floor": summing(x),
    }
    backward: Contenders = {
        "pto": case.pto("cross_entropy_backward", x, labels, saved, one, dx),
        "floor": partial(dx.copy_, x),
    }
    expected = formula(x.double())[0], (x[:CHECKED_ROWS].double().softmax(-1) - targets) / rows
    return case.compare(formula, [x], [one.to(case.dtype)], (1, forward), (2, backward), expected)
