"""Calls of the kernels in kernels.cpp, beside plain PyTorch. Ours take the loaded module first."""

import torch

from cases import Case, steps


def focal(logits, labels, gamma):
    log_p = logits.gather(-1, labels[:, None])[:, 0] - logits.exp().sum(-1).log()
    return -((1 - log_p.exp()) ** gamma) * log_p


LOADED = {
    "focal": Case(
        lambda kernels, x: kernels.focal(x, steps(x, 3), gamma=1.5),
        lambda x: focal(x, steps(x, 3), 1.5),
        [(3, 6)],
    ),
    "gate": Case(
        lambda kernels, x, weight: kernels.gate(x, weight)[::2],
        lambda x, weight: ((x * weight).tanh(), (x * weight).square().sum(-1)),
        [(3, 6), (6,)],
    ),
    "gate in part": Case(lambda kernels, x: kernels.gate(x)[0], torch.tanh, [(3, 6)]),
    "ramp": Case(
        lambda kernels, x: kernels.ramp(x),
        lambda x: (x.sin().sum(-1) * (1 + steps(x, 3))).mean(0, keepdim=True),
        [(3, 6)],
    ),
}
