"""The compiled part of unseen. It stands apart so that the command can start without importing torch."""

import ctypes
import importlib.util
import re
from pathlib import Path

from .built import TORCH


def _load_libtorch() -> None:
    """Loads the libraries of the installed torch, wherever that is, once it is known to be the right one."""
    spec = importlib.util.find_spec("torch")
    folder = Path(spec.origin).parent if spec and spec.origin else None
    found = folder and re.search(r"__version__ = .((\d+\.\d+)[^'\"]*)", (folder / "version.py").read_text())
    if not folder or not found or found[2] != TORCH:
        raise ImportError(
            f"this build of unseen needs torch {TORCH}, and {f'torch {found[1]}' if found else 'none'} is installed\n"
            f"  fix: pip install 'torch=={TORCH}.*', or build unseen against your torch, as its docs/install.md says"
        )
    ctypes.CDLL(str(folder / "lib/libtorch_cpu.so"))


_load_libtorch()
