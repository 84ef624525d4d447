"""Point clouds through the commands that images go through."""

import re
import shutil

import h5py
import numpy as np
import pytest
import torch
from cloud_changes import normalised
from cloud_networks import PointNet
from launch import run_on_ranks
from shapes import write_shapes
from support import ROOT, read_tensors, refusal, run, scramble

TRAINING = ["--size", 128, "--batch-size", 10, "--restarts", 1]
SOME = ["--corruptions", "jitter,add", "--severities", "1,5", "--no-depth"]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"), train=12, test=4)


@pytest.fixture(scope="module")
def trained(shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("dgcnn")
    return run("finetune", "dgcnn", shapes, *TRAINING, "--graph-k", 8, "--steps", 60, "--out", out)


@pytest.fixture
def model(trained):
    return trained["checkpoint"]


def test_a_network_learns_from_meshes_and_keeps_its_settings(trained, model, shapes):
    assert trained["accuracy"] > 0.6 and trained["history"][0]["accuracy"] is None
    again = run("evaluate", model, shapes)
    assert again["accuracy"] == trained["accuracy"] and again["run"]["preprocessing"] == "128 points, k = 8"
    assert trained["run"]["augmentation"] == "scale"


@pytest.mark.parametrize("command", ["layers", "evaluate", "shift", "ood", "audit"])
def test_each_report_shows_clouds_and_speaks_of_them(command, model, shapes, tmp_path):
    options = {"shift": SOME[:-1], "ood": ["--unseen", "cone,torus"], "audit": ["--sizes", "corrupted=4"]}
    result = run(command, model, shapes, *options.get(command, []), "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "clouds" in page and "data:image/jpeg" in page
    assert not re.search(r"\bimages?\b", " ".join([result["verdict"], *result["notes"]]))


def test_written_corruptions_score_as_generated_ones_do(model, shapes, tmp_path):
    generated = run("shift", model, shapes, *SOME, "--out", tmp_path / "first")
    run("corrupt", shapes, *SOME[:-1], "--size", 128, "--out", tmp_path / "c")
    accuracies = {shift["name"]: shift["accuracy"] for shift in generated["shifts"]}
    assert accuracies["add_local/5"] < generated["clean"]["accuracy"]
    for data in ([tmp_path / "c"], [shapes, "--shifted", tmp_path / "c"]):
        stored = run("shift", model, *data, "--no-depth")
        assert {shift["name"]: shift["accuracy"] for shift in stored["shifts"]} == accuracies
        assert all(shift["paired"] for shift in stored["shifts"]) and not stored["corruption"]["generated"]
    assert run("shift", model, shapes, *SOME, "--baseline", tmp_path / "first")["corruption"]["mce"] == pytest.approx(1)
    assert "2,468 test clouds" in refusal("shift", model, shapes, *SOME, "--baseline", "dgcnn")


def test_written_corruptions_are_not_turned_again_nor_run_at_another_size(model, shapes, tmp_path):
    run("corrupt", shapes, "--corruptions", "jitter", "--severities", 1, "--size", 128, "--up", "z", "--out", tmp_path)
    plain, told = (run("shift", model, shapes, "--shifted", tmp_path, "--no-depth", *up) for up in ([], ["--up", "z"]))
    assert told["shifts"] == plain["shifts"]
    assert "makes of the 64" in refusal("shift", model, shapes, "--shifted", tmp_path, "--size", 64)


def test_corruptions_that_leave_too_few_points_are_left_out(model, shapes):
    options = ["--corruptions", "dropout_local", "--no-depth", "--severities"]
    result = run("shift", model, shapes, *options, "1,2")
    assert [shift["name"] for shift in result["shifts"]] == ["dropout_local/1"]
    assert "dropout_local/2 would leave too few of 128 points" in " ".join(result["notes"])
    assert "raise --size" in refusal("shift", model, shapes, *options, "2")


def test_only_exact_copies_are_copies(shapes, tmp_path):
    shutil.copytree(shapes, tmp_path / "data")
    shutil.copy(shapes / "box/train/box_0000.off", tmp_path / "data/box/test/copy.off")
    assert [pair["other_path"] for pair in run("duplicates", tmp_path / "data")["pairs"]] == ["box/test/copy.off"]


@pytest.mark.slow
def test_data_of_the_benchmarks_size_is_scaled_by_dgcnn(tmp_path):
    torch.save(scramble(PointNet(40)).state_dict(), tmp_path / "net.pth")
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (1024, 3)).astype(np.float32)
    for level, size in enumerate([1024, 768, 640, 512, 384, 256], -1):
        with h5py.File(tmp_path / ("clean.h5" if level < 0 else f"dropout_global_{level}.h5"), "w") as file:
            file.update(data=np.tile(points[:size], (2468, 1, 1)), label=np.arange(2468) % 40)
    result = run("shift", tmp_path / "net.pth", tmp_path, "--arch", "pointnet", "--no-depth", "--baseline", "dgcnn")
    error = 1 - np.mean([shift["accuracy"] for shift in result["shifts"]])
    assert result["corruption"]["mce"] == pytest.approx(error / (1 - 0.752))
    assert result["corruption"]["as_printed"]["mce"] == round(round(error, 3) / (1 - 0.752), 3)


def test_a_saved_detector_judges_loose_files(model, shapes, tmp_path):
    options = ["--unseen", "cone,torus", "--detectors", "knn", "--corruptions", "jitter,add_global", "--batch-size", 4]
    run("ood", model, shapes, *options, "--false-alarm-rate", 0.2, "--out", tmp_path)
    files = sorted(shapes.glob("box/test/*"))
    loose, whole = (run("detect", tmp_path / "detector", *paths)["images"] for paths in (files, [shapes / "box/test"]))
    assert [image["score"] for image in loose] == pytest.approx([image["score"] for image in whole]) and len(loose) == 4
    assert "not built for point clouds" in refusal("ood", model, shapes, "--unseen", "cone", "--detectors", "odin")


@pytest.mark.parametrize("augmentation", ["scale", "wolfmix"])
def test_ranks_train_as_one_process_does(augmentation, shapes, tmp_path):
    command = [
        "finetune",
        "dgcnn",
        shapes,
        *TRAINING,
        "--steps",
        3,
        "--optimizer",
        "sgd",
        "--lr",
        0.001,
        "--augment",
        augmentation,
    ]
    alone = run(*command, "--out", tmp_path / "alone")
    together = run_on_ranks(*command, "--out", tmp_path / "together")
    assert together["ranks"] == 2 and together["losses"] == pytest.approx(alone["losses"], rel=5e-3)
    first, second = (read_tensors(tmp_path / name / "model/model.safetensors")[0] for name in ("alone", "together"))
    assert torch.allclose(first["bn2.running_var"], second["bn2.running_var"], rtol=1e-3)


def test_options_that_would_be_ignored_are_refused(shapes, pets, vit, tmp_path):
    def refused(*options, model="dgcnn", data=shapes):
        return refusal("finetune", model, data, *options, "--out", tmp_path / "out")

    assert "'flip' is for pictures" in refused("--augment", "flip")
    assert "'wolfmix' is for point clouds" in refused("--augment", "wolfmix", model=vit, data=pets)
    assert "give it alone" in refused("--augment", "wolfmix,scale")
    assert "would stay random" in refused("--freeze", "layer.1")
    assert "would be random" in refused("--steps", 0)
    assert "a single cloud" in refused("--batch-size", 1)
    assert "not for point clouds" in refused("--mean", 0.5)
    assert "lower --graph-k" in refused("--size", 19)


@pytest.mark.parametrize("name", ["dgcnn", "rpc"])
def test_the_published_recipes_run(name, shapes, tmp_path):
    short = ["--steps", 1, "--batch-size", 2, "--size", 256, "--test-per-class", 2]
    result = run("finetune", name, shapes, "--config", ROOT / f"examples/clouds/{name}.toml", *short, "--out", tmp_path)
    assert result["run"]["options"]["optimizer"] == "sgd" and len(result["losses"]) == 1


def test_arrays_from_python(model, features, tmp_path):
    import unseen

    clouds = np.stack([normalised(cloud) for cloud in np.random.default_rng(0).normal(size=(6, 128, 3))])
    np.save(tmp_path / "clouds.npy", clouds)
    live = unseen.features(model, (torch.from_numpy(clouds), [0, 1] * 3))
    assert np.array_equal(live.arrays["embedding"], features(model, tmp_path / "clouds.npy")["embedding"])


def test_real_meshes_reach_a_report(model, real_data, tmp_path):
    result = run("shift", model, real_data("modelnet10"), *SOME, "--out", tmp_path)
    assert result["clean"]["samples"] == 50 and not result["skipped"] and (tmp_path / "report.html").exists()
