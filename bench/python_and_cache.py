"""One `layers` job through the command and through Python, and with an empty and a full cache."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import UNSEEN, Table, alternate, describe_machine, measure
from settings import Settings


def times(model: str, photos: Path, rounds: int) -> dict[str, float]:
    import unseen

    def in_python() -> float:
        start = time.perf_counter()
        unseen.layers(model, photos, no_cache=True, quiet=True)
        return time.perf_counter() - start

    def by_command(*options: object, clear: bool = False) -> float:
        if clear:
            unseen.cache(clear=True)
        return measure([UNSEEN, "layers", model, photos, *options]).seconds

    by_command("--no-cache", "--per-class", 2)
    jobs: dict[str, Callable[[], float]] = {
        "command": partial(by_command, "--no-cache"),
        "Python": in_python,
        "empty cache": partial(by_command, clear=True),
        "full cache": by_command,
    }
    return alternate(jobs, rounds)


def python(settings: Settings) -> None:
    os.environ["UNSEEN_CACHE_DIR"] = str(settings.inputs.scratch / "cache")
    columns = "Model | Images | Command | Python | Command, empty cache | Command, full cache"
    table = Table(settings.page, "python", describe_machine(), columns, keys=2)
    for images in settings.sizes(500):
        for name in settings.models("ViT-B", "ResNet-50"):
            seconds = times(settings.inputs.model(name), settings.inputs.photos(images), settings.rounds(3))
            table.add(Path(name).name, f"{images:,}", *(f"{value:.1f}" for value in seconds.values()))
