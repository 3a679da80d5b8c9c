"""Fits and projections on layers that change in time, against known truth."""

import json
from dataclasses import replace
from itertools import pairwise

import cvxpy as cp
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from cubes import (
    MONTHS,
    SHAPE,
    X,
    Y,
    cube,
    field,
    liking,
    numbered,
    records_on,
    seasons,
    write_steps,
)
from sklearn.metrics import roc_auc_score

import sdm_maxent as sdm
from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.solver import minimise
from sdm_maxent.evaluation import cross_validate, make_folds
from sdm_maxent.layers.stack import Layers

SUMMER = [3, 3, 5, 10, 40, 90, 120, 90, 30, 10, 3, 3]


def band(path, number=1):
    with rasterio.open(path) as raster:
        return raster.read(number)


def divergence(truth, raw):
    p, q = (each / each.sum(["y", "x"]) for each in (truth, raw))
    return float((p * np.log(p / q.values)).sum(["y", "x"]).mean())


def clouds(share=0.3):
    images = np.array([field(100 + step, 2) for step in range(12)])
    return images > np.quantile(images, 1 - share)


@pytest.fixture(scope="module")
def records():
    return records_on(liking(seasons()), SUMMER)


@pytest.fixture(scope="module")
def model(records):
    return sdm.fit(records, seasons())


def test_each_record_takes_its_own_date_and_has_a_fate():
    dates = ["2018-03-31", "2018-03-01", "2018-04-01", "2018-12", "2018", "2019-01-01", None]
    dates += ["2018-05-20/2018-06-10", "2017"]
    table = pd.DataFrame({"longitude": X[5], "latitude": Y[5], "date": dates})
    model = sdm.fit(table, numbered(MONTHS))
    assert list(model.records_["fate"]) == [
        *("used", "duplicate", "used", "used", "vague date", "outside series", "undated"),
        *("vague date", "outside series"),
    ]
    assert model.sample_.presences[0].round().tolist() == [2, 3, 11]


def test_a_window_is_the_mean_of_the_days_up_to_the_record():
    dates = ["2018-03-10", "2018-03-31", "2018-07-01", "2018-01-19"]
    table = pd.DataFrame({"longitude": X[5], "latitude": Y[5], "date": dates})
    model = sdm.fit(table, numbered(MONTHS), window=20)
    assert model.sample_.presences[0] == pytest.approx([1.5, 2, 5.05], abs=0.03)
    assert model.records_["fate"].iloc[3] == "outside series"
    july = sdm.predict_map(model, numbered(pd.date_range("2020-01-01", periods=22)))
    assert july.sizes["time"] == 3  # the model keeps its window


def test_a_climatology_serves_any_year():
    dates = ["1987-02-10", "2020-02-29", "2003-11", "2003"]
    table = pd.DataFrame({"longitude": X[:4], "latitude": Y[5], "date": dates})
    model = sdm.fit(table, numbered(np.arange(1, 13)).rename(time="month"))
    assert model.sample_.presences[0].round().tolist() == [1, 1, 10]
    assert model.records_["fate"].iloc[3] == "vague date"


def test_effort_that_varies_in_time_cancels(model, records):
    truth = liking(seasons())
    matched = divergence(truth, sdm.predict_map(model, seasons(), "raw"))
    static = sdm.predict_map(sdm.fit(records, seasons(), time="mean"), seasons(), "raw")
    assert static.dims == ("y", "x")
    assert matched < 0.03 and matched < divergence(truth, static.expand_dims(time=12)) / 5


def test_the_optimum_in_time_is_that_of_an_independent_solver():
    table = records_on(liking(seasons()), 5)
    problem = sdm.fit(table, seasons(), background=20).sample_.problem(Recipe("lq", averaging=True))
    prior, penalty, coefficients = problem.prior, problem.penalty, cp.Variable(len(problem.m))
    eta = (problem.F - problem.m) @ coefficients + prior.log_q
    logs = [cp.log_sum_exp(eta[a : a + n]) for a, n in zip(prior.starts, prior.sizes, strict=True)]
    at_records = problem.features.evaluate(problem.presences)[0].T @ coefficients
    ends = np.append(0, (prior.shares * at_records.size).round().cumsum()).astype(int)
    levels = cp.hstack([cp.mean(at_records[a:b]) for a, b in pairwise(ends)]) - cp.mean(at_records)
    between = 1 - prior.share_within_steps(problem.background)[0]
    objective = prior.shares @ cp.hstack(logs) + problem.beta @ cp.abs(coefficients)
    objective += penalty.strength[0] / 2 * cp.sum_squares(penalty.roots.T @ coefficients)
    objective += between * 30 / (2 * at_records.size) * prior.shares @ cp.square(levels)
    least = cp.Problem(cp.Minimize(objective)).solve(solver=cp.SCS, eps=1e-8)
    found = minimise(problem.design, problem.m, problem.beta, prior, penalty=penalty)
    assert found.gain == pytest.approx(-least, abs=1e-5)


