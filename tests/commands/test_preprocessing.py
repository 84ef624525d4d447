"""Recipes read from checkpoints, against the processors that they describe, resizing with Pillow."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
import transformers
from oracles import open_rgb
from PIL import Image
from safetensors.torch import save_file
from support import dump_pixels, refusal, run, scramble, write_images

PROCESSORS = [
    {"image_processor_type": "ViTImageProcessor", "size": 224},
    {"image_processor_type": "CLIPImageProcessor", "size": 224},
    {"feature_extractor_type": "ViTFeatureExtractor", "size": [48, 64], "image_mean": 0.3, "image_std": 0.7},
    {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, "crop_pct": 0.9},
    {"image_processor_type": "ConvNextImageProcessorFast"},
    {"image_processor_type": "PvtImageProcessor"},
    {"feature_extractor_type": "PoolFormerFeatureExtractor", "size": 224},
    {"image_processor_type": "DeiTImageProcessor", "do_rescale": False, "do_normalize": False},
    {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 99}, "crop_size": 64, "resample": 2},
]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Smooth, so that one level of rounding is all that may differ, yet a shift by one pixel is plain."""
    folder = tmp_path_factory.mktemp("photos")
    random = np.random.default_rng(0)
    for width, height in [(299, 224), (333, 500), (20, 31), (640, 480)]:
        noise = Image.fromarray(random.integers(0, 256, (20, 20, 3), dtype=np.uint8))
        noise.resize((width, height), Image.Resampling.BICUBIC).save(folder / f"{width}.png")
    return sorted(folder.iterdir())


@pytest.fixture
def resnet(tmp_path):
    """A model that takes any size."""
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    scramble(transformers.ResNetModel(config)).save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def assert_same_inputs(model, photos, theirs):
    ours, _ = dump_pixels(model.parent, photos, model)
    for path in photos:
        expected = theirs(open_rgb(path))
        level = float(expected.max() - expected.min()) / 255
        difference = (ours[str(path)] - expected).abs() / level
        assert ours[str(path)].shape == expected.shape
        assert difference.max() < 2.5 and difference.mean() < 0.05, path.name


@pytest.mark.parametrize("config", PROCESSORS, ids=lambda config: next(iter(config.values())))
def test_transformers_processors(config, resnet, photos):
    (resnet / "preprocessor_config.json").write_text(json.dumps(config))
    processor = transformers.AutoImageProcessor.from_pretrained(resnet, backend="pil")
    assert_same_inputs(resnet, photos, lambda image: processor(image, return_tensors="pt").pixel_values.float())


@pytest.mark.parametrize("settings", [{"crop_pct": 0.9}, {"crop_mode": "squash", "interpolation": "bilinear"}])
def test_timm_configs(settings, photos, tmp_path):
    model = tmp_path / "model"
    model.mkdir()
    settings = {"input_size": [3, 224, 224], "test_input_size": [3, 288, 288], **settings}
    (model / "config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": settings}))
    save_file(timm.create_model("resnet18").state_dict(), model / "model.safetensors")
    transform = timm.data.create_transform(**timm.data.resolve_data_config({}, settings))
    assert_same_inputs(model, photos, lambda image: transform(image)[None])


def test_processor_config_wins_and_an_unknown_class_is_refused(resnet, pets):
    (resnet / "preprocessor_config.json").write_text('{"image_processor_type": "MysteryImageProcessor"}')
    assert "MysteryImageProcessor" in refusal("layers", resnet, pets)
    (resnet / "processor_config.json").write_text(json.dumps({"image_processor": {**PROCESSORS[0], "size": 40}}))
    assert run("layers", resnet, pets)["run"]["preprocessing"].startswith("resize to 40 x 40")


def test_ready_made_inputs_are_not_resized_again(vit, pets, features, tmp_path):
    data = write_images(tmp_path / "data", {"cat": 2, "dog": 2}, size=(32, 32))
    exact = features(vit, data)
    shutil.copy(pets / "cat/000.png", data / "cat/other-size.png")
    assert torch.equal(features(vit, data, "--resize", "none")["logits"], exact["logits"])
    assert "needs 32 x 32" in refusal("layers", vit, data, "--resize", "none", "--strict")
