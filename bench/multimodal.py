"""A step of HCMoCo's second stage beside plain PyTorch."""

import tempfile
from pathlib import Path

import numpy as np
from harness import UNSEEN, Table, alternate, describe_machine, measure, script
from PIL import Image
from settings import Settings
from training_step import KEEP_FREED_MEMORY

CASES = {"hrnet_w18": (320, 8), "hrnet_w18_small": (64, 16), "resnet18": (160, 16)}
FRAMES, SIDE, STEPS = 256, 424, 4


def write_frames(folder: Path) -> Path:
    """Smooth noise, with depth and joints on an upright ellipse."""
    random = np.random.default_rng(0)
    down, across = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    for i in range(FRAMES):
        Image.fromarray(random.integers(0, 256, (24, 24, 3), np.uint8)).resize((SIDE, SIDE)).save(folder / f"{i}.jpg")
        radius = np.hypot(down / 0.8, across / random.uniform(0.15, 0.3))
        Image.fromarray(np.where(radius < 1, 2000 + 200 * radius, 0).astype(np.uint16)).save(folder / f"{i}.png")
        np.save(folder / f"{i}.npy", np.c_[SIDE * random.uniform((0.45, 0.2), (0.55, 0.8), (16, 2)), np.ones(16)])
    (folder / "list.csv").write_text(
        "rgb,depth,keypoints\n" + "".join(f"{i}.jpg,{i}.png,{i}.npy\n" for i in range(FRAMES))
    )
    return folder / "list.csv"


def step(encoder: str, frames: Path, size: int, batch: int, rounds: int) -> dict[str, float]:
    def ours() -> float:
        options = ["--encoder", encoder, "--size", size, "--batch-size", batch, "--steps", STEPS, "--first-stage", 0]
        with tempfile.TemporaryDirectory() as out:
            options += ["--protocol", "pretrain", "--device", "cpu", "--out", out, "--json"]
            return float(measure([UNSEEN, "multimodal", frames, *options]).result["seconds_per_step"]["hcmoco"])

    theirs = [*KEEP_FREED_MEMORY, *script("peer_hcmoco"), encoder, frames.parent, size, batch, STEPS]
    return alternate({"ours": ours, "theirs": lambda: measure(theirs).result["seconds"]}, rounds)


def multimodal(settings: Settings) -> None:
    columns = "Encoder | Size | Batch | Ours, s | Plain PyTorch, s | Our speed-up"
    table = Table(settings.page, "multimodal", describe_machine("timm"), columns)
    with tempfile.TemporaryDirectory() as scratch:
        frames = write_frames(Path(scratch))
        for encoder in settings.models(*CASES):
            size, batch = CASES[encoder]
            ours, theirs = step(encoder, frames, size, batch, settings.rounds(1)).values()
            table.add(f"`{encoder}`", str(size), str(batch), f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}x")
