"""Estimates from neighbours, on worlds whose hidden values are known."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from rasterio.windows import Window
from scipy import ndimage

import sdm_maxent as sdm
from sdm_maxent.layers import tiles
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.estimates import fill_image
from sdm_maxent.layers.grid import tile
from sdm_maxent.layers.neighbours import Ring
from sdm_maxent.layers.reach import measure_reach
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile
from sdm_maxent.maps.writing import CoverageMap, write_maps
from sdm_maxent.sampling.background import filled_values_at, take_census
from sdm_maxent.threads import using_threads

SHAPE = 90, 110
ROWS, COLS = np.indices(SHAPE)
QUICK = {"features": "lq", "background": 2000, "averaging": False, "area": "all"}


def field(seed, smoothing, shape=SHAPE):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), smoothing)
    return noise / noise.std()


def world():
    """Heat follows the rough height, at a rate that changes from west to east."""
    height = field(0, 1)
    heat = field(1, 12) - height * (0.5 + COLS / 110)
    cover = np.digitize(field(2, 4) + 0.3 * height, [-0.5, 0.5])
    return {"cover": cover, "heat": heat, "height": height, "noise": field(3, 0)}


CLOUDS = field(4, 2.5) > 0.5


def dataset(layers, gaps=None):
    """`gaps` has a mask for some of the layers."""
    layers = {n: np.where((gaps or {}).get(n, False), np.nan, v) for n, v in layers.items()}
    height, width = next(iter(layers.values())).shape
    named = {name: (("y", "x"), values.astype("float32")) for name, values in layers.items()}
    centres = {"y": -0.05 - np.arange(height) / 10, "x": -29.95 + np.arange(width) / 10}
    return xr.Dataset(named, centres)


def opened(data):
    classes = ["cover"] * ("cover" in data)
    return sdm.open_layers(data, categorical=classes, layer_crs=4326, area="all")


def reach_of(layers):
    census = take_census(layers, 2000, 0, np.empty(0, int))
    places = np.divmod(census.background, layers.grid.width)
    names, values = layers.names, census.background_values
    return measure_reach(layers.read, names, layers.categorical, places, values)


def estimates(layers, neighbours, windows=None):
    found = np.empty((len(layers.names), *layers.grid.shape), "float32")
    for window in windows or layers.windows():
        part = Tile(layers, window)
        values = part.with_estimates(neighbours, layers.names)
        found[:, *window.toslices()] = part.image(values, np.nan, "float32")
    return dict(zip(layers.names, found, strict=True))


def records(data, score):
    weights = np.exp(score).ravel()
    cells = np.random.default_rng(0).choice(weights.size, 150, False, weights / weights.sum())
    rows, cols = np.divmod(cells, score.shape[1])
    return pd.DataFrame({"species": "a", "lon": data.x.values[cols], "lat": data.y.values[rows]})


@pytest.fixture(scope="module")
def cloudy():
    gaps = {"cover": CLOUDS, "heat": CLOUDS, "noise": CLOUDS}
    gaps["height"] = (field(5, 0) > 1.7) & ~CLOUDS
    sea = ROWS + COLS < 25
    data = dataset(world(), {name: gap | sea for name, gap in gaps.items()})
    layers = opened(data)
    return data, layers, reach_of(layers)


@pytest.mark.parametrize("share_known", [0.002, 0.05, 0.7])
def test_the_ring_is_the_nearest_cell_on_each_axis_and_in_each_quadrant(share_known):
    rng = np.random.default_rng(0)
    known = np.pad(rng.random((70, 80)) < share_known, 64)
    gaps = np.flatnonzero(~known & np.pad(np.ones((70, 80), bool), 64))
    cells = np.append(rng.choice(gaps, 60), gaps[:170])  # apart, and side by side
    ring = Ring.around(cells, known, 63)
    sectors = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)]
    for at, cell in enumerate(cells):
        steps = np.argwhere(known) - divmod(cell, known.shape[1])
        for row, sector in enumerate(sectors):
            within = np.abs(steps).max(axis=1) <= (63 if all(sector) else 62)
            distances = np.abs(steps[within & (np.sign(steps) == sector).all(axis=1)]).sum(axis=1)
            found = abs(int(ring.down[row, at])) + abs(int(ring.across[row, at]))
            assert found == min(distances, default=0)
    assert known.ravel()[ring.places[:, ring.depth < 256]].all()


def test_a_layer_follows_its_guide_into_a_gap_and_noise_gets_no_reach(cloudy):
    data, layers, neighbours = cloudy
    true, found = world(), estimates(layers, neighbours)
    inside = ROWS + COLS >= 25
    assert neighbours.reach["noise"] == 0 and neighbours.tested_error["noise"] > 1
    assert neighbours.reach["heat"] >= 8 and neighbours.tested_error["heat"] < 0.7
    for name, values in found.items():
        measured = ~np.isnan(data[name].values)
        np.testing.assert_array_equal(values[measured], data[name].values[measured])
        assert np.isnan(values[~inside]).all()
    assert np.isnan(found["noise"][CLOUDS]).all()

    unguided = estimates(layers, replace(neighbours, guides={}, trust={}))
    error, plain = (np.abs(e["heat"] - true["heat"])[CLOUDS & inside] for e in (found, unguided))
    assert error.mean() < 0.4 * plain.mean()
    classes = CLOUDS & ~np.isnan(found["cover"])
    assert classes.sum() > 1000 and (found["cover"] == true["cover"])[classes].mean() > 0.75
    assert set(found["cover"][classes]) == {0, 1, 2}


def test_an_estimate_goes_just_as_deep_as_the_reach(cloudy):
    hole = COLS >= 50
    layers = opened(dataset(world(), {"heat": hole}))
    neighbours = replace(cloudy[2], reach=cloudy[2].reach | {"heat": 6})
    np.testing.assert_array_equal(np.isnan(estimates(layers, neighbours)["heat"]), COLS >= 56)


def test_no_bit_depends_on_windows_or_on_the_cells_asked_for(cloudy):
    _, layers, neighbours = cloudy
    whole = np.array([*estimates(layers, neighbours).values()])
    for cells in (700, 3001):
        in_parts = estimates(layers, neighbours, layers.windows(cells))
        np.testing.assert_array_equal([*in_parts.values()], whole)
    some = np.flatnonzero(CLOUDS & (ROWS > 25))[::97]
    for cells in (some, some[:1], some[5:6]):
        found = filled_values_at(layers, cells, layers.values_at(cells), neighbours)
        np.testing.assert_array_equal(found, whole.reshape(4, -1)[:, cells])


@pytest.mark.parametrize("kept_bytes", [0, 50_000, 2**30])
@pytest.mark.parametrize("lane", [48, 96, 2048])
def test_threads_that_share_margins_give_the_same_bits(cloudy, monkeypatch, kept_bytes, lane):
    _, layers, neighbours = cloudy
    whole = np.array([*estimates(layers, neighbours).values()]).reshape(4, -1)
    monkeypatch.setattr(tiles, "WINDOW_BYTES", kept_bytes)
    monkeypatch.setattr(tiles, "PART_BYTES", kept_bytes)
    monkeypatch.setattr(tiles, "BLOCK_SIDE", 32)
    monkeypatch.setattr(tiles, "LANE_WIDTH", lane)
    cells = np.flatnonzero(ROWS + COLS >= 25)
    measured, reads, read = layers.values_at(cells), Counter(), Band.read

    def counted(band, window, out):
        reads[band.name, window] += 1
        return read(band, window, out)

    monkeypatch.setattr(Band, "read", counted)
    monkeypatch.setattr(Layers, "windows", lambda self: tile(*SHAPE, 32, 48))
    with using_threads(3):
        found = filled_values_at(layers, cells, measured, neighbours)
    np.testing.assert_array_equal(found, whole[:, cells])
    assert (max(reads.values()) == 1) == (kept_bytes == 2**30)


def test_a_layer_that_no_estimate_needs_is_not_read(cloudy, monkeypatch):
    _, layers, neighbours = cloudy
    cells = np.flatnonzero(CLOUDS & (ROWS > 25))
    measured, names, read = layers.values_at(cells), set(), Band.read
    monkeypatch.setattr(Band, "read", lambda band, *to: names.add(band.name) or read(band, *to))
    reach = dict.fromkeys(layers.names, 0) | {"heat": 32}
    unguided = replace(neighbours, reach=reach, guides={}, trust={})
    assert not np.isnan(filled_values_at(layers, cells, measured, unguided)[1]).any()
    assert names == {"heat"}


@pytest.mark.parametrize("radius", [3, 70])
def test_the_spatial_fill_of_a_cell_is_that_of_the_whole_raster(cloudy, radius):
    _, layers, _ = cloudy
    whole = layers.read(Window(0, 0, *SHAPE[::-1]), radius + 1)
    for name, image in zip(layers.names, whole, strict=True):
        fill_image(image, radius, name in layers.categorical)
    whole = whole[:, radius + 1 : -radius - 1, radius + 1 : -radius - 1].reshape(4, -1)
    gaps = np.flatnonzero(CLOUDS & (ROWS > 25))
    for cells in (gaps, gaps[::97], gaps[[0, -1]]):
        found = filled_values_at(layers, cells, layers.values_at(cells), radius)
        np.testing.assert_array_equal(found, whole[:, cells])


def test_a_crop_changes_nothing_far_from_its_edge(cloudy):
    data, layers, neighbours = cloudy
    cropped = estimates(opened(data.isel(x=slice(7, None))), neighbours)
    for name, values in estimates(layers, neighbours).items():
        np.testing.assert_array_equal(cropped[name][:, 64:], values[:, 71:])


def test_a_warmer_future_is_not_clipped_to_the_present(cloudy):
    data, layers, neighbours = cloudy
    warmer = estimates(opened(data.assign(heat=data["heat"] + 100)), neighbours)["heat"]
    assert np.nanmedian(np.abs(warmer - 100 - estimates(layers, neighbours)["heat"])[CLOUDS]) < 0.05


def test_the_map_the_table_and_the_saved_model_agree(cloudy, tmp_path):
    data, layers, _ = cloudy
    model = sdm.fit(records(data, world()["heat"]), layers, **QUICK)
    model.save(tmp_path / "model.sdm")
    loaded = sdm.load_model(tmp_path / "model.sdm")
    assert loaded.about_.neighbours == model.about_.neighbours is not None
    mapped = sdm.predict_map(loaded, layers, area="all")
    used = model.records_.query("fate == 'used'")
    places = {"x": xr.DataArray(used.geometry.x), "y": xr.DataArray(used.geometry.y)}
    at_records = mapped.sel(places, method="nearest")
    np.testing.assert_array_equal(at_records, used["suitability"].astype("float32"))

    write_maps(layers, [CoverageMap.of(tmp_path / "coverage.tif", loaded)])
    with rasterio.open(tmp_path / "coverage.tif") as raster:
        measured, estimated = raster.read()
    found = estimates(layers, loaded.about_.neighbours)
    np.testing.assert_array_equal(measured, data.notnull().to_array().sum("variable"))
    np.testing.assert_array_equal(measured + estimated, sum(v == v for v in found.values()))


def maps(table, data):
    """With and without neighbours."""
    layers = opened(data)
    models = (sdm.fit(table, layers, neighbours=each, **QUICK) for each in (True, False))
    return [sdm.predict_map(model, layers, area="all").values for model in models]


def test_without_gaps_nothing_changes_and_no_margin_is_read(monkeypatch):
    data, read = dataset(world()), Layers.read

    def without_margin(self, window, halo=0):
        assert not halo
        return read(self, window)

    monkeypatch.setattr(Layers, "read", without_margin)
    monkeypatch.delattr(tiles.Margins, "around")
    np.testing.assert_array_equal(*maps(records(data, world()["heat"]), data))


@pytest.mark.parametrize("seed", range(3))
def test_white_noise_is_never_estimated(seed):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=(3, *SHAPE))
    layers = {
        "cover": rng.integers(4, size=SHAPE),
        "plain": normal[0],
        "twin": normal[0] + 0.3 * normal[1],
        "skewed": np.exp(normal[2]),
        "sparse": (rng.random(SHAPE) < 0.05) * rng.random(SHAPE),
    }
    gaps = dict.fromkeys(["cover", "twin", "skewed", "sparse"], CLOUDS)
    assert set(reach_of(opened(dataset(layers, gaps))).reach.values()) == {0}


@pytest.mark.parametrize(("gap", "share"), [(CLOUDS, 0.4), (COLS >= 55, 1.0)])
def test_neighbours_bring_the_map_closer_to_the_complete_one(gap, share):
    true = world()
    table = records(dataset(true), true["heat"] + true["height"])
    right, _ = maps(table, dataset(true))
    found, alone = maps(table, dataset(true, {"heat": gap, "cover": gap}))
    assert np.abs(found - right)[gap].mean() < share * np.abs(alone - right)[gap].mean()


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (3, 3), (2, 300)])
def test_a_sliver_of_a_grid_is_tested_without_fault(shape):
    ramp = np.arange(np.prod(shape), dtype=float).reshape(shape)
    values = np.array([np.where(ramp % 4 == 1, np.nan, ramp), np.sin(ramp)])

    def read(window: Window):
        return values[:, *window.toslices()]

    places = np.indices(shape).reshape(2, -1)
    neighbours = measure_reach(read, ("a", "b"), (), places, values.reshape(2, -1))
    assert (neighbours.reach["a"] > 0) == (ramp.size > 40)  # or too few can be hidden
