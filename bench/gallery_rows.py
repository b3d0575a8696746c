"""The tasks of examples/gallery/rows.hpp."""

import torch
from case import Case
from gallery_task import Task, empty, widened
from layers import EPSILON
from torch import Tensor
from torch.nn import functional


def jagged_softmax(case: Case) -> Task:
    """The shape is the number of segments, and the most elements that one has."""

    def formula(x: Tensor, offsets: Tensor) -> tuple[Tensor]:
        def spread(values: Tensor, reduction: str) -> Tensor:
            return torch.segment_reduce(values, reduction, offsets=offsets, unsafe=True)[owners]

        e = (x - spread(x, "max")).exp()
        return (e / spread(e, "sum"),)

    segments, longest = case.shape
    lengths = torch.randint(1, longest + 1, (segments,), device=case.device)
    # PyTorch is given each element's segment for nothing.
    owners = torch.repeat_interleave(lengths).int()
    inputs = [case.random(len(owners)), functional.pad(lengths.cumsum(0), (1, 0))]
    outputs = [empty(case, len(owners))]
    return Task("jagged_softmax", formula, inputs, outputs, triton="rows.jagged_softmax")


def qk_norm_rope(case: Case) -> Task:
    def formula(x: Tensor, weight: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor]:
        a, b = functional.rms_norm(x, weight.shape, weight, EPSILON).chunk(2, -1)
        c, s = cos[:, None], sin[:, None]
        return (torch.cat([(a * c - b * s).to(x.dtype), (b * c + a * s).to(x.dtype)], -1),)

    angles = torch.randn(case.shape[0], case.shape[2] // 2, device=case.device)
    inputs = [case.random(*case.shape), *case.vectors(1), angles.cos(), angles.sin()]
    return Task("qk_norm_rope", formula, inputs, case.outputs(1), triton="rows.qk_norm_rope")


def quantise(case: Case) -> Task:
    def formula(x: Tensor) -> tuple[Tensor, Tensor]:
        scales = widened(x.abs().amax(-1)).clamp(min=EPSILON) / 127
        return (x / scales[:, None]).round().to(torch.int8), scales

    outputs = [empty(case, *case.shape, dtype=torch.int8), empty(case, case.shape[0])]
    return Task("quantise", formula, [case.input()], outputs, triton="rows.quantise")


def chunked_rms_norm(case: Case) -> Task:
    return Task(
        "chunked_rms_norm",
        lambda x, weight: (functional.rms_norm(x, weight.shape, weight, EPSILON),),
        [case.input(), *case.vectors(1)],
        case.outputs(1),
        triton="rows.chunked_rms_norm",
    )
