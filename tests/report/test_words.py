"""The methods paragraph and the ODMAP rows say what was done, and no more."""

import re

import pandas as pd
import pytest
from rasterio.crs import CRS
from rasterio.transform import Affine

from sdm_maxent.layers.grid import Grid
from sdm_maxent.records.fates import Fate
from sdm_maxent.report.text.findings import shift_of
from sdm_maxent.report.text.headlines import cautions
from sdm_maxent.report.text.methods import cited_in, methods_paragraph, sentences
from sdm_maxent.report.text.odmap import Footprint, fit_rows
from sdm_maxent.report.text.trends import pathway_and_period, trends_of
from sdm_maxent.settings import Settings


def summary_of(settings=(), **changes):
    scores = {"auc": 0.8, "boyce": 0.7, "omission": 0.1, "training_auc": 0.9, "regularized_gain": 1}
    scores["aicc"] = 900
    return {
        "species": "Rana",
        "versions": {"sdm_maxent": "1"},
        "settings": Settings(**dict(settings)).described("fit"),
        "records": {"read": 50, "used": 50, "fates": {"used": 50}},
        "layers": {name: {"type": "continuous", "missing_cells": 0} for name in ("heat", "rain")},
        "background": {"description": "all the cells of the study area"},
        "model": {"features": "lq", "regularization": 1, "coefficients": {"heat": 1}},
        "scores": scores,
        "validation": {"method": "block", "description": "4 spatial blocks", "records_tested": 50},
        "threshold": 0.3,
        "threshold_rule": "max-sss",
        "study_area_km2": 1000,
        "mapped_km2": 1000,
        "unmapped_km2": 0,
        "suitable_km2": 400,
    } | changes


def test_every_record_is_accounted_for():
    fates = {fate.value: 1 + number for number, fate in enumerate(Fate)}
    records = {"read": sum(fates.values()), "used": fates["used"], "fates": fates}
    said = sentences(summary_of({"years": "1990-2020"}, records=records), {})["records"]
    read, *steps, used = map(int, re.findall(r"\d+", re.sub(r"\(.*?\)", "", said)))
    assert (read, used) == (records["read"], records["used"]) and sum(steps) == read - used
    counts = map(int, re.findall(r"(?:\(|; )(\d+) ", said))
    assert sorted([used, *counts]) == sorted(fates.values())
    assert "1990-2020" in said and "--" not in said


@pytest.mark.parametrize("way", [None, "bias", "target_group", "background_points"])
def test_uncorrected_bias_is_admitted(way):
    paragraph = methods_paragraph(summary_of({way: "file"} if way else {}), {})
    assert ("bias was not corrected" in paragraph) == (way is None)


def test_only_what_was_estimated_is_called_so():
    layers = {
        "heat": {"missing_cells": 9, "reach_cells": 4, "tested_error": 0.25},
        "rain": {"missing_cells": 9, "reach_cells": 0, "tested_error": 1.2},
    }
    said = sentences(summary_of(layers=layers), {})["gaps"]
    assert "heat (4; 0.25)" in said and "rain" not in said.replace("constrain", "")
    assert "Other missing values were not imputed" in said
    assert "estimated" not in sentences(summary_of(layers={"rain": layers["rain"]}), {})["gaps"]


def test_dropped_layers_are_named():
    collinearity = {"max_vif": 5, "dropped": [{"layer": "frost"}]}
    said = methods_paragraph(summary_of({"max_vif": 5}, collinearity=collinearity), {})
    assert "remained of 3 once frost had been dropped" in said and "above 5" in said


@pytest.mark.parametrize("is_averaged", [True, False])
def test_averaging_is_told_only_of_an_average(is_averaged):
    summary = summary_of()
    summary["model"]["averaged"] = is_averaged
    assert ("averaging" in methods_paragraph(summary, {})) == is_averaged


