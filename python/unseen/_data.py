"""Lets the library read torch data sets, Hugging Face data sets, and arrays with labels."""

import contextlib
import dataclasses
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils import data as torch_data

from _unseen import core
from _unseen.bitmaps import rgb_pixels
from _unseen.errors import Error

from ._arrays import as_list, label_text, shareable
from ._caller import on_calling_thread

IMAGE_KEYS = ("image", "img", "images", "pixel_values", "x")
MOST_STREAMED = 200_000
SPOT_CHECKS = 8


class Columns(NamedTuple):
    """Keys of a table or of its items; "" where there is none."""

    image: str
    label: str
    group: str
    split: str = ""


@dataclasses.dataclass
class Reading:
    """What the user said of the columns, and what is reported back."""

    named: Columns
    advance: Callable[[int, int], None]
    notes: dict[str, None] = dataclasses.field(default_factory=dict)
    renumbers_classes: bool = False
    _found: dict[tuple[str, ...], Columns] = dataclasses.field(default_factory=dict)

    def look_for_columns(self, keys: Iterable[Any]) -> Columns:
        """Those of a list in a file, but pixels come before a path."""
        known = [key for key in keys if isinstance(key, str)]
        image = self.named.image or next((key for key in known if key.lower() in IMAGE_KEYS), "")
        found = Columns(*core.columns_among(known, image, self.named.label, self.named.group))
        return found._replace(label="y") if not found.label and "y" in known else found

    def columns(self, keys: Iterable[Any]) -> Columns:
        if (known := tuple(keys)) not in self._found:
            found = self._found[known] = self.look_for_columns(known)
            has_labels = any("label" in str(key).lower() for key in known)
            wanted = {"path": True, "label": has_labels or self.named.label, "group": self.named.group}
            for (option, is_wanted), column in zip(wanted.items(), found, strict=False):
                if is_wanted and not column:
                    cause = f"it is not clear which of {list(known)} is the {option} column"
                    raise Error(cause, f"say which with {option}_column=")
            if found.group:
                self.notes[f"Images are grouped by the column '{found.group}'."] = None
        return self._found[known]


@dataclasses.dataclass
class Part:
    """The rows of one table or data set."""

    image: Callable[[int], Any]
    labels: list[str]
    groups: list[str]
    splits: list[str]
    runs_users_code: bool = False


