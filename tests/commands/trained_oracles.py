"""The loss and the score of each detector that trains, in plain PyTorch, from the papers' formulas.

`net` is a `Backbone`, `own` the detector's tensors, and `step` the inputs of one step.
"""

import io
import math

import torch
from kornia.filters import get_gaussian_kernel2d
from PIL import Image
from pytorch_ood import loss as od
from torch import cat
from torch.nn import functional as fn
from torch.nn.functional import cross_entropy, normalize


class Backbone:
    """A ResNet of three stages or a ViT of three blocks, from transformers."""

    def __init__(self, model, processor):
        self.model, self.is_vit = model, model.config.model_type == "vit"
        self.mean, self.std = (torch.tensor(x).view(3, 1, 1) for x in (processor.image_mean, processor.image_std))

    def __call__(self, x):
        return self.inside(x)[0]

    def inside(self, x):
        """The embedding, and each layer as a map and as a vector."""
        output = self.model.base_model(x, output_hidden_states=True)
        states = output.hidden_states
        if not self.is_vit:
            return output.pooler_output.flatten(1), states, [state.mean((2, 3)) for state in states]
        maps = [state[:, 1:].mT.unflatten(2, (4, 4)) for state in states]
        return output.last_hidden_state[:, 0], maps, [state[:, 0] for state in states]

    def colours(self, x):
        return x * self.std + self.mean


def linear(own, name, x):
    return fn.linear(x, own[f"{name}.weight"], own[f"{name}.bias"])


def norm(own, name, x):
    statistics = (None, None) if torch.is_grad_enabled() else (own[f"{name}.mean"], own[f"{name}.variance"])
    return fn.batch_norm(x, *statistics, own[f"{name}.weight"], own[f"{name}.bias"], torch.is_grad_enabled())


def conv(own, name, x, stride=1):
    if f"{name}.bias" in own:
        return fn.conv2d(x, own[f"{name}.weight"], own[f"{name}.bias"])
    return norm(own, f"{name}.norm", fn.conv2d(x, own[f"{name}.weight"], None, stride, 1)).relu()


