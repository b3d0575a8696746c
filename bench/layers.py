"""Times the library's layers, forward and backward, beside the floor and PyTorch.

The floor is copies and additions that move the same bytes, or a sum for a kernel that only reads.
A peer's backward pass is what autograd runs, from what its own forward pass saved.
"""

import argparse
import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from harness import BF16, FP32, Bridge, Contenders, contest, describe
from torch import Tensor
from torch._functorch import config as functorch_config
from torch.nn import functional

TENSOR_BYTES = {"cpu": 2**27, "cuda": 2**30}
NORM_WIDTHS = [1024, 4096, 16384]
CHECKED_ROWS = 4
HEAD_SIZE = 128
EPSILON = 1e-5

Call = Callable[[], Tensor]
Formula = Callable[..., tuple[Tensor, ...]]


@dataclass
class Case:
    """One kernel at one width and type. Each contest checks the first output or gradient."""

    name: str
    width: int
    dtype: torch.dtype
    device: str
    bridge: Bridge
    with_compile: bool

    @property
    def rows(self) -> int:
        return int(TENSOR_BYTES[self.device] // self.dtype.itemsize // self.width)

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=self.dtype, device=self.device)

    def matrices(self, count: int) -> list[Tensor]:
        return [self.random(self.rows, self.width) for _ in range(count)]

    def vectors(self, count: int) -> list[Tensor]:
        return [self.random(self.width) for _ in range(count)]

    def pto(self, function: str, *arguments: Tensor | bool) -> Call:
        return partial(self.bridge.call, function, *arguments)

    def title(self, direction: str) -> str:
        return f"{self.name} {direction} {self.rows} x {self.width} {str(self.dtype)[6:]}"

    def compare(
        self,
        formula: Formula,
        inputs: list[Tensor],
        upstream: list[Tensor],
        forward: Contenders,
        backward: Contenders,
        expected: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        def first_rows(tensors: list[Tensor]) -> list[Tensor]:
            return [(t[:CHECKED_ROWS] if t.dim() > 1 else t).double() for t in tensors]

        def differentiated(function: Formula, at: list[Tensor], given: list[Tensor]) -> Call:
            leaves = [tensor.detach().requires_grad_() for tensor in at]
            outputs = function(*leaves)
            return lambda: torch.autograd.grad(outputs, leaves, given, retain_graph=True)[0]

        def evaluated(function: Formula, at: list[Tensor]) -> Call:
            return lambda: function(*at)[0]

        output, gradient = expected or (
            evaluated(formula, first_rows(inputs))(),
            differentiated(formula, first_rows(inputs), first_rows(upstream))(),
        )
        peers = {"eager": formula}
        if self.with_compile:
            torch.compiler.reset()
            peers["compile"] = torch.compile(formula, dynamic=False, fullgraph=True)
        forward |= {name: evaluated(peer, inputs) for name, peer in peers.items()}
        contest(self.title("forward"), self.device, forward, output)
        # The backward kernel may take an output that the floor has overwritten.
        forward["pto"]()
        backward |= {name: differentiated(peer, inputs, upstream) for name, peer in peers.items()}
        contest(self.title("backward"), self.device, backward, gradient)


def both(first: Call, second: Call) -> Call:
    return lambda: (first(), second())[1]


def softmax(case: Case) -> None:
    x, y, dy, dx = case.matrices(4)
    function = getattr(torch, case.name)
    case.compare(
        lambda x: (function(x, -1),),
        [x],
        [dy],
        {"pto": case.pto(f"{case.name}_forward", x, y), "floor": partial(y.copy_, x)},
        {
            "pto": case.pto(f"{case.name}_backward", y, dy, dx),
            "floor": partial(torch.add, y, dy, out=dx),
        },
    )


def rms_norm(case: Case) -> None:
    (x, dy, out), (w, dw) = case.matrices(3), case.vectors(2)
    case.compare(
        lambda x, w: (functional.rms_norm(x, w.shape, w, EPSILON),),
        [x, w],
        [dy],
        {"pto": case.pto("rms_norm_forward", x, w, out), "floor": partial(out.copy_, x)},
        {
            "pto": case.pto("rms_norm_backward", x, w, dy, dw, out),
            "floor": partial(torch.add, x, dy, out=out),
        },
    )


def add_rms_norm(case: Case) -> None:
    (x, residual, total, dy, dsum, out), (w, dw) = case.matrices(6), case.vectors(2)

    def formula(x: Tensor, residual: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return functional.rms_norm(total, w.shape, w, EPSILON), total

    case.compare(
        formula,
        [x, residual, w],
        [dy, dsum],
        {
            "pto": case.pto("add_rms_norm_forward", x, residual, w, total, out),
            "floor": both(partial(total.copy_, x), partial(out.copy_, residual)),
        },
        {
            "pto": case.pto("add_rms_norm_backward", total, w, dsum, dy, dw, out),
            "floor": partial(torch.addcmul, total, dsum, dy, out=out),
        },
    )


def layer_norm(case: Case) -> None:
    (x, dy, out), (w, b, dw, db) = case.matrices(3), case.vectors(4)
    case.compare(
        lambda x, w, b: (functional.layer_norm(x, w.shape, w, b, EPSILON),),
        [x, w, b],
        [dy],
        {"pto": case.pto("layer_norm_forward", x, w, b, out), "floor": partial(out.copy_, x)},
        {
            "pto": case.pto("layer_norm_backward", x, w, dy, dw, db, out),
            "floor": partial(torch.add, x, dy, out=out),
        },
    )


def glu(case: Case) -> None:
    gate, up, dy, dup, out = case.matrices(5)
    activation = functional.silu if case.name == "swiglu" else functional.gelu
    add = partial(torch.add, gate, up, out=out)
    case.compare(
        lambda gate, up: (activation(gate) * up,),
        [gate, up],
        [dy],
        {"pto": case.pto(f"{case.name}_forward", gate, up, out), "floor": add},
        {
            "pto": case.pto(f"{case.name}_backward", gate, up, dy, dup, out),
            "floor": both(add, partial(dup.copy_, dy)),
        },
    )


def rope(case: Case) -> None:
    """The width is that of all the heads together."""
    x, dy, out = (t.view(case.rows, -1, HEAD_SIZE) for t in case.matrices(3))
    angles = torch.randn(case.rows, HEAD_SIZE // 2, device=case.device)
    cos, sin = angles.cos(), angles.sin()
    interleaved = case.name == "interleaved_rope"

    def formula(x: Tensor) -> tuple[Tensor]:
        a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
        c, s = cos[: len(x), None], sin[: len(x), None]
        turned = [(a * c - b * s).to(x.dtype), (b * c + a * s).to(x.dtype)]
        return (torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1),)

    floor = partial(out.copy_, x)
    case.compare(
        formula,
        [x],
        [dy],
        {"pto": case.pto("rope_forward", interleaved, x, cos, sin, out), "floor": floor},
        {"pto": case.pto("rope_backward", interleaved, dy, cos, sin, out), "floor": floor},
    )


def cross_entropy(case: Case) -> None:
    x, dx = case.matrices(2)
    labels = torch.randint(case.width, (case.rows,), device=case.device)
    saved = torch.empty(case.rows, 4, device=case.device)
    loss, one = torch.empty(1, device=case.device), torch.ones(1, device=case.device)
    pieces = zip(x.split(64), labels.split(64), strict=True)
    losses = torch.cat(
        [functional.cross_entropy(a.double(), b, reduction="none") for a, b in pieces]
    )
    targets = functional.one_hot(labels[:CHECKED_ROWS], case.width)
    case.compare(
        lambda x: (functional.cross_entropy(x, labels).view(1),),
        [x],
        [one.to(case.dtype)],
        {
            "pto": case.pto("cross_entropy_forward", x, labels, saved, loss),
            "floor": partial(
                torch.sum, x.flatten()[: x.numel() // 2 * 2].view(1, -1).view(FP32), 1
            ),
        },
        {
            "pto": case.pto("cross_entropy_backward", x, labels, saved, one, dx),
            "floor": partial(dx.copy_, x),
        },
        (losses.mean().view(1), (x[:CHECKED_ROWS].double().softmax(-1) - targets) / case.rows),
    )


def paged_attention(case: Case) -> None:
    """The width is a sequence's length. PyTorch has no pages, so it gets them already gathered."""
    heads, key_heads, page_size = 32, 8, 16
    batch = max(case.rows // (2 * key_heads * HEAD_SIZE), 1)
    pages = batch * (case.width // page_size)
    pools = case.random(2, pages, page_size, key_heads, HEAD_SIZE)
    query, out = case.random(2, batch, heads, HEAD_SIZE)
    table = torch.randperm(pages, dtype=torch.int32, device=case.device).view(batch, -1)
    lengths = torch.full_like(table[:, 0], case.width // page_size * page_size)
    keys, values = pools[:, table].flatten(2, 3).transpose(2, 3).contiguous()

    def attend(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        grouped = query.unflatten(1, (key_heads, -1))
        return functional.scaled_dot_product_attention(grouped, keys, values).flatten(1, 2)

    contenders: Contenders = {
        "pto": case.pto("paged_attention", query, *pools, table, lengths, out),
        "floor": partial(torch.sum, pools.view(FP32).view(1, 1, 1, -1), 3),
        "unpaged": partial(attend, query, keys, values),
    }
    expected = attend(query[:1].double(), keys[:1].double(), values[:1].double())
    title = f"paged_attention {batch} x {case.width} {str(case.dtype)[6:]}"
    contest(title, case.device, contenders, expected)


LAYERS: dict[str, tuple[Callable[[Case], None], list[int]]] = {
    "rms_norm": (rms_norm, NORM_WIDTHS),
    "add_rms_norm": (add_rms_norm, NORM_WIDTHS),
    "layer_norm": (layer_norm, NORM_WIDTHS),
    "cross_entropy": (cross_entropy, [32000, 50257, 262144]),
    "softmax": (softmax, [4096]),
    "log_softmax": (softmax, [4096]),
    "swiglu": (glu, [14336]),
    "geglu": (glu, [14336]),
    "rope": (rope, [4096]),
    "interleaved_rope": (rope, [4096]),
    "paged_attention": (paged_attention, [4096]),
}


def keep_freed_memory() -> None:
    """These peers allocate their results, and would pay for page faults if glibc unmapped them."""
    trim_threshold, most_mappings = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(most_mappings, 0)


def main() -> None:
    dtypes = {"fp32": FP32, "bf16": BF16}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bridge", type=Path, help="the built libpto_bench_bridge.so")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=list(LAYERS), nargs="+", default=list(LAYERS))
    parser.add_argument("--widths", type=int, nargs="+", help="in place of each layer's own")
    parser.add_argument("--dtypes", choices=list(dtypes), nargs="+", default=list(dtypes))
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    arguments = parser.parse_args()
    bridge, device = Bridge(arguments.bridge), arguments.device
    keep_freed_memory()
    # A compiled backward pass may otherwise overwrite what it saved, and so run only once.
    functorch_config.donated_buffer = False
    print(f"PyTorch {torch.__version__}, {describe(device)}. Each peer's median time over pto's:")
    for name in arguments.only:
        compare, widths = LAYERS[name]
        for dtype in arguments.dtypes:
            for width in arguments.widths or widths:
                compare(Case(name, width, dtypes[dtype], device, bridge, not arguments.no_compile))


if __name__ == "__main__":
    main()
