"""`unseen shift`, against transformers and scikit-learn on the same images."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from oracles import open_rgb, transformers_layers
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import read_csv, refusal, run, save_vit, write_images

LABELS = ["dog", "cat", "bird"]
FP32 = ("--precision", "fp32")


def write_blobs(root, counts, seed=0, side=40):
    """Smooth images, each unlike the others."""
    random = np.random.default_rng(seed)
    for folder, count in counts.items():
        (root / folder).mkdir(parents=True)
        for i in range(count):
            Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).resize((side, side)).save(
                root / folder / f"{i:03}.png"
            )
    return root


class Classifier:
    def __init__(self, folder, data):
        self.folder, self.model = folder, save_vit(folder, LABELS)
        self.processor = transformers.AutoImageProcessor.from_pretrained(folder)
        self.model.classifier.bias -= self.layers(data)["logits"].mean(0)  # Otherwise one output would always win.
        self.model.save_pretrained(folder)

    def layers(self, data):
        images = [open_rgb(path) for path in sorted(data.glob("*/*"))]
        return transformers_layers(self.model, self.processor(images, return_tensors="pt").pixel_values)

    def right(self, data):
        truth = [LABELS.index(path.parent.name) for path in sorted(data.glob("*/*"))]
        return self.layers(data)["logits"].argmax(1).numpy() == truth


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_blobs(tmp_path_factory.mktemp("clean"), dict.fromkeys(LABELS, 14))


@pytest.fixture(scope="module")
def net(tmp_path_factory, clean):
    return Classifier(tmp_path_factory.mktemp("net"), clean)


def test_generated_corruptions_are_the_written_ones_and_every_figure_follows(net, clean, tmp_path):
    chosen = ("--corruptions", "fog,contrast,spatter", "--severities", "2,5")
    run("corrupt", clean, "--out", tmp_path / "c", *chosen)
    result = run("shift", net.folder, clean, *chosen, *FP32, "--out", tmp_path / "out")
    before, features = net.right(clean), net.layers(clean)["layer.2"]
    assert result["clean"]["accuracy"] == pytest.approx(before.mean())
    errors = {}
    for shift in result["shifts"]:
        after = net.right(tmp_path / "c" / shift["name"])
        assert (shift["accuracy"], shift["gap"]) == pytest.approx((after.mean(), before.mean() - after.mean()))
        assert (shift["paired"], shift["broken"], shift["mended"]) == (True, sum(before & ~after), sum(after & ~before))
        errors.setdefault(shift["corruption"], []).append(1 - after.mean())
        assert ("layers" in shift) == (shift["severity"] == 2)
        if "layers" in shift:
            moved = (net.layers(tmp_path / "c" / shift["name"])["layer.2"] - features).square().sum(1).mean()
            assert shift["layers"][2]["moved"] ** 2 == pytest.approx(
                float(moved / torch.pdist(features).square().mean()), rel=0.02
            )
            assert shift["layers"][0]["moved"] is None
    summary = result["corruption"]
    assert summary["mean_error"] == pytest.approx(np.mean([errors["fog"], errors["contrast"]]))
    assert (summary["mce"], summary["over"], summary["complete"]) == (None, ["fog", "contrast"], False)

    stored = run("shift", net.folder, clean, "--shifted", tmp_path / "c", *FP32)
    assert [shift["gap_interval"] for shift in stored["shifts"]] == [
        shift["gap_interval"] for shift in result["shifts"]
    ]
    against = ("--baseline", tmp_path / "out")
    assert run("shift", net.folder, clean, *chosen, *against, *FP32)["corruption"]["mce"] == pytest.approx(1)
    assert "not made as these" in refusal("shift", net.folder, clean, "--shifted", tmp_path / "c", *against)
    assert "other images" in refusal("shift", net.folder, clean, *chosen, "--per-class", 5, *against)
    assert "no result for fog/1" in refusal(
        "shift", net.folder, clean, "--corruptions", "fog", "--baseline", tmp_path / "out"
    )
    assert "ImageNet head" in refusal("shift", net.folder, clean, "--baseline", "alexnet")
    assert "DATA is the clean ones" in refusal("shift", net.folder, tmp_path / "c")


def test_the_cache_tells_corruptions_and_seeds_apart(net, clean, tmp_path):
    arguments = ("shift", net.folder, clean, "--corruptions", "impulse_noise,snow", "--severities", 5)
    for seed in (0, 1, 0):
        cached = run(*arguments, "--seed", seed, env={"UNSEEN_CACHE_DIR": tmp_path})
        assert cached["shifts"] == run(*arguments, "--seed", seed, "--no-cache")["shifts"]


def test_images_are_paired_only_if_they_are_copies(net, clean, tmp_path):
    others = write_blobs(tmp_path / "others", {"dog": 14, "cat": 14, "fox": 3}, seed=1)
    for path in clean.glob("*/*"):
        (tmp_path / "dark" / path.parent.name).mkdir(parents=True, exist_ok=True)
        open_rgb(path).point(lambda level: level // 2).save(tmp_path / "dark" / path.parent.name / f"{path.stem}.jpg")
    result = run("shift", net.folder, clean, "--shifted", f"new={others}", "--shifted", tmp_path / "dark", *FP32)
    new, dark = result["shifts"]
    assert (dark["name"], dark["paired"], new["paired"]) == ("dark", True, False)
    assert dark["accuracy"] == pytest.approx(net.right(tmp_path / "dark").mean())
    shutil.rmtree(others / "fox")
    assert (new["accuracy"], new["clean_accuracy"]) == pytest.approx(
        (net.right(others).mean(), net.right(clean)[14:].mean())
    )
    assert "same class: fox" in " ".join(result["notes"])
    assert "none of its classes" in refusal(
        "shift", net.folder, clean, "--shifted", write_blobs(tmp_path / "x", {"fox": 2})
    )


def test_cifar_c_is_paired_row_by_row(net, tmp_path):
    random = np.random.default_rng(0)
    images, labels = random.integers(0, 256, (12, 32, 32, 3), np.uint8), random.permutation(12) % 3
    np.savez(tmp_path / "test.npz", images=images, labels=labels)
    (tmp_path / "c").mkdir()
    np.save(tmp_path / "c/fog.npy", np.concatenate([images // severity for severity in range(1, 6)]))
    np.save(tmp_path / "c/labels.npy", np.tile(labels, 5))
    shifts = run("shift", net.folder, tmp_path / "test.npz", "--shifted", tmp_path / "c", "--per-class", 3, *FP32)[
        "shifts"
    ]
    assert [(shift["name"], shift["samples"], shift["paired"]) for shift in shifts] == [
        (f"fog/{i}", 9, True) for i in range(1, 6)
    ]
    assert shifts[0]["broken"] == shifts[0]["mended"] == 0


def test_a_probe_stands_in_for_a_head_and_fills_the_matrix_of_domains(net, tmp_path):
    for seed, domain in enumerate(("art", "photo")):
        write_blobs(
            tmp_path / "domains" / domain,
            {f"{split}/{label}": 12 for split in ("train", "test") for label in "xy"},
            seed,
        )

    def embeddings(domain, split):
        return net.layers(tmp_path / "domains" / domain / split)["embedding"], [0] * 12 + [1] * 12

    names = ["photo", "art"]
    probes = [make_pipeline(StandardScaler(), LogisticRegression()).fit(*embeddings(name, "train")) for name in names]
    expected = np.array([[probe.score(*embeddings(name, "test")) for name in names] for probe in probes])
    matrix = run("shift", net.folder, tmp_path / "domains", *FP32)["domains"]
    assert matrix["names"] == names and np.allclose(matrix["accuracy"], expected, atol=0.05)
    assert matrix["gaps"][0] == pytest.approx(matrix["accuracy"][0][0] - matrix["accuracy"][0][1])

    photo = tmp_path / "domains/photo"
    result = run("shift", net.folder, photo, "--shifted", tmp_path / "domains/art", *FP32)
    assert [result["clean"]["accuracy"], result["shifts"][0]["accuracy"]] == matrix["accuracy"][0]
    assert (result["head"]["kind"], result["head"]["train_samples"]) == ("probe", 24) and "linear probe" in result[
        "notes"
    ][0]
    halved = run("shift", net.folder, photo / "test", "--corruptions", "fog", "--severities", 1)
    assert halved["head"]["train_samples"] == halved["shifts"][0]["samples"] == 12
    assert "every image to test on is a copy" in refusal("shift", net.folder, photo, "--train", photo / "test")
    assert "one domain as DATA" in refusal("shift", net.folder, tmp_path / "domains", "--corruptions", "fog")
    assert "did you mean 'bird'" in refusal(
        "shift", net.folder, write_images(tmp_path / "typo", {"cat": 1, "dog": 1, "birds": 1})
    )


def test_copies_of_a_probes_training_images_are_never_scored(net, tmp_path):
    data = write_blobs(tmp_path / "data", {f"{split}/{label}": 10 for split in ("train", "test") for label in "xy"})
    for path in data.glob("*/*/*"):
        (tmp_path / "night" / path.parent.name).mkdir(parents=True, exist_ok=True)
        open_rgb(path).point(lambda level: level // 2).save(
            tmp_path / "night" / path.parent.name / f"{path.parts[-3]}{path.stem}.jpg", quality=95
        )
    assert run("shift", net.folder, data, "--shifted", tmp_path / "night")["shifts"][0]["samples"] == 20
    assert "cannot be paired" in refusal(
        "shift", net.folder, data, "--shifted", tmp_path / "night", "--paired", "night"
    )
    for split in ("train", "all"):
        run(
            "corrupt", data, "--split", split, "--out", tmp_path / split, "--corruptions", "contrast", "--severities", 1
        )
    assert "those that the probe is fitted to" in refusal("shift", net.folder, data, "--shifted", tmp_path / "train")
    shift = run("shift", net.folder, data, "--shifted", tmp_path / "all")["shifts"][0]
    assert (shift["paired"], shift["samples"]) == (True, 20)


@pytest.mark.parametrize("size", [(), ("--size", 224), ("--size", "none")])
def test_stored_copies_and_their_clean_images_show_the_same_region(size, net, tmp_path):
    data = write_blobs(tmp_path / "data", {"cat": 3, "dog": 3}, side=300)
    open_rgb(data / "cat/000.png").resize((150, 100)).save(data / "cat/000.png")
    run(
        "corrupt",
        data,
        "--out",
        tmp_path / "c",
        "--corruptions",
        "gaussian_blur",
        "--severities",
        1,
        "--no-jpeg",
        *size,
    )
    assert run("shift", net.folder, data, "--shifted", tmp_path / "c", *FP32)["shifts"][0]["layers"][1]["moved"] < 0.04


def test_a_layer_that_sees_the_shift_tells_it_apart(net, clean):
    layers = run("shift", net.folder, clean, "--corruptions", "brightness", "--severities", 5)["shifts"][0]["layers"]
    assert layers[0]["told_apart"] == 0.5 and layers[1]["told_apart"] > 0.8


def test_backgrounds_come_from_the_right_classes(tmp_path):
    """Backgrounds tell the classes apart, and foregrounds are all alike."""
    save_vit(tmp_path / "model")
    mask = np.zeros((40, 40), np.uint8)
    mask[10:26, 4:20] = 1
    for label, colour in {"sea": (0, 0, 255), "grass": (0, 255, 0)}.items():
        for folder in ("data", "masks"):
            (tmp_path / folder / label).mkdir(parents=True)
        for i in range(60):
            grey = np.random.default_rng([i, *colour]).integers(0, 256, (10, 10, 1)).repeat(4, 0).repeat(4, 1)
            Image.fromarray(np.where(mask[..., None], grey, colour).astype(np.uint8)).save(
                tmp_path / f"data/{label}/{i}.png"
            )
            Image.fromarray(mask).save(tmp_path / f"masks/{label}/{i}_mask.png")
    result = run("shift", tmp_path / "model", tmp_path / "data", "--masks", tmp_path / "masks")
    accuracies = {shift["name"]: shift["accuracy"] for shift in result["shifts"]}
    assert accuracies["mixed_same"] == 1 and accuracies["only_fg"] == pytest.approx(0.5, abs=0.15)
    assert result["background_gap"]["gap"] == pytest.approx(1 - accuracies["mixed_rand"]) == pytest.approx(0.5, abs=0.2)
    shutil.rmtree(tmp_path / "masks/sea")
    assert "no one mask has its name" in refusal(
        "shift", tmp_path / "model", tmp_path / "data", "--masks", tmp_path / "masks", "--strict"
    )


@pytest.fixture
def imagenet(real_data, tmp_path):
    """A model whose logits are its bias, and ImageNet's classes."""
    classes = [line.split("\t") for line in real_data("imagenet-classes.tsv").read_text().splitlines()[1:]]
    model = save_vit(tmp_path / "model", [row[1] for row in classes])

    def answering(*outputs):
        model.classifier.weight *= 1e-4
        model.classifier.bias.zero_()[list(outputs)] = torch.arange(len(outputs), 0, -1.0)
        model.save_pretrained(tmp_path / "model")
        return tmp_path / "model"

    return answering, classes


