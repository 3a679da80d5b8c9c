"""QGIS styles beside the results, and projects that still open after their folder is moved."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from statistics import median_low
from xml.etree.ElementTree import Element, ElementTree, indent

import rasterio
from rasterio.crs import CRS

from sdm_maxent.maps.series import TIMES
from sdm_maxent.report.qgis import styles
from sdm_maxent.report.qgis.styles import add

# From the top of the legend down. The first map that a result has is its main one.
OVERLAYS = ("records", "zones", "habitat", "caution", "caveats", "gaps", "estimated")
MAPS = (
    "suitability",
    "richness",
    "binary",
    "change",
    "kept",
    "agreement",
    "share",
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
    days: tuple[str, ...] = ()  # from the first up to the second, QGIS's clock shows it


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
    days = tuple(tags[key] for key in ("start", "end") if key in tags)
    style, species = styles.raster_style(tags), tags.get("species", "")
    layers = [Layer(path, path.stem, kind, style, crs, bounds, species, days=days)]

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


PROJECT = "project.qgs"
QGIS_VERSION = "3.22.0"
# QGIS opens every layer of a project at once, and macOS lets a program open 256 files.
MAX_PROJECT_LAYERS = 200
NEVER = "0001-01-01", "0001-01-02"


def add_qgis_files(folder: Path, title: str) -> None:
    """Write a style beside each raster and vector file of a result, and a project of them all."""
    layers, times = layers_in(folder), layers_in(folder / TIMES)
    _save_styles([*layers, *times])
    if times:  # the maps of the whole period give way while the temporal controller is on
        layers = [each if each.geometry else replace(each, days=NEVER) for each in layers]
    members = [
        replace(layer, name=member.name)
        for member in sorted(folder.glob("members/*/"))
        for layer in layers_in(member)
    ]
    project = _Project(folder / PROJECT, title)
    if members:  # above the result, which ticking the group then covers
        group = _one_at_a_time(_group(project.legend, "members", is_on=False))
        for member in members[: MAX_PROJECT_LAYERS - len(layers)]:
            project.add_layers(_group(group, member.name, is_on=not len(group)), [member])
    project.add_layers(_group(project.legend, title, is_on=True), legend_of(layers))
    if times:
        project.add_times(times)
    if project.maps:
        project.save()


def write_styles(path: Path) -> None:
    _save_styles(layers_in(path))


def _save_styles(layers: Sequence[Layer]) -> None:
    for layer in layers:
        document = Element("qgis", version=QGIS_VERSION, styleCategories="Symbology")
        document.append(layer.style)
        _save(document, layer.path.with_name(layer.path.stem + layer.style_suffix))


def write_project(
    path: Path, title: str, groups: Mapping[str, Sequence[Path]], home: Path | None = None
) -> None:
    """Write one project of many results, each a folder or a file. The first is switched on.

    If there are too many layers, each group gets the main maps of as many results as fit. Paths
    start from `home`, if the project will be moved there.
    """
    listed = {name: results for name, results in groups.items() if results}
    share = max(1, MAX_PROJECT_LAYERS // max(1, len(listed)))
    legends = {
        name: {result: legend_of(layers_in(result)) for result in listed[name][:share]}
        for name in list(listed)[:MAX_PROJECT_LAYERS]
    }
    sizes = [len(layers) for results in legends.values() for layers in results.values()]
    is_cut = sum(sizes) > MAX_PROJECT_LAYERS or len(sizes) < sum(map(len, listed.values()))

    project = _Project(path, title, home)
    for name, results in legends.items():
        group = _one_at_a_time(_group(project.legend, name, is_on=not len(project.legend)))
        for result, layers in results.items():
            shown = _main_map(layers) if is_cut else layers
            project.add_layers(_group(group, _name(result, layers), is_on=not len(group)), shown)
    if is_cut:
        _group(project.legend, "Not every map is listed: each folder has its own project", False)
    project.save()


class _Project:
    def __init__(self, path: Path, title: str, home: Path | None = None) -> None:
        self.home = home or path.parent
        self.path, self.document = path, Element("qgis", version=QGIS_VERSION)
        add(self.document, "title", title)
        self.legend = add(self.document, "layer-tree-group")
        self.definitions = add(self.document, "projectlayers")
        self.maps: list[Layer] = []

    def add_layers(self, group: Element, layers: Sequence[Layer]) -> None:
        """The main map and its usual overlays are ticked, so one tick on the group shows them."""
        main = _main_map(layers)
        self.maps += main
        for layer in layers:
            self._add(group, layer, is_on=layer.kind in SHOWN or layer in main)

    def add_times(self, times: Sequence[Layer]) -> None:
        """Under all else, and ticked, so that the temporal controller plays them at once."""
        shown = times[: MAX_PROJECT_LAYERS - len(self.definitions)]
        name = (
            TIMES
            if len(shown) == len(times)
            else f"{TIMES}: the first {len(shown)} of {len(times)}"
        )
        if not shown:
            return
        group = _group(self.legend, name, is_on=True)
        group.set("expanded", "0")
        for layer in shown:
            self._add(group, layer, is_on=True)
        spans = [[*map(date.fromisoformat, layer.days)] for layer in shown]
        days = median_low((end - start).days for start, end in spans)
        step, unit = (
            (1, "mon") if 28 <= days <= 31 else (1, "y") if 365 <= days <= 366 else (days, "d")
        )
        clock = add(
            self.document, "ProjectTimeSettings", timeStep=step, timeStepUnit=unit, frameRate=1
        )
        _add_days(add(clock, "TemporalRange"), min(spans)[0], max(spans)[1])

    def _add(self, group: Element, layer: Layer, is_on: bool) -> None:
        key = f"sdm_maxent_layer_{len(self.definitions)}"
        _define(self.definitions, layer, key, self.home)
        add(group, "layer-tree-layer", id=key, name=layer.name, **_state(is_on))

    def save(self) -> None:
        if self.maps:
            _look_at(self.document, self.maps[0])
        properties = add(self.document, "properties")
        add(add(properties, "Paths"), "Absolute", "false", type="bool")
        # Without this, QGIS ignores the project's CRS.
        add(add(properties, "SpatialRefSys"), "ProjectionsEnabled", 1, type="int")
        _save(self.document, self.path)


def _name(result: Path, layers: Sequence[Layer]) -> str:
    names = ("richness" if layer.kind == "richness" else layer.species for layer in layers)
    return next(filter(None, names), result.stem)


def _main_map(layers: Sequence[Layer]) -> list[Layer]:
    return [layer for layer in layers[-1:] if layer.kind in MAPS]


def _group(parent: Element, name: str, is_on: bool) -> Element:
    return add(parent, "layer-tree-group", name=name, **_state(is_on))


def _one_at_a_time(group: Element) -> Element:
    """One map would hide the next, so ticking a result unticks the others in its group."""
    group.attrib |= {"mutually-exclusive": "1", "mutually-exclusive-child": "0"}
    return group


def _state(is_on: bool) -> dict[str, object]:
    return {"checked": "Qt::Checked" if is_on else "Qt::Unchecked", "expanded": int(is_on)}


def _define(definitions: Element, layer: Layer, key: str, home: Path) -> None:
    source = "./" + Path(os.path.relpath(layer.path, home)).as_posix()
    if layer.geometry:
        definition = add(definitions, "maplayer", type="vector", geometry=layer.geometry)
        add(definition, "datasource", f"{source}|layername={layer.kind}")
        add(definition, "provider", "ogr", encoding="UTF-8")
    else:
        definition = add(definitions, "maplayer", type="raster")
        add(definition, "datasource", source)
        add(definition, "provider", "gdal")
    add(definition, "id", key)
    add(definition, "layername", layer.name)
    _add_crs(add(definition, "srs"), layer.crs)
    definition.append(layer.style)
    if layer.days:
        temporal = add(definition, "temporal", enabled=1, mode=0)
        _add_days(add(temporal, "fixedRange"), *map(date.fromisoformat, layer.days))


def _add_days(parent: Element, start: date, end: date) -> None:
    """QGIS counts the end in, and would show two maps at midnight."""
    add(parent, "start", f"{start}T00:00:00Z")
    add(parent, "end", f"{end - timedelta(1)}T23:59:59Z")


def _look_at(project: Element, layer: Layer) -> None:
    """Take the layer's CRS, and open with the whole of it in view."""
    _add_crs(add(project, "projectCrs"), layer.crs)
    canvas = add(project, "mapcanvas", name="theMapCanvas")
    extent = add(canvas, "extent")
    for edge, value in zip(("xmin", "ymin", "xmax", "ymax"), layer.bounds, strict=True):
        add(extent, edge, value)
    _add_crs(add(canvas, "destinationsrs"), layer.crs)


def _add_crs(parent: Element, crs: CRS | None) -> None:
    system = add(parent, "spatialrefsys")
    if crs:
        add(system, "wkt", crs.to_wkt(version="WKT2_2019"))


def _save(document: Element, path: Path) -> None:
    indent(document)
    ElementTree(document).write(path, encoding="utf-8", xml_declaration=True)
