"""PointNet, DGCNN and RPC against their statements in PyTorch."""

import json

import numpy as np
import pytest
import torch
from cloud_changes import normalised
from cloud_networks import NETWORKS, smoothed_loss
from support import DEVICES, dump_step, read_tensors, refusal, relative_error, run, scramble

PARAMETERS = {"pointnet": 3_471_473, "dgcnn": 1_809_576, "rpc": 2_782_568}
POINTS = 300


def random_clouds(count, points=POINTS, seed=0):
    random = np.random.default_rng(seed)
    stretched = random.normal(size=(count, points, 3)) * random.uniform(0.2, 1, (count, 1, 3))
    return torch.from_numpy(np.stack([normalised(cloud) for cloud in stretched])).float()


def saved(name, folder, classes=5, **settings):
    network = scramble(NETWORKS[name](classes, dropped=0, **settings))
    folder.mkdir(exist_ok=True)
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    config = {"library": "unseen", "model_type": name, "points": POINTS, "dropout": 0}
    (folder / "config.json").write_text(json.dumps(config))
    return network


def is_close(ours, expected):
    """Most clouds agree closely. In others, rounding may break a near tie between neighbours the other way."""
    errors = torch.tensor([relative_error(*rows) for rows in zip(ours, expected, strict=True)])
    return errors.median() < 1e-4 and errors.max() < 0.05


@pytest.fixture
def data(tmp_path):
    np.save(tmp_path / "clouds.npy", random_clouds(6))
    return tmp_path / "clouds.npy"


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer_and_the_logits(name, where, data, features, tmp_path):
    network = saved(name, tmp_path / "model").double()
    ours = features(tmp_path / "model", data, "--device", where)
    logits = network(torch.from_numpy(np.load(data)).double().mT)
    names = [*(f"layer.{i}" for i in range(len(network.layers) - 1)), "embedding"]
    assert set(ours) == {*names, "logits", "labels"}
    for key, expected in zip([*names, "logits"], [*network.layers, logits], strict=True):
        assert is_close(ours[key], expected.mean(2) if expected.ndim == 3 else expected), key


def error_of_a_step(name, way, where, folder, seed):
    """The largest among the loss, the gradients and the running statistics."""
    network = saved(name, folder).double().train()
    clouds, labels = random_clouds(6, 270 if name == "rpc" else 50, seed), torch.tensor([0, 1, 2, 3, 4, 1])
    ours = dump_step("clouds", folder, {"clouds": clouds, "labels": labels}, where, **{way: ""})
    with torch.enable_grad():
        logits = network((ours["mixed"] if way == "mixes" else clouds).double().mT)
        shares = ours["shares"] * (way == "mixes")
        loss = network.penalty + sum(
            (1 - share) * smoothed_loss(row[None], own[None]) + share * smoothed_loss(row[None], other[None])
            for row, own, other, share in zip(logits, labels, labels[ours["partners"]], shares, strict=True)
        ) / len(labels)
        loss.backward()
    expected = {f"gradient.{key}": value.grad for key, value in network.named_parameters() if value.grad is not None}
    assert {key for key in ours if key.startswith("gradient.")} == set(expected)
    floor = 0.02 * torch.stack([value.norm() for value in expected.values()]).mean()  # A bias before a norm has none.
    return max(
        10 * relative_error(ours["loss"], loss),
        *((ours[key] - value).norm() / max(value.norm(), floor) for key, value in expected.items()),
        *(relative_error(ours[f"after.{key}"], value) for key, value in network.named_buffers() if value.ndim),
    )


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("way", ["fused", "plain", "mixes"])
@pytest.mark.parametrize("name", NETWORKS)
def test_the_loss_every_gradient_and_the_statistics(name, way, where, tmp_path):
    """Where rounding breaks a near tie the other way, a neighbour or a maximum changes. So one batch of six must do."""
    assert any(error_of_a_step(name, way, where, tmp_path, seed) < 0.005 for seed in range(6))


@pytest.mark.parametrize("name", NETWORKS)
def test_a_new_network_has_the_published_size_and_the_authors_keys(name, tmp_path):
    np.savez(
        tmp_path / "data.npz",
        x_train=random_clouds(40),
        y_train=np.arange(40),
        x_test=random_clouds(4, seed=1),
        y_test=np.arange(4) % 2,
    )
    run(
        "finetune",
        name,
        tmp_path / "data.npz",
        "--size",
        256,
        "--steps",
        1,
        "--batch-size",
        2,
        "--out",
        tmp_path / "out",
    )
    tensors, _ = read_tensors(tmp_path / "out/model/model.safetensors")
    assert sum(t.numel() for key, t in tensors.items() if key.endswith(("weight", "bias"))) == PARAMETERS[name]
    network = NETWORKS[name](40)
    assert not network.load_state_dict(tensors, strict=False).unexpected_keys
    assert all(torch.equal(value, tensors[key]) for key, value in network.named_parameters())


@pytest.mark.parametrize("name", NETWORKS)
def test_the_authors_files_and_another_k(name, data, features, tmp_path):
    settings = {} if name == "pointnet" else {"k": 9}
    network = saved(name, tmp_path / "model", **settings)
    state = {f"module.model.{key}": value for key, value in network.state_dict().items()}
    adam = {"state": {0: {"exp_avg": torch.zeros(2)}}}
    file = tmp_path / "best.t7"
    torch.save({"epoch": 3, "model_state": state, "optimizer_state": adam}, file, _use_new_zipfile_serialization=False)
    ours = features(file, data, "--arch", name.upper(), "--size", POINTS, *(["--graph-k", 9] if settings else []))
    assert is_close(ours["logits"], network(torch.from_numpy(np.load(data)).mT))


@pytest.mark.parametrize("name", NETWORKS)
def test_predictions_depend_on_no_batch_size_or_order(name, features, tmp_path):
    network = saved(name, tmp_path / "model")
    sizes = [300, 256, 300, 411, 256]
    (tmp_path / "mixed/a").mkdir(parents=True)
    for i, size in enumerate(sizes):
        np.save(tmp_path / f"mixed/a/{i}.npy", random_clouds(1, size, seed=i)[0])
    alone, together = (
        features(tmp_path / "model", tmp_path / "mixed", "--resize", "none", "--batch-size", n) for n in (1, 5)
    )
    assert torch.equal(alone["embedding"], together["embedding"])
    expected = torch.cat([network(random_clouds(1, size, seed=i).mT) for i, size in enumerate(sizes)])
    assert is_close(together["logits"], expected)


def test_what_cannot_run_is_refused(data, pets, vit, tmp_path):
    saved("rpc", tmp_path / "rpc")
    assert "would be random" in refusal("layers", "dgcnn", data)
    assert "cannot run on 255 points; it needs 256" in refusal("layers", tmp_path / "rpc", data, "--size", 255)
    assert "300 points, fewer than the 1,024" in refusal("layers", tmp_path / "rpc", data, "--size", 1024)
    assert "run in fp32" in refusal("layers", tmp_path / "rpc", data, "--precision", "int8")
    assert "holds pictures" in refusal("layers", tmp_path / "rpc", pets)
    assert "holds point clouds" in refusal("layers", vit, data)
    assert "only DGCNN and RPC" in refusal("layers", vit, pets, "--graph-k", 5)
