"""Terrain, distances, shares and polygons as layers, against GDAL, pyproj and plain counting."""

import pickle
import shutil
import subprocess

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter
from small_rasters import centres, read_all, read_in_windows, write, write_grid

from sdm_maxent.errors import InputError
from sdm_maxent.layers.grid import tile
from sdm_maxent.layers.opening import open_layers
from sdm_maxent.notes import OpenQuestions

GEOD = pyproj.Geod(ellps="WGS84")
UTM, METRES = "EPSG:32633", Affine(30, 0, 5e5, 0, -30, 5e6)
SHAPE = 90, 120


def hills(shape=SHAPE, seed=0):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 4)
    return (1000 + 80 * values / values.std()).astype("float32")


def cover(shape=SHAPE, codes=(1, 2, 3, 7), seed=0):
    fields = [hills(shape, seed + i) for i in range(len(codes))]
    return np.array(codes, "uint8")[np.argmax(fields, axis=0)]


def named(layers):
    return dict(zip(layers.names, read_all(layers), strict=True))


def lonlat(grid):
    return np.reshape(grid.lonlat(np.arange(grid.width * grid.height)), (2, *grid.shape))


def test_terrain_agrees_with_gdaldem(tmp_path, require):
    require(shutil.which("gdaldem"), "gdaldem")
    path = write(tmp_path / "dem.tif", hills(), METRES, UTM)
    ours, theirs = named(open_layers(path, terrain="dem")), {}
    for mode in ("slope", "aspect", "TPI"):
        subprocess.run(["gdaldem", mode, "-q", path, tmp_path / "out.tif"], check=True)
        with rasterio.open(tmp_path / "out.tif") as raster:
            theirs[mode] = raster.read(1)[1:-1, 1:-1]
    aspect = np.radians(theirs["aspect"])
    assert_allclose(ours["dem_slope"][1:-1, 1:-1], theirs["slope"], atol=0.02)
    assert_allclose(ours["dem_northness"][1:-1, 1:-1], np.cos(aspect), atol=0.005)
    assert_allclose(ours["dem_eastness"][1:-1, 1:-1], np.sin(aspect), atol=0.005)
    assert_allclose(ours["dem_position"][1:-1, 1:-1], theirs["TPI"], atol=0.001)


def test_slope_in_degrees_at_60_north_is_a_geodesic_sum(tmp_path):
    transform, z = Affine(0.001, 0, 10, 0, -0.001, 60.05), hills()
    slope = named(open_layers(write(tmp_path / "a.tif", z, transform), terrain="a"))["a_slope"]
    x, y = (each[1:-1, 1:-1] for each in centres(transform, SHAPE))
    wide, high = GEOD.inv(x - 0.001, y, x + 0.001, y)[2], GEOD.inv(x, y - 0.001, x, y + 0.001)[2]
    across, down = z[:, 2:] - z[:, :-2], z[2:] - z[:-2]
    east = (across[:-2] + 2 * across[1:-1] + across[2:]) / 4 / wide
    south = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / 4 / high
    assert_allclose(slope[1:-1, 1:-1], np.degrees(np.arctan(np.hypot(east, south))), atol=0.001)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3857", Affine(60, 0, 1e6, 0, -60, 8.4e6)),
        ("EPSG:3413", Affine(50, 0, 2e6, 0, -50, 1e6)),
        ("ESRI:54008", Affine(90, 0, 8e6, 0, -90, 5e6)),
        ("EPSG:2263", Affine(100, 0, 1e6, 0, 100, 2e5)),
    ],
)
def test_a_plane_has_one_slope_in_any_crs_up_to_its_coasts(tmp_path, crs, transform):
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    lon, lat = to_degrees.transform(*centres(transform, SHAPE))
    z = 0.2 * GEOD.inv(lon, lat * 0, lon, lat)[2]  # it rises to the north
    z = np.where(hills() < 950, np.nan, z - z.min())
    found = named(open_layers(write(tmp_path / "a.tif", z, transform, crs), terrain="a"))
    for part, expected in [("slope", 11.31), ("northness", -1), ("eastness", 0), ("position", 0)]:
        assert_array_equal(np.isnan(found[f"a_{part}"]), np.isnan(found["a"]))
        assert np.nanquantile(np.abs(found[f"a_{part}"] - expected), 0.998) < 0.01