def _spread(count: int) -> list[int]:
    return sorted({i * (count - 1) // (SPOT_CHECKS - 1) for i in range(SPOT_CHECKS)}) if count else []


def _texts(values: Any, count: int, names: list[str] | None = None) -> list[str]:
    texts = [""] * count if values is None else [label_text(value, names) for value in as_list(values)]
    if len(texts) != count:
        raise Error(f"there are {count} images, but not as many labels or groups", "give one for each image")
    return texts


def _from_arrays(images: Any, labels: Any = None, groups: Any = None, splits: Any = None) -> Part:
    if hasattr(images, "iloc"):
        images = images.tolist()
    count, is_plain = len(images), isinstance(images, list | np.ndarray | torch.Tensor)
    return Part(images.__getitem__, _texts(labels, count), _texts(groups, count), _texts(splits, count), not is_plain)


def _hugging_face_names(dataset: Any, column: str) -> list[str] | None:
    return getattr((getattr(dataset, "features", None) or {}).get(column), "names", None)


def _holds_encoded_images(data: Any, reading: Reading) -> bool:
    datasets: Any = sys.modules.get("datasets")
    is_theirs: bool = isinstance(data, getattr(datasets, "Dataset", ()))
    if not is_theirs or data.format["type"] == "custom":
        return False
    return isinstance(data.features[reading.columns(data.column_names).image], datasets.Image)


def _from_hugging_face(dataset: Any, reading: Reading) -> Part:
    """Its images stay encoded, so that the library's threads decode them."""
    columns = reading.columns(dataset.column_names)
    plain = dataset.with_format(None)
    labels, groups, splits = (
        _texts(plain.select_columns(key)[:][key] if key else None, len(plain), _hugging_face_names(plain, key))
        for key in columns[1:]
    )
    images = plain.select_columns(columns.image).with_format("arrow")

    def image(row: int) -> Any:
        stored = images[row].column(0)[0].as_py()
        return stored["bytes"] or stored["path"] if isinstance(stored, dict) else stored

    return Part(image, labels, groups, splits)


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


def _from_items(dataset: Any, reading: Reading) -> Part:
    listed, names = _listed_labels(dataset)
    items = dataset
    if isinstance(dataset, torch_data.IterableDataset) or not hasattr(dataset, "__len__"):
        items = list(itertools.islice(dataset, MOST_STREAMED + 1))
        if len(items) > MOST_STREAMED:
            raise Error(f"the stream has more than {MOST_STREAMED:,} items, which would all be held", "take a part")

    def read(row: int) -> tuple[Any, tuple[str, ...]]:
        """The image, and its label, group and split."""
        item = items[row]
        if isinstance(item, Mapping):
            image, label, *others = reading.columns(item)
            known = names or _hugging_face_names(dataset, label)
            return item[image], (label_text(item.get(label), known), *(label_text(item.get(key)) for key in others))
        if any(reading.named):
            raise Error("the data's items have no named columns", "leave the ..._column options out")
        pair = [*item, None] if isinstance(item, tuple | list) else [item, None]
        return pair[0], (label_text(pair[1], names), "", "")

    def facts_of(row: int, if_unreadable: tuple[str, ...]) -> tuple[str, ...]:
        try:
            return read(row)[1]
        except OSError:
            return if_unreadable

    count = len(items)
    facts: list[tuple[str, ...]] = [(label_text(label, names), "", "") for label in listed or () if np.ndim(label) == 0]
    if len(facts) != count or any(facts_of(row, facts[row]) != facts[row] for row in _spread(count)):
        names = None if facts else names  # Its items are labelled otherwise than it says.
        facts = []
        for row in range(count):
            facts.append(facts_of(row, ("", "", "")))
            reading.advance(row, count)
    reading.renumbers_classes |= bool(names)

    def image_at(row: int) -> Any:
        image, (label, *_) = read(row)
        if label != facts[row][0]:
            cause = f"item {row} was listed with the label '{facts[row][0]}', and came with '{label}'"
            raise Error(cause, "give a data set whose labels do not change")
        return image

    labels, groups, splits = ([fact[column] for fact in facts] for column in range(3))
    return Part(image_at, labels, groups, splits, runs_users_code=True)


def _part_of(data: Any, reading: Reading) -> Part:
    if isinstance(data, torch_data.DataLoader):
        raise TypeError("data cannot be a DataLoader; give its .dataset")
    if isinstance(data, str | os.PathLike):
        raise TypeError("a split cannot be a path; give the folder that holds the splits, or an ImageFolder for each")
    if isinstance(data, tuple) and len(data) in (2, 3) and all(hasattr(column, "__len__") for column in data):
        return _from_arrays(*data)
    if isinstance(data, torch_data.TensorDataset):
        return _from_arrays(*data.tensors[:2])
    if isinstance(data, np.ndarray | torch.Tensor):
        return _from_arrays(data)
    if isinstance(data, Mapping) or hasattr(data, "iloc"):
        return _from_arrays(*(data[key] if key else None for key in reading.columns(data.keys())))
    if _holds_encoded_images(data, reading):
        return _from_hugging_face(data, reading)
    if not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise TypeError(f"data must be a path, a data set, or (images, labels), not a {type(data).__name__}")
    return _from_items(data, reading)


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
            f"an image of shape {list(array.shape)} is no network's input, and as floats its range is not known",
            "give uint8 pixels from 0 to 255, or the network's own input as [channels, height, width], or a "
            "point cloud as [points, 3]",
        )
    return array


def _is_cloud(image: Any) -> bool:
    return _holds_floats(image) and image.ndim == 2 and image.shape[1] == 3


def _is_input(image: Any) -> bool:
    return _holds_floats(image) and not _is_cloud(image)


def _holds_floats(image: Any) -> bool:
    return (
        image.is_floating_point()
        if torch.is_tensor(image)
        else isinstance(image, np.ndarray) and image.dtype.kind == "f"
    )


class Table:
    """What src/python/live_objects.cpp lists: a label, a split and a group for each row, and a way to its image."""

    def __init__(self, data: Any, advance: Callable[[int, int], None], *columns: str) -> None:
        reading = Reading(Columns(*columns), advance)
        has_splits = isinstance(data, Mapping) and not reading.look_for_columns(data).image
        parts = {str(split): _part_of(part, reading) for split, part in (data if has_splits else {"": data}).items()}
        self.labels = [label for part in parts.values() for label in part.labels]
        self.groups = [group for part in parts.values() for group in part.groups]
        if any(self.groups) and not all(self.groups):
            raise Error("some images are in no group", "give each image one")
        self.splits = [split or own for split, part in parts.items() for own in part.splits]
        self.notes, self.renumbers_classes = list(reading.notes), reading.renumbers_classes
        self._rows = [(part, row) for part in parts.values() for row in range(len(part.labels))]
        self.holds_inputs = self.holds_clouds = False
        for row in _spread(len(self._rows)):
            with contextlib.suppress(OSError):
                image = self._image(row)
                self.holds_inputs |= _is_input(image)
                self.holds_clouds |= _is_cloud(image) or (isinstance(image, str) and core.has_shape_extension(image))

    @classmethod
    def opener(cls, data: Any) -> Callable[..., "Table"]:
        return on_calling_thread(functools.partial(cls, data))

    def _image(self, row: int) -> Any:
        part, position = self._rows[row]
        image = _for_library(part.image(position))
        # A data set may hand out the same memory again.
        return torch.asarray(image, copy=True) if part.runs_users_code and hasattr(image, "dtype") else image

    def fetch(self, row: int) -> Any:
        return (on_calling_thread(self._image) if self._rows[row][0].runs_users_code else self._image)(row)
