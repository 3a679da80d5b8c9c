import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine
from small_rasters import (
    DEGREES,
    centres,
    ramp,
    read_all,
    read_in_windows,
    write,
    write_coordinates,
    write_grid,
)

from sdm_maxent.errors import InputError
from sdm_maxent.layers import alignment
from sdm_maxent.layers.grid import tile
from sdm_maxent.layers.opening import open_layers

pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning:rasterio")

TARGET = Affine(0.1, 0, 13, 0, -0.1, 49), (37, 41)
nan = np.nan


def north_up(left, top, size):
    return Affine(size, 0, left, 0, -size, top)


def moved(x, y, source, target):
    return pyproj.Transformer.from_crs(source, target, always_xy=True).transform(x, y)


@st.composite
def source_grids(draw):
    """A CRS, transform and shape that cover TARGET: finer, coarser, flipped or rotated."""
    crs = draw(st.sampled_from(["EPSG:4326", "EPSG:32633", "EPSG:3035"]))
    ratios = st.sampled_from([0.25, 1 / 3, 0.5, 1, 2]) | st.floats(0.2, 3)
    unit = 0.1 if crs == "EPSG:4326" else 9000
    rx, ry = draw(ratios), draw(ratios) * draw(st.sampled_from([-1, 1]))
    width, height = 2 * int(45 / rx), 2 * int(45 / abs(ry))
    angle = np.radians(draw(st.sampled_from([0, 0, 0, 25])))
    (a, d), (b, e) = (
        unit * rx * np.array([np.cos(angle), np.sin(angle)]),
        unit * ry * np.array([-np.sin(angle), np.cos(angle)]),
    )
    x, y = np.add(moved(15, 47, 4326, crs), unit * draw(st.sampled_from([0, 0, 0.5, 0.37])))
    left, top = x - (a * width + b * height) / 2, y - (d * width + e * height) / 2
    return crs, Affine(a, b, left, d, e, top), (height, width)


@given(source=source_grids())
def test_values_land_where_they_belong(tmp_path_factory, source):
    folder = tmp_path_factory.mktemp("layers")
    crs, transform, shape = source
    paths = write_coordinates(folder, transform, shape, crs)
    layers = open_layers(paths, grid=write_grid(folder / "grid.tif", *TARGET))
    cell = 0.1 if crs == "EPSG:4326" else 9000
    assert_allclose(read_all(layers), moved(*centres(*TARGET), 4326, crs), atol=0.04 * cell, rtol=0)


@given(source=source_grids(), rows=st.integers(5, 40), cols=st.integers(9, 40))
def test_values_do_not_depend_on_the_window(tmp_path_factory, source, rows, cols):
    folder = tmp_path_factory.mktemp("layers")
    crs, transform, shape = source
    rng = np.random.default_rng(0)
    gaps = rng.random(shape) < 0.3
    noise = np.where(gaps, -9999, rng.random(shape)).astype("float32")
    classes = np.where(gaps, 255, rng.choice([10, 20, 70], shape)).astype("uint8")
    layers = open_layers(
        write(folder / "a.tif", noise, transform, crs),
        write(folder / "b.tif", classes, transform, crs, nodata=255),
        write(folder / "c.tif", np.where(gaps, nan, 0.1), transform, crs),
        categorical=["b"],
        grid=write_grid(folder / "grid.tif", *TARGET),
    )
    whole = read_all(layers)
    assert_array_equal(read_in_windows(layers, tile(*TARGET[1], rows, cols)), whole)
    assert_array_equal(read_all(layers.select(["a"]))[0], whole[0])
    known = ~np.isnan(whole[0])
    assert_array_equal(~np.isnan(whole), [known] * 3)
    noise, classes, constant = whole[:, known]
    assert 0 <= noise.min() < noise.max() <= 1
    assert (set(classes), set(constant)) == ({10, 20, 70}, {0.1})


def test_a_finer_layer_is_merged_without_filling_gaps(tmp_path):
    fine = [[1, 1, 1, nan, nan, nan, 9, 9], [2, 8, 5, nan, nan, 4, nan, 3]]
    paths = [write(tmp_path / f"{name}.tif", fine) for name in ("classes", "mean")]
    grid = write_grid(tmp_path / "grid.tif", north_up(10, 50, 1), (1, 4))
    layers = open_layers(paths, categorical=["classes"], grid=grid)
    assert_array_equal(read_all(layers)[:, 0], [[1, 1, nan, 9], [3, 3, nan, 7]])
    assert "Resampled to the grid by averaging: mean." in layers.notes


