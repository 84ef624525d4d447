"""unseen.metrics, against scikit-learn."""

import subprocess
import sys

import numpy as np
import oracles
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import unseen
from unseen import metrics


def blobs(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 4, 200)
    return (random.normal(size=(200, 12)) + random.normal(size=(4, 12))[labels]).astype(np.float32), labels


@pytest.mark.parametrize("seed", range(3))
def test_against_scikit_learn(seed):
    x, labels = blobs(seed)
    clusters, inertia = metrics.kmeans(x, 4)
    assert inertia == pytest.approx(KMeans(4, n_init=20, random_state=0).fit(x).inertia_, rel=5e-3)
    assert metrics.nmi(clusters, labels) == pytest.approx(normalized_mutual_info_score(clusters, labels))
    assert metrics.knn_index(x, labels).value == pytest.approx(oracles.knn_index(x, labels))
    names = np.array(list("dcba"))[labels]
    theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, names)
    assert np.mean(metrics.fit_probe(x, names).predict(x) == theirs.predict(x)) > 0.98


def test_they_are_the_figures_of_layers():
    x, labels = blobs(0)
    result = unseen.layers(features={"a": x, "b": x**2, "labels": labels}, measures="all")
    layer = result.layers[0]
    for key, index in (("nmi", metrics.kmeans_nmi), ("knn", metrics.knn_index), ("probe", metrics.probe_accuracy)):
        value, interval = index(x, labels)
        assert [value, *interval] == pytest.approx([layer[key], *layer[f"{key}_interval"]])
    measured = metrics.logme(x, labels), metrics.cdnv(x, labels), metrics.rankme(x), metrics.intrinsic_dimension(x)
    assert measured == pytest.approx((layer.logme, layer.cdnv, layer.rankme, layer.dimension))
    assert metrics.cka(x, x**2) == pytest.approx(result.cka["values"][0][1])


def test_any_array_will_do_and_none_is_changed():
    x, labels = blobs(1)
    frozen = x.copy()
    frozen.flags.writeable = False
    forms = [frozen, x.astype(">f8"), np.asfortranarray(x), x[:, ::-1], x.tolist(), torch.tensor(x, requires_grad=True)]
    expected = metrics.knn_index(x, labels).value
    assert [metrics.knn_index(form, torch.from_numpy(labels)).value for form in forms] == pytest.approx([expected] * 6)
    for metric in (metrics.kmeans_nmi, metrics.probe_accuracy, metrics.logme, metrics.cdnv):
        metric(x, labels)
    np.testing.assert_array_equal(x, frozen)


@pytest.mark.parametrize("array", ["np.ones((200_000, 500), np.float32)", "torch.ones(200_000, 500)"])
def test_features_cross_without_a_copy(array):
    program = f"""
import resource, numpy as np, torch, unseen
x = {array}
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
unseen.metrics.cdnv(x, np.arange(len(x)) % 2)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) < 200  # Of 400 MB.


def test_bad_input_is_an_error():
    x, labels = blobs(0)
    for call in (
        lambda: metrics.knn_index(x, labels[1:]),
        lambda: metrics.knn_index(x, labels, groups=[0]),
        lambda: metrics.knn_index(x, labels - 1),
        lambda: metrics.knn_index(x[0], labels),
        lambda: metrics.knn_index(x * np.nan, labels),
        lambda: metrics.knn_index(x, np.arange(200)),
        lambda: metrics.knn_index(x, x[:, 0]),
        lambda: metrics.probe_accuracy(x, labels, folds=1),
        lambda: metrics.kmeans(x, 201),
        lambda: metrics.kmeans(x[:0], 1),
        lambda: metrics.kmeans(x.astype(complex), 2),
        lambda: metrics.nmi([], []),
        lambda: metrics.nmi([0, 1], [0, 1, 1]),
        lambda: metrics.fit_probe(x, labels * 0),
        lambda: metrics.cka(x, x[1:]),
    ):
        with pytest.raises(unseen.Error):
            call()
