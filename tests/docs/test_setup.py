"""Runs the snippets that build, install or benchmark: each in a new clone and a new environment, on real models."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image
from snippets import SNIPPETS, shell
from support import ROOT, run, write_images

pytestmark = pytest.mark.setup

ROUTES = [snippet.text for snippet in SNIPPETS if snippet.page == "install.md"]
NAMES = ["folder", "git", "wheel", "own torch", "conda", "c++"]
MODEL = "facebook/dinov2-small"
# Each has a permissive licence, or can be had under the LGPL.
MAY_BE_BUNDLED = """acl archive brotlicommon brotlidec bz2 com_err crypto curl ffi gmp gnutls gssapi_krb5 hogweed hwy
icudata icuuc idn2 k5crypto keyutils krb5 krb5support lber ldap lz4 lzma nettle nghttp2 nghttp3 p11 psl rtmp sasl2 ssh2
ssl tasn1 tomlplusplus unistring vips xml2 zstd"""


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    yield tmp_path / "clone"
    for folder in tmp_path.iterdir():
        shutil.rmtree(folder)  # Each environment takes gigabytes.


@pytest.fixture
def env(tmp_path):
    caches = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    own = {"XDG_CACHE_HOME": caches, "MAMBA_ROOT_PREFIX": str(tmp_path / "conda"), "PIP_COMPILE": "0"}
    return {**os.environ, **own, "PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}"}


def check_wheel(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA"))).decode()
    bundled = {match[1] for name in names if (match := re.match(r"unseen\.libs/lib([^-.]+)", name))}
    assert {"vips", "curl"} <= bundled <= set(MAY_BE_BUNDLED.split())
    assert re.search(r"Requires-Dist: torch==\d+\.\d+\.\*", metadata) and "unseen/commands.pyi" in names


@pytest.mark.parametrize(("name", "script"), list(zip(NAMES, ROUTES, strict=True))[:-1], ids=NAMES[:-1])
def test_installing(name, script, clone, env, tmp_path):
    if name != "conda":
        subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    if name == "own torch":
        shell("pip install 'torch==2.16.*'", clone, env)
    shell(script, clone, env)
    if name == "wheel":
        check_wheel(next(clone.glob("dist/*.whl")))
    shutil.rmtree(clone)

    photos = write_images(tmp_path / "photos", {"a": 4, "b": 4})
    for kind in ("bmp", "ppm", "jpg", "webp", "tiff", "gif"):
        Image.open(photos / "a/000.png").save(photos / f"a/copy.{kind}")
    prefix = "micromamba run --name unseen " if name == "conda" else ""
    program = f"import json, unseen; print(json.dumps(unseen.layers('{MODEL}', 'photos', no_cache=True).to_dict()))"
    expected = [layer["knn"] for layer in run("layers", MODEL, photos)["layers"]]
    for command in (f"unseen layers {MODEL} photos --strict --json --out report", f'python -c "{program}"'):
        result = json.loads(shell(prefix + command, tmp_path, env))
        assert [layer["knn"] for layer in result["layers"]] == pytest.approx(expected)


def test_the_demo_and_the_cpp_example(clone, env, tmp_path):
    readme = next(snippet.text for snippet in SNIPPETS if snippet.page == "README.md")
    assert re.findall(r"^make \w+", readme, re.MULTILINE) == ["make demo", "make test"]  # .ci/run runs the second.
    assert "separates the 10 classes best" in shell("make demo", clone, env)
    assert "separates the 10 classes best" in shell(ROUTES[-1].replace("~/.local", f"{tmp_path}/prefix"), clone, env)
    assert "layers" in shell("prefix/bin/unseen --help", tmp_path, env)


@pytest.mark.parametrize("table", ["layers", "features", "int8", "kmeans", "indices", "python", "training"])
def test_benchmarks_at_a_small_size(table, tmp_path):
    if table == "training" and "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no bf16")
    page = tmp_path / "page.md"
    page.write_text(f"<!-- bench: {table} -->\n<!-- end -->\n")
    size = {"training": 2, "features": 16}.get(table, 100)
    shell(f'make bench ARGS="{table} --models PVT-Tiny --sizes {size} --rounds 1 --page {page}"', ROOT, os.environ)
    assert re.search(r"\| \d+\.\d+ \|", page.read_text())
