"""Times the library, the gallery and derived kernels, each beside its floor and its peers."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import derived
import gallery
import layers
import matrices
import scores
import torch
from case import Case
from harness import BF16, FP16, FP32, Bridge, Failures, describe, keep_freed_memory
from scores import Score
from torch._functorch import config as functorch_config

TENSOR_BYTES = {"cpu": 2**27, "cuda": 2**30}
MOST_ROWS = 100_000
PEERS = ["eager", "compile", "triton", "cudnn", "plain", "library"]
WORST = 10


class Entry(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    layout: str = "dense"


Contest = Callable[[Case], Iterator[Score]]
Sweep = dict[str, tuple[Contest, list[Entry]]]


def row_sweep(device: str) -> Sweep:
    def filled(width: int, dtype: torch.dtype, layout: str = "dense") -> Entry:
        rows = TENSOR_BYTES[device] // dtype.itemsize // width
        return Entry((min(rows, MOST_ROWS), width), dtype, layout)

    def wide(usual: int) -> list[Entry]:
        return [
            *(filled(width, FP32) for width in [7, 64, 257, 1024, 4096, 16384, 50257, 131072]),
            filled(1_000_003, FP32),
            *(filled(width, BF16) for width in [100, 1024, 4096, 16384, 50257, 131072]),
            Entry((1, 1_000_000), FP32),
            Entry((1, 50257), FP32),
            Entry((32, 4096), FP16),
            *(filled(usual, FP32, layout) for layout in ["sliced", "stepped", "transposed"]),
        ]

    usual = [filled(4096, FP32), filled(4096, BF16), Entry((32, 4096), FP16)]
    narrow = [*usual, filled(257, FP32), Entry((1, 1_000_000), FP32)]
    headline = {
        "cpu": [Entry((1024, 50304), FP32), Entry((1024, 50304), BF16)],
        "cuda": [Entry((16384, 50304), FP32), Entry((16384, 50304), BF16)],
    }
    return {
        "ce_hvp": (layers.ce_hvp, [*headline[device], Entry((4_000_000, 10), FP32), *wide(32000)]),
        "softmax": (layers.softmax, wide(4096)),
        "cross_entropy": (layers.cross_entropy, wide(32000)),
        "layer_norm": (layers.layer_norm, wide(4096)),
        "rms_norm": (layers.rms_norm, narrow),
        "add_rms_norm": (layers.add_rms_norm, usual),
        "log_softmax": (layers.softmax, usual),
        "swiglu": (layers.glu, narrow),
        "geglu": (layers.glu, usual),
        "rope": (layers.rope, usual),
        "interleaved_rope": (layers.rope, usual),
    }


def matrix_sweep(device: str) -> Sweep:
    on_gpu = device == "cuda"
    dtype, side = (BF16, 4096) if on_gpu else (FP32, 1024)
    products = [
        Entry((side,) * 3, dtype),
        Entry((2 * side,) * 3, dtype),
        Entry((side,) * 3, FP16 if on_gpu else dtype, "transposed"),
        Entry((side - 1, side + 8, side + 1), dtype),
        Entry((1, 4096, 4096), dtype, "transposed"),
        Entry((32, 4096, 4096), dtype, "transposed"),
    ]
    linear = [Entry((2 * side, side, side // 4), dtype, "transposed")]
    heads = [(4, 16, 4096, 128), (16, 12, 1000, 64)] if on_gpu else [(1, 8, 2048, 64)]
    attention = [Entry(shape, dtype) for shape in heads]
    paged = [Entry((32 if on_gpu else 4, 4096), element) for element in [FP32, BF16]]
    return {
        "matmul": (matrices.matmul, products),
        "linear_gelu": (matrices.linear_gelu, linear),
        "attention": (matrices.attention, attention),
        "causal_attention": (matrices.attention, attention),
        "paged_attention": (matrices.paged_attention, paged),
    }


def exhibit_sweep(family: str, exhibits: dict[str, gallery.Exhibit], device: str) -> Sweep:
    return {
        f"{family}_{name}": (
            partial(gallery.contest, family, exhibit.task),
            [Entry(exhibit.shape_on(device), dtype) for dtype in exhibit.dtypes],
        )
        for name, exhibit in exhibits.items()
    }


def run(
    bridge: Bridge, device: str, only: str, peers: list[str], failures: Failures
) -> Iterator[Score]:
    keep_freed_memory()
    # A compiled backward pass may otherwise overwrite what it saved, and so run only once.
    functorch_config.donated_buffer = False
    sweep = row_sweep(device) | matrix_sweep(device)
    sweep |= exhibit_sweep("gallery", gallery.EXHIBITS, device)
    sweep |= exhibit_sweep("derived", derived.EXHIBITS, device)
    for name, (contest, entries) in sweep.items():
        for shape, dtype, layout in entries:
            case = Case(name, shape, dtype, layout, device, bridge, peers, failures)
            if re.search(only, str(case)):
                with failures.caught(str(case)):
                    yield from contest(case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bridge", type=Path, help="the built libpto_bench_bridge.so")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", default="", help="a regular expression, such as 'softmax.*BF16'")
    parser.add_argument("--peers", choices=PEERS, nargs="*", default=PEERS)
    parser.add_argument("--save", type=Path, help="a CSV file to write, for plot.py")
    arguments = parser.parse_args()
    print(f"PyTorch {torch.__version__}, {describe(arguments.device)}. Each time over pto's:")
    bridge, failures, board = Bridge(arguments.bridge), Failures(), []
    for score in run(bridge, arguments.device, arguments.only, arguments.peers, failures):
        print(score, flush=True)
        board.append(score)
        if arguments.save:
            scores.save(board, arguments.save)
    ranked = sorted((s.ratio(s.best_peer), str(s)) for s in board if s.best_peer)
    print("\nThe worst against their best peers:", *(line for _, line in ranked[:WORST]), sep="\n")
    if failures.subjects:
        sys.exit("\n".join(["\nThese failed:", *failures.subjects]))


if __name__ == "__main__":
    main()
