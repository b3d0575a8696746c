"""Arrays that are not PyTorch's."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pto_tile
from support import assert_near, autograd_hvp, loss_inputs, needs_gpu, torch_loss


class Frozen:
    """An array of a library that exports every array as read-only, as JAX does from 0.12."""

    def __init__(self, array):
        self.array = array.view()
        self.array.flags.writeable = False

    def __getattr__(self, name):
        return getattr(self.array, name)

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda other, device: Frozen(np.from_dlpack(other)))


@pytest.fixture(
    params=[
        "numpy",
        "frozen",
        "jax cpu",
        pytest.param("jax gpu", marks=needs_gpu),
        pytest.param("jax gpu read-only", marks=needs_gpu),
        pytest.param("cupy", marks=needs_gpu),
    ]
)
def convert(request, monkeypatch):
    """Makes an array of one library from a NumPy array."""
    if request.param == "frozen":
        return Frozen
    if request.param.endswith(" read-only"):  # Whichever version of JAX is installed.
        monkeypatch.setattr(pto_tile._native, "is_read_only", lambda _: True)
    name, _, platform = request.param.removesuffix(" read-only").partition(" ")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library = pytest.importorskip(name)
    if name != "jax":
        return library.asarray
    try:
        device = library.devices(platform)[0]
    except RuntimeError:
        pytest.skip(f"JAX has no {platform} here")
    return lambda array: library.device_put(array, device)


def as_tensor(array):
    return torch.tensor(array.tolist(), dtype=torch.float64)


def test_results_are_arrays_of_the_same_library(convert):
    tensors = loss_inputs((3, 4, 9))
    logits, u, labels = (convert(each.numpy()) for each in tensors)
    product, loss = pto_tile.ce_hvp(logits, u, labels), pto_tile.cross_entropy(logits, labels)
    other_loss = pto_tile.cross_entropy(u, labels)
    assert type(product) is type(loss) is type(logits)
    assert_near(as_tensor(product), autograd_hvp(*tensors))
    assert_near(as_tensor(loss), torch_loss(tensors[0], tensors[2]))
    assert_near(as_tensor(other_loss), torch_loss(tensors[1], tensors[2]))


def test_results_may_be_several_widened_or_empty(convert):
    x, ones = convert(np.full((2, 4), 3, "float16")), convert(np.ones((4, 4), "int8"))
    normalised, total = pto_tile.add_rms_norm(x, x, eps=0)
    assert (normalised.tolist(), total.tolist()) == ([[1] * 4] * 2, [[6] * 4] * 2)
    product = pto_tile.matmul(ones, ones)
    assert product.dtype == "int32" and product.tolist() == [[4] * 4] * 4
    assert pto_tile.softmax(convert(np.ones((0, 4), "float32"))).shape == (0, 4)
    assert x.tolist() == [[3] * 4] * 2


def test_a_read_only_librarys_results_are_freed():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    x = Frozen(np.zeros((4096, 4096), "float32"))
    pto_tile.softmax(x)
    before = resident()
    for _ in range(4):
        pto_tile.softmax(x)
    assert resident() - before < 2 * x.nbytes


def test_numpy_views_cross_without_copies():
    whole = np.random.default_rng(0).standard_normal((4, 10))
    want, view = whole.copy(), whole[::-1, 1::3]
    want[::-1, 1::3] = np.exp(view) / np.exp(view).sum(-1, keepdims=True)
    assert pto_tile.softmax(view, out=view) is view
    np.testing.assert_allclose(whole, want, rtol=1e-12)


def test_libraries_mix():
    logits, u, labels = loss_inputs((4, 9))
    want = autograd_hvp(logits, u, labels)
    assert_near(pto_tile.ce_hvp(logits, u.numpy(), labels.numpy()), want)
    assert_near(as_tensor(pto_tile.ce_hvp(logits.numpy(), u, labels)), want)


def test_a_read_only_array_is_read_and_never_written():
    frozen = np.broadcast_to(np.float32(1), (2, 4))
    assert (pto_tile.softmax(frozen) == 0.25).all()
    with pytest.raises(ValueError, match="out is read-only"):
        pto_tile.softmax(frozen, out=frozen)


def test_a_jax_array_is_never_written():
    x = pytest.importorskip("jax.numpy").zeros(4)
    with pytest.raises(TypeError, match="JAX arrays are immutable"):
        pto_tile.softmax(x, out=x)


@pytest.mark.parametrize(
    ("error", "x"),
    [
        (TypeError, np.zeros(4, ">f4")),
        (TypeError, np.zeros(4, np.uint16)),
        (TypeError, torch.eye(2).to_sparse()),
        (TypeError, 1.0),
        (ValueError, np.zeros((1,) * 6)),
        (ValueError, np.zeros(17, np.uint8)[1:].view(np.float32)),
    ],
    ids=["big-endian", "uint16", "sparse", "number", "rank 6", "misaligned"],
)
def test_an_unusable_array_is_named(error, x):
    with pytest.raises(error, match="softmax: x "):
        pto_tile.softmax(x)


@needs_gpu
def test_cupy_work_runs_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    x = cupy.zeros((2, 4), "float32")
    out = pto_tile.softmax(x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(200_000_000)
        x[:, 1:] = -cupy.inf
        pto_tile.softmax(x, out=out)
        assert out.tolist() == [[1, 0, 0, 0]] * 2
