"""Files from `torch.save`, as people really have them, against torchvision and transformers."""

import argparse
import io
import os
import pickle
import random
import struct
import tarfile
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
import torch
import torchvision
from oracles import open_rgb
from safetensors.torch import load_file
from support import execute, refusal, relative_error, run, scramble, write_images
from torchvision import transforms

RECIPE = ("--size", "37,32", "--mean", "0.4,0.5,0.6", "--std", "0.25")


@pytest.fixture
def state(vit):
    return load_file(vit / "model.safetensors")


def save_as_in_2017(state, path):
    def dumps(value, persistent_id=lambda _: None):
        buffer = io.BytesIO()
        type("Pickler", (pickle.Pickler,), {"persistent_id": staticmethod(persistent_id)})(buffer, 2).dump(value)
        return buffer.getvalue()

    storages = tensors = dumps(len(state))
    for key, tensor in enumerate(state.values()):
        storages += (
            dumps((key, "cpu", torch.FloatStorage)) + struct.pack("<q", tensor.numel()) + tensor.numpy().tobytes()
        )
        tensors += dumps((1000 + key, key, None))
        tensors += struct.pack(f"<{2 * tensor.ndim + 2}q", tensor.ndim, *tensor.shape, *tensor.stride(), 0)
    ids = {id(tensor): str(1000 + key) for key, tensor in enumerate(state.values())}
    members = {
        "storages": storages + dumps([]),
        "tensors": tensors,
        "pickle": dumps(OrderedDict(state), lambda o: ids.get(id(o))),
    }
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))


def as_views(state):
    """Parameters that share one storage, each transposed in memory."""
    flat = torch.cat([tensor.transpose(0, -1).flatten() for tensor in state.values()])
    parts = flat.split([tensor.numel() for tensor in state.values()])
    return {
        key: torch.nn.Parameter(part.view(tensor.transpose(0, -1).shape).transpose(0, -1))
        for (key, tensor), part in zip(state.items(), parts, strict=True)
    }


def training_checkpoint(state):
    optimiser = {"state": {0: {"exp_avg": torch.ones(3), "step": torch.tensor(1.0)}}, "param_groups": [{"lr": 0.1}]}
    weights = OrderedDict((f"module.{key}", tensor) for key, tensor in state.items())
    extras = {
        "args": argparse.Namespace(seed=2**70, tags={"a"}),
        "best": np.float64(0.5),
        "rng": {"cpu": torch.get_rng_state()},
    }
    return {"epoch": 3, "optimizer": optimiser, "state_dict": weights, **extras}


SAVERS = {
    "zip": torch.save,
    "protocol 5": lambda state, path: torch.save(training_checkpoint(state), path, pickle_protocol=5),
    "wrapped": lambda state, path: torch.save(training_checkpoint(state), path),
    "views": lambda state, path: torch.save(as_views(state), path),
    "stream": lambda state, path: torch.save(
        training_checkpoint(as_views(state)), path, _use_new_zipfile_serialization=False
    ),
    "tar": save_as_in_2017,
}


@pytest.mark.parametrize("form", SAVERS)
def test_every_format_gives_the_same_network(form, state, vit, vit_copy, pets, features):
    (vit_copy / "model.safetensors").unlink()
    SAVERS[form](state, vit_copy / "pytorch_model.bin")
    if form == "tar":  # PyTorch vouches for our writer.
        loaded = torch.load(vit_copy / "pytorch_model.bin", weights_only=False)
        assert all(torch.equal(loaded[key], tensor) for key, tensor in state.items())
    assert torch.equal(features(vit_copy, pets)["logits"], features(vit, pets)["logits"])


@pytest.mark.parametrize("architecture", ["resnet18", "vgg11"])
def test_torchvision_weights_with_options_for_what_they_do_not_say(architecture, features, tmp_path):
    data = write_images(tmp_path / "data", dict.fromkeys(("bird", "cat", "dog"), 2), size=(43, 37))
    model = scramble(torchvision.models.get_model(architecture, num_classes=3))
    torch.save(model.state_dict(), tmp_path / "best.pth")
    steps = [
        transforms.Resize(37),
        transforms.CenterCrop(32),
        transforms.ToTensor(),
        transforms.Normalize([0.4, 0.5, 0.6], 0.25),
    ]
    expected = model(torch.stack([transforms.Compose(steps)(open_rgb(path)) for path in sorted(data.glob("*/*"))]))
    bare = (tmp_path / "best.pth", data, "--arch", architecture, *RECIPE)
    assert relative_error(features(*bare)["logits"], expected) < 1e-4

    assert "--labels" in refusal("evaluate", *bare)
    (tmp_path / "classes.txt").write_text("dog\r\ncat\r\nbird\r\n\r\n", encoding="utf-8-sig")
    for labels in (tmp_path / "classes.txt", "dog,cat,bird"):
        assert [row["output"] for row in run("evaluate", *bare, "--labels", labels)["per_class"]] == [2, 1, 0]


