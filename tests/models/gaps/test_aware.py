"""The four properties that the default method must have, and what it is for."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent.core.problem import Problem
from sdm_maxent.models.gaps import aware

seeds = st.integers(0, 39)
few = settings(max_examples=8)


def fit(X, y, missing="aware", **settings):
    return sdm.Maxent(missing, categorical=["cover"], **settings).fit(X, y)


def divergence(truth, raw):
    return truth @ np.log(truth * raw.sum() / raw)


@few
@given(seeds)
def test_without_gaps_the_methods_are_one_model_and_without_averaging_the_papers(seed):
    X, y, _ = landscape(seed, cells=600, gaps=False)
    single, expected = fit(X, y, "aware-single").predict(X), fit(X, y).predict(X)
    assert fit(X, y, averaging=False).predict(X) == pytest.approx(single, abs=1e-10)
    for missing in ("listwise", "mean", "em", "direct-ml"):
        assert fit(X, y, missing).predict(X) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("seed", [0, 5, 9, 17])
def test_a_handful_of_gaps_moves_next_to_nothing(seed):
    X, y, _ = landscape(seed, cells=4000, gaps=False)
    rng, gappy = np.random.default_rng(seed), X.copy()
    for row in rng.choice(np.flatnonzero(y == 0), 5):
        gappy.loc[row, rng.choice(X.columns, 2, replace=False)] = np.nan
    assert np.abs(fit(gappy, y).predict(X) - fit(X, y).predict(X)).mean() < 0.005


@few
@given(seeds)
def test_a_value_depends_on_its_cell_and_the_model_alone(seed):
    X, y, _ = landscape(seed, cells=800)
    model, rng = fit(X, y), np.random.default_rng(seed)
    cells = X.mask(rng.random(X.shape) < 0.2)
    together = model.predict(cells)
    for rows in (rng.permutation(len(X))[:200], [7], np.flatnonzero(cells["heat"].isna())):
        assert (model.predict(cells.iloc[rows]) == together[rows]).all()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(aware, "PATTERNS_AT_ONCE", 5)
        assert (model.predict(cells) == together).all()


@few
@given(seeds)
def test_the_order_of_the_layers_has_no_say(seed):
    X, y, _ = landscape(seed, cells=800)
    order = np.random.default_rng(seed).permutation(X.shape[1])
    shuffled = X.to_numpy()[:, order]
    model = sdm.Maxent(categorical=[order.tolist().index(5)]).fit(shuffled, y)
    assert model.predict(shuffled) == pytest.approx(fit(X, y).predict(X), abs=1e-3)


@few
@given(seeds)
def test_a_pattern_first_met_in_a_projection_is_mapped_from_the_layers_that_remain(seed):
    X, y, truth = landscape(seed, records=200, gaps=False)
    cells = X[y == 0].assign(heat=np.nan, rain=np.nan)
    model = fit(X, y)
    refitted = model.without("heat", "rain").predict(cells, "raw")
    assert divergence(truth, model.predict(cells, "raw")) < divergence(truth, refitted) + 0.04
    assert model.predict(cells, "raw").sum() == pytest.approx(1, abs=0.1)


def test_thousands_of_patterns_take_a_bounded_number_of_solutions(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 12))
    y = rng.random(8000) < 0.01 * np.exp(X[:, 0])
    X[rng.random(X.shape) < 0.4] = np.nan
    assert len(np.unique(np.isnan(X), axis=0)) > 2000
    calls, solve = [], Problem.solve
    monkeypatch.setattr(Problem, "solve", lambda *a, **k: calls.append(1) or solve(*a, **k))
    assert np.isfinite(sdm.Maxent().fit(X, y).predict(X)).all()
    assert 1 <= len(calls) <= 2 + aware.MAX_SOLUTIONS


def test_beats_the_single_model_and_the_mean_in_gaps():
    losses = {"aware": 0, "aware-single": 0, "mean": 0}
    for seed in range(6):
        X, y, truth = landscape(seed)
        for missing in losses:
            losses[missing] += divergence(truth, fit(X, y, missing).predict(X[y == 0], "raw"))
    assert losses["aware"] < 0.92 * min(losses["aware-single"], losses["mean"])


def test_a_large_gap_without_records_is_lowered_and_a_small_one_is_left_alone():
    X, y, _ = landscape(gaps=False)
    land = X[y == 0]
    for cells, is_lowered in ((2000, True), (20, False)):
        gap = land[:cells].assign(slope=np.nan)
        model = fit(pd.concat([X, gap]), [*y, *[0] * cells])
        ratio = model.predict(gap, "raw").sum() / model.predict(land[:cells], "raw").sum()
        assert ratio < 0.06 if is_lowered else ratio == pytest.approx(1, abs=0.25)
        assert (("slope",) in model.gap_terms_) == is_lowered
