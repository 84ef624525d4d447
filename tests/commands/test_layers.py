"""The scores of `unseen layers`, against scikit-learn on the same features."""

import numpy as np
import pytest
import torch
from oracles import knn_index
from safetensors.torch import save_file
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import execute, read_csv, read_tensors, refusal, run, write_images
from threadpoolctl import threadpool_limits

INDICES = ("nmi", "knn", "probe")


def saved_and_scored(folder, model, data, *options):
    """Features in fp64 by layer, labels, the Result, and each row's fold and half."""
    run("features", model, data, "--out", folder / "f.safetensors", *options)
    result = run("layers", "--features", folder / "f.safetensors", "--out", folder / "out")
    tensors, _ = read_tensors(folder / "f.safetensors")
    samples = read_csv(folder / "out/samples.csv")
    splits = {column: np.array([int(row[column]) for row in samples]) for column in ("fold", "half")}
    return {name: t.double().numpy() for name, t in tensors.items()}, tensors["labels"].numpy(), result, splits


@threadpool_limits.wrap(limits=1)  # At these sizes its threads only get in each other's way.
def assert_scikit_learn_agrees(features, labels, result, splits):
    worst = dict.fromkeys(("knn", "probe", "inertia"), 0.0)
    for layer in result["layers"]:
        x = features[layer["name"]]
        if np.ptp(x, axis=0).max() == 0:
            assert (layer["nmi"], layer["knn"]) == (0, pytest.approx(result["chance"]["knn"]))
            continue
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=3000))
        folds = PredefinedSplit(splits["fold"])
        accuracy = np.average(cross_val_score(probe, x, labels, cv=folds), weights=np.bincount(splits["fold"]))
        inertia = KMeans(labels.max() + 1, n_init=10, random_state=0).fit(x).inertia_
        gaps = (layer["knn"] - knn_index(x, labels), layer["probe"] - accuracy, layer["nmi_inertia"] / inertia - 1)
        worst = {name: max(worst[name], abs(gap)) for name, gap in zip(worst, gaps, strict=True)}
    print(worst)
    assert worst["knn"] < 1e-5  # fp32 may swap two neighbours that are all but equally far.
    assert worst["probe"] <= 0.01
    assert worst["inertia"] < 0.005


@pytest.mark.parametrize(
    "model",
    [
        "timm/resnet18.a1_in1k",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("facebook/dinov2-small", "microsoft/resnet-50")),
    ],
)
def test_real_features_score_as_in_scikit_learn(model, real_data, tmp_path):
    flowers = ("--split", "train", "--classes", "orchid,poppy,rose,sunflower,tulip", "--per-class", 160)
    assert_scikit_learn_agrees(*saved_and_scored(tmp_path, model, real_data("cifar100"), *flowers))


@pytest.mark.parametrize("counts", [{"a": 300, "b": 120}, {"a": 40, "b": 400, "c": 170}])
def test_uneven_classes_score_as_in_scikit_learn(counts, vit, tmp_path):
    features, labels, result, splits = saved_and_scored(tmp_path, vit, write_images(tmp_path / "data", counts))
    assert_scikit_learn_agrees(features, labels, result, splits)

    random = np.random.default_rng(0)
    shuffled = np.mean([normalized_mutual_info_score(labels, random.permutation(labels)) for _ in range(2000)])
    sizes = np.bincount(labels)
    assert result["chance"] == {
        "nmi": pytest.approx(shuffled, rel=0.1),
        "knn": pytest.approx(np.mean((sizes[labels] - 1) / (len(labels) - 1))),
        "probe": pytest.approx(sizes.max() / len(labels)),
    }

    first, second = splits["half"] == 0, splits["half"] == 1
    on_first = {
        layer["name"]: knn_index(features[layer["name"]][first], labels[first]) for layer in result["layers"][1:]
    }
    held_out = result["held_out"]
    assert held_out["layer"] == max(on_first, key=on_first.get)
    assert held_out["score"] == pytest.approx(knn_index(features[held_out["layer"]][second], labels[second]), abs=1e-5)


@pytest.fixture
def score_tensors(vit, pets, tmp_path):
    """Scores the pets' saved features after replacing some layers."""
    file = tmp_path / "f.safetensors"
    run("features", vit, pets, "--out", file)
    tensors, metadata = read_tensors(file)

    def score(replaced, command=run, **entries):
        save_file({**tensors, **replaced}, tmp_path / "edited.safetensors", {**metadata, **entries})
        return command("layers", "--features", tmp_path / "edited.safetensors")

    return score


