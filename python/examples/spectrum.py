"""The spectrum of a pretrained language model's Gauss-Newton matrix.

pto gives exact products with the matrix, and hessian-eigenthings runs Lanczos on them.
"""

import argparse
import re
from pathlib import Path
from typing import Any

import hessian_eigenthings
import torch
from matplotlib.figure import Figure
from text_batch import add_options, read_batch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from tqdm import tqdm
from transformers import AutoModelForCausalLM

from pto_tile import hf_lm_loss_of_output
from pto_tile.curvature import GGNOperator


def logits(model: Any, batch: dict[str, Tensor]) -> Any:
    return model(batch["input_ids"], attention_mask=batch["attention_mask"], use_cache=False).logits


class ByDifferences(GGNOperator):
    """The usual approximation, which moves the parameters a little each way along the vector."""

    def __matmul__(self, v: Tensor) -> Tensor:
        (batch,), parameters = self.batches, list(self.parameters.values())
        centre = parameters_to_vector(parameters).detach()
        step = torch.finfo(v.dtype).eps ** (1 / 3) / v.norm()

        def logits_at(point: Tensor) -> Any:
            vector_to_parameters(point, parameters)
            torch.clear_autocast_cache()
            return logits(self.model, batch).float()

        with torch.no_grad():
            u = (logits_at(centre + step * v) - logits_at(centre - step * v)) / (2 * step)
        y = logits_at(centre)
        curved = hf_lm_loss_of_output().hvp(y.detach(), batch, u)
        return torch.cat([x.flatten() for x in torch.autograd.grad(y, parameters, curved)])


def times(matrix: GGNOperator, v: Tensor, in_bfloat16: bool) -> Any:
    with torch.autocast(v.device.type, torch.bfloat16, enabled=in_bfloat16):
        return matrix @ v


def find_spectrum(
    matrix: GGNOperator, label: str, options: argparse.Namespace
) -> tuple[Tensor, Tensor]:
    """For each run, Lanczos's eigenvalues, and the share of the spectrum that each stands for."""
    with tqdm(total=options.runs * options.steps, desc=label, unit="product") as progress:

        def counted(v: Tensor) -> Any:
            product = times(matrix, v, options.bfloat16)
            progress.update()
            return product

        found = hessian_eigenthings.spectral_density(
            hessian_eigenthings.LambdaOperator(counted, matrix.size, matrix.device, matrix.dtype),
            num_runs=options.runs,
            lanczos_steps=options.steps,
            seed=0,
        )
    return found.raw_eigenvalues.cpu(), found.raw_weights.cpu()


def print_errors(matrices: dict[str, GGNOperator], in_bfloat16: bool) -> None:
    torch.manual_seed(0)
    v = torch.randn(matrices["exact"].size, device=matrices["exact"].device)
    want = matrices["exact"] @ v
    for label, matrix in matrices.items():
        error = (times(matrix, v, in_bfloat16) - want).norm() / want.norm()
        print(f"{label}: a product differs by {error:.2%} from the exact one in float32")


def plot(spectra: dict[str, tuple[Tensor, Tensor]], size: int, options: argparse.Namespace) -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, (values, shares) in spectra.items():
        falling, order = values.flatten().nan_to_num().sort(descending=True)
        counts = size * shares.flatten()[order].cumsum(0) / options.runs
        axes.step(falling[falling > 0], counts[falling > 0], where="post", label=label)
    axes.set(xscale="log", yscale="log", title=f"Gauss-Newton spectrum of {options.model}")
    axes.set(xlabel="Eigenvalue", ylabel="Eigenvalues at least so large (estimated)")
    axes.legend()
    figure.savefig(options.plot, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--steps", type=int, default=20, help="each keeps a copy of the parameters")
    parser.add_argument("--runs", type=int, default=1, help="each starts from a random vector")
    parser.add_argument("--bfloat16", action="store_true", help="multiply under autocast")
    parser.add_argument("--compare", action="store_true", help="also take finite differences")
    parser.add_argument("--plot", type=Path, default="spectrum.png")
    options = parser.parse_args()
    if min(options.batch, options.length - 1, options.steps, options.runs) < 1:
        parser.error("--batch, --steps and --runs must be at least 1, and --length at least 2")

    model: Any = AutoModelForCausalLM.from_pretrained(options.model)
    model.to(options.device, torch.float32).eval()
    arguments = (model, [read_batch(options)], logits, hf_lm_loss_of_output())

    def is_chosen(name: str, _parameter: Tensor) -> bool:
        return re.search(options.parameters, name) is not None

    matrices = {"exact": GGNOperator(*arguments, param_filter=is_chosen)}
    if options.compare:
        matrices["finite differences"] = ByDifferences(*arguments, param_filter=is_chosen)
        print_errors(matrices, options.bfloat16)
    spectra = {label: find_spectrum(matrix, label, options) for label, matrix in matrices.items()}
    for label, (values, _) in spectra.items():
        largest = values[0].nan_to_num().sort(descending=True).values[:3]
        print(f"{label}: the largest eigenvalues are", *(f"{value:.1f}" for value in largest))
    plot(spectra, matrices["exact"].size, options)
    print(f"The plot is {options.plot}")


if __name__ == "__main__":
    main()
