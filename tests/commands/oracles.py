"""What transformers and timm compute, in the form that `unseen features` saves it."""

import numpy as np
import timm
import torch
import transformers
from PIL import Image, ImageOps
from sklearn.neighbors import NearestNeighbors


def open_rgb(path):
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def pooled(state, pool, special_tokens=1):
    if state.ndim == 4:
        return state[:, :, 0, 0] if pool == "first" else state.mean((2, 3))
    takes_mean = pool == "mean" or (pool == "auto" and special_tokens == 0)
    return state[:, special_tokens:].mean(1) if takes_mean else state[:, 0]


def special_tokens(config, state):
    if config.model_type == "pvt":
        return int(state.shape[-1] == config.hidden_sizes[-1])
    return {"swin": 0, "deit": 2}.get(config.model_type, 1 + getattr(config, "num_register_tokens", 0))


def transformers_layers(model, pixels, pool="auto"):
    read_by_head = []
    hooks = [
        head.register_forward_pre_hook(lambda _, inputs: read_by_head.append(inputs[0].flatten(1)))
        for name, head in model.named_children()
        if name.endswith("classifier")
    ]
    output = model(pixels, output_hidden_states=True)
    layers = {
        f"layer.{i}": pooled(state, pool, special_tokens(model.config, state))
        for i, state in enumerate(output.hidden_states)
    }
    if read_by_head:
        for hook in hooks:
            hook.remove()
        return {**layers, "embedding": torch.cat(read_by_head, 1), "logits": output.logits}
    last = output.last_hidden_state
    return {**layers, "embedding": pooled(last, "auto", special_tokens(model.config, last))}


def timm_layers(model, pixels):
    if isinstance(model, timm.models.VisionTransformer):
        tapped = [model.norm_pre, *model.blocks]
    elif isinstance(model, timm.models.ResNet):
        tapped = [model.maxpool, model.layer1, model.layer2, model.layer3, model.layer4]
    elif isinstance(model, timm.models.HighResolutionNet):
        tapped = [model.act2, model.layer1, model.stage2, model.stage3, model.stage4, model.final_layer]
    else:
        tapped = [model.get_submodule(feature["module"]) for feature in model.feature_info]
    states = []

    def keep(_, __, output):
        states.append(
            torch.cat([pooled(part, "auto") for part in (output if isinstance(output, list) else [output])], 1)
        )

    hooks = [module.register_forward_hook(keep) for module in tapped]
    last = model.forward_features(pixels)
    for hook in hooks:
        hook.remove()
    layers = {f"layer.{i}": state for i, state in enumerate(states)}
    return {**layers, "embedding": model.forward_head(last, pre_logits=True), "logits": model.forward_head(last)}


class Published:
    """A hub checkpoint in its own library, resizing with Pillow unless another back end of transformers is named."""

    def __init__(self, name, backend="pil"):
        self.is_timm = name.startswith("timm/")
        if self.is_timm:
            self.model = timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
            self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))
        else:
            kind = transformers.AutoModel if "dinov2" in name else transformers.AutoModelForImageClassification
            self.model = kind.from_pretrained(name).eval()
            self.processor = transformers.AutoImageProcessor.from_pretrained(name, backend=backend)

    def preprocess(self, paths):
        images = [open_rgb(path) for path in paths]
        if self.is_timm:
            return torch.stack([self.transform(image) for image in images])
        return self.processor(images, return_tensors="pt").pixel_values

    def layers(self, pixels):
        batches = [(timm_layers if self.is_timm else transformers_layers)(self.model, part) for part in pixels.split(4)]
        return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}


def knn_index(x, labels):
    ks = np.bincount(labels)[labels] - 1
    neighbours = NearestNeighbors(n_neighbors=ks.max()).fit(x).kneighbors(return_distance=False)
    return np.mean([np.mean(labels[row[:k]] == label) for row, k, label in zip(neighbours, ks, labels, strict=True)])
