"""Streams, graphs, threads and faults on a GPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import pto_tile
from cases import CASES, with_gradients
from support import assert_near, loss_inputs, needs_gpu, run_code, torch_loss

pytestmark = needs_gpu


def test_runs_on_the_current_stream():
    x, y = torch.zeros(4, 8, device="cuda"), torch.randn(4, 8, device="cuda")
    pto_tile.softmax(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        got = pto_tile.softmax(x.copy_(y))
    torch.cuda.synchronize()
    assert_near(got, y.softmax(-1))


def capture(work):
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        return graph, work()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_graph_replays_forward_and_backward(case):
    inputs = case.leaves("cuda")
    graph, got = capture(lambda: [each.detach() for each in with_gradients(case.ours, inputs)])
    for each in inputs:
        each.detach().normal_()
    graph.replay()
    want = with_gradients(
        case.theirs, [each.detach().double().requires_grad_(case.has_gradient) for each in inputs]
    )
    for mine, theirs in zip(got, want, strict=True):
        assert_near(mine, theirs)


@pytest.mark.parametrize("rows", [4, 400])
def test_a_graph_counts_its_labels_again(rows):
    logits, u, labels = loss_inputs((rows, 8), "cuda")
    graph, (loss, product) = capture(
        lambda: (pto_tile.cross_entropy(logits, labels), pto_tile.ce_hvp(logits, u, labels))
    )
    logits.normal_()
    labels[:2] = -100
    graph.replay()
    assert_near(loss, torch_loss(logits, labels))
    assert_near(product, pto_tile.ce_hvp(logits, u, labels, backend="eager"))


needs_its_allocator = pytest.mark.skipif(
    not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"), reason="PyTorch lends no allocator"
)


def call_with_workspace():
    """A call whose int32 labels are widened into 64 MiB of workspace, and its output."""
    logits = torch.zeros(2**23, 2, device="cuda")
    u, out = logits + torch.tensor([1, -1], device="cuda"), torch.zeros_like(logits)
    labels = torch.zeros(2**23, dtype=torch.int32, device="cuda")
    return lambda: pto_tile.ce_hvp(logits, u, labels, out=out), out


@needs_its_allocator
def test_a_workspace_comes_from_pytorchs_allocator_and_goes_back():
    call, out = call_with_workspace()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    assert torch.cuda.max_memory_allocated() - before >= 2**26
    assert torch.cuda.memory_allocated() == before
    assert (out.abs() == 2**-24).all()


def test_a_graph_keeps_its_workspace():
    call, out = call_with_workspace()
    graph, _ = capture(call)
    torch.cuda.empty_cache()
    others = [torch.full((2**23,), 7, device="cuda") for _ in range(4)]
    out.zero_()
    graph.replay()
    assert (out.abs() == 2**-24).all() and all((each == 7).all() for each in others)


@needs_its_allocator
def test_no_memory_for_a_workspace_is_a_clear_error():
    call, out = call_with_workspace()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    # The pool keeps its gaps by stream, and no other test uses one of high priority.
    with torch.cuda.stream(torch.cuda.Stream(priority=-1)):
        torch.cuda.set_per_process_memory_fraction(1e-6)
        try:
            with pytest.raises(
                pto_tile.Error, match=r"67108864 bytes of workspace: .*out of memory"
            ):
                call()
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
    call()
    assert (out.abs() == 2**-24).all()


def test_runs_from_a_new_thread():
    x = torch.randn(4, 8, device="cuda")
    out = pto_tile.softmax(x).zero_()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pto_tile.softmax, x, out=out).result()
    assert_near(out, x.softmax(-1))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
def test_runs_on_the_tensors_gpu():
    x = torch.randn(4, 8, device="cuda:1")
    assert_near(pto_tile.softmax(x), x.softmax(-1))
    assert torch.cuda.current_device() == 0


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
def test_a_capsule_is_exported_from_the_tensors_gpu():
    x = torch.zeros(4, device="cuda:1")
    assert torch.from_dlpack(pto_tile._arrays.export(x, 0)).device == x.device


def test_the_next_call_reports_a_fault():
    logits, u, labels = loss_inputs((2, 5), "cuda")
    pto_tile.ce_hvp(logits, u, torch.full_like(labels, 5))
    torch.cuda.synchronize()
    with pytest.raises(pto_tile.Error, match=r"label 5 .* in an earlier call on cuda:0"):
        pto_tile.softmax(logits)
    assert_near(pto_tile.softmax(logits), logits.softmax(-1))


def test_a_child_may_be_the_first_to_use_cuda_and_a_last_fault_is_reported():
    result = run_code("""
        import os, torch, pto_tile
        pto_tile.softmax(torch.zeros(4))
        if os.fork():
            os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
        x = torch.zeros(1, 4, device="cuda")
        assert pto_tile.softmax(x).tolist() == [[0.25] * 4]
        pto_tile.ce_hvp(x, x, torch.tensor([9], device="cuda")).cpu()
    """)
    assert "label 9" in result.stderr
