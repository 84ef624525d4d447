"""Each detector's scores against its oracle, and the checks that all detectors share."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from network_oracles import FROM_IMAGES, Network, sem
from ood_oracles import FROM_FEATURES, Case, assert_close, linear, saved, scores_by_part
from oracles import open_rgb
from pytorch_ood import detector as od
from support import read_tensors, run, save_resnet, write_images
from trained_oracles import TRAINED

PUBLISHED = ["microsoft/resnet-50", "google/vit-base-patch16-224"]
ANIMALS = {"bear": "brown bear", "beaver": "beaver", "bee": "bee", "camel": "Arabian camel"}


def copy_some(source, target, classes, count):
    for name in classes:
        (target / name).mkdir(parents=True)
        for path in sorted((source / name).iterdir())[:count]:
            shutil.copy(path, target / name)
    return target


def animals(real_data, root, counts):
    """Sets of CIFAR-100, and the option that gives their classes ImageNet's names."""
    cifar = real_data("cifar100")
    (root / "names.csv").write_text("".join(f"{ours},{theirs}\n" for ours, theirs in ANIMALS.items()))
    classes = {"train": ANIMALS, "test": ANIMALS, "near": ["cattle", "rose"]}
    sets = {
        role: copy_some(cifar / ("train" if role == "train" else "test"), root / role, classes[role], count)
        for role, count in zip(classes, counts, strict=True)
    }
    return sets, ("--class-map", root / "names.csv")


def options_for(sets):
    return [word for role, path in sets.items() for word in (f"--{role}", path)]


def settings_of(result):
    return {entry["name"]: entry["setting"] for entry in result["detectors"]}


def case_of(parts, train, labels, names, head):
    """`train`, `labels` and `names` are of all of --train, before some are held out."""
    held = {key[0]: [names.index(row["path"]) for row in rows] for key, rows in parts.items() if key[0] == key[1]}
    kept = [i for i in range(len(names)) if i not in held["validation"] + held.get("calibration", [])]
    return Case(train[kept], labels[kept], train[held["validation"]], labels[held["validation"]], head)


@pytest.mark.parametrize("model", PUBLISHED)
def test_scores_on_real_features(model, real_data, tmp_path):
    sets, renaming = animals(real_data, tmp_path, (16, 3, 5))
    files = {role: tmp_path / f"{role}.safetensors" for role in sets}
    for role, folder in sets.items():
        run(
            "features",
            model,
            folder,
            "--out",
            files[role],
            "--precision",
            "fp32",
            *(renaming if role != "near" else ()),
        )
    out = tmp_path / "out"
    names = ",".join(FROM_FEATURES)
    result = run(
        "ood", model, *options_for(files), "--detectors", names, "--no-depth", "--calibration=none", "--out", out
    )

    network = transformers.AutoModelForImageClassification.from_pretrained(model)
    whole = next(part for part in network.classifier.modules() if isinstance(part, torch.nn.Linear))
    output_of = {name.split(",")[0]: output for output, name in network.config.id2label.items()}
    outputs = sorted(output_of[name] for name in ANIMALS.values())
    tensors, metadata = read_tensors(files["train"])
    labels = torch.tensor([outputs.index(output_of[name]) for name in json.loads(metadata["classes"])])
    parts = scores_by_part(out)
    parts.pop(("test", "test"))
    head = linear(whole.weight[outputs].double(), whole.bias[outputs].double())
    case = case_of(parts, tensors["embedding"].double(), labels[tensors["labels"]], json.loads(metadata["paths"]), head)
    rows, h = [], []
    for role, key in (("test", "test"), ("near", "near.safetensors")):
        tensors, metadata = read_tensors(files[role])
        own = scores_by_part(out)["test", key]
        rows += own
        h.append(tensors["embedding"][[json.loads(metadata["paths"]).index(row["path"]) for row in own]].double())
    assert set(settings_of(result)) == set(FROM_FEATURES)
    for name, setting in settings_of(result).items():
        assert_close(name, rows, FROM_FEATURES[name](case, torch.cat(h), **setting))


