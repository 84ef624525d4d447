"""How a vision model behaves on data it has never seen. Each command is a function: see `unseen.layers`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import torch as _torch  # noqa: F401  Before our own library, so that torch loads its GPU libraries in its own way.

from _unseen.built import VERSION as __version__  # noqa: F401
from _unseen.errors import Error as Error

from . import commands as _commands
from . import metrics as metrics
from ._result import Result as Result
from .commands import *  # noqa: F403

if not _TYPE_CHECKING:  # `from unseen import *` must not hide the builtin `list`.
    __all__ = ["Error", "Result", "metrics", *(name for name in _commands.__all__ if name != "list")]
