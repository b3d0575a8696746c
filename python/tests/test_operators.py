"""The library's functions under PyTorch: values, gradients, the dispatcher and the compiler."""

import importlib
from functools import partial

import pytest
import torch
from torch.nn import functional

import pto_tile
from cases import CASES, ROWS, labels, operator_calls, outputs, with_gradients
from support import assert_all_near, assert_near, run_code

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@every_case
def test_matches_pytorch(device, case):
    inputs = case.leaves(device)
    want = with_gradients(case.theirs, [each.double() for each in inputs])
    assert_all_near(with_gradients(case.ours, inputs), want)
    with torch.no_grad():
        got = outputs(case.ours(*inputs))
    assert_all_near(got, want[: len(got)])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.has_gradient])
def test_gradcheck(device, name):
    assert torch.autograd.gradcheck(CASES[name].ours, CASES[name].leaves(device, torch.float64))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_cross_entropy_has_a_second_derivative(device, reduction):
    x = torch.randn(ROWS, dtype=torch.float64, device=device, requires_grad=True)
    options = {"reduction": reduction, "shift": True, "label_smoothing": 0.1}
    assert torch.autograd.gradgradcheck(
        lambda x: pto_tile.cross_entropy(x, labels(x), **options), x
    )


@every_case
def test_opcheck(device, case):
    (forward, arguments), *backward = operator_calls(case, device)
    torch.library.opcheck(forward, arguments)
    for operator, arguments in backward:
        torch.library.opcheck(operator, [getattr(each, "data", each) for each in arguments])


@every_case
def test_compiles_as_one_graph(case):
    torch.compiler.reset()
    compiled = torch.compile(
        lambda *inputs: case.ours(*inputs), fullgraph=True, backend="aot_eager"
    )
    inputs = case.leaves("cpu")
    assert_all_near(with_gradients(compiled, inputs), with_gradients(case.ours, inputs))


def test_compiles_with_inductor_for_any_shape(device, monkeypatch):
    # Or Inductor spends far longer on probing the processor, and on its headers, than on kernels.
    config = importlib.import_module("torch._inductor.config")
    monkeypatch.setattr(config.cpp, "vec_isa_ok", False)
    if hasattr(config, "cpp_cache_precompile_headers"):
        monkeypatch.setattr(config, "cpp_cache_precompile_headers", False)
    loss = pto_tile.hf_lm_loss_of_output(inplace=True)

    def step(x, u, y):
        hidden = pto_tile.rms_norm(0.3 * x)
        loss.hvp(hidden.detach(), {"labels": y}, u)
        return pto_tile.cross_entropy(hidden, y, inplace_backward=True)

    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    for shape in [(2, 3, 6), (4, 5, 9)]:
        x, u = torch.randn(shape, device=device, requires_grad=True), torch.randn(shape)
        y, found = torch.randint(6, shape[:-1], device=device), []
        for function in (compiled, step):
            tangent = u.to(device, copy=True)
            value = function(x, tangent, y)
            found.append((value, tangent, *torch.autograd.grad(value, x)))
        assert_all_near(*found)
        assert not torch.equal(found[0][1].cpu(), u)


def test_compiles_with_symbolic_options_and_around_other_libraries():
    x, y = torch.randn(2, 3), torch.arange(2)

    def loss(ignore_index, z_loss):
        return pto_tile.cross_entropy(x, y, ignore_index=ignore_index, z_loss=z_loss)

    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="eager")
    for options in [(5, 2), (1, 0.5)]:
        assert_near(compiled(*options), loss(*options))
    mixed = torch.compile(lambda up: pto_tile.swiglu(x, up), backend="eager")
    assert_near(mixed(x.numpy()), pto_tile.swiglu(x, x))


def test_compiles_when_imported_before_pytorch():
    run_code("""
        import pto_tile, torch
        compiled = torch.compile(lambda x: pto_tile.softmax(x), fullgraph=True, backend="aot_eager")
        assert compiled(torch.tensor([1e14, 2e14, 3e14]) * 0.3).tolist() == [0, 0, 1]
    """)


