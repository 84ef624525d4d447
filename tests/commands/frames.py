"""Small frames of RGB, depth, keypoints and masks, and lists of them."""

import numpy as np
import torch
from PIL import Image

KINDS = ("rgb", "depth", "keypoints", "mask")
SUFFIXES = {"rgb": ".png", "depth": "-depth.png", "keypoints": ".csv", "mask": "-mask.png"}


def write_frame(folder, name, seed, size=(64, 64), parts=3):
    """A box of horizontal bands, one for each part, at a depth and of a colour of their own."""
    random = np.random.default_rng(seed)
    width, height = size
    mask = np.zeros((height, width), np.uint8)
    top, left = random.integers(1, height // 4), random.integers(1, width // 2)
    mask[top : top + height * 2 // 3, left : left + width // 3] = 1
    mask[top + height // 3 :] *= parts - 1
    rgb = random.integers(0, 90, (height, width, 3)) + np.eye(3)[mask % 3] * 150
    depth = np.where(mask > 0, 2000 + 300.0 * mask + random.integers(0, 60, mask.shape), 0)
    mask[0, : width // 2] = 255
    keypoints = np.c_[random.uniform(-0.1, 1.1, (16, 2)) * size, random.random(16) < 0.85].astype(np.float32)
    keypoints[6] = width / 2, height / 2, 1
    frame = {"rgb": rgb.astype(np.uint8), "depth": depth.astype(np.uint16), "keypoints": keypoints, "mask": mask}
    for kind in ("rgb", "depth", "mask"):
        Image.fromarray(frame[kind]).save(folder / f"{name}{SUFFIXES[kind]}")
    np.savetxt(folder / f"{name}.csv", keypoints, delimiter=",")
    return frame


def write_list(folder, kinds, tests=0, **settings):
    """`kinds` has the initials of what each frame holds. Gives the list, and the frames."""
    folder.mkdir(exist_ok=True)
    lines, frames = [",".join((*KINDS, "split"))], []
    for i, initials in enumerate(kinds):
        frame = write_frame(folder, f"{i:02}", i, **settings)
        frames.append({kind: frame[kind] for kind in KINDS if kind[0] in initials})
        paths = [f"{i:02}{SUFFIXES[kind]}" if kind in frames[-1] else "" for kind in KINDS]
        lines.append(",".join((*paths, "test" if i >= len(kinds) - tests else "train")))
    (folder / "list.csv").write_text("\n".join(lines) + "\n")
    return folder / "list.csv", frames


def load_into(network, tensors, prefix):
    own = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    report = network.load_state_dict(own, strict=False)
    assert all(name.endswith("num_batches_tracked") for name in report.missing_keys)
    assert all(name.startswith(("bank.", "tally")) for name in report.unexpected_keys)
    return network


def millimetres(packed):
    return packed[..., 0].to(torch.int32) * 256 + packed[..., 1]
