"""Puts the user's arrays in forms that the library reads."""

from typing import Any

import numpy as np
import torch

from _unseen.errors import Error

from ._types import Array


def shareable(values: Any) -> Array:
    """The same memory, unless DLPack or a tensor cannot describe its layout."""
    if isinstance(values, torch.Tensor):
        return values.detach().cpu()
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise Error(f"an array holds {array.dtype}, not real numbers", "give numbers, in rows of one length")
    is_plain = array.dtype.isnative and array.flags.aligned and min(array.strides, default=0) >= 0
    return array if is_plain else np.array(array, array.dtype.newbyteorder("="), order="C")


def as_list(values: Any) -> list[Any]:
    return list(values.tolist() if hasattr(values, "tolist") else values)


def label_text(label: Any, names: list[str] | None = None) -> str:
    """The name of a class, or its number. None, NaN and -1 are no label, and give ""."""
    if hasattr(label, "tolist"):
        label = label.tolist()
    if isinstance(label, list) and len(label) == 1:
        label = label[0]
    if isinstance(label, str):
        return label
    if label is None or type(label).__name__ == "NAType" or label != label or label == -1:
        return ""
    if not isinstance(label, int | float) or label != int(label):
        raise Error(f"the label {label!r:.60} is not one class", "give each image one name or one whole number")
    return names[int(label)] if names and 0 <= label < len(names) else str(int(label))
