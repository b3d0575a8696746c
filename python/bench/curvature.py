"""Times exact curvature products of GPT-2 small, and of a language-model head alone.

Errors are against the unfused product in float32; the model's, on `--checked` sequences.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import GPT2Config, GPT2LMHeadModel

import pto_tile
from pto_tile._head import Layer, gauss_newton
from pto_tile.curvature import GGNOperator, HessianOperator

Batch = dict[str, Tensor]
Product = Callable[[Tensor], Any]
LOSS = pto_tile.hf_lm_loss_of_output()


def measure(work: Callable[[], object], device: str) -> str:
    """The best of five times, and on a GPU the most memory beyond what was in use."""
    try:
        work()
    except torch.OutOfMemoryError:
        return "    out of memory    "
    seconds, peak = [], 0
    for _ in range(5):
        if device == "cuda":
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        before, start = torch.cuda.memory_allocated(), time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
            peak = torch.cuda.max_memory_allocated() - before
        seconds.append(time.perf_counter() - start)
    return f"{1e3 * min(seconds):8.1f} ms {peak / 1e9:6.2f} GB"


@contextmanager
def precision(name: str, device: str) -> Iterator[None]:
    torch.backends.cuda.matmul.allow_tf32 = name == "tf32"
    with torch.autocast(device, torch.bfloat16) if name == "bf16" else nullcontext():
        yield
    torch.backends.cuda.matmul.allow_tf32 = False


def logits_of(model: Any, batch: Batch) -> Any:
    return model(batch["input_ids"], use_cache=False).logits


def loss_of(model: Any, batch: Batch) -> Any:
    return model(**batch, use_cache=False).loss


def unfused(kind: str, model: Any, batch: Batch, v: Tensor) -> Tensor:
    at = dict(model.named_parameters())
    pieces = v.split([x.numel() for x in at.values()])
    along = {name: u.view_as(x) for (name, x), u in zip(at.items(), pieces, strict=True)}
    parameters = list(at.values())

    def logits(values: Batch) -> Any:
        arguments = (batch["input_ids"], {"use_cache": False})
        return torch.func.functional_call(model, values, *arguments).logits

    if kind == "hessian":
        slopes = torch.autograd.grad(loss_of(model, batch), parameters, create_graph=True)
        found = torch.autograd.grad(slopes, parameters, list(along.values()))
    else:
        with torch.no_grad():
            y, u = torch.func.jvp(logits, (at,), (along,))[:2]
            u = pto_tile.ce_hvp(y, u.to(y.dtype), batch["labels"], shift=True, backend="eager")
        del y
        found = torch.autograd.grad(logits_of(model, batch), parameters, u)
    torch.clear_autocast_cache()
    return torch.cat([x.flatten() for x in found])


def fused(kind: str, model: Any, batch: Batch) -> Product:
    if kind == "hessian":
        return HessianOperator(model, [batch], loss_of)
    return GGNOperator(model, [batch], logits_of, LOSS)


def whole_model(options: argparse.Namespace) -> None:
    device = options.device
    with torch.device(device):
        model: Any = GPT2LMHeadModel(GPT2Config(n_layer=options.layers))
        tokens = torch.randint(50257, (options.batch, options.length))
        v = torch.randn(sum(x.numel() for x in model.parameters()))
        # PyTorch's fused attention has neither forward mode nor a second derivative.
        plain: Any = GPT2LMHeadModel(
            GPT2Config(n_layer=options.layers, attn_implementation="eager")
        )
    plain.load_state_dict(model.state_dict())
    model.eval()
    plain.eval()
    whole, few = ({"input_ids": x, "labels": x} for x in (tokens, tokens[: options.checked]))
    ways: dict[str, Callable[..., Product]] = {
        "fused": lambda kind, batch: fused(kind, model, batch),
        "unfused": lambda kind, batch: partial(unfused, kind, plain, batch),
    }
    for kind in ("gauss-newton", "hessian"):
        exact = unfused(kind, plain, few, v)
        for name in options.precisions:
            for way, make in ways.items():
                with precision(name, device):
                    error = (make(kind, few)(v) - exact).norm() / exact.norm()
                    cost = measure(partial(make(kind, whole), v), device)
                print(f"{kind:13} {name} {way:8}{cost}  error {error:.1e}", flush=True)


def head_alone(options: argparse.Namespace) -> None:
    rows, width, vocabulary = options.head
    with torch.device(options.device):
        hidden, d_hidden = torch.randn(2, rows, width, dtype=torch.bfloat16)
        weight, d_weight = torch.randn(2, vocabulary, width, dtype=torch.bfloat16) / width**0.5
        labels = torch.randint(vocabulary, (rows,))

    def gradients(loss: Callable[..., Any]) -> Callable[..., Any]:
        def find(h: Tensor, w: Tensor, *_tangents: Tensor) -> Any:
            at = h.detach().requires_grad_(), w.detach().requires_grad_()
            return torch.autograd.grad(loss(*at, labels), at)

        return find

    def plain_loss(h: Tensor, w: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy((h @ w.T).float(), y)

    def plain_product(h: Tensor, w: Tensor, dh: Tensor, dw: Tensor) -> Any:
        u = torch.addmm(dh @ w.T, h, dw.T)
        r = pto_tile.ce_hvp(h @ w.T, u, labels, backend="eager")
        return r @ w, r.T @ h

    def fused_product(h: Tensor, w: Tensor, dh: Tensor, dw: Tensor) -> Any:
        return gauss_newton(Layer(h, w), Layer(dh, dw), labels, -100, tf32=False)[:2]

    contests = {
        "loss and gradients": {
            "unfused": gradients(plain_loss),
            "compiled": gradients(torch.compile(plain_loss, dynamic=False)),
            "fused": gradients(pto_tile.linear_cross_entropy),
        },
        "gauss-newton": {"unfused": plain_product, "fused": fused_product},
    }
    whole = (hidden, weight, d_hidden, d_weight)
    for kind, ways in contests.items():
        exact = ways["unfused"](*(x.float() for x in whole))
        for name, way in ways.items():
            pairs = zip(way(*whole), exact, strict=True)
            error = max(float((got - want).norm() / want.norm()) for got, want in pairs)
            cost = measure(partial(way, *whole), options.device)
            print(f"head, {kind:19} {name:8}{cost}  error {error:.1e}", flush=True)
    print(f"Of each head's memory, {(hidden.nbytes + weight.nbytes) / 1e9:.2f} GB are its results")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--length", type=int, default=1024)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--checked", type=int, default=2)
    parser.add_argument(
        "--precisions", nargs="*", choices=["bf16", "tf32"], default=["bf16", "tf32"]
    )
    parser.add_argument(
        "--head", type=int, nargs=3, default=[8192, 2048, 128256], help="rows, width and vocabulary"
    )
    options = parser.parse_args()
    torch.manual_seed(0)
    whole_model(options)
    head_alone(options)


if __name__ == "__main__":
    main()