def test_a_coarser_layer_keeps_the_outline_of_its_gaps(tmp_path):
    coarse = np.where(ramp() % 7 == 0, nan, ramp())
    grid = write_grid(tmp_path / "grid.tif", north_up(10, 50, 0.125), (24, 32))
    values = read_all(open_layers(write(tmp_path / "a.tif", coarse), grid=grid))[0]
    assert_array_equal(np.isnan(values), np.isnan(np.kron(coarse, np.ones((4, 4)))))


@pytest.mark.parametrize("size", [0.25, 0.4, 1.3])
def test_a_cap_on_memory_changes_no_value(tmp_path, monkeypatch, size):
    path = write(tmp_path / "a.tif", ramp(60, 60), north_up(10, 50, 0.125))
    layers = open_layers(
        path, grid=write_grid(tmp_path / "g.tif", north_up(10, 50, size), (20, 20))
    )
    whole = read_all(layers)
    monkeypatch.setattr(alignment, "_MAX_SOURCE_CELLS", 64)
    assert_array_equal(read_all(layers), whole)


def test_the_grid_has_the_commonest_cells_and_the_joint_extent(tmp_path):
    paths = [
        write(tmp_path / "a.tif", ramp(3, 4), north_up(10, 50, 1)),
        write(tmp_path / "b.tif", ramp()),
        write(tmp_path / "c.tif", ramp(), north_up(11 + 1e-9, 50.5, 0.5 + 1e-12)),
    ]
    layers = open_layers(paths)
    assert layers.grid == open_layers(paths[::-1]).grid
    assert layers.grid.shape == (7, 10)
    assert_allclose(layers.grid.bounds, (10, 47, 15, 50.5))
    _, b, c = read_all(layers)
    assert_array_equal(b, np.pad(ramp(), [(1, 0), (0, 2)], constant_values=nan))
    assert_array_equal(c, np.pad(ramp(), [(0, 1), (2, 0)], constant_values=nan))
    assert open_layers(paths[:2]).grid.shape == (3, 4)  # in a tie, the coarser


def test_a_small_layer_among_regional_ones_is_a_gap(tmp_path):
    for name, values in {"a": ramp(), "b": ramp(), "survey": ramp(2, 2)}.items():
        write(tmp_path / f"{name}.tif", values)
    assert np.isfinite(read_all(open_layers(tmp_path))).sum(axis=(1, 2)).tolist() == [48, 48, 4]


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32633"])
def test_global_layers_never_make_the_globe_the_study_area(tmp_path, crs):
    write_coordinates(tmp_path, north_up(-180, 90, 2), (90, 180))
    transform = north_up(10, 50, 2) if crs == "EPSG:4326" else north_up(4e5, 5e6, 1e5)
    regional = write(tmp_path / "soil.tif", ramp(), transform, crs)
    with pytest.raises(InputError, match=r"times the extent of soil.*--area.*--grid"):
        open_layers(tmp_path)
    assert open_layers(tmp_path, area="all").grid.shape == (90, 180)
    assert open_layers(tmp_path, area="soil").grid.width <= 8
    assert open_layers(tmp_path, grid=regional).grid.shape == (6, 8)
    pair = open_layers(regional, tmp_path / "x.tif", area="soil")
    assert (pair.grid.transform, pair.grid.shape) == (transform, (6, 8))
    assert np.isfinite(read_all(pair)).all()


def test_the_globe_is_not_laid_out_in_a_regional_projection(tmp_path):
    write(tmp_path / "rain.tif", ramp(18, 36), north_up(-180, 90, 10))
    write(tmp_path / "soil.tif", ramp(), north_up(4e5, 5e6, 1e5), "EPSG:32633")
    with pytest.raises(InputError, match="rain is global"):
        open_layers(tmp_path, area="all")


def test_untagged_globes_become_one_with_a_crs(tmp_path):
    write(tmp_path / "a.tif", ramp(18, 36), north_up(0, 90, 10), None)
    write(tmp_path / "b.tif", np.roll(ramp(18, 36), 18, axis=1), north_up(-180, 90, 10), None)
    assert_array_equal(read_all(open_layers(tmp_path).with_crs(4326)), [ramp(18, 36)] * 2)


def test_a_grid_elsewhere_is_refused(tmp_path):
    grid = write_grid(tmp_path / "grid.tif", north_up(4e5, 1e6, 1e3), (5, 5), "EPSG:32720")
    with pytest.raises(InputError, match=r"grid\.tif does not overlap"):
        open_layers(write(tmp_path / "a.tif", ramp()), grid=grid)


