"""Unusual configs with random weights, against transformers and timm."""

import pytest
import timm
import torch
import transformers
from cases import CASES, TIMM, build, build_timm
from oracles import timm_layers, transformers_layers
from safetensors.torch import save_file
from support import edit_json, refusal, relative_error, run, write_images
from torch.utils.flop_counter import FlopCounterMode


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


@pytest.mark.parametrize(
    ("architecture", "resize"),
    [
        ("resnet26", "test"),
        ("hrnet_w18", "checkpoint"),
        ("hrnet_w18_small_v2", "checkpoint"),
        *((name, "checkpoint") for name in TIMM),
    ],
)
def test_timm_layout(architecture, resize, features, tmp_path):
    pets = write_images(tmp_path / "data", dict.fromkeys(("bird", "cat", "dog"), 2), size=(41, 32))
    model, pixels = build_timm(architecture, tmp_path, pets, test_size=resize == "test")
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
    assert listed - {"clip"} == {getattr(transformers, name).config_class.model_type for name, _ in CASES.values()}
