"""QGIS styles beside the results, and projects that still open after their folder is moved."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, indent

from rasterio.crs import CRS

from sdm_maxent.report.qgis_layers import MAPS, Layer, layers_of, legend_of, result_files
from sdm_maxent.report.qgis_styles import add

PROJECT = "project.qgs"
QGIS_VERSION = "3.22.0"
# QGIS opens every layer of a project at once, and macOS lets a program open 256 files.
MAX_PROJECT_LAYERS = 200

Legends = dict[tuple[str, ...], list[Layer]]  # by the names of the groups that hold them


def add_qgis_files(folder: Path, title: str) -> None:
    """Write a style beside each raster and vector file of a result, and a project of them all."""
    for path in result_files(folder):
        write_styles(path)
    _write_project(folder / PROJECT, title, {(title,): legend_of(folder)})


def write_styles(path: Path) -> None:
    for layer in layers_of(path):
        document = Element("qgis", version=QGIS_VERSION, styleCategories="Symbology")
        document.append(layer.style)
        _save(document, path.with_name(path.stem + layer.style_suffix))


def write_project(path: Path, title: str, groups: Mapping[str, Sequence[Path]]) -> None:
    """Write one project of many results, each a folder or a file. The first is switched on."""
    legends: Legends = {}
    for group, results in groups.items():
        folders = [result for result in results if result.is_dir()]
        shared = os.path.commonpath(folders) if folders else ""
        for result in results:
            inner = result.relative_to(shared).parts if result in folders else ()
            legends.setdefault((group, *inner), []).extend(legend_of(result))
    _write_project(path, title, _within_limit(legends))


def _within_limit(legends: Legends) -> Legends:
    """All layers if they are few enough, or else each result's main map for as many as fit."""
    if sum(map(len, legends.values())) <= MAX_PROJECT_LAYERS:
        return legends
    mains = [(names, _maps(layers)[:1]) for names, layers in legends.items()]
    more = "Not every map is listed: each result's folder has a project of its own"
    return dict(mains[:MAX_PROJECT_LAYERS]) | {(more,): []}


def _maps(layers: Sequence[Layer]) -> list[Layer]:
    return [layer for layer in layers if layer.kind in MAPS]


def _write_project(path: Path, title: str, legends: Legends) -> None:
    project = Element("qgis", version=QGIS_VERSION)
    add(project, "title", title)
    groups: dict[tuple[str, ...], Element] = {(): add(project, "layer-tree-group")}
    definitions = add(project, "projectlayers")
    first = next((names for names, layers in legends.items() if _maps(layers)), ())

    def group(names: tuple[str, ...]) -> Element:
        if names not in groups:
            # Other groups are off, but what is inside them is ready: one tick shows their map.
            is_first = names == first[: len(names)]
            parent = group(names[:-1])
            is_on = is_first or (len(parent) == 0 and len(names) > 1)
            state = _state(is_on, expanded=is_first)
            groups[names] = add(parent, "layer-tree-group", name=names[-1], **state)
        return groups[names]

    for names, layers in legends.items():
        parent = group(names)
        for layer in layers:
            key = f"sdm_maxent_layer_{len(definitions)}"
            _define(definitions, layer, key, path.parent)
            is_on = layer.kind == "records" or layer in _maps(layers)[:1]
            add(parent, "layer-tree-layer", id=key, name=layer.name, **_state(is_on, is_on))

    if first:
        _look_at(project, _maps(legends[first])[0])
    properties = add(project, "properties")
    add(add(properties, "Paths"), "Absolute", "false", type="bool")
    # Without this, QGIS ignores the project's CRS.
    add(add(properties, "SpatialRefSys"), "ProjectionsEnabled", 1, type="int")
    _save(project, path)


def _state(is_on: bool, expanded: bool) -> dict[str, object]:
    return {"checked": "Qt::Checked" if is_on else "Qt::Unchecked", "expanded": int(expanded)}


def _define(definitions: Element, layer: Layer, key: str, home: Path) -> None:
    source = "./" + Path(os.path.relpath(layer.path, home)).as_posix()
    if layer.kind == "records":
        definition = add(definitions, "maplayer", type="vector", geometry="Point")
        add(definition, "datasource", f"{source}|layername=records")
        add(definition, "provider", "ogr", encoding="UTF-8")
    else:
        definition = add(definitions, "maplayer", type="raster")
        add(definition, "datasource", source)
        add(definition, "provider", "gdal")
    add(definition, "id", key)
    add(definition, "layername", layer.name)
    _add_crs(add(definition, "srs"), layer.crs)
    definition.append(layer.style)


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
