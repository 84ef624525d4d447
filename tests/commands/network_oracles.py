"""The detectors that look inside the network or run it again, on a classifier of transformers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from ood_oracles import distances, ridge_of
from oracles import pooled
from pytorch_ood import detector as od
from pytorch_ood.detector.rankfeat import _remove_rank1
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


@dataclass
class Network:
    """With the pixels of each part."""

    model: Any
    head: Any
    deviation: list
    train: torch.Tensor
    labels: torch.Tensor
    validation: torch.Tensor
    outliers: torch.Tensor

    def embed(self, x):
        last = self.model.base_model(x).last_hidden_state
        return pooled(last, "auto")

    def logits(self, x):
        return self.head(self.embed(x).double())

    def states(self, x):
        return self.model.base_model(x, output_hidden_states=True).hidden_states


def as_map(state):
    """[images, channels, positions, 1], without the class token."""
    return state.flatten(2)[..., None] if state.ndim == 4 else state[:, 1:].mT[..., None]


def gradient(goal, x):
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        return torch.autograd.grad(goal(x).sum(), x)[0]


def sign(slope):
    return (slope >= 0) * 2.0 - 1


def odin(n, x, temperature, epsilon):
    return od.ODIN(n.logits, eps=epsilon, temperature=temperature, norm_std=n.deviation).predict(x)


def rankfeat(n, x):
    def without_rank_one(_module, _inputs, state):
        return _remove_rank1(state.contiguous()) if state.ndim == 4 else _remove_rank1(state[..., None])[..., 0]

    base = n.model.base_model
    runs = []
    for layer in (base.layers if hasattr(base, "layers") else base.encoder.stages)[-2:]:
        with layer.register_forward_hook(without_rank_one):
            runs.append(n.logits(x))
    return -(sum(runs) / 2).logsumexp(1)


def instability(n, x):
    slope = gradient(lambda x: n.logits(x).amax(1), x).flatten(1)
    is_least = slope.abs().argsort(1).argsort(1) < slope.shape[1] // 20
    h, moved = n.embed(x), n.embed(x + (0.5 * sign(slope) * is_least).view(x.shape))
    ranks = h.argsort(1, descending=True).argsort(1)
    width = h.shape[1]
    return (moved.relu() * (ranks < max(width // 20, 1)) + 10 * (h - moved).abs() * (ranks < max(width // 100, 1))).sum(
        1
    )


def adascale(n, x, low, high, scales_logits=False):
    share_below = (instability(n, n.validation) <= instability(n, x)[:, None]).double().mean(1)
    scores = []
    for h, percentile in zip(n.embed(x).double(), low + (1 - share_below) * (high - low), strict=True):
        kept = max(len(h) - round(len(h) * percentile.item() / 100), 1)
        ratio = h.relu().sum() / h.relu().topk(kept).values.sum()
        scores.append(-(ratio**2 * n.head(h) if scales_logits else n.head(h * ratio.exp())).logsumexp(0))
    return torch.stack(scores)


def mdsens(n, x):
    trained = [pooled(state, "auto").double() for state in n.states(n.train)]
    step = 0.0014 / torch.tensor(n.deviation)[:, None, None]

    def columns(x):
        def distance(x, layer):
            h = pooled(n.states(x)[layer], "auto").double()
            return distances(h, trained[layer], n.labels, ridge_of(trained[layer])).amin(1)

        moved = [x + step * sign(gradient(lambda x, i=i: -distance(x, i), x)) for i in range(len(trained))]
        return torch.stack([distance(x, i) for i, x in enumerate(moved)], 1)

    regression = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=1000))
    regression.fit(columns(torch.cat([n.validation, n.outliers])), [0] * len(n.validation) + [1] * len(n.outliers))
    return torch.tensor(regression.decision_function(columns(x)))


def gram(n, x):
    def sums(x):
        maps = [as_map(state).double() for state in n.states(x)]
        return [torch.cat([od.Gram._gram_vector(state, power) for power in range(1, 6)], 1) for state in maps]

    trained = sums(n.train)

    def deviations(x):
        own = n.labels[None] == n.logits(x).argmax(1)[:, None]
        ranges = [[torch.stack([end(g[rows], 0) for rows in own]) for end in (torch.amin, torch.amax)] for g in trained]
        return torch.stack([od.Gram._deviation(g, *ends) for g, ends in zip(sums(x), ranges, strict=True)], 1)

    usual = deviations(n.validation).mean(0)
    return (deviations(x) / usual.where(usual > 0, 1)).sum(1) / n.logits(x).softmax(1).amax(1)


def style(n, x):
    first = as_map(n.states(x)[0])[..., 0]
    return torch.cat([first.mean(2), first.var(2)], 1).double()


def log_density(x, train, state, prefix):
    """By scikit-learn, from our mixture, after checking that the axes are principal and that EM has come to rest."""
    mean, axes, log_weights, means, whitening = (
        state[f"state/{prefix}/{name}"].double() for name in ("mean", "axes", "log_weights", "means", "whitening")
    )
    points = ((train - mean) @ axes.T).numpy()
    best = torch.linalg.svdvals(train - train.mean(0))[: len(axes)].square().sum().item()
    assert np.square(points).sum() > 0.99 * best
    mixture = GaussianMixture(len(means), covariance_type="tied")
    mixture.weights_, mixture.means_ = log_weights.exp().numpy(), means.numpy()
    mixture.precisions_cholesky_ = whitening.T.numpy()
    onward = GaussianMixture(
        len(means),
        covariance_type="tied",
        reg_covar=1e-6 * np.square(points).mean(),
        weights_init=mixture.weights_ / mixture.weights_.sum(),
        means_init=mixture.means_,
        precisions_init=(whitening.T @ whitening).numpy(),
    )
    assert onward.fit(points).score(points) < mixture.score(points) + 0.01
    normaliser = whitening.diagonal().log().sum() - len(axes) / 2 * np.log(2 * np.pi)
    return torch.tensor(mixture.score_samples(((x - mean) @ axes.T).numpy())) - normaliser


def sem(n, x, state, style_weight=None):
    look = log_density(style(n, x), style(n, n.train), state, "style")
    if style_weight is None:
        return -look
    return style_weight * look - log_density(n.embed(x).double(), n.embed(n.train).double(), state, "features")


FROM_IMAGES = {
    "odin": odin,
    "rankfeat": rankfeat,
    "adascale": adascale,
    "adascale-l": lambda n, x, low, high: adascale(n, x, low, high, scales_logits=True),
    "mdsens": mdsens,
    "gram": gram,
}
