"""The top Gauss-Newton eigenvalues of a pretrained language model, by Lanczos.

The Gauss-Newton matrix is J'HJ, where J takes parameters to logits and H is the loss's Hessian with
respect to the logits. It runs twice: with pto's product by H, and with eager PyTorch's.
This is the way to use `loss.hvp` in a loop of your own; spectrum.py shows the ready-made operator.
"""

import argparse
import ctypes
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from text_batch import add_options, read_batch
from torch import Tensor
from tqdm import trange
from transformers import AutoModelForCausalLM

import pto_tile


class GaussNewton:
    def __init__(self, model: Any, batch: dict[str, Tensor], pattern: str) -> None:
        self.model, self.batch = model, batch
        self.parameters = {
            name: value for name, value in model.named_parameters() if re.search(pattern, name)
        }
        self.sizes = [value.numel() for value in self.parameters.values()]

    def logits(self, parameters: dict[str, Tensor]) -> Tensor:
        inputs = {key: self.batch[key] for key in ("input_ids", "attention_mask")}
        inputs["use_cache"] = False
        return torch.func.functional_call(self.model, parameters, kwargs=inputs).logits

    def push_forward(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and J times `vector`."""
        pieces = zip(self.parameters.items(), vector.split(self.sizes), strict=True)
        tangents = {name: piece.view_as(value) for (name, value), piece in pieces}
        logits, u = torch.func.jvp(self.logits, (self.parameters,), (tangents,))
        return logits, u

    def times(self, vector: Tensor, loss: pto_tile.LossOfOutput) -> Tensor:
        logits, u = self.push_forward(vector)
        u = loss.hvp(logits, self.batch, u)
        del logits
        pull_back = torch.func.vjp(self.logits, self.parameters)[1]
        return torch.cat([piece.flatten() for piece in pull_back(u)[0].values()])


def lanczos(
    times: Callable[[Tensor], Tensor], start: Tensor, steps: int, label: str
) -> tuple[Tensor, Tensor]:
    """Ritz values from the largest down, and how far each may be from an eigenvalue."""
    basis = start.new_empty(steps, len(start))
    projected = torch.zeros(steps, steps, dtype=torch.float64)
    residual = start
    for step in trange(steps, desc=label):
        torch.div(residual, length(residual), out=basis[step])
        residual = times(basis[step])
        # Rounding spoils orthogonality unless all earlier vectors are projected out, twice.
        for _ in range(2):
            overlaps = torch.stack([(vector * residual).sum() for vector in basis[: step + 1]])
            residual.addmv_(basis[: step + 1].T, overlaps, alpha=-1)
            projected[step, : step + 1] += overlaps.cpu()
    values, vectors = torch.linalg.eigh(projected)
    return values.flip(0), length(residual) * vectors[-1].abs().flip(0)


def length(vector: Tensor) -> float:
    # On a CPU, `sum` loses far fewer digits of a long vector than `norm` or `dot`.
    return float(vector.square().sum().sqrt())


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(work: Callable[[], object], device: torch.device) -> str:
    """The time that `work` takes, and the most memory that it adds."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
        torch.cuda.reset_peak_memory_stats(device)
        before, start = torch.cuda.memory_allocated(device), time.perf_counter()
        work()
        torch.cuda.synchronize(device)
        seconds, peak = time.perf_counter() - start, torch.cuda.max_memory_allocated(device)
    else:
        ctypes.CDLL(None).malloc_trim(0)  # Or reusing freed memory would seem to cost none.
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before, start = resident_bytes("VmRSS"), time.perf_counter()
        work()
        seconds, peak = time.perf_counter() - start, resident_bytes("VmHWM")
    return f"{1e3 * seconds:10.1f} ms, peak {(peak - before) / 1e6:7.0f} MB"


def report(matrix: GaussNewton, start: Tensor, name: str, options: argparse.Namespace) -> None:
    loss = pto_tile.hf_lm_loss_of_output("eager" if name == "eager" else "auto")
    began = time.perf_counter()
    values, bounds = lanczos(lambda v: matrix.times(v, loss), start, options.steps, name)
    print(f"{name}: {options.steps} steps in {time.perf_counter() - began:.1f} s")
    for value, bound in zip(values[: options.top], bounds, strict=False):
        print(f"  eigenvalue {value:12.4f} +- {bound:.1e}")
    print(f"  one product by J'HJ {measure(lambda: matrix.times(start, loss), start.device)}")
    logits, u = matrix.push_forward(start)
    print(f"  one product by H    {measure(lambda: loss.hvp(logits, matrix.batch, u), u.device)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--steps", type=int, default=10, help="each keeps a copy of the parameters")
    parser.add_argument("--top", type=int, default=3, help="eigenvalues to print")
    options = parser.parse_args()
    if min(options.batch, options.length - 1, options.steps, options.top) < 1:
        parser.error("--batch, --steps and --top must be at least 1, and --length at least 2")

    # Fused attention has no forward-mode derivative.
    model = AutoModelForCausalLM.from_pretrained(options.model, attn_implementation="eager")
    model.to(options.device, torch.float32).eval().requires_grad_(False)
    matrix = GaussNewton(model, read_batch(options), options.parameters)
    if not matrix.sizes:
        parser.error(f"no parameter's name matches {options.parameters!r}")
    print(f"{sum(matrix.sizes):,} parameters, {list(matrix.batch['labels'].shape)} tokens")
    torch.manual_seed(0)
    start = torch.randn(sum(matrix.sizes), device=options.device)
    for name in ("pto", "eager"):
        report(matrix, start, name, options)


if __name__ == "__main__":
    main()
