"""Times the plain statements of the networks and of the changes to point clouds, and prints JSON.

Usage: changes CLOUDS.npy | infer NETWORK FOLDER CLOUDS.npy LOGITS.npy | train NETWORK BATCH STEPS CLOUDS.npy
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from cloud_changes import CORRUPTIONS, Array, wolfmix
from cloud_networks import NETWORKS, smoothed_loss
from peer_training import seconds_per_step

CLASSES = 40


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def changes(clouds: Array) -> dict[str, float]:
    random = np.random.default_rng(0)
    times = {
        name: float(np.mean([seconds(change, cloud, level, random) for level in range(5) for cloud in clouds]))
        for name, change in CORRUPTIONS.items()
    }
    batches = [clouds[first : first + 32] for first in range(0, len(clouds), 32)] * 5
    return {**times, "wolfmix": sum(seconds(wolfmix, batch, random) for batch in batches) / (5 * len(clouds))}


def infer(name: str, folder: str, clouds: torch.Tensor, out: str) -> float:
    """Seconds for each cloud, at the best size of batch."""
    network = NETWORKS[name](CLASSES).eval()
    network.load_state_dict(torch.load(f"{folder}/pytorch_model.bin"))

    def run(some: torch.Tensor, batch: int) -> torch.Tensor:
        with torch.inference_mode():
            return torch.cat([network(part) for part in some.split(batch)])

    best = min((1, 2, 4, 8), key=lambda batch: min(seconds(run, clouds[:8], batch) for _ in range(2)))
    return seconds(lambda: np.save(out, run(clouds, best).numpy())) / len(clouds)


def train(name: str, clouds: torch.Tensor, steps: int) -> float:
    network = NETWORKS[name](CLASSES)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)

    def step() -> None:
        (smoothed_loss(network(clouds), torch.arange(len(clouds)) % CLASSES) + network.penalty).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()

    return seconds_per_step(step, steps)


def main() -> None:
    what, *rest = sys.argv[1:]
    clouds = np.load(next(word for word in rest if word.endswith(".npy")))
    points = torch.from_numpy(clouds).mT.contiguous()
    if what == "changes":
        print(json.dumps(changes(clouds)))
    elif what == "infer":
        print(json.dumps({"seconds": infer(rest[0], rest[1], points, rest[3])}))
    else:
        print(json.dumps({"seconds": train(rest[0], points[: int(rest[1])], int(rest[2]))}))


if __name__ == "__main__":
    main()
