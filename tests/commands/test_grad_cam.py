"""The maps in a report of `unseen shift`, against pytorch-grad-cam."""

import math

import cv2
import numpy as np
import pytest
import torch
from cases import build
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from support import read_csv, run, write_images

LAYERS = {
    "vit": "layernorm_before",
    "dinov2 registers": "norm1",
    "swin": "layernorm_before",
    "pvt": "layer_norm_1",
    "cvt": "layernorm_before",
    "resnet": "stages.2",
    "convnext": "stages.2",
}


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixels):
        return self.model(pixels).logits


@pytest.mark.parametrize("case", LAYERS)
def test_maps_match(case, pets, tmp_path):
    others = write_images(tmp_path / "others", {"cat": 2, "dog": 2, "bird": 2})
    model, pixels = build(
        case, tmp_path / "model", others, num_labels=3, id2label=dict(enumerate(["dog", "cat", "bird"]))
    )
    run("shift", tmp_path / "model", pets, "--shifted", others, "--out", tmp_path / "out")
    paths = [str(path.relative_to(others)) for path in sorted(others.glob("*/*"))]

    def as_map(x):
        side = math.isqrt(x.shape[1] - (4 if "registers" in case else 0))
        return x if x.ndim == 4 else x[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))

    layer = [module for name, module in model.named_modules() if name.endswith(LAYERS[case])][-1]
    rows = read_csv(tmp_path / "out/grad-cam.csv")
    assert rows
    with torch.enable_grad(), GradCAM(Logits(model), [layer], as_map) as explain:
        for row in rows:
            theirs = explain(pixels[paths.index(row["path"]), None], [ClassifierOutputTarget(int(row["output"]))])[0]
            ours = cv2.resize(np.array(row["values"].split(), np.float32).reshape(int(row["rows"]), -1), (32, 32))
            assert np.allclose((ours - ours.min()) / (np.ptp(ours) + 1e-7), theirs, atol=0.01)
