"""Try to read the records' cells back from what is shown."""

import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from pages import embedded
from pyproj import Geod
from rasterio.crs import CRS
from rasterio.transform import Affine
from small_rasters import centres, write

import sdm_maxent as sdm
from sdm_maxent.errors import InputError
from sdm_maxent.layers.grid import Grid, reproject
from sdm_maxent.records.fates import placed_at
from sdm_maxent.report import figures
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.pages.rendering import HIDDEN, explorer
from sdm_maxent.report.pages.reports import MOST_ROWS, record_table

FINE = Affine(0.01, 0, 20, 0, -0.01, 1)
GRIDS = {
    "degrees": Grid(CRS.from_epsg(4326), FINE, 150, 150),
    "antimeridian": Grid(CRS.from_epsg(4326), Affine(0.01, 0, 179.25, 0, -0.01, 61), 150, 150),
    "metres": Grid(CRS.from_epsg(32634), Affine(1000, 0, 400_000, 0, -1000, 5e6), 150, 150),
}


def buffered_map(path, grid, lon, lat, km):
    """A map as --buffer leaves it: circles round the records, on a grid that is cut to them."""
    x, y = (each.ravel() for each in centres(grid.transform, grid.shape))
    cells = np.array(reproject(x, y, grid.crs, "EPSG:4326"))
    ends = np.broadcast_arrays(*cells[:, :, None], lon, lat)
    inside = (Geod(ellps="WGS84").inv(*ends)[2].min(axis=1) <= 1000 * km).reshape(grid.shape)
    values = np.where(inside, np.random.default_rng(0).random(grid.shape), np.nan)
    (top, bottom), (left, right) = ((at.min(), at.max() + 1) for at in np.nonzero(inside))
    t = grid.transform
    corner = Affine(t.a, 0, t.c + t.a * left, 0, t.e, t.f + t.e * top)
    part = values[top:bottom, left:right].astype("float32")
    return write(path, part, corner, grid.crs, lambda r: r.update_tags(kind="suitability"))


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_what_is_shown_is_the_same_wherever_the_records_lie_in_their_squares(tmp_path, grid):
    middles = np.array(grid.lonlat([55 * 150 + 55, 90 * 150 + 95])).round(1) + 0.05
    shown = {False: [], True: []}
    for name, shift in (("a", [[-0.04], [0.04]]), ("b", [[0.04, -0.02], [-0.04, 0.03]])):
        lon, lat = middles + shift
        path = buffered_map(tmp_path / name / "suitability.tif", grid, lon, lat, 25)
        for exact, found in shown.items():
            settings = {"buffer": 25, "exact_records": exact}
            atlas = Atlas(path, reproject(lon, lat, "EPSG:4326", grid.crs), settings)
            page = explorer(atlas, {"suitability": "Suitability"})
            found.append((page.views, page.records, np.round(atlas.grid.bounds, 6).tolist()))
            assert atlas.places.shape == (2, 2)
            assert np.isfinite(atlas["suitability"].bands).sum() > 1000
    assert shown[False][0] == shown[False][1]
    assert all(a != b for a, b in zip(*shown[True], strict=True))


def test_a_small_map_marks_no_record_and_a_small_buffer_has_no_map(tmp_path):
    values = np.ones((25, 25), "float32")
    small, no_crs = (
        write(tmp_path / f"{name}.tif", values, FINE, crs)
        for name, crs in (("small", "EPSG:4326"), ("local", None))
    )
    for path in (small, no_crs):
        assert not Atlas(path, [20.13, 0.88], {}).places.size
        assert Atlas(path, [20.13, 0.88], {"exact_records": True}).places.tolist() == [
            [20.13],
            [0.88],
        ]
        assert Atlas(path, [20.13, 0.88], {"buffer": 5}).is_withheld


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    x, _ = centres(FINE, (100, 100))
    write(folder / "layers/heat.tif", (x + rng.normal(0, 0.05, x.shape)).astype("float32"), FINE)
    lon, lat = rng.uniform(20.3, 20.6, 9), rng.uniform(0.2, 0.8, 9)
    names = [f"gbif-{700 + number}" for number in range(9)]
    records = pd.DataFrame({"species": "orchid", "lon": lon, "lat": lat, "id": names})
    records.to_csv(folder / "records.csv", index=False)
    return folder, records