def test_nmi_and_the_choice_of_layer_on_known_clusters(score_tensors):
    labels = torch.arange(36) // 12
    clusters = torch.cat([labels[5:], labels[:5]])
    noise = torch.randn(36, 3, generator=torch.Generator().manual_seed(0))
    perfect = 100 * torch.eye(3)[labels] + noise
    result = score_tensors(
        {
            "layer.1": 100 * torch.eye(3)[clusters] + noise,
            "layer.2": perfect,
            "layer.3": 2 * perfect,
            "embedding": noise,
        }
    )
    assert result["layers"][1]["nmi"] == pytest.approx(normalized_mutual_info_score(labels, clusters))
    assert (result["best_layer"], result["tied_layers"]) == ("layer.2", ["layer.2", "layer.3"])
    assert result["shallowest_tied"] == {"layer": "layer.2", "compute": result["layers"][2]["compute"]}
    for layer in result["layers"]:
        assert all(layer[f"{index}_interval"][0] <= layer[index] <= layer[f"{index}_interval"][1] for index in INDICES)


def test_noise_gets_no_best_layer_in_the_verdict(score_tensors):
    generator = torch.Generator().manual_seed(0)
    noise = {name: torch.randn(36, 8, generator=generator) for name in ("layer.1", "layer.2", "layer.3", "embedding")}
    assert score_tensors(noise)["verdict"].startswith("No layer separates")


def test_damaged_features_are_refused(score_tensors, vit):
    broken = torch.ones(36, 4)
    broken[13, 2] = torch.nan
    assert "cat/001.png: its features at layer.2 hold NaN" in score_tensors({"layer.2": broken}, refusal)
    assert "there are 36 rows" in score_tensors({"layer.2": torch.ones(5, 4)}, refusal)
    assert "labels do not fit" in score_tensors({"labels": torch.full([36], 3)}, refusal)
    assert "upgrade unseen" in score_tensors({}, refusal, format_version="2")
    assert "a model's weights, not features" in refusal("layers", "--features", vit / "model.safetensors")


def test_saved_features_and_any_thread_count_give_the_same_scores(vit, pets, tmp_path):
    direct = run("layers", vit, pets, "--threads", 1)
    run("features", vit, pets, "--out", tmp_path / "f.safetensors")
    assert run("layers", "--features", tmp_path / "f.safetensors", "--threads", 4)["layers"] == direct["layers"]
    assert len(direct["layers"][1]["nmi_restarts"]) == 20 and direct["ranks"] == 1
    assert "--pool has no effect" in refusal("layers", "--features", tmp_path / "f.safetensors", "--pool", "mean")


def test_unseen_and_seen_are_scored_as_if_alone(vit, tmp_path):
    data = write_images(tmp_path / "data", {"a": 8, "b": 12, "c": 8, "d": 12})
    run("features", vit, data, "--out", tmp_path / "f.safetensors")
    saved = ("layers", "--features", tmp_path / "f.safetensors")
    both = run(*saved, "--unseen", "b,d")
    assert both["layers"] == both["unseen"]["layers"] == run(*saved, "--classes", "b,d")["layers"]
    assert both["seen"]["layers"] == run(*saved, "--classes", "a,c")["layers"]
    assert (both["samples"], both["unseen"]["samples"], both["seen"]["classes"]) == (40, 24, ["a", "c"])
    assert "seen" not in run(*saved, "--unseen", "a,b,c")


def test_a_class_of_one_is_left_out_only_where_it_must_be(vit, tmp_path):
    data = write_images(tmp_path, {"a": 8, "b": 8, "lonely": 1})
    result, without = (run("layers", vit, data, "--precision", "fp32", *more) for more in ((), ("--classes", "a,b")))
    assert result["left_out"] == {"nmi": [], "knn": ["lonely"], "probe": ["lonely"]}
    assert any("lonely" in note for note in result["notes"])
    assert [layer["knn"] for layer in result["layers"]] == [layer["knn"] for layer in without["layers"]]
    assert result["chance"]["nmi"] > without["chance"]["nmi"]


def test_the_embedding_is_not_compared_with_layers_that_are_pooled_otherwise(vit, pets):
    assert run("layers", vit, pets)["layers"][-1]["name"] == "embedding"
    assert run("layers", vit, pets, "--pool", "mean")["layers"][-1]["name"] == "layer.3"


def test_the_table_ends_in_the_verdict(vit, pets):
    result = run("layers", vit, pets, "--rank-by", "probe")
    lines = execute("layers", vit, pets, "--rank-by", "probe").stdout.splitlines()
    assert lines[-1] == result["verdict"] and "probe accuracy" in result["verdict"]
    assert result["best_layer"] == max(result["layers"], key=lambda layer: layer["probe"])["name"]
    row = next(line for line in lines if line.startswith("  layer.2"))
    assert all(f"{result['layers'][2][index]:.3f}" in row for index in INDICES)
