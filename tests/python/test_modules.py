"""A torch.nn.Module as MODEL, against hand-written hooks."""

import copy

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from support import relative_error, run, scramble
from torch import nn

import unseen

SMALL = {"size": 16, "mean": 0.5, "std": 0.25}


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv, self.norm, self.drop = nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.Dropout()
        self.gain = 1.0

    def forward(self, x):
        return x.add_(self.gain * self.drop(self.norm(self.conv(x))).relu())  # Writes over the layer before.


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Conv2d(3, 6, 3)
        self.blocks = nn.ModuleList(Block(6) for _ in range(3))
        self.head = nn.Linear(6, 3)
        self.images = 0j  # Of a type that the cache does not take for a setting.

    def forward(self, x):
        self.images += len(x)
        x = self.embedding(x.view(-1, 3, 16, 16))
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean((2, 3)))


@pytest.fixture
def net():
    return scramble(Net())


def hooked(module, names, pixels):
    outputs = {}
    handles = [
        module.get_submodule(name).register_forward_hook(lambda _, __, y, name=name: outputs.update({name: y.clone()}))
        for name in names
    ]
    outputs["logits"] = module(pixels)
    for handle in handles:
        handle.remove()
    return outputs


def timm_pixels(module, root, paths):
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=module))
    return torch.stack([transform(Image.open(root / path).convert("RGB")) for path in paths])


def names_of(result):
    return [tensor.name for tensor in result.tensors]


def test_an_efficientnet_gives_the_features_of_hooks(pets):
    module = scramble(timm.create_model("efficientnet_b0"))
    stages = ["bn1", *(f"blocks.{i}" for i in range(7)), "bn2"]
    assert [layer.name for layer in unseen.layers(module, pets, per_class=3).layers] == stages
    result = unseen.features(module, pets, per_class=3)
    assert result.run.cached == 9
    for name, output in hooked(module, stages, timm_pixels(module, pets, result.paths)).items():
        expected = output.mean((2, 3)) if output.ndim == 4 else output
        assert relative_error(torch.from_numpy(result.arrays[name]), expected) < 1e-3, name

    inputs = timm_pixels(module, pets, result.paths)
    exact = unseen.features(module, inputs, batch_size=9).arrays
    for name, output in hooked(module, stages, inputs).items():
        torch.testing.assert_close(torch.from_numpy(exact[name]), output.mean((2, 3)) if output.ndim == 4 else output)


class SequenceFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 8, 8)
        self.layers = nn.Sequential(*(nn.TransformerEncoderLayer(8, 2, 16) for _ in range(3)))

    def forward(self, x):
        return self.layers(self.stem(x).flatten(2).permute(2, 0, 1)).mean(0)


def tiny_vit(**settings):
    return timm.models.VisionTransformer(32, 8, embed_dim=16, depth=3, num_heads=2, num_classes=5, **settings)


@pytest.mark.parametrize(
    ("make", "layer", "pool", "pooled"),
    [
        (tiny_vit, "blocks.1", "auto", lambda y: y[:, 0]),
        (lambda: tiny_vit(reg_tokens=8), "blocks.1", "mean", lambda y: y[:, 9:].mean(1)),
        (lambda: tiny_vit(class_token=False, global_pool="avg"), "blocks.2", "auto", lambda y: y.mean(1)),
        (
            lambda: timm.models.SwinTransformer(
                32, 4, embed_dim=8, depths=(1, 1, 1), num_heads=(1, 1, 1), window_size=2
            ),
            "layers.0",
            "auto",
            lambda y: y.mean((1, 2)),
        ),
        (SequenceFirst, "layers.1", "auto", lambda y: y.mean(0)),
    ],
    ids=["class token", "registers", "no class token", "channels last", "sequence first"],
)
def test_each_layout_is_pooled_over_its_positions(make, layer, pool, pooled):
    module, inputs = scramble(make()), torch.randn(5, 3, 32, 32)
    arrays = unseen.features(module, inputs, pool=pool).arrays
    assert relative_error(torch.from_numpy(arrays[layer]), pooled(hooked(module, [layer], inputs)[layer])) < 1e-5


def test_the_layers_that_are_found(net):
    inputs = torch.randn(2, 3, 64, 64)
    stages = ["maxpool", "layer1", "layer2", "layer3", "layer4", "embedding", "logits"]
    resnet = torchvision.models.resnet18()
    assert names_of(unseen.features(resnet, inputs)) == stages
    assert "layer3.0" in names_of(unseen.features(resnet, inputs, blocks=True))
    assert names_of(unseen.features(resnet, inputs, layers=["layer2.0.bn1", "conv1"])) == [
        "conv1",
        "layer2.0.bn1",
        "logits",
    ]
    assert names_of(unseen.features(nn.DataParallel(net), inputs[..., :16, :16]))[:2] == [
        "module.embedding",
        "blocks.0",
    ]
    with pytest.raises(unseen.Error, match="did you mean 'layer1'"):
        unseen.features(resnet, inputs, layers="layer_1")


