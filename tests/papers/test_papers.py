import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

PAPERS = Path(__file__).parents[2] / "examples" / "papers"
hoffman, huang = (
    SimpleNamespace(**runpy.run_path(str(PAPERS / name)))
    for name in ("hoffman.py", "huang_table_1.py")
)


def test_case_3_gives_hoffmans_figures():
    u, v = hoffman.case_3()
    seen = ~np.isnan(v)
    assert (len(u), u.sum(), seen.sum(), v[seen].sum(), u[seen].sum()) == (32, 8, 16, 11, 1)
    assert hoffman.listwise(u, v) == pytest.approx(0.781, abs=5e-4)
    assert next(hoffman.em_steps(u, v)) == pytest.approx(0.7265, abs=1e-4)
    assert hoffman.em(u, v) == pytest.approx(0.708, abs=5e-4)
    assert hoffman.direct_ml(u, v) == pytest.approx(0.708, abs=5e-4)
    assert hoffman.mean_fill(u, v) == 1 / 2 + 11 / 32 - 8 / 32


def test_em_climbs_to_the_maximum_of_her_likelihood():
    u, v = hoffman.case_3()

    def log_likelihood(p):
        pair = p ** (1 + v - 2 * u) * (1 - p) ** (1 - v + 2 * u)
        return np.log(np.where(np.isnan(v), p ** (1 - u) * (1 - p) ** u, pair)).sum()

    best = minimize_scalar(lambda p: -log_likelihood(p), bounds=(0.01, 0.99)).x
    assert hoffman.direct_ml(u, v) == pytest.approx(best, abs=1e-5)
    assert (np.diff([log_likelihood(p) for p in hoffman.em_steps(u, v)]) > -1e-12).all()


@pytest.mark.parametrize(
    ("kind", "listwise", "mean", "likelihood"),
    [  # the limits, worked from the chances of the four kinds of email
        ("completely at random", 0.75, 0.75, 0.75),
        ("at random (depends on u)", 27 / 32, 21 / 32, 0.75),
        ("not at random (hides high v)", 0.675, 0.675, 0.7),
        ("not at random (hides low v)", 0.825, 0.825, 0.8),
    ],
)
def test_simulated_gaps_reach_their_limits(kind, listwise, mean, likelihood):
    found = [p.mean() for p in hoffman.simulate(kind, 5000, 20).values()]
    assert found == pytest.approx([listwise, mean, likelihood, likelihood], abs=0.005)


def test_beta_is_wide_for_noise_and_narrow_for_signal():
    rng = np.random.default_rng(0)
    F = rng.random((400, 3))
    training = rng.permutation(np.argsort(F[:, 0] + 0.5 * F[:, 1])[-40:])[:30]
    assert huang.choose_beta(F, training) < 0.3
    assert huang.choose_beta(np.ones((400, 1)), training) == max(huang.BETAS)


def test_the_less_complete_half_is_kept(shared):
    read = {name: huang.read(shared / "uci", data)[0] for name, data in huang.DATA_SETS.items()}
    assert [F.shape for F in read.values()] == [(368, 11), (435, 8), (132, 4), (155, 10)]
    # The counts of missing values in UCI's description of the set.
    assert np.isnan(read["hepatitis"]).sum(axis=0).tolist() == [67, 29, 16, 11, 10, 6, 5, 5, 5, 5]


def test_the_votes_come_out_as_in_table_1(shared):
    data = huang.DATA_SETS["house-votes-84"]
    F, labels = huang.read(shared / "uci", data)
    _, against_all_others = huang.experiment(F, labels == "democrat", splits=4)
    assert against_all_others.mean(axis=1) == pytest.approx(data.paper, abs=0.025)
