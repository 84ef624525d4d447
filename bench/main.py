"""Times unseen beside its peers, checks that their outputs agree, and writes the tables of docs/performance.md.

Run it on an idle machine. Downloads, warming up and the tuning of peers come before any clock starts.
"""

import os

os.environ["TORCHINDUCTOR_FREEZING"] = "1"  # Read when torch is imported.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "3600"  # The peers' HTTP client overflows on what some set for "no limit".

import argparse
import tempfile
from pathlib import Path

import transformers
from clouds import clouds
from detection import ood, ood_features, ood_memory, patchcore
from harness import ROOT
from improving import adaptation, prompts
from inputs import ARCHITECTURES, Inputs
from multimodal import multimodal
from network_rates import features
from python_and_cache import python
from ranks import ranks
from saved_features import indices, kmeans
from settings import Settings
from shifts import bootstrap, corruptions, sweep, tsne
from trained_detectors import trained
from training_step import training
from whole_jobs import gpu, int8, layers

RUNS = (
    *(layers, features, int8, kmeans, indices, corruptions, sweep, tsne, bootstrap),
    *(ood, ood_features, ood_memory, patchcore, trained, python),
    *(training, adaptation, prompts, clouds, multimodal, ranks, gpu),
)
TABLES = {run.__name__: run for run in RUNS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"by default all: {', '.join(TABLES)}")
    parser.add_argument("--models", nargs="+", help=f"ids, folders, or any of {', '.join(ARCHITECTURES)}")
    parser.add_argument("--sizes", nargs="+", type=int, help="images or rows; for training, the batch size")
    parser.add_argument("--rounds", type=int, help="a table gives the median")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    parser.add_argument("--fashion-mnist", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--defects", type=Path, help="an MVTec-style folder, in place of generated tiles")
    parser.add_argument("--offline", action="store_true", help="generate the weights of every architecture")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"there is no table {unknown.pop()}; the tables are {', '.join(TABLES)}")

    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(Path(scratch), options.fashion_mnist, options.offline, options.defects)
        for name in options.tables or TABLES:
            TABLES[name](Settings(options.page, inputs, options.models, options.sizes, options.rounds))


if __name__ == "__main__":
    main()
