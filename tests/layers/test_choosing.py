import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rasterio.transform import Affine
from small_rasters import ramp, read_all, write

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import list_bands, open_layers


def write_stack(path, names):
    def describe(dataset):
        dataset.descriptions = names

    return write(path, [ramp() + 100 * i for i in range(len(names))], then=describe)


@pytest.fixture
def folder(tmp_path):
    write_stack(tmp_path / "climate.tif", ["bio1", "bio10", "tmax [C]"])
    write(tmp_path / "soil.tif", np.where(ramp() > 8, ramp(), np.nan))
    return tmp_path


@pytest.mark.parametrize(
    ("layer", "names"),
    [
        ("bio1", ("bio1",)),
        (["soil", "bio*"], ("bio1", "bio10", "soil")),
        ("tmax [C]", ("tmax [C]",)),
        ("climate", ("bio1", "bio10", "tmax [C]")),
        ("soil.tif", ("soil",)),
        ("*i*", ("bio1", "bio10", "soil")),
    ],
)
def test_layers_are_picked_by_name_or_else_by_file(folder, layer, names):
    assert open_layers(folder, layer=layer).names == names


def test_a_pick_that_finds_nothing_is_refused(folder):
    with pytest.raises(InputError, match="Did you mean 'soil'"):
        open_layers(folder, layer=["bio1", "soils"])
    with pytest.raises(InputError, match="Repeat the option"):
        open_layers(folder, layer="bio1,soil")


def test_what_is_not_picked_has_no_say(folder):
    write_stack(folder / "days.tif", [f"day{i}" for i in range(300)])
    write(folder / "globe.tif", ramp(), Affine(45, 0, -180, 0, -30, 90))
    write_stack(folder / "twin.tif", ["bio10", "wind"])
    (folder / "broken.tif").write_text("no raster")
    layers = open_layers(folder, layer=["bio1", "day299"], categorical="wind", nodata="wind=3")
    assert_array_equal(read_all(layers), [ramp(), ramp() + 29900])
    with pytest.raises(InputError, match=r"broken\.tif cannot be read"):
        open_layers(folder, layer="b*")
    with pytest.raises(InputError, match=r"300 layers.*--layer"):
        open_layers(folder / "days.tif")


def test_a_layer_that_is_not_picked_can_be_the_study_area(folder):
    values = read_all(open_layers(folder, layer="bio1", area="soil"))
    assert np.isfinite(values).sum() == 40


def test_layers_are_renamed_all_at_once(folder):
    layers = open_layers(folder, rename=["bio1=bio10", "bio10=bio1"], layer="bio*")
    assert_array_equal(read_all(layers), [ramp() + 100, ramp()])
    layers = open_layers(folder, rename={"soil": "ph"}, layer="soil", categorical="ph")
    assert layers.names == layers.categorical == ("ph",)


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ("soil", "OLD=NEW"),
        ("soil=", "OLD=NEW"),
        ("soils=ph", "Did you mean 'soil'"),
        ("soil=bio1", "Two layers are named 'bio1'"),
        (["soil=a", "soil=b"], "two names"),
    ],
)
def test_bad_renaming_is_refused(folder, rename, message):
    with pytest.raises(InputError, match=message):
        open_layers(folder, rename=rename)


def test_nodata_is_for_one_layer_or_for_all(folder):
    def gaps(nodata):
        values = read_all(open_layers(folder, layer=["bio1", "soil"], nodata=nodata))
        return np.isnan(values).sum(axis=(1, 2)).tolist()

    assert gaps(20) == [1, 9]
    assert gaps(["soil=20", "soil=21"]) == gaps({"soil": [20, 21]}) == [0, 10]
    with pytest.raises(InputError, match="no layer named 'sol'"):
        gaps("sol=20")
    with pytest.raises(InputError, match="'low' is no number"):
        gaps("soil=low")


@pytest.mark.parametrize("on_disk", ["NFC", "NFD"])
@pytest.mark.parametrize("typed", ["NFC", "NFD"])
def test_both_forms_of_an_accent_are_one_name(tmp_path, on_disk, typed):
    write(tmp_path / unicodedata.normalize(on_disk, "végétation.tif"), ramp())
    name = unicodedata.normalize(typed, "végétation")
    layers = open_layers(tmp_path, layer=name, categorical=name, nodata=f"{name}=1", area=name)
    assert layers.select(name).categorical == (layers.area_layer,) == ("v\xe9g\xe9tation",)


def test_units_come_from_metadata_alone(tmp_path):
    write(tmp_path / "depth.tif", ramp(), then=lambda dataset: dataset.set_band_unit(1, "m"))
    write(tmp_path / "rain.tif", ramp(), then=lambda dataset: dataset.update_tags(1, units="mm"))
    write(tmp_path / "bio1_celsius.tif", ramp())
    assert open_layers(tmp_path).units == {"depth": "m", "rain": "mm"}


def test_listed_bands_open_under_new_names_and_codes_beside_opened_ones(folder):
    present = open_layers(folder)
    shifted = Affine(0.5, 0, 10.5, 0, -0.5, 50)
    futures = [write(folder / year / "cover.tif", ramp() % 3, shifted) for year in ("2050", "2070")]
    bands, _ = list_bands([folder / "climate.tif", *futures])
    assert [(band.name, band.number) for band in bands[2:]] == [
        *[("tmax [C]", 3), ("cover", 1), ("cover", 1)]
    ]
    assert (bands[1].description, bands[4].file) == ("bio10", futures[1])

    swapped = bands[4].named("land").with_codes({0: 1, 1: 0})
    layers = open_layers([swapped, present.select("soil").bands[0]], grid=present)
    assert (layers.grid, layers.categorical) == (present.grid, ("land",))
    assert_array_equal(read_all(layers)[0, :, 1:], np.array([1, 0, 2])[ramp(dtype=int) % 3][:, :-1])
