"""One training step of each architecture beside PyTorch, on generated weights."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import CPU, UNSEEN, Table, alternate, describe_machine, measure, script
from inputs import ARCHITECTURES
from settings import Settings

KEEP_FREED_MEMORY = ["env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={2**40}"]
STEPS = 6


def compare(model: str, images: Path, batch_size: int, rounds: int, in_fp32_too: bool) -> list[str]:
    def ours() -> float:
        with tempfile.TemporaryDirectory() as out:
            command = [
                UNSEEN,
                "finetune",
                model,
                images,
                "--json",
                "--precision",
                "bf16",
                "--device",
                "cpu",
                "--out",
                out,
            ]
            options = ["--batch-size", batch_size, "--steps", STEPS, "--test-per-class", 2]
            return float(measure([*command, *options]).result["run"]["images_per_second"])

    peer = [*script("peer_training"), model]
    jobs: dict[str, Callable[[], float]] = {
        "unseen": ours,
        "bf16": lambda: float(measure([*KEEP_FREED_MEMORY, *peer, "bf16", batch_size, STEPS]).output),
    }
    rate, *others = alternate(jobs, rounds).values()
    if in_fp32_too:
        others.append(float(measure([*peer, "fp32", batch_size, 3]).output))
    cells = [f"{rate:.1f}", *(cell for other in others for cell in (f"{other:.1f}", f"{rate / other:.2f}x"))]
    return cells if in_fp32_too else [*cells, "", ""]


def training(settings: Settings) -> None:
    if "avx512_bf16" not in CPU:
        print("\nThis CPU has no bf16, so the table of training is left as it is.")
        return
    columns = "Model | Images/s | PyTorch, bf16 autocast | Our speed-up | PyTorch, fp32 | Our speed-up"
    table = Table(settings.page, "training", describe_machine("transformers"), columns)
    for name in settings.models(*ARCHITECTURES):
        model = settings.inputs.generated_model(name) if name in ARCHITECTURES else name
        cells = compare(model, settings.inputs.arrays(100), settings.sizes(32)[0], settings.rounds(), name == "ViT-B")
        table.add(Path(name).name, *cells)
