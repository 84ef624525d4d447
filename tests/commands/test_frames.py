"""Frames as people store them, the windows that training sees them through, and the generated figures."""

import shutil

import numpy as np
import pytest
import torch
from frames import millimetres, write_frame, write_list
from PIL import Image
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score
from support import dump_step, refusal, run

KINECT = [14, 13, 12, 16, 17, 18, 0, 1, 2, 3, 6, 5, 4, 8, 9, 10]
NTU_IDS = [0, 1, 2, 3, 6, 7, 8, 17, 18, 19, 25, 26, 27, 32, 33, 34, 38, 39, 43, 44, 46, 49, 50, 56, 58]
# The part that each of these joints lies in.
JOINT_PARTS = {1: 2, 4: 5, 10: 12, 15: 9, 11: 11, 14: 8, 9: 20}


def read(source, rows=(0,), **metadata):
    found = dump_step("frames", source, {"rows": torch.tensor(rows)}, **metadata)
    return [
        {key.split(".")[1]: value for key, value in found.items() if key.startswith(f"{i}.")} for i in range(len(rows))
    ]


def test_a_list_gives_the_files_own_numbers(tmp_path):
    path, (frame,) = write_list(tmp_path, ["rdkm"], size=(50, 36), parts=25)
    (ours,) = read(path)
    assert np.array_equal(ours["rgb"], frame["rgb"]) and np.array_equal(millimetres(ours["depth"]), frame["depth"])
    assert np.array_equal(ours["mask"][:, :, 0], frame["mask"])
    assert np.array_equal(ours["keypoints"], frame["keypoints"] * frame["keypoints"][:, 2:])


@pytest.mark.parametrize("mode", ["P", "RGB", "I;16"])
def test_masks_in_other_modes(mode, tmp_path):
    path, (frame,) = write_list(tmp_path, ["rm"])
    image = Image.fromarray(frame["mask"].astype(np.uint16 if mode == "I;16" else np.uint8)).convert(mode)
    if mode == "P":
        image.putpalette(np.random.default_rng(0).bytes(768))
    image.save(tmp_path / "00-mask.png")
    assert np.array_equal(read(path)[0]["mask"][:, :, 0], frame["mask"])


@pytest.mark.parametrize(
    "line",
    [
        ("", "{x} {y} {v}"),
        ("Pose 7\n\nJoint;Visible;Y;X\n", "j;{v};{y};{x}"),
        ("x\ty\tconfidence\n", "{x}\t{y}\t{v}"),
        ("# x y visible\n", "{x}, {y}, {v}\r"),
    ],
)
def test_keypoints_as_people_save_them(line, tmp_path):
    path, (frame,) = write_list(tmp_path, ["rk"])
    expected = read(path)[0]["keypoints"]
    text = line[0] + "".join(line[1].format(x=x, y=y, v=v) + "\n" for x, y, v in frame["keypoints"].tolist())
    (tmp_path / "00.csv").write_text(text.replace(".", ",") if ";" in text else text)
    assert torch.equal(read(path)[0]["keypoints"], expected)


def test_coco_s_and_kinect_s_joints_take_mpii_s_order(tmp_path):
    path, _ = write_list(tmp_path, ["rk"])
    path.write_text("rgb,keypoints\n00.png,joints.npy\n")
    points = np.random.default_rng(0).uniform(5, 60, (25, 2))
    np.save(tmp_path / "joints.npy", points)
    assert np.allclose(read(path)[0]["keypoints"][:, :2], points[KINECT])
    np.save(tmp_path / "joints.npy", np.c_[points, np.arange(25) != 11][:17])  # The left hip is hidden.
    ours = read(path)[0]["keypoints"].numpy()
    assert np.allclose(ours[[0, 2, 9, 10, 13], :2], points[[16, 12, 0, 10, 5]])
    assert np.allclose(ours[7, :2], points[5:7].mean(0)) and np.flatnonzero(ours[:, 2] == 0).tolist() == [3, 6]


def save(array):
    return lambda path: Image.fromarray(array).save(path, "png")


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        ("01-depth.png", save(np.ones((64, 64), np.uint8)), "8 bits"),
        ("01-depth.png", save(np.ones((64, 48), np.uint16)), "48 x 64"),
        ("01-mask.png", save(np.ones((32, 64), np.uint8)), "64 x 32"),
        ("01-mask.png", save(np.full((64, 64), 25, np.uint8)), "label 25"),
        ("01-mask.png", save(np.full((64, 64), 257, np.uint16)), "label 257"),
        ("01-mask.png", save(np.full((64, 64, 3), (1, 0, 0), np.uint8)), "colours"),
        ("01-mask.png", save(np.ones((64, 64), bool)), "fewer than 8 bits"),
        ("01-mask.png", lambda path: Image.new("L", (64, 64)).save(path, "jpeg"), "not a PNG"),
        ("01.png", lambda path: path.write_bytes(path.read_bytes()[:200]), "damaged"),
        ("01.png", lambda path: path.unlink(), "does not exist"),
        ("01.csv", lambda path: path.write_text("10,20\n" * 15), "15 joints"),
        ("01.csv", lambda path: path.write_text("0.1,0.9\n" * 16), "not pixels"),
        ("01.csv", lambda path: path.write_text("1,20,30\n" * 16), "third column"),
    ],
)
def test_a_faulty_file_is_refused_by_name(name, spoil, words, tmp_path):
    path, _ = write_list(tmp_path, ["rdkm"] * 4, tests=1)
    spoil(tmp_path / name)
    message = refusal("multimodal", path)
    assert name in message and words in message