def test_a_transformers_model_agrees_with_our_own_implementation(vit, pets):
    module = transformers.AutoModelForImageClassification.from_pretrained(vit)
    ours = run("layers", vit, pets, "--precision", "fp32")["layers"]
    theirs = unseen.layers(module, pets).layers
    for key in ("knn", "compute"):
        assert [layer[key] for layer in theirs[:4]] == pytest.approx([layer[key] for layer in ours[:4]], abs=1e-3)
    assert unseen.evaluate(module, pets).per_class == run("evaluate", vit, pets)["per_class"]
    assert np.diag(unseen.layers(vit, pets, against=module, precision="fp32").against["values"])[1:4] == pytest.approx(
        1
    )
    assert not any(
        "pooler" in name for name in names_of(unseen.features(transformers.AutoModel.from_pretrained(vit), pets))
    )


def test_accuracy_needs_names_and_reads_logits_before_a_softmax(net, pets):
    with pytest.raises(unseen.Error):
        unseen.evaluate(net, pets, **SMALL)
    result = unseen.evaluate(net, pets, labels=["dog", "cat, tabby", "bird"], **SMALL)
    arrays = unseen.features(nn.Sequential(net, nn.Softmax(1)), pets, **SMALL).arrays
    assert result.accuracy == np.mean(arrays["logits"].argmax(1) == 2 - arrays["labels"])
    np.testing.assert_array_equal(arrays["logits"], unseen.features(net, pets, **SMALL).arrays["logits"])


@pytest.mark.parametrize("failure", [None, ZeroDivisionError, KeyboardInterrupt])
def test_the_module_is_left_as_it_was(failure, net, pets):
    def fail(*_):
        if failure and net.images.real > 10:
            raise failure

    def state():
        return [(part.training, dict(part._forward_hooks), dict(part._forward_pre_hooks)) for part in net.modules()]

    net.train().blocks[1].eval().register_forward_hook(fail)
    before, weights, generator = state(), copy.deepcopy(net.state_dict()), torch.get_rng_state()
    if failure:
        with pytest.raises(failure):
            unseen.layers(net, pets, **SMALL)
    else:
        unseen.layers(net, pets, **SMALL)
    assert state() == before and torch.equal(torch.get_rng_state(), generator)
    torch.testing.assert_close(net.state_dict(), weights, rtol=0, atol=0)


def test_the_cache_follows_weights_settings_and_hooks(net, pets):
    def served():
        return unseen.features(net, pets, **SMALL).run.cached

    assert served() == 0
    net.images = 0j
    assert (served(), net.images) == (36, 6)  # The noise that shows its layers.
    net.head.bias[0] += 1e-3
    assert served() == 0
    net.blocks[2].gain = 2.0
    assert served() == 0
    net.blocks[0].register_forward_hook(lambda _, __, y: y * 2)
    assert served() == 0
    net.register_forward_hook(lambda _, __, y: y.roll(1, 1))
    assert served() == 0


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_module_runs_in_its_own_type(dtype, net):
    inputs = torch.randn(4, 3, 16, 16)
    result = unseen.features(net.to(dtype), inputs)
    torch.testing.assert_close(torch.from_numpy(result.arrays["logits"]), net(inputs.to(dtype)).float())
    assert result.run.precision == {torch.float64: "fp64", torch.bfloat16: "bf16"}[dtype]


def test_preprocessing_is_never_guessed(net, pets):
    with pytest.raises(unseen.Error, match="does not say how images were prepared"):
        unseen.layers(net, pets)
    with pytest.raises(unseen.Error, match="no negative value"):
        unseen.features(timm.create_model("resnet10t"), torch.rand(4, 3, 32, 32))
    with pytest.raises(unseen.Error, match="cannot apply"):
        unseen.features(net, torch.rand(4, 3, 16, 16), mean=0.5)


