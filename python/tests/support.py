"""What several test files share."""

import os
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

import pytest
import torch
from torch import Tensor

MODEL = "distilbert/distilgpt2"
EXAMPLES = Path(__file__).parents[1] / "examples"

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


def run(
    *arguments: object, cwd: Path | None = None, **environment: str
) -> subprocess.CompletedProcess[str]:
    """Runs a new Python, which must succeed."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=900, cwd=cwd, env=os.environ | environment
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def run_code(code: str, **environment: str) -> subprocess.CompletedProcess[str]:
    return run("-c", textwrap.dedent(code), **environment)


def assert_exits_during(call: str, setup: str, **environment: str) -> None:
    """A Python exits cleanly while a daemon thread repeats `call`."""
    code = f"""
        import sys, threading, time
        has_returned = threading.Event()
        def repeat():
            while True:
                {call}
                has_returned.set()
        class Lingering:
            # Lets the thread ask for the GIL once the exit is under way.
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        sys.modules["lingering"] = Lingering()
        threading.Thread(target=repeat, daemon=True).start()
        assert has_returned.wait(120)
    """
    assert not run_code(textwrap.dedent(setup) + textwrap.dedent(code), **environment).stderr


def loss_inputs(
    shape: tuple[int, ...], device: str = "cpu", dtype: torch.dtype = torch.float32
) -> tuple[Tensor, Tensor, Tensor]:
    """Logits, a tangent, and labels of which every third is ignored."""
    logits, u = (torch.randn(shape).mul(scale).to(device, dtype) for scale in (3, 1))
    labels = torch.randint(shape[-1], shape[:-1])
    labels.view(-1)[2::3] = -100
    return logits, u, labels.to(device)


def torch_loss(logits: Tensor, labels: Tensor, shift: bool = False, **options: object) -> Tensor:
    if shift:
        logits, labels = logits[..., :-1, :], labels[..., 1:]
    return torch.nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten(), **options)


def autograd_hvp(logits: Tensor, u: Tensor, labels: Tensor, shift: bool = False) -> Tensor:
    """By differentiating PyTorch's loss twice, in float64."""
    return torch.autograd.functional.vhp(
        lambda x: torch_loss(x, labels.long(), shift), logits.double(), u.double()
    )[1]


def assert_near(got: Tensor, want: Tensor, tolerance: float = 1e-5) -> None:
    """Every element is within `tolerance` of the largest wanted, however small that is."""
    bound = tolerance * float(want.detach().abs().max()) if want.numel() else 0
    torch.testing.assert_close(got.double(), want.double(), rtol=0, atol=bound)


def assert_within(got: Tensor, want: Tensor, tolerance: float) -> None:
    """Relative, in norm."""
    assert (got - want).norm() < tolerance * want.norm()


def assert_all_near(got: Sequence[Tensor], want: Sequence[Tensor]) -> None:
    for mine, theirs in zip(got, want, strict=True):
        assert_near(mine, theirs)
