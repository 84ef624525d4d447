"""Modules and tensors that are on a GPU, against the same on the CPU."""

import oracles
import pytest
import timm
import torch
from support import ON_GPU, relative_error, scramble

import unseen

pytestmark = ON_GPU


@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 1e-4), ("bf16", 0.1)])
def test_a_module_runs_where_its_weights_are(precision, tolerance):
    module = scramble(timm.create_model("resnet18"))
    inputs = torch.randn((40, 3, 64, 64), generator=torch.Generator().manual_seed(0))
    expected = module.forward_features(inputs).mean((2, 3))
    result = unseen.features(module.cuda(), inputs, precision=precision)
    assert result.run.device == "cuda" and module.conv1.weight.is_cuda
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"  # As it was.
    assert relative_error(torch.from_numpy(result.arrays["layer4"]), expected) < tolerance


def test_a_checkpoint_runs_there_in_a_process_that_has_torch(vit, pets):
    gpu, cpu = (unseen.layers(vit, pets, precision="fp32", device=device) for device in ("auto", "cpu"))
    assert gpu.run.device == "cuda"
    assert gpu.layers[-1].knn == pytest.approx(cpu.layers[-1].knn, abs=0.01)


def test_metrics_take_its_tensors():
    x, labels = torch.randn((200, 12), generator=torch.Generator().manual_seed(0)), torch.arange(200) % 4
    expected = oracles.knn_index(x.numpy(), labels.numpy())
    assert unseen.metrics.knn_index(x.cuda(), labels.cuda()).value == pytest.approx(expected)
