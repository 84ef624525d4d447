"""The corruptions of ModelNet-C, and WOLFMix, in NumPy: oracles for the tests, and peers for the benchmarks."""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Random = np.random.Generator


def normalised(cloud: Array) -> Array:
    cloud = cloud - cloud.mean(0)
    return np.asarray(cloud / np.sqrt(np.einsum("ij,ij->i", cloud, cloud).max()))


def squares_from(cloud: Array, centre: Array) -> Array:
    offsets = cloud - centre
    return np.asarray(np.einsum("ij,ij->i", offsets, offsets))


def rotation(angles: Array) -> Array:
    (cx, cy, cz), (sx, sy, sz) = np.cos(angles), np.sin(angles)
    about_x = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_z = np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
    return np.asarray(about_z @ about_y @ about_x, np.float32)


def cluster_sizes(total: int, random: Random) -> Array:
    count = random.integers(1, 8)
    return random.multinomial(total, np.full(count, 1 / count))


def scale(cloud: Array, level: int, random: Random) -> Array:
    most = (1.6, 1.7, 1.8, 1.9, 2.0)[level]
    return normalised(cloud * random.uniform(1 / most, most, 3).astype(np.float32))


def jitter(cloud: Array, level: int, random: Random) -> Array:
    return cloud + (0.01, 0.02, 0.03, 0.04, 0.05)[level] * random.standard_normal(cloud.shape, np.float32)


def rotate(cloud: Array, level: int, random: Random) -> Array:
    return np.asarray(cloud @ rotation(np.radians((6, 12, 18, 24, 30)[level]) * random.uniform(-1, 1, 3)))


def dropout_global(cloud: Array, level: int, random: Random) -> Array:
    return cloud[random.permutation(len(cloud))[: int(len(cloud) * (1 - (0.25, 0.375, 0.5, 0.625, 0.75)[level]))]]


def dropout_local(cloud: Array, level: int, random: Random) -> Array:
    for size in cluster_sizes(100 * (level + 1), random):
        cloud = cloud[squares_from(cloud, cloud[random.integers(len(cloud))]).argpartition(size)[size:]]
    return cloud


def add_global(cloud: Array, level: int, random: Random) -> Array:
    count = 10 * (level + 1)
    height, turn = random.uniform(-1, 1, count), random.uniform(0, 2 * np.pi, count)
    ring = np.sqrt(1 - height**2)
    added = np.stack([ring * np.cos(turn), ring * np.sin(turn), height], 1) * np.cbrt(random.random((count, 1)))
    return np.concatenate([cloud, added], dtype=np.float32)


def add_local(cloud: Array, level: int, random: Random) -> Array:
    sizes = cluster_sizes(100 * (level + 1), random)
    centres = cloud[random.choice(len(cloud), len(sizes), replace=False)].repeat(sizes, 0)
    added = centres + random.uniform(0.075, 0.125, (len(sizes), 1)).repeat(sizes, 0) * random.normal(size=centres.shape)
    return np.concatenate([cloud, added / np.maximum((added**2).sum(1, keepdims=True), 1)], dtype=np.float32)


CORRUPTIONS: dict[str, Callable[[Array, int, Random], Array]] = {
    change.__name__: change for change in (scale, jitter, rotate, dropout_global, dropout_local, add_global, add_local)
}


def some_axes(random: Random, *shape: int) -> Array:
    return np.asarray((random.integers(1, 8, (*shape, 1)) >> np.arange(3)) & 1, np.float32)


def point_wolf(cloud: Array, random: Random) -> Array:
    chosen, squares = [cloud[random.integers(len(cloud))]], np.full(len(cloud), np.inf, np.float32)
    for _ in range(3):
        squares = np.minimum(squares, squares_from(cloud, chosen[-1]))
        chosen.append(cloud[squares.argmax()])
    anchors, coins, axes = np.array(chosen)[:, None], random.integers(0, 2, (3, 4, 1)), some_axes(random, 4)
    turns = np.stack([rotation(angles) for angles in np.radians(random.uniform(-10, 10, (4, 3))) * coins[0]])
    scales = np.where(axes * coins[1], random.uniform(1, 3, (4, 3)), 1).astype(np.float32)[:, None]
    shifts = (random.uniform(-0.25, 0.25, (4, 3)) * axes * coins[2]).astype(np.float32)[:, None]
    offsets = cloud - anchors
    warped = offsets @ (turns * scales) + (shifts + anchors)
    weights = np.exp(-(offsets**2 @ some_axes(random)) / (2 * 0.5**2))
    return normalised(np.einsum("an,anc->nc", weights / weights.sum(0), warped)) * 0.999999


def rs_mix(clouds: Array, random: Random) -> tuple[Array, Array]:
    """The clouds, and the share of each that came from another."""
    mixed, shares, count = clouds.copy(), np.zeros(len(clouds)), clouds.shape[1]
    if random.random() < 0.5:
        return mixed, shares
    radius = random.beta(1, 1)
    for row, donor in enumerate(clouds[random.permutation(len(clouds))]):
        here, there = clouds[row, random.integers(count)], donor[random.integers(count)]
        lost = np.flatnonzero(squares_from(clouds[row], here) <= radius**2)[: count // 2]
        given = np.flatnonzero(squares_from(donor, there) <= radius**2)[: count // 2]
        taken = np.concatenate([random.permutation(given), random.choice(given, max(len(lost) - len(given), 0))])
        mixed[row, lost], shares[row] = donor[taken[: len(lost)]] + (here - there), len(lost) / count
    return mixed, shares


def wolfmix(clouds: Array, random: Random) -> tuple[Array, Array]:
    warped = np.stack([point_wolf(cloud[random.permutation(len(cloud))], random) for cloud in clouds])
    scales, shifts = random.uniform(2 / 3, 1.5, (len(clouds), 1, 1)), random.uniform(-0.2, 0.2, (len(clouds), 1, 3))
    return rs_mix(warped * scales.astype(np.float32) + shifts.astype(np.float32), random)
