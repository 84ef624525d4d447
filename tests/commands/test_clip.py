"""CLIP's tokenizer and towers against transformers and open_clip, and CLIP as the MODEL of other commands."""

import json
import random
import shutil
import unicodedata

import open_clip
import pytest
import timm
import torch
import transformers
from oracles import open_rgb
from safetensors.torch import save_file
from scenes import KINDS, write_scenes
from sklearn.metrics import roc_auc_score
from support import dump_step, edit_json, read_tensors, refusal, relative_error, run, scramble, write_images
from tiny_clip import TOKENS, TinyClip, save_tokenizer, unit

PUBLISHED = "laion/CLIP-ViT-B-32-laion2B-s34B-b79K"


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"), 12, seed=0)


def some_texts():
    chance = random.Random(0)
    scripts = [(32, 127), (160, 0x250), (0x300, 0x530), (0x590, 0x700), (0x900, 0xE80), (0x1E00, 0x2800)]
    scripts += [(0x3000, 0x3100), (0x4E00, 0x5000), (0xAC00, 0xAD00), (0xFB00, 0xFFF0), (0x1F300, 0x1F650), (1, 40)]
    letters = [[chr(code) for code in range(*span) if unicodedata.category(chr(code)) != "Cn"] for span in scripts]
    words = timm.data.ImageNetInfo().label_descriptions()
    words += [
        "it's",
        "WE'LL",
        "''s",
        "inc..",
        "737-800",
        "\u0130stanbul",
        "\u039f\u0394\u039f\u03a3",
        "cafe\u0301",
        "&amp;",
    ]

    def word():
        return chance.choice(words) if chance.random() < 0.3 else "".join(chance.choices(chance.choice(letters), k=5))

    mixed = [chance.choice(["", " ", "\t \n", "\u00a0"]).join(word() for _ in range(4)) for _ in range(4000)]
    return ["", *words, *mixed]


def test_the_tokenizer_matches_on_five_thousand_texts():
    texts = some_texts()
    ours = dump_step("tokens", PUBLISHED, {}, texts=json.dumps(texts))["tokens"].tolist()
    for text, expected in zip(
        texts, transformers.AutoTokenizer.from_pretrained(PUBLISHED)(texts).input_ids, strict=True
    ):
        assert ours[: len(expected)] == expected, ascii(text)
        del ours[: len(expected)]
    assert len(texts) > 5000 and not ours


def assert_matches_transformers(ours, model, pixels, tokens):
    output = model(tokens, pixels)
    states = model.vision_model(pixels, output_hidden_states=True).hidden_states
    expected = {f"layer.{i}": state[:, 0] for i, state in enumerate(states)}
    expected |= {"embedding": output.image_embeds, "logits": output.logits_per_image}
    assert set(ours) == {*expected, "labels"}
    for name, tensor in expected.items():
        assert relative_error(ours[name], tensor) < 1e-4, name


@pytest.mark.parametrize("activation", ["quick_gelu", "gelu"])
def test_both_towers_match_transformers(activation, scenes, features, tmp_path):
    clip = TinyClip(tmp_path / "clip", activation)
    tokens = clip.tokens([f"a photo of a {kind}." for kind in KINDS])
    pixels = clip.pixels(sorted(scenes.glob("*/*")))
    assert_matches_transformers(features(clip.folder, scenes), clip.model, pixels, tokens)


def assert_matches_open_clip(ours, model, prepare, tokens, paths, tolerance=1e-4):
    embeddings, texts, scale = model.eval()(torch.stack([prepare(open_rgb(path)) for path in paths]), tokens)
    assert relative_error(ours["embedding"], embeddings) < tolerance
    assert relative_error(ours["logits"], scale * embeddings @ texts.T) < tolerance


def save_open_clip(folder, vision):
    text = {"vocab_size": len(TOKENS), "width": 16, "heads": 2, "layers": 2}
    settings = {"embed_dim": 24, "quick_gelu": True, "vision_cfg": {"image_size": 64, **vision}, "text_cfg": text}
    model = scramble(open_clip.CLIP(**settings))
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": settings}))
    return model, save_tokenizer(folder)


