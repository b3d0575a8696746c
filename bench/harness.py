"""What the comparisons with PyTorch share: calling pto, and timing contenders fairly.

No contender pays for page faults, and they take turns, so that a machine's changing speed affects
all alike.
"""

import ctypes
import importlib
import statistics
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import torch

Call = Callable[[], torch.Tensor]
Contenders = dict[str, Call]
Argument: TypeAlias = torch.Tensor | bool | int | float
Run = Callable[[], object]

ROUNDS = 9
SAMPLE_SECONDS = 2e-3
MOST_CALLS = 16
GPU_CYCLES_PER_SECOND = 2e9
FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
FP8 = torch.float8_e4m3fn
ELEMENT_NAMES = {
    torch.float64: b"FP64",
    FP32: b"FP32",
    FP16: b"FP16",
    BF16: b"BF16",
    FP8: b"FP8_E4M3",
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


def to_c(argument: Argument) -> Array | ctypes.c_bool | ctypes.c_int64 | ctypes.c_double:
    if isinstance(argument, bool):
        return ctypes.c_bool(argument)
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return Array(
        argument.device.type.encode(),
        ELEMENT_NAMES[argument.dtype],
        argument.data_ptr(),
        argument.dim(),
        Axes(*argument.shape),
        Axes(*argument.stride()),
    )


class Bridge:
    """pto's kernels, through the C functions of bridge*.cpp."""

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))

    def bind(self, name: str, *arguments: Argument) -> Call:
        """A call of `bridge_<name>` that returns its last argument, which is the output."""
        function = getattr(self.library, f"bridge_{name}")
        function.restype = ctypes.c_char_p
        converted = [ctypes.byref(c) if isinstance(c, Array) else c for c in map(to_c, arguments)]

        def call() -> torch.Tensor:
            if error := function(*converted):
                raise RuntimeError(error.decode())
            return arguments[-1]

        return call

    def bind_kernel(self, name: str, *arguments: Argument) -> Run:
        """A call of a `bridge_<name>` that takes the address of each of a kernel's arguments."""
        function = getattr(self.library, f"bridge_{name}")
        function.restype = ctypes.c_char_p
        converted = list(map(to_c, arguments))
        addresses = (ctypes.c_void_p * len(converted))(*map(ctypes.addressof, converted))

        def run() -> object:
            if error := function(addresses):
                raise RuntimeError(error.decode())
            # Naming them here keeps alive what the addresses point to.
            return arguments, converted

        return run


class Failures:
    """What has gone wrong, so that one entry or peer does not cost the others their results."""

    def __init__(self) -> None:
        self.subjects: list[str] = []

    @contextmanager
    def caught(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            print(f"{subject} failed:", *traceback.format_exception_only(error), end="", flush=True)
            self.subjects.append(subject)


def host_seconds(call: Run, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def gpu_seconds(call: Run, calls: int, queueing: float) -> float:
    """The GPU idles until every call is queued, so that Python's speed does not count."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(int(2 * (calls + 1) * queueing * GPU_CYCLES_PER_SECOND))
    start.record()
    host_seconds(call, calls)
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1e3 / calls


def sampler(call: Run, device: str) -> Callable[[], float]:
    """Gives the seconds of one call, from as many as make a sample long enough to time."""
    call()
    on_host = host_seconds(call, 2)
    if device == "cpu":
        return lambda: host_seconds(call, min(int(SAMPLE_SECONDS / on_host) + 1, MOST_CALLS))
    calls = min(int(SAMPLE_SECONDS / gpu_seconds(call, 1, on_host)) + 4, MOST_CALLS)
    return lambda: gpu_seconds(call, calls, on_host)


def mismatch(result: torch.Tensor, expected: torch.Tensor, *, is_tf32: bool = False) -> str | None:
    if not result.is_floating_point():
        # Ties and rounding may move a few.
        share = (result != expected).double().mean()
        return None if share < 0.02 else f"wrong in {share:.0%} of its integers"
    error = (result.double() - expected).norm() / expected.norm()
    is_close = error < (1e-2 if result.dtype.itemsize == 2 else 1e-3 if is_tf32 else 1e-4)
    return None if is_close else f"wrong by {error:.1e} in norm"


def first_rows_mismatch(call: Call, expected: torch.Tensor, *, is_tf32: bool = False) -> str | None:
    # Contenders share an output, and one that wrote nothing must not pass on another's result.
    call().zero_()
    return mismatch(
        call()[tuple(slice(extent) for extent in expected.shape)], expected, is_tf32=is_tf32
    )


def median_seconds(contenders: dict[str, Run], device: str) -> dict[str, float]:
    samplers = {name: sampler(call, device) for name, call in contenders.items()}
    rounds = [{name: sample() for name, sample in samplers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in samplers}


def keep_freed_memory() -> None:
    """Most peers allocate their results, and would pay for page faults if glibc unmapped them."""
    trim_threshold, most_mappings = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(most_mappings, 0)


def describe(device: str) -> str:
    if device == "cuda":
        return str(torch.cuda.get_device_name())
    # Without a vector instruction set torch.compile quietly emits scalar code.
    vectors = importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
    if not vectors:
        raise RuntimeError("torch.compile found no vector instructions, which would flatter pto")
    return f"{torch.get_num_threads()} threads, {str(vectors).split()[0]}"
