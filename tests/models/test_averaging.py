"""Averaging over random parts of the layers, and a target group's random share."""

import numpy as np
import pandas as pd
import pytest
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent import evaluation as ev
from sdm_maxent.core.averaging import random_parts


@pytest.mark.parametrize(("layers", "sizes"), [(1, []), (2, [1, 1]), (7, [4, 3, 3, 2, 2])])
def test_each_split_deals_out_every_layer_once(layers, sizes):
    values = np.random.default_rng(0).uniform(size=(layers, 50))
    has = ~random_parts(values, np.ones(50), np.zeros(layers, bool), np.arange(layers), 0)
    assert has.sum(axis=1).tolist() == sizes
    assert (has.sum(axis=0) == min(layers - 1, 2)).all()


@pytest.mark.parametrize("records", [30, 100, 500])
def test_a_species_that_one_layer_limits_sharply_loses_nothing(records):
    losses = {True: 0, False: 0}
    for seed in range(4):
        rng = np.random.default_rng(seed)
        cells = rng.normal(size=(1000, 8)) + rng.normal(size=(1000, 1)) + np.arange(8)
        home = cells[:, seed] > np.quantile(cells[:, seed], 0.8)
        X = np.vstack([cells, rng.choice(cells[home], records)])
        for averaging in losses:
            model = sdm.Maxent(averaging=averaging).fit(X, np.arange(len(X)) >= 1000)
            losses[averaging] -= np.log(model.predict(cells, "raw")[home] * home.sum()).mean()
    assert losses[True] <= losses[False]


def test_the_gain_is_that_of_the_average():
    """Only its penalty is the mean of its fits'."""
    X, y, _ = landscape(cells=500, gaps=False)
    model = sdm.Maxent("mean", "l", regularization=1e-6).fit(X, y)
    assert model.parts_ == 5
    assert model.gain_ == pytest.approx(ev.fit_statistics(model)["training_gain"], abs=1e-4)
    assert sdm.Maxent("aware-single").fit(X, y).parts_ == 0


def test_random_cells_hold_down_what_a_target_group_never_visited_and_it_stays_novel():
    rng = np.random.default_rng(0)
    group, anywhere = rng.uniform(0, 1, 300), rng.uniform(0, 2, 2000)
    X = pd.DataFrame({"heat": np.r_[rng.uniform(0.7, 1, 40), group, anywhere]})
    rows = np.arange(len(X))
    mixed = sdm.Maxent().fit(X, rows < 40, target_group=rows < 340)
    alone = sdm.Maxent().fit(X[:340], rows[:340] < 40)
    sample, hot = mixed.sample_, pd.DataFrame({"heat": [1.8]})
    assert sample.visited.tolist() == (rows < 340).tolist()
    assert sample.area[340:].sum() / sample.area[40:].sum() == pytest.approx(0.1)
    assert mixed.predict(hot) < 0.2 < 0.5 < alone.predict(hot)
    assert ev.mess(mixed, hot).equals(ev.mess(alone, hot))
    with pytest.raises(sdm.InputError, match="True in some background rows"):
        sdm.Maxent().fit(X, rows < 40, target_group=rows < 40)
