"""The imagecorruptions package, made to run on today's NumPy, scikit-image and setuptools.

As a program, it prints the seconds that each corruption takes for one image on one thread. Usage: IMAGES.npz
"""

import importlib
import json
import sys
import time
import types
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np
from skimage import filters


def _gaussian(*arguments: Any, multichannel: bool = False, **settings: Any) -> Any:
    return filters.gaussian(*arguments, channel_axis=-1 if multichannel else None, **settings)


with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    sys.modules["pkg_resources"] = mock.Mock()
    _package = importlib.import_module("imagecorruptions")
    del sys.modules["pkg_resources"]
_functions = sys.modules["imagecorruptions.corruptions"]
vars(_functions).update(
    gaussian=_gaussian,
    resource_filename=lambda _, name: str(Path(_functions.__file__ or "").parent / name),
    np=types.SimpleNamespace(**{**vars(np), "random": np.random, "float_": np.float64}),
)
NAMES: list[str] = _package.get_corruption_names("all")


def corrupt(image: np.ndarray, name: str, severity: int) -> np.ndarray:
    corrupted: np.ndarray = _package.corrupt(image, severity, name)
    return corrupted


def main() -> None:
    cv2.setNumThreads(1)
    images = np.load(sys.argv[1])["images"]
    times = {}
    for name in NAMES:
        corrupt(images[0], name, 1)
        start = time.perf_counter()
        for severity in range(1, 6):
            for image in images:
                corrupt(image, name, severity)
        times[name] = (time.perf_counter() - start) / (5 * len(images))
    print(json.dumps(times))


if __name__ == "__main__":
    main()
