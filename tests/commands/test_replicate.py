"""`unseen replicate`, against published figures and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import read_csv, refusal, run, save_vit, write_images

# Right answers of 30 models on CIFAR-10 (of 10,000) and CIFAR-10.1 v4 (of 2,021), from Recht et al.'s predictions.
TEXT = """
9711 9419 9707 9359 9699 9346 9696 9338 9687 9330 9659 9301 9657 9299 9639
9269 9634 9252 9623 8854 9593 8563 9573 8497 9554 8420 9543 8331 9501 8198
1879 1736 1858 1723 1848 1721 1859 1748 1865 1717 1815 1702 1809 1715 1811
1705 1828 1715 1818 1567 1813 1478 1804 1454 1770 1412 1795 1373 1789 1392
"""
COUNTS = np.array(TEXT.split(), dtype=int).reshape(2, 30)
WARPS = {"linear": np.asarray, "probit": stats.norm.ppf, "logit": special.logit}
QUICK = ("--resamples", 100)


def write(path, text):
    path.write_text(text)
    return path


@pytest.fixture
def cifar(tmp_path):
    return [
        write(
            tmp_path / f"{name}.csv", "model,correct,total\n" + "".join(f"m{i},{k},{n}\n" for i, k in enumerate(counts))
        )
        for name, counts, n in zip(("old", "new"), COUNTS, (10000, 2021), strict=True)
    ]


def test_cifar_10_1(cifar, tmp_path):
    result = run("replicate", *cifar, "--out", tmp_path / "out")
    lines = {name: (round(fit["slope"], 4), round(fit["intercept"], 4)) for name, fit in result["fits"].items()}
    assert lines == {"linear": (1.6166, -0.6551), "probit": (0.9515, -0.3986), "logit": (0.8385, -0.4966)}

    x, y = COUNTS / [[10000], [2021]]
    draws = np.random.default_rng(0).integers(30, size=(20000, 30))
    resampled = stats.linregress(x[draws], y[draws], axis=1)
    assert result["fits"]["linear"]["slope_interval"] == pytest.approx(
        np.percentile(resampled.slope, [2.5, 97.5]), abs=0.004
    )
    for row in read_csv(tmp_path / "out/bands.csv")[:200:66]:
        band = np.percentile(resampled.slope * float(row["old"]) + resampled.intercept, [2.5, 97.5])
        assert [float(row["new_low"]), float(row["new_high"])] == pytest.approx(band, abs=5e-4)

    line = stats.linregress(special.logit(x), special.logit(y))
    above = y - special.expit(line.slope * special.logit(x) + line.intercept)
    gained = stats.rankdata(-x) - stats.rankdata(-y)
    for model in result["models"]:
        i = int(model["name"][1:])
        assert model["new"]["interval"] == pytest.approx(list(stats.binomtest(COUNTS[1, i], 2021).proportion_ci()))
        assert (model["effective_robustness"], model["rank_change"]) == pytest.approx((above[i], gained[i]))
    assert result["rank_correlation"] == pytest.approx(stats.spearmanr(x, y).statistic)
    assert result["gaps"]["total"]["value"] == pytest.approx(np.mean(x - y))
    assert result["gaps"]["adaptivity"] is result["gaps"]["distribution"] is None
    assert run("replicate", *cifar, "--threads", 3)["fits"] == result["fits"]


@pytest.mark.parametrize("name", ["imagenetv2-matched-frequency", "imagenet-a"])
def test_timms_tables(name, real_data):
    files = real_data("results-imagenet.csv"), real_data(f"results-{name}.csv")
    assert "--on model,img_size" in refusal("replicate", *files)
    result = run("replicate", *files, "--on", "model,img_size", "--column", "top1", *QUICK)
    both = pd.merge(*map(pd.read_csv, files), on=["model", "img_size"])
    assert len(result["models"]) == len(both)
    for scale, warp in WARPS.items():
        usable = both if scale == "linear" else both[both.top1_y > 0]
        line, fit = stats.linregress(warp(usable.top1_x / 100), warp(usable.top1_y / 100)), result["fits"][scale]
        assert (fit["slope"], fit["intercept"], fit["r_squared"]) == pytest.approx(
            (line.slope, line.intercept, line.rvalue**2)
        )


def test_the_line_is_fitted_to_standard_models_alone_and_a_third_set_splits_the_gap(tmp_path):
    table = write(tmp_path / "t.csv", "model,a,b,c\nnet1,50,40,49\nnet2,60,50,59\nnet3,70,60,69\nrobust,80,75,79\n")
    options = [
        "--column",
        "a,b,c",
        "--third",
        table,
        "--standard",
        "NET*",
        "--scale",
        "linear",
        "--relative-to",
        "net3",
    ]
    result = run("replicate", table, table, *options, *QUICK)
    robust = result["models"][0]
    assert (robust["effective_robustness"], robust["relative_robustness"], robust["extrapolated"]) == (
        pytest.approx(0.05),
        pytest.approx(0.15),
        True,
    )
    assert [result["gaps"][gap]["value"] for gap in ("adaptivity", "distribution")] == pytest.approx([0.01, 0.0775])


@pytest.mark.parametrize(
    "text",
    [
        "Results, second try\n\nModel;Top-1 (%)\r\nVGG;50,5\r\nvit;61\r\n;\r\nSwin;72,25\r\nAverage;61,25\r\n",
        'accuracy\tname\n0.505\tvgg\n0.61\tViT\n"0,7225"\tswin\n',
        'model,acc\nvgg,50.5%\nvit,61\nswin,"72,25 %"\n',
    ],
)
def test_a_table_reads_alike_however_it_was_saved(text, tmp_path):
    plain = write(tmp_path / "plain.csv", "model,accuracy\nvgg,0.505\nvit,0.61\nswin,0.7225\n")
    result = run("replicate", plain, write(tmp_path / "saved.csv", text), *QUICK)
    assert [model["gap"] for model in result["models"]] == pytest.approx([0, 0, 0])


def test_doubtful_rows_are_named(tmp_path):
    old = write(tmp_path / "old.csv", "model,accuracy\na,50\nb,60\nc,\nd,70\n")
    result = run("replicate", old, write(tmp_path / "new.csv", "model,accuracy\na,40\nb,50\ne,60\n"))
    assert result["unmatched"] == {"old": ["d"], "new": ["e"]} and "no accuracy: c." in " ".join(result["notes"])
    assert result["fits"]["linear"] is None
    for rows, cause in [
        ("vit,40\nViT,41", "more than once: ViT"),
        ("a,40%\nb,0.5", "line 3: 0.5 could be a fraction"),
        ("a,40\nb,0.5", "line 3: 0.5 could be a fraction"),
        ("a,40,5", "line 2: it has 3 cells"),
        ("a,high", "'high' under 'accuracy' is not a number"),
        ("a,140", "--unit count"),
        ("x,40", "none of its models"),
    ]:
        assert cause in refusal("replicate", old, write(tmp_path / "bad.csv", "model,accuracy\n" + rows))


def test_predictions_wide_and_long_and_the_correction_for_votes(tmp_path):
    random = np.random.default_rng(0)
    truth = random.choice(["cat", "dog"], 300)
    votes = pd.DataFrame(
        {"path": [f"{i}.jpg" for i in range(300)], "selected": random.integers(0, 5, 300), "annotators": 4}
    )
    answers = {f"m{i}": np.where(random.random(300) < 0.2 * votes.selected + 0.05 * i, truth, "fox") for i in range(3)}
    wide = pd.DataFrame({"path": votes.path, "label": truth, **answers})
    wide.to_csv(tmp_path / "wide.csv")
    long = wide.melt(["path", "label"], var_name="model", value_name="predicted")
    long.assign(correct=long.label == long.predicted).to_csv(tmp_path / "long.csv", sep=";", index=False)
    votes.to_csv(tmp_path / "new-votes.csv", index=False)
    original = votes.assign(selected=random.binomial(4, 0.8, 300))
    original.to_csv(tmp_path / "old-votes.csv", index=False)

    tables = f"{tmp_path}/old-votes.csv,{tmp_path}/new-votes.csv"
    result = run("replicate", tmp_path / "wide.csv", tmp_path / "long.csv", "--votes", tables, *QUICK)
    assert len(result["models"]) == 3
    for model in result["models"]:
        right = pd.Series(answers[model["name"]] == truth)
        assert model["old"]["accuracy"] == model["new"]["accuracy"] == pytest.approx(right.mean())
        assert model["plug_in_accuracy"] == pytest.approx(
            original.selected.map(right.groupby(votes.selected).mean()).mean()
        )


def test_answers_that_could_be_misread_are_not_scored(tmp_path):
    graded = write(tmp_path / "graded.csv", "path,fold,label,net\na,1,A,A-\nb,2,A-,A-\nc,1,1,1\n")
    assert [(model["name"], model["old"]["accuracy"]) for model in run("replicate", graded, graded)["models"]] == [
        ("net", 2 / 3)
    ]
    marks = write(tmp_path / "marks.csv", "path,label,net\na,0,1\nb,1,0\nc,2,1\n")
    assert "could say whether it was right" in refusal("replicate", marks, marks)
    mixed = write(tmp_path / "mixed.csv", "net,path,label,predicted\nvgg,a,cat,cat\nvit,a,cat,281\n")
    assert "answers of vit are hardly ever" in refusal("replicate", mixed, mixed, "--on", "net")
    counts = write(tmp_path / "counts.csv", "model,correct,total\nvgg,90,100\n")
    assert run("replicate", counts, counts, "--images", 200)["models"][0]["old"]["accuracy"] == 0.9


def test_models_are_run_on_the_classes_that_both_sets_have(pets, tmp_path):
    models = [tmp_path / f"model{depth}" for depth in (1, 2)]
    for depth, folder in enumerate(models, 1):
        save_vit(folder, num_hidden_layers=depth)
    new = write_images(tmp_path / "new", {"Dog": 7, "cat": 5})
    result = run("replicate", pets, new, "--models", ",".join(map(str, models)))
    for model in result["models"]:
        assert model["old"]["accuracy"] == run("evaluate", model["name"], pets, "--classes", "cat,dog")["accuracy"]
        saved = run("evaluate", model["name"], new, "--out", tmp_path / "saved" / model["name"][-6:])
        assert model["new"]["accuracy"] == saved["accuracy"]
    again = run("replicate", tmp_path / "saved", tmp_path / "saved")
    assert sorted(model["new"]["accuracy"] for model in again["models"]) == sorted(
        model["new"]["accuracy"] for model in result["models"]
    )
