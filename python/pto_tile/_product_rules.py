"""The derivatives of matrix products, which are more products."""

import math
from typing import Any

import torch
from torch import Tensor

from pto_tile import _formulas, _library
from pto_tile._activations import times_slope
from pto_tile._by_formula import rule_for
from pto_tile._precision import widened
from pto_tile._rules import DECOMPOSITIONS, RULES, Derivatives, apply

# The elements along an axis that share a scale, unless all do or none.
SCALED_BLOCK = 128


def _stacked(matrices: Tensor) -> Tensor:
    """A batch of matrices, or a single one, as one matrix of all their rows."""
    return matrices.reshape(math.prod(matrices.shape[:-1]), matrices.shape[-1])


class Product:
    """One call of `matmul`."""

    def __init__(self, saved: Any, activation: str, tf32: bool, backend: str) -> None:
        self.a, self.b, self.bias = saved
        self.activation, self.backend = activation, backend
        # TF32 holds any 16-bit float exactly, and has the range of float32.
        self.tf32 = tf32 or self.a.dtype.itemsize == 2

    def multiply(self, left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
        dtype = torch.promote_types(left.dtype, right.dtype)
        tf32 = self.tf32 and dtype.itemsize == 4
        arguments = (left.to(dtype), right.to(dtype), addend, "none", tf32)
        return apply(_library.MATMUL, arguments, self.backend)[0]

    def unrounded(self, left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
        addend = None if addend is None else widened(addend)
        if left.dtype.itemsize != 2:
            return self.multiply(left, right, addend)
        return apply(_library.WIDENING_MATMUL, (left, right, addend, "none"), self.backend)[0]

    def through_activation(self, vector: Tensor) -> Tensor:
        if self.activation == "none":
            return vector
        return times_slope(self.activation, vector, self.unrounded(self.a, self.b, self.bias))

    def gradients(self, grad: Tensor, needed: tuple[bool, ...]) -> Derivatives:
        a, b, bias = self.a, self.b, self.bias

        def gradient(factor: Tensor, left: Tensor, right: Tensor) -> Tensor:
            if grad.ndim == 3 and (factor.ndim == 2 or factor.shape[0] != grad.shape[0]):
                # The batch shares this factor. As part of the depth, it is summed before rounding.
                left, right = _stacked(left.mT).mT, _stacked(right)
            return self.multiply(left, right).reshape(factor.shape).to(factor.dtype)

        grad = self.through_activation(grad)
        # bfloat16 has the range of float32, so nothing is lost for want of a later scale.
        factor = grad.to(a.dtype) if a.dtype == torch.bfloat16 else grad
        return (
            gradient(a, factor, b.mT) if needed[0] else None,
            gradient(b, a.mT, factor) if needed[1] else None,
            grad.sum_to_size(bias.shape).to(bias.dtype) if needed[2] else None,
        )

    def tangent(self, d_a: Tensor | None, d_b: Tensor | None, d_bias: Tensor | None) -> Tensor:
        if d_a is None and d_b is None:
            d_a = torch.zeros_like(self.a)
        if d_a is None:
            assert d_b is not None
            total = self.unrounded(self.a, d_b, d_bias)
        else:
            total = self.unrounded(d_a, self.b, d_bias)
            if d_b is not None:
                total = total + self.unrounded(self.a, d_b)
        return self.through_activation(total).to(self.a.dtype)


def _widening_in_parts(a: Tensor, b: Tensor, bias: Any, activation: str, backend: str) -> Tensor:
    if not a.is_floating_point():
        product = (a.double() @ b.double()).int()
        product = product if bias is None else product + bias
        return product.relu() if activation == "relu" else product
    return apply(_library.MATMUL, (widened(a), widened(b), bias, activation, True), backend)[0]


def _accumulating_in_parts(
    a: Tensor, b: Tensor, bias: Any, addend: Tensor, *options: Any
) -> Tensor:
    activation, tf32, backend = options
    if a.dtype.itemsize > 2:
        return addend + apply(_library.MATMUL, (a, b, bias, activation, tf32), backend)[0]
    bias = widened(bias) if bias is not None and bias.is_floating_point() else bias
    product = apply(_library.WIDENING_MATMUL, (a, b, bias, activation), backend)[0]
    return (addend + product).to(addend.dtype)


def _scaled_by(factor: Tensor, scales: Tensor) -> Tensor:
    for axis, length in enumerate(factor.shape):
        if scales.shape[axis] not in (1, length):
            scales = scales.repeat_interleave(SCALED_BLOCK, axis).narrow(axis, 0, length)
    return factor.float() * scales


def _scaled_in_parts(
    a: Tensor, b: Tensor, a_scales: Tensor, b_scales: Tensor, *rest: Any
) -> tuple[Tensor]:
    bias, addend, activation, dtype = rest
    factors = _scaled_by(a, a_scales), _scaled_by(b, b_scales)
    arguments = (*factors, None if bias is None else bias.float(), activation, False)
    (product,) = apply(_library.MATMUL, arguments, "auto")
    return ((product if addend is None else addend + product).to(getattr(torch, dtype)),)


def register() -> None:
    RULES[_library.MATMUL.name] = rule_for(
        _formulas.matmul,
        backward=lambda ctx, g, *call: Product(*call).gradients(g[0], ctx.needs_input_grad),
        tangent=lambda _, moving, *call: (Product(*call).tangent(*moving),),
    )
    RULES[_library.SCALED_MATMUL.name] = rule_for(_scaled_in_parts)
    DECOMPOSITIONS[_library.WIDENING_MATMUL.name] = _widening_in_parts
    DECOMPOSITIONS[_library.ACCUMULATING_MATMUL.name] = _accumulating_in_parts
