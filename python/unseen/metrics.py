"""The metrics of the commands, on your own arrays.

`features` is a NumPy array or a torch tensor of [rows, width], which crosses without a copy if it is contiguous float32
on the CPU. `labels` and `groups` hold one number or name for each row; a group is never split.
"""

import functools
import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from _unseen import core
from _unseen.errors import Error

from ._arrays import as_list, label_text, shareable
from ._caller import call_library
from ._types import Array

__all__ = [
    "Clustering",
    "Probe",
    "Score",
    "cdnv",
    "cka",
    "domain_gaps",
    "fit_probe",
    "intrinsic_dimension",
    "kmeans",
    "kmeans_nmi",
    "knn_index",
    "logme",
    "nmi",
    "probe_accuracy",
    "rankme",
    "tsne",
]

T = TypeVar("T")
Classes = Iterable[Any]


class Score(NamedTuple):
    """A score between 0 and 1, and its 95% interval."""

    value: float
    interval: tuple[float, float]

    def __float__(self) -> float:
        return self.value


class Clustering(NamedTuple):
    """The cluster of each row, and the sum of the rows' squared distances to their centres."""

    clusters: np.ndarray[Any, Any]
    inertia: float


class Probe(NamedTuple):
    """A linear classifier: `weight` is [classes, width]."""

    weight: np.ndarray[Any, Any]
    bias: np.ndarray[Any, Any]
    classes: np.ndarray[Any, Any]

    def predict(self, features: Array) -> np.ndarray[Any, Any]:
        """The class of each row."""
        x = features.detach().float().cpu().numpy() if isinstance(features, torch.Tensor) else np.asarray(features)
        predictions: np.ndarray[Any, Any] = self.classes[(x @ self.weight.T + self.bias).argmax(1)]
        return predictions


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return call_library(functools.partial(function, *arguments))


def _numbered(labels: Classes, allows_noise: bool = False) -> tuple[np.ndarray[Any, Any], list[int]]:
    values = as_list(labels)
    if not all(label_text(label) or (allows_noise and label == -1) for label in values):
        raise Error("some rows have no label or group, for which -1 also stands", "leave those rows out, or renumber")
    classes, numbers = np.unique(values, return_inverse=True)
    return classes, numbers.ravel().tolist()


def _index(name: str, features: Array, labels: Classes, groups: Classes | None, seed: int, **settings: int) -> Score:
    numbers = [] if groups is None else _numbered(groups)[1]
    text = json.dumps(settings, default=int)
    value, low, high = _call(core.index, name, shareable(features), _numbered(labels)[1], numbers, text, seed)
    return Score(value, (low, high))


def kmeans(features: Array, k: int, *, restarts: int = 20, seed: int = 0) -> Clustering:
    """The best of several runs of k-means++ and Lloyd's iteration."""
    clusters, inertia = _call(core.kmeans, shareable(features), k, restarts, seed)
    return Clustering(np.array(clusters), inertia)


def nmi(clusters: Classes, labels: Classes) -> float:
    """The mutual information of two labellings, over the arithmetic mean of their entropies."""
    return _call(core.nmi, _numbered(clusters, allows_noise=True)[1], _numbered(labels)[1])


def kmeans_nmi(
    features: Array, labels: Classes, *, groups: Classes | None = None, restarts: int = 20, seed: int = 0
) -> Score:
    """The NMI of the labels and a k-means clustering into as many clusters as there are classes."""
    return _index("nmi", features, labels, groups, seed, restarts=restarts)


def knn_index(features: Array, labels: Classes, *, groups: Classes | None = None, neighbours: int = 0) -> Score:
    """The share of a row's nearest neighbours that are of its class. By default it has as many as it has classmates."""
    return _index("knn", features, labels, groups, 0, neighbours=neighbours)


def probe_accuracy(
    features: Array, labels: Classes, *, groups: Classes | None = None, folds: int = 5, seed: int = 0
) -> Score:
    """The cross-validated accuracy of `fit_probe`."""
    return _index("probe", features, labels, groups, seed, folds=folds)


def fit_probe(features: Array, labels: Classes) -> Probe:
    """Logistic regression on standardised features, with scikit-learn's usual penalty."""
    classes, numbers = _numbered(labels)
    weight, bias = _call(core.fit_probe, shareable(features), numbers)
    return Probe(weight, bias, classes)


def logme(features: Array, labels: Classes) -> float:
    """The evidence that a linear model explains the classes; higher is better."""
    return _call(core.measure, "logme", shareable(features), _numbered(labels)[1])


def cdnv(features: Array, labels: Classes) -> float:
    """The spread within classes over the distance between them; lower is better."""
    return _call(core.measure, "cdnv", shareable(features), _numbered(labels)[1])


def rankme(features: Array) -> float:
    """How many directions the features make use of."""
    return _call(core.measure, "rankme", shareable(features), None)


def intrinsic_dimension(features: Array) -> float:
    """The TwoNN estimate of how many coordinates it takes to tell a row from its neighbours."""
    return _call(core.measure, "dimension", shareable(features), None)


def cka(features: Array, others: Array, *, seed: int = 0) -> float:
    """Linear CKA, with the unbiased HSIC, between two sets of features of the same images."""
    return _call(core.cka, shareable(features), shareable(others), seed)


def tsne(features: Array, *, perplexity: float = 30, seed: int = 0) -> np.ndarray[Any, Any]:
    """Up to 20,000 rows laid out in a plane, as [rows, 2], so that neighbours stay near each other."""
    points: np.ndarray[Any, Any] = _call(core.tsne, shareable(features), perplexity, seed)
    return points


def domain_gaps(accuracies: Array) -> list[float]:
    """For each row of a matrix of accuracies, source by target: its own domain's, minus the mean of the others."""
    return _call(core.domain_gaps, shareable(accuracies))


def detection(inliers: Array, outliers: Array, correct: Array | None = None) -> dict[str, float | None]:
    """AUROC, both FPR@95, both AUPR and OSCR, of scores where larger is more unusual.

    OSCR needs `correct`: whether each inlier was classified correctly.
    """
    right = [] if correct is None else [float(value) for value in as_list(correct)]
    rates: dict[str, float | None] = json.loads(_call(core.detection, shareable(inliers), shareable(outliers), right))
    return rates
