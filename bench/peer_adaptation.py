"""Times steps of domain adaptation in plain PyTorch, and prints the seconds of one.

Usage: MODEL adv|mme|ssl fp32|bf16 BATCH STEPS
"""

import sys

import torch
import transformers
from peer_training import seconds_per_step
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

CLASSES = 10


def reverse(x: torch.Tensor) -> torch.Tensor:
    return 2 * x.detach() - x


def entropy(p: torch.Tensor) -> torch.Tensor:
    return -(p * (p + 1e-5).log()).sum(-1).mean()


def main() -> None:
    folder, method, precision, batch, steps = *sys.argv[1:4], int(sys.argv[4]), int(sys.argv[5])
    model = transformers.AutoModelForImageClassification.from_pretrained(folder).train()
    width = next(model.classifier.parameters()).shape[1]
    model.classifier = nn.Identity()
    head = nn.Linear(width, CLASSES, bias=method == "adv")
    critic = nn.Sequential(nn.Linear(width, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1))
    everything = nn.ModuleList([model, head, critic]).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(everything.parameters(), lr=1e-4, fused=True)
    pixels = torch.randn(2 * batch, 3, 224, 224).to(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, (batch,))
    prototypes = [normalize(torch.randn(count, width)) for count in (CLASSES, 2 * CLASSES)]

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            features = model(pixels).logits.flatten(1).float()
        source, target = features.chunk(2)
        loss = cross_entropy(head(source) if method == "adv" else head(normalize(source)) / 0.05, labels)
        if method == "adv":
            domains = (torch.arange(2 * batch) >= batch).float()
            loss += binary_cross_entropy_with_logits(critic(reverse(features))[:, 0], domains)
        elif method == "mme":
            loss -= 0.1 * entropy((head(normalize(reverse(target))) / 0.05).softmax(1))
        else:
            p = (head(normalize(target)) / 0.05).softmax(1)
            loss += sum(
                cross_entropy(normalize(features) @ centres.T / 0.1, labels.repeat(2)) for centres in prototypes
            )
            loss += 0.05 * entropy(p) - 0.5 * entropy(p.mean(0))
        loss.backward()
        nn.utils.clip_grad_norm_(everything.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()

    print(seconds_per_step(step, steps))


if __name__ == "__main__":
    main()
