import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio.features
import shapely
from scipy import ndimage
from small_rasters import DEGREES, write

from sdm_maxent.layers.grid import Grid
from sdm_maxent.maps import patches


@pytest.mark.parametrize("rows_a_strip", [1, 7, 100])
@pytest.mark.parametrize("threshold", [0, 0.3, 0.45, 2])
def test_patches_are_the_connected_cells_whatever_the_strips(
    tmp_path, monkeypatch, rows_a_strip, threshold
):
    values = np.random.default_rng(0).random((30, 40)).astype("float32")
    values[5:9] = np.nan
    monkeypatch.setattr(patches, "CELLS_A_STRIP", 40 * rows_a_strip)
    grid, records = Grid(rasterio.CRS.from_epsg(4326), DEGREES, 40, 30), np.arange(0, 1200, 7)
    found = [*patches.find_patches(write(tmp_path / "s.tif", values), grid, threshold, records)]
    polygons = np.concatenate([each.polygons for each in found])
    sums = np.hstack([each.sums for each in found])

    labels, count = ndimage.label(values >= threshold)
    assert len(polygons) == count
    assert shapely.is_valid(polygons).all()
    areas = grid.cell_areas(np.arange(1200)).reshape(30, 40)
    for polygon, (area, weighted, held) in zip(polygons, sums.T, strict=True):
        cells = rasterio.features.geometry_mask([polygon], (30, 40), DEGREES, invert=True)
        assert (cells == (labels == labels[cells][0])).all()
        expected = areas[cells].sum(), (areas * values)[cells].sum(), cells.flat[records].sum()
        assert (area, weighted, held) == pytest.approx(expected)


def test_patches_and_zones_add_up_to_the_summary(cli, demo, tmp_path):
    zones = gpd.read_file(demo / "regions.geojson")
    zones.loc[2] = "=Far away", shapely.box(10, 10, 11, 11)
    zones.set_crs(4326).to_crs(3857).to_file(tmp_path / "zones.gpkg")
    options = (
        "--species=Cloud frog",
        "--background=500",
        "--features=lq",
        "--out",
        tmp_path / "out!",
    )
    cli("fit", demo / "records.csv", demo / "layers", *options, "--zones", tmp_path / "zones.gpkg")
    folder = (tmp_path / "out!/Cloud_frog").rename(tmp_path / "frog")
    summary = pd.read_json(folder / "summary.json", typ="series")
    habitat, table = gpd.read_file(folder / "habitat.gpkg"), pd.read_csv(folder / "zones.csv")
    assert habitat["area_km2"].sum() == pytest.approx(summary["suitable_km2"])
    assert habitat.to_crs("EPSG:6933").area.sum() / 1e6 == pytest.approx(
        summary["suitable_km2"], rel=1e-3
    )
    used = gpd.read_file(folder / "records.gpkg")["suitability"]
    assert habitat["records"].sum() == (used >= summary["threshold"]).sum()
    assert list(table["zone"]) == ["'=Far away", "North", "South"]
    assert table["suitable_km2"].sum() == pytest.approx(summary["suitable_km2"], abs=1.2)
    assert table["mapped_km2"][0] == 0
