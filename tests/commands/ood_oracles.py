"""Each detector's score: by pytorch-ood where it has our variant, and otherwise by its formula."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pytorch_ood import detector as od
from safetensors.torch import load_file
from scipy import optimize, stats
from support import read_csv
from torch.nn.functional import cross_entropy, normalize


@dataclass
class Case:
    """Features in fp64 with their labels, and the head."""

    train: torch.Tensor
    labels: torch.Tensor
    validation: torch.Tensor
    validation_labels: torch.Tensor
    head: Any

    @property
    def maps(self):
        return None, torch.nn.Sequential(torch.nn.Flatten(), self.head)


def linear(weight, bias):
    head = torch.nn.Linear(*weight.shape[::-1], dtype=weight.dtype).requires_grad_(False)
    head.weight.copy_(weight)
    head.bias.copy_(bias)
    return head


def saved(out):
    return json.loads((out / "detector/detector.json").read_text()), load_file(out / "detector/tensors.safetensors")


def scores_by_part(out):
    parts = {}
    for row in read_csv(out / "scores.csv"):
        parts.setdefault((row["part"], row["set"]), []).append(row)
    return parts


def distances(h, x, labels, ridge):
    """To each class, under the shared covariance."""
    means = torch.stack([x[labels == label].mean(0) for label in labels.unique()])
    centred = x - means[labels.unique(return_inverse=True)[1]]
    precision = torch.linalg.inv(centred.T @ centred / len(x) + ridge * torch.eye(x.shape[1], dtype=x.dtype))
    return torch.stack([((h - mean) @ precision * (h - mean)).sum(1) for mean in means], 1)


def ridge_of(x):
    return 1e-6 * x.var(0, correction=0).mean().item() or 1


def mds(c, h, unit=False, relative=False):
    x, h = (normalize(c.train), normalize(h)) if unit else (c.train, h)
    nearest = distances(h, x, c.labels, ridge_of(x)).amin(1)
    return nearest - distances(h, x, 0 * c.labels, ridge_of(x))[:, 0] if relative else nearest


def residual(c, h, dimensions):
    origin = -torch.linalg.pinv(c.head.weight, rtol=1e-5) @ c.head.bias
    axes = torch.linalg.svd(c.train - origin, full_matrices=False)[2][: int(dimensions)]
    return (h - origin - (h - origin) @ axes.T @ axes).norm(dim=1)


def vim(c, h, dimensions):
    weight = c.head(c.train).amax(1).mean().abs() / residual(c, c.train, dimensions).mean()
    return weight * residual(c, h, dimensions) - c.head(h).logsumexp(1)


def tempscale(c, h):
    z, labels = c.head(c.validation), c.validation_labels
    best = optimize.minimize_scalar(
        lambda log: cross_entropy(z / np.exp(log), labels).item(), bounds=np.log([0.01, 100]), options={"xatol": 1e-8}
    )
    return od.MaxSoftmax.score(c.head(h), t=1 if z.argmax(1).equal(labels) else float(np.exp(best.x)))


def gen(c, h, gamma, top):
    p = c.head(h).softmax(1).sort(descending=True).values[:, : int(top)]
    return (p**gamma * (1 - p) ** gamma).sum(1)


def gradnorm(c, h):
    with torch.enable_grad():
        weight = c.head.weight.clone().requires_grad_()
        losses = [-(weight @ row + c.head.bias).log_softmax(0).sum() for row in h]
        return -torch.stack([torch.autograd.grad(loss, weight)[0].abs().sum() for loss in losses])


def openmax(c, h, alpha):
    z, trained = c.head(h), c.head(c.train)
    beyond = torch.ones_like(z)
    for label in c.labels.unique():
        right = trained[(c.labels == label) & (trained.argmax(1) == label)]
        if len(right) == 0:
            continue
        tail = (right - right.mean(0)).norm(dim=1).sort().values[-20:].numpy()
        moved = (z - right.mean(0)).norm(dim=1).numpy() - tail[0]
        if np.ptp(tail) < 1e-9:
            beyond[:, label] = torch.tensor(moved > 0)
            continue
        # The logarithm of a Weibull variable is a Gumbel one, which SciPy fits at any shape.
        gumbel = stats.gumbel_l.fit(1e4 * np.log1p((tail - tail[0]) / 1e4))
        beyond[:, label] = torch.tensor(stats.gumbel_l.cdf(1e4 * np.log1p(moved / 1e4), *gumbel))
    lost = z * beyond * (1 - z.argsort(1, descending=True).argsort(1) / alpha).clamp(min=0)
    return torch.cat([lost.sum(1, keepdim=True), z - lost], 1).softmax(1)[:, 0]


def vra(c, h, high, low):
    return -c.head(h.clamp(*np.percentile(c.validation, [low, high]))).logsumexp(1)


def fdbd(c, h, centred):
    mean = c.train.mean(0, keepdim=True) * centred
    return od.fDBD(None, linear(c.head.weight.float(), c.head.bias.float())).fit_features(mean).predict_features(h) * (
        c.head.out_features - 1
    )


def relation(c, h, power):
    r = (normalize(h) @ normalize(c.train).T).relu() * (c.head(h).softmax(1) @ c.head(c.train).softmax(1).T)
    return -(r**power * (r > 0.03)).sum(1)


def on_maps(detector, h):
    return detector.predict_feature_maps(h[:, :, None, None])


def in_fp32(make, c, h):
    head = linear(c.head.weight.float(), c.head.bias.float())
    return make(head).fit_features(c.train.float(), c.labels).predict_features(h.float())


def react(c, h, percentile):
    detector = od.ReAct(*c.maps, percentile=percentile / 100).fit_feature_maps(c.validation, c.validation_labels)
    return on_maps(detector, h)


def ash(variant):
    return lambda c, h, percentile: on_maps(od.ASH(*c.maps, variant, percentile / 100), h)


FROM_FEATURES = {
    "msp": lambda c, h: od.MaxSoftmax(None).predict_logits(c.head(h)),
    "mls": lambda c, h: od.MaxLogit(None).predict_logits(c.head(h)),
    "entropy": lambda c, h: od.Entropy(None).predict_logits(c.head(h)),
    "ebo": lambda c, h: od.EnergyBased(None).predict_logits(c.head(h)),
    "tempscale": tempscale,
    "gen": gen,
    "klm": lambda c, h: od.KLMatching(None).fit_logits(c.head(c.validation)).predict_logits(c.head(h)),
    "gradnorm": gradnorm,
    "openmax": openmax,
    "react": react,
    "vra": vra,
    "ash": ash("ash-b"),
    "ash-p": ash("ash-p"),
    "ash-s": ash("ash-s"),
    "scale": lambda c, h, percentile: on_maps(od.SCALE(*c.maps, percentile / 100), h),
    "dice": lambda c, h, percentile: in_fp32(lambda f: od.DICE(None, f.weight, f.bias, percentile / 100), c, h),
    "mds": mds,
    "rmds": lambda c, h: mds(c, h, relative=True),
    "mahalanobis++": lambda c, h: mds(c, h, unit=True),
    "rmds++": lambda c, h: mds(c, h, unit=True, relative=True),
    "vim": vim,
    "residual": residual,
    "she": lambda c, h: in_fp32(lambda head: od.SHE(None, head), c, h),
    "fdbd": fdbd,
    "nci": lambda c, h, alpha: in_fp32(lambda head: od.NCI(None, head, alpha), c, h),
    "knn": lambda c, h, k: in_fp32(lambda _: od.KNN(None, int(k)), c, h) ** 2,
    "nnguide": lambda c, h, k: in_fp32(lambda head: od.NNGuide(None, head, int(k)), c, h),
    "relation": relation,
}


def assert_close(name, rows, expected, tolerance=2e-3):
    """Relative to the differences between images."""
    ours = torch.tensor([float(row[name]) for row in rows], dtype=torch.float64)
    assert expected.std() > 0, name
    error = (ours - expected).norm() / (expected - expected.mean()).norm()
    assert error < tolerance, (name, error.item(), ours[:4], expected[:4])
