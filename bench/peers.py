"""Times pto beside the floor, PyTorch and Triton, in one process and on the same random tensors.

Every contender writes to memory that already exists, so that none pays for page faults, and the
contenders take turns, so that a machine's changing speed affects all alike.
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
FP32, BF16 = torch.float32, torch.bfloat16
CE_HVP_SHAPES = {
    "cpu": [(1024, 50304, FP32), (1024, 50257, FP32)],
    "cuda": [
        (16384, 50304, FP32),
        (16384, 50257, FP32),
        (8192, 128256, FP32),
        (16384, 50304, BF16),
    ],
}
SOFTMAX_SHAPES = {
    "cpu": [(2**25 // width, width, FP32) for width in [64, 256, 1024, 4096, 16384, 50304]],
    "cuda": [
        (2**31 // dtype.itemsize // 2**power, 2**power, dtype)
        for dtype in [FP32, BF16]
        for power in range(8, 19)
    ],
}


class Bridge:
    """pto's library kernels, through the C functions of bridge.cpp."""

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))

    def call(self, name: str, *tensors: torch.Tensor) -> torch.Tensor:
        function = getattr(self.library, f"bridge_{name}")
        function.restype = ctypes.c_char_p
        first = tensors[0]
        error = function(
            first.device.type.encode(),
            ctypes.c_bool(first.dtype == BF16),
            *(ctypes.c_int64(extent) for extent in first.shape),
            *(ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors),
        )
        if error:
            raise RuntimeError(error.decode())
        return tensors[-1]


def seconds_per_call(call: Callable[[], torch.Tensor], device: str) -> float:
    # A GPU needs several launches in its queue to hide the gap before the first.
    calls = 8 if device == "cuda" else 1
    start = time.perf_counter()
    for _ in range(calls):
        call()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def contest(title: str, device: str, contenders: Contenders, expected: torch.Tensor) -> None:
    """Checks each contender's first rows against `expected`, then prints its time over pto's."""
    for name, call in contenders.items():
        result = call()[: len(expected)]
        error = (result.double() - expected).norm() / expected.norm()
        if name != "floor" and not error < (1e-2 if result.dtype == BF16 else 1e-4):
            raise RuntimeError(f"{title}: {name} is wrong by {error:.1e} in norm")
        seconds_per_call(call, device)

    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            samples[name].append(seconds_per_call(call, device))
    medians = {name: statistics.median(times) for name, times in samples.items()}
    ours = medians.pop("pto")
    ratios = "  ".join(f"{name} {seconds / ours:.2f}" for name, seconds in medians.items())
    print(f"{title:<36} pto {1e3 * ours:7.3f} ms   {ratios}", flush=True)


def formula(logits: torch.Tensor, tangent: torch.Tensor, count: int) -> torch.Tensor:
    wide = torch.promote_types(logits.dtype, FP32)
    p, u = logits.to(wide).softmax(-1), tangent.to(wide)
    return (p * (u - (p * u).sum(-1, keepdim=True)) / count).to(logits.dtype)


def compare_ce_hvp(bridge: Bridge, device: str, rows: int, width: int, dtype: torch.dtype) -> None:
    x, u, out, p = (torch.randn(rows, width, dtype=dtype, device=device) for _ in range(4))
    labels = torch.randint(width, (rows,), device=device)

    def eager() -> torch.Tensor:
        torch.softmax(x, -1, out=p)
        torch.sub(u, torch.mul(p, u, out=out).sum(-1, keepdim=True), out=out)
        return out.mul_(p).div_(rows)

    torch.compiler.reset()
    compiled = torch.compile(lambda: out.copy_(formula(x, u, rows)), dynamic=False, fullgraph=True)
    contenders: Contenders = {
        "pto": lambda: bridge.call("ce_hvp", x, u, labels, out),
        "floor": lambda: torch.add(x, u, out=out),
        "eager": eager,
        "compile": compiled,
    }
    if device == "cuda":
        triton_kernels = importlib.import_module("triton_kernels")
        contenders["triton"] = lambda: triton_kernels.ce_hvp(x, u, out)
    expected = formula(x[:4].double(), u[:4].double(), rows)
    contest(f"ce_hvp {rows} x {width} {dtype}", device, contenders, expected)


def compare_softmax(bridge: Bridge, device: str, rows: int, width: int, dtype: torch.dtype) -> None:
    x, out = (torch.randn(rows, width, dtype=dtype, device=device) for _ in range(2))
    contenders: Contenders = {
        "pto": lambda: bridge.call("softmax", x, out),
        "floor": lambda: out.copy_(x),
        "eager": lambda: torch.softmax(x, -1, out=out),
    }
    if device == "cuda":
        triton_kernels = importlib.import_module("triton_kernels")
        contenders["triton"] = lambda: triton_kernels.softmax(x, out)
    contest(f"softmax {rows} x {width} {dtype}", device, contenders, x[:4].double().softmax(-1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bridge", type=Path, help="the built libpto_bench_bridge.so")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=["ce_hvp", "softmax"])
    arguments = parser.parse_args()
    bridge, device = Bridge(arguments.bridge), arguments.device

    if device == "cuda":
        hardware = torch.cuda.get_device_name()
    else:
        # Without a vector instruction set torch.compile quietly emits scalar code.
        vectors = importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
        if not vectors:
            raise RuntimeError(
                "torch.compile found no vector instructions, which would flatter pto"
            )
        hardware = f"{torch.get_num_threads()} threads, {str(vectors).split()[0]}"
    print(f"PyTorch {torch.__version__}, {hardware}. Each peer's median time over pto's:")
    if arguments.only != "softmax":
        for shape in CE_HVP_SHAPES[device]:
            compare_ce_hvp(bridge, device, *shape)
    if arguments.only != "ce_hvp":
        for shape in SOFTMAX_SHAPES[device]:
            compare_softmax(bridge, device, *shape)


if __name__ == "__main__":
    main()
