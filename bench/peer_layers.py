"""The job of `unseen layers` on a peer's network, with Pillow and scikit-learn."""

import argparse
import json
import math
import os
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from peer_networks import Pooled, by_openvino, by_pytorch, exported, quantised
from peer_scores import score

CORES = len(os.sched_getaffinity(0))
CALIBRATION_IMAGES = 100


def batches(network: Pooled, paths: list[Path], size: int, workers: int = 0) -> Iterable[torch.Tensor]:
    loader: Iterable[torch.Tensor] = torch.utils.data.DataLoader(
        paths, size, collate_fn=network.prepare, num_workers=workers, pin_memory=workers > 0
    )
    return loader


def quickest_batch_size(model: str, paths: list[Path]) -> int:
    """For the reference stack."""
    network = Pooled(model)
    extract = by_pytorch(network, "fp32")
    extract(batches(network, paths[:2], 2))

    def seconds(size: int) -> float:
        start = time.perf_counter()
        extract(batches(network, paths[:16], size))
        return time.perf_counter() - start

    return min((2, 4, 8, 16), key=seconds)


def features(stack: str, network: Pooled, paths: list[Path], size: int) -> list[np.ndarray]:
    if stack == "reference":
        return by_pytorch(network, "fp32")(batches(network, paths, size))
    if stack == "cuda":
        return by_pytorch(network, "bf16", tuned=True, device="cuda")(batches(network, paths, size, CORES))
    torch.set_num_threads(1)  # The cores are for OpenVINO's streams.
    model = exported(network, network.prepare(paths[:size]))
    if stack == "openvino-int8":
        examples = list(batches(network, paths[:: max(1, len(paths) // CALIBRATION_IMAGES)], size))
        model = quantised(
            model, examples, is_transformer=any("attention" in name for name, _ in network.named_modules())
        )
    return by_openvino(model, "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32", CORES)(
        batches(network, paths, size)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stack", choices=["reference", "openvino", "openvino-int8", "cuda"])
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("batch_size", type=int)
    parser.add_argument("layers", type=int, help="how many to score; the embedding may repeat the last layer")
    parser.add_argument("--patience", type=float, default=math.inf, help="seconds after which no layer is started")
    options = parser.parse_args()
    deadline = time.perf_counter() + options.patience

    paths = sorted(options.folder.glob("*/*"))
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    layers = features(options.stack, Pooled(options.model), paths, options.batch_size)
    scores = [score(x, labels) for x in layers[: options.layers] if time.perf_counter() < deadline]
    print(json.dumps({"layers": scores}))


if __name__ == "__main__":
    main()
