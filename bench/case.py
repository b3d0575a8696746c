"""One kernel at one shape, type and layout: its random tensors, and its contests."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import torch
from harness import Bridge, Call, Contenders, Failures, Run, first_rows_mismatch, median_seconds
from scores import Score
from torch import Tensor

CHECKED_ROWS = 4
TYPE_NAMES = {
    torch.float32: "FP32",
    torch.float16: "FP16",
    torch.bfloat16: "BF16",
    torch.float8_e4m3fn: "FP8",
}

Formula = Callable[..., tuple[Tensor, ...]]
Judge = Callable[[str], str | None]
"""Runs the contender of that name, and says how its result is wrong, if it is."""


@dataclass
class Case:
    name: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    layout: str
    device: str
    bridge: Bridge
    peers: list[str]
    failures: Failures

    def __str__(self) -> str:
        return (
            f"{self.name} {'x'.join(map(str, self.shape))} {TYPE_NAMES[self.dtype]} {self.layout}"
        )

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=self.dtype, device=self.device)

    def input(self) -> Tensor:
        rows, width = self.shape
        if self.layout == "sliced":
            return self.random(rows, width + 3)[:, 1:-2]
        if self.layout == "stepped":
            return self.random(rows, 2 * width)[:, ::2]
        return (
            self.random(width, rows).T if self.layout == "transposed" else self.random(*self.shape)
        )

    def inputs(self, count: int) -> list[Tensor]:
        return [self.input() for _ in range(count)]

    def outputs(self, count: int) -> list[Tensor]:
        return [self.random(*self.shape) for _ in range(count)]

    def vectors(self, count: int) -> list[Tensor]:
        return [self.random(self.shape[-1]) for _ in range(count)]

    def pto(self, function: str, *arguments: Tensor | bool) -> Call:
        return self.bridge.bind(function, *arguments)

    def with_compiled(self, formula: Formula) -> dict[str, Formula]:
        torch.compiler.reset()
        forms = {"eager": formula, "compile": torch.compile(formula, dynamic=False, fullgraph=True)}
        return {name: form for name, form in forms.items() if name in self.peers}

    def triton(self, module: str, function: str, *arguments: Tensor) -> Contenders:
        if self.device != "cuda" or "triton" not in self.peers:
            return {}
        return {"triton": partial(getattr(importlib.import_module(module), function), *arguments)}

    def is_right(self, peer: str, judge: Judge) -> bool:
        with self.failures.caught(f"{peer} for {self}"):
            if complaint := judge(peer):
                print(f"Leaving out {peer} below, which is {complaint}")
            return not complaint
        return False

    def contest(self, kernel: str, work: int, contenders: Mapping[str, Run], judge: Judge) -> Score:
        """Checks each contender, and times those that are right. A wrong pto ends the contest."""
        if complaint := judge("pto"):
            raise RuntimeError(f"pto is {complaint}")
        entrants = {
            name: run
            for name, run in contenders.items()
            if name in ["pto", "floor"] or (name in self.peers and self.is_right(name, judge))
        }
        seconds = median_seconds(entrants, self.device)
        return Score(kernel, self.shape, TYPE_NAMES[self.dtype], self.layout, work, seconds)

    def score(self, kernel: str, work: int, contenders: Contenders, expected: Tensor) -> Score:
        return self.contest(
            kernel, work, contenders, lambda name: first_rows_mismatch(contenders[name], expected)
        )

    def bytes_of(self, matrices: int) -> int:
        return matrices * self.shape[0] * self.shape[1] * int(self.dtype.itemsize)

    def compare(
        self,
        formula: Formula,
        inputs: list[Tensor],
        upstream: list[Tensor],
        forward: tuple[int, Contenders],
        backward: tuple[int, Contenders],
        expected: tuple[Tensor, Tensor] | None = None,
    ) -> Iterator[Score]:
        """Both directions of a layer, each given with the number of matrices that it moves.

        A peer's backward pass is what autograd runs, from what its own forward pass saved.
        """
        output, gradient = expected or (
            evaluated(formula, first_rows(inputs))(),
            differentiated(formula, first_rows(inputs), first_rows(upstream))(),
        )
        peers = self.with_compiled(formula)
        moved, contenders = forward
        contenders |= {name: evaluated(peer, inputs) for name, peer in peers.items()}
        yield self.score(self.name, self.bytes_of(moved), contenders, output)
        # The backward kernel may take an output that the floor has overwritten.
        contenders["pto"]()
        moved, contenders = backward
        contenders |= {name: differentiated(peer, inputs, upstream) for name, peer in peers.items()}
        yield self.score(f"{self.name}_backward", self.bytes_of(moved), contenders, gradient)


def first_rows(tensors: list[Tensor]) -> list[Tensor]:
    return [(tensor[:CHECKED_ROWS] if tensor.dim() > 1 else tensor).double() for tensor in tensors]


def evaluated(function: Formula, at: list[Tensor]) -> Call:
    return lambda: function(*at)[0]


def differentiated(function: Formula, at: list[Tensor], given: list[Tensor]) -> Call:
    leaves = [tensor.detach().requires_grad_() for tensor in at]
    outputs = function(*leaves)
    return lambda: torch.autograd.grad(outputs, leaves, given, retain_graph=True)[0]
