"""The job of `unseen layers` on the stack that people use today: transformers, Pillow and scikit-learn.

It computes the same three indices on the same layers, but with half our k-means restarts, and with no intervals,
held-out choice or report.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoImageProcessor, AutoModelForImageClassification


class Network:
    """Gives one pooled vector per layer. Tuned, it runs in bf16 and channels last."""

    def __init__(self, name: str, tuned: bool) -> None:
        self.dtype = torch.bfloat16 if tuned else torch.float32
        self.layout = torch.channels_last if tuned else torch.contiguous_format
        self.processor = AutoImageProcessor.from_pretrained(name)
        classifier = AutoModelForImageClassification.from_pretrained(name, dtype=self.dtype)
        self.model = classifier.base_model.eval().to(memory_format=self.layout)

    def __call__(self, paths: list[Path]) -> dict[str, NDArray[np.float32]]:
        pixels = self.processor([Image.open(path).convert("RGB") for path in paths], return_tensors="pt").pixel_values
        with torch.inference_mode():
            output = self.model(pixels.to(self.dtype, memory_format=self.layout), output_hidden_states=True)
        states = {f"layer.{i}": state for i, state in enumerate(output.hidden_states)}
        if output.last_hidden_state.ndim == 4:
            return {name: state.mean((2, 3), dtype=torch.float32).numpy() for name, state in states.items()}
        states["embedding"] = output.last_hidden_state
        return {name: state[:, 0].float().numpy().copy() for name, state in states.items()}


def best_batch_size(network: Network, paths: list[Path]) -> int:
    def seconds_per_image(size: int) -> float:
        network(paths[:size])
        start = time.perf_counter()
        for first in range(0, 32, size):
            network(paths[first : first + size])
        return (time.perf_counter() - start) / 32

    return min((1, 2, 4, 8, 16), key=seconds_per_image)


def score(x: NDArray[np.float32], labels: NDArray[np.intp]) -> dict[str, Any]:
    sizes = np.bincount(labels)
    clusters = KMeans(len(sizes), n_init=10, random_state=0).fit_predict(x)
    neighbours = NearestNeighbors(n_neighbors=sizes.max() - 1).fit(x).kneighbors(return_distance=False)
    shares = [np.mean(labels[row[: sizes[label] - 1]] == label) for row, label in zip(neighbours, labels, strict=True)]
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return {
        "nmi": normalized_mutual_info_score(labels, clusters),
        "knn": np.mean(shares),
        "probe": cross_val_score(probe, x, labels, cv=folds, n_jobs=-1).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuned", action="store_true")
    parser.add_argument("--batch-size", type=int, help="without it, print the quickest batch size and stop")
    options = parser.parse_args()

    paths = sorted(options.folder.glob("*/*"))
    network = Network(options.model, options.tuned)
    if options.batch_size is None:
        print(best_batch_size(network, paths))
        return
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    batches = [network(paths[first : first + options.batch_size]) for first in range(0, len(paths), options.batch_size)]
    layers = [{"name": name, **score(np.concatenate([b[name] for b in batches]), labels)} for name in batches[0]]
    print(json.dumps({"layers": layers}))


if __name__ == "__main__":
    main()
