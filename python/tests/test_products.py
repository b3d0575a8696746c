"""Products of FP8, and products that add to their output."""

import numpy as np
import pytest
import torch

import pto_tile
from cases import Recorder

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def integers(device, *shape):
    """Exact in every type, and so are the sums of their products."""
    return torch.randint(-4, 5, shape, device=device).float()


def powers_of_two(device, *shape):
    return 2.0 ** torch.randint(-2, 3, shape, device=device)


def spread(scales, factor):
    for axis, extent in enumerate(factor.shape):
        if scales.shape[axis] not in (1, extent):
            scales = scales.repeat_interleave(128, axis).narrow(axis, 0, extent)
    return scales * factor


@pytest.mark.parametrize(
    ("types", "a_shape", "b_shape"),
    [
        ((E4M3, E4M3), (1, 1), (1, 1)),
        ((E4M3, E5M2), (5, 1), (1, 130)),
        ((E5M2, E4M3), (5, 2), (2, 2)),
    ],
)
def test_scales_are_for_tensors_lines_or_blocks(device, types, a_shape, b_shape):
    a, b = integers(device, 5, 144), integers(device, 130, 144).T
    scales = powers_of_two(device, *a_shape), powers_of_two(device, *b_shape)
    got = pto_tile.scaled_matmul(a.to(types[0]), b.to(types[1]), *scales)
    assert got.dtype == torch.float32
    assert torch.equal(got, spread(scales[0], a) @ spread(scales[1], b))


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_a_scaled_product_has_a_dtype_a_bias_and_an_activation(device, name):
    dtype, one = getattr(torch, name), torch.ones(1, 1, device=device)
    a, b, bias = integers(device, 3, 16), integers(device, 16, 8), integers(device, 8)
    arguments = (a.to(E4M3), b.to(E4M3), one, one / 2, bias.to(dtype))
    want = (a @ b / 2 + bias).relu()
    out = pto_tile.scaled_matmul(*arguments, activation="relu", dtype=name)
    assert out.dtype == dtype and torch.equal(out, want.to(dtype))
    assert pto_tile.scaled_matmul(*arguments, activation="relu", accumulate=True, out=out) is out
    assert torch.equal(out, (2 * want).to(dtype))


@pytest.mark.parametrize("is_read_only", [False, True])
def test_jax_arrays_may_be_fp8(is_read_only, monkeypatch):
    jax = pytest.importorskip("jax")
    if is_read_only:  # Whichever version of JAX is installed.
        monkeypatch.setattr(pto_tile._native, "is_read_only", lambda _: True)
    with jax.default_device(jax.devices("cpu")[0]):
        a = jax.numpy.full((2, 16), 1.5, jax.numpy.float8_e4m3fn)
        scale = jax.numpy.full((1, 1), 2, "float32")
        got = pto_tile.scaled_matmul(a, a.T, scale, scale, dtype="bfloat16")
    assert got.dtype == "bfloat16" and got.tolist() == [[144, 144]] * 2


@pytest.mark.parametrize(
    ("factor", "result"),
    [(torch.float32, torch.float32), (torch.bfloat16, torch.float32), (torch.int8, torch.int32)],
)
def test_a_product_accumulates(device, factor, result):
    a, b, start = integers(device, 2, 5, 32), integers(device, 32, 8), integers(device, 2, 5, 8)
    out = start.to(result, copy=True)
    assert pto_tile.matmul(a.to(factor), b.to(factor), accumulate=True, out=out) is out
    assert torch.equal(out.float(), start + a @ b) and out._version == 1


def test_numpy_arrays_accumulate():
    ones, out = np.ones((4, 4), "float16"), np.full((4, 4), 3, "float32")
    pto_tile.matmul(ones, ones, accumulate=True, out=out)
    assert out.tolist() == [[7] * 4] * 4


def add_products(a, b, out, scaled_out):
    one = torch.ones(1, 1, device=a.device)
    pto_tile.matmul(a, b, accumulate=True, out=out)
    pto_tile.scaled_matmul(a.to(E4M3), b.to(E4M3), one, one, accumulate=True, out=scaled_out)
    return pto_tile.scaled_matmul(a.to(E4M3), b.to(E4M3), one, one)


@pytest.mark.parametrize("way", ["direct", "dispatched", "compiled"])
def test_accumulating_rounds_once(way):
    # 257 is no bfloat16, so a product that was rounded first would leave 0.
    a, b = torch.tensor([[16, 1]]).bfloat16(), torch.tensor([[16], [1]]).bfloat16()
    outs = [torch.full((1, 1), -256, dtype=torch.bfloat16) for _ in range(2)]
    if way == "dispatched":
        with Recorder() as recorder:
            plain = add_products(a, b, *outs)
        assert len(recorder.calls) == 2
    elif way == "compiled":
        plain = torch.compile(add_products, fullgraph=True, backend="aot_eager")(a, b, *outs)
    else:
        plain = add_products(a, b, *outs)
    assert [each.item() for each in (*outs, plain)] == [1, 1, 257]


def test_mistakes_are_named():
    x, one = torch.ones(4, 4), torch.ones(1, 1)
    narrow = x.to(E4M3)
    with pytest.raises(TypeError, match="float8_e4m3fn; use scaled_matmul"):
        pto_tile.matmul(narrow, narrow)
    with pytest.raises(ValueError, match="accumulate adds to out, which is None"):
        pto_tile.matmul(x, x, accumulate=True)
    with pytest.raises(TypeError, match="float16, which a product of float32 cannot have"):
        pto_tile.matmul(x, x, accumulate=True, out=x.half())
    with pytest.raises(ValueError, match="out is one of the factors"):
        pto_tile.matmul(x, x, accumulate=True, out=x)
    with pytest.raises(TypeError, match="b must have the dtype float8_e4m3fn or float8_e5m2"):
        pto_tile.scaled_matmul(narrow, x, one, one)
    with pytest.raises(TypeError, match="dtype must be one of"):
        pto_tile.scaled_matmul(narrow, narrow, one, one, dtype="float64")
    with pytest.raises(TypeError, match="out has the dtype float32, which is not float16"):
        pto_tile.scaled_matmul(narrow, narrow, one, one, dtype="float16", out=x)
    with pytest.raises(ValueError, match="a_scales has the shape"):
        pto_tile.scaled_matmul(narrow, narrow, torch.ones(3, 1), one)


def test_accumulating_has_a_gradient():
    x = torch.ones(4, 4, requires_grad=True)
    total = pto_tile.matmul(x, x, accumulate=True, out=2 * x).sum()
    assert (torch.autograd.grad(total, x)[0] == 10).all()
