"""The contests of examples/gallery: which there are, at what shapes, and how one is run."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import gallery_elementwise as elementwise
import gallery_movement as movement
import gallery_recurrences as recurrences
import gallery_rows as rows
import gallery_selection as selection
import gallery_totals as totals
import torch
from case import Case
from gallery_task import Checker, Computation, Task
from harness import BF16, FP32, Run
from scores import Score
from torch import Tensor


class Exhibit(NamedTuple):
    task: Callable[[Case], Task]
    dtypes: list[torch.dtype]
    on_gpu: tuple[int, ...]
    on_cpu: tuple[int, ...]

    def shape_on(self, device: str) -> tuple[int, ...]:
        return self.on_gpu if device == "cuda" else self.on_cpu


LOGITS = (256, 128256), (32, 128256)
ACTIVATIONS = (16384, 4096), (4096, 4096)
EXHIBITS = {
    **{f"top_{k}": Exhibit(partial(selection.top_k, k), [FP32], *LOGITS) for k in [1, 8, 50, 1024]},
    "top_p": Exhibit(selection.top_p, [FP32], (256, 128256), (8, 128256)),
    "sort_rows": Exhibit(selection.sort_rows, [FP32], (4096, 4096), (256, 4096)),
    "route": Exhibit(selection.route, [FP32], (262144, 128), (16384, 128)),
    "middle_argmax": Exhibit(selection.middle_argmax, [FP32], (64, 1024, 2048), (8, 1024, 2048)),
    "cumsum": Exhibit(recurrences.cumsum, [FP32], (4096, 32768), (512, 32768)),
    "row_recurrence": Exhibit(recurrences.along_rows, [FP32], (4096, 8192), (512, 8192)),
    "time_recurrence": Exhibit(recurrences.along_time, [FP32], (8, 4096, 2048), (2, 1024, 2048)),
    "selective_scan": Exhibit(recurrences.selective_scan, [FP32], (8, 1024, 2048), (2, 256, 512)),
    "sum_of_squares": Exhibit(totals.sum_of_squares, [BF16], *ACTIVATIONS),
    "bias_gradient": Exhibit(totals.bias_gradient, [BF16], *ACTIVATIONS),
    "distillation_loss": Exhibit(totals.distillation_loss, [BF16], (4096, 32000), (256, 32000)),
    "rms_norm_backward": Exhibit(totals.rms_norm_backward, [BF16], *ACTIVATIONS),
    "embedding_gradient": Exhibit(
        totals.embedding_gradient, [FP32], (16384, 4096, 32000), (2048, 4096, 4000)
    ),
    "transpose": Exhibit(movement.transpose, [BF16], (8192, 8192), (4096, 4096)),
    "stencil_1d": Exhibit(movement.stencil_1d, [FP32, BF16], (2**26,), (2**24,)),
    "stencil_2d": Exhibit(movement.stencil_2d, [FP32], (8192, 8192), (4096, 4096)),
    "embedding": Exhibit(movement.embedding, [BF16], (16384, 4096, 32000), (4096, 4096, 8000)),
    "jagged_softmax": Exhibit(rows.jagged_softmax, [FP32], (65536, 2048), (8192, 2048)),
    "qk_norm_rope": Exhibit(rows.qk_norm_rope, [BF16], (16384, 32, 128), (4096, 32, 128)),
    "quantise": Exhibit(rows.quantise, [BF16], *ACTIVATIONS),
    "chunked_rms_norm": Exhibit(rows.chunked_rms_norm, [BF16], *ACTIVATIONS),
    "dropout": Exhibit(elementwise.dropout, [BF16], *ACTIVATIONS),
    "adamw": Exhibit(elementwise.adamw, [FP32], (2**26,), (2**23,)),
}


def floor(read: int, written: int, device: str) -> Run:
    """The sum, addition or copy whose mix is nearest, over as many bytes in all."""

    def buffers(count: int) -> list[Tensor]:
        length = (read + written) // count // FP32.itemsize
        return [torch.randn(length, device=device) for _ in range(count)]

    if read > 8 * written:
        return partial(torch.sum, *buffers(1))
    if read > 1.5 * written:
        a, b, out = buffers(3)
        return partial(torch.add, a, b, out=out)
    return partial(Tensor.copy_, *buffers(2))


def contest(family: str, make_task: Callable[[Case], Task], case: Case) -> Iterator[Score]:
    torch.manual_seed(0)
    task = make_task(case)
    checker, arguments = Checker(task), [*task.inputs, *task.outputs]

    def with_results(run: Run) -> Computation:
        return lambda: (run(), task.results)[1]

    forms = case.with_compiled(task.formula) | ({"eager": task.eager} if task.eager else {})
    computations: dict[str, Computation] = {
        "pto": with_results(case.bridge.bind_kernel(f"{family}_{task.kernel}", *arguments)),
        **{name: partial(form, *task.inputs) for name, form in forms.items()},
    }
    if task.library:
        computations["library"] = with_results(task.library)
    if task.triton and case.device == "cuda" and "triton" in case.peers:
        topic, function = task.triton.split(".")
        with case.failures.caught(f"triton for {case}"):
            launch = getattr(importlib.import_module(f"triton_gallery_{topic}"), function)
            computations["triton"] = with_results(partial(launch, *arguments))
    read, written = task.bytes_moved()
    contenders = {"floor": floor(read, written, case.device), **computations}
    yield case.contest(
        case.name, read + written, contenders, lambda name: checker.complaint(computations[name])
    )
