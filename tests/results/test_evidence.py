"""Every headline says what it rests on, and the parts of an area add up to it."""

import html
import re
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from climates import CRS, KM, NOW, SHAPE, bands, climate, holed, records, summary, write_stack
from sklearn.metrics import roc_auc_score

import sdm_maxent as sdm
from sdm_maxent.cli import messages
from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.scores import boyce
from sdm_maxent.maps.patches import cell_shares
from sdm_maxent.report.text import headlines

QUICK = {"occurrence_crs": CRS, "area": "all", "features": "lq"}
SOIL = holed(NOW["soil"], np.s_[18:])


def said(result):
    lines = messages.fit_lines if "records" in result.summary else messages.projection_lines
    return " ".join(lines(result.summary, Path()))


def text_of(page):
    page = re.sub(r"(?s)<(style|script)>.*?</\1>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def places(cells, **columns):
    x, y = KM * (np.array(np.divmod(cells, SHAPE[1]))[::-1] + 0.5)
    return pd.DataFrame({"x": x, "y": y, **columns})


def box(left, top, right, bottom):
    """From columns and rows."""
    return shapely.box(*(KM * (left, bottom)), *(KM * (right, top)))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    write_stack(home / "now", NOW)
    write_stack(home / "gappy", NOW | {"soil": SOIL})
    write_stack(home / "warm", NOW | climate(2, 1.1))
    return home


@pytest.fixture(scope="module")
def fit(home):
    return sdm.assess(sdm.fit(records(), home / "now", **QUICK), home / "now")


def test_the_suitable_area_is_split_by_its_evidence(home):
    result = sdm.assess(sdm.fit(records(), home / "gappy", **QUICK), home / "gappy")
    suitable, estimated = result.binary.values == 1, result.raster("coverage", 2).values > 0
    cells = {"measured": SOIL == SOIL, "estimated": estimated}
    cells["missing"] = np.isnan(SOIL) & ~estimated
    parts = result.summary["suitable_by_evidence_km2"]
    assert parts == pytest.approx({kind: (own & suitable).sum() for kind, own in cells.items()})
    assert sum(parts.values()) == pytest.approx(result.summary["suitable_km2"])
    on_gaps = f"{np.isnan(SOIL)[suitable].mean():.0%}"
    assert f"{on_gaps} rests on gaps" in said(result)
    assert f"{on_gaps} of the suitable area rests on gaps" in text_of(result.report)


def test_listwise_tells_its_unmapped_area(home):
    model = sdm.fit(records(), home / "gappy", missing="listwise", **QUICK)
    result = sdm.assess(model, home / "gappy")
    assert result.summary["unmapped_km2"] == pytest.approx(np.isnan(SOIL).sum())
    for words in (said(result), text_of(result.report)):
        assert "40% of the study area is unmapped" in words


def test_familiar_and_novel_habitat_are_apart(home, fit):
    future = sdm.project(fit.model, home / "warm")
    novel, suitable, facts = future.novelty.values < 0, future.binary.values == 1, future.summary
    assert 0 < facts["suitable_novel_km2"] == pytest.approx((novel & suitable).sum())
    assert 0 < facts["suitable_familiar_km2"] == pytest.approx((~novel & suitable).sum())
    lead = f"{(~novel & suitable).sum()} km² are suitable in familiar conditions"
    assert lead in text_of(future.report) and "layers of <b>warm</b>" in future.report
    assert f"The model is graded {fit.summary['verdict']['grade']}" in text_of(future.report)
    assert f"The model's verdict: {fit.summary['verdict']['grade']}" in said(future)


@pytest.mark.parametrize("is_set", [False, True])
def test_no_extrapolation_leaves_novel_cells_out_everywhere(home, fit, is_set):
    layers = {"warm": home / "warm", "same": home / "now"} if is_set else home / "warm"
    zones = gpd.GeoSeries([box(0, 0, 40, 30)], crs=CRS)
    whole = sdm.project(fit.model, layers, present=home / "now")
    cut = sdm.project(fit.model, layers, present=home / "now", zones=zones, extrapolation=False)
    novel = whole.novelty.values < 0
    for name in ("suitability", "binary", "change", "caution", *("kept", "agreement") * is_set):
        assert (np.isnan(cut.raster(name).values) == novel).all(), name
    facts = cut.summary
    assert facts["suitable_km2"] == pytest.approx(whole.summary["suitable_familiar_km2"])
    assert facts["suitable_km2"] == pytest.approx(facts["zones"][0]["suitable_km2"])
    assert facts["unmapped_km2"] == pytest.approx(novel.sum()) and not facts["suitable_novel_km2"]
    assert "left out of every map" in cut.report and "--no-extrapolation" in said(cut)
    if not is_set:
        alone = sdm.predict_map(fit.model, layers, extrapolation=False)
        assert (np.isnan(alone.values) == novel).all()


def test_a_blank_part_of_a_future_is_unknown_and_not_safe(home, fit, tmp_path):
    blank = {name: holed(x, np.s_[:, 20:]) for name, x in climate(2, 1.1).items()}
    future = sdm.project(fit.model, write_stack(tmp_path, NOW | blank), present=home / "now")
    facts, change = future.summary, future.summary["change"]
    mess = future.novelty.values
    assert not (mess[:, 20:] >= 0).any()
    assert facts["novelty_unknown_km2"] == pytest.approx(np.isnan(mess).sum())
    assert f"Novelty is unknown in {np.isnan(mess).mean():.0%} of the study area" in said(future)
    assert "could not be compared" in text_of(future.report)
    parts = {
        change["present_km2"]: ("lost", "kept", "not_compared_suitable"),
        facts["suitable_km2"]: ("gained", "kept", "not_compared_projected"),
    }
    for whole, names in parts.items():
        assert sum(change[f"{name}_km2"] for name in names) == pytest.approx(whole)
    assert sum(facts[key] for key in headlines.NOVELTY) == pytest.approx(facts["suitable_km2"])


def test_what_all_members_keep_is_mapped_with_the_range_of_loss(home, fit, tmp_path):
    members = {f"by{n}": write_stack(tmp_path / str(n), NOW | climate(n / 2)) for n in (1, 2, 4)}
    future = sdm.project(fit.model, members, present=home / "now")
    now = fit.binary.values == 1
    each = [sdm.predict_map(fit.model, own).values >= fit.threshold for own in members.values()]
    kept, losses = now & np.all(each, axis=0), [(now & ~own).sum() / now.sum() for own in each]
    assert kept.any() and ((future.kept.values == 4) == kept).all()
    assert ((future.kept.values > 0) == now).all()
    assert future.summary["change"]["kept_by_all_km2"] == pytest.approx(kept.sum())
    for words in (said(future).replace("km2", "km²"), text_of(future.report)):
        assert f"All 3 members keep {kept.sum()} km²" in words
        assert f"{min(losses):.0%} to {max(losses):.0%} by each alone" in words


def test_a_transfer_is_tested_on_presences_alone(home, fit, tmp_path, cli):
    fit.model.save(tmp_path / "model.sdm")
    mapped = sdm.predict_map(fit.model, home / "warm").values.ravel().astype(float)
    cells = np.random.default_rng(0).choice(1200, 60, False, mapped / mapped.sum())
    places([*cells, 5000]).to_csv(tmp_path / "seen.csv", index=False)
    options = "--survey", tmp_path / "seen.csv", "--occurrence-crs", CRS, "--out", tmp_path / "out"
    shown = cli("predict", tmp_path / "model.sdm", home / "warm", *options).err
    (found,) = pd.read_csv(tmp_path / "out/survey.csv").itertuples()
    inside = (mapped[cells] >= fit.threshold).sum()
    assert (found.presences, found.in_habitat, found.unmapped_sites) == (60, inside, 1)
    assert found.omission == pytest.approx(1 - inside / 60)
    assert found.boyce == pytest.approx(boyce(mapped[cells], mapped), abs=0.02)
    both = np.r_[np.ones(60), np.zeros(1200)], np.r_[mapped[cells], mapped]
    assert found.auc == pytest.approx(roc_auc_score(*both), abs=1e-3)
    page = text_of((tmp_path / "out/report.html").read_text("utf-8"))
    assert all(f"{inside} of the 60 presences lie in its habitat" in x for x in (shown, page))
    assert page.index("independent survey") < page.index("are suitable")
    with pytest.raises(InputError, match="no presences of vole"):
        sdm.project(fit.model, home / "warm", survey=places(cells, species="mole"))


def test_an_independent_score_leads_the_verdict_and_another_does_not(home, fit):
    suitable = fit.binary.values.ravel() == 1
    cells = np.arange(0, 1200, 5)

    def verdict(survey):
        result = sdm.assess(fit.model, home / "now", survey=survey)
        assert result.model.about_.verdict == result.summary["verdict"]
        return result.summary["verdict"]

    right, wrong = (verdict(places(cells, vole=1 * x[cells])) for x in (suitable, ~suitable))
    assert (right["grade"], wrong["grade"]) == ("good", "unproven")
    assert right["text"].startswith("On an independent survey") and "AUC 1.00" in right["text"]
    assert right["cross_validated"] == fit.summary["verdict"]["grade"]
    assert verdict(records()) == fit.summary["verdict"]


@pytest.mark.parametrize("seed", range(4))
def test_shares_of_cells_agree_with_geos(seed):
    rng = np.random.default_rng(seed)
    centres, radii = shapely.points(rng.uniform(3, 12, (2, 6, 2))), rng.uniform(0.2, 3, 6)
    blobs = [[*map(shapely.Point.buffer, each, radii)] for each in centres]
    shape = shapely.union_all([*blobs[0], shapely.box(1, 1, 4, 2.5)]) - shapely.union_all(blobs[1])
    (left, top), shares = cell_shares(shape)
    rows, cols = np.indices(shares.shape) + np.array([top, left])[:, None, None]
    expected = shapely.area(
        shapely.intersection(shape, shapely.box(cols, rows, cols + 1, rows + 1))
    )
    np.testing.assert_allclose(shares, expected, atol=1e-9)
    assert shares.sum() == pytest.approx(shape.area)


def test_a_zone_may_be_the_whole_world(home, fit):
    shapes = [shapely.box(-180, -90, 180, 90), shapely.box(170, 0, 260, 90)]
    result = sdm.assess(fit.model, home / "now", zones=gpd.GeoDataFrame(geometry=shapes, crs=4326))
    np.testing.assert_allclose(result.zones["zone_km2"], [510_065_622, 510_065_622 / 8], rtol=1e-6)


@pytest.mark.parametrize("names", [None, ["Wood", None, " ", "Far"]])
def test_zones_count_the_share_of_each_cell(home, fit, names, monkeypatch):
    monkeypatch.setattr("sdm_maxent.maps.patches.SIDE", 16)
    suitable = fit.binary.values == 1
    row, col = np.unravel_index(fit.suitability.values.argmax(), SHAPE)
    shapes = [box(col, row, col + 0.3, row + 0.4), box(-10, 0, 20.5, 30), box(18, 0, 22, 30)]
    zones = gpd.GeoDataFrame(geometry=[*shapes, box(90, 0, 91, 1)], crs=CRS)
    zones = zones.assign(SITE_NAME=names) if names else zones
    zones = zones.set_geometry(zones.segmentize(500)).to_crs(4326)
    result = sdm.assess(fit.model, home / "now", zones=zones)
    own = ["Wood", "zone 2", "zone 3", "Far"] if names else [f"zone {n}" for n in (1, 2, 3, 4)]
    table = result.zones.set_index("zone").loc[own]
    west = suitable[:, :20].sum() + suitable[:, 20].sum() / 2
    expected = {
        "zone_km2": [0.12, 915, 120, 1],
        "mapped_km2": [0.12, 615, 120, 0],
        "suitable_km2": [0.12, west, suitable[:, 18:22].sum(), 0],
    }
    for name, areas in expected.items():
        np.testing.assert_allclose(table[name], areas, rtol=1e-3)
    once = suitable[:, :22].sum() + 0.12 * (col >= 22)
    assert result.summary["protected_share"] == pytest.approx(once / suitable.sum(), rel=1e-3)
    assert [note for note in result.notes if "no mapped cell" in note and own[3] in note]


@pytest.fixture(scope="module")
def study(home):
    """Two species. On the pathway "odd", the later period lacks the hot member."""
    table = pd.concat([records(), records("shrew", 18, 1)])
    table.to_csv(home / "records.csv", index=False)
    gpd.GeoSeries([box(0, 0, 20, 30), box(20, 0, 25, 30)], crs=CRS).to_file(home / "parks.gpkg")
    futures = {"mild_odd_2041\u20132060": 0.5, "hot_odd_2041\u20132060": 3, "mild_odd_2090s": 1}
    for name, warming in futures.items():
        write_stack(home / "set" / name, NOW | climate(warming))
    places(np.arange(0, 1200, 30), species="vole").to_csv(home / "seen.csv", index=False)
    scenarios = {
        "{ssp} {period}": {"layers": home / "set/{gcm}_{ssp}_{period}"},
        "abroad": {"layers": home / "warm", "survey": home / "seen.csv"},
    }
    study = {"records": home / "records.csv", "layers": home / "now", "zones": home / "parks.gpkg"}
    return sdm.run(study | QUICK | {"scenarios": scenarios}, home / "study", workers=1)


def test_a_study_has_one_table_of_species_by_zone(study):
    zones, jobs = (
        pd.read_csv(study.out / "zones.csv"),
        study.table.set_index(["species", "scenario"]),
    )
    assert len(zones) == 2 * len(jobs) == 16 and zones["grade"].notna().all()
    sums = zones.groupby(["species", "scenario"])["share_of_habitat"].sum()
    np.testing.assert_allclose(sums[jobs.index], jobs["protected_share"])
    suitable = bands(study.out / "current/vole/binary.tif")[0] == 1
    part = suitable[:, :25].sum() / suitable.sum()
    assert jobs["protected_share"]["vole", "current"] == pytest.approx(part)
    index = text_of((study.out / "index.html").read_text("utf-8"))
    assert f"{suitable.sum()} {part:.0%}" in index and "zone 1" in index


def test_a_studys_rows_add_up(study):
    jobs = study.table.query("scenario != 'current'")
    for whole, parts in (
        ("present", "lost kept not_compared_suitable"),
        ("suitable", "suitable_measured suitable_estimated suitable_missing"),
        ("suitable", "suitable_familiar suitable_novel suitable_novelty_unknown"),
        ("study_area", "mapped unmapped"),
    ):
        total = sum(jobs[f"{name}_km2"] for name in parts.split())
        np.testing.assert_allclose(total, jobs[f"{whole}_km2"])


def test_a_trend_keeps_to_the_members_that_every_period_has(study):
    jobs = study.table.query("species == 'vole'").set_index("scenario")
    early, late = (jobs.loc[f"odd {period}"] for period in ("2041\u20132060", "2090s"))
    assert early["lost_km2"] > late["lost_km2"]  # which would pass for a recovery
    mild = pd.read_csv(study.out / early["folder"] / "members.csv", index_col="member").loc["mild"]
    net = (mild["gained_km2"] - mild["lost_km2"]) / early["present_km2"]
    assert early["trend_share"] == pytest.approx(net)
    index = text_of((study.out / "index.html").read_text("utf-8"))
    assert all("alike in every period: mild." in x for x in (index, " ".join(study.notes)))


def test_a_scenario_has_its_own_survey_and_its_models_grade(study):
    jobs = study.table.set_index(["species", "scenario"])
    assert jobs["survey_auc"].dropna().index.tolist() == [("vole", "abroad")]
    assert jobs["transfer_grade"]["vole", "abroad"] == "unproven"
    index = (study.out / "index.html").read_text("utf-8")
    merit = headlines.GRADES.index(jobs["grade"]["vole", "current"])
    assert re.search(f'data-order="{merit}"[^>]*><a href="current/vole/report.html"', index)
    assert (jobs["grade"]["vole"] == jobs["grade"]["vole", "current"]).all()
    folder = study.out / "abroad/vole"
    link = summary(folder)["fit_page"]
    assert (folder / link).samefile(study.out / "current/vole/report.html")
    page = (folder / "report.html").read_text("utf-8")
    assert f'href="{link}"' in page and "Scenario: abroad" in text_of(page)


def test_richness_is_potential_and_comes_with_the_sum_and_novelty(study):
    folders = [study.out / "abroad" / name for name in ("vole", "shrew")]
    richness, _, novel = bands(study.out / "richness/abroad/richness.tif")
    (total,) = bands(study.out / "richness/abroad/summed-suitability.tif")
    np.testing.assert_array_equal(richness, sum(bands(f / "binary.tif")[0] for f in folders))
    np.testing.assert_allclose(total, sum(bands(f / "suitability.tif")[0] for f in folders), 1e-6)
    np.testing.assert_array_equal(novel, sum(bands(f / "novelty.tif")[0] < 0 for f in folders))
    assert novel.any() and "Potential richness" in (study.out / "index.html").read_text("utf-8")


def test_no_words_run_together(study):
    for path in study.out.rglob("*.html"):
        page = re.sub(r"(?s)<(style|script|code)\b.*?</\1>", "code", path.read_text("utf-8"))
        words = html.unescape(re.sub(r"<[^>]+>", " ", re.sub(r"</?[ab]\b[^>]*>", "", page)))
        assert not re.findall(r"\w*(?:[a-z)%²][.,;:][A-Z][a-z]|[a-z%²]{2}[,;][a-z])\w*", words), (
            path
        )


def test_a_migrants_headline_is_its_range_through_time(demo):
    layers = demo / "seasons/layers"
    result = sdm.assess(sdm.fit(demo / "seasons/records.csv", layers, background=500), layers)
    time, table = result.summary["time"], result.tables["times"]
    least, most = table["suitable_km2"].min(), table["suitable_km2"].max()
    assert result.summary["suitable_km2"] < table["suitable_km2"].mean()  # the mean map hides it
    assert f"Suitable area: from {least:,.0f} km2 in " in said(result)
    assert f"{least:,.0f} to {most:,.0f} km²" in text_of(result.report)
    parts = time["suitable_by_evidence_km2"]
    assert sum(parts.values()) == pytest.approx(table["suitable_km2"].mean()) and parts["estimated"]
    assert "took the values of its own date in greenness and temperature" in result.report
    assert "of the map in an average step" in said(result)
    winter = sdm.project(result.model, layers, period="2024-06/2024-08", present=layers)
    page = text_of(winter.report)
    assert page.index("The suitable area is from") < page.index("by the mean of the steps")
    assert "compares the two times' mean maps" in said(winter)


def test_a_duplicate_names_the_row_kept_and_a_suspect_its_layer(home, tmp_path):
    table = records()
    heat = NOW["heat"].copy()
    heat[*np.array(~KM * (table.x[0], table.y[0]), int)[::-1]] = 80
    layers = write_stack(tmp_path, NOW | {"heat": heat})
    table = pd.concat([table, table[3:4]], ignore_index=True)
    result = sdm.assess(sdm.fit(table, layers, **QUICK), layers)
    kept = result.records["row"].iloc[3]
    assert f"in the same cell as row {kept}" in result.report and "heat is 80, and" in result.report


def test_inspect_leads_with_the_costliest_layer(tmp_path):
    layers = write_stack(tmp_path, NOW | {"soil": SOIL, "heat": holed(NOW["heat"], np.s_[:1])})
    found = sdm.inspect_gaps(records(), layers, occurrence_crs=CRS, area="all")
    assert "The costliest layer is soil, which is missing in 480 of 1,200" in found.report
    assert found.report.index("What each layer costs") < found.report.index("<h2>Records")
