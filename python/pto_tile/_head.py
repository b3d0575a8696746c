"""A linear layer and its cross-entropy, a chunk of rows at a time, so the logits never all exist.

Logits and their tangents stay in the type that the product sums in, for a *piece* of rows at a
time. Their gradients are factors of the next products, and so are rounded. A *chunk* of several
pieces gathers them, because each chunk costs a pass over the weight's gradient.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pto_tile import _native
from pto_tile._arrays import aligned
from pto_tile._precision import wide_dtype

PIECE_BYTES = 3 * 2**27
CHUNK_BYTES = 2**30
# Rows that start on multiples of this many elements move fastest.
PITCH = 64
TILE_ROWS = 128

Walk = Iterator[tuple[slice, Any, Any]]


class Layer(NamedTuple):
    """Hidden states [N, D], a weight [V, D] and a bias; or their tangents, or their gradients."""

    hidden: Any = None
    weight: Any = None
    bias: Any = None


class Options(NamedTuple):
    is_summed: bool
    shift: bool
    ignore_index: int
    label_smoothing: float = 0.0
    z_loss: float = 0.0
    softcap: float | None = None
    return_z_loss: bool = False
    return_predicted: bool = False
    tf32: bool = False
    # A bit for each of a layer's gradients that the forward pass finds already.
    foreseen: int = 0


def _spans(count: int, most: int) -> list[slice]:
    """As few as can be, of about one length, which is whole tiles if there is room for one."""
    unit = TILE_ROWS if most >= TILE_ROWS else 1
    units = -(-count // unit)
    length = -(-units // max(-(-units // max(most // unit, 1)), 1)) * unit
    return [slice(first, min(first + length, count)) for first in range(0, count, length or 1)]


def _part(tensor: Tensor | None, rows: slice) -> Any:
    return None if tensor is None else tensor[rows]


class Head:
    """Each label belongs to its own position."""

    def __init__(
        self, layer: Layer, labels: Tensor, class_weights: Any, options: Options, backend: str
    ) -> None:
        self.dtype, self.wide = layer.hidden.dtype, wide_dtype(layer.hidden)
        self.layer = self.for_products(layer)
        self.labels, self.class_weights = labels, class_weights
        self.options, self.backend = options, backend
        self.pitch = max(-(-len(layer.weight) // PITCH), 1) * PITCH

    def for_products(self, layer: Layer) -> Layer:
        pairs = zip(layer, (self.dtype, self.dtype, self.wide), strict=True)
        return Layer(*(x if x is None else aligned(x.to(dtype)) for x, dtype in pairs))

    def buffer(self, rows: int, dtype: torch.dtype) -> Tensor:
        hidden, weight, _ = self.layer
        return torch.empty(rows, self.pitch, dtype=dtype, device=hidden.device)[:, : len(weight)]

    def add_up(
        self, pairs: Sequence[tuple[Any, Any]], out: Tensor, bias: Any = None, adds: bool = False
    ) -> None:
        """The products of up to two pairs of factors. None is zero."""
        factors = [x for pair in pairs if pair[0] is not None and pair[1] is not None for x in pair]
        if factors:
            a, b, c, d = (*factors, None, None)[:4]
            _native.sum_of_products(a, b, c, d, bias, adds, self.options.tf32, out, self.backend)
        elif not adds:
            out.copy_(out.new_zeros(()) if bias is None else bias)

    def walk(
        self,
        numbers: Sequence[Tensor | None] = (None,) * 4,
        factors: tuple[bool, bool] = (False, False),
        grad: Tensor | None = None,
        along: Layer | None = None,
        d_grad: Tensor | None = None,
    ) -> Walk:
        """Yields each chunk's rows, and the `factors` chosen: the logits' gradient and its tangent.

        `numbers` receive the losses, z-losses, predictions and the losses' tangents. `grad` is the
        losses' gradient, or else ones.
        """
        hidden, weight, bias = self.layer
        options = self.options
        row_bytes = self.pitch * self.dtype.itemsize * max(sum(factors), 1)
        chunks = _spans(len(hidden), CHUNK_BYTES // row_bytes)
        longest = chunks[0].stop if chunks else 0
        piece_rows = min(PIECE_BYTES // (self.pitch * self.wide.itemsize), longest + TILE_ROWS)
        held = min(max(piece_rows, 1), longest)
        logits, moving = self.buffer(held, self.wide), along and self.buffer(held, self.wide)
        gathered = [self.buffer(longest, self.dtype) if wanted else None for wanted in factors]
        for chunk in chunks:
            for piece in _spans(chunk.stop - chunk.start, piece_rows):
                rows = slice(chunk.start + piece.start, chunk.start + piece.stop)
                x, u = (_part(each, slice(piece.stop - piece.start)) for each in (logits, moving))
                self.add_up([(hidden[rows], weight.T)], x, bias)
                if along is not None:
                    d_weight = None if along.weight is None else along.weight.T
                    pairs = [(_part(along.hidden, rows), weight.T), (hidden[rows], d_weight)]
                    self.add_up(pairs, u, along.bias)
                _native.head_rows(
                    *(hidden, x, self.labels[rows], self.class_weights),
                    *(_part(grad, rows), u, _part(d_grad, rows)),
                    *(options.ignore_index, options.label_smoothing, options.z_loss),
                    options.softcap,
                    *(_part(each, rows) for each in numbers),
                    *(_part(each, piece) for each in gathered),
                    self.backend,
                )
            gradient, tangent = (_part(x, slice(chunk.stop - chunk.start)) for x in gathered)
            yield chunk, gradient, tangent

    def pull_back(
        self, walk: Walk, outs: Layer, scale: Tensor | None = None, along: Layer | None = None
    ) -> None:
        """The layer's gradients, times `scale`, or their tangents if the walk gives any."""
        sums = Layer(outs.hidden, *map(self.total_for, outs[1:]))
        self.sum_up(walk, sums, scale, along or Layer())
        for total, out in zip(sums[1:], outs[1:], strict=True):
            if out is not None:
                self.store(total, scale, out)

    def sum_up(self, walk: Walk, sums: Layer, scale: Tensor | None, along: Layer) -> None:
        """Finishes the gradient of the hidden states. The other two stay wide and unscaled."""
        hidden, weight, _ = self.layer
        for total in sums[1:] if len(hidden) == 0 else ():
            if total is not None:
                total.zero_()
        for rows, gradient, tangent in walk:
            first, second = (gradient, None) if tangent is None else (tangent, gradient)
            if (out := _part(sums.hidden, rows)) is not None:
                total = out if scale is None else self.total_for(out)
                self.add_up([(first, weight), (second, along.weight)], total)
                self.store(total, scale, out)
            if sums.weight is not None:
                moved = (second if second is None else second.T, _part(along.hidden, rows))
                self.add_up([(first.T, hidden[rows]), moved], sums.weight, adds=rows.start > 0)
            if sums.bias is not None:
                column_sums = first.sum(0, dtype=self.wide)
                sums.bias.copy_(sums.bias + column_sums if rows.start > 0 else column_sums)

    def store(self, total: Tensor, scale: Tensor | None, out: Tensor) -> None:
        if scale is not None:
            _native.scaled_copy(out, total, scale, self.backend)
        elif total is not out:
            out.copy_(total)

    def total_for(self, out: Any) -> Any:
        return (
            out if out is None or out.dtype == self.wide else torch.empty_like(out, dtype=self.wide)
        )


@torch.no_grad()
def gauss_newton(at: Layer, along: Layer, labels: Tensor, ignore_index: int, tf32: bool) -> Layer:
    """For the mean loss. The loss's own Hessian is all that it needs of second derivatives."""
    head = Head(at, labels, None, Options(True, False, ignore_index, tf32=tf32), "auto")
    scale = 1 / (labels != ignore_index).sum().clamp(min=1).to(head.wide)
    dtypes = (head.dtype, head.wide, head.wide)
    sums = Layer(
        *(
            u if u is None else torch.empty_like(u, dtype=t)
            for u, t in zip(along, dtypes, strict=True)
        )
    )
    head.sum_up(
        head.walk(factors=(False, True), along=head.for_products(along)), sums, scale, Layer()
    )

    # A narrow result is allocated only now that the walk has let go of its buffers.
    def finished(total: Any, like: Any) -> Any:
        if total is None:
            return None
        out = total if total.dtype == like.dtype else torch.empty_like(like)
        head.store(total, scale, out)
        return out

    return Layer(sums.hidden, *map(finished, sums[1:], at[1:]))
