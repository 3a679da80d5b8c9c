"""Opening the present that a projection is compared with."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path
from typing import Any, Self

import rasterio
from rasterio.errors import RasterioError

from sdm_maxent.errors import InputError
from sdm_maxent.files import checksum_of
from sdm_maxent.maps.comparison import Present, PresentLayers, PresentMap
from sdm_maxent.maps.derived import MeasuredSuitability
from sdm_maxent.maps.views import reframed
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.rasters.grid import Grid
from sdm_maxent.rasters.layers import Layers, list_bands, open_layers
from sdm_maxent.rasters.reading.sources import RASTER_SUFFIXES
from sdm_maxent.study.settings import FILES, Settings

# The settings that say how a fit's files are read, which need not suit those of another time.
READING = ("layer", "rename", "nodata", "layer_crs")


@dataclass(frozen=True)
class PresentFiles:
    """The present's layers; or its map, with the layers that it was made of if they are at hand."""

    sources: tuple[Path, ...]
    reading: dict[str, Any]  # the settings by which the sources are read
    map: Path | None = None

    @classmethod
    def at(cls, source: str | Path) -> Self:
        path = Path(source).expanduser()
        if (path / "suitability.tif").is_file():
            path /= "suitability.tif"
        if _tags(path).get("kind") != "suitability":
            return cls((path,), {})
        return cls(*_layers_of_fit(path), path)

    def open(
        self,
        model: Maxent,
        grid: Grid,
        as_layers: Callable[[Sequence[Path]], Layers],
        is_refitted: bool,
    ) -> Present:
        """On the projection's own cells: resampling a map would blur a threshold into change."""
        label = f"The present, {self.map or self.sources[0]},"
        if self.map:
            _check_model(self.map, model, is_refitted)
            with suppress(InputError):
                if self.sources:
                    return PresentLayers(reframed(as_layers(self.sources), grid, label))
            return PresentMap(reframed(_map_alone(self.map, model), grid, label))
        try:
            layers = as_layers(self.sources)
        except InputError as error:
            raise InputError(
                f"{label} is neither a suitability.tif nor usable as layers. {error}"
            ) from error
        return PresentLayers(reframed(layers, grid, label))

    def settings(self, settings: Settings) -> Settings:
        """Those of the projection, as they apply to these files."""
        reading: dict[str, Any] = {
            "layer": settings.layer and (*settings.layer, *settings.unchanged)
        }
        return replace(settings, present=None, unchanged=(), **reading | self.reading)


def _check_model(path: Path, model: Maxent, is_refitted: bool) -> None:
    """A change of model would pass for a change of range."""
    found, own = _tags(path), MeasuredSuitability(path, model).format.tags
    if any(found.get(tag, own[tag]) != own[tag] for tag in ("output", "layers", "entropy")):
        remedy = "--without changes the model, so give" if is_refitted else "Give its own fit, or"
        raise InputError(
            f"--present {path} is not this model's cloglog map. {remedy} the folder of the "
            "present layers, to map them with this model."
        )


def _map_alone(path: Path, model: Maxent) -> Layers:
    """The map, with the coverage that tells where it had every layer."""
    files = {"suitability": path}
    if path.name == "suitability.tif" and (coverage := path.with_name("coverage.tif")).is_file():
        files["coverage"] = coverage
    elif not model.about_.ground.complete:
        raise InputError(
            f"--present {path} does not tell where its layers had gaps, so a gap could pass for a "
            "change. Give the fit's whole folder, or the folder of the present layers."
        )
    bands = [list_bands(file)[0][0].named(name) for name, file in files.items()]
    return open_layers(bands, continuous=files, nodata=dict.fromkeys(files, "none"), area="all")


def _layers_of_fit(path: Path) -> tuple[tuple[Path, ...], dict[str, Any]]:
    """The layers that the summary beside a map names, if all are still as they were."""
    try:
        summary = json.loads(path.with_name("summary.json").read_bytes())
        settings, inputs = summary["settings"], summary["inputs"]
    except (OSError, ValueError, KeyError, TypeError):
        return (), {}
    if "records" not in summary or path.name != "suitability.tif":
        return (), {}
    others = {Path(str(settings.get(name))).name for name in FILES}
    found = []
    for name, checksum in inputs.items():
        if (file := Path(name)).suffix.lower() in (*RASTER_SUFFIXES, ".gri"):
            if not (same := next((at for at in _places(name, path) if _has(at, checksum)), None)):
                return (), {}
            names = {band.name for band in list_bands(same)[0]} if file.name in others else None
            found += [same] if names is None or names & summary["layers"].keys() else []
    return tuple(found), {name: settings.get(name) for name in READING}


def _places(name: str, result: Path) -> list[Path]:
    """Where an input may be. Its path starts at the result's folder, or at a study's above it."""
    file = Path(os.path.expanduser(name))
    below = Path(*dropwhile("..".__eq__, file.parts))  # for a result that was moved alone
    folders = *result.resolve().parents, Path.cwd()
    return [Path(os.path.normpath(folder / way)) for way in (file, below) for folder in folders]


def _has(path: Path, checksum: str) -> bool:
    return path.is_file() and checksum_of(path) == checksum


def _tags(path: Path) -> dict[str, str]:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return {}
    try:
        with rasterio.open(path) as raster:
            return raster.tags()
    except RasterioError:  # opening it as a layer will say what is wrong
        return {}
