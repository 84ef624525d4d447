"""How a pass and training scale over ranks, beside threads."""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import UNSEEN, Command, Table, alternate, describe_machine, measure
from settings import Settings

CORES = len(os.sched_getaffinity(0))
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={CORES}", "--no-python"]
WAYS: dict[str, tuple[Command, int]] = {"one core": ([], 1), "threads": ([], CORES), "ranks": (TORCHRUN, 1)}


def images_per_second(job: Command, launcher: Command, threads: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        options = ["--threads", threads, "--device", "cpu", "--no-cache", "--json"]
        saved = ["--out", out] if job[0] == "finetune" else []
        result = measure([*launcher, UNSEEN, *job, *options, *saved]).result
    return float(result["run"].get("images_per_second") or result["samples"] / result["run"]["seconds"])


def ranks(settings: Settings) -> None:
    columns = f"Job | Model | Images/s on one core | {CORES} threads | {CORES} ranks | Speed-up of the ranks"
    table = Table(settings.page, "ranks", describe_machine(), columns, keys=2)
    images = settings.sizes(500)[0]
    for name in settings.models("ResNet-50", "DINOv2-S"):
        inputs = [settings.inputs.model(name), settings.inputs.photos(images)]
        training = ["--steps", 4, "--test-per-class", 2, "--precision", "fp32"]
        jobs: dict[str, Command] = {
            f"`layers`, {images:,} images": ["layers", *inputs],
            "a training step": ["finetune", *inputs, *training],
        }
        for title, job in jobs.items():
            ways: dict[str, Callable[[], float]] = {way: partial(images_per_second, job, *WAYS[way]) for way in WAYS}
            rates = alternate(ways, settings.rounds())
            speed_up = rates["ranks"] / rates["one core"]
            table.add(title, Path(name).name, *(f"{rate:.1f}" for rate in rates.values()), f"{speed_up:.2f}x")
