"""PyTorch's tracers, which record operators and nothing else."""

import torch


def is_being_traced() -> bool:
    """By `make_fx` or `torch.jit.trace`. Dynamo reads the Python itself, so it does not count."""
    if torch.compiler.is_dynamo_compiling():
        return False
    state = torch._C
    return (
        (hasattr(torch.jit, "trace") and state._is_tracing())
        or state._get_dispatch_mode(state._TorchDispatchModeKey.PROXY) is not None
        or state._dispatch_tls_is_dispatch_key_included(state.DispatchKey.PreDispatch)
    )
