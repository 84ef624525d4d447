"""The commands on a GPU, against transformers and scikit-learn on the CPU."""

import numpy as np
import pytest
from cases import CASES, TIMM, build, build_timm
from oracles import timm_layers, transformers_layers
from PIL import Image
from sklearn.neighbors import NearestNeighbors
from support import ON_GPU, refusal, relative_error, run, save_resnet, write_images

pytestmark = ON_GPU


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """Of the size that the small models take, so that both sides get the very same input."""
    return write_images(tmp_path_factory.mktemp("squares"), {"bird": 12, "cat": 12, "dog": 12}, size=(32, 32))


def test_it_is_chosen_unless_it_is_hidden_or_turned_down(vit, pets):
    assert run("layers", vit, pets)["run"]["device"] == "cuda"
    assert run("layers", vit, pets, "--device", "cpu")["run"]["device"] == "cpu"
    assert run("layers", vit, pets, "--precision", "int8")["run"]["device"] == "cpu"
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert run("layers", vit, pets, env=hidden)["run"]["device"] == "cpu"
    assert "no usable GPU" in refusal("layers", vit, pets, "--device", "cuda", env=hidden)
    assert "only on the CPU" in refusal("layers", vit, pets, "--device", "cuda", "--precision", "int8")


@pytest.mark.parametrize("case", CASES)
def test_every_layer_matches_in_fp32_and_stays_close_in_bf16(case, squares, features, tmp_path):
    model, pixels = build(case, tmp_path, squares)
    expected = transformers_layers(model, pixels)
    for precision, tolerance in (("fp32", 1e-4), ("bf16", 0.1)):
        ours = features(tmp_path, squares, "--device", "cuda", "--precision", precision, "--batch-size", 5)
        for name, layer in expected.items():
            assert relative_error(ours[name], layer) < tolerance, (precision, name)


@pytest.mark.parametrize("architecture", TIMM)
def test_timm_layouts(architecture, features, tmp_path):
    pets = write_images(tmp_path / "data", dict.fromkeys(("bird", "cat", "dog"), 2), size=(41, 32))
    model, pixels = build_timm(architecture, tmp_path, pets)
    ours = features(tmp_path, pets, "--device", "cuda")
    for name, layer in timm_layers(model, pixels).items():
        assert relative_error(ours[name], layer) < 1e-4, name


def test_images_of_mixed_sizes_keep_their_places(features, tmp_path):
    data = write_images(tmp_path / "data", {"a": 40, "b": 40})
    for i, path in enumerate(sorted(data.glob("*/*"))):
        Image.open(path).resize([(32, 32), (500, 375), (500, 375), (20, 90), (900, 40)][i % 5]).save(path)
    model, pixels = build("vit", tmp_path, data)
    (data / "a/020.broken.png").write_bytes(b"")
    ours = features(tmp_path, data, "--device", "cuda", "--batch-size", 7, "--threads", 8)["embedding"]
    expected = transformers_layers(model, pixels)["embedding"]
    assert max(relative_error(*pair) for pair in zip(ours, expected, strict=True)) < 5e-3


def test_large_features_are_scored_as_on_the_cpu(tmp_path):
    labels = np.arange(6000) % 10
    random = np.random.default_rng(0)
    x = (0.2 * random.standard_normal((10, 512))[labels] + random.standard_normal((6000, 512))).astype(np.float32)
    np.savez(tmp_path / "x.npz", features=x, labels=labels)
    gpu, cpu = (run("layers", "--features", tmp_path / "x.npz", "--device", d)["layers"][0] for d in ("cuda", "cpu"))
    neighbours = NearestNeighbors(n_neighbors=599).fit(x).kneighbors(return_distance=False)
    assert gpu["knn"] == pytest.approx((labels[neighbours] == labels[:, None]).mean(), abs=1e-5)
    for key in ("nmi", "probe", "knn_interval"):
        assert gpu[key] == pytest.approx(cpu[key], abs=2e-3), key


def test_the_cache_keeps_the_devices_apart(vit, pets, cache):
    env = {"UNSEEN_CACHE_DIR": cache.parent}
    served = [run("layers", vit, pets, "--device", d, env=env)["run"]["cached"] for d in ("cuda", "cpu", "cuda")]
    assert served == [0, 0, 36]


def test_detectors_give_what_they_do_on_the_cpu(tmp_path):
    pets = write_images(tmp_path / "pets", dict.fromkeys(["bird", "cat", "dog", "fox"], 50), size=(48, 48))
    save_resnet(tmp_path / "resnet")

    def results(device):
        shared = [tmp_path / "resnet", pets, "--device", device, "--precision", "fp32"]
        compared = run("ood", *shared, "--unseen", "fox", "--detectors", "all", "--out", tmp_path / device)
        figures = {entry["name"]: entry["validation_auroc"] for entry in compared["detectors"]}
        return {**figures, "patchcore": run("anomaly", *shared, "--normal", "cat")["image_auroc"]}

    assert results("cuda") == pytest.approx(results("cpu"), abs=0.03)
    on_gpu, on_cpu = (run("detect", tmp_path / "cuda", pets, "--device", device) for device in ("cuda", "cpu"))
    assert on_gpu["flagged"] == pytest.approx(on_cpu["flagged"], abs=1)
