"""Meshes and point clouds as people have them. `corrupt` writes what was read as clean.h5."""

import struct

import h5py
import numpy as np
import pytest
from cloud_changes import normalised
from PIL import Image
from scipy import spatial, stats
from support import refusal, run

POINTS = np.random.default_rng(0).normal(size=(64, 3)).round(3)
# Two faces, of areas 1 and 3, one above the other.
CORNERS = [(0, 0, 0), (2, 0, 0), (0, 0, 1), (0, 1, 0), (3, 1, 0), (3, 1, 1), (0, 1, 1)]
FACES = [(0, 1, 2), (3, 4, 5, 6)]


def lines(rows, pattern="{} {} {}"):
    return "".join(pattern.format(*row) + "\n" for row in rows)


def ply_header(form, vertices, faces=0):
    properties = lines("xyz", "property float {}")
    of_faces = f"element face {faces}\nproperty list uchar int vertex_indices\n" if faces else ""
    return f"ply\nformat {form} 1.0\nelement vertex {vertices}\n{properties}{of_faces}end_header\n"


BODY = lines(CORNERS) + "".join(f"{len(face)} {' '.join(map(str, face))}\n" for face in FACES)
MESHES = {
    "plain.off": f"OFF\n7 2 0\n{BODY}",
    "joined.off": f"OFF7 2 0\n{BODY}",
    "windows.OFF": f"OFF\n# a comment\n\n7 2 0\n{BODY}".replace("\n", "\r\n"),
    "unended.off": f"OFF\n7 2 0\n{BODY}".strip(),
    "text.ply": ply_header("ascii", 7, 2) + BODY,
    "binary.ply": ply_header("binary_little_endian", 7, 2).encode()
    + np.float32(CORNERS).tobytes()
    + b"".join(struct.pack(f"<B{len(face)}i", len(face), *face) for face in FACES),
    "parts.obj": "mtllib gone.mtl\n"
    + lines(CORNERS, "v {} {} {}")
    + "vt 0 0\no a\nf 1/1 2/1 3/1\no b\nf -4 -3 -2 -1\n",
}
CLOUDS = {
    "spaces.xyz": lines(POINTS),
    "colours.xyz": "A scan\n64\n" + lines(POINTS, "  {}\t{}\t{}\t255\t0\t0") + "\n\n",
    "pandas.xyz": ",X,Y,Z\n" + lines(np.c_[np.arange(64), POINTS], "{},{},{},{}"),
    "spaced.xyz": lines(POINTS, "{:+}, {:+}, {:+}"),
    "german.xyz": "\ufeffx;y;z\r\n" + lines(POINTS, "{};{};{}\r").replace(".", ","),
    "survey.xyz": lines(np.add(POINTS, (5e5, 6e6, 300))),
    "text.ply": ply_header("ascii", 64) + lines(POINTS),
    "binary.ply": ply_header("binary_big_endian", 64).encode() + POINTS.astype(">f4").tobytes(),
    "vertices.obj": lines(POINTS, "v {} {} {}"),
}
BAD = {
    "empty.off": ("", "no points"),
    "cut.off": (f"OFF\n7 2 0\n{BODY}"[:-10], "damaged"),
    "short.off": (f"OFF\n7 2 0\n{BODY}"[:30], "damaged"),
    "beyond.off": (f"OFF\n7 2 0\n{BODY}".replace("5 6\n", "5 7\n"), "damaged"),
    "boastful.off": (f"OFF\n2000000000 2 0\n{BODY}", "damaged"),
    "nan.off": (f"OFF\n7 2 0\n{BODY}".replace("3 1 1", "nan 1 1"), "NaN"),
    "line.off": ("OFF\n3 1 0\n0 0 0\n1 1 1\n2 2 2\n3 0 1 2\n", "no area"),
    "cut.ply": (CLOUDS["text.ply"][:-200], "damaged"),
    "torn.ply": (CLOUDS["binary.ply"][:-200], "damaged"),
    "headless.ply": (CLOUDS["text.ply"][:45], "damaged"),
    "beyond.obj": (lines(CORNERS, "v {} {} {}") + "f 1 2 9\n", "damaged"),
    "nan.xyz": (lines(POINTS) + "1 nan 2\n", "line 65"),
    "first.xyz": ("1 nan 2\n" + lines(POINTS), "line 1 "),
    "few.xyz": (lines(POINTS[:63]), "63 points, fewer than the 64"),
    "spot.xyz": ("1 2 3\n" * 64, "one place"),
}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(data, out, *options):
    result = run("corrupt", data, "--out", out, "--corruptions", "jitter", "--severities", 1, *options)
    with h5py.File(out / "clean.h5") as file:
        return result, file["data"][:], file["label"][:, 0].tolist()


