"""Each term of HCMoCo, its gradients and its banks against plain PyTorch, also with modalities missing."""

from itertools import permutations

import hcmoco
import pytest
import torch
from frames import load_into, write_list
from gradients import RELU_TOLERANCE
from PIL import Image
from support import DEVICES, dump_step, relative_error
from torch.nn.functional import cross_entropy, normalize

TERMS = ("sample", "dense", "joint", "cross", "parsing")
# What each frame holds, the rows of the batch, and the terms that have something to compare.
CASES = {
    "whole": (["rdkm"] * 6, [4, 0, 3, 1], TERMS),
    "missing": (["rdkm", "rk", "dkm", "rd", "rm", "rdk", "dk", "rdm"], [0, 1, 2, 3, 4, 6, 7], TERMS),
    "repeated": (["rdk"] * 4, [2, 1, 2], TERMS[:4]),
    "alone": (["rdkm"] * 3, [1], TERMS),
    "no depth": (["rk"] * 4, [0, 3], ("sample", "joint", "cross")),
    "no keypoints": (["rd"] * 4, [0, 3], ("sample", "dense")),
    "nothing to compare": (["r", "d", "rdk"], [0, 1], ()),
}
WEIGHTS = torch.linspace(1, 3, 25)


def as_tensors(frame):
    made = {kind: torch.tensor(values.astype("float32")) for kind, values in frame.items()}
    if "keypoints" in made:
        points = made["keypoints"][:, :2]
        made["keypoints"][:, 2] *= ((points >= 0) & (points < 64)).all(1)
    return made


def plain_terms(network, everything, rows, ours):
    """Frame by frame. Also gives the banks as they should be afterwards."""
    frames = [dict(everything[row]) for row in rows]

    def having(*kinds):
        return [frame for frame in frames if all(kind in frame for kind in kinds)]

    def column(key, *kinds):
        return torch.stack([frame[key] for frame in having(*kinds)])

    inputs = {"rgb": lambda x: x.permute(2, 0, 1) / 255, "depth": hcmoco.depth_input, "keypoints": lambda x: x}
    banks = {}
    for kind in filter(having, hcmoco.MODALITIES):
        encoder = network.graph if kind == "keypoints" else getattr(network, kind)
        outputs = encoder(torch.stack([inputs[kind](frame[kind]) for frame in having(kind)]))
        holders = [row for row, frame in enumerate(everything) if kind in frame]
        slots = torch.tensor([holders.index(row) for row in rows if row in holders])
        before = ours[f"before.bank.{kind}"]
        for frame, embedding, features, slot, draws in zip(
            having(kind), *outputs, slots, ours[f"negatives.{kind}"], strict=False
        ):
            assert draws.sum() == hcmoco.NEGATIVES
            entries = torch.cat([before[slot][None], before.repeat_interleave(draws.long(), 0)])
            frame.update({f"g.{kind}": embedding, f"f.{kind}": features, f"entries.{kind}": entries})
        banks[kind] = before.clone()
        for slot in slots:
            banks[kind][slot] = normalize(0.5 * before[slot] + 0.5 * outputs[0][slots == slot].mean(0).detach(), dim=0)

    terms = {name: [] for name in TERMS}
    for a, b in permutations(hcmoco.MODALITIES, 2):
        if having(a, b):
            terms["sample"].append(hcmoco.sample_loss(column(f"g.{a}", a, b), column(f"entries.{b}", a, b)))
    if paired := [frame for frame in having("rgb", "depth") if frame["depth"].any()]:
        cells = torch.stack(
            [own.repeat_interleave(draws.long()) for own, draws in zip(ours["cells"], ours["draws"], strict=True)]
        )
        assert cells.shape == (len(paired), hcmoco.CELLS)
        assert all(frame["depth"][::4, ::4].flatten()[own].all() for frame, own in zip(paired, cells, strict=True))
        maps = (torch.stack([frame[f"f.{kind}"] for frame in paired]) for kind in hcmoco.IMAGES)
        terms["dense"].append(hcmoco.dense_loss(*maps, cells))
    pooled = []
    for kind in hcmoco.IMAGES:
        if having(kind, "keypoints"):
            keypoints, dense, graph = (
                column(key, kind, "keypoints") for key in ("keypoints", f"f.{kind}", "f.keypoints")
            )
            features, is_visible = hcmoco.at_joints(dense, keypoints), keypoints[:, :, 2] > 0
            terms["joint"].append(hcmoco.joint_loss(features, graph, is_visible))
            pooled.append((features[is_visible], is_visible.nonzero()[:, 1]))
    if pooled:
        terms["cross"].append(hcmoco.cross_loss(*map(torch.cat, zip(*pooled, strict=True))))
    if having("mask"):
        maps = [
            [normalize(frame[f"f.{kind}"], dim=2) for kind in hcmoco.IMAGES if kind in frame]
            for frame in having("mask")
        ]
        logits = network.parser(torch.stack([torch.stack(own).amax(0) for own in maps]))
        terms["parsing"].append(cross_entropy(logits, column("mask", "mask").long(), WEIGHTS, ignore_index=255))
    return {name: sum(parts) for name, parts in terms.items() if parts}, banks


