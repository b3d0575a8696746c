"""Inputs that fused kernels have often got wrong, with results worked out on paper."""

import pytest
import torch

import pto_tile
from support import assert_near, run_code


@pytest.fixture(autouse=True)
def on_device(device):
    with torch.device(device):
        yield


def loss_and_gradient(logits, labels, upstream=None, **options):
    loss = pto_tile.cross_entropy(logits.requires_grad_(), labels, **options)
    return loss.detach(), torch.autograd.grad(loss, logits, upstream)[0]


def test_every_label_ignored():
    logits, labels = torch.randn(2, 5), torch.tensor([-100, -100])
    assert pto_tile.cross_entropy(logits, labels, reduction="sum") == 0
    loss, gradient = loss_and_gradient(logits, labels)
    assert loss.isnan() and not gradient.any()


@pytest.mark.parametrize("label", [5, -4])
def test_a_label_out_of_range(label):
    with pytest.raises(ValueError, match=rf"label {label} .*\[0, 5\)"):
        pto_tile.cross_entropy(torch.zeros(2, 5), torch.tensor([0, label]))
        pto_tile.synchronize()


def test_the_loss_leaves_its_input_alone():
    x, labels = torch.randn(2, 4, requires_grad=True), torch.tensor([3, 0])
    (want,) = torch.autograd.grad(torch.nn.functional.cross_entropy(x.softmax(-1), labels), x)
    y = x.softmax(-1)
    loss = pto_tile.cross_entropy(y, labels)
    for _ in range(2):
        assert_near(torch.autograd.grad(loss, x, retain_graph=True)[0], want)
    assert torch.equal(y, x.softmax(-1))


def test_an_in_place_backward_tells_autograd():
    x, labels = torch.randn(2, 4, requires_grad=True), torch.tensor([3, 0])
    (want,) = torch.autograd.grad(torch.nn.functional.cross_entropy(x + 1, labels), x)
    y = x + 1
    pto_tile.cross_entropy(y, labels, inplace_backward=True).backward()
    assert_near(x.grad, want)
    assert_near(y, want)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        pto_tile.cross_entropy(x.softmax(-1), labels, inplace_backward=True).backward()


def test_each_row_has_its_own_upstream_gradient():
    upstream = torch.tensor([0.0, 3.0])
    _, gradient = loss_and_gradient(torch.zeros(2, 2), torch.arange(2), upstream, reduction="none")
    assert_near(gradient, torch.tensor([[0, 0], [1.5, -1.5]]))


@pytest.mark.parametrize(
    ("shape", "value", "dtype", "want"),
    [
        ((4, 3), 0, torch.float32, 1.098612),
        ((1, 3), -1e7, torch.float32, 1.098612),
        ((16384, 128), 0, torch.float16, 4.852030),
        ((3, 50257), 0, torch.bfloat16, 10.824905),
    ],
    ids=["no gradient", "large offset", "a sum past float16", "odd width"],
)
def test_the_loss_of_equal_logits(shape, value, dtype, want):
    misaligned = torch.full((1 + shape[0] * shape[1],), value, dtype=dtype)[1:].view(shape)
    loss = pto_tile.cross_entropy(misaligned, torch.zeros(shape[0], dtype=torch.int64))
    assert loss.dtype == torch.float32 and loss.item() == pytest.approx(want, rel=1e-5)


def test_masked_logits():
    logits, u = torch.full((1, 4096), -torch.inf), torch.zeros(1, 4096)
    logits[0, -2:], u[0, -2:] = 0, torch.tensor([1, 3])
    want = torch.zeros(1, 4096)
    want[0, -2:] = torch.tensor([-0.5, 0.5])
    assert_near(pto_tile.ce_hvp(logits, u, torch.tensor([4095])), want)
    assert pto_tile.softmax(logits[:, :3]).isnan().all()


def test_strided_and_broadcast_inputs():
    transposed = torch.tensor([[3.0, 6], [4, 8]]).T
    assert_near(pto_tile.rms_norm(transposed, eps=0), torch.tensor([[0.848528, 1.131371]] * 2))
    broadcast = torch.tensor(7.0).expand(3, 4)
    assert_near(pto_tile.softmax(broadcast), torch.full((3, 4), 0.25))
    with pytest.raises(ValueError, match="out is written, but its elements overlap"):
        pto_tile.softmax(broadcast, out=broadcast)