def test_imagenets_variants_have_their_own_labels(imagenet, tmp_path):
    answering, classes = imagenet
    model = answering(0, 1)  # A tench, which is not in ImageNet-R; and then a goldfish, which is.
    val = write_images(tmp_path / "val", {classes[i][1]: 2 for i in (0, 1, 2, 10)})
    renditions = write_images(tmp_path / "r", {classes[1][1]: 3, classes[2][1]: 1})
    v2 = write_images(tmp_path / "v2", {"0": 3, "1": 1, "2": 1})
    r, second = run("shift", model, val, "--shifted", f"ImageNet-R={renditions},imagenet-v2={v2}")["shifts"]
    assert (r["outputs"], r["accuracy"], r["clean_accuracy"], r["unmasked"]["accuracy"]) == (200, 0.75, 0.5, 0)
    assert (second["accuracy"], second["clean_samples"]) == (0.6, 6)

    result = run("shift", model, val, "--corruptions", "fog,pixelate", "--baseline", "alexnet")["corruption"]
    assert result["mce"] == pytest.approx(np.mean(0.75 / np.array([0.819324, 0.717840])))
    assert result["relative_mce"] == 0

    for variant, fish in {"original": 3, "mixed_same": 3, "mixed_rand": 1}.items():
        write_images(tmp_path / "bg" / variant / "val", {"08_fish": fish, "02_wheeled vehicle": 1}, size=(224, 224))
    result = run("shift", model, tmp_path / "bg")
    assert (result["clean"]["accuracy"], result["background_gap"]["gap"]) == (0.75, 0.25)