def test_terrain_is_made_before_it_is_put_on_the_grid_and_flat_is_no_gap(tmp_path):
    z = np.tile(np.array([0, 30, 60, 30], "float32"), (90, 30))
    z[45:] = 0
    grid = write_grid(tmp_path / "grid.tif", METRES @ Affine.scale(4, 5), (18, 30), UTM)
    found = named(open_layers(write(tmp_path / "a.tif", z, METRES, UTM), terrain="a", grid=grid))
    assert_allclose(found["a_slope"][:8, 1:-1], 22.5, atol=0.02)
    assert_array_equal(found["a_northness"][10:], 0)


@pytest.mark.parametrize("name", ["aspect", "hangrichtung"])
def test_aspect_is_never_a_straight_line_without_a_question(tmp_path, name):
    degrees = np.degrees(np.arctan2(*np.gradient(hills()))) % 360
    degrees[:9] = -1
    path = write(tmp_path / f"{name}.tif", degrees, METRES, UTM)
    with pytest.raises(OpenQuestions, match=f"add: --terrain {name}$"):
        open_layers(path)
    assert open_layers(path, continuous=name).names == (name,)
    east, north = read_all(open_layers(path, terrain=name))
    assert_allclose(north[9:], np.cos(np.radians(degrees[9:])), atol=1e-6)
    assert_array_equal([east[:9], north[:9]], 0)


def geodesic_distances(grid, shapes):
    """To points 1/4,000 of the grid's width apart along lines in degrees."""
    lon, lat = lonlat(grid)
    step = np.ptp(np.unwrap(lon[0], period=360)) / 4000
    points = shapely.get_coordinates(shapely.segmentize(shapes, step))
    ends = np.array(
        [*np.broadcast_arrays(lon[::3, ::3, None], lat[::3, ::3, None], *points[::9].T)]
    )
    return GEOD.inv(*ends)[2].min(axis=-1)


@pytest.mark.parametrize(
    ("crs", "transform", "cell"),
    [
        ("EPSG:4326", Affine(0.01, 0, 179.4, 0, -0.01, 60.5), 555),
        ("EPSG:32660", Affine(500, 0, 6.3e5, 0, -500, 6.7e6), 500),
    ],
)
def test_distances_agree_with_pyproj_across_the_antimeridian(tmp_path, crs, transform, cell):
    line = [(179.5, 60.4), (179.9, 60.1), (180.2, 60.3), (180.5, 59.9)]
    outside = shapely.Point(179.3, 59.7)
    as_saved = shapely.LineString([((x + 180) % 360 - 180, y) for x, y in line])
    gpd.GeoSeries([as_saved, outside], crs=4326).to_file(tmp_path / "rivers.gpkg")
    path = write(tmp_path / "a.tif", hills(), transform, crs)
    layers = open_layers(path, distance_to=tmp_path / "rivers.gpkg")
    expected = geodesic_distances(layers.grid, [shapely.LineString(line), outside])
    to_outside = GEOD.inv(*np.broadcast_arrays(*lonlat(layers.grid)[:, ::3, ::3], 179.3, 59.7))[2]
    found = named(layers)["distance_to_rivers"][::3, ::3]
    assert np.abs(found - np.minimum(expected, to_outside)).max() < 0.9 * cell
    assert tmp_path / "rivers.gpkg" in layers.files


def test_distances_on_a_globe_and_to_the_coast(tmp_path):
    path = write(tmp_path / "a.tif", hills(), Affine(3, 0, -180, 0, -2, 90))
    places = gpd.GeoSeries(shapely.points([(170, 10), (-20, 80)]), crs=4326)
    layers = open_layers(path, distance_to={"towns": places})
    lon, lat = lonlat(layers.grid)
    each = [GEOD.inv(*np.broadcast_arrays(lon, lat, p.x, p.y))[2] for p in places]
    assert_allclose(named(layers)["distance_to_towns"], np.min(each, axis=0), atol=1e5)
    layers = open_layers(path, distance_to="coast")
    farthest_from_land = layers.values_at(layers.grid.cells_at([-123.4], [-48.9]))[1]
    assert_allclose(farthest_from_land, 2.69e6, rtol=0.02)


