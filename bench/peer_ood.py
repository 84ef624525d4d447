"""The job of `unseen ood` with pytorch-ood: fit, tune on validation images, and measure on each set of outliers.

The training and validation images go through the network once, and every fit and grid point shares their features.
The test sets go through `Benchmark.evaluate` with its cache on.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from pytorch_ood import detector as od
from pytorch_ood.benchmark import Benchmark
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

Items = list[tuple[Any, int]]
PRUNED = {"percentile": [0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]}
# Ours by name, with the grids that `unseen ood` searches.
GRIDS: dict[str, dict[str, list[float]]] = {
    **{name: {} for name in ("msp", "mls", "entropy", "ebo", "tempscale", "klm", "openmax", "dice", "mds", "rmds")},
    **{name: {} for name in ("she", "fdbd", "nnguide")},
    "gen": {"gamma": [0.01, 0.1, 0.5, 1, 2, 5, 10]},
    "react": {"percentile": [0.85, 0.9, 0.95, 0.99]},
    "vra": {"upper_percentile": [0.85, 0.9, 0.95, 0.99], "lower_percentile": [0.01, 0.05, 0.1, 0.15]},
    "ash": PRUNED,
    "scale": PRUNED,
    "vim": {"d": [256, 1000]},
    "nci": {"alpha": [1e-4, 1e-3, 1e-2, 0.1]},
    "knn": {"k": [1, 5, 10, 50, 100, 200, 500, 1000]},
}


def makers(encoder: Any, head: Any, rows: int) -> dict[str, Callable[..., Any]]:
    whole, rank = torch.nn.Sequential(encoder, head), min(rows, head.in_features)
    maps = (
        torch.nn.Sequential(encoder, torch.nn.Unflatten(1, (-1, 1, 1))),
        torch.nn.Sequential(torch.nn.Flatten(), head),
    )
    return {
        "msp": lambda: od.MaxSoftmax(whole),
        "mls": lambda: od.MaxLogit(whole),
        "entropy": lambda: od.Entropy(whole),
        "ebo": lambda: od.EnergyBased(whole),
        "tempscale": lambda: od.TemperatureScaling(whole),
        "gen": lambda **setting: od.GEN(whole, **setting),
        "klm": lambda: od.KLMatching(whole),
        "openmax": lambda: od.OpenMax(whole, tailsize=20, alpha=3),
        "react": lambda **setting: od.ReAct(*maps, **setting),
        "vra": lambda **setting: od.VRA(*maps, **setting),
        "ash": lambda **setting: od.ASH(*maps, variant="ash-b", **setting),
        "scale": lambda **setting: od.SCALE(*maps, **setting),
        "dice": lambda: od.DICE(encoder, head.weight, head.bias, p=0.9),
        "mds": lambda: od.Mahalanobis(encoder),
        "rmds": lambda: od.RMD(encoder),
        "vim": lambda d: (
            od.ViM(encoder, d if d > 256 else min(d, rank // 2), head.weight, head.bias) if d < max(rank, 257) else None
        ),
        "she": lambda: od.SHE(encoder, head),
        "fdbd": lambda: od.fDBD(encoder, head),
        "nci": lambda **setting: od.NCI(encoder, head, **setting),
        "knn": lambda k: od.KNN(encoder, k) if k <= rows else None,
        "nnguide": lambda: od.NNGuide(encoder, head, k=10),
    }


def call(detector: Any, verb: str, head: Any, features: torch.Tensor, *labels: torch.Tensor) -> Any:
    """Fits or predicts on features, in the form that the detector takes."""
    if hasattr(detector, "predict_logits"):
        return getattr(detector, f"{verb}_logits")(head(features), *labels)
    if hasattr(detector, "predict_feature_maps"):
        return getattr(detector, f"{verb}_feature_maps")(features[:, :, None, None], *labels)
    return getattr(detector, f"{verb}_features")(features, *labels)


def tuned(name: str, make: Callable[..., Any], head: Any, train: Any, validation: Any) -> Any:
    features, labels = validation
    material = (features[labels >= 0], labels[labels >= 0]) if name in ("tempscale", "klm", "react", "vra") else train
    candidates = []
    for values in itertools.product(*GRIDS[name].values()):
        if (detector := make(**dict(zip(GRIDS[name], values, strict=True)))) is None:
            continue
        if detector.requires_fit:
            call(detector, "fit", head, *material)
        scores = call(detector, "predict", head, features).detach().nan_to_num()
        candidates.append((roc_auc_score(labels < 0, scores), detector))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def probe(features: torch.Tensor, labels: torch.Tensor) -> Any:
    scaler = StandardScaler().fit(features.numpy())
    fitted = LogisticRegression(max_iter=1000).fit(scaler.transform(features.numpy()), labels.numpy())
    weight = fitted.coef_ / scaler.scale_
    head = torch.nn.Linear(*weight.shape[::-1]).requires_grad_(False)
    head.weight.copy_(torch.tensor(weight))
    head.bias.copy_(torch.tensor(fitted.intercept_ - weight @ scaler.mean_))
    return head


def from_images(model: str) -> tuple[Any, dict[str, Any]]:
    network = transformers.AutoModel.from_pretrained(model).eval().requires_grad_(False)
    processor = transformers.AutoImageProcessor.from_pretrained(model)

    def encode(pixels: torch.Tensor) -> torch.Tensor:
        last = network(pixels).last_hidden_state
        return last.mean((2, 3)) if last.ndim == 4 else last[:, 0]

    def collate(items: Items) -> tuple[torch.Tensor, torch.Tensor]:
        pixels = processor([Image.open(path).convert("RGB") for path, _ in items], return_tensors="pt").pixel_values
        return pixels.contiguous(memory_format=torch.channels_last), torch.tensor([label for _, label in items])

    encoder = torch.nn.Module()
    encoder.network, encoder.forward = network.to(memory_format=torch.channels_last), encode
    return encoder, {"batch_size": 8, "collate_fn": collate}


def listed(source: Path) -> tuple[Items, list[str]]:
    """Each image or row with its class, and its name."""
    if source.is_dir():
        paths = sorted(source.glob("*/*"))
        labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
        return list(zip(paths, labels.tolist(), strict=True)), [str(path.relative_to(source)) for path in paths]
    tensors = load_file(source)
    rows = len(tensors["labels"])
    names = [f"#{row:0{len(str(rows - 1))}} of {rows}" for row in range(rows)]
    return list(zip(tensors["embedding"], tensors["labels"].tolist(), strict=True)), names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("held_out", type=Path, help="JSON: the names of each set's validation and calibration images")
    parser.add_argument("sets", type=Path, nargs=4, help="train, test, near and far: folders, or files of features")
    parser.add_argument("--model")
    options = parser.parse_args()
    start = time.perf_counter()
    held_out = {part: set(names) for part, names in json.loads(options.held_out.read_text()).items()}
    encoder, loading = from_images(options.model) if options.model else (torch.nn.Identity(), {"batch_size": 1024})

    parts: dict[str, Items] = {name: [] for name in ("train", "test", "near", "far", "validation", "calibration")}
    for role, source in zip(parts, options.sets, strict=False):
        for (item, label), name in zip(*listed(source), strict=True):
            part = next((part for part, names in held_out.items() if f"{role}:{name}" in names), role)
            parts[part].append((item, label if role in ("train", "test") else -1))

    def extract(items: Items) -> tuple[torch.Tensor, torch.Tensor]:
        batches = [(encoder(x), y) for x, y in torch.utils.data.DataLoader(items, **loading)]
        return torch.cat([x for x, _ in batches]), torch.cat([y for _, y in batches])

    train, validation = extract(parts["train"]), extract(parts["validation"])
    head = probe(*train)
    detectors = [
        tuned(name, make, head, train, validation) for name, make in makers(encoder, head, len(train[1])).items()
    ]
    sets = {
        "train_set": lambda _: parts["train"],
        "test_sets": lambda _: [parts["test"] + parts[k] for k in ("near", "far")],
    }
    benchmark = type("Sets", (Benchmark,), {**sets, "ood_names": ["near", "far"]})()
    results = benchmark.evaluate(detectors, loader_kwargs=loading, cache=True)
    aurocs: dict[str, dict[str, float]] = {}
    for name, result in zip(itertools.cycle(makers(encoder, head, 0)), results):
        aurocs.setdefault(name, {})[result["Dataset"]] = float(result["AUROC"])
    print(json.dumps({"aurocs": aurocs, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
