"""Shifts from Python: live objects, t-SNE and the gaps of a matrix of domains."""

import numpy as np
import openTSNE
import pytest
import transformers
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

import unseen
from unseen import metrics


def test_modules_and_data_sets_give_what_their_files_do(vit, pets):
    module = transformers.AutoModelForImageClassification.from_pretrained(vit)
    live = [(Image.open(path), path.parent.name) for path in sorted(pets.glob("[cd]*/*"))]
    options = {"corruptions": "contrast", "severities": [5], "precision": "fp32"}
    ours = unseen.shift(module, pets, shifted={"live": live}, **options)
    files = unseen.shift(vit, pets, **options)
    assert (ours.shifts[0].name, ours.shifts[0].gap) == ("live", 0)
    assert ours.shifts[1].accuracy == files.shifts[0].accuracy
    assert list(ours.to_pandas().name) == ["live", "contrast/5"]
    assert "Clean against shifted" in ours._repr_html_()
    assert [model.gap for model in unseen.replicate(pets, live, models=[module, module, module]).models] == [0, 0, 0]


def test_tsne_keeps_neighbours_as_opentsne_does():
    x = load_digits().data[:700]
    points = metrics.tsne(x)
    assert trustworthiness(x, points) == pytest.approx(
        trustworthiness(x, openTSNE.TSNE(random_state=0).fit(x)), abs=0.01
    )
    assert np.array_equal(points, metrics.tsne(x))


@pytest.mark.parametrize("x", [np.zeros((5, 3)), np.eye(2), np.arange(9.0)[:, None] // 3 * 1e20])
def test_tsne_survives_degenerate_rows(x):
    assert np.isfinite(metrics.tsne(x)).all()


def test_the_published_domain_matrix_gives_its_published_gaps():
    """DeiT-B on DomainNet, from Zhang et al. (2022)."""
    matrix = [
        [81.39, 35.67, 59.07, 45.69],
        [40.37, 77.27, 55.33, 33.28],
        [54.64, 48.40, 86.83, 41.31],
        [56.64, 36.75, 52.12, 74.69],
    ]
    assert metrics.domain_gaps(np.array(matrix)) == pytest.approx([34.58, 34.28, 38.71, 26.19], abs=0.005)
