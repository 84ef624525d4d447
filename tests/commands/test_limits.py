"""Input past a limit, or made to do harm, is refused within a few seconds of CPU and 2 GB of memory."""

import gzip
import io
import json
import resource
import struct
import subprocess
import zipfile
import zlib

import numpy as np
import pytest
import torch
from mock_hub import COMMIT, MockHub
from support import UNSEEN, edit_json, refusal, run

DEEP = "[" * 100_000 + "]" * 100_000
LONG = 300_000
TENSOR = '{"a": {"dtype": "F32", "shape": %s, "data_offsets": [0, %s]}}'


def capped(*arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return subprocess.run(
        [UNSEEN, *map(str, arguments), "--threads", "1"], capture_output=True, text=True, preexec_fn=limit
    )


def refused(*arguments):
    done = capped(*arguments)
    assert done.returncode == 1 and "\n  fix: " in done.stderr and "fault in unseen" not in done.stderr, done.stderr[
        :999
    ]
    return done.stderr


def npy_header(shape):
    text = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text


def write_sparse(path, head, size):
    with path.open("wb") as file:
        file.write(head)
        file.truncate(len(head) + size)


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(999))) + chunk(b"IEND", b"")


def boastful_zip(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(1000))
    size = struct.pack("<I", 1000)
    return buffer.getvalue().replace(size, struct.pack("<I", 2**32 - 2))


def safetensors(header):
    return struct.pack("<Q", len(header)) + header.encode()