def test_where_the_covariance_has_full_rank_pytorch_ood_agrees(tmp_path):
    random = np.random.default_rng(0)
    mixing, centres = random.normal(size=(16, 16)), random.normal(size=(5, 16))
    arrays = {}
    for role, count, classes in (("train", 1200, 4), ("test", 100, 4), ("near", 100, 5)):
        labels = np.arange(count) % classes
        arrays[role] = (
            torch.tensor((random.normal(size=(count, 16)) + centres[labels]) @ mixing + 3),
            torch.tensor(labels),
        )
        np.savez(tmp_path / f"{role}.npz", features=arrays[role][0].float(), labels=labels)
    files = {role: tmp_path / f"{role}.npz" for role in arrays}
    result = run(
        "ood", *options_for(files), "--detectors", "mds,rmds,vim,gen,tempscale,openmax", "--out", tmp_path / "out"
    )
    parts, state = scores_by_part(tmp_path / "out"), saved(tmp_path / "out")[1]
    rows = parts.pop(("test", "test"))
    head = linear(state["head/weight"].double(), state["head/bias"].double())
    case = case_of(parts, *arrays["train"], [f"#{row:04} of 1200" for row in range(1200)], head)
    train, h, settings = case.train.float(), arrays["test"][0], settings_of(result)
    # It takes the scatter for the covariance, and halves the plain distance.
    assert_close(
        "mds", rows, od.Mahalanobis(None).fit_features(train, case.labels).predict_features(h.float()) * 2 * len(train)
    )
    assert_close(
        "rmds", rows, od.RMD(None).fit_features(train, case.labels).predict_features(h.float()) * len(train), 1e-2
    )
    vim = od.ViM(None, int(settings["vim"]["dimensions"]), head.weight, head.bias)
    vim.u = -torch.linalg.pinv(vim.w, rtol=1e-5) @ vim.b
    assert_close("vim", rows, vim.fit_features(train, case.labels).predict_features(h))
    for name in ("gen", "tempscale", "openmax"):
        assert_close(name, rows, FROM_FEATURES[name](case, h, **settings[name]))


def check_network_detectors(names, model, sets, out, tolerance):
    shared = ["ood", model, *options_for(sets), "--no-depth", "--precision=fp32", "--calibration=none", "--head=probe"]
    fixed = ["--settings", "odin.temperature=10,odin.epsilon=0.0014"] * ("odin" in names)
    result = run(*shared, "--detectors", ",".join(names), *fixed, "--out", out)
    parts, (described, state) = scores_by_part(out), saved(out)
    processor = transformers.AutoImageProcessor.from_pretrained(model, backend="pil")

    def pixels(role, names):
        return processor([open_rgb(sets[role] / name) for name in names], return_tensors="pt").pixel_values

    validation = [row["path"] for row in parts["validation", "validation"]]
    train = sorted({f"{path.parent.name}/{path.name}" for path in sets["train"].glob("*/*")} - set(validation))
    network = Network(
        transformers.AutoModelForImageClassification.from_pretrained(model).requires_grad_(False),
        linear(state["head/weight"].double(), state["head/bias"].double()),
        list(processor.image_std),
        pixels("train", train),
        torch.tensor([described["classes"].index(name.split("/")[0]) for name in train]),
        pixels("train", validation),
        pixels("near", [row["path"] for row in parts["validation", "near"]]),
    )
    rows = parts["test", "test"] + parts["test", "near"]
    x = torch.cat([pixels(role, [row["path"] for row in parts["test", role]]) for role in ("test", "near")])
    for name, setting in settings_of(result).items():
        expected = (
            FROM_IMAGES[name](network, x, **setting) if name in FROM_IMAGES else sem(network, x, state, **setting)
        )
        assert_close(name, rows, expected, tolerance)


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    """Three classes that differ in tint, and outliers of other tints, at the models' own size."""
    root = tmp_path_factory.mktemp("zoo")
    write_images(root / "train", dict.fromkeys(["bird", "cat", "dog"], 60), size=(32, 32))
    for path in sorted((root / "train").glob("*/05*")):
        (root / "test" / path.parent.name).mkdir(parents=True, exist_ok=True)
        path.rename(root / "test" / path.parent.name / path.name)
    write_images(root / "others", dict.fromkeys("abcdefg", 5), size=(32, 32))
    copy_some(root / "others", root / "near", "defg", 5)
    save_resnet(root / "resnet", side=32)
    return {role: root / role for role in ("train", "test", "near")}


# The oracle of SEM reads the saved mixtures, so each of its forms runs alone.
TEAMS = pytest.mark.parametrize("names", [list(FROM_IMAGES), ["sem"], ["sem-style"]], ids=lambda names: names[0])