def is_same_set(cloud, expected):
    return spatial.KDTree(cloud).query(expected)[0].max() < 1e-5


def test_meshes_are_sampled_by_area_and_normalised(tmp_path):
    write(tmp_path / "data/a", MESHES)
    result, clouds, _ = read(tmp_path / "data", tmp_path / "out", "--size", 4096, "--up", "y")
    assert not result["skipped"] and len(clouds) == len(MESHES) and np.allclose(clouds, clouds[0], atol=1e-5)
    assert np.allclose(clouds[0], normalised(clouds[0]), atol=1e-5)
    x, y, z = ((clouds[0] - clouds[0].min(0)) / np.ptp(clouds[0][:, 1])).T
    upper = y > 0.5
    assert stats.binomtest(int(upper[:1024].sum()), 1024, 0.75).pvalue > 1e-3
    assert stats.kstest(x[upper] / 3, "uniform").pvalue > 1e-3
    assert stats.kstest(z[~upper], "beta", (1, 2)).pvalue > 1e-3
    assert not np.allclose(
        read(tmp_path / "data", tmp_path / "other", "--size", 4096, "--up", "y", "--seed", 1)[1], clouds
    )


def test_off_files_stand_as_modelnets_do(tmp_path):
    write(tmp_path / "data", {name: MESHES[name] for name in ("plain.off", "text.ply")})
    _, (off, ply), _ = read(tmp_path / "data", tmp_path / "out")
    assert np.allclose(off, ply[:, [0, 2, 1]] * (1, 1, -1), atol=1e-6)


def test_clouds_in_every_format_read_alike(tmp_path):
    write(tmp_path / "data/a", CLOUDS)
    np.save(tmp_path / "data/a/rows.npy", np.c_[POINTS, POINTS])
    np.save(tmp_path / "data/a/columns.npy", POINTS.T.astype(np.float32))
    Image.new("RGB", (4, 4)).save(tmp_path / "data/a/preview.png")
    result, clouds, _ = read(tmp_path / "data", tmp_path / "out", "--size", 64)
    assert not result["skipped"] and len(clouds) == len(CLOUDS) + 2 and "1 (.png)" in " ".join(result["notes"])
    assert all(is_same_set(cloud, normalised(POINTS)) for cloud in clouds)


def test_a_sorted_scan_is_sampled_all_over(tmp_path):
    write(tmp_path / "data", {"scan.xyz": lines(np.linspace(0, 1, 20_000)[:, None] * (1, 2, 3))})
    _, clouds, _ = read(tmp_path / "data", tmp_path / "out")
    assert stats.kstest(clouds[0, :, 0] / clouds[0, :, 0].max(), "uniform", (-1, 2)).pvalue > 1e-3


def test_bad_files_are_named_and_skipped(tmp_path):
    write(tmp_path / "data/a", {"good.xyz": lines(POINTS), **{name: content for name, (content, _) in BAD.items()}})
    result, clouds, _ = read(tmp_path / "data", tmp_path / "out", "--size", 64)
    reasons = {item["path"]: item["reason"] for item in result["skipped"]}
    assert {name: cause for name, (_, cause) in BAD.items() if cause not in reasons.get(f"a/{name}", "")} == {}
    assert len(clouds) == 1
    assert "a/beyond.obj" in refusal("corrupt", tmp_path / "data", "--out", tmp_path / "strict", "--strict")


