"""Scores from features that are already computed."""

from functools import partial

from harness import UNSEEN, Table, alternate, describe_machine, measure, race, script
from settings import Settings
from whole_jobs import GAPS, checked_gaps


def kmeans(settings: Settings) -> None:
    columns = "Library | Rows | Seconds | Our speed-up | Our inertia over theirs"
    table = Table(settings.page, "kmeans", describe_machine("scikit-learn", "faiss-cpu"), columns, keys=2)
    for rows in settings.sizes(10_000):
        file = settings.inputs.features(rows, classes=min(100, rows // 10))
        inertia: dict[str, float] = {}

        def seconds(library: str, file: object = file, inertia: dict[str, float] = inertia) -> float:
            result = measure([*script("peer_scores"), library, file]).result
            inertia[library] = result["inertia"]
            return float(result["seconds"])

        times = alternate(
            {name: partial(seconds, name) for name in ("unseen", "scikit-learn", "faiss")}, settings.rounds(3)
        )
        for name, time in times.items():
            ratios = f"{time / times['unseen']:.1f}x", f"{inertia['unseen'] / inertia[name]:.4f}"
            table.add(name, f"{rows:,}", f"{time:.2f}", *(("", "") if name == "unseen" else ratios))


def indices(settings: Settings) -> None:
    columns = f"Rows | Seconds | scikit-learn | Speed-up | Peak GB, ours / peer | {GAPS}"
    table = Table(settings.page, "indices", describe_machine("scikit-learn"), columns)
    for rows in settings.sizes(2500, 50_000):
        file = settings.inputs.features(rows, classes=min(100, rows // 10))
        command = [UNSEEN, "layers", "--features", file, "--json", "--device", "cpu"]
        commands = {"unseen": command, "peer": [*script("peer_scores"), "indices", file]}
        ours, theirs = race(commands, settings.rounds(3 if rows < 10_000 else 1)).values()
        mine, other = ours.result["run"]["seconds"], theirs.result["seconds"]
        memory = f"{ours.gigabytes:.1f} / {theirs.gigabytes:.1f}"
        table.add(
            f"{rows:,}", f"{mine:.2f}", f"{other:.2f}", f"{other / mine:.1f}x", memory, checked_gaps(ours, theirs)
        )
