"""The three indices by scikit-learn, with half our k-means restarts and no intervals, held-out choice or report.

As a program, it times one job on a file of features, leaving out imports and reading. Usage: JOB FILE
"""

import json
import sys
import time

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RESTARTS = 10


def score(x: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    sizes = np.bincount(labels)
    clusters = KMeans(len(sizes), n_init=RESTARTS, random_state=0).fit_predict(x)
    neighbours = NearestNeighbors(n_neighbors=sizes.max() - 1).fit(x).kneighbors(return_distance=False)
    shares = [np.mean(labels[row[: sizes[label] - 1]] == label) for row, label in zip(neighbours, labels, strict=True)]
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return {
        "nmi": normalized_mutual_info_score(labels, clusters),
        "knn": float(np.mean(shares)),
        "probe": cross_val_score(probe, x, labels, cv=folds, n_jobs=-1).mean(),
    }


def main() -> None:
    job, file = sys.argv[1], np.load(sys.argv[2])
    x, labels = file["features"], file["labels"]
    k = int(labels.max()) + 1
    if job == "faiss":
        import faiss
    if job == "unseen":
        import unseen
    start = time.perf_counter()
    if job == "indices":
        result: dict[str, object] = {"layers": [score(x, labels)]}
    elif job == "faiss":
        result = {"inertia": float(faiss.Kmeans(x.shape[1], k, nredo=RESTARTS, min_points_per_centroid=1).train(x))}
    elif job == "unseen":
        result = {"inertia": unseen.metrics.kmeans(x, k, restarts=RESTARTS).inertia}
    else:
        result = {"inertia": KMeans(k, n_init=RESTARTS, random_state=0).fit(x).inertia_}
    print(json.dumps({"seconds": time.perf_counter() - start, **result}))


if __name__ == "__main__":
    main()
