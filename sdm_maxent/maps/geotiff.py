"""A result's rasters: Cloud Optimized GeoTIFFs, written a window at a time.

A `Path` is on disk. Any other `PurePath` is in GDAL's memory, for a result that is not saved.
"""

import json
import math
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath
from typing import Literal

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.windows import Window

from sdm_maxent.files import replacing
from sdm_maxent.layers.grid import Grid

BLOCK = 512
GDAL_ERRORS = (CPLE_BaseError, RasterioError, SystemError)

Kind = Literal[
    "suitability",
    "coverage",
    "binary",
    "change",
    "uncertainty",
    "novelty",
    "caution",
    "agreement",
    "kept",
    "difference",
    "richness",
    "share",
]


@dataclass(frozen=True)
class RasterFormat:
    kind: Kind  # kept in the file's tags, from which its QGIS style is chosen
    bands: tuple[str, ...]  # their names
    dtype: str = "float32"
    nodata: float = math.nan
    classes: dict[int, str] = field(default_factory=dict)  # the label of each code
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def is_smooth(self) -> bool:
        """Whether overviews may average its values."""
        return self.dtype.startswith("float") and not self.classes


def memory_folder() -> PurePath:
    return PurePosixPath(f"/vsimem/{uuid.uuid4().hex}")


def exists(path: PurePath) -> bool:
    return path.exists() if isinstance(path, Path) else rasterio.shutil.exists(str(path))


def remove(*paths: PurePath) -> None:
    for path in filter(exists, paths):
        rasterio.shutil.delete(str(path))


def _block_shape(grid: Grid) -> list[int]:
    return [min(BLOCK, -(-size // 16) * 16) for size in grid.shape]


def create(path: PurePath, grid: Grid, form: RasterFormat) -> rasterio.io.DatasetWriter:
    """An empty, uncompressed GeoTIFF."""
    rows, cols = _block_shape(grid)
    raster = rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=grid.width,
        height=grid.height,
        count=len(form.bands),
        dtype=form.dtype,
        nodata=form.nodata,
        crs=grid.crs,
        transform=grid.transform,
        tiled=True,
        blockxsize=cols,
        blockysize=rows,
        photometric="MINISBLACK",
    )
    raster.descriptions = form.bands
    labels = {"classes": json.dumps(form.classes)} if form.classes else {}
    raster.update_tags(kind=form.kind, **labels, **form.tags)
    return raster


class Writer:
    """An uncompressed GeoTIFF. One that does not stay open is opened again for each window."""

    def __init__(self, path: PurePath, grid: Grid, form: RasterFormat, stays_open: bool) -> None:
        self.path, self.form = path, form
        self.draft = create(self.draft_path, grid, form)
        if not stays_open:
            self.draft.close()

    @property
    def draft_path(self) -> PurePath:
        return self.path

    def write(self, window: Window, image: np.ndarray) -> None:
        if not self.draft.closed:
            return self.draft.write(image, window=window)
        with rasterio.open(self.draft_path, "r+") as draft:
            draft.write(image, window=window)

    def close(self) -> None:
        self.draft.close()


class CogWriter(Writer):
    """Windows go to an uncompressed draft, since a COG must be written in one go, overviews first.

    The file appears under its name only when `finish` has succeeded. Call `close` in any case.
    """

    path: Path

    def __init__(self, path: Path, grid: Grid, form: RasterFormat, stays_open: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(path, grid, form, stays_open)
        rows, cols = _block_shape(grid)
        cells = -(-grid.height // rows) * rows * -(-grid.width // cols) * cols
        self.draft_bytes = cells * len(form.bands) * np.dtype(form.dtype).itemsize
        self._packing: Path | None = None

    @property
    def draft_path(self) -> Path:
        return self.path.with_name(f".{self.path.name}.{os.getpid()}.unfinished")

    def write(self, window: Window, image: np.ndarray) -> None:
        try:
            super().write(window, image)
        except GDAL_ERRORS as error:
            raise self._failure() from error

    @property
    def progress(self) -> int:
        """Roughly how much of `draft_bytes` is done: GDAL tells nothing, but its files grow."""
        if not self._packing:
            return 0
        if self.path.exists():
            return self.draft_bytes
        written = 0
        for file in self.path.parent.glob(f"{self._packing.name}*"):
            with suppress(FileNotFoundError):
                written += file.stat().st_size
        return written * 3 // 5  # the overviews, a third as large, are written twice

    def finish(self, threads: int) -> None:
        try:
            self.draft.close()
            if self.draft_path.stat().st_size < self.draft_bytes:  # closing reports no errors
                raise self._failure()
            options = {"COG_TMP_COMPRESSION": "NONE", "GDAL_NUM_THREADS": str(threads)}
            with rasterio.Env(**options), replacing(self.path) as packed_path:
                self._packing = packed_path
                rasterio.shutil.copy(
                    self.draft_path,
                    packed_path,
                    driver="COG",
                    compress="DEFLATE",
                    level=1,
                    predictor="YES" if self.form.is_smooth else "NO",
                    blocksize=BLOCK,
                    bigtiff="IF_SAFER",
                    overview_resampling="AVERAGE" if self.form.is_smooth else "NEAREST",
                )
                with rasterio.open(packed_path) as packed:  # the last block written
                    packed.read(window=Window(packed.width - 1, packed.height - 1, 1, 1))
        except GDAL_ERRORS as error:
            raise self._failure() from error
        self.close()

    def close(self) -> None:
        self.draft.close()
        self.draft_path.unlink(missing_ok=True)

    def _failure(self) -> OSError:
        return OSError(f"{self.path.name} could not be written. Is the disk full?")


def writer_for(path: PurePath, grid: Grid, form: RasterFormat, stays_open: bool = True) -> Writer:
    if isinstance(path, Path):
        return CogWriter(path, grid, form, stays_open)
    return Writer(path, grid, form, stays_open)


def read_map(path: PurePath, window: Window) -> np.ndarray:
    """One of our own rasters as (band, cell). It is closed again, since there may be hundreds."""
    with rasterio.open(path) as raster:
        return raster.read(window=window).reshape(raster.count, -1)


def tags_of(path: PurePath) -> dict[str, str]:
    """None for a file that is no GeoTIFF."""
    if path.suffix.lower() in (".tif", ".tiff"):
        with suppress(RasterioError), rasterio.open(path) as raster:
            return raster.tags()
    return {}
