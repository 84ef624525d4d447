"""Times training steps with the losses of pytorch-ood, or anomalib's DRAEM, and prints the seconds of one.

Usage: timm/MODEL METHOD fp32|bf16 SIDE BATCH STEPS
"""

import sys
from collections.abc import Callable

import timm
import torch
from peer_training import seconds_per_step
from pytorch_ood import loss as od
from torch import nn

CLASSES = 6
Job = tuple[nn.Module, Callable[[], torch.Tensor]]


def draem(pixels: torch.Tensor) -> Job:
    from anomalib.data.utils.generators import PerlinAnomalyGenerator
    from anomalib.models.image.draem.loss import DraemLoss
    from anomalib.models.image.draem.torch_model import DraemModel

    model, stain, criterion = DraemModel(), PerlinAnomalyGenerator(), DraemLoss()

    def loss() -> torch.Tensor:
        stained, masks = stain(pixels)
        restored, found = model(stained)
        return criterion(pixels, restored, masks, found)

    return model, loss


def on_backbone(name: str, method: str, pixels: torch.Tensor) -> Job:
    """As in ours, the backbone's norms and biases stay as they are."""
    network = timm.create_model(name.removeprefix("timm/"), pretrained=True, num_classes=0).eval()
    for parameter in network.parameters():
        parameter.requires_grad_(parameter.ndim > 1)
    head, extra = nn.Linear(network.num_features, CLASSES), nn.Linear(network.num_features, 128)
    labels = torch.arange(len(pixels)) % CLASSES
    vos = od.VirtualOutlierSynthesizingRegLoss(nn.Linear(1, 2), nn.Linear(CLASSES, 1), head, sample_number=4)
    centre = od.DeepSVDDLoss(128)
    if method == "oe":
        pixels, labels = torch.cat([pixels, pixels]), torch.cat([labels, -1 - labels])
    losses: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "logitnorm": lambda h: od.LogitNorm(t=0.04)(head(h), labels),
        "confbranch": lambda h: od.ConfidenceLoss(0.1)(head(h), extra(h)[:, :1].sigmoid(), labels),
        "oe": lambda h: od.OutlierExposureLoss()(head(h), labels),
        "vos": lambda h: vos(head(h), h, labels),
        "deepsvdd": lambda h: centre(extra(h)),
    }
    return nn.ModuleList([network, head, extra, vos]), lambda: losses[method](network(pixels).float())


def main() -> None:
    name, method, precision = sys.argv[1:4]
    side, batch, steps = map(int, sys.argv[4:7])
    pixels = torch.rand(batch, 3, side, side).to(memory_format=torch.channels_last)
    model, loss = draem(pixels) if method == "draem" else on_backbone(name, method, pixels)
    model.to(memory_format=torch.channels_last)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=1e-4, fused=True)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        optimiser.zero_grad()

    print(seconds_per_step(step, steps))


if __name__ == "__main__":
    main()