def test_the_layout_of_nturgbd_parsing_4k(tmp_path):
    root, frames = tmp_path / "ntu", []
    for folder in ("images", "depth", "png_annotation_v2", "nturgb+d_skeletons"):
        (root / folder).mkdir(parents=True)
    names = [f"S00{i + 1}C001P00{i % 4}R001A001F002" for i in range(5)]
    points = np.random.default_rng(0).uniform(5, 35, (25, 2)).round(2)
    body = "7 0 1 1 1 1 0 0.1 0.2 2\n25\n" + "".join(f"0.1 0.2 3 {x} {y} 900 500 0 0 0 0 2\n" for x, y in points)
    other = body.replace("0.2 3 ", "0.2 3 1")
    for i, name in enumerate(names):
        frames.append(frame := write_frame(tmp_path, "frame", i, size=(51, 42), parts=25))
        Image.fromarray(frame["rgb"]).save(root / f"images/{name}.jpg")
        shutil.copy(tmp_path / "frame-depth.png", root / f"depth/MDepth-{name}.png")
        Image.fromarray(np.array([*NTU_IDS, *range(25, 256)], np.uint8)[frame["mask"]]).save(
            root / f"png_annotation_v2/{name}.png"
        )
        second = f"2\n{body}{other}" if i != 1 else "0\n"
        (root / f"nturgb+d_skeletons/{name[:20]}.skeleton").write_text(
            f"3\n1\n{other}{second}1\n{other}", newline="\r\n"
        )
    for part, some in (("train", names[:4]), ("val", names[4:])):
        (root / f"{part}_list_v2.txt").write_text("".join(f"images/{name}.jpg\n" for name in some))

    first, without_body = read(root, (0, 1))
    assert np.array_equal(first["mask"][:, :, 0], frames[0]["mask"]) and "keypoints" not in without_body
    assert np.allclose(first["keypoints"][:, :2], points[KINECT])
    result = run("multimodal", root, "--encoder", "hrnet_w18_small", "--size", 32, "--steps", 2, "--batch-size", 4)
    assert result["frames"] == {"labelled": 2, "unlabelled": 2, "test": 1} and "share 1 performer" in result["notes"][0]
    assert sum(part["pixels"] for part in result["parts"]) == (frames[4]["mask"] != 255).sum()
    Image.fromarray(np.full((42, 51), 4, np.uint8)).save(root / f"png_annotation_v2/{names[2]}.png")
    assert f"{names[2]}.png: it holds the label 4" in refusal("multimodal", root)


@pytest.mark.parametrize("augment", ["none", "crop,flip", "wide-crop,flip"])
def test_all_four_stay_aligned_through_any_window(augment):
    hits, hidden = [], set()
    for frame in read("synthetic", range(0, 160, 2), augment=augment):
        mask, (x, y, is_visible) = frame["mask"][:, :, 0], frame["keypoints"].T
        assert torch.equal(millimetres(frame["depth"]) > 0, (mask > 0) & (mask < 255))
        beyond = torch.stack([x < 0, x > 128, y < 0, y > 128])
        assert torch.equal(is_visible == 0, beyond.any(0))
        hidden |= set(beyond[:, beyond.sum(0) == 1].nonzero()[:, 0].tolist())
        hits += [mask[int(y[joint]), int(x[joint])] == part for joint, part in JOINT_PARTS.items() if is_visible[joint]]
    assert np.mean(hits) > 0.75  # The others are behind something.
    assert len(hidden) == 4 or "wide" not in augment


def test_colour_does_not_give_a_figure_s_parts_away():
    frames = read("synthetic", range(1200, 1500))
    colours, parts = (torch.stack([frame[kind][::4, ::4] for frame in frames]).numpy() for kind in ("rgb", "mask"))
    assert len(np.unique(parts)) == 25
    model = HistGradientBoostingClassifier(max_iter=10, class_weight="balanced", random_state=0)
    on_body = parts[..., 0] > 0
    model.fit(colours[:200][on_body[:200]], parts[:200][on_body[:200]][:, 0])
    assert balanced_accuracy_score(parts[200:][on_body[200:]], model.predict(colours[200:][on_body[200:]])) < 1.5 / 24