@torch.enable_grad()
def check(encoder, path, frames, rows, expected_terms, where="cpu"):
    frames = [as_tensors(frame) for frame in frames]
    masks = [frames[row]["depth"][::4, ::4].flatten() > 0 for row in rows if {"rgb", "depth"} <= frames[row].keys()]
    has_depth = torch.stack([*(mask for mask in masks if mask.any()), torch.zeros(256, dtype=torch.bool)])[:-1]
    given = {"rows": torch.tensor(rows), "weights": WEIGHTS, "has_depth": has_depth}
    ours = dump_step("hcmoco", encoder, given, where, list=str(path))
    network = load_into(hcmoco.Network(encoder, 25), ours, "before.").train()
    terms, banks = plain_terms(network, frames, rows, ours)

    assert tuple(terms) == expected_terms
    for name, (loss, accuracy, count) in zip(TERMS, ours["after.tally"], strict=True):
        assert float(loss) == pytest.approx(float(terms.get(name, torch.zeros(())).detach()), rel=2e-4), name
        assert float(count) == pytest.approx(int(name in terms)) and 0 <= accuracy <= count + 1e-6
    for kind, bank in banks.items():
        assert relative_error(ours[f"after.bank.{kind}"], bank) < 1e-3
    if not terms:
        assert ours["loss"] == 0
        return
    total = sum(loss * (10 if name == "parsing" else 1) for name, loss in terms.items())
    assert float(ours["loss"]) == pytest.approx(float(total.detach()), rel=2e-4)
    total.backward()
    largest = max(p.grad.norm() for p in network.parameters() if p.grad is not None)
    for name, parameter in network.named_parameters():
        expected = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        tolerance = 2e-3 if ".global." in name or "classifier" in name else RELU_TOLERANCE
        error = (ours.get(f"gradient.{name}", torch.zeros(())) - expected).norm()
        assert error <= tolerance * expected.norm() + 1e-6 * largest, name
    for name, buffer in network.named_buffers():
        assert "running" not in name or torch.allclose(ours[f"after.{name}"], buffer, atol=1e-4, rtol=1e-3), name


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize(("encoder", "case"), [*(("hrnet_w18_small", case) for case in CASES), ("resnet18", "missing")])
def test_every_term_and_gradient(encoder, case, where, tmp_path):
    kinds, rows, terms = CASES[case]
    check(encoder, *write_list(tmp_path, kinds), rows, terms, where)


def test_a_map_without_depth_and_a_skeleton_without_extent(tmp_path):
    path, frames = write_list(tmp_path, ["rdk"] * 4)
    frames[1]["depth"][:] = 0
    Image.fromarray(frames[1]["depth"]).save(tmp_path / "01-depth.png")
    frames[2]["keypoints"][:] = 20, 30, 1
    (tmp_path / "02.csv").write_text("20,30\n" * 16)
    check("hrnet_w18_small", path, frames, [0, 1, 2, 3], TERMS[:4])
