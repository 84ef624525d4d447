"""`unseen study` against the runs that it is made of."""

import json
import tomllib

import numpy as np
import pytest
from cases import build
from support import ROOT, read_csv, refusal, run, write_images

STUDY = """
seeds = [0, 1]
steps = 4
every = 2
Batch-Size = 8
models = ["vit", { name = "R&N_1", model = "resnet", lr = 1e-2 }]

[[data]]
name = "Animals"
data = "animals"
unseen = ["dog", "eel"]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    write_images(root / "animals", dict.fromkeys(("ant", "bee", "cat", "dog", "eel"), 15))
    for case in ("vit", "resnet"):
        build(case, root / case, root / "animals")
    return root


def study_file(folder, tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    return "study", tmp_path / "study.toml", "--root", folder, "--out", tmp_path / "out"


def test_tables_average_seeds_before_taking_the_best_layer(folder, tmp_path):
    result = run(*study_file(folder, tmp_path, STUDY))
    table = {row["measure"]: row for row in read_csv(tmp_path / "out/table-1.csv")}
    for model in result["data"][0]["models"]:
        files = sorted(tmp_path.glob(f"out/runs/Animals/{model['name']}/seed-*/result.json"))
        last = [json.loads(file.read_text())["history"][-1] for file in files]
        assert len(last) == 2 and model["accuracy"]["mean"] == pytest.approx(np.mean([e["accuracy"] for e in last]))
        for part in ("seen", "unseen"):
            for index in ("nmi", "knn", "probe"):
                scores = np.array([[layer[index] for layer in entry[part]["layers"]] for entry in last])
                best = scores[:, scores.mean(0).argmax()]
                assert (model[part][index]["mean"], model[part][index]["deviation"]) == pytest.approx(
                    (best.mean(), best.std(ddof=1))
                )
        assert float(table["kNN unseen"][model["name"] + "_sd"]) == model["unseen"]["knn"]["deviation"]
    cell = "{mean:.3f} ± {deviation:.3f}".format(**result["data"][0]["models"][0]["unseen"]["nmi"])
    markdown, latex = ((tmp_path / "out" / name).read_text() for name in ("tables.md", "tables.tex"))
    assert f"| NMI unseen | {cell} |" in markdown and r"R\&N\_1" in markdown
    assert f"NMI unseen & {cell.replace('±', '$' + chr(92) + 'pm$')} &" in latex and r"R\&N\_1 \\" in latex
    assert {f"{kind}-knn-1.svg" for kind in ("depth", "training", "accuracy")} < {
        p.name for p in tmp_path.glob("out/charts/*")
    }


def test_a_study_resumes_run_by_run(folder, tmp_path):
    command = study_file(folder, tmp_path, STUDY)
    run(*command, "--models", "VIT", "--seeds", 1)
    (done,) = tmp_path.glob("out/runs/*/*/*/model/model.safetensors")
    written = done.stat().st_mtime_ns
    assert len(run(*command)["runs"]) == 4 and done.stat().st_mtime_ns == written
    assert "vit on Animals, seed 0" in refusal(*study_file(folder, tmp_path, STUDY.replace("steps = 4", "steps = 5")))


def test_an_untrained_model_is_scored_on_the_same_images_as_a_trained_one(folder, tmp_path):
    models = '[{name = "before", model = "vit"}, {name = "after", model = "vit", steps = 1, lr = 1e-12}]'
    before, after = run(*study_file(folder, tmp_path, f'models = {models}\ndata = "animals"'))["data"][0]["models"]
    assert before["seen"]["knn"]["mean"] == pytest.approx(after["seen"]["knn"]["mean"])


def test_without_steps_it_ranks_the_models_as_they_are(folder, tmp_path):
    result = run(*study_file(folder, tmp_path, '\ufeffModels = ["vit", "resnet"]\r\ndata = "animals"\r\n'))
    best = {
        name: max(layer["knn"] for layer in run("layers", folder / name, folder / "animals")["layers"])
        for name in ("vit", "resnet")
    }
    assert result["data"][0]["ranking"] == sorted(best, key=best.get, reverse=True)
    assert {model["name"]: model["seen"]["knn"]["mean"] for model in result["data"][0]["models"]} == pytest.approx(best)
    assert not list(tmp_path.glob("out/runs/*/*/*/model"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("steps = 4", "stpes = 4", "did you mean 'steps'"),
        ("steps = 4", 'steps = "4"', "a whole number, without quotes"),
        ("steps = 4", "steps: 4", "line 3"),
        ("[0, 1]", "[0, 0]", "distinct whole numbers"),
        ('"resnet"', '"./absent"', "absent"),
        ("lr = 1e-2", 'freeze = "layer.9"', "R&N_1 on Animals"),
        ('"R&N_1"', '"vit"', "two entries"),
        ('"eel"', '"eal"', "no class 'eal'"),
        ("lr = 1e-2", 'classes = ["ant", "bee"]', "could not be compared"),
        ("models =", "networks =", "it must list"),
    ],
)
def test_a_mistake_anywhere_is_refused_before_the_first_run(old, new, cause, folder, tmp_path):
    assert cause in refusal(*study_file(folder, tmp_path, STUDY.replace(old, new)))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["cifar100", "calligraphy"])
def test_the_examples_run(name, folder, tmp_path):
    text = (ROOT / f"examples/{name}.toml").read_text()
    plan = tomllib.loads(text)
    classes = plan["data"][0].get("classes", [*plan["data"][0]["unseen"], "a", "b"])
    write_images(tmp_path / name, {f"{split}/{c}": 4 for split in ("train", "test") for c in classes}, size=(8, 8))
    text = text.replace(plan["models"][0]["model"], str(folder / "vit")).replace("steps = 500", "steps = 1")
    result = run(*study_file(tmp_path, tmp_path, text), "--models", "ViT")
    assert len(result["runs"]) == 3 and len(read_csv(tmp_path / "out/table-1.csv")) == 7