def test_mangled_files_give_a_cloud_or_a_reason(tmp_path):
    random, files = np.random.default_rng(0), {}
    for name, content in [*MESHES.items(), *CLOUDS.items()] * 100:
        data = bytearray(content if isinstance(content, bytes) else content.encode())
        for _ in range(random.integers(1, 4)):
            at = random.integers(min(len(data), 250))
            data[at : at + random.integers(3)] = random.choice(
                [b"-", b"9999999999", b"1e308", b"\n", b" ", b"\xff", b""]
            )
        files[f"{len(files)}{name}"] = bytes(data)
    write(tmp_path / "data", files)
    result, clouds, _ = read(tmp_path / "data", tmp_path / "out", "--size", 32)
    assert len(clouds) + len(result["skipped"]) == len(files) and min(len(clouds), len(result["skipped"])) > 100
    assert np.linalg.norm(clouds, axis=2).max() < 1.001


@pytest.mark.parametrize(("kind", "labels"), [("f4", np.uint8([[1], [0], [1]])), ("f8", np.int64([1, 0, 1]))])
def test_modelnets_files_give_their_first_points_as_they_are(kind, labels, tmp_path):
    stored = np.stack([normalised(cloud) for cloud in np.random.default_rng(0).normal(size=(3, 2048, 3))]).astype(kind)
    write(tmp_path / "modelnet", {"shape_names.txt": "bed\nairplane\n", "preview.png": ""})
    for name, sign in (("train0", -1), ("test0", 1), ("test1", 1)):
        with h5py.File(tmp_path / f"modelnet/ply_data_{name}.h5", "w") as file:
            file.create_dataset("data", data=sign * stored, compression="gzip")
            file.update(label=labels, normal=stored)
    result, clouds, read_labels = read(tmp_path / "modelnet", tmp_path / "out")
    assert (clouds == np.tile(stored[:, :1024].astype("f4"), (2, 1, 1))).all()
    assert result["classes"] == ["bed", "airplane"] and read_labels == [1, 0, 1] * 2


def test_an_array_in_other_units_is_scaled(tmp_path):
    np.savez(tmp_path / "data.npz", data=[POINTS * 100, POINTS * 50 + 7], labels=[3, 5])
    _, clouds, labels = read(tmp_path / "data.npz", tmp_path / "out", "--size", 64)
    assert all(is_same_set(cloud, normalised(POINTS)) for cloud in clouds) and labels == [3, 5]


def test_each_cloud_of_an_hdf5_file_is_made_fit(tmp_path):
    ordered = normalised(np.sort(np.random.default_rng(0).normal(size=(2048, 3)), 0))
    with h5py.File(tmp_path / "scans.h5", "w") as file:
        file.update(data=[ordered, ordered / 10, ordered / 2 + (0, 0.5, 0)], label=[0, 1, 2])
    _, clouds, _ = read(tmp_path / "scans.h5", tmp_path / "out")
    assert np.allclose(clouds, clouds[0], atol=1e-5) and abs(clouds[0].mean(0)).max() < 0.03


def test_photos_stay_photos_beside_their_meshes_and_a_model(tmp_path):
    write(tmp_path / "data/a", {"0.obj": MESHES["parts.obj"], "0.ply": MESHES["text.ply"], "../model.h5": ""})
    Image.new("RGB", (8, 8)).save(tmp_path / "data/a/0.png")
    assert run("corrupt", tmp_path / "data", "--corruptions", "fog", "--out", tmp_path / "out")["files"] == 5


def test_hdf5_files_of_something_else(tmp_path):
    for name, content in (
        ("a", {"weights": POINTS}),
        ("b", {"data": POINTS}),
        ("c", {"data": [POINTS], "label": [1, 2]}),
    ):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.update(content)
    (tmp_path / "d.h5").write_bytes((tmp_path / "c.h5").read_bytes()[:1500])
    with h5py.File(tmp_path / "e.h5", "w") as file:
        file["data"] = h5py.ExternalLink(tmp_path / "c.h5", "data")
    causes = ["it has weights", "shape [64, 3]", "labels have shape", "damaged", "no array named 'data'"]
    for name, cause in zip("abcde", causes, strict=True):
        assert cause in refusal("corrupt", tmp_path / f"{name}.h5", "--out", tmp_path / "out")
