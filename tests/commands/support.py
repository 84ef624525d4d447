"""Runs the command as a user does, and makes small inputs for it."""

import csv
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors import safe_open
from safetensors.torch import save_file

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("UNSEEN_BUILD", ROOT / "build")) / "bin"
UNSEEN = PROGRAMS / "unseen"
ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]
DEVICES = ["cpu", pytest.param("cuda", marks=ON_GPU)]
TINY_VIT = {"hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 40}


def execute(*arguments, env=None):
    """Each run has a new cache unless `env` names one, so that no test compares features with themselves."""
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "UNSEEN_CACHE_DIR": cache, **{name: str(value) for name, value in (env or {}).items()}}
        return subprocess.run([UNSEEN, *map(str, arguments)], capture_output=True, text=True, env=env, timeout=900)


def run(*arguments, env=None):
    """The Result of a command that must succeed."""
    done = execute(*arguments, "--json", env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments, env=None):
    """The message of a command that must fail with a cause and a remedy."""
    done = execute(*arguments, env=env)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert "error: " in done.stderr and "\n  fix: " in done.stderr and "fault in unseen" not in done.stderr, done.stderr
    return done.stderr


def unavailable(reason):
    """Skips the test, unless everything must run."""
    (pytest.fail if os.environ.get("UNSEEN_TEST_STRICT") else pytest.skip)(reason)


def read_tensors(path):
    with safe_open(path, "pt") as file:
        return {key: file.get_tensor(key) for key in file.keys()}, file.metadata()  # noqa: SIM118


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return float((actual - expected).norm() / expected.norm())


def write_images(root, counts, size=(40, 30)):
    """`counts` maps folders to numbers of images. Each folder's noise has a tint of its own."""
    for index, (folder, count) in enumerate(counts.items()):
        random = np.random.default_rng(index)
        tint = random.integers(0, 120, 3)
        (root / folder).mkdir(parents=True, exist_ok=True)
        for i in range(count):
            pixels = random.integers(0, 80, (size[1], size[0], 3)) + tint + random.integers(0, 50, 3)
            Image.fromarray(pixels.astype(np.uint8)).save(root / folder / f"{i:03}.png")
    return root


def scramble(model):
    """Fresh models have zero biases and unit norms, which would hide a tensor that is loaded in the wrong place."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            noise = torch.randn(tensor.shape, generator=generator)
            if tensor.ndim > 1:
                tensor.copy_(noise / tensor[0].numel() ** 0.5)
            else:
                is_gain = name.endswith(("weight", "running_var", "lambda1"))
                tensor.copy_((0.2 * noise).exp() if is_gain else 0.2 * noise)
    return model.eval()


def save_vit(folder, labels=("dog", "cat", "bird"), side=32, **settings):
    config = transformers.ViTConfig(**{**TINY_VIT, "patch_size": 8, **settings}, image_size=side)
    config.id2label = dict(enumerate(labels))
    model = scramble(transformers.ViTForImageClassification(config))
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": side, "width": side}).save_pretrained(folder)
    return model


def save_resnet(folder, labels=("dog", "cat", "bird"), side=48):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 24, 40], depths=[1, 1, 1])
    config.id2label = dict(enumerate(labels))
    model = scramble(transformers.ResNetForImageClassification(config))
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": side, "width": side}, image_std=[0.2, 0.3, 0.4]).save_pretrained(
        folder
    )
    return model


def dump_pixels(folder, paths, model="-"):
    """Decoded (or, given a model, preprocessed) pixels by path, and the reasons for those that have none."""
    subprocess.run([PROGRAMS / "dump_pixels", folder / "pixels.safetensors", model, *paths], check=True)
    return read_tensors(folder / "pixels.safetensors")


def dump_step(what, model, tensors, device="cpu", **metadata):
    """See tests/support/dump_step.cpp."""
    with tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder, "in.safetensors"), Path(folder, "out.safetensors")
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, given, {"": "", **metadata})
        subprocess.run([PROGRAMS / "dump_step", what, model, given, made, device], check=True)
        return read_tensors(made)[0]
