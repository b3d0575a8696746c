"""A tangent is an error wherever it reaches an operator that has no forward-mode derivative."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, hessian, jacfwd, jvp, vmap

import pto_tile
from cases import CASES, operator_calls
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


def softmax_operator(x):
    return torch.ops.pto.softmax(x, "auto")


both_spellings = pytest.mark.parametrize("softmax", [pto_tile.softmax, softmax_operator])


@pytest.mark.parametrize("name", [name for name in CASES if name != "attention"])
def test_every_argument_of_every_operator_refuses_one(device, name):
    for operator, arguments in operator_calls(CASES[name], device):
        for position, parameter in enumerate(operator._schema.arguments):
            x = arguments[position]
            if not (torch.is_tensor(x) and x.is_floating_point()):
                continue

            def function(x, operator=operator, arguments=arguments, position=position):
                return operator(*arguments[:position], x, *arguments[position + 1 :])

            for route in (along_ones, with_dual):
                with refused(f"no forward-mode derivative for {parameter.name}$"):
                    route(function)(x.detach())


NESTINGS = {
    "no_grad": lambda f: torch.no_grad()(along_ones(f)),
    "dual, no_grad": lambda f: torch.no_grad()(with_dual(f)),
    "jacfwd": jacfwd,
    "vmap in jvp": lambda f: along_ones(vmap(f)),
    "jvp in vmap": lambda f: vmap(along_ones(f)),
    "vmap of a dual": lambda f: with_dual(vmap(f)),
    "jvp in grad": lambda f: grad(lambda x: along_ones(f)(x).sum()),
    "functionalize in jvp": lambda f: along_ones(torch.func.functionalize(f)),
    "only the outer jvp": lambda f: along_ones(lambda x: along_ones(lambda y: y * f(x))(x)),
    "only the inner jvp": lambda f: along_ones(lambda x: x * along_ones(f)(x.detach())),
    "linearize": lambda f: lambda x: torch.func.linearize(f, x),
}


@both_spellings
@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_any_nesting_refuses_one(softmax, nest, requires_grad):
    with refused():
        nest(softmax)(torch.zeros(3, 2, requires_grad=requires_grad))


@both_spellings
def test_forward_over_reverse_is_refused(softmax):
    x = torch.zeros(2, requires_grad=True)
    with refused():
        hessian(lambda x: softmax(x)[0])(x)
    y = softmax(x)
    with refused("softmax_backward has no forward-mode derivative for grad_out"):
        with_dual(lambda upstream: torch.autograd.grad(y, x, upstream)[0])(torch.ones(2))


@both_spellings
@pytest.mark.parametrize("route", [along_ones, with_dual])
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_the_compiler_refuses_one(softmax, route, backend):
    torch.compiler.reset()
    with refused():
        torch.compile(route(softmax), backend=backend)(torch.zeros(2))
    with refused("forward.mode"):
        route(torch.compile(lambda x: softmax(x), backend=backend))(torch.zeros(2))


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


def test_the_callables_and_mixed_libraries_refuse_one():
    logits, u, labels = loss_inputs((2, 3, 3))
    for loss, batch in [
        (pto_tile.hf_lm_loss_of_output(), {"labels": labels}),
        (pto_tile.cross_entropy_loss_of_output(), (None, labels)),
        (pto_tile.cross_entropy_loss_of_output(), (None, u.abs())),
    ]:
        with refused():
            along_ones(lambda u, loss=loss, batch=batch: loss.hvp(logits, batch, u))(u)
    with pytest.raises(ValueError, match="ce_hvp: u requires a gradient"):
        with_dual(lambda u: pto_tile.ce_hvp(logits.numpy(), u, labels))(u)
    with pytest.raises(ValueError, match="softmax: out requires a gradient"):
        with_dual(lambda out: pto_tile.softmax(logits.numpy(), out=out))(u)
