"""The whole `unseen layers` job, from a new process to the last score."""

from pathlib import Path
from typing import Any

import torch
from harness import PROGRAMS, UNSEEN, Command, Run, Table, describe_machine, measure, race, require_agreement, script
from inputs import ARCHITECTURES
from peer_layers import quickest_batch_size
from settings import Settings

INDICES = ("nmi", "knn", "probe")
GAPS = "Largest gap: NMI / kNN / probe"
PATIENCE = 100  # Seconds. On 50,000 images, scikit-learn would otherwise keep a GPU machine for many minutes.
PEERS = ("transformers", "pillow", "scikit-learn")


def largest_gaps(first: Run, second: Run) -> dict[str, float]:
    pairs: list[Any] = list(zip(first.result["layers"], second.result["layers"], strict=False))
    pairs = pairs[1:] or pairs  # A ViT's first layer is constant, and ties in it are broken differently.
    return {index: max(abs(a[index] - b[index]) for a, b in pairs) for index in INDICES}


def shown(gaps: dict[str, float]) -> str:
    return " / ".join(f"{gap:.3f}" for gap in gaps.values())


def checked_gaps(ours: Run, theirs: Run) -> str:
    """Each side draws its own k-means starts and folds, but the kNN index has no chance in it."""
    gaps = largest_gaps(ours, theirs)
    require_agreement("The kNN indices", gaps["knn"], 0.02)
    return shown(gaps)


class Job:
    """One model on one folder. Making it downloads the model and brings its files into memory."""

    def __init__(self, settings: Settings, name: str, images: int) -> None:
        self.model, self.photos = settings.inputs.model(name), settings.inputs.photos(images)
        self.report = settings.inputs.scratch / "report"
        self.layers = len(measure(self.ours("--per-class", 2)).result["layers"])
        self.cells = Path(name).name, f"{images:,}"

    def ours(self, *options: object, device: str = "cpu") -> Command:
        return [
            UNSEEN,
            "layers",
            self.model,
            self.photos,
            "--no-cache",
            "--json",
            "--out",
            self.report,
            "--device",
            device,
            *options,
        ]

    def peer(self, stack: str, batch_size: int, layers: int | None = None) -> Command:
        scored = self.layers if layers is None else layers
        return [*script("peer_layers"), stack, self.model, self.photos, batch_size, scored]


def comparison(ours: Run, theirs: Run) -> list[str]:
    return [
        ours.result["run"]["precision"],
        f"{ours.seconds:.1f}",
        f"{theirs.seconds:.1f}",
        f"{theirs.seconds / ours.seconds:.1f}x",
        f"{ours.gigabytes:.1f} / {theirs.gigabytes:.1f}",
    ]


COMPARISON = f"Model | Images | Precision | Seconds | Peer | Speed-up | Peak GB, ours / peer | {GAPS}"


def layers(settings: Settings) -> None:
    table = Table(settings.page, "layers", describe_machine(*PEERS), COMPARISON, keys=2)
    for images in settings.sizes(100, 1000, 10_000):
        for name in settings.models(*(ARCHITECTURES if images < 1000 else ["PoolFormer-S12"])):
            job = Job(settings, name, images)
            batch_size = quickest_batch_size(job.model, sorted(job.photos.glob("*/*")))
            runs = race({"unseen": job.ours(), "peer": job.peer("reference", batch_size)}, settings.rounds())
            table.add(*job.cells, *comparison(*runs.values()), checked_gaps(*runs.values()))


def int8(settings: Settings) -> None:
    columns = f"Model | Images | Stack | Seconds | Our int8's speed-up | Peak GB | {GAPS}"
    table = Table(settings.page, "int8", describe_machine(*PEERS, "openvino", "nncf"), columns, keys=3)
    precisions = measure([PROGRAMS / "peak_rate"]).result
    for images in settings.sizes(100, 1000):
        for name in settings.models("ViT-B", "ResNet-50"):
            job = Job(settings, name, images)
            commands = {f"unseen, {precision}": job.ours("--precision", precision) for precision in precisions}
            commands |= {"OpenVINO": job.peer("openvino", 1), "OpenVINO, int8": job.peer("openvino-int8", 1)}
            runs = race(commands, settings.rounds())
            checked_gaps(runs["unseen, fp32"], runs["OpenVINO"])
            for stack, run in runs.items():
                gaps = "" if stack == "unseen, fp32" else shown(largest_gaps(run, runs["unseen, fp32"]))
                ratio = "" if stack == "unseen, int8" else f"{run.seconds / runs['unseen, int8'].seconds:.1f}x"
                table.add(*job.cells, stack, f"{run.seconds:.1f}", ratio, f"{run.gigabytes:.1f}", gaps)


def gpu(settings: Settings) -> None:
    if not torch.cuda.is_available():
        print("\nThere is no GPU, so its table is left as it is.")
        return
    caption = f"{torch.cuda.get_device_name()}; {describe_machine(*PEERS)}"
    table = Table(settings.page, "gpu", caption, COMPARISON.replace("Precision", "Job | Precision"), keys=3)
    for images in settings.sizes(50_000):
        for name in settings.models("ViT-B"):
            job = Job(settings, name, images)
            saving = [UNSEEN, "features", job.model, job.photos, "--no-cache", "--json"]
            saving += ["--out", settings.inputs.scratch / "features.safetensors"]
            runs = race({"unseen": saving, "peer": job.peer("cuda", 256, layers=0)}, settings.rounds())
            table.add(*job.cells, "features", *comparison(*runs.values()), "")

            peer = [*job.peer("cuda", 256), "--patience", PATIENCE]
            ours, theirs = race({"unseen": job.ours(device="cuda"), "peer": peer}, settings.rounds()).values()
            scored = len(theirs.result["layers"])
            work = "layers" if scored == job.layers else f"layers; the peer stopped after {scored} of {job.layers}"
            table.add(*job.cells, work, *comparison(ours, theirs), checked_gaps(ours, theirs))
