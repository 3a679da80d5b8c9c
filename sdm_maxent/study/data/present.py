"""Opening the present that a projection is compared with."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import RasterioError

from sdm_maxent.errors import InputError
from sdm_maxent.maps.change import Present, offset_within
from sdm_maxent.rasters.grid import Grid
from sdm_maxent.rasters.layers import Layers, open_layers


def open_present(
    source: str | Path, tags: dict[str, str], grid: Grid, as_layers: Callable[[Any], Layers]
) -> Present:
    """A map that has the projection's `tags`, a result folder with such a map, or else layers."""
    path = Path(source).expanduser()
    if (path / "suitability.tif").is_file():
        path /= "suitability.tif"
    found = _tags(path)
    if is_map := found.get("kind") == "suitability":
        # A change of model would pass for a change of range.
        if any(found.get(tag, tags[tag]) != tags[tag] for tag in ("output", "layers", "entropy")):
            raise InputError(
                f"--present {path} is not this model's cloglog map (--without changes the model). "
                "Give the folder of the present layers instead, to map them with this model."
            )
        present = open_layers(path, area="all")
    else:
        try:
            present = as_layers(path)
        except InputError as error:
            raise InputError(
                f"--present {path} is neither a suitability.tif nor usable as layers. {error}"
            ) from error
    return Present(present, is_map, offset_within(present.grid, grid, f"--present {path}"))


def _tags(path: Path) -> dict[str, str]:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return {}
    try:
        with rasterio.open(path) as raster:
            return raster.tags()
    except RasterioError:  # opening it as a layer will say what is wrong
        return {}
