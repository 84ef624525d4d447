"""Out-of-distribution and anomaly detection."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from harness import UNSEEN, Command, Run, Table, describe_machine, measure, race, require_agreement, script
from safetensors.numpy import save_file
from settings import Settings

# How far AUROCs may differ. Each side fits its own probe, and stops where its own tolerance is met.
AGREEMENT = {"knn": 0.01, "msp": 0.06, "ebo": 0.06}


def comparison(model: list[str], sets: Mapping[str, Path], *options: object) -> Command:
    named = [
        word for role, path in sets.items() for word in (f"--{role}", f"{role}={path}" if role in "near far" else path)
    ]
    return [UNSEEN, "ood", *model, *named, "--json", "--no-cache", "--device", "cpu", *options]


def against_pytorch_ood(settings: Settings, model: list[str], sets: Mapping[str, Path]) -> tuple[Run, Run]:
    """The same detectors and grids on both sides, and the same images held out."""
    from peer_ood import GRIDS

    out = settings.inputs.scratch / "ood"
    measure(comparison(model, sets, "--detectors", "msp", "--out", out))
    held_out: dict[str, list[str]] = {"validation": [], "calibration": []}
    with (out / "scores.csv").open() as file:
        for row in csv.DictReader(file):
            held_out.get(row["part"], []).append(f"{row['set'] if row['set'] in sets else 'train'}:{row['path']}")
    (out / "held-out.json").write_text(json.dumps(held_out))
    ours = comparison(model, sets, "--detectors", ",".join(GRIDS), "--no-depth")
    theirs = [*script("peer_ood"), out / "held-out.json", *sets.values(), *(f"--model={name}" for name in model)]
    mine, other = race({"unseen": ours, "peer": theirs}, settings.rounds()).values()
    for entry in mine.result["detectors"]:
        for kind in ("near", "far") if entry["name"] in AGREEMENT else ():
            gap = abs(entry[kind]["auroc"] - other.result["aurocs"][entry["name"]][kind])
            require_agreement(f"the AUROCs of {entry['name']}", gap, AGREEMENT[entry["name"]])
    return mine, other


def ood(settings: Settings) -> None:
    columns = "Model | Images | Seconds | pytorch-ood | Speed-up | Peak GB, ours / peer"
    table = Table(settings.page, "ood", describe_machine("pytorch-ood", "transformers"), columns, keys=2)
    for name in settings.models("ResNet-50", "DINOv2-S"):
        for count in settings.sizes(300):
            ours, theirs = against_pytorch_ood(settings, [settings.inputs.model(name)], settings.inputs.open_set(count))
            times = f"{ours.seconds:.0f}", f"{theirs.seconds:.0f}", f"{theirs.seconds / ours.seconds:.1f}x"
            table.add(name, f"{count:,}", *times, f"{ours.gigabytes:.1f} / {theirs.gigabytes:.1f}")


def saved_sets(settings: Settings, rows: int, classes: int, width: int, tested: int) -> dict[str, Path]:
    """Gaussian classes, of which a further tenth is near and another far."""
    random = np.random.default_rng(0)
    spread = np.arange(10, width + 10, dtype=np.float32) ** -0.5
    centres = (0.35 * random.standard_normal((classes + 20, width)) * spread).astype(np.float32)
    sets = {}
    for role, count, first, number in (
        ("train", rows, 0, classes),
        ("test", tested, 0, classes),
        ("near", tested // 2, classes, 10),
        ("far", tested // 2, classes + 10, 10),
    ):
        labels = np.arange(count) % number
        points = random.standard_normal((count, width), np.float32)
        for start in range(0, count, 10_000):
            block = points[start : start + 10_000]
            block[:] = np.abs(
                block * spread * (1.03 if role == "far" else 1) + centres[first + labels[start : start + 10_000]]
            )
        sets[role] = settings.inputs.scratch / f"{role}.safetensors"
        save_file({"embedding": points, "labels": labels}, sets[role])
    return sets


def ood_features(settings: Settings) -> None:
    columns = "Training rows | Width | Classes | Seconds | pytorch-ood | Speed-up"
    table = Table(settings.page, "ood_features", describe_machine("pytorch-ood", "scikit-learn"), columns, keys=2)
    for rows in settings.sizes(2000, 10_000):
        for width, classes in ((768, 100), (2048, 10)):
            ours, theirs = against_pytorch_ood(settings, [], saved_sets(settings, rows, classes, width, rows // 4))
            mine, other = ours.seconds, theirs.result["seconds"]
            table.add(f"{rows:,}", f"{width:,}", str(classes), f"{mine:.1f}", f"{other:.1f}", f"{other / mine:.1f}x")


def ood_memory(settings: Settings) -> None:
    columns = "Training rows | Detectors | Seconds | Peak GB | Of which the mapped file"
    table = Table(settings.page, "ood_memory", describe_machine(), columns)
    names = [entry["name"] for entry in measure([UNSEEN, "list", "--json"]).result["detectors"] if not entry["trains"]]
    needs_more = ("mcm", "knn", "relation", "sem", "sem-style", "gram", "odin", "mdsens", "rankfeat", "patchcore")
    names = [name for name in names if name not in needs_more and not name.startswith("adascale")]
    for rows in settings.sizes(1_000_000):
        sets = saved_sets(settings, rows, 100, 768, 2000)
        run = measure(comparison([], sets, "--detectors", ",".join(names)))
        mapped = sets["train"].stat().st_size / 1e9
        table.add(f"{rows:,}", str(len(names)), f"{run.seconds:.0f}", f"{run.gigabytes:.2f}", f"{mapped:.2f}")


def patchcore(settings: Settings) -> None:
    columns = "Data | Side | Seconds | Peak GB | Image AUROC | Pixel AUROC | AUPRO"
    table = Table(settings.page, "patchcore", describe_machine("anomalib"), columns, keys=2)
    for model in settings.models("timm/wide_resnet50_2.racm_in1k"):
        for count in [0] if settings.inputs.defects else settings.sizes(40):
            folder = settings.inputs.defects or settings.inputs.tiles(count)
            ours = [UNSEEN, "anomaly", model, folder, "--json", "--device", "cpu"]
            commands = {
                "unseen": ours,
                "unseen, `--calibration none`": [*ours, "--calibration", "none"],
                "anomalib": [*script("peer_patchcore"), model, folder],
            }
            for side, run in race(commands, settings.rounds()).items():
                figures = (f"{run.result[name]:.3f}" for name in ("image_auroc", "pixel_auroc", "aupro"))
                table.add(folder.name, side, f"{run.seconds:.0f}", f"{run.gigabytes:.2f}", *figures)