def test_distances_to_polygons_and_masks_widen_no_study_area(tmp_path):
    x, y = centres(METRES, SHAPE)
    lake = shapely.Point(x[40, 50], y[40, 50]).buffer(400)
    is_lake, is_sea = shapely.contains_xy(lake, x, y), x > x[0, 100]
    write(tmp_path / "in" / "a.tif", np.where(is_sea, np.nan, hills()), METRES, UTM)
    mask = np.where(y > y[5, 0], 255, is_lake).astype("uint8")
    write(tmp_path / "mask.tif", mask, METRES, UTM, nodata=255)
    gpd.GeoSeries([lake], crs=UTM).to_crs(4326).to_file(tmp_path / "lake.geojson")
    sources = [tmp_path / "lake.geojson", tmp_path / "mask.tif"]
    found = named(open_layers(tmp_path / "in", distance_to=sources))
    expected = np.where(is_sea, np.nan, shapely.distance(lake, shapely.points(x, y)))
    assert_allclose(found["distance_to_lake"], expected, atol=27)
    assert_allclose(found["distance_to_mask"], np.where(mask == 255, np.nan, expected), atol=45)
    assert not found["distance_to_lake"][is_lake].any()


def test_shares_of_a_cell_are_over_its_known_cells(tmp_path):
    codes = np.where(hills(seed=9) > 1080, 0, cover())
    path = write(tmp_path / "lc.tif", codes, METRES, UTM, nodata=0)
    grid = write_grid(tmp_path / "grid.tif", METRES @ Affine(5, 0, 2, 0, 5, 3), (17, 23), UTM)
    found = named(open_layers(path, shares="lc", grid=grid))
    blocks = codes[3:88, 2:117].reshape(17, 5, 23, 5)
    known = (blocks > 0).sum(axis=(1, 3))
    assert list(found) == ["lc_1", "lc_2", "lc_3", "lc_7"]
    expected = (blocks == 7).sum(axis=(1, 3)) / np.where(known > 12, known, np.nan)
    assert_allclose(found["lc_7"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (UTM, METRES),
        ("EPSG:4326", Affine(0.0003, 0, 10, 0, -0.0003, 60)),
        ("ESRI:54008", Affine(30, 0, 8e6, 0, -30, 5e6)),
    ],
)
def test_shares_within_a_radius(tmp_path, crs, transform):
    codes = np.where(hills(seed=9) > 1100, 0, cover())
    layers = open_layers(
        write(tmp_path / "lc.tif", codes, transform, crs, nodata=0), shares="lc=250"
    )
    values, (lon, lat) = read_all(layers), lonlat(layers.grid)
    assert_allclose(values.sum(axis=0), np.where(codes, 1, np.nan), rtol=1e-6)
    for row, col in np.argwhere(codes)[::400]:
        away = GEOD.inv(*np.broadcast_arrays(lon, lat, lon[row, col], lat[row, col]))[2]
        assert abs(values[0, row, col] - np.mean(codes[(away <= 250) & (codes > 0)] == 1)) < 0.01


def test_rare_classes_are_one_share_and_radii_are_told_apart(tmp_path):
    codes = cover().astype("int16")
    codes.flat[:300] = 100 + np.arange(300)
    layers = open_layers(write(tmp_path / "lc.tif", codes, METRES, UTM), shares=["lc", "lc=90"])
    found = named(layers)
    assert len(found) == 10
    assert_array_equal(found["lc_other"], codes >= 100)
    assert_allclose(sum(found[name] for name in found if name.endswith("_90m")), 1, rtol=1e-6)


def geology(crs=4326):
    x, y = np.random.default_rng(0).uniform((4.99e5, 4.996e6), (5.03e5, 5.001e6), (40, 2)).T
    shapes = shapely.buffer(shapely.points(x, y), 400)
    columns = {"Rock": np.resize(["granite", "chalk", None], 40), "lime": np.arange(40) / 7}
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=UTM).to_crs(crs)


