import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from rasterio.transform import Affine
from scipy.stats import kstest
from small_rasters import centres, write

import sdm_maxent as sdm
from sdm_maxent.sampling.background import take_census

NONE = np.empty(0, int)


@pytest.fixture(scope="module")
def frog(demo):
    records = sdm.read_occurrences(demo / "records.csv").query("species == 'Cloud frog'")
    layers = sdm.open_layers(demo / "layers")
    return records, layers, sdm.fit(records, layers)


def as_dataset(folder):
    paths = sorted(folder.glob("*.tif"))
    return xr.Dataset({p.stem: rioxarray.open_rasterio(p, masked=True)[0].load() for p in paths})


def test_a_maps_value_is_the_table_prediction_for_its_cell(frog, demo, tmp_path):
    records, layers, _ = frog
    model = sdm.fit(records, layers, neighbours=False, background=2000)  # as a table has none
    array, dataset = sdm.predict_map(model, layers), as_dataset(demo / "layers")
    table = pd.DataFrame({name: dataset[name].values.ravel() for name in dataset})
    expected = np.where(table.notna().any(axis=1), model.predict(table), np.nan).astype("float32")
    np.testing.assert_array_equal(array.values.ravel(), expected)
    assert array.rio.crs == "EPSG:4326"
    assert array.x.values == pytest.approx(dataset.x.values)
    with rasterio.open(sdm.write_map(model, layers, tmp_path / "map.tif")) as raster:
        np.testing.assert_array_equal(raster.read(1), array.values)
        assert raster.transform.almost_equals(array.rio.transform())
    with pytest.raises(sdm.InputError, match="overwrite=True"):
        sdm.write_map(model, layers, tmp_path / "map.tif")


def test_the_same_data_in_other_forms_gives_the_same_map(frog, demo, tmp_path):
    records, layers, model = frog
    expected, dataset = sdm.predict_map(model, layers).values, as_dataset(demo / "layers")
    t = dataset.rio.transform()
    for name, layer in dataset.items():
        tagless = np.nan_to_num(layer.values, nan=-9999)
        write(tmp_path / "asc" / f"{name}.asc", tagless, t, None, driver="AAIGrid")
        south_up = Affine(t.a, 0, t.c + 360, 0, -t.e, t.f + 300 * t.e)
        write(tmp_path / "flipped" / f"{name}.tif", layer.values[::-1], south_up)
    records.to_crs(32726)[["species", "geometry"]][::-1].to_file(tmp_path / "utm.gpkg")
    forms = [
        (records, dataset),
        (tmp_path / "utm.gpkg", tmp_path / "asc"),
        (records, tmp_path / "flipped"),
    ]
    for points, rasters in forms:
        found = sdm.predict_map(sdm.fit(points, rasters, categorical="landcover"), rasters)
        np.testing.assert_allclose(found.values, expected, atol=1e-4)


def test_solving_the_built_problem_gives_the_single_model(frog):
    records, layers, _ = frog
    problem = sdm.build_problem(records, layers, background=2000)
    assert problem.F.shape == problem.O.shape == (len(problem.q), len(problem.feature_names))
    assert not problem.O.all()
    solution = sdm.solve(problem.F, problem.O, problem.m, problem.beta, problem.q)
    model = sdm.fit(records, layers, background=2000, missing="aware-single")
    assert np.abs(solution.p - model.scale_.p).sum() < 1e-4
    assert solution.gain == pytest.approx(model.gain_, abs=1e-6)


def test_the_background_is_uniform_without_replacement_and_follows_the_seed(frog):
    layers = frog[1]
    everything = take_census(layers, 10**6, 0, NONE).background
    drawn = take_census(layers, 5000, 0, NONE).background
    assert len(set(drawn)) == 5000
    assert np.isin(drawn, everything).all()
    assert kstest(everything.searchsorted(drawn) / len(everything), "uniform").pvalue > 0.01
    # One draw is a lattice, so it is over the seeds that every cell has the same chance.
    chance = 5000 / len(everything)
    others = [take_census(layers, 5000, seed, NONE).background for seed in range(1, 41)]
    times = np.bincount(everything.searchsorted(np.concatenate(others)), minlength=len(everything))
    assert times.var() < 2 * len(others) * chance * (1 - chance)
    for step in (1, layers.grid.width):
        assert np.isin(drawn + step, drawn).mean() <= chance


