"""What a kernel of the examples is given and must compute, and how a result is checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from case import Case, Formula
from harness import FP32, Argument, Run, mismatch
from torch import Tensor

Computation = Callable[[], Sequence[Tensor]]

SAMPLED_ROWS = 16


@dataclass
class Task:
    kernel: str
    """Its name in its family's bridge_<family>.cpp, which takes the inputs and then the outputs."""
    formula: Formula
    """Takes the inputs and returns the results. In FP64 it says what they should be."""
    inputs: list[Argument]
    outputs: list[Tensor] = field(default_factory=list)
    updated: list[Tensor] = field(default_factory=list)
    """The inputs that change in place, which are then the results."""
    eager: Formula | None = None
    """A faster way without a compiler, where PyTorch has one."""
    triton: str | None = None
    """As `topic.function` of triton_gallery_<topic>.py. It takes the kernel's arguments."""
    traffic: tuple[int, int] | None = None
    """The bytes read and written, where that is not each tensor once."""
    expected: Callable[[Sequence[Tensor]], Sequence[Tensor]] | None = None
    """For random results: what they should be, given the choices that they show."""
    library: Run | None = None
    """The library's own kernel for the job, which writes the same outputs."""
    checks_a_sample: bool = False
    """Whether to check only some rows. Each row of a result must follow from that of each input."""

    @property
    def results(self) -> list[Tensor]:
        return self.outputs + self.updated

    def bytes_moved(self) -> tuple[int, int]:
        read = sum(given.nbytes for given in self.inputs if isinstance(given, Tensor))
        return self.traffic or (read, sum(result.nbytes for result in self.results))


def widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, FP32))


def empty(case: Case, *shape: int, dtype: torch.dtype = FP32) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=case.device)


def in_fp64(argument: Argument) -> Argument:
    if isinstance(argument, Tensor) and argument.is_floating_point():
        return argument.double()
    return argument


class Checker:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.before = [tensor.clone() for tensor in task.updated]
        inputs = (self.checked_part(x) if isinstance(x, Tensor) else x for x in task.inputs)
        self.exact = () if task.expected else task.formula(*map(in_fp64, inputs))

    def checked_part(self, tensor: Tensor) -> Tensor:
        if not self.task.checks_a_sample:
            return tensor
        return tensor[torch.linspace(0, len(tensor) - 1, SAMPLED_ROWS).long()]

    def complaint(self, compute: Computation) -> str | None:
        # A first call may tune, and so update many times.
        compute()
        for tensor, before in zip(self.task.updated, self.before, strict=True):
            tensor.copy_(before)
        # Contenders share the outputs, and one that wrote nothing must not pass.
        for output in self.task.outputs:
            output.fill_(torch.nan if output.is_floating_point() else -1)
        results = [self.checked_part(result) for result in compute()]
        exact = self.task.expected(results) if self.task.expected else self.exact
        complaints = (mismatch(got, want) for got, want in zip(results, exact, strict=True))
        return next(filter(None, complaints), None)
