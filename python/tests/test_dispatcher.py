"""A plain call goes round PyTorch's dispatcher. These are the calls that must not."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

import pto_tile
from cases import CASES, outputs, with_gradients
from support import assert_all_near, assert_near, loss_inputs

pytestmark = pytest.mark.filterwarnings("ignore")
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
differentiable = {name: case for name, case in CASES.items() if case.has_gradient}


def zero_tensor(like):
    return torch._efficientzerotensor(like.shape, dtype=like.dtype, device=like.device)


def negated_view(like):
    return torch._neg_view(-like)


class Subclass(torch.Tensor):
    pass


TRACERS = {
    "make_fx": lambda function, inputs: make_fx(function)(*inputs),
    "pre_dispatch": lambda function, inputs: make_fx(function, pre_dispatch=True)(*inputs),
}
if hasattr(torch.jit, "trace"):
    TRACERS["jit"] = lambda function, inputs: torch.jit.trace(function, tuple(inputs))


@every_case
@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_trace_holds_the_call(case, trace):
    def function(*inputs):
        return outputs(case.ours(*inputs))

    traced, inputs = trace(function, case.inputs("cpu")), case.inputs("cpu")
    assert_all_near(traced(*inputs), function(*inputs))


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_trace_holds_a_call_in_place_and_refuses_mixed_libraries(trace):
    x, y = torch.randn(2, 4)
    assert_near(trace(lambda x: pto_tile.softmax(x, out=x * 1), [x])(y), y.softmax(-1))
    up = y.numpy()
    with pytest.raises(ValueError, match="swiglu: the trace would leave this call out"):
        trace(lambda x: pto_tile.swiglu(x, up), [x])


@every_case
@pytest.mark.parametrize(
    "disguise",
    [zero_tensor, negated_view, lambda x: x.as_subclass(Subclass)],
    ids=["0", "-", "sub"],
)
def test_a_tensor_need_not_be_its_memory(device, case, disguise):
    inputs = case.inputs(device)
    for position, plain in enumerate(inputs):
        before, after = inputs[:position], inputs[position + 1 :]
        want = case.ours(*before, plain * (disguise is not zero_tensor), *after)
        assert_all_near(outputs(case.ours(*before, disguise(plain), *after)), outputs(want))


def test_lazy_views_are_read_and_written_as_they_appear():
    z = torch.randn(3, 4, dtype=torch.complex64)
    x = -z.imag
    assert_near(pto_tile.softmax(z.conj().imag), x.softmax(-1))
    assert_near(pto_tile.softmax(x, out=negated_view(x)), x.softmax(-1))
    want = torch.nn.functional.silu(x) * x
    assert_near(pto_tile.swiglu(negated_view(x), x.numpy()), want)
    assert_near(torch.tensor(pto_tile.swiglu(x.numpy(), negated_view(x))), want)
    assert not pto_tile.swiglu(x.numpy(), zero_tensor(x)).any()
    with pytest.raises(ValueError, match="out is written, but it is a negated view"):
        pto_tile.softmax(x.numpy(), out=negated_view(x))


@every_case
@pytest.mark.parametrize("vmap", [torch.vmap, torch._vmap_internals._vmap], ids=["new", "legacy"])
def test_vmap_batches_any_argument(case, vmap):
    inputs = case.inputs("cpu")
    for position, plain in enumerate(inputs):

        def function(x, position=position):
            return outputs(case.ours(*inputs[:position], x, *inputs[position + 1 :]))

        batch = torch.randn(2, *plain.shape)
        want = [torch.stack(each) for each in zip(*map(function, batch), strict=True)]
        assert_all_near(vmap(function)(batch), want)


@pytest.mark.parametrize("case", differentiable.values(), ids=differentiable)
def test_a_jacobian_may_be_vectorised(device, case):
    inputs = tuple(case.inputs(device))
    got, want = (
        torch.autograd.functional.jacobian(
            lambda *x, f=f: outputs(f(*x))[0], inputs, vectorize=True
        )
        for f in (case.ours, case.theirs)
    )
    assert_all_near(got, want)


@pytest.mark.parametrize("name", ["cross_entropy", "ce_hvp", "matmul"])
def test_a_hessian_may_be_vectorised(name):
    case = CASES[name]
    x, *rest = case.inputs("cpu", torch.float64)
    got, want = (
        torch.autograd.functional.hessian(lambda x, f=f: f(x, *rest).sin().sum(), x, vectorize=True)
        for f in (case.ours, case.theirs)
    )
    assert_near(got, want)


def test_a_meta_tensor_gets_a_shape():
    assert pto_tile.softmax(torch.ones(2, device="meta")).is_meta


def test_a_gradient_may_be_a_zero_tensor():
    x = torch.randn(4, requires_grad=True)
    assert not torch.autograd.grad(pto_tile.softmax(x), x, zero_tensor(x))[0].any()


def test_a_tensor_may_outlive_its_transform():
    x, escaped = torch.randn(4), []
    torch.func.grad(lambda x: escaped.append(x.detach()) or x.sum())(x)
    assert_near(pto_tile.softmax(escaped[0]), x.softmax(-1))


def test_a_function_mode_sees_the_operator():
    class Doubling(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return 2 * result if getattr(function, "namespace", None) == "pto" else result

    logits, u, labels = loss_inputs((2, 4))
    want = pto_tile.ce_hvp(logits, u, labels)
    with Doubling():
        assert_near(pto_tile.ce_hvp(logits, u, labels), 2 * want)
        assert_near(pto_tile.ce_hvp(logits, u, labels.numpy()), want)


def test_a_plain_call_skips_the_dispatcher(monkeypatch):
    monkeypatch.setattr(torch.ops, "pto", None)
    weight = torch.nn.Parameter(torch.ones(4))
    with torch.no_grad(), torch.device("cpu"):
        assert pto_tile.rms_norm(weight, weight, eps=0).tolist() == [1] * 4
        assert pto_tile.softmax(torch.ones(0, 4)).shape == (0, 4)
    with pytest.raises(AttributeError):
        with_gradients(pto_tile.softmax, [weight])
