import json
import shutil

from studies import finished


def test_a_stopped_fit_goes_on_but_replaces_nothing_else(cli, demo, tmp_path):
    layers = demo / "layers/slope.tif", demo / "layers/elevation.tif"
    fit = "fit", demo / "records.csv", *layers, "--map-only", "--background=200", "--out", tmp_path
    whole = json.loads(cli(*fit, "--json").out)
    assert cli(*fit).status == 2
    shutil.rmtree(tmp_path / "Dry_lark")
    before = finished(tmp_path)
    assert cli(*fit, "--seed=1").status == 2
    assert json.loads(cli(*fit, "--json").out) == whole
    assert finished(tmp_path).items() > before.items()


def test_a_resumed_fit_makes_a_damaged_species_again(cli, demo, tmp_path):
    layers = demo / "layers/slope.tif", demo / "layers/elevation.tif"
    fit = "fit", demo / "records.csv", *layers, "--map-only", "--background=200", "--out", tmp_path
    cli(*fit)
    whole = (path := tmp_path / "Cloud_frog/suitability.tif").read_bytes()
    path.write_bytes(whole[:100])
    assert "3 species were done already" in cli(*fit).err
    assert path.read_bytes() == whole


def test_the_summary_names_no_folder_that_was_not_typed(cli, demo, tmp_path, monkeypatch):
    project = tmp_path / "clients/secret/project"
    shutil.copytree(demo / "layers", project / "layers")
    shutil.copy(demo / "records.csv", project)
    monkeypatch.chdir(project)
    far, quick = "../../../far", ("--map-only", "--species=Dry lark", "--background=200")
    assert cli("fit", "records.csv", "layers", "--out", far, *quick).status == 0
    monkeypatch.chdir(tmp_path)
    present = "--present", "far/Dry_lark", "--unchanged", "slope", "--map-only"
    assert cli("predict", "far/Dry_lark", demo / "future", *present, "--out", "then").status == 0
    for folder in ("far/Dry_lark", "then"):
        text = (tmp_path / folder / "summary.json").read_text()
        assert "slope.tif" in text and "secret" not in text
