"""The job of `unseen anomaly` with anomalib's PatchCore: its model, preprocessing and metrics, without Lightning."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from anomalib.data.utils import read_image, read_mask
from anomalib.metrics.aupro import _AUPRO
from anomalib.metrics.auroc import _AUROC
from anomalib.models import Patchcore
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from torchvision.tv_tensors import Mask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="timm/NAME")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    prepare = Patchcore.configure_pre_processor().transform
    model = PatchcoreModel(["layer2", "layer3"], options.model.removeprefix("timm/")).to(
        memory_format=torch.channels_last
    )

    def load(path: Path) -> Any:
        image = read_image(path, as_tensor=True)
        mask = options.folder / "ground_truth" / path.parent.name / f"{path.stem}_mask.png"
        marked = read_mask(mask, as_tensor=True) if mask.exists() else torch.zeros(image.shape[1:], dtype=torch.uint8)
        return prepare(image, Mask(marked))

    def batches(paths: list[Path]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for first in range(0, len(paths), 4):
            images, masks = zip(*map(load, paths[first : first + 4]), strict=True)
            yield torch.stack(images).contiguous(memory_format=torch.channels_last), torch.stack(masks).long()

    model.train()
    for images, _ in batches(sorted(options.folder.glob("train/good/*"))):
        model(images)
    model.subsample_embedding(0.1)
    model.eval()
    paths = sorted(options.folder.glob("test/*/*"))
    scores, pixel_auroc, aupro = [], _AUROC(), _AUPRO()
    for images, masks in batches(paths):
        found = model(images)
        scores.append(found.pred_score)
        # torchmetrics squashes scores outside 0 to 1 with a sigmoid, which saturates.
        pixel_auroc.update(found.anomaly_map.flatten() / 1000, masks.flatten())
        aupro.update(found.anomaly_map[:, 0] / 1000, masks)
    labels = torch.tensor([path.parent.name != "good" for path in paths]).long()
    figures = {"image_auroc": _AUROC()(torch.cat(scores) / 1000, labels), "pixel_auroc": pixel_auroc.compute()}
    print(json.dumps({name: float(value) for name, value in {**figures, "aupro": aupro.compute()}.items()}))


if __name__ == "__main__":
    main()
