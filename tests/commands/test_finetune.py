"""What `unseen finetune` holds out, records, keeps and refuses."""

import json
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from cases import build
from sklearn.neighbors import NearestNeighbors
from support import UNSEEN, read_csv, read_tensors, refusal, run, write_images

CLASSES = ("ant", "bee", "cat", "dog", "eel")
SHORT = ("--unseen", "dog,eel", "--steps", 6, "--every", 3, "--batch-size", 8, "--lr", 1e-3, "--precision", "fp32")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = write_images(tmp_path_factory.mktemp("animals") / "train", dict.fromkeys(CLASSES, 20))
    for path in root.glob("*/01[4-9].png"):
        (root.parent / "test" / path.parent.name).mkdir(parents=True, exist_ok=True)
        path.rename(root.parent / "test" / path.parent.name / path.name)
    return root.parent


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def journal_of(folder):
    return json.loads(read_tensors(folder / "training.safetensors")[1]["journal"])


def test_the_history_is_what_the_other_commands_measure(vit, data, tmp_path):
    result = run("finetune", vit, data, *SHORT, "--out", tmp_path)
    first, _, last = result["history"]
    assert [entry["step"] for entry in result["history"]] == [0, 3, 6]
    assert [result[part]["samples"] for part in ("train", "seen", "unseen")] == [42, 18, 40]
    assert (first["accuracy"], last["loss"]) == (None, pytest.approx(np.mean(result["losses"][3:])))
    seen, unseen = ("--classes", "ant,bee,cat"), ("--classes", "dog,eel", "--split", "all")
    assert last["accuracy"] == run("evaluate", tmp_path / "model", data, *seen, "--precision", "fp32")["accuracy"]
    for entry, model in ((first, vit), (last, tmp_path / "model")):
        for part, options in (("seen", seen), ("unseen", unseen)):
            assert entry[part]["layers"] == run("layers", model, data, *options, "--precision", "fp32")["layers"]
    assert len(read_csv(tmp_path / "history.csv")) == 3 and len(read_csv(tmp_path / "layers.csv")) == 3 * 2 * 5


def test_only_the_training_images_of_the_seen_classes_reach_the_weights(vit, data, tmp_path):
    other = shutil.copytree(data, tmp_path / "other")
    write_images(other, {"train/eel": 14, "train/dog": 14, "test/cat": 20, "test/ant": 20}, size=(33, 37))
    for name, source in (("a", data), ("b", other)):
        run("finetune", vit, source, *SHORT, "--out", tmp_path / name)
    assert weights(tmp_path / "a/model") == weights(tmp_path / "b/model")
    run("finetune", vit, data, *SHORT, "--seed", 1, "--out", tmp_path / "c")
    assert weights(tmp_path / "a/model") != weights(tmp_path / "c/model")


def test_without_splits_a_fifth_is_held_out_and_groups_never_span_the_two(vit, data, tmp_path):
    result = run("finetune", vit, data / "train", *SHORT, "--out", tmp_path / "a")
    assert (result["train"]["samples"], result["seen"]["samples"]) == (34, 8)
    rows = [f"{p},{p.parent.name},{p.parts[-3]},{p.parent.name}{int(p.stem) // 3}" for p in sorted(data.glob("*/*/*"))]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,split,group", *rows]))
    result = run("finetune", vit, tmp_path / "list.csv", *SHORT, "--out", tmp_path / "b")
    assert (result["seen"]["samples"], result["unseen"]["samples"]) == (15, 40)
    assert any("groups are also trained on" in note for note in result["notes"])


def test_an_unseen_image_of_a_group_that_is_trained_on_is_not_scored(vit, data, tmp_path):
    rows = [f"{p},{p.parent.name},{int(p.stem) // 2}" for p in sorted(data.glob("*/*/*"))]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,patient", *rows]))
    result = run("finetune", vit, tmp_path / "list.csv", *SHORT, "--out", tmp_path / "out")
    assert [result[part]["samples"] for part in ("train", "seen", "unseen")] == [48, 12, 8]


