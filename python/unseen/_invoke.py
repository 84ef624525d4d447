"""Turns a call of a command's function into an Invocation."""

import contextlib
import functools
import inspect
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ParamSpec

import numpy as np
import torch
from PIL import Image

from _unseen import core
from _unseen.errors import Error

from ._arrays import as_list, label_text, shareable
from ._caller import call_library
from ._data import Table
from ._module import ModuleAdaptor
from ._result import Result

P = ParamSpec("P")

_TAKES = {
    info["name"]: {option["name"]: option["takes"] for option in info["options"]}
    for info in json.loads(core.describe_commands())
}


def _show_progress(text: str) -> None:
    with contextlib.suppress(Exception):  # A closed stream is no reason to lose the result.
        sys.stderr.write(text)
        sys.stderr.flush()


def _can_redraw() -> bool:
    with contextlib.suppress(Exception):
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    return False


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"an option cannot be a {type(value).__name__}")


def _feature_arrays(features: Any) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, values in (features if isinstance(features, Mapping) else {"features": features}).items():
        is_text = not isinstance(values, torch.Tensor) and np.asarray(values).dtype.kind in "OU"
        arrays[str(name)] = [label_text(value) for value in as_list(values)] if is_text else shareable(values)
    return arrays


def _is_one_image(value: Any) -> bool:
    """Other arrays of three axes are many grey images."""
    if isinstance(value, np.ndarray | torch.Tensor) and value.ndim == 3:
        return bool(value.shape[2] == 3 or "float" in str(value.dtype))
    return isinstance(value, Image.Image)


def _hand_over(invocation: core.Invocation, option: str, takes: str, value: Any, names: list[str]) -> Any:
    """Gives what stands for `value` among the options: for an object, the name that it was handed over under."""

    def added(add: Callable[[str, Any], None], title: str, live: Any) -> str:
        further = (f"<{title} ({option}{f' {i}' if i > 1 else ''})>" for i in itertools.count(1))
        name = next(name for name in itertools.chain([f"<{title}>"], further) if name not in names)
        names.append(name)
        add(name, live)
        return name

    if takes == "PATHS":
        value = [*value] if isinstance(value, Iterator) else value
        are_paths = isinstance(value, list | tuple) and all(isinstance(item, str | os.PathLike) for item in value)
        items = value if are_paths else [[value] if _is_one_image(value) else value]
        return [_hand_over(invocation, option, "DATA", item, names) for item in items]
    if takes == "MODELS":
        models = value if isinstance(value, list | tuple) else [value]
        return ",".join(os.fspath(_hand_over(invocation, option, "MODEL", model, names)) for model in models)
    if isinstance(value, str | os.PathLike):
        is_path = takes in ("MODEL", "DATA", "FEATURES", "FILE", "DIR")
        return os.path.expanduser(value) if is_path else value  # noqa: PTH111
    if takes == "NAME=N" and isinstance(value, Mapping):
        return [f"{name}={count}" for name, count in value.items() if count]
    if takes.startswith("NAME=") and isinstance(value, Mapping):
        each = takes.removeprefix("NAME=")
        return [
            f"{name}={os.fspath(_hand_over(invocation, option, each, data, names))}" for name, data in value.items()
        ]
    if takes == "MODEL,...":
        return [_hand_over(invocation, option, "MODEL", model, names) for model in value]
    if takes == "MODEL" and isinstance(value, torch.nn.Module):
        adaptor = ModuleAdaptor(value)
        return added(invocation.add_model, adaptor.architecture, adaptor)
    if takes == "DATA":
        title = "arrays" if isinstance(value, tuple) else type(value).__name__
        return added(invocation.add_data, title, Table.opener(value))
    if takes == "FEATURES" and isinstance(value, tuple):
        value = dict(zip(("features", "labels", "groups"), value, strict=False))
    if (takes == "FEATURES" or option in ("features", "against")) and (
        isinstance(value, Mapping) or hasattr(value, "__array__")
    ):
        return added(invocation.add_features, "features", _feature_arrays(value))
    if option == "labels":
        return json.dumps(value if isinstance(value, dict) else [label_text(label) for label in as_list(value)])
    if takes in ("MODEL", "FILE", "DIR"):
        kinds = "an id, a path or a torch.nn.Module" if takes == "MODEL" else "a path"
        raise TypeError(f"{option} must be {kinds}, not a {type(value).__name__}")
    return value.type if isinstance(value, torch.device) else value


def _run(name: str, options: dict[str, Any]) -> Result:
    invocation = core.Invocation(name)
    write = None if options.pop("quiet", False) else _show_progress
    if config := options.pop("config", None):
        invocation.read_config(os.fspath(config))
    names: list[str] = []
    reads_features = "features" in options or (name == "ood" and "model" not in options and not config)
    for option, value in options.items():
        takes = _TAKES[name][option].replace("DATA", "FEATURES") if reads_features else _TAKES[name][option]
        text = json.dumps(_hand_over(invocation, option, takes, value, names), default=_plain, allow_nan=False)
        try:
            invocation.set(option, text)
        except Error as error:
            raise TypeError(str(error)) from None
    threads = min(max(int(options.get("threads", 0)), 0), os.cpu_count() or 1)
    return Result(call_library(lambda: invocation.run(write, _can_redraw()), threads=threads))


def command(declared: Callable[P, Result]) -> Callable[P, Result]:
    """Gives a body to the declaration of a command's function."""
    signature = inspect.signature(declared)

    @functools.wraps(declared)
    def run(*args: P.args, **kwargs: P.kwargs) -> Result:
        declared(*args, **kwargs)  # So that Python itself explains a wrong argument.
        given = signature.bind(*args, **kwargs).arguments
        return _run(declared.__name__, {name: value for name, value in given.items() if value is not None})

    return run
