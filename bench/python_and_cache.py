"""Times one `layers` job through the command and through Python, and with an empty and a full cache."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from layers_job import MODELS, UNSEEN, describe_machine, measure, write_photos

import unseen


def compare(model: str, photos: Path, rounds: int) -> None:
    command = [UNSEEN, "layers", model, str(photos)]
    jobs: dict[str, Callable[[], object]] = {
        "command": lambda: measure([*command, "--no-cache"]),
        "Python": lambda: unseen.layers(model, photos, no_cache=True, quiet=True),
        "empty cache": lambda: measure(command),
        "full cache": lambda: measure(command),
    }
    samples = len(list(photos.glob("*/*")))
    measure([*command, "--no-cache", "--per-class", "2"])
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        unseen.cache(clear=True)
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    cells = " | ".join(f"{statistics.median(values):.1f}" for values in seconds.values())
    print(f"| {model} | {samples:,} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=500, help="how many photos to generate")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rounds", type=int, default=3, help="the table gives the median")
    options = parser.parse_args()

    print(f"{describe_machine()}\n")
    print("| Model | Images | Command | Python | Command, empty cache | Command, full cache |")
    print("|---|--:|--:|--:|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as name:
        os.environ["UNSEEN_CACHE_DIR"] = name
        write_photos(Path(name) / "photos", options.images)
        for model in options.models:
            compare(model, Path(name) / "photos", options.rounds)


if __name__ == "__main__":
    main()
