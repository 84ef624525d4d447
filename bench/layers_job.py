"""Times the whole `unseen layers` job beside the reference stack, each in a new process, and prints a table.

Models are downloaded, and the peers' batch sizes tuned, before any clock starts. Run it on an idle machine.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
UNSEEN = str(ROOT / "build/bin/unseen")
REFERENCE = [sys.executable, str(ROOT / "bench/reference_layers.py")]
FASHION = Path("/usr/share/datasets/fashion-mnist")
MODELS = ["google/vit-base-patch16-224", "microsoft/resnet-50"]


@dataclass
class Run:
    seconds: float
    peak_bytes: int
    output: str


def measure(command: list[str]) -> Run:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        return Run(seconds, usage.ru_maxrss * 1024, output.read())


def describe_machine() -> str:
    cpu = next((line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line), "CPU")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "pillow", "scikit-learn"))
    return f"{cpu.split(': ')[-1]}, {len(os.sched_getaffinity(0))} cores; {libraries}"


def write_photos(folder: Path, count: int) -> None:
    """Fashion-MNIST, enlarged to the size of a typical photograph so that decoding and resizing cost what they do."""
    pixels = gzip.decompress((FASHION / "t10k-images-idx3-ubyte.gz").read_bytes())
    labels = np.frombuffer(gzip.decompress((FASHION / "t10k-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
    for label in range(10):
        (folder / str(label)).mkdir(parents=True)
        for row in np.flatnonzero(labels == label)[: count // 10]:
            photo = Image.fromarray(images[row]).resize((500, 375), Image.Resampling.BICUBIC).convert("RGB")
            photo.save(folder / f"{label}/{row}.jpg", quality=90)


def largest_gaps(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    """The first layer is left out: a ViT's is constant, and ties in it are broken differently."""
    pairs = list(zip(ours["layers"], theirs["layers"], strict=True))[1:]
    return " / ".join(f"{max(abs(a[index] - b[index]) for a, b in pairs):.3f}" for index in ("nmi", "knn", "probe"))


def compare(model: str, folder: Path, scratch: Path, rounds: int) -> None:
    ours = [UNSEEN, "layers", model, str(folder), "--no-cache", "--json", "--out", str(scratch / "report")]
    measure([*ours, "--per-class", "2"])
    commands = {"unseen": ours}
    for name, flags in (("reference, fp32", []), ("reference, bf16 and channels last", ["--tuned"])):
        batch_size = measure([*REFERENCE, model, str(folder), *flags]).output.strip()
        commands[f"{name} (batch {batch_size})"] = [*REFERENCE, model, str(folder), *flags, "--batch-size", batch_size]
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(measure(command))

    result = json.loads(runs["unseen"][0].output)
    our_seconds = statistics.median(run.seconds for run in runs["unseen"])
    for name, timed in runs.items():
        seconds = statistics.median(run.seconds for run in timed)
        peak = max(run.peak_bytes for run in timed) / 1e9
        if name == "unseen":
            cells = [f"unseen, {result['run']['precision']}", f"{seconds:.1f}", "", f"{peak:.2f}", ""]
        else:
            gaps = largest_gaps(result, json.loads(timed[0].output))
            cells = [name, f"{seconds:.1f}", f"{seconds / our_seconds:.2f}x", f"{peak:.2f}", gaps]
        print(f"| {model} | {result['samples']:,} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of class folders, in place of the generated photos")
    parser.add_argument("--images", type=int, default=1000, help="how many photos to generate")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rounds", type=int, default=1, help="the table gives the median")
    parser.add_argument("--skip-memory", action="store_true", help="leave out the run on 10,000 images")
    options = parser.parse_args()

    print(f"{describe_machine()}\n")
    print("| Model | Images | Stack | Seconds | Our speed-up | Peak GB | Largest gap from ours: NMI / kNN / probe |")
    print("|---|--:|---|--:|--:|--:|---|", flush=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if options.data is None:
            write_photos(scratch / "photos", options.images)
        for model in options.models:
            compare(model, options.data or scratch / "photos", scratch, options.rounds)
        print(f"\n`unseen --help`: {statistics.median(measure([UNSEEN, '--help']).seconds for _ in range(5)):.2f} s")
        if not options.skip_memory:
            large = measure([UNSEEN, "layers", MODELS[0], str(FASHION), "--no-cache", "--out", str(scratch / "report")])
            print(f"{MODELS[0]} on 10,000 images: {large.seconds:.0f} s, peak {large.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