@pytest.mark.parametrize(
    ("rule", "chosen", "words"),
    [
        ("auc", [True, False], "None of 1 other"),
        ("auc", [False, True], "beat the defaults"),
        ("omission", [True, False], "lowest held-out omission"),
        ("aicc", [False, True], "lowest AICc"),
    ],
)
def test_tuning_is_told_by_its_rule(rule, chosen, words):
    tables = {"tuning": pd.DataFrame({"default": [True, False], "chosen": chosen})}
    assert words in methods_paragraph(summary_of({"tune": True, "tune_by": rule}), tables)


def test_cells_of_no_known_size_are_counted():
    summary = summary_of(area_unit="cells", thin_evidence_km2=40)
    said = " ".join([methods_paragraph(summary, {}), *cautions(summary)])
    assert "400 cells" in said and "40 cells" in said and "km²" not in said


def test_the_largest_caution_comes_first():
    novel = {"novel_km2": 50, "novel_km2_by_layer": {"heat": 50}}
    first, second = cautions(summary_of(thin_evidence_km2=200, **novel))
    assert "(50%) lack the layers" in first and "5% of the study area" in second
    assert not cautions(summary_of(thin_evidence_km2=1))


def test_every_citation_has_its_reference():
    layers = {"heat": {"missing_cells": 9}}
    paragraph = methods_paragraph(summary_of(layers=layers), {})
    cited = set(re.findall(r"\(([A-Z][^()]+ \d{4})\)", paragraph))
    assert len(cited) == len(cited_in(paragraph)) == 7


def test_odmap_fills_what_the_run_knows_and_leaves_the_rest():
    grid = Grid(CRS.from_epsg(4326), Affine(0.5, 0, 170, 0, -0.5, 60), 40, 10)
    dates = pd.Series(["2001-05-03", None, "1987"])
    rows = fit_rows(summary_of(), {}, Footprint(grid, grid.bounds), {"rain": "mm"}, dates)
    entries = {field: entry for _, field, entry in rows}
    assert entries["Temporal extent"] == "Dated records from 1987 to 2001"
    assert entries["Spatial extent"].startswith("Longitude 170 to -170, latitude 55 to 60")
    assert entries["Predictor variables"] == "heat (continuous), rain (mm)"
    assert entries["Coordinate reference system"] == "EPSG:4326"
    assert entries["Hypotheses"] == entries["Sampling design"] == ""


def test_the_region_and_the_unsampled_share_are_told():
    summary = summary_of({"buffer": 40}, region="North", unsampled_mapped_km2=520)
    said = sentences(summary, {})
    assert said["area"].endswith("the region North and to 40 km around the records.")
    assert "52% of the map" in said["caution"]


@pytest.mark.parametrize(("km", "words"), [(0, ""), (9.71, "9.7 km to the south")])
def test_a_centre_that_stays_has_no_direction(km, words):
    assert shift_of({"shift": {"km": km, "direction": "south"}}) == words


def test_periods_are_read_and_put_in_order():
    names = [
        "LIG",
        "lgm",
        "12.5 ka BP",
        "mid-Holocene",
        "1961-1990",
        "2030s",
        "2041\u20132060",
        "2070",
    ]
    found = [pathway_and_period(f"ssp245 {name}") for name in names]
    assert {pathway for pathway, _ in found} == {"ssp245"}
    periods = sorted(period for _, period in reversed(found))
    assert [period.name for period in periods] == names
    assert [period.is_past for period in periods] == [True] * 5 + [False] * 3


@pytest.mark.parametrize("later", [{"b": (10, 90)}, {"a": (5, 45)}], ids=["other", "half"])
def test_periods_that_are_not_alike_have_no_trend(later):
    def result(period, members):
        rows = [
            {"member": name, "lost_km2": lost, "kept_km2": kept, "gained_km2": 0}
            for name, (lost, kept) in members.items()
        ]
        return {
            "species": "s",
            "region": "",
            "scenario": period,
            "change": rows[0],
            "members": rows,
        }

    (trend,) = trends_of([result("2090", later), result("2050", {"a": (50, 50)})])
    assert [*trend.changes.values()] == [None, None] and "no trend is given" in trend.caveat
    (trend,) = trends_of([result("2090", {"a": (70, 30)}), result("2050", {"a": (50, 50)})])
    assert [net for net, _ in trend.changes.values()] == [-0.5, -0.7] and not trend.caveat
