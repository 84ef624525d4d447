"""How a vision model behaves on data it has never seen. Each command is a function: see `unseen.layers`."""

import torch as _torch  # noqa: F401  Before our own library, so that torch loads its GPU libraries in its own way.
from _unseen.built import VERSION as __version__  # noqa: F401
from _unseen.errors import Error as Error

from . import metrics as metrics
from ._result import Result as Result
from .commands import *  # noqa: F403