@pytest.mark.filterwarnings("ignore")
def test_a_missing_derivative_is_an_error_and_never_zero():
    x = torch.randn(1, 2, 3, 16, requires_grad=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        CASES["paged_attention"].ours(x[:, :, 0], *[x.new_ones(2, 4, 2, 16)] * 2).sum().backward()
    with pytest.raises(TypeError, match="scale is a number with no derivative"):
        pto_tile.attention(x, x, x, scale=torch.ones((), requires_grad=True))
    table = torch.randn(2, 8, requires_grad=True)
    with pytest.raises(NotImplementedError, match="no gradient for cos"):
        pto_tile.rope(x, table, table.detach()).sum().backward()


def test_in_place_keeps_gradients_right(device):
    x = torch.randn(ROWS, device=device, requires_grad=True)

    def in_place(x):
        y = 2 * x
        assert pto_tile.softmax(y, out=y) is y
        return y

    assert_all_near(
        with_gradients(in_place, [x]), with_gradients(lambda x: (2 * x).softmax(-1), [x])
    )


def test_add_rms_norm_works_in_place(device):
    x, residual, weight = CASES["add_rms_norm"].inputs(device)
    want = CASES["add_rms_norm"].theirs(x, residual, weight)
    pto_tile.add_rms_norm(x, residual, weight, out=(x, residual))
    assert_all_near((x, residual), want)
    assert (x._version, residual._version) == (1, 1)


def test_products_widen(device):
    a, b = (torch.randint(-100, 100, shape, device=device) for shape in [(5, 32), (3, 32, 8)])
    want = (a.double() @ b.double()).long()
    integers = pto_tile.matmul(a.char(), b.char())
    floats = pto_tile.matmul(a.bfloat16(), b.bfloat16(), widen=True)
    assert (integers.dtype, floats.dtype) == (torch.int32, torch.float32)
    assert torch.equal(integers.long(), want) and torch.equal(floats.long(), want)


def test_attention_takes_lengths_and_a_bias(device):
    q = torch.zeros(1, 1, 2, 16, device=device)
    k = torch.zeros(1, 1, 5, 16, device=device)
    v = k + torch.arange(1, 6, device=device).unsqueeze(-1)
    one, three = (torch.tensor([n], dtype=torch.int32, device=device) for n in (1, 3))
    bias = torch.tensor([0, 0, 0, -torch.inf, 0], device=device)
    for options, want in [
        ({"causal": "bottom_right"}, [2.5, 3]),
        ({"query_lengths": one, "key_lengths": three}, [2, 0]),
        ({"bias": bias}, [2.75, 2.75]),
    ]:
        assert pto_tile.attention(q, k, v, **options)[0, 0, :, 0].tolist() == pytest.approx(want)
    with pytest.raises(TypeError, match="causal must be a string"):
        pto_tile.attention(q, k, v, causal=True)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "layer_norm", "matmul", "attention"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_autocast_gives_pytorchs_dtypes(device, name, dtype):
    case = CASES[name]
    inputs = case.leaves(device, dtype)
    theirs = (
        (lambda a, b, bias: functional.linear(a, b.T, bias)) if name == "matmul" else case.theirs
    )
    with torch.autocast(device, torch.bfloat16):
        want = theirs(*inputs).dtype
        assert case.ours(*(each.detach() for each in inputs)).dtype == want
        result = case.ours(*inputs)
    assert result.dtype == want
    assert {each.dtype for each in torch.autograd.grad(result.square().sum(), inputs)} == {dtype}


@pytest.mark.parametrize("dim", [0, 1, -2, 2])
def test_softmax_takes_any_dimension(device, dim):
    x = torch.randn(ROWS, device=device, requires_grad=True)
    for name in ("softmax", "log_softmax"):
        ours, theirs = (partial(getattr(each, name), dim=dim) for each in (pto_tile, torch))
        assert_all_near(with_gradients(ours, [x]), with_gradients(theirs, [x]))
    with pytest.raises(ValueError, match="dim is 3, but x has 3"):
        pto_tile.softmax(x, 3)
