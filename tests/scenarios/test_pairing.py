import pytest
from small_rasters import ramp, write

from sdm_maxent import InputError
from sdm_maxent.layers.opening import list_bands
from sdm_maxent.scenarios.pairing import match_names


@pytest.fixture
def match(tmp_path):
    (band,), _ = list_bands(write(tmp_path / "any.tif", ramp()))

    def run(needed, offered):
        found = match_names(needed.split(","), [band.named(name) for name in offered.split(",")])
        return ",".join(found[name].name if name in found else "" for name in needed.split(","))

    return run


STYLES = [
    "bio_{}",
    "BIO{:02}",
    "wc2.1_10m_bio_{}",
    "wc2.1_2.5m_bioc_MIROC6_ssp585_2061-2080_{}",
    "CHELSA_bio{}_2041-2070_gfdl-esm4_ssp370_V.2.1",
    "CHELSA_bio10_{:02}",
    "cc45bi50{}",
    "mrlgmbi{}",
    "bio_{}_2050",
    "wc2_{}",
]


@pytest.mark.parametrize("ours", STYLES)
def test_bioclims_find_each_other_in_any_two_styles(match, ours):
    def names(style, numbers):
        return ",".join(map(style.format, numbers))

    wanted = 1, 10, 11, 12, 19
    for theirs in STYLES:
        assert match(names(ours, wanted), names(theirs, range(1, 20))) == names(theirs, wanted)


@pytest.mark.parametrize(
    ("needed", "offered", "found"),
    [
        ("bio1", "bio10,bio11,biome1", ""),
        ("bio1", "bio1,bio01", "bio1"),
        ("bio1", "wc2_1,wc2_2", ""),  # a stack of months
        ("soil_ph", "Soil pH,soil_depth", "Soil pH"),
        ("soil_ph", "soil_depth", ""),
        ("tmean_current", "tmean_2070_ssp585,tmax_2070_ssp585", "tmean_2070_ssp585"),
        ("temp_now,rain_now", "rain_later,temp_later", "temp_later,rain_later"),
        ("temp,rain", "rain_miroc6,temp_miroc6,temp_range", "temp_miroc6,rain_miroc6"),
        ("temp,rain", "temp_seasonality,rain_seasonality", ","),
        ("temp", "temp_water", ""),
        ("tmax_1,tmin_1", "tmax_10,tmin_10", ","),
        ("wc2.1_10m_tmax_01", "tmax_1_2050,tmax_11_2050", "tmax_1_2050"),
        ("a1_2", "a12", ""),
    ],
)
def test_only_what_is_plainly_the_same_is_matched(match, needed, offered, found):
    assert match(needed, offered) == found


def test_doubt_gives_the_line_to_paste(match):
    with pytest.raises(InputError, match=r"--rename heat_2050=heat$"):
        match("heat", "heat_2050,heat_2070")