def test_one_repeated_image_gives_the_static_map():
    image = seasons()[3]
    repeated = cube([image] * 12, MONTHS)
    table = records_on(liking(repeated), 12).drop_duplicates(["longitude", "latitude"])
    static = sdm.predict_map(sdm.fit(table, image), image)
    assert abs(sdm.predict_map(sdm.fit(table, repeated), repeated) - static).max() < 0.01


def test_no_record_and_no_cell_is_lost_under_a_cloud(records):
    cloudy = seasons().where(~clouds())
    cloudy[4] = np.nan  # a step without a clear cell
    model, clear = sdm.fit(records, cloudy), sdm.fit(records, seasons())
    assert list(model.records_["fate"]) == list(clear.records_["fate"])
    maps = sdm.predict_map(model, cloudy)
    assert (maps.notnull() == cloudy.notnull().any("time")).all()
    assert abs(maps - sdm.predict_map(clear, seasons())).values[clouds()].mean() < 0.06


def test_a_target_group_keeps_its_own_dates(records):
    group = records_on(xr.ones_like(seasons()), 60, seed=3, species="Other")
    sample = sdm.fit(records, [seasons(), numbered(MONTHS)], target_group=group).sample_
    visits = sample.visited & ~sample.presence
    months = sample.values[1].round().astype(int)
    assert (
        np.bincount(months[visits]).tolist()
        == group.drop_duplicates().groupby("date").size().tolist()
    )
    weights, held = (
        np.bincount(months, sample.area * ~sample.presence),
        np.bincount(months, sample.presence),
    )
    assert weights / weights.sum() == pytest.approx(held / held.sum())


@pytest.mark.parametrize("dated", [0.1, 1])
def test_no_step_is_left_without_background(records, dated):
    """The points are all of the spring, and may mostly have no date."""
    points = records_on(xr.ones_like(seasons()[:3]), 200, seed=3, species="Other")
    points["date"] = points["date"].where(np.random.default_rng(0).random(600) < dated)
    model = sdm.fit(records, seasons(), background_points=points)
    assert np.unique(model.sample_.steps, return_counts=True)[1].min() > 150
    assert divergence(liking(seasons()), sdm.predict_map(model, seasons(), "raw")) < 0.05


def test_a_survey_keeps_its_own_dates(model):
    """The same cells are visited in January and in July, and hold the species where it suits."""
    sites = records_on(xr.ones_like(seasons()[[0, 6]]), 300, seed=5)
    at = {"x": "longitude", "y": "latitude", "time": "date"}
    at = {axis: xr.DataArray(sites[name].to_numpy()) for axis, name in at.items()}
    at["time"] = at["time"].astype("M8[ns]")
    sites["Swift"] = (liking(seasons()).sel(at, method="nearest") > 0.5).values.astype(int)
    sites = sites.drop(columns="species")
    maps = sdm.predict_map(model, seasons())

    def scores(survey):
        return sdm.assess(model, seasons(), survey=survey).tables["survey"].iloc[0]

    def auc_on(image):
        found = image.sel({axis: at[axis] for axis in image.dims}, method="nearest").values
        return roc_auc_score(sites["Swift"], found)

    later = sites[:7].assign(date="2031-01-10")
    dated = scores(pd.concat([sites, later]))
    assert dated["unmapped_sites"] == 7 and dated["auc"] > 0.95
    assert dated["auc"] == pytest.approx(auc_on(maps), abs=1e-3)
    undated = scores(sites.drop(columns="date"))
    assert undated["auc"] == pytest.approx(auc_on(maps.mean("time")), abs=1e-3)


