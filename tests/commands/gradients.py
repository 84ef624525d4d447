"""Reads our gradients off one plain step of SGD, and compares them with PyTorch's."""

import torch
import transformers
from support import relative_error

LABELS = {0: "dog", 1: "cat", 2: "bird"}
# A batch is then the whole training set, as it is, and its order does not matter.
WHOLE_BATCH = ("--batch-size", 12, "--augment", "none", "--precision", "fp32", "--restarts", 1)
# One such step moves each weight by its gradient.
ONE_STEP = (*WHOLE_BATCH, "--steps", 1, "--optimizer", "sgd", "--lr", 1, "--clip", 0)


# In a large network rounding flips some ReLU, which moves PyTorch's own gradients by 1% between memory formats.
RELU_TOLERANCE = 5e-2


def reopen(folder):
    model, report = transformers.AutoModelForImageClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


@torch.enable_grad()
def backward(model, pixels):
    # Without hidden states, transformers cannot run a CvT that has no class token.
    asked = {"output_hidden_states": True} if hasattr(model, "config") else {}
    output = model.train()(pixels, **asked)
    targets = torch.tensor([2, 1, 0]).repeat_interleave(len(pixels) // 3)  # The images are sorted by class.
    loss = torch.nn.functional.cross_entropy(getattr(output, "logits", output), targets)
    loss.backward()
    return loss.item()


def assert_moved_by_gradients(model, after, tolerance=1e-3, rate=1):
    parameters = dict(model.named_parameters())
    largest = max(float(p.grad.norm()) for p in parameters.values() if p.grad is not None)
    for name, expected in model.state_dict().items():
        if name in parameters:
            gradient = parameters[name].grad if parameters[name].grad is not None else torch.zeros_like(expected)
            rounding = 2e-7 * expected.norm() / rate + 1e-6 * largest
            assert ((expected - after[name]) / rate - gradient).norm() <= tolerance * gradient.norm() + rounding, name
        elif "running" in name:
            assert relative_error(after[name], expected) < 1e-4, name
