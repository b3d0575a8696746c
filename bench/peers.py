"""Times pto's row kernels beside the floor, PyTorch and Triton, on the same random tensors."""

import importlib

import torch
from harness import BF16, FP32, Bridge, Contenders, contest, run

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


def ce_hvp(bridge: Bridge, device: str) -> None:
    for shape in CE_HVP_SHAPES[device]:
        compare_ce_hvp(bridge, device, *shape)


def softmax(bridge: Bridge, device: str) -> None:
    for shape in SOFTMAX_SHAPES[device]:
        compare_softmax(bridge, device, *shape)


if __name__ == "__main__":
    run(__doc__, {"ce_hvp": ce_hvp, "softmax": softmax})
