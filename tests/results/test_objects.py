"""Results in Python hold what the commands write."""

import json
import shutil
import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import sdm_maxent as sdm
from sdm_maxent.cli import main
from sdm_maxent.report import figures
from sdm_maxent.results import result as results

NAMES = "rainfall", "soil_ph", "temperature"
FROG = {"species": "Cloud frog", "background": 1000}


def files(demo, folder="layers"):
    return [demo / folder / f"{name}.tif" for name in NAMES]


def dataset(demo, folder="layers"):
    return sdm.open_layers(files(demo, folder)).to_xarray()


def band(path):
    with rasterio.open(path) as raster:
        return raster.read(1, masked=True, out_dtype="float32").filled(np.nan)


def figures_of(summary):
    return {name: value for name, value in summary.items() if name not in ("inputs", "folder")}


@pytest.fixture(scope="module")
def written(demo, tmp_path_factory):
    out = tmp_path_factory.mktemp("written")
    zones = "--zones", demo / "regions.geojson"
    fit = "fit", demo / "records.csv", *files(demo), "--species=Cloud frog", "--background=1000"
    predict = "predict", out / "Cloud_frog", *files(demo, "future"), "--present", out
    for command in ((*fit, *zones, "--out", out), (*predict, *zones, "--out", out / "future")):
        assert main([*map(str, command)]) == 0
    return out


@pytest.fixture(scope="module")
def model(demo):
    return sdm.fit(demo / "records.csv", files(demo), **FROG)


def test_assess_makes_what_fit_writes(model, written, demo, tmp_path):
    result = sdm.assess(model, files(demo), zones=demo / "regions.geojson")
    folder = written / "Cloud_frog"
    summary = json.loads((folder / "summary.json").read_bytes())
    for key in ("scores", "verdict", "suitable_km2", "zones", "patches", "records", "layers"):
        assert result.summary[key] == summary[key]
    assert set(result.maps) == {path.stem for path in folder.glob("*.tif")}
    for name in result.maps:
        np.testing.assert_array_equal(result.raster(name), band(folder / f"{name}.tif"))
    pd.testing.assert_frame_equal(result.importance, pd.read_csv(folder / "importance.csv"))
    assert list(result.records["fate"]) == list(gpd.read_file(folder / "records.gpkg")["fate"])
    assert summary["verdict"]["grade"] in result._repr_html_()

    saved = result.save(tmp_path / "saved")
    assert {p.name for p in saved.iterdir()} == {p.name for p in folder.iterdir()}
    assert (saved / "suitability.tif").read_bytes() == (folder / "suitability.tif").read_bytes()
    with pytest.raises(sdm.InputError, match="already holds"):
        result.save(saved)


def test_a_saved_model_is_assessed_alike(model, written, demo):
    loaded = sdm.assess(sdm.load_model(written / "Cloud_frog/model.sdm"), files(demo))
    fresh = sdm.assess(model, files(demo))
    for key in ("scores", "records", "suitable_km2", "patches"):
        assert loaded.summary[key] == fresh.summary[key]
    assert "Cloud frog" in loaded.report


def test_assess_takes_another_threshold_and_folds(model, demo):
    result = sdm.assess(model, files(demo), threshold=0.8, folds="random")
    assert result.summary["validation"]["method"] == result.summary["settings"]["folds"] == "random"
    assert int(result.binary.sum()) == int((result.suitability >= 0.8).sum()) > 0
    assert model.about_.threshold != 0.8


def test_from_arrays_to_range_change_without_a_file(written, demo):
    now, then = dataset(demo), dataset(demo, "future")
    records = sdm.read_occurrences(demo / "records.csv")
    opened, is_watching = [], [True]

    def watch(event, arguments):
        is_writing = event == "os.mkdir" or (event == "open" and "w" in str(arguments[1]))
        if is_watching and is_writing and "__pycache__" not in str(arguments[0]):
            opened.append(arguments[0])

    sys.addaudithook(watch)
    future = sdm.project(sdm.fit(records, now, **FROG), then, present=now)
    change, summary = future.change, future.summary
    is_watching.clear()
    assert opened == []
    np.testing.assert_array_equal(change, band(written / "future/change.tif"))
    assert summary["change"] == json.loads((written / "future/summary.json").read_bytes())["change"]
    assert future.plot("change")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(sdm.InputError, match="no map in this result named 'agreement'"):
        future.agreement  # noqa: B018


