"""Downloads and the shared cache, against a local mock and huggingface_hub."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir
from mock_hub import COMMIT, MockHub
from support import UNSEEN, refusal, run

FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


@pytest.fixture
def hub(vit, tmp_path, monkeypatch):
    hub = MockHub(vit)
    hub.cache = tmp_path / "home/hub"
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_ENDPOINT", hub.url(hub.api))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield hub
    hub.stop()


def test_what_we_download_is_huggingface_hubs_too(hub, vit, pets):
    result = run("layers", "owner/model", pets)
    assert result["run"]["revision"] == COMMIT and result["layers"] == run("layers", vit, pets)["layers"]
    for name in FILES:
        found = hf_hub_download("owner/model", name, cache_dir=hub.cache, local_files_only=True)
        assert Path(found).read_bytes() == (vit / name).read_bytes()
    assert scan_cache_dir(hub.cache).warnings == []

    for name, requests in (("owner/model", 1), (f"owner/model@{COMMIT}", 0), ("owner/model@refs/pr/1", 1)):
        hub.requests.clear()
        run("layers", name, pets)
        assert [method for _, method, _, _ in hub.requests] == ["HEAD"] * requests


def test_a_cache_that_huggingface_hub_filled_works_offline_and_when_the_hub_is_down(hub, pets, tmp_path):
    cache = tmp_path / "elsewhere"
    for name in FILES:
        hf_hub_download("owner/model", name, cache_dir=cache, endpoint=hub.url(hub.api))
    before = sorted(cache.rglob("*"))
    hub.requests.clear()
    offline = {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "True"}
    assert run("layers", "owner/model", pets, env=offline)["samples"] == 36
    assert str(cache / "models--owner--other") in refusal("layers", "owner/other", pets, env=offline)
    assert hub.requests == []
    hub.stop()
    assert run("layers", "owner/model", pets, env={"HF_HUB_CACHE": str(cache)})["samples"] == 36
    assert sorted(cache.rglob("*")) == before
    assert "cannot be reached" in refusal("layers", "owner/model", pets)


def test_a_cache_that_cannot_be_written_serves_what_it_holds(hub, pets, tmp_path):
    cache = tmp_path / "elsewhere"
    for name in FILES:
        hf_hub_download("owner/model", name, cache_dir=cache, endpoint=hub.url(hub.api))
    for path in (cache, *cache.rglob("*")):
        path.chmod(0o555)
    without_privilege = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*without_privilege, UNSEEN, "layers", "owner/model", pets]
    assert subprocess.run(command, env=os.environ | {"HF_HUB_CACHE": str(cache)}, capture_output=True).returncode == 0
    assert not list(cache.rglob(".no_exist/*"))


def test_redirects_are_followed_and_the_token_stays_with_the_hub(hub, pets):
    hub.cache.mkdir(parents=True)
    (hub.cache.parent / "token").write_text("hf_secret\n")
    run("layers", "old/name", pets)
    seen = {(server, headers["Authorization"]) for server, _, _, headers in hub.requests}
    assert seen == {(hub.api, "Bearer hf_secret"), (hub.files, None)}


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_broken_download_resumes(honours_ranges, hub, pets):
    hub.stops_at = 5000
    assert "stopped at 5 kB" in refusal("layers", "owner/model", pets)
    assert not list(hub.cache.glob("*/snapshots/*/model.safetensors"))
    hub.stops_at, hub.honours_ranges = None, honours_ranges
    hub.requests.clear()
    run("layers", "owner/model", pets)
    assert [headers["Range"] for server, _, _, headers in hub.requests if server is hub.files] == ["bytes=5000-"]
    assert not list(hub.cache.rglob("*.incomplete"))


def test_wrong_bytes_never_enter_the_cache(hub, pets):
    hub.tamper = lambda data: data[:-1] + bytes([data[-1] ^ 1])
    assert "checksum" in refusal("layers", "owner/model", pets)
    assert len(list(hub.cache.glob("*/blobs/*"))) == 2


def test_two_processes_download_once(hub, pets):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: run("layers", "owner/model", pets), range(2))
    assert first["layers"] == second["layers"]
    assert sum(server is hub.files for server, _, _, _ in hub.requests) == 1


def test_each_failure_has_its_own_message(hub, pets):
    assert "check the spelling" in refusal("layers", "owner/modle", pets)
    assert "no such revision" in refusal("layers", "owner/model@v9", pets)
    assert "not a Hugging Face id" in refusal("layers", "./no/such/folder", pets)
    hub.statuses = [(403, {"X-Error-Code": "GatedRepo"})]
    assert "gated" in refusal("layers", "owner/model", pets)
    hub.statuses = [(302, {"Location": "/round"})] * 11
    assert "circle" in refusal("layers", "owner/model", pets)
    hub.statuses = [(200, {"X-Repo-Commit": "../..", "ETag": "x"})]
    assert "HF_ENDPOINT" in refusal("layers", "owner/model", pets)
    hub.statuses = [(503, {}), (429, {})]
    assert run("layers", "owner/model", pets)["samples"] == 36
