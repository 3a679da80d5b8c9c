"""What a projection asks about its layers, and what it takes without a question."""

import numpy as np
import pandas as pd
import pytest
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter
from small_rasters import centres, write

import sdm_maxent as sdm
from sdm_maxent.layers.opening import list_bands
from sdm_maxent.scenarios.checks import layers_to_keep
from sdm_maxent.settings import Settings

HOME, ABROAD = (Affine(0.02, 0, x, 0, -0.02, y) for x, y in ((20, 10), (130, -22)))
SHAPE = 40, 40


def field(seed):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 3)
    return (values - values.mean()) / values.std()


HEAT, RAIN = 15 + 3 * field(1), 600 + 90 * field(2)


@pytest.fixture
def folder(tmp_path):
    def make(name, place=HOME, **layers):
        for layer, values in layers.items():
            write(tmp_path / name / f"{layer}.tif", values, place)
        return tmp_path / name

    return make


def fit(layers, **settings):
    cells = np.argsort(HEAT.ravel())[:400:10]
    x, y = (each.flat[cells] for each in centres(HOME, SHAPE))
    records = pd.DataFrame({"species": "newt", "lon": x, "lat": y})
    return sdm.fit(records, layers, features="l", averaging=False, **settings)


def stop(model, layers, **settings):
    with pytest.raises(sdm.InputError) as error:
        sdm.predict_map(model, layers, **settings)
    return str(error.value)


@pytest.mark.parametrize("name", ["rain", "bio18", "npp"])
@pytest.mark.parametrize("factor", [0.01, 0.1, 10])
def test_another_region_may_have_any_amount(folder, name, factor):
    model = fit(folder("now", temp=HEAT, **{name: RAIN}))
    abroad = folder("abroad", ABROAD, temp=15 + 3 * field(3), **{name: factor * RAIN.T})
    assert np.isfinite(sdm.predict_map(model, abroad)).all()


@pytest.mark.parametrize("values", [HEAT * 10, HEAT + 273.15, (HEAT - 25) * 10, HEAT * 1.8 + 40])
def test_no_region_has_such_a_temperature(folder, values):
    model = fit(folder("now", temp=HEAT, rain=RAIN))
    abroad = folder("abroad", ABROAD, temp=values, rain=RAIN)
    assert stop(model, abroad).endswith("add: --trust-layer temp")
    assert np.isfinite(sdm.predict_map(model, abroad, trust_layer="temp")).all()


def test_an_anomaly_under_the_variables_name_is_asked_about(folder):
    model = fit(folder("now", temp=HEAT, rain=RAIN))
    assert "a change" in stop(model, folder("then", temp=3 + 0.3 * field(5), rain=RAIN))
    sdm.predict_map(model, folder("ice age", temp=HEAT - 14, rain=0.6 * RAIN))


def test_all_questions_come_in_one_message_whose_options_settle_them(folder):
    model = fit(folder("now", temp=HEAT, rain=RAIN, soil=field(3), wind=5 + field(4)))
    then = folder("then", temp=HEAT * 10, rain=RAIN / 10, wind_2050=5 + field(4))
    folder("then", wind_2070=5 + field(4))
    message = stop(model, then)
    assert "4 questions" in message and "--without soil" in message
    assert message.endswith("--rename wind_2050=wind --trust-layer rain --trust-layer temp")
    answers = {"rename": "wind_2050=wind", "without": "soil"}
    assert stop(model, then, trust_layer="rain", **answers).endswith("add: --trust-layer temp")
    sdm.predict_map(model, then, trust_layer=["rain", "temp"], **answers)


def test_advice_pairs_no_unlike_variables(folder):
    now = folder("now", temp_surface=HEAT, salt_now_1=35 + field(2), salt_now_2=35 + field(3))
    message = stop(fit(now), folder("then", temp_floor=HEAT - 9, salt_2090=35 + field(2)))
    assert "temp_floor=" not in message and "salt_2090=" not in message
    assert "has 2 dates or bands of one variable" in message and "have 1" in message


ALTITUDE = 3000 - 150 * HEAT
PLAIN = {"altitude": ALTITUDE, "temp": HEAT + 0.05 * field(7) - 0.7 * field(2), "rain": RAIN}


@pytest.mark.parametrize("warming", [0.5, 4])
def test_a_warming_is_not_lost_with_a_dropped_layer(folder, warming):
    model = fit(now := folder("now", **PLAIN), max_vif=10)
    assert model.layers_ == ("altitude", "rain")
    sdm.predict_map(model, now)
    then = folder("then", **PLAIN | {"temp": PLAIN["temp"] + warming})
    assert "--keep-layer temp" in stop(model, then)
    sdm.predict_map(model, then, trust_layer="temp")


BIOCLIMS = {f"bio{n}": PLAIN["temp"] + n + 0.2 * field(10 + n) for n in (1, 5, 6, 10, 11)}
WARMER = {name: values + 3 + 0.3 * at for at, (name, values) in enumerate(BIOCLIMS.items())}


def test_a_change_that_the_kept_layers_carry_needs_no_question(folder):
    model = fit(folder("now", **BIOCLIMS, rain=RAIN), max_vif=10)
    assert len(model.layers_) == 2
    sdm.predict_map(model, folder("then", **WARMER, rain=RAIN))


def test_a_study_keeps_only_as_many_changing_layers_as_it_takes(folder):
    now = folder("now", **BIOCLIMS, altitude=ALTITUDE, rain=RAIN)
    scenario = {band.name: band for band in list_bands(folder("then", **WARMER))[0]}
    keep = layers_to_keep(sdm.open_layers(now), [scenario], Settings(max_vif=10))
    model = fit(now, max_vif=10, keep_layer=keep)
    assert len(model.layers_) == 2 and "altitude" not in model.layers_

    now = folder("plain", **PLAIN)
    scenario = {"temp": list_bands(folder("hot", temp=PLAIN["temp"] + 2))[0][0]}
    assert layers_to_keep(sdm.open_layers(now), [scenario], Settings(max_vif=10)) == ("temp",)


@pytest.mark.parametrize(("answer", "gaps"), [("cover=0", True), ("cover=none", False)])
def test_the_model_remembers_what_marks_a_gap(folder, answer, gaps):
    odd = 0 if gaps else 99
    cover = np.where(field(8) > 0.8, odd, (15 + 4 * field(9)).round().clip(1)).astype("uint8")
    model = fit(folder("now", temp=HEAT, cover=cover), nodata=answer, continuous="cover")
    then = folder("then", temp=HEAT + 1, cover_2050=cover)
    told = sdm.predict_map(model, then, nodata=answer.replace("cover", "cover_2050"))
    np.testing.assert_array_equal(sdm.predict_map(model, then), told)
