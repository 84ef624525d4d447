"""Lets the library read torch data sets, Hugging Face data sets, and arrays with labels."""

import dataclasses
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from _unseen.bitmaps import rgb_pixels
from _unseen.errors import Error
from PIL import Image
from torch.utils import data as torch_data

from ._arrays import as_list, label_text, shareable
from ._caller import on_calling_thread

IMAGE_KEYS = ("image", "img", "images", "pixel_values", "x", "path")
MOST_STREAMED = 200_000
SPOT_CHECKS = 8


class Columns(NamedTuple):
    """The keys of an item that the user named, or else ""."""

    image: str
    label: str
    group: str

    def among(self, keys: Iterable[str]) -> "Columns":
        known = list(keys)

        def find(named: str, usual: tuple[str, ...], option: str, is_needed: bool = False) -> str:
            found = [key for key in known if (key == named if named else str(key).lower() in usual)]
            if len(found) > 1 and "path" in found:
                found.remove("path")
            if len(found) > 1 or (not found and (named or is_needed)):
                raise Error(f"it is not clear which of {known} is the {option}", f"say which with {option}=")
            return found[0] if found else ""

        image = find(self.image, IMAGE_KEYS, "path_column", is_needed=True)
        has_labels = any("label" in str(key).lower() for key in known)
        label = find(self.label, ("label", "labels", "target", "class", "y"), "label_column", has_labels)
        return Columns(image, label, find(self.group, ("group",), "group_column"))


@dataclasses.dataclass
class Part:
    """One split."""

    labels: list[str]
    groups: list[str]
    image: Callable[[int], Any]
    runs_users_code: bool = False


