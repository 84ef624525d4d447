"""A small CLIP with random weights, and CoOp and CoCoOp as their papers state them."""

import json

import torch
import transformers
from oracles import open_rgb
from safetensors.torch import save_file
from support import scramble

VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
LETTERS = [*map(chr, VISIBLE), *(chr(256 + i) for i in range(256 - len(VISIBLE)))]
MERGES = ["o f</w>", "p h", "ph o", "t o</w>", "pho to</w>", "c a", "ca t</w>", "d o", ". .</w>", "i r"]
TOKENS = [
    *LETTERS,
    *(letter + "</w>" for letter in LETTERS),
    *(merge.replace(" ", "") for merge in MERGES),
    "<|startoftext|>",
    "<|endoftext|>",
]
WIDTH, JOINT = 16, 32


def save_tokenizer(folder):
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(TOKENS)}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES, ""]))
    return transformers.CLIPTokenizer.from_pretrained(folder)


class TinyClip:
    def __init__(self, folder, activation="quick_gelu"):
        tower = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 40, "hidden_act": activation}
        marks = {"bos_token_id": len(TOKENS) - 2, "eos_token_id": len(TOKENS) - 1}
        config = transformers.CLIPConfig(
            text_config={**tower, **marks, "hidden_size": WIDTH, "vocab_size": len(TOKENS)},
            vision_config={**tower, "hidden_size": 24, "image_size": 32, "patch_size": 8, "layer_norm_eps": 0.01},
            projection_dim=JOINT,
        )
        self.folder, self.model = folder, scramble(transformers.CLIPModel(config)).requires_grad_(False)
        self.model.logit_scale.fill_(3)
        self.model.save_pretrained(folder)
        self.processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
        self.processor.save_pretrained(folder)
        self.tokenizer = save_tokenizer(folder)
        self.table = self.model.text_model.embeddings.token_embedding.weight

    def pixels(self, paths):
        return self.processor([open_rgb(path) for path in paths], return_tensors="pt").pixel_values

    def projections(self, paths):
        return self.model.visual_projection(self.model.vision_model(self.pixels(paths)).pooler_output)

    def embeddings(self, paths):
        return unit(self.projections(paths))

    def tokens(self, texts):
        return self.tokenizer(texts, padding="max_length", max_length=77, return_tensors="pt").input_ids

    def read(self, tokens, vectors=None):
        """All 77 positions, through transformers' own tower, with `vectors` in place of the tokens' embeddings."""
        lookup = self.model.text_model.embeddings.token_embedding
        with lookup.register_forward_hook(lambda *_: vectors):
            return unit(self.model.text_projection(self.model.text_model(tokens).pooler_output))

    def zero_shot(self, embeddings, names, templates=("a photo of a {}.",)):
        texts = sum(self.read(self.tokens([text.format(name) for name in names])) for text in templates)
        return self.model.logit_scale.exp() * embeddings @ unit(texts).T

    def placeholders(self, names, length):
        return self.tokens([f"{'X ' * length}{name}." for name in names])

    def coop(self, embeddings, names, context, position="end"):
        length = context.shape[-2]
        tokens, before = self.placeholders(names, length), {"end": length, "middle": length // 2, "front": 0}[position]
        rows = []
        for name, fixed, own in zip(names, self.table[tokens], context.expand(len(names), -1, -1), strict=True):
            named = 1 + length + len(self.tokenizer.tokenize(name))
            rows.append(torch.cat([fixed[:1], own[:before], fixed[1 + length : named], own[before:], fixed[named:]]))
        return self.model.logit_scale.exp() * embeddings @ self.read(tokens, torch.stack(rows)).T

    def logits(self, embeddings, names, learned, position="end"):
        if "meta_net.linear1.weight" not in learned:
            return self.coop(embeddings, names, learned["ctx"], position)
        hidden = (embeddings @ learned["meta_net.linear1.weight"].T + learned["meta_net.linear1.bias"]).relu()
        shifts = hidden @ learned["meta_net.linear2.weight"].T + learned["meta_net.linear2.bias"]
        return torch.stack([self.coop(f, names, learned["ctx"] + s) for f, s in zip(embeddings, shifts, strict=True)])

    def save_prompts(self, file, learned, names, position="end"):
        """In version 1 of the format."""
        method = "coop" if len(learned) == 1 else "cocoop"
        about = {
            "method": method,
            "templates": [],
            "position": position,
            "classes": names,
            "backbone": str(self.folder),
        }
        save_file(learned, file, {"format": "unseen.prompts", "format_version": "1", "about": json.dumps(about)})
        return file


def unit(vectors):
    return torch.nn.functional.normalize(vectors, dim=-1)


def random_prompts(*context, conditional=False):
    generator = torch.Generator().manual_seed(0)
    shapes = {"ctx": (*context, WIDTH)}
    for name, shape in (
        {"linear1": (JOINT // 16, JOINT), "linear2": (WIDTH, JOINT // 16)}.items() if conditional else ()
    ):
        shapes |= {f"meta_net.{name}.weight": shape, f"meta_net.{name}.bias": shape[:1]}
    learned = {name: 0.3 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    return learned | ({"meta_net.linear1.bias": torch.ones(JOINT // 16)} if conditional else {})
