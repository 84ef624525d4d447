"""HCMoCo in plain PyTorch and timm, formula by formula. Its tensors have the names that ours have."""

from collections.abc import Sequence
from itertools import permutations

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate, normalize

TEMPERATURE, WIDTH, JOINTS, NEGATIVES, CELLS = 0.07, 128, 16, 16384, 400
PARENTS = (1, 2, 6, 6, 3, 4, None, 6, 7, 8, 11, 12, 8, 8, 13, 14)
IMAGES = ("rgb", "depth")
MODALITIES = (*IMAGES, "keypoints")


class GraphConv(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, is_last: bool) -> None:
        super().__init__()
        self.edges = torch.eye(JOINTS, dtype=torch.bool)
        for joint, parent in enumerate(PARENTS):
            if parent is not None:
                self.edges[joint, parent] = self.edges[parent, joint] = True
        self.weight = nn.Parameter(torch.randn(2 * WIDTH, inputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(WIDTH))
        self.scores = nn.Parameter(torch.ones(int(self.edges.sum())))
        self.norm = None if is_last else nn.BatchNorm1d(WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        scores = torch.full((JOINTS, JOINTS), -torch.inf)
        scores[self.edges] = self.scores
        shares, own = scores.softmax(1), torch.eye(JOINTS)
        y = (
            (shares * own) @ (x @ self.weight[:WIDTH].T)
            + (shares * (1 - own)) @ (x @ self.weight[WIDTH:].T)
            + self.bias
        )
        return y if self.norm is None else torch.relu(self.norm(y.mT).mT)


class GraphEncoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = [GraphConv(WIDTH if i else 2, is_last=i == 9) for i in range(10)]
        for i, layer in enumerate(self.layers):
            self.add_module(str(i), layer)
        self.add_module("global", nn.Linear(WIDTH, WIDTH))

    def forward(self, keypoints: Tensor) -> tuple[Tensor, Tensor]:
        points = (keypoints[:, :, :2] - keypoints[:, 6:7, :2]).flip(2) * keypoints[:, :, 2:]
        x = self.layers[0](points / points.abs().amax((1, 2), keepdim=True).clamp_min(1e-6))
        for i in (1, 3, 5, 7):
            x = x + self.layers[i + 1](self.layers[i](x))
        x = self.layers[9](x)
        return normalize(self.get_submodule("global")(x.mean(1))), x


class ImageEncoder(nn.Module):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__()
        self.is_hrnet = name.startswith("hrnet")
        self.backbone = timm.create_model(name, num_classes=0, **({"head": ""} if self.is_hrnet else {}))
        with torch.no_grad():
            channels = sum(x.shape[1] for x in self.eval().branches(torch.zeros(1, 3, 32, 32)))
        self.add_module("global", nn.Linear(channels, WIDTH))
        self.dense = nn.Linear(channels, WIDTH)

    def branches(self, x: Tensor) -> Sequence[Tensor]:
        maps: Sequence[Tensor] = (
            self.backbone.forward_features(x)
            if self.is_hrnet
            else self.backbone.forward_intermediates(x, indices=4, intermediates_only=True)
        )
        return maps

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The embedding, and the dense map as [batch, height, width, WIDTH]."""
        maps = self.branches(x)
        embedding = self.get_submodule("global")(torch.cat([branch.mean((2, 3)) for branch in maps], 1))
        joined = torch.cat(
            [maps[0], *(interpolate(branch, maps[0].shape[2:], mode="bilinear") for branch in maps[1:])], 1
        )
        return normalize(embedding), self.dense(joined.permute(0, 2, 3, 1))


class Parser(nn.Module):  # type: ignore[misc]
    def __init__(self, parts: int) -> None:
        super().__init__()
        self.hidden = nn.Conv2d(WIDTH, WIDTH, 1, bias=False)
        self.norm = nn.BatchNorm2d(WIDTH)
        self.classifier = nn.Conv2d(WIDTH, parts, 1)

    def forward(self, unit_map: Tensor) -> Tensor:
        logits = self.classifier(self.norm(self.hidden(unit_map.permute(0, 3, 1, 2))).relu())
        return interpolate(logits, scale_factor=4, mode="bilinear")


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, encoder: str, parts: int) -> None:
        super().__init__()
        self.rgb, self.depth = ImageEncoder(encoder), ImageEncoder(encoder)
        self.graph, self.parser = GraphEncoder(), Parser(parts)


def depth_input(millimetres: Tensor) -> Tensor:
    metres, valid = millimetres / 1000, millimetres > 0
    return torch.where(valid, metres - metres[valid].mean(), 0).expand(3, -1, -1)


def sample_loss(embeddings: Tensor, entries: Tensor) -> Tensor:
    """`entries` are the positive and then the negatives of each embedding."""
    logits = (entries @ embeddings[:, :, None])[:, :, 0] / TEMPERATURE
    return cross_entropy(logits, torch.zeros(len(logits), dtype=torch.long))


def dense_loss(first: Tensor, second: Tensor, cells: Tensor) -> Tensor:
    side = first.shape[2]
    rows, columns = cells // side, cells % side
    r, d = (normalize(x[torch.arange(len(x))[:, None], rows, columns], dim=2) for x in (first, second))
    places = torch.stack([rows, columns], 2).float()
    targets = (-torch.cdist(places, places)).softmax(2)
    logits = r @ d.mT / TEMPERATURE
    return -(targets * (logits.log_softmax(2) + logits.mT.log_softmax(2))).sum(2).mean()


def at_joints(dense: Tensor, keypoints: Tensor) -> Tensor:
    cells = (keypoints[:, :, :2] // 4).long().clamp(0, dense.shape[1] - 1)
    return normalize(dense[torch.arange(len(dense))[:, None], cells[:, :, 1], cells[:, :, 0]], dim=2)


def joint_loss(features: Tensor, graph: Tensor, is_visible: Tensor) -> Tensor:
    logits = features @ normalize(graph, dim=2).mT / TEMPERATURE
    return cross_entropy(logits[is_visible], torch.arange(JOINTS).expand_as(is_visible)[is_visible])


def cross_loss(features: Tensor, joints: Tensor) -> Tensor:
    log_p = (features @ features.T / TEMPERATURE).log_softmax(1)
    is_positive = (joints[:, None] == joints) & ~torch.eye(len(joints), dtype=torch.bool)
    return -((log_p * is_positive).sum(1) / is_positive.sum(1).clamp_min(1))[is_positive.any(1)].mean()


def pretraining_loss(network: Network, batch: dict[str, Tensor], rows: Tensor, banks: dict[str, Tensor]) -> Tensor:
    """Of the second stage, where every frame has every modality. It updates the banks."""
    embeddings, maps = {}, {}
    for name in IMAGES:
        embeddings[name], maps[name] = network.get_submodule(name)(batch[name])
    embeddings["keypoints"], graph = network.graph(batch["keypoints"])
    drawn = torch.cat([rows[:, None], torch.randint(len(banks["rgb"]), (len(rows), NEGATIVES))], 1)
    entries = {name: bank[drawn] for name, bank in banks.items()}
    terms = [sample_loss(embeddings[a], entries[b]) for a, b in permutations(MODALITIES, 2)]
    for name, bank in banks.items():
        bank[rows] = normalize(bank[rows] + embeddings[name].detach())

    has_depth = batch["depth"][:, 0, ::4, ::4].flatten(1) != 0
    terms.append(dense_loss(maps["rgb"], maps["depth"], torch.multinomial(has_depth.float(), CELLS, replacement=True)))
    is_visible = batch["keypoints"][:, :, 2] > 0
    features = [at_joints(maps[name], batch["keypoints"]) for name in IMAGES]
    terms += [joint_loss(own, graph, is_visible) for own in features]
    terms.append(cross_loss(torch.cat([own[is_visible] for own in features]), is_visible.nonzero()[:, 1].repeat(2)))
    return torch.stack(terms).sum()
