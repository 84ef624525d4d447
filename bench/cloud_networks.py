"""PointNet, DGCNN and RPC in plain PyTorch, as their papers state them and under their authors' keys.

The tests take them as oracles, and the benchmarks as peers. Each maps [batch, 3, points] to its logits, and leaves its
layers in `layers` and any term that it adds to the loss in `penalty`.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, leaky_relu, relu

Module: Any = nn.Module


def squared_distances(x: Tensor) -> Tensor:
    lengths = x.square().sum(1, keepdim=True)
    return lengths + lengths.mT - 2 * x.mT @ x


def pick(x: Tensor, places: Tensor) -> Tensor:
    """[batch, width, points] at [batch, ...] as [batch, width, ...]."""
    rows = places + x.shape[2] * torch.arange(len(x), device=x.device).view(-1, *[1] * (places.ndim - 1))
    return x.mT.reshape(-1, x.shape[1])[rows].movedim(-1, 1)


def neighbours(x: Tensor, k: int) -> Tensor:
    return pick(x, squared_distances(x.detach()).topk(k, largest=False).indices)


class Net(Module):  # type: ignore[misc]
    def __init__(self, **parts: Any) -> None:
        super().__init__()
        self.add(**parts)
        self.penalty: Tensor | float = 0.0
        self.layers: list[Tensor] = []

    def add(self, **parts: Any) -> None:
        for name, part in parts.items():
            self.add_module(name, part)

    def layer(self, x: Tensor) -> Tensor:
        self.layers.append(x)
        return x


def point_layers(*widths: int) -> dict[str, Any]:
    steps = list(enumerate(pairwise(widths), 1))
    return {
        **{f"conv{i}": nn.Conv1d(*sizes, 1) for i, sizes in steps},
        **{f"bn{i}": nn.BatchNorm1d(sizes[1]) for i, sizes in steps},
    }


class Transform(Net):
    def __init__(self, k: int) -> None:
        super().__init__(**point_layers(k, 64, 128, 1024), bn4=nn.BatchNorm1d(512), bn5=nn.BatchNorm1d(256))
        self.add(fc1=nn.Linear(1024, 512), fc2=nn.Linear(512, 256), fc3=nn.Linear(256, k * k))

    def forward(self, x: Tensor) -> Tensor:
        k = x.shape[1]
        x = relu(self.bn3(self.conv3(relu(self.bn2(self.conv2(relu(self.bn1(self.conv1(x)))))))))
        x = relu(self.bn5(self.fc2(relu(self.bn4(self.fc1(x.max(2).values))))))
        return self.fc3(x).view(-1, k, k) + torch.eye(k, device=x.device)


class PointNet(Net):
    def __init__(self, classes: int, dropped: float = 0.3) -> None:
        super().__init__(feat=Net(stn=Transform(3), fstn=Transform(64), **point_layers(3, 64, 128, 1024)))
        self.add(fc1=nn.Linear(1024, 512), fc2=nn.Linear(512, 256), fc3=nn.Linear(256, classes))
        self.add(bn1=nn.BatchNorm1d(512), bn2=nn.BatchNorm1d(256))
        self.dropped = dropped

    def forward(self, x: Tensor) -> Tensor:
        self.layers, own = [], self.feat
        x = self.layer(relu(own.bn1(own.conv1((x.mT @ own.stn(x)).mT))))
        matrix = own.fstn(x)
        self.penalty = 0.001 * torch.linalg.matrix_norm(matrix @ matrix.mT - torch.eye(64, device=x.device)).mean()
        x = self.layer(relu(own.bn2(own.conv2((x.mT @ matrix).mT))))
        x = self.layer(own.bn3(own.conv3(x)).max(2).values)
        x = self.layer(relu(self.bn1(self.fc1(x))))
        return self.fc3(self.layer(relu(self.bn2(dropout(self.fc2(x), self.dropped, self.training)))))


class Classifier(Net):
    def __init__(self, width: int, classes: int, k: int, dropped: float) -> None:
        super().__init__(linear1=nn.Linear(width, 512, bias=False), linear2=nn.Linear(512, 256))
        self.add(bn6=nn.BatchNorm1d(512), bn7=nn.BatchNorm1d(256), linear3=nn.Linear(256, classes))
        self.k, self.dropped = k, dropped

    def head(self, x: Tensor) -> Tensor:
        for linear, norm in ((self.linear1, self.bn6), (self.linear2, self.bn7)):
            x = dropout(leaky_relu(norm(linear(self.layer(x))), 0.2), self.dropped, self.training)
        return self.linear3(self.layer(x))


class Dgcnn(Classifier):
    def __init__(self, classes: int, k: int = 20, dropped: float = 0.5) -> None:
        super().__init__(2048, classes, k, dropped)
        for i, (inputs, outputs) in enumerate([(6, 64), (128, 64), (128, 128), (256, 256), (512, 1024)], 1):
            conv, norm = (nn.Conv2d, nn.BatchNorm2d(outputs)) if i < 5 else (nn.Conv1d, nn.BatchNorm1d(outputs))
            block = nn.Sequential(conv(inputs, outputs, 1, bias=False), norm, nn.LeakyReLU(0.2, inplace=True))
            self.add(**{f"bn{i}": norm, f"conv{i}": block})

    def forward(self, x: Tensor) -> Tensor:
        self.layers = []
        for block in (self.conv1, self.conv2, self.conv3, self.conv4):
            near, own = neighbours(x, self.k), x[..., None]
            x = self.layer(block(torch.cat([near - own, own.expand_as(near)], 1)).max(3).values)
        x = self.conv5(torch.cat(self.layers, 1))
        return self.head(torch.cat([x.max(2).values, x.mean(2)], 1))


class GroupAttention(Net):
    def __init__(self) -> None:
        super().__init__(**{name: nn.Conv1d(128, 64, 1) for name in ("theta", "phi", "g")})
        self.add(W=nn.Sequential(nn.Conv1d(64, 128, 1), nn.BatchNorm1d(128)))

    def forward(self, x: Tensor, group: Tensor) -> Tensor:
        return x + self.W(((self.theta(x).mT @ self.phi(group) / 256) @ self.g(group).mT).mT)


class OffsetAttention(Net):
    def __init__(self) -> None:
        shared = nn.Conv1d(256, 64, 1, bias=False)
        super().__init__(q_conv=shared, k_conv=shared, v_conv=nn.Conv1d(256, 256, 1))
        self.add(trans_conv=nn.Conv1d(256, 256, 1), after_norm=nn.BatchNorm1d(256))

    def forward(self, x: Tensor) -> Tensor:
        weights = (self.q_conv(x).mT @ self.k_conv(x)).softmax(2)
        weights = weights / (1e-9 + weights.sum(1, keepdim=True))
        return x + relu(self.after_norm(self.trans_conv(x - self.v_conv(x) @ weights)))


class Rpc(Classifier):
    def __init__(self, classes: int, k: int = 30, dropped: float = 0.5) -> None:
        super().__init__(1024, classes, k, dropped)
        self.add(bn1=nn.BatchNorm2d(64), bn11=nn.BatchNorm2d(128), bn12=nn.BatchNorm1d(256))
        self.add(conv1=nn.Sequential(nn.Conv2d(6, 64, 1), self.bn1))
        self.add(conv11=nn.Sequential(nn.Conv2d(64, 128, 1), self.bn11))
        self.add(SGCAM_1s=GroupAttention(), SGCAM_1g=GroupAttention())
        self.add(pt_last=Net(**{f"sa{i}": OffsetAttention() for i in (1, 2, 3, 4)}))
        for i in (1, 2):
            self.pt_last.add(**{f"conv{i}": nn.Conv1d(256, 256, 1, bias=False), f"bn{i}": nn.BatchNorm1d(256)})
        self.add(conv_fuse=nn.Sequential(nn.Conv1d(1280, 1024, 1, bias=False), nn.BatchNorm1d(1024)))

    @staticmethod
    def sharpness(f: Tensor) -> Tensor:
        squares = squared_distances(f).clamp_min(0)
        squares.diagonal(dim1=1, dim2=2).zero_()
        weights = (-squares / 4).exp() * (squares < 0.2**2)
        others = squares.topk(64, largest=False).indices[..., 1:]
        shares = (weights / weights.sum(2, keepdim=True)).gather(2, others)
        return (f - (pick(f, others) * shares[:, None]).sum(3)).square().sum(1)

    def forward(self, x: Tensor) -> Tensor:
        self.layers, own = [], self.pt_last
        near = neighbours(x, self.k)
        f = self.layer(relu(self.conv11(relu(self.conv1(torch.cat([near - x[..., None], near], 1))))).max(3).values)
        scores = self.sharpness(f.detach())
        sharp, gentle = (pick(f, scores.topk(256, largest=side).indices) for side in (True, False))
        grouped = self.layer(torch.cat([self.SGCAM_1s(f, sharp), self.SGCAM_1g(f, gentle)], 1))
        x = relu(own.bn2(own.conv2(relu(own.bn1(own.conv1(grouped))))))
        for block in (own.sa1, own.sa2, own.sa3, own.sa4):
            x = self.layer(block(x))
        return self.head(leaky_relu(self.conv_fuse(torch.cat([*self.layers[-4:], grouped], 1)), 0.2).max(2).values)


NETWORKS: dict[str, Any] = {"pointnet": PointNet, "dgcnn": Dgcnn, "rpc": Rpc}


def smoothed_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """0.8 on the label, and the rest shared among the other classes."""
    classes = logits.shape[1]
    return cross_entropy(logits, labels, label_smoothing=0.2 * classes / (classes - 1))
