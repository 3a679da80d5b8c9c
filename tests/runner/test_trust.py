"""A study's results are those of `fit`, are never stale or mixed, and lose and leak nothing."""

import os
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from climates import CRS, KM, NOW, holed, records, summary, write_stack
from studies import assert_same_maps, done_by

from sdm_maxent import InputError
from sdm_maxent.notes import option
from sdm_maxent.runner import run as running
from sdm_maxent.runner.run import run

HEAD = f"""\
records = "records.csv"
layers = "now"
out = "out"
occurrence_crs = "{CRS}"
features = "lq"
map_only = true
"""
EDITOR = """
import sqlite3, sys
file = sqlite3.connect("a.gpkg", isolation_level=None)
file.execute("PRAGMA journal_mode = WAL")
for statement in sys.stdin:
    print(len(file.execute(statement).fetchall()))
"""
CHOICES = {
    "buffer": [2.5, 4],
    "thin": [2000],
    "snap": [2000],
    "missing": ["listwise", "spatial", "mean"],
    "background": [300],
    "seed": [5],
    "target_group": ["records"],
    "area": ["soil"],
    "max_vif": [1.5],
}


@pytest.fixture
def small(tmp_path, monkeypatch):
    """Write a study of three species, with these further lines, in the working directory."""
    monkeypatch.chdir(tmp_path)
    layers = NOW | {"soil": holed(NOW["soil"], np.s_[:5])}
    write_stack(tmp_path / "now", {name: holed(x, np.s_[12:14]) for name, x in layers.items()})
    species = [records(name, best) for name, best in {"mole": 12, "shrew": 15, "vole": 18}.items()]
    pd.concat(species).to_csv("records.csv", index=False)

    def write(lines="", name="study.toml"):
        Path(name).write_text(HEAD + lines, encoding="utf-8")
        return name

    return write


def assert_as_fit(study, cli, settings, workers, out):
    run(study("".join(f"{k} = {v!r}\n" for k, v in settings.items())), out, workers=workers)
    options = [part for name, value in settings.items() for part in (option(name), value)]
    options = ["records.csv" if part == "records" else part for part in options]
    same = "--occurrence-crs", CRS, "--features", "lq", "--map-only", "--out", out / "fit"
    for species in ("mole", "shrew", "vole"):  # each alone, so that none can affect another
        assert cli("fit", "records.csv", "now", *options, *same, "--species", species).status == 0
    assert_same_maps(out / "current", out / "fit")


@pytest.mark.usefixtures("in_process", "no_pictures")
def test_any_settings_order_and_batches_give_the_maps_of_fit(small, cli, tmp_path):
    rng, table = np.random.default_rng(0), pd.read_csv("records.csv")
    halves = [np.split(rng.permutation([*CHOICES]), [4]) for _ in range(2)]
    for draw, names in enumerate(half for both in halves for half in both):
        settings = {str(name): CHOICES[name][draw % len(CHOICES[name])] for name in names}
        renamed = dict(
            zip(table["species"].unique(), rng.permutation(table["species"].unique()), strict=True)
        )
        table.replace(renamed).sample(frac=1, random_state=draw).to_csv("records.csv", index=False)
        assert_as_fit(small, cli, settings, 1 + draw % 3, tmp_path / str(draw))


@pytest.mark.usefixtures("no_pictures")
def test_real_workers_give_the_maps_of_fit(small, cli, tmp_path):
    assert_as_fit(small, cli, {"buffer": 4, "snap": 2000}, 2, tmp_path / "real")


