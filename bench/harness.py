"""What the comparisons with PyTorch share: calling pto, and timing contenders fairly.

Every contender writes to memory that already exists where it can, so that none pays for page
faults, and the contenders take turns, so that a machine's changing speed affects all alike.
"""

import argparse
import ctypes
import importlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

Contenders = dict[str, Callable[[], torch.Tensor]]

ROUNDS = 11
FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
ELEMENT_NAMES = {
    torch.float64: b"FP64",
    FP32: b"FP32",
    FP16: b"FP16",
    BF16: b"BF16",
    torch.int8: b"INT8",
    torch.uint8: b"UINT8",
    torch.int32: b"INT32",
    torch.int64: b"INT64",
}
Axes = ctypes.c_int64 * 5


class Array(ctypes.Structure):
    """A tensor, as bridge.hpp reads it."""

    _fields_ = (
        ("device", ctypes.c_char_p),
        ("element", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("shape", Axes),
        ("strides", Axes),
    )


def to_c(argument: torch.Tensor | bool | int | float) -> object:
    if isinstance(argument, bool):
        return ctypes.c_bool(argument)
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return ctypes.byref(
        Array(
            argument.device.type.encode(),
            ELEMENT_NAMES[argument.dtype],
            argument.data_ptr(),
            argument.dim(),
            Axes(*argument.shape),
            Axes(*argument.stride()),
        )
    )


class Bridge:
    """pto's kernels, through the C functions of bridge*.cpp."""

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))

    def call(self, name: str, *arguments: torch.Tensor | bool | int | float) -> torch.Tensor:
        """Calls `bridge_<name>` and returns its last argument, which is the output."""
        function = getattr(self.library, f"bridge_{name}")
        function.restype = ctypes.c_char_p
        if error := function(*map(to_c, arguments)):
            raise RuntimeError(error.decode())
        return arguments[-1]


def seconds_per_call(call: Callable[[], torch.Tensor], device: str) -> float:
    # A GPU needs several launches in its queue to hide the gap before the first.
    calls = 16 if device == "cuda" else 1
    start = time.perf_counter()
    for _ in range(calls):
        call()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def contest(
    title: str, device: str, contenders: Contenders, expected: torch.Tensor, flops: float = 0
) -> None:
    """Checks each contender's first rows against `expected`, then prints its time over pto's."""
    for name, call in contenders.items():
        # Contenders share an output, and one that wrote nothing must not pass on another's result.
        if name != "floor":
            call().zero_()
        result = call()[tuple(slice(extent) for extent in expected.shape)]
        error = (result.double() - expected).norm() / expected.norm()
        if name != "floor" and not error < (1e-2 if result.dtype.itemsize == 2 else 1e-4):
            raise RuntimeError(f"{title}: {name} is wrong by {error:.1e} in norm")
        seconds_per_call(call, device)

    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            samples[name].append(seconds_per_call(call, device))
    medians = {name: statistics.median(times) for name, times in samples.items()}
    ours = medians.pop("pto")
    rate = f" {flops / ours / 1e9:7.0f} GFLOP/s" if flops else ""
    ratios = "  ".join(f"{name} {seconds / ours:.2f}" for name, seconds in medians.items())
    print(f"{title:<48} pto {1e3 * ours:7.3f} ms{rate}   {ratios}", flush=True)


def describe(device: str) -> str:
    if device == "cuda":
        return str(torch.cuda.get_device_name())
    # Without a vector instruction set torch.compile quietly emits scalar code.
    vectors = importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
    if not vectors:
        raise RuntimeError("torch.compile found no vector instructions, which would flatter pto")
    return f"{torch.get_num_threads()} threads, {str(vectors).split()[0]}"


def run(description: str | None, comparisons: dict[str, Callable[[Bridge, str], None]]) -> None:
    """A benchmark's command line: runs each chosen comparison with the bridge and the device."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("bridge", type=Path, help="the built libpto_bench_bridge.so")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=list(comparisons), nargs="+", default=list(comparisons))
    arguments = parser.parse_args()
    bridge, device = Bridge(arguments.bridge), arguments.device
    print(f"PyTorch {torch.__version__}, {describe(device)}. Each peer's median time over pto's:")
    for name in arguments.only:
        comparisons[name](bridge, device)
