"""`unseen duplicates` and `unseen sample`."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from skimage import data as photographs
from skimage.metrics import structural_similarity
from support import read_csv, refusal, run


def test_copies_are_found_within_and_between_sets(tmp_path):
    cat, coffee, rocket, astronaut = (
        Image.fromarray(getattr(photographs, name)()) for name in ("chelsea", "coffee", "rocket", "astronaut")
    )
    images = {
        "new/cat.png": cat,
        "new/cat-again.bmp": cat,
        "new/coffee.png": coffee,
        "new/coffee-small.jpg": coffee.resize((200, 133)),
        "new/rocket.png": ImageEnhance.Brightness(rocket).enhance(1.5),
        "new/astronaut.png": astronaut,
        "old/launch.png": rocket,
    }
    for name, image in images.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.save(tmp_path / name)
    (tmp_path / "new/broken.png").touch()
    result = run("duplicates", tmp_path / "new", tmp_path / "old", "--out", tmp_path / "out")
    assert [(pair["path"], pair["other_path"], pair["close_by"]) for pair in result["pairs"]] == [
        ("cat.png", "cat-again.bmp", "identical"),
        ("coffee.png", "coffee-small.jpg", "pixels structure"),
        ("rocket.png", "launch.png", "structure"),
    ]
    assert [item["path"] for item in result["skipped"]] == ["broken.png"]
    assert [row["path"] for row in read_csv(tmp_path / "out/drop.csv")] == ["cat.png", "coffee.png", "rocket.png"]
    assert [row["path"] for row in read_csv(tmp_path / "out/drop-identical.csv")] == ["cat.png"]

    a, b = (
        np.array(images[name].resize((256, 256), Image.Resampling.BILINEAR))
        for name in ("new/rocket.png", "old/launch.png")
    )
    assert result["pairs"][2]["dssim"] == pytest.approx(
        (1 - structural_similarity(a, b, win_size=35, channel_axis=2)) / 2, abs=2e-4
    )
    assert result["pairs"][2]["rms"] == pytest.approx(np.sqrt(np.mean((a - b.astype(float)) ** 2)), abs=0.05)


def test_identical_copies_do_not_hide_a_near_one(tmp_path):
    photo = Image.fromarray(photographs.chelsea())
    for i in range(5):
        photo.save(tmp_path / f"large{i}.png")
        photo.resize((225, 150)).save(tmp_path / f"small{i}.png")
    assert run("duplicates", tmp_path)["within"] == {"identical": 8, "near": 1}


def test_embeddings_add_pairs(vit, pets, features):
    embeddings = features(vit, pets)["embedding"].numpy()
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    cosines = np.tril(unit @ unit.T, -1)
    least = np.sort(cosines, None)[-6:-4].mean()
    pairs = run("duplicates", pets, "--model", vit, "--similarity", least, "--neighbours", 9, "--precision", "fp32")[
        "pairs"
    ]
    assert sorted(pair["similarity"] for pair in pairs if "features" in pair["close_by"]) == pytest.approx(
        np.sort(cosines, None)[-5:]
    )


def votes(path, selections):
    path.write_text(
        "path,label,selected,annotators\n" + "".join(f"{i}.jpg,cat,{k},10\n" for i, k in enumerate(selections))
    )
    return path


def chosen(*arguments):
    return sorted(image["selected"] for image in run("sample", *arguments)["images"])


def test_the_three_samplers(tmp_path):
    candidates = votes(tmp_path / "candidates.csv", [1] * 9 + [3] + [5] * 9 + [7] * 9 + [9] * 9 + [10])
    # Quotas of 0.5, 3, 0.5, 0 and 6: the tie goes to the higher bin, and the second bin's shortfall to the next one up.
    original = votes(tmp_path / "original.csv", [0] + [2] * 6 + [4] + [8] * 12)
    assert [k // 2 for k in chosen(candidates, "--original", original)] in (
        [1, 2, 2, 2, 4, 4, 4, 4, 4, last] for last in (4, 5)
    )
    assert chosen(candidates, "--method", "threshold", "--per-class", 19) == [7] * 9 + [9] * 9 + [10]
    assert "cat (19)" in refusal("sample", candidates, "--method", "threshold", "--per-class", 20)
    assert chosen(candidates, "--method", "top-images", "--per-class", 2) == [9, 10]
    (tmp_path / "drop.csv").write_text("path\n37.jpg\n")
    assert chosen(candidates, "--method", "top-images", "--per-class", 2, "--exclude", tmp_path / "drop.csv") == [9, 9]
    assert "--original" in refusal("sample", candidates)


def test_a_row_may_be_one_vote(tmp_path):
    (tmp_path / "votes.csv").write_text("Image;Class;Vote\na;cat;yes\na;Cat;no\nb;cat;TRUE\nb;cat;1\nc;cat;1\n")
    result = run("sample", tmp_path / "votes.csv", "--method", "top-images", "--per-class", 2, "--least-annotators", 2)
    assert [(image["path"], image["selected"]) for image in result["images"]] == [("a", 1), ("b", 2)]
