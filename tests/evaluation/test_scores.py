"""Each score against an independent implementation or a case worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent import evaluation as ev
from sdm_maxent import settings
from sdm_maxent.core.outputs import apply_rules
from sdm_maxent.evaluation import folds
from sdm_maxent.evaluation import scores as thresholding
from sdm_maxent.evaluation.scores import boyce_levels
from sdm_maxent.evaluation.validation import survey_scores, verdict

NAN = np.nan


@pytest.mark.parametrize(("records", "shift"), [(5000, 0.6), (100, 1.5), (5, 4)])
def test_a_smoothed_threshold_stays_near_the_optimum_of_weak_and_narrow_species(records, shift):
    rng, ones = np.random.default_rng(0), np.ones(100_000)
    cells, found = (np.exp(rng.normal(*each) - 9) for each in ((0, 1, 10**5), (shift, 1, records)))
    exact, smoothed = (apply_rules(found, cells, cells, ones, ones, on) for on in (False, True))
    areas = [np.mean(cells >= rules["max-sss"]) for rules in (exact, smoothed)]
    assert areas[1] == pytest.approx(areas[0], rel=0.25)


def test_auc_matches_scikit_learn_with_ties_weights_and_holes():
    rng = np.random.default_rng(0)
    found, cells = rng.integers(3, 12, 40), rng.integers(0, 10, 300)
    weights = rng.random(300)
    expected = roc_auc_score(
        np.arange(340) < 40, np.r_[found, cells], sample_weight=np.r_[np.ones(40), weights]
    )
    assert ev.auc([*found, NAN], [NAN, *cells], [9, *weights]) == pytest.approx(expected)


def test_boyce_matches_a_plain_loop_over_windows():
    rng = np.random.default_rng(1)
    found, cells, weights = rng.beta(2, 2, 60), rng.beta(1, 2, 900), rng.random(900)
    low, high = min(*found, *cells), max(*found, *cells)
    ratios = []
    for start in np.linspace(low, high - (high - low) / 10, 101):
        end = start + (high - low) / 10 + 1e-12
        expected = weights[(cells >= start) & (cells <= end)].sum() / weights.sum()
        if expected:
            ratios.append(np.mean((found >= start) & (found <= end)) / expected)
    ratios = [a for a, b in zip(ratios, [*ratios[1:], None], strict=True) if a != b]
    expected = spearmanr(ratios, range(len(ratios))).statistic
    assert ev.boyce(found, cells, weights) == pytest.approx(expected)


def test_boyce_counts_the_top_window():
    # Ratios of 0, 3/4 and 9/4: the third is at the very top, and without it there are too few.
    assert ev.boyce([0.5, 1, 1, 1], [0, 0.5, 1]) == pytest.approx(1)
    assert ev.boyce([0.5, 0, 0, 0], [0, 0.5, 1]) == pytest.approx(-1)


def test_boyce_levels_count_the_windows_that_the_records_fill():
    assert boyce_levels([0.61, 0.62, 0.95, 0.96], [0, 1]) == 2
    assert boyce_levels(np.arange(10) + 0.5, [0, 10]) == 10


def test_gain_omission_and_aicc_by_hand():
    # The weighted mean density is (3 * 1 + 1 * 5) / 4 = 2.
    gain = ev.gain(np.log([4, 16, NAN]), np.log([1, 5]), [3, 1])
    assert gain == pytest.approx((np.log(2) + np.log(8)) / 2)
    assert ev.omission([0.1, 0.3, 0.5, 0.7, NAN], 0.3) == 0.25
    assert ev.aicc(-50, 3, 10) == 6 + 100 + 4


def test_scores_that_cannot_be_computed_are_nan():
    scores = [ev.auc([], [1]), ev.auc([1], [NAN]), ev.boyce([1, 1], [1, 1]), ev.boyce([], [1, 2])]
    assert np.isnan([*scores, ev.gain([1], []), ev.omission([], 0.5), ev.aicc(-5, 4, 5)]).all()


def test_aicc_is_of_the_single_model():
    X, y, _ = landscape()
    single = sdm.Maxent("aware-single", "lq", categorical=["cover"]).fit(X, y)
    raw, k, n = single.predict(X, "raw"), len(single.coefficients_), y.sum()
    likelihood = np.log(raw[y == 1] / raw[y == 0].sum()).sum()
    found = ev.fit_statistics(sdm.Maxent("aware", "lq", categorical=["cover"]).fit(X, y))
    assert found["single_model_aicc"] == pytest.approx(
        2 * k - 2 * likelihood + 2 * k * (k + 1) / (n - k - 1)
    )


def test_the_aicc_of_an_average_counts_its_degrees_of_freedom():
    X, y, _ = landscape(gaps=False)
    model = sdm.Maxent(features="lq", categorical=["cover"]).fit(X, y)
    found, raw, n = ev.fit_statistics(model), model.predict(X, "raw"), y.sum()
    k = found["parameters"]
    assert 2 < k < np.count_nonzero(model.method_.complete.coefficients)
    likelihood = np.log(raw[y == 1]).sum()
    assert found["aicc"] == pytest.approx(2 * k - 2 * likelihood + 2 * k * (k + 1) / (n - k - 1))


def test_survey_scores_by_hand():
    cloglog = np.array([0.9, 0.6, 0.2, 0.5, 0.1, NAN, 0.8])
    found = survey_scores(cloglog, np.array([1, 1, 1, 0, 0, 1, NAN]), 0.5)
    assert found == pytest.approx(
        {
            "presences": 3,
            "absences": 2,
            "auc": 5 / 6,
            "correlation": np.corrcoef(cloglog[:5], [1, 1, 1, 0, 0])[0, 1],
            "sensitivity": 2 / 3,
            "specificity": 1 / 2,
            "tss": 1 / 6,
        }
    )


@pytest.mark.parametrize("run", ["linear", "lqp", "default", "threshold"])
def test_thresholds_auc_and_gain_match_maxent(shared, run):
    folder = shared / "maxent-reference" / run
    maxent = pd.read_csv(folder / "maxentResults.csv").iloc[0]
    found, cells = (
        pd.read_csv(folder / f"{name}_cloglog.csv").iloc[:, 2].to_numpy()
        for name in ("samples", "background")
    )
    # The files' cloglog is rounded to 1 at the top, so raw values come from the coefficients.
    model, ones = sdm.load_model(folder / "bradypus.lambdas"), np.ones(len(cells))
    raw_found, raw = (
        model.predict(pd.read_csv(folder.parent / f"{name}.csv"), "raw")
        for name in ("samples", "background")
    )
    for rule, value in apply_rules(found, cells, raw, ones, ones).items():
        name = thresholding.RULES[rule]
        assert value == pytest.approx(maxent[f"{name} Cloglog threshold"], abs=1e-4), rule
        # To within a cell: the two files round a record and its own cell differently.
        assert np.mean(cells >= value) == pytest.approx(maxent[f"{name} area"], abs=2e-4), rule
        omitted = ev.omission(found, value)
        assert omitted == pytest.approx(maxent[f"{name} training omission"], abs=1e-4), rule
    assert ev.auc(found, cells) == pytest.approx(maxent["Training AUC"], abs=1e-4)
    gain = ev.gain(np.log(raw_found), np.log(raw))
    assert gain == pytest.approx(maxent["Unregularized training gain"], abs=1e-4)


def test_a_cell_of_twice_the_area_counts_as_two_in_every_rule():
    rng = np.random.default_rng(2)
    cells, area = rng.beta(1, 3, 400), rng.integers(1, 6, 400)
    area[cells > 0.4] *= 3
    found, repeated = rng.choice(cells, 50, p=cells / cells.sum()), cells.repeat(area)
    ones = np.ones(len(repeated))
    weighted = apply_rules(found, cells, cells, area, np.ones(400))
    assert weighted == apply_rules(found, repeated, repeated, ones, ones)
    assert weighted != apply_rules(found, cells, cells, ones[:400], ones[:400])


def test_mess_by_hand():
    X = pd.DataFrame({"a": [*range(10), 4, 5], "b": [*range(0, 100, 10), 40, 50], "c": [1, 2] * 6})
    model = sdm.Maxent(categorical=["c"]).fit(X, np.arange(12) >= 10)
    rows = [
        [2, 50, 1],
        [-9, 135, 1],
        [8, 135, 2],
        [NAN, 45, NAN],
        [4, 40, 7],
        [NAN] * 3,
        [0, 90, 1],
    ]
    found = ev.mess(model, pd.DataFrame(rows, columns=["a", "b", "c"]))
    np.testing.assert_allclose(found["mess"], [60, -100, -50, 100, -100, NAN, 20], atol=1e-4)
    assert list(found["limiting_layer"].fillna("")) == ["", "a", "b", "", "c", "", ""]


@pytest.mark.parametrize(("skew", "digits"), [(0.2, 15), (4, 15), (0.2, 2)])
def test_the_mess_table_is_within_a_quarter_of_counting(skew, digits):
    rng = np.random.default_rng(3)
    seen = rng.lognormal(0, skew, 3000).round(digits)
    x = np.r_[rng.lognormal(0, 1.3 * skew, 2000).round(digits), seen[:500], seen.min(), seen.max()]
    model = sdm.Maxent().fit(np.r_[seen, seen[:5]][:, None], np.arange(3005) >= 3000)
    inside = 200 * np.minimum((seen <= x[:, None]).mean(1), (seen >= x[:, None]).mean(1))
    beyond = 100 * np.minimum(x - seen.min(), seen.max() - x) / np.ptp(seen)
    found = ev.mess(model, x[:, None])["mess"]
    np.testing.assert_allclose(found, np.where(beyond < 0, beyond, inside), atol=0.25, rtol=1e-5)
    assert ((found < 0) == (beyond < 0)).all()


@pytest.mark.parametrize(
    ("changes", "grade"),
    [
        ({}, "good"),
        ({"boyce": 0.3}, "fair"),
        ({"omission": 0.6}, "fair"),
        ({"boyce": -0.7, "boyce_levels": 2.5}, "good"),
        ({"boyce": -0.2}, "weak"),
        ({"auc": 0.65}, "weak"),
        ({"auc_se": 0.25}, "unproven"),
        ({"records": 15}, "tentative"),
        ({"records": 5, "auc": 0.99}, "too few records"),
        ({"records": 0, "auc": NAN}, "untested"),
    ],
)
def test_the_verdict_claims_no_more_than_the_scores(changes, grade):
    scores = {"records": 80, "auc": 0.9, "auc_se": 0.02, "boyce": 0.9, "omission": 0.1}
    scores["boyce_levels"] = 7
    assert verdict(scores | changes, spatial=True, flat=False)["grade"] == grade


def test_the_settings_offer_every_rule_and_kind_of_fold():
    assert tuple(thresholding.RULES) == settings.THRESHOLD_RULES
    assert settings.FOLD_METHODS == folds.METHODS


def test_boyce_counts_on_a_continuous_map_with_thousands_of_records():
    rng = np.random.default_rng(0)
    assert boyce_levels(rng.beta(8, 1, 3000), rng.random(10_000)) >= 4
    assert boyce_levels(rng.choice([0.35, 0.95], 3000) + rng.normal(0, 0.005, 3000), [0, 1]) < 4
