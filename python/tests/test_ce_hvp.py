import pytest
import torch

import pto_tile
from support import assert_near, autograd_hvp, loss_inputs, needs_gpu


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float64, 1e-12), (torch.float32, 1e-5), (torch.float16, 1e-3), (torch.bfloat16, 8e-3)],
    ids=str,
)
@pytest.mark.parametrize("backend", ["auto", "eager"])
@pytest.mark.parametrize("shape", [(7, 781), (3, 30, 781)], ids=str)
def test_matches_autograd(device, dtype, tolerance, backend, shape):
    logits, u, labels = loss_inputs(shape, device, dtype)
    for shift in (False, True):
        got = pto_tile.ce_hvp(logits, u, labels, shift=shift, backend=backend)
        assert (got.dtype, got.device) == (dtype, logits.device)
        assert_near(got, autograd_hvp(logits, u, labels, shift), tolerance)


@pytest.mark.parametrize("backend", ["auto", "cpu", "sim", "ref", "triton", "compile"])
def test_every_backend_takes_cpu_tensors(backend):
    logits, u, labels = loss_inputs((2, 3, 37))
    got = pto_tile.ce_hvp(logits, u, labels, backend=backend)
    assert_near(got, autograd_hvp(logits, u, labels))


@pytest.mark.parametrize("backend", ["auto", "eager"])
def test_ignored_positions_are_zero_whatever_they_hold(device, backend):
    logits, u, _ = loss_inputs((3, 5), device)
    labels = torch.tensor([1, 4, 1], device=device)
    want = autograd_hvp(logits, u, labels.masked_fill(labels == 4, -100))
    logits[1], u[1] = torch.nan, torch.inf
    assert_near(pto_tile.ce_hvp(logits, u, labels, ignore_index=4, backend=backend), want)
    assert not pto_tile.ce_hvp(logits, u, labels.fill_(-100), backend=backend).any()


def test_takes_views_and_int32_labels(device):
    logits, u, labels = loss_inputs((9, 4, 21), device)
    logits, u = logits.transpose(0, 1)[:, ::2, 1:], u[0, 0, 1:].expand(4, 5, 20)
    labels = labels.T[:, ::2].clamp(max=19)
    want = autograd_hvp(logits, u, labels)
    assert_near(pto_tile.ce_hvp(logits, u, labels), want)
    assert_near(pto_tile.ce_hvp(logits, u, labels.int()), want)


@pytest.mark.parametrize("backend", ["auto", "eager"])
@pytest.mark.parametrize("target", [0, 1], ids=["logits", "u"])
def test_in_place_tells_autograd(device, backend, target):
    inputs = loss_inputs((4, 9), device)
    want, out = autograd_hvp(*inputs), inputs[target]
    saved_it = (out * torch.ones_like(out, requires_grad=True)).sum()
    assert pto_tile.ce_hvp(*inputs, out=out, backend=backend) is out
    assert_near(out, want)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved_it.backward()


def test_leaves_its_inputs_alone(device):
    inputs = loss_inputs((4, 9), device)
    before = [(each.clone(), each._version) for each in inputs]
    pto_tile.ce_hvp(*inputs)
    for tensor, (values, version) in zip(inputs, before, strict=True):
        assert torch.equal(tensor, values) and tensor._version == version


WRONG = [
    (TypeError, "logits", lambda x: x.long()),
    (TypeError, "logits", lambda x: x.tolist()),
    (TypeError, "logits", lambda x: x.to(torch.complex64)),
    (ValueError, "logits", lambda x: x[0]),
    (ValueError, "logits", lambda x: x[None, None]),
    (TypeError, "u", lambda u: u.double()),
    (TypeError, "u", lambda u: None),
    (ValueError, "u", lambda u: u[:, 1:]),
    (TypeError, "labels", lambda labels: labels.float()),
    (TypeError, "labels", lambda labels: labels.tolist()),
    (ValueError, "labels", lambda labels: labels[1:]),
    (TypeError, "out", lambda out: out.half()),
    (ValueError, "out", lambda out: out[1:]),
]


@pytest.mark.parametrize("path", ["direct", "autograd", "eager"])
@pytest.mark.parametrize(("error", "name", "spoil"), WRONG)
def test_a_wrong_argument_is_named(device, path, error, name, spoil):
    logits, u, labels = loss_inputs((4, 9), device)
    out = torch.zeros_like(u)
    arguments = {"logits": logits, "u": u.requires_grad_(path == "autograd"), "labels": labels}
    arguments["out"] = out
    arguments[name] = spoil(arguments[name])
    with pytest.raises(error, match=f"ce_hvp: {name} "):
        pto_tile.ce_hvp(**arguments, backend="eager" if path == "eager" else "auto")
    assert not out.any()


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (ValueError, {"backend": "tpu"}),
        (ValueError, {"backend": "cuda"}),
        (TypeError, {"backend": None}),
        (TypeError, {"ignore_index": 0.5}),
        (TypeError, {"shift": "yes"}),
        (ValueError, {"out": torch.zeros(9).expand(4, 9)}),
    ],
)
def test_a_wrong_option_is_named(error, options):
    with pytest.raises(error, match=f"ce_hvp: {next(iter(options))} "):
        pto_tile.ce_hvp(*loss_inputs((4, 9)), **options)


def test_refuses_an_output_that_partly_overlaps():
    logits, u, labels = loss_inputs((5, 9))
    with pytest.raises(ValueError, match="out partly overlaps u"):
        pto_tile.ce_hvp(logits[1:], u[1:], labels[1:], out=u[:-1])


@pytest.mark.parametrize("backend", ["auto", "eager"])
@pytest.mark.parametrize("label", [5, -4])
def test_a_label_out_of_range_is_reported(device, backend, label):
    logits, u, labels = loss_inputs((2, 5), device)
    labels[1] = label
    with pytest.raises(ValueError, match=rf"label {label} .*\[0, 5\)"):
        pto_tile.ce_hvp(logits, u, labels, backend=backend)
        pto_tile.synchronize()


@needs_gpu
def test_devices_must_agree():
    logits, u, labels = loss_inputs((2, 5), "cuda")
    with pytest.raises(ValueError, match="labels is on cpu, but logits is on cuda:0"):
        pto_tile.ce_hvp(logits, u, labels.cpu())
    with pytest.raises(ValueError, match="backend 'sim' cannot use logits"):
        pto_tile.ce_hvp(logits, u, labels, backend="sim")


def test_allocates_only_its_result(device):
    logits = torch.zeros(64, 50304, device=device)
    u, labels = torch.ones_like(logits), torch.zeros(64, dtype=torch.int64, device=device)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        result = pto_tile.ce_hvp(logits, u, labels)
        pto_tile.ce_hvp(logits, u, labels, out=u)
    sizes = [
        each.self_cpu_memory_usage + each.self_device_memory_usage for each in profile.events()
    ]
    assert result.nbytes <= sum(size for size in sizes if size > 0) < 1.2 * result.nbytes
    assert result.abs().max() < 1e-6 / (64 * 50304)
