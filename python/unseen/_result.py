"""What a command returns."""

import functools
import html
import json
import os
import pathlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from _unseen import core
from _unseen.errors import Error

from ._caller import call_library
from ._types import Path

if TYPE_CHECKING:
    import pandas


class Record(dict[str, Any]):
    """A dict whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no '{name}' here; there are {', '.join(self)}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class _Copy:
    """What is left of a core.Result in another process: all that it can show, but not the means to save it."""

    def __init__(self, result: core.Result) -> None:
        shown = ("json", "text", "html", "tables", "arrays", "row_names", "has_report")
        self._answers = {name: getattr(result, name)() for name in shown} | {"complete": None}

    def __getattr__(self, name: str) -> Any:
        if name == "save":
            raise Error("a Result that was pickled or copied cannot be saved", "save the original, or give out=")
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda: self._answers[name]


class Result:
    """Each key of the command's JSON is an attribute: `result.best_layer`, `result.layers[0].knn`.

    Printing it gives the command's tables, and a notebook shows its report.
    """

    __module__ = "unseen"

    def __init__(self, result: core.Result) -> None:
        self._result = result
        self._values: Record = json.loads(result.json(), object_pairs_hook=Record)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return Record.__getattr__(self._values, name)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (_Copy(self._completed()),)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._values]

    def __repr__(self) -> str:
        return self._result.text().strip("\n")

    def _repr_html_(self) -> str:
        if not self._result.has_report():
            return f"<pre>{html.escape(repr(self))}</pre>"
        page = html.escape(call_library(self._completed().html))
        style = "width:100%;height:760px;border:0;resize:vertical"
        return f'<div><iframe sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{page}"></iframe></div>'

    def _completed(self) -> core.Result:
        call_library(self._result.complete)
        return self._result

    @functools.cached_property
    def arrays(self) -> dict[str, np.ndarray[Any, Any]]:
        """From `unseen.features`: each layer's [rows, width] features in order, the `labels` and any `logits`."""
        arrays = self._result.arrays()
        order = [tensor.name for tensor in self._values.get("tensors", [])]
        return {name: arrays[name] for name in [*order, *arrays]}

    @functools.cached_property
    def paths(self) -> list[str]:
        """From `unseen.features`: the name of the image in each row."""
        return list(json.loads(self._result.row_names()))

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return dict(json.loads(self._result.json()))

    def to_pandas(self, table: str | None = None) -> "pandas.DataFrame":
        """The main table, or the one that `save` writes as `<table>.csv`."""
        import pandas

        tables = json.loads((self._result if table is None else self._completed()).tables())
        if table is not None and table not in tables:
            raise KeyError(f"there is no table '{table}'; there are {', '.join(filter(None, tables)) or 'none'}")
        header, *rows = next(iter(tables.values()), [[]]) if table is None else tables[table]
        return pandas.DataFrame(rows, columns=header)

    def save(self, out: Path) -> pathlib.Path:
        """Writes what --out does, and returns the path of the report or, for `unseen.features`, of the file."""
        path = pathlib.Path(out).expanduser()
        call_library(functools.partial(self._completed().save, os.fspath(path)))
        return path / "report.html" if path.is_dir() else path
