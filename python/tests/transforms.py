"""PyTorch's transforms, as functions from a function of tensors to another."""

import torch
from torch.autograd import forward_ad
from torch.func import jvp, vjp
from torch.utils.checkpoint import checkpoint


def fixed_like(x, phase):
    return (torch.arange(x.numel(), device=x.device).view(x.shape) * 1.7 + phase).sin().to(x.dtype)


def several(f):
    return lambda *x: y if isinstance(y := f(*x), tuple) else (y,)


def forward(f):
    return lambda *x: jvp(several(f), x, tuple(fixed_like(a, 1) * a.cos() for a in x))[1]


def reverse(f):
    def gradients(*x):
        y, pull = vjp(several(f), *x)
        return pull(tuple(fixed_like(a, 2) * a.cos() for a in y))

    return gradients


def dual(f):
    def tangents(*x):
        with forward_ad.dual_level():
            y = several(f)(*(forward_ad.make_dual(a, fixed_like(a, 3) * a.cos()) for a in x))
            return tuple(forward_ad.unpack_dual(a).tangent for a in y)

    return tangents


def autograd(f):
    def gradients(*x):
        y = several(f)(*x)
        upstream = [fixed_like(a, 4) * a.cos() for a in y]
        return torch.autograd.grad(y, x, upstream, create_graph=True)

    return gradients


def checkpointed(f):
    return lambda *x: checkpoint(f, *x, use_reentrant=False)


def compiled(f):
    torch.compiler.reset()
    return torch.compile(f, fullgraph=True, backend="aot_eager")


def mapped(f):
    return lambda *x: torch.vmap(several(f))(*(torch.stack([a, a.cos(), -a]) for a in x))


def mapped_first(f):
    def over_first(first, *rest):
        return torch.vmap(lambda a: several(f)(a, *rest), -1)(torch.stack([first, -first], -1))

    return over_first


def squared(f):
    return lambda *x: sum(y.square().sum() for y in several(f)(*x))


def hessian(f):
    return lambda *x: torch.func.hessian(squared(f))(*x)


def functional_hvp(f):
    return lambda *x: torch.autograd.functional.hvp(squared(f), x, tuple(a.cos() for a in x))[1]


def functional_vhp(f):
    return lambda *x: torch.autograd.functional.vhp(squared(f), x, tuple(a.cos() for a in x))[1]


def exported(f):
    class Module(torch.nn.Module):
        def forward(self, *x):
            return f(*x)

    return lambda *x: torch.export.export(Module(), x).module()(*x)


# From the inside out.
FUSED = [
    [forward],
    [reverse],
    [dual],
    [reverse, forward],
    [reverse, reverse],
    [forward, reverse],
    [autograd, autograd],
    [autograd, dual],
    [dual, autograd],
    [checkpointed, autograd, autograd],
    [functional_vhp],
    [functional_hvp],
    [compiled, autograd],
]
OTHERS = [
    [forward, forward],
    [reverse, forward, forward],
    [reverse, reverse, reverse],
    [forward, reverse, forward],
    [autograd, autograd, autograd],
    [autograd, autograd, dual],
    [mapped],
    [mapped_first],
    [mapped_first, reverse, forward],
    [reverse, mapped_first],
    [forward, mapped_first],
    [reverse, forward, mapped],
    [hessian],
    [exported, autograd],
]


def nested(f, transforms):
    for transform in transforms:
        f = transform(f)
    return f


def name_of(transforms):
    return "-".join(each.__name__ for each in transforms)
