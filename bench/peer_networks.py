"""Every layer's pooled features from `transformers`: as it is, through `torch.compile`, and through OpenVINO."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from PIL import Image

os.environ.update(CI="true", NNCF_CI="1")  # So that OpenVINO and NNCF send no telemetry.

# From batches of pixels, one [images, width] array for each layer and a last one for the embedding.
Extract = Callable[[Iterable[torch.Tensor]], list[np.ndarray]]


def pool(state: torch.Tensor) -> torch.Tensor:
    if state.ndim == 4:
        return state.mean((2, 3), dtype=torch.float32)
    has_class_token = math.isqrt(int(state.shape[1])) ** 2 != int(state.shape[1])
    return state[:, 0].to(torch.float32, copy=True) if has_class_token else state.mean(1, dtype=torch.float32)


class Pooled(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__()
        config = transformers.AutoConfig.from_pretrained(name)
        self.is_vgg = config.model_type == "timm_wrapper"
        self.is_backbone = config.model_type == "dinov2" and "Classification" not in config.architectures[0]
        if self.is_vgg:
            self.model = timm.create_model(f"local-dir:{name}", pretrained=True)
            self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))
        else:
            self.processor = transformers.AutoImageProcessor.from_pretrained(name)
            kind = transformers.AutoModel if self.is_backbone else transformers.AutoModelForImageClassification
            self.model = kind.from_pretrained(name, dtype=torch.float32)
            self.model.classifier = torch.nn.Identity()
        self.eval().requires_grad_(False)

    def prepare(self, paths: Sequence[Path]) -> torch.Tensor:
        images = [Image.open(path).convert("RGB") for path in paths]
        if self.is_vgg:
            return torch.stack([self.transform(image) for image in images])
        return self.processor(images, return_tensors="pt").pixel_values

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if not self.is_vgg:
            output = self.model(x, output_hidden_states=True)
            embedding = output.pooler_output if self.is_backbone else output.logits
            return (*map(pool, output.hidden_states), embedding.flatten(1).to(torch.float32, copy=True))
        layers = []
        for step in self.model.features:
            if isinstance(step, torch.nn.MaxPool2d):
                layers.append(pool(x))
            x = step(x)
        return (*layers, pool(x), self.model.forward_head(x, pre_logits=True).float())


def joined(batches: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(layer) for layer in zip(*batches, strict=True)]


def by_pytorch(
    network: Pooled, precision: str, tuned: bool = False, compiled: bool = False, device: str = "cpu"
) -> Extract:
    """Converts the network in place. Tuned, it is stored channels last."""
    kind = torch.bfloat16 if precision == "bf16" else torch.float32
    layout = torch.channels_last if tuned else torch.contiguous_format
    network.to(device, kind, memory_format=layout)
    forward = torch.compile(network, dynamic=False) if compiled else network

    def extract(batches: Iterable[torch.Tensor]) -> list[np.ndarray]:
        with torch.no_grad():
            outputs = [forward(x.to(device, non_blocking=True).to(kind, memory_format=layout)) for x in batches]
        return joined([[layer.cpu().numpy() for layer in output] for output in outputs])

    return extract


def exported(network: Pooled, example: torch.Tensor) -> Any:
    import openvino

    return openvino.convert_model(torch.export.export(network, (example,)))


def quantised(model: Any, examples: list[torch.Tensor], is_transformer: bool) -> Any:
    import nncf

    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    return nncf.quantize(model, nncf.Dataset([x.numpy() for x in examples]), subset_size=len(examples), model_type=kind)


def by_openvino(model: Any, precision: str, streams: int) -> Extract:
    """The next batches are prepared while the streams run."""
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32", "NUM_STREAMS": str(streams)}
    compiled = openvino.Core().compile_model(model, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT", **settings})
    queue = openvino.AsyncInferQueue(compiled, 2 * streams)

    def extract(batches: Iterable[torch.Tensor]) -> list[np.ndarray]:
        outputs: dict[int, list[np.ndarray]] = {}
        queue.set_callback(lambda request, i: outputs.update({i: [t.data.copy() for t in request.output_tensors]}))
        for i, x in enumerate(batches):
            queue.start_async({0: x.numpy()}, i)
        queue.wait_all()
        return joined([outputs[i] for i in sorted(outputs)])

    return extract