def test_a_report_leads_to_no_cell(site, cli, tmp_path):
    folder, records = site
    inputs = folder / "records.csv", folder / "layers"
    assert cli("fit", *inputs, "--out", tmp_path, "--buffer", 30, "--features", "lq").status == 0
    html = (tmp_path / "orchid/report.html").read_text(encoding="utf-8")
    words = re.sub(r"data:image[^\"]+", "", html)
    written = gpd.read_file(tmp_path / "orchid/records.gpkg")
    assert not any(
        f">{name}<" in words for name in written["id"][written["suspect"].fillna("") == ""]
    )
    assert not any(f"{value:.3f}" in words for value in [*records["lon"], *records["lat"]])
    table = words[words.index('id="record-table"') :].partition("</table>")[0]
    assert set(re.findall(r"\d\.\d+", table)) <= {"0.0", "0.2", "0.4", "0.6", "0.8", "1.0"}

    west, _, _, north = map(float, re.search(r'"bounds": \[(.*?)\]', words)[1].split(","))
    path = re.search(r'class="records" d="(.*?)"', words)[1]
    corners = np.array(re.findall(r"[-\d.]+", path), float).reshape(-1, 4, 2)
    dots = corners.mean(axis=1) * [0.01, -0.01] + [west, north]
    squares = np.unique(records[["lon", "lat"]] // 0.1, axis=0) * 0.1 + 0.05
    np.testing.assert_allclose(dots, squares, atol=1e-3)
    axes = figures.map_figure(tmp_path / "orchid/suitability.tif").axes[0]
    drawn = [each.vertices[:4].mean(axis=0) for each in axes.collections[-1].get_paths()]
    np.testing.assert_allclose(drawn, squares)

    # Each map's edge is that of circles round the dots, and so says no more than they do.
    for picture in embedded(html, "png"):
        x, y = centres(Affine(0.01, 0, west, 0, -0.01, north), picture.shape[:2])
        away = np.hypot(x[..., None] - dots[:, 0], 0.9933 * (y[..., None] - dots[:, 1])).min(axis=2)
        is_shown = (picture != HIDDEN).any(axis=2)
        assert away[is_shown].max() < away[~is_shown].min() + 1e-3


def test_a_response_curve_marks_no_records_value(site):
    model = sdm.fit(site[1], site[0] / "layers", features="lq", background=20)
    held = model.sample_.presences[0]
    for exact in (False, True):
        (axes,) = figures.response_figure(model, exact_records=exact).axes
        drawn = np.concatenate([line.get_xdata() for line in axes.lines])
        assert np.isin(held, drawn).sum() == exact * len(held)
        assert np.isclose(drawn * 1000, np.round(drawn * 1000)).all() != exact


def test_python_refuses_a_map_of_small_circles(tmp_path):
    path = write(
        tmp_path / "suitability.tif",
        np.ones((50, 50), "float32"),
        FINE,
        then=lambda raster: raster.update_tags(kind="suitability", buffer="3.0"),
    )
    points = gpd.points_from_xy([20.13], [0.88], crs=4326)
    gpd.GeoDataFrame({"fate": ["used"]}, geometry=points).to_file(tmp_path / "records.gpkg")
    with pytest.raises(InputError, match="exact_records=True"):
        figures.map_figure(path)
    dots = figures.map_figure(path, exact_records=True).axes[0].collections[-1]
    assert dots.get_offsets().tolist() == [[20.13, 0.88]]


def test_the_table_stays_small_and_keeps_rare_trouble_in_sight():
    count = 50_000
    fates = np.where(np.arange(count) < 300, "used", "duplicate").astype(object)
    fates[-2:] = "fossil"
    records = pd.DataFrame(
        {"row": np.arange(count), "fate": fates, "id": "x", "suspect": "", "suitability": 0.4321}
    )
    records = placed_at(records, np.full(count, 20.1234), np.zeros(count), None)
    records.loc[250, ["suspect", "reason"]] = "isolated", "about 90 km from any other record"
    records.loc[count - 1, "id"] = "site 20.1234 0.5678"
    table = record_table(records, False)
    assert len(table.rows) == MOST_ROWS and table.needing_a_look == count - 299
    first = table.rows[0]
    assert (first["row"], first["id"], first["suitability"]) == (250, "x", "0.4 to 0.6")
    assert first["reason"].startswith("about 90 km")
    assert sum(row["fate"] == "fossil" for row in table.rows) == 2
    assert "20.12" not in str(table.rows)
    exact = record_table(records, True).rows[0]
    assert (exact["x"], exact["suitability"]) == ("20.1234", "0.432")
