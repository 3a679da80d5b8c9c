"""The report in a real browser, and its figures in Python."""

import json
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
import rasterio
from playwright.sync_api import sync_playwright
from small_rasters import write

import sdm_maxent as sdm
from sdm_maxent import evaluation as ev
from sdm_maxent.report import figures

SPECIES = "<img src=x onerror=alert(1)> {{ 7*7 }} & </title>"
LAYER = "=$\\frac{$ <script>alert(2)</script> 温度"
FOLD = "</td><b id=planted>"
QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic "
    "--no-first-run"
)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A fit with every section of the report, and hostile names throughout."""
    folder, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    values = np.stack([np.indices((20, 30))[1], rng.random((20, 30))]).astype("float32")
    values[1, :6] = np.nan

    def name_bands(raster):
        raster.descriptions = (LAYER, "rain")

    write(folder / "layers.tif", values, then=name_bands)
    x, y = rng.uniform(10, 15, 40), rng.uniform(40, 50, 40)
    records = {"species": SPECIES, "lon": x, "lat": y, "zone": [FOLD, "b"] * 20}
    pd.DataFrame(records).to_csv(folder / "records.csv", index=False)
    survey = {"species": SPECIES, "lon": [11, 12, 22, 23], "lat": 45, "presence": [1, 1, 0, 0]}
    pd.DataFrame(survey).to_csv(folder / "survey.csv", index=False)
    command = (
        "fit records.csv layers.tif --out out --area all --fold-column zone --survey survey.csv "
        "--tune --jackknife --bootstrap 3 --null-models 5"
    )
    run = subprocess.run(
        [sys.executable, "-m", "sdm_maxent", *command.split()], cwd=folder, capture_output=True
    )
    assert run.returncode == 0 and b"Warning" not in run.stderr, run.stderr
    return next((folder / "out").glob("*/report.html")).parent


def test_the_page_is_offline_and_names_stay_text(result, require):
    require(shutil.which("chromium"), "Chromium")
    requests, trouble = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET.split()
        )
        page = browser.new_page(offline=True, viewport={"width": 420, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, trouble.append)
        page.goto((result / "report.html").as_uri())
        assert page.title() == page.inner_text("h1") == SPECIES
        text = page.text_content("body")
        assert page.locator("script, #planted, [onerror]").count() == 0
        widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert not trouble
    assert len(widths) == 12 and min(widths) > 0
    assert LAYER in text and FOLD in text and str(result.parent.parent) not in text
    summary = json.loads((result / "summary.json").read_text(encoding="utf-8"))
    assert summary["verdict"]["text"] in text
    assert f"gave an AUC of {summary['scores']['auc']:.2f}" in text
    assert f"{summary['suitable_km2']:,.0f} km²" in text


def test_tables_are_safe_in_a_spreadsheet(result):
    for name in ("importance", "response-curves", "jackknife"):
        assert set(pd.read_csv(result / f"{name}.csv")["layer"]) == {f"'{LAYER}", "rain"}


def test_figures_show_the_data_and_leave_matplotlib_alone(result):
    before, model = dict(matplotlib.rcParams), sdm.load_model(result / "model.sdm")
    with rasterio.open(result / "suitability.tif") as raster:
        (image,) = figures.map_figure(raster.name).axes[0].images
        np.testing.assert_array_equal(image.get_array(), raster.read(1))
        assert list(image.get_extent()) == [10, 25, 40, 50]
    table = ev.permutation_importance(model)
    bars = figures.importance_figure(table).axes[0].patches
    assert [bar.get_width() for bar in bars] == list(table["importance"])
    curve = ev.response_curves(model).query("layer == 'rain'")
    drawn = figures.response_figure(model, ["rain"]).axes[0].lines[-1]
    np.testing.assert_array_equal(drawn.get_xydata(), curve[["value", "suitability"]])
    area, found = figures.validation_figure(model).axes[0].lines[-1].get_data()
    under = -np.trapezoid(found, area) / 100**2
    assert under == pytest.approx(ev.cross_validate(model)["auc"][0], abs=0.03)
    assert dict(matplotlib.rcParams) == before