@pytest.mark.parametrize("vision", [{"layers": [2, 1, 1, 2], "width": 8}, {"layers": 2, "width": 24, "head_width": 8}])
def test_both_towers_match_open_clip_before_and_after_training(vision, features, tmp_path):
    data = write_images(tmp_path / "data", {"cat": 10, "sea_lion": 10}, size=(64, 64))
    model, tokenizer = save_open_clip(tmp_path, vision)
    texts = ["a photo of a cat.", "a photo of a sea lion."]
    tokens = tokenizer(texts, padding="max_length", max_length=77, return_tensors="pt").input_ids
    prepare, paths = open_clip.image_transform(64, is_train=False), sorted(data.glob("*/*"))
    assert_matches_open_clip(features(tmp_path, data), model, prepare, tokens, paths)

    run("finetune", tmp_path, data, "--steps", 3, "--lr", 0.01, "--restarts", 1, "--out", tmp_path / "tuned")
    tuned = open_clip.create_model(f"local-dir:{tmp_path / 'tuned/model'}").eval()
    pixels = torch.stack([prepare(open_rgb(path)) for path in paths])
    ours = features(tmp_path / "tuned/model", data)["embedding"]
    assert relative_error(ours, tuned.encode_image(pixels, normalize=True)) < 1e-4
    assert relative_error(ours, model.encode_image(pixels, normalize=True)) > 1e-2

    settings = json.loads((tmp_path / "open_clip_config.json").read_text())["model_cfg"]
    edit_json(tmp_path / "open_clip_config.json", model_cfg={**settings, "vision_cfg": {**vision, "pool_type": "avg"}})
    assert "'pool_type'" in refusal("layers", tmp_path, data)


@pytest.fixture
def photos(real_data, tmp_path):
    """Of the size that needs no resizing."""
    for name, path in zip(
        ["cat", "dog", "sea_lion"], sorted(real_data("imagenet-sample").glob("*/*"))[::90], strict=False
    ):
        (tmp_path / "photos" / name).mkdir(parents=True)
        open_rgb(path).resize((224, 224)).save(tmp_path / "photos" / name / "1.png")
    return tmp_path / "photos", [f"a photo of a {name}." for name in ("cat", "dog", "sea lion")]


def test_a_published_checkpoint_matches_transformers(photos, features):
    root, texts = photos
    images = [open_rgb(path) for path in sorted(root.glob("*/*"))]
    given = transformers.AutoProcessor.from_pretrained(PUBLISHED)(images, texts, padding=True, return_tensors="pt")
    model = transformers.CLIPModel.from_pretrained(PUBLISHED)
    assert_matches_transformers(features(PUBLISHED, root), model, given.pixel_values, given.input_ids)


@pytest.mark.parametrize(
    "name", ["timm/resnet50_clip.openai", pytest.param("timm/vit_base_patch16_clip_224.openai", marks=pytest.mark.slow)]
)
def test_a_published_checkpoint_matches_open_clip(name, photos, features):
    root, texts = photos
    model, prepare = open_clip.create_model_from_pretrained(f"hf-hub:{name}")
    assert_matches_open_clip(features(name, root), model, prepare, open_clip.tokenize(texts), sorted(root.glob("*/*")))


def test_templates_are_averaged_however_they_are_given(clip, scenes, features, tmp_path):
    templates = ["a {}, of a kind.", "{}", "art of the {}."]
    expected = clip.zero_shot(clip.embeddings(sorted(scenes.glob("*/*"))), KINDS, templates)
    (tmp_path / "list.txt").write_text(
        "Templates\r\n\r\n" + "".join(f'  "{text}",\r\n' for text in templates), "utf-16"
    )
    for typed in ("|".join(templates), tmp_path / "list.txt"):
        assert relative_error(features(clip.folder, scenes, "--templates", typed)["logits"], expected) < 1e-4
    assert "itap of a {}." in run("evaluate", clip.folder, scenes, "--templates", "Ensemble")["run"]["prompts"]
    assert "has no {}" in refusal("evaluate", clip.folder, scenes, "--templates", "a photo")


def test_classes_are_read_by_name_and_never_by_number(clip, vit, features, tmp_path):
    data = write_images(tmp_path / "ids", {"n01440764": 2, "n02102040_springer": 2}, size=(32, 32))
    expected = clip.zero_shot(clip.embeddings(sorted(data.glob("*/*"))), ["tench", "springer"])
    assert relative_error(features(clip.folder, data)["logits"], expected) < 1e-4

    data = write_images(tmp_path / "numbers", {"0": 4, "1": 4})
    assert "'0' is only a number" in refusal("evaluate", clip.folder, data)
    assert run("layers", clip.folder, data)["samples"] == 8
    assert "only one" in refusal("evaluate", clip.folder, tmp_path / "ids", "--classes", "n01440764")
    assert run("evaluate", clip.folder, data, "--labels", "cat,dog")["outputs"] == 2
    assert "'xxxx" in (message := refusal("evaluate", clip.folder, data, "--labels", "cat," + "x" * 71))
    assert "has 78 tokens" in message
    assert run("evaluate", clip.folder, data, "--labels", "cat," + "x" * 70)["outputs"] == 2
    assert "prompts are for CLIP" in refusal("evaluate", vit, data, "--templates", "a {}")


