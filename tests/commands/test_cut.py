"""A cut model gives the features of that layer of the whole one, here and in transformers."""

import pytest
import torch
import transformers
from cases import CASES, build, build_timm
from oracles import open_rgb, timm_layers, transformers_layers
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import read_tensors, refusal, relative_error, run, write_images

# Where transformers can end each family; any other is cut at layer.1.
LAYERS = {
    "swin": ("layer.1", "layer.2.block.1", "layer.2.block.3", "layer.3"),
    "resnet": ("layer.1.block.1", "layer.2"),
    "convnext v2": ("layer.2", "layer.3.block.1"),
    "pvt": ("layer.3",),
    "cvt": ("layer.0", "layer.1"),
    "poolformer": ("layer.0.block.1", "layer.1"),
}
CUTS = [(case, layer) for case in CASES for layer in LAYERS.get(case, ("layer.1",))]


@pytest.mark.parametrize(("case", "layer"), CUTS)
def test_a_cut_model_gives_the_same_features(case, layer, pets, features, tmp_path):
    _, pixels = build(case, tmp_path / "whole", pets)
    expected = features(tmp_path / "whole", pets, "--blocks")[layer]
    result = run("cut", tmp_path / "whole", pets, "--layer", layer, "--out", tmp_path / "cut", "--precision", "fp32")
    ours = features(tmp_path / "cut", pets, "--blocks")
    assert torch.equal(ours[result["layer_in_cut"]], expected)

    model, report = transformers.AutoModelForImageClassification.from_pretrained(
        tmp_path / "cut", output_loading_info=True
    )
    assert not any(report.values()), report
    theirs = transformers_layers(model, pixels)
    for name in {result["layer_in_cut"], "embedding", "logits"} & set(theirs):
        assert relative_error(ours[name], theirs[name]) < 1e-4, name
    assert result["cut"]["parameters"] == sum(t.numel() for t in model.state_dict().values() if t.is_floating_point())


@pytest.mark.parametrize("case", ["vit", "cvt", "convnext"])
def test_without_data_it_is_a_backbone(case, pets, features, tmp_path):
    whole, pixels = build(case, tmp_path / "whole", pets)
    result = run("cut", tmp_path / "whole", "--layer", "layer.1", "--out", tmp_path / "cut")
    assert 0 < result["saved"]["size"] < 1 and 0 < result["saved"]["compute"] < 1
    states = transformers.AutoModel.from_pretrained(tmp_path / "cut")(pixels, output_hidden_states=True).hidden_states
    assert len(states) == 2 and torch.equal(states[1], whole(pixels, output_hidden_states=True).hidden_states[1])
    assert "no classification head" in refusal("evaluate", tmp_path / "cut", pets)


def test_the_head_is_the_probe_that_scikit_learn_fits_to_the_training_split(vit, features, tmp_path):
    data = write_images(tmp_path / "data", {f"{split}/{name}": 15 for split in ("train", "test") for name in "abc"})
    result = run("cut", vit, data, "--layer", "layer.2", "--out", tmp_path / "cut", "--precision", "fp32")
    train, test = (features(tmp_path / "cut", data, "--split", split) for split in ("train", "test"))
    probe = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=1000))
    probe.fit(train["embedding"].double(), train["labels"])
    assert test["logits"].softmax(1).numpy() == pytest.approx(probe.predict_proba(test["embedding"].double()), abs=0.02)
    assert result["probe"]["accuracy"] == run("evaluate", tmp_path / "cut", data, "--precision", "fp32")["accuracy"]


def test_a_timm_transformer(features, tmp_path):
    data = write_images(tmp_path / "data", dict.fromkeys("abc", 10), size=(41, 32))
    whole, pixels = build_timm("deit_tiny_patch16_224", tmp_path, data)
    run("cut", tmp_path, data, "--layer", "layer.3", "--out", tmp_path / "cut")
    ours = features(tmp_path / "cut", data)
    assert relative_error(ours["layer.3"], timm_layers(whole, pixels)["layer.3"]) < 1e-4
    model = transformers.AutoModelForImageClassification.from_pretrained(tmp_path / "cut")
    assert relative_error(ours["logits"], model(pixels).logits) < 1e-4
    assert not any(key.startswith("blocks.3") for key in read_tensors(tmp_path / "cut/model.safetensors")[0])


@pytest.mark.parametrize(
    ("case", "layer", "words"),
    [
        (
            "pvt",
            "layer.1",
            "no transformers config can describe a PVT that ends at layer.1\n  fix: choose from layer.3 and layer.4",
        ),
        ("resnet", "layer.0", "choose from layer.1, layer.2 and layer.3"),
        ("vit", "embedding", "nothing to cut"),
        ("vit", "layer.7", "its layers are layer.0"),
    ],
)
def test_a_cut_that_cannot_be_expressed_is_refused(case, layer, words, pets, tmp_path):
    build(case, tmp_path / "whole", pets)
    assert words in refusal("cut", tmp_path / "whole", "--layer", layer, "--out", tmp_path / "cut")


def test_another_checkpoint_is_never_written_over(vit, vit_copy, tmp_path):
    run("cut", vit, "--layer", "layer.2", "--out", tmp_path / "cut")
    for model in ((tmp_path / "cut",), (tmp_path / "cut/model.safetensors", "--arch", tmp_path / "cut")):
        assert "could be replaced" in refusal("cut", *model, "--layer", "layer.1", "--out", tmp_path / "cut")
    assert "unseen did not write it" in refusal("cut", vit, "--layer", "layer.1", "--out", vit_copy)


@pytest.mark.parametrize("size", [("--size", "40,32"), ("--size", 32, "--filter", "bicubic", "--mean", 0.3)])
def test_the_saved_recipe_is_the_one_that_was_used(size, vit, pets, features, tmp_path):
    run("cut", vit, "--layer", "layer.2", "--out", tmp_path / "cut", *size)
    ours = features(tmp_path / "cut", pets)["layer.2"]
    assert torch.equal(ours, features(vit, pets, *size)["layer.2"])
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path / "cut")
    pixels = processor([open_rgb(path) for path in sorted(pets.glob("*/*"))], return_tensors="pt").pixel_values
    states = transformers.AutoModel.from_pretrained(tmp_path / "cut")(pixels, output_hidden_states=True).hidden_states
    assert relative_error(ours, states[2][:, 0]) < 1e-2
