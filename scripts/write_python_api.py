"""Writes a typed, documented Python function for each command, and the stubs, into a built package. Usage: FOLDER"""

import importlib
import json
import sys
import textwrap
from pathlib import Path
from typing import Any

from nanobind.stubgen import StubGen

Option = dict[str, Any]

HEAD = '''"""One function for each command, generated from the commands' own descriptions of their options."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from ._invoke import command
from ._result import Result
from ._types import Data, Features, Labels, Model, Path, Values
'''
SHARED: list[Option] = [
    {"name": "config", "help": "Options from a TOML or JSON file; arguments win", "default": "", "takes": "FILE"},
    {"name": "quiet", "help": "Show no progress", "default": False, "takes": ""},
]
BY_NAME = {"features": "Features", "labels": "Labels", "against": "Model | Features"}
LISTS = {
    "NAME=N": "Mapping[str, int] | Values",
    "NAME=DATA": "Mapping[str, Data] | Values",
    "MODEL,...": "Iterable[Model] | str",
    "PATHS": "Data",
}
BY_PLACEHOLDER = {"MODEL": "Model", "MODELS": "Model | Sequence[Model]", "DATA": "Data", "FILE": "Path", "DIR": "Path"}


def parameter(option: Option) -> str:
    default = option["default"]
    kind = BY_NAME.get(option["name"]) or BY_PLACEHOLDER.get(option["takes"]) or type(default).__name__
    if isinstance(default, list):
        kind, default = LISTS.get(option["takes"], "Values"), tuple(default)
    elif default is None:
        kind, default = "float", ""
    elif option.get("choices"):
        kind = f"Literal{option['choices']}"
    if option.get("is_required"):
        return f"{option['name']}: {kind}"
    return (
        f"{option['name']}: {kind} | None = None" if default in ("", ()) else f"{option['name']}: {kind} = {default!r}"
    )


def described(option: Option) -> str:
    choices = f" ({', '.join(option['choices'])})" if option.get("choices") else ""
    line = f"{option['name']}: {option['help']}{choices}."
    return textwrap.fill(line, 100, initial_indent=" " * 8, subsequent_indent=" " * 12)


def function(info: dict[str, Any]) -> str:
    options = sorted([*info["options"], *SHARED], key=lambda option: not option.get("is_positional"))
    parameters = [parameter(option) for option in options]
    parameters.insert(sum(bool(option.get("is_positional")) for option in options), "*")
    return "\n".join(
        [
            f"\n\n@command\ndef {info['name']}(",
            *(f"    {text}," for text in parameters),
            f') -> Result:\n    """{info["summary"]}.\n\n    Args:',
            *map(described, options),
            '    """\n',
        ]
    )


def main() -> None:
    folder = Path(sys.argv[1])
    sys.path.insert(0, str(folder))
    core = importlib.import_module("_unseen.core")
    commands = json.loads(core.describe_commands())
    source = f"{HEAD}\n__all__ = {[info['name'] for info in commands]}\n{''.join(map(function, commands))}"
    for suffix in ("py", "pyi"):
        (folder / f"unseen/commands.{suffix}").write_text(source)
    stubs = StubGen(core, quiet=True)
    stubs.put(core)
    (folder / "_unseen/core.pyi").write_text(stubs.get())


if __name__ == "__main__":
    main()
