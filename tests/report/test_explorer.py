"""What the explorer reads, against the GeoTIFF."""

import re

import numpy as np
import pytest
import rasterio
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.layers.grid import Grid
from sdm_maxent.maps.geotiff import CogWriter, RasterFormat
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.pages.rendering import _environment, explorer

PAGE = """{% extends "base.html" %}{% import "parts.html" as parts with context %}
{% block content %}{{ parts.explore(explorer) }}{% endblock %}"""
READING = re.compile(r"View 0: (.+) at (\S+)°S (\S+)°W")


def page_of(folder, shape, views, records=(), **settings):
    """Of noise, so that no other cell and no mean has a cell's value. It has overviews."""
    grid = Grid(CRS.from_epsg(4326), Affine(1 / 120, 0, -80, 0, -1 / 120, -1), *shape[::-1])
    values = np.random.default_rng(0).random((1, *shape), "float32")
    values[0, : shape[0] // 4] = np.nan
    for number in range(views):
        form = RasterFormat("suitability", ("suitability",))
        writer = CogWriter(folder / f"{number}.tif", grid, form, stays_open=True)
        writer.write(Window(0, 0, grid.width, grid.height), values)
        writer.finish(1)
    atlas = Atlas(folder / "0.tif", records, settings)
    shown = explorer(atlas, {str(number): f"View {number}" for number in range(views)})
    html = _environment().from_string(PAGE).render(title="", atlas=atlas, explorer=shown)
    (folder / "page.html").write_text(html, encoding="utf-8")
    return folder / "page.html"


def readings(page, places):
    box = page.locator(".explorer svg").bounding_box()
    for x, y in places:
        page.evaluate("document.querySelector('output').value = ''")
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        words = page.locator("output").filter(has_text=" at ").inner_text()
        value, south, west = READING.match(words).groups()
        yield value, -float(west), -float(south)


@pytest.mark.parametrize(("views", "step"), [(1, 1), (2, 2)])
def test_it_reads_the_cell_whose_centre_it_prints(tmp_path, visit, views, step):
    page = visit(page_of(tmp_path, (2101, 2303), views), viewport={"width": 900, "height": 1200})
    assert (f"one cell of every {step} by {step}" in page.inner_text("main")) == (step > 1)
    places = np.random.default_rng(1).uniform(0.02, 0.98, (25, 2))
    with rasterio.open(tmp_path / "0.tif") as raster:
        values = raster.read(1)
        for (value, x, y), place in zip(readings(page, places), places, strict=True):
            row, column = raster.index(x, y)
            assert raster.xy(row, column) == pytest.approx((x, y), abs=0.06 / 120)
            assert (column / 2303, row / 2101) == pytest.approx(place, abs=0.003)
            held = values[row, column]
            assert value == ("not mapped" if np.isnan(held) else f"{held:.2f}")


def test_it_says_hidden_beyond_what_it_shows_of_a_buffer(tmp_path, visit):
    path = page_of(tmp_path, (240, 240), 1, [-79.03, -2.24], buffer=60)
    page = visit(path, viewport={"width": 900, "height": 1200})
    corner, middle = (value for value, _, _ in readings(page, [(0.03, 0.97), (0.5, 0.5)]))
    assert corner == "hidden" and 0 <= float(middle) <= 1
    assert "hidden" in page.inner_text(".key")
