"""`--precision int8`, against transformers in fp32."""

from pathlib import Path

import pytest
from cases import CASES, build
from oracles import transformers_layers
from support import refusal, relative_error, run, write_images

FLAGS = Path("/proc/cpuinfo").read_text().split()
needs_kernels = pytest.mark.skipif(
    ("avx512_vnni" if "avx512f" in FLAGS else "avx2") not in FLAGS, reason="our int8 kernels do not run on this CPU"
)


@needs_kernels
@pytest.mark.parametrize("case", CASES)
def test_every_layer_keeps_the_differences_between_images(case, pets, features, tmp_path):
    model, pixels = build(case, tmp_path, pets)
    ours = features(tmp_path, pets, "--precision", "int8", "--pool", "mean")
    for name, expected in transformers_layers(model, pixels, "mean").items():
        assert relative_error(ours[name] - ours[name].mean(0), expected - expected.mean(0)) < 0.3, name


@needs_kernels
def test_it_is_recorded_and_never_served_for_another_precision(vit, pets, cache):
    env = {"UNSEEN_CACHE_DIR": cache.parent}
    runs = [run("layers", vit, pets, "--precision", p, env=env)["run"] for p in ("int8", "auto", "fp32", "int8")]
    assert runs[0]["precision"] == "int8" and "on 8 images" in runs[0]["precision_reason"]
    assert runs[1]["cached"] == 0 and runs[3]["cached"] == 36


@needs_kernels
def test_too_few_images_to_check_stay_in_fp32(vit, tmp_path):
    result = run("layers", vit, write_images(tmp_path, {"a": 4, "b": 4}), "--precision", "int8")
    assert result["run"]["precision"] == "fp32" and "not int8: too few images" in result["notes"][0]


@needs_kernels
@pytest.mark.parametrize(
    "name", [pytest.param("google/vit-base-patch16-224", marks=pytest.mark.slow), "microsoft/resnet-50"]
)
def test_the_indices_of_published_models_stay_close(name, real_data):
    options = ("layers", name, real_data("eurosat"), "--per-class", 10, "--precision")
    fast, exact = (run(*options, precision) for precision in ("int8", "fp32"))
    assert fast["run"]["precision"] == "int8"
    assert [row["knn"] for row in fast["layers"]] == pytest.approx([row["knn"] for row in exact["layers"]], abs=0.02)


@needs_kernels
def test_the_patch_embedding_is_not_quantised(vit, pets, features):
    fast, exact = (features(vit, pets, "--precision", p, "--pool", "mean") for p in ("int8", "auto"))
    assert fast["layer.0"].equal(exact["layer.0"]) and not fast["layer.1"].equal(exact["layer.1"])


def test_commands_that_save_a_model_refuse_it(vit, pets, tmp_path):
    assert "unquantised" in refusal("cut", vit, "--layer", "layer.1", "--precision", "int8", "--out", tmp_path)
    assert "no gradients" in refusal("finetune", vit, pets, "--precision", "int8", "--out", tmp_path)
