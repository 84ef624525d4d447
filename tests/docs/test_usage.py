"""Runs each page's snippets, in order, on the files that they name. Tiny models stand in for those of the hub."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from snippets import SNIPPETS, shell
from support import ROOT, UNSEEN, run, scramble, write_images
from tiny_clip import TinyClip

FLOWERS = ["daisy", "orchid", "poppy", "rose", "sunflower", "tulip"]
SHAPES = re.findall(
    r"\w+", "airplane bear bicycle bird boat bottle car cat chair clock dog elephant keyboard knife oven truck"
)
BLOCKS = {"hidden_size": 8, "num_hidden_layers": 9, "num_attention_heads": 1, "image_size": 16, "patch_size": 16}
STAND_INS = {
    "google/vit-base-patch16-224": ("vit", {**BLOCKS, "intermediate_size": 8}),
    "facebook/dinov2-small": ("dinov2", BLOCKS),
    "microsoft/resnet-50": ("resnet", {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 2]}),
    "microsoft/swin-tiny-patch4-window7-224": (
        "swin",
        {"image_size": 16, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2},
    ),
}


def repository(hub, name):
    return hub / f"models--{name.replace('/', '--')}"


def snapshot(hub, name):
    folder = repository(hub, name)
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text("0" * 40)
    (folder / "snapshots" / ("0" * 40)).mkdir(parents=True)
    return folder / "snapshots" / ("0" * 40)


def write_shifts(home):
    for width, folder in enumerate(("new-photos", "pacs/photo", "pacs/sketch", "pacs/art_painting"), 40):
        write_images(home / folder, dict.fromkeys(FLOWERS[:2], 4), size=(width, 30))
    for photo in home.glob("photos/*/*"):
        (home / "masks" / photo.parent.name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.tri(30, 40, -5, bool)).save(home / "masks" / photo.parent.name / photo.name)
    (home / "cue-conflict/cat").mkdir(parents=True)
    shutil.copy(home / "photos/rose/000.png", home / "cue-conflict/cat/cat1-dog1.png")
    for name in ("imagenet", "imagenetv2"):
        (home / f"{name}.csv").write_text("model,img_size,top1\na,224,70\na,288,72\nb,224,80\n")
    for name in ("candidates", "original"):
        (home / f"{name}.csv").write_text(
            "path,label,selected,annotators\n" + "".join(f"{i},a,9,10\n" for i in range(20))
        )


def write_outliers(home):
    shutil.copytree(
        repository(home / "hub", "timm/resnet18.a1_in1k"), repository(home / "hub", "timm/wide_resnet50_2.racm_in1k")
    )
    write_images(home / "others", {**dict.fromkeys(FLOWERS, 0), "weeds": 10, "eurosat": 10, "more-photos": 99})
    for name in ("weeds", "eurosat", "more-photos"):
        (home / "others" / name).rename(home / name)
    write_images(home / "mvtec/bottle", {"train/good": 3, "test/good": 2, "test/crack": 2})


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("manual")
    for name, (kind, settings) in STAND_INS.items():
        config = transformers.AutoConfig.for_model(
            kind, id2label=dict(enumerate(FLOWERS + SHAPES * (kind == "resnet"))), **settings
        )
        model, folder = (
            scramble(transformers.AutoModelForImageClassification.from_config(config)),
            snapshot(home / "hub", name),
        )
        model.save_pretrained(folder)
        transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
        if kind == "vit":
            torch.save(model.state_dict(), home / "finetuned.pt")
    for name in ("efficientnet_b0", "resnet18"):
        model = scramble(timm.create_model(name))
        timm.models.save_for_hf(
            model, snapshot(home / "hub", model.pretrained_cfg["hf_hub_id"]), safe_serialization=True
        )
    TinyClip(snapshot(home / "hub", "openai/clip-vit-base-patch32"))
    torch.save(torchvision.models.resnet50(num_classes=len(FLOWERS)).state_dict(), home / "best.pth")
    (home / "classes.txt").write_text("\n".join(FLOWERS))

    shutil.copytree(write_images(home / "photos", dict.fromkeys(FLOWERS, 10)), home / "imagenet/val")
    (home / "examples").symlink_to(ROOT / "examples")
    studied = re.findall(r'"(\w+)"', (ROOT / "examples/cifar100.toml").read_text().split("classes =")[1])
    for split, side in (("train", 16), ("test", 17)):
        write_images(home / "data/cifar100" / split, dict.fromkeys(studied, 4), size=(side, side))
    (home / "cifar100").symlink_to("data/cifar100")
    write_images(home / "calligraphy/train", dict.fromkeys(["csl", "hy", "mf", "shz", "wzm"], 4))
    (home / "scans").mkdir()
    for number in (1, 2):
        shutil.copy(home / f"photos/rose/00{number}.png", home / f"scans/000{number}.png")

    write_shifts(home)
    write_outliers(home)

    features, labels = np.random.default_rng(0).normal(size=(40, 8)), np.arange(40) % 2
    np.savez(home / "activations.npz", early=features, late=features**2, labels=labels)
    np.save(home / "embeddings.npy", features)
    np.savetxt(home / "labels.txt", labels, fmt="%d")
    return home


@pytest.fixture(autouse=True)
def one_core():
    """The stand-ins' operators are so small that a second thread only waits, above all beside other tests."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    yield
    os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("page", sorted({snippet.page for snippet in SNIPPETS if not snippet.sets_up}))
def test_the_snippets_of(page, home, tmp_path):
    for item in home.iterdir():
        (tmp_path / item.name).symlink_to(item)
    hub = {"HF_HUB_CACHE": str(home / "hub"), "HF_HUB_OFFLINE": "1"}
    env = {**os.environ, **hub, "PATH": f"{UNSEEN.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    run("features", "facebook/dinov2-small", home / "photos", "--out", tmp_path / "photos.safetensors", env=hub)
    program = ""
    for _, language, text in (snippet for snippet in SNIPPETS if snippet.page == page and not snippet.sets_up):
        if language == "python":
            program += text
        elif language == "toml":
            named = re.match(r"# (\S+)", text)
            (tmp_path / (named[1] if named else "unnamed.toml")).write_text(text)
            if not named:
                assert "ranked" in shell("unseen study unnamed.toml --json", tmp_path, env)
        elif language == "slurm":
            assert shell('srun() { shift; "$@"; }\n' + text.replace("10m", "2s"), tmp_path, env)
        elif language == "csv":
            (tmp_path / "list.csv").write_text(text)
            listed = shell(
                "unseen features facebook/dinov2-small list.csv --split all --out l.safetensors --json", tmp_path, env
            )
            assert json.loads(listed)["samples"] == text.count("\n") - 1
        else:
            assert language == "sh" and shell(text, tmp_path, env)
    if program:
        shell(shlex.join([sys.executable, "-c", program]), tmp_path, env)
