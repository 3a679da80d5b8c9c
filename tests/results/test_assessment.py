"""What `fit` and `predict` write besides the map, reopened and recomputed."""

import json
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio.transform import Affine
from sklearn.metrics import roc_auc_score
from small_rasters import write

import sdm_maxent as sdm
from sdm_maxent import evaluation as ev
from sdm_maxent.cli import main
from sdm_maxent.evaluation.validation import hold_out

KM = Affine(1000, 0, 4321000, 0, -1000, 3210000)  # cells of exactly 1 km2
CRS, SHAPE = "EPSG:3035", (30, 40)


def layers(folder, warming=0, transform=KM, crop=np.s_[:, :]):
    rows, cols = np.indices(SHAPE).astype("float32")
    rain = np.random.default_rng(0).random(SHAPE, "float32")
    rain[5:14, 8:30] = np.nan
    cover = np.where((rows > 26) & (warming > 0), 9, rows % 3).astype("uint8")
    for name, values in {"heat": cols + rows / 50 + warming, "rain": rain, "cover": cover}.items():
        write(folder / f"{name}.tif", values[crop], transform, CRS)
    return folder


def sites(cells):
    rows, cols = np.divmod(cells, SHAPE[1])
    return pd.DataFrame({"x": KM.c + 1000 * cols + 500, "y": KM.f - 1000 * rows - 500})


def band(path, number=1):
    with rasterio.open(path) as raster:
        return raster.read(number)


