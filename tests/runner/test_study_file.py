import re
import shutil
import tomllib
from dataclasses import replace

import pytest
from studies import quoted

from sdm_maxent import InputError
from sdm_maxent.cli.starters import starter
from sdm_maxent.runner.study import load_study
from sdm_maxent.settings import Settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_usual_encoding_gives_the_same_study(tmp_path, encoding, newline):
    (tmp_path / "données" / "couches").mkdir(parents=True)
    (tmp_path / "données" / "relevés.csv").touch()
    lines = ["records = 'données\\relevés.csv'", 'layers = "données/couches"', 'species = "Ñandú"']
    (tmp_path / "a.toml").write_bytes(newline.join(lines).encode(encoding))
    study = load_study(tmp_path / "a.toml")
    assert study.records == tmp_path / "données" / "relevés.csv"
    assert study.layers == (tmp_path / "données" / "couches",)
    assert study.settings.species == ("Ñandú",)
    assert study.out == tmp_path / "a-results"


def test_pasted_spaces_and_accents_are_plain_ones(study):
    pasted = study('species =\u00a0"N\u0303andu\u0301\u00a0overo"')
    assert load_study(pasted).settings.species == ("\u00d1and\u00fa overo",)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("regularisation = 2", "Did you mean 'regularization'"),
        ("[scenario.hot]\nlayers = 'x'", "Did you mean 'scenarios'"),
        ("species = \u201cCloud frog\u201d", "line 6.*curly quotes"),
        (r'bias = "C:\data\effort.tif"', "line 6.*backslash"),
        (r'bias = "data\temp.tif"', "backslash between double quotes"),
        ("regularization = 1,5", "decimal point"),
        ("clamp = False", "small letters"),
        ("missing = listwise", "text in quotes"),
        ('species = "Cloud frog", "Dry lark"', "list in brackets"),
        ("seed\u200b= 1", "invisible space"),
        ("background = 5", "given before"),
        ("[overrides.Cloud frog]", "spaces in quotes"),
        ("[scenarios.ssp2.6]\nlayers = '.'", "dot in quotes"),
        ("[scenarios.Current]\nlayers = '.'", "its own use"),
        ("[scenarios]\nhot = 'future'", "its own section"),
        ("[regions]\nfile = 'records.csv'\nseed = 1", "seed cannot be set here"),
        ('seed = "one"', "seed must be a whole number"),
        ('bias = "absent.tif"', "absent.tif does not exist"),
        ('species = "Cloud frogs"', "Did you mean 'Cloud frog'"),
        ('[overrides."Cloud frogs"]\nseed = 1', "Did you mean 'Cloud frog'"),
        ('[overrides."Dry lark"]\nregularization = -1', "Dry lark.*above 0"),
        ('[overrides."Dry lark"]\ncategorical = "landcovers"', "Dry lark.*'landcover'"),
        ("[regions]\nfile = REGIONS\nnames = 'Nort'", "Did you mean 'North'"),
        ("[regions]\nfile = REGIONS\nname_column = 'names'", "Did you mean 'name'"),
        (
            "[scenarios.hot]\nlayers = SLOPE",
            "needs elevation.*\\nunchanged=\\['elevation', 'greenness'",
        ),
        ("[scenarios.hot]\nlayers = SLOPE\nwithout = 'slopes'", "Did you mean 'slope'"),
    ],
)
def test_a_bad_study_stops_before_any_work(study, cli, demo, tmp_path, lines, message):
    lines = lines.replace("REGIONS", quoted(demo / "regions.geojson"))
    result = cli("run", study(lines.replace("SLOPE", quoted(demo / "future" / "slope.tif"))))
    assert result.status == 2
    assert re.search(f"study.toml.*{message}", result.err, re.DOTALL), result.err
    assert not (tmp_path / "out").exists()


def test_paths_start_from_the_file_and_never_from_the_working_directory(
    study, demo, tmp_path, monkeypatch
):
    monkeypatch.chdir(demo)
    with pytest.raises(InputError, match="does not exist"):
        load_study(study('area = "regions.geojson"'))
    shutil.copy(demo / "regions.geojson", tmp_path)
    assert load_study(study('area = "regions.geojson"')).settings.area.parent == tmp_path
    assert load_study(study('area = "elevation"')).settings.area == "elevation"


def test_a_dry_run_lists_the_jobs_and_writes_nothing(cli, demo, tmp_path):
    result = cli("run", demo / "study.toml", "--dry-run", "--out", tmp_path / "out")
    assert result.status == 0
    assert "to do       Dry lark (South, warmer)" in result.err
    assert "12 to do" in result.err
    assert not list(tmp_path.iterdir())


def test_the_starter_runs_as_it_is_and_is_never_replaced(cli, demo, tmp_path):
    shutil.copy(demo / "records.csv", tmp_path)
    shutil.copytree(demo / "layers", tmp_path / "layers")
    assert cli("init", tmp_path / "study.toml").status == 0
    assert "4 to do" in cli("run", tmp_path / "study.toml", "--dry-run").err
    assert cli("init", tmp_path / "records.csv").status == 2
    assert (tmp_path / "records.csv").read_bytes() == (demo / "records.csv").read_bytes()


@pytest.mark.parametrize("setting", Settings.of("fit"), ids=lambda setting: setting.name)
def test_the_starter_shows_every_setting_with_its_default(setting):
    line = re.search(rf"^#({setting.name} = .*)", starter(), re.MULTILINE)[1]
    if setting.default not in (None, ()):
        assert replace(Settings(), **tomllib.loads(line)) == Settings()
    else:
        assert setting.metadata["metavar"] in line
