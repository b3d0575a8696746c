"""The contests of kernels that pto::ad derives: which there are, and at what shapes."""

from functools import partial

import derived_layers as layers
import derived_losses as losses
from gallery import ACTIVATIONS, Exhibit
from harness import BF16, FP32

LOGITS = (8192, 50304), (512, 50304)
HVPS_IN_BF16 = [losses.cross_entropy, losses.soft_capped, losses.reverse_kl]
EXHIBITS = {
    **{
        f"{loss.__name__}_gradient": Exhibit(partial(losses.gradient, loss), [FP32], *LOGITS)
        for loss in losses.LOSSES
    },
    **{
        f"{loss.__name__}_hvp": Exhibit(
            partial(losses.hvp, loss), [FP32, BF16] if loss in HVPS_IN_BF16 else [FP32], *LOGITS
        )
        for loss in losses.LOSSES
    },
    **{
        f"{name}_vjp": Exhibit(task, [FP32, BF16], *ACTIVATIONS)
        for name, task in layers.TASKS.items()
    },
}
