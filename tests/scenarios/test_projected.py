"""A projection keeps to what its fit knew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine
from small_rasters import write
from studies import read

FIT = "fit", "records.csv", "layers", "--map-only", "--background=1000", "--out", "a", "--json"


@pytest.fixture
def predict(cli):
    def run(*arguments, model="a/Glass_frog"):
        result = cli("predict", model, *arguments, "--out", "b", "--overwrite", "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    return run


def test_future_layers_are_found_under_their_own_names(case, cli, predict):
    case("future-layer-names")
    cli(*FIT)
    expected = predict("clean", "--map-only")["suitable_km2"]
    for folder in ("padded", "prefixed", "cmip5", "suffixed", "cmip6-bio", "cmip6-wc2"):
        summary = predict(folder, "--map-only")
        assert summary["suitable_km2"] == expected
        assert any("bio_12 is " in note for note in summary["notes"])


def test_a_drier_future_is_not_in_kelvin(case, cli, predict):
    case("rainfall-as-kelvin")
    cli(*FIT)
    assert predict("future", "--map-only")["cells"]["mapped"] == 4800


def test_the_present_is_not_mapped_again_in_place_of_the_future(case, cli, predict):
    case("future-is-the-present")
    cli(*FIT)
    refused = cli("predict", "a/Glass_frog", "layers", "future", "--present=layers", "--out=b")
    assert refused.status == 2 and "map the present again" in refused.err
    found = predict("future", "--present=layers", "--unchanged=elevation")["change"]
    assert found == predict("future-clean", "--present=layers")["change"]
    assert found["lost_km2"] > 0


@pytest.mark.parametrize("limit", ["--area=west.geojson", "--buffer=50", "--area=mask.tif"])
def test_the_same_layers_give_the_same_area(case, cli, predict, limit):
    case("projection-forgets-area")
    with rasterio.open("layers/rainfall.tif") as raster:
        write(Path("mask.tif"), (raster.read(1) > 700).astype("uint8"), raster.transform)
    fitted = json.loads(cli(*FIT, limit).out)
    for name in ("west.geojson", "mask.tif"):
        Path(name).unlink()
    again = predict("layers", "--map-only")
    assert again["cells"] == fitted["cells"] and fitted["cells"]["mapped"] < 4800
    np.testing.assert_array_equal(read("b/suitability.tif"), read("a/Glass_frog/suitability.tif"))
    change = predict("future", "--present=layers")["change"]
    assert change["lost_km2"] + change["kept_km2"] == pytest.approx(fitted["suitable_km2"])
    assert predict("layers", "--map-only", "--area=all")["cells"]["mapped"] == 4800


def test_a_shared_model_does_not_hold_its_buffer(case, cli):
    case("projection-forgets-area")
    cli(*FIT, "--buffer=50")
    shutil.copy("a/Glass_frog/model.sdm", ".")
    refused = cli("predict", "model.sdm", "layers", "--out=b")
    assert refused.status == 2 and "--area" in refused.err


def test_a_future_on_slightly_other_cells_gets_the_presents(case, cli, predict):
    case("projection-forgets-area")
    cli(*FIT)
    for path in Path("future").iterdir():
        with rasterio.open(path) as raster:
            values, transform = raster.read(1), raster.transform * Affine.translation(-0.4, -0.3)
        write(Path("shifted", path.name), np.pad(values, (0, 1), "edge"), transform)
    predict("shifted", "--map-only")
    with rasterio.open("b/suitability.tif") as found, rasterio.open("layers/rainfall.tif") as own:
        assert (found.transform, found.shape) == (own.transform, own.shape)


def test_named_classes_are_matched_by_name(cli, predict, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo / "layers", "layers")
    shutil.copy(demo / "records.csv", ".")
    cli(*FIT, "--species=Cloud frog", "--layer=landcover", "--layer=slope")
    with rasterio.open("layers/landcover.tif", "r+") as raster:
        raster.write(np.array([0, 5, 4, 3, 2, 1], "uint8")[raster.read()])
    names = ["", "Bare Rock", "scrub", "grassland", "woodland", "forest"]
    Path("layers/landcover.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><CategoryNames>'
        + "".join(f"<Category>{name}</Category>" for name in names)
        + "</CategoryNames></PAMRasterBand></PAMDataset>"
    )
    predict("layers", "--map-only", model="a/Cloud_frog")
    np.testing.assert_array_equal(read("b/suitability.tif"), read("a/Cloud_frog/suitability.tif"))
