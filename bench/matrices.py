"""Times pto's products and attention beside PyTorch and Triton, on the same random tensors.

On a GPU `torch.matmul` is cuBLAS. "plain" is pto's tiled loop as the manual writes it, and "pto" is
the library's kernel, which is the same loop with tiles chosen for the device.
"""

import importlib
import math
from functools import partial

import torch
from harness import BF16, FP32, Bridge, Contenders, contest, run
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

ELEMENT = {"cpu": FP32, "cuda": BF16}
GEMM_SIDES = {"cpu": [1024, 2048], "cuda": [4096, 8192]}
LINEAR_SHAPE = {"cpu": (2048, 1024, 256), "cuda": (8192, 4096, 1024)}
ATTENTION_SHAPE = {"cpu": (1, 8, 2048, 64), "cuda": (4, 16, 4096, 128)}
ATTENTION_BACKENDS = {
    "cpu": {"flash": SDPBackend.FLASH_ATTENTION},
    "cuda": {"flash": SDPBackend.FLASH_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION},
}
CHECKED_ROWS = 300


def random(device: str, *shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=ELEMENT[device], device=device)


def gemm(bridge: Bridge, device: str) -> None:
    for side in GEMM_SIDES[device]:
        a, stored, out = (random(device, side, side) for _ in range(3))
        for layout, b in [("", stored), (", b transposed", stored.T)]:
            contenders: Contenders = {
                "pto": partial(bridge.call, "matmul", a, b, out),
                "plain": partial(bridge.call, "plain_gemm", a, b, out),
                "torch": partial(torch.matmul, a, b, out=out),
            }
            if device == "cuda":
                triton_gemm = importlib.import_module("triton_gemm")
                contenders["triton"] = partial(triton_gemm.gemm, a, b, out)
            expected = a[:CHECKED_ROWS].double() @ b.double()
            contest(
                f"gemm {side} cubed {a.dtype}{layout}", device, contenders, expected, 2 * side**3
            )


def linear_gelu(bridge: Bridge, device: str) -> None:
    """The floor is PyTorch's product alone."""
    rows, cols, depth = LINEAR_SHAPE[device]
    x, bias, out = random(device, rows, depth), random(device, cols), random(device, rows, cols)
    weight = (random(device, cols, depth) / math.sqrt(depth)).T

    def formula(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return functional.gelu(torch.addmm(bias, x, weight))

    contenders: Contenders = {
        "pto": partial(bridge.call, "linear_gelu", x, weight, bias, out),
        "eager": lambda: torch.ops.aten.gelu_(torch.addmm(bias, x, weight, out=out)),
        "compile": partial(torch.compile(formula, dynamic=False, fullgraph=True), x, weight, bias),
        "floor": partial(torch.matmul, x, weight, out=out),
    }
    expected = formula(x[:CHECKED_ROWS].double(), weight.double(), bias.double())
    title = f"bias and GELU {rows} x {cols} x {depth} {x.dtype}"
    contest(title, device, contenders, expected, 2 * rows * cols * depth)


def attention(bridge: Bridge, device: str) -> None:
    batch, heads, length, head_size = shape = ATTENTION_SHAPE[device]
    q, k, v, out = (random(device, *shape) for _ in range(4))

    def with_backend(backend: SDPBackend, is_causal: bool) -> torch.Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal)

    for is_causal in [False, True]:
        contenders: Contenders = {"pto": partial(bridge.call, "attention", is_causal, q, k, v, out)}
        for name, backend in ATTENTION_BACKENDS[device].items():
            contenders[name] = partial(with_backend, backend, is_causal)
        scores = q[:1, :2].double() @ k[:1, :2].double().mT / math.sqrt(head_size)
        if is_causal:
            scores += torch.full_like(scores, -math.inf).triu(1)
        expected = scores.softmax(-1) @ v[:1, :2].double()
        flops = (2 if is_causal else 4) * batch * heads * length**2 * head_size
        title = f"attention {' x '.join(map(str, shape))} {q.dtype}{', causal' * is_causal}"
        contest(title, device, contenders, expected, flops)


if __name__ == "__main__":
    run(__doc__, {"gemm": gemm, "linear_gelu": linear_gelu, "attention": attention})
