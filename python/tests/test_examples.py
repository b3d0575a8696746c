import importlib
import inspect
import os
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import pto_tile
from support import EXAMPLES, MODEL, assert_exits_during, assert_near, run, run_code


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder in which the example project is installed beside the package."""
    for tool in ("nanobind", "scikit_build_core"):
        pytest.importorskip(tool)
    folder = tmp_path_factory.mktemp("site")
    options = ["--no-build-isolation", "--no-deps", "--no-index", "--target", folder]
    # The module only traces its kernels, so optimising it would be time lost.
    options += ["--config-settings", "cmake.build-type=None"]
    run("-m", "pip", "install", *options, EXAMPLES / "own_kernel")
    (folder / "pto_tile").symlink_to(Path(pto_tile.__file__).parent)
    return folder


@pytest.fixture
def entropy(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    return importlib.import_module("own_kernel").entropy


def test_own_kernel_runs(entropy, device):
    logits, out = torch.randn(5, 33, device=device), torch.empty(5, device=device)
    entropy(logits, temperature=0.7, out=out)
    assert_near(out, torch.distributions.Categorical(logits=logits / 0.7).entropy())
    assert out._version == 1
    assert str(inspect.signature(entropy)) == "(logits, temperature, out, *, backend='auto')"


def test_own_kernel_imports_alone_and_takes_a_backend(site):
    run_code(f"""
        import sys
        sys.path.insert(0, {str(site)!r})
        import math, numpy, own_kernel
        out = numpy.zeros(2, "float32")
        own_kernel.entropy(numpy.zeros((2, 8), "float32"), 1, out, backend="sim")
        assert numpy.allclose(out, math.log(8))
    """)


def test_own_kernel_names_wrong_arguments(entropy):
    logits, out = torch.zeros(5, 3), torch.zeros(5)
    for error, message, arguments in [
        (TypeError, "logits must have the dtype float32", (logits.double(), 1, out)),
        (TypeError, "temperature must be a number", (logits, "hot", out)),
        (ValueError, r"temperature is 1e\+39, which does not fit float32", (logits, 1e39, out)),
        (TypeError, "missing a required argument: 'out'", (logits, 1)),
        (ValueError, r"out has the shape \[4\].*logits makes N = 5", (logits, 1, out[1:])),
        (ValueError, "logits requires a gradient", (logits.clone().requires_grad_(), 1, out)),
    ]:
        with pytest.raises(error, match=message):
            entropy(*arguments)


def test_own_kernel_refuses_to_lose_a_tangent(entropy):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(ValueError, match="logits requires a gradient"):
        entropy(forward_ad.make_dual(torch.zeros(5, 3), torch.ones(5, 3)), 1, torch.zeros(5))


def test_own_kernel_reads_lazy_tensors_and_refuses_a_trace(entropy):
    logits, out = torch.randn(5, 3), torch.zeros(5)
    entropy(torch._neg_view(-logits), 1, out)
    assert_near(out, torch.distributions.Categorical(logits=logits).entropy())
    entropy(torch._efficientzerotensor(5, 3), 1, out)
    assert_near(out, torch.full((5,), np.log(3)))
    for pre_dispatch in (False, True):
        with pytest.raises(ValueError, match="entropy: the trace would leave this call out"):
            make_fx(lambda x: entropy(x, 1, out), pre_dispatch=pre_dispatch)(logits)


def test_python_exits_while_a_daemon_thread_is_in_own_kernel(site):
    setup = """
        import numpy, own_kernel
        logits, out = numpy.zeros((256, 1024), "float32"), numpy.zeros(256, "float32")
    """
    path = os.pathsep.join([str(site), *sys.path])
    assert_exits_during("own_kernel.entropy(logits, 1, out)", setup, PYTHONPATH=path)


@pytest.mark.usefixtures("entropy")
def test_own_kernel_takes_none_for_an_optional_tensor():
    scale = importlib.import_module("own_kernel").scale
    x = torch.ones(2, 3)
    scale(x, None, 2)
    scale(x, torch.arange(3.0), 1)
    assert x.tolist() == [[0, 2, 4]] * 2


def test_own_kernel_compiles_as_an_operator(entropy):
    schema = "(Tensor logits, float temperature, Tensor(a!) out) -> ()"
    operator = torch.library.custom_op("own::entropy", entropy, mutates_args=["out"], schema=schema)
    out = torch.zeros(2)
    torch.compile(lambda x: operator(x, 1.0, out), fullgraph=True, backend="aot_eager")(
        torch.zeros(2, 8)
    )
    assert_near(out, torch.full((2,), np.log(8)))
    for pre_dispatch in (False, True):
        traced = make_fx(lambda x: operator(x, 1.0, out), pre_dispatch=pre_dispatch)(out.diag())
        traced(torch.zeros(2, 2))
        assert_near(out, torch.full((2,), np.log(2)))


def test_lanczos_finds_the_eigenvalues_of_a_known_matrix(monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.syspath_prepend(EXAMPLES)
    diagonal = torch.cat([torch.tensor([30.0, 20, 10]), torch.rand(500)])
    lanczos = importlib.import_module("gauss_newton").lanczos
    values, bounds = lanczos(lambda v: diagonal * v, torch.randn(503), 12, "test")
    assert_near(values[:3], diagonal[:3])
    assert (bounds[:3] < 1e-3).all()


@pytest.mark.usefixtures("pretrained")
def test_gauss_newton_agrees_with_eager(monkeypatch, capsys):
    small = ["--batch", 2, "--length", 16, "--steps", 4, "--top", 2, "--parameters", r"h\.5\.mlp"]
    monkeypatch.setattr(sys, "argv", ["", "--model", MODEL, *map(str, small)])
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / "gauss_newton.py"), run_name="__main__")
    output = capsys.readouterr().out
    values = [float(each) for each in re.findall(r"eigenvalue +(\S+)", output)]
    assert values[0] > values[1] > 0
    assert values[:2] == pytest.approx(values[2:], rel=1e-3)
    fused_peak, eager_peak = map(int, re.findall(r"by H .* ms, peak +(\d+) MB", output))
    assert 0 < 2 * fused_peak < eager_peak


@pytest.mark.usefixtures("pretrained")
def test_spectrum_agrees_with_finite_differences_in_float32(monkeypatch, capsys, tmp_path):
    small = ["--batch", 2, "--length", 16, "--steps", 4, "--parameters", r"h\.5\.mlp"]
    flags = [*small, "--compare", "--plot", tmp_path / "plot.png"]
    monkeypatch.setattr(sys, "argv", ["", "--model", MODEL, *map(str, flags)])
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / "spectrum.py"), run_name="__main__")
    exact, approximate = map(float, re.findall(r"eigenvalues are (\S+)", capsys.readouterr().out))
    assert exact > 0
    assert approximate == pytest.approx(exact, rel=0.05)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
