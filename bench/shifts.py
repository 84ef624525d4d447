"""The parts of `unseen shift` and `unseen replicate`."""

import statistics

import numpy as np
from harness import PROGRAMS, UNSEEN, Table, describe_machine, measure, race, require_agreement, script
from settings import Settings


def corruptions(settings: Settings) -> None:
    caption = describe_machine("imagecorruptions", "scikit-image", "opencv-python")
    table = Table(settings.page, "corruptions", caption, "Corruption | Milliseconds | imagecorruptions | Speed-up")
    images = settings.inputs.arrays(settings.sizes(8)[0])
    commands = [PROGRAMS / "corruption_times", images], [*script("peer_corruptions"), images]
    rounds = [[measure(command).result for command in commands] for _ in range(settings.rounds(3))]
    times = {name: [statistics.median(turn[side][name] for turn in rounds) for side in (0, 1)] for name in rounds[0][0]}
    others = [pair for name, pair in times.items() if name != "glass_blur"]
    times |= {"all 19": np.sum(list(times.values()), 0).tolist(), "all but glass_blur": np.sum(others, 0).tolist()}
    for name, (ours, theirs) in times.items():
        table.add(name, f"{1000 * ours:.2f}", f"{1000 * theirs:.1f}", f"{theirs / ours:.1f}x")


def sweep(settings: Settings) -> None:
    columns = "Model | Images | Corrupted images/s | Clean images/s | Share"
    table = Table(settings.page, "sweep", describe_machine(), columns, keys=2)
    for name in settings.models("ResNet-50"):
        shared = ["--json", "--no-cache", "--device", "cpu"]
        model, out = settings.inputs.model(name), settings.inputs.scratch / "clean.safetensors"
        for count in settings.sizes(40):
            # Half of the photographs fit a probe. The clean rate is measured on either side of the sweep.
            clean = [UNSEEN, "features", model, settings.inputs.photos(1000), "--out", out, *shared]
            shift = [UNSEEN, "shift", model, settings.inputs.photos(2 * count), "--corruptions", "all", *shared]
            before, swept, after = map(measure, (clean, shift, clean))
            rate = sum(row["samples"] for row in swept.result["shifts"]) / swept.seconds
            usual = 2000 / (before.seconds + after.seconds)
            table.add(name, f"{count:,}", f"{rate:.1f}", f"{usual:.1f}", f"{rate / usual:.0%}")


def tsne(settings: Settings) -> None:
    columns = "Library | Rows | Seconds | Our speed-up | Trustworthiness"
    table = Table(settings.page, "tsne", describe_machine("openTSNE"), columns, keys=2)
    libraries = {"unseen": "unseen", "openTSNE, Barnes-Hut": "bh", "openTSNE, FFT": "fft"}
    for rows in settings.sizes(5000):
        file = settings.inputs.features(rows, classes=20)
        runs = race({name: [*script("peer_tsne"), way, file] for name, way in libraries.items()}, settings.rounds())
        ours = runs["unseen"].result
        for name, run in runs.items():
            seconds, trust = run.result["seconds"], run.result["trustworthiness"]
            require_agreement("the layouts", trust - ours["trustworthiness"], 0.01)
            speed_up = "" if name == "unseen" else f"{seconds / ours['seconds']:.1f}x"
            table.add(name, f"{rows:,}", f"{seconds:.1f}", speed_up, f"{trust:.3f}")


def bootstrap(settings: Settings) -> None:
    table = Table(settings.page, "bootstrap", describe_machine(), "Models | Seconds")
    file = settings.inputs.scratch / "accuracies.csv"
    for count in settings.sizes(70, 1500):
        random = np.random.default_rng(0)
        old = random.uniform(0.5, 0.9, count)
        rows = zip(old, 1.1 * old - 0.2 + random.normal(0, 0.01, count), strict=True)
        file.write_text("model,old,new\n" + "".join(f"m{i},{a},{b}\n" for i, (a, b) in enumerate(rows)))
        command = [UNSEEN, "replicate", file, file, "--column", "old,new", "--json", "--device", "cpu"]
        table.add(f"{count:,}", f"{race({'ours': command}, settings.rounds(3))['ours'].seconds:.2f}")
