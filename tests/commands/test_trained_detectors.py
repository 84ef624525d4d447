"""The detectors that train, through the commands: their scores, their saved form, resuming, and what is refused."""

import json
import shutil
import subprocess
import time

import numpy as np
import pytest
import torch
import transformers
from cases import CASES, build
from launch import run_on_ranks
from ood_oracles import assert_close, saved, scores_by_part
from oracles import open_rgb
from safetensors.torch import load_file, save_file
from sklearn.covariance import LedoitWolf
from support import DEVICES, ROOT, UNSEEN, read_csv, read_tensors, refusal, run, save_resnet, save_vit, write_images
from trained_oracles import FOR_ANOMALY, FOR_OOD, Backbone

SHORT = ("--steps", 6, "--batch-size", 6, "--lr", 1e-3, "--precision", "fp32")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Classes that differ in tint, at the models' own size."""
    root = tmp_path_factory.mktemp("trained")
    write_images(root / "train", {"bird": 40, "cat": 40, "dog": 40, "near": 15, "eel": 6, "fox": 6}, size=(32, 32))
    for source, target in (("near", "near"), ("eel", "outliers/eel"), ("fox", "outliers/fox")):
        (root / target).parent.mkdir(exist_ok=True)
        (root / "train" / source).rename(root / target)
    for path in sorted(root.glob("train/*/03[4-9].png")):
        (root / "test" / path.parent.name).mkdir(parents=True, exist_ok=True)
        path.rename(root / "test" / path.parent.name / path.name)
    (root / "groups.csv").write_text("class,group\nBird,wild\ncat,tame\ndog,Tame\n")
    save_resnet(root / "resnet", side=32)
    save_vit(root / "vit")
    return root


def comparison(home, names, model="resnet"):
    sets = [word for role in ("train", "test", "near") for word in (f"--{role}", home / role)]
    needed = ["--outliers", home / "outliers"] * bool({"oe", "mcd", "udg", "trained"} & {*names.split(",")})
    needed += ["--class-groups", home / "groups.csv"] * bool({"mos", "trained"} & {*names.split(",")})
    return ["ood", home / model, *sets, "--detectors", names, "--no-depth", *needed]


def inspection(home, name, model="resnet"):
    return [
        "anomaly",
        home / model,
        home / "train",
        "--test",
        home / "test",
        "--normal",
        "cat",
        "--method",
        name,
        "--size",
        32,
    ]


def reopened(start, out):
    """The saved detector's network in transformers, its own tensors, and how to prepare images for it."""
    state = {name.removeprefix("state/"): tensor for name, tensor in saved(out)[1].items()}
    trained = {name.removeprefix("network/"): tensor for name, tensor in state.items() if name.startswith("network/")}
    weights = load_file(start / "model.safetensors")
    folder = shutil.copytree(start, out / "reopened")
    save_file(weights | trained, folder / "model.safetensors", {"format": "pt"})
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    net = Backbone(transformers.AutoModelForImageClassification.from_pretrained(folder), processor)
    has_changed = any(not tensor.equal(weights[name]) for name, tensor in trained.items())
    return net, state, lambda paths: processor([*map(open_rgb, paths)], return_tensors="pt").pixel_values, has_changed


def assert_same_alone(out, expected, where):
    some = list(expected)[2::5]
    judged = run("detect", out / "detector", *some, "--threads", 1, "--device", where, "--false-alarm-rate", 0.2)[
        "images"
    ]
    tolerance = 2e-3 * np.std([*expected.values()])
    assert {image["path"]: image["score"] for image in judged} == pytest.approx(
        {str(path): expected[path] for path in some}, abs=tolerance
    )
    return judged


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("name", FOR_OOD)
def test_scores_and_accuracy_are_the_trained_networks(name, where, home, tmp_path):
    kind = "vit" if name in ("mood", "crosr", "duq", "g-odin") else "resnet"
    result = run(*comparison(home, name, kind), *SHORT, "--train-norms", "--device", where, "--out", tmp_path)
    (entry,) = result["detectors"]
    net, state, pixels, has_changed = reopened(home / kind, tmp_path)
    assert has_changed == (name != "opengan") and entry["training"]["steps"] == 6
    rows = scores_by_part(tmp_path)["test", "test"]
    paths = [home / "test" / row["path"] for row in rows]
    setting = {key: value for key, value in entry["setting"].items() if key in ("epsilon", "style_weight", "stage")}
    scores, logits = FOR_OOD[name].score(net, state, pixels(paths), **setting)
    assert_close(name, rows, scores, tolerance=1e-2)
    judged = assert_same_alone(tmp_path, {path: float(row[name]) for path, row in zip(paths, rows, strict=True)}, where)
    if logits is not None:
        answers = {
            str(path): ["dog", "cat", "bird"][output] for path, output in zip(paths, logits.argmax(1), strict=True)
        }
        assert entry["accuracy"] == pytest.approx(np.mean([answers[str(path)] == path.parent.name for path in paths]))
        assert all(image["class"] == answers[image["path"]] for image in judged)


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("name", FOR_ANOMALY)
def test_scores_of_anomalies(name, where, home, tmp_path):
    result = run(*inspection(home, name), *SHORT, "--false-alarm-rate", 0.2, "--device", where, "--out", tmp_path)
    net, state, pixels, has_changed = reopened(home / "resnet", tmp_path)
    assert has_changed == (name != "kdad")
    expected = {home / "test" / image["path"]: image["score"] for image in result["images"]}
    assert_close("score", result["images"], FOR_ANOMALY[name].score(net, state, pixels(expected))[0], tolerance=1e-2)
    assert_same_alone(tmp_path, expected, where)
    assert (tmp_path / "maps.safetensors").exists() == (name == "draem")
    if name == "cutpaste":
        fitted = {*home.glob("train/cat/*")} - {home / "train" / path for path in result["calibration"]}
        gaussian = LedoitWolf().fit(torch.nn.functional.normalize(net(pixels(fitted))).double())
        distances = gaussian.mahalanobis(torch.nn.functional.normalize(net(pixels(expected))).double()) ** 0.5
        assert [*expected.values()] == pytest.approx(distances, rel=2e-3)


