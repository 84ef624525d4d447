"""Small valid files of each kind, for the fuzzers to start from."""

import gzip
import io
import json
import pickle
import struct
import tarfile

import numpy as np
import safetensors.torch
import torch
from cases import CASES, build, build_timm
from support import run, write_images
from test_cloud_files import CLOUDS, MESHES

BETWEEN = b"<|>"
PIXELS = np.arange(4 * 6 * 5 * 3, dtype=np.uint8).reshape(4, 6, 5, 3)


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def torch_tar():
    """The format of 2017, which torch reads but no longer writes."""

    def dumps(value):
        return pickle.dumps(value, 2)

    members = {
        "storages": dumps(1) + dumps((7, "cpu", torch.FloatStorage)) + struct.pack("<q4f", 4, 1, 2, 3, 4) + dumps([]),
        "tensors": dumps(1) + dumps((9, 7, None)) + struct.pack("<6q", 2, 2, 2, 2, 1, 0),
        "pickle": b"\x80\x02}X\x01\x00\x00\x00wK\x09Qs.",
    }

    def write(buffer):
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
            for name, data in members.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))

    return written(write).rstrip(b"\0") + bytes(1024)


def model_configs(folder, images):
    for number, case in enumerate([*CASES, "resnet18", "deit_tiny_patch16_224"]):
        model = folder / f"models/{number}"
        model.mkdir(parents=True, exist_ok=True)
        (build if case in CASES else build_timm)(case, model, images)
        texts = [
            json.dumps(json.loads(file.read_text()), separators=",:") for file in sorted(model.glob("*config.json"))
        ]
        yield bytes([number]) + BETWEEN.join(text.encode() for text in texts)


def seeds(folder):
    """Also writes the files that the targets expect in that folder."""
    images = write_images(folder / "images", {"cat": 2, "dog": 2}, size=(41, 32))
    np.save(folder / "rows.npy", np.eye(4, dtype=np.float32))
    configs = list(model_configs(folder, images))
    run("features", folder / "models/0", images, "--layers", "layer.1", "--out", folder / "ours.safetensors")

    state = {"a.weight": torch.ones(2, 3).t(), "a.bias": torch.nn.Parameter(torch.ones(2)), "n": torch.tensor(1)}
    rows = {"early": torch.eye(4), "late": torch.eye(4).half(), "labels": torch.arange(4), "groups": torch.arange(4)}
    arrays = [PIXELS, PIXELS[..., 0], np.asfortranarray(np.eye(4)), np.array(["a", "é"]), np.array([b"ab", b"c"])]
    packed = [
        {"x_train": PIXELS, "y_train": np.arange(4)},
        {"h": np.eye(2), "labels": ["a", "b"], "paths": ["p", "q"], "groups": [1, 2]},
    ]
    grey = struct.pack(">4i", 0x803, 4, 6, 5) + PIXELS[..., 0].tobytes()
    numbers = struct.pack(">2i", 0x801, 4) + bytes(range(4))
    batch = {"data": np.zeros((1, 3072), np.uint8), "labels": [1]}
    names = {"label_names": ["cat", "dog"]}
    listed = "path,label,patient,split\n" + "".join(
        f"images/{kind}/00{i}.png,{kind},p{i},test\n" for kind in ("cat", "dog") for i in (0, 1)
    )
    return {
        "safetensors": [(folder / "ours.safetensors").read_bytes(), safetensors.torch.save(rows)],
        "torch_file": [
            torch_tar(),
            *(
                written(
                    lambda out, value=value, zipped=zipped, protocol=protocol: torch.save(
                        value, out, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped
                    )
                )
                for value in (state, {"epoch": 3, "model": state})
                for zipped, protocol in ((True, 2), (False, 2), (False, 4))
            ),
        ],
        "numpy": [
            *(written(lambda out, array=array: np.save(out, array)) for array in arrays),
            *(written(lambda out, named=named: np.savez(out, **named)) for named in packed),
        ],
        "idx": [grey + BETWEEN + numbers, gzip.compress(grey) + BETWEEN + gzip.compress(numbers)],
        "cifar": [
            b"cat\ndog\n" + BETWEEN + bytes(3073),
            *(pickle.dumps(names, protocol) + BETWEEN + pickle.dumps(batch, protocol) for protocol in (3, 4)),
        ],
        "table": [
            listed.encode(),
            f"A title\r\n\r\n{listed}".replace(",", ";").encode("utf-16"),
            b"images/cat/000.png 3\nimages/dog/000.png -1\n",
            b'cat,"house, cat"\ndog,hound\n',
            b"a\nb\na\nb\n",
            b'model\ttop1\tn\tok\nx\t"50,5 %"\t"12,000"\tyes\ny\t0.5\t12.0\t0\n',
        ],
        "class_names": [
            b"cat\ndog\n",
            b"0,tench, Tinca tinca\n1,n01443537\n",
            b"cat:1\ndog:0",
            b'["LABEL_0", "n01440764_tench"]',
            b'{"cat": 0, "dog": 1}',
            b'{"0": "7", "1": 3}',
        ],
        "model_config": configs,
        "shape": [text if isinstance(text, bytes) else text.encode() for text in [*MESHES.values(), *CLOUDS.values()]],
    }