def test_folds_in_time_hold_out_whole_years_or_runs_of_steps(model, records):
    sample = model.sample_
    for years, runs in ((sample.years, 4), (sample.years + (sample.steps % 3 == 0), 2)):
        folds = make_folds(replace(sample, years=years), "time")
        times = sample.steps if runs == 4 else years
        assert len(folds) == runs and (np.diff(folds.fold[times.argsort()]) >= 0).all()
        assert (pd.Series(folds.fold).groupby(times).nunique() == 1).all()
    assert cross_validate(model, "time")["auc"][0] > 0.6
    with pytest.raises(sdm.InputError, match="need layers that change in time"):
        cross_validate(sdm.fit(records, seasons()[0]), "time")


def test_a_layer_that_only_changes_in_time_is_pointed_out(records):
    notes = sdm.assess(
        sdm.fit(records, layers := [seasons(), numbered(MONTHS)]), layers, map_only=True
    ).notes
    assert [note.split()[0] for note in notes if "hardly from place" in note] == ["step"]


def test_a_layer_that_only_changes_in_time_leaves_the_level_of_the_months_alone(records):
    """Day length goes with the latitude a little, and so with the heat, but has no effect."""
    hours = 4 * np.cos(np.arange(12) / 2)[:, None, None] + 0.3 * (field(1) + field(7) / 2)
    layers = [seasons(), cube(hours, MONTHS, "daylight")]
    with_it, without = (
        sdm.predict_map(sdm.fit(records[::4], each), each, "raw").sum(["y", "x"]).values
        for each in (layers, seasons())
    )
    assert np.abs(with_it / with_it.sum() - without / without.sum()).sum() / 2 < 0.1


def test_records_in_steps_that_the_model_rules_out_are_pointed_out(model):
    """People only ever look in the warmest places, so winter seems to suit nothing."""
    heat = cube([field(1) + 4 * np.cos(step / 2) for step in range(12)], MONTHS)
    biased = sdm.fit(records_on(np.exp(1.5 * heat), 200), heat, background=300)
    for each, is_told in ((biased, True), (model, False)):
        assert ("do not trust the areas" in str(each.about_.facts["notes"])) == is_told


def test_the_maps_of_a_fit(records, cli, tmp_path, monkeypatch):
    times = pd.date_range("2017-01-01", periods=36, freq="MS")
    series = seasons(times).where(~np.tile(clouds(0.1), (3, 1, 1)))
    series[:, :3] = np.nan
    two_years = pd.concat(
        [records, records.assign(date=records["date"].str.replace("2018", "2019"))]
    )
    two_years.to_csv(tmp_path / "r.csv", index=False)
    fit = "fit", tmp_path / "r.csv", write_steps(tmp_path / "layers", series)
    summary = json.loads(cli(*fit, "--out", tmp_path, "--json", "--folds=time").out)
    folder, threshold = tmp_path / "Swift", summary["threshold"]
    steps = sdm.predict_map(
        sdm.load_model(folder / "model.sdm"), tmp_path / "layers", period="2018/2019"
    )
    assert summary["time"]["steps"] == 24 and summary["validation"]["folds"] == 2
    np.testing.assert_allclose(band(folder / "suitability.tif"), steps.mean("time"), atol=1e-6)
    np.testing.assert_allclose(
        band(folder / "times/03.tif"), steps[[2, 14]].mean("time"), atol=1e-6
    )
    frequency = (steps >= threshold).mean("time").where(steps[0].notnull())
    np.testing.assert_allclose(band(folder / "frequency.tif"), frequency, atol=1e-6)
    measured = series[12:].notnull().mean("time").where(steps[0].notnull().values)
    np.testing.assert_allclose(band(folder / "measured.tif"), measured, atol=1e-6)

    table, fates = pd.read_csv(folder / "times.csv"), gpd.read_file(folder / "records.gpkg")
    used = fates[fates["fate"] == "used"]
    assert (
        table["records"].tolist() == used.groupby(used["date"].astype(str).str[5:7]).size().tolist()
    )
    cells = [(band(path) >= threshold).sum() for path in sorted(folder.glob("times/*.tif"))]
    assert table["suitable_km2"].tolist() == pytest.approx(np.multiply(cells, 114.7), rel=0.02)
    assert table["measured_share"].mean() == pytest.approx(float(measured.mean()), abs=0.005)

    monkeypatch.setattr(Layers, "_window_shape", lambda self, cells: (13, 17))
    assert cli(*fit, "--out", tmp_path / "tiled", "--map-only", "--threads=1").status == 0
    for name in ("suitability.tif", "frequency.tif", "times/07.tif"):
        np.testing.assert_array_equal(band(folder / name), band(tmp_path / "tiled/Swift" / name))