def test_no_best_layer_is_named_at_chance(vit, data, tmp_path):
    result = run("finetune", vit, data, *SHORT, "--neighbours", 500, "--out", tmp_path)
    assert "no layer separates the unseen classes" in result["verdict"]


def test_the_best_step_is_chosen_on_images_that_no_score_uses(vit, data, tmp_path):
    result = run("finetune", vit, data, *SHORT, "--every", 1, "--lr", 0.02, "--keep-best", "--out", tmp_path)
    assert (result["unseen"]["samples"], result["choosing"]["samples"]) == (20, 20)
    paths = [row["path"] for row in read_csv(tmp_path / "samples.csv")]
    assert len(paths) == len(set(paths)) == 100
    best = max(result["history"][1:], key=lambda entry: entry["choosing_score"])
    assert result["best"]["step"] == best["step"]
    layers = run("layers", tmp_path / "best", data, "--classes", "ant,bee,cat", "--precision", "fp32")["layers"]
    assert layers == best["seen"]["layers"]


@pytest.mark.parametrize(("case", "stop"), [("swin", signal.SIGKILL), ("resnet", signal.SIGINT)])
def test_a_killed_run_resumes_to_the_same_result(case, stop, data, tmp_path):
    build(case, tmp_path / "start", data / "test")
    options = ("finetune", tmp_path / "start", data, "--steps", 60, "--every", 10, "--batch-size", 12, "--threads", 1)
    options += ("--augment", "crop,flip,rotate", "--keep-best", "--restarts", 2)
    whole = run(*options, "--out", tmp_path / "whole")
    with subprocess.Popen([UNSEEN, *map(str, options), "--out", tmp_path / "killed", "--quiet"]) as process:
        while not (tmp_path / "killed/training.safetensors").exists() or not journal_of(tmp_path / "killed")["losses"]:
            time.sleep(0.005)
        process.send_signal(stop)
    assert not journal_of(tmp_path / "killed")["finished"]
    (tmp_path / "killed/.unseen-0123.tmp").write_text("a draft")
    for _ in range(2):
        resumed = run(*options, "--out", tmp_path / "killed")
        assert (resumed["history"], resumed["losses"]) == (whole["history"], whole["losses"])
    assert all(weights(tmp_path / "killed" / name) == weights(tmp_path / "whole" / name) for name in ("model", "best"))
    assert not list(tmp_path.glob("killed/*.tmp"))


def test_divergence_stops_the_run_with_the_last_good_checkpoint_intact(data, features, tmp_path):
    build("vit", tmp_path / "start", data / "test")
    wild = ("--optimizer", "sgd", "--lr", 30, "--weight-decay", 1, "--clip", 0, "--warmup", 0, "--every", 2)
    message = refusal("finetune", tmp_path / "start", data, *SHORT, *wild, "--steps", 100, "--out", tmp_path)
    saved = len(journal_of(tmp_path)["losses"])
    assert "diverged" in message and f"is intact, from step {saved}" in message and saved > 0
    assert torch.isfinite(features(tmp_path / "model", data)["logits"]).all()


def test_a_folder_with_other_work_in_it_is_never_written_over(vit, data, tmp_path):
    run("finetune", vit, data, *SHORT, "--out", tmp_path / "out")
    before = weights(tmp_path / "out/model")
    assert "lr = 0.001" in refusal("finetune", vit, data, *SHORT, "--lr", 0.1, "--out", tmp_path / "out")
    assert "other images" in refusal("finetune", vit, data, *SHORT, "--per-class", 9, "--out", tmp_path / "out")
    assert "other weights" in refusal("finetune", tmp_path / "out/model", data, *SHORT, "--out", tmp_path / "out")
    assert weights(tmp_path / "out/model") == before
    shutil.copytree(vit, tmp_path / "mine/model")
    assert "no run in this folder wrote it" in refusal("finetune", vit, data, *SHORT, "--out", tmp_path / "mine")
    (tmp_path / "out/training.safetensors").write_bytes(b"cut")
    assert "training.safetensors" in refusal("finetune", vit, data, *SHORT, "--out", tmp_path / "out")