@pytest.fixture
def latitudes(tmp_path):
    """A layer that is the latitude, and points spread evenly over the ground beneath it."""
    transform = Affine(0.5, 0, 0, 0, -0.5, 85)
    path = write(tmp_path / "north.tif", centres(transform, (170, 700))[1], transform)

    def points(count, density=lambda latitude: 1):
        rng = np.random.default_rng(0)
        north = np.degrees(np.arcsin(rng.uniform(0, np.sin(np.radians(85)), count)))
        north = north[rng.random(count) < density(north)]
        return pd.DataFrame({"lon": rng.uniform(0, 170, len(north)), "lat": north})

    return path, points, transform


def slope(model):
    """How much the log density rises from the equator to 85 degrees."""
    return np.diff(np.log(model.predict(pd.DataFrame({"north": [0, 85]}), "raw")))[0]


def test_cells_count_by_their_true_area(latitudes):
    path, points, _ = latitudes
    assert slope(sdm.fit(points(3000), path, features="l")) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("remedy", ["bias", "target_group", "background_points"])
def test_each_remedy_undoes_sampling_bias(latitudes, tmp_path, remedy):
    path, points, transform = latitudes

    def effort(latitude):
        return np.exp((latitude - 85) / 40)

    records, visits = points(6000, effort)[:500], points(20000, effort)[-4000:]
    coarse = transform * Affine.scale(2)
    raster = write(tmp_path / "effort.tif", effort(centres(coarse, (85, 350))[1]), coarse)
    assert slope(sdm.fit(records, path, features="l")) > 1.6
    model = sdm.fit(records, path, features="l", **{remedy: raster if remedy == "bias" else visits})
    assert slope(model) == pytest.approx(0, abs=0.4)


def test_a_buffer_narrows_the_study_area_without_leaving_it(frog, demo):
    records, layers, _ = frog
    north = gpd.read_file(demo / "regions.geojson").query("name == 'North'")
    problem = sdm.build_problem(records, layers, area=north, buffer=5, background=10**6)
    cells = take_census(layers, 10**6, 0, NONE).background
    points = gpd.GeoSeries.from_xy(*layers.grid.centres(cells), crs=4326)
    inside = records[records.within(north.union_all())].to_crs(32726).buffer(5000).union_all()
    expected = (points.within(north.union_all()) & points.to_crs(32726).within(inside)).sum()
    assert len(problem.q) == pytest.approx(expected, rel=0.02)


def test_snapping_is_suggested_and_rescues_a_record(frog, caplog):
    records, layers, _ = frog
    land = np.flatnonzero(~np.isnan(sdm.predict_map(frog[2], layers).values))
    x, y = layers.grid.centres(land[:1] - layers.grid.width)  # just north of the northern tip
    table = pd.DataFrame({"lon": [*records.geometry.x, *x], "lat": [*records.geometry.y, *y]})
    assert sdm.fit(table, layers).records_["fate"].iloc[-1] == "outside the study area"
    assert "--snap" in caplog.text
    model = sdm.fit(table, layers, snap=1000)
    assert model.sample_.presence.sum() == (model.records_["fate"] == "used").sum() == len(table)


def test_spatial_fills_near_gaps_from_neighbours_and_far_ones_with_the_mean(tmp_path):
    transform = Affine(0.1, 0, 0, 0, -0.1, 5)
    x, y = centres(transform, (50, 50))
    hidden = (abs(x - 4) < 0.1) | (x < 1)
    write(tmp_path / "east.tif", np.where(hidden, np.nan, x), transform)
    write(tmp_path / "north.tif", y, transform)
    rng = np.random.default_rng(0)
    records = pd.DataFrame({"lon": rng.uniform(3, 5, 60), "lat": rng.uniform(0, 5, 60)})
    model = sdm.fit(records, tmp_path, missing="spatial", features="l", fill_radius=3)
    row = sdm.predict_map(model, tmp_path).values[25]
    assert row[38] < row[39] <= row[40] < row[41]
    mean = pd.DataFrame({"east": [np.nanmean(model.sample_.background[0])], "north": y[25, 0]})
    assert row[:6] == pytest.approx(model.predict(mean)[0])
    assert row[9] == pytest.approx(row[10], rel=0.01)


def test_settings_are_checked_by_name(frog):
    with pytest.raises(sdm.InputError, match="Did you mean 'regularization'"):
        sdm.fit(*frog[:2], regularisation=2)
