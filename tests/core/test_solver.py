import numpy as np
import pytest
from core.oracles import coordinate_newton, primal

import sdm_maxent as sdm
from sdm_maxent.core.design import DenseDesign
from sdm_maxent.core.solver import Prior, _WorkingSet


def masked_problem(seed, cells=150, features=8):
    rng = np.random.default_rng(seed)
    F = rng.random((cells, features)) + 0.5 * rng.random((cells, 1))
    O = rng.random(F.shape) > rng.uniform(0, 0.6, features)
    weights = np.exp(F @ rng.normal(0, 2, features))
    rows = rng.choice(cells, 40, p=weights / weights.sum())
    m = (F * O)[rows].sum(axis=0) / O[rows].sum(axis=0)
    q = rng.uniform(0.2, 1, cells) if seed % 2 else np.ones(cells)
    return F, O, m, rng.uniform(0.002, 0.05, features), q


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_both_oracles(seed):
    problem = masked_problem(seed)
    solution = sdm.solve(*problem)
    assert solution.converged
    assert solution.duality_gap < 1e-6
    assert np.abs(solution.p - problem[4] / problem[4].sum()).sum() > 0.1
    assert np.abs(solution.p - primal(*problem)).sum() < 1e-3
    assert np.abs(solution.p - coordinate_newton(*problem)).sum() < 1e-3


def test_means_are_within_beta_and_exactly_beta_away_where_a_coefficient_acts():
    F, O, m, beta, q = masked_problem(3, cells=2000, features=60)
    solution = sdm.solve(F, O, m, beta, q)
    miss = (solution.p @ (F * O)) / (solution.p @ O) - m
    acting = solution.coefficients != 0
    assert 0 < acting.sum() < 60
    assert (np.abs(miss) <= beta + 1e-7).all()
    assert miss[acting] == pytest.approx((-np.sign(solution.coefficients) * beta)[acting], abs=1e-7)
    eta = (O * ((F - m) * solution.coefficients + beta * np.abs(solution.coefficients))).sum(axis=1)
    assert solution.p == pytest.approx(q * np.exp(eta) / (q @ np.exp(eta)))


def test_units_repeats_constants_and_unknown_entries_change_nothing():
    F, O, m, beta, q = masked_problem(1)
    expected = sdm.solve(F, O, m, beta, q).p
    scale = 10.0 ** np.arange(-4, 4)
    rescaled = sdm.solve(np.where(O, F * scale + 50, np.nan), O, m * scale + 50, beta * scale, q)
    assert rescaled.p == pytest.approx(expected, rel=1e-5)
    ones = np.ones((len(F), 1))
    padded = sdm.solve(
        np.hstack([F, F, ones, ones, ones]),
        np.hstack([O, O, ones, ones, 0 * ones]),
        [*m, *m, 1, np.nan, 5],
        [*beta, *beta, 0, 0.1, 0.1],
        q,
    )
    assert padded.converged
    assert padded.p == pytest.approx(expected, rel=1e-5)


def test_zero_beta_matches_the_means_and_zero_weight_gets_no_mass():
    F, O, m, _, q = masked_problem(5, features=4)
    q[:10] = 0
    p = sdm.solve(F, O, m, 0, q).p
    assert (p @ (F * O)) / (p @ O) == pytest.approx(m, abs=1e-7)
    assert not p[:10].any()


def test_impossible_means_are_refused():
    F = np.linspace(0, 1, 20)[:, None]
    with pytest.raises(sdm.InputError, match="No distribution"):
        sdm.solve(F, np.ones_like(F), [1.5], [0.1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"O": np.ones((3, 2))}, "one shape"),
        ({"F": np.full((4, 2), np.nan)}, "NaN"),
        ({"m": [0.5]}, "2 columns"),
        ({"beta": [-1, 1]}, "negative"),
        ({"q": [0, 0, 0, 0]}, "not all 0"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    problem = {"F": np.eye(4, 2), "O": np.ones((4, 2)), "m": [0.3, 0.3], "beta": [0.1, 0.1]}
    with pytest.raises(sdm.InputError, match=cause):
        sdm.solve(**problem | change)


def test_the_hessian_stays_positive_where_rounding_would_spoil_it():
    rng = np.random.default_rng(0)
    F = np.tile(rng.random(5000), (20, 1))
    design = DenseDesign(F, np.ones_like(F))
    design.precision = np.float32
    working = _WorkingSet(design, np.zeros(20), np.zeros(20), Prior(np.ones(5000)))
    working.renew(np.arange(20), np.ones(20), np.zeros(20))
    gradient = F.mean(axis=1) + 1e-3 * rng.normal(size=20)
    assert np.linalg.eigvalsh(working.hessian(np.full(5000, 1 / 5000), gradient)).min() > 0
