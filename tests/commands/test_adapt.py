"""Each adaptation loss against a plain PyTorch statement, and what the command does with the target's labels."""

import math
import random
import re
import shutil

import pytest
import torch
from cases import CASES, build
from gradients import reopen
from launch import run_on_ranks
from scenes import KINDS, inputs_of, write_scenes
from sklearn.linear_model import LogisticRegression
from support import DEVICES, dump_step, read_csv, read_tensors, refusal, relative_error, run, write_images
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, linear, normalize

QUICK = ("--steps", 6, "--batch-size", 8, "--seeds", 1, "--precision", "fp32")
RAMP = 2 * (2 / (1 + math.exp(-10 * 0.4)) - 1)


def entropy(p):
    return -(p * p.log()).sum(-1).mean()


def plain_losses(method, own, source, target, given):
    """The loss that is shown, and those that the network and the objective's own tensors each minimise."""
    rows = {domain: given[f"{domain}.rows"] for domain in ("source", "target")}

    def logits(features):
        if method == "adv":
            return linear(
                features / given["source.embeddings"].norm(dim=1).mean() / 0.05, own["head.weight"], own["head.bias"]
            )
        return linear(normalize(features), own["head.weight"]) / 0.05

    supervised = cross_entropy(logits(source), given["labels"][rows["source"]])
    if method == "adv":
        x = torch.cat([source, target])
        for i in range(3):
            x = linear(x.relu() if i else x, own[f"critic.{i}.weight"], own[f"critic.{i}.bias"])
        critic = binary_cross_entropy_with_logits(x[:, 0], (torch.arange(len(x)) >= len(source)).float())
        return supervised - RAMP * critic, supervised + critic
    p = logits(target).softmax(1)
    if method == "mme":
        return supervised + 0.1 * RAMP * entropy(p), supervised - 0.1 * RAMP * entropy(p)

    def clustering(domain, features):
        similarities = [normalize(features) @ own[f"{domain}.prototypes.{k}"].T / 0.1 for k in (0, 1)]
        return (
            sum(cross_entropy(s, own[f"{domain}.clusters.{k}"][rows[domain]]) for k, s in enumerate(similarities)) / 2
        )

    added = (
        clustering("source", source) + 0.5 * clustering("target", target) + 0.05 * entropy(p) - 0.5 * entropy(p.mean(0))
    )
    return (supervised + RAMP * added,) * 2


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("case", ["vit", "resnet"])
@pytest.mark.parametrize("method", ["adv", "mme", "ssl"])
def test_the_loss_and_every_gradient(method, case, where, pets, tmp_path):
    model, pixels = build(case, tmp_path, pets)

    def embed(images):
        output = model.base_model(images)
        return output.pooler_output.flatten(1) if case == "resnet" else output.last_hidden_state[:, 0]

    images = {"source": pixels, "target": 0.7 * pixels.flip(1)[:20]}
    given = {
        "labels": torch.arange(36) // 12,
        "source.rows": torch.arange(0, 36, 5),
        "target.rows": torch.tensor([3, 17, 3, 8, 12]),
    }
    for domain in images:
        given |= {
            f"{domain}.embeddings": embed(images[domain]),
            f"{domain}.pixels": images[domain][given[f"{domain}.rows"]],
        }
    ours = dump_step(method, tmp_path, given, where)
    own = {name.removeprefix("before."): tensor for name, tensor in ours.items() if name.startswith("before.")}
    trained = {name: own[name].requires_grad_() for name in own if name.startswith(("head", "critic"))}

    model.train()
    with torch.enable_grad():
        source, target = embed(torch.cat([given["source.pixels"], given["target.pixels"]])).split([8, 5])
        of_network, of_own = plain_losses(method, own, source, target, given)
    assert float(ours["loss"]) == pytest.approx(float(of_own), rel=1e-4)
    saved = read_tensors(tmp_path / "model.safetensors")[0]
    network = {
        key: p for key, t in saved.items() for p in model.base_model.parameters() if p.shape == t.shape and p.equal(t)
    }
    assert len(network) == len([*model.base_model.parameters()])
    for loss, tensors in ((of_network, network), (of_own, trained)):
        gradients = torch.autograd.grad(loss, [*tensors.values()], retain_graph=True)
        largest = max(gradient.norm() for gradient in gradients)
        for name, expected in zip(tensors, gradients, strict=True):
            assert (ours[f"gradient.{name}"] - expected).norm() <= 1e-3 * expected.norm() + 1e-5 * largest, name

    scaled = normalize(given["source.embeddings"]).double() / 0.05
    fitted = LogisticRegression(fit_intercept=False, tol=1e-8, max_iter=5000).fit(scaled, given["labels"])
    assert (
        linear(scaled, own["head.weight"].double()).softmax(1) - torch.tensor(fitted.predict_proba(scaled))
    ).abs().max() < 0.02
    if method == "ssl":
        bank, rows = normalize(given["target.embeddings"]), given["target.rows"]
        for k, count in enumerate((3, 6)):
            means = torch.stack([bank[own[f"target.clusters.{k}"] == cluster].mean(0) for cluster in range(count)])
            assert torch.cdist(bank, means).argmin(1).equal(own[f"target.clusters.{k}"])
            assert relative_error(own[f"target.prototypes.{k}"], normalize(means)) < 1e-5
        bank[rows] = normalize(bank[rows] + normalize(target))
        assert relative_error(ours["after.target.bank"], bank) < 1e-4


