"""Objects as DATA. However the same images are given, their features are those of the folder."""

import shutil
import threading

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import write_images
from torch.utils import data as torch_data
from torchvision import transforms
from torchvision.datasets import ImageFolder

import unseen


class Items(torch_data.Dataset):
    """Says nothing of its labels, and is not safe for threads."""

    def __init__(self, items):
        self.items, self.thread = items, threading.get_ident()

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        assert threading.get_ident() == self.thread
        return self.items[index]


class Stream(torch_data.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


def hugging_face(paths, names):
    table = datasets.Dataset.from_dict({"img": list(map(str, paths)), "label": names})
    return table.cast_column("img", datasets.Image()).class_encode_column("label")


FORMS = {
    "ImageFolder": lambda root, paths, pixels, names: ImageFolder(root),
    "uint8 tensors": lambda root, paths, pixels, names: ImageFolder(root, transforms.PILToTensor()),
    "joined subsets": lambda root, paths, pixels, names: (
        torch_data.Subset(ImageFolder(root), range(5)) + torch_data.Subset(ImageFolder(root), range(5, 36))
    ),
    "pairs": lambda root, paths, pixels, names: Items(list(zip(pixels, names, strict=True))),
    "dicts": lambda root, paths, pixels, names: Items(
        [{"image": Image.open(p), "label": p.parent.name} for p in paths]
    ),
    "stream": lambda root, paths, pixels, names: Stream(list(zip(pixels, names, strict=True))),
    "arrays": lambda root, paths, pixels, names: (pixels, np.array(names)),
    "reversed memory": lambda root, paths, pixels, names: (pixels[..., ::-1].copy()[..., ::-1], names),
    "channels first": lambda root, paths, pixels, names: (torch.from_numpy(pixels).permute(0, 3, 1, 2), names),
    "paths": lambda root, paths, pixels, names: (paths, names),
    "frame": lambda root, paths, pixels, names: pd.DataFrame({"path": paths, "label": names}, index=range(36, 0, -1)),
    "splits": lambda root, paths, pixels, names: {"Training": (pixels[:4], names[:4]), "test": ImageFolder(root)},
    "hugging face": lambda root, paths, pixels, names: hugging_face(paths, names),
    "selected rows": lambda root, paths, pixels, names: datasets.DatasetDict(
        validation=hugging_face(paths[::-1], names[::-1]).select(range(35, -1, -1)).with_format("torch")
    ),
    "transformed": lambda root, paths, pixels, names: hugging_face(paths, names).with_transform(
        lambda batch: {"image": [np.array(image) for image in batch["img"]], "label": batch["label"]}
    ),
}


@pytest.fixture(scope="module")
def loaded(pets):
    paths = sorted(pets.glob("*/*"))
    return pets, paths, np.stack([Image.open(path) for path in paths]), [path.parent.name for path in paths]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_folders_features(form, vit, pets, loaded):
    expected, result = (unseen.features(vit, data, no_cache=True) for data in (pets, FORMS[form](*loaded)))
    assert result.classes == ["bird", "cat", "dog"]
    np.testing.assert_equal(result.arrays, expected.arrays)


def test_floats_are_the_networks_input(vit, pets, tmp_path):
    resized = [transforms.Resize((32, 32)), transforms.ToTensor()]
    data = ImageFolder(pets, transforms.Compose([*resized, transforms.Normalize(0.5, 0.5)]))
    ours, theirs = (unseen.features(vit, source, precision="fp32").arrays["logits"] for source in (pets, data))
    np.testing.assert_allclose(ours, theirs, atol=0.02)
    assert "data:image/jpeg" in unseen.layers(vit, data).save(tmp_path / "report").read_text()
    assert len(unseen.finetune(vit, data, steps=2, out=tmp_path / "tuned").losses) == 2
    for transform, message in (
        (transforms.Compose(resized), "no negative value"),
        (resized[1], r"takes \[3, 32, 32\]"),
    ):
        with pytest.raises(unseen.Error, match=message):
            unseen.layers(vit, ImageFolder(pets, transform))


def test_the_items_own_labels_count(vit, pets):
    class Merged(ImageFolder):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return image, label % 2

    for data in (Merged(pets), ImageFolder(pets, target_transform=lambda label: label % 2)):
        result = unseen.features(vit, data)
        assert (result.classes, result.arrays["labels"].tolist()) == (["0", "1"], [0] * 12 + [1] * 12 + [0] * 12)


def test_groups_stay_whole(vit, loaded):
    groups = np.arange(36) // 3
    samples = unseen.layers(vit, (loaded[2], loaded[3], groups)).to_pandas("samples")
    assert samples.groupby(groups).fold.nunique().max() == 1


def test_an_unreadable_image_is_skipped_and_a_bug_is_raised(vit, pets, tmp_path):
    root = shutil.copytree(pets, tmp_path / "data")
    (root / "bird/000.png").write_text("no image")
    result = unseen.layers(vit, ImageFolder(root))
    assert result.samples == 35 and "bird/000.png" in result.skipped[0].reason
    with pytest.raises(ZeroDivisionError):
        unseen.layers(vit, ImageFolder(pets, lambda _: 1 / 0))


def test_a_random_transform_is_never_served_from_the_cache(vit, pets):
    data = ImageFolder(pets, lambda _: torch.randint(256, (3, 8, 8), dtype=torch.uint8))
    assert [unseen.features(vit, data).run.cached for _ in range(2)] == [0, 0]


def test_what_is_not_clear_is_refused(vit, loaded):
    _, _, pixels, names = loaded
    for data, message in (
        ((pixels, names[1:]), "not as many labels"),
        ((pixels / 255, names), "range is not known"),
        ((pixels.astype(np.int64), names), "range is not known"),
        ((pixels, np.eye(3)[np.arange(36) % 3]), "is not one class"),
        ((pixels, np.linspace(0, 1, 36)), "is not one class"),
        ({"image": pixels, "fine_label": names, "coarse_label": names}, "label_column="),
        ([], "no images"),
    ):
        with pytest.raises(unseen.Error, match=message):
            unseen.layers(vit, data)
    with pytest.raises(TypeError, match=r"give its \.dataset"):
        unseen.layers(vit, torch_data.DataLoader(Items(pixels)))


def test_a_frame_is_read_as_the_same_list_in_a_file(vit, loaded, tmp_path):
    _, paths, _, names = loaded
    frame = pd.DataFrame(
        {"File Name": paths, "category": names, "patient": np.arange(36) // 2, "split": ["train", "test", "test"] * 12}
    )
    frame.to_csv(tmp_path / "list.csv", index=False)
    ours, theirs = (unseen.layers(vit, data) for data in (frame, tmp_path / "list.csv"))
    assert ours.samples == 24 and [layer.knn for layer in ours.layers] == [layer.knn for layer in theirs.layers]


def test_class_names_are_dropped_or_refused_where_they_may_mislead(vit, pets, tmp_path):
    kept = ImageFolder(pets)
    kept.samples = [(path, label - 1) for path, label in kept.samples if label > 0]
    assert unseen.features(vit, kept).classes == ["0", "1"]
    numbered = ImageFolder(write_images(tmp_path, dict.fromkeys(map(str, range(12)), 1)))
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(12, 12))
    with pytest.raises(unseen.Error, match="--labels"):
        unseen.evaluate(module, numbered, size=2, mean=0, std=1)
