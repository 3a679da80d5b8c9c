"""Cloud Optimized GeoTIFFs, written a window at a time."""

import json
import math
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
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
    "difference",
    "richness",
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


class CogWriter:
    """Windows go to an uncompressed draft, since a COG must be written in one go, overviews first.

    The file appears under its name only when `finish` has succeeded. Call `discard` in any case.
    """

    def __init__(self, path: Path, grid: Grid, form: RasterFormat) -> None:
        self.path, self.form = path, form
        self.draft_path = path.with_name(f".{path.name}.{os.getpid()}.unfinished")
        rows, cols = (min(BLOCK, -(-size // 16) * 16) for size in grid.shape)
        cells = -(-grid.height // rows) * rows * -(-grid.width // cols) * cols
        self.draft_bytes = cells * len(form.bands) * np.dtype(form.dtype).itemsize
        self._packing: Path | None = None
        self.draft = rasterio.open(
            self.draft_path,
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
        self.draft.descriptions = form.bands
        labels = {"classes": json.dumps(form.classes)} if form.classes else {}
        self.draft.update_tags(kind=form.kind, **labels, **form.tags)

    def write(self, window: Window, image: np.ndarray) -> None:
        try:
            self.draft.write(image, window=window)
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
        self.discard()

    def discard(self) -> None:
        self.draft.close()
        self.draft_path.unlink(missing_ok=True)

    def _failure(self) -> OSError:
        return OSError(f"{self.path.name} could not be written. Is the disk full?")


def read_preview(path: Path, longest_side: int = 900) -> tuple[np.ndarray, Grid]:
    """A raster's bands at no more than this size, NaN where it has no data, and their grid."""
    with rasterio.open(path) as raster:
        step = max(1, max(raster.shape) / longest_side)
        height, width = (max(1, round(size / step)) for size in raster.shape)
        bands = raster.read(
            out_shape=(raster.count, height, width), masked=True, out_dtype="float32"
        )
        scale = rasterio.Affine.scale(raster.width / width, raster.height / height)
        return bands.filled(np.nan), Grid(raster.crs, raster.transform * scale, width, height)
