"""The penalty on each layer's variance, and a target group's random share."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent import evaluation as ev
from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.solver import minimise

AVERAGED = ["aware", "listwise", "mean", "em", "direct-ml"]


def posed(records=40):
    X, y, _ = landscape(cells=200, records=records)
    sample = sdm.Maxent(categorical=["cover"]).fit(X, y).sample_
    return sample.problem(Recipe("lqp", averaging=True))


def test_the_penalised_optimum_is_that_of_an_independent_solver():
    problem = posed()
    penalty, w = problem.penalty, cp.Variable((2, len(problem.m)), nonneg=True)
    coefficients = w[0] - w[1]
    eta = problem.O * (problem.F - problem.m) @ coefficients
    eta += problem.O * problem.beta @ (w[0] + w[1])
    objective = cp.log_sum_exp(eta + np.log(problem.q))
    for group in np.unique(penalty.group):
        part = (penalty.roots * (penalty.group == group)[:, None]).T @ coefficients
        objective += penalty.strength[group] / 2 * cp.sum_squares(part)
    least = cp.Problem(cp.Minimize(objective)).solve(solver=cp.SCS, eps=1e-8)
    found = minimise(problem.design, problem.m, problem.beta, problem.prior, penalty=penalty)
    assert found.gain == pytest.approx(-least, abs=1e-5)
    assert found.p == pytest.approx(problem.q * np.exp(eta.value - found.log_total), abs=1e-4)


def test_the_degrees_of_freedom_are_how_far_the_fit_follows_its_records():
    X, y, _ = landscape(cells=300, gaps=False)
    problem = sdm.Maxent().fit(X, y).sample_.problem(Recipe("lq", averaging=True))

    def solved(m):
        return minimise(problem.design, m, problem.beta, problem.prior, None, 1e-9, problem.penalty)

    found, nudges = solved(problem.m), 1e-5 * np.eye(len(problem.m))
    followed = [solved(problem.m + nudge).p - found.p for nudge in nudges] @ problem.F
    assert found.parameters == pytest.approx(followed.trace() / 1e-5, rel=0.02)


@pytest.mark.parametrize("missing", AVERAGED)
@pytest.mark.parametrize("records", [12, 90])
def test_no_unit_name_or_seed_moves_the_map(missing, records):
    X, y, _ = landscape(cells=600, records=records)
    other = X.assign(heat=X["heat"] + 273.15, height=X["height"] / 0.3048, rain=7 - X["rain"] / 9)
    seed = 0 if missing == "direct-ml" else 5  # which draws its fills
    if missing != "direct-ml":
        other = other.rename(columns={"soil": "acidity"})
    else:
        other["rain"] *= -1
    first = sdm.Maxent(missing, categorical=["cover"]).fit(X, y).predict(X)
    second = sdm.Maxent(missing, categorical=["cover"], seed=seed).fit(other, y).predict(other)
    np.testing.assert_allclose(first, second, atol=0.001)


def test_a_layer_of_many_classes_that_mean_nothing_is_restrained():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heat": rng.normal(size=3030), "soil": rng.integers(30, size=3030)})
    X.loc[:29, "heat"] += 1
    soils = pd.DataFrame({"heat": 0, "soil": range(30)})
    averaged, plain = (
        np.log(sdm.Maxent(categorical=["soil"], averaging=on).fit(X, X.index < 30).predict(soils))
        for on in (True, False)
    )
    assert averaged.std() < plain.std() / 3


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


def test_the_papers_model_is_never_averaged():
    X, y, _ = landscape(cells=300)
    assert sdm.Maxent().fit(X, y).averaged_
    assert not sdm.Maxent("aware-single").fit(X, y).averaged_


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
