"""`unseen evaluate`, against scikit-learn and SciPy on transformers' logits."""

import pytest
import transformers
from oracles import open_rgb
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, recall_score, top_k_accuracy_score
from support import read_csv, refusal, run, save_vit, write_images

LABELS = ["h", "g", "f", "e", "d", "c", "b", "a"]


def test_every_figure(tmp_path):
    model = save_vit(tmp_path / "model", LABELS)
    data = write_images(tmp_path / "data", {"a": 9, "b": 30, "c": 0, "d": 14, "e": 7, "f": 21, "g": 5})
    paths = sorted(data.glob("*/*"))
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path / "model")
    pixels = processor([open_rgb(path) for path in paths], return_tensors="pt").pixel_values
    model.classifier.bias -= model(pixels).logits.mean(0)  # Otherwise one output would always win.
    model.save_pretrained(tmp_path / "model")
    logits = model(pixels).logits
    truth = [LABELS.index(path.parent.name) for path in paths]
    predicted = logits.argmax(1).numpy()
    present = sorted(set(truth), reverse=True)

    result = run("evaluate", tmp_path / "model", data, "--out", tmp_path / "out")
    right = int((predicted == truth).sum())
    assert 0 < right < len(truth)
    assert result["accuracy"] == pytest.approx(right / len(truth))
    assert result["interval"] == pytest.approx(list(binomtest(right, len(truth)).proportion_ci()))
    assert result["top5"]["accuracy"] == pytest.approx(top_k_accuracy_score(truth, logits, k=5, labels=range(8)))
    with pytest.warns(UserWarning, match="classes not in y_true"):
        assert result["balanced"]["accuracy"] == pytest.approx(balanced_accuracy_score(truth, predicted))
    among_present = [present[i] for i in logits[:, present].argmax(1)]
    assert result["subset"]["accuracy"] == pytest.approx(recall_score(truth, among_present, average="micro"))
    recalls = recall_score(truth, predicted, labels=present, average=None)
    assert [row["accuracy"] for row in result["per_class"]] == pytest.approx(recalls)
    assert "no images: c." in " ".join(result["notes"])

    matrix = confusion_matrix(truth, predicted, labels=range(8))
    assert {(cell["output"], cell["predicted"]): cell["count"] for cell in result["confusion"]} == {
        (i, j): matrix[i, j] for i, j in zip(*matrix.nonzero(), strict=True)
    }
    for row in read_csv(tmp_path / "out/confusion.csv"):
        assert [int(row.get(name, 0)) for name in LABELS] == matrix[LABELS.index(row["class"])].tolist()
    rows = read_csv(tmp_path / "out/predictions.csv")
    assert [(row["path"], int(row["predicted"])) for row in rows] == [
        (str(path.relative_to(data)), output) for path, output in zip(paths, predicted, strict=True)
    ]
    assert [float(row["confidence"]) for row in rows] == pytest.approx(logits.softmax(1).amax(1).tolist(), abs=0.02)


def test_unmatched_classes_get_no_accuracy_until_they_are_mapped(vit, tmp_path):
    data = write_images(tmp_path / "data", {"cats": 2, "hund": 2})
    message = refusal("evaluate", vit, data)
    assert "cats and hund" in message and "did you mean 'cat'" in message and "--class-map" in message
    (tmp_path / "map.csv").write_text("folder;class\nCats;cat\nhund;0\n")
    result = run("evaluate", vit, data, "--class-map", tmp_path / "map.csv")
    assert {row["output_name"]: row["matched_by"] for row in result["per_class"]} == {"cat": "name", "dog": "number"}
    assert not any("no images" in note for note in result["notes"])


def test_auto_takes_the_head_where_it_fits_and_else_a_probe(vit, pets, tmp_path):
    others = write_images(tmp_path, {"apple": 12, "pear": 12})
    for data, head in ((pets, "model"), (others, "probe")):
        auto, named = (run("evaluate", vit, data, "--head", choice) for choice in ("auto", head))
        assert (auto["accuracy"], auto["samples"]) == (named["accuracy"], named["samples"])
    assert "leave out --head model" in refusal("audit", vit, others, "--head", "model")


def test_numbers_are_outputs_unless_they_merely_count_the_datas_own_classes(tmp_path):
    model = tmp_path / "model"
    save_vit(model, [f"thing {i}" for i in range(101)])
    for data in ("/usr/share/datasets/fashion-mnist", write_images(tmp_path / "serial", dict.fromkeys("123", 1))):
        assert "class numbers are its own" in refusal("evaluate", model, data)
    data = write_images(tmp_path / "subset", dict.fromkeys(("0", "1", "2", "10", "100"), 1))
    assert [row["output"] for row in run("evaluate", model, data)["per_class"]] == [0, 1, 2, 10, 100]


def test_a_head_of_21_thousand_unnamed_classes_gives_no_accuracy_on_imagenets_folders(tmp_path):
    save_vit(tmp_path / "model", [f"LABEL_{i}" for i in range(21_843)])
    data = write_images(tmp_path / "data", {"n01440764": 1, "n01443537": 1})
    assert "does not name its outputs" in refusal("evaluate", tmp_path / "model", data)
