"""Gradients, loss curves and saved checkpoints, against PyTorch training the same model on the same batch."""

import pytest
import torch
import transformers
from cases import CASES, TIMM, build, build_timm
from gradients import LABELS, ONE_STEP, RELU_TOLERANCE, WHOLE_BATCH, assert_moved_by_gradients, backward, reopen
from oracles import open_rgb, timm_layers, transformers_layers
from support import ON_GPU, read_tensors, relative_error, run, write_images

CLASSIFIERS = [case for case, (kind, _) in CASES.items() if "Classification" in kind]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    counts = {f"{split}/{name}": count for split, count in (("train", 4), ("test", 2)) for name in LABELS.values()}
    return write_images(tmp_path_factory.mktemp("splits"), counts, size=(41, 32))


def build_undropped(case, folder, data):
    """Without stochastic depth, whose draws PyTorch cannot repeat, and at a size that neither side resizes."""
    rate = [0.0] * 3 if case.startswith("cvt") else 0.0
    model, _ = build(case, folder, data / "train", id2label=LABELS, num_labels=3, drop_path_rate=rate)
    processor = transformers.BitImageProcessor(do_resize=False, crop_size={"height": 32, "width": 32})
    processor.save_pretrained(folder)
    return model, processor(
        [open_rgb(path) for path in sorted(data.glob("train/*/*"))], return_tensors="pt"
    ).pixel_values


@pytest.mark.parametrize("case", CLASSIFIERS)
@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=ON_GPU)])
def test_the_gradients_of_one_step(case, where, data, tmp_path):
    model, pixels = build_undropped(case, tmp_path / "start", data)
    result = run("finetune", tmp_path / "start", data, *ONE_STEP, "--device", where, "--out", tmp_path)
    assert result["losses"] == pytest.approx([backward(model, pixels)], rel=1e-5)
    assert_moved_by_gradients(model, reopen(tmp_path / "model").state_dict(), tolerance=2e-4)


@pytest.mark.parametrize("architecture", TIMM)
def test_the_gradients_of_one_step_in_timm(architecture, data, features, tmp_path):
    model, pixels = build_timm(architecture, tmp_path, data / "train")
    run("finetune", tmp_path, data, *ONE_STEP, "--lr", 1e-3, "--out", tmp_path / "out")
    backward(model, pixels)
    tolerance = 1e-3 if "patch" in architecture else RELU_TOLERANCE
    tuned = reopen(tmp_path / "out/model").timm_model
    assert_moved_by_gradients(model, tuned.state_dict(), tolerance, rate=1e-3)
    ours = features(tmp_path / "out/model", data / "train")
    assert relative_error(ours["layer.1"], timm_layers(tuned, pixels)["layer.1"]) < 1e-4


@pytest.mark.parametrize(
    ("case", "optimizer", "schedule"),
    [
        ("vit", "adamw", "linear"),
        ("swin", "adamw", "cosine"),
        ("resnet", "adamw", "constant"),
        ("convnext", "sgd", "linear"),
        ("vit", "nesterov", "drops"),
    ],
)
def test_twenty_steps_follow_pytorch(case, optimizer, schedule, data, tmp_path):
    model, pixels = build_undropped(case, tmp_path / "start", data)
    options = ("--steps", 20, "--lr", 1e-3, "--weight-decay", 0.1, "--warmup", 0.2, "--clip", 2)
    result = run(
        "finetune",
        tmp_path / "start",
        data,
        *WHOLE_BATCH,
        *options,
        "--optimizer",
        optimizer,
        *(("--schedule", "constant", "--drops", "0.5,0.75") if schedule == "drops" else ("--schedule", schedule)),
        "--out",
        tmp_path,
    )
    layers = [m.weight for m in model.modules() if isinstance(m, torch.nn.Linear | torch.nn.Conv2d)]
    others = [p for p in model.parameters() if all(p is not weight for weight in layers)]
    groups = [{"params": layers, "weight_decay": 0.1}, {"params": others, "weight_decay": 0}]
    if optimizer == "adamw":
        theirs = torch.optim.AdamW(groups, 1e-3)
    else:
        theirs = torch.optim.SGD(groups, 1e-3, momentum=0.9, nesterov=optimizer == "nesterov")
    if schedule == "drops":
        rates = torch.optim.lr_scheduler.LambdaLR(theirs, lambda done: [min(done / 4, 1), 1, 0.2, 0.04][done // 5 % 4])
    else:
        rates = transformers.get_scheduler(schedule.replace("constant", "constant_with_warmup"), theirs, 4, 20)
    losses = []
    for _ in range(20):
        losses.append(backward(model, pixels))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2)
        theirs.step()
        theirs.zero_grad()
        rates.step()
    assert losses[-1] < 0.99 * losses[0]
    assert result["losses"] == pytest.approx(losses, rel=2e-4)


@pytest.mark.parametrize("case", CASES)
def test_a_new_head_trains_at_the_default_precision_and_opens_in_transformers(case, pets, features, tmp_path):
    _, pixels = build(case, tmp_path / "start", pets)
    result = run(
        "finetune",
        tmp_path / "start",
        pets,
        "--steps",
        12,
        "--batch-size",
        16,
        "--lr",
        3e-3,
        "--restarts",
        1,
        "--out",
        tmp_path,
    )
    assert result["history"][0]["accuracy"] is None
    assert min(result["losses"][-3:]) < result["losses"][0]
    tuned = reopen(tmp_path / "model")
    assert tuned.config.id2label == {0: "bird", 1: "cat", 2: "dog"}
    ours = features(tmp_path / "model", pets)
    for name, expected in transformers_layers(tuned, pixels).items():
        assert relative_error(ours[name], expected) < 1e-4, name


@pytest.mark.parametrize(
    ("case", "layer", "frozen"),
    [
        ("vit", "layer.1", ("embeddings.", "layer.0.")),
        ("resnet", "layer.1", ("embedder.", "stages.0.")),
        ("resnet", "embedding", ("resnet.",)),
    ],
)
def test_frozen_layers_keep_their_weights_and_statistics(case, layer, frozen, data, tmp_path):
    build_undropped(case, tmp_path / "start", data)
    run("finetune", tmp_path / "start", data, *ONE_STEP, "--freeze", layer, "--weight-decay", 0.1, "--out", tmp_path)
    before, after = (read_tensors(tmp_path / name / "model.safetensors")[0] for name in ("start", "model"))
    for name in after:
        if not name.endswith(("key.bias", "num_batches_tracked")):  # Which have no gradient.
            assert torch.equal(before[name], after[name]) == any(part in name for part in frozen), name


def test_accumulated_gradients_are_those_of_the_whole_batch(data, tmp_path):
    model, pixels = build_undropped("swin", tmp_path / "start", data)
    run("finetune", tmp_path / "start", data, *ONE_STEP, "--micro-batch", 5, "--threads", 3, "--out", tmp_path)
    backward(model, pixels)
    assert_moved_by_gradients(model, reopen(tmp_path / "model").state_dict())
