"""The corruptions and augmentations of point clouds: what each promises, and its distribution beside NumPy's."""

import h5py
import numpy as np
import pytest
import torch
from cloud_changes import CORRUPTIONS, normalised, point_wolf, wolfmix
from scipy import spatial, stats
from support import dump_step, refusal, run

COUNT = 300
BASE = normalised(np.random.default_rng(0).uniform(-1, 1, (1024, 3)) * (1, 0.6, 0.3)).astype(np.float32)
COUNTS = {
    "dropout_global": [768, 640, 512, 384, 256],
    "dropout_local": [924, 824, 724, 624, 524],
    "add_global": [1034, 1044, 1054, 1064, 1074],
    "add_local": [1124, 1224, 1324, 1424, 1524],
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Many draws of each corruption, all from one cloud."""
    folder = tmp_path_factory.mktemp("written")
    with h5py.File(folder / "ply_data_same.h5", "w") as file:
        file.update(data=np.tile(BASE, (COUNT, 1, 1)), label=np.arange(COUNT) % 3)
    run("corrupt", folder / "ply_data_same.h5", "--out", folder / "c")
    return folder / "c"


def read(folder, name, level):
    with h5py.File(folder / f"{name}_{level}.h5") as file:
        assert file["label"].dtype == np.int64 and file["label"][:, 0].tolist() == [i % 3 for i in range(COUNT)]
        return file["data"][:]


def summary(clouds):
    """Figures of each cloud that do not depend on the order of its points."""
    covariance = np.einsum("cni,cnj->cij", clouds, clouds) / clouds.shape[1]
    return np.c_[clouds.mean(1), covariance[:, *np.triu_indices(3)], (clouds**4).sum(2).mean(1)].round(5)


def assert_alike(ours, theirs):
    assert stats.ks_2samp(summary(ours), summary(theirs)).pvalue.min() > 1e-5


@pytest.mark.parametrize("level", range(5))
@pytest.mark.parametrize("name", CORRUPTIONS)
def test_counts_and_statistics(name, level, written):
    ours, random = read(written, name, level), np.random.default_rng(level)
    assert ours.shape == (COUNT, COUNTS.get(name, [1024] * 5)[level], 3)
    assert_alike(ours, np.stack([CORRUPTIONS[name](BASE, level, random) for _ in range(COUNT)]))


@pytest.mark.parametrize("level", [0, 4])
def test_what_each_keeps(level, written):
    scaled, turned = read(written, "scale", level), read(written, "rotate", level)
    assert np.allclose(np.linalg.norm(scaled, axis=2).max(1), 1, atol=1e-5) and abs(scaled.mean(1)).max() < 1e-5
    matrices = np.linalg.pinv(BASE) @ turned
    assert np.allclose(BASE @ matrices, turned, atol=1e-5)
    angles = abs(spatial.transform.Rotation.from_matrix(matrices).as_euler("ZYX", degrees=True))
    assert angles.max(0) == pytest.approx([6 * (level + 1)] * 3, rel=0.03) and angles.max() <= 6 * (level + 1)
    noise = (read(written, "jitter", level) - BASE).ravel() / (0.01 * (level + 1))
    assert stats.kstest(noise[:50_000], "norm").pvalue > 1e-3
    known = set(map(bytes, BASE))
    for name in ("dropout_global", "dropout_local"):
        assert all(len(set(map(bytes, cloud)) & known) == len(cloud) for cloud in read(written, name, level)[:20])
    for name in ("add_global", "add_local"):
        clouds = read(written, name, level)
        assert (clouds[:, :1024] == BASE).all() and np.linalg.norm(clouds, axis=2).max() <= 1 + 1e-6
    cubes = np.linalg.norm(read(written, "add_global", level)[:, 1024:], axis=2).ravel() ** 3
    assert stats.kstest(cubes, "uniform").pvalue > 1e-3


def test_the_files_repeat_and_are_never_overwritten(written):
    before = {file.name: file.read_bytes() for file in written.iterdir()}
    assert len(before) == 36
    run("corrupt", written.parent / "ply_data_same.h5", "--out", written, "--corruptions", "drop", "--threads", 1)
    assert "it exists" in refusal("corrupt", written.parent / "ply_data_same.h5", "--out", written, "--seed", 1)
    assert before == {file.name: file.read_bytes() for file in written.iterdir()}


def test_too_few_points_and_corruptions_of_images(written, pets, tmp_path):
    source, out = written.parent / "ply_data_same.h5", tmp_path / "out"
    assert "dropout_local/5 takes 500 away" in refusal("corrupt", source, "--size", 500, "--out", out)
    assert "fog is for pictures" in refusal("corrupt", source, "--corruptions", "fog", "--out", out)
    assert "jitter is for point clouds" in refusal("corrupt", pets, "--corruptions", "jitter", "--out", out)
    assert not list(tmp_path.glob("out/*"))


def augmented(name, batches, batch):
    ours = dump_step("augment", name, {"clouds": torch.from_numpy(np.tile(BASE, (batches, batch, 1, 1)))})
    return ours["clouds"].numpy(), ours["shares"].numpy()


def test_pointwolf():
    ours, random = augmented("pointwolf", 1, 2000)[0][0], np.random.default_rng(0)
    assert np.linalg.norm(ours, axis=2).max(1) == pytest.approx(0.999999, abs=1e-6)
    assert_alike(ours, np.stack([point_wolf(BASE, random) for _ in range(2000)]))


def test_the_plain_augmentation():
    ours = augmented("scale", 1, 500)[0][0]
    for draws, low, high in ((ours.std(1) / BASE.std(0), 2 / 3, 1.5), (ours.mean(1), -0.2, 0.2)):
        assert stats.kstest(draws.ravel(), "uniform", (low, high - low)).pvalue > 1e-3


def test_wolfmix():
    (ours, shares), random = augmented("wolfmix", 1000, 3), np.random.default_rng(0)
    theirs = [wolfmix(np.tile(BASE, (3, 1, 1)), random) for _ in range(1000)]
    assert_alike(ours[:, 0], np.stack([clouds[0] for clouds, _ in theirs]))
    assert stats.ks_2samp(shares[::3], [own[0] for _, own in theirs]).pvalue > 1e-3 and shares.max() == 0.5


def test_rsmix_replaces_the_share_that_the_loss_is_told_of():
    ours, shares = augmented("rsmix", 40, 2)
    tree = spatial.KDTree(BASE)
    foreign = np.array([(tree.query(cloud)[0] > 1e-6).mean() for cloud in ours.reshape(-1, 1024, 3)])
    assert foreign == pytest.approx(shares, abs=0.02) and 0.25 < (shares > 0).mean() < 0.75