@pytest.mark.parametrize(
    ("name", "head", "hole", "cause"),
    [
        ("wide/a/1.png", png(60_000, 60_000), 0, "the limit is 300,000,000"),
        ("wide/a/1.bmp", b"BM" + struct.pack("<IiiIiiHH", 0, 0, 54, 40, 60_000, 60_000, 1, 24), 99, "1.bmp"),
        ("wide/a/1.pgm", b"P5 60000 60000 255\n", 99, "1.pgm"),
        ("wide/a/1.jpg", b"\xff\xd8\xff", 2 * 10**9, "the limit for such a file is 1"),
        ("wide.npy", npy_header((1, 40_000, 40_000)), 40_000**2, "the limit is 300,000,000"),
        ("many.npy", npy_header((10**8, 2, 5)), 10**9, "the limit is 20,000,000"),
        ("short.npy", npy_header((10**18, 10**18, 32)), 99, "cut short"),
        ("bomb.npz", boastful_zip("images.npy"), 0, "cut short"),
        ("train-images-idx3-ubyte.gz", gzip.compress(struct.pack(">4I", 0x803, *[2**32 - 1] * 3)), 0, "cut short"),
        ("list.csv", b"path,label\n", 3 * 10**9, "the limit for such a file is 2"),
        ("list.csv", b"path,label\n" + b"," * 10**7 * 5, 0, "a line of over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data(name, head, hole, cause, vit, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    write_sparse(tmp_path / name, head, hole)
    assert cause in refused("features", vit, tmp_path / name.split("/")[0], "--out", tmp_path / "out.safetensors")


@pytest.mark.parametrize(
    ("name", "head", "hole", "cause"),
    [
        ("config.json", f'{{"a": {DEEP}}}'.encode(), 0, "nested more than 64"),
        ("config.json", b"{", 10**9, "the limit for such a file is 100"),
        ("preprocessor_config.json", b'{"size": 1000000}', 0, "every side at most"),
        ("preprocessor_config.json", json.dumps({"image_processor_type": "x" * LONG}).encode(), 0, "not supported"),
        ("model.safetensors", struct.pack("<Q", 10**9), 2 * 10**9, "not a safetensors file"),
        ("model.safetensors", safetensors(f'{{"a": {DEEP}}}'), 0, "nested more than 64"),
        ("model.safetensors", safetensors('{"a": [' + "{}," * 10**6 + "{}]}"), 0, "does not describe tensors"),
        ("model.safetensors", safetensors(TENSOR % ("[1]", "1281e30")), 4, "does not fit"),
        ("model.safetensors", safetensors(TENSOR % (f"[0, {2**62}, {2**62}]", 0)), 4, "does not fit"),
        ("model.safetensors.index.json", b'{"weight_map": {"a": "../../../etc/passwd"}}', 0, "weight_map"),
        ("pytorch_model.bin", boastful_zip("a/data.pkl"), 0, "cut short"),
        ("pytorch_model.bin", b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19." + b"]" * 10**7, 0, "far longer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_checkpoint(name, head, hole, cause, vit_copy, pets):
    if "model" in name:
        (vit_copy / "model.safetensors").unlink()
    write_sparse(vit_copy / name, head, hole)
    assert cause in refused("evaluate", vit_copy, pets)


@pytest.mark.parametrize(
    "changes",
    [
        {"image_size": {"height": 32, "width": 3.1e303}},
        {"num_hidden_layers": 10**6},
        {"hidden_size": 10**6},
        {"num_attention_heads": 7},
    ],
)
def test_a_config_that_promises_more_than_the_weights_hold(changes, vit_copy, pets):
    edit_json(vit_copy / "config.json", **changes)
    assert "model" in refused("evaluate", vit_copy, pets)


def test_what_is_nested_inside_a_file(tmp_path):
    metadata = {"format": "unseen.features", "format_version": "1", "data": DEEP}
    (tmp_path / "deep.safetensors").write_bytes(safetensors(json.dumps({"__metadata__": metadata})))
    assert "nested more than 64" in refused("layers", "--features", tmp_path / "deep.safetensors")
    for dots, cause in ((LONG, "dots"), (9000, "study.toml")):
        (tmp_path / "study.toml").write_text("a" + ".a" * dots + " = 1")
        assert cause in refused("study", tmp_path / "study.toml", "--out", tmp_path / "out")


def test_long_names_and_cells(vit_copy, pets, tmp_path):
    edit_json(vit_copy / "config.json", id2label={"0": "dog", "1": "cat", "2": "n01440764 " + "x" * LONG})
    assert "bird" in refused("evaluate", vit_copy, pets)
    (tmp_path / "votes.csv").write_text("path,label,selected,annotators\na,b,1" + " 000" * LONG + ",9\n")
    assert "not a count" in refused("sample", tmp_path / "votes.csv", "--method", "top-images")


@pytest.mark.parametrize(
    "text", [f"a = {DEEP}", "a" + ".a" * 200 + " = 1", f'{{"a": {DEEP}}}', "a = [" + "1," * 10**7], ids=range(4)
)
def test_a_config_file_or_a_study(text, vit, pets, tmp_path):
    (tmp_path / "file.toml").write_text(text)
    assert "file.toml" in refused("layers", vit, pets, "--config", tmp_path / "file.toml")
    assert "file.toml" in refused("study", tmp_path / "file.toml", "--out", tmp_path / "out")


def test_an_archive_writes_nothing_under_its_members_names(vit, tmp_path):
    (tmp_path / "deep").mkdir()
    np.savez(tmp_path / "deep/arrays.npz", images=np.zeros((4, 8, 8), np.uint8), labels=np.arange(4) % 2)
    torch.save({"w": torch.ones(1)}, tmp_path / "deep/weights.pt")
    for name in ("arrays.npz", "weights.pt"):
        with zipfile.ZipFile(tmp_path / "deep" / name, "a") as archive:
            for member in ("../escaped.txt", str(tmp_path / "absolute.txt")):
                archive.writestr(zipfile.ZipInfo(member), "out")
    before = set(tmp_path.rglob("*"))
    assert run("duplicates", tmp_path / "deep/arrays.npz")["samples"] == 4
    assert "weights.pt" in refusal("layers", tmp_path / "deep/weights.pt", tmp_path / "deep/arrays.npz", "--arch", vit)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Repo-Commit": "../../escaped", "ETag": "abc"},
        {"X-Repo-Commit": COMMIT, "ETag": '"../../../escaped"'},
        {"X-Repo-Commit": COMMIT, "ETag": "a" * 50_000},
    ],
)
def test_a_hub_cannot_name_a_file_outside_the_cache(headers, vit, pets, tmp_path):
    hub = MockHub(vit)
    hub.statuses = [(200, headers)] * 9
    env = {"HF_ENDPOINT": hub.url(hub.api), "HF_HUB_CACHE": tmp_path / "a/b/hub", "HF_HUB_OFFLINE": 0, "NO_PROXY": "*"}
    assert "lacks the commit, ETag or size" in refusal("evaluate", "owner/model", pets, env=env)
    hub.stop()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
