"""Writes a loss as a pto kernel, and finds the top Gauss-Newton eigenvalue of a model under it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

import pto_tile
from pto_tile.curvature import GGNOperator

kernels = pto_tile.load("""
constexpr Dim<"N"> N;
constexpr Dim<"V"> V;

void poly_loss(In<FP32, N, V> logits, In<INT64, N> labels, Scalar<FP32> eps, Out<FP32, N> loss) {
  for (Index i : grid(size(N))) {
    auto x = load<1, V>(logits, {i, 0});
    auto shifted = row_expand_sub(x, row_max(x));
    auto log_p = row_gather(shifted, load<1, 1>(labels, {i})) - log(row_sum(exp(shifted)));
    store(eps * (1 - exp(log_p)) - log_p, {i}, loss);
  }
}
""")

Batch = tuple[Tensor, Tensor]


def own_loss(logits: Tensor, batch: Batch) -> Tensor:
    return kernels.poly_loss(logits, batch[1], eps=0.5).mean()


def plain_loss(logits: Tensor, batch: Batch) -> Tensor:
    log_p = logits.log_softmax(-1).gather(-1, batch[1][:, None])
    return (0.5 * (1 - log_p.exp()) - log_p).mean()


def top_eigenvalue(
    model: nn.Module, batches: list[Batch], loss: Callable[[Tensor, Batch], Tensor]
) -> float:
    """By power iteration."""
    matrix = GGNOperator(model, batches, lambda model, batch: model(batch[0]), loss)
    v = torch.ones(matrix.size, device=matrix.device)
    for _ in range(50):
        v = matrix @ (v / v.norm())
    return float(v.norm())


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 100)).to(device)
    batches = [(torch.randn(128, 32, device=device), torch.randint(100, [128], device=device))]
    for name, loss in (("pto's kernel", own_loss), ("plain PyTorch", plain_loss)):
        print(f"Top eigenvalue with {name}: {top_eigenvalue(model, batches, loss):.6f}")


if __name__ == "__main__":
    main()
