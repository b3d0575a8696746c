"""The functions that pto_tile.load gives. test_transforms.py nests their derivatives."""

import inspect
import io
import re
import runpy

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, jvp
from torch.utils._python_dispatch import TorchDispatchMode

import pto_tile
from loaded_cases import focal
from support import EXAMPLES, assert_near, needs_gpu


def logits_and_labels(device, dtype=torch.float32):
    logits = torch.randn(5, 33, device=device).to(dtype)
    return logits, torch.randint(33, [5], device=device)


class Launches(TorchDispatchMode):
    """Lists the loaded kernels' operators that run, by what they add to the kernel's name."""

    def __init__(self):
        super().__init__()
        self.suffixes = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "pto":
            self.suffixes.append("".join(re.findall("_vjp|_jvp", func.name())))
        return func(*args, **(kwargs or {}))


def test_finds_the_kernels_and_their_names(loaded):
    names = "focal gate ramp scaled_by_position scaled_by_count powers square_where add_squares"
    forms = "typed plain with_options bare made derived"
    assert loaded.__all__ == f"{names} scale greatest {forms}".split()
    for name, signature in {
        "focal": "logits, labels, gamma, *",
        "gate": "in_, weight=None, *",
        "powers": "x, first, negate, *, K",
        "typed": "\N{GREEK SMALL LETTER BETA}, *",
        "plain": "lambda_, argument2, *",
        "with_options": "lambda_, argument2, *",
        "bare": "source, *",
        "made": "source, *",
        "derived": "argument1, argument2, *",
    }.items():
        assert str(inspect.signature(getattr(loaded, name))) == f"({signature}, backend='auto')"
    x = torch.randn(4)
    for y in (loaded.with_options(x, 0), loaded.bare(source=x), loaded.derived(-x, x)):
        assert torch.equal(y, x)
    with pytest.raises(AttributeError, match=r"no kernel 'put', but has \['focal'.*static"):
        loaded.put(x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
def test_a_template_takes_each_dtype(loaded, device, dtype):
    logits, labels = logits_and_labels(device, dtype)
    u = torch.randn_like(logits)

    def up_to_second(loss, x, u):
        slope = grad(lambda x: loss(x, labels, 2).sum())
        return loss(x, labels, 2), *jvp(slope, (x,), (u,))

    wanted = up_to_second(focal, logits.double(), u.double())
    for got, want in zip(up_to_second(loaded.focal, logits, u), wanted, strict=True):
        assert got.dtype == dtype
        assert_near(got, want, max(torch.finfo(dtype).eps, 1e-5))


@pytest.mark.parametrize("backend", ["auto", "ref", "sim"])
def test_takes_numpy_arrays(loaded, backend):
    logits, labels = logits_and_labels("cpu")
    loss = loaded.focal(logits.numpy(), labels.numpy(), 2, backend=backend)
    assert isinstance(loss, np.ndarray)
    assert_near(torch.from_numpy(loss), focal(logits, labels, 2))


def test_takes_jax_arrays(loaded):
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        y = loaded.powers(jax.numpy.array([2.0, 3.0]), 1, False, K=2)
        assert isinstance(y, jax.Array)
        np.testing.assert_allclose(y, [[2, 4], [3, 9]], rtol=1e-5)
        with pytest.raises(TypeError, match="x is written, but JAX arrays are immutable"):
            loaded.scale(y[0], y[1])


def test_gives_every_output(loaded, device):
    x = torch.randn(3, 6, dtype=torch.float64, device=device, requires_grad=True)
    out, largest, energy = loaded.gate(x)
    assert torch.equal(largest, x.argmax(-1).int())
    assert (out.requires_grad, largest.requires_grad, energy.shape) == (True, False, (3,))
    assert loaded.gate(x[:0])[0].shape == (0, 6)


def test_a_dim_of_outputs_alone_is_a_keyword(loaded, device):
    x = torch.tensor([2.0, 3.0], device=device, requires_grad=True)

    def powers(x):
        return loaded.powers(x, 1, negate=True, K=len(x) + 1)

    want = -(x[:, None] ** torch.arange(1, 4, device=device))
    for function in (powers, torch.compile(powers, fullgraph=True, dynamic=True, backend="eager")):
        y = function(x)
        assert_near(y, want)
        assert_near(torch.autograd.grad(y.sum(), x)[0], -(1 + 2 * x + 3 * x * x))


def test_what_is_not_stored_is_zero(loaded, device):
    x, chosen = torch.full([4096], 3.0, device=device), torch.arange(4096, device=device) % 2
    for _ in range(3):
        torch.full_like(x, torch.nan)  # The next allocation is likely to get this memory.
        y, d_y = jvp(lambda x: loaded.square_where(x, chosen), (x,), (x,))
        assert torch.equal(y, 9.0 * chosen) and torch.equal(d_y, 18.0 * chosen)


def test_an_inout_is_updated_and_returned(loaded, device):
    x, total = torch.randn(3, 6, device=device), torch.ones(6, device=device)
    assert loaded.add_squares(x, total) is total
    assert_near(total, 1 + x.square().sum(0))

    x.requires_grad_()
    loaded.add_squares(x, total)
    assert_near(torch.autograd.grad(total.sum(), x)[0], 2 * x)
    with pytest.raises(NotImplementedError, match="no gradient for total, which it overwrites"):
        loaded.add_squares(x, total).sum().backward()

    a, b, u, v = torch.randn(4, 6, device=device)
    with forward_ad.dual_level():
        moving = forward_ad.make_dual(a.clone(), u.clone())
        loaded.scale(moving, forward_ad.make_dual(b, v))
        assert_near(forward_ad.unpack_dual(moving).tangent, u * b + a * v)


def test_reverse_mode_refuses_in_ptos_words(loaded, device):
    x = torch.randn(3, 6, device=device, requires_grad=True)
    with pytest.raises(pto_tile.Error, match=r"gradient of an extreme.*kernels\.cpp:\d+"):
        loaded.greatest(x).backward()
    with pytest.raises(pto_tile.Error, match="values again, and x has changed by then"):
        loaded.scale(x[0].detach().clone(), x[1]).sum().backward()
    assert_near(jvp(loaded.greatest, (x,), (2 * x,))[1], 2 * x.max()[None])


def test_an_order_too_high_for_a_kernel_is_refused(loaded):
    x = torch.randn(1, 1, dtype=torch.float64, requires_grad=True)
    y = loaded.ramp(x)
    for _ in range(4):
        (y,) = torch.autograd.grad(y, x, create_graph=True)
    assert_near(y, x.sin())
    with pytest.raises(NotImplementedError, match=r"order 6 would need .* more than 48 parameters"):
        for _ in range(2):
            (y,) = torch.autograd.grad(y, x, create_graph=True)


def test_takes_any_strides(loaded, device):
    x = torch.randn(6, 6, dtype=torch.float64, device=device).T[::2].requires_grad_()
    weight = torch.randn((), dtype=torch.float64, device=device, requires_grad=True)
    for upstream in (x[0].detach().expand(3, 6), x.detach().T.contiguous().T):
        got = torch.autograd.grad(loaded.gate(x, weight.expand(6))[0], (x, weight), upstream)
        want = torch.autograd.grad((x * weight).tanh(), (x, weight), upstream)
        torch.testing.assert_close(got, want)


def test_a_hessian_product_takes_one_launch_after_the_gradient(loaded, device):
    logits, labels = logits_and_labels(device)
    with Launches() as launches:
        torch.autograd.functional.vhp(lambda x: loaded.focal(x, labels, 2).mean(), logits, logits)
    assert launches.suffixes == ["", "_vjp", "_vjp_jvp"]


def test_samples_share_a_launch_only_if_rows_are_alike(loaded, device):
    logits, labels = logits_and_labels(device)
    samples = torch.stack([logits, -logits, logits.cos()])
    with Launches() as launches:
        got = torch.vmap(grad(lambda x: loaded.focal(x, labels, 2).sum()))(samples)
    assert launches.suffixes == ["", "_vjp"]
    assert_near(got, torch.vmap(grad(lambda x: focal(x, labels, 2).sum()))(samples))

    positions = torch.arange(33, device=device)
    assert_near(torch.vmap(loaded.scaled_by_position)(logits), logits * positions)
    assert_near(torch.vmap(loaded.scaled_by_count)(logits), logits * 33)
    assert torch.vmap(loaded.scaled_by_count)(logits[:0]).shape == (0, 33)


def test_autocast_gives_a_kernel_what_it_takes(loaded, device):
    logits, labels = logits_and_labels(device, torch.bfloat16)
    with torch.autocast(device, torch.bfloat16):
        assert loaded.focal(logits, labels, 2).dtype == torch.bfloat16
        y = loaded.scaled_by_count(logits.requires_grad_()[0])
    assert torch.equal(y, logits[0].float() * 33)
    assert torch.autograd.grad(y.sum(), logits)[0][0].eq(33).all()


def test_an_exported_program_can_be_saved(loaded):
    class Loss(torch.nn.Module):
        def forward(self, logits, labels):
            return loaded.focal(logits, labels, 2.0)

    logits, labels = logits_and_labels("cpu")
    rows = {0: torch.export.Dim("rows")}
    file = io.BytesIO()
    torch.export.save(
        torch.export.export(Loss(), (logits, labels), dynamic_shapes=[rows] * 2), file
    )
    file.seek(0)
    got = torch.export.load(file).module()(logits[:3], labels[:3])
    assert_near(got, focal(logits[:3], labels[:3], 2))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_names_wrong_arguments(loaded, requires_grad):
    x, labels = logits_and_labels("cpu")
    x.requires_grad_(requires_grad)
    for error, message, call in [
        (TypeError, "gamma is missing", lambda: loaded.focal(x, labels)),
        (TypeError, "labels is missing", lambda: loaded.focal(x, None, 2)),
        (TypeError, "takes 3 arguments.*returns its", lambda: loaded.focal(x, labels, 2, x[:, 0])),
        (TypeError, "gamma is given twice", lambda: loaded.focal(x, labels, 2, gamma=2)),
        (TypeError, "loss is not one of its inputs", lambda: loaded.focal(x, labels, 2, loss=x)),
        (TypeError, "labels must have the dtype int64", lambda: loaded.focal(x, labels.int(), 2)),
        (TypeError, "labels must be a", lambda: loaded.focal(x, [1], 2)),
        (TypeError, "x must have the dtype float32", lambda: loaded.greatest(x.double())),
        (
            ValueError,
            r"logits has the shape \[33\].*\[N, V\]",
            lambda: loaded.focal(x[0], labels, 2),
        ),
        (ValueError, r"labels has the shape \[4\].*N = 5", lambda: loaded.focal(x, labels[1:], 2)),
        (ValueError, r"kernels\.cpp:\d+", lambda: loaded.focal(x, labels + 33, 2)),
        (TypeError, "K is missing", lambda: loaded.powers(x[0], 1, True)),
        (ValueError, "K is -1", lambda: loaded.powers(x[0], 1, True, K=-1)),
    ]:
        with pytest.raises(error, match=message):
            call()
    with pytest.raises(TypeError, match="gamma is a number with no derivative"):
        loaded.focal(x, labels, torch.tensor(2.0, requires_grad=True))


@needs_gpu
def test_keeps_to_pytorchs_stream_and_can_be_captured(loaded):
    x, weight = (
        torch.randn(*shape, dtype=torch.float64, device="cuda") for shape in [(64, 6), [6]]
    )

    def slope(function):
        return grad(lambda weight: function(x, weight).sum())(weight)

    def ours():
        return slope(lambda x, weight: loaded.gate(x, weight)[0])

    ours()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = ours()
    x.normal_()
    graph.replay()
    assert_near(got, slope(lambda x, weight: (x * weight).tanh()))


def test_the_example_agrees_with_plain_pytorch(capsys):
    runpy.run_path(str(EXAMPLES / "own_loss.py"), run_name="__main__")
    ours, plain = map(float, re.findall(r": (\S+)", capsys.readouterr().out))
    assert ours == pytest.approx(plain, rel=1e-4) and plain > 0
