"""CoOp, CoCoOp and the probe against their plain statements, and the protocols."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from launch import run_on_ranks
from PIL import Image
from scenes import KINDS, write_scenes
from sklearn.linear_model import LogisticRegression
from support import DEVICES, dump_step, read_csv, read_tensors, refusal, relative_error, run
from tiny_clip import JOINT, TinyClip, random_prompts, unit

NAMES = ["cat", "sea lion", "inc.", "a", "dog", "caf\u00e9 737"]
QUICK = ("--shots", 4, "--seeds", 1, "--precision", "fp32")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder / "train", 10, seed=1)
    write_scenes(folder / "test", 8, seed=2)
    return folder


def accuracy_of(logits):
    return pytest.approx(
        float((logits.argmax(1) == torch.arange(logits.shape[1]).repeat_interleave(8)).double().mean())
    )


def images_of(data, kinds=KINDS):
    return [path for kind in kinds for path in sorted(data.glob(f"test/{kind}/*"))]


def learned_in(folder):
    tensors = read_tensors(folder / "prompts.safetensors")[0]
    del tensors["witness"]
    return tensors


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize(
    ("context", "position", "conditional", "classes"),
    [
        *(((5,), position, False, 6) for position in ("end", "middle", "front")),
        ((6, 3), "middle", False, 6),
        ((4,), "end", True, 6),
        # These take several rows, and then several parts that are run again on the way back.
        ((4,), "end", True, 40),
        ((4,), "end", True, 300),
        ((300, 16), "end", False, 300),
    ],
)
def test_the_fast_logits_and_gradients_are_the_plain_ones(
    context, position, conditional, classes, where, clip, tmp_path
):
    names = [*NAMES, *(f"kind {i}" for i in range(classes - len(NAMES)))]
    learned = random_prompts(*context, conditional=conditional)
    embeddings = unit(torch.randn(7 if classes < 100 else 2, JOINT, generator=torch.Generator().manual_seed(1)))
    labels = torch.arange(len(embeddings)) % classes
    file = clip.save_prompts(tmp_path / "p.safetensors", learned, names, position)
    ours = dump_step("prompts", file, {"embeddings": embeddings, "labels": labels}, where)
    with torch.enable_grad():
        logits = clip.logits(embeddings, names, {name: t.requires_grad_() for name, t in learned.items()}, position)
        torch.nn.functional.cross_entropy(logits, labels).backward()
    assert relative_error(ours["logits"], logits) < 1e-5
    for name, tensor in learned.items():
        assert relative_error(ours[f"gradient.{name}"], tensor.grad) < 1e-4, name


@pytest.mark.parametrize("where", DEVICES)
def test_training_follows_the_authors_recipe_even_on_less_than_a_batch(where, clip, tmp_path):
    """No crop or flip changes an image of one colour."""
    random = np.random.default_rng(0)
    for split, count in (("train", 2), ("test", 2)):
        for name in ("cat", "dog"):
            (tmp_path / split / name).mkdir(parents=True)
            for i in range(count):
                Image.new("RGB", (32, 32), tuple(random.integers(0, 255, 3))).save(tmp_path / split / name / f"{i}.png")
    options = ("--init", "a photo of", "--epochs", 6, "--lr", 0.02, "--device", where, "--out", tmp_path / "out")
    run("prompt", clip.folder, tmp_path, *QUICK, *options)

    embeddings = clip.embeddings(sorted(tmp_path.glob("train/*/*")))
    start = clip.table[clip.tokens(["a photo of"])[0, 1:4]]
    context = start.clone().requires_grad_()
    optimizer = torch.optim.SGD([context], lr=1e-5, momentum=0.9, weight_decay=5e-4)
    for epoch in range(6):
        with torch.enable_grad():
            logits = clip.coop(embeddings, ["cat", "dog"], context)
            torch.nn.functional.cross_entropy(logits, torch.tensor([0, 0, 1, 1])).backward()
        optimizer.step()
        optimizer.zero_grad()
        optimizer.param_groups[0]["lr"] = 0.01 * (1 + math.cos(math.pi * epoch / 6))
    ours = learned_in(tmp_path / "out/prompts")["ctx"]
    assert relative_error(ours - start, context - start) < 1e-3
    nearest = torch.cdist(ours, clip.table).argmin(1)
    words = [row["words"].split(" (")[0] for row in read_csv(tmp_path / "out/words.csv")]
    assert words == [clip.tokenizer.decode(token) for token in nearest]


@pytest.mark.parametrize("where", DEVICES)
def test_base_to_new_scores_each_half_among_its_own_classes(where, clip, data, tmp_path):
    options = ("--method", "cocoop,coop,probe", "--protocol", "base-to-new", "--epochs", 3, "--lr", 0.02, "--seeds", 2)
    result = run(
        "prompt", clip.folder, data, "--shots", 4, "--precision", "fp32", *options, "--device", where, "--out", tmp_path
    )
    methods = {entry["method"]: entry for entry in result["methods"]}
    for number, kinds in enumerate((KINDS[:3], KINDS[3:])):
        embeddings = clip.embeddings(images_of(data, kinds))
        assert methods["zero-shot"]["sets"][number]["accuracy"] == accuracy_of(clip.zero_shot(embeddings, kinds))
        for method in ("coop", "cocoop"):
            runs = [
                clip.logits(embeddings, kinds, learned_in(tmp_path / f"runs/{method}-seed-{seed}")) for seed in (0, 1)
            ]
            scores = methods[method]["sets"][number]
            assert scores["runs"] == [*map(accuracy_of, runs)]
            assert scores["deviation"] == pytest.approx(np.std(scores["runs"]))
    assert result["harmonic"] == pytest.approx(2 / (1 / result["base"] + 1 / result["new"]))
    assert result["base"] == methods["cocoop"]["base"] and "accuracy" not in result
    assert methods["probe"]["new"] == methods["zero-shot"]["new"] and methods["probe"]["sets"][1]["by_zero_shot"]
    for seed in (0, 1):
        split = json.loads((tmp_path / f"splits/seed-{seed}.json").read_text())
        assert [row[2] for row in split["train"]] == [kind for kind in KINDS[:3] for _ in range(4)]
        assert len({row[0] for rows in split.values() for row in rows}) == 12 + 12 + 24


def test_the_probe_is_scikit_learns_and_stands_as_a_model(clip, data, features, tmp_path):
    result = run("prompt", clip.folder, data, *QUICK, "--method", "probe", "--out", tmp_path)
    split = json.loads((tmp_path / "splits/seed-0.json").read_text())
    x, y = (
        {name: f(rows) for name, rows in split.items()}
        for f in (
            lambda rows: clip.projections([data / row[0] for row in rows]).double().numpy(),
            lambda rows: [row[1] for row in rows],
        )
    )

    def fit(c):
        return LogisticRegression(C=c, max_iter=5000, tol=1e-6).fit(x["train"], y["train"])

    theirs = fit(result["methods"][1]["settings"][0]["C"])
    best = max(fit(10.0**power).score(x["val"], y["val"]) for power in range(-6, 7, 2))
    assert theirs.score(x["val"], y["val"]) >= best - 0.051
    assert result["accuracy"] == pytest.approx(theirs.score(x["test"], y["test"]), abs=0.026)
    logits = features(tmp_path / "prompts", data)["logits"]
    assert np.abs(logits.softmax(1).numpy() - theirs.predict_proba(x["test"])).mean() < 5e-3
    assert run("evaluate", tmp_path, data, "--precision", "fp32")["accuracy"] == result["accuracy"]


def test_the_other_two_protocols_carry_the_prompts_over(clip, data, tmp_path):
    others = write_scenes(tmp_path / "others/test", 8, seed=3, kinds=["cat", "dog", "sea_lion"]).parent
    hazy = write_scenes(tmp_path / "hazy/test", 8, seed=4, kinds=["Dune", "moor"], haze=0.3).parent
    for protocol, target, kinds in (
        ("cross-dataset", others, ["cat", "dog", "sea_lion"]),
        ("domain-generalization", hazy, ["Dune", "moor"]),
    ):
        out = tmp_path / protocol
        options = ("--method", "coop,cocoop,probe", "--steps", 4, "--protocol", protocol, "--target", f"far={target}")
        result = run("prompt", clip.folder, data, *QUICK, *options, "--out", out)
        names = [kind.replace("_", " ") for kind in kinds]
        for entry in result["methods"][1:3]:
            logits = clip.logits(
                clip.embeddings(images_of(target, kinds)), names, learned_in(out / f"runs/{entry['method']}-seed-0")
            )
            assert entry["target_mean"] == accuracy_of(logits)
        assert result["methods"][3]["sets"][1]["by_zero_shot"] == (protocol == "cross-dataset")
    assert "no output for" in refusal(
        "prompt", clip.folder, data, "--protocol", "domain-generalization", "--target", others
    )
    assert "--target" in refusal("prompt", clip.folder, data, "--protocol", "cross-dataset")


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("conditional", [False, True])
def test_saved_prompts_stand_as_a_model_for_other_classes(conditional, where, clip, data, features, tmp_path):
    learned = random_prompts(3, conditional=conditional)
    clip.save_prompts(tmp_path / "prompts.safetensors", learned, ["cat", "dog"])
    expected = clip.logits(clip.embeddings(images_of(data)), KINDS, learned)
    assert relative_error(features(tmp_path, data, "--device", where)["logits"], expected) < 1e-4
    assert run("prompt", tmp_path, data, *QUICK, "--device", where)["accuracy"] == accuracy_of(expected)
    run("ood", tmp_path, data, "--unseen", "reef", "--detectors", "msp", "--device", where, "--out", tmp_path / "ood")
    assert len(run("detect", tmp_path / "ood", data / "test/reef", "--device", where)["images"]) == 8


def test_prompts_find_their_own_clip_and_refuse_another(clip, data, tmp_path):
    copy = shutil.copytree(clip.folder, tmp_path / "copy")
    result = run("prompt", copy, data, *QUICK, "--steps", 2, "--class-specific", "--out", tmp_path / "out")
    shutil.rmtree(copy)
    assert "no longer at" in refusal("evaluate", tmp_path / "out", data)
    found = ("--arch", clip.folder, "--precision", "fp32")
    assert run("evaluate", tmp_path / "out", data, *found)["accuracy"] == result["accuracy"]
    other = TinyClip(tmp_path / "other", "relu").folder
    assert "other weights" in refusal("evaluate", tmp_path / "out", data, "--arch", other)
    run("finetune", clip.folder, data, "--steps", 2, "--lr", 0.01, "--restarts", 1, "--out", tmp_path / "tuned")
    assert "other weights" in refusal("evaluate", tmp_path / "out", data, "--arch", tmp_path / "tuned/model")
    renamed = write_scenes(tmp_path / "renamed", 4, seed=0, kinds=["a", "b", "c", "d", "e"])
    assert "no output for" in refusal("evaluate", tmp_path / "out", renamed, *found)
    assert "serves only" in refusal("prompt", clip.folder, renamed, "--load", tmp_path / "out")
    assert "no other classes" in refusal("prompt", clip.folder, data, "--class-specific", "--protocol", "base-to-new")


def save_as_the_authors(clip, file, learned, names):
    length = learned["ctx"].shape[-2]
    fixed = clip.table[clip.placeholders(names, length)]
    state = {**learned, "token_prefix": fixed[:, :1], "token_suffix": fixed[:, 1 + length :]}
    parameters = [torch.nn.Parameter(tensor.clone()) for tensor in learned.values()]
    optimizer = torch.optim.SGD(parameters, lr=0.002, momentum=0.9)
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    optimizer.step()
    scheduler = {"successor": torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10), "last_epoch": 10}
    halves = {name: tensor.half() for name, tensor in state.items()}
    torch.save({"state_dict": halves, "epoch": 10, "optimizer": optimizer.state_dict(), "scheduler": scheduler}, file)
    return {name: halves[name].float() for name in learned}


def test_the_authors_checkpoints_are_read_strictly(clip, data, features, tmp_path):
    file, embeddings = tmp_path / "model.pth.tar-10", clip.embeddings(images_of(data))
    command = ("prompt", clip.folder, data, *QUICK, "--load", file)
    for learned, names, position in (
        (random_prompts(4, conditional=True), ["cat", "dog"], "end"),
        (random_prompts(5, 4), KINDS, "end"),
        (random_prompts(4), ["cat", "dog"], "middle"),
    ):
        expected = clip.logits(embeddings, KINDS, save_as_the_authors(clip, file, learned, names), position)
        assert run(*command, "--position", position, "--out", tmp_path / "out")["accuracy"] == accuracy_of(expected)
        assert relative_error(features(tmp_path / "out", data)["logits"], expected) < 1e-4
    assert "prompts of coop" in refusal(*command, "--method", "cocoop")
    save_as_the_authors(clip, file, random_prompts(5, 4), KINDS[::-1])
    assert "its class 0 is not 'bay'" in refusal(*command)
    save_as_the_authors(clip, file, {**random_prompts(4), "meta_net.linear1.bias": torch.ones(2)}, KINDS)
    assert "cocoop needs" in refusal(*command)


def test_a_split_file_gives_the_names_and_the_order_of_the_classes(clip, data, tmp_path):
    shutil.copytree(data, tmp_path / "images")
    order = {"reef": "coral reef", "bay": "Bay, or cove", "moor": "moor", "dune": "dune", "fen": "fen"}
    split = {
        name: [
            [str(p.relative_to(data)), i, order[kind]]
            for i, kind in enumerate(order)
            for p in data.glob(f"{name}/{kind}/*")
        ]
        for name in ("train", "test")
    }
    file = tmp_path / "split_zhou_Scenes.json"
    file.write_text(json.dumps({**split, "val": []}))
    result = run(
        "prompt", clip.folder, file, "--method", "zero-shot", "--protocol", "base-to-new", "--precision", "fp32"
    )
    names = [*order.values()]
    assert [entry["names"] for entry in result["sets"]] == [names[:3], names[3:]]
    assert result["base"] == accuracy_of(clip.zero_shot(clip.embeddings(images_of(data, [*order][:3])), names[:3]))
    file.write_text(json.dumps({**split, "val": split["test"][:1]}))
    assert "in it twice" in refusal("layers", clip.folder, file)
    file.write_text(json.dumps({"test": [["a.png", 0, "missile"], ["b.png", 1, "missile"]]}))
    assert "shares its number or its name" in refusal("layers", clip.folder, file)


def test_no_shot_or_copy_of_one_is_tested_on(clip, data, tmp_path):
    root = shutil.copytree(data, tmp_path / "data")
    shutil.copy(next(root.glob("train/fen/*")), root / "test/fen/copy.png")
    (root / "train/bay/broken.png").write_bytes(b"")
    result = run("prompt", clip.folder, root, "--steps", 1, "--seeds", 1)
    assert result["sets"][0]["samples"] == 40 and "copy.png" in " ".join(result["notes"])
    assert [Path(item["path"]).name for item in result["skipped"]] == ["broken.png"]
    run("prompt", clip.folder, data / "train", "--steps", 1, "--seeds", 1, "--out", tmp_path / "halved")
    split = json.loads((tmp_path / "halved/splits/seed-0.json").read_text())
    assert len({row[0] for row in split["train"] + split["test"]}) == 50 == len(split["train"] + split["test"])
    assert run("prompt", tmp_path / "halved", data / "train", "--seed", 1)["sets"][0]["samples"] == len(split["test"])
    assert "would score as new" in refusal("prompt", tmp_path / "halved", data, "--protocol", "base-to-new")
    assert "would be lost" in refusal("prompt", clip.folder, data, "--method", "probe", "--out", tmp_path / "halved")


def test_learning_helps_and_a_run_that_hurts_or_diverges_is_named(clip, data, tmp_path):
    learning = ("prompt", clip.folder, data, "--shots", 10, "--seeds", 1, "--views", 4)
    result = run(*learning, "--steps", 150, "--lr", 0.05, "--class-specific")
    assert result["accuracy"] > result["methods"][0]["accuracy"] + 0.3 and "reused 4 crops" in " ".join(result["notes"])
    (tmp_path / "test").symlink_to(data / "test")
    for kind, wrong in zip(KINDS, np.roll(KINDS, 1), strict=True):
        shutil.copytree(data / "train" / kind, tmp_path / "train" / wrong)
    misled = run("prompt", clip.folder, tmp_path, "--method", "probe", "--shots", 4)
    (zero_shot,), runs = (entry["sets"][0]["runs"] for entry in misled["methods"])
    assert f"probe is worse than zero-shot in {sum(score < zero_shot for score in runs)} of 3 runs" in " ".join(
        misled["notes"]
    )
    assert "diverged" in refusal(*learning, "--steps", 20, "--lr", 1e18)


def test_a_finished_run_is_reported_again_and_ranks_agree(clip, data, tmp_path):
    command = ("prompt", clip.folder, data, *QUICK, "--method", "cocoop", "--steps", 5, "--batch-size", 4, "--out")
    assert run(*command, tmp_path / "one")["methods"] == run(*command, tmp_path / "one")["methods"]
    assert "holds a run with lr" in refusal(*command, tmp_path / "one", "--lr", 0.1)
    run_on_ranks(*command, tmp_path / "two")
    torch.testing.assert_close(*(learned_in(tmp_path / name / "prompts") for name in ("one", "two")))
