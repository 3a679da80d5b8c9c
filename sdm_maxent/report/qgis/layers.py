"""Result files as QGIS layers, described from their headers alone."""

from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element

import rasterio
from rasterio.crs import CRS

from sdm_maxent.report.qgis import styles

# From the top of the legend down. The first map that a result has is its main one.
OVERLAYS = ("records", "gaps")
MAPS = (
    "suitability",
    "richness",
    "binary",
    "change",
    "difference",
    "uncertainty",
    "novelty",
    "limiting layer",
    "coverage",
)
# Among maps of one kind: a result's own, then that of the default gap method.
_FIRST_STEMS = ("suitability", "aware")


@dataclass(frozen=True)
class Layer:
    path: Path
    name: str
    kind: str
    style: Element
    crs: CRS | None
    bounds: tuple[float, ...] = ()
    species: str = ""
    style_suffix: str = ".qml"  # QGIS applies x.qml to x.tif unasked


def result_files(result: Path) -> list[Path]:
    """The rasters and records of a result folder. A file stands for itself."""
    if result.is_file():
        return [result]
    return sorted(path for path in result.glob("[!.]*") if path.suffix in (".tif", ".gpkg"))


def layers_of(path: Path) -> list[Layer]:
    """The ways to show a file; none if we did not write it."""
    return _records(path) if path.suffix == ".gpkg" else _raster(path)


def legend_of(result: Path) -> list[Layer]:
    """A result's layers from the top down. The main map is last, so that it hides no other."""
    layers = [layer for path in result_files(result) for layer in layers_of(path)]
    has_map = any(layer.kind not in (*OVERLAYS, "coverage") for layer in layers)
    layers = [layer for layer in layers if layer.kind != ("coverage" if has_map else "gaps")]
    order = (*OVERLAYS, *MAPS)
    layers.sort(key=lambda layer: (order.index(layer.kind), layer.path.stem not in _FIRST_STEMS))
    main = next((layer for layer in layers if layer.kind in MAPS), None)
    return sorted(layers, key=lambda layer: layer is main)


def _raster(path: Path) -> list[Layer]:
    with rasterio.open(path) as raster:
        tags, crs, bounds = raster.tags(), raster.crs, tuple(raster.bounds)
    if (kind := tags.get("kind")) not in MAPS:
        return []
    layer = Layer(
        path, path.stem, kind, styles.raster_style(tags), crs, bounds, tags.get("species", "")
    )

    def also(kind: str, name: str, style: Element) -> list[Layer]:
        suffix = f"-{kind.replace(' ', '-')}.qml"
        return [layer, replace(layer, kind=kind, name=name, style=style, style_suffix=suffix)]

    if kind == "coverage":
        return also("gaps", "cells with fewer layers", styles.gap_overlay_style(tags))
    if kind == "novelty":
        return also("limiting layer", "limiting layer", styles.limiting_layer_style(tags))
    return [layer]


def _records(path: Path) -> list[Layer]:
    import pyogrio

    about = pyogrio.read_info(path, layer=0)
    if about["layer_name"] != "records" or "fate" not in about["fields"]:
        return []
    fates = pyogrio.read_dataframe(path, sql="SELECT DISTINCT fate FROM records")["fate"]
    crs = CRS.from_user_input(about["crs"]) if about["crs"] else None
    return [Layer(path, path.stem, "records", styles.records_style(set(fates)), crs)]
