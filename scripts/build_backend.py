"""The build backend: scikit-build-core, and then auditwheel, which copies our libraries into the wheel.

With `--config-settings bundle=no`, the package uses the libraries of the system or the conda environment instead.
"""

import importlib.metadata
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scikit_build_core import build

build_sdist = build.build_sdist

Settings = dict[str, list[str] | str]

BUNDLING_TOOLS = ["auditwheel>=6.4", "patchelf>=0.17", "pyvips-binary>=8.17"]
FROM_TORCH = ["libtorch_cpu.so", "libc10.so", "libgomp*"]


def _split(settings: Settings | None) -> tuple[bool, Settings]:
    rest = dict(settings or {})
    return str(rest.pop("bundle", "yes")).lower() not in ("no", "false", "off", "0"), rest


def _slim_libvips() -> Path:
    try:
        files = importlib.metadata.files("pyvips-binary") or []
    except importlib.metadata.PackageNotFoundError:
        tools = " ".join(tool.partition(">")[0] for tool in BUNDLING_TOOLS)
        sys.exit(f"error: the tools that bundle our libraries are missing\n  fix: pip install {tools}")
    return next(Path(file.locate()) for file in files if file.name.startswith("libvips"))


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    """A build works only with the minor version of torch that it was compiled against."""
    major, minor, *_ = importlib.metadata.version("torch").split(".")
    return {"dependencies": [f"torch=={major}.{minor}.*", *settings["others"]]}


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    return {"dependencies": True}


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    bundles, settings = _split(config_settings)
    return [*build.get_requires_for_build_wheel(settings), *(BUNDLING_TOOLS if bundles else [])]


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings | None = None) -> str:
    return build.prepare_metadata_for_build_wheel(metadata_directory, _split(config_settings)[1])


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    bundles, settings = _split(config_settings)
    if not bundles:
        return build.build_wheel(wheel_directory, settings)
    libvips = _slim_libvips()
    settings["cmake.define.UNSEEN_VIPS_LIBRARY"] = str(libvips)
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch) / build.build_wheel(scratch, settings)
        repaired = Path(scratch) / "repaired"
        excluded = [f"--exclude={library}" for library in FROM_TORCH]
        command = [sys.executable, "-m", "auditwheel", "repair", *excluded, "-w", str(repaired), str(plain)]
        subprocess.run(command, env={**os.environ, "AUDITWHEEL_LD_LIBRARY_PATH": str(libvips.parent)}, check=True)
        wheel = next(repaired.iterdir())
        (Path(wheel_directory) / wheel.name).write_bytes(wheel.read_bytes())
    return wheel.name
