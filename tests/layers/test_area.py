import pickle

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine
from small_rasters import centres, ramp, read_all, read_in_windows, write, write_coordinates

from sdm_maxent.errors import InputError
from sdm_maxent.layers.area import buffer_area, read_regions
from sdm_maxent.layers.grid import tile
from sdm_maxent.layers.opening import open_layers

pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning:rasterio")

GEOD = pyproj.Geod(ellps="WGS84")
BOX = shapely.box(11, 48, 13, 49.5)


def lonlat(*shapes):
    return gpd.GeoSeries(shapes, crs=4326)


def cells_inside(layers):
    values = read_all(layers)
    return values[:, np.isfinite(values[0])]


@pytest.fixture
def rain(tmp_path):
    return write(tmp_path / "rain.tif", ramp())


def world(folder, left=-180):
    return write_coordinates(folder, Affine(1, 0, left, 0, -1, 90), (180, 360))


@pytest.mark.parametrize("name", ["area.gpkg", "area.shp", "area.geojson", "area.shp.zip"])
def test_polygons_crop_the_grid_and_mask_it(rain, tmp_path, name):
    lonlat(BOX - shapely.box(11.5, 48.5, 12, 49)).to_file(tmp_path / name)
    layers = pickle.loads(pickle.dumps(open_layers(rain, area=tmp_path / name)))
    assert layers.grid.bounds == BOX.bounds
    assert_array_equal(read_all(layers)[0], np.where(ramp() == 20, np.nan, ramp())[1:4, 2:6])
    assert layers.area_given
    assert tmp_path / name in layers.files
    assert (tmp_path / "area.prj" in layers.files) == (name == "area.shp")


def test_within_starts_again_from_the_whole_grid(rain):
    layers = open_layers(rain, area=lonlat(BOX))
    assert layers.within(lonlat(shapely.box(0, 0, 11, 60))).grid.bounds == (10, 47, 11, 50)
    assert_array_equal(read_all(layers.within("all"))[0], ramp())


def test_polygons_may_overlap(rain):
    layers = open_layers(rain, area=lonlat(BOX, BOX.buffer(-0.3)))
    assert_array_equal(read_all(layers)[0], ramp()[1:4, 2:6])


def test_edges_through_cell_centres_do_not_depend_on_the_window(tmp_path):
    diamond = lonlat(shapely.Polygon([(0.5, 20.5), (30.5, 0.5), (0.5, -19.5), (-19.5, 0.5)]))
    layers = open_layers(world(tmp_path), area=diamond)
    assert_array_equal(read_in_windows(layers, tile(*layers.grid.shape, 7, 9)), read_all(layers))


def test_straight_edges_bend_in_a_projection(tmp_path):
    transform, shape = Affine(2e4, 0, 3e6, 0, -2e4, 4e6), (100, 150)
    paths = write_coordinates(tmp_path, transform, shape, "EPSG:3035")
    far_side = shapely.box(-175, -60, -165, -45)
    layers = open_layers(paths, area=lonlat(shapely.box(-5, 45, 25, 52), far_side))
    x, y = centres(transform, shape)
    lon, lat = pyproj.Transformer.from_crs(3035, 4326, always_xy=True).transform(x, y)
    inside = (lon > -5) & (lon < 25) & (lat > 45) & (lat < 52)
    found = set(map(tuple, cells_inside(layers).T))
    assert len(found ^ set(zip(x[inside], y[inside], strict=True))) <= 2


@pytest.mark.parametrize("left", [-180, 0])
@pytest.mark.parametrize(
    ("area", "west"),
    [
        (lonlat(shapely.box(177, 0, 180, 2), shapely.box(-180, 0, -178, 2)), 177),
        (lonlat(shapely.box(177, 0, 182, 2)), 177),
        (lonlat(shapely.box(177, 0, 182, 2)).to_crs(3832), 177),
        (lonlat(shapely.box(-3, 0, 2, 2)), -3),
    ],
)
def test_an_area_across_a_seam_stays_small(tmp_path, left, area, west):
    layers = open_layers(world(tmp_path, left), area=area)
    assert layers.grid.shape == (2, 5)
    assert_array_equal(read_all(layers)[0, 0] % 360, (west + 0.5 + np.arange(5)) % 360)


@pytest.mark.parametrize("left", [-180, 0])
def test_an_area_around_a_pole(tmp_path, left):
    cap = gpd.GeoSeries([shapely.Point(0, 0).buffer(1.09e6)], crs=3031)
    _, lat = cells_inside(open_layers(world(tmp_path, left), area=cap))
    assert (len(lat), lat.max()) == (3600, -80.5)


def test_a_raster_or_a_layer_as_the_area(rain, tmp_path):
    mask = write(tmp_path / "land.tif", [[0.0, np.nan], [3, 4]], Affine(1, 0, 11, 0, -1, 49))
    expected = ramp()[2:6, 2:6]
    expected[:2, 2:] = np.nan
    layers = open_layers(rain, area=mask)
    assert_array_equal(read_all(layers)[0], expected)
    assert mask in layers.files
    named = open_layers(rain, mask, grid=rain, area="land").select(["rain"])
    assert_array_equal(read_all(named)[0], expected)