def test_empty_inputs():
    empty = torch.zeros(0, 8)
    assert pto_tile.softmax(empty).shape == (0, 8)
    assert pto_tile.ce_hvp(empty, empty, torch.arange(0)).shape == (0, 8)
    assert torch.equal(pto_tile.matmul(torch.ones(2, 0), torch.ones(0, 3)), torch.zeros(2, 3))
    q, none = torch.ones(1, 1, 2, 16), torch.ones(1, 1, 0, 16)
    assert torch.equal(pto_tile.attention(q, none, none), torch.zeros_like(q))


def test_a_weight_gradient_is_summed_in_float32():
    x = torch.ones(3, 8, dtype=torch.bfloat16)
    weight = x[0].clone().requires_grad_()
    upstream = x * torch.tensor([[512], [1], [-512]])
    pto_tile.rms_norm(x, weight, eps=0).backward(upstream)
    assert torch.equal(weight.grad, x[0])


@pytest.mark.parametrize(("value", "eps"), [(1000.1, 1e-5), (0.7, 1e-12)])
def test_the_layer_norm_of_a_constant_row(value, eps):
    x, weight = torch.full((2, 768), value), torch.ones(768, requires_grad=True)
    y = pto_tile.layer_norm(x, weight, eps=eps)
    assert not y.any() and not torch.autograd.grad(y.sum(), weight)[0].any()


def test_the_lower_tail_of_gelu():
    got = pto_tile.geglu(torch.tensor([-5.5, -6]), torch.ones(2))
    assert got.tolist() == pytest.approx([-1.04443e-7, -5.91953e-9], rel=1e-4, abs=0)


def test_tf32_is_opt_in():
    a = torch.full((16, 16), 1 + 2**-12)
    assert torch.equal(pto_tile.matmul(a, torch.eye(16)), a)


def test_the_caller_chooses_the_causal_mask():
    q, k = torch.zeros(1, 1, 2, 16), torch.zeros(1, 1, 5, 16)
    v = k + torch.arange(1, 6)[:, None]
    for causal, want in (("top_left", [[1], [1.5]]), ("bottom_right", [[2.5], [3]])):
        assert_near(pto_tile.attention(q, k, v, causal=causal), q + torch.tensor(want))
    with pytest.raises(TypeError, match="causal must be a string, not bool"):
        pto_tile.attention(q, k, v, causal=True)


def test_the_hvp_holds_no_temporary_as_large_as_the_logits(device):
    if device != "cpu":
        pytest.skip("it measures host memory")
    # PyTorch's profiler cannot see what pto allocates for itself, but the process's peak can.
    run_code(
        """
        import numpy, pto_tile
        def peak():
            return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        def growth(rows):
            logits, u, out = (numpy.full((rows, 50304), each, "float32") for each in (0, 1, 7))
            before = peak()
            pto_tile.ce_hvp(logits, u, numpy.zeros(rows, "int64"), out=out)
            return peak() - before, out
        growth(8)  # Compiles, and starts the threads.
        extra, out = growth(64)
        assert extra < out.nbytes / 2, extra
        assert abs(out).max() < 1e-6 / out.size
        """,
        OMP_NUM_THREADS="2",
    )


def test_a_product_with_silu_has_a_second_derivative():
    a, b = (torch.randn(3, 3, dtype=torch.float64, requires_grad=True) for _ in range(2))
    assert torch.autograd.gradgradcheck(lambda *ab: pto_tile.matmul(*ab, activation="silu"), (a, b))


def test_a_call_that_fails_after_writing_still_tells_autograd(device):
    if device != "cpu":
        pytest.skip("a GPU reports the failure later")
    q, out = torch.zeros(2, 1, 4, 16), torch.zeros(2, 1, 4, 16)
    with pytest.raises(ValueError, match="key_lengths: the length 9"):
        pto_tile.attention(q, q, q, key_lengths=torch.tensor([4, 9], dtype=torch.int32), out=out)
    assert out._version == 1
