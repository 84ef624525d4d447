"""One step of each detector that trains: its loss and gradients against PyTorch's, and what it draws at random."""

from types import SimpleNamespace

import pytest
import torch
import transformers
from oracles import open_rgb
from scipy import stats
from support import DEVICES, dump_step, read_tensors, save_resnet, save_vit, write_images
from trained_oracles import TRAINED, Backbone


@pytest.fixture(scope="module")
def school(tmp_path_factory):
    root = tmp_path_factory.mktemp("school")
    write_images(root / "train", dict.fromkeys(["bird", "cat", "dog"], 20), size=(32, 32))
    write_images(root / "others", {"bird": 1, "cat": 1, "dog": 1, "eel": 9}, size=(32, 32))
    save_resnet(root / "resnet", side=32)
    save_vit(root / "vit")
    return root


def under(tensors, prefix):
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def one_step(name, school, kind="resnet", device="cpu", batch=12, **settings):
    given = {"groups": torch.tensor([0, 1, 0])}
    return dump_step(name, school / kind, given, device, train=str(school / "train"), batch=str(batch), **settings)


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("kind", ["vit", "resnet", "resnet with its norms"])
@pytest.mark.parametrize("name", TRAINED)
def test_the_loss_and_every_gradient(name, kind, where, school):
    kind, *trains_norms = kind.split()
    ours = one_step(
        name, school, kind, where, others=str(school / "others"), **({"trains_norms": ""} if trains_norms else {})
    )
    model = transformers.AutoModelForImageClassification.from_pretrained(school / kind, attn_implementation="eager")
    processor = transformers.AutoImageProcessor.from_pretrained(school / kind, backend="pil")
    is_frozen = name in ("kdad", "opengan")
    model.train(bool(trains_norms) and not is_frozen)
    labels = torch.arange(60) // 20
    step = SimpleNamespace(
        x=ours.get("pixels.0"),
        second=ours.get("pixels.1"),
        y=labels[ours["rows.0"]],
        rows=[*under(ours, "rows.").values()],
        drawn=under(ours, "drawn."),
        all_labels=labels,
        all_pixels=processor(
            [open_rgb(path) for path in sorted(school.glob("train/*/*"))], return_tensors="pt"
        ).pixel_values,
        expected={},
        players={},
    )
    own, gradients = under(ours, "before."), under(ours, "gradient.")
    trained = {key: own[key].requires_grad_() for key in own if key in gradients}
    parameters = [p for p in model.base_model.parameters() if not is_frozen and (p.ndim > 1 or trains_norms)]
    network = {
        key: p
        for key, t in read_tensors(school / kind / "model.safetensors")[0].items()
        for p in parameters
        if p.shape == t.shape and p.equal(t)
    }
    assert len(network) == len(parameters) and set(gradients) <= {*network, *trained}

    with torch.enable_grad():
        loss = TRAINED[name].loss(Backbone(model, processor), own, step)
    assert float(ours["loss"]) == pytest.approx(float(loss), rel=1e-4)
    expected = {
        key: torch.autograd.grad(
            step.players.get(key.split(".")[0], loss), tensor, retain_graph=True, materialize_grads=True
        )[0]
        for key, tensor in (network | trained).items()
    }
    largest = max(gradient.norm() for gradient in expected.values())
    assert is_frozen or max(expected[key].norm() for key in network) > 1e-3 * largest
    for key, gradient in expected.items():
        assert (gradients.get(key, 0) - gradient).norm() <= 2e-3 * gradient.norm() + 2e-5 * largest, key
    for key, tensor in step.expected.items():
        assert torch.allclose(ours[f"after.{key}"], tensor, rtol=1e-5, atol=1e-6), key


def test_virtual_outliers_are_as_far_out_as_the_least_likely_of_10000_draws(school):
    many = write_images(school / "many" / "train", {f"{i:02}": 2 for i in range(60)}, size=(32, 32))
    points = dump_step("vos", school / "resnet", {"groups": torch.zeros(1)}, train=str(many), batch="2")[
        "drawn.whitened"
    ]
    assert stats.kstest(points.square().sum(1), lambda x: stats.chi2(40).cdf(x) ** 10_000).pvalue > 0.01


def test_the_two_views_of_csi_are_of_the_same_images(school):
    ours = one_step("csi", school)
    assert ours["rows.0"].equal(ours["rows.1"]) and not ours["pixels.0"].allclose(ours["pixels.1"], atol=0.1)


def test_a_pasted_patch_is_a_rectangle_of_2_to_15_percent(school):
    ours = one_step("cutpaste", school, batch=60)
    patches, scars = ((ours[f"drawn.{name}"] != ours["pixels.0"]).any(1) for name in ("patched", "scarred"))
    assert patches.sum((1, 2)).equal(patches.any(1).sum(1) * patches.any(2).sum(1))
    areas = patches.float().mean((1, 2))
    assert stats.kstest(areas, stats.uniform(0.02, 0.13).cdf).pvalue > 0.01
    assert 0 < scars.float().mean() < 0.01


@pytest.mark.parametrize("has_textures", [False, True])
def test_about_half_the_images_are_stained_and_only_where_the_mask_says(has_textures, school):
    ours = one_step("draem", school, batch=60, **({"others": str(school / "others")} if has_textures else {}))
    masks, change = ours["drawn.masks"][:, 0] > 0, ours["drawn.stained"] - ours["pixels.0"]
    assert (change != 0).any(1).equal(masks) and 15 <= masks.any((1, 2)).sum() <= 40
    for image in masks.any((1, 2)).nonzero()[:, 0] if has_textures else []:
        full = (ours["pixels.1"] - ours["pixels.0"])[image][:, masks[image]]
        opacity = (change[image][:, masks[image]] * full).sum() / full.square().sum()
        assert 0.2 <= opacity <= 1.0001 and torch.allclose(change[image][:, masks[image]], opacity * full, atol=1e-4)
