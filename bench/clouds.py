"""The networks of point clouds beside plain PyTorch, and their corruptions and WOLFMix beside NumPy."""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from cloud_changes import normalised
from cloud_networks import NETWORKS
from harness import PROGRAMS, UNSEEN, Table, alternate, describe_machine, measure, require_agreement, script
from peer_clouds import CLASSES
from safetensors.numpy import load_file
from settings import Settings
from training_step import KEEP_FREED_MEMORY

POINTS, BATCH, STEPS = 1024, 32, 4


def write_clouds(folder: Path, count: int) -> Path:
    """Points on the surfaces of ellipsoids."""
    random = np.random.default_rng(0)
    points = random.standard_normal((count, POINTS, 3), np.float32)
    points *= random.uniform(0.3, 1, (count, 1, 3)) / np.linalg.norm(points, axis=2, keepdims=True)
    np.save(folder / "clouds.npy", np.stack([normalised(cloud) for cloud in points]))
    np.save(folder / "labels.npy", np.arange(count) % 2)
    return folder / "clouds.npy"


def inference(name: str, data: Path, rounds: int) -> dict[str, float]:
    folder = data.parent
    torch.manual_seed(0)
    torch.save(NETWORKS[name](CLASSES).state_dict(), folder / "pytorch_model.bin")
    (folder / "config.json").write_text(json.dumps({"library": "unseen", "model_type": name}))
    ours = [PROGRAMS / "network_rate", folder, data, "fp32", folder / "ours.safetensors"]
    theirs = [*KEEP_FREED_MEMORY, *script("peer_clouds"), "infer", name, folder, data, folder / "theirs.npy"]
    times = alternate(
        {
            "ours": lambda: 1 / measure(ours).result["images_per_second"],
            "theirs": lambda: measure(theirs).result["seconds"],
        },
        rounds,
    )
    logits, expected = load_file(folder / "ours.safetensors")["logits"], np.load(folder / "theirs.npy")
    require_agreement("The logits", float(np.linalg.norm(logits - expected) / np.linalg.norm(expected)), 1e-3)
    return times


def step(name: str, data: Path, rounds: int) -> dict[str, float]:
    def ours() -> float:
        options = ["--steps", STEPS, "--batch-size", BATCH, "--test-per-class", 2, "--device", "cpu", "--json"]
        with tempfile.TemporaryDirectory() as out:
            result = measure([UNSEEN, "finetune", name, data, *options, "--out", out]).result
        return float(BATCH / result["run"]["images_per_second"])

    theirs = [*KEEP_FREED_MEMORY, *script("peer_clouds"), "train", name, BATCH, STEPS, data]
    return alternate({"ours": ours, "theirs": lambda: measure(theirs).result["seconds"]}, rounds)


def clouds(settings: Settings) -> None:
    caption = f"In fp32. {describe_machine('numpy')}"
    table = Table(settings.page, "clouds", caption, "Work | Ours | Plain PyTorch or NumPy | Our speed-up")

    def add(work: str, ours: float, theirs: float, unit: str) -> None:
        scale = {"s": 1, "ms": 1e3, "µs": 1e6}[unit]
        table.add(work, f"{ours * scale:.3g} {unit}", f"{theirs * scale:.3g} {unit}", f"{theirs / ours:.1f}x")

    with tempfile.TemporaryDirectory() as scratch:
        data = write_clouds(Path(scratch), 64)
        for name in settings.models(*NETWORKS):
            times = inference(name, data, settings.rounds(1))
            add(f"`{name}`, a cloud", times["ours"], times["theirs"], "ms")
            times = step(name, data, settings.rounds(1))
            add(f"`{name}`, a training step", times["ours"], times["theirs"], "s")
        data = write_clouds(Path(scratch), 640)
        ours = measure([PROGRAMS / "corruption_times", data]).result
        theirs = measure([*script("peer_clouds"), "changes", data]).result
        for name in ours:
            add(f"`{name}`", ours[name], theirs[name], "µs")
        our_sum, their_sum = (sum(side.values()) - side["wolfmix"] for side in (ours, theirs))
        add("All seven corruptions", our_sum, their_sum, "µs")
