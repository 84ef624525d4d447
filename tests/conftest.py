import os
import shutil
import tarfile
from pathlib import Path

import huggingface_hub.constants
import pytest
import torch
from support import read_tensors, run, save_vit, unavailable, write_images
from tiny_clip import TinyClip

torch.set_grad_enabled(False)

# The oracles' HTTP client overflows on a wait of more than 24 days, which is how some environments say "no limit".
huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT = min(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT, 3600)
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)


@pytest.fixture(autouse=True)
def device(request, monkeypatch):
    """The programs of a test run on the CPU, unless it is marked `gpu`."""
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """The folder of the files of a new feature cache, for calls in this process and for programs that it starts."""
    root = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("UNSEEN_CACHE_DIR", str(root))
    return root / "features-1"


@pytest.fixture(scope="session")
def wide_vit(tmp_path_factory):
    """A few milliseconds and a few megabytes of activations per image."""
    folder = tmp_path_factory.mktemp("wide")
    save_vit(folder, side=224, patch_size=16, num_hidden_layers=2)
    return folder


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """Gives a file of UNSEEN_TEST_DATA, or the unpacked folder of the archive of that name."""
    root = tmp_path_factory.mktemp("real")

    def find(name):
        source = Path(os.environ.get("UNSEEN_TEST_DATA", "UNSEEN_TEST_DATA"))
        if (source / name).is_file():
            return source / name
        if not (source / f"{name}.tar").exists():
            unavailable(f"set UNSEEN_TEST_DATA to the folder that holds {name}")
        if not (root / name).exists():
            with tarfile.open(source / f"{name}.tar") as archive:
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extractall(root)
        return root / name

    return find


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vit")
    save_vit(folder)
    return folder


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return TinyClip(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def vit_copy(vit, tmp_path):
    return shutil.copytree(vit, tmp_path / "model")


@pytest.fixture(scope="session")
def pets(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("pets"), {"bird": 12, "cat": 12, "dog": 12})


@pytest.fixture
def features(tmp_path):
    """Runs `unseen features` in fp32, and gives the tensors."""
    files = (tmp_path / f"features{i}.safetensors" for i in range(1000))

    def extract(model, data, *options, env=None):
        file = next(files)
        precision = () if "--precision" in options else ("--precision", "fp32")
        run("features", model, data, "--out", file, *precision, *options, env=env)
        return read_tensors(file)[0]

    return extract
