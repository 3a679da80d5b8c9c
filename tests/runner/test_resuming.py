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