def test_nothing_about_a_bare_file_is_guessed(state, vit, pets, features, tmp_path):
    file = tmp_path / "weights.pt"
    torch.save({"model": state, "model_ema": {key: 2 * tensor for key, tensor in state.items()}}, file)
    assert "--arch" in refusal("layers", file, pets)
    assert "--size, --mean and --std" in refusal("layers", file, pets, "--arch", "resnet50")
    assert "did you mean 'resnet50'" in refusal("layers", file, pets, "--arch", "resnet-50")
    assert "from model and model_ema" in refusal("layers", file, pets, "--arch", vit)
    chosen = (file, pets, "--state-key", "model", "--arch")
    assert "which --arch resnet50 implies" in refusal("layers", *chosen, "resnet50", *RECIPE)
    assert "run from 0 to 1" in refusal("layers", *chosen, vit, "--mean", "124,116,104")
    assert "does not name its outputs" in refusal("evaluate", *chosen, vit)
    assert "names 1,000 classes, but the head has 3" in refusal("evaluate", *chosen, vit, "--labels", "imagenet")
    assert torch.equal(features(*chosen, vit)["logits"], features(vit, pets)["logits"])


def test_a_lightning_checkpoint_with_numbered_folders(tmp_path):
    model = torchvision.models.resnet18()
    model.fc = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(512, 12))
    state = {f"net.{key}": tensor for key, tensor in model.state_dict().items()}
    torch.save({"state_dict": {**state, "criterion.weight": torch.ones(1).expand(12)}}, tmp_path / "last.ckpt")
    data = write_images(tmp_path / "data", {str(i): 1 for i in range(12)})
    bare = (tmp_path / "last.ckpt", data, *RECIPE, "--arch")
    assert "no tensor 'layer1.2.conv1.weight'" in refusal("evaluate", *bare, "resnet34")
    assert "as ImageFolder sorts" in refusal("evaluate", *bare, "resnet18")
    trained = torchvision.datasets.ImageFolder(data)
    result = run("evaluate", *bare, "resnet18", "--labels", ",".join(trained.classes))
    assert {row["class"]: row["output"] for row in result["per_class"]} == trained.class_to_idx


def test_options_overrule_a_checkpoints_recipe(vit_copy, pets):
    recipe = run("layers", vit_copy, pets, "--mean", "0.1", "--filter", "bicubic")["run"]["preprocessing"]
    assert recipe.startswith("resize to 32 x 32 (bicubic)") and recipe.endswith("mean 0.1 0.1 0.1, std 0.5 0.5 0.5")
    (vit_copy / "preprocessor_config.json").unlink()
    assert run("layers", vit_copy, pets, *RECIPE)["run"]["preprocessing"].startswith("shorter side 37 (bilinear)")


def test_code_in_a_file_is_refused_and_never_run(state, vit, pets, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": state, "extra": Payload()}, tmp_path / "hostile.pt")
    assert "posix.mkdir" in refusal("layers", tmp_path / "hostile.pt", pets, "--arch", vit)
    assert not (tmp_path / "ran").exists()
    torch.save(torch.nn.Linear(2, 2), tmp_path / "whole.pt")
    assert "model.state_dict()" in refusal("layers", tmp_path / "whole.pt", pets, "--arch", vit)


def test_a_tensor_cannot_reach_past_its_storage(state, vit, pets, tmp_path):
    torch.save(state, tmp_path / "good.pt")
    with zipfile.ZipFile(tmp_path / "good.pt") as good, zipfile.ZipFile(tmp_path / "bad.pt", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name)[:4] if name.endswith("data/1") else good.read(name))
    assert "larger than the data stored for it" in refusal("layers", tmp_path / "bad.pt", pets, "--arch", vit)


@pytest.mark.parametrize("form", ["zip", "stream", "tar"])
def test_damage_gives_a_message_never_a_crash(form, state, vit, pets, tmp_path):
    file = tmp_path / "weights.pt"
    SAVERS[form](state, file)
    good = file.read_bytes()
    file.write_bytes(good[: len(good) // 2])
    assert "cut short or damaged" in refusal("layers", file, pets, "--arch", vit)
    generator = random.Random(0)
    for _ in range(12):
        bad = bytearray(good)
        bad[generator.randrange(4000)] = generator.randrange(256)
        file.write_bytes(bad)
        done = execute("layers", file, pets, "--arch", vit, "--per-class", 2)
        assert done.returncode in (0, 1) and "fault in unseen" not in done.stderr, done.stderr
