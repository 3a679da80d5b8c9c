"""A model keeps the recipes of its derived layers, for every command and every projection."""

import json
import shutil
import zipfile

import geopandas as gpd
import pytest
import shapely
from numpy.testing import assert_array_equal
from studies import read

import sdm_maxent as sdm

FROG = "--species", "Cloud frog", "--background", 1000
RECIPES = "--terrain", "elevation", "--shares", "landcover=9000", "--distance-to", "gis/rivers.gpkg"
RECIPES += "--attribute", "gis/regions.geojson=name"


def write_rivers(path, grid, share):
    left, bottom, right, top = grid.bounds
    x = left + share * (right - left)
    path.parent.mkdir(exist_ok=True)
    gpd.GeoSeries([shapely.LineString([(x, bottom), (x, top)])], crs=grid.crs).to_file(path)


@pytest.fixture
def grid(demo, tmp_path, monkeypatch):
    """Work in a project whose future has other temperatures and nothing else."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo / "records.csv", ".")
    only = shutil.ignore_patterns("slope*", "soil*", "green*", "rain*")
    shutil.copytree(demo / "layers", "layers", ignore=only)
    (tmp_path / "future").mkdir()
    shutil.copy(demo / "future" / "temperature.tif", "future")
    grid = sdm.open_layers("layers").grid
    write_rivers(tmp_path / "gis" / "rivers.gpkg", grid, 0.5)
    shutil.copy(demo / "regions.geojson", "gis")
    return grid


def ok(run):
    assert run.status == 0, run.err
    return run


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_a_projection_makes_the_same_layers(cli, grid, tmp_path, monkeypatch):
    ok(cli("fit", "records.csv", "layers", *FROG, *RECIPES, "--out", "a"))
    fit = tmp_path / "a" / "Cloud_frog"
    names = {"elevation_slope", "landcover_forest", "distance_to_rivers", "name"}
    assert names <= summary(fit)["layers"].keys()
    assert "within 9,000 m of each cell" in (fit / "report.html").read_text(encoding="utf-8")

    monkeypatch.chdir(fit)
    ok(cli("predict", ".", tmp_path / "layers", "--out", tmp_path / "same", "--map-only"))
    assert_array_equal(read(tmp_path / "same" / "suitability.tif"), read(fit / "suitability.tif"))

    monkeypatch.chdir(tmp_path)
    asked = cli("predict", fit, "future", "--present", fit, "--out", "b")
    assert "--unchanged elevation --unchanged landcover" in asked.err
    held = "--unchanged", "elevation_slope", "--unchanged", "landcover"
    ok(cli("predict", fit, "future", "--present", fit, *held, "--out", "b"))
    assert "distance_to_rivers is taken as unchanged" in str(summary(tmp_path / "b")["notes"])

    assert "--without landcover" in asked.err
    lacking = "--without", "elevation", "--without", "landcover"
    ok(cli("predict", fit, "future", *lacking, "--out", "c", "--map-only"))
    assert {*summary(tmp_path / "c")["layers"]} == {"temperature", "distance_to_rivers", "name"}


def test_a_projection_may_have_its_own_file_and_the_present_keeps_the_fits(cli, grid, tmp_path):
    ok(cli("fit", "records.csv", "layers", *FROG, *RECIPES[4:6], "--out", "a", "--map-only"))
    write_rivers(tmp_path / "new" / "rivers.shp", grid, 0.1)
    project = "predict", "a/Cloud_frog", "--present", "layers", "--trust-units"
    ok(cli(*project, "layers", "--distance-to", "new/rivers.shp", "--out", "given"))
    shutil.copytree("layers", "new", dirs_exist_ok=True)
    ok(cli(*project, "new", "--out", "found"))
    assert_array_equal(read("given/change.tif"), read("found/change.tif"))
    change = summary(tmp_path / "found")["change"]
    assert change["lost_km2"] + change["gained_km2"] > 0

    stray = cli(*project, "new", "--distance-to", "gis/regions.geojson", "--out", "c")
    assert "gives no layer of the model. The fit had: rivers.gpkg" in stray.err
    shutil.rmtree("gis")
    assert "--distance-to rivers.gpkg" in cli(*project, "layers", "--out", "c").err


def test_the_settings_reach_every_command_and_python(cli, grid, tmp_path, monkeypatch):
    ok(cli("fit", "records.csv", "layers", *FROG, *RECIPES, "--out", "a", "--map-only"))
    fitted = read("a/Cloud_frog/suitability.tif")
    assert "elevation_slope" in "".join(
        [(run := ok(cli("inspect", "records.csv", "layers", *FROG, *RECIPES))).out, run.err]
    )
    settings = {"terrain": "elevation", "shares": {"landcover": 9000}, "background": 1000}
    settings |= {"distance_to": "gis/rivers.gpkg", "attribute": {"gis/regions.geojson": "name"}}
    model = sdm.fit("records.csv", "layers", species="Cloud frog", **settings)
    assert [*model.layers_] == [*summary(tmp_path / "a" / "Cloud_frog")["layers"]]
    assert_array_equal(sdm.predict_map(model, "layers"), fitted)

    (tmp_path / "study.toml").write_text(
        'records = "records.csv"\nlayers = "layers"\nspecies = "Cloud frog"\nbackground = 1000\n'
        'map_only = true\nout = "out"\nterrain = "elevation"\nshares = "landcover=9000"\n'
        'distance_to = "gis/rivers.gpkg"\nattribute = "gis/regions.geojson=name"\n'
        '[scenarios.warm]\nlayers = "future"\nunchanged = ["elevation", "landcover"]\n'
    )
    monkeypatch.chdir(tmp_path.parent)
    ok(cli("run", tmp_path / "study.toml", "--workers", 1))
    (model_file,) = (tmp_path / "out").rglob("model.sdm")
    assert_array_equal(read(model_file.with_name("suitability.tif")), fitted)
    with zipfile.ZipFile(model_file) as archive:
        assert tmp_path.name not in archive.read("model.json").decode()


def test_a_study_may_drop_collinear_layers_and_go_without_a_source(cli, grid, tmp_path):
    (tmp_path / "study.toml").write_text(
        'records = "records.csv"\nlayers = "layers"\nspecies = "Cloud frog"\nbackground = 300\n'
        'map_only = true\nout = "out"\nshares = "landcover"\nmax_vif = 5\n'
        '[scenarios.warm]\nlayers = "future"\nunchanged = "elevation"\nwithout = "landcover"\n'
    )
    ok(cli("run", "study.toml", "--workers", 1))
    assert "landcover" not in str([*summary(tmp_path / "out" / "warm" / "Cloud_frog")["layers"]])
