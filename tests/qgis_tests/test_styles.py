"""Styles and projects, judged by what QGIS draws."""

import json
import math
import shutil
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from sdm_maxent.layers.grid import Grid
from sdm_maxent.maps.geotiff import RasterFormat, writer_for
from sdm_maxent.records.fates import Fate, placed_at, write_records
from sdm_maxent.report.figures import CLASS_COLOURS, drawing
from sdm_maxent.report.qgis.projects import MAX_PROJECT_LAYERS, add_qgis_files, write_project
from sdm_maxent.vectors import write_geopackage

GREY, NAN = drawing.PALE, math.nan
SUITABILITY = RasterFormat("suitability", ("suitability",))
COVERAGE = RasterFormat("coverage", ("layers",), "uint8", 0, tags={"layer_count": "3"})
CAUTION = RasterFormat("caution", ("caution",), "uint8", 255)


def write_row(path, form, *bands, crs="EPSG:32629"):
    """A raster of one row, with cell i centred on (i + 0.5, 9.5)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    crs = crs and CRS.from_user_input(crs)
    writer = writer_for(path, Grid(crs, Affine(1, 0, 0, 0, -1, 10), len(bands[0]), 1), form)
    writer.write(Window(0, 0, len(bands[0]), 1), np.array(bands, form.dtype)[:, None])
    writer.finish(1)


def centres(count):
    return [(i + 0.5, 9.5) for i in range(count)]


def ramp(name, *places):
    return [to_hex(colormaps[name](float(place))) for place in places]


def assert_alike(drawn, expected):
    assert [each is None for each in drawn] == [each is None for each in expected]
    rgb = [[to_rgb(each) for each in colours if each] for colours in (drawn, expected)]
    np.testing.assert_allclose(*rgb, atol=0.04)


@pytest.mark.parametrize(
    ("form", "values", "expected"),
    [
        (SUITABILITY, [0.1, 0.5, 0.8], ramp(drawing.SUITABILITY, 0.1, 0.5, 0.8)),
        (COVERAGE, [3, 2, 1], [GREY, "#fdae6b", "#f16913"]),
        (RasterFormat("binary", ("b",), "uint8", 255), [0, 1], CLASS_COLOURS["binary"]),
        (
            RasterFormat("change", ("c",), "uint8", 255),
            [0, 1, 2, 3],
            CLASS_COLOURS["change"],
        ),
        (RasterFormat("uncertainty", ("u",)), [0, 0.125, 0.4], ramp("magma_r", 0, 0.5, 1)),
        (RasterFormat("difference", ("d",)), [-0.9, 0, 0.2], ramp(drawing.DIVERGING, 0, 0.5, 0.7)),
        (
            RasterFormat("novelty", ("n",)),
            [-900, -0.01, 0, 100],
            ramp(drawing.DIVERGING, 0.05, 0.25, 0.6, 0.95),
        ),
        (RasterFormat("agreement", ("a",)), [0, 0.4, 1], ramp("cividis", 0, 0.4, 1)),
        (
            RasterFormat("difference", ("richness",), "int16", -32768, tags={"maximum": "5"}),
            [-5, 0, 2],
            ramp(drawing.DIVERGING, 0, 0.5, 0.7),
        ),
        (CAUTION, [0, 1, 2], [None, drawing.ORANGE, "#521a00"]),
        (
            RasterFormat("richness", ("r",), tags={"maximum": "4"}),
            [0, 1, 4],
            ramp(drawing.SUITABILITY, 0, 0.25, 1),
        ),
    ],
    ids=lambda each: getattr(each, "kind", ""),
)
def test_a_raster_opens_styled_with_clear_nodata(qgis, tmp_path, form, values, expected):
    write_row(tmp_path / "map.tif", form, [*values, form.nodata])
    add_qgis_files(tmp_path, "Title")
    drawn = qgis(
        "return colours([core.QgsRasterLayer(path)], points, 0.2)",
        path=tmp_path / "map.tif",
        points=centres(len(values) + 1),
    )
    assert_alike(drawn, [*expected, None])


def test_every_fate_is_drawn_in_its_own_way_and_used_records_lie_on_top(qgis, tmp_path):
    points = centres(len(Fate))
    records = pd.DataFrame({"fate": [*map(str, Fate), "duplicate"]})
    records = placed_at(records, *np.transpose([*points, points[0]]), 32629)
    write_records(records, tmp_path / "records.gpkg")
    add_qgis_files(tmp_path, "Title")
    drawn, labels, shapes = qgis(
        """
        layer = core.QgsVectorLayer(path)
        kinds = layer.renderer().categories()
        shapes = [kind.symbol().symbolLayer(0).properties()["name"] for kind in kinds]
        return colours([layer], points, 0.2), [kind.label() for kind in kinds], shapes
        """,
        path=tmp_path / "records.gpkg",
        points=points,
    )
    assert labels == list(Fate)
    assert drawn[0] == "#ffffff" and None not in drawn
    assert len(set(zip(drawn, shapes, strict=True))) == len(Fate)


@pytest.mark.parametrize("crs", ["EPSG:32629", "+proj=laea +lat_0=12 +lon_0=34 +R=6371000", None])
def test_a_moved_project_has_its_crs_overlay_and_names(qgis, tmp_path, crs):
    folder, name = tmp_path / "first", '<b>Açaí & "co" [% 1+1 %]\x07'
    novelty = RasterFormat("novelty", ("MESS", "limiting"), classes={1: "rain", 2: name})
    write_row(folder / "suitability.tif", SUITABILITY, [1, 1, NAN], crs=crs)
    write_row(folder / "coverage.tif", COVERAGE, [3, 2, 0], crs=crs)
    write_row(folder / "novelty.tif", novelty, [5, -5, NAN], [0, 2, NAN], crs=crs)
    add_qgis_files(folder, name)
    moved = folder.rename(tmp_path / "moved ü #1")
    seen = qgis(
        """
        assert project.read(path)
        (gaps,), (limiting,) = map(project.mapLayersByName, names)
        return {
            "legend": legend(),
            "crs": [project.crs().toWkt(), gaps.crs().toWkt()],
            "map": colours(shown(), points, 0.2),
            "overlaid": colours([gaps, *shown()], points, 0.2),
            "limiting": colours([limiting], points, 0.2),
            "labels": [each.label for each in limiting.renderer().classes()],
        }
        """,
        path=moved / "project.qgs",
        names=["cells with fewer layers", "limiting layer"],
        points=centres(3),
    )
    name = name.replace("\x07", " ")
    layers = ["cells with fewer layers", "novelty", "limiting layer", "suitability*"]
    assert seen["legend"] == [[f"{name}*", layers]]
    for wkt in seen["crs"]:
        assert CRS.from_wkt(wkt) == CRS.from_user_input(crs) if crs else not wkt
    assert seen["map"] == ["#fde725", "#fde725", None]
    assert seen["overlaid"][::2] == ["#fde725", None] and seen["overlaid"][1] != "#fde725"
    assert seen["limiting"] == [GREY, drawing.ORANGE, None]
    assert seen["labels"] == ["nothing novel", "rain", name]


def test_overlays_draw_only_where_they_apply(qgis, tmp_path):
    caveats = {"caveats": json.dumps({0: "none", 1: "novel", 2: "out of reach", 3: "unknown"})}
    change = RasterFormat("change", ("change", "caveat"), "uint8", 255, tags=caveats)
    write_row(tmp_path / "suitability.tif", SUITABILITY, [1, 1, 1, 1])
    write_row(tmp_path / "caution.tif", CAUTION, [0, 0, 0, 2])
    write_row(tmp_path / "change.tif", change, [2, 1, 3, 255], [0, 1, 2, 3])
    coverage = replace(COVERAGE, bands=("observed", "estimated"))
    write_row(tmp_path / "coverage.tif", coverage, [3, 2, 1, 1], [0, 0, 1, 2])
    zones = gpd.GeoDataFrame(
        {"suitable_share": [0, 0.5, 1 + 1e-12]}, geometry=shapely.box(range(3), 9, range(1, 4), 10)
    )
    write_geopackage([zones.set_crs(32629).to_crs(4326)], tmp_path / "zones.gpkg", "zones")
    patch = gpd.GeoDataFrame(geometry=[shapely.box(0.5, 9, 2.5, 10)], crs=32629)
    write_geopackage([patch], tmp_path / "habitat.gpkg", "habitat")
    add_qgis_files(tmp_path, "Title")
    ((_, legend),), drawn = qgis(
        """
        project.read(path)
        layers = project.mapLayers().values()
        return legend(), {one.name(): colours([one], points, 0.2, project.crs()) for one in layers}
        """,
        path=tmp_path / "project.qgs",
        points=centres(4),
    )
    assert [name for name in legend if "*" in name] == ["caution*", "suitability*"]
    assert legend[-2:] == ["change", "suitability*"]
    assert_alike(drawn["caveats of the change"], [None, "#cc79a7", "#000000", "#8c8c8c"])
    assert_alike(drawn["cells with estimated layers"], [None, None, "#6baed6", "#3182bd"])
    assert_alike(drawn["zones"], ["#eff3ff", "#6baed6", "#08519c", None])
    assert_alike(drawn["habitat"], [drawing.RED, None, drawing.RED, None])


def test_members_cover_their_consensus_one_at_a_time(qgis, tmp_path):
    for folder, value in (("", 0.5), ("members/dry", 0), ("members/wet", 1)):
        write_row(tmp_path / folder / "suitability.tif", SUITABILITY, [value])
    add_qgis_files(tmp_path, "Title")
    drawn = qgis(
        """
        project.read(f"{folder}/project.qgs")
        drawn = colours(shown(), points, 0.2)
        for name in ("members", "wet"):
            project.layerTreeRoot().findGroup(name).setItemVisibilityChecked(True)
            drawn += colours(shown(), points, 0.2)
        return drawn
        """,
        folder=tmp_path,
        points=centres(1),
    )
    assert_alike(drawn, ramp(drawing.SUITABILITY, 0.5, 0, 1))


def test_a_project_of_hundreds_of_species_opens(qgis, tmp_path):
    write_row(tmp_path / "0" / "suitability.tif", SUITABILITY, [1])
    write_row(tmp_path / "0" / "coverage.tif", COVERAGE, [3])
    for i in range(1, 230):
        shutil.copytree(tmp_path / "0", tmp_path / str(i))
    folders = [tmp_path / str(i) for i in range(230)]
    write_project(tmp_path / "study.qgs", "Study", {"Now": folders, "Later": folders})
    legend = qgis("project.read(path); return legend()", path=tmp_path / "study.qgs")
    results = [[f"{i}{'' if i else '*'}", ["suitability*"]] for i in range(MAX_PROJECT_LAYERS // 2)]
    assert legend[:-1] == [["Now*", results], ["Later", results]]
    assert legend[-1][0].startswith("Not every map is listed")
