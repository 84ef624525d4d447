"""Saved detectors, and their thresholds."""

import math
import shutil

import numpy as np
import pytest
from ood_oracles import saved, scores_by_part
from safetensors.torch import load_file, save_file
from support import edit_json, refusal, run, save_resnet, write_images


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    home = tmp_path_factory.mktemp("detect")
    write_images(home / "pets", dict.fromkeys(["bird", "cat", "dog", "fox"], 60))
    save_resnet(home / "resnet")
    options = ["--unseen", "fox", "--detectors", "mds", "--head", "probe", "--size", "40,32"]
    run("ood", home / "resnet", home / "pets", *options, "--out", home / "out")
    return home


@pytest.fixture
def detector(fitted, tmp_path):
    return shutil.copytree(fitted / "out/detector", tmp_path / "moved")


def test_the_threshold_is_the_conformal_one_at_any_rate(fitted, detector):
    parts = scores_by_part(fitted / "out")
    normal = sorted(float(row["mds"]) for row in parts["calibration", "calibration"])
    for rate in (0.05, 0.2, 0.5):
        result = run("detect", detector, fitted / "pets", "--false-alarm-rate", rate)
        assert result["threshold"] == normal[math.ceil((len(normal) + 1) * (1 - rate)) - 1]
        assert all(image["flagged"] == (image["score"] > result["threshold"]) for image in result["images"])
        assert all(image["flagged"] == (image["p_value"] <= rate) for image in result["images"])
    scores = {image["path"]: image["score"] for image in result["images"]}
    for row in parts["test", "unseen"]:  # The preprocessing came with the detector.
        assert scores[str(fitted / "pets" / row["path"])] == pytest.approx(float(row["mds"]), rel=1e-3)


def test_too_few_images_for_a_rate_are_an_error_that_other_images_mend(fitted, detector, tmp_path):
    options = ["detect", detector, fitted / "pets/fox/000.png", "--false-alarm-rate", 0.01]
    assert "at least 99 normal images to calibrate on, and there are 28" in refusal(*options)
    write_images(tmp_path / "normal", {"bird": 99, "fox": 9}, size=(41, 30))
    assert run(*options, "--calibration", tmp_path / "normal")["calibration_images"] == 99
    shutil.copytree(fitted / "pets/cat", tmp_path / "again")  # Most of these were fitted to.
    assert run(*options[:-1], 0.2, "--calibration", tmp_path / "again")["calibration_images"] < 30


def test_every_image_is_judged_or_listed(fitted, detector, tmp_path):
    folder = write_images(tmp_path / "new", {".": 1, "train": 2, "test": 3})
    (folder / "broken.jpg").write_text("no image")
    odd = shutil.copy(folder / "000.png", tmp_path / "a, b.PNG")
    result = run("detect", detector, folder, odd)
    assert (len(result["images"]), len(result["skipped"])) == (7, 1)
    assert result["images"][0]["path"] == str(odd)
    assert len(run("detect", detector, folder / "test", folder / "broken.jpg")["images"]) == 3
    assert "no such file" in refusal("detect", detector, tmp_path / "absent.png")
    assert "PATHS is missing" in refusal("detect", detector)


def test_it_is_tied_to_its_model(fitted, detector, vit, tmp_path):
    image, model = fitted / "pets/cat/000.png", shutil.copytree(fitted / "resnet", tmp_path / "model")
    edit_json(detector / "detector.json", model=str(tmp_path / "gone"))
    assert "no longer there" in refusal("detect", detector, image)
    edit_json(model / "preprocessor_config.json", image_mean=[0.1, 0.1, 0.1])
    assert run("detect", detector, image, "--model", model)["images"] == run("detect", fitted / "out", image)["images"]
    weights = load_file(model / "model.safetensors")
    weights["resnet.embedder.embedder.convolution.weight"] *= 1.01
    save_file(weights, model / "model.safetensors")
    for other in (model, vit):
        assert "does not compute what the detector's model did" in refusal("detect", detector, image, "--model", other)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade unseen"),
        ({"layer": "layer.1"}, "changed or damaged"),
        ({"classes": 3}, "damaged"),
    ],
)
def test_a_changed_folder_is_refused(change, message, fitted, detector):
    edit_json(detector / "detector.json", **change)
    assert message in refusal("detect", detector, fitted / "pets")
    assert "not a saved detector" in refusal("detect", fitted / "resnet", fitted / "pets")


def test_a_model_that_has_learned_its_training_images_gets_a_threshold_that_holds(tmp_path):
    random = np.random.default_rng(0)

    def write(name, count, margin):
        labels = np.arange(count) % 3
        logits = random.normal(size=(count, 3)) + margin * np.eye(3)[labels]
        np.savez(tmp_path / f"{name}.npz", features=random.normal(size=(count, 4)), logits=logits, labels=labels)
        return tmp_path / f"{name}.npz"

    sets = ["--train", write("train", 2000, 8), "--test", write("test", 1000, 4), "--far", write("far", 100, 0)]
    result = run("ood", *sets, "--detectors", "msp", "--out", tmp_path / "out")
    assert "has learned them" in " ".join(result["notes"]) and saved(tmp_path / "out")[0]["model"] == ""
    assert run("detect", tmp_path / "out", "--features", write("new", 4000, 4))["flagged"] / 4000 == pytest.approx(
        0.05, abs=0.02
    )
    np.save(tmp_path / "wider.npy", np.eye(5))
    assert "width 4" in refusal("detect", tmp_path / "out", "--features", tmp_path / "wider.npy")
    assert "with no MODEL" in refusal("detect", tmp_path / "out", write_images(tmp_path / "images", {"a": 1}))
