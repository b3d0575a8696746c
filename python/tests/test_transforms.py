"""Every differentiable function under every transform, beside plain PyTorch."""

import pytest
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from cases import CASES
from loaded_cases import LOADED
from transforms import FUSED, OTHERS, name_of, nested

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*torch.jit.script"),
    pytest.mark.filterwarnings("error:.*performance drop.*pto::"),
]


class SpeltOut(TorchFunctionMode):
    """PyTorch's own softmax and norm have wrong or missing derivatives in some nestings."""

    def __torch_function__(self, function, _types, arguments=(), keywords=None):
        name, x = getattr(function, "__name__", ""), arguments[0] if arguments else None
        if name in ("softmax", "log_softmax", "logsumexp"):
            total = x.exp().sum(-1, keepdim=True).log()
            return {"softmax": (x - total).exp(), "log_softmax": x - total}.get(name, total[..., 0])
        if name == "layer_norm":
            return spelt_out_norm(x, **keywords)
        if name == "scaled_dot_product_attention":
            return spelt_out_attention(*arguments, keywords["scale"])
        if name == "silu":
            return x * x.sigmoid()
        if name == "cross_entropy":
            log_p = x - x.exp().sum(-1, keepdim=True).log()
            return spelt_out_loss(log_p, *arguments[1:], **keywords)
        return function(*arguments, **(keywords or {}))


def spelt_out_norm(x, weight, bias, eps):
    x = x - x.mean(-1, keepdim=True)
    x = x / (x.square().mean(-1, keepdim=True) + eps).sqrt()
    return x if weight is None else x * weight + bias


def spelt_out_attention(q, k, v, scale):
    weights = (q @ k.mT * scale).exp().tril()
    return weights / weights.sum(-1, keepdim=True) @ v


def spelt_out_loss(log_p, target, weight=None, label_smoothing=0, reduction="mean", **_):
    weight = torch.ones_like(log_p[0].detach()) if weight is None else weight
    counted = (target >= 0).to(log_p.dtype)[:, None]
    one_hot = functional.one_hot(target.clamp(min=0), log_p.shape[-1]) * counted
    shares = (1 - label_smoothing) * one_hot + label_smoothing * counted / log_p.shape[-1]
    losses = -(shares * weight * log_p).sum(-1)
    if reduction == "none":
        return losses
    return losses.sum() / ((one_hot * weight).sum() if reduction == "mean" else 1)


@pytest.mark.parametrize("transforms", FUSED + OTHERS, ids=name_of)
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.has_gradient])
def test_agrees_with_pytorch(device, name, transforms):
    case = CASES[name]

    def theirs(*x):
        with SpeltOut():
            return case.theirs(*x)

    plain = [each for each in transforms if each.__name__ not in ("compiled", "exported")]
    x = case.leaves(device, torch.float64)
    got, want = nested(case.ours, transforms)(*x), nested(theirs, plain)(*x)
    torch.testing.assert_close(got, want, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("transforms", FUSED + OTHERS, ids=name_of)
@pytest.mark.parametrize("name", LOADED)
def test_loaded_kernel_agrees_with_pytorch(device, loaded, name, transforms):
    case = LOADED[name]
    plain = [each for each in transforms if each.__name__ not in ("compiled", "exported")]
    x = case.leaves(device, torch.float64)
    got = nested(lambda *x: case.ours(loaded, *x), transforms)(*x)
    torch.testing.assert_close(got, nested(case.theirs, plain)(*x), rtol=1e-8, atol=1e-9)
