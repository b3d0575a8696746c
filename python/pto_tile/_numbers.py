"""Checks of the numbers that reach PyTorch before they reach the extension, or instead."""

import math
import sys
from numbers import Integral, Number
from typing import Any


def require_int64(function: str, name: str, number: Any) -> None:
    if _is_known(number, Integral) and not -(2**63) <= int(number) < 2**63:
        raise ValueError(f"pto: {function}: {name} is {number}, which does not fit int64")


def require_float64(function: str, name: str, number: Any) -> None:
    if not isinstance(number, float) and _is_known(number, Number) and _overflows(number):
        raise ValueError(f"pto: {function}: {name} is {number}, which does not fit float64")


def require_finite(function: str, name: str, number: Any, limits: Any) -> None:
    """`limits` is the `finfo` of the dtype that the number is used in."""
    require_float64(function, name, number)
    if _is_known(number, Number) and not abs(float(number)) <= limits.max:
        raise ValueError(
            f"pto: {function}: {name} is {number}, which is not finite in {limits.dtype}"
        )


def _is_known(number: Any, kind: type) -> bool:
    """Under the compiler it may be a symbol, which the operator checks when it has a value."""
    return not sys.modules["torch"].compiler.is_dynamo_compiling() and isinstance(number, kind)


def _overflows(number: Any) -> bool:
    try:
        return math.isinf(number) and float(number) != number
    except OverflowError:
        return True
