"""Like with like: what gaps may and may not do to a comparison of two times."""

import numpy as np
import pytest
from climates import CRS, NOW, SHAPE, climate, holed, records, write_stack
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter

import sdm_maxent as sdm
from sdm_maxent.layers.tiles import Tile
from sdm_maxent.maps.change import Outlook, PresentLayers, change_shares

WHOLE = Window(0, 0, SHAPE[1], SHAPE[0])


def with_gaps(layers, rng):
    """Specks, clouds or a whole side, for each layer."""

    def gaps():
        field = gaussian_filter(rng.normal(size=SHAPE), rng.choice([0, 1.5, 4, 20]))
        return field > np.quantile(field, rng.uniform(0.6, 1))

    return {name: holed(values, gaps()) for name, values in layers.items()}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = write_stack(tmp_path_factory.mktemp("fit"), with_gaps(NOW, np.random.default_rng(4)))
    settings = {"occurrence_crs": CRS, "area": "all", "features": "lq"}
    return lambda missing="aware": sdm.fit(records(), folder, missing=missing, **settings)


def pair(model, now, then, shares, window=WHOLE):
    tile = Tile(then, window)
    compared = Outlook(model, PresentLayers(now), np.array(shares, float)).compared(tile)
    return tile.image(compared.pair, np.nan, "float32")


def opened(folder, layers):
    return sdm.open_layers(write_stack(folder, layers), area="all")


@pytest.mark.parametrize("missing", ["aware", "spatial", "mean", "listwise"])
def test_no_pattern_of_gaps_changes_an_unchanged_climate(fitted, tmp_path, missing):
    model, rng, naive = fitted(missing), np.random.default_rng(0), 0
    for draw in range(8):
        now, then = (opened(tmp_path / f"{draw}{time}", with_gaps(NOW, rng)) for time in "ab")
        # Even if a layer is wrongly thought to change, so that cells with gaps are compared.
        before, after = pair(model, now, then, np.eye(3)[draw % 3])
        np.testing.assert_array_equal(before, after)
        assert np.isfinite(before).sum() > 100
        own = [sdm.predict_map(model, each, trust_units=True).to_numpy() for each in (now, then)]
        naive += np.count_nonzero(np.abs(own[0] - own[1]) > 0.01)
    assert naive > 100 or missing == "listwise"  # as each time's own map would have shown


def test_a_comparison_does_not_depend_on_the_tiles(fitted, tmp_path):
    model, rng = fitted(), np.random.default_rng(1)
    now = opened(tmp_path / "now", with_gaps(NOW, rng))
    then = opened(tmp_path / "then", with_gaps(NOW | climate(2), rng))
    whole, part = (pair(model, now, then, [1, 0, 0], w) for w in (WHOLE, Window(7, 9, 13, 11)))
    np.testing.assert_array_equal(part, whole[:, 9:20, 7:20])


def test_change_is_known_from_the_rest_unless_the_changing_layer_is_absent(fitted, tmp_path):
    model, no_heat, no_soil = fitted(), np.s_[:10], np.s_[20:]
    warmer = NOW | climate(2)
    shares = change_shares(model, *(np.array([*x.values()]).reshape(3, -1) for x in (NOW, warmer)))
    assert shares.tolist() == [1, 0, 0]
    gaps = {"heat": holed(warmer["heat"], no_heat), "soil": holed(NOW["soil"], no_soil)}
    now, then = opened(tmp_path / "now", NOW), opened(tmp_path / "then", warmer | gaps)
    before, after = pair(model, now, then, shares)
    assert np.isnan(before[no_heat]).all()
    assert np.isfinite(before[10:]).all()
    assert np.abs(after - before)[no_soil].max() > 0.1