def test_shape_bias_takes_the_mean_probability_of_a_category(imagenet, tmp_path):
    model = imagenet[0](152, 153, 499)  # Two of the 109 dogs, and then the only knife.
    for name in ("knife/knife1-dog1", "knife/knife2-cat1", "dog/dog1-knife1", "dog/dog1-cat2", "knife/knife1-knife2"):
        (tmp_path / "cues" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (224, 224)).save(tmp_path / f"cues/{name}.png")
    bias = run("shift", model, tmp_path / "cues", "--out", tmp_path / "out")["shape_bias"]
    assert (bias["value"], bias["shape_accuracy"], bias["texture_accuracy"]) == (pytest.approx(2 / 3), 0.5, 0.25)
    assert [row["shape_hits"] for row in read_csv(tmp_path / "out/shape-bias.csv")] == ["0", "2"]


def test_imagenet_a_sketch_and_stylized_are_known_by_name(imagenet, tmp_path):
    answering, classes = imagenet
    model = answering(1, 6)  # A goldfish, which is not in ImageNet-A; and then a stingray, which is.
    val = write_images(tmp_path / "val", {classes[6][1]: 2, classes[11][1]: 2}, size=(224, 224))
    named = ",".join(f"{name}={val}" for name in ("ImageNet-A", "imagenet_sketch", "Stylized-ImageNet"))
    assert [
        (s["kind"], s["accuracy"], s["paired"]) for s in run("shift", model, val, "--shifted", named)["shifts"]
    ] == [
        ("other", 0.5, False),
        ("style", 0, False),
        ("texture", 0, True),
    ]
