"""`unseen audit`: planted faults are found, a clean control raises none, and every figure is another command's."""

import json
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image
from scenes import KINDS, inputs_of, save_classifier, write_scenes
from scipy.stats import binomtest
from support import execute, read_csv, refusal, run, save_vit

FEW = ("--sizes", "corrupted=10,layers=100")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("audit")
    write_scenes(home / "data/train", 30, seed=1)
    write_scenes(home / "data/test", 30, seed=2)
    write_scenes(home / "hazy", 20, seed=3, haze=0.6)
    save_classifier(home / "worse", home / "data/train", damage=1.0)
    save_classifier(home / "alike", home / "data/train", damage=0.01)
    save_vit(home / "stranger", ["a", "b"])
    return home


@pytest.fixture(scope="module")
def model(home):
    return save_classifier(home / "model", home / "data/train")


@pytest.fixture(scope="module")
def clean(home, model):
    return run("audit", home / "model", home / "data", *FEW, "--out", home / "clean")


def findings(result, kind):
    return [finding for finding in result["findings"] if finding["kind"] == kind]


def part(result, analysis):
    return next(own for own in result["results"] if own["analysis"] == analysis)


def answers(result, name="accuracy"):
    own = next(measure for measure in result["models"][0]["answers"] if measure["name"] == name)
    return dict(zip(own["paths"], own["right"], strict=True))


def test_a_clean_control_raises_no_problem(clean):
    assert {finding["kind"] for finding in clean["findings"]} - {"labels"} == {
        *("accuracy", "calibration", "corruptions", "layer", "detector", "data")
    }
    assert "problem" not in {finding["level"] for finding in clean["findings"]}
    assert all(finding[key] for finding in clean["findings"] for key in ("text", "evidence", "uncertainty", "command"))
    assert (clean["found"], clean["samples"], clean["regressed"]) == (150, 150, None)


def test_accuracy_and_calibration_are_those_of_transformers(clean, home, model):
    paths = sorted(home.glob("data/test/*/*"))
    confidence, predicted = (values.numpy() for values in model(inputs_of(paths)).logits.softmax(1).max(1))
    right = predicted == [KINDS.index(path.parent.name) for path in paths]
    bins = np.ceil(confidence * 15)
    error = sum(abs((confidence - right)[bins == own].sum()) for own in set(bins)) / len(paths)
    scores = part(clean, "accuracy")
    assert 0.6 < right.mean() < 1 and scores["accuracy"] == pytest.approx(right.mean())
    assert scores["calibration"]["error"] == pytest.approx(error, abs=2e-3)
    assert answers(clean) == {str(path.relative_to(home / "data")): own for path, own in zip(paths, right, strict=True)}


