"""Detection from Python: the metrics, modules, and the false-alarm rate over many seeds."""

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from support import write_images
from test_ood import by_scikit_learn

import unseen
from unseen import metrics


def test_the_worked_case():
    found = metrics.detection(-np.array([0.9, 0.8, 0.6, 0.4]), -np.array([0.7, 0.4, 0.1]), np.array([1, 0, 1, 1]))
    assert list(found.values()) == pytest.approx([19 / 24, 1 / 2, 2 / 3, 41 / 48, 143 / 180, 6.5 / 12])


@pytest.mark.parametrize("seed", range(20))
def test_figures_match_scikit_learn_with_ties_and_at_any_scale(seed):
    random = np.random.default_rng(seed)
    inliers, outliers = (random.normal(mean, 1, random.integers(1, 80)).round(seed % 3) for mean in (0, 1))
    found = metrics.detection(inliers, outliers)
    assert found == pytest.approx({**by_scikit_learn(inliers, outliers), "oscr": None})
    assert found == metrics.detection(1e6 * inliers, 1e6 * outliers)


@pytest.mark.parametrize(("inliers", "message"), [([], "no scores"), ([np.nan], "NaN"), ([[1.0]], "shape")])
def test_scores_that_cannot_be_ranked_are_refused(inliers, message):
    with pytest.raises(unseen.Error, match=message):
        metrics.detection(np.array(inliers), np.ones(2))


def test_false_alarms_and_intervals_are_as_promised_over_many_seeds(tmp_path):
    random = np.random.default_rng(0)
    centres = random.normal(size=(4, 8))

    def draw(count, first=0, classes=3):
        labels = first + np.arange(count) % classes
        return (centres[labels] + random.standard_t(5, (count, 8))).astype(np.float32), labels

    rates, covered = {0.05: [], 0.2: []}, []
    for seed in range(100):
        sets = {"train": draw(195), "test": draw(60), "near": {"new": draw(50, 3, 1)}}
        result = unseen.ood(**sets, detectors="mds,knn,ebo", seed=seed, out=tmp_path, quiet=True)
        fresh, outliers = draw(1000)[0], draw(1000, 3, 1)[0]
        for rate, seen in rates.items():
            judged = unseen.detect(tmp_path, features=fresh, false_alarm_rate=rate, quiet=True)
            seen.append(judged.flagged / 1000)
        scores = [judged.to_pandas().score, unseen.detect(tmp_path, features=outliers, quiet=True).to_pandas().score]
        low, high = next(entry.auroc_interval for entry in result.detectors if entry.name == result.chosen)
        covered.append(low < metrics.detection(*map(np.array, scores))["auroc"] < high)
    assert result.calibration_images == 39  # So that both rates can be met exactly.
    for rate, seen in rates.items():
        assert np.mean(seen) == pytest.approx(rate, abs=3 * np.std(seen) / 10)
    assert np.mean(covered) >= 0.9


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("modules")
    write_images(home / "pets", dict.fromkeys(["bird", "cat", "dog", "fox"], 14))
    return home


@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_a_module_gives_what_its_checkpoint_does(kind, home, vit):
    options = {
        "unseen": "fox",
        "detectors": "all",
        "no_depth": True,
        "precision": "fp32",
        "size": 32 if kind == "vit" else 64,
    }
    if kind == "vit":
        models = transformers.AutoModelForImageClassification.from_pretrained(vit), vit
        options["detectors"] = "default,odin"  # The others count its final norm as a layer.
    else:
        models = timm.create_model("resnet18", pretrained=True), "timm/resnet18.a1_in1k"
    ours, files = (
        unseen.ood(model, home / "pets", calibration="none", **options).to_pandas("scores") for model in models
    )
    assert list(ours) == list(files) and {"odin", "sem", "react"} <= set(ours)
    for name in list(ours)[3:]:
        assert (ours[name] - files[name]).abs().max() <= 0.02 * files[name].std() + 1e-9, name
    assert all(weight.grad is None for weight in models[0].parameters())


def test_a_detector_for_a_module_needs_it_again(home, tmp_path):
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()]
    module = torch.nn.Sequential(*layers, torch.nn.Linear(8, 5))
    recipe = {"size": 16, "mean": 0.5, "std": 0.5, "false_alarm_rate": 0.2}
    unseen.ood(module, home / "pets", unseen="fox", detectors="knn", **recipe).save(tmp_path)
    path = home / "pets/fox/000.png"
    with pytest.raises(unseen.Error, match="fitted with a torch module"):
        unseen.detect(tmp_path, path)
    forms = (
        path,
        [path],
        path.parent.glob("000.png"),
        Image.open(path),
        [Image.open(path)],
        np.array(Image.open(path)),
        np.array(Image.open(path))[None],
    )
    assert len({unseen.detect(tmp_path, form, model=module).images[0].score for form in forms}) == 1
    with pytest.raises(unseen.Error, match="prepares images itself"):
        unseen.detect(tmp_path, torch.randn(3, 16, 16), model=module)
    module[0].bias.data += 0.1
    with pytest.raises(unseen.Error, match="does not compute"):
        unseen.detect(tmp_path, path, model=module)


def test_patchcore_runs_on_a_module(home):
    models = timm.create_model("resnet18", pretrained=True), "timm/resnet18.a1_in1k"
    ours, files = (unseen.anomaly(model, home / "pets", normal="cat", size=48) for model in models)
    assert ours.arrays["maps"] == pytest.approx(files.arrays["maps"], rel=1e-3)
    assert "heat map" in ours._repr_html_()