def test_damaged_images_are_skipped_and_named(vit, data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    (copy / "train/ant/000.png").write_bytes(b"")
    result = run("finetune", vit, copy, *SHORT, "--out", tmp_path / "a")
    assert [item["path"] for item in result["skipped"]] == ["train/ant/000.png"]
    assert "train/ant/000.png" in refusal("finetune", vit, copy, *SHORT, "--strict", "--out", tmp_path / "b")
    alone = run("finetune", vit, copy, *SHORT, "--batch-size", 1, "--steps", 42, "--every", 42, "--out", tmp_path / "c")
    assert len(alone["losses"]) == 42 and alone["skipped"] == result["skipped"]
    for path in copy.glob("train/bee/*"):
        path.write_bytes(b"")
    assert "no training image of 'bee'" in refusal("finetune", vit, copy, *SHORT, "--out", tmp_path / "d")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--unseen", "dog,eal"), "no class 'eal'"),
        (("--unseen", "ant,bee,cat,dog"), "fewer than two classes are left"),
        (("--unseen", "dog"), "name two or more classes"),
        (("--freeze", "layer.9"), "has no layer 'layer.9'"),
        (("--lr", "fast"), "not a number"),
        (("--warmup", 20), "too large"),
        (("--steps", 500_000), "give 500 or more"),
        (("--test-split", "train"), "also trained on"),
        (("--augment", "blur"), "choose from"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(options, cause, vit, data, tmp_path):
    assert cause in refusal("finetune", vit, data, *options, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_paper_protocol_switches_its_quirks_on(tmp_path):
    flowers = ("orchid", "poppy", "rose", "sunflower", "tulip")
    counts = {"train/bed": 2, "train/bee": 2, "test/bed": 300, "test/bee": 300, "test/rose": 9}
    data = write_images(tmp_path / "data", {**counts, **{f"train/{name}": 8 for name in flowers}}, size=(8, 8))
    build("swin", tmp_path / "start", data / "train")
    options = ("--protocol", "paper", "--unseen", ",".join(flowers), "--steps", 1, "--out", tmp_path / "out")
    result = run("finetune", tmp_path / "start", data, *options)
    seen = result["history"][-1]["seen"]
    assert result["unseen"]["samples"] == 40 and result["run"]["pooling"] == "top-left position"
    assert seen["ceiling"]["knn"] == pytest.approx(299 / 500)
    for layer in seen["layers"]:
        assert len(layer["nmi_restarts"]) == 1
        assert layer["nmi"] < 0.4  # 95 clusters on two classes.
        assert layer["knn"] <= 299 / 500 + 1e-9
    assert [layer["name"] for layer in seen["layers"]] == [f"layer.{i}" for i in range(4)]


def test_a_fixed_k_matches_scikit_learn(vit, pets, features):
    tensors = features(vit, pets)
    labels = tensors["labels"].numpy()
    neighbours = NearestNeighbors(n_neighbors=20).fit(tensors["layer.2"].numpy()).kneighbors(return_distance=False)
    result = run("layers", vit, pets, "--neighbours", 20, "--precision", "fp32")
    assert result["layers"][2]["knn"] == pytest.approx((labels[neighbours] == labels[:, None]).mean())
    assert result["ceiling"]["knn"] == pytest.approx(11 / 20)


def test_asking_for_a_gpu_that_is_not_there(vit, data, tmp_path):
    assert "--device cuda" in refusal("finetune", vit, data, "--device", "cuda", "--out", tmp_path)