def test_every_command_that_goes_deeper_runs(home, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(home / "data/test", "it's $here")
    shutil.copytree(home / "hazy/bay", "NEW_IMAGES")
    sets = ("--shifted", f"hazy={home / 'hazy'}", "--shifted", "NEW_IMAGES")
    result = run("audit", home / "stranger", "it's $here", *sets, *FEW, "--out", "audit")
    assert result["models"][0]["head"] == "probe" and result["samples"] == 75
    for command in {finding["command"] for finding in result["findings"]}:
        program, *arguments = shlex.split(command)
        assert program == "unseen" and run(*arguments)["verdict"]
        shutil.rmtree("shift", ignore_errors=True)


def test_the_saved_detector_knows_every_class(clean, home):
    judged = run("detect", home / "clean/detector", home / "data/test")
    assert judged["threshold"] == part(clean, "threshold")["threshold"]
    assert {image["class"] for image in judged["images"]} == set(KINDS)
    for kind in KINDS:
        assert np.mean([image["flagged"] for image in judged["images"] if f"/{kind}/" in image["path"]]) < 0.4


def test_leaked_and_repeated_images_are_found_and_not_scored(home, model, tmp_path):
    data = shutil.copytree(home / "data", tmp_path / "data")
    shutil.copy(data / "train/bay/1-000.png", data / "test/bay/same.png")
    Image.open(data / "train/fen/1-001.png").resize((50, 50)).save(data / "test/fen/again.jpg", quality=80)
    shutil.copy(data / "test/reef/2-003.png", data / "test/reef/twice.png")
    result = run("audit", home / "model", data, *FEW, "--out", tmp_path / "out")
    assert [finding["kind"] for finding in result["findings"] if finding["level"] == "problem"] == ["leakage"]
    assert (
        "2 of the 153" in result["findings"][0]["text"] and "1 of the 153" in findings(result, "duplicates")[0]["text"]
    )
    planted = {"test/bay/same.png", "test/fen/again.jpg", "test/reef/twice.png"}
    assert {pair["path"] for pair in read_csv(tmp_path / "out/copies-pairs.csv")} == planted
    assert len(answers(result)) == 150 and not planted & set(answers(result))


def test_a_leak_is_found_among_several_changed_copies(home, model, tmp_path):
    data = shutil.copytree(home / "data", tmp_path / "data")
    for quality in (70, 80, 90):
        Image.open(data / "test/bay/2-000.png").save(data / f"train/bay/{quality}.jpg", quality=quality)
    assert "1 of the 150" in findings(run("audit", home / "model", data, *FEW), "leakage")[0]["text"]


def test_a_probe_is_never_tested_on_what_it_was_fitted_to_even_if_all_has_leaked(home):
    result = run("audit", home / "stranger", home / "data/test", "--train", home / "data/test", *FEW)
    assert "all 150" in findings(result, "leakage")[0]["text"] and result["samples"] == 75


def test_a_patient_on_both_sides_is_leakage(home, model, tmp_path):
    rows = [
        f"{path},{path.parent.name},{path.parts[-3]},{'shared' if path.stem.endswith('000') else path}\n"
        for path in sorted(home.glob("data/*/*/*"))
    ]
    (tmp_path / "list.csv").write_text("path,label,split,patient\n" + "".join(rows))
    result = run("audit", home / "model", tmp_path / "list.csv", *FEW)
    assert "5 of the 150" in findings(result, "leakage")[0]["text"] and result["samples"] == 145
    for split in ("train", "test"):
        own = [row.replace(f",{split},", ",") for row in rows if f",{split}," in row]
        (tmp_path / f"{split}.csv").write_text("path,label,patient\n" + "".join(own))
    result = run("audit", home / "model", tmp_path / "test.csv", "--train", tmp_path / "train.csv", *FEW)
    assert "Both sets have shared." in findings(result, "leakage")[0]["evidence"]


def test_wrong_labels_are_suspected(clean, home, model, tmp_path):
    data = shutil.copytree(home / "data/test", tmp_path / "data")
    paths = sorted(data.glob("dune/*"))
    surest = model(inputs_of(paths)).logits.softmax(1)[:, KINDS.index("dune")].argsort(descending=True)[:3]
    for i in surest:
        paths[i].rename(data / "reef" / f"moved-{paths[i].name}")
    result = run("audit", home / "model", data, *FEW)
    suspects = {image["path"] for image in part(result, "accuracy")["suspects"]}
    assert {f"reef/moved-{paths[i].name}" for i in surest} <= suspects and findings(result, "labels")
    assert len(suspects) == 3 + len(part(clean, "accuracy")["suspects"])


def test_a_worse_model_fails_against_its_baseline_and_an_equal_one_passes(clean, home):
    done = execute("audit", home / "worse", home / "data", "--baseline", home / "clean/result.json", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["regressed"], result["findings"][0]["kind"]) == (2, True, "regression")
    assert result["sizes"] == clean["sizes"]
    for name in ("model", "alike"):
        result = run("audit", home / name, home / "data", "--baseline", home / "clean")
        assert result["regressed"] is False and not findings(result, "regression")


def test_a_few_sites_do_not_hide_a_regression(home, model, tmp_path):
    rows = [f"{path},{path.parent.name},{i % 4}\n" for i, path in enumerate(sorted(home.glob("data/test/*/*")))]
    (tmp_path / "list.csv").write_text("path,label,group\n" + "".join(rows))
    run("audit", home / "model", tmp_path / "list.csv", *FEW, "--out", tmp_path / "old")
    assert execute("audit", home / "worse", tmp_path / "list.csv", "--baseline", tmp_path / "old").returncode == 2


def test_a_baseline_is_compared_in_full_or_not_at_all(clean, home, tmp_path):
    data = shutil.copytree(home / "data/test", tmp_path / "data")
    assert "by its own head" in refusal("audit", home / "stranger", home / "data", "--baseline", home / "clean")
    audit = ("audit", home / "stranger", data)
    old = run(*audit, "--shifted", home / "hazy", *FEW, "--out", tmp_path / "old")
    assert "accuracy on hazy" in refusal(*audit, "--baseline", tmp_path / "old")
    assert "--seed" in refusal(*audit, "--baseline", tmp_path / "old", "--seed", 3)
    shutil.copy(home / "hazy/bay/3-000.png", data / "bay/0.png")
    new = run(*audit, "--shifted", home / "hazy", "--baseline", tmp_path / "old", "--budget", "1s")
    assert new["sizes"] == old["sizes"] and new["baseline"][0]["samples"] >= 74


def test_a_damaged_outlier_is_named_or_stops_a_strict_run(home, model, tmp_path):
    outliers = write_scenes(tmp_path / "a=b", 30, seed=4, kinds=["any"], haze=-1)
    (outliers / "any/broken.png").touch()
    audit = ("audit", home / "model", home / "data", "--outliers", outliers, *FEW)
    assert "broken.png" in refusal(*audit, "--strict")
    result = run(*audit, "--shifted", outliers / "any")
    assert "broken.png" in " ".join(result["notes"]) and part(result, "detectors")["threshold"] is not None


@pytest.mark.parametrize(("broken", "mended"), [(3, 1), (9, 3)])
def test_the_test_is_mcnemars(broken, mended, clean, home, tmp_path):
    old = json.loads(json.dumps(clean))
    right = old["models"][0]["answers"][0]["right"]
    were_right, were_wrong = ([i for i, own in enumerate(right) if own == now] for now in (0, 1))
    for i in were_right[:broken] + were_wrong[:mended]:
        right[i] = 1 - right[i]
    (tmp_path / "old.json").write_text(json.dumps(old))
    test = run("audit", home / "model", home / "data", "--baseline", tmp_path / "old.json")["baseline"][0]
    broken = min(broken, len(were_right))
    assert test["p_value"] == pytest.approx(binomtest(mended, broken + mended, alternative="less").pvalue, abs=0.01)


def test_a_shifted_set_gets_a_gap_or_without_labels_an_estimate(home, model, tmp_path):
    for path in home.glob("hazy/*/*"):
        shutil.copy(path, tmp_path / f"{path.parent.name}-{path.name}")
    sets = ("--shifted", f"known={home / 'hazy'}", "--shifted", f"unknown={tmp_path}")
    result = run("audit", home / "model", home / "data", *sets, *FEW)

    def judged(pattern):
        paths = sorted(home.glob(pattern))
        confidence, predicted = model(inputs_of(paths)).logits.softmax(1).max(1)
        return confidence.numpy(), predicted.numpy() == [KINDS.index(path.parent.name) for path in paths]

    (sure, right), (sure_there, right_there) = judged("data/test/*/*"), judged("hazy/*/*")
    shifts = part(result, "shifts")
    assert shifts["shifts"][0]["gap"] == pytest.approx(right.mean() - right_there.mean())
    threshold = np.sort(sure)[(~right).sum()]
    assert shifts["estimates"][0]["estimated_accuracy"] == pytest.approx((sure_there >= threshold).mean())
    corrupted = part(result, "corruptions")
    error = np.mean([abs(own["estimated_accuracy"] - own["accuracy"]) for own in corrupted["shifts"]])
    assert f"off by {100 * error:.1f} points" in findings(result, "estimate")[0]["uncertainty"]
    assert findings(result, "shift")[0]["level"] == "check"


def test_a_budget_records_sizes_that_repeat_the_audit(home, model, tmp_path):
    first = run("audit", home / "model", home / "data", "--budget", "3s")
    (tmp_path / "again.json").write_text(json.dumps(first["run"]["options"]))
    again = run("audit", "--config", tmp_path / "again.json", "--no-cache")
    assert "budget" not in again["run"] and again["sizes"] == first["sizes"]
    assert again["models"] == first["models"]


def test_models_are_compared_on_the_same_images(clean, home, tmp_path):
    models = ",".join(str(home / name) for name in ("worse", "model", "alike"))
    result = run("audit", models, home / "data", *FEW, "--out", tmp_path)
    assert result["models"][1] == clean["models"][0]
    tie = findings(result, "comparison")[0]["text"].split(". ")[0]
    assert "cannot be told apart" in tie and "worse" not in tie
    assert [float(row["accuracy"]) for row in read_csv(tmp_path / "models.csv")] == pytest.approx(
        [own["accuracy"] for own in result["models"]]
    )
    assert (tmp_path / "detector-2/tensors.safetensors").read_bytes() == (
        home / "clean/detector/tensors.safetensors"
    ).read_bytes()


def test_what_does_not_apply_is_left_out_with_the_reason(home, model):
    result = run("audit", home / "model", home / "data/test", "--classes", "bay,fen", "--per-class", 1)
    assert set(result["models"][0]["left_out"]) == {"layers", "detectors"}
    assert sum("There is no finding on" in note for note in result["notes"]) == 2


def test_refusals(clean, home, tmp_path):
    audit = ("audit", home / "model", home / "data")
    for budget in ("5", "soon", "5ms", "-1m"):
        assert "not a time" in refusal(*audit, f"--budget={budget}")
    assert "did you mean 'test'" in refusal(*audit, "--sizes", "tset=5")
    assert "would replace it" in refusal(*audit, "--baseline", home / "clean", "--out", home / "clean")
    assert "would test only 0" in refusal("audit", home / "model", home / "hazy", "--baseline", home / "clean")
    run("evaluate", home / "model", home / "data", "--out", tmp_path)
    assert "not a result of `unseen audit`" in refusal(*audit, "--baseline", tmp_path)
    assert "no labels" in refusal("audit", home / "model", home / "hazy/bay")
