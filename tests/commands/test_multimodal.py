"""`unseen multimodal` from end to end: its protocols, its scores against scikit-learn, and what it saves."""

import json
import shutil

import hcmoco
import numpy as np
import pytest
import timm
import torch
from frames import load_into, write_frame, write_list
from launch import run_on_ranks
from PIL import Image
from sklearn.metrics import accuracy_score, jaccard_score, recall_score
from support import DEVICES, ROOT, read_csv, read_tensors, refusal, relative_error, run, save_resnet, write_images
from torch.nn.functional import normalize

PARTS = ("--parts", "background,top,bottom")
QUICK = (*PARTS, "--encoder", "hrnet_w18_small", "--size", 64, "--steps", 3, "--batch-size", 4, "--precision", "fp32")
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    return write_list(
        tmp_path_factory.mktemp("frames"), ["rdkm"] * 6 + ["rdk"] * 4 + ["rk"] * 2 + ["rdkm"] * 4, tests=4
    )


@pytest.fixture(scope="module")
def trained(listed, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    options = ("--steps", 16, "--every", 8, "--first-stage", 0.5, "--lr", 0.01, "--objective", "hcmoco", "--out", out)
    return run("multimodal", listed[0], *QUICK, *options, "--parts", "tail", "--device", "cpu"), out


def input_of(frame, kind):
    values = torch.tensor(frame[kind].astype("float32"))
    return ((values / 255 - MEAN) / STD).permute(2, 0, 1) if kind == "rgb" else hcmoco.depth_input(values)


def test_the_scores_are_scikit_learn_s(trained, listed):
    result, out = trained
    network = load_into(
        hcmoco.Network("hrnet_w18_small", 4), read_tensors(out / "training.safetensors")[0], "objective."
    )
    frames = listed[1][-4:]
    truth = np.stack([frame["mask"] for frame in frames])
    for kind, ours in (("depth", result), ("rgb", result["objectives"][0]["other_image"])):
        dense = getattr(network.eval(), kind)(torch.stack([input_of(frame, kind) for frame in frames]))[1]
        pair = truth[truth != 255], network.parser(normalize(dense, dim=3)).argmax(1).numpy()[truth != 255]
        assert len(set(pair[1])) > 1
        assert ours["miou"] == pytest.approx(jaccard_score(*pair, labels=[0, 1, 2], average="macro"), abs=1e-3)
        assert ours["macc"] == pytest.approx(recall_score(*pair, labels=[0, 1, 2], average="macro"), abs=1e-3)
        assert ours["aacc"] == pytest.approx(accuracy_score(*pair), abs=1e-3)
    assert result["floor"]["miou"] == pytest.approx(jaccard_score(pair[0], 0 * pair[0], average="macro"))
    assert result["absent_parts"] == ["tail"] and result["parts"][3]["hcmoco"] is None
    assert [part["pixels"] for part in result["parts"]] == [(truth == part).sum() for part in range(4)]


def test_every_term_is_logged_with_its_accuracy(trained):
    rows = read_csv(trained[1] / "history.csv")
    assert [(row["stage"], row["term"]) for row in rows if row["step"] == "8"] == [
        ("first-stage", "sample"),
        *(("hcmoco", term) for term in ("sample", "dense", "joint", "cross", "parsing")),
    ]
    assert all(float(row["loss"]) > 0 and 0 <= float(row["accuracy"]) <= 1 for row in rows)


@pytest.mark.parametrize("kind", ["rgb", "depth"])
def test_a_saved_encoder_serves_timm_and_the_other_commands(kind, trained, features, tmp_path):
    folder = trained[0]["encoders"][kind]
    frames = [write_frame(tmp_path, "frame", seed) for seed in range(20)]
    for i, frame in enumerate(frames):
        (tmp_path / "data" / "ab"[i // 10]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame[kind]).save(tmp_path / "data" / "ab"[i // 10] / f"{i:02}.png")
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    branches = model.forward_features(torch.stack([input_of(frame, kind) for frame in frames]))
    expected = torch.cat([branch.mean((2, 3)) for branch in branches], 1)
    assert relative_error(features(folder, tmp_path / "data")["embedding"], expected) < 1e-4
    assert len(run("layers", folder, tmp_path / "data")["layers"]) == 5
    run("finetune", folder, tmp_path / "data", "--steps", 2, "--batch-size", 4, "--out", tmp_path / "tuned")
    assert 0 <= run("evaluate", tmp_path / "tuned/model", tmp_path / "data")["accuracy"] <= 1
    assert ("depth_format_version" in json.loads((tmp_path / "tuned/model/config.json").read_text())) == (
        kind == "depth"
    )


def test_the_depth_encoder_takes_nothing_but_depth(trained, listed, tmp_path):
    encoder = trained[0]["encoders"]["depth"]
    assert "16-bit grey" in refusal("layers", encoder, write_images(tmp_path / "photos", {"a": 5, "b": 5}))
    assert "--mean" in refusal("layers", encoder, tmp_path / "photos", "--mean", 0.5)


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("protocol", ["rgb-to-depth", "depth-to-rgb", "only-rgb", "only-depth", "transfer"])
def test_each_protocol(protocol, where, listed, tmp_path):
    result = run("multimodal", listed[0], *QUICK, "--protocol", protocol, "--device", where, "--out", tmp_path)
    assert [objective["name"] for objective in result["objectives"]] == ["none", "cmc", "hcmoco"]
    assert result["miou"] == result["objectives"][2]["miou"] and 0 <= result["miou"] <= result["macc"] <= 1
    labelled = 1 if protocol == "transfer" else 6
    assert result["frames"] == {"labelled": labelled, "unlabelled": 12 - labelled, "test": 4}
    terms = {name: {row["term"] for row in result["history"] if row["objective"] == name} for name in ("none", "cmc")}
    assert terms == {"none": {"parsing"}, "cmc": {"sample", "parsing"}}
    assert (tmp_path / "report.html").read_text().count("<img") == 4 * 6


def weights_after(path, out, *options):
    run("multimodal", path, *QUICK, "--objective", "hcmoco", "--out", out, *options)
    return read_tensors(out / "training.safetensors")[0]


def test_training_sees_neither_the_test_frames_nor_the_target_images_of_labelled_ones(listed, tmp_path):
    expected = weights_after(listed[0], tmp_path / "before")
    folder = shutil.copytree(listed[0].parent, tmp_path / "frames")
    for i in (*range(6), *range(12, 16)):
        Image.fromarray(listed[1][i]["depth"][::-1]).save(folder / f"{i:02}-depth.png")
    for i in range(12, 16):
        Image.fromarray(listed[1][i]["mask"].T).save(folder / f"{i:02}-mask.png")
    after = weights_after(folder / "list.csv", tmp_path / "after")
    assert all(torch.equal(after[name], tensor) for name, tensor in expected.items())
    assert "other frames" in refusal(
        "multimodal", folder / "list.csv", *QUICK, "--objective", "hcmoco", "--out", tmp_path / "before"
    )


def test_a_near_miss_is_told_what_was_meant(listed, tmp_path):
    command = ["multimodal", listed[0], *QUICK, "--objective", "hcmoco", "--out", tmp_path]
    run(*command)
    message = refusal(*command, "--seed", 2)
    assert "with seed = 0" in message
    assert "other weights" not in message
    for folder in (tmp_path, tmp_path / "model"):
        assert f"{tmp_path}/model/rgb and {tmp_path}/model/depth" in refusal("layers", folder, listed[0].parent)
    assert "resnet18" in refusal("multimodal", listed[0], "--encoder", "resnet18x")


def test_an_objective_does_not_depend_on_its_company(listed):
    together = run("multimodal", listed[0], *QUICK, "--seeds", 2)
    alone = run("multimodal", listed[0], *QUICK, "--objective", "hcmoco")
    assert [row for row in together["history"] if row["objective"] == "hcmoco"] == alone["history"]
    assert together["runs"][0] == alone["miou"] and together["miou"] == pytest.approx(np.mean(together["runs"]))


def test_two_ranks_agree_with_one(listed):
    arguments = ("multimodal", listed[0], *QUICK, "--objective", "hcmoco", "--threads", 1)
    alone, shared = run(*arguments), run_on_ranks(*arguments)
    assert shared["ranks"] == 2 and shared["miou"] == pytest.approx(alone["miou"], abs=0.02)


def test_only_trained_encoders_are_saved(listed, tmp_path):
    assert [*run("multimodal", listed[0], *QUICK, "--objective", "none", "--out", tmp_path / "a")["encoders"]] == [
        "rgb"
    ]
    path, _ = write_list(tmp_path / "frames", ["rkm"] * 5)
    (tmp_path / "frames/00-mask.png").write_text("Pre-training reads no mask.")
    result = run("multimodal", path, *QUICK, "--protocol", "pretrain", "--batch-size", 1, "--out", tmp_path / "b")
    assert result["miou"] is None and [folder.name for folder in (tmp_path / "b/model").iterdir()] == ["rgb"]


def test_a_saved_detector_reads_depth_as_depth(trained, tmp_path):
    random = np.random.default_rng(0)
    for name, spread in (("data/a", 100), ("data/b", 200), ("far", 900)):
        (tmp_path / name).mkdir(parents=True)
        for i in range(20):
            Image.fromarray((2000 + random.integers(0, spread, (64, 64))).astype(np.uint16)).save(
                tmp_path / name / f"{i}.png"
            )
    options = (
        "--far",
        tmp_path / "far",
        "--detectors",
        "knn",
        "--false-alarm-rate",
        0.2,
        "--no-depth",
        "--out",
        tmp_path / "ood",
    )
    run("ood", trained[0]["encoders"]["depth"], tmp_path / "data", *options)
    assert (
        np.mean([image["flagged"] for image in run("detect", tmp_path / "ood/detector", tmp_path / "data")["images"]])
        < 0.5
    )
    assert "16-bit grey" in refusal("detect", tmp_path / "ood/detector", write_images(tmp_path / "photos", {"a": 2}))


def test_copies_and_empty_depth_maps_are_not_trained_on(tmp_path):
    path, frames = write_list(tmp_path / "frames", ["rdm"] * 14 + ["rd", "dm", "rdm"], tests=1)
    Image.fromarray(frames[16]["depth"]).save(path.parent / "15-depth.png")
    Image.fromarray(0 * frames[0]["depth"]).save(path.parent / "00-depth.png")
    options = (*QUICK, "--objective", "hcmoco", "--unlabelled", path, "--out", tmp_path / "out")
    result = run("multimodal", path, *options)
    assert ["test frames too" in result["notes"][0], "labelled frames too" in result["notes"][1]] == [True, True]
    assert result["frames"]["labelled"] + result["frames"]["unlabelled"] == 16
    shutil.rmtree(tmp_path / "out/model")
    assert run("multimodal", path, *options)["miou"] == result["miou"] and (tmp_path / "out/model/depth").is_dir()
    assert run("multimodal", path, *QUICK, "--objective", "none")["frames"]["labelled"] == 7  # One link is too few.


def test_a_copy_whose_mask_is_set_aside_is_left_out(tmp_path):
    path, _ = write_list(tmp_path / "frames", ["rdm"] * 13, tests=1)
    for i in range(6):
        shutil.copy(path.parent / f"{i:02}.png", path.parent / f"{i + 6:02}.png")
    result = run("multimodal", path, *QUICK, "--objective", "none")
    assert "labelled frames too" in result["notes"][-1] and result["frames"]["unlabelled"] < 6


def test_keypoints_place_the_crops_of_the_baseline_too(tmp_path):
    paths = [write_list(tmp_path / kinds, [kinds] * 9, tests=1)[0] for kinds in ("rdm", "rdkm")]
    for augmentation, differs in (("crop", False), ("wide-crop", True)):
        first, second = (run("multimodal", p, *QUICK, "--objective=none", "--augment", augmentation) for p in paths)
        assert (first["history"] != second["history"]) == differs


def test_the_published_recipe_runs(listed, tmp_path):
    result = run("multimodal", listed[0], *QUICK, "--config", ROOT / "examples/hcmoco.toml", "--out", tmp_path)
    assert [*result["seconds_per_step"]] == ["first-stage", "hcmoco"] and len(result["encoders"]) == 2


def test_any_staged_backbone_is_an_encoder(listed, vit, pets, tmp_path):
    save_resnet(tmp_path / "resnet")
    for name, encoder in {"a": tmp_path / "resnet", "b": vit, "c": "resnet18"}.items():
        options = ("--encoder", encoder, "--objective", "hcmoco", "--size", 32, "--out", tmp_path / name)
        saved = run("multimodal", listed[0], *QUICK, *options)["encoders"]["rgb"]
        assert "no classification head" in refusal("evaluate", saved, pets)
    assert "does not end in a map" in refusal("multimodal", listed[0], *QUICK, "--encoder", "vgg11", "--size", 224)


def test_without_unlabelled_frames_half_the_masks_are_set_aside(tmp_path):
    path, _ = write_list(tmp_path / "frames", ["rdm"] * 8, tests=2)
    result = run("multimodal", path, *QUICK, "--objective", "none")
    assert result["frames"] == {"labelled": 3, "unlabelled": 3, "test": 2} and "--unlabelled" in result["notes"][0]
    more, _ = write_list(tmp_path / "more", ["rdm"] * 10)
    more.write_text("".join(more.read_text().splitlines(keepends=True)[i] for i in (0, 8, 9, 10)))
    result = run("multimodal", path, *QUICK, "--objective", "none", "--unlabelled", more)
    assert result["frames"] == {"labelled": 6, "unlabelled": 2, "test": 2} and "test frames too" in result["notes"][0]


@pytest.mark.parametrize(
    ("kinds", "tests", "options", "words"),
    [
        (["rdkm"] * 3, 0, (), "marked for testing"),
        (["rkm"] * 3, 1, (), "test frames has both a mask and depth"),
        (["rdk", "rdk", "rdm"], 1, (), "training frames has both a mask and rgb"),
        (["rm", "rm", "rdm"], 1, (), "both rgb and depth"),
        (["rm", "rd", "rdm"], 1, ("--protocol", "only-depth"), "training frames has both a mask and depth"),
        (["r", "d"], 0, ("--protocol", "pretrain", "--out", "OUT"), "two of rgb, depth and keypoints"),
        (["rd"], 0, ("--protocol", "pretrain"), "--out"),
        (["rm"] * 3, 1, ("--protocol", "only-rgb"), "training frames has both a mask and depth"),
        (["rdm"] * 3, 1, ("--freeze", "embedding"), "would stay random"),
        (["rd"], 0, ("--size", 100), "multiple of 32"),
        (["rd"], 0, ("--modality", "rgb"), "transfer"),
    ],
)
def test_what_a_protocol_cannot_run_on(kinds, tests, options, words, tmp_path):
    path, _ = write_list(tmp_path / "frames", kinds, tests)
    assert words in refusal(
        "multimodal", path, *QUICK, *(tmp_path / "out" if word == "OUT" else word for word in options)
    )
