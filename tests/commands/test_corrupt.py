"""`unseen corrupt`, against the imagecorruptions package and, where that departs from ImageNet-C, against SciPy."""

import io

import cv2
import numpy as np
import pytest
from peer_corruptions import NAMES, corrupt
from PIL import Image
from scipy import ndimage, stats
from skimage import data as photographs
from support import refusal, run, write_images

PHOTO = np.array(Image.fromarray(photographs.chelsea()).resize((131, 96)))
PHOTO[:6, :6], PHOTO[:6, 6:12] = 0, 128  # Black and grey have no hue.
COPIES = 24


def read(path):
    return np.array(Image.open(path).convert("RGB"))


def gap(a, b):
    return np.abs(a.astype(int) - b).max()


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """Gives the corrupted copies of the photograph, each of which has its own random numbers."""
    root = tmp_path_factory.mktemp("corrupt")
    np.save(root / "images.npy", np.stack([PHOTO] * COPIES))
    run("corrupt", root / "images.npy", "--out", root / "out", "--corruptions", "all", "--no-jpeg")
    return lambda name, severity: np.stack([read(path) for path in sorted((root / "out").glob(f"{name}/{severity}/*"))])


@pytest.mark.parametrize(
    "name", ["defocus_blur", "gaussian_blur", "brightness", "saturate", "contrast", "jpeg_compression"]
)
def test_deterministic_corruptions_match_within_rounding(name, ours):
    for severity in range(1, 6):
        assert gap(ours(name, severity)[0], corrupt(PHOTO, name, severity)) <= 1


def test_pixelate_is_pillows_box_filter_both_ways(ours):
    for severity, share in enumerate((0.6, 0.5, 0.4, 0.3, 0.25), 1):
        coarse = Image.fromarray(PHOTO).resize((int(131 * share), int(96 * share)), Image.Resampling.BOX)
        assert gap(ours("pixelate", severity)[0], coarse.resize((131, 96), Image.Resampling.BOX)) <= 1


def test_zoom_blur_is_scipys_zoom_about_the_centre(ours):
    def zoomed(zoom):
        kept = np.ceil(np.array(PHOTO.shape[:2]) / zoom).astype(int)
        top, left = (PHOTO.shape[:2] - kept) // 2
        large = ndimage.zoom(
            PHOTO[top : top + kept[0], left : left + kept[1]].astype(float), (zoom, zoom, 1), order=1, mode="nearest"
        )
        top, left = (np.array(large.shape[:2]) - PHOTO.shape[:2]) // 2
        return large[top : top + 96, left : left + 131]

    for severity, end, step in ((1, 1.11, 0.01), (3, 1.21, 0.02), (5, 1.31, 0.03)):
        expected = np.mean([PHOTO, *map(zoomed, np.arange(1, end, step))], 0)
        assert gap(ours("zoom_blur", severity)[0], expected.astype(np.uint8)) <= 1


def elastic(random, gain, smoothness, jitter):
    gain, smoothness, jitter = np.array([gain, smoothness, jitter]) * 96 * 244 / 224
    corners = np.float32([[1, 1], [1, -1], [-1, -1]]) * 32 + np.float32([65, 48])
    affine = cv2.getAffineTransform(corners, corners + random.uniform(-jitter, jitter, (3, 2)).astype(np.float32))
    skewed = cv2.warpAffine(PHOTO.astype(np.float32), affine, (131, 96), borderMode=cv2.BORDER_REFLECT_101)
    field = ndimage.gaussian_filter(random.uniform(-gain, gain, (2, 96, 131)), (0, smoothness, smoothness), truncate=3)
    places = np.mgrid[:96, :131] + field
    return np.dstack(
        [ndimage.map_coordinates(skewed[..., c], places, order=1, mode="reflect") for c in range(3)]
    ).astype(np.uint8)


def assert_alike(ours, theirs):
    """In how far, which way and how roughly they change the photograph. Each may be off by half a level."""

    def statistics(images):
        changes = images.astype(float) - PHOTO
        return [
            part.mean((1, 2, 3))
            for part in (changes, abs(changes), abs(np.diff(changes, axis=1)), abs(np.diff(changes, axis=2)))
        ]

    for a, b in zip(statistics(ours), statistics(np.stack(theirs)), strict=True):
        assert abs(a.mean() - b.mean()) < 0.5 + 4 * np.hypot(stats.sem(a), stats.sem(b))