@TEAMS
@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_detectors_that_look_inside_the_network(kind, names, zoo, vit, tmp_path):
    model = vit if kind == "vit" else zoo["train"].parent / "resnet"
    check_network_detectors(names, model, zoo, tmp_path / "out", tolerance=2e-3)


@TEAMS
@pytest.mark.slow
@pytest.mark.parametrize("model", PUBLISHED)
def test_those_detectors_on_published_models(model, names, real_data, tmp_path):
    sets, _ = animals(real_data, tmp_path, (5, 1, 2))
    check_network_detectors(names, model, sets, tmp_path / "out", tolerance=2e-2)


@pytest.mark.parametrize("name", [*FROM_FEATURES, *FROM_IMAGES, "sem", "sem-style"])
def test_a_saved_detector_gives_the_same_scores_in_any_company(name, zoo, tmp_path):
    out = tmp_path / "out"
    run(
        "ood",
        zoo["train"].parent / "resnet",
        *options_for(zoo),
        "--head=probe",
        "--detectors",
        name,
        "--no-depth",
        "--out",
        out,
    )
    expected = {str(zoo["test"] / row["path"]): float(row[name]) for row in scores_by_part(out)["test", "test"]}
    some = list(expected)[3::7]
    judged = run("detect", out / "detector", *some, "--batch-size", 1, "--threads", 1)["images"]
    spread = np.std(list(expected.values()))
    assert {image["path"]: image["score"] for image in judged} == pytest.approx(
        {path: expected[path] for path in some}, abs=1e-3 * spread
    )


def test_every_detector_has_an_oracle():
    listed = {entry["name"] for entry in run("list")["detectors"]}
    assert listed == {*FROM_FEATURES, *FROM_IMAGES, "sem", "sem-style", "patchcore", "mcm", *TRAINED}


def clusters(root, width, rows, scale=1.0):
    """Rectified features in which each class has its own active units. Outliers are weak, and in no class's units."""
    random = np.random.default_rng(0)
    for role, count, classes in (("train", rows, 4), ("test", 60, 4), ("far", 60, 0)):
        labels = np.arange(count) % max(classes, 1)
        active = np.arange(width) % 8 == labels[:, None] % 4 if classes else np.zeros((count, width))
        x = (3 * active + random.normal(0, 0.3 if classes else 0.7, (count, width))).clip(0)
        x[:, -1], x[:, -2] = 1, x[:, -3]
        np.savez(root / f"{role}.npz", features=(scale * x).astype(np.float32), labels=labels)
    return options_for({role: root / f"{role}.npz" for role in ("train", "test", "far")})


def aurocs(*options):
    result = run("ood", *options, "--detectors", "all")
    return {entry["name"]: entry["auroc"] for entry in result["detectors"]}, result


@pytest.mark.parametrize(("width", "rows", "starved"), [(32, 400, set()), (768, 28, {"klm", "openmax"})])
def test_obvious_outliers_score_higher_even_with_a_singular_covariance(width, rows, starved, tmp_path):
    """Five images to a class are too few for a tail, or for every class to have a template."""
    found, _ = aurocs(*clusters(tmp_path, width, rows))
    assert set(found) == set(FROM_FEATURES)
    assert {name for name, auroc in found.items() if auroc < 0.8} <= starved


def test_scaling_the_features_keeps_the_distances_ranking(tmp_path):
    def ranks(scale):
        options = clusters(tmp_path, 768, 28, scale)
        run("ood", *options, "--detectors", "mds,rmds,knn,mahalanobis++", "--out", tmp_path / "out")
        rows = scores_by_part(tmp_path / "out")["test", "test"]
        return [np.argsort([float(row[name]) for row in rows]).tolist() for name in list(rows[0])[3:]]

    assert ranks(2.0**10) == ranks(1) == ranks(2.0**-20)


def test_a_class_without_training_images_is_named(zoo, tmp_path):
    train = copy_some(zoo["train"], tmp_path / "train", ["bird", "dog"], 25)
    options = options_for({**zoo, "train": train})
    found, result = aurocs(zoo["train"].parent / "resnet", *options, "--no-depth", "--settings", "odin.temperature=1")
    assert len(found) == len(FROM_FEATURES) + len(FROM_IMAGES) + 2
    notes = " ".join(result["notes"])
    assert "no image of theirs is fitted to: cat" in notes
    assert all(f"{name} " in notes for name in ("she", "openmax", "gram"))
