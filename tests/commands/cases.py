"""A small, unusual config of every architecture, with random weights."""

import json

import timm
import torch
import transformers
from oracles import open_rgb
from safetensors.torch import save_file
from support import TINY_VIT, scramble

DINO = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "patch_size": 7, "image_size": 56}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 24, 32], "depths": [2, 1, 3]}
VIT = {**TINY_VIT, "image_size": 32, "patch_size": 8}
STAGED = {"hidden_sizes": [16, 24, 40], "depths": [2, 1, 2]}
BIT = {**STAGED, "embedding_size": 8, "num_groups": 2}
SWIN = {"image_size": 32, "embed_dim": 8, "depths": [2, 3, 2], "num_heads": [1, 2, 4]}
CVT = {"embed_dim": [8, 12, 24], "num_heads": [1, 3, 2], "depth": [1, 2, 3], "mlp_ratio": [2.0, 1.5, 4.0]}
PVT = {
    **STAGED,
    "image_size": 32,
    "num_encoder_blocks": 3,
    "num_attention_heads": [1, 2, 5],
    "sequence_reduction_ratios": [4, 2, 1],
}
CASES = {
    "vit": ("ViTForImageClassification", {**VIT, "hidden_act": "quick_gelu", "layer_norm_eps": 0.1}),
    "vit backbone": ("ViTModel", {**VIT, "qkv_bias": False, "hidden_act": "gelu_new", "patch_size": 5}),
    "dinov2": ("Dinov2ForImageClassification", {**DINO, "mlp_ratio": 3}),
    "dinov2 swiglu": ("Dinov2Model", {**DINO, "use_swiglu_ffn": True}),
    "dinov2 registers": ("Dinov2WithRegistersForImageClassification", {**DINO, "num_register_tokens": 3}),
    "resnet": ("ResNetForImageClassification", {**RESNET, "downsample_in_bottleneck": True, "hidden_act": "silu"}),
    "resnet basic": ("ResNetModel", {**RESNET, "layer_type": "basic", "downsample_in_first_stage": True}),
    "deit": ("DeiTForImageClassification", VIT),
    "deit distilled": ("DeiTForImageClassificationWithTeacher", VIT),
    "swin": (
        "SwinForImageClassification",
        {**SWIN, "patch_size": 2, "window_size": 4, "use_absolute_embeddings": True},
    ),
    "swin padded": ("SwinModel", {**SWIN, "patch_size": 3, "window_size": 3, "mlp_ratio": 2.5, "qkv_bias": False}),
    "pvt": ("PvtForImageClassification", PVT),
    "cvt": ("CvtForImageClassification", {**CVT, "qkv_bias": [True, False, True], "stride_kv": [2, 1, 2]}),
    "cvt without a token": ("CvtForImageClassification", {**CVT, "cls_token": [False] * 3}),
    "poolformer": ("PoolFormerForImageClassification", {**STAGED, "num_encoder_blocks": 3, "pool_size": 5}),
    "poolformer backbone": ("PoolFormerModel", {**STAGED, "num_encoder_blocks": 3, "use_layer_scale": False}),
    "convnext": ("ConvNextForImageClassification", {**STAGED, "num_stages": 3, "patch_size": 3, "layer_norm_eps": 0.1}),
    "convnext v2": ("ConvNextV2ForImageClassification", {**STAGED, "num_stages": 3}),
    "bit": ("BitForImageClassification", BIT),
    "bit bottleneck": (
        "BitForImageClassification",
        {
            **BIT,
            "layer_type": "bottleneck",
            "global_padding": "SAME",
            "embedding_dynamic_padding": True,
            "output_stride": 8,
        },
    ),
}


TIMM = [
    "resnet18",
    "wide_resnet50_2",
    "resnext50_32x4d",
    "vgg11_bn",
    "hrnet_w18_small",
    "deit_tiny_patch16_224",
    "vit_small_patch14_reg4_dinov2",
]


def build(case, folder, pets, **changes):
    """Saves the model, and gives it with its input for the images."""
    class_name, settings = CASES[case]
    kind = getattr(transformers, class_name)
    model = scramble(kind(kind.config_class(**{**settings, **changes})))
    model.save_pretrained(folder)
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    processor.save_pretrained(folder)
    return model, processor([open_rgb(path) for path in sorted(pets.glob("*/*"))], return_tensors="pt").pixel_values


def build_timm(architecture, folder, pets, test_size=False):
    """The same for timm. The recipes only crop images of 41 x 32, so both sides get the very same input."""
    side = 28 if "patch14" in architecture else 32
    model = scramble(
        timm.create_model(architecture, num_classes=3, **({"img_size": side} if "patch" in architecture else {}))
    )
    save_file({f"timm_model.{key}": tensor for key, tensor in model.state_dict().items()}, folder / "model.safetensors")
    settings = {
        "input_size": [3, side, side],
        "crop_pct": side / 32,
        "test_input_size": [3, 24, 24],
        "test_crop_pct": 0.75,
    }
    config = {"architecture": architecture, "label_names": ["dog", "cat", "bird"], "pretrained_cfg": settings}
    (folder / "config.json").write_text(json.dumps(config))
    transform = timm.data.create_transform(**timm.data.resolve_data_config({}, settings, use_test_size=test_size))
    return model, torch.stack([transform(open_rgb(path)) for path in sorted(pets.glob("*/*"))])
