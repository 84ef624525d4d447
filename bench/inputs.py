"""The models, images and features that the benchmarks run on."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image, ImageDraw
from safetensors.torch import save_file

CLASSES = 10
SMALL: dict[str, object] = {"hidden_size": 384, "num_attention_heads": 6}
ARCHITECTURES: dict[str, tuple[str, dict[str, object]]] = {
    "ViT-B": ("vit", {}),
    "DeiT-S": ("deit", {**SMALL, "architectures": ["DeiTForImageClassification"], "intermediate_size": 1536}),
    "DINOv2-S": ("dinov2", SMALL),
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
PUBLISHED = {
    "ViT-B": "google/vit-base-patch16-224",
    "DINOv2-S": "facebook/dinov2-small",
    "Swin-T": "microsoft/swin-tiny-patch4-window7-224",
    "ResNet-50": "microsoft/resnet-50",
}


@dataclass
class Inputs:
    """Makes each input when it is first asked for."""

    scratch: Path
    fashion: Path
    offline: bool = False
    defects: Path | None = None

    def model(self, name: str) -> str:
        """The id or the folder of an architecture. Any other name is taken to be one already."""
        if name in ARCHITECTURES and (self.offline or name not in PUBLISHED):
            return self.generated_model(name)
        return PUBLISHED.get(name, name)

    def generated_model(self, name: str) -> str:
        folder = self.scratch / name
        if folder.exists():
            return str(folder)
        kind, settings = ARCHITECTURES[name]
        torch.manual_seed(0)
        if timm.is_model(kind):
            folder.mkdir()
            save_file(timm.create_model(kind, num_classes=CLASSES).state_dict(), folder / "model.safetensors")
            config = {"architecture": kind, "num_classes": CLASSES, "pretrained_cfg": {"crop_pct": 1.0}}
            (folder / "config.json").write_text(json.dumps(config))
        else:
            described = transformers.AutoConfig.for_model(kind, num_labels=CLASSES, **settings)
            transformers.AutoModelForImageClassification.from_config(described).save_pretrained(folder)
            transformers.ViTImageProcessor().save_pretrained(folder)
        return str(folder)

    def pictures(self, count: int) -> list[tuple[int, np.ndarray]]:
        """Fashion-MNIST's test images with their labels. Past the 10,000 that there are, they come again shifted."""
        pixels = gzip.decompress((self.fashion / "t10k-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((self.fashion / "t10k-labels-idx1-ubyte.gz").read_bytes())
        images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
        rows = np.argsort(np.frombuffer(labels, np.uint8, offset=8), kind="stable").reshape(CLASSES, -1).T.ravel()
        return [(i % CLASSES, np.roll(images[rows[i % len(rows)]], i // len(rows), 1)) for i in range(count)]

    def photos(self, count: int) -> Path:
        """JPEGs of the size of a typical photograph, so that decoding and resizing cost what they do."""
        folder = self.scratch / f"photos-{count}"

        def write(index: int, picture: tuple[int, np.ndarray]) -> None:
            (folder / str(picture[0])).mkdir(parents=True, exist_ok=True)
            photo = Image.fromarray(picture[1]).resize((500, 375), Image.Resampling.BICUBIC).convert("RGB")
            photo.save(folder / f"{picture[0]}/{index}.jpg", quality=90)

        if not folder.exists():
            with ThreadPoolExecutor() as pool:
                list(pool.map(write, range(count), self.pictures(count)))
        return folder

    def open_set(self, count: int) -> dict[str, Path]:
        """Photos of six classes to fit to and to test on, and of two pairs of other classes as outliers."""
        folder = self.scratch / f"open-set-{count}"
        roles = {"near": "67", "far": "89"}
        for photo in () if folder.exists() else self.photos(count).glob("*/*"):
            known = "test" if int(photo.stem) // CLASSES % 3 == 0 else "train"
            role = next((name for name, labels in roles.items() if photo.parent.name in labels), known)
            (folder / role / f"class-{photo.parent.name}").mkdir(parents=True, exist_ok=True)
            (folder / role / f"class-{photo.parent.name}" / photo.name).hardlink_to(photo)
        return {role: folder / role for role in ("train", "test", *roles)}

    def tiles(self, count: int) -> Path:
        """An MVTec-style folder of grainy tiles: `count` to fit to, and as many to test, half with a faint scratch."""
        folder = self.scratch / f"tiles-{count}"
        random = np.random.default_rng(0)
        for index in range(2 * count):
            grain = Image.fromarray(random.integers(90, 150, (100, 100), np.uint8)).resize((300, 300))
            mask = Image.new("L", grain.size)
            kind = "train/good" if index < count else "test/good" if index % 2 else "test/scratch"
            if kind == "test/scratch":
                start = random.integers(40, 260, 2)
                ImageDraw.Draw(mask).line([*start, *start + random.integers(-30, 30, 2)], 255, 3)
                grain.paste(random.integers(70, 110).item(), mask)
                (folder / "ground_truth/scratch").mkdir(parents=True, exist_ok=True)
                mask.save(folder / f"ground_truth/scratch/{index}_mask.png")
            (folder / kind).mkdir(parents=True, exist_ok=True)
            grain.save(folder / f"{kind}/{index}.png")
        return folder

    def arrays(self, count: int) -> Path:
        """Images that are decoded, and of the networks' size, already."""
        labels, pictures = zip(*self.pictures(count), strict=True)
        images = [Image.fromarray(picture).resize((224, 224)).convert("RGB") for picture in pictures]
        np.savez(self.scratch / "images.npz", images=np.array(images), labels=np.array(labels))
        return self.scratch / "images.npz"

    def features(self, rows: int, classes: int = 100, width: int = 768) -> Path:
        """Overlapping Gaussian classes whose variance falls off along random axes, as that of deep features does."""
        random = np.random.default_rng(0)
        axes = np.linalg.qr(random.standard_normal((width, width)))[0] * np.arange(10, width + 10)[:, None] ** -0.5
        labels = np.arange(rows) % classes
        points = 0.35 * random.standard_normal((classes, width))[labels] + random.standard_normal((rows, width))
        np.savez(self.scratch / "features.npz", features=(points @ axes).astype(np.float32), labels=labels)
        return self.scratch / "features.npz"