def test_a_global_mask_over_the_antimeridian(tmp_path):
    fiji = write(tmp_path / "fiji.tif", ramp(), Affine(0.5, 0, 178, 0, -0.5, -16))
    assert_array_equal(read_all(open_layers(fiji, area=world(tmp_path)[0]))[0], ramp())


def test_a_raster_of_zeros_and_ones_means_the_ones(rain, tmp_path):
    mask = write(tmp_path / "mask.tif", (ramp() > 40).astype("uint8"), crs=None)
    assert cells_inside(open_layers(rain, area=mask)).tolist() == [list(range(41, 49))]


def test_an_area_and_layers_of_which_one_has_no_crs(rain, tmp_path):
    untagged = write(tmp_path / "untagged.tif", ramp(), crs=None)
    layers = open_layers(untagged, area=lonlat(BOX).to_crs(3857))
    assert (layers.grid.crs, layers.grid.bounds) == ("EPSG:4326", BOX.bounds)
    assert open_layers(rain, area=gpd.GeoSeries([BOX])).grid == layers.grid
    assert open_layers(untagged, area=gpd.GeoSeries([BOX])).with_crs(4326).grid == layers.grid
    metres = write(tmp_path / "metres.tif", ramp(), Affine(1e3, 0, 4e5, 0, -1e3, 5e6), None)
    with pytest.raises(InputError, match=r"metres\.tif has no CRS.*--layer-crs"):
        open_layers(metres, area=lonlat(BOX))


def test_bad_areas_are_named(rain, tmp_path):
    lonlat(shapely.Point(11, 48)).to_file(tmp_path / "points.geojson")
    (tmp_path / "broken.gpkg").write_text("no")
    for layer in ("north", "south"):
        lonlat(BOX).to_file(tmp_path / "two.gpkg", layer=layer)
    for area, message in [
        ("rian", "Did you mean 'rain'"),
        (tmp_path / "points.geojson", r"points\.geojson holds no polygons"),
        (tmp_path / "broken.gpkg", r"broken\.gpkg cannot be read"),
        (tmp_path / "two.gpkg", r"several polygon layers \(north, south\)"),
        (lonlat(shapely.box(0, 0, 1, 1)), "does not overlap"),
        (lonlat(BOX).to_crs(3857).set_crs(4326, allow_override=True), "does not overlap"),
        (BOX, "cannot be a Polygon"),
    ]:
        with pytest.raises(InputError, match=message):
            open_layers(rain, area=area)


@pytest.mark.parametrize("centre", [(15, 0), (15, 70), (179.9, -17), (-179, 60), (40, -88)])
def test_a_buffer_keeps_true_distance(centre):
    area = buffer_area(lonlat(shapely.Point(centre)), 500).union_all()
    azimuths = np.arange(0, 360, 7.0)
    for km, is_inside in [(1, True), (497, True), (503, False)]:
        lon, lat, _ = GEOD.fwd(*np.broadcast_arrays(*centre, azimuths, km * 1000.0))
        assert (shapely.intersects_xy(area, lon, lat) == is_inside).all()


def test_a_buffer_of_many_points_is_all_that_is_near_one():
    rng = np.random.default_rng(0)
    lon, lat = rng.normal([180, -20], 0.5, (1500, 2)).T
    area = buffer_area(gpd.GeoSeries.from_xy(lon, lat, crs=4326).to_crs(3832), 30)
    for x, y in rng.normal([180, -20], 1.2, (100, 2)):
        km = GEOD.inv(*np.broadcast_arrays(x, y, lon, lat))[2].min() / 1000
        assert area.intersects(shapely.Point((x + 180) % 360 - 180, y)).any() == (km < 30)


def test_a_buffer_without_a_crs_is_in_metres():
    points = gpd.GeoSeries([shapely.Point(0, 0), None])
    assert_allclose(buffer_area(points, 2).total_bounds, [-2000, -2000, 2000, 2000])
    with pytest.raises(InputError, match="must be over 0"):
        buffer_area(points, 0)


def test_regions_by_name(tmp_path):
    path = tmp_path / "regions.gpkg"
    columns = {"Name": ["Sur", "Norte", "Sur "], "code": [2.0, 1, 2], "note": ["a", None, ""]}
    gpd.GeoDataFrame(columns, geometry=lonlat(BOX, BOX, BOX)).to_file(path)
    regions = read_regions(path, "name")
    assert [(name, len(shapes)) for name, shapes in regions.items()] == [("Norte", 1), ("Sur", 2)]
    assert regions["Sur"].crs == "EPSG:4326"
    assert list(read_regions(path, "code")) == ["1", "2"]
    with pytest.raises(InputError, match="Did you mean 'Name'"):
        read_regions(path, "Nmae")
    with pytest.raises(InputError, match="no note in 2 of its 3 rows"):
        read_regions(path, "note")
