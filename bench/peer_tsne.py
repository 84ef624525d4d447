"""Times t-SNE on a file of features, leaving out imports, and scores the layout. Usage: LIBRARY FILE"""

import json
import sys
import time

import numpy as np
import openTSNE
from sklearn.manifold import trustworthiness

import unseen


def main() -> None:
    library, x = sys.argv[1], np.load(sys.argv[2])["features"]
    start = time.perf_counter()
    if library == "unseen":
        points = unseen.metrics.tsne(x)
    else:
        points = openTSNE.TSNE(n_jobs=-1, random_state=0, neighbors="exact", negative_gradient_method=library).fit(x)
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "trustworthiness": trustworthiness(x, points, n_neighbors=10)}))


if __name__ == "__main__":
    main()
