import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import psutil
import pytest
import rasterio
from rasterio.windows import Window
from studies import SPECIES, assert_same_maps, done_by, finished, quoted, read

from sdm_maxent import InputError
from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.formats import file_bands
from sdm_maxent.layers.opening import open_layers
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile
from sdm_maxent.maps.consensus import RichnessMap
from sdm_maxent.results.fit import FitResult
from sdm_maxent.runner.run import run
from sdm_maxent.sampling.region import Region

pytestmark = pytest.mark.usefixtures("in_process", "no_pictures")

TWO = 'species = ["Cloud frog", "Dry lark"]\n'


def visible(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def test_each_folder_is_what_fit_or_predict_gives(demo, tmp_path, cli):
    regions = gpd.read_file(demo / "regions.geojson")
    regions[regions["name"] == "South"].to_file(south := tmp_path / "south.gpkg")
    study = {
        "records": demo / "records.csv",
        "layers": demo / "layers",
        "species": ["Cloud frog", "Dry lark"],
        "background": 1000,
        "regions": {"file": demo / "regions.geojson", "names": "South"},
        "scenarios": {"warmer": {"layers": demo / "future"}},
        "overrides": {"Cloud frog": {"map_only": True}, "Dry_lark": {"seed": 3, "thin": 5000}},
    }
    out = run(study, tmp_path / "out").out / "South"
    fit = "fit", demo / "records.csv", demo / "layers", "--background", 1000, "--area", south
    cli(*fit, "--species", "Cloud frog", "--map-only", "--out", tmp_path)
    cli(*fit, "--species", "Dry lark", "--seed", 3, "--thin", 5000, "--out", tmp_path)
    lark = tmp_path / "Dry_lark"
    options = "--present", lark / "suitability.tif", "--out", tmp_path / "warmer"
    cli("predict", lark / "model.sdm", demo / "future", *options)

    pairs = {"current/Cloud_frog": "Cloud_frog", "current/Dry_lark": "Dry_lark"}
    for ours, theirs in (pairs | {"warmer/Dry_lark": "warmer"}).items():
        folders = out / ours, tmp_path / theirs
        assert visible(folders[0]) == visible(folders[1])
        assert_same_maps(*folders)
        one, other = (json.loads((folder / "summary.json").read_bytes()) for folder in folders)
        for key in other.keys() - {"settings", "inputs", "fingerprint"}:
            assert one[key] == other[key], key
    for ours, theirs in pairs.items():
        files = out / ours / "records.gpkg", tmp_path / theirs / "records.gpkg"
        pd.testing.assert_frame_equal(*map(gpd.read_file, files))


@pytest.mark.parametrize("lines", ["", "buffer = 40\n", 'missing = "spatial"\nsnap = 3000\n'])
def test_other_species_have_no_say(study, tmp_path, lines):
    run(study(lines + TWO), tmp_path / "both")
    records = pd.read_csv(tmp_path / "records.csv")
    records[records["species"] == "Dry lark"].to_csv(tmp_path / "records.csv", index=False)
    run(study(lines), tmp_path / "alone")
    assert_same_maps(*(tmp_path / each / "current/Dry_lark" for each in ("both", "alone")))


def test_placing_many_records_in_parts_changes_nothing(study, tmp_path, monkeypatch):
    at_once = run(study(), tmp_path / "at-once")
    for module in ("inputs", "workers"):
        monkeypatch.setattr(f"sdm_maxent.runner.{module}.ROWS_A_SAMPLE", 100)
    in_parts = run(study())
    assert_same_maps(at_once.out, in_parts.out)
    pd.testing.assert_frame_equal(at_once.table, in_parts.table)


def test_a_doubtful_sea_is_judged_by_all_the_records(demo, tmp_path):
    """Where rainfall is blanked, in the north, the lark has no records and the others do."""
    layers = shutil.copytree(demo / "layers", tmp_path / "layers")
    records = pd.read_csv(demo / "records.csv")
    with rasterio.open(layers / "rainfall.tif", "r+", IGNORE_COG_LAYOUT_BREAK="YES") as raster:
        values = raster.read()
        values[:, : raster.height // 2] = raster.nodata
        raster.write(values)
        is_south = records["latitude"] < raster.xy(raster.height // 2, 0)[1]
    study = {"layers": layers, "map_only": True, "background": 1000, "species": "Dry lark"}
    with pytest.raises(InputError, match="cannot tell sea"):
        run(study | {"records": records[is_south]}, tmp_path / "out")
    others_too = records[is_south | (records["species"] != "Dry lark")]
    assert done_by(run(study | {"records": others_too}, tmp_path / "out")) == {"current/Dry_lark"}


def test_sampling_and_reading_are_shared(study, monkeypatch):
    samples, wholes = [], []
    sample, read_window = Region.sample.__func__, Layers.read_and_count

    def counted_sample(*arguments):
        samples.append(1)
        return sample(*arguments)

    def counted_read(layers, window, *how):
        wholes.append((window.height, window.width) == layers.grid.shape)
        return read_window(layers, window, *how)

    monkeypatch.setattr(Region, "sample", classmethod(counted_sample))
    monkeypatch.setattr(Layers, "read_and_count", counted_read)
    assert len(done_by(run(study('[overrides."Dry lark"]\nregularization = 2'), workers=1))) == 4
    assert len(samples) == 1
    assert sum(wholes) == 3  # the sample, its estimates, and all four species' maps


def test_only_what_changed_is_redone(study, demo, tmp_path):
    shutil.copytree(demo / "future", tmp_path / "future")
    lines = TWO + '[scenarios.hot]\nlayers = "future"\n'
    assert len(done_by(run(study(lines)))) == 4
    page = (tmp_path / "out/index.html").stat().st_mtime_ns
    assert done_by(run(study(lines))) == set()
    assert (tmp_path / "out/index.html").stat().st_mtime_ns == page

    records = pd.read_csv(tmp_path / "records.csv")
    records.drop(index=records.index[records["species"] == "Cloud frog"][0]).to_csv(
        tmp_path / "records.csv", index=False
    )  # which moves every lark's line too
    assert done_by(run(study(lines))) == {"current/Cloud_frog", "hot/Cloud_frog"}

    lines += '[overrides."Dry lark"]\nfeatures = "lq"'
    assert done_by(run(study(lines))) == {"current/Dry_lark", "hot/Dry_lark"}

    shutil.copy(demo / "layers/rainfall.tif", tmp_path / "future")
    assert done_by(run(study(lines))) == {"hot/Cloud_frog", "hot/Dry_lark"}

    damaged = tmp_path / "out/current/Dry_lark/suitability.tif"
    damaged.write_bytes(damaged.read_bytes()[:-9] + b"different")
    (tmp_path / "out/hot/Cloud_frog/suitability.qml").unlink()
    (tmp_path / "out/hot/Dry_lark/summary.json").write_text("{}", encoding="utf-8")
    assert done_by(run(study(lines))) == {"current/Dry_lark", "hot/Cloud_frog", "hot/Dry_lark"}
    assert_same_maps(tmp_path / "out", run(study(lines), tmp_path / "afresh").out)

    moved = shutil.copytree(tmp_path, tmp_path.with_name(tmp_path.name + "-moved"))
    assert done_by(run(moved / "study.toml")) == set()


def test_a_changed_region_redoes_only_that_region(study, demo, tmp_path):
    regions = gpd.read_file(demo / "regions.geojson")
    regions.to_file(tmp_path / "regions.geojson")
    path = study('species = "Dry lark"\n[regions]\nfile = "regions.geojson"')
    run(path)
    regions.loc[1, "geometry"] = regions.geometry[1].buffer(0.1)
    regions.to_file(tmp_path / "regions.geojson")
    assert done_by(run(path)) == {"South/current/Dry_lark"}


def test_a_study_replaces_only_its_own_results(study, demo, tmp_path, cli):
    out, path = tmp_path / "out", study('species = "Dry lark"')
    options = "--species", "Dry lark", "--map-only", "--out", out / "current"
    cli("fit", demo / "records.csv", demo / "layers", *options)
    before = finished(out)
    with pytest.raises(InputError, match="--overwrite"):
        run(path)
    assert finished(out) == before
    (out / "results.csv").write_text("mine", encoding="utf-8")
    with pytest.raises(InputError, match=r"results\.csv is in the way"):
        run(path, overwrite=True)
    (out / "results.csv").rename(out / "current/Dry_lark/notes.txt")
    assert done_by(run(path, overwrite=True)) == {"current/Dry_lark"}
    assert (out / "current/Dry_lark/notes.txt").read_text(encoding="utf-8") == "mine"

    other = study('species = "Dry lark"\nseed = 1').rename(tmp_path / "other.toml")
    with pytest.raises(InputError, match="another study"):
        run(other)


def test_removed_and_failed_species_stay_on_disk_but_out_of_the_totals(study, tmp_path):
    run(study())
    before = finished(tmp_path / "out")
    results = run(study(TWO + '[overrides."Dry lark"]\nmin_records = 500'))
    assert finished(results.out) == before
    table = pd.read_csv(results.out / "results.csv", index_col="species")
    assert table["status"].to_dict() == {"Cloud frog": "done", "Dry lark": "too few records"}
    assert "outdated" in table["message"]["Dry lark"]
    with rasterio.open(results.out / "richness/current/richness.tif") as raster:
        assert raster.tags()["maximum"] == "1"
    files = results.out / "other-records.gpkg", results.out / "current/Cloud_frog/records.gpkg"
    rows = pd.concat(map(gpd.read_file, files))["row"]
    assert sorted(rows) == list(range(2, 2 + len(pd.read_csv(tmp_path / "records.csv"))))


@pytest.mark.parametrize("step", ["__init__", "rounds", "summarise"])
def test_a_fault_in_one_species_fails_it_alone(study, demo, cli, tmp_path, monkeypatch, step):
    original = getattr(FitResult, step)

    def faulty(job, *arguments):
        result = original(job, *arguments)
        return 1 / 0 if job.model.about_.species == "Cloud frog" else result

    monkeypatch.setattr(FitResult, step, faulty)
    path = study(f"[scenarios.hot]\nlayers = {quoted(demo / 'future')}")
    result = cli("run", path, "--workers", 1, "--json")
    assert result.status == 1
    assert "Cloud frog (current). Unexpected ZeroDivisionError" in result.err
    statuses = [job["status"] for job in json.loads(result.out)["jobs"]]
    assert statuses == ["done", "failed", "done", "done", "done", "no model", "done", "done"]
    assert not list((tmp_path / "out").rglob(".unfinished*"))


def test_richness_counts_suitable_cells_and_no_holes(study, tmp_path):
    lines = '[overrides."Cloud frog"]\nmissing = "listwise"\n[overrides."Dry lark"]\nbuffer = 8'
    results = run(study(lines))
    with rasterio.open(results.out / "richness/current/richness.tif") as raster:
        counts, transform = raster.read(masked=True), raster.transform
    expected = np.zeros(counts.shape, int)
    for job in results.table.itertuples():
        with rasterio.open(results.out / job.folder / "suitability.tif") as raster:
            values = raster.read(1)
            top, left = rasterio.transform.rowcol(transform, *raster.xy(0, 0))
        place = np.s_[:, top : top + values.shape[0], left : left + values.shape[1]]
        expected[place] += np.array([values >= job.threshold, ~np.isnan(values)])
    assert set(np.unique(expected[1])) == {0, 2, 3, 4}
    np.testing.assert_array_equal(counts.filled(0), expected)
    np.testing.assert_array_equal(counts.mask[0], expected[1] == 0)


def test_an_area_and_a_region_both_hold(study, demo):
    regions = f"[regions]\nfile = {quoted(demo / 'regions.geojson')}\n"
    future = f"[scenarios.hot]\nlayers = {quoted(demo / 'future')}\nwithout = 'slope'\n"
    only = '[overrides."Dry lark"]\nregions = "South"'
    results = run(study(TWO + f'area = "soil_ph"\n{regions}{future}{only}'))
    assert len(done_by(results)) == 6
    cells = results.table[results.table["species"] == "Cloud frog"].groupby("scenario")
    with rasterio.open(demo / "layers/soil_ph.tif") as raster:
        assert list(cells["cells_mapped"].sum()) == [raster.read(1, masked=True).count()] * 2


def test_a_survey_scores_only_the_species_that_it_names(demo, tmp_path):
    pd.read_csv(demo / "survey.csv").drop(columns="Summit beetle").to_csv(tmp_path / "survey.csv")
    study = {
        "records": demo / "records.csv",
        "layers": demo / "layers",
        "species": ["Dry lark", "Summit beetle"],
        "background": 500,
        "features": "lq",
        "buffer": 60,
        "survey": tmp_path / "survey.csv",
        "scenarios": {"warmer": {"layers": demo / "future"}},
    }
    table = run(study, tmp_path / "out").table.set_index(["scenario", "species"])
    assert set(table["status"]) == {"done"}
    assert list(table.loc["current", "survey_auc"].notna()) == [True, False]
    parts = table.loc["warmer", ["kept_km2", "lost_km2", "not_compared_suitable_km2"]]
    np.testing.assert_allclose(parts.sum(axis=1), table.loc["current", "suitable_km2"])


def test_names_stay_text(demo, tmp_path):
    names = dict(zip(SPECIES, ["../<b>x", "=1+1", "CON", "con"], strict=True))
    study = {
        "title": "<script>",
        "records": pd.read_csv(demo / "records.csv").replace(names),
        "layers": demo / "layers",
        "map_only": True,
        "background": 1000,
        "scenarios": {"../$x_$": {"layers": demo / "future"}},
    }
    results = run(study, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert len({folder.lower() for folder in done_by(results)}) == 8
    page = (results.out / "index.html").read_text(encoding="utf-8")
    assert "../&lt;b&gt;x" in page
    assert "&lt;script&gt;" in page
    assert page.count("<script>") == 1  # the page's own
    assert "'=1+1" in set(pd.read_csv(results.out / "results.csv")["species"])
    assert np.isfinite(read(results.out / results.table["folder"][0] / "suitability.tif")).any()


def test_richness_of_hundreds_of_species_holds_no_file_open(demo):
    path = demo / "truth" / "Dry_lark.tif"
    with open_layers(demo / "layers") as layers:
        tile = Tile(layers, Window(150, 100, 40, 40))
    maps = [Alignment.between(file_bands(path)[0], layers.grid) for _ in range(300)]
    counts = RichnessMap(path, tuple((each, 0.0) for each in maps)).values(tile)
    assert counts.shape == (2, 1600)
    assert (counts == 300).all()
    assert str(path) not in {file.path for file in psutil.Process().open_files()}