@pytest.mark.parametrize("crs", [4326, UTM])
def test_polygons_as_classes_and_as_numbers(tmp_path, crs):
    geology(crs).to_file(file := tmp_path / "geology.shp")
    path = write(tmp_path / "a.tif", hills(), METRES, UTM)
    layers = open_layers(path, attribute=[f"{file}=rock", f"{file}=lime"])
    expected = np.full((2, *SHAPE), np.nan)
    for _, (rock, lime, shape) in geology(UTM).iterrows():
        inside = shapely.contains_xy(shape, *centres(METRES, SHAPE))
        expected[0, inside] = lime
        expected[1, inside & pd.notna(rock)] = 1 + (rock == "granite")
    assert layers.class_names == {"rock": {1: "chalk", 2: "granite"}}
    assert np.mean(~np.isclose(read_all(layers)[1:], expected, equal_nan=True)) < 2e-4
    assert file.with_suffix(".dbf") in layers.files
    shares = open_layers(path, attribute={"Rock": geology(crs)}, shares="Rock=100")
    assert shares.names == ("Rock_chalk", "Rock_granite", "a")


@pytest.mark.parametrize("grid", [None, Affine(0.0011, 0, 15.001, 0, -0.0009, 45.152)])
def test_no_window_changes_a_value(tmp_path, grid):
    write(tmp_path / "in" / "dem.tif", np.where(cover() == 2, np.nan, hills()), METRES, UTM)
    write(tmp_path / "in" / "lc.tif", cover(seed=4), METRES, UTM)
    layers = open_layers(
        tmp_path / "in",
        terrain="dem",
        shares=["lc", "lc=200"],
        distance_to={"edges": geology()[:3].boundary},
        attribute={"lime": geology()},
        grid=grid and write_grid(tmp_path / "grid.tif", grid, (25, 40)),
    )
    whole, copy = read_all(layers), pickle.loads(pickle.dumps(layers))
    assert np.isfinite(whole).mean() > 0.5
    assert_array_equal(read_in_windows(copy, tile(*layers.grid.shape, 13, 37)), whole)
    assert_array_equal(layers.values_at([77]).ravel(), whole.reshape(len(whole), -1)[:, 77])


def test_layer_chooses_among_derived_layers(tmp_path):
    write(tmp_path / "dem.tif", hills(), METRES, UTM)
    write(tmp_path / "rain.tif", hills(seed=1), METRES, UTM)
    layers = open_layers(tmp_path, terrain="dem", layer=["rain", "dem_slope"])
    assert layers.names == open_layers(layers, terrain="dem").names == ("dem_slope", "rain")
    with pytest.raises(InputError, match="Did you mean 'dem_slope'"):
        open_layers(tmp_path, terrain="dem", layer=["rain", "dem_slop"])


def test_each_step_of_a_series_gives_its_own_layers():
    x, y = centres(Affine(0.01, 0, 10, 0, -0.01, 50), SHAPE)
    axes = {"year": [2001, 2002], "lat": y[:, 0], "lon": x[0]}
    data = xr.DataArray([cover(codes=(1, 2)), cover(codes=(2, 3))], axes, name="lc")
    layers = open_layers(data, shares="lc")
    assert [*layers.series] == ["lc_1", "lc_2", "lc_3"]
    assert_array_equal(layers.at(1).read(layers.windows()[0])[2], data[1] == 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terrain": "dom"}, "Did you mean 'dem'"),
        ({"shares": "dem=far"}, "NAME=METRES"),
        ({"shares": "dem"}, "more than 1,000 different"),
        ({"attribute": "geology.shp"}, "FILE=COLUMN"),
        ({"distance_to": "rivers.shp"}, r"rivers\.shp does not exist"),
        ({"distance_to": ["a/roads.shp", "b/roads.shp"]}, "two layers of one name"),
        ({"terrain": "dem"}, "add: --layer-crs EPSG:4326"),
    ],
)
def test_what_cannot_be_made_is_named(tmp_path, settings, message):
    crs = None if "crs" in message else "EPSG:4326"
    with pytest.raises(InputError, match=message):
        open_layers(write(tmp_path / "dem.tif", hills(), crs=crs), **settings)