@pytest.mark.usefixtures("in_process", "no_pictures")
class TestRunningAgain:
    def test_with_the_records_as_target_group_each_species_depends_on_all(self, small):
        path = small('target_group = "records"')
        run(path)
        pd.read_csv("records.csv")[:-20].to_csv("records.csv", index=False)  # voles
        assert len(done_by(run(path))) == 3

    @pytest.mark.parametrize("lines", ['area = "a.gpkg"', '[regions]\nfile = "a.gpkg"'])
    def test_an_edit_that_is_still_in_the_wal_file_counts(self, small, lines):
        boxes = [shapely.box(*(KM * (0, 30)), *(KM * (40, top))) for top in (15, 0)]
        gpd.GeoDataFrame({"name": ["a", "a"]}, geometry=boxes, crs=CRS).to_file("a.gpkg")
        path = small(f'species = "vole"\n{lines}')
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen([sys.executable, "-uc", EDITOR], **pipes) as qgis:

            def after(statement):
                print(statement, file=qgis.stdin)
                qgis.stdout.readline()
                return Path("a.gpkg").read_bytes(), run(path).table["cells_mapped"][0]

            stored, cells = after("SELECT * FROM a")
            assert cells == 28 * 40
            assert after("DELETE FROM a WHERE fid = 2") == (stored, 15 * 40)

    def test_statistics_beside_a_layer_redo_nothing(self, small):
        path = small('species = "vole"\n[scenarios.same]\nlayers = "now"')
        run(path)
        with rasterio.open("now/heat.tif") as raster:
            raster.stats()
        assert Path("now/heat.tif.aux.xml").exists()
        assert done_by(run(path)) == set()

    def test_no_edit_of_the_table_or_the_project_is_lost(self, small):
        out, names = run(small('species = "vole"')).out, ("results.csv", "project.qgs")
        for name in names:
            (out / name).write_text("mine", encoding="utf-8")
        run("study.toml")
        assert [(out / name).read_text(encoding="utf-8") for name in names] == ["mine", "mine"]

        notes = run(small('species = "mole"')).notes
        assert list(pd.read_csv(out / "results.csv")["species"]) == ["mole"]
        run(small('species = "vole"'))  # after no further edit
        kept = {path.name: path.read_text(encoding="utf-8") for path in out.glob("*edited*")}
        assert kept == {"results-edited-1.csv": "mine", "project-edited-1.qgs": "mine"}
        assert all(any(name in note for note in notes) for name in kept)

    def test_a_job_that_is_redone_keeps_an_edited_style(self, small):
        style = run(small('species = "vole"')).out / "current/vole/suitability.qml"
        style.write_text("mine", encoding="utf-8")
        os.utime(style, (later := style.stat().st_mtime + 60, later))
        run(small('species = "vole"\nseed = 1'))
        (kept,) = style.parent.glob("*edited*")
        assert (kept.name, kept.read_text(encoding="utf-8")) == ("suitability-edited-1.qml", "mine")

    def test_two_studies_cannot_share_a_folder_at_once(self, small, monkeypatch):
        work = running._work

        def meanwhile(*arguments):
            with pytest.raises(InputError, match="Another run"):
                run(small('species = "mole"', "other.toml"))
            work(*arguments)

        monkeypatch.setattr(running, "_work", meanwhile)
        out = run(small('species = "vole"')).out
        assert [path.name for path in (out / "current").iterdir()] == ["vole"]

    def test_results_hold_no_path_that_was_not_typed(self, small, tmp_path_factory):
        write_stack(Path("empty"), {name: x * np.nan for name, x in NOW.items()})
        scenarios = '[scenarios.a]\nlayers = "now"\n[scenarios.b]\nlayers = "empty"'
        path = small(f'species = "vole"\narea = "now/soil.tif"\n{scenarios}')
        out = tmp_path_factory.mktemp("elsewhere")
        assert list(run(path, out).table["status"]) == ["done", "done", "failed"]
        files = [file for file in out.rglob("*") if file.suffix in (".json", ".csv", ".html")]
        texts = [file.read_text(encoding="utf-8") for file in files if file.name[0] != "."]
        assert not [text for text in texts if tmp_path_factory.getbasetemp().name in text]
        facts = summary(out / "current/vole")
        assert Path(facts["settings"]["area"]) == Path("now/soil.tif")
        assert "records.csv" in facts["inputs"]
