"""The feature cache. Whatever it serves must be what a run without it gives."""

import os
import shutil
import signal
import stat
import subprocess
import time

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from support import UNSEEN, edit_json, read_tensors, refusal, run, write_images

FASHION = "/usr/share/datasets/fashion-mnist"


@pytest.fixture
def cached(cache):
    return lambda *arguments, **env: run(*arguments, env={"UNSEEN_CACHE_DIR": cache.parent, **env})


@pytest.fixture
def reused(cached, tmp_path):
    """Extracts features with the cache and without, requires that they agree, and gives the rows that it served."""

    def extract(model, data, *options, **env):
        served = cached("features", model, data, *options, "--out", tmp_path / "a.safetensors", **env)["run"]["cached"]
        run("features", model, data, *options, "--no-cache", "--out", tmp_path / "b.safetensors")
        ours, fresh = (read_tensors(tmp_path / f"{name}.safetensors")[0] for name in "ab")
        torch.testing.assert_close(ours, fresh)
        return served

    return extract


def test_a_second_run_on_2500_images_is_served_whole(vit, cached):
    first, second = (cached("layers", vit, FASHION, "--per-class", 250, "--restarts", 1) for _ in range(2))
    assert (first["run"]["cached"], second["run"]["cached"]) == (0, 2500)
    assert {**first, "run": None} == {**second, "run": None}


def test_commands_serve_each_other_and_write_nothing_new(vit, pets, cached, reused, cache):
    cached("evaluate", vit, pets)
    files = set(cache.iterdir())
    assert cached("layers", vit, pets, "--layers", "layer.1,layer.2")["run"]["cached"] == 36
    assert reused(vit, pets) == 36
    assert set(cache.iterdir()) == files
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


@pytest.mark.parametrize("key", ["classifier.bias", "vit.embeddings.cls_token"])
def test_one_changed_weight_is_never_served_stale(key, vit_copy, pets, reused):
    reused(vit_copy, pets)
    file = vit_copy / "model.safetensors"
    before, weights = file.stat(), {name: tensor.clone() for name, tensor in load_file(file).items()}
    weights[key].view(-1)[0] += 0.5
    save_file(weights, file, {"format": "pt"})
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reused(vit_copy, pets) == 0


def test_images_count_by_their_content_alone(vit, pets, reused, tmp_path):
    data = shutil.copytree(pets, tmp_path / "data")
    image = data / "cat/003.bmp"
    Image.new("RGB", (40, 30), "red").save(image)
    assert reused(vit, data) == 0
    before = image.stat()
    Image.new("RGB", (40, 30), "blue").save(image)
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (image.stat().st_size, reused(vit, data)) == (before.st_size, 36)
    write_images(data, {"ant": 5}, size=(20, 20))
    assert reused(vit, data.rename(tmp_path / "moved")) == 37


def test_changed_preprocessing_is_never_served_stale(vit_copy, pets, reused):
    assert [reused(vit_copy, pets, "--precision", "fp32") for _ in range(2)] == [0, 36]
    for option in (["--mean", 0.4], ["--filter", "bicubic"], ["--size", "40,32"], ["--no-exif"], ["--pool", "mean"]):
        assert reused(vit_copy, pets, "--precision", "fp32", *option) == 0, option
    edit_json(vit_copy / "preprocessor_config.json", image_std=[0.5, 0.5, 0.4])
    assert reused(vit_copy, pets, "--precision", "fp32") == 0
    edit_json(vit_copy / "config.json", hidden_act="relu")
    assert reused(vit_copy, pets, "--precision", "fp32") == 0


def test_precisions_are_kept_apart(vit, pets, cached):
    cached("layers", vit, pets, "--precision", "fp32")
    outcome = cached("layers", vit, pets)["run"]
    assert outcome["cached"] == (36 if outcome["precision"] == "fp32" else 0)


def test_notes_and_skipped_images_survive(vit, pets, cached, tmp_path):
    data = shutil.copytree(pets, tmp_path / "data")
    Image.new("RGBA", (9, 9)).save(data / "cat/clear.png")
    (data / "dog/empty.png").touch()
    first, second = (cached("layers", vit, data) for _ in range(2))
    assert "1 image: transparency dropped." in first["notes"] and len(first["skipped"]) == 1
    assert (second["notes"], second["skipped"], second["run"]["cached"]) == (first["notes"], first["skipped"], 37)


