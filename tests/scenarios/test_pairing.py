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
        ("thetao_baseline_2000_2019_depthsurf", "thetao_ssp585_2020_2100_depthmax", ""),
        ("sst_surface,salt_surface", "sst_bottom,salt_bottom", ","),
        ("bio1,bio12", "bio1_anomaly_2050,delta_bio12", ","),
        ("tmax_jan,prec_jan", "tmax_jul,prec_jul", ","),
        ("tmax,prec", "tmax_ssp585_07,prec_miroc6_7", ","),
        ("temp_10m,salt_depth_1800", "temp_5m,salt_depth_2000", ","),
        ("temp,salt", "temp_2000m,salt_2000_m", ","),
        ("speed", "current_speed", ""),
        ("forest_1990,forest_2020", "forest_2020,forest_2050", ",forest_2020"),
        ("CHELSA_bio10_1", "CHELSA_bio10_2041-2070,CHELSA_bio1_2041-2070", "CHELSA_bio1_2041-2070"),
        ("CHELSA_bio10_1981-2010_V.2.1", "bio1,bio10", "bio10"),
        ("wc2.0_bio_10m_01", "bio10,bio1", "bio1"),
        ("tmin7", "he85tn701,he85tn707,he85tx707", "he85tn707"),
        ("tas", "tas_MPI-ESM1-2-HR_ssp245", "tas_MPI-ESM1-2-HR_ssp245"),
        ("tas", "tas_UKESM1-0-LL_SSP5-8.5", "tas_UKESM1-0-LL_SSP5-8.5"),
        ("tas", "tas_IPSL-CM6A-LR_2050s", "tas_IPSL-CM6A-LR_2050s"),
        ("tmax_1,tmin_1", "tmax_10,tmin_10", ","),
        ("wc2.1_10m_tmax_01", "tmax_1_2050,tmax_11_2050", "tmax_1_2050"),
        ("a1_2", "a12", ""),
    ],
)
def test_only_what_is_plainly_the_same_is_matched(match, needed, offered, found):
    assert match(needed, offered) == found


def test_doubt_gives_the_line_to_paste(match):
    with pytest.raises(InputError, match=r"add: --rename heat_2050=heat$"):
        match("heat", "heat_2050,heat_2070")
