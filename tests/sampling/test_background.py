"""Target groups, and the conditions that they never reached."""

import json

import pytest
from studies import read

QUICK = "--background=1500", "--features=lq", "--out=a", "--json"


@pytest.mark.parametrize("group", ["ends", "cool"])
def test_conditions_that_the_group_never_visited_are_marked(case, cli, group):
    case("narrow-target-group")
    run = cli("fit", f"records-{group}.csv", "layers", f"--target-group=group-{group}.csv", *QUICK)
    summary, heat = json.loads(run.out), read("layers/temperature.tif")
    unvisited = abs(heat - 15) < 4 if group == "ends" else heat >= 15
    for marked in (read("a/Glass_frog/caution.tif") == 2, read("a/Glass_frog/novelty.tif") < 0):
        assert marked[unvisited].mean() > 0.98 and marked[~unvisited].mean() < 0.1
    suitable = read("a/Glass_frog/binary.tif") == 1
    share = summary["unsampled_km2"] / summary["suitable_km2"]
    assert share == pytest.approx(unvisited[suitable].mean(), abs=0.05)
    assert "never reached" in run.err


def test_the_records_can_be_their_own_target_group(cli, demo, tmp_path):
    layers = demo / "layers/slope.tif", demo / "layers/elevation.tif"

    def fit(name, *options, records=demo / "records.csv"):
        options = "--species=Dry lark", "--map-only", "--background=300", *options
        return cli("fit", records, *layers, *options, "--out", tmp_path / name).err

    assert "--target-group records" in fit("plain")
    assert "--target-group records" not in fit("word", "--target-group=records")
    fit("file", "--target-group", demo / "records.csv")
    plain, word, file = (
        read(tmp_path / name / "Dry_lark/suitability.tif").tobytes()
        for name in ("plain", "word", "file")
    )
    assert plain != word == file

    lines = (demo / "records.csv").read_text().splitlines()
    (tmp_path / "one.csv").write_text("\n".join(x for x in lines if x[:3] in ("spe", "Dry")))
    assert "needs other species" in fit(
        "one", "--target-group=records", records=tmp_path / "one.csv"
    )


def test_a_background_that_would_not_fit_in_memory_is_refused(cli, demo, tmp_path, monkeypatch):
    fit = "fit", demo / "records.csv", demo / "layers/slope.tif", "--map-only", "--out", tmp_path
    huge = "--background=10000000", "--species=Dry lark"
    assert cli(*fit, *huge).status == 0  # the island has fewer cells than the limit
    monkeypatch.setattr("sdm_maxent.sampling.predictors.MAX_BACKGROUND_VALUES", 6000)
    refused = cli(*fit, *huge, "--overwrite")
    assert refused.status == 2 and "may have 1,000 cells" in refused.err