def test_cut_and_finetune_work_on_a_faithful_copy(vit, net, pets, tmp_path):
    module = transformers.AutoModelForImageClassification.from_pretrained(vit)
    weights = copy.deepcopy(module.state_dict())
    unseen.cut(module, layer="layer.2", out=tmp_path / "cut")
    cut, whole = (unseen.features(model, pets, precision="fp32").arrays["layer.2"] for model in (tmp_path / "cut", vit))
    np.testing.assert_allclose(cut, whole, atol=1e-5)
    losses = [
        unseen.finetune(model, pets, steps=2, out=tmp_path / str(i)).losses for i, model in enumerate((module, vit))
    ]
    assert losses[0] == losses[1]
    torch.testing.assert_close(module.state_dict(), weights, rtol=0, atol=0)
    assert unseen.finetune(timm.create_model("resnet18"), pets, steps=0, size=32, out=tmp_path / "timm").history

    module.vit.layernorm.eps = 1.0
    with pytest.raises(unseen.Error, match="something other than its config describes"):
        unseen.cut(module, layer="layer.2", out=tmp_path / "changed")
    with pytest.raises(unseen.Error, match="has no config"):
        unseen.cut(net, layer="blocks.0", out=tmp_path / "custom")


def test_a_backbone_that_gives_several_maps_is_scored_to_its_end():
    backbone = timm.create_model("resnet10t", features_only=True)
    assert names_of(unseen.features(backbone, torch.randn(2, 3, 32, 32)))[-1] == "layer4"


class Wrapped(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.parts, self.function = nn.ModuleDict(parts), function

    def forward(self, x):
        return self.function(x, *self.parts.values())


def test_heads_are_told_from_projections():
    body, head, x = nn.Sequential(nn.Conv2d(3, 8, 3), nn.AdaptiveAvgPool2d(1)), nn.Linear(8, 3), torch.randn(5, 3, 9, 9)
    both = Wrapped(lambda x, body, head: (y := body(x).squeeze(), head(y)), body=body, head=head)
    torch.testing.assert_close(torch.from_numpy(unseen.features(both, x).arrays["logits"]), both(x)[1])
    sphere = Wrapped(lambda x, body, head: nn.functional.normalize(head(body(x).flatten(1))), body=body, head=head)
    arrays = unseen.features(sphere, x).arrays
    assert "logits" not in arrays and np.allclose(arrays["embedding"], sphere(x), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "size", "layer", "positions"),
    [
        (lambda: timm.create_model("efficientnet_b0"), (120, 150), "blocks.1", (2, 3)),
        (lambda: timm.models.ConvNeXt(depths=(1, 1, 1, 1), dims=(8, 16, 32, 64)), (32, 32), "stages.0", (2, 3)),
        (
            lambda: torchvision.models.SwinTransformer([4, 4], 8, [2, 2, 2], [1, 1, 1], [2, 2]),
            (32, 32),
            "features.1",
            (1, 2),
        ),
    ],
)
def test_channels_are_found_where_the_shape_does_not_tell(make, size, layer, positions):
    module, inputs = scramble(make()), torch.randn(2, 3, *size)
    ours = torch.from_numpy(unseen.features(module, inputs, layers=layer).arrays[layer])
    assert relative_error(ours, hooked(module, [layer], inputs)[layer].mean(positions)) < 1e-5


def test_each_of_two_towers_has_its_own_class_token():
    pair, inputs = Wrapped(lambda x, a, b: a(x) + b(x), a=tiny_vit(), b=scramble(tiny_vit())), torch.randn(2, 3, 32, 32)
    ours = unseen.features(pair, inputs, layers="parts.b.blocks.0").arrays["parts.b.blocks.0"]
    np.testing.assert_allclose(ours, hooked(pair.parts.b, ["blocks.0"], inputs)["blocks.0"][:, 0], atol=1e-5)


def test_images_never_leak_into_each_other():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, track_running_stats=False), nn.ReLU())
    inputs = torch.randn(3, 3, 8, 8)
    with pytest.raises(unseen.Error, match="depends on the others in its batch"):
        unseen.features(module, inputs)
    alone = torch.cat([module(image[None]).mean((2, 3)) for image in inputs])
    np.testing.assert_allclose(unseen.features(module, inputs, batch_size=1).arrays["2"], alone, atol=1e-6)


def test_a_grey_module_gets_grey_images_and_keeps_its_buffers():
    module, images = nn.Sequential(nn.Conv2d(1, 4, 3)), torch.randint(256, (4, 8, 8), dtype=torch.uint8)
    module.register_buffer("seen", torch.zeros(()))
    module.register_forward_pre_hook(lambda self, _: self.seen.add_(1) and None)
    ours = unseen.features(module, images, size=8, mean=0, std=1).arrays["0"]
    assert module.seen == 0
    np.testing.assert_allclose(ours, module(images[:, None] / 255).mean((2, 3)), atol=1e-6)