@pytest.mark.parametrize("seed", range(6))
def test_damaged_entries_are_computed_again(seed, vit, pets, reused, cache):
    reused(vit, pets, "--precision", "fp32")
    for file in cache.iterdir():
        data = bytearray(file.read_bytes())
        place = int(np.random.default_rng(seed).integers(len(data) if seed % 2 else 600))
        data[place] ^= 0x01
        file.write_bytes(data[:place] if seed > 3 else data)
    assert [reused(vit, pets, "--precision", "fp32") for _ in range(2)] == [0, 36]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_pass_resumes(stop, wide_vit, reused, cache, tmp_path):
    options = ["--per-class", "300", "--precision", "fp32"]
    command = [UNSEEN, "features", wide_vit, FASHION, *options, "--threads", "1", "--out", tmp_path / "f.safetensors"]
    with subprocess.Popen(command, env={**os.environ, "UNSEEN_CACHE_SIZE": "2MB"}) as process:
        while process.poll() is None and not any(cache.glob("*.safetensors")):
            time.sleep(0.005)
        process.send_signal(stop)
    assert 0 < reused(wide_vit, FASHION, *options) < 3000


def test_two_processes_share_it(vit, reused, tmp_path):
    options = [vit, FASHION, "--per-class", "200"]
    runs = [subprocess.Popen([UNSEEN, "features", *options, "--out", tmp_path / f"{i}.safetensors"]) for i in range(3)]
    assert [process.wait() for process in runs] == [0, 0, 0]
    torch.testing.assert_close(*(read_tensors(tmp_path / f"{i}.safetensors")[0] for i in (0, 2)))
    assert reused(*options) == 2000


def test_the_least_recently_used_go_first_at_the_limit(vit, pets, cached, cache):
    def served(mean, limit="1GB"):
        options = ["--precision", "fp32", "--mean", mean]
        return cached("layers", vit, pets, *options, UNSEEN_CACHE_SIZE=limit)["run"]["cached"]

    assert [served(mean) for mean in (0.1, 0.2, 0.1)] == [0, 0, 36]
    limit = 1.3 * sum(file.stat().st_size for file in cache.iterdir())
    assert served(0.3, f"{limit / 1000:.1f} kB") == 0
    assert sum(file.stat().st_size for file in cache.iterdir()) <= limit
    assert [served(mean) for mean in (0.1, 0.3, 0.2)] == [36, 36, 0]


def test_a_cache_that_is_too_small_or_unusable_costs_only_a_note(vit, pets, cached, tmp_path):
    (tmp_path / "file").touch()
    expected = run("layers", vit, pets)["layers"]
    for env in ({"UNSEEN_CACHE_SIZE": "1 kb"}, {"UNSEEN_CACHE_DIR": tmp_path / "file"}):
        result = cached("layers", vit, pets, **env)
        assert result["layers"] == expected and any("kept in the cache" in note for note in result["notes"])
    assert "500MB or 20GB" in refusal("layers", vit, pets, env={"UNSEEN_CACHE_SIZE": "lots"})


def test_nothing_is_kept_under_no_cache_or_in_training(vit, pets, cached, cache, tmp_path):
    cached("layers", vit, pets, "--no-cache")
    cached("finetune", vit, pets, "--steps", 2, "--batch-size", 4, "--out", tmp_path)
    assert not cache.exists()


def test_listing_and_clearing_touch_only_our_files(vit, vit_copy, pets, cached, cache):
    cached("layers", vit, pets)
    cached("layers", vit_copy, pets, "--mean", 0.3, "--per-class", 10)
    listed = cached("cache")
    assert {model["name"]: model["images"] for model in listed["models"]} == {str(vit): 36, str(vit_copy): 30}
    assert listed["bytes"] == sum(file.stat().st_size for file in cache.iterdir())
    (cache / "mine.safetensors").write_text("mine")
    cached("cache", "--clear", "--model", vit)
    assert [model["name"] for model in cached("cache")["models"]] == [str(vit_copy)]
    cached("cache", "--clear")
    assert [file.name for file in cache.iterdir()] == ["mine.safetensors"]


def test_weights_that_are_overwritten_during_a_pass_stop_it_and_are_not_kept(wide_vit, reused, cache, tmp_path):
    file = shutil.copytree(wide_vit, tmp_path / "model") / "model.safetensors"
    original, options = file.read_bytes(), [FASHION, "--per-class", "200", "--precision", "fp32"]
    command = [UNSEEN, "features", file.parent, *options, "--threads", "1", "--out", tmp_path / "f.safetensors"]
    env = {**os.environ, "UNSEEN_CACHE_SIZE": "2MB"}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process, file.open("r+b") as opened:
        while process.poll() is None and not any(cache.glob("*.safetensors")):
            time.sleep(0.005)
        opened.seek(-4000, os.SEEK_END)
        opened.write(bytes(4000))
        opened.flush()
        assert "written to while it was in use" in process.stderr.read()
    file.write_bytes(original)
    assert reused(file.parent, *options) > 0


def test_a_shallow_pass_stays_shallow(vit, pets, cached):
    served = [
        cached("layers", vit, pets, "--layers", name, "--precision", "fp32")["run"]["cached"]
        for name in ("layer.1", "layer.1", "layer.2")
    ]
    assert served == [0, 36, 0]
