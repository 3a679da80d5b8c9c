import json

import numpy as np
import pytest

from sdm_maxent.evaluation.layer_statistics import ENDLESS, collinearity

NAMES = list("abcdefghij")


def layers(seed, cells=2000):
    """Ten layers that four factors largely explain."""
    rng = np.random.default_rng(seed)
    noise = rng.uniform(0.1, 1, (10, 1)) * rng.normal(size=(10, cells))
    return rng.normal(size=(10, 4)) @ rng.normal(size=(4, cells)) + noise


def by_regression(values):
    values = values[:, ~np.isnan(values).any(axis=0)]
    vifs = []
    for i, row in enumerate(values):
        others = np.vstack([np.delete(values, i, axis=0), np.ones(len(row))]).T
        vifs.append(row.var() / (row - others @ np.linalg.lstsq(others, row)[0]).var())
    return np.array(vifs)


def left(found):
    return ~np.isin(NAMES, [each.layer for each in found.dropped])


@pytest.mark.parametrize("seed", range(3))
def test_the_worst_layer_goes_until_all_pass(seed):
    values, names = layers(seed), list(NAMES)
    found = collinearity(values, names, 5)
    for each in found.dropped:
        vifs, row = by_regression(values), names.index(each.layer)
        assert each.vif == pytest.approx(vifs.max()) == vifs[row]
        assert each.vif > 5
        assert each.r == pytest.approx(np.corrcoef(values)[row, names.index(each.closest)])
        values, names = np.delete(values, row, axis=0), names[:row] + names[row + 1 :]
    assert found.dropped
    assert by_regression(values).max() <= 5


@pytest.mark.parametrize("seed", range(3))
def test_through_gaps_the_choice_passes_and_ignores_the_order(seed):
    values = layers(seed)
    values[0, values[1] > 0.5] = values[2, :700] = values[3, 500:900] = np.nan
    found = collinearity(values, NAMES, 5)
    assert by_regression(values[left(found)]).max() <= 5
    order = np.random.default_rng(seed).permutation(10)
    shuffled = collinearity(values[order], [NAMES[i] for i in order], 5)
    assert shuffled.summary() == found.summary()


def test_no_cell_need_be_complete():
    whole = layers(0, cells=6000)
    values = np.where(np.arange(6000) % 10 == np.arange(10)[:, None], np.nan, whole)
    found = collinearity(values, NAMES, 5)
    assert found.dropped[0].vif == pytest.approx(by_regression(whole).max(), rel=0.05)
    assert by_regression(whole[left(found)]).max() <= 5.1


def test_of_twins_the_gappier_goes_and_then_the_later():
    x = np.random.default_rng(0).normal(size=200)
    (dropped,) = collinearity(np.array([x, 2 * x]), ["b", "a"], 10).dropped
    assert (dropped.layer, dropped.vif, dropped.closest) == ("b", ENDLESS, "a")
    gappy = np.where(np.arange(200) < 20, np.nan, x)
    assert collinearity(np.array([gappy, x]), ["a", "b"], 10).dropped[0].layer == "a"


def test_a_kept_layer_stays_and_is_brought_under_the_limit():
    parts = np.random.default_rng(0).normal(size=(10, 2000))
    values = np.vstack([parts[1:].sum(axis=0) + 0.8 * parts[0], parts[1:]])
    assert (by_regression(values) > 5).tolist() == [True] + [False] * 9
    found = collinearity(values, NAMES, 5, keep=["a"])
    assert left(found)[0]
    assert by_regression(values[left(found)]).max() <= 5


def test_kept_layers_that_inflate_each_other_cost_no_other():
    x, y, noise = np.random.default_rng(0).normal(size=(3, 200))
    found = collinearity(np.array([x, x + noise / 100, y]), list("abc"), 5, keep=["a", "b"])
    assert (found.dropped, found.beyond_help) == ([], ["a", "b"])


def test_the_summary_is_plain_json_whatever_the_layers():
    x = np.random.default_rng(0).normal(size=200)
    early = np.arange(200) < 100
    values = [np.where(early, x, np.nan), np.where(early, np.nan, x), x * 0, x * np.nan]
    summary = collinearity(np.array(values), list("abcd"), 5).summary()
    assert json.loads(json.dumps(summary, allow_nan=False)) == {
        "layers": ["a", "b"],
        "r": [[1, None], [None, 1]],
        "dropped": [],
        "max_vif": 5,
    }
