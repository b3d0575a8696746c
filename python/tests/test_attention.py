"""Attention's options and derivatives, beside the unfused formula."""

import importlib
import math

import numpy as np
import pytest
import torch
from torch.func import grad, jvp, vjp

import pto_tile
from support import assert_all_near
from transforms import FUSED, OTHERS, checkpointed, compiled, forward, name_of, nested, reverse

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")

SHAPES = [(2, 4, 9, 8), (2, 2, 11, 8), (2, 2, 11, 8), (4, 1, 11)]


def unfused(q, k, v, bias=None, *, is_seen=None, softcap=None, kept=1):
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    if bias is not None:
        scores = scores + bias
    if is_seen is not None:
        scores = scores.where(is_seen, -math.inf)
    if scores.dtype != torch.float64:
        return (scores.softmax(-1) * kept) @ v
    # Reverse mode cannot follow the tangent of PyTorch's softmax.
    return (scores.exp() / scores.exp().sum(-1, keepdim=True) * kept) @ v


def with_every_option(device):
    """pto's attention, and the same thing unfused."""
    past = torch.arange(11, device=device) - torch.arange(9, device=device)[:, None] - 2
    mask = (past == 0) | (torch.rand(2, 1, 9, 11, device=device) < 0.8)
    one_hot = torch.eye(11, device=device).expand(2, 1, 11, 11)
    dropping = {"dropout": 0.25, "seed": 7}
    shown = pto_tile.attention(one_hot.new_zeros(2, 4, 9, 11), one_hot, one_hot, **dropping)
    options = {"causal": "bottom_right", "window": (5, -1), "softcap": 2.0, "mask": mask}
    is_seen = mask & (past <= 0) & (past >= -5)
    return (
        lambda q, k, v, bias: pto_tile.attention(q, k, v, bias=bias, **options, **dropping),
        lambda *x: unfused(*x, is_seen=is_seen, softcap=2, kept=(shown > 0).double() / 0.75),
    )


@pytest.mark.parametrize("transforms", FUSED + OTHERS, ids=name_of)
def test_every_option_at_every_order(device, transforms):
    ours, theirs = with_every_option(device)
    x = [torch.randn(s, dtype=torch.float64, device=device, requires_grad=True) for s in SHAPES]
    got, want = (nested(f, transforms)(*x) for f in (ours, theirs))
    torch.testing.assert_close(got, want, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("transforms", FUSED[:-1], ids=name_of)
def test_no_scores_are_stored_up_to_second_order(transforms):
    x = [torch.randn(1, 1, 600, 8, requires_grad=True) for _ in range(3)]
    with torch.profiler.profile(profile_memory=True) as profile:
        nested(pto_tile.attention, transforms)(*x)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 600 * 600


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_errors_are_at_most_twice_the_unfused_formulas(device, dtype):
    is_seen = torch.ones(200, 200, dtype=torch.bool, device=device).tril()
    q, k, v, upstream, *tangents = torch.randn(7, 1, 2, 200, 64, device=device).to(dtype)

    def orders(f, dtype):
        def value_and_gradients(*x):
            y, pull = vjp(f, *x)
            return y, *pull(upstream.to(dtype))

        at, along = (tuple(a.to(dtype) for a in x) for x in ((q, k, v), tangents))
        values, derivatives = jvp(value_and_gradients, at, along)
        return [each.double() for each in (*values, *derivatives)]

    def theirs(*x):
        return unfused(*x, is_seen=is_seen)

    ours = orders(lambda *x: pto_tile.attention(*x, causal="top_left"), dtype)
    exact, rounded = orders(theirs, torch.float64), orders(theirs, dtype)
    for got, peer, want in zip(ours, rounded, exact, strict=True):
        assert (got - want).norm() <= 2 * (peer - want).norm()


def test_only_some_inputs_may_move(device):
    q, k, v, bias = (torch.randn(shape, device=device) for shape in SHAPES)
    for ours, theirs, x in [
        (lambda v: pto_tile.attention(q, k, v), lambda v: unfused(q, k, v), v),
        (lambda b: pto_tile.attention(q, k, v, bias=b), lambda b: unfused(q, k, v, b), bias),
    ]:
        assert_all_near(forward(reverse(ours))(x), forward(reverse(theirs))(x))


def test_rows_that_see_nothing_have_zero_derivatives_at_third_order(device):
    lengths = torch.tensor([0, 4], dtype=torch.int32, device=device)
    x = [torch.randn(shape, device=device) for shape in SHAPES[:3]]
    found = nested(lambda *x: pto_tile.attention(*x, key_lengths=lengths), [reverse] * 3)(*x)
    assert all(each.isfinite().all() and not each[0].any() and each[1].any() for each in found)


def test_the_released_operator_differentiates_its_log_sum_exp(device):
    importlib.import_module("pto_tile.ops")
    q, k, v = (torch.randn(1, 2, 5, 16, device=device) for _ in range(3))

    def ours(q):
        return torch.ops.pto.attention(q, k, v, None, None, None, "none", None, "auto")[1].sum()

    assert_all_near([grad(ours)(q)], [grad(lambda q: (q @ k.mT / 4).logsumexp(-1).sum())(q)])


def test_a_drawn_seed_follows_pytorchs_generator(device):
    q = torch.randn(1, 2, 5, 16, device=device)
    found = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        found.append(pto_tile.attention(q, q, q, dropout=0.5))
    assert torch.equal(found[0], found[1])
    assert not torch.equal(found[0], found[2])
    assert not pto_tile.attention(*[np.ones((1, 1, 3, 8))] * 3, dropout=1).any()


def test_a_drawn_seed_suits_the_compiler_vmap_and_checkpoints(device):
    def dropping(q):
        return pto_tile.attention(q, q, q, dropout=0.5)

    q = torch.randn(1, 2, 5, 16, device=device, requires_grad=True)
    traced = compiled(dropping)
    assert not torch.equal(traced(q), traced(q))
    samples = q.expand(2, *q.shape)
    assert torch.equal(*torch.vmap(dropping, randomness="same")(samples))
    assert not torch.equal(*torch.vmap(dropping, randomness="different")(samples))
    gradients = []
    for function in (dropping, checkpointed(dropping)):
        torch.manual_seed(1)
        gradients += torch.autograd.grad(function(q).square().sum(), q)
    assert torch.equal(*gradients)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"window": 3}, TypeError, "window must be a pair"),
        ({"window": (-2, 0)}, ValueError, "window .* not -2"),
        ({"softcap": 0}, ValueError, "softcap must be"),
        ({"dropout": -0.1}, ValueError, "dropout must be from 0 to 1"),
        ({"mask": torch.ones(3, 3)}, TypeError, "mask"),
        ({"mask": torch.ones(2, 3, dtype=torch.bool)}, ValueError, r"mask has the shape \[2, 3\]"),
    ],
)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_bad_options_are_named(options, error, words, requires_grad):
    q = torch.randn(1, 1, 3, 8, requires_grad=requires_grad)
    with pytest.raises(error, match=f"attention: .*{words}"):
        pto_tile.attention(q, q, q, **options)
