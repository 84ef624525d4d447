"""What the benchmarks share: timing whole processes in turn, and writing tables into the page."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(os.environ.get("UNSEEN_BUILD", ROOT / "build")) / "bin"
UNSEEN = PROGRAMS / "unseen"
Command = Sequence[object]

CPU = Path("/proc/cpuinfo").read_text()
SETS = {"amx_bf16": "AMX", "avx512_bf16": "AVX-512 and bf16", "avx512f": "AVX-512", "avx2": "AVX2", "asimd": "Neon"}
INSTRUCTIONS = next((name for flag, name in SETS.items() if flag in CPU.split()), "no vectors")

# A process starts with its parent's peak memory, so a small one stands between.
LAUNCHER = """import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss * 1024}")
sys.exit(status != 0)"""


@dataclass
class Run:
    seconds: float
    gigabytes: float
    output: str

    @property
    def result(self) -> Any:
        """The JSON that ends the output. Peers' libraries may print things before it."""
        return json.loads(self.output[("\n" + self.output).rindex("\n{") :])


def script(name: str) -> Command:
    return [sys.executable, ROOT / f"bench/{name}.py"]


def measure(command: Command) -> Run:
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile("r") as usage:
        done = subprocess.run(
            [sys.executable, "-IS", "-c", LAUNCHER, usage.name, *words], capture_output=True, text=True
        )
        if done.returncode != 0:
            sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
        seconds, peak = map(float, usage.read().split())
    return Run(seconds, peak / 1e9, done.stdout)


def alternate(jobs: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median figure of each job. They take turns, so that a drift in the machine's speed falls on all."""
    figures = [{name: job() for name, job in jobs.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in figures) for name in jobs}


def race(commands: Mapping[str, Command], rounds: int) -> dict[str, Run]:
    """The same for processes: the median run of each."""
    runs = [{name: measure(command) for name, command in commands.items()} for _ in range(rounds)]
    return {name: sorted((turn[name] for turn in runs), key=lambda run: run.seconds)[rounds // 2] for name in commands}


def require_agreement(what: str, gap: float, limit: float) -> None:
    if not gap <= limit:
        sys.exit(f"{what} differ by {gap:.3g}, which is over {limit}: the two sides did not do the same work")


def describe_machine(*libraries: str) -> str:
    cpu = next((line for line in CPU.splitlines() if "model name" in line), "CPU")
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", *libraries))
    return f"{cpu.split(': ')[-1]}, {len(os.sched_getaffinity(0))} cores with {INSTRUCTIONS}; {versions}."


class Table:
    """One of those between `<!-- bench: NAME -->` and `<!-- end -->`, where each instruction set has its own.

    A row replaces the one with the same first `keys` cells. Rows that were measured under another caption, which names
    the machine and the versions, are dropped.
    """

    def __init__(self, page: Path, name: str, caption: str, columns: str, keys: int = 1) -> None:
        self.page, self.caption, self.columns, self.keys = page, caption, columns.split(" | "), keys
        self.pattern = re.compile(rf"(?<=<!-- bench: {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
        block = self.pattern.search(page.read_text())
        if block is None:
            sys.exit(f"{page} has no line <!-- bench: {name} -->; give --page a copy of docs/performance.md")
        tables = re.findall(r"(?:^\|.*\n)+\n(?:.+\n)+", block[0], re.MULTILINE)
        self.others = [table for table in tables if f"with {INSTRUCTIONS};" not in table]
        lines = next((table for table in tables if caption in table), "").splitlines()
        rows = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]
        self.rows = {tuple(row[:keys]): row for row in rows[1:]} if rows[:1] == [self.columns] else {}
        print(f"\n{caption}\n| {columns} |", flush=True)

    def add(self, *cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)
        self.rows[cells[: self.keys]] = list(cells)
        self.write()

    def write(self, summary: str = "") -> None:
        header, *rows = (f"| {' | '.join(row)} |" for row in (self.columns, *self.rows.values()))
        lines = [header, "|---|" + "--:|" * (len(self.columns) - 1), *rows, "", f"{summary} {self.caption}".strip(), ""]
        block = "\n".join([*self.others, "\n".join(lines)])
        draft = self.page.with_suffix(".tmp")
        draft.write_text(self.pattern.sub(lambda _: block, self.page.read_text(), count=1))
        draft.replace(self.page)
