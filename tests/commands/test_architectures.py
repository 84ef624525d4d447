"""Unusual configs with random weights, against transformers and timm."""

import json

import pytest
import timm
import torch
import transformers
from oracles import open_rgb, timm_layers, transformers_layers
from safetensors.torch import save_file
from support import TINY_VIT, refusal, relative_error, run, scramble
from torch.utils.flop_counter import FlopCounterMode

DINO = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "patch_size": 7, "image_size": 56}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 24, 32], "depths": [2, 1, 3]}
VIT = {**TINY_VIT, "image_size": 32, "patch_size": 8}
CASES = {
    "vit": ("ViTForImageClassification", {**VIT, "hidden_act": "quick_gelu", "layer_norm_eps": 0.1}),
    "vit backbone": ("ViTModel", {**VIT, "qkv_bias": False, "hidden_act": "gelu_new", "patch_size": 5}),
    "dinov2": ("Dinov2ForImageClassification", {**DINO, "mlp_ratio": 3}),
    "dinov2 swiglu": ("Dinov2Model", {**DINO, "use_swiglu_ffn": True}),
    "dinov2 registers": ("Dinov2WithRegistersForImageClassification", {**DINO, "num_register_tokens": 3}),
    "resnet": ("ResNetForImageClassification", {**RESNET, "downsample_in_bottleneck": True, "hidden_act": "silu"}),
    "resnet basic": ("ResNetModel", {**RESNET, "layer_type": "basic", "downsample_in_first_stage": True}),
}


def build(case, folder, pets):
    """Saves the model, and gives it with its input for the images."""
    class_name, settings = CASES[case]
    kind = getattr(transformers, class_name)
    model = scramble(kind(kind.config_class(**settings)))
    model.save_pretrained(folder)
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    processor.save_pretrained(folder)
    return model, processor([open_rgb(path) for path in sorted(pets.glob("*/*"))], return_tensors="pt").pixel_values


def assert_same(ours, theirs):
    assert set(ours) == {*theirs, "labels"}
    for name, expected in theirs.items():
        assert relative_error(ours[name], expected) < 1e-4, name


@pytest.mark.parametrize("case", CASES)
def test_every_layer_matches_under_every_pooling(case, pets, features, tmp_path):
    model, pixels = build(case, tmp_path, pets)
    for pool in ("auto", "mean", "first"):
        assert_same(features(tmp_path, pets, "--pool", pool), transformers_layers(model, pixels, pool))


@pytest.mark.parametrize("case", CASES)
def test_a_raw_state_dict_under_wrapper_prefixes_loads(case, pets, features, tmp_path):
    model, pixels = build(case, tmp_path, pets)
    save_file(
        {f"module._orig_mod.{key}": t.contiguous() for key, t in model.state_dict().items()},
        tmp_path / "model.safetensors",
    )
    assert_same(features(tmp_path, pets), transformers_layers(model, pixels))


@pytest.mark.parametrize("case", ["vit", "dinov2", "resnet"])
def test_batching_changes_little_and_threads_nothing(case, pets, features, tmp_path):
    build(case, tmp_path, pets)
    usual = features(tmp_path, pets, "--threads", 1)
    threaded = features(tmp_path, pets, "--threads", 4)
    alone = features(tmp_path, pets, "--batch-size", 1)
    assert all(torch.equal(usual[name], threaded[name]) for name in usual)
    assert all(relative_error(alone[name].float(), usual[name].float()) < 1e-5 for name in usual)


def test_blocks_are_tapped_in_order_with_their_share_of_the_compute(pets, features, tmp_path):
    model, pixels = build("resnet", tmp_path, pets)
    states, flops = [], []
    with FlopCounterMode(display=False) as counter:
        x = model.resnet.embedder(pixels)
        for block in [torch.nn.Identity(), *(b for stage in model.resnet.encoder.stages for b in stage.layers)]:
            x = block(x)
            states.append(x.mean((2, 3)))
            flops.append(counter.get_total_flops())
    layers = run("layers", tmp_path, pets, "--blocks")["layers"]
    names = ["layer.0", "layer.1.block.1", "layer.1", "layer.2", "layer.3.block.1", "layer.3.block.2", "layer.3"]
    assert [layer["name"] for layer in layers] == names
    assert [layer["compute"] for layer in layers] == pytest.approx([count / flops[-1] for count in flops])
    ours = features(tmp_path, pets, "--blocks")
    assert all(relative_error(ours[name], state) < 1e-4 for name, state in zip(names, states, strict=True))
    assert "no class token" in refusal("layers", tmp_path, pets, "--pool", "cls")


@pytest.mark.parametrize(("architecture", "resize"), [("resnet18", "checkpoint"), ("resnet26", "test")])
def test_timm_layout(architecture, resize, pets, features, tmp_path):
    model = scramble(timm.create_model(architecture, num_classes=3))
    save_file(
        {f"timm_model.{key}": tensor for key, tensor in model.state_dict().items()}, tmp_path / "model.safetensors"
    )
    settings = {"input_size": [3, 30, 30], "crop_pct": 1.0, "test_input_size": [3, 27, 27], "test_crop_pct": 0.9}
    config = {"architecture": architecture, "label_names": ["dog", "cat", "bird"], "pretrained_cfg": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    transform = timm.data.create_transform(
        **timm.data.resolve_data_config({}, settings, use_test_size=resize == "test")
    )
    pixels = torch.stack([transform(open_rgb(path)) for path in sorted(pets.glob("*/*"))])
    assert_same(features(tmp_path, pets, "--resize", resize), timm_layers(model, pixels))
    assert [row["output"] for row in run("evaluate", tmp_path, pets)["per_class"]] == [2, 1, 0]


def test_every_listed_transformers_type_has_a_case():
    listed = {t for model in run("list")["models"] if model["library"] == "transformers" for t in model["types"]}
    assert listed == {getattr(transformers, name).config_class.model_type for name, _ in CASES.values()}
