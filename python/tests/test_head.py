"""`linear_cross_entropy`, and the options that it shares with `cross_entropy`."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import pto_tile
from pto_tile import _head
from support import assert_all_near, assert_near, assert_within, loss_inputs, torch_loss
from transforms import autograd, forward, nested, reverse


def test_the_head_keeps_its_logits_unrounded(device):
    hidden = (4 * torch.randn(40, 32, device=device)).bfloat16().requires_grad_()
    weight = torch.randn(301, 32, device=device).bfloat16().float().requires_grad_()
    labels = torch.randint(301, (40,), device=device)
    loss = pto_tile.linear_cross_entropy(hidden, weight, labels)
    want = functional.cross_entropy(hidden.double() @ weight.double().T, labels)
    assert_within(loss, want, 1e-6)
    for got, exact in zip(
        *(torch.autograd.grad(y, (hidden, weight)) for y in (loss, want)), strict=True
    ):
        assert got.dtype == exact.dtype
        assert_within(got.double(), exact.double(), 5e-3)
    with pytest.raises(ValueError, match=r"weight is \[32, 301\]"):
        pto_tile.linear_cross_entropy(hidden, weight.T, labels)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("rows", [0, 1, 23])
def test_chunks_and_pieces_add_up(device, monkeypatch, rows, reduction):
    monkeypatch.setattr(_head, "CHUNK_BYTES", 10 * 64 * 8)
    monkeypatch.setattr(_head, "PIECE_BYTES", 3 * 64 * 8)
    shapes = [(rows, 5), (37, 5), (37,)]
    x = [torch.randn(s, dtype=torch.float64, device=device, requires_grad=True) for s in shapes]
    labels = loss_inputs((rows, 37), device)[2]

    def ours(h, w, b):
        return pto_tile.linear_cross_entropy(h, w, labels, bias=b, reduction=reduction)

    def theirs(h, w, b):
        logits = h @ w.T + b
        chosen = logits.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        losses = (logits.exp().sum(1).log() - chosen) * (labels >= 0)
        return (
            losses
            if reduction == "none"
            else losses.sum() / ((labels >= 0).sum() if reduction == "mean" else 1)
        )

    if rows == 0 and reduction == "mean":
        assert ours(*x).isnan()
        return
    for transforms in ([], [autograd], [forward], [reverse, forward], [autograd, autograd]):
        torch.testing.assert_close(*(nested(f, transforms)(*x) for f in (ours, theirs)))


def test_a_mean_of_no_labels_is_nan_with_derivatives_of_zero(device):
    x = [torch.randn(s, device=device, requires_grad=True) for s in [(9, 4), (11, 4)]]
    loss = pto_tile.linear_cross_entropy(*x, torch.full((9,), -100, device=device))
    slopes = torch.autograd.grad(loss, x, create_graph=True)
    products = torch.autograd.grad(slopes, x, [each.detach() for each in x])
    assert loss.isnan()
    assert not any(each.any() for each in (*slopes, *products))


def test_a_bad_label_is_found_by_its_own_place(device, monkeypatch):
    monkeypatch.setattr(_head, "PIECE_BYTES", 3 * 64 * 4)
    hidden, weight = torch.randn(3, 8, 4, device=device), torch.randn(11, 4, device=device)
    labels = torch.zeros(3, 8, dtype=torch.int64, device=device)
    labels[2, 6] = 11
    with pytest.raises(ValueError, match="label 11 at position 6 of sequence 2"):
        pto_tile.linear_cross_entropy(hidden, weight, labels, shift=True)
        pto_tile.synchronize()


def test_a_reduced_loss_multiplies_three_times(monkeypatch):
    calls, multiply = [], _head._native.sum_of_products
    monkeypatch.setattr(_head._native, "sum_of_products", lambda *x: calls.append(multiply(*x)))
    hidden, weight = (torch.randn(s, requires_grad=True) for s in [(9, 4), (11, 4)])
    labels = torch.randint(11, (9,))
    loss = pto_tile.linear_cross_entropy(hidden, weight, labels)
    want = functional.cross_entropy(hidden @ weight.T, labels)
    for scale in (1, 3):
        assert_all_near(
            *(
                torch.autograd.grad(scale * y, (hidden, weight), retain_graph=True)
                for y in (loss, want)
            )
        )
    assert len(calls) == 3
    with torch.no_grad():
        pto_tile.linear_cross_entropy(hidden, weight, labels)
    assert len(calls) == 4


def test_small_gradients_survive_float16(device):
    hidden = torch.randn(64, 8, device=device).half().requires_grad_()
    weight = torch.randn(500, 8, device=device).half().float().requires_grad_()
    labels = torch.randint(500, (64,), device=device)
    losses = (
        pto_tile.linear_cross_entropy(hidden, weight, labels),
        functional.cross_entropy(hidden.float() @ weight.T, labels),
    )
    assert_within(*(torch.autograd.grad(1e-6 * y, weight)[0] for y in losses), 1e-3)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("function", ["cross_entropy", "linear_cross_entropy"])
def test_z_loss_and_predictions_are_returned(device, function, reduction):
    logits, _, labels = loss_inputs((3, 5, 41), device)
    weights = torch.rand(41, device=device)
    options = {"class_weights": weights, "reduction": reduction, "softcap": 4.0, "shift": True}
    factors = (logits.requires_grad_(),) + (torch.eye(41, device=device),) * (
        function != "cross_entropy"
    )

    def find(**more):
        return getattr(pto_tile, function)(*factors, labels, **options, **more)

    loss, part, predicted = find(z_loss=0.1, return_z_loss=True, return_predicted=True)
    assert_near(loss - part, find())
    assert loss.requires_grad and not part.requires_grad
    following = functional.pad(labels[:, 1:], (0, 1), value=-100)
    assert torch.equal(predicted, logits.argmax(-1).where(following >= 0, -1))
    assert torch.equal(find(return_predicted=True)[1], predicted)
    shares = weights[following.clamp(min=0)] * (following >= 0)
    want = 0.1 * shares * (4 * (logits / 4).tanh()).logsumexp(-1).square()
    divisor = shares.sum() if reduction == "mean" else 1
    assert_near(part, want if reduction == "none" else want.sum() / divisor)


def test_numpy_takes_the_same_options():
    logits, _, labels = loss_inputs((6, 9))
    options = {"softcap": 2, "return_predicted": True}
    loss, predicted = pto_tile.cross_entropy(logits.numpy(), labels.numpy(), **options)
    assert np.allclose(loss, torch_loss(2 * (logits / 2).tanh(), labels))
    assert np.array_equal(predicted, logits.argmax(-1).where(labels >= 0, -1))
    for softcap in (0, -1, float("nan")):
        with pytest.raises(ValueError, match="softcap must be from 1e-30 to 1e30"):
            pto_tile.cross_entropy(logits, labels, softcap=softcap)