@pytest.mark.parametrize("case", [case for case in CASES if case.isalnum()])
def test_the_methods_that_look_inside_suit_every_architecture(case, home, tmp_path):
    build(case, tmp_path / "model", home / "test")
    quick = ("--steps", 2, "--batch-size", 3, "--per-class", 12)
    result = run(*comparison(home, "duq,mood,crosr,sem-tuned", tmp_path / "model"), *quick)
    assert [entry["training"]["steps"] for entry in result["detectors"]] == [2] * 4
    for name in ("kdad", "draem"):
        assert 0 <= run(*inspection(home, name, tmp_path / "model")[:-2], *quick)["image_auroc"] <= 1


def test_a_killed_comparison_resumes_to_the_same_scores(home, tmp_path):
    options = (*comparison(home, "confbranch,vos,udg,opengan"), *SHORT, "--steps", 40, "--every", 7, "--threads", 1)
    run(*options, "--out", tmp_path / "whole")

    def journal(name):
        file = tmp_path / "killed/runs" / name / "training.safetensors"
        return json.loads(read_tensors(file)[1]["journal"]) if file.exists() else {"losses": []}

    for name in ("confbranch", "vos", "udg", "opengan"):
        with subprocess.Popen([UNSEEN, *map(str, options), "--out", tmp_path / "killed", "--quiet"]) as process:
            while not journal(name)["losses"]:
                assert process.poll() is None
                time.sleep(0.002)
            process.kill()
    for _ in range(2):
        run(*options, "--out", tmp_path / "killed")
        assert read_csv(tmp_path / "killed/scores.csv") == read_csv(tmp_path / "whole/scores.csv")

    seconds = journal("vos")["seconds"]
    alone = run(*comparison(home, "vos"), *SHORT, "--steps", 40, "--every", 7, "--out", tmp_path / "killed")
    assert alone["chosen"] == "vos" and journal("vos")["seconds"] == seconds
    assert "steps = 40" in refusal(*options, "--steps", 41, "--out", tmp_path / "killed")


def test_training_leaves_the_other_detectors_as_they_were(home, tmp_path):
    run(*comparison(home, "msp,knn"), "--precision", "fp32", "--out", tmp_path / "plain")
    result = run(*comparison(home, "msp,knn,trained"), *SHORT, "--out", tmp_path / "all")
    assert {entry["name"] for entry in result["detectors"]} == {"msp", "knn", *FOR_OOD}
    for plain, beside in zip(
        read_csv(tmp_path / "plain/scores.csv"), read_csv(tmp_path / "all/scores.csv"), strict=True
    ):
        assert plain["part"] == "calibration" or plain.items() <= beside.items()
    ranking = {row["detector"]: row for row in read_csv(tmp_path / "all/ranking.csv")}
    assert ranking["msp"]["training_seconds"] == "" != ranking["oe"]["training_seconds"] and ranking["oe"]["accuracy"]


def test_two_ranks_train_as_one_does(home, tmp_path):
    options = (*comparison(home, "oe,vos,udg,mood,opengan"), *SHORT, "--optimizer", "sgd", "--threads", 1)
    one, two = (
        {entry["name"]: entry["training"]["last_loss"] for entry in runner(*options)["detectors"]}
        for runner in (run, run_on_ranks)
    )
    assert two == pytest.approx(one, rel=1e-3)


def test_mood_leaves_early_on_plain_images(home, tmp_path):
    run(*comparison(home, "mood"), *SHORT, "--out", tmp_path)
    open_rgb(home / "near/000.png").point(lambda _: 99).save(tmp_path / "plain.png")
    images = run("detect", tmp_path / "detector", home / "near/000.png", tmp_path / "plain.png")["images"]
    computed = {image["path"]: image["computed"] for image in images}
    layers = run("layers", home / "resnet", home / "test", "--restarts", 1)["layers"]
    assert computed == pytest.approx(
        {str(home / "near/000.png"): 1, str(tmp_path / "plain.png"): layers[1]["compute"]}, abs=1e-3
    )


