"""Models that forward mode, or a head without its logits, would get wrong."""

from collections import namedtuple

import pytest
import torch
from torch import nn
from torch.nn import functional

import pto_tile
from pto_tile.curvature import GGNOperator, HessianOperator
from support import assert_within
from test_curvature import (
    by_autograd,
    classifier_loss,
    logits_of,
    model_and_batch,
    own_loss,
)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0].square() * grad


def under_no_grad(model, x):
    with torch.no_grad():
        scale = model.weight.abs().mean() + model(x)
    return model(x) * scale


def with_its_own_gradient(model, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(model(x).tanh().sum(), x, create_graph=True)[0]


def attending(model, x):
    q = model(x)[None]
    return functional.scaled_dot_product_attention(q, q, q)[0]


def attending_unevenly(model, x):
    q = model(x)[None, None]
    return functional.scaled_dot_product_attention(q[..., :2], q[..., :2], q)[0, 0]


FORWARDS = {
    "no_grad": under_no_grad,
    "a stored view": lambda model, x: model(x).tanh() @ model.view,
    "a named tuple": lambda model, x: model(x) @ torch.cat(model.pair)[2:5],
    "a function with no jvp": lambda model, x: Cube.apply(model(x)),
    "a gradient": with_its_own_gradient,
    "attention without heads": attending,
    "attention that stays PyTorch's": attending_unevenly,
}


@pytest.mark.parametrize("name", FORWARDS)
def test_gauss_newton_has_the_jacobian_of_autograd(device, name):
    model = nn.Linear(3, 3, device=device)
    model.view = model.weight.T
    model.pair = namedtuple("Pair", "top bottom")(model.weight, model.weight)
    batch = {"x": torch.randn(5, 3, device=device), "labels": torch.randint(3, (5,), device=device)}

    def outputs(model, batch):
        return FORWARDS[name](model, batch["x"])

    operator, v = (
        GGNOperator(model, [batch], outputs, classifier_loss),
        torch.randn(12, device=device),
    )
    want = by_autograd(model, batch, v, outputs, classifier_loss)
    for _ in range(2):
        assert_within(operator @ v, want, 1e-4)


def operators_of(model, batch, outputs=logits_of, loss=own_loss):
    return GGNOperator(model, [batch], outputs, pto_tile.hf_lm_loss_of_output()), HessianOperator(
        model, [batch], loss
    )


def test_inference_mode_changes_nothing():
    model, batch, _ = model_and_batch("gpt2", "cpu")
    for operator in operators_of(model, batch):
        with torch.inference_mode():
            v = torch.randn(operator.size)
            got = operator @ v
        assert_within(got, operator @ v, 1e-6)


def with_a_banned_token(model, batch):
    logits = logits_of(model, batch)
    logits.data[..., 0] = -9
    return logits


def with_a_branch(model, batch):
    result = model(**batch)
    return 2 * result.loss if (result.logits > 0).any() else result.loss


@pytest.mark.parametrize("change", ["forward", "global hook", "use"])
def test_a_head_that_does_more_is_called(change, request):
    model, batch, _ = model_and_batch("gpt2", "cpu")
    outputs, loss = (
        (with_a_banned_token, with_a_branch) if change == "use" else (logits_of, own_loss)
    )
    operators, head = operators_of(model, batch, outputs, loss), model.lm_head
    if change == "forward":
        head.forward = lambda x: 0.3 * functional.linear(x, head.weight)
    if change == "global hook":
        hook = nn.modules.module.register_module_forward_hook(
            lambda m, _, y: 0.3 * y if m is head else None
        )
        request.addfinalizer(hook.remove)
    v = torch.randn(operators[0].size)
    assert_within(
        operators[0] @ v,
        by_autograd(model, batch, v, outputs, pto_tile.hf_lm_loss_of_output()),
        1e-4,
    )
    assert_within(operators[1] @ v, by_autograd(model, batch, v, loss), 1e-4)


def test_the_head_is_skipped_in_reverse_mode_too(device):
    model, batch, _ = model_and_batch("llama", device)
    model.model.norm.register_forward_hook(lambda _m, _x, y: Cube.apply(y))
    operator = operators_of(model, batch)[0]
    v = torch.randn(operator.size, device=device)
    assert_within(
        operator @ v, by_autograd(model, batch, v, logits_of, operator.loss_of_output_fn), 1e-4
    )
    assert operator._may_skip_logits


def test_weights_may_start_anywhere_in_a_mapped_file():
    model, batch, _ = model_and_batch("gpt2", "cpu")
    operators = operators_of(model, batch)
    v = torch.randn(operators[0].size)
    want = [operator @ v for operator in operators]
    for x in model.parameters():
        stored = bytearray(b"." + x.detach().numpy().tobytes())
        x.data = torch.frombuffer(stored, dtype=x.dtype, offset=1).view(x.shape)
    for operator, exact in zip(operators, want, strict=True):
        assert_within(operator @ v, exact, 1e-5)
    weight = model.transformer.ln_f.weight.detach()
    assert torch.equal(pto_tile.softmax(weight), pto_tile.softmax(weight.clone()))


def test_parameters_in_one_flat_vector_cost_no_more_memory():
    model = nn.Sequential(*(nn.Linear(64, 64) for _ in range(20)))
    nn.utils.vector_to_parameters(
        nn.utils.parameters_to_vector(model.parameters()).detach(), model.parameters()
    )
    batch = {"x": torch.randn(2, 64), "labels": torch.tensor([0, 1])}
    operator = GGNOperator(model, [batch], lambda m, b: m(b["x"]), classifier_loss)
    v = torch.randn(operator.size)
    with torch.profiler.profile(profile_memory=True) as profile:
        operator @ v
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) < 15 * v.nbytes