def _spread(count: int) -> list[int]:
    return sorted({i * (count - 1) // (SPOT_CHECKS - 1) for i in range(SPOT_CHECKS)}) if count else []


def _from_arrays(images: Any, labels: Any = None, groups: Any = None) -> Part:
    columns = [
        [""] * len(images) if values is None else list(map(label_text, as_list(values))) for values in (labels, groups)
    ]
    if any(len(column) != len(images) for column in columns):
        raise Error(f"there are {len(images)} images, but not as many labels or groups", "give one for each image")
    if hasattr(images, "iloc"):
        images = images.tolist()
    return Part(columns[0], columns[1], images.__getitem__, not isinstance(images, list | np.ndarray | torch.Tensor))


def _hugging_face_names(dataset: Any, column: str) -> list[str] | None:
    return getattr((getattr(dataset, "features", None) or {}).get(column), "names", None)


def _holds_encoded_images(data: Any, named: Columns) -> bool:
    datasets: Any = sys.modules.get("datasets")
    if not isinstance(data, getattr(datasets, "Dataset", ())) or data.format["type"] == "custom":
        return False
    return isinstance(data.features[named.among(data.column_names).image], datasets.Image)


def _from_hugging_face(dataset: Any, named: Columns) -> Part:
    """Its images stay encoded, so that the library's threads decode them."""
    columns = named.among(dataset.column_names)
    plain = dataset.with_format(None)
    labels, groups = (plain.select_columns(key)[:][key] if key else None for key in columns[1:])
    part = _from_arrays(range(len(plain)), None, groups)
    names = _hugging_face_names(plain, columns.label)
    part.labels = [label_text(label, names) for label in labels] if labels else part.labels
    images = plain.select_columns(columns.image).with_format("arrow")

    def image(row: int) -> Any:
        stored = images[row].column(0)[0].as_py()
        return stored["bytes"] or stored["path"] if isinstance(stored, dict) else stored

    part.image, part.runs_users_code = image, False
    return part


def _listed_labels(dataset: Any) -> tuple[list[Any] | None, list[str] | None]:
    """What a data set says of its labels and their names, without loading its images."""
    if isinstance(dataset, torch_data.Subset):
        labels, names = _listed_labels(dataset.dataset)
        return labels and [labels[i] for i in dataset.indices], names
    if isinstance(dataset, torch_data.ConcatDataset):
        lists, named = zip(*map(_listed_labels, dataset.datasets), strict=True)
        if any(names != named[0] for names in named):
            raise Error("the joined data sets number different classes", "give their items the names as labels")
        return list(itertools.chain(*lists)) if all(lists) else None, named[0]
    if getattr(dataset, "target_transform", None) is not None:
        return None, None
    listed = (getattr(dataset, name, None) for name in ("targets", "labels", "_labels"))
    labels = next((as_list(values) for values in listed if isinstance(values, Iterable)), None)
    classes = getattr(dataset, "classes", None)
    is_named = isinstance(classes, list | tuple) and all(isinstance(name, str) for name in classes)
    return labels, list(classes or ()) if is_named else None


def _from_items(dataset: Any, named: Columns) -> Part:
    listed, names = _listed_labels(dataset)
    items = dataset
    if isinstance(dataset, torch_data.IterableDataset) or not hasattr(dataset, "__len__"):
        items = list(itertools.islice(dataset, MOST_STREAMED + 1))
        if len(items) > MOST_STREAMED:
            raise Error(f"the stream has more than {MOST_STREAMED:,} items, which would all be held", "take a part")

    def read(row: int) -> tuple[Any, str, str]:
        """An unreadable item gives its exception in place of its image."""
        try:
            item = items[row]
        except OSError as error:
            return error, "", ""
        if isinstance(item, Mapping):
            image, label, group = named.among(item)
            known = names or _hugging_face_names(dataset, label)
            return item[image], label_text(item.get(label), known), label_text(item.get(group))
        if any(named):
            raise Error("the data's items have no named columns", "leave the ..._column options out")
        image, label = (*item, None)[:2] if isinstance(item, tuple | list) else (item, None)
        return image, label_text(label, names), ""

    def fits(row: int, label: str) -> bool:
        image, own, group = read(row)
        return isinstance(image, OSError) or (own == label and not group)

    count = len(items)
    labels, groups = [label_text(label, names) for label in listed or () if np.ndim(label) == 0], [""] * count
    if len(labels) != count or not all(fits(row, labels[row]) for row in _spread(count)):
        names = None if len(labels) == count else names  # Its items are labelled otherwise than it says.
        found = [read(row)[1:] for row in range(count)]
        labels, groups = [label for label, _ in found], [group for _, group in found]

    def image_at(row: int) -> Any:
        image, label, _ = read(row)
        if isinstance(image, OSError):
            raise image
        if label != labels[row]:
            cause = f"item {row} was listed with the label '{labels[row]}', and came with '{label}'"
            raise Error(cause, "give a data set whose labels do not change")
        return image

    return Part(labels, groups, image_at, runs_users_code=True)


def _part_of(data: Any, named: Columns) -> Part:
    if isinstance(data, torch_data.DataLoader):
        raise TypeError("data cannot be a DataLoader; give its .dataset")
    if isinstance(data, tuple) and len(data) in (2, 3) and all(hasattr(column, "__len__") for column in data):
        return _from_arrays(*data)
    if isinstance(data, torch_data.TensorDataset):
        return _from_arrays(*data.tensors[:2])
    if isinstance(data, np.ndarray | torch.Tensor):
        return _from_arrays(data)
    if isinstance(data, Mapping) or hasattr(data, "iloc"):
        return _from_arrays(*(data[key] if key else None for key in named.among(data.keys())))
    if _holds_encoded_images(data, named):
        return _from_hugging_face(data, named)
    if not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise TypeError(f"data must be a path, a data set, or (images, labels), not a {type(data).__name__}")
    return _from_items(data, named)


def _for_library(image: Any) -> Any:
    if isinstance(image, Image.Image):
        return rgb_pixels(image)
    if isinstance(image, str | bytes | os.PathLike):
        return os.fspath(image)
    if image is None:
        raise OSError("it has no image")
    array = shareable(image)
    if _is_input(array) and (array.ndim != 3 or array.shape[2] <= 4 < array.shape[0]):
        raise Error(
            f"an image is floating-point, of shape {list(array.shape)}, so its range is not known",
            "give uint8 pixels from 0 to 255, or the network's own input as [channels, height, width]",
        )
    return array


def _is_input(image: Any) -> bool:
    return (
        image.is_floating_point()
        if torch.is_tensor(image)
        else isinstance(image, np.ndarray) and image.dtype.kind == "f"
    )


class Table:
    """What src/python/live_objects.cpp lists: a label, a split and a group for each row, and a way to its image."""

    def __init__(self, data: Any, *columns: str) -> None:
        named = Columns(*columns)
        has_splits = isinstance(data, Mapping) and not any(
            named.image == key or str(key).lower() in IMAGE_KEYS for key in data
        )
        parts = {str(split): _part_of(part, named) for split, part in (data if has_splits else {"": data}).items()}
        self.labels = [label for part in parts.values() for label in part.labels]
        self.groups = [group for part in parts.values() for group in part.groups]
        if any(self.groups) and not all(self.groups):
            raise Error("some images are in no group", "give each image one")
        self.splits = [split for split, part in parts.items() for _ in part.labels]
        self._rows = [(part, row) for part in parts.values() for row in range(len(part.labels))]
        self.holds_inputs = any(_is_input(self._image(row)) for row in _spread(len(self._rows)))

    @classmethod
    def opener(cls, data: Any) -> Callable[..., "Table"]:
        return on_calling_thread(functools.partial(cls, data))

    def _image(self, row: int) -> Any:
        part, position = self._rows[row]
        try:
            image = _for_library(part.image(position))
        except OSError as error:
            return (str(error),)
        # A data set may hand out the same memory again.
        return torch.asarray(image, copy=True) if part.runs_users_code and hasattr(image, "dtype") else image

    def fetch(self, row: int) -> Any:
        return (on_calling_thread(self._image) if self._rows[row][0].runs_users_code else self._image)(row)
