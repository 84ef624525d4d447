"""Images that a tiny model can learn, though not perfectly, and that model."""

import numpy as np
import torch
from oracles import open_rgb
from PIL import Image
from sklearn.linear_model import LogisticRegression
from support import save_vit

KINDS = ["bay", "dune", "fen", "moor", "reef"]


def write_scenes(root, per_class, seed, kinds=KINDS, haze=0):
    """Each is a pattern of its own under its class's tint. `haze` fades them."""
    random = np.random.default_rng(seed)
    for number, kind in enumerate(kinds):
        (root / kind).mkdir(parents=True)
        tint = np.random.default_rng(number).uniform(-45, 45, 3)
        for i in range(per_class):
            pixels = 128 + (1 - haze) * (random.normal(0, 30, (8, 8, 3)) + tint + random.normal(0, 8, 3))
            image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize((32, 32), Image.BICUBIC)
            image.save(root / kind / f"{seed}-{i:03}.png")
    return root


def inputs_of(paths):
    return torch.from_numpy(np.stack([np.array(open_rgb(path)) for path in paths])).permute(0, 3, 1, 2) / 127.5 - 1


def save_classifier(folder, train, damage=0.0):
    """`damage` is the size of the noise that is then added to the head, relative to its weights."""
    model = save_vit(folder, KINDS, num_hidden_layers=2)
    paths = sorted(train.glob("*/*"))
    embeddings = model.vit(inputs_of(paths)).last_hidden_state[:, 0]
    fitted = LogisticRegression(C=30, max_iter=2000).fit(embeddings, [path.parent.name for path in paths])
    weight = torch.tensor(fitted.coef_).float()
    noise = damage * weight.std() * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    model.classifier.weight.copy_(weight + noise)
    model.classifier.bias.copy_(torch.tensor(fitted.intercept_) - noise @ embeddings.mean(0))
    model.save_pretrained(folder)
    return model
