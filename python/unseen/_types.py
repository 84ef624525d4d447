"""What the commands accept."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch


class Indexable(Protocol):
    def __getitem__(self, index: int, /) -> Any: ...


Path: TypeAlias = str | os.PathLike[str]
Array: TypeAlias = np.ndarray[Any, Any] | torch.Tensor
Values: TypeAlias = str | float | Iterable[str | float]
Labels: TypeAlias = Path | Iterable[Any]
Model: TypeAlias = Path | torch.nn.Module
Data: TypeAlias = Path | Indexable | Iterable[Any] | Mapping[str, Any]
Features: TypeAlias = Path | Array | Mapping[str, Any]
