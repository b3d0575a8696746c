"""What must happen before pto first opens a GPU."""

import atexit
import ctypes
import functools
import os
import sys
from pathlib import Path

from pto_tile import _native


def load_nvrtc() -> list[Path]:
    """Loads each NVRTC that NVIDIA's wheels have installed, so that pto finds it by name."""
    loaded: dict[str, Path] = {}
    for entry in sys.path:
        for library in sorted(Path(entry).glob("nvidia/*/lib/libnvrtc.so.*")):
            if library.name in loaded:
                continue
            # NVRTC opens its built-ins by name too.
            for part in [*library.parent.glob("libnvrtc-builtins.so.*"), library]:
                ctypes.CDLL(str(part))
            loaded[library.name] = library
    return list(loaded.values())


@functools.cache
def prepare() -> None:
    if not os.environ.get("PTO_NVRTC"):
        load_nvrtc()
    # A failed launch is reported by the next call, and the last has none.
    atexit.register(_native.raise_faults)
