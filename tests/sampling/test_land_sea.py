"""Land is no gap in the sea, nor the sea in the land."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from rasterio.transform import Affine
from rasterio.windows import Window
from small_rasters import centres, write
from studies import read

from sdm_maxent.layers import coast as natural_earth
from sdm_maxent.layers.coast import coast_of
from sdm_maxent.layers.grid import Grid, tile

PORTUGAL, SHAPE = Affine(0.05, 0, -9.6, 0, -0.05, 42), (40, 70)
X, Y = centres(PORTUGAL, SHAPE)
LAND = shapely.union_all(natural_earth.land((-12, 36, -4, 44)))
ON_LAND = shapely.contains_xy(LAND, X, Y)
OFFSHORE = shapely.distance(LAND, shapely.points(X, Y))


@pytest.fixture
def site(tmp_path):
    """Heat covers the sea too, and soil stops short of the coast. The sea is under a quarter."""
    inland = shapely.contains_xy(LAND.buffer(-0.06), X, Y)
    write(tmp_path / "layers/heat.tif", np.sin(3 * X) + Y, PORTUGAL)
    write(tmp_path / "layers/soil.tif", np.where(inland, np.cos(5 * Y) * X, np.nan), PORTUGAL)
    rng = np.random.default_rng(0)
    tables = [
        pd.DataFrame({"species": name, "lon": X.flat[cells], "lat": Y.flat[cells]})
        for name, where, count in (("mouse", ON_LAND, 200), ("gull", X < -8.5, 12))
        for cells in [rng.choice(np.flatnonzero(where), count, replace=False)]
    ]
    pd.concat(tables).to_csv(tmp_path / "records.csv", index=False)
    return tmp_path / "records.csv", tmp_path / "layers", "--map-only", "--out", tmp_path


def test_no_mouse_lives_at_sea_but_the_coast_and_the_gull_stay(cli, site, tmp_path):
    run = cli("fit", *site, "--json")
    gull, mouse = json.loads(run.out)
    mapped = ~np.isnan(read(tmp_path / "mouse/suitability.tif"))
    assert mapped[OFFSHORE < 0.03].all() and not mapped[OFFSHORE > 0.12].any()
    assert mouse["coast"] == {"side": "land", "cells_left_out": (~mapped).sum()}
    assert "clearly at sea are outside the study area" in run.err
    assert gull["cells"]["mapped"] == mapped.size and gull["records"]["used"] == 12


def test_an_area_overrides_the_coast(cli, site):
    run = cli("fit", *site, "--species=mouse", "--area=all", "--json")
    assert json.loads(run.out)["cells"]["mapped"] == X.size


def test_no_urchin_lives_inland(cli, shared, tmp_path):
    folder = shared / "kerguelen"
    classes = "--categorical=sediments", "--categorical=geomorphology"
    cli(
        "fit",
        folder / "ctenocidaris.csv",
        folder / "layers",
        *classes,
        "--map-only",
        "--out",
        tmp_path,
    )
    with rasterio.open(next(tmp_path.glob("*/suitability.tif"))) as raster:
        mapped, (x, y) = ~np.isnan(raster.read(1)), centres(raster.transform, raster.shape)
    island = shapely.union_all(natural_earth.land((60, -60, 85, -40)))
    cells = shapely.box(x - 0.05, y - 0.05, x + 0.05, y + 0.05)
    on_land = shapely.area(shapely.intersection(cells, island)) / 0.01
    assert (on_land > 0.95).sum() >= 39
    assert not mapped[on_land > 0.95].any() and mapped[on_land < 0.75].all()


@pytest.mark.parametrize("side", ["land", "sea"])
def test_a_fine_projected_grid_keeps_its_margin_in_any_window(side):
    grid = Grid(rasterio.CRS.from_epsg(32629), Affine(200, 0, 495000, 0, -200, 4620000), 240, 150)
    coast, pieces = coast_of(grid), np.empty(grid.shape, bool)
    whole = coast.across(side, Window(0, 0, 240, 150))
    for window in tile(150, 240, 37, 53):
        pieces[window.toslices()] = coast.across(side, window)
    assert (pieces == whole).all()
    places = shapely.points(*grid.lonlat(np.arange(whole.size)))
    km = 83 * shapely.distance(LAND.boundary, places)  # at the least
    is_other = shapely.contains(LAND, places) != (side == "land")
    assert whole.any() and is_other[whole.ravel()].all() and km[whole.ravel()].min() > 2
    assert whole.ravel()[is_other & (km > 6)].all()


def test_a_projection_keeps_to_the_side_at_home_and_abroad(cli, site, tmp_path):
    cli("fit", *site, "--species=mouse")
    cli("predict", tmp_path / "mouse", site[1], "--map-only", "--out", tmp_path / "home")
    maps = (read(tmp_path / each / "suitability.tif") for each in ("mouse", "home"))
    np.testing.assert_array_equal(*maps)

    south = PORTUGAL * Affine.translation(0, 55)
    x, y = centres(south, SHAPE)
    write(tmp_path / "south/heat.tif", np.sin(3 * X) + Y, south)
    soil = np.where(shapely.contains_xy(LAND, x, y), np.cos(5 * Y) * X, np.nan)
    write(tmp_path / "south/soil.tif", soil, south)
    cli(
        "predict",
        tmp_path / "mouse",
        tmp_path / "south",
        "--map-only",
        "--out",
        tmp_path / "abroad",
    )
    mapped = ~np.isnan(read(tmp_path / "abroad/suitability.tif"))
    offshore = shapely.distance(LAND, shapely.points(x, y))
    assert mapped[offshore < 0.03].all() and not mapped[offshore > 0.12].any()


WIDE, WIDE_SHAPE = Affine(0.05, 0, -11.5, 0, -0.05, 42), (40, 90)
EAST, NORTH = centres(WIDE, WIDE_SHAPE)
MAINLAND = shapely.contains_xy(LAND, EAST, NORTH)
OUT = shapely.distance(LAND, shapely.points(EAST, NORTH))
HEAT, SOIL = 15 + np.sin(3 * EAST) + NORTH - 41, 6 + np.cos(5 * NORTH) * np.sin(7 * EAST)
SHORE = MAINLAND & (shapely.distance(LAND.boundary, shapely.points(EAST, NORTH)) < 0.04)


@pytest.fixture
def coastal(cli, tmp_path, monkeypatch):
    """Fit or project on layers that are given as the cells that each one has."""
    monkeypatch.chdir(tmp_path)

    def run(folder, *options, records=None, **layers):
        for name, cells in layers.items():
            values = np.where(cells, SOIL if name == "soil" else HEAT, np.nan)
            write(tmp_path / folder / f"{name}.tif", values, WIDE)
        start = "predict", "now-out/newt", folder, "--present=now", "--unchanged=soil"
        if records is not None:
            table = pd.DataFrame({"species": "newt", "lon": EAST[records], "lat": NORTH[records]})
            table.to_csv("records.csv", index=False)
            start = "fit", "records.csv", folder
        result = cli(*start, *options, "--map-only", "--json", "--out", f"{folder}-out")
        if not result.status:
            (path,) = tmp_path.glob(f"{folder}-out/**/suitability.tif")
            result.mapped = ~np.isnan(read(path))
        return result

    return run


SOME = MAINLAND & (np.arange(HEAT.size).reshape(WIDE_SHAPE) % 17 == 0)
ALL = np.ones(WIDE_SHAPE, bool)


@pytest.mark.parametrize("has_records", [False, True])
def test_an_island_that_only_the_layers_know_is_land(coastal, has_records):
    island = np.hypot(EAST + 10.5, NORTH - 41) < 0.12
    records = SOME | island & has_records
    run = coastal("now", records=records, heat=MAINLAND | island, soil=MAINLAND, wind=ALL)
    assert run.mapped[island].all() and not run.mapped[(OUT > 0.12) & ~island].any()
    assert json.loads(run.out)["records"]["used"] == records.sum()


def test_a_stray_record_does_not_make_the_sea_land(coastal):
    stray = (abs(EAST + 10.5) < 0.03) & (abs(NORTH - 41.02) < 0.02) & (EAST > -10.5)
    run = coastal("now", records=SOME | stray, heat=ALL, soil=MAINLAND)
    assert stray.sum() == 1 and not run.mapped[OUT > 0.12].any()


def test_the_overhang_of_coarse_cells_is_no_land(coastal, tmp_path):
    touched = MAINLAND.reshape(4, 10, 9, 10).any(axis=(1, 3))
    heat = np.where(touched, HEAT[::10, ::10], np.nan)
    write(tmp_path / "now/cold.tif", heat, WIDE * Affine.scale(10))
    run = coastal("now", records=SOME, heat=MAINLAND, soil=MAINLAND)
    assert run.mapped[MAINLAND].all() and not run.mapped[OUT > 0.12].any()


def test_records_on_the_shore_show_neither_side(coastal):
    asked = coastal("now", records=SHORE, heat=ALL, sst=~MAINLAND)
    assert "on the shore" in asked.err and "--area sst" not in asked.err
    asked = coastal("dunes", records=SHORE, heat=ALL, soil=MAINLAND)
    assert "on the shore" in asked.err and asked.err.rstrip().endswith("--area soil")


@pytest.mark.parametrize("width", [0.3, 2])
def test_a_dry_shelf_is_land(coastal, width):
    coastal("now", records=SOME, heat=MAINLAND, soil=MAINLAND)
    np.testing.assert_array_equal(coastal("past", heat=width > OUT).mapped, width > OUT)


def test_a_layer_that_no_longer_ends_at_any_coast_is_asked_about(coastal):
    coastal("now", records=SOME, heat=MAINLAND, soil=MAINLAND)
    asked = coastal("then", heat=ALL)
    assert "in the fit it ended at the coast" in asked.err
    np.testing.assert_array_equal(coastal("then", "--area=soil").mapped, MAINLAND)
    assert coastal("then", "--area=all", "--overwrite").mapped.all()


def test_a_fit_on_a_shelf_is_asked_about(coastal):
    asked = coastal("now", records=SOME, heat=OUT < 0.6, soil=MAINLAND)
    assert asked.status == 2 and "of what is sea today" in asked.err


def test_the_sea_of_another_place_is_not_mapped_unasked(coastal, cli, tmp_path):
    coastal("now", records=SOME, heat=MAINLAND, soil=MAINLAND)
    for name, values in {"heat": HEAT, "soil": SOIL}.items():
        write(tmp_path / f"south/{name}.tif", values, WIDE * Affine.translation(0, 55))
    asked = cli("predict", "now-out/newt", "south", "--map-only", "--out", "abroad")
    assert asked.status == 2 and "in the fit it ended at the coast" in asked.err
