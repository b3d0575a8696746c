"""A tangent is followed wherever it reaches a kernel, or else is an error. It is never dropped."""

from functools import partial

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, jacfwd, jvp, vmap

import pto_tile
from cases import CASES
from support import assert_near, loss_inputs

pytestmark = pytest.mark.filterwarnings("ignore")


def refused(match="no forward-mode derivative"):
    return pytest.raises(RuntimeError, match=match)


def along_ones(function):
    return lambda x: jvp(function, (x,), (torch.ones_like(x),))[1]


def with_dual(function):
    def tangent(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.detach().cos())))[1]

    return tangent


def plain_softmax(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


def softmax_operator(x):
    return torch.ops.pto.softmax(x, "auto")


both_spellings = pytest.mark.parametrize("softmax", [pto_tile.softmax, softmax_operator])


def test_an_argument_with_no_derivative_refuses_one(device):
    x, table = torch.ones(1, 2, 3, 16, device=device), torch.ones(2, 8, device=device)
    pages, labels = x.new_ones(2, 4, 2, 16), torch.zeros(2, dtype=torch.int64, device=device)
    for name, function, at in [
        ("cos", lambda cos: pto_tile.rope(x, cos, table), table),
        ("sin", lambda sin: pto_tile.rope(x, table, sin), table),
        (
            "class_weights",
            lambda w: pto_tile.cross_entropy(table, labels, class_weights=w),
            table[0],
        ),
        ("query", lambda q: CASES["paged_attention"].ours(q, pages, pages), x[:, :, 0]),
    ]:
        for route in (along_ones, with_dual):
            with refused(f"no forward-mode derivative for {name}$"):
                route(function)(at)


NESTINGS = {
    "no_grad": lambda f: torch.no_grad()(along_ones(f)),
    "dual, no_grad": lambda f: torch.no_grad()(with_dual(f)),
    "jacfwd": jacfwd,
    "vmap in jvp": lambda f: along_ones(vmap(f)),
    "jvp in vmap": lambda f: vmap(along_ones(f)),
    "vmap of a dual": lambda f: with_dual(vmap(f)),
    "jvp in grad": lambda f: grad(lambda x: along_ones(f)(x).square().sum()),
    "functionalize in jvp": lambda f: along_ones(torch.func.functionalize(f)),
    "only the outer jvp": lambda f: along_ones(lambda x: along_ones(lambda y: y * f(x))(x)),
    "only the inner jvp": lambda f: along_ones(lambda x: x * along_ones(f)(x.detach())),
    "linearize": lambda f: lambda x: torch.func.linearize(f, x)[1](x),
}


@both_spellings
@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_any_nesting_follows_one(softmax, nest, requires_grad):
    x = torch.randn(3, 2, requires_grad=requires_grad)
    assert_near(nest(lambda x: softmax(x * x))(x), nest(lambda x: plain_softmax(x * x))(x))


@both_spellings
@pytest.mark.parametrize("route", [along_ones, with_dual])
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_the_compiler_follows_one(softmax, route, backend):
    torch.compiler.reset()
    x = torch.randn(3)
    want = route(lambda x: x + plain_softmax(x * x))(x)
    assert_near(torch.compile(route(lambda x: x + softmax(x * x)), backend=backend)(x), want)


def test_the_compiler_follows_one_through_a_gradient():
    torch.compiler.reset()
    q = torch.randn(1, 1, 4, 8)
    hvp = along_ones(grad(lambda q: pto_tile.attention(q, q, q).square().sum()))
    assert_near(torch.compile(hvp, backend="aot_eager", fullgraph=True)(q), hvp(q))


@both_spellings
@pytest.mark.parametrize("route", [along_ones, with_dual])
def test_a_tangent_may_pass_by(softmax, route):
    x = torch.randn(3, requires_grad=True)
    want = route(lambda y: y * x.softmax(-1) * y.detach().softmax(-1))(x.detach())
    got = route(lambda y: y * softmax(x) * softmax(y.detach()))(x.detach())
    assert_near(got, want)
    assert_near(*(torch.autograd.grad(each[0], x)[0] for each in (got, want)))


def test_a_function_with_its_own_jvp_may_use_a_kernel():
    class Softmax(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.p = pto_tile.softmax(x)
            return ctx.p.clone()

        @staticmethod
        def jvp(ctx, tangent):
            return torch.ops.pto.softmax_backward(ctx.p, tangent, "auto")

    x = torch.randn(4)
    assert_near(with_dual(Softmax.apply)(x), with_dual(lambda x: x.softmax(-1))(x))


def test_an_output_loses_the_tangent_of_what_it_held():
    x = torch.randn(4)
    assert not with_dual(lambda y: pto_tile.softmax(x, out=y * 2))(x).any()


def test_the_callables_follow_one_and_mixed_libraries_refuse_it():
    logits, u, labels = loss_inputs((2, 3, 3))
    for loss, batch in [
        (pto_tile.hf_lm_loss_of_output(), {"labels": labels}),
        (pto_tile.cross_entropy_loss_of_output(), (None, labels)),
        (pto_tile.cross_entropy_loss_of_output(), (None, u.abs())),
    ]:
        product = partial(loss.hvp, logits, batch)
        assert_near(jvp(product, (u,), (u.cos(),))[1], product(u.cos()))
    with pytest.raises(ValueError, match="ce_hvp: u requires a gradient"):
        with_dual(lambda u: pto_tile.ce_hvp(logits.numpy(), u, labels))(u)
    with pytest.raises(ValueError, match="softmax: out requires a gradient"):
        with_dual(lambda out: pto_tile.softmax(logits.numpy(), out=out))(u)
