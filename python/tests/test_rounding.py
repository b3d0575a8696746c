"""Derivatives that are formulas in PyTorch round once, and numbers that do not fit are refused."""

import math
from decimal import Decimal

import pytest
import torch
from torch.autograd import grad

import pto_tile
from support import assert_near, loss_inputs


@pytest.fixture(autouse=True)
def on_device(device):
    with torch.device(device):
        yield


def half(values, dtype=torch.float16):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def signs(like):
    return (torch.arange(like.shape[-1]) % 2 * 2 - 1).to(like.dtype).expand_as(like)


def test_a_second_derivative_is_scaled_before_it_is_rounded():
    x = torch.zeros(1024, 32768, dtype=torch.float16, requires_grad=True)
    loss = 1024 * pto_tile.cross_entropy(x, torch.zeros(1024, dtype=torch.int64))
    (slope,) = grad(loss, x, create_graph=True)
    assert torch.equal(grad(slope, x, signs(x))[0], signs(x) * 2**-15)


def test_the_derivative_by_the_loss_scale_is_summed_before_it_is_rounded():
    x = torch.zeros(1024, 1000, dtype=torch.float16, requires_grad=True)
    scale, vector = torch.tensor(1.0, requires_grad=True), torch.full_like(x, 2**-8)
    vector[:, 0] = 0
    loss = scale * pto_tile.cross_entropy(x, torch.zeros(1024, dtype=torch.int64))
    (slope,) = grad(loss, x, create_graph=True)
    assert grad(slope, scale, vector)[0].item() == pytest.approx(0.999 * 2**-8, rel=1e-5)


def test_the_gradient_of_the_hvp_may_pass_through_large_products():
    x, u, labels = half([[0, -6]]), half([[0, 1000]]), torch.tensor([0])
    (got,) = grad(pto_tile.ce_hvp(x, u, labels), x, u)
    x, u = x.double(), u.double()
    assert_near(got, grad(pto_tile.ce_hvp(x, u, labels, backend="eager"), x, u)[0], 1e-3)


@pytest.mark.parametrize("inplace", [False, True])
def test_target_probabilities_scale_the_hvp_before_it_is_rounded(inplace):
    x = torch.zeros(4, 1024, dtype=torch.float16)
    loss, u = pto_tile.cross_entropy_loss_of_output(inplace=inplace), signs(x) * 2**-14
    got = loss.hvp(x, (None, torch.full_like(x, 128)), u)
    assert torch.equal(got, signs(x) * 2**-9) and (got is u) == inplace


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 1)], ids=str)
@pytest.mark.parametrize("order", [1, -1], ids=["right", "left"])
def test_a_shared_factor_is_summed_over_the_batch_before_it_is_rounded(dtype, shape, order):
    shared = torch.ones(shape, dtype=dtype, requires_grad=True)
    batch = half([[[4096], [1]], [[-4096], [0]]], dtype)
    product = pto_tile.matmul(*[batch if order == 1 else batch.mT, shared][::order])
    assert grad(product, shared, torch.ones_like(product))[0].item() == 1


def exact_slope(activation, x):
    if activation == "relu":
        return float(x > 0)
    if activation == "gelu":
        return math.erfc(-x / math.sqrt(2)) / 2 + x * math.exp(-x * x / 2) / math.sqrt(math.tau)
    z, rate = x, 1
    if activation == "gelu_tanh":
        z, rate = (
            math.sqrt(8 / math.pi) * each for each in (x + 0.044715 * x**3, 1 + 0.134145 * x**2)
        )
    return (1 + x * rate / (1 + math.exp(z))) / (1 + math.exp(-z))


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("activation", "a", "b", "upstream", "slope"),
    [
        ("relu", 2**-14, 2**-14, 2**14, 1),
        ("gelu", 512, 512, 1, 1),
        ("silu", 512, -512, 1, 0),
        ("gelu", -(2**-12) * 5, 2**12, 2**-10, exact_slope("gelu", -5)),
        ("silu", -(2**-8), 2**12, 2**-4, exact_slope("silu", -16)),
    ],
)
def test_an_activation_is_differentiated_before_any_rounding(
    activation, a, b, upstream, slope, create_graph
):
    left = half([[a]])
    out = pto_tile.matmul(left, half([[b]]), activation=activation)
    (got,) = grad(out, left, torch.full_like(out, upstream), create_graph=create_graph)
    assert got.item() == pytest.approx(upstream * slope * b, rel=3e-3)


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu"])
def test_an_activations_derivatives_keep_their_digits_in_both_tails(activation):
    def derivatives(points, dtype):
        x = torch.tensor(points, dtype=dtype, requires_grad=True)
        y = pto_tile.matmul(x[:, None], x.new_ones(1, 1), activation=activation)
        (slope,) = grad(y.sum(), x, create_graph=True)
        return slope.tolist(), grad(slope.sum(), x)[0].tolist()

    points, step = [-8, -6, -5.5, -0.25, 0.25, 5.5, 8], 1e-5
    slopes, curvatures = derivatives(points, torch.float32)
    assert slopes == pytest.approx([exact_slope(activation, x) for x in points], rel=1e-4, abs=0)
    above, below = ([exact_slope(activation, d - abs(x)) for x in points] for d in (step, -step))
    want = [(high - low) / (2 * step) for high, low in zip(above, below, strict=True)]
    assert curvatures == pytest.approx(want, rel=1e-4, abs=0)
    assert derivatives([-1e30, 1e30], torch.float32) == ([0, 1], [0, 0])
    if activation != "relu":
        at_zero = 0.5 if activation == "silu" else math.sqrt(2 / math.pi)
        assert derivatives([0], torch.float64) == ([0.5], [pytest.approx(at_zero)])


@pytest.mark.parametrize("path", ["direct", "autograd", "eager"])
@pytest.mark.parametrize("number", [2**63, 2**64 - 100, -(2**63) - 1])
def test_an_integer_that_does_not_fit_is_refused(path, number):
    logits, u, labels = loss_inputs((3, 4), torch.empty(0).device)
    options = {"ignore_index": number, "backend": "eager" if path == "eager" else "auto"}
    with pytest.raises(ValueError, match=f"ignore_index is {number}, which does not fit int64"):
        pto_tile.ce_hvp(logits.requires_grad_(path == "autograd"), u, labels, **options)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_float_that_does_not_fit_is_refused(requires_grad):
    x = torch.ones(1, 1, 1, 16, requires_grad=requires_grad)
    pages, one = torch.zeros(1, 1, dtype=torch.int32), torch.ones(1, dtype=torch.int32)
    for name, call in [
        ("eps", lambda n: pto_tile.rms_norm(x, eps=n)),
        ("eps", lambda n: pto_tile.layer_norm(x.half(), eps=n)),
        ("z_loss", lambda n: pto_tile.cross_entropy(x[0], pages, z_loss=n)),
        ("scale", lambda n: pto_tile.attention(x, x, x, scale=-n)),
        ("scale", lambda n: pto_tile.paged_attention(x[0], x, x, pages, one, scale=n)),
    ]:
        with pytest.raises(ValueError, match=rf"{name} is -?1e\+39, which does not fit float32"):
            call(1e39)
        for number in (10**400, Decimal("1e400")):
            with pytest.raises(ValueError, match=f"{name} is .*, which does not fit float"):
                call(number)
    assert pto_tile.rms_norm(x.double(), eps=1e40).max().item() == pytest.approx(
        1e-20, rel=1e-9, abs=0
    )
    assert pto_tile.rms_norm(x.half(), eps=2**20 - 1).max() == 2**-10
    assert not pto_tile.rms_norm(x, eps=math.inf).any()