def test_layers_that_lie_far_apart_are_refused(tmp_path):
    write(tmp_path / "a.tif", ramp())
    write(tmp_path / "b.tif", ramp(), north_up(-70, 0, 0.5))
    with pytest.raises(InputError, match="far apart"):
        open_layers(tmp_path)


@pytest.mark.parametrize("size", [2, 1, 0.5, 0.8])
@pytest.mark.parametrize(("source_left", "grid_left"), [(0, -20), (-180, 160), (-0.5, -20.5)])
def test_a_global_layer_has_no_seam(tmp_path, size, source_left, grid_left):
    transform = north_up(source_left, 10, 1)
    lon, _ = centres(transform, (20, 360))
    path = write(tmp_path / "wave.tif", np.sin(np.radians(lon)), transform)
    target = north_up(grid_left, 4, size), (4, int(40 / size))
    values = read_all(open_layers(path, grid=write_grid(tmp_path / "grid.tif", *target)))
    assert_allclose(values[0], np.sin(np.radians(centres(*target)[0])), atol=2e-4)


def test_a_region_across_the_antimeridian(tmp_path):
    write(tmp_path / "a.tif", ramp(), north_up(178, -16, 0.5))
    write(tmp_path / "b.tif", ramp(), north_up(-182, -16, 0.5))
    left, top = moved(178, -16, 4326, 3832)
    write_coordinates(tmp_path, north_up(left, top, 55_660), (6, 8), "EPSG:3832")
    layers = open_layers(tmp_path / "a.tif", tmp_path / "b.tif", tmp_path / "x.tif")
    assert layers.grid.shape == (6, 8)
    a, b, x = read_all(layers)
    assert_array_equal([a, b], [ramp(), ramp()])
    expected, _ = moved(*centres(layers.grid.transform, (6, 8)), 4326, 3832)
    assert_allclose(x, expected, atol=100)


def test_a_polar_grid_reads_a_global_layer(tmp_path):
    paths = write_coordinates(tmp_path, north_up(0, -60, 0.25), (120, 1440))
    target = north_up(-1e6, 1e6, 2e4), (100, 100)
    layers = open_layers(paths, grid=write_grid(tmp_path / "grid.tif", *target, "EPSG:3031"))
    values = read_all(layers)
    assert_allclose(values[1], moved(*centres(*target), 3031, 4326)[1], atol=0.01)
    assert_array_equal(read_in_windows(layers, tile(100, 100, 33, 47)), values)


def test_the_corners_of_a_world_map_stay_empty(tmp_path):
    path = write(tmp_path / "a.tif", ramp(18, 36), north_up(-180, 90, 10))
    grid = write_grid(tmp_path / "grid.tif", north_up(-20e6, 10e6, 5e5), (40, 80), "ESRI:54008")
    known = np.isfinite(read_all(open_layers(path, grid=grid))[0])
    assert known.mean() == pytest.approx(2 / np.pi, abs=0.01)


def test_untagged_layers_alone_wait_for_a_crs(tmp_path):
    path = write(tmp_path / "a.tif", ramp(), crs=None)
    layers = open_layers(path)
    assert layers.grid.crs is None
    tagged = layers.with_crs("EPSG:4326")
    assert tagged.grid == open_layers(path, layer_crs=4326).grid
    assert (tagged.grid.crs, tagged.grid.transform) == ("EPSG:4326", DEGREES)
    assert tagged.with_crs(3857).grid == tagged.grid
    assert_array_equal(read_all(tagged)[0], ramp())


def test_an_untagged_layer_beside_tagged_ones(tmp_path):
    utm = north_up(4e5, 5.5e6, 5e4)
    tagged = write(tmp_path / "tagged.tif", ramp(), utm, "EPSG:32632")
    twin = open_layers(tagged, write(tmp_path / "twin.tif", ramp(), utm, None))
    assert "twin has no CRS; it is taken as EPSG:32632" in twin.notes[0]
    degrees = open_layers(tagged, write(tmp_path / "degrees.tif", ramp(), crs=None))
    assert "degrees has no CRS; it is taken as EPSG:4326" in degrees.notes[0]
    unclear = write(tmp_path / "unclear.tif", ramp(), north_up(4e5, 5.5e6, 4e4), None)
    with pytest.raises(InputError, match=r"unclear\.tif has no CRS.*--layer-crs"):
        open_layers(tagged, unclear)
    assert open_layers(tagged, unclear, layer_crs="EPSG:32632").grid == twin.grid
