"""Result files as QGIS layers, described from their headers alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element

import rasterio
from rasterio.crs import CRS

from sdm_maxent.report.qgis import styles

# From the top of the legend down. The first map that a result has is its main one.
OVERLAYS = ("records", "zones", "habitat", "caution", "caveats", "gaps", "estimated")
MAPS = (
    "suitability",
    "richness",
    "binary",
    "change",
    "agreement",
    "difference",
    "uncertainty",
    "novelty",
    "limiting layer",
    "coverage",
)
# Of the overlays, these are on from the start: a map should not be read without them.
SHOWN = ("records", "caution")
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
    geometry: str = ""  # of a vector layer, whose table is named as its kind


def result_files(result: Path) -> list[Path]:
    """The rasters and vector files of a result folder. A file stands for itself."""
    if result.is_file():
        return [result]
    return sorted(path for path in result.glob("[!.]*") if path.suffix in (".tif", ".gpkg"))


def layers_of(path: Path) -> list[Layer]:
    """The ways to show a file; none if we did not write it."""
    return _vector(path) if path.suffix == ".gpkg" else _raster(path)


def layers_in(result: Path) -> list[Layer]:
    return [layer for path in result_files(result) for layer in layers_of(path)]


def legend_of(layers: Sequence[Layer]) -> list[Layer]:
    """A result's layers from the top down. The main map is last, so that it hides no other."""
    has_map = any(layer.kind not in (*OVERLAYS, "coverage") for layer in layers)
    unwanted = ("coverage",) if has_map else ("gaps", "estimated")
    layers = [layer for layer in layers if layer.kind not in unwanted]
    order = (*OVERLAYS, *MAPS)
    layers.sort(key=lambda layer: (order.index(layer.kind), layer.path.stem not in _FIRST_STEMS))
    main = next((layer for layer in layers if layer.kind in MAPS), None)
    return sorted(layers, key=lambda layer: layer is main)


def _raster(path: Path) -> list[Layer]:
    with rasterio.open(path) as raster:
        tags, crs, bounds, bands = raster.tags(), raster.crs, tuple(raster.bounds), raster.count
    if (kind := tags.get("kind")) not in (*MAPS, "caution"):
        return []
    layers = [
        Layer(
            path, path.stem, kind, styles.raster_style(tags), crs, bounds, tags.get("species", "")
        )
    ]

    def also(kind: str, name: str, style: Element) -> None:
        suffix = f"-{kind.replace(' ', '-')}.qml"
        layers.append(replace(layers[0], kind=kind, name=name, style=style, style_suffix=suffix))

    if kind == "coverage":
        also("gaps", "cells with fewer layers", styles.gap_overlay_style(tags))
    if kind == "coverage" and bands > 1:
        also("estimated", "cells with estimated layers", styles.estimated_style(tags))
    if kind == "change" and bands > 1:
        also("caveats", "caveats of the change", styles.caveat_style(tags))
    if kind == "novelty":
        also("limiting layer", "limiting layer", styles.limiting_layer_style(tags))
    return layers


def _vector(path: Path) -> list[Layer]:
    import pyogrio

    from sdm_maxent.vectors import gdal_path

    about = pyogrio.read_info(source := gdal_path(path), layer=0)
    kind, geometry = about["layer_name"], "Polygon"
    if kind == "records" and "fate" in about["fields"]:
        fates = pyogrio.read_dataframe(source, sql="SELECT DISTINCT fate FROM records")["fate"]
        style, geometry = styles.records_style(set(fates)), "Point"
    elif kind == "habitat":
        style = styles.habitat_style()
    elif kind == "zones":
        style = styles.zones_style()
    else:
        return []
    crs = CRS.from_user_input(about["crs"]) if about["crs"] else None
    return [Layer(path, path.stem, kind, style, crs, geometry=geometry)]
