"""Times steps of CoOp or CoCoOp as their papers state them, and prints the seconds of one.

Usage: MODEL coop|cocoop fp32|bf16 STEPS NAME...
"""

import sys

import open_clip
import torch
from peer_training import seconds_per_step


def main() -> None:
    name, method, precision, steps, *names = sys.argv[1:]
    model = open_clip.create_model(f"hf-hub:{name}").eval().requires_grad_(False).to(memory_format=torch.channels_last)
    batch, length = (32, 16) if method == "coop" else (1, 4)
    tokens = open_clip.tokenize([f"{'X ' * length}{name}." for name in names])
    fixed = model.token_embedding(tokens)
    width, joint = model.text_projection.shape
    context = torch.nn.Parameter(0.02 * torch.randn(length, width))
    meta_net = torch.nn.Sequential(
        torch.nn.Linear(joint, joint // 16), torch.nn.ReLU(), torch.nn.Linear(joint // 16, width)
    )
    optimiser = torch.optim.SGD([context, *meta_net.parameters()], lr=0.002, momentum=0.9, weight_decay=5e-4)
    pixels = torch.randn(batch, 3, 224, 224).to(memory_format=torch.channels_last)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            with torch.no_grad():
                images = model.encode_image(pixels, normalize=True)
            own = context + meta_net(images) if method == "cocoop" else context
            x = torch.cat([fixed[:, :1], own.expand(len(names), -1, -1), fixed[:, 1 + length :]], 1)
            x = model.ln_final(model.transformer(x + model.positional_embedding, attn_mask=model.attn_mask))
            texts = torch.nn.functional.normalize(x[range(len(names)), tokens.argmax(1)] @ model.text_projection)
            loss = torch.nn.functional.cross_entropy(100 * images @ texts.T, torch.zeros(batch, dtype=torch.long))
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    print(seconds_per_step(step, int(steps)))


if __name__ == "__main__":
    main()
