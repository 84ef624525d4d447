"""NumPy and CIFAR files give the features of the same images in folders."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from support import refusal, run

IMAGES = np.random.default_rng(0).integers(0, 256, (9, 32, 32, 3), dtype=np.uint8)
PLANES = np.ascontiguousarray(IMAGES.transpose(0, 3, 1, 2))
LABELS = np.repeat(np.arange(3), 3)
NAMES = ["bird", "cat", "dog"]


@pytest.fixture
def assert_reads(vit, features, tmp_path):
    for i, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (tmp_path / f"png/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"png/{label}/{i}.png")
    expected = features(vit, tmp_path / "png")

    def check(source):
        assert all(torch.equal(tensor, expected[name]) for name, tensor in features(vit, source).items())

    return check


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": IMAGES, "labels": LABELS, "image_ids": LABELS},
        {"X": PLANES, "y": LABELS.astype(np.float32)},
        {"x_train": IMAGES[:2], "y_train": LABELS[:2], "x_test": np.asfortranarray(IMAGES), "y_test": LABELS},
        {"val_images": IMAGES, "val_labels": LABELS.astype(np.uint8)[:, None], "names": np.array(NAMES)},
    ],
    ids=" ".join,
)
def test_npz(arrays, assert_reads, tmp_path):
    for save in (np.savez, np.savez_compressed):
        save(tmp_path / "data.npz", **arrays)
        assert_reads(tmp_path / "data.npz")


@pytest.mark.parametrize(("images", "labels"), [("fog", "labels"), ("test", "test_labels"), ("x_test", "y_test")])
def test_npy_with_labels_beside_it(images, labels, assert_reads, tmp_path):
    np.save(tmp_path / images, IMAGES)
    np.save(tmp_path / "labels", LABELS[::-1])
    np.save(tmp_path / labels, LABELS)
    np.save(tmp_path / "y_train", LABELS[::-1])
    assert_reads(tmp_path / f"{images}.npy")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES / 255, "labels": LABELS}, "save them as uint8"),
        ({"images": IMAGES.reshape(9, -1), "labels": LABELS}, "shape [9, 3072]"),
        ({"images": IMAGES, "labels": np.eye(3)[LABELS]}, "labels have shape [9, 3]"),
        ({"images": IMAGES, "labels": LABELS / 2}, "label 0.5"),
        ({"images": IMAGES, "labels": np.array([None] * 9)}, "not of plain little-endian numbers"),
        ({"arr_0": IMAGES, "arr_1": LABELS}, "images=..., labels=..."),
        ({"images": IMAGES}, "no labels"),
        ({"image": IMAGES[0]}, "shape [32, 32, 3]"),
    ],
)
def test_arrays_that_leave_doubt(arrays, message, vit, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    assert message in refusal("evaluate", vit, tmp_path / "data.npz")


def test_a_short_npy_is_refused(vit, tmp_path):
    np.save(tmp_path / "x.npy", IMAGES)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    assert "cut short" in refusal("layers", vit, tmp_path / "x.npy")


def records(*labels):
    return np.hstack([*(column.astype(np.uint8)[:, None] for column in labels), PLANES.reshape(9, -1)]).tobytes()


def batch(**labels):
    return pickle.dumps(
        {b"data": PLANES.reshape(9, -1), **{key.encode(): value.tolist() for key, value in labels.items()}}, 3
    )


CIFAR = {
    "10 python": {
        "batches.meta": pickle.dumps({"label_names": NAMES}),
        "test_batch": batch(labels=LABELS),
        "data_batch_1": batch(labels=2 - LABELS),
    },
    "100 python": {
        "meta": pickle.dumps({"fine_label_names": NAMES}),
        "test": batch(coarse_labels=0 * LABELS, fine_labels=LABELS),
    },
    "10 binary": {
        "batches.meta.txt": b"bird\ncat\ndog\n\n",
        "test_batch.bin": records(LABELS),
        "data_batch_1.bin": records(2 - LABELS),
    },
    "100 binary": {"fine_label_names.txt": b"bird\ncat\ndog\n", "test.bin": records(0 * LABELS, LABELS)},
}


@pytest.mark.parametrize("version", CIFAR)
def test_cifar_batches(version, assert_reads, vit, tmp_path):
    folder = tmp_path / "cifar"
    folder.mkdir()
    for name, content in CIFAR[version].items():
        (folder / name).write_bytes(content)
    test_batch = next(folder.glob("test*"))
    assert_reads(folder)
    assert run("layers", vit, test_batch)["classes"] == NAMES
    test_batch.write_bytes(test_batch.read_bytes()[:-40])
    assert "cut short" in refusal("layers", vit, folder)


@pytest.mark.parametrize("changes", [{"labels": list(LABELS)}, {"data": np.asfortranarray(PLANES.reshape(9, -1))}])
def test_home_made_cifar_batches_that_differ_are_refused(changes, vit, tmp_path):
    (tmp_path / "batches.meta").write_bytes(pickle.dumps({"label_names": NAMES}))
    (tmp_path / "test_batch").write_bytes(
        pickle.dumps({"data": PLANES.reshape(9, -1), "labels": LABELS.tolist(), **changes}, 4)
    )
    assert "numpy.savez" in refusal("layers", vit, tmp_path)