@pytest.fixture(scope="module")
def domains(tmp_path_factory):
    folder = tmp_path_factory.mktemp("domains")
    for seed, (name, haze) in enumerate({"clear": 0, "hazy": 0.5, "dim": 0.3}.items()):
        write_scenes(folder / name, 10, seed, haze=haze)
    return folder


def pair_in(domains):
    return "--source", domains / "clear", "--target", domains / "hazy"


@pytest.mark.parametrize("where", DEVICES)
def test_each_checkpoint_opens_in_transformers_and_scores_what_is_reported(where, vit, domains, tmp_path):
    options = (
        "--method",
        "mme,adv,ssl",
        "--steps",
        6,
        "--seeds",
        2,
        "--lr",
        1e-3,
        "--precision",
        "fp32",
        "--device",
        where,
    )
    result = run("adapt", vit, *pair_in(domains), *options, "--out", tmp_path)
    assert result["adapted"] == result["methods"][0] and result["adapted"]["checkpoint"] == str(tmp_path / "model")
    pixels, rows = inputs_of(sorted(domains.glob("hazy/*/*"))), read_csv(tmp_path / "predictions.csv")
    for entry in (result["source_only"], *result["methods"]):
        predicted = [KINDS[output] for output in reopen(entry["checkpoint"])(pixels).logits.argmax(1)]
        assert predicted == [row[entry["method"]] for row in rows]
        assert entry["runs"][0] == pytest.approx(sum(name == KINDS[i // 10] for i, name in enumerate(predicted)) / 50)
        assert entry["gain"] == pytest.approx(sum(entry["runs"]) / 2 - result["source_only"]["accuracy"])
    assert run("adapt", vit, *pair_in(domains), *options, "--out", tmp_path)["methods"] == result["methods"]
    assert "holds a run with strength" in refusal(
        "adapt", vit, *pair_in(domains), *options, "--strength", 2, "--out", tmp_path
    )


@pytest.mark.parametrize("method", ["adv", "mme", "ssl"])
def test_the_targets_labels_change_nothing_but_the_score(method, vit, domains, tmp_path):
    paths = sorted(domains.glob("hazy/*/*"))
    labels = [path.parent.name for path in paths]
    lists = {"true": labels, "shuffled": random.Random(0).sample(labels, 50), "none": [""] * 50}
    results = {}
    for name, column in lists.items():
        (tmp_path / f"{name}.csv").write_text("path,label\n" + "".join(map("{},{}\n".format, paths, column)))
        sets = ("--source", domains / "clear", "--target", tmp_path / f"{name}.csv", "--per-class", 8)
        results[name] = run("adapt", vit, *sets, *QUICK, "--method", method, "--out", tmp_path / name)
    assert len({(tmp_path / name / "model/model.safetensors").read_bytes() for name in lists}) == 1
    assert results["true"]["adapted"]["accuracy"] > results["shuffled"]["adapted"]["accuracy"]
    assert results["none"]["adapted"]["accuracy"] is None and "is not known" in results["none"]["verdict"]


def test_harm_is_said_plainly(vit, domains):
    result = run("adapt", vit, *pair_in(domains), "--method", "mme", "--steps", 30, "--strength", 1000, "--lr", 3e-3)
    assert result["adapted"]["accuracy"] < result["source_only"]["accuracy"] - 0.1
    assert result["adapted"]["did_harm"] and re.search("mme (did|may have done) harm", result["verdict"])


def test_a_folder_of_domains_gives_what_each_pair_does_alone(vit, domains, tmp_path):
    result = run("adapt", vit, "--domains", domains, *QUICK, "--out", tmp_path)
    pairs = {(pair["source"], pair["target"]): pair for pair in result["pairs"]}
    assert len(pairs) == 6 == len(read_csv(tmp_path / "pairs.csv"))
    alone = run("adapt", vit, *pair_in(domains), *QUICK)
    for key in ("source_only", "adapted"):
        assert pairs["clear", "hazy"][key]["runs"] == alone[key]["runs"]
        assert result[key]["accuracy"] == pytest.approx(sum(pair[key]["accuracy"] for pair in pairs.values()) / 6)
    assert len(run("adapt", vit, "--domains", domains, "--pairs", "Dim:clear", *QUICK)["pairs"]) == 1
    assert "the domains are clear, dim and hazy" in refusal("adapt", vit, "--domains", domains, "--pairs", "dim:fog")
    assert "--source DATA" in refusal("adapt", vit, "--source", domains / "dim")


def test_copies_foreign_classes_and_broken_files_are_in_no_score(vit, domains, tmp_path):
    target = shutil.copytree(domains / "hazy", tmp_path / "target")
    shutil.copy(domains / "clear/bay/0-000.png", target / "bay/copy.png")
    (target / "bay/broken.png").write_bytes(b"")
    (target / "reef").rename(target / "cliff")
    (target / "fen").rename(target / "Fen")
    result = run("adapt", vit, "--source", domains / "clear", "--target", target, *QUICK)
    assert (result["pairs"][0]["target_samples"], result["pairs"][0]["scored"], len(result["skipped"])) == (51, 40, 1)
    others = write_images(tmp_path / "others", {"cat": 3, "dog": 3})
    assert "none of its classes" in refusal("adapt", vit, "--source", domains / "clear", "--target", others)
    assert "is a copy" in refusal("adapt", vit, "--source", target, "--target", target, *QUICK)


@pytest.mark.parametrize("case", [*(case for case in CASES if " " not in case), "deit distilled", "clip"])
def test_every_architecture_adapts(case, clip, domains, pets, tmp_path):
    model = clip.folder if case == "clip" else tmp_path / "start"
    if case != "clip":
        build(case, model, pets)
    result = run("adapt", model, *pair_in(domains), *QUICK, "--method", "ssl,adv,mme", "--out", tmp_path / "out")
    reopened = run("evaluate", tmp_path / "out/model", domains / "hazy", "--precision", "fp32")
    assert reopened["accuracy"] == result["adapted"]["accuracy"]


@pytest.mark.parametrize("method", ["adv", "ssl"])
def test_two_ranks_end_with_the_weights_of_one(method, vit, domains, tmp_path):
    command = ("adapt", vit, *pair_in(domains), *QUICK, "--method", method, "--optimizer", "sgd", "--lr", 1e-3, "--out")
    run(*command, tmp_path / "one")
    run_on_ranks(*command, tmp_path / "two")
    one, two = (read_tensors(tmp_path / name / "model/model.safetensors")[0] for name in ("one", "two"))
    torch.testing.assert_close(one, two, atol=2e-5, rtol=1e-4)