def test_a_frozen_network_is_named_as_a_variant(home, tmp_path):
    result = run(*comparison(home, "logitnorm"), *SHORT, "--freeze", "embedding", "--out", tmp_path)
    assert read_csv(tmp_path / "ranking.csv")[0]["detector"] == "logitnorm, frozen up to embedding"
    assert result["detectors"][0]["training"]["frozen"] == "embedding"
    assert not any("network/" in name for name in saved(tmp_path)[1])


def test_groups_come_from_the_table_or_from_the_classes_means(home, tmp_path):
    run(*comparison(home, "mos"), *SHORT, "--out", tmp_path / "table")
    assert saved(tmp_path / "table")[1]["state/groups"].tolist() == [0, 0, 1]
    result = run(*comparison(home, "mos")[:-1], "auto", *SHORT, "--out", tmp_path / "auto")
    assert {*saved(tmp_path / "auto")[1]["state/groups"].tolist()} == {0, 1}
    assert any("clusters of the classes' means" in note for note in result["notes"])


def test_no_scored_image_or_class_is_trained_on_as_an_outlier(home, tmp_path):
    outliers = shutil.copytree(home / "outliers", tmp_path / "outliers")
    write_images(outliers, {"Cat": 3}, size=(33, 33))
    shutil.copy(home / "near/003.png", outliers / "eel/copy.png")
    dirty = run(*comparison(home, "oe")[:-1], outliers, *SHORT)
    clean = run(*comparison(home, "oe"), *SHORT)
    assert dirty["detectors"][0]["training"]["last_loss"] == clean["detectors"][0]["training"]["last_loss"]
    assert all(word in " ".join(dirty["notes"]) for word in ("Cat", "eel/copy.png"))
    assert "is also in" in refusal(*comparison(home, "oe")[:-1], home / "near", *SHORT)


def test_unseen_classes_that_are_numbers_are_not_trained_on_either(home, tmp_path):
    for split, side in (("train", 32), ("test", 33)):
        write_images(tmp_path / split, dict.fromkeys("012", 12), size=(side, side))
    message = refusal(
        "ood", home / "vit", tmp_path, "--unseen", 2, "--outliers", tmp_path / "train", "--detectors", "oe"
    )
    assert "all among those that are scored" in message


def test_small_weights_are_trained_at_a_smaller_rate(home, tmp_path):
    start = shutil.copytree(home / "resnet", tmp_path / "start")
    weights = load_file(start / "model.safetensors")
    weights |= {name: tensor.sign() * 0.006 for name, tensor in weights.items() if tensor.ndim > 1}
    save_file(weights, start / "model.safetensors")
    options = run(*comparison(home, "finetune", start), "--steps", 1)["detectors"][0]["training"]["options"]
    assert (options["lr"], options["lr"] * options["head_rate"]) == pytest.approx((3e-6, 1e-3))


def test_an_option_overrules_a_detectors_own_default(home):
    def options(*given):
        found = run(*comparison(home, "duq,opengan"), "--steps", 1, *given)["detectors"]
        return {
            entry["name"]: [entry["training"]["options"][key] for key in ("head_rate", "momentum")] for entry in found
        }

    assert options("--lr", 1e-4) == {"duq": [1, 0.9], "opengan": [10, 0.5]}
    assert options("--head-rate", 10, "--momentum", 0.9) == {"duq": [10, 0.9], "opengan": [10, 0.9]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--detectors finetune,oe", "give --outliers"),
        ("--detectors finetune,mos", "give --class-groups"),
        ("--detectors finetune,mos --class-groups short.csv", "no group for dog"),
        ("--detectors finetune,mos --class-groups one.csv", "one group"),
        ("--detectors finetune,duq --settings duq.penalty=1,duq.penalty=2", "one value"),
        ("--detectors finetune,duq --settings duq.width=999", "not possible"),
        ("--detectors finetune,csi --micro-batch 2", "needs the whole batch"),
        ("--detectors finetune --freeze layer.9", "--freeze"),
        ("--detectors finetune --outliers short.csv", "none of these detectors trains on outliers"),
        ("--detectors finetune,draem", "unseen anomaly"),
        ("--steps 5", "detectors that train"),
    ],
)
def test_what_is_missing_is_refused_before_any_training(options, message, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.csv").write_text("bird,a\ncat,b\n")
    (tmp_path / "one.csv").write_text("bird,a\ncat,a\ndog,a\n")
    assert message in refusal(*comparison(home, "msp")[:-3], *options.split(), "--out", "out")
    assert not (tmp_path / "out/runs").exists()


@pytest.mark.parametrize("recipe", sorted((ROOT / "examples/recipes").glob("*.toml")), ids=lambda path: path.stem)
def test_the_published_recipes_run(recipe, home):
    command = (
        inspection(home, recipe.stem)
        if recipe.stem in FOR_ANOMALY
        else comparison(home, recipe.stem if recipe.stem in FOR_OOD else "logitnorm")
    )
    result = run(*command, "--config", recipe, "--steps", 2, "--batch-size", 4)
    assert result.get("detectors", [result])[0]["training"]["options"]["head_rate"] == 1
