"""Every layout of DATA gives the same rows as a clean folder, or a message that says why not."""

import gzip
import json
import shutil
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from support import read_csv, read_tensors, refusal, run, write_images


@pytest.fixture
def rows(vit, tmp_path):
    """(path, class) for each row that the command reads."""

    def read(data, *options):
        run("features", vit, data, "--out", tmp_path / "rows.safetensors", *options)
        tensors, metadata = read_tensors(tmp_path / "rows.safetensors")
        classes = json.loads(metadata["classes"])
        return list(zip(json.loads(metadata["paths"]), [classes[i] for i in tensors["labels"]], strict=True))

    return read


def listing(root):
    return [(str(path.relative_to(root)), path.parent.name) for path in sorted(root.glob("*/*"))]


def test_clutter_and_letter_case_change_nothing(rows, vit, tmp_path):
    data = write_images(tmp_path / "data", {"cat": 3, "dog": 2})
    for path, extension in zip(sorted(data.glob("cat/*")), (".JPG", ".JPEG", ".Png"), strict=True):
        path.rename(path.with_suffix(extension))
    clean = listing(data)
    write_images(data, {".ipynb_checkpoints": 1, "cat/.ipynb_checkpoints": 1, "__MACOSX/cat": 1, "bird": 0})
    for name in (".DS_Store", "cat/._000.JPG", "dog/Thumbs.db", "dog/notes.txt", "README.md"):
        (data / name).write_text("clutter")
    (data / "dog/loop").symlink_to(data)
    assert rows(data) == clean
    notes = " ".join(run("layers", vit, data)["notes"])
    assert "no images: bird." in notes and "1 (.txt)" in notes


@pytest.mark.parametrize("pattern", ["{split}/{label}", "{label}/{split}", "seg_{split}/{label}"])
def test_splits_are_never_classes(pattern, rows, vit, tmp_path):
    sizes = {"Train": 4, "valid": 3, "test": 2}
    counts = {pattern.format(split=split, label=label): n for split, n in sizes.items() for label in ("bus", "train")}
    data = write_images(tmp_path / "data", counts)
    for options, count in [((), 2), (("--split", "train"), 4), (("--split", "val,TEST"), 5), (("--split", "all"), 9)]:
        assert sorted(label for _, label in rows(data, *options)) == ["bus"] * count + ["train"] * count
    assert "did you mean 'train'" in refusal("layers", vit, data, "--split", "trian")


def test_a_class_may_be_called_train_and_doubt_is_refused(rows, vit, tmp_path):
    data = write_images(tmp_path / "vehicles", {"bus": 2, "train": 2, "test_tube": 2})
    assert rows(data) == listing(data)
    nested = write_images(tmp_path / "videos", {"bus/a": 2, "train/b": 2})
    assert "whether the folder 'train' is a split or a class" in refusal("layers", vit, nested)
    unlucky = write_images(tmp_path / "things", {"bullet_train/day": 2, "test_tube/day": 2, "test_tube/night": 2})
    assert "are splits or classes" in refusal("layers", vit, unlucky)


@pytest.mark.parametrize(
    ("others", "chosen"),
    [({"test_images": 3}, "train_"), ({"test_images/a": 2, "test_images/b": 2, "seg_pred/seg_pred": 2}, "test_i")],
)
def test_splits_with_longer_names_beside_odd_folders(others, chosen, rows, tmp_path):
    data = write_images(tmp_path / "data", {"train_images/a": 2, "train_images/b": 2, **others})
    assert [(path[:6], label) for path, label in rows(data)] == [(chosen, label) for label in "aabb"]


def test_an_unlabelled_test_split_is_passed_over(rows, tmp_path):
    data = write_images(tmp_path / "data", {"train/a": 2, "train/b": 2, "test": 3})
    assert [path[:5] for path, _ in rows(data)] == ["train"] * 4


def test_loose_images_are_skipped_and_a_flat_folder_has_no_labels(vit, pets, features, tmp_path):
    data = write_images(tmp_path / "data", {"a": 2, "b": 2, ".": 1})
    assert run("layers", vit, data)["skipped"] == [{"path": "000.png", "reason": "it has no label"}]
    assert features(vit, pets / "cat")["labels"].tolist() == [-1] * 12
    assert "no labels" in refusal("evaluate", vit, pets / "cat")


def test_classes_and_per_class_choose_rows_by_seed(rows, vit, pets):
    few = rows(pets, "--classes", "DOG, cat", "--per-class", 3)
    assert [label for _, label in few] == ["cat"] * 3 + ["dog"] * 3
    assert set(few) < set(rows(pets, "--per-class", 5))
    assert few != rows(pets, "--classes", "dog,cat", "--per-class", 3, "--seed", 1)
    assert "did you mean 'bird'" in refusal("layers", vit, pets, "--classes", "brid,cat")


LISTS = {
    "csv": ("path,label\n", "{path},{label}\n", "utf-8"),
    "tsv": ("Class\tFile Name\twidth\n", "{label}\t{path}\t40\n", "utf-16"),
    "spreadsheet": ("My images;\r\n;\r\nPATH;LABEL;\r\n", '"{windows}"; {label} ;\r\n;;\r\n', "utf-8-sig"),
    "pandas": (",image,target\n", "7,./{path},{label}\n", "utf-8"),
    "no header": ("", "{path},{label}\n", "utf-8"),
    "spaces": ("# made by hand\n", "{path} {label}\n", "utf-8"),
}


