import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from virtual import landscape

import sdm_maxent as sdm


@pytest.fixture
def files(tmp_path):
    X, y, _ = landscape(cells=500, records=40)
    places = np.random.default_rng(0).uniform(0, 20, (len(X), 2))
    table = pd.concat(
        [pd.DataFrame({"species": "newt", "x": places[:, 0], "y": places[:, 1]}), X], axis=1
    )
    table[y == 1].to_csv(tmp_path / "samples.csv", index=False, sep=";", decimal=",")
    table[y == 0].fillna(-9999).to_csv(tmp_path / "background.csv", index=False)
    return tmp_path / "samples.csv", tmp_path / "background.csv", X, y


def test_minus_9999_and_blanks_are_gaps(files):
    samples, background, X, y = files
    found_X, found_y = sdm.read_swd(samples, background)
    pd.testing.assert_frame_equal(found_X, X)
    assert (found_y == y).all()


def test_fit_and_predict_on_tables(cli, files, tmp_path):
    samples, background, X, y = files
    lines = samples.read_text().splitlines()
    samples.write_text("\n".join([*lines, lines[1], "newt;1;1" + ";-9999" * 6]))
    result = cli(
        "fit", samples, background, "--categorical=cover", "--lambdas", "--json", "--out", tmp_path
    )
    summary, folder = json.loads(result.out), tmp_path / "newt"
    assert summary["records"]["fates"] == {"used": 40, "duplicate": 1, "outside the study area": 1}
    assert summary["scores"]["auc"] > 0.6
    assert len(gpd.read_file(folder / "records.gpkg")) == 42

    expected = sdm.Maxent(categorical=["cover"]).fit(X, y).predict(X[y == 0])
    complete = X[y == 0].notna().all(axis=1)
    for model, mapped in (
        ("model.sdm", expected),
        ("model.lambdas", np.where(complete, expected, np.nan)),
    ):
        out = tmp_path / model.replace(".", "-")
        assert cli("predict", folder / model, background, "--out", out).status == 0
        np.testing.assert_allclose(
            pd.read_csv(out / "predictions.csv")["cloglog"],
            mapped,
            atol=1e-3 if "lambdas" in model else 1e-9,
        )


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ("height", "hight", [], "'height'"),
        ("\nnewt;", "\nnewt;1;1;high;1;1;1;1;1\nnewt;", [], "line 2 has 'high' under height"),
        ("", "", ["--thin", "100"], "--thin does not go with SWD"),
        ("", "", ["--categorical", "cuver"], "Did you mean 'cover'"),
    ],
)
def test_bad_tables_name_their_cause(cli, files, tmp_path, old, new, options, cause):
    samples, background, *_ = files
    samples.write_text(samples.read_text().replace(old, new, 1))
    result = cli("fit", samples, background, *options, "--out", tmp_path / "out")
    assert (result.status, (tmp_path / "out").exists()) == (2, False)
    assert cause in result.err


def test_maxents_own_files(cli, shared, tmp_path):
    data = shared / "maxent-reference"
    files = data / "samples.csv", data / "background.csv"
    result = cli(
        "fit",
        *files,
        "--categorical=biome",
        "--no-averaging",
        "--map-only",
        "--json",
        "--out",
        tmp_path,
    )
    assert json.loads(result.out)["records"]["used"] == 116
    assert json.loads(result.out)["scores"]["regularized_gain"] > 1.4183


def test_a_written_lambdas_file_redraws_the_complete_cells(cli, demo, tmp_path):
    options = "--species", "Cloud frog", "--map-only", "--lambdas", "--out", tmp_path
    cli("fit", demo / "records.csv", demo / "layers", *options)
    ours, theirs = (
        sdm.predict_map(sdm.load_model(tmp_path / "Cloud_frog" / name), demo / "layers").values
        for name in ("model.sdm", "model.lambdas")
    )
    complete = ~np.isnan(theirs)
    assert 0.4 < complete.sum() / (~np.isnan(ours)).sum() < 0.8
    np.testing.assert_allclose(theirs[complete], ours[complete], atol=1e-3)  # it is rounded


def test_tables_are_tuned_and_jackknifed_like_rasters(cli, files, tmp_path):
    options = "--categorical=cover", "--tune", "--features=lq", "--jackknife", "--out", tmp_path
    assert cli("fit", *files[:2], *options).status == 0
    assert pd.read_csv(tmp_path / "newt/tuning.csv")["chosen"].sum() == 1
    assert set(pd.read_csv(tmp_path / "newt/jackknife.csv")["layer"]) == set(files[2])


def test_rows_at_one_place_with_other_values_are_other_records(cli, files, tmp_path):
    samples, background, X, y = files
    table = pd.read_csv(samples, sep=";", decimal=",").assign(x=np.arange(40) // 4 + 0.5, y=1.5)
    table, maps = table.drop_duplicates(), []
    for name, rows in (("forth", table), ("back", table[::-1])):
        pd.concat([rows, rows[:1]]).to_csv(samples, index=False)
        cli(
            "fit",
            samples,
            background,
            "--categorical=cover",
            "--map-only",
            "--out",
            tmp_path / name,
        )
        records = gpd.read_file(tmp_path / name / "newt/records.gpkg")
        assert records["fate"].tolist() == ["used"] * len(table) + ["duplicate"]
        assert records["reason"].iloc[-1] == "the same as row 2"
        maps.append(sdm.load_model(tmp_path / name / "newt/model.sdm").predict(X[y == 0]))
    np.testing.assert_allclose(*maps, atol=1e-6)
