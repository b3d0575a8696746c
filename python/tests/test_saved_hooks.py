"""`inplace_backward` where saved tensors pass through hooks, and so have no version check."""

import pytest
import torch
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks
from torch.utils.checkpoint import checkpoint

import pto_tile
from support import assert_near


def loss_of(logits):
    labels = torch.zeros(logits.shape[:-1], dtype=torch.int64, device=logits.device)
    return pto_tile.cross_entropy(logits, labels, inplace_backward=True)


def plain_loss_of(logits):
    return -logits.log_softmax(-1)[..., 0].mean()


def under(context):
    def run(function, x):
        with context():
            return function(x)

    return run


HOOKS = {
    "checkpoint": lambda function, x: checkpoint(function, x, use_reentrant=False),
    "save_on_cpu": under(save_on_cpu),
    "identity": under(lambda: saved_tensors_hooks(lambda x: x, lambda x: x)),
    "alias": under(lambda: saved_tensors_hooks(lambda x: [x.detach()], lambda box: box[0])),
}
every_hook = pytest.mark.parametrize("hooked", HOOKS.values(), ids=HOOKS)


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.tanh()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        return grad * (1 - ctx.saved_tensors[0] ** 2)


def tanh_of_a_part(x):
    y = x * 1
    y[:1].tanh_()
    return y


def gradient(function, device):
    x = torch.tensor([[1.0, -1]], device=device, requires_grad=True)
    return torch.autograd.grad(function(x), x)[0]


@every_hook
def test_hooks_around_the_loss(device, hooked):
    got = gradient(lambda x: hooked(lambda x: loss_of(x.tanh()), x), device)
    assert got[0].tolist() == pytest.approx([-0.075172, 0.075172], abs=1e-6)


@every_hook
@pytest.mark.parametrize("producer", [torch.tanh, Tanh.apply, tanh_of_a_part])
@pytest.mark.parametrize("view", [lambda y: y, lambda y: y[None].view(1, 1, 2)], ids=["", "view"])
def test_hooks_around_only_what_made_the_logits(device, hooked, producer, view):
    got = gradient(lambda x: loss_of(view(hooked(producer, x))), device)
    assert got[0].tolist() == pytest.approx([-0.075172, 0.075172], abs=1e-6)


@every_hook
def test_hooks_around_another_user_of_the_logits(device, hooked):
    def total(loss, x):
        y = x + 1
        return y.sin().sum() + loss(y)

    got = gradient(lambda x: hooked(lambda x: total(loss_of, x), x), device)
    assert_near(got, gradient(lambda x: total(plain_loss_of, x), device))


@every_hook
def test_a_second_backward_pass_reads_the_logits_again(device, hooked):
    x = torch.randn(2, 4, device=device, requires_grad=True)
    loss, (want,) = hooked(loss_of, x + 1), torch.autograd.grad(plain_loss_of(x), x)
    for _ in range(2):
        assert_near(torch.autograd.grad(loss, x, retain_graph=True)[0], want)


@every_hook
def test_hooks_further_up_leave_the_gradient_in_place(device, hooked):
    x, weight = (torch.randn(4, 4, device=device, requires_grad=True) for _ in range(2))
    logits = hooked(torch.tanh, x) @ weight
    (want,) = torch.autograd.grad(plain_loss_of(logits), logits)
    loss_of(logits).backward()
    assert_near(logits, want)
