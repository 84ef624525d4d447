"""Runs clang-format, clang-tidy, ruff and mypy. With --fix, reformats instead.

clang-tidy takes the sources in the build's own batches. One that it has passed is remembered in the user's cache, by
the content of all our files in it.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "unseen-lint"
SOURCES = sorted(
    path
    for top in ("src", "tests", "cmake", "examples", "bench")
    for kind in ("*.h", "*.cpp")
    for path in (ROOT / top).rglob(kind)
)


def passes(tool: str, *arguments: str | Path) -> bool:
    done = subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def with_includes(source: Path) -> list[Path]:
    files = [source]
    for file in files:
        for name in re.findall(r'#include "(.+)"', file.read_text()):
            files += [path for top in ("src", "tests") if (path := ROOT / top / name).exists() and path not in files]
    return files


def own_units() -> dict[Path, str]:
    """The command for each of our sources that is compiled alone, and for each batch of them."""
    units = json.loads((ROOT / "build/compile_commands.json").read_text())
    commands = {Path(unit["file"]): unit["command"] for unit in units}
    return {file: command for file, command in commands.items() if file in SOURCES or file.parent.name == "Unity"}


def tidy(source: Path, command: str) -> bool:
    flags = [
        flag
        for flag in shlex.split(command.replace("-isystem ", "-isystem"))
        if re.match(r"-(D|I|isystem|std=|fopenmp)", flag)
    ]
    gcc_headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()  # For omp.h.
    inputs = [*with_includes(source), ROOT / ".clang-tidy", *sorted(ROOT.glob("requirements/*.txt"))]
    key = hashlib.sha256("\0".join([*flags, *map(Path.read_text, inputs)]).replace(str(ROOT), "").encode())
    passed = CACHE / key.hexdigest()
    if not passed.exists() and passes(
        "clang-tidy", "--quiet", "--config-file=.clang-tidy", source, "--", *flags, "-idirafter", gcc_headers
    ):
        passed.touch()
    return passed.exists()


def main() -> int:
    if "--fix" in sys.argv:
        results = [passes("clang-format", "-i", *SOURCES), passes("ruff", "format"), passes("ruff", "check", "--fix")]
    else:
        results = [
            passes("clang-format", "--dry-run", "--Werror", *SOURCES),
            passes("ruff", "format", "--check"),
            passes("ruff", "check"),
            passes("mypy"),
        ]
        CACHE.mkdir(parents=True, exist_ok=True)
        commands = own_units()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results += pool.map(tidy, commands, commands.values())
    print(f"lint: {results.count(False)} of {len(results)} checks found something")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
