"""A study's index, and the pages that it leads to."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import assert_fits, embedded, linked_files
from rasterio.transform import Affine
from small_rasters import centres, write

import sdm_maxent as sdm

CELLS = Affine(0.05, 0, 20, 0, -0.05, 2)
LATER = "ssp585 2081-2100"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """One species in one region, within a buffer; two periods of two members each."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    heat = (centres(CELLS, (40, 40))[0] + rng.normal(0, 0.05, (40, 40))).astype("float32")
    write(folder / "layers/heat.tif", heat, CELLS)
    for period, warming in (("2041-2060", 0.1), ("2081-2100", 0.3)):
        for member, more in (("mild", 0), ("hot", 0.1)):
            write(
                folder / f"future/{member}_ssp585_{period}/heat.tif", heat + warming + more, CELLS
            )
    places = {"lon": rng.normal(20.5, 0.12, 30), "lat": rng.uniform(0.5, 1.5, 30)}
    pd.DataFrame(places).assign(species="Rana #1").to_csv(folder / "records.csv", index=False)
    ring = [[20, 0], [22, 0], [22, 2], [20, 2], [20, 0]]
    region = {"type": "Feature", "properties": {"name": "<b>East"}}
    region["geometry"] = {"type": "Polygon", "coordinates": [ring]}
    (folder / "regions.geojson").write_text(json.dumps(region))
    (folder / "study.toml").write_text(
        'records = "records.csv"\nlayers = ["layers"]\nfeatures = "lq"\nbuffer = 50\n'
        '[regions]\nfile = "regions.geojson"\nname_column = "name"\n'
        '[scenarios."{ssp} {period}"]\nlayers = ["future/{gcm}_{ssp}_{period}/heat.tif"]\n'
    )
    return sdm.run(folder / "study.toml", folder / "out", workers=1).out


@pytest.fixture(scope="module")
def results(out):
    """The folder and summary of each scenario."""
    table = pd.read_csv(out / "results.csv", index_col="scenario")
    folders = {scenario: out / folder for scenario, folder in table["folder"].items()}
    return {name: (f, json.loads((f / "summary.json").read_bytes())) for name, f in folders.items()}


def test_every_link_leads_to_a_file_and_every_page_leads_back(out, results, visit):
    index = visit(out / "index.html")
    assert_fits(index)
    links = set(map(Path, linked_files(index)))
    assert all(link.is_file() for link in links)
    for folder, _ in results.values():
        assert folder / "report.html" in links
        page = visit(folder / "report.html")
        own = set(map(Path, linked_files(page)))
        assert out / "index.html" in own and all(link.is_file() for link in own)
        assert "Region: <b>East" in page.inner_text("h1 + p")
        assert_fits(page)


def test_the_index_shows_grades_novel_area_and_trends(out, results, visit):
    page = visit(out / "index.html")
    assert set(page.locator(".grade").all_inner_texts()) == {
        results["current"][1]["verdict"]["grade"]
    }
    later = results[LATER][1]
    novel = later["novel_km2"] / later["mapped_km2"]
    assert novel > 0.01 and page.locator(".sortable td").last.inner_text() == f"{novel:.0%}"
    trend = page.locator("table").first
    assert trend.locator("th").all_inner_texts()[3:] == ["2041-2060", "2081-2100"]
    changes = [summary["outcomes"][0]["net_share"] for _, summary in [*results.values()][1:]]
    assert trend.locator(".number a").all_inner_texts() == [f"{change:+.0%}" for change in changes]


def test_a_projections_page_gives_its_areas_members_and_methods(results, visit):
    folder, summary = results[LATER]
    page = visit(folder / "report.html")
    change, methods = summary["change"], page.inner_text("blockquote")
    assert f"{change['lost_km2']:,.0f} km² were lost" in methods and "2 members" in methods
    lost = change["lost_km2"] / (change["lost_km2"] + change["kept_km2"])
    assert page.inner_text(".verdict").startswith(f"{lost:.0%} of the present's range is lost")
    for member in summary["members"]:
        assert f"{member['lost_km2']:,.0f} km²" in page.inner_text(
            f"tr:has-text('{member['member']}')"
        )
    assert "Transfer data: quantification of novelty" in page.text_content("main")


def test_no_page_shows_the_buffers_own_edge(out, results):
    pages = [(folder / "report.html").read_text(encoding="utf-8") for folder, _ in results.values()]
    fit, *others = (embedded(page, "png")[0][..., 3] > 0 for page in pages)
    assert 0 < fit.sum() < 0.9 * results["current"][1]["cells"]["mapped"]
    for shown in others:
        np.testing.assert_array_equal(shown, fit)
    assert not list(out.glob("figures/richness*"))


def test_richness_is_explained_once(out):
    index = (out / "index.html").read_text(encoding="utf-8")
    assert index.count("find each cell suitable") == index.count("change.tif") == 1


def test_a_projections_methods_give_its_region_and_buffer(results):
    page = (results[LATER][0] / "report.html").read_text(encoding="utf-8")
    assert "the region &lt;b&gt;East and to 50 km around the records" in page
