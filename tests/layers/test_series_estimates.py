"""Clouds that are estimated from a series' other steps, where the hidden values are known."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cubes import SHAPE, cube, field, liking, records_on
from rasterio.windows import Window

import sdm_maxent as sdm
from sdm_maxent.layers import reach
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile
from sdm_maxent.limits import SPAN
from sdm_maxent.sampling.gaps import Plots
from sdm_maxent.threads import using_threads

DAYS = pd.date_range("2018-01-01", periods=40)
# Rough ground, which no neighbour can tell, under smooth weather, which no other day can.
TRUE = cube([16 + 2 * field(1, 0.5) + field(200 + day, 8) for day in range(len(DAYS))], DAYS)
CLOUDS = np.array([field(100 + day, 3) > 0.5 for day in range(len(DAYS))])
LAKE = np.indices(SHAPE).sum(axis=0) < 6
CLOUDY, HIDDEN = TRUE.where(~CLOUDS & ~LAKE), CLOUDS & ~LAKE


def estimated(series, **options):
    return sdm.open_layers(series, **options).to_xarray(estimate=True)[series.name].values


@pytest.fixture(scope="module")
def model():
    return sdm.fit(records_on(liking(TRUE).where(~LAKE), 4), CLOUDY, background=300)


def test_other_steps_show_what_a_cloud_hides(model):
    found, layers = estimated(CLOUDY), sdm.open_layers(CLOUDY)
    np.testing.assert_array_equal(found[~HIDDEN], CLOUDY.values[~HIDDEN])
    assert np.abs(found - TRUE.values)[HIDDEN].mean() < 0.25

    alone = replace(model.about_.neighbours, in_time={}, reach={"heat": 32})
    tile = Tile(layers.at(20), Window(0, 0, *SHAPE[::-1]))
    image = tile.image(tile.with_estimates(alone, ("heat",)), np.nan, "float32")[0]
    assert np.abs(image - TRUE.values[20])[HIDDEN[20]].mean() > 1


def test_a_step_without_a_clear_cell_is_taken_from_the_steps_around_it():
    found = estimated(CLOUDY.where(CLOUDY["time"] != DAYS[9]))[9]
    assert np.corrcoef(found[~LAKE], TRUE.values[9][~LAKE])[0, 1] > 0.8
    assert np.isnan(found[LAKE]).all()


def test_a_cell_that_no_step_shows_has_only_the_reach_of_its_own_step():
    rough = cube([field(1, 0) + field(200 + day, 8) / 9 for day in range(len(DAYS))], DAYS)
    never = field(7) > 1
    layers = sdm.open_layers([rough.where(~CLOUDS & ~never), cube(field(9), name="depth")])
    found = layers.to_xarray(estimate=True)["heat"].values
    assert np.isnan(found[:, never]).all() and np.isnan(found[:, ~never]).mean() < 0.01


def test_noise_in_space_and_time_stays_missing():
    noise = cube(np.random.default_rng(0).normal(size=TRUE.shape), DAYS).where(~CLOUDS)
    assert np.isnan(estimated(noise)[CLOUDS]).all()


def test_classes_are_taken_from_the_nearest_step():
    cover = np.digitize(field(1, 0.5), [-0.5, 0.5]) * 10.0
    series = cube([cover] * len(DAYS), DAYS, "cover")
    found = estimated(series.where(~CLOUDS), categorical="cover")
    np.testing.assert_array_equal(found, series.values)


def test_no_bit_depends_on_windows_or_threads(monkeypatch):
    whole = estimated(CLOUDY)
    monkeypatch.setattr(Layers, "_window_shape", lambda self, cells: (13, 17))
    with using_threads(3):
        np.testing.assert_array_equal(estimated(CLOUDY), whole)


def test_the_map_the_table_and_the_saved_model_agree(model, tmp_path):
    model.save(tmp_path / "model.sdm")
    mapped = sdm.predict_map(sdm.load_model(tmp_path / "model.sdm"), CLOUDY)
    used = model.records_.query("fate == 'used'")
    places = {"x": used.geometry.x, "y": used.geometry.y, "time": pd.to_datetime(used["date"])}
    places = {axis: xr.DataArray(each.to_numpy()) for axis, each in places.items()}
    assert CLOUDY.sel(places, method="nearest").isnull().sum() > 20
    np.testing.assert_array_equal(
        mapped.sel(places, method="nearest"), used["suitability"].astype("float32")
    )


def test_a_run_of_steps_is_read_once_and_no_more_is_held(model, monkeypatch):
    reads, read = Counter(), Layers.read_step

    def counted(self, name, index, *where):
        reads[index] += 1
        return read(self, name, index, *where)

    monkeypatch.setattr(Layers, "read_step", counted)
    layers, window = sdm.open_layers(CLOUDY), Window(0, 0, *SHAPE[::-1])
    for step in range(len(DAYS)):
        Tile(layers.at(step), window).values_for(model)
        assert len(reads) <= step + SPAN
    assert set(reads.values()) == {1}


def test_no_hidden_value_reaches_an_estimate_in_the_test_of_reach(monkeypatch):
    try_, tried = reach._try, []

    def also_spoiled(alone, name, images, steps, hidden):
        values = steps.values.copy()
        values[np.ix_(hidden.ravel(), np.isinf(steps.lags))] += 1000
        spoiled = images | {name: images[name] + np.float32(1000) * hidden}
        other = try_(alone, name, spoiled, replace(steps, values=values), hidden)
        tried.append((try_(alone, name, images, steps, hidden), other))
        return tried[-1][0]

    monkeypatch.setattr(reach, "_try", also_spoiled)
    estimated(CLOUDY)
    assert len(tried) > 10
    for plain, spoiled in tried:
        assert (spoiled.values > plain.values + 999).all()
        np.testing.assert_array_equal(plain.guided, spoiled.guided)
        np.testing.assert_array_equal(plain.own, spoiled.own)


def test_nor_in_the_recovery_test_of_compare():
    layers, rng = sdm.open_layers([CLOUDY, cube(field(9), name="depth")]), np.random.default_rng(0)
    cells = np.flatnonzero(~CLOUDS[5] & ~LAKE), np.flatnonzero(CLOUDS[5])
    plots = Plots.around(layers.at(5), *cells, rng)
    gaps = plots.moved_gaps(rng)
    plain = plots.cut(gaps, 5)
    spoiled = replace(plots, values=plots.values + np.float32(1000) * gaps).cut(gaps, 5)
    assert np.isnan(plain.measured).any()
    np.testing.assert_array_equal(plain, spoiled)
