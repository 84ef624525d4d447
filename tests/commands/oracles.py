"""What transformers and timm compute, in the form that `unseen features` saves it."""

import timm
import torch
import transformers
from PIL import Image, ImageOps


def open_rgb(path):
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def pooled(state, pool, special_tokens=1):
    if state.ndim == 4:
        return state[:, :, 0, 0] if pool == "first" else state.mean((2, 3))
    return state[:, special_tokens:].mean(1) if pool == "mean" else state[:, 0]


def transformers_layers(model, pixels, pool="auto"):
    read_by_head = []
    if hasattr(model, "classifier"):
        hook = model.classifier.register_forward_pre_hook(lambda _, inputs: read_by_head.append(inputs[0].flatten(1)))
    output = model(pixels, output_hidden_states=True)
    special_tokens = 1 + getattr(model.config, "num_register_tokens", 0)
    layers = {f"layer.{i}": pooled(state, pool, special_tokens) for i, state in enumerate(output.hidden_states)}
    if read_by_head:
        hook.remove()
        return {**layers, "embedding": read_by_head[0], "logits": output.logits}
    return {**layers, "embedding": pooled(output.last_hidden_state, "auto")}


def timm_layers(model, pixels):
    states = [model.maxpool(model.act1(model.bn1(model.conv1(pixels))))]
    for stage in (model.layer1, model.layer2, model.layer3, model.layer4):
        states.append(stage(states[-1]))
    layers = {f"layer.{i}": pooled(state, "mean") for i, state in enumerate(states)}
    return {
        **layers,
        "embedding": model.forward_head(states[-1], pre_logits=True),
        "logits": model.forward_head(states[-1]),
    }


class Published:
    """A hub checkpoint in its own library, resizing with Pillow."""

    def __init__(self, name):
        self.is_timm = name.startswith("timm/")
        if self.is_timm:
            self.model = timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
            self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))
        else:
            kind = transformers.AutoModel if "dinov2" in name else transformers.AutoModelForImageClassification
            self.model = kind.from_pretrained(name).eval()
            self.processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")

    def preprocess(self, paths):
        images = [open_rgb(path) for path in paths]
        if self.is_timm:
            return torch.stack([self.transform(image) for image in images])
        return self.processor(images, return_tensors="pt").pixel_values

    def layers(self, pixels):
        batches = [(timm_layers if self.is_timm else transformers_layers)(self.model, part) for part in pixels.split(4)]
        return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
