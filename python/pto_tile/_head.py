"""A linear layer and its cross-entropy, a chunk of rows at a time, so the logits never all exist.

These are the kernels of an operator: they take plain tensors, and call the library's directly.
Logits and their tangents stay in the type that the product sums in.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from pto_tile import _native
from pto_tile._precision import wide_dtype

CHUNK_BYTES = 2**29
# Rows that start on multiples of this many elements move fastest.
PITCH = 64

Three = tuple[Tensor | None, Tensor | None, Tensor | None]


class Head:
    """`hidden` is [N, D], `weight` is [V, D], and each label belongs to its own position."""

    def __init__(
        self,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        class_weights: Tensor | None,
        *options: Any,
    ) -> None:
        ignore_index, smoothing, z_loss, self.tf32, self.backend = options
        self.options = ("none", ignore_index, False, smoothing, z_loss, False)
        self.wide = wide_dtype(hidden)
        self.hidden, self.weight = hidden, weight.to(hidden.dtype)
        self.bias = None if bias is None else bias.to(self.wide)
        self.labels, self.class_weights = labels, class_weights
        self.pitch = max(-(-len(weight) // PITCH), 1) * PITCH
        rows = CHUNK_BYTES // (self.pitch * self.wide.itemsize)
        self.rows = max(min(rows // 128 * 128 or rows, len(hidden)), 1)

    def buffer(self, dtype: torch.dtype) -> Tensor:
        return self.hidden.new_empty(self.rows, self.pitch, dtype=dtype)[:, : len(self.weight)]

    def multiply(self, a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor) -> Tensor:
        if out.dtype == a.dtype:
            _native.matmul(a, b, bias, "none", self.tf32, out, self.backend)
        else:
            _native.widening_matmul(a, b, bias, "none", out, self.backend)
        return out

    def add_product(self, a: Tensor, b: Tensor, out: Tensor) -> None:
        _native.accumulating_matmul(a, b, None, out, "none", self.tf32, out, self.backend)

    def chunks(self) -> Iterator[tuple[slice, tuple[Any, ...]]]:
        """Each chunk's rows, and the leading arguments of the loss for them."""
        buffer = self.buffer(self.wide)
        for first in range(0, len(self.hidden), self.rows):
            rows = slice(first, first + self.rows)
            hidden = self.hidden[rows]
            logits = self.multiply(hidden, self.weight.T, self.bias, buffer[: len(hidden)])
            yield rows, (logits, self.labels[rows], self.class_weights)

    def narrowing(self) -> Callable[[Tensor], Tensor]:
        if self.hidden.dtype == self.wide:
            return lambda wide: wide
        buffer = self.buffer(self.hidden.dtype)
        return lambda wide: buffer[: len(wide)].copy_(wide)

    def loss(self, name: str, *arguments: Any, results: tuple[Tensor, ...]) -> None:
        getattr(_native, name)(*arguments, *self.options, *results, self.backend)


class Moving:
    """The tangents of a head's hidden states, weight and bias."""

    def __init__(self, head: Head, d_hidden: Any, d_weight: Any, d_bias: Any) -> None:
        self.head = head
        self.d_hidden = d_hidden
        self.d_weight = None if d_weight is None else d_weight.to(head.hidden.dtype)
        self.d_bias = None if d_bias is None else d_bias.to(head.wide)
        self.buffer = head.buffer(head.wide)

    def logits(self, rows: slice) -> Tensor:
        head = self.head
        out = self.buffer[: len(head.hidden[rows])]
        pairs = [(self.d_hidden, head.weight), (head.hidden, self.d_weight)]
        pairs = [(a[rows], b.T) for a, b in pairs if a is not None and b is not None]
        if not pairs:
            return out.zero_() if self.d_bias is None else out.copy_(self.d_bias)
        head.multiply(*pairs[0], self.d_bias, out)
        if len(pairs) > 1:
            head.add_product(*pairs[1], out)
        return out