def summary(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


class Site:
    def __init__(self, folder):
        self.folder, self.layers = folder, layers(folder / "layers")
        self.future, self.truth = layers(folder / "future", 6), np.arange(1200) % 40 - 20.0
        self.truth = np.exp(-((self.truth / 4) ** 2) / 2)
        chances = self.truth / self.truth.sum()
        self.cells = np.random.default_rng(0).choice(1200, 60, replace=False, p=chances)
        self.records = sites(self.cells).assign(species="vole", zone=list("abc") * 20)

    def fit(self, out, *options, records=None, source=None):
        path = out.with_suffix(".csv")
        (self.records if records is None else records).to_csv(path, index=False)
        options = (*options, *(() if source else ("--categorical", "cover")))
        arguments = ["fit", path, source or self.layers, "--occurrence-crs", CRS, "--out", out]
        return main([*map(str, [*arguments, "--area", "all", *options])])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    assert site.fit(site.folder / "out") == 0
    site.result = site.folder / "out" / "vole"
    site.model = site.result / "model.sdm"
    return site


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("sdm_maxent.report.pages.reports.fit_page", lambda *arguments: "")


def test_areas_are_those_of_the_written_map(site):
    found, suitability = summary(site.result), band(site.result / "suitability.tif")
    assert (band(site.result / "binary.tif") == (suitability >= found["threshold"])).all()
    assert found["suitable_km2"] == pytest.approx(band(site.result / "binary.tif").sum(), rel=1e-4)
    table = pd.read_csv(site.result / "thresholds.csv")
    for row in table.itertuples():
        assert row.suitable_km2 == pytest.approx((suitability >= row.threshold).sum(), rel=1e-4)
        assert row.training_omission == pytest.approx(
            np.mean(suitability.flat[site.cells] < row.threshold)
        )
    assert table.set_index("rule")["training_omission"]["min-presence"] == 0


def test_a_saved_model_gives_the_same_scores_and_uncertainty_in_python(site):
    model, found = sdm.load_model(site.model), summary(site.result)
    assert found["validation"]["method"] == "block" and found["verdict"]["grade"] == "good"
    pd.testing.assert_frame_equal(ev.cross_validate(model), pd.read_csv(site.result / "scores.csv"))
    values = np.array([band(site.layers / f"{name}.tif").ravel() for name in model.layers_])
    maps = [trial.model.predict_values(values) for trial in hold_out(model, ev.folds_for(model))]
    spread = band(site.result / "uncertainty.tif").ravel()
    np.testing.assert_allclose(spread, np.std(maps, axis=0, ddof=1), atol=1e-6)


def test_map_only_writes_and_imports_nothing_of_the_evaluation(site, tmp_path):
    arguments = ["fit", site.folder / "out.csv", site.layers, "--out", tmp_path, "--map-only"]
    arguments = [*map(str, arguments), "--occurrence-crs", CRS, "--categorical", "cover"]
    code = f"import sys, sdm_maxent.cli as c; c.main({arguments!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert not {"matplotlib", "sdm_maxent.evaluation.validation"} & {*loaded.split()}
    written = {path.name for path in (tmp_path / "vole").glob("*.[tch]*")}
    assert written == {"suitability.tif", "coverage.tif", "model.sdm.training"}
    assert summary(tmp_path / "vole")["suitable_km2"] == summary(site.result)["suitable_km2"]


@pytest.mark.parametrize(
    "missing", ["aware-single", "mean", "em", "direct-ml", "spatial", "listwise"]
)
def test_every_gap_method_is_scored(site, tmp_path, no_report, missing):
    assert site.fit(tmp_path / "o", "--missing", missing) == 0
    found = summary(tmp_path / "o/vole")
    assert found["scores"]["auc"] > 0.75
    assert found["validation"]["records_tested"] == found["records"]["used"]
    holes = band(tmp_path / "o/vole/binary.tif") == 255
    assert holes.sum() == (9 * 22 if missing == "listwise" else 0)
    apart = pd.read_csv(tmp_path / "o/vole/scores.csv")["held_out"]
    assert ("gappy cells" in set(apart)) == (missing != "listwise")


@pytest.mark.parametrize(
    ("records", "layer", "options", "grade"),
    [
        (2, "heat", ["--min-records", 2, "--features", "lq", "--regularization", 0.1], "untested"),
        (3, "heat", ["--tune", "--jackknife", "--bootstrap", 3, "--null-models", 3], "too few"),
        (60, "cover", ["--categorical", "cover", "--regularization", 9], "no pattern"),
    ],
)
def test_scant_data_get_a_report_and_no_confident_verdict(
    site, tmp_path, records, layer, options, grade
):
    source, few = site.layers / f"{layer}.tif", site.records[:records]
    assert site.fit(tmp_path / "o", *options, records=few, source=source) == 0
    found = summary(tmp_path / "o/vole")
    assert found["verdict"]["grade"].startswith(grade) and found["scores"]["boyce"] is None
    page = (tmp_path / "o/vole/report.html").read_text(encoding="utf-8")
    assert grade.capitalize() in page and " nan" not in page and ">nan" not in page


def test_the_users_folds_are_used_and_recorded(site, tmp_path, no_report):
    assert site.fit(tmp_path / "o", "--fold-column", "zone") == 0
    records = gpd.read_file(tmp_path / "o/vole/records.gpkg")
    assert list(records["held_out_in"]) == list(site.records["zone"])
    model = sdm.fit(
        site.records, site.layers, occurrence_crs=CRS, categorical="cover", fold_column="zone"
    )
    assert list(ev.cross_validate(model)["held_out"][-3:]) == ["fold a", "fold b", "fold c"]


def test_tuning_keeps_what_the_user_fixed(site):
    model = sdm.fit(
        site.records,
        site.layers,
        occurrence_crs=CRS,
        categorical="cover",
        tune=True,
        regularization=2,
    )
    table = ev.tuning_table(model)
    assert set(table["regularization"]) == {2} and len(table) == 4
    assert model.features != "l"  # the species has a hump
    assert model.about_.threshold == ev.threshold(model)


def test_a_bias_raster_takes_away_the_credit_for_effort(site, tmp_path, no_report):
    effort = write(tmp_path / "effort.tif", site.truth.reshape(SHAPE), KM, CRS)
    assert site.fit(tmp_path / "o", "--bias", effort, "--null-models", 9) == 0
    scores = summary(tmp_path / "o/vole")["scores"]
    assert scores["auc"] < 0.6 and scores["null_p_value"] > 0.1


@pytest.mark.parametrize("form", ["wide", "long"])
def test_a_survey_is_scored_on_the_written_map(site, tmp_path, no_report, form):
    cells = np.arange(0, 1200, 7)
    present = (np.random.default_rng(1).random(len(cells)) < site.truth[cells]).astype(float)
    survey = sites(np.r_[cells, 20, 5000]).assign(vole=[*present, np.nan, 1], shrew=1)
    if form == "long":
        survey = survey.melt(["x", "y"], var_name="species", value_name="presence")
    survey.to_csv(tmp_path / "survey.csv", index=False)
    assert (
        site.fit(tmp_path / "o", "--survey", tmp_path / "survey.csv", "--missing", "spatial") == 0
    )
    (found,) = pd.read_csv(tmp_path / "o/vole/survey.csv").itertuples()
    mapped = band(tmp_path / "o/vole/suitability.tif").flat[cells]
    assert found.auc == pytest.approx(roc_auc_score(present, mapped), abs=1e-3)
    assert (found.presences, found.absences) == (present.sum(), (present == 0).sum())
    assert found.unmapped_sites == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--map-only", "--jackknife"], "--map-only skips"),
        (["--map-only", "--folds", "random"], "--map-only skips"),
        (["--fold-column", "zone", "--folds", "block"], "only one of"),
        (["--fold-column", "zoen"], "Did you mean 'zone'"),
        (["--fold-column", "species"], "in 1 fold"),
        (["--threshold", "max-ss"], "Did you mean 'max-sss'"),
        (["--threshold", "7"], "between 0 and 1"),
        (["--bootstrap", "1"], "at least 2"),
    ],
)
def test_bad_settings_are_refused_with_nothing_written(
    site, tmp_path, capsys, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    assert site.fit(tmp_path / "o", *options) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "o").exists()


