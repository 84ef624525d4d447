"""A step of HCMoCo's pre-training in plain PyTorch, on frames that are read and resized before the clock starts.

Usage: peer_hcmoco.py ENCODER FOLDER SIZE BATCH STEPS
"""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from harness import CPU
from hcmoco import MODALITIES, WIDTH, Network, depth_input, pretraining_loss
from PIL import Image


def read_frames(folder: Path, size: int, count: int) -> dict[str, torch.Tensor]:
    def read(name: str, method: Image.Resampling) -> torch.Tensor:
        return torch.tensor(np.array(Image.open(folder / name).resize((size, size), method), np.float32))

    scale = size / Image.open(folder / "0.jpg").width
    frames = range(count)
    return {
        "rgb": torch.stack([read(f"{i}.jpg", Image.Resampling.BILINEAR).permute(2, 0, 1) / 64 - 2 for i in frames]),
        "depth": torch.stack([depth_input(read(f"{i}.png", Image.Resampling.NEAREST)) for i in frames]),
        "keypoints": torch.tensor(np.stack([np.load(folder / f"{i}.npy") * (scale, scale, 1) for i in frames])).float(),
    }


def step_seconds(
    encoder: str, batch: dict[str, torch.Tensor], frames: int, steps: int, layout: torch.memory_format
) -> float:
    network = Network(encoder, parts=2).train().to(memory_format=layout)
    batch = {name: x.contiguous(memory_format=layout) if x.ndim == 4 else x for name, x in batch.items()}
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=0, fused=True)
    banks = {name: torch.nn.functional.normalize(torch.randn(frames, WIDTH)) for name in MODALITIES}
    times = []
    for _ in range(steps):
        start = time.perf_counter()
        with torch.autocast("cpu", enabled="avx512_bf16" in CPU):
            loss = pretraining_loss(network, batch, torch.randperm(frames)[: len(batch["rgb"])], banks)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main(encoder: str, folder: str, size: str, count: str, steps: str) -> None:
    batch = read_frames(Path(folder), int(size), int(count))
    frames = len(list(Path(folder).glob("*.jpg")))
    layouts = (torch.channels_last, torch.contiguous_format)
    times = [step_seconds(encoder, batch, frames, int(steps), layout) for layout in layouts]
    print(json.dumps({"seconds": min(times), "by_layout": times}))


if __name__ == "__main__":
    main(*sys.argv[1:])
