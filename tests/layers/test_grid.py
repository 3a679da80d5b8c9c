import pickle
import shutil
import subprocess

import numpy as np
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window
from small_rasters import ramp, write

from sdm_maxent.layers.grid import Grid

pytestmark = pytest.mark.filterwarnings("error")

LONLAT = CRS.from_epsg(4326)


def grid(crs, left, top, size, width, height):
    crs = crs and CRS.from_user_input(crs)
    return Grid(crs, Affine(size, 0, left, 0, -size, top), width, height)


def test_a_grid_is_a_value():
    first = grid(4326, 10, 50, 0.5, 8, 6)
    assert {first, pickle.loads(pickle.dumps(first))} == {grid(LONLAT.to_wkt(), 10, 50, 0.5, 8, 6)}
    assert first != grid(3857, 10, 50, 0.5, 8, 6)
    assert (first.shape, first.bounds) == ((6, 8), (10, 47, 14, 50))


def test_a_cell_holds_its_top_and_left_edges():
    cells = grid(4326, 10, 50, 0.5, 8, 6).cells_at(
        [10, 10.5, 13.9, 14, 10, np.nan, np.inf, 1e300], [50, 49.5, 47.1, 50, 47, 50, 50, 50]
    )
    assert cells.tolist() == [0, 9, 47, -1, -1, -1, -1, -1]
    assert cells.dtype == np.int64


@pytest.mark.parametrize(("left", "top", "size"), [(-94.8, 23.55, 0.05), (63, -46, 0.1)])
def test_rounding_on_edges_goes_as_in_gdal(tmp_path, left, top, size):
    if not shutil.which("gdallocationinfo"):
        pytest.skip("needs GDAL's programs")
    cells = grid(4326, left, top, size, 200, 200)
    path = write(tmp_path / "cells.tif", ramp(200, 200, "int32") - 1, cells.transform)
    steps = np.arange(1, 200) * size
    x, y = np.round(left + steps, 2), np.round(top - steps, 2)
    points = "".join(f"{a} {b}\n" for a, b in zip(x, y, strict=True))
    command = ["gdallocationinfo", "-geoloc", "-valonly", path]
    found = subprocess.run(command, input=points, text=True, capture_output=True, check=True)
    assert cells.cells_at(x, y).tolist() == [int(cell) for cell in found.stdout.split()]


def test_longitudes_wrap():
    assert grid(4326, 0, 90, 1, 360, 180).cells_at([-0.5, 0.5], [89.5, 89.5]).tolist() == [359, 0]
    assert grid(4326, -180, 90, 1, 360, 180).cells_at([180, 270], [90, 90]).tolist() == [0, 90]
    pacific = grid(4326, 170, 0, 1, 20, 1)
    assert pacific.cells_at([175.5, -175.5, 0, 535.5], [0] * 4).tolist() == [5, 14, -1, -1]
    assert_allclose(pacific.lonlat([14]), [[-175.5], [-0.5]])
    assert grid(3857, 170, 0, 1, 20, 1).cells_at([-175.5], [0]).tolist() == [-1]


def test_centres_lie_in_their_cells():
    utm = grid(32633, 499_000, 1000, 2000, 7, 5)
    assert_array_equal(utm.cells_at(*utm.centres(np.arange(35))), np.arange(35))
    assert_allclose(utm.lonlat([0]), [[15], [0]], atol=1e-9)


def test_the_cells_of_the_globe_add_up_to_its_area():
    areas = grid(4326, -180, 90, 1, 360, 180).cell_areas(np.arange(360 * 180))
    assert areas.sum() == pytest.approx(510_065_621.7, rel=1e-9)


@pytest.mark.parametrize(
    "cells",
    [
        grid(4326, -20, 80, 0.05, 900, 700),
        grid(3857, 0, 15e6, 1e4, 900, 1700),
        grid(3031, -2e6, 2e6, 5000, 800, 800),
        grid(2263, 9e5, 3e5, 1000, 100, 100),  # in feet
        grid(3832, 3e6, 0, 1e4, 100, 100),  # across the antimeridian
    ],
)
def test_areas_are_true_whatever_the_window(cells):
    whole = np.broadcast_to(
        cells.window_areas(Window(0, 0, cells.width, cells.height)), cells.shape
    )
    part = np.broadcast_to(cells.window_areas(Window(13, 41, 50, 7)), (7, 50))
    assert_array_equal(part, whole[41:48, 13:63])
    chosen = np.random.default_rng(0).integers(whole.size, size=20)
    assert_array_equal(cells.cell_areas(chosen), whole.ravel()[chosen])
    to_lonlat = pyproj.Transformer.from_crs(cells.crs.wkt, 4326, always_xy=True).transform
    around = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) * cells.transform.a / 2
    for cell in chosen:
        corners = to_lonlat(*(np.array(cells.centres([cell])) + around))
        true, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*corners)
        assert whole.ravel()[cell] == pytest.approx(true / 1e6, rel=2e-4)


def test_a_world_map_has_areas_up_to_its_rim():
    areas = grid("ESRI:54009", -18.1e6, 9.1e6, 1e5, 362, 182).window_areas(Window(0, 0, 362, 182))
    assert np.isfinite(areas).all()
    assert_allclose(areas[5:-5], 1e4, rtol=0.02)


def test_with_no_crs_areas_count_cells_and_distances_are_in_metres():
    plain = grid(None, 249_000, 6_632_000, 500, 10, 10)
    assert (plain.has_unit, plain.cell_areas([0, 99]).tolist()) == (False, [1, 1])
    lon, lat = plain.lonlat([0, 9])
    assert pyproj.Geod(ellps="WGS84").line_length(lon, lat) == pytest.approx(4500, rel=1e-5)


def test_fits_degrees():
    assert grid(None, -94.8, 23.55, 0.05, 1212, 1592).fits_degrees
    assert grid(None, -1.25, 91.25, 2.5, 144, 73).fits_degrees
    assert not grid(None, 249_000, 6_632_000, 500, 10, 10).fits_degrees
    assert not grid(None, 0, 100, 1, 100, 100).fits_degrees