@pytest.mark.parametrize("form", LISTS)
def test_lists_as_people_save_them(form, rows, pets, tmp_path):
    header, line, encoding = LISTS[form]
    lines = [line.format(path=path, windows=path.replace("/", "\\"), label=label) for path, label in listing(pets)]
    (tmp_path / "list.txt").write_bytes((header + "".join(reversed(lines))).encode(encoding))
    assert rows(tmp_path / "list.txt", "--root", pets) == listing(pets)


def test_openood_lists_keep_numbers_in_order_and_skip_unknowns(vit, tmp_path):
    data = write_images(tmp_path, {"my images": 7})
    labels = [10, 10, 2, 2, 1, 1, -1]
    (data / "test.txt").write_text("".join(f"my images/{i:03}.png {label}\n" for i, label in enumerate(labels)))
    result = run("layers", vit, data / "test.txt")
    assert (result["classes"], result["samples"], result["found"]) == (["1", "2", "10"], 6, 7)


def test_accents_match_however_they_are_encoded(rows, tmp_path):
    write_images(tmp_path, {"caf\u00e9": 1, "the\u0301": 1})
    (tmp_path / "list.csv").write_text("cafe\u0301/000.png,cafe\u0301\nth\u00e9/000.png,th\u00e9\n")
    assert [label for _, label in rows(tmp_path / "list.csv")] == ["caf\u00e9", "th\u00e9"]


def test_label_spellings_and_repeats_are_merged(rows, pets, tmp_path):
    (tmp_path / "list.csv").write_text(
        "path,label,split\ncat/000.png,cat,Test\ncat/001.png,Cat,test\ncat/002.png,cat,test\ncat/002.png,cat,test\n"
        "dog/000.png,3.0,test\ndog/001.png,3,test\ndog/002.png,3,train\n"
    )
    assert [label for _, label in rows(tmp_path / "list.csv", "--root", pets)] == ["cat"] * 3 + ["3"] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,breed\ncat/000.png,cat\n", "--label-column"),
        ("cat/000.png,cat,7\n", "no header row"),
        ("picture,patient\ncat/000.png,p1\n", "no header row"),
        ("path,label\ncat/000.png,cat, tabby\n", "line 2: it has 3 cells"),
        ("path,label\ncat/000.png,cat\ncat/000.png,dog\n", "line 3: cat/000.png is also on line 2"),
        ("path,label,patient\ncat/000.png,cat,1\ncat/001.png,cat,\n", "line 3: its group is empty"),
        ("path,label\nelsewhere/000.png,cat\n", "--root"),
        ("path,label\ncat/000.png,caf\xe9\n", "UTF-8"),
        ("path,label\n", "no images"),
    ],
)
def test_lists_that_leave_doubt(text, message, vit, pets, tmp_path):
    (tmp_path / "list.csv").write_text(text, encoding="latin-1")
    assert message in refusal("layers", vit, tmp_path / "list.csv", "--root", pets)


def test_no_split_divides_a_group(vit, pets, tmp_path):
    patients = {path: i // 2 % 9 for i, (path, _) in enumerate(listing(pets))}
    lines = "".join(f"{path},{label},p{patients[path]}\n" for path, label in listing(pets))
    (tmp_path / "list.csv").write_text("path,label,Patient ID\n" + lines)
    run("features", vit, tmp_path / "list.csv", "--root", pets, "--out", tmp_path / "f.safetensors")
    run("layers", "--features", tmp_path / "f.safetensors", "--out", tmp_path / "out")
    samples = read_csv(tmp_path / "out/samples.csv")
    for column, parts in (("fold", 5), ("half", 2)):
        assert len({(patients[row["path"]], row[column]) for row in samples}) == 9
        assert len({row[column] for row in samples}) == parts


@pytest.mark.parametrize("packed", [False, True])
def test_idx_files_equal_the_same_images_in_folders(packed, vit, features, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (12, 28, 28), dtype=np.uint8)
    labels = np.repeat(np.arange(3, dtype=np.uint8), 4)
    folder = tmp_path / "idx"
    folder.mkdir()
    for split, count in (("t10k", 12), ("train", 8)):
        for name, array in (("images-idx3", images[:count]), ("labels-idx1", labels[:count])):
            data = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
            (folder / f"{split}-{name}-ubyte{'.gz' * packed}").write_bytes(gzip.compress(data) if packed else data)
    for i, (image, label) in enumerate(zip(images, labels, strict=True)):
        (tmp_path / f"png/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"png/{label}/{i:02}.png")

    expected = features(vit, tmp_path / "png")
    for source in (folder, next(folder.glob("t10k-images*"))):
        assert all(torch.equal(tensor, expected[name]) for name, tensor in features(vit, source).items())
    assert len(features(vit, folder, "--split", "train")["labels"]) == 8
    shutil.copy(next(folder.glob("train-labels*")), next(folder.glob("t10k-labels*")))
    assert "there are 12 images" in refusal("layers", vit, folder)


def test_data_that_cannot_be_scored(vit, pets, tmp_path):
    assert "no images" in refusal("layers", vit, tmp_path)
    assert "no such folder" in refusal("layers", vit, tmp_path / "nothing")
    assert "single image" in refusal("layers", vit, pets / "cat/000.png")
    assert "only one class, 'cat'" in refusal("layers", vit, write_images(tmp_path / "one", {"cat": 5}))
    assert "at least two images of each class" in refusal("layers", vit, pets, "--per-class", 1)
    assert "not a list" in refusal("layers", vit, pets, "--group-column", "patient")
    broken = write_images(tmp_path / "broken", {"a": 3, "b": 3, "c": 0})
    for name in "12":
        (broken / f"c/{name}.png").touch()
    assert "c/1.png (the file is empty)" in refusal("layers", vit, broken, "--unseen", "a,c")
    assert "name two or more classes" in refusal("layers", vit, pets, "--unseen", "cat")
