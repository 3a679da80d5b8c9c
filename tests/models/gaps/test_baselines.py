from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent.core.gaussian import Gaussian
from sdm_maxent.models.gaps import baselines

COVARIANCE = np.array([[1, 0.6, 0.2], [0.6, 1, -0.3], [0.2, -0.3, 1]])


def missing_at_random(x, rng):
    """The first layer is whole, and decides where the others are missing."""
    x = x.copy()
    x[rng.random(len(x)) < 1 / (1 + np.exp(0.7 - 1.5 * x[:, 0])), 1] = np.nan
    x[rng.random(len(x)) < 1 / (1 + np.exp(1 + x[:, 0])), 2] = np.nan
    return x


def log_likelihood(x, mean, covariance):
    total, observed = 0, ~np.isnan(x)
    for known in np.unique(observed, axis=0):
        rows = x[(observed == known).all(axis=1)][:, known]
        total += (
            multivariate_normal(mean[known], covariance[np.ix_(known, known)]).logpdf(rows).sum()
        )
    return total


@pytest.fixture(scope="module")
def gappy():
    rng = np.random.default_rng(0)
    return missing_at_random(rng.multivariate_normal([0, 2, -1], COVARIANCE, 400), rng)


def test_em_never_lowers_the_likelihood(gappy):
    steps = [Gaussian(np.zeros(3), np.eye(3))]
    for _ in range(25):
        steps.append(steps[-1].step(gappy.T))
    values = [log_likelihood(gappy, step.mean, step.covariance) for step in steps]
    assert values[-1] > values[0] + 100
    assert all(after >= before - 1e-9 for before, after in pairwise(values))


def test_em_reaches_the_direct_maximum(gappy):
    def unpack(numbers):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = numbers[3:]
        return numbers[:3], root @ root.T

    start = [0, 2, -1, 1, 0, 1, 0, 0, 1]
    mean, covariance = unpack(minimize(lambda z: -log_likelihood(gappy, *unpack(z)), start).x)
    fitted = Gaussian.fit(gappy.T, ridge=0, tolerance=1e-9, steps=1000)
    assert fitted.mean == pytest.approx(mean, abs=1e-4)
    assert fitted.covariance == pytest.approx(covariance, abs=1e-4)


def test_em_fills_with_the_conditional_mean():
    filled = Gaussian(np.array([0, 2, -1.0]), COVARIANCE).fill(
        np.array([[1.5], [np.nan], [np.nan]])
    )
    assert filled[:, 0] == pytest.approx([1.5, 2 + 0.6 * 1.5, -1 + 0.2 * 1.5])


def test_direct_ml_recovers_known_coefficients_where_the_mean_does_not():
    rng, slopes = np.random.default_rng(1), np.array([-0.5, 1.0, 0.6])
    presences = rng.multivariate_normal(
        COVARIANCE @ slopes, COVARIANCE, 3000
    )  # the tilted Gaussian
    background = rng.multivariate_normal(np.zeros(3), COVARIANCE, 15000)
    X, y = missing_at_random(np.vstack([presences, background]), rng), np.arange(18000) < 3000

    def error(missing):
        model = sdm.Maxent(missing, "l", regularization=0.1).fit(X, y)
        scores = np.log(model.predict(np.vstack([np.zeros(3), np.eye(3)]), "raw"))
        return np.abs(scores[1:] - scores[0] - slopes).max()

    assert error("direct-ml") < 0.15 < 0.3 < error("mean")


@pytest.mark.parametrize("clamp", [True, False])
def test_direct_ml_scores_a_cell_by_the_mean_density_of_its_draws(clamp):
    X, y, _ = landscape()
    model = sdm.Maxent("direct-ml", "lqpht", 0.2, ["cover"]).fit(X, y)
    method, values = model.method_, model.values_of(X)[:, :300]
    values[~model.categorical_, ::7] *= 3  # beyond the training range
    values[np.random.default_rng(0).random(values.shape) < 0.3] = np.nan
    drawn = (method.draws.complete(values, np.full(300, draw)) for draw in range(baselines.DRAWS))
    expected = np.log(np.mean([np.exp(method.complete.score(x, clamp)) for x in drawn], axis=0))
    assert method.score(values, clamp) == pytest.approx(expected, abs=1e-9)


def test_mean_fill_is_maxent_on_the_filled_table():
    X, y, _ = landscape()
    background = X[y == 0]
    filled = X.fillna({**background.mean(), "cover": background["cover"].mode()[0]})
    expected = sdm.Maxent(categorical=["cover"]).fit(filled, y).predict(filled)
    found = sdm.Maxent("mean", categorical=["cover"]).fit(X, y).predict(X)
    assert found == pytest.approx(expected, abs=1e-4)


def test_listwise_is_maxent_on_the_complete_rows_and_leaves_holes():
    X, y, _ = landscape()
    whole = X.notna().all(axis=1).to_numpy()
    found = sdm.Maxent("listwise").fit(X, y).predict(X)
    assert np.isnan(found[~whole]).all()
    assert found[whole] == pytest.approx(sdm.Maxent().fit(X[whole], y[whole]).predict(X[whole]))


@pytest.mark.parametrize("missing", ["mean", "em"])
def test_class_codes_are_never_numbers(missing):
    X, y, _ = landscape()
    recoded = X.assign(cover=X["cover"].map({1: 40, 2: 7, 3: 1000, 4: -3}))
    first, second = (
        sdm.Maxent(missing, categorical="cover").fit(t, y).predict(t) for t in (X, recoded)
    )
    assert first == pytest.approx(second, abs=1e-4)


def test_direct_ml_gives_each_draw_of_a_record_its_share_of_the_background(monkeypatch):
    """Otherwise the likelihood is highest with all the mass piled on those draws."""
    seen = []
    iterate = baselines._iterate
    monkeypatch.setattr(baselines, "_iterate", lambda *parts: seen.extend(parts) or iterate(*parts))
    sdm.Maxent("direct-ml", "l").fit(*landscape(cells=300, records=20)[:2])
    _, pool, prior, draws, _ = seen
    weights = [prior.q[np.isclose(pool.T, draw).all(axis=1)].sum() for draw in draws.T]
    assert min(weights) == pytest.approx(1 / 300 / baselines.DRAWS)
