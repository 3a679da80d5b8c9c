import json
import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy.ndimage import distance_transform_edt


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1, masked=True)


def test_kerguelen_uses_the_records_and_cells_in_gaps(cli, shared, tmp_path):
    data = shared / "kerguelen"
    classes = "--categorical", "geomorphology", "--categorical", "sediments"
    result = cli(
        "fit", data / "ctenocidaris.csv", data / "layers", *classes, "--out", tmp_path, "--json"
    )
    summary = json.loads(result.out)
    inland = summary["coast"]["cells_left_out"]
    assert 39 <= inland < 60
    assert (summary["cells"]["mapped"], summary["cells"]["partial"]) == (
        17900 - inland,
        9282 - inland,
    )
    assert summary["records"]["partial"] >= 50
    assert len(summary["layers"]) == 15
    assert read(tmp_path / "Ctenocidaris_nutrix/suitability.tif").count() == 17900 - inland


@pytest.fixture(scope="module")
def flooded(shared, tmp_path_factory):
    """South America, with the climate carried over the sea as CHELSA's is."""
    folder = tmp_path_factory.mktemp("flooded")
    for path in (shared / "south-america/layers").glob("*.tif"):
        shutil.copyfile(path, folder / path.name)
        if "6190" in path.name:
            values = read(path)
            nearest = distance_transform_edt(
                values.mask, return_distances=False, return_indices=True
            )
            with rasterio.open(folder / path.name, "r+") as raster:
                raster.write(values.data[tuple(nearest)], 1)
    return folder


@pytest.mark.parametrize("count", [5, 116])
def test_a_sea_of_climate_is_left_out(cli, shared, flooded, tmp_path, count):
    pd.read_csv(shared / "south-america/bradypus.csv")[:count].to_csv(tmp_path / "r.csv")
    cli("fit", tmp_path / "r.csv", flooded, "--map-only", "--no-neighbours", "--out", tmp_path)
    mapped = ~read(tmp_path / "bradypus_variegatus/suitability.tif").mask
    land = ~read(flooded / "h_dem.tif").mask
    assert mapped[land].mean() > 0.999
    assert mapped[distance_transform_edt(~land) > 4].mean() < 0.005


def test_mapping_the_sea_anyway_leaves_it_dark_and_the_land_as_it_was(
    cli, shared, flooded, tmp_path
):
    data = shared / "south-america"

    def run(name, layers, *options):
        options = "--no-neighbours", "--map-only", "--out", tmp_path / name, *options
        said = cli("fit", data / "bradypus.csv", layers, *options).err
        return read(tmp_path / name / "bradypus_variegatus/suitability.tif"), said

    ordinary, said = run("ordinary", data / "layers", "--area", "all")
    assert ordinary.count() == 700473
    assert "EPSG:4326" in said
    whole, said = run("whole", flooded, "--area", "all")
    sea = ordinary.mask
    assert whole.count() == whole.size
    assert (whole[sea] > 0.3).mean() < 0.002
    assert np.corrcoef(whole[~sea], ordinary[~sea])[0, 1] >= 0.95
    assert "holds fewer records" in said

    masked, _ = run("masked", flooded, "--area", "h_dem")
    cli(
        "predict",
        tmp_path / "masked/bradypus_variegatus/model.sdm",
        flooded,
        "--out",
        tmp_path / "p",
        "--map-only",
    )
    assert (read(tmp_path / "p/suitability.tif").mask == masked.mask).all()
    assert masked.count() == 651959
