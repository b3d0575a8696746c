"""The kernels of `linear_cross_entropy`'s four operators, with their arguments in the order of
_family.py. They take plain tensors, with one or two axes of positions."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pto_tile import _native
from pto_tile._checks import aligned_labels
from pto_tile._head import Head, Layer, Options


def _take_apart(arguments: Sequence[Any], outputs: int) -> tuple[Head, list[Any], list[Any]]:
    """The head, the tensors that follow its own, and the outputs."""
    hidden, weight, bias, labels, class_weights, *rest, backend = arguments
    first_option = len(rest) - outputs - len(Options._fields)
    options = Options(*rest[first_option:-outputs])
    aligned = aligned_labels(labels, options.ignore_index, options.shift).flatten()
    head = Head(_by_rows(hidden, weight, bias), aligned, class_weights, options, backend)
    return head, rest[:first_option], rest[-outputs:]


def _by_rows(hidden: Any, weight: Any, bias: Any) -> Layer:
    """An output is contiguous if it has two axes of positions, and so stays a view."""
    return Layer(hidden if hidden is None else hidden.flatten(0, -2), weight, bias)


def _for_each_row(head: Head, grad: Any) -> Any:
    return grad if grad is None else grad.flatten().expand(head.labels.shape)


def _reduce(head: Head, out: Tensor, find: Callable[[Tensor], object]) -> None:
    """`find` writes a number for each row."""
    each = out.new_empty(head.labels.shape) if head.options.is_summed else out.view(-1)
    find(each)
    if head.options.is_summed:
        torch.sum(each, 0, out=out)


def linear_cross_entropy(*arguments: Any) -> None:
    head, _, (loss, parts, predicted, *gradients) = _take_apart(arguments, 6)
    options, (_, weight, _, labels) = head.options, arguments[:4]
    _native.check_labels(weight, labels, options.shift, options.ignore_index, head.backend)
    parts = parts.view(-1) if options.return_z_loss else None
    predicted = predicted.view(-1) if options.return_predicted else None
    outs = _by_rows(*(x if options.foreseen >> k & 1 else None for k, x in enumerate(gradients)))

    def find(losses: Tensor) -> None:
        head.pull_back(
            head.walk((losses, parts, predicted, None), (options.foreseen != 0, False)), outs
        )

    _reduce(head, loss, find)


def linear_cross_entropy_vjp(*arguments: Any) -> None:
    head, (*foreseen, grad), outs = _take_apart(arguments, 3)
    for k, known in enumerate(foreseen):
        if outs[k] is not None and known.shape == outs[k].shape:
            head.store(known, grad, outs[k])
            outs[k] = None
    if any(out is not None for out in outs):
        # Scaling last keeps small gradients from vanishing in float16.
        each, scale = (None, grad) if head.options.is_summed else (grad.flatten(), None)
        head.pull_back(head.walk(factors=(True, False), grad=each), _by_rows(*outs), scale)


def linear_cross_entropy_jvp(*arguments: Any) -> None:
    head, given, (d_loss,) = _take_apart(arguments, 1)
    along = head.for_products(_by_rows(*given[3:]))
    _reduce(head, d_loss, lambda each: list(head.walk((None, None, None, each), along=along)))


def linear_cross_entropy_vjp_jvp(*arguments: Any) -> None:
    head, given, outs = _take_apart(arguments, 3)
    grad, along, d_grad = given[3], head.for_products(_by_rows(*given[4:7])), given[-1]
    each, scale = _for_each_row(head, grad), None
    if head.options.is_summed and d_grad is None:
        each, scale = None, grad
    factors = (along.hidden is not None or along.weight is not None, True)
    walk = head.walk(factors=factors, grad=each, along=along, d_grad=_for_each_row(head, d_grad))
    head.pull_back(walk, _by_rows(*outs), scale, along)
