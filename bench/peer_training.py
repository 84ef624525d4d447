"""Times training steps in plain PyTorch, and prints the images per second. Usage: MODEL fp32|bf16 BATCH STEPS"""

import statistics
import sys
import time
from collections.abc import Callable

import torch
import transformers


def seconds_per_step(step: Callable[[], None], steps: int) -> float:
    """The median, without the first."""
    seconds = []
    for _ in range(steps):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def main() -> None:
    folder, precision, batch, steps = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    model = transformers.AutoModelForImageClassification.from_pretrained(folder).train()
    pixels = torch.randn(batch, 3, 224, 224)
    labels = torch.randint(model.config.num_labels, (batch,))
    tuned = precision == "bf16"
    if tuned:
        model, pixels = model.to(memory_format=torch.channels_last), pixels.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=tuned or None)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=tuned):
            loss = torch.nn.functional.cross_entropy(model(pixels).logits, labels)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()

    print(batch / seconds_per_step(step, steps))


if __name__ == "__main__":
    main()
