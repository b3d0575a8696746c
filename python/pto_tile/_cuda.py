"""What must happen before pto first opens a GPU."""

import atexit
import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path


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


def prepare(raise_faults: Callable[[], None]) -> None:
    if not os.environ.get("PTO_NVRTC"):
        load_nvrtc()
    # A failed launch is reported by the next call, and the last has none.
    atexit.register(raise_faults)
