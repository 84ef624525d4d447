"""Times a training step of each architecture at its published size beside PyTorch, and prints a table.

Weights and images are generated. Our time includes preparing the images; PyTorch is handed finished tensors. Its bf16
runs have a fused optimiser, channels-last tensors and the allocator settings that we use. Run it on an idle machine.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import transformers
from layers_job import ROOT, UNSEEN, describe_machine, measure
from safetensors.torch import save_file

REFERENCE = [sys.executable, str(ROOT / "bench/reference_training.py")]
KEEP_FREED_MEMORY = ["env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={2**40}"]
CLASSES = 4
DINOV2_SMALL: dict[str, object] = {"hidden_size": 384, "num_attention_heads": 6}
MODELS: dict[str, tuple[str, dict[str, object]]] = {
    "ViT-B": ("vit", {}),
    "DeiT-S": ("deit", {**DINOV2_SMALL, "architectures": ["DeiTForImageClassification"], "intermediate_size": 1536}),
    "DINOv2-S": ("dinov2", DINOV2_SMALL),
    "Swin-T": ("swin", {}),
    "PVT-Tiny": ("pvt", {}),
    "CvT-13": ("cvt", {}),
    "PoolFormer-S12": ("poolformer", {}),
    "ConvNeXt-T": ("convnext", {}),
    "ConvNeXtV2-T": ("convnextv2", {}),
    "ResNet-50": ("resnet", {}),
    "BiT-50": ("bit", {}),
    "VGG-11": ("vgg11", {}),
}


def save_model(kind: str, settings: dict[str, object], folder: Path) -> None:
    if timm.is_model(kind):
        folder.mkdir()
        model = timm.create_model(kind, num_classes=CLASSES)
        save_file(model.state_dict(), folder / "model.safetensors")
        config = {"architecture": kind, "num_classes": CLASSES, "pretrained_cfg": {"crop_pct": 1.0}}
        (folder / "config.json").write_text(json.dumps(config))
        return
    described = transformers.AutoConfig.for_model(kind, num_labels=CLASSES, **settings)
    transformers.AutoModelForImageClassification.from_config(described).save_pretrained(folder)
    transformers.ViTImageProcessor().save_pretrained(folder)


def compare(name: str, scratch: Path, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model"
        save_model(*MODELS[name], model)
        sizes = [str(options.batch_size), str(options.steps)]
        ours = [UNSEEN, "finetune", str(model), str(scratch / "images.npz"), "--json", "--precision", options.precision]
        ours += ["--batch-size", sizes[0], "--steps", sizes[1], "--test-per-class", "2"]
        peers = {"bf16": [*KEEP_FREED_MEMORY, *REFERENCE, str(model), "bf16", *sizes]}
        if name == "ViT-B":
            peers["fp32"] = [*REFERENCE, str(model), "fp32", sizes[0], "3"]
        rates: dict[str, list[float]] = {stack: [] for stack in ("unseen", *peers)}
        for turn in range(options.rounds):
            result = json.loads(measure([*ours, "--out", f"{folder}/run{turn}"]).output)
            rates["unseen"].append(result["run"]["images_per_second"])
            for stack, command in peers.items():
                if stack != "fp32" or turn == 0:  # Which takes minutes.
                    rates[stack].append(float(measure(command).output))
    rate = {stack: statistics.median(values) for stack, values in rates.items()}
    cells = [
        f"{rate[peer]:.1f} | {rate['unseen'] / rate[peer]:.2f}x" if peer in rate else " | " for peer in ("bf16", "fp32")
    ]
    print(f"| {name} | {rate['unseen']:.1f} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=6, help="each rate is from the median step after the first")
    parser.add_argument("--precision", default="bf16", help="ours")
    parser.add_argument("--rounds", type=int, default=1, help="the table gives the median")
    options = parser.parse_args()

    transformers.logging.disable_progress_bar()
    print(f"{describe_machine()}\n")
    print("| Model | Images/s | PyTorch, bf16 autocast | Our speed-up | PyTorch, fp32 | Our speed-up |")
    print("|---|--:|--:|--:|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as name:
        images = np.random.default_rng(0).integers(0, 256, (80, 224, 224, 3), np.uint8)
        np.savez(Path(name) / "images.npz", images=images, labels=np.arange(len(images)) % CLASSES)
        for model in options.models:
            compare(model, Path(name), options)


if __name__ == "__main__":
    main()