@pytest.mark.parametrize(("every", "count"), [("step", 12), ("year", 1), ("none", 0)])
def test_every_groups_the_maps(model, every, count):
    result = sdm.project(model, seasons(), every=every, map_only=True)
    assert len([name for name in result.maps if name.startswith("times/")]) == count
    if count:
        np.testing.assert_allclose(result.times.mean("time"), result.suitability, atol=1e-6)


def test_range_change_between_two_years(model):
    later = seasons(pd.date_range("2050-01-01", periods=12, freq="MS"))
    settings = {"present": seasons(), "threshold": 0.4}
    same = sdm.project(model, later.where(~clouds(0.005)), **settings).summary["change"]
    warmer = sdm.project(model, later + 3, **settings)
    assert same["lost_km2"] + same["gained_km2"] < 0.02 * same["kept_km2"]
    now, then = (
        sdm.predict_map(model, each).mean("time") >= warmer.threshold
        for each in (seasons(), later + 3)
    )
    np.testing.assert_array_equal(warmer.change == 1, now & ~then)


@pytest.mark.parametrize("time", ["matched", "mean"])
def test_a_season_or_a_mean_is_no_range_change(records, time):
    model = sdm.fit(records, seasons(), time=time, background=300)
    later = seasons().assign_coords(time=MONTHS + pd.DateOffset(years=32))
    years = cube([later.mean("time")] * 2, pd.to_datetime(["2050", "2051"]))
    for future, period in ((later, "2050-06/2050-08"), (years[0], None), (years, "2050/2051")):
        result = sdm.project(model, future, present=seasons(), period=period)
        change = result.summary["change"]
        assert change["lost_km2"] + change["gained_km2"] < 0.002 * change["kept_km2"]
    if time == "matched":
        with pytest.raises(sdm.InputError, match="seasons would pass for a range change"):
            sdm.project(model, later, present=seasons()[:4])


@pytest.mark.parametrize("time", ["matched", "mean"])
def test_unchanged_series_are_carried_to_another_time(records, time):
    food = cube([field(step) for step in range(12)], MONTHS, "food")
    cover = cube([(field(8) > 0) + 1, (field(9) > 0) + 1], pd.to_datetime(["2017", "2018"]), "lc")
    now = [seasons(), food, cover]
    model = sdm.fit(records, now, shares="lc=20000", time=time, background=300)
    later = seasons().assign_coords(time=MONTHS + pd.DateOffset(years=32))
    result = sdm.project(model, later, present=now, unchanged=["food", "lc"], period="2050")
    np.testing.assert_allclose(result.suitability, sdm.assess(model, now).suitability, atol=1e-5)
    assert not result.summary["change"]["lost_km2"]
    assert any(note.startswith("food is") and "mean of" in note for note in result.notes)


def test_a_new_class_among_shares_is_pointed_out(records):
    cover = cube((field(8) > 0) + 1, name="cover")
    model = sdm.fit(records, [seasons(), cover], shares="cover", background=100)
    for then, is_told in ((cover, False), (cover.where(field(3) > 0, 7), True)):
        notes = sdm.project(model, [seasons()[0], then], map_only=True).notes
        assert ("never saw (7)" in str(notes)) == is_told


def test_twelve_numbered_files_draw_the_remedy(model, tmp_path):
    with pytest.raises(sdm.OpenQuestions, match=r"path with \{month}"):
        sdm.predict_map(model, write_steps(tmp_path, seasons(), "heat_{time.month}.tif"))


def test_undated_records_stop_and_name_the_setting(records):
    with pytest.raises(sdm.OpenQuestions, match=r"2018-01 to 2018-12(?s:.*)add: --time mean"):
        sdm.fit(records.drop(columns="date"), seasons())


