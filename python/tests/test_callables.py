import pytest
import torch
from torch import nn

import pto_tile
from support import assert_near, autograd_hvp, loss_inputs, torch_loss


def hessian_times(loss, output, batch, u):
    hessian = torch.autograd.functional.hessian(lambda x: loss(x, batch), output)
    return (hessian.reshape(u.numel(), -1) @ u.flatten()).view_as(u)


def small_language_model(device):
    model = nn.Sequential(nn.Embedding(11, 6), nn.Tanh(), nn.Linear(6, 11)).to(device)
    tokens = torch.randint(11, (2, 5), device=device)
    labels = tokens.clone()
    labels[1, 3:] = -100
    return model, {"input_ids": tokens, "labels": labels}


@pytest.mark.parametrize("fused", ["auto", "eager", "triton", "compile"])
def test_language_model_hvp_matches_the_hessian(device, fused):
    model, batch = small_language_model(device)
    loss, logits = pto_tile.hf_lm_loss_of_output(fused=fused), model(batch["input_ids"]).detach()
    u = torch.randn_like(logits)
    assert_near(loss(logits, batch), torch_loss(logits, batch["labels"], shift=True))
    assert_near(loss.hvp(logits, batch, u), hessian_times(loss, logits, batch, u))


@pytest.mark.parametrize("shape", [(5, 7), (2, 2, 4, 7)], ids=str)
def test_language_model_hvp_takes_any_leading_dimensions(shape):
    logits, u, labels = loss_inputs(shape)
    got = pto_tile.hf_lm_loss_of_output().hvp(logits, {"labels": labels}, u)
    assert_near(got, autograd_hvp(logits, u, labels, shift=True))


@pytest.mark.parametrize("shape", [(6, 5), (2, 5, 3, 2)], ids=str)
@pytest.mark.parametrize("targets", ["classes", "probabilities"])
def test_classifier_hvp_matches_the_hessian(device, shape, targets):
    output, u = (torch.randn(shape, device=device) for _ in range(2))
    y = torch.rand(shape, device=device)
    if targets == "classes":
        y = y.argmax(1)
        y.view(-1)[1] = -100
    loss, batch = pto_tile.cross_entropy_loss_of_output(), (None, y)
    assert_near(loss(output, batch), nn.functional.cross_entropy(output, y))
    assert_near(loss.hvp(output, batch, u), hessian_times(loss, output, batch, u))


@pytest.mark.parametrize("shape", [(5,), (6, 5), (2, 3, 5), (2, 2, 3, 5)], ids=str)
@pytest.mark.parametrize("targets", [None, torch.uint8, torch.int64], ids=str)
def test_classifier_hvp_takes_classes_last_and_any_targets(device, shape, targets):
    output, u = torch.randn(shape, device=device).bfloat16(), torch.randn(shape, device=device)
    batch = None if targets is None else (None, torch.randint(5, shape[:-1]).to(targets))
    got = pto_tile.cross_entropy_loss_of_output().hvp(output, batch, u)
    rows = output.reshape(-1, 5), u.reshape(-1, 5)
    assert_near(got, autograd_hvp(*rows, rows[0].argmax(1)).view(shape))


def test_in_place_is_opt_in(device):
    logits, u, labels = loss_inputs((2, 4, 7), device)
    batch = {"labels": labels}
    want = pto_tile.hf_lm_loss_of_output().hvp(logits, batch, u)
    assert pto_tile.hf_lm_loss_of_output(inplace=True).hvp(logits, batch, u) is u
    assert_near(u, want)


def test_a_wrong_backend_is_refused_at_once():
    with pytest.raises(ValueError, match="fused must be"):
        pto_tile.hf_lm_loss_of_output(fused="fast")


def test_matches_eager_on_a_pretrained_model(pretrained, device):
    model, batch = pretrained
    with torch.no_grad():
        output = model(**batch)
    logits, batch = output.logits.to(device), {"labels": batch["labels"].to(device)}
    assert (batch["labels"] == -100).any()
    loss, eager = (pto_tile.hf_lm_loss_of_output(fused) for fused in ("auto", "eager"))
    u = torch.randn_like(logits)
    assert_near(loss(logits, batch).cpu(), output.loss)
    assert_near(loss.hvp(logits, batch, u), eager.hvp(logits.double(), batch, u.double()))


@pytest.fixture
def peer():
    pytest.importorskip("hessian_eigenthings", minversion="1.0.0a6")
    return pytest.importorskip("hessian_eigenthings.loss_fns")


def assert_same_product(model, batch, forward, ours, theirs, **options):
    from hessian_eigenthings import GGNOperator

    operators = [GGNOperator(model, [batch], forward, each, **options) for each in (ours, theirs)]
    v = torch.randn(operators[0].size, device=operators[0].device)
    assert_near(operators[0].matvec(v), operators[1].matvec(v), 1e-4)


@pytest.mark.parametrize("method", ["analytical", "autograd"])
@pytest.mark.parametrize("inplace", [False, True])
def test_ggn_operator_takes_the_language_model_loss(peer, device, method, inplace):
    model, batch = small_language_model(device)
    ours = pto_tile.hf_lm_loss_of_output(inplace=inplace)
    theirs = peer.hf_lm_loss_of_output(fused="triton" if device == "cuda" else "eager")
    assert_same_product(model, batch, lambda m, b: m(b["input_ids"]), ours, theirs, loss_hvp=method)


def test_ggn_operator_takes_the_classifier_loss(peer, device):
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3)).to(device)
    batch = (torch.randn(9, 4, device=device), torch.randint(3, (9,), device=device))
    losses = pto_tile.cross_entropy_loss_of_output(), peer.cross_entropy_loss_of_output()
    assert_same_product(model, batch, peer.supervised_forward, *losses)


def test_ggn_operator_on_a_pretrained_model(peer, pretrained):
    # On real logits its own float32 product is wrong by over 1e-4, so it is given float64 ones.
    theirs = peer.hf_lm_loss_of_output(fused="eager")
    hvp = theirs.hvp
    theirs.hvp = lambda logits, batch, u: hvp(logits.double(), batch, u.double()).float()
    losses = pto_tile.hf_lm_loss_of_output(), theirs
    options = {"param_filter": lambda name, _: ".h.5." in name}
    assert_same_product(*pretrained, peer.hf_lm_forward(), *losses, **options)
