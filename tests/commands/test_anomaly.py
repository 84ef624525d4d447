"""PatchCore against anomalib and the authors' steps; novelty and outlier detection."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
from anomalib.metrics.aupro import _AUPRO
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from oracles import open_rgb
from PIL import Image
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from support import read_tensors, refusal, run, write_images
from torch.nn import functional
from torchvision.transforms.functional import normalize, to_tensor

MODEL = "timm/resnet18.a1_in1k"
SIDE = 96


@pytest.fixture(scope="module")
def tiles(real_data, tmp_path_factory):
    root, source = tmp_path_factory.mktemp("tiles"), real_data("magnetic-tile")
    for folder in source.glob("*/*"):
        (root / folder.relative_to(source)).mkdir(parents=True)
        for path in sorted(folder.iterdir())[: 8 if folder.name == "good" else 2]:
            image = Image.open(path)  # At the network's size, so that both sides get the very same input.
            small = image if "ground_truth" in path.parts else image.resize((SIDE, SIDE))
            small = small.resize((SIDE, SIDE), Image.Resampling.NEAREST)
            small.save((root / path.relative_to(source)).with_suffix(".png"))
    return root


def inputs(paths):
    images = [to_tensor(open_rgb(path)) for path in paths]
    return normalize(torch.stack(images), timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)


def by_anomalib(train, test):
    model = PatchcoreModel(["layer2", "layer3"], MODEL.removeprefix("timm/")).train()
    model.memory_bank = model(train)
    found = model.eval()(test)
    return found.pred_score, found.anomaly_map[:, 0]


def by_the_authors_steps(train, test):
    network = timm.create_model(MODEL.removeprefix("timm/"), pretrained=True, features_only=True, out_indices=(2, 3))

    def patches(x):
        maps = network.eval()(x)
        grids = [functional.unfold(each, 3, padding=1).unflatten(2, each.shape[2:]) for each in maps]
        grids = [functional.interpolate(grid, maps[0].shape[2:], mode="bilinear").flatten(2).mT for grid in grids]
        return functional.adaptive_avg_pool1d(
            torch.cat([functional.adaptive_avg_pool1d(grid, 1024) for grid in grids], 2), 1024
        )

    grids = torch.cdist(patches(test).double(), patches(train).flatten(0, 1).double()).amin(2).square().float()
    maps = functional.interpolate(grids.view(len(test), 1, SIDE // 8, -1), (SIDE, SIDE), mode="bilinear")[:, 0]
    return grids.amax(1), torch.tensor(ndimage.gaussian_filter(maps, 4, axes=(1, 2)))


@pytest.mark.parametrize(("variant", "oracle"), [("anomalib", by_anomalib), ("original", by_the_authors_steps)])
def test_patchcore_with_every_patch_kept(variant, oracle, tiles, tmp_path):
    options = ["--variant", variant, "--coreset", 1, "--size", SIDE, "--calibration", "none"]
    result = run("anomaly", MODEL, tiles, *options, "--out", tmp_path)
    paths = [tiles / image["path"] for image in result["images"]]
    scores, maps = oracle(inputs(sorted(tiles.glob("train/*/*"))), inputs(paths))
    assert [image["score"] for image in result["images"]] == pytest.approx(scores.tolist(), rel=1e-3)
    assert result["image_auroc"] == pytest.approx(roc_auc_score([path.parent.name != "good" for path in paths], scores))

    def mask(path):
        file = tiles / "ground_truth" / path.parent.name / f"{path.stem}_mask.png"
        marked = np.array(Image.open(file).convert("L")) >= 128 if file.exists() else np.zeros((SIDE, SIDE))
        return torch.tensor(marked)[None]

    masks = torch.stack([mask(path) for path in paths]).long()
    assert result["pixel_auroc"] == pytest.approx(roc_auc_score(masks.flatten(), maps.flatten()), abs=2e-3)
    assert result["aupro"] == pytest.approx(_AUPRO()(maps / maps.max(), masks[:, 0]).item(), abs=5e-3)
    stored, metadata = read_tensors(tmp_path / "maps.safetensors")
    assert stored["maps"].shape == (18, 12, 12) and json.loads(metadata["paths"])[0] == result["images"][0]["path"]


def test_a_folder_of_good_images_gives_a_detector_that_sees_the_whole_image(tmp_path):
    good = write_images(tmp_path / "good", {".": 12}, size=(90, 60))

    result = run("anomaly", MODEL, good, "--false-alarm-rate", 0.25, "--out", tmp_path / "out")
    assert (result["image_auroc"], result["training_images"]) == (None, 9)
    assert result["run"]["preprocessing"].startswith("resize to 256 x 256 (bilinear), divide")
    path = good / result["calibration"][0]
    scratched = Image.open(path)
    scratched.paste((255, 255, 255), (0, 20, 3, 40))
    scratched.save(tmp_path / "scratched.png")
    judged = run("detect", tmp_path / "out", path, tmp_path / "scratched.png", "--out", tmp_path / "judged")
    assert [image["flagged"] for image in judged["images"]] == [False, True]


def test_a_transformers_tokens_serve_as_patches_and_missing_masks_are_named(vit, tiles, tmp_path):
    copy = shutil.copytree(tiles, tmp_path / "tiles")
    lost = sorted(copy.glob("ground_truth/*/*"))[0]
    lost.unlink()
    result = run("anomaly", vit, copy)
    assert result["layers"] == ["layer.1", "layer.2"] and 0 < result["pixel_auroc"] < 1
    assert lost.name.removesuffix("_mask.png") in next(note for note in result["notes"] if "no mask" in note)
    Image.fromarray(np.tri(SIDE, dtype=np.uint16)).save(lost)
    assert "16-bit" in " ".join(run("anomaly", vit, copy)["notes"])
    lost.unlink()
    assert "no threshold yet" in " ".join(result["notes"])
    assert len(run("anomaly", vit, copy, "--method", "outliers")["images"]) == 26  # And no mask among them.
    assert "no mask" in refusal("anomaly", vit, copy, "--strict")


def unit_features(features, vit, folder):
    names = sorted(str(path.relative_to(folder)) for path in folder.glob("*/*"))
    return dict(zip(names, functional.normalize(features(vit, folder)["embedding"]).numpy(), strict=True))


def test_novelty_is_the_distance_to_the_normal_class(vit, features, tmp_path):
    folder = write_images(tmp_path / "pets", {"bird": 10, "cat": 40, "dog": 10})
    result = run("anomaly", vit, folder, "--method=knn", "--normal=CAT", "--neighbours=3", "--precision=fp32")
    rows, scores = unit_features(features, vit, folder), {image["path"]: image["score"] for image in result["images"]}
    bank = [row for name, row in rows.items() if name not in (*scores, *result["calibration"])]
    assert (len(bank), len(scores)) == (26, 28)
    expected = NearestNeighbors().fit(bank).kneighbors([rows[name] for name in scores], 3)[0][:, -1] ** 2
    assert list(scores.values()) == pytest.approx(expected, rel=1e-3)
    assert result["image_auroc"] == pytest.approx(roc_auc_score(["cat" not in name for name in scores], expected))
    assert "--normal" in refusal("anomaly", vit, folder, "--method=mds")
    assert "no effect" in refusal("anomaly", vit, folder, "--method=mds", "--coreset=0.5")


def test_the_odd_images_of_a_folder_come_first(vit, features, tmp_path):
    folder = write_images(tmp_path / "mixed", {"most": 47, "few": 3})
    result = run("anomaly", vit, folder, "--method", "outliers", "--precision", "fp32")
    rows = unit_features(features, vit, folder)
    expected = np.square(NearestNeighbors().fit(list(rows.values())).kneighbors(n_neighbors=5)[0]).mean(1)
    scores = {image["path"]: image["score"] for image in result["images"]}
    assert scores == pytest.approx(dict(zip(rows, expected, strict=True)), rel=1e-3)
    assert sum(name.startswith("few") for name in list(scores)[:5]) == 3
