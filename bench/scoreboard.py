"""Times the library, the gallery and derived kernels, each beside its floor and its peers."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import attention
import derived
import gallery
import gallery_attention
import gallery_products
import layers
import products
import scores
import torch
from case import Case
from harness import BF16, FP8, FP16, FP32, Bridge, Failures, describe, keep_freed_memory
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


def product_sweep(device: str) -> Sweep:
    if device == "cpu":
        side = 1024
        shapes = [(side,) * 3, (2 * side,) * 3, (side - 1, side + 8, side + 1)]
        tiled = {Entry(shape, FP32): "512x128" for shape in shapes}
        tiled[Entry((side,) * 3, FP32, "transposed")] = "512x128"
        tiled[Entry((32, 4096, 4096), FP32, "transposed")] = "64x64"
        tiled[Entry((side,) * 3, FP32, "gradient")] = "512x128"
        one_row = [Entry((1, 4096, 4096), FP32, layout) for layout in ["dense", "transposed"]]
        others = [*one_row, Entry((side,) * 3, BF16)]
        return {
            "matmul": (partial(products.matmul, tiled), [*tiled, *others]),
            "linear_gelu": (products.linear_gelu, [Entry((2048, 1024, 256), FP32, "transposed")]),
        }
    cube = (4096,) * 3
    large = [(2048,) * 3, cube, (8192,) * 3, (4095, 4104, 4097), (8192, 2048, 128256)]
    tiled = {Entry(shape, BF16): "128x256" for shape in large} | {
        Entry((1024,) * 3, BF16): "128x64",
        Entry(cube, FP16, "transposed"): "128x256",
        Entry(cube, FP32): "256x64",
        Entry((768, 768, 16384), BF16, "gradient"): "128x128",
        Entry((4096, 14336, 8192), BF16, "gradient"): "128x256",
        Entry((8192, 14336, 4096), BF16, "transposed"): "128x256",
        Entry((8192, 50257, 768), BF16, "transposed"): "128x256",
        Entry((16, 14336, 4096), BF16, "transposed"): "16x32",
        Entry((16, 4096, 14336), BF16, "transposed"): "16x32",
        Entry((32, 4096, 4096), BF16, "transposed"): "32x32",
        Entry((64, 4096, 4096), BF16, "transposed"): "64x64",
        Entry((128, 4096, 14336), BF16, "transposed"): "128x128",
        Entry((512, 4096, 4096), BF16, "transposed"): "128x128",
    }
    fp8 = [Entry(cube, FP8, "transposed")]
    return {
        "matmul": (
            partial(products.matmul, tiled),
            [*tiled, Entry((1, 4096, 4096), BF16, "transposed")],
        ),
        "tf32_matmul": (products.tf32_matmul, [Entry(cube, FP32), Entry(cube, FP32, "transposed")]),
        "scaled_matmul": (products.scaled_matmul, fp8),
        "row_scaled_matmul": (products.scaled_matmul, fp8),
        "linear_gelu": (products.linear_gelu, [Entry((8192, 4096, 1024), BF16, "transposed")]),
        "gallery_linear_gelu": (gallery_products.linear_gelu, [Entry(cube, BF16, "transposed")]),
        "gallery_grouped_product": (
            gallery_products.grouped_product,
            [Entry((16384, 4096, 4096), BF16)],
        ),
        "gallery_int4_product": (gallery_products.int4_product, [Entry((16, 14336, 4096), BF16)]),
        "gallery_block_scaled_product": (gallery_products.block_scaled_product, fp8),
    }


def attention_sweep(device: str) -> Sweep:
    on_gpu = device == "cuda"

    def entries(*shapes: tuple[int, ...]) -> list[Entry]:
        if on_gpu:
            return [Entry(shape, BF16) for shape in shapes]
        return [Entry((1, 8, 8, 2048, 2048, 64), FP32)]

    long, ragged = (4, 16, 16, 4096, 4096, 128), (16, 12, 12, 1000, 1000, 64)
    short = [(64, 12, 12, 256, 256, 64), (8, 32, 8, 1024, 1024, 64)]
    single, decoding = (1, *long[1:]), (1, 32, 8, 1, 32768, 128)
    paged = [Entry((32 if on_gpu else 4, 4096), element) for element in [FP32, BF16]]
    merged = [Entry((64, 4096, 128), BF16)] if on_gpu else [Entry((2, 2048, 128), BF16)]
    head = [Entry((16896, 50257, 768) if on_gpu else (512, 8192, 256), BF16)]
    return {
        "attention": (attention.attention, entries(long, ragged, decoding)),
        "causal_attention": (attention.attention, entries(long, ragged, *short)),
        "attention_backward": (attention.backward, entries(long)),
        "causal_attention_backward": (attention.backward, entries(long, *short)),
        "attention_jvp": (attention.higher_order, entries(single)),
        "attention_hvp": (attention.higher_order, entries(single)),
        **{
            f"gallery_{variant}_attention": (partial(gallery_attention.attention, variant), merged)
            for variant in gallery_attention.WEIGHTS
        },
        "gallery_attention_tangent": (gallery_attention.tangent, merged),
        "gallery_vocabulary_loss": (gallery_attention.vocabulary_loss, head),
        "paged_attention": (attention.paged_attention, paged),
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
    sweep = row_sweep(device) | product_sweep(device) | attention_sweep(device)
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
