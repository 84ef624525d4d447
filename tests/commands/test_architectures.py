"""Unusual configs with random weights, against transformers and timm."""

import json

import pytest
import timm
import torch
import transformers
from oracles import open_rgb, timm_layers, transformers_layers
from safetensors.torch import save_file
from support import TINY_VIT, edit_json, refusal, relative_error, run, scramble, write_images
from torch.utils.flop_counter import FlopCounterMode

DINO = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "patch_size": 7, "image_size": 56}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 24, 32], "depths": [2, 1, 3]}
VIT = {**TINY_VIT, "image_size": 32, "patch_size": 8}
STAGED = {"hidden_sizes": [16, 24, 40], "depths": [2, 1, 2]}
BIT = {**STAGED, "embedding_size": 8, "num_groups": 2}
SWIN = {"image_size": 32, "embed_dim": 8, "depths": [2, 3, 2], "num_heads": [1, 2, 4]}
CVT = {"embed_dim": [8, 12, 24], "num_heads": [1, 3, 2], "depth": [1, 2, 3], "mlp_ratio": [2.0, 1.5, 4.0]}
PVT = {
    **STAGED,
    "image_size": 32,
    "num_encoder_blocks": 3,
    "num_attention_heads": [1, 2, 5],
    "sequence_reduction_ratios": [4, 2, 1],
}
CASES = {
    "vit": ("ViTForImageClassification", {**VIT, "hidden_act": "quick_gelu", "layer_norm_eps": 0.1}),
    "vit backbone": ("ViTModel", {**VIT, "qkv_bias": False, "hidden_act": "gelu_new", "patch_size": 5}),
    "dinov2": ("Dinov2ForImageClassification", {**DINO, "mlp_ratio": 3}),
    "dinov2 swiglu": ("Dinov2Model", {**DINO, "use_swiglu_ffn": True}),
    "dinov2 registers": ("Dinov2WithRegistersForImageClassification", {**DINO, "num_register_tokens": 3}),
    "resnet": ("ResNetForImageClassification", {**RESNET, "downsample_in_bottleneck": True, "hidden_act": "silu"}),
    "resnet basic": ("ResNetModel", {**RESNET, "layer_type": "basic", "downsample_in_first_stage": True}),
    "deit": ("DeiTForImageClassification", VIT),
    "deit distilled": ("DeiTForImageClassificationWithTeacher", VIT),
    "swin": (
        "SwinForImageClassification",
        {**SWIN, "patch_size": 2, "window_size": 4, "use_absolute_embeddings": True},
    ),
    "swin padded": ("SwinModel", {**SWIN, "patch_size": 3, "window_size": 3, "mlp_ratio": 2.5, "qkv_bias": False}),
    "pvt": ("PvtForImageClassification", PVT),
    "cvt": ("CvtForImageClassification", {**CVT, "qkv_bias": [True, False, True], "stride_kv": [2, 1, 2]}),
    "cvt without a token": ("CvtForImageClassification", {**CVT, "cls_token": [False] * 3}),
    "poolformer": ("PoolFormerForImageClassification", {**STAGED, "num_encoder_blocks": 3, "pool_size": 5}),
    "poolformer backbone": ("PoolFormerModel", {**STAGED, "num_encoder_blocks": 3, "use_layer_scale": False}),
    "convnext": ("ConvNextForImageClassification", {**STAGED, "num_stages": 3, "patch_size": 3, "layer_norm_eps": 0.1}),
    "convnext v2": ("ConvNextV2ForImageClassification", {**STAGED, "num_stages": 3}),
    "bit": ("BitForImageClassification", BIT),
    "bit bottleneck": (
        "BitForImageClassification",
        {
            **BIT,
            "layer_type": "bottleneck",
            "global_padding": "SAME",
            "embedding_dynamic_padding": True,
            "output_stride": 8,
        },
    ),
}


TIMM = [
    "resnet18",
    "wide_resnet50_2",
    "resnext50_32x4d",
    "vgg11_bn",
    "deit_tiny_patch16_224",
    "vit_small_patch14_reg4_dinov2",
]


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


@pytest.mark.parametrize("case", ["vit", "dinov2", "resnet", "swin", "cvt", "convnext v2", "bit"])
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


@pytest.mark.parametrize(("architecture", "resize"), [("resnet26", "test"), *((name, "checkpoint") for name in TIMM)])
def test_timm_layout(architecture, resize, features, tmp_path):
    # The recipes only crop images of this size, so both sides get the very same input.
    pets = write_images(tmp_path / "data", dict.fromkeys(("bird", "cat", "dog"), 2), size=(41, 32))
    side = 28 if "patch14" in architecture else 32
    model = scramble(
        timm.create_model(architecture, num_classes=3, **({"img_size": side} if "patch" in architecture else {}))
    )
    save_file(
        {f"timm_model.{key}": tensor for key, tensor in model.state_dict().items()}, tmp_path / "model.safetensors"
    )
    settings = {
        "input_size": [3, side, side],
        "crop_pct": side / 32,
        "test_input_size": [3, 24, 24],
        "test_crop_pct": 0.75,
    }
    config = {"architecture": architecture, "label_names": ["dog", "cat", "bird"], "pretrained_cfg": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    transform = timm.data.create_transform(
        **timm.data.resolve_data_config({}, settings, use_test_size=resize == "test")
    )
    pixels = torch.stack([transform(open_rgb(path)) for path in sorted(pets.glob("*/*"))])
    assert_same(features(tmp_path, pets, "--resize", resize), timm_layers(model, pixels))
    assert [row["output"] for row in run("evaluate", tmp_path, pets)["per_class"]] == [2, 1, 0]


@pytest.mark.parametrize("case", CASES)
def test_the_default_precision_stays_close_and_compute_grows_with_depth(case, pets, features, tmp_path):
    build(case, tmp_path, pets)
    default, exact = features(tmp_path, pets, "--precision", "auto"), features(tmp_path, pets)
    assert relative_error(default["embedding"], exact["embedding"]) < 0.05
    shares = [layer["compute"] for layer in run("layers", tmp_path, pets, "--blocks")["layers"]]
    assert shares == sorted(shares) and 0 < shares[0] < shares[-1] == 1


def test_sizes_that_do_not_fit_together_are_refused(pets, tmp_path):
    build("convnext", tmp_path, pets)
    edit_json(tmp_path / "preprocessor_config.json", size=5)
    assert "cannot run on inputs of 5 x 5" in refusal("layers", tmp_path, pets)


def test_every_listed_timm_type_exists():
    assert all(
        timm.is_model(t) for model in run("list")["models"] if model["library"] == "timm" for t in model["types"]
    )


def test_every_listed_transformers_type_has_a_case():
    listed = {t for model in run("list")["models"] if model["library"] == "transformers" for t in model["types"]}
    assert listed == {getattr(transformers, name).config_class.model_type for name, _ in CASES.values()}
