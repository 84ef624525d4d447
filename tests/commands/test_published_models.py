"""Real checkpoints on real photographs, against the libraries that they were published for."""

import json

import pytest
import torch
import transformers
from gradients import LABELS, ONE_STEP, RELU_TOLERANCE, assert_moved_by_gradients, backward, reopen
from oracles import Published, open_rgb
from safetensors.torch import save_file
from support import dump_pixels, read_csv, relative_error, run

MODELS = ["google/vit-base-patch16-224", "facebook/dinov2-small", "microsoft/resnet-50", "timm/resnet18.a1_in1k"]


MORE = ["microsoft/swin-tiny-patch4-window7-224", "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"]


@pytest.mark.parametrize("name", MODELS + MORE)
def test_layers_match_on_the_same_input_and_from_files(name, real_data, features, tmp_path):
    root = real_data("imagenet-sample")
    paths = sorted({*sorted(root.glob("*/*"))[::23], *root.glob("n02951585/*")})  # The last is stored sideways.
    ours = features(name, root, "--classes", ",".join(path.parent.name for path in paths))
    # On Swin, transformers' own two back ends differ by more than the bound. We resize as its default one does.
    theirs = Published(name, "torchvision" if "swin" in name else "pil")
    inputs, _ = dump_pixels(tmp_path, paths, name)
    same_input = theirs.layers(torch.cat([inputs[str(path)] for path in paths]))
    from_files = theirs.layers(theirs.preprocess(paths))

    assert set(ours) == {*same_input, "labels"}
    error = max(
        relative_error(a, b) for layer in same_input for a, b in zip(ours[layer], same_input[layer], strict=True)
    )
    cosine = min(float(torch.cosine_similarity(ours[layer], from_files[layer]).min()) for layer in from_files)
    print(f"{name}: relative error {error:.1e}, cosine {cosine:.6f}")
    assert error < 1e-4
    assert cosine > 0.999


@pytest.mark.parametrize("name", [pytest.param(MODELS[0], marks=pytest.mark.slow), *MODELS[1:], *MORE])
def test_the_gradients_of_one_step_match(name, real_data, tmp_path):
    photos = iter(sorted(real_data("imagenet-sample").glob("*/*")))
    for folder in (tmp_path / "data" / split / label for split in ("train", "test") for label in LABELS.values()):
        folder.mkdir(parents=True)
        for i in range(2):
            open_rgb(next(photos)).resize((224, 224)).save(folder / f"{i}.png")
    torch.manual_seed(0)
    if name.startswith("timm/"):
        model = Published(name).model
        model.reset_classifier(3)
        save_file(model.state_dict(), tmp_path / "model.safetensors")
        config = {"architecture": model.pretrained_cfg["architecture"], "label_names": list(LABELS.values())}
        (tmp_path / "config.json").write_text(json.dumps(config))
    else:
        model = transformers.AutoModelForImageClassification.from_pretrained(
            name, id2label=LABELS, ignore_mismatched_sizes=True, **({"drop_path_rate": 0.0} if "swin" in name else {})
        )
        model.save_pretrained(tmp_path)
    recipe = ("--size", 224, "--mean", 0.5, "--std", 0.5, "--lr", 0.01, "--batch-size", 6)
    result = run("finetune", tmp_path, tmp_path / "data", *ONE_STEP, *recipe, "--out", tmp_path / "out")

    images = [open_rgb(path) for path in sorted(tmp_path.glob("data/train/*/*"))]
    pixels = transformers.ViTImageProcessor()(images, return_tensors="pt").pixel_values
    assert result["losses"] == pytest.approx([backward(model, pixels)], rel=1e-4)
    tuned = reopen(tmp_path / "out/model")
    tolerance = RELU_TOLERANCE if "resnet" in name else 1e-3
    assert_moved_by_gradients(model, getattr(tuned, "timm_model", tuned).state_dict(), tolerance, rate=0.01)


@pytest.mark.parametrize("name", [*(pytest.param(name, marks=pytest.mark.slow) for name in MODELS[::2]), MODELS[3]])
def test_predictions_agree_at_the_default_precision(name, real_data, tmp_path):
    root = real_data("imagenet-sample")
    result = run("evaluate", name, root, "--out", tmp_path)
    rows = read_csv(tmp_path / "predictions.csv")
    theirs = Published(name)
    expected = theirs.layers(theirs.preprocess([root / row["path"] for row in rows]))["logits"].argmax(1)
    agreed = sum(int(row["predicted"]) == output for row, output in zip(rows, expected.tolist(), strict=True))
    print(f"{name}: {agreed} of {len(rows)} agree in {result['run']['precision']}")
    assert len(rows) == 271 and agreed >= 0.99 * len(rows)

    table = [line.split("\t") for line in real_data("imagenet-classes.tsv").read_text().splitlines()[1:]]
    outputs = {cells[1]: int(cells[0]) for cells in table}
    assert all(int(row["output"]) == outputs[row["class"]] for row in rows)


@pytest.mark.parametrize(
    ("name", "data"), [("facebook/dinov2-small", "calligraphy"), ("microsoft/resnet-50", "eurosat")]
)
def test_the_default_precision_moves_no_index_past_its_interval(name, data, real_data):
    """These two pairs are the ones on which bf16 strays furthest."""
    per_class = 20 if data == "calligraphy" else 50
    if run("layers", name, real_data(data), "--per-class", 4)["run"]["precision"] == "fp32":
        pytest.skip("the default precision is fp32 here")
    default, exact = (
        run("layers", name, real_data(data), "--per-class", per_class, "--precision", p) for p in ("auto", "fp32")
    )
    for fast, slow in zip(default["layers"], exact["layers"], strict=True):
        for index in ("nmi", "knn", "probe"):
            low, high = slow[f"{index}_interval"]
            assert low <= fast[index] <= high, (fast["name"], index)


def test_the_published_hrnet(real_data, features, tmp_path):
    name, root = "timm/hrnet_w18.ms_aug_in1k", real_data("imagenet-sample")
    paths = sorted(root.glob("n02951585/*"))
    inputs, _ = dump_pixels(tmp_path, paths, name)
    expected = Published(name).model(torch.cat([inputs[str(path)] for path in paths]))
    assert relative_error(features(name, root, "--classes", "n02951585")["logits"], expected) < 1e-4
