"""How a result was made: its input files, settings and versions."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from platform import python_version
from typing import Any

import numpy as np
import rasterio

from sdm_maxent import __version__
from sdm_maxent.files import checksum_of
from sdm_maxent.settings import FILES, Settings
from sdm_maxent.summaries import Closing
from sdm_maxent.threads import in_order

Inputs = Callable[[], dict[str, str]]  # gives each file's checksum, when it is wanted


def closing(settings: Settings, command: str, inputs: dict[str, str]) -> Closing:
    return {
        "settings": settings.described(command),
        "seed": settings.seed,
        "inputs": inputs,
        "versions": versions(),
    }


def versions() -> dict[str, str]:
    return {
        "sdm_maxent": __version__,
        "python": python_version(),
        "numpy": np.__version__,
        "rasterio": rasterio.__version__,
        "gdal": rasterio.__gdal_version__,
    }


def input_files(source: Any, layer_files: Iterable[Path], settings: Settings) -> list[Path]:
    """Every file that a result depends on. `source` is the records, or a model."""
    given = [source, *(getattr(settings, name) for name in FILES)]
    paths = [Path(each).expanduser() for each in given if isinstance(each, str | os.PathLike)]
    # A shapefile keeps its attributes and its CRS in files of their own.
    parts = [
        p.with_suffix(s) for p in paths if p.suffix.lower() == ".shp" for s in (".dbf", ".prj")
    ]
    return [path for path in dict.fromkeys([*paths, *parts, *layer_files]) if path.is_file()]


def checksums(files: list[Path]) -> dict[str, str]:
    return dict(zip(map(str, files), in_order(checksum_of, files), strict=True))


def checksums_meanwhile(files: list[Path]) -> Inputs:
    """Checksums that are worked out while the model is fitted and mapped."""
    pool = ThreadPoolExecutor(1)
    coming = {str(path): pool.submit(checksum_of, path) for path in files}
    pool.shutdown(wait=False)
    return lambda: {name: checksum.result() for name, checksum in coming.items()}


def seen_from(folder: Path, inputs: dict[str, str]) -> dict[str, str]:
    """The checksums by paths that name no user, and hold when the whole project is moved."""
    folder, home = folder.resolve(), Path.home().resolve()

    def way_to(name: str) -> str:
        file = Path(name).parent.resolve() / Path(name).name
        if file.is_relative_to(home) and not folder.is_relative_to(home):
            return f"~/{file.relative_to(home).as_posix()}"
        is_same_drive = file.anchor == folder.anchor
        return Path(os.path.relpath(file, folder) if is_same_drive else file).as_posix()

    return {way_to(name): checksum for name, checksum in inputs.items()}
