"""One step of each detector that trains, beside one of plain fine-tuning and beside the peers that have it."""

from detection import comparison
from harness import UNSEEN, Table, describe_machine, measure, script
from improving import PRECISION, seconds_of
from settings import Settings
from training_step import KEEP_FREED_MEMORY

SIDE, STEPS = 128, 7
PEERS = ("logitnorm", "confbranch", "vos", "oe", "deepsvdd", "draem")
IMAGES_RUN = {"oe": 2, "mcd": 2, "udg": 2, "sem-tuned": 2, "csi": 8, "cutpaste": 3, "draem": 2}
FOR_ANOMALY = ("deepsvdd", "kdad", "cutpaste", "draem")


def trained(settings: Settings) -> None:
    columns = "Model | Detector | Batch | Seconds | Of `finetune`, for each image run | Peer | Our speed-up"
    caption = f"In {PRECISION}. {describe_machine('pytorch-ood', 'anomalib')}"
    table = Table(settings.page, "trained", caption, columns, keys=2)
    sets = settings.inputs.open_set(200)
    names = [entry["name"] for entry in measure([UNSEEN, "list", "--json"]).result["detectors"] if entry["trains"]]
    shared = ["--size", SIDE, "--steps", STEPS, "--precision", PRECISION, "--calibration", "none"]
    for model in settings.models("timm/resnet18.a1_in1k"):
        plain = 0.0
        for name in names:
            if name in FOR_ANOMALY:
                ours = [
                    UNSEEN,
                    "anomaly",
                    model,
                    settings.inputs.tiles(8),
                    "--method",
                    name,
                    "--json",
                    "--device",
                    "cpu",
                ]
                record = measure([*ours, *shared]).result["training"]
            else:
                needed = (
                    ["--outliers", sets["far"]]
                    if name in ("oe", "mcd", "udg")
                    else ["--class-groups", "auto"] * (name == "mos")
                )
                scored = {role: sets[role] for role in ("train", "test", "near")}
                record = measure(
                    comparison([model], scored, "--detectors", name, "--no-depth", *needed, *shared)
                ).result["detectors"][0]["training"]
            seconds, batch = record["seconds_per_step"], record["options"]["batch_size"]
            each = seconds / batch / IMAGES_RUN.get(name, 1)
            plain = plain or each
            cells = ["", ""]
            if name in PEERS:
                steps = 3 if name == "draem" else STEPS
                theirs = seconds_of(
                    measure([*KEEP_FREED_MEMORY, *script("peer_trained"), model, name, PRECISION, SIDE, batch, steps])
                )
                cells = [f"{theirs:.2f}", f"{theirs / seconds:.2f}x"]
            table.add(model.split("/")[-1], f"`{name}`", str(batch), f"{seconds:.2f}", f"{each / plain:.2f}", *cells)