def decode(own, name, maps):
    x = 0
    for level, inputs in reversed([*enumerate(maps)]):
        below = fn.interpolate(x, inputs.shape[2:], mode="bilinear") if torch.is_tensor(x) else 0
        x = conv(own, f"{name}.{level}.mixer", conv(own, f"{name}.{level}.reader", inputs) + below)
    return fn.pixel_shuffle(conv(own, f"{name}.painter", x), 32 // x.shape[2])


def msp(z):
    return -z.softmax(1).amax(1), z


class Finetune:
    def loss(self, net, own, step):
        return cross_entropy(linear(own, "head", net(step.x)), step.y)

    def score(self, net, own, x):
        """The scores, and the logits if it classifies."""
        return msp(linear(own, "head", net(x)))


class LogitNorm(Finetune):
    def loss(self, net, own, step):
        return od.LogitNorm(t=0.04)(linear(own, "head", net(step.x)), step.y)


class Exposure(Finetune):
    def loss(self, net, own, step):
        known, outliers = linear(own, "head", net(cat([step.x, step.second]))).chunk(2)
        return cross_entropy(known, step.y) + 0.5 * cross_entropy(outliers, torch.full_like(outliers, 1 / 3))


class ConfBranch:
    def loss(self, net, own, step):
        h = net(step.x)
        p, c = linear(own, "head", h).softmax(1), linear(own, "confidence", h).sigmoid()
        mixed = torch.where(step.drawn["is_hinted"][:, None] > 0, c * p + (1 - c) * fn.one_hot(step.y, 3), p)
        step.expected["training.price"] = own["training.price"] / (1.01 if -c.log().mean() < 0.3 else 0.99)
        return fn.nll_loss(mixed.log(), step.y) - 0.1 * c.log().mean()

    def score(self, net, own, x):
        return -linear(own, "confidence", net(x))[:, 0], linear(own, "head", net(x))


class GOdin:
    def cosines(self, own, h):
        return fn.cosine_similarity(h[:, None], own["directions"], dim=2)

    def loss(self, net, own, step):
        h = net(step.x)
        return cross_entropy(
            self.cosines(own, h) / norm(own, "divisor.norm", linear(own, "divisor", h)).sigmoid(), step.y
        )

    def score(self, net, own, x, epsilon):
        with torch.enable_grad():
            cosines = self.cosines(own, net(x.requires_grad_()))
            (gradient,) = torch.autograd.grad(cosines.amax(1).sum(), x)
        return -self.cosines(own, net(x + epsilon * gradient.sign() / net.std)).amax(1), cosines


class Duq:
    def kernels(self, own, h):
        seen = torch.einsum("bd,ced->bce", h, own["matrices"])
        return (-(seen - own["sums"] / own["counts"][:, None]).square().mean(2) / (2 * 0.1**2)).exp(), seen

    def loss(self, net, own, step):
        kernels, seen = self.kernels(own, net(step.x.requires_grad_()))
        truth = fn.one_hot(step.y, 3).float()
        (slope,) = torch.autograd.grad(kernels.sum(), step.x, create_graph=True)
        step.expected["counts"] = 0.999 * own["counts"] + 0.001 * truth.sum(0)
        step.expected["sums"] = 0.999 * own["sums"] + 0.001 * torch.einsum("bce,bc->ce", seen, truth)
        fit = (
            -torch.where(truth > 0, kernels, 1 - kernels).log().sum(1).mean()
        )  # PyTorch's own clamps a small kernel's gradient.
        return fit + 0.5 * (slope.flatten(1).norm(dim=1) - 1).square().mean()

    def score(self, net, own, x):
        kernels = self.kernels({name: tensor.double() for name, tensor in own.items()}, net(x).double())[0]
        return -kernels.amax(1).log(), kernels


class Mos:
    def by_group(self, own, h):
        z, others = linear(own, "head", h), linear(own, "others", h)
        members = [(own["groups"] == group).nonzero()[:, 0] for group in range(others.shape[1])]
        return [(classes, cat([others[:, [g]], z[:, classes]], 1)) for g, classes in enumerate(members)]

    def loss(self, net, own, step):
        def slots(classes):
            return torch.tensor([[*classes].index(y) + 1 if y in classes else 0 for y in step.y])

        return sum(cross_entropy(z, slots(classes)) for classes, z in self.by_group(own, net(step.x)))

    def score(self, net, own, x):
        members, logits = zip(*self.by_group(own, net(x)), strict=True)
        p = [z.double().softmax(1) for z in logits]
        others = torch.stack([q[:, 0] for q in p]).amin(0)
        return others.logit(), cat([q[:, 1:] for q in p], 1)[:, cat(members).argsort()]


class Arpl:
    def logits(self, own, h):
        return (h[:, None] - own["points.weight"]).square().mean(2) - h @ own["points.weight"].T

    def loss(self, net, own, step):
        h = net(step.x)
        away = (h - own["points.weight"][step.y]).square().mean(1)
        bound = fn.margin_ranking_loss(own["training.radius"].expand_as(away), away, torch.ones_like(away), margin=1)
        return cross_entropy(self.logits(own, h), step.y) + 0.1 * bound

    def score(self, net, own, x):
        return -self.logits(own, net(x)).amax(1), self.logits(own, net(x))


class Vos:
    def loss(self, net, own, step):
        h = net(step.x)
        queues = own["training.queue"].unflatten(0, (3, -1)).double()
        for label, queue in enumerate(queues):
            fresh = h.detach()[step.y == label]
            queue[: len(fresh)] = fresh
        means = queues.mean(1)
        covariance = (queues - means[:, None]).flatten(0, 1).T.cov(correction=0) + 1e-4 * torch.eye(h.shape[1])
        virtual = means + step.drawn["whitened"].double() @ torch.linalg.cholesky(covariance).T
        z = linear(own, "head", cat([h, virtual.float()]))
        energy = (own["training.gains"].relu() * z.double().exp()).sum(1, keepdim=True).log().float()
        is_real = (torch.arange(len(z)) < len(h)).float()
        logistic = fn.binary_cross_entropy_with_logits(linear(own, "training.judge", energy)[:, 0], is_real)
        return cross_entropy(z[: len(h)], step.y) + 0.1 * logistic

    def score(self, net, own, x):
        z = linear(own, "head", net(x))
        return -z.logsumexp(1), z


class Mcd:
    def loss(self, net, own, step):
        known, outliers = net(cat([step.x, step.second])).chunk(2)
        first, second = (
            torch.distributions.Categorical(logits=linear(own, name, outliers)).entropy() for name in ("head", "second")
        )
        return (
            sum(cross_entropy(linear(own, name, known), step.y) for name in ("head", "second"))
            + (1.2 - (first - second).mean()).relu()
        )

    def score(self, net, own, x):
        first, second = (linear(own, name, net(x)).softmax(1) for name in ("head", "second"))
        return (first - second).abs().sum(1), first + second


class Udg(Finetune):
    def loss(self, net, own, step):
        clusters, known = own["training.clusters"], len(step.all_labels)
        labels = cat([step.all_labels, torch.full((len(clusters) - known,), -1)])
        for cluster in clusters.unique():
            for label in range(3):
                if (step.all_labels[clusters[:known] == cluster] == label).sum() > 0.8 * (clusters == cluster).sum():
                    labels[known:][clusters[known:] == cluster] = label
        step.expected["training.labels"] = labels
        rows = cat([step.rows[0], step.rows[1] + known])
        h, labels = net(cat([step.x, step.second])), labels[rows]
        z, weights = linear(own, "head", h), clusters.bincount()[clusters[rows]] ** -0.5
        grouping = cross_entropy(linear(own, "training.grouping", h), clusters[rows], reduction="none")
        exposure = -z[labels < 0].log_softmax(1).mean()
        return (
            cross_entropy(z[labels >= 0], labels[labels >= 0])
            + 0.5 * exposure
            + 0.1 * (grouping @ weights) / weights.sum()
        )


class Csi:
    def loss(self, net, own, step):
        views = cat([step.x, step.second])
        h = net(cat([views.rot90(turn, (2, 3)) for turn in range(4)]))
        f = normalize(linear(own, "training.projection", linear(own, "training.hidden", h).relu()))
        kinds = [(int(y), turn) for turn in range(4) for y in step.y.repeat(2)]
        total = 0
        for i, kind in enumerate(kinds):
            others = [j for j in range(len(f)) if j != i]
            log_p = (f[others] @ f[i] / 0.07).log_softmax(0)
            total = total - log_p[[kinds[j] == kind for j in others]].mean()
        return total / len(f)

    def score(self, net, own, x):
        return msp(sum(linear(own, "head", net(x.rot90(turn, (2, 3)))).chunk(4, 1)[turn] for turn in range(4)) / 4)


class Mood:
    def exits(self, net, own, x):
        h, _, vectors = net.inside(x)
        return [
            linear(own, f"exit.{name}", v)
            for name, v in (("layer.1", vectors[1]), ("layer.2", vectors[2]), ("embedding", h))
        ]

    def loss(self, net, own, step):
        return sum(cross_entropy(z, step.y) for z in self.exits(net, own, step.x)) / 3

    def score(self, net, own, x):
        def size(image):
            picture = Image.fromarray((net.colours(image) * 255).round().byte().permute(1, 2, 0).numpy())
            picture.save(file := io.BytesIO(), "png", compress_level=9)
            return file.tell()

        taken = torch.tensor([min(math.ceil(3 * size(image) / own["most_bytes"]), 3) - 1 for image in x])
        z = torch.stack(self.exits(net, own, x))[taken, torch.arange(len(x))]
        return own["levels"][taken] - z.logsumexp(1), z


class SemTuned:
    def log_density(self, own, name, x):
        points = (x.double() - own[f"{name}/mean"]) @ own[f"{name}/axes"].T.double()
        distances = ((points[:, None] - own[f"{name}/means"]) @ own[f"{name}/whitening"].T).square().sum(2)
        return (own[f"{name}/log_weights"] - distances / 2).logsumexp(1)

    def describe(self, net, own, x):
        h, maps, _ = net.inside(x)
        return h, self.log_density(own, "style", cat([maps[0].mean((2, 3)), maps[0].var((2, 3))], 1))

    def loss(self, net, own, step):
        share = float(step.drawn["share"])
        h, style = self.describe(net, own, cat([step.x, share * step.x + (1 - share) * step.x.roll(1, 0)]))
        (clean, mixed), (of_clean, of_mixed) = linear(own, "head", h).chunk(2), style.exp().chunk(2)
        soft = share * fn.one_hot(step.y, 3) + (1 - share) * fn.one_hot(step.y.roll(1), 3)
        return (
            (cross_entropy(clean, step.y) + cross_entropy(mixed, soft)) / 2
            + 0.1 * (1 - of_clean.mean())
            + 0.1 * of_mixed.mean()
        )

    def score(self, net, own, x, style_weight):
        h, style = self.describe(net, own, x)
        return style_weight * style - self.log_density(own, "features", normalize(h)), linear(own, "head", h)


class Crosr:
    def encode(self, net, own, x):
        h, maps, _ = net.inside(x)
        return linear(own, "head", h), [conv(own, f"code.{i}", stage.relu()) for i, stage in enumerate(maps[1:])]

    def loss(self, net, own, step):
        z, codes = self.encode(net, own, step.x)
        return cross_entropy(z, step.y) + fn.mse_loss(decode(own, "training.decoder", codes), step.x)

    def score(self, net, own, x):
        z, codes = self.encode(net, own, x)
        distances = torch.cdist(cat([z, *(code.amax((2, 3)) for code in codes)], 1).double(), own["centres"])
        least, shape, log_scale = own["weibulls"].T
        beyond = 1 - (-(((distances - least + 10000) / log_scale.exp()) ** shape)).exp()
        revised = z * (1 - beyond * (3 - z.argsort(1, descending=True).argsort(1)) / 3)
        return -cat([revised, (z - revised).sum(1, keepdim=True)], 1).softmax(1)[:, :3].amax(1), z


class OpenGan:
    def run(self, own, name, x, leak):
        for i in range(4):
            x = linear(own, f"{name}.{i}", x)
            x = fn.leaky_relu(norm(own, f"{name}.{i}.norm", x) if f"{name}.{i}.norm.bias" in own else x, leak)
        return linear(own, f"{name}.4", x)

    def realism(self, own, h, stage=10):
        return self.run(own, f"critic.{stage:g}", normalize(h) * h.shape[1] ** 0.5, 0.2)[:, 0]

    def loss(self, net, own, step):
        fake = self.run(own, "training.generator", step.drawn["noise"], 0)
        real = net(step.all_pixels[step.rows[0]]).detach()
        of_real, of_fake = self.realism(own, cat([real, fake])).sigmoid().chunk(2)
        step.players = {"critic": -of_real.log().mean() - (1 - of_fake).log().mean(), "training": -of_fake.log().mean()}
        return sum(step.players.values())

    def score(self, net, own, x, stage):
        return -self.realism(own, net(x), stage), None


class DeepSvdd:
    def loss(self, net, own, step):
        return self.score(net, own, step.x)[0].mean()

    def score(self, net, own, x):
        return (fn.linear(net(x), own["projection.weight"]) - own["centre"]).square().sum(1), None


class Kdad(DeepSvdd):
    def score(self, net, own, x):
        y, total = conv(own, "student.stem.1", conv(own, "student.stem.0", x, 2), 2), 0
        for level, taught in enumerate(net.inside(x)[1][1:]):
            y = conv(own, f"student.{level}.first", fn.adaptive_avg_pool2d(y, taught.shape[2:]))
            y = conv(own, f"student.{level}.second", y)
            copy, target = conv(own, f"student.{level}.copy", y).flatten(1), taught.detach().flatten(1)
            total = total + 1 - fn.cosine_similarity(copy, target) + 0.01 * (copy - target).square().mean(1)
        return total, None


class CutPaste:
    def loss(self, net, own, step):
        h = net(cat([step.x, step.drawn["patched"], step.drawn["scarred"]]))
        logits = linear(own, "training.head", linear(own, "training.hidden", h).relu()).chunk(3)
        return sum(cross_entropy(z, torch.full((len(z),), kind)) for kind, z in enumerate(logits)) / 3

    def score(self, net, own, x):
        return ((normalize(net(x)) - own["mean"]) @ own["whitening"].T).norm(dim=1), None


class Draem:
    def inspect(self, net, own, x):
        maps = net.inside(x)[1][1:]
        restored = decode(own, "restorer", maps)
        pairs = [cat(pair, 1) for pair in zip(maps, net.inside(restored)[1][1:], strict=True)]
        return restored, decode(own, "finder", pairs).sigmoid()

    def loss(self, net, own, step):
        restored, chances = self.inspect(net, own, step.drawn["stained"])
        a, b = net.colours(restored), net.colours(step.x)

        def mean(x):
            return fn.conv2d(x, get_gaussian_kernel2d(11, (1.5, 1.5)).expand(3, 1, 11, 11), padding=5, groups=3)

        luminance = (2 * mean(a) * mean(b) + 0.01**2) / (mean(a) ** 2 + mean(b) ** 2 + 0.01**2)
        variances = mean(a * a) - mean(a) ** 2 + mean(b * b) - mean(b) ** 2
        structure = (2 * (mean(a * b) - mean(a) * mean(b)) + 0.03**2) / (variances + 0.03**2)
        p = torch.where(step.drawn["masks"] > 0, chances, 1 - chances)
        return fn.mse_loss(a, b) + 1 - (luminance * structure).mean() - ((1 - p) ** 2 * p.log()).mean()

    def score(self, net, own, x):
        return fn.avg_pool2d(self.inspect(net, own, x)[1], 3, 1, 1).amax((1, 2, 3)), None


FOR_OOD = {
    "finetune": Finetune(),
    "logitnorm": LogitNorm(),
    "confbranch": ConfBranch(),
    "g-odin": GOdin(),
    "duq": Duq(),
    "mos": Mos(),
    "vos": Vos(),
    "csi": Csi(),
    "mood": Mood(),
    "sem-tuned": SemTuned(),
    "oe": Exposure(),
    "mcd": Mcd(),
    "udg": Udg(),
    "arpl": Arpl(),
    "crosr": Crosr(),
    "opengan": OpenGan(),
}
FOR_ANOMALY = {"deepsvdd": DeepSvdd(), "kdad": Kdad(), "cutpaste": CutPaste(), "draem": Draem()}
TRAINED = FOR_OOD | FOR_ANOMALY
