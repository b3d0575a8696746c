"""Times exact curvature products of GPT-2 small, and of a language-model head alone.

Errors are against the unfused product in float32, on as many sequences as `--checked`.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import GPT2Config, GPT2LMHeadModel

import pto_tile
from pto_tile.curvature import GGNOperator, HessianOperator

Batch = dict[str, Tensor]
LOSS = pto_tile.hf_lm_loss_of_output()


def measure(work: Callable[[], object], device: str) -> str:
    """The best of three times, and on a GPU the most memory beyond what was in use."""
    work()
    seconds, peak = [], 0
    for _ in range(3):
        if device == "cuda":
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        before, start = torch.cuda.memory_allocated(), time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
            peak = torch.cuda.max_memory_allocated() - before
        seconds.append(time.perf_counter() - start)
    return f"{1e3 * min(seconds):8.1f} ms {peak / 1e9:6.1f} GB"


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
    at = {name: x.detach() for name, x in model.named_parameters()}
    pieces = v.split([x.numel() for x in at.values()])
    along = {name: u.view_as(x) for (name, x), u in zip(at.items(), pieces, strict=True)}

    def logits(parameters: Batch) -> Any:
        return torch.func.functional_call(
            model, parameters, batch["input_ids"], {"use_cache": False}
        ).logits

    with sdpa_kernel(SDPBackend.MATH):
        if kind == "hessian":
            found = torch.func.jvp(
                torch.func.grad(lambda x: LOSS(logits(x).float(), batch)), (at,), (along,)
            )[1]
        else:
            y, u = torch.func.jvp(logits, (at,), (along,))[:2]
            u = pto_tile.ce_hvp(y, u.to(y.dtype), batch["labels"], shift=True, backend="eager")
            del y
            found = torch.func.vjp(logits, at)[1](u)[0]
    return torch.cat([x.flatten() for x in found.values()])


def fused(kind: str, model: Any, batch: Batch, v: Tensor) -> Any:
    if kind == "hessian":
        return HessianOperator(model, [batch], loss_of) @ v
    return GGNOperator(model, [batch], logits_of, LOSS) @ v


def whole_model(options: argparse.Namespace) -> None:
    device = options.device
    with torch.device(device):
        model: Any = GPT2LMHeadModel(GPT2Config(n_layer=options.layers))
        tokens = torch.randint(50257, (options.batch, options.length))
        v = torch.randn(sum(x.numel() for x in model.parameters()))
    model.eval()
    whole, few = ({"input_ids": x, "labels": x} for x in (tokens, tokens[: options.checked]))
    for kind in ("gauss-newton", "hessian"):
        exact = unfused(kind, model, few, v)
        for name in options.precisions:
            for product in (fused, unfused):
                with precision(name, device):
                    error = (product(kind, model, few, v) - exact).norm() / exact.norm()
                    cost = measure(lambda f=product, kind=kind: f(kind, model, whole, v), device)  # type: ignore[misc]
                print(f"{kind:13} {name} {product.__name__:8}{cost}  error {error:.1e}", flush=True)


def head_alone(options: argparse.Namespace) -> None:
    rows, width, vocabulary = options.head
    with torch.device(options.device):
        hidden = torch.randn(rows, width, dtype=torch.bfloat16).requires_grad_()
        weight = (
            torch.randn(vocabulary, width, dtype=torch.bfloat16) / width**0.5
        ).requires_grad_()
        labels = torch.randint(vocabulary, (rows,))
    losses: dict[str, Callable[[], Any]] = {
        "fused": lambda: pto_tile.linear_cross_entropy(hidden, weight, labels),
        "unfused": lambda: functional.cross_entropy((hidden @ weight.T).float(), labels),
    }
    for name, loss in losses.items():
        cost = measure(lambda f=loss: torch.autograd.grad(f(), (hidden, weight)), options.device)  # type: ignore[misc]
        print(f"head, loss and gradients {name:8}{cost}", flush=True)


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
