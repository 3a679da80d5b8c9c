import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent.core.features import Kind
from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.scoring import LogLinear, find_patterns


def sample_of(X, y):
    return sdm.Maxent("aware-single", "l", categorical=["cover"]).fit(X, y).sample_


@given(st.integers(0, 999))
def test_structured_sums_equal_those_of_the_matrices(seed):
    X, y, _ = landscape(seed, cells=300, records=40)
    X = X.assign(rain=X["rain"].round(0) * 1e4 + 3e5, soil=X["soil"] * 1e-5)
    sample = sample_of(X, y)
    problem = sample.problem(Recipe("lqpht"))
    assert set(problem.features.kind) == set(Kind)
    weights = np.random.default_rng(seed).dirichlet(np.ones(len(problem.q)))
    total, known = problem.design.sums(weights)
    assert total == pytest.approx(weights @ problem.F, abs=1e-9)
    assert known == pytest.approx(weights @ problem.O, abs=1e-9)
    F, O = problem.features.evaluate(sample.presences)
    assert problem.m == pytest.approx(F.sum(axis=1) / O.sum(axis=1), abs=1e-9)


@pytest.mark.parametrize("features", ["l", "lqp", "auto", "lqpht"])
def test_the_structured_solution_is_the_dense_one(features):
    problem = sample_of(*landscape(1, cells=600)[:2]).problem(Recipe(features))
    dense = sdm.solve(problem.F, problem.O, problem.m, problem.beta, problem.q)
    assert np.abs(problem.solve().p - dense.p).sum() < 1e-4


def test_each_layer_earns_its_classes_and_widths_by_its_own_records():
    X, y, _ = landscape(0, records=100, gaps=False)
    X.loc[3:99, "soil"], X.loc[12:99, "rain"], X.loc[1:99, "slope"] = np.nan, np.nan, np.nan
    sample = sample_of(X, y)
    problem = sample.problem(Recipe(regularization=2))
    features, names = problem.features, problem.feature_names

    def kinds(layer):
        number = sample.names.index(layer)
        return set(features.kind[(features.layer == number) | (features.other == number)])

    assert kinds("slope") == set()
    assert kinds("soil") == {Kind.LINEAR}
    assert kinds("rain") == {Kind.LINEAR, Kind.QUADRATIC}
    assert kinds("heat") == {Kind.LINEAR, Kind.QUADRATIC, Kind.PRODUCT, Kind.HINGE}

    def beta(layer, r):
        x = X[layer][y == 1].dropna()
        return 2 * r * x.std() / (X[layer].max() - X[layer].min()) / np.sqrt(len(x))

    assert problem.beta[names.index("soil")] == pytest.approx(beta("soil", 1.0))
    assert problem.beta[names.index("rain")] == pytest.approx(beta("rain", 0.8 - 0.3 * 2 / 7))


def test_presences_join_the_background_once_and_carry_at_most_a_twentieth():
    X, y, _ = landscape(0, cells=500, records=400)
    assert len(sample_of(X, y).pool) == 500  # all of them are background cells already
    X.loc[:199, "slope"] += 1e-3
    X.loc[:199, "height"] += 1e-3
    q = sample_of(X, y).problem(Recipe()).q
    assert len(q) == 700
    assert q[500:].sum() == pytest.approx(0.05)


@given(st.integers(0, 999), st.integers(1, 70), st.integers(0, 300))
def test_patterns_rebuild_the_mask(seed, layers, cells):
    mask = np.random.default_rng(seed).random((layers, cells)) < 0.1
    patterns, pattern = find_patterns(mask)
    assert (mask == patterns[pattern].T).all()
    assert len(np.unique(patterns, axis=0)) == len(patterns)


@pytest.mark.parametrize("clamp", [True, False])
def test_scoring_gives_the_papers_exponent(clamp):
    X, y, _ = landscape()
    sample = sample_of(X, y)
    problem, rng = sample.problem(Recipe("lqpht")), np.random.default_rng(0)
    lambdas = rng.normal(size=len(problem.m)) * (problem.features.kind != Kind.HINGE)
    lambdas[::7] = 0.3
    offsets = problem.beta * np.abs(lambdas) - lambdas * problem.m
    model = LogLinear(problem.basis, lambdas, offsets, 0)
    terms = (problem.F - problem.m) * lambdas + problem.beta * np.abs(lambdas)
    assert model.score(problem.background, clamp) == pytest.approx((problem.O * terms).sum(axis=1))

    beyond = np.nan_to_num(sample.values) * rng.uniform(0.3, 2, sample.values.shape)
    basis, features = problem.basis, problem.features
    found = basis.score(beyond, np.zeros(len(y), int), lambdas[None], np.zeros(1), clamp)
    x = beyond.clip(basis.low[:, None], basis.high[:, None]) if clamp else beyond
    unscaled = np.array([features.unscaled(j, x, clamp) for j in range(len(features))]).T
    assert found == pytest.approx(
        (unscaled - features.zero) / (features.one - features.zero) @ lambdas
    )


def test_a_lone_layer_gets_the_penalty_table_of_the_whole_run():
    """Maxent's table goes by the classes in force: at 30 records, 0.55 with products."""
    X, y, _ = landscape(records=30, gaps=False)
    sample = sdm.Maxent(features="l").fit(X[["rain"]], y).sample_
    scaled = (sample.presences - sample.values.min()) / np.ptp(sample.values)
    for classes, r in (("l", 0.2), ("lq", 0.25), ("lqp", 0.55)):
        beta = sample.problem(Recipe(classes)).beta[0]
        assert beta == pytest.approx(r * scaled.std(ddof=1) / np.sqrt(30))