@pytest.mark.parametrize("severity", [1, 3, 5])
@pytest.mark.parametrize(
    "name", [*(name for name in NAMES if "noise" in name), "glass_blur", "motion_blur", "snow", "fog", "spatter"]
)
def test_random_corruptions_match_in_distribution(name, severity, ours):
    np.random.seed(0)
    assert_alike(
        ours(name, severity), [corrupt(PHOTO, name, severity) for _ in range(2 if name == "glass_blur" else COPIES)]
    )


def test_elastic_matches_in_distribution(ours):
    random = np.random.default_rng(0)
    for severity, settings in ((2, (2, 0.08, 0.2)), (3, (0.05, 0.01, 0.02)), (5, (0.12, 0.01, 0.02))):
        assert_alike(ours("elastic_transform", severity), [elastic(random, *settings) for _ in range(COPIES)])


def test_frost_is_as_bright_as_the_photographs(ours):
    np.random.seed(0)
    theirs = [corrupt(PHOTO, "frost", 3).mean() for _ in range(COPIES)]
    assert stats.ttest_ind(ours("frost", 3).mean((1, 2, 3)), theirs).pvalue > 0.001


def test_tiny_images_take_cifars_strengths_and_no_jpeg(tmp_path):
    np.save(tmp_path / "grey.npy", np.full((8, 32, 32, 3), 128, np.uint8))
    run("corrupt", tmp_path / "grey.npy", "--out", tmp_path / "out", "--corruptions", "gaussian_noise")
    for severity, deviation in enumerate((0.04, 0.06, 0.08, 0.09, 0.10), 1):
        noisy = [read(path) for path in (tmp_path / f"out/gaussian_noise/{severity}").glob("*.png")]
        assert np.std(noisy) / 255 == pytest.approx(deviation, rel=0.03)


def test_a_large_image_goes_through_the_benchmarks_pipeline(tmp_path):
    (tmp_path / "data/cat").mkdir(parents=True)
    photo = Image.fromarray(photographs.chelsea())
    photo.save(tmp_path / "data/cat/chelsea.png")
    run("corrupt", tmp_path / "data", "--out", tmp_path / "out", "--corruptions", "contrast", "--severities", 1)
    view = photo.resize((384, 256), Image.Resampling.BILINEAR).crop((80, 16, 304, 240))
    Image.fromarray(corrupt(np.array(view), "contrast", 1)).save(saved := io.BytesIO(), "JPEG", quality=85)
    written = tmp_path / "out/contrast/1/cat/chelsea.jpg"
    assert np.abs(read(written).astype(int) - read(saved)).mean() < 0.3
    assert Image.open(written).quantization == Image.open(saved).quantization


def test_the_bytes_follow_from_the_seed_alone_and_nothing_is_overwritten(tmp_path):
    data = write_images(tmp_path / "data", {"a": 3, "b": 2})
    Image.open(data / "a/000.png").save(data / "a/000.jpg")
    (data / "b/broken.png").touch()

    def written(folder, *options):
        result = run("corrupt", data, "--out", tmp_path / folder, "--severities", 4, *options)
        files = {path.relative_to(tmp_path / folder): path.read_bytes() for path in (tmp_path / folder).glob("*/*/*/*")}
        assert result["files"] == len(files)
        return files

    files = written("one", "--threads", 1)
    assert len(files) == 15 * 6
    assert written("four", "--threads", 4) == files == written("one")
    assert written("part", "--corruptions", "Snow", "--classes", "b").items() < files.items()
    assert "holds another image" in refusal("corrupt", data, "--out", tmp_path / "one", "--severities", 4, "--seed", 1)
    assert written("one") == files
    assert "broken.png" in refusal("corrupt", data, "--out", tmp_path / "strict", "--strict")
    assert "inside DATA" in refusal("corrupt", data, "--out", data / "c")
    assert "did you mean 'fog'" in refusal("corrupt", data, "--out", tmp_path / "typo", "--corruptions", "fogg")
