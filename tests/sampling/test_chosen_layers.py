from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_equal
from small_rasters import write

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import open_layers
from sdm_maxent.sampling import predictors as choosing
from sdm_maxent.sampling.background import take_census
from sdm_maxent.sampling.predictors import chosen_columns, chosen_layers, vif_suggestion
from sdm_maxent.settings import Settings

HEAT, RAIN, NOISE = np.random.default_rng(0).normal(size=(3, 20, 30))
CELL = np.arange(600).reshape(20, 30)
PROBES = np.array([3, 50, 599])


def stack(folder, **gaps):
    layers = {"heat": HEAT, "rain": RAIN, "warmth": HEAT + NOISE / 10, "zone": (HEAT * 4).round()}
    for name, values in layers.items():
        write(folder / f"{name}.tif", np.where(gaps.get(name, False), np.nan, values))
    return open_layers(folder, categorical="zone")


def test_collinear_measurements_are_dropped_with_a_reason(tmp_path):
    layers, _ = chosen_layers(stack(tmp_path), Settings(max_vif=5, keep_layer="w*"), PROBES)
    assert layers.names == ("rain", "warmth", "zone")
    assert layers.collinearity["layers"] == ["heat", "rain", "warmth"]
    vif = layers.collinearity["dropped"][0]["vif"]
    (note,) = layers.notes
    assert note.startswith(f"Dropped heat: its variance inflation is {vif:.1f}")
    assert note.endswith("most like warmth (r = 0.99).")
    with pytest.raises(InputError, match="Did you mean 'rain'"):
        chosen_layers(layers, Settings(max_vif=5, keep_layer="rein"), PROBES)


@pytest.mark.parametrize(
    ("gaps", "passes"),
    [
        ({}, 1),
        (dict.fromkeys(["heat", "rain", "warmth", "zone"], CELL < 60), 1),
        ({"warmth": CELL < 60}, 1),
        ({"warmth": CELL < 60, "rain": CELL > 500}, 1),
        (dict.fromkeys(["heat", "rain", "zone"], CELL < 60), 2),
    ],
)
def test_the_census_is_taken_again_only_if_cells_leave(tmp_path, monkeypatch, gaps, passes):
    taken = []
    monkeypatch.setattr(choosing, "take_census", lambda *a: taken.append(a) or take_census(*a))
    settings = Settings(max_vif=5, keep_layer="heat", background=300)
    layers, census = chosen_layers(stack(tmp_path, **gaps), settings, PROBES)
    assert (layers.names, len(taken)) == (("heat", "rain", "zone"), passes)
    assert_equal(asdict(census), asdict(take_census(layers, 300, 0, PROBES)))


def test_a_given_background_decides(tmp_path):
    given = np.flatnonzero(np.abs(HEAT) < 0.1)  # where warmth is mostly noise
    layers, _ = chosen_layers(stack(tmp_path), Settings(max_vif=5), given, len(given))
    assert len(layers.names) == 4


def test_the_option_is_suggested_only_where_it_would_drop_a_layer(tmp_path):
    layers, census = chosen_layers(stack(tmp_path, warmth=CELL < 9), Settings(), PROBES)
    assert (len(layers.names), layers.collinearity["dropped"]) == (4, [])
    assert vif_suggestion(layers, census, Settings()).startswith("--max-vif 10 would drop")
    layers, census = chosen_layers(layers.select(["heat", "rain"]), Settings(), PROBES)
    assert vif_suggestion(layers, census, Settings()) is None


def test_the_columns_of_a_table_are_chosen_alike():
    values = np.array([HEAT, RAIN, HEAT + NOISE / 10, NOISE]).reshape(4, -1)
    settings = Settings(layer="bio*", max_vif=5, keep_layer="bio3")
    names, summary, notes = chosen_columns(values, ["bio1", "bio2", "bio3", "id"], (), settings)
    assert (names, summary["dropped"][0]["layer"], len(notes)) == (["bio2", "bio3"], "bio1", 1)
