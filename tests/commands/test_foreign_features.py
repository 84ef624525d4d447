"""`layers --features` on files that other tools wrote."""

import numpy as np
import pytest
from oracles import knn_index
from safetensors.numpy import save_file
from support import refusal, run

LABELS = np.arange(60) % 3
NAMES = np.array(["ant", "bee", "čáp"])[LABELS]
RANDOM = np.random.default_rng(0)
LAYERS = {
    name: RANDOM.normal(size=(60, 8)) + gap * LABELS[:, None] for name, gap in (("b10", 1), ("b2", 0.2), ("a", 0))
}


def scores(*arguments):
    return {layer["name"]: layer["knn"] for layer in run("layers", "--features", *arguments)["layers"]}


def expected(*names):
    return pytest.approx({name: knn_index(LAYERS[name], LABELS) for name in names})


def test_an_npz_keeps_its_order_and_knows_no_compute(tmp_path):
    np.savez_compressed(tmp_path / "f.npz", **LAYERS, Labels=NAMES, logits=LAYERS["a"])
    result = run("layers", "--features", tmp_path / "f.npz", "--out", tmp_path / "report")
    assert [(layer["name"], layer["compute"]) for layer in result["layers"]] == [(name, None) for name in LAYERS]
    assert (result["classes"], result["best_layer"]) == (["ant", "bee", "čáp"], "b10")
    assert "compute" not in result["verdict"]
    assert scores(tmp_path / "f.npz", "--layers", "b2") == expected("b2")


def test_safetensors_are_in_the_order_of_their_names(tmp_path):
    maps = {name: values.astype(np.float32)[..., None, None] for name, values in LAYERS.items()}
    save_file({**maps, "y": LABELS}, tmp_path / "f.safetensors")
    found = scores(tmp_path / "f.safetensors")
    assert list(found) == ["a", "b2", "b10"] and found == expected(*LAYERS)
    assert list(scores(tmp_path / "f.safetensors", "--layers", "b10,a")) == ["b10", "a"]


def test_rows_follow_their_paths_and_those_without_a_label_are_set_aside(tmp_path):
    paths = np.array([f"{i}.png" for i in RANDOM.permutation(61)])
    np.savez(tmp_path / "f.npz", b2=np.vstack([LAYERS["b2"], np.ones(8)]), labels=[*LABELS, -1], paths=paths)
    assert scores(tmp_path / "f.npz") == expected("b2")
    assert [item["path"] for item in run("layers", "--features", tmp_path / "f.npz")["skipped"]] == [paths[-1]]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(NAMES),
        "\r\n".join(["Label", *NAMES, "", ""]),
        "\n".join(["My labels", "file;class", *(f"{i}.png;{name}" for i, name in enumerate(NAMES))]),
        "\n".join([NAMES[0].upper(), *NAMES[1:]]),
        "\n".join(np.array(["x", "y", "target"])[LABELS]),
        "\n".join(map(str, LABELS)),
        "\n".join(f"{label:.18e}" for label in LABELS),
    ],
    ids=["names", "header", "table", "letter case", "named as a header", "numbers", "savetxt"],
)
def test_an_npy_takes_its_labels_from_a_list(text, tmp_path):
    np.save(tmp_path / "b2.npy", np.asfortranarray(LAYERS["b2"]))
    (tmp_path / "list.txt").write_text(text)
    assert scores(tmp_path / "b2.npy", "--labels", tmp_path / "list.txt") == expected("b2")


def test_an_npy_finds_the_labels_beside_it(tmp_path):
    np.save(tmp_path / "test_features.npy", LAYERS["b2"])
    assert run("layers", "--features", tmp_path / "test_features.npy")["best_layer"] is None
    np.save(tmp_path / "test_labels.npy", NAMES)
    np.save(tmp_path / "train_labels.npy", np.sort(NAMES))
    assert scores(tmp_path / "test_features.npy")["test_features"] == pytest.approx(knn_index(LAYERS["b2"], LABELS))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones((60, 5, 8)), "y": LABELS}, "pooled over tokens"),
        ({"x": LAYERS["a"], "z": LAYERS["a"][:50], "y": LABELS}, "'x' has 60 rows, and 'z' has 50"),
        ({"x": LAYERS["a"], "y": LABELS[:59]}, "there are 60"),
        ({"x": LAYERS["a"], "y": np.eye(3)[LABELS]}, "one class number for each"),
        ({"x": LAYERS["a"], "truth": LABELS}, "name them `labels`"),
        ({"x": LAYERS["a"], "y": LABELS, "labels": LABELS}, "could be 'y' or 'labels'"),
        ({"x": LAYERS["a"] * np.nan, "y": LABELS}, "NaN"),
        ({"x": LAYERS["a"], "y": NAMES.astype(object)}, "not of plain"),
        ({"y": LABELS}, "no features"),
        ({"x_train": LAYERS["a"], "x_test": LAYERS["a"], "y": LABELS}, "different splits"),
    ],
)
def test_what_is_not_clear_is_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "f.npz", **arrays)
    assert message in refusal("layers", "--features", tmp_path / "f.npz")


def test_ids_and_remarks_are_no_layers(tmp_path):
    others = {"ids": np.arange(60)[:, None], "one_hot": np.eye(3, dtype=int)[LABELS], "model": "resnet"}
    np.savez(tmp_path / "f.npz", b2=LAYERS["b2"], classes=np.char.encode(NAMES), **others)
    assert scores(tmp_path / "f.npz") == expected("b2")


def test_a_table_is_joined_by_path_and_gives_groups(tmp_path):
    paths, groups = np.array([f"{i:02}.png" for i in range(60)]), np.arange(60) // 6
    np.savez(tmp_path / "f.npz", b2=LAYERS["b2"], paths=paths)
    np.savez(tmp_path / "whole.npz", b2=LAYERS["b2"], labels=NAMES, groups=groups)
    rows = [f"{paths[i]},0,{NAMES[i]},p{groups[i]}" for i in RANDOM.permutation(60)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,target,label,patient", *rows]))
    joined = scores(tmp_path / "f.npz", "--labels", tmp_path / "labels.csv")
    assert joined == scores(tmp_path / "whole.npz") != expected("b2")


def test_files_in_different_orders_are_compared_only_by_their_paths(tmp_path):
    order, paths = RANDOM.permutation(60), np.arange(60).astype(str)
    for name, rows in (("a", np.arange(60)), ("b", order)):
        np.savez(tmp_path / f"{name}.npz", x=LAYERS["b2"][rows], y=LABELS[rows])
        np.savez(tmp_path / f"named-{name}.npz", x=LAYERS["b2"][rows], y=LABELS[rows], paths=paths[rows])
    assert "one order" in refusal("layers", "--features", tmp_path / "a.npz", "--against", tmp_path / "b.npz")
    result = run("layers", "--features", tmp_path / "named-a.npz", "--against", tmp_path / "named-b.npz")
    assert result["against"]["values"] == [[pytest.approx(1)]]
