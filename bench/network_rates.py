"""Every layer's pooled features from decoded images, beside OpenVINO and `torch.compile` at the same precision."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import PROGRAMS, Table, alternate, describe_machine, measure, require_agreement
from inputs import ARCHITECTURES
from peer_layers import CORES
from peer_networks import Extract, Pooled, by_openvino, by_pytorch, exported
from safetensors.numpy import load_file
from settings import Settings

COLUMNS = "Model | Precision | Images/s | Share of peak | OpenVINO | torch.compile | Speed-up | Largest gap"


def rate(extract: Extract, batches: list[torch.Tensor]) -> float:
    start = time.perf_counter()
    return len(extract(batches)[0]) / (time.perf_counter() - start)


def tuned_peers(model: str, pixels: torch.Tensor, precision: str) -> dict[str, tuple[Extract, list[torch.Tensor]]]:
    """Each warm, and with its batches."""
    network = Pooled(model)
    trials = []
    for size, choices in ((1, {CORES}), (4, {1, CORES})):
        converted = exported(network, pixels[:size])
        trials += [(by_openvino(converted, precision, streams), list(pixels.split(size))) for streams in choices]
    for extract, batches in trials:
        extract(batches[:4])
    quickest = max(trials, key=lambda trial: rate(trial[0], trial[1][: len(trial[1]) // 2]))

    torch.compiler.reset()
    compiled = by_pytorch(network, precision, tuned=True, compiled=True)
    batches = list(pixels.contiguous(memory_format=torch.channels_last).split(8))
    compiled(batches[:2])
    return {"OpenVINO": quickest, "torch.compile": (compiled, batches)}


def compare(settings: Settings, name: str, images: int, precision: str) -> list[str]:
    model, arrays = settings.inputs.model(name), settings.inputs.arrays(images // 8 * 8)
    pixels = (torch.from_numpy(np.load(arrays)["images"]).permute(0, 3, 1, 2) / 127.5 - 1).contiguous()
    peers = tuned_peers(model, pixels, precision)
    saved = settings.inputs.scratch / "features.safetensors"
    ours = [PROGRAMS / "network_rate", model, arrays, precision, saved]
    cost = measure(ours).result["multiply_adds"]

    jobs: dict[str, Callable[[], float]] = {
        "unseen": lambda: measure(ours).result["images_per_second"],
        "peak": lambda: measure([PROGRAMS / "peak_rate"]).result[precision] / cost,
    }
    rates = alternate(jobs | {stack: partial(rate, *peer) for stack, peer in peers.items()}, settings.rounds(5))

    expected = load_file(saved)
    gaps = []
    for extract, batches in peers.values():
        *layers, embedding = extract(batches[:1])
        for key, theirs in {**{f"layer.{i}": layer for i, layer in enumerate(layers)}, "embedding": embedding}.items():
            size = np.linalg.norm(theirs) or 1  # A class token may start as zeros.
            gaps.append(np.linalg.norm(theirs - expected[key][: len(theirs)]) / size)
    require_agreement(f"{name}'s features", float(np.max(gaps)), 0.15 if precision == "bf16" else 0.001)
    return [
        f"{rates['unseen']:.1f}",
        f"{rates['unseen'] / rates['peak']:.0%}",
        *(f"{rates[stack]:.1f}" for stack in peers),
        f"{rates['unseen'] / max(rates[stack] for stack in peers):.2f}x",
        f"{max(gaps):.2%}",
    ]


def features(settings: Settings) -> None:
    peaks = measure([PROGRAMS / "peak_rate"]).result
    precision = "bf16" if "bf16" in peaks else "fp32"
    table = Table(settings.page, "features", describe_machine("transformers", "openvino"), COLUMNS)
    for name in settings.models(*ARCHITECTURES):
        table.add(Path(name).name, precision, *compare(settings, name, settings.sizes(32)[0], precision))
        mean = statistics.geometric_mean(float(row[6].removesuffix("x")) for row in table.rows.values())
        table.write(
            f"Geometric mean of the speed-ups: {mean:.2f}x. Peak in {precision}: {peaks[precision] / 5e8:,.0f} GFLOP/s."
        )
