"""The protocol of `unseen ood`: its figures, and which images serve for what."""

import json
import shutil

import numpy as np
import pytest
import transformers
from ood_oracles import scores_by_part
from oracles import open_rgb
from safetensors.torch import load_file, save_file
from sklearn.metrics import auc, precision_recall_curve, roc_auc_score, roc_curve
from support import execute, read_csv, refusal, run, save_resnet, write_images

CLASSES = ["bird", "cat", "dog"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """`pets` has splits. Each other folder has tints of its own."""
    home = tmp_path_factory.mktemp("ood")
    write_images(home / "all", dict.fromkeys([*CLASSES, "fox", "owl", "cup", "hat"], 60))
    for path in sorted((home / "all").glob("*/*")):
        name = path.parent.name
        split = "pets/test" if path.name >= "045" else "pets/train"
        folder = home / (split if name in CLASSES else "wild" if name in ("fox", "owl") else "things") / name
        folder.mkdir(parents=True, exist_ok=True)
        path.rename(folder / path.name)
    save_resnet(home / "resnet")
    return home


def compare(home, *options):
    return run("ood", home / "resnet", "--train", home / "pets", "--head", "probe", *options)


def by_name(result):
    return {entry["name"]: entry for entry in result["detectors"]}


def by_scikit_learn(inliers, outliers):
    is_out, scores = np.repeat([0, 1], [len(inliers), len(outliers)]), np.concatenate([inliers, outliers])
    figures = {"auroc": roc_auc_score(is_out, scores)}
    for side, area, truth, ranked in (("ood", "out", is_out, scores), ("id", "in", 1 - is_out, -scores)):
        false, true, _ = roc_curve(truth, ranked, drop_intermediate=False)
        figures[f"fpr95_{side}_positive"] = false[np.argmax(true >= 0.95)]
        figures[f"aupr_{area}"] = auc(*precision_recall_curve(truth, ranked)[1::-1])
    return figures


def column(rows, name):
    return [float(row[name]) for row in rows]


def test_figures_are_means_over_sets_with_shifted_images_in_distribution(home, tmp_path):
    near = ["--near", f"fox={home / 'wild/fox'},owl={home / 'wild/owl'}"]
    result = compare(home, *near, "--far", home / "things", "--corruptions", "noise,contrast", "--out", tmp_path)
    parts = scores_by_part(tmp_path)
    assert [len(parts["test", name]) for name in ("test", "corrupted", "fox", "things")] == [45, 45, 48, 96]
    for name, entry in by_name(result).items():
        for figures, known in ((entry, ("test", "corrupted")), (entry["without_covariate"], ("test",))):
            inliers = column([row for part in known for row in parts["test", part]], name)
            for kind, sets in (("near", ("fox", "owl")), ("far", ("things",))):
                expected = [by_scikit_learn(inliers, column(parts["test", part], name)) for part in sets]
                for key in expected[0]:
                    assert figures[kind][key] == pytest.approx(np.mean([each[key] for each in expected])), (name, key)
                    low, high = figures[kind][f"{key}_interval"]
                    assert low - 1e-9 <= figures[kind][key] <= high + 1e-9 and low < high
        assert entry["auroc"] == pytest.approx((entry["near"]["auroc"] + entry["far"]["auroc"]) / 2)
        assert entry["near"]["oscr"] <= min(result["accuracy"], entry["near"]["auroc"]) + 1e-9
    assert result["detectors"][0]["tied"] and not result["detectors"][-1]["tied"]
    assert (
        result["chosen"]
        == max(
            (entry for entry in result["detectors"] if entry["name"] != "sem-style"),
            key=lambda entry: (entry["validation_auroc"], entry["name"] == result["chosen"]),
        )["name"]
    )
    assert {entry["name"] for entry in result["left_out"]} >= {"odin", "gram", "ash-p"}
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()


def test_nothing_is_chosen_or_calibrated_on_the_test_images(home, tmp_path):
    def choices(test, near):
        result = compare(
            home,
            "--labels",
            "a,b,c",
            "--test",
            test,
            "--near",
            near,
            "--validation",
            home / "wild/owl",
            "--out",
            tmp_path,
        )
        settings = {name: (entry["setting"], entry["validation_auroc"]) for name, entry in by_name(result).items()}
        return result["chosen"], result["threshold"], settings

    assert choices(home / "things", f"x={home / 'pets/test'}") == choices(home / "pets/test", home / "wild/fox")
    paths = [row["path"] for row in read_csv(tmp_path / "scores.csv") if row["set"] in ("validation", "calibration")]
    assert len(set(paths)) == len(paths) > 40


def test_the_first_of_the_best_settings_is_chosen(home):
    def knn(*ranks):
        settings = ",".join(f"knn.k={k}" for k in ranks)
        return compare(home, "--near", home / "wild", "--detectors=knn", "--settings", settings)["detectors"][0]

    alone = {k: knn(k) for k in (80, 2, 40)}
    best = max(alone.values(), key=lambda entry: entry["validation_auroc"])
    assert {**knn(80, 2, 40), "at_edge": []} == best


def test_each_layer_gives_what_naming_it_does(home):
    options = ["--near", home / "wild", "--detectors", "mds,knn,msp"]
    depth = compare(home, *options)["layers"]
    assert [point["layer"] for point in depth[::2]] == ["layer.0", "layer.1", "layer.2", "embedding"]
    named = by_name(compare(home, *options, "--layer", "layer.1"))
    assert named["msp"]["layer"] == "embedding"
    assert {point["detector"]: point["near"]["auroc"] for point in depth if point["layer"] == "layer.1"} == (
        pytest.approx({name: named[name]["near"]["auroc"] for name in ("mds", "knn")})
    )


def test_held_out_classes_lose_their_outputs(home, tmp_path):
    result = run("ood", home / "resnet", home / "pets", "--unseen", "Cat", "--detectors=msp", "--out", tmp_path)
    assert (result["classes"], result["head"]) == (["bird", "dog"], "model")
    parts = scores_by_part(tmp_path)
    assert all(row["path"].startswith("test/cat/") for row in parts["test", "unseen"])
    model = transformers.AutoModelForImageClassification.from_pretrained(home / "resnet")
    rows = parts["test", "test"]
    pixels = transformers.AutoImageProcessor.from_pretrained(home / "resnet", backend="pil")(
        [open_rgb(home / "pets" / row["path"]) for row in rows], return_tensors="pt"
    )
    shares, answers = model(**pixels).logits[:, [0, 2]].softmax(1).max(1)
    assert column(rows, "msp") == pytest.approx((-shares).tolist(), abs=2e-3)
    right = [["dog", "bird"][answer] in row["path"] for answer, row in zip(answers, rows, strict=True)]
    assert result["accuracy"] == pytest.approx(np.mean(right))


def test_saved_features_give_what_the_images_do(home, tmp_path):
    sets = {"train": home / "pets/train", "test": home / "pets/test", "near": home / "wild"}
    files = []
    for role, folder in sets.items():
        run("features", home / "resnet", folder, "--out", tmp_path / f"{role}.safetensors", "--precision", "fp32")
        files += [f"--{role}", f"{'wild=' * (role == 'near')}{tmp_path / role}.safetensors"]
    images = run("ood", home / "resnet", *(f"--{role}={folder}" for role, folder in sets.items()), "--precision=fp32")
    features = run("ood", home / "resnet", *files, "--out", tmp_path / "out")
    assert by_name(features) == {name: entry for name, entry in by_name(images).items() if "sem" not in name}
    assert len(run("detect", tmp_path / "out", home / "things")["images"]) == 120

    alone = run("ood", *files, "--labels", "dog,cat,bird")
    assert by_name(alone)["ebo"]["auroc"] == pytest.approx(by_name(images)["ebo"]["auroc"], abs=1e-3)
    assert "weights" in {entry["name"]: entry["reason"] for entry in alone["left_out"]}["react"]
    assert run("ood", *files)["head"] == "probe"
    assert "--class-map: it has no effect" in refusal("ood", *files, "--class-map", "names.csv")
    retrained = shutil.copytree(home / "resnet", tmp_path / home.name / "resnet")
    weights = load_file(retrained / "model.safetensors")
    save_file({name: 1.1 * weight for name, weight in weights.items()}, retrained / "model.safetensors")
    assert "as it is now" in refusal("ood", retrained, *files)
    run("features", home / "resnet", home / "wild", "--out", tmp_path / "near.safetensors", "--size", 32)
    assert "preprocessing" in refusal("ood", *files)


def test_signed_features_leave_out_what_presumes_a_relu(home, vit):
    result = run("ood", vit, home / "pets", "--far", home / "things")
    assert {entry["name"] for entry in result["left_out"] if "negative" in entry["reason"]} == {
        "ash",
        "scale",
        "gradnorm",
    }
    assert "chance" in " ".join(run("ood", vit, home / "pets", "--far", home / "things", "--detectors=ASH")["notes"])


def test_copies_have_one_role_and_damaged_files_none(home, tmp_path):
    wild = shutil.copytree(home / "wild", tmp_path / "wild")
    shutil.copy(home / "pets/train/cat/000.png", wild / "stray.png")
    (wild / "fox/broken.png").write_text("no image")
    result = compare(home, "--near", wild, "--detectors=knn")
    assert "left out for being in train too: stray.png" in " ".join(result["notes"])
    assert [item["path"] for item in result["skipped"]] == ["wild: fox/broken.png"]
    assert result["found"] == result["samples"] + 1 == 180 + 121


def test_groups_stay_whole(home, tmp_path):
    paths = sorted((home / "pets/train").glob("*/*"))
    rows = "".join(f"{path},{path.parent.name},{path.stem}\n" for path in paths)
    (tmp_path / "list.csv").write_text("path,label,group\n" + rows)
    run("ood", home / "resnet", tmp_path / "list.csv", "--far", home / "things", "--out", tmp_path / "out")
    for (_, name), own in scores_by_part(tmp_path / "out").items():
        assert name == "things" or len(own) == 3 * len({row["path"][-7:] for row in own})


def test_a_threshold_counts_groups_and_not_their_images(home, tmp_path):
    rows = (f"{path},{path.parent.name},{int(path.stem) // 5}\n" for path in (home / "pets/train").glob("*/*"))
    (tmp_path / "list.csv").write_text("path,label,group\n" + "".join(rows))
    options = ["ood", home / "resnet", tmp_path / "list.csv", "--far", home / "things", "--detectors=msp"]
    assert run(*options)["threshold"] is None
    assert run(*options, "--false-alarm-rate", 0.25)["calibration_images"] == 3


def test_klm_is_not_judged_on_its_own_templates(tmp_path):
    random = np.random.default_rng(0)
    for name in ("train", "test", "near"):  # All alike, with about one validation image for each class.
        arrays = {"features": random.normal(size=(1000, 4)), "logits": 3 * random.normal(size=(1000, 100))}
        np.savez(tmp_path / f"{name}.npz", **arrays, labels=np.arange(1000) % 100)
    result = run("ood", *(f"--{name}={tmp_path / name}.npz" for name in ("train", "test", "near")), "--detectors=klm")
    assert result["detectors"][0]["validation_auroc"] == pytest.approx(0.5, abs=0.1)


def test_the_result_does_not_depend_on_the_threads(home):
    one, two = (compare(home, "--near", home / "wild", "--threads", threads) for threads in (1, 3))
    assert json.dumps({**one, "run": None}) == json.dumps({**two, "run": None})


def test_images_without_labels_are_enough_for_some_detectors(home):
    done = execute("ood", home / "resnet", home / "wild/fox", "--far", home / "things")
    assert done.returncode == 0 and "msp" in done.stdout and "two or more classes" in done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "no outliers"),
        ("--near wild --detectors reactt", "did you mean 'react'"),
        ("--near wild --detectors patchcore", "unseen anomaly"),
        ("--near wild --settings knn.j=3", "no parameter 'j'"),
        ("--near wild --settings knn.k=500", "not possible"),
        ("--near wild --settings vim.dimensions=40", "not possible"),
        ("--near wild --test pets/train", "every image of test is also in train"),
        ("--near x=pets/test", "also in test"),
        ("--near wild --validation wild", "also in wild"),
        ("--near wild --calibration pets/train", "also in train"),
        ("--near wild --settings odin.epsilon=0", "not among the detectors"),
        ("--near wild --far wild", "is taken"),
        ("--unseen cow", "no class 'cow'"),
        ("--unseen bird,cat,dog", "no other class"),
        ("--near wild --layer layer.9", "layer.9"),
        ("--near wild --false-alarm-rate 0.001", "at least 999 normal images"),
        ("--near wild --false-alarm-rate 5", "not between 0 and 1"),
    ],
)
def test_refusals(options, message, home, monkeypatch):
    monkeypatch.chdir(home)
    assert message in refusal("ood", "resnet", "pets", *options.split())


def test_the_grid_of_k_stops_at_the_size_of_the_bank(vit, pets):
    result = run("ood", vit, pets, "--unseen", "dog", "--detectors", "knn", "--no-depth")
    assert result["detectors"][0]["setting"]["k"] <= result["training_images"] < 20
