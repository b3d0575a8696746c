"""Autotuning for the gallery's Triton peers, over few enough choices to compile quickly.

The peers take dense tensors of fewer than 2^31 elements.
"""

from typing import Any

import triton


def tuned(names: str, *choices: tuple[int, ...]) -> Any:
    """Each choice gives a value for each of the names, and then the number of warps."""
    configs = [
        triton.Config(dict(zip(names.split(), values, strict=True)), num_warps=warps)
        for *values, warps in choices
    ]
    # Each kernel meets one shape, and Triton tunes again for another element type.
    return triton.autotune(configs, key=[])
