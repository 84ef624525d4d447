"""Checkpoints as they really come, and broken ones."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import edit_json, refusal, run, save_vit

BIAS = "vit.encoder.layer.1.output.dense.bias"


def rewrite(folder, change):
    tensors = {key: tensor.clone() for key, tensor in load_file(folder / "model.safetensors").items()}
    save_file(change(tensors), folder / "model.safetensors")


def test_shards_equal_one_file_and_a_missing_one_is_named(vit, pets, features, tmp_path):
    folder = tmp_path / "sharded"
    model = save_vit(folder)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="30KB")
    shards = sorted(folder.glob("model-*.safetensors"))
    assert len(shards) > 1
    assert torch.equal(features(folder, pets)["logits"], features(vit, pets)["logits"])
    shards[-1].unlink()
    assert shards[-1].name in refusal("layers", folder, pets)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_are_widened_exactly(dtype, vit_copy, pets, features):
    rewrite(vit_copy, lambda tensors: {key: tensor.to(dtype) for key, tensor in tensors.items()})
    narrow = features(vit_copy, pets)
    rewrite(vit_copy, lambda tensors: {key: tensor.float() for key, tensor in tensors.items()})
    assert torch.equal(narrow["logits"], features(vit_copy, pets)["logits"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda t: {key: value for key, value in t.items() if key != BIAS},
            "no tensor 'encoder.layer.1.output.dense.bias'",
        ),
        (lambda t: {**t, BIAS: torch.zeros(5)}, f"'{BIAS}' has shape [5] but config.json implies [24]"),
        (lambda t: {**t, "vit.adapter.weight": torch.zeros(5)}, "no place for: vit.adapter.weight"),
        (
            lambda t: {f"{net}.{key}": value.clone() for key, value in t.items() for net in ("student", "teacher")},
            "prefix seen in 'student.vit.",
        ),
        (lambda t: {**t, BIAS: torch.full([24], torch.nan)}, f"'{BIAS}' holds NaN"),
        (lambda t: {**t, BIAS: torch.ones(24, dtype=torch.int8)}, "stored as integers"),
    ],
)
def test_loading_is_strict(change, message, vit_copy, pets):
    rewrite(vit_copy, change)
    assert message in refusal("layers", vit_copy, pets)


def test_features_that_overflow_name_the_first_layer_and_image(vit_copy, pets):
    weight = BIAS.replace("bias", "weight")
    rewrite(vit_copy, lambda tensors: {**tensors, weight: torch.full_like(tensors[weight], 3e38)})
    assert "bird/000.png: its features at layer.2 hold NaN or infinity" in refusal("layers", vit_copy, pets)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda t: {key: value for key, value in t.items() if "classifier" not in key}, "no classification head"),
        (lambda t: {**t, "classifier.weight": torch.zeros(3, 24)}, "all zero"),
    ],
)
def test_without_a_head_features_work_and_accuracy_is_refused(change, reason, vit_copy, pets, features):
    rewrite(vit_copy, change)
    assert "logits" not in features(vit_copy, pets)
    assert reason in refusal("evaluate", vit_copy, pets)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "beit"}, "'beit' is not supported\n  fix: use one of ViT (transformers), DeiT"),
        ({"num_hidden_layers": 2}, "no place for: vit.encoder.layer.2"),
        ({"hidden_size": "wide"}, "'hidden_size' is \"wide\""),
        ({"num_attention_heads": 0}, "'num_attention_heads' is 0"),
        ({"hidden_act": "mish"}, "'hidden_act' is \"mish\""),
        ({"id2label": {"0": "dog"}}, "has 1 labels but the head has 3"),
    ],
)
def test_a_config_that_does_not_fit(changes, message, vit_copy, pets):
    edit_json(vit_copy / "config.json", **changes)
    assert message in refusal("layers", vit_copy, pets)


def test_missing_and_damaged_files(vit_copy, pets):
    weights = vit_copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "model.safetensors: it is cut short" in refusal("layers", vit_copy, pets)
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal("layers", vit_copy, pets)
    weights.rename(vit_copy / "pytorch_model.bin")
    assert "pytorch_model.bin: it is a Git LFS pointer" in refusal("layers", vit_copy, pets)
    (vit_copy / "pytorch_model.bin").unlink()
    assert "no model.safetensors or pytorch_model.bin" in refusal("layers", vit_copy, pets)
    (vit_copy / "preprocessor_config.json").unlink()
    assert "no preprocessor_config.json" in refusal("layers", vit_copy, pets)
    (vit_copy / "config.json").write_text("{")
    assert "config.json: it is not valid JSON" in refusal("layers", vit_copy, pets)


def test_the_result_records_what_was_run(vit, pets):
    record = run("layers", vit, pets, "--precision", "fp32", "--seed", 7)["run"]
    assert (record["precision"], record["seed"], record["pooling"]) == ("fp32", 7, "class token")
    assert "32 x 32 (bilinear)" in record["preprocessing"] and "mean 0.5 0.5 0.5" in record["preprocessing"]