def test_files_that_differ_by_a_year_are_a_question_for_dated_records(records, tmp_path):
    years = cube([seasons()[0], seasons()[6]], pd.to_datetime(["2017", "2018"]))
    folder = write_steps(tmp_path, years, "heat_{time:%Y}.tif")
    with pytest.raises(sdm.OpenQuestions, match="add: --time matched"):
        sdm.fit(records, folder)
    assert sdm.fit(records, folder, time="matched").layers_ == ("heat",)
    for model in (
        sdm.fit(records, folder, time="separate"),
        sdm.fit(records.drop(columns="date"), folder),
    ):
        assert model.layers_ == ("heat_2017", "heat_2018")
        assert sdm.predict_map(model, folder).dims == ("y", "x")


def test_dates_that_are_not_read_are_pointed_out(records, tmp_path, caplog):
    sdm.fit(records, write_steps(tmp_path, seasons()[:3], "pr_{time:%m_%Y}.tif"), background=100)
    assert "pr_01_2018 and 2 more are layers of their own" in caplog.text


@pytest.mark.parametrize("time", ["mean", "separate"])
def test_decades_are_never_paired_by_position(records, time):
    def decades(first, count):
        times = pd.to_datetime([f"{first + 10 * step}" for step in range(count)])
        return cube(
            [seasons()[3] + field(t.year % 20 + 5) + (t.year - 2000) / 20 for t in times], times
        )

    model, future = (
        sdm.fit(records.drop(columns="date"), decades(2000, 2), time=time),
        decades(2020, 8),
    )
    assert sdm.predict_map(model, decades(2000, 2)).dims == ("y", "x")
    with pytest.raises(
        sdm.OpenQuestions,
        match=r"2000/20(?s:.*)2020(?s:.*)add: --period|2020(?s:.*)2000/20(?s:.*)add: --period",
    ):
        sdm.predict_map(model, future)
    chosen = sdm.predict_map(model, future, period="2080/2090")
    np.testing.assert_array_equal(chosen, sdm.predict_map(model, future[-2:], period="2080/2099"))
    assert abs(chosen - sdm.predict_map(model, future, period="2020/2030")).max() > 0.3


def test_a_study_takes_series_and_their_futures(records, cli, tmp_path):
    records.to_csv(tmp_path / "r.csv", index=False)
    write_steps(tmp_path / "now", seasons(), "{time:%Y}/heat_{time.month}.tif")
    later = seasons(pd.date_range("2050-01-01", periods=12, freq="MS"))
    for warming in (1, 3):
        write_steps(tmp_path / f"by{warming}", later + warming, "{time:%Y}/heat_{time.month}.tif")
    (tmp_path / "s.toml").write_text(
        'records = "r.csv"\nthreshold = 0.4\nlayers = "now/{year}/heat_{month}.tif"\n'
        '[scenarios."{by}"]\nlayers = "by{by}/{year}/heat_{month}.tif"'
    )
    table = sdm.run(tmp_path / "s.toml", workers=1).table.set_index("scenario")
    assert list(table["status"]) == ["done"] * 3 and "members" not in table
    assert 0 < table["lost_km2"]["1"] < table["lost_km2"]["3"]
    assert len([*tmp_path.glob("s-results/3/Swift/times/*.tif")]) == 12


def test_inspect_and_compare_see_the_clouds(records):
    layers = [seasons().where(~clouds()), cube(field(9), name="depth")]
    found = sdm.inspect_gaps(records, layers)
    assert found["layers"]["heat"]["missing_cells"] / np.prod(SHAPE) == pytest.approx(0.3, abs=0.05)
    assert found["records"]["partial"] > 50 and float(
        found.raster("measured").mean()
    ) == pytest.approx(0.7, abs=0.01)
    result = sdm.compare_methods(records, layers, background=200)
    kept = {name: row["records_kept"] for name, row in result["methods"].items()}
    assert kept["listwise"] < kept["aware"] == kept["spatial"] and "rounds" in result["recovery"]


def test_a_slope_within_steps_does_not_rule_out_the_months_with_records(shared):
    maine = shared / "series" / "maine"
    model = sdm.fit(maine / "sunfish.csv", maine / "monthly", distance_to="coast")
    assert np.quantile(model.predict_values(model.sample_.presences), 0.1) > 0.02


def test_the_sunfish_need_no_option(shared, cli, tmp_path):
    maine = shared / "series" / "maine"
    assert cli("fit", maine / "sunfish.csv", maine / "monthly", "--out", tmp_path).status == 0
    assert len([*tmp_path.glob("Mola_mola/times/*.tif")]) == 12
    assert pd.read_csv(tmp_path / "Mola_mola/times.csv")["records"].sum() > 100
