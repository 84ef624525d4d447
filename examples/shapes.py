"""Writes meshes of ten kinds of shape, in random proportions, aligned and laid out as those of ModelNet are.

Usage: shapes.py FOLDER [TRAINING_MESHES_PER_CLASS [TEST_MESHES_PER_CLASS]]
"""

import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Quads = NDArray[np.float64]  # [faces, 4 corners, xyz], with z upwards.
Draw = Callable[[float, float], float]
ARC = np.linspace(0, np.pi, 13)


def turned(radii: Sequence[float] | Quads, heights: Sequence[float] | Quads, sides: int = 24) -> Quads:
    """The surface that an outline sweeps about the vertical."""
    angles = np.linspace(0, 2 * np.pi, sides + 1) + np.pi / sides
    grid = np.stack(
        [np.outer(radii, np.cos(angles)), np.outer(radii, np.sin(angles)), np.outer(heights, angles * 0 + 1)], 2
    )
    return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], 2).reshape(-1, 4, 3)


def box(size: Sequence[float], foot: Sequence[float] = (0, 0, 0)) -> Quads:
    return turned([0, 0.5**0.5, 0.5**0.5, 0], [0, 0, 1, 1], sides=4) * size + foot


def table(depth: float, height: float) -> Quads:
    legs = [box((0.07, 0.07, height), (x, y * depth, 0)) for x, y in itertools.product((-0.45, 0.45), repeat=2)]
    return np.concatenate([box((1, depth, 0.06), (0, 0, height)), *legs])


def chair(height: float, back: float) -> Quads:
    return np.concatenate([table(1, height), box((1, 0.06, back), (0, 0.47, height))])


def torus(thickness: float) -> Quads:
    return turned(1 + thickness * np.cos(2 * ARC), thickness * np.sin(2 * ARC))


def bottle(body: float, neck: float) -> Quads:
    return turned([0, 1, 1, neck, neck, 0], [0, 0, body, body + 0.8, body + 2, body + 2])


SHAPES: dict[str, Callable[[Draw], Quads]] = {
    "ball": lambda draw: turned(np.sin(ARC), np.cos(ARC) * draw(0.8, 1.25)),
    "bottle": lambda draw: bottle(draw(2, 4), draw(0.2, 0.45)),
    "bowl": lambda draw: turned(np.sin(ARC / 2), -np.cos(ARC / 2) * draw(0.5, 1)),
    "box": lambda draw: box((1, draw(0.5, 1), draw(0.5, 1.5))),
    "chair": lambda draw: chair(draw(0.7, 1.1), draw(0.7, 1.3)),
    "cone": lambda draw: turned([0, 1, 0], [0, 0, draw(1.2, 3)]),
    "cylinder": lambda draw: turned([0, 1, 1, 0], np.array([0, 0, 1, 1]) * draw(1.5, 4)),
    "pyramid": lambda draw: turned([0, 1, 0], [0, 0, draw(0.8, 2)], sides=4),
    "table": lambda draw: table(draw(0.5, 1), draw(0.4, 0.8)),
    "torus": lambda draw: torus(draw(0.15, 0.45)),
}


def write_off(path: Path, quads: Quads) -> None:
    corners = ["{:.4f} {:.4f} {:.4f}".format(*corner) for corner in quads.reshape(-1, 3)]
    faces = [f"4 {i} {i + 1} {i + 2} {i + 3}" for i in range(0, len(corners), 4)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x") as file:
        file.write("\n".join(["OFF", f"{len(corners)} {len(faces)} 0", *corners, *faces, ""]))


def write_shapes(folder: Path, train: int = 100, test: int = 10) -> Path:
    random = np.random.default_rng(0)
    for name, make in SHAPES.items():
        for number in range(train + test):
            quads = make(random.uniform) * (1, random.uniform(0.8, 1), 1)
            write_off(folder / name / ("train" if number < train else "test") / f"{name}_{number:04}.off", quads)
    return folder


if __name__ == "__main__":
    write_shapes(Path(sys.argv[1]), *map(int, sys.argv[2:]))
