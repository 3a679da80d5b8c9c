"""The report in a real browser, and its figures in Python."""

import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import rasterio
from pages import assert_fits, linked_files
from PIL import Image
from small_rasters import write

import sdm_maxent as sdm
from sdm_maxent import evaluation as ev
from sdm_maxent.report import figures

SPECIES = "<img src=x onerror=alert(1)> {{ 7*7 }} & </title>"
LAYER = "=$\\frac{$ <script>alert(2)</script> 温度"
FOLD = "</td><b id=planted>"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A fit with every section of the report, and hostile names throughout."""
    folder, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    values = np.stack([np.indices((20, 30))[1], rng.random((20, 30))]).astype("float32")
    values[1, :6] = np.nan

    def name_bands(raster):
        raster.descriptions, raster.units = (LAYER, "rain"), ("", "mm")

    write(folder / "layers.tif", values, then=name_bands)
    x, y = np.append(rng.uniform(10, 15, 40), [np.nan, 60]), rng.uniform(40, 50, 42)
    records = {"species": SPECIES, "lon": x, "lat": y, "zone": [FOLD, "b"] * 21}
    records["id"] = [f"{FOLD}{number}" for number in range(42)]
    pd.DataFrame(records).to_csv(folder / "records.csv", index=False)
    survey = {"species": SPECIES, "lon": [11, 12, 22, 23], "lat": 45, "presence": [1, 1, 0, 0]}
    pd.DataFrame(survey).to_csv(folder / "survey.csv", index=False)
    ring = [[10, 40], [13, 40], [13, 50], [10, 50], [10, 40]]
    zone = {"type": "Feature", "properties": {"name": FOLD}}
    zone["geometry"] = {"type": "Polygon", "coordinates": [ring]}
    (folder / "zones.geojson").write_text(json.dumps(zone))
    command = (
        "fit records.csv layers.tif --out out --area all --fold-column zone --survey survey.csv "
        "--tune --jackknife --bootstrap 3 --null-models 5 --zones zones.geojson --max-vif 5 "
        "--figures all"
    )
    run = subprocess.run(
        [sys.executable, "-m", "sdm_maxent", *command.split()], cwd=folder, capture_output=True
    )
    assert run.returncode == 0 and b"Warning" not in run.stderr, run.stderr
    return next((folder / "out").glob("*/report.html")).parent


@pytest.fixture(scope="module")
def summary(result):
    return json.loads((result / "summary.json").read_text(encoding="utf-8"))


def test_the_page_fits_and_names_stay_text(result, summary, visit):
    page = visit(result / "report.html")
    assert page.title() == page.inner_text("h1") == SPECIES
    assert page.locator("main script, #planted, [onerror]").count() == 0
    text = page.text_content("main")
    assert LAYER in text and FOLD in text and str(result.parent.parent) not in text
    assert f"gave an AUC of {summary['scores']['auc']:.2f}" in text
    assert f"{summary['zones'][0]['suitable_km2']:,.0f}" in page.inner_text("#zones")
    assert_fits(page)


def test_the_first_screen_is_the_answer(result, summary, visit):
    page = visit(result / "report.html", viewport={"width": 1280, "height": 800})
    area = f"{summary['suitable_km2']:,.0f} km²"
    parts = [page.get_by_text(each) for each in (area, summary["verdict"]["text"], "sampling bias")]
    for part in (page.locator("img"), *parts):
        box = part.first.bounding_box()
        assert box["y"] + box["height"] < 800


def test_every_figure_is_a_file_at_a_journals_width(result, visit):
    page = visit(result / "report.html")
    widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
    files = set((result / "figures").iterdir())
    assert min(widths) > 0 and len(files) == 2 * len(widths) >= 24
    assert set(map(Path, linked_files(page))) == files
    for path in (result / "figures").glob("*.png"):
        with Image.open(path) as image:
            assert round(image.info["dpi"][0]) == 300
            assert round(image.width / 300 * 25.4) in (85, 120, 170)
        pdf = path.with_suffix(".pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/FontFile2" in pdf and b"/Type3" not in pdf


@pytest.mark.parametrize("which", ["map", "all"])
def test_only_the_figures_asked_for_are_files_at_the_width_asked(result, tmp_path, which):
    layers = result.parent.parent / "layers.tif"
    model = sdm.fit(result.parent.parent / "records.csv", layers, area="all")
    asked = {"figures": "all"} if which == "all" else {}
    sdm.assess(model, layers, figure_width=90, **asked).save(tmp_path / "out")
    files = sorted((tmp_path / "out/figures").glob("*.png"))
    assert len(files) > 6 if asked else [path.name for path in files] == ["map.png"]
    for path in files:
        with Image.open(path) as image:
            assert round(image.width / 300 * 25.4) == 90


def test_the_map_zooms_pans_switches_and_reads(result, visit):
    page = visit(result / "report.html")
    svg = page.locator(".explorer svg")
    with rasterio.open(result / "suitability.tif") as raster:
        suitability = raster.read(1)

    def view():
        return [float(each) for each in svg.get_attribute("viewBox").split()]

    def read(row, column):
        svg.scroll_into_view_if_needed()
        (left, top, width, height), box = view(), svg.bounding_box()
        page.mouse.move(
            box["x"] + (column + 0.5 - left) / width * box["width"],
            box["y"] + (row + 0.5 - top) / height * box["height"],
        )
        return page.locator("output").filter(has_text=" at ").inner_text()

    def assert_reads(row, column):
        value = float(re.match(r"Suitability: (\S+) at", read(row, column))[1])
        assert value == pytest.approx(suitability[row, column], abs=0.0051)

    assert view() == [0, 0, 30, 20]
    for cell in ((2, 3), (15, 9), (10, 28), (12, 8)):
        assert_reads(*cell)
    scrolled = page.evaluate("scrollY")
    page.mouse.wheel(0, -20)
    page.wait_for_function("before => scrollY < before", arg=scrolled)
    assert view() == [0, 0, 30, 20]
    read(12, 8)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -500)
    page.keyboard.up("Control")
    page.locator("svg.zoomed").wait_for()
    before = view()
    assert before[2:] == [15, 10]
    page.mouse.down()
    read(12, 6)
    page.mouse.up()
    assert view()[0] == pytest.approx(before[0] + 2, abs=0.1)
    assert_reads(11, 9)
    page.get_by_role("button", name="Zoom in").click()
    assert view()[2] == 7.5
    page.get_by_role("button", name="Whole map").click()
    assert view() == [0, 0, 30, 20]
    for button, cell, expected in (
        ("Gaps", (0, 3), "1 layer missing"),
        ("Gaps", (15, 3), "every layer measured"),
        ("Habitat", (15, 28), "unsuitable"),
        ("Novelty", (15, 15), "(familiar|rare, but seen)"),
    ):
        page.get_by_role("button", name=button, exact=True).click()
        assert page.locator("image:visible").count() == 1
        assert re.match(f"{button}: {expected} at ", read(*cell))


def test_the_still_map_stands_without_scripts_and_in_print(result, visit):
    plain, printed = (visit(result / "report.html", java_script_enabled=on) for on in (False, True))
    printed.emulate_media(media="print")
    for page in (plain, printed):
        assert page.locator("img").first.is_visible()
        assert page.locator(".explorer:visible, input:visible").count() == 0


def test_records_that_need_a_look_come_first_and_can_be_found(result, summary, visit):
    page = visit(result / "report.html")

    def rows():
        lines = page.locator("#record-table tbody tr:visible").all_inner_texts()
        return [line.split("\t") for line in lines]

    fates = [row[2] for row in rows()]
    assert {fate: fates.count(fate) for fate in fates} == summary["records"]["fates"]
    plain = [row[2] == "used" and not row[3] for row in rows()]
    assert plain == sorted(plain)
    for order in (sorted, lambda numbers: sorted(numbers, reverse=True)):
        page.locator("#record-table").get_by_role("button", name="Row").click()
        assert [int(row[0]) for row in rows()] == order(range(2, 44))
    page.locator("[data-filters=record-table]").fill("no coordinates")
    assert [row[:3] for row in rows()] == [["42", f"{FOLD}40", "no coordinates"]]
    page.emulate_media(media="print")
    assert page.get_by_text("Filtered by “no coordinates”: 1 of 42 rows.").is_visible()
    assert page.get_by_text("only the records that need a look").is_visible()


def test_tables_are_safe_in_a_spreadsheet(result):
    for name in ("importance", "response-curves", "jackknife"):
        assert set(pd.read_csv(result / f"{name}.csv")["layer"]) == {f"'{LAYER}", "rain"}


def test_python_draws_the_reports_own_map(result, tmp_path):
    figures.map_figure(result / "suitability.tif").savefig(tmp_path / "map.png")
    drawn, written = (Image.open(each / "map.png") for each in (tmp_path, result / "figures"))
    np.testing.assert_array_equal(drawn.convert("RGB"), written)


def test_figures_show_the_data_and_leave_matplotlib_alone(result):
    before, model = dict(matplotlib.rcParams), sdm.load_model(result / "model.sdm")
    with rasterio.open(result / "suitability.tif") as raster:
        image = figures.map_figure(raster.name).axes[0].images[0]
        expected = matplotlib.colormaps["viridis"](raster.read(1))
        np.testing.assert_allclose(image.get_array() / 255, expected, atol=0.03)
        assert list(image.get_extent()) == [10, 25, 40, 50]
    table = ev.permutation_importance(model)
    bars = figures.importance_figure(table).axes[0].patches
    assert [bar.get_width() for bar in bars] == list(table["importance"])
    curve = ev.response_curves(model).query("layer == 'rain'")
    (axes,) = figures.response_figure(model, ["rain"], units={"rain": "mm"}).axes
    x, y = axes.lines[-1].get_data()
    inner = curve[1:-1]
    np.testing.assert_allclose(np.interp(inner["value"], x, y), inner["suitability"], atol=0.01)
    assert axes.get_xlabel() == "rain (mm)"
    area, found = figures.validation_figure(model).axes[0].lines[-1].get_data()
    under = -np.trapezoid(found, area) / 100**2
    assert under == pytest.approx(ev.cross_validate(model)["auc"][0], abs=0.03)
    assert dict(matplotlib.rcParams) == before


def test_a_curve_is_solid_only_among_the_records(result):
    model = sdm.load_model(result / "model.sdm")
    (axes,) = figures.response_figure(model, [LAYER]).axes
    solid, faded = (line.get_xdata() for line in axes.lines[-2:])
    held = model.sample_.presences[model.layers_.index(LAYER)]
    assert solid.min() <= held.min() and held.max() <= solid.max() <= held.max() + 2 < faded.max()
    assert axes.lines[-1].get_alpha() < 0.5 and axes.lines[-2].get_alpha() is None
