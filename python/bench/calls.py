"""Times whole calls from Python: the loss callable's `.hvp`, and calls on tiny tensors.

Every contender allocates its result, as it would for a user, and they take turns. Those of
hessian-eigenthings are included where it is installed.
"""

import argparse
import functools
import importlib.util
import statistics
import time
from collections.abc import Callable

import torch

import pto_tile

Contenders = dict[str, Callable[[], torch.Tensor]]

ROUNDS = 11
SHAPES = {"cuda": (64, 256, 50304), "cpu": (4, 256, 50304)}


def median_seconds(contenders: Contenders, device: str, calls: int) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + ROUNDS):
        for name, call in contenders.items():
            start = time.perf_counter()
            for _ in range(calls):
                call()
            if device == "cuda":
                torch.cuda.synchronize()
            samples[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def peak_memory(call: Callable[[], torch.Tensor], device: str) -> str:
    """Of all that PyTorch holds on the GPU, the inputs included."""
    if device != "cuda":
        return ""
    torch.cuda.reset_peak_memory_stats()
    call()
    return f"  peak {torch.cuda.max_memory_allocated() / 1e9:5.1f} GB"


def compare_hvp(device: str) -> None:
    shape = SHAPES[device]
    logits, u = (torch.randn(shape, device=device) for _ in range(2))
    batch = {"labels": torch.randint(shape[-1], shape[:-1], device=device)}
    losses = {
        "pto": pto_tile.hf_lm_loss_of_output(),
        "eager": pto_tile.hf_lm_loss_of_output("eager"),
    }
    if importlib.util.find_spec("hessian_eigenthings"):
        from hessian_eigenthings import hf_lm_loss_of_output

        for fused in ("triton", "eager") if device == "cuda" else ("compile", "eager"):
            losses[f"eigenthings {fused}"] = hf_lm_loss_of_output(fused=fused)
    else:
        print("hessian-eigenthings is not installed, and is left out")

    contenders: Contenders = {
        name: functools.partial(loss.hvp, logits, batch, u) for name, loss in losses.items()
    }
    first = {"labels": batch["labels"][:1]}
    expected = losses["eager"].hvp(logits[:1].double(), first, u[:1].double()) / shape[0]
    for name, call in contenders.items():
        if not (error := (call()[:1] - expected).norm() / expected.norm()) < 1e-4:
            raise RuntimeError(f"{name} is wrong by {error:.1e} in norm")
    del expected
    contenders["floor"] = lambda: torch.add(logits, u)

    peaks = {name: peak_memory(call, device) for name, call in contenders.items()}
    seconds = median_seconds(contenders, device, calls=4 if device == "cuda" else 1)
    print(f".hvp on {list(shape)} float32; each median time, and that over pto's:")
    for name, taken in seconds.items():
        print(f"  {name:<20} {1e3 * taken:8.2f} ms  {taken / seconds['pto']:5.2f}{peaks[name]}")
    if device == "cuda":
        # This spoils the tangent, so it comes last.
        in_place = pto_tile.hf_lm_loss_of_output(inplace=True)
        print(
            f"  {'pto in place':<39}{peak_memory(lambda: in_place.hvp(logits, batch, u), device)}"
        )


def compare_tiny_calls(device: str) -> None:
    x, u = (torch.randn(2, 4, 8, device=device) for _ in range(2))
    labels, weight = torch.randint(8, (2, 4), device=device), torch.randn(8, device=device)
    loss, batch = pto_tile.hf_lm_loss_of_output(), {"labels": labels}
    contenders: Contenders = {
        "torch.add": lambda: torch.add(x, u),
        "ce_hvp": lambda: pto_tile.ce_hvp(x, u, labels),
        ".hvp": lambda: loss.hvp(x, batch, u),
        "softmax": lambda: pto_tile.softmax(x),
        "rms_norm": lambda: pto_tile.rms_norm(x, weight),
        "swiglu": lambda: pto_tile.swiglu(x, u),
    }
    seconds = median_seconds(contenders, device, calls=2000)
    print(f"A call on {list(x.shape)}; each median time, and that over torch.add's:")
    for name, taken in seconds.items():
        print(f"  {name:<20} {1e6 * taken:8.2f} us  {taken / seconds['torch.add']:5.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default)
    parser.add_argument("--only", choices=["hvp", "tiny"])
    options = parser.parse_args()
    is_gpu = options.device == "cuda"
    hardware = torch.cuda.get_device_name() if is_gpu else f"{torch.get_num_threads()} threads"
    print(f"PyTorch {torch.__version__}, {hardware}")
    if options.only != "hvp":
        compare_tiny_calls(options.device)
    if options.only != "tiny":
        compare_hvp(options.device)


if __name__ == "__main__":
    main()
