import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from sdm_maxent.evaluation.layer_statistics import correlations, gap_contrasts, little_test

NAN = np.nan


def gaussian(rng, cells, missing=0.0):
    covariance = [[1, 0.6, 0.3], [0.6, 2, -0.4], [0.3, -0.4, 1]]
    values = rng.multivariate_normal([0, 5, -2], covariance, cells).T
    values[1:][rng.random((2, cells)) < missing] = NAN
    return values


def test_littles_statistic_on_a_case_worked_by_hand():
    # With gaps in y alone it is x's sum of squares between the patterns over x's variance:
    # (4 * 1.5^2 + 2 * 3^2) / (40 / 6).
    values = np.array([[1, 2, 3, 4, 5, 9], [2, 1, 5, 3, NAN, NAN]])
    test = little_test(values, np.ones(2, bool), ridge=0)
    assert test.statistic == pytest.approx(4.05, rel=1e-3)
    assert test.degrees_of_freedom == 1
    assert test.p_value == pytest.approx(stats.chi2.sf(4.05, 1), rel=1e-2)
    assert test.effect_size == pytest.approx(np.sqrt(3.05 / 6), rel=1e-3)


def test_littles_statistic_against_a_direct_maximisation():
    values = gaussian(np.random.default_rng(1), 200, 0.25)
    values[2, values[0] > 0.8] = NAN
    groups = [
        (np.array(has), values[np.array(has)][:, (has == ~np.isnan(values).T).all(axis=1)].T)
        for has in {tuple(column) for column in ~np.isnan(values).T}
    ]

    def unpack(theta):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = theta[3:]
        return theta[:3], root @ root.T

    def loss(theta):
        mean, cov = unpack(theta)
        normal = stats.multivariate_normal
        return -sum(normal.logpdf(y, mean[h], cov[h][:, h]).sum() for h, y in groups)

    mean, cov = unpack(optimize.minimize(loss, [0, 5, -2, 1, 0, 1, 0, 0, 1]).x)
    shifts = [(h, len(y), y.mean(axis=0) - mean[h]) for h, y in groups]
    expected = sum(n * d @ np.linalg.inv(cov[h][:, h]) @ d for h, n, d in shifts)
    test = little_test(values, np.ones(3, bool))
    assert test.statistic == pytest.approx(expected, rel=5e-3)
    assert test.degrees_of_freedom == 3 + 2 + 2 + 1 - 3


def test_p_is_uniform_when_gaps_are_pure_chance():
    rng = np.random.default_rng(2)
    p = [little_test(gaussian(rng, 300, 0.3), np.ones(3, bool)).p_value for _ in range(150)]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_class_codes_are_not_numbers_but_their_gaps_count():
    values, continuous = gaussian(np.random.default_rng(3), 500), np.array([True, True, False])
    assert little_test(values, continuous) is None
    values[2, values[0] > 0] = NAN
    test = little_test(values, continuous)
    assert test.degrees_of_freedom == 2 and test.p_value < 1e-9
    values[2] = values[2] ** 3
    assert little_test(values, continuous) == test
    assert little_test(values, np.zeros(3, bool)) is None


def test_contrasts_and_correlations_match_pandas():
    values = gaussian(np.random.default_rng(4), 400, 0.3) + 1e6
    table = pd.DataFrame(values.T)
    np.testing.assert_allclose(correlations(values), table.corr(), atol=1e-9)
    means = table.groupby(table[1].isna()).mean()
    expected = (means.loc[True] - means.loc[False]) / table.std(ddof=0)
    np.testing.assert_allclose(gap_contrasts(values)[1], expected, atol=1e-8)
    assert np.isnan(gap_contrasts(values)[0]).all()