def test_a_consensus_of_arrays(model, demo):
    now = dataset(demo)
    members = {f"by {n}": now.assign(temperature=now["temperature"] + n) for n in (1, 2)}
    future = sdm.project(model, members, present=now)
    alone = [sdm.predict_map(model, each) for each in members.values()]
    np.testing.assert_allclose(future.suitability, xr.concat(alone, "m").mean("m"), atol=1e-6)
    assert list(future.members["member"]) == [*members]
    assert future.members["lost_km2"].is_monotonic_increasing


def test_a_large_result_is_kept_on_disk_until_it_is_dropped(model, demo, monkeypatch):
    expected = sdm.project(model, files(demo, "future"), present=files(demo)).change
    monkeypatch.setattr(results, "MOST_CELLS_IN_MEMORY", 100)
    future = sdm.project(model, files(demo, "future"), present=files(demo))
    np.testing.assert_array_equal(future.change, expected)
    folder = future._made.folder
    assert (folder / "change.tif").is_file()
    del future
    assert not folder.exists()


def test_a_study_takes_arrays_and_sees_them_change(written, demo, tmp_path):
    now = dataset(demo)
    study = {"records": demo / "records.csv", "layers": now, "map_only": True, **FROG}
    study["scenarios"] = {"warm": {"layers": dataset(demo, "future")}}
    assert list(sdm.run(study, tmp_path, workers=1).table["status"]) == ["done"] * 2
    for own, other in (("current/Cloud_frog", "Cloud_frog"), ("warm/Cloud_frog", "future")):
        maps = (band(each / "suitability.tif") for each in (tmp_path / own, written / other))
        np.testing.assert_array_equal(*maps)
    assert set(sdm.run(study, tmp_path, dry_run=True).table["status"]) == {"up to date"}
    study["layers"] = now.assign(rainfall=now["rainfall"] + 1)
    assert set(sdm.run(study, tmp_path, dry_run=True).table["status"]) == {"to do"}


def test_a_studys_folder_is_a_present_from_anywhere(demo, cli, tmp_path, monkeypatch):
    (home := tmp_path / "project").mkdir()
    for path in (demo / "records.csv", *files(demo)):
        shutil.copy(path, home)
    (home / "s.toml").write_text('records="records.csv"\nlayers="."\nmap_only=true\nbackground=500')
    assert cli("run", home / "s.toml", "--workers=1").status == 0
    (elsewhere := tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(elsewhere)
    fit = home / "s-results/current/Dry_lark"
    for number, present in enumerate((fit, home / "s-results")):
        run = cli("predict", fit, *files(demo), "--present", present, "--out", number, "--json")
        change = json.loads(run.out)["change"]
        assert change["not_compared_km2"] == change["lost_km2"] == 0 < change["kept_km2"]


def test_map_figure_draws_an_array(model, demo):
    array = sdm.predict_map(model, files(demo))
    (image,) = figures.map_figure(array).axes[0].images
    assert image.get_array().shape[:2] == array.shape
    assert ((image.get_array()[..., 3] > 0) == array.notnull()).all()


def test_the_gap_reports_are_dicts_with_maps(demo):
    found = sdm.inspect_gaps(demo / "records.csv", files(demo))
    assert json.loads(json.dumps(found, default=int))["advice"] == found.summary["advice"]
    assert int((found.coverage < 3).sum()) == found["cells"]["partial"]
    assert "What the gaps cost" in found.report


@pytest.mark.parametrize(
    ("function", "keyword"),
    [
        (sdm.predict_map, {"dispersal": 10}),
        (sdm.predict_map, {"threshold": 0.5}),
        (sdm.predict_map, {"present": "layers"}),
        (sdm.assess, {"background": 5}),
        (sdm.project, {"overwrite": True}),
    ],
)
def test_no_keyword_is_ignored(model, demo, keywords, function, keyword):
    with pytest.raises(sdm.InputError, match=next(iter(keyword))) as error:
        function(model, files(demo), **keyword)
    assert "--" not in str(error.value)
