"""One step of domain adaptation and of prompt learning beside plain PyTorch, at the best precision of this CPU."""

from pathlib import Path

import timm
from harness import CPU, UNSEEN, Run, Table, describe_machine, measure, race, script
from settings import Settings
from training_step import KEEP_FREED_MEMORY

PRECISION = "bf16" if "avx512_bf16" in CPU else "fp32"
SHARED = ["--json", "--device", "cpu", "--precision", PRECISION, "--seeds", 1]
CLIP_VIT, CLIP_RESNET = "timm/vit_base_patch16_clip_224.openai", "timm/resnet50_clip.openai"


def seconds_of(peer: Run) -> float:
    return float(peer.output.split()[-1])


def adaptation(settings: Settings) -> None:
    columns = f"Model | Method | Seconds | PyTorch, {PRECISION} | Our speed-up"
    table = Table(settings.page, "adaptation", describe_machine("transformers"), columns, keys=2)
    sets, batch = settings.inputs.open_set(60), settings.sizes(16)[0]
    for name, method in zip(settings.models("ViT-B", "DeiT-S", "ResNet-50"), ("ssl", "mme", "adv"), strict=False):
        model = settings.inputs.generated_model(name)
        options = ["--source", sets["train"], "--target", sets["test"], "--batch-size", batch, "--steps", 4]
        ours = [UNSEEN, "adapt", model, *SHARED, *options, "--method", method]
        peer = [*KEEP_FREED_MEMORY, *script("peer_adaptation"), model, method, PRECISION, batch, 4]
        runs = race({"ours": ours, "peer": peer}, settings.rounds())
        seconds, theirs = runs["ours"].result["adapted"]["seconds_per_step"], seconds_of(runs["peer"])
        table.add(name, method, f"{seconds:.2f}", f"{theirs:.2f}", f"{theirs / seconds:.2f}x")


def under_imagenet_names(settings: Settings, classes: int) -> Path:
    """A list with one training image for each class, evenly spread over ImageNet's, and four images to test on."""
    ids = timm.data.ImageNetInfo().label_names()[:: 1000 // classes]
    parts = [*((name, "train") for name in ids), *((name, "test") for name in ids[:2] * 2)]
    photos = sorted(settings.inputs.photos(len(parts)).glob("*/*"))
    file = settings.inputs.scratch / f"imagenet-{classes}.csv"
    file.write_text("path,label,split\n" + "".join(f"{p},{n},{s}\n" for p, (n, s) in zip(photos, parts, strict=True)))
    return file


def prompts(settings: Settings) -> None:
    columns = f"Image tower | Method | Classes | Seconds | GB | PyTorch, {PRECISION} | GB | Our speed-up"
    table = Table(settings.page, "prompts", describe_machine("open_clip_torch"), columns, keys=3)
    rows = [(CLIP_VIT, "cocoop", 100), (CLIP_RESNET, "coop", 100), (CLIP_VIT, "coop", 100), (CLIP_VIT, "cocoop", 1000)]
    for model, method, classes in rows:
        data = under_imagenet_names(settings, classes)
        ours = measure([UNSEEN, "prompt", model, data, *SHARED, "--method", method, "--shots", 1, "--steps", 4])
        seconds = ours.result["methods"][1]["settings"][0]["seconds_per_step"]
        cells = ["not run", "", ""]  # It would take some 50 GB.
        if classes < 1000:
            names = ours.result["sets"][0]["names"]
            peer = measure([*KEEP_FREED_MEMORY, *script("peer_prompts"), model, method, PRECISION, 3, *names])
            cells = [f"{seconds_of(peer):.1f}", f"{peer.gigabytes:.1f}", f"{seconds_of(peer) / seconds:.1f}x"]
        tower = "ViT-B/16" if model == CLIP_VIT else "ResNet-50"
        table.add(tower, method, f"{classes:,}", f"{seconds:.2f}", f"{ours.gigabytes:.1f}", *cells)