def test_a_projection_flags_new_values_and_new_classes(site, tmp_path, cli):
    assert cli("predict", site.model, site.future, "--out", tmp_path).status == 0
    heat, cover = (band(site.future / f"{name}.tif") for name in ("heat", "cover"))
    top = band(site.layers / "heat.tif").max()
    with rasterio.open(tmp_path / "novelty.tif") as raster:
        (mess, limiting), classes = raster.read(), json.loads(raster.tags()["classes"])
    unknown = np.isnan(band(site.future / "rain.tif"))
    expected = np.select([cover == 9, heat > top, unknown], [1, 2, np.nan])
    np.testing.assert_array_equal(limiting, expected)
    assert (classes["1"], classes["2"]) == ("cover", "heat")
    np.testing.assert_allclose(
        mess[limiting == 2], 100 * (1 - heat / top)[limiting == 2], atol=1e-3
    )
    assert summary(tmp_path)["novel_km2"] == pytest.approx((mess < 0).sum(), rel=1e-4)


@pytest.mark.parametrize("present", ["map", "folder", "layers"])
def test_range_change_on_another_extent(site, tmp_path, cli, present):
    crop, moved = np.s_[4:, 7:33], KM * Affine.translation(7, 4)
    future = layers(tmp_path / "future", 6, moved, crop)
    source = {"map": site.result / "suitability.tif", "folder": site.result, "layers": site.layers}
    out = tmp_path / "o"
    assert (
        cli("predict", site.model, future, "--out", out, "--present", source[present]).status == 0
    )
    now, then = band(site.result / "binary.tif")[crop] == 1, band(out / "binary.tif") == 1
    expected = np.select([now & ~then, now & then, then], [1, 2, 3])
    assert (band(out / "change.tif") == expected).all()
    for code, name in enumerate(("lost", "kept", "gained"), 1):
        assert (
            0
            < summary(out)["change"][f"{name}_km2"]
            == pytest.approx((expected == code).sum(), rel=1e-4)
        )


def test_cells_that_the_present_lacks_are_no_gain(site, tmp_path, cli):
    half = layers(tmp_path / "half", crop=np.s_[:15, :])
    out = tmp_path / "o"
    assert cli("predict", site.model, site.layers, "--out", out, "--present", half).status == 0
    assert (band(out / "change.tif")[15:] == 255).all()
    change = summary(out)["change"]
    assert change["gained_km2"] == change["lost_km2"] == 0
    assert change["not_compared_km2"] == pytest.approx(600, rel=1e-4)


def test_range_change_refuses_another_models_map(site, tmp_path, cli):
    options = ("--out", tmp_path / "o", "--present", site.result, "--without", "rain")
    assert "not this model's" in cli("predict", site.model, site.future, *options).err
    assert not (tmp_path / "o").exists()


def test_a_model_without_a_layer_gets_its_own_threshold(site, tmp_path, cli):
    cli("predict", site.model, site.layers, "--out", tmp_path, "--without", "heat")
    refitted = sdm.load_model(site.model).without("heat").thresholds_["max-sss"]
    assert summary(tmp_path)["threshold"] == refitted != summary(site.result)["threshold"]
    assert "model_verdict" not in summary(tmp_path)  # the grade was that of another model


def test_a_lambdas_file_is_projected_without_novelty(site, tmp_path, cli):
    model = tmp_path / "vole.lambdas"
    model.write_text(
        "heat, 3.0, 0.0, 40.0\nlinearPredictorNormalizer, 3.0\ndensityNormalizer, 300.0\n"
        "numBackgroundPoints, 1200\nentropy, 6.5\n",
        encoding="utf-8",
    )
    start = ("predict", model, site.future, "--out", tmp_path / "o")
    assert "needs a threshold" in cli(*start, "--present", site.layers).err
    assert cli(*start).status == 0
    assert {path.stem for path in (tmp_path / "o").glob("*.tif")} == {"suitability", "coverage"}
    assert summary(tmp_path / "o")["suitable_km2"] is None
    assert cli(*start, "--overwrite", "--present", site.layers, "--threshold", 0.5).status == 0
    assert summary(tmp_path / "o")["change"]["gained_km2"] == pytest.approx(6 * 30, rel=1e-4)
