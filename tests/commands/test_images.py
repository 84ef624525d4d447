"""Image files, against Pillow."""

import io
import shutil

import numpy as np
import pytest
import torch
from oracles import open_rgb
from PIL import Image
from support import dump_pixels, refusal, run, write_images

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 40, 4), dtype=np.uint8))


def pillow_pixels(path):
    image = Image.open(path)
    if image.mode.startswith("I"):  # Pillow would clip these to white.
        return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, 2)
    return np.asarray(open_rgb(path))


def differences(folder, paths):
    """The largest difference from Pillow, in levels, for each file that has any."""
    ours, reasons = dump_pixels(folder, paths)
    assert not reasons
    found = {}
    for path in paths:
        pixels, expected = ours[str(path)].numpy(), pillow_pixels(path)
        assert pixels.shape == expected.shape, path.name
        if (pixels != expected).any():
            found[path.name] = int(np.abs(pixels.astype(int) - expected).max())
    return found


def test_a_collection_of_formats(real_data, tmp_path):
    paths = [path for path in real_data("image-formats").glob("*/*") if path.parent.name != "licenses"]
    assert len(paths) == 213
    narrow = [path for path in paths if path.name.startswith("rgb16")]
    assert [reason.count("16 bits a pixel") for reason in dump_pixels(tmp_path, narrow)[1].values()] == [1, 1, 1]
    # Pillow cannot read rgb32bf.bmp.
    assert differences(tmp_path, [path for path in paths if path not in narrow and path.name != "rgb32bf.bmp"]) == {}


def test_every_mode_and_orientation_whatever_the_extension(tmp_path):
    saved = {
        "cmyk": (NOISE.convert("RGB").convert("CMYK"), "JPEG", {}),
        "inks": (Image.frombytes("CMYK", NOISE.size, NOISE.tobytes()), "JPEG", {}),
        "grey": (NOISE.convert("L"), "PNG", {}),
        "grey-alpha": (NOISE.convert("LA"), "PNG", {}),
        "palette": (NOISE.convert("RGB").convert("P"), "PNG", {"transparency": 3}),
        "rgba": (NOISE, "PNG", {}),
        **{kind: (NOISE.convert("RGB"), kind, {}) for kind in ("GIF", "BMP", "TIFF", "WEBP", "PPM")},
    }
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        saved[f"turned{orientation}"] = (NOISE.convert("RGB"), "JPEG", {"exif": exif})
    for name, (image, kind, options) in saved.items():
        image.save(tmp_path / f"{name}.jpg", kind, **options)

    # Marking four-channel data as YCCK in Adobe's segment is all that makes it so.
    data = bytearray((tmp_path / "inks.jpg").read_bytes())
    data[data.index(b"Adobe") + 11] = 2
    (tmp_path / "ycck.jpg").write_bytes(data)
    assert differences(tmp_path, sorted(tmp_path.glob("*.jpg"))) == {}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "PPM", "WEBP", "TIFF", "GIF"])
def test_every_format_decodes_on_many_threads(kind, vit, pets, features, tmp_path):
    for path in pets.glob("*/*"):
        (tmp_path / "data" / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(path).save(tmp_path / "data" / path.relative_to(pets), kind)
    many, one = (features(vit, tmp_path / "data", "--threads", n, "--batch-size", 1, "--strict") for n in (8, 1))
    assert torch.equal(many["logits"], one["logits"])


def test_changes_are_counted_and_exif_can_be_ignored(vit, features, tmp_path):
    data = write_images(tmp_path / "data", {"a": 2, "b": 2})
    Image.fromarray(np.full((8, 8), 32768, np.uint16)).save(data / "a/deep.png")
    assert dump_pixels(tmp_path, [data / "a/deep.png"])[0][str(data / "a/deep.png")].unique().tolist() == [128]
    NOISE.save(data / "a/alpha.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    NOISE.convert("RGB").save(data / "b/x-plain.jpg")
    NOISE.convert("RGB").save(data / "b/x-turned.jpg", exif=exif)
    notes = " ".join(run("layers", vit, data)["notes"])
    assert all(f"1 image: {change}" in notes for change in ("16-bit", "transparency", "turned upright"))
    assert not torch.allclose(*features(vit, data)["logits"][-2:])
    assert torch.allclose(*features(vit, data, "--no-exif")["logits"][-2:])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF"])
def test_half_a_file_is_refused(kind, tmp_path):
    buffer = io.BytesIO()
    NOISE.convert("RGB").resize((200, 200)).save(buffer, kind)
    (tmp_path / "half").write_bytes(buffer.getvalue()[: buffer.tell() // 2])
    assert dump_pixels(tmp_path, [tmp_path / "half"])[0] == {}


def test_bad_files_are_named_skipped_and_never_replaced(vit, pets, features, tmp_path):
    data = shutil.copytree(pets, tmp_path / "data")
    (data / "cat/003-empty.jpg").touch()
    (data / "cat/004-half.png").write_bytes((data / "cat/004.png").read_bytes()[:900])
    (data / "cat/005-page.jpg").write_text("<html>Not found</html>")
    (data / "cat/006-link.jpg").symlink_to("nowhere")
    NOISE.convert("RGB").save(data / "dog/document.jpg", "PDF")
    NOISE.convert("F").save(data / "dog/heights.tif")
    result = run("layers", vit, data)
    reasons = {item["path"]: item["reason"] for item in result["skipped"]}
    assert (result["found"], result["samples"], len(reasons)) == (42, 36, 6)
    assert "empty" in reasons["cat/003-empty.jpg"] and "pdf" in reasons["dog/document.jpg"]
    damaged, clean = features(vit, data), features(vit, pets)
    assert all(torch.allclose(damaged[name], clean[name], atol=1e-5) for name in clean)
    assert "cat/003-empty.jpg: the file is empty" in refusal("layers", vit, data, "--strict")


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    buffer = io.BytesIO()
    NOISE.convert("RGB").save(buffer, "JPEG")
    data = bytearray(buffer.getvalue())
    size_at = data.index(b"\xff\xc0") + 5
    data[size_at : size_at + 4] = (60000).to_bytes(2, "big") * 2
    (tmp_path / "huge.jpg").write_bytes(data)
    assert "60000 x 60000" in dump_pixels(tmp_path, [tmp_path / "huge.jpg"])[1][str(tmp_path / "huge.jpg")]
