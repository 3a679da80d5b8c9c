import hashlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from small_rasters import write

from sdm_maxent.layers.stack import Layers

FROG = ("--species", "Cloud frog", "--map-only")


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1, masked=True).astype(float).filled(np.nan)


def summary(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def fit(cli, demo, tmp_path):
    def run(*options, records=demo / "records.csv", layers=demo / "layers", out=tmp_path / "out"):
        return cli("fit", records, layers, "--out", out, *options)

    return run


@pytest.fixture
def layers(demo, tmp_path):
    """A copy of the demo's layers, to be altered."""
    return shutil.copytree(demo / "layers", tmp_path / "layers")


def alter(path, change):
    with rasterio.open(path) as raster:
        transform = raster.transform
    write(path, change(read(path)).astype("float32"), transform)


def test_the_demo_maps_every_cell_and_resembles_the_truth(fit, demo, tmp_path):
    result = fit("--map-only", "--json")
    assert result.status == 0
    stack = np.array([read(path) for path in sorted((demo / "layers").glob("*.tif"))])
    counts = (~np.isnan(stack)).sum(axis=0)
    for printed in json.loads(result.out):
        folder = tmp_path / "out" / printed["species"].replace(" ", "_")
        assert printed == summary(folder)
        suitability, truth = (
            read(folder / "suitability.tif"),
            read(demo / f"truth/{folder.name}.tif"),
        )
        assert (np.isnan(suitability) == (counts == 0)).all()
        assert np.corrcoef(suitability[counts > 0], truth[counts > 0])[0, 1] > 0.8
        assert (np.nan_to_num(read(folder / "coverage.tif")) == counts).all()
        assert printed["cells"]["mapped"] == (counts > 0).sum()
        assert printed["cells"]["partial"] == ((counts > 0) & (counts < 7)).sum()
        assert f"would have lost {printed['records']['partial']} of" in result.err
    with rasterio.open(folder / "suitability.tif") as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (raster.dtypes, raster.compression.name) == (("float32",), "deflate")
        assert raster.tags()["missing"] == "aware"


def test_every_row_is_accounted_for(fit, demo, tmp_path):
    table = pd.read_csv(demo / "records.csv").query("species == 'Dry lark'")
    extra = [
        ["Dry lark", *table.iloc[0, 1:]],
        ["Dry lark", -29.99, -18.01],  # at sea
        ["Dry lark", 10, 10],
        ["Dry lark", None, None],
        ["Rare wren", -28, -19.5],
        [None, -28, -19.5],
    ]
    pd.concat([table, pd.DataFrame(extra, columns=table.columns)]).to_csv(tmp_path / "r.csv")
    result = fit("--map-only", records=tmp_path / "r.csv")
    assert result.status == 1
    assert "Rare wren has 1 usable record" in result.err
    own = gpd.read_file(tmp_path / "out/Dry_lark/records.gpkg")
    others = gpd.read_file(tmp_path / "out/other-records.gpkg")
    assert sorted([*own["row"], *others["row"]]) == list(range(2, 98))
    fates = {"duplicate": 1, "outside the study area": 1, "off the grid": 1, "no coordinates": 1}
    assert own["fate"].value_counts().to_dict() == {"used": 90, **fates}
    assert list(others["fate"]) == ["not modelled", "no species"]
    counts = summary(tmp_path / "out/Dry_lark")["records"]
    assert (counts["read"], counts["used"]) == (94, 90)
    assert counts["partial"] == (own.query("fate == 'used'")["missing_layers"] != "").sum() > 0


@pytest.mark.parametrize("missing", ["aware", "listwise", "em", "spatial"])
def test_the_map_is_the_same_for_any_threads_and_tiles_and_after_reloading(
    fit, cli, demo, tmp_path, monkeypatch, missing
):
    fit(*FROG, "--missing", missing, "--threads", 1)
    folder = tmp_path / "out/Cloud_frog"
    expected = read(folder / "suitability.tif")
    monkeypatch.setattr(Layers, "_window_shape", lambda self, cells: (67, 113))
    fit(*FROG, "--missing", missing, "--threads", 5, out=tmp_path / "tiled")
    np.testing.assert_array_equal(read(tmp_path / "tiled/Cloud_frog/suitability.tif"), expected)
    cli("predict", folder / "model.sdm", demo / "layers", "--out", tmp_path / "again", "--map-only")
    np.testing.assert_array_equal(read(tmp_path / "again/suitability.tif"), expected)
    counts = summary(folder)
    assert (counts["cells"]["partial"] == 0) == (missing == "listwise")
    assert ("incomplete" in counts["records"]["fates"]) == (missing == "listwise")


def test_a_corner_of_the_region_keeps_its_values(fit, cli, demo, tmp_path):
    fit(*FROG, "--no-neighbours")
    folder, corner = tmp_path / "out/Cloud_frog", np.s_[200:230, 60:100]
    for path in (demo / "layers").glob("*.tif"):
        transform = rasterio.Affine(0.01, 0, -29.4, 0, -0.01, -20)
        write(tmp_path / "corner" / path.name, read(path)[corner].astype("float32"), transform)
    assert not cli(
        "predict", folder / "model.sdm", tmp_path / "corner", "--out", tmp_path / "p"
    ).status
    expected = read(folder / "suitability.tif")[corner]
    np.testing.assert_array_equal(read(tmp_path / "p/suitability.tif"), expected)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (None, [], "r.csv"),
        ("species,year\nfrog,1999\n", [], "coordinate"),
        ("lon,lat\n10,10\n11,11\n12,12\n", [], "beyond the edges"),
        ("lon,lat\n-28,-19.5\n", [], "at least 3"),
        ("lon,lat\n-28,-19.5\n", ["--categorical", "landcovr"], "Did you mean 'landcover'"),
        ("lon,lat\n-28,-19.5\n", ["--categorical", "elevation"], "elevation"),
        ("lon,lat\n-28,-19.5\n", ["--species", "toad"], "no species named 'toad'"),
        ("lon,lat\n-28,-19.5\n", ["--background", "1"], "at least 2"),
        ("lon,lat\n-28,-19.5\n", ["--missing", "median"], "listwise"),
        ("lon,lat\n-28,-19.5\n", ["--regularisation", "2"], "--regularisation"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(fit, tmp_path, text, options, cause):
    if text:
        (tmp_path / "r.csv").write_text(text)
    result = fit(*options, records=tmp_path / "r.csv")
    assert result.status == 2
    assert cause in result.err
    assert not (tmp_path / "out").exists()


def test_a_result_is_replaced_only_on_request_and_users_files_stay(fit, tmp_path):
    fit(*FROG)
    folder = tmp_path / "out/Cloud_frog"
    (folder / "notes.txt").write_text("mine")
    before = everything_in(folder)
    refused = fit(*FROG, "--features", "l")
    assert (refused.status, everything_in(folder)) == (2, before)
    assert "--overwrite" in refused.err
    assert fit(*FROG, "--features", "l", "--overwrite").status == 0
    assert summary(folder)["settings"]["features"] == "l"
    assert (folder / "notes.txt").read_text() == "mine"


def test_hostile_species_names_get_distinct_safe_folders(fit, demo, tmp_path):
    names = ["../x", "=1+1", "<b>", "CON", "Frog", "frog"]
    table = pd.read_csv(demo / "records.csv")[:60].assign(species=names * 10)
    table.to_csv(tmp_path / "r.csv", index=False)
    options = "--map-only", "--area", "all", "--species-column", "species"
    assert fit(*options, records=tmp_path / "r.csv").status == 0
    folders = list((tmp_path / "out").iterdir())
    assert sorted(summary(folder)["species"] for folder in folders) == sorted(names)
    assert len({folder.name.lower() for folder in folders} - {"con"}) == 6


def test_constant_and_empty_layers_are_dropped_with_a_message(fit, layers, tmp_path):
    fit(*FROG, out=tmp_path / "plain")
    for name, value in (("flat", 3.0), ("void", np.nan)):
        shutil.copy(layers / "slope.tif", layers / f"{name}.tif")
        alter(layers / f"{name}.tif", lambda x, value=value: np.full_like(x, value))
    result = fit(*FROG, layers=layers)
    assert "Dropped flat: it is constant" in result.err
    assert "Dropped void: it is empty" in result.err
    maps = (read(tmp_path / out / "Cloud_frog/suitability.tif") for out in ("out", "plain"))
    np.testing.assert_array_equal(*maps)


def test_predict_needs_every_layer_unless_told(fit, cli, layers, tmp_path):
    fit(*FROG, "--no-neighbours")
    (layers / "soil_ph.tif").unlink()
    command = "predict", tmp_path / "out/Cloud_frog/model.sdm", layers, "--out", tmp_path / "p"
    refused = cli(*command)
    assert (refused.status, (tmp_path / "p").exists()) == (2, False)
    assert "--without soil_ph" in refused.err
    assert cli(*command, "--without", "soil_ph").status == 0
    fit(*FROG, "--no-neighbours", layers=layers, out=tmp_path / "fewer")
    expected = read(tmp_path / "fewer/Cloud_frog/suitability.tif")
    np.testing.assert_array_equal(read(tmp_path / "p/suitability.tif"), expected)


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize(
    ("name", "change", "is_refused"),
    [
        ("temperature", lambda x: x * 10 + 25, True),
        ("temperature", lambda x: x + 273.15, True),
        ("rainfall", lambda x: x / 10, True),
        ("greenness", lambda x: x * 10000, True),
        ("temperature", lambda x: x + 7, False),
        ("rainfall", lambda x: x / 2, False),
    ],
)
def test_other_units_are_caught(fit, cli, layers, tmp_path, name, change, is_refused, elsewhere):
    fit(*FROG)
    alter(layers / f"{name}.tif", change)
    for path in layers.glob("*.tif") if elsewhere else ():
        with rasterio.open(path, "r+") as raster:
            raster.transform = rasterio.Affine(0.01, 0, 100, 0, -0.01, 10)
    command = "predict", tmp_path / "out/Cloud_frog/model.sdm", layers, "--map-only", "--out"
    result = cli(*command, tmp_path / "p")
    is_refused &= not (elsewhere and name == "rainfall")  # another region may be that dry
    assert result.status == 2 * is_refused
    assert (f"{name!r} seems to be in other units" in result.err) == is_refused
    assert cli(*command, tmp_path / "trusted", "--trust-units").status == 0


def test_a_killed_run_leaves_the_earlier_result_whole(fit, demo, tmp_path):
    fit(*FROG)
    folder = tmp_path / "out/Cloud_frog"
    before = everything_in(folder)
    stall = (
        "import sys, time, sdm_maxent.cli as cli, sdm_maxent.models.maxent as m;"
        "m.Maxent.save = lambda *_: time.sleep(60); cli.main(sys.argv[1:])"
    )
    arguments = ["fit", demo / "records.csv", demo / "layers", "--out", folder.parent, *FROG]
    with subprocess.Popen([sys.executable, "-c", stall, *arguments, "--overwrite"]) as process:
        while not list(folder.parent.glob("**/.unfinished*/**/records.gpkg")):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    left = everything_in(folder)
    assert {path: data for path, data in left.items() if ".unfinished" not in str(path)} == before
    assert fit(*FROG, "--overwrite").status == 0
    assert not list(folder.parent.rglob(".unfinished*"))


@pytest.mark.parametrize("limit", [20_000, 300_000, 480_000])
def test_a_full_disk_leaves_nothing_that_looks_finished(demo, tmp_path, limit):
    resource = pytest.importorskip("resource")
    arguments = ["fit", demo / "records.csv", demo / "layers", "--out", tmp_path / "out", *FROG]
    result = subprocess.run(
        [sys.executable, "-B", "-m", "sdm_maxent", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "disk full" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


def test_help_loads_no_numerical_library():
    code = (
        "import sys, sdm_maxent.cli as cli\n"
        "try: cli.main(['fit', '--help'])\n"
        "except SystemExit: print('numpy' in sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--regularization" in shown
    assert shown.endswith("False\n")


def test_the_summary_has_each_inputs_checksum(fit, demo, tmp_path):
    fit(*FROG)
    folder = tmp_path / "out/Cloud_frog"
    inputs = {
        Path(name).expanduser().resolve(): each for name, each in summary(folder)["inputs"].items()
    }
    for path in (demo / "records.csv", *(demo / "layers").glob("*.tif")):
        assert inputs[path.resolve()] == "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_summary_names_no_folder_that_was_not_typed(cli, demo, tmp_path, monkeypatch):
    (project := tmp_path / "secret-client/project").mkdir(parents=True)
    shutil.copy(demo / "records.csv", project)
    shutil.copytree(demo / "layers", project / "layers")
    monkeypatch.chdir(project)
    cli("fit", "records.csv", "layers", "--out", "../../out", *FROG, "--map-only")
    assert "records.csv" in (found := summary(tmp_path / "out/Cloud_frog"))["inputs"]
    assert "secret-client" not in str(found)


def test_likely_slips_are_pointed_out(fit, demo, layers, tmp_path):
    table = pd.read_csv(demo / "records.csv")
    table.loc[:20, "species"] = "cloud_frog"
    table.to_csv(tmp_path / "r.csv")
    options = "--map-only", "--thin", 10, "--species-column", "species"
    said = fit(*options, records=tmp_path / "r.csv", layers=layers).err
    assert "'Cloud frog' and 'cloud_frog' are taken as different" in said
    assert "--thin is in metres" in said
    assert "then the layers" in fit(records=layers, layers=tmp_path / "r.csv").err
    assert "Repeat the option" in fit("--categorical", "landcover,slope").err


def test_a_background_that_says_little_is_pointed_out(fit, demo, tmp_path):
    frogs = pd.read_csv(demo / "records.csv").query("species == 'Cloud frog'")
    frogs.to_csv(tmp_path / "frogs.csv")
    said = fit(*FROG, "--background-points", tmp_path / "frogs.csv").err
    assert "the map is flat" in said
    assert "that the background never reached" in said


def test_an_empty_or_flipped_layer_never_passes_for_range_change(fit, cli, layers, tmp_path):
    fit(*FROG)
    folder = tmp_path / "out/Cloud_frog"
    command = "predict", folder, layers, "--out", tmp_path / "p"
    alter(layers / "elevation.tif", np.negative)
    assert "opposite in sign" in cli(*command).err
    alter(layers / "elevation.tif", lambda x: x * np.nan)
    refused = cli(*command, "--present", folder)
    assert (refused.status, (tmp_path / "p").exists()) == (2, False)
    assert "elevation has no value anywhere" in refused.err
    assert cli(*command).status == 0
    assert "elevation has no value anywhere" in summary(tmp_path / "p")["notes"][-1]
