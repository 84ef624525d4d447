"""LogME, CDNV, RankMe, intrinsic dimension and CKA, against SciPy, scikit-learn and their definitions."""

import itertools
import shutil

import numpy as np
import pytest
import scipy
from cases import build
from sklearn.linear_model import BayesianRidge
from sklearn.neighbors import NearestNeighbors
from support import refusal, run, save_vit, write_images

EXACT = ("--precision", "fp32")


def log_me(x, labels):
    def evidence(y):
        flat = {"alpha_1": 0, "alpha_2": 5e-6, "lambda_1": 0, "lambda_2": 5e-6, "alpha_init": 1, "lambda_init": 1}
        fit = BayesianRidge(fit_intercept=False, max_iter=11, tol=1e-12, **flat).fit(x, y)
        covariance = np.eye(len(y)) / fit.alpha_ + x @ x.T / fit.lambda_
        return scipy.stats.multivariate_normal(
            cov=scipy.stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        ).logpdf(y) / len(y)

    return np.mean([evidence((labels == label) * 1.0) for label in set(labels)])


def cdnv(x, labels):
    pairs = itertools.combinations([x[labels == label] for label in set(labels)], 2)
    return np.mean([(a.var(0).sum() + b.var(0).sum()) / 2 / np.square(a.mean(0) - b.mean(0)).sum() for a, b in pairs])


def rank_me(x):
    values = scipy.linalg.svdvals(x)
    return np.exp(scipy.special.entr(values / values.sum() + 1e-7).sum())


def two_nn(x):
    distances, _ = NearestNeighbors(n_neighbors=2, algorithm="ball_tree").fit(np.unique(x, axis=0)).kneighbors()
    return 1 / np.log(distances[:, 1] / distances[:, 0]).mean()


def cka(x, y):
    def hsic(a, b):  # Song et al. 2012, equation 5.
        n, first, second = len(a), a @ a.T, b @ b.T
        np.fill_diagonal(first, 0)
        np.fill_diagonal(second, 0)
        product = first @ second
        return np.trace(product) + first.sum() * second.sum() / (n - 1) / (n - 2) - 2 * product.sum() / (n - 2)

    return hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y))


@pytest.mark.parametrize("width", [8, 64])
def test_every_measure_with_more_images_than_features_and_fewer(width, pets, features, tmp_path):
    data = shutil.copytree(pets, tmp_path / "data")
    shutil.copy(data / "cat/000.png", data / "cat/copy.png")
    save_vit(tmp_path / "vit", hidden_size=width)
    tensors = {
        name: tensor.double().numpy() for name, tensor in features(tmp_path / "vit", data, "--batch-size", 1).items()
    }
    result = run(
        "layers", tmp_path / "vit", data, "--measures", "all", *EXACT, "--batch-size", 1, "--out", tmp_path / "out"
    )
    constant, *layers = result["layers"]
    assert (constant["cdnv"], constant["dimension"], constant["rankme"]) == (None, None, pytest.approx(1, abs=1e-3))
    for layer in layers:
        x = tensors[layer["name"]]
        assert layer["logme"] == pytest.approx(log_me(x, tensors["labels"]), abs=2e-3)
        assert [layer[key] for key in ("cdnv", "rankme", "dimension")] == pytest.approx(
            [cdnv(x, tensors["labels"]), rank_me(x), two_nn(x)], rel=1e-4
        )
    expected = [[cka(tensors[a["name"]], tensors[b["name"]]) for b in layers] for a in layers]
    assert np.array([row[1:] for row in result["cka"]["values"][1:]]) == pytest.approx(np.array(expected), abs=1e-4)
    assert set(result["cka"]["values"][0]) == {None}


def test_two_models_on_more_images_than_one_block(vit, features, tmp_path):
    data = write_images(tmp_path / "data", dict.fromkeys("abc", 400), size=(8, 8))
    build("resnet", tmp_path / "resnet", write_images(tmp_path / "one", {"a": 1}))
    ours, theirs = features(vit, data), features(tmp_path / "resnet", data)
    against = run("layers", vit, data, "--against", tmp_path / "resnet", *EXACT)["against"]
    for row, column in itertools.product((1, 3), (0, 3)):
        expected = cka(ours[against["rows"][row]].double().numpy(), theirs[against["columns"][column]].double().numpy())
        assert against["values"][row][column] == pytest.approx(expected, abs=0.01)
    files = [tmp_path / f"features{i}.safetensors" for i in (0, 1)]
    assert run("layers", "--features", files[0], "--against", files[1])["against"] == against


def test_a_folder_without_labels(vit, pets, features, tmp_path):
    result = run("layers", vit, pets / "cat", *EXACT, "--out", tmp_path / "out")
    x = features(vit, pets / "cat")["layer.2"].double().numpy()
    assert (result["best_layer"], result["classes"], result["layers"][2]["knn"]) == (None, [], None)
    assert [result["layers"][2][key] for key in ("rankme", "dimension")] == pytest.approx(
        [rank_me(x), two_nn(x)], rel=1e-4
    )
    assert "no labels" in result["verdict"] and (tmp_path / "out/charts/cka.svg").exists()
    assert "no labels" in refusal("layers", vit, pets / "cat", "--measures", "logme")