class Gradients:
    """Sums in the wide type, for whichever of the three are wanted."""

    def __init__(self, head: Head, wanted: Three) -> None:
        self.head, self.wanted = head, wanted
        self.narrowed = head.narrowing()
        self.hidden, self.weight, self.bias = (
            x
            if x is None
            else x.zero_()
            if x.dtype == head.wide
            else torch.zeros_like(x, dtype=head.wide)
            for x in wanted
        )

    def add(self, rows: slice, grad_logits: Tensor, hidden: Any, weight: Any) -> None:
        """Through the product, with these in the place of its factors. Either may be None."""
        factor = self.narrowed(grad_logits)
        if self.hidden is not None and weight is not None:
            self.head.add_product(factor, weight, self.hidden[rows])
        if self.weight is not None and hidden is not None:
            self.head.add_product(factor.T, hidden[rows], self.weight)

    def add_at_head(self, rows: slice, grad_logits: Tensor) -> None:
        self.add(rows, grad_logits, self.head.hidden, self.head.weight)
        if self.bias is not None:
            self.bias += grad_logits.sum(0)

    def finish(self) -> None:
        for out, total in zip(self.wanted, (self.hidden, self.weight, self.bias), strict=True):
            if out is not None and total is not None and out is not total:
                out.copy_(total)


# In the order of _family.py: five tensors, then what each needs, four options, outputs and backend.


def linear_cross_entropy(*arguments: Any) -> None:
    *given, losses, saved, backend = arguments
    head = Head(*given, backend)
    for rows, leading in head.chunks():
        head.loss("cross_entropy", *leading, results=(losses[rows], saved[rows]))


def linear_cross_entropy_vjp(*arguments: Any) -> None:
    saved, grad = arguments[5:7]
    head = Head(*arguments[:5], *arguments[7:11], arguments[-1])
    gradients = Gradients(head, arguments[11:14])
    for rows, leading in head.chunks():
        head.loss("cross_entropy_vjp", *leading, saved[rows], grad[rows], results=leading[:1])
        gradients.add_at_head(rows, leading[0])
    gradients.finish()


def linear_cross_entropy_jvp(*arguments: Any) -> None:
    saved, d_losses = arguments[5], arguments[13]
    head = Head(*arguments[:5], *arguments[9:13], arguments[-1])
    moving = Moving(head, *arguments[6:9])
    for rows, leading in head.chunks():
        head.loss(
            "cross_entropy_jvp",
            *leading,
            saved[rows],
            moving.logits(rows),
            results=(d_losses[rows],),
        )


def linear_cross_entropy_vjp_jvp(*arguments: Any) -> None:
    saved, grad, *tangents, _d_saved, d_grad = arguments[5:12]
    head = Head(*arguments[:5], *arguments[12:16], arguments[-1])
    moving, gradients = Moving(head, *tangents), Gradients(head, arguments[16:19])
    for rows, leading in head.chunks():
        at = (*leading, saved[rows], grad[rows])
        product = moving.logits(rows)
        along = (product, None, None if d_grad is None else d_grad[rows])
        head.loss("cross_entropy_vjp_jvp", *at, *along, results=(product,))
        gradients.add_at_head(rows, product)
        if moving.d_hidden is not None or moving.d_weight is not None:
            head.loss("cross_entropy_vjp", *at, results=leading[:1])
            gradients.add(rows, leading[0], moving.d_hidden, moving.d_weight)
    gradients.finish()


def gauss_newton(
    at: Three, tangents: Three, wanted: Three, labels: Tensor, ignore_index: int, tf32: bool
) -> None:
    """For the mean loss. The loss's own Hessian is all that it needs of second derivatives."""
    hidden, weight, bias = at
    assert hidden is not None
    assert weight is not None
    head = Head(hidden, weight, bias, labels, None, ignore_index, 0.0, 0.0, tf32, "auto")
    moving, gradients = Moving(head, *tangents), Gradients(head, wanted)
    count = (labels != ignore_index).sum().reshape(1)
    for rows, (logits, chosen, _) in head.chunks():
        product = moving.logits(rows)
        _native.ce_hvp(logits, product, chosen, count, ignore_index, False, product, "auto")
        gradients.add_at_head(rows, product)
    gradients.finish()