def test_it_serves_evaluate_shift_and_audit_as_a_classifier(clip, scenes):
    logits = clip.zero_shot(clip.embeddings(sorted(scenes.glob("*/*"))), KINDS)
    expected = pytest.approx(float((logits.argmax(1) == torch.arange(5).repeat_interleave(12)).double().mean()))
    exact = ("--precision", "fp32")
    assert run("evaluate", clip.folder, scenes, *exact)["accuracy"] == expected
    shifted = run("shift", clip.folder, scenes, "--shifted", f"same={scenes}", *exact)
    assert shifted["head"]["kind"] == "model" and shifted["clean"]["accuracy"] == expected
    two = (clip.folder, scenes, "--classes", "dune,reef", *exact)
    assert run("shift", *two, "--shifted", scenes)["clean"]["accuracy"] == run("evaluate", *two)["accuracy"]
    audited = run("audit", clip.folder, scenes, "--sizes", "corrupted=5", *exact)
    assert {"accuracy", "layer"} <= {finding["kind"] for finding in audited["findings"]}


def test_mcm_is_the_softmax_of_the_cosines_and_can_be_deployed(clip, vit, scenes, tmp_path):
    test = write_scenes(tmp_path / "test", 20, seed=1)
    far = write_images(tmp_path / "far", {"noise": 30}, size=(32, 32))
    sets = (
        "--train",
        scenes,
        "--test",
        test,
        "--far",
        f"far={far}",
        "--validation",
        write_images(tmp_path / "v", {"v": 9}),
    )
    result = run("ood", clip.folder, *sets, "--detectors", "mcm", "--precision", "fp32", "--out", tmp_path / "ood")

    def scores(root):
        cosines = clip.zero_shot(clip.embeddings(sorted(root.glob("*/*"))), KINDS) / clip.model.logit_scale.exp()
        return -cosines.softmax(1).amax(1)

    expected = roc_auc_score([0] * 100 + [1] * 30, torch.cat([scores(test), scores(far)]))
    assert result["detectors"][0]["far"]["auroc"] == pytest.approx(expected, abs=2e-3)
    judged = {image["path"]: image["score"] for image in run("detect", tmp_path / "ood", far)["images"]}
    assert [judged[path] for path in sorted(judged)] == pytest.approx(scores(far).tolist(), abs=1e-5)
    assert "it needs CLIP" in refusal("ood", vit, *sets, "--detectors", "mcm")


def test_saved_logits_serve_only_if_they_are_for_the_same_classes(clip, scenes, tmp_path):
    far, labels = write_images(tmp_path / "far", {"cat": 15, "dog": 15}), ("--labels", ",".join(KINDS))
    for name, arguments in {"in": [scenes], "own": [far], "same": [far, *labels]}.items():
        run("features", clip.folder, *arguments, "--out", tmp_path / f"{name}.safetensors")

    def notes(name, *arguments):
        sets = ("--train", tmp_path / "in.safetensors", "--far", tmp_path / f"{name}.safetensors")
        return " ".join(run("ood", *arguments, *sets, "--detectors", "msp")["notes"])

    assert "for different classes" in notes("own", *labels)
    assert "probe" not in notes("same", *labels) + notes("same", clip.folder)


def test_a_fine_tuned_clip_opens_in_transformers_and_keeps_its_head(clip, scenes, features, tmp_path):
    run("finetune", clip.folder, scenes, "--steps", 2, "--lr", 0.01, "--restarts", 1, "--out", tmp_path)
    model, report = transformers.CLIPModel.from_pretrained(tmp_path / "model", output_loading_info=True)
    assert not any(report.values())
    head = read_tensors(tmp_path / "model/head.safetensors")[0]
    embeddings = unit(
        model.visual_projection(model.vision_model(clip.pixels(sorted(scenes.glob("*/*")))).pooler_output)
    )
    expected = embeddings @ head["weight"].T + head["bias"]
    assert relative_error(features(tmp_path / "model", scenes)["logits"], expected) < 1e-4


def test_a_damaged_tokenizer_is_named(clip, scenes, tmp_path):
    folder = shutil.copytree(clip.folder, tmp_path / "clip")
    (folder / "merges.txt").write_text("no such\n")
    assert "has no token 'no" in refusal("evaluate", folder, scenes)
    (folder / "merges.txt").unlink()
    assert "merges.txt" in refusal("evaluate", folder, scenes)
