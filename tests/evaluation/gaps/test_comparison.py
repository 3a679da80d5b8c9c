from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from sdm_maxent import Maxent
from sdm_maxent.evaluation.folds import make_folds
from sdm_maxent.evaluation.method_comparison import (
    RISK,
    TURNS,
    Cut,
    ShiftedFill,
    Standing,
    Verdict,
    held_out_auc,
    layer_sensitivity,
    recover,
)
from sdm_maxent.models.sample import Sample

CELLS, RECORDS = 800, 120


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def sample(rng):
    """The species follows `key`, which has gaps. `twin` nearly copies it; `noise` has gaps too."""
    key, noise, error = rng.standard_normal((3, CELLS))
    chance = np.exp(1.5 * key)
    points = np.append(np.arange(CELLS), rng.choice(CELLS, RECORDS, p=chance / chance.sum()))
    values = np.array([key, noise, key + 0.3 * error])
    values[:2][rng.random((2, CELLS)) < 0.25] = np.nan
    ones, places = np.ones(len(points)), rng.uniform(0, 10, (2, CELLS))
    presence = np.arange(len(points)) >= CELLS
    names, kinds = ("key", "noise", "twin"), np.zeros(3, bool)
    return Sample(names, kinds, values[:, points], presence, ones, ones, places[:, points])


def fitted(sample, *methods):
    return {name: Maxent(name, "l").fit_sample(sample) for name in methods}


def test_the_margin_is_a_paired_t_interval_over_clusters(rng):
    a, b, c = rng.random((3, 10)) + np.array([[1], [0], [0]])
    interval = stats.ttest_rel(a, b).confidence_interval(1 - 2 * RISK / 2)
    # Copies of a score within its cluster are no further evidence.
    for copies in (1, 7):
        scores = {name: each.repeat(copies) for name, each in zip("abc", (a, b, c), strict=True)}
        standing = Standing.of(scores, np.arange(10).repeat(copies))
        assert standing.behind["b"] - standing.margin["b"] == pytest.approx(interval.low)
    assert [standing.is_clearly_worse(name) for name in "abc"] == [False, True, True]
    assert Standing.of(scores, np.arange(70), lower_is_better=True).is_clearly_worse("a")
    assert not Standing.of(scores, np.zeros(70)).is_clearly_worse("b")


def test_an_equal_method_is_seldom_ruled_out_though_records_cluster(rng):
    cluster = np.arange(12).repeat(10)

    def ruled_out():
        scores = rng.normal(size=(7, 12))[:, cluster] + 0.3 * rng.normal(size=(7, 120))
        return Standing.of(dict(zip("abcdefg", scores, strict=True)), cluster).is_clearly_worse("a")

    assert np.mean([ruled_out() for _ in range(1500)]) < RISK + 3 * np.sqrt(RISK / 1500)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((0.05, 0, 0), (0.05, 0, 0), Verdict("a", ["a", "b", "c"])),
        ((0, 0, 1), (1, 0, 0), Verdict("b", ["b"])),
        ((0, 0, 0), (1, 0.05, 0), Verdict("c", ["b", "c"])),
        ((1, 0, 1), (0, 1, 1), Verdict("b", ["b"], tests_disagree=True)),
    ],
)
def test_the_default_stays_unless_it_is_clearly_worse(first, second, expected):
    margins = dict.fromkeys("abc", 0.1)
    tests = [Standing({}, dict(zip("abc", each, strict=True)), margins) for each in (first, second)]
    assert Verdict.of("abc", tests) == expected


def test_held_out_auc_matches_a_plain_loop_and_holes_earn_nothing(sample):
    folds, gappy = make_folds(sample, "block"), np.isnan(sample.values).any(axis=0)
    found = held_out_auc(fitted(sample, "mean", "listwise"), folds, gappy)
    for group, members in (("all", gappy | ~gappy), ("complete", ~gappy), ("gappy", gappy)):
        aucs, sizes = [], []
        for fold in range(len(folds)):
            train = folds.train(fold)
            model = Maxent("mean", "l").fit(sample.values.T[train], sample.presence[train])
            test = members & ~(train & sample.presence)
            aucs.append(roc_auc_score(sample.presence[test], model.predict(sample.values.T[test])))
            sizes.append(sample.presence[test].sum())
        assert found[group].score["mean"] == pytest.approx(np.average(aucs, None, sizes), 2e-4)
    assert found["gappy"].score["listwise"] == pytest.approx(0.5)
    assert found["all"].is_clearly_worse("listwise")
    assert not found["complete"].is_clearly_worse("listwise")


def play(sample, rng, share):
    """Both telling layers are cut together, and the neighbours know the hidden values exactly."""
    models = fitted(sample, "aware", "listwise", "mean", "em", "spatial")
    cells = sample.take(~np.isnan(sample.values).any(axis=0) & ~sample.presence)
    gaps = rng.random((TURNS * len(models), 1, len(cells.area))) < share
    cuts = np.where(gaps & np.array([[True], [False], [True]]), np.nan, cells.values)
    return recover(models, cells, RECORDS, [partial(Cut, c, cells.values, c) for c in cuts], rng)


def test_with_nothing_cut_the_recovery_test_favours_no_method(sample, rng):
    recovery = play(sample, rng, 0)
    assert 0 < recovery.error_without_gaps < 0.15
    errors = list(recovery.standing.score.values())
    assert errors == pytest.approx([recovery.error_without_gaps] * 5, abs=1e-4)


def test_the_method_that_knows_the_hidden_values_wins_the_recovery_test(sample, rng):
    recovery = play(sample, rng, 0.5)
    standing = recovery.standing
    assert recovery.share_cut == pytest.approx(0.5, abs=0.03)
    assert standing.score["spatial"] == pytest.approx(recovery.error_without_gaps, abs=1e-4)
    assert [name for name in standing.score if not standing.is_clearly_worse(name)] == ["spatial"]


def test_a_shifted_fill_is_the_model_of_the_shifted_table(sample):
    (em,) = fitted(sample, "em").values()
    spread = np.nanstd(sample.background, axis=1, keepdims=True)
    table = em.method_.imputer.fill(sample.values) - np.isnan(sample.values) * spread
    expected = Maxent("listwise", "l").fit(table.T, sample.presence).predict(table.T)
    np.testing.assert_allclose(ShiftedFill.of(em, -1).predict_values(sample.values), expected, 1e-4)
    changes = layer_sensitivity(em)
    assert list(changes) == ["key", "noise"]
    assert min(changes["key"].values()) > 3 * max(changes["noise"].values())


def test_classes_are_never_shifted(sample):
    values = sample.values.copy()
    values[1] = np.sign(values[1])
    classed = replace(sample, values=values, categorical=np.array([False, True, False]))
    (em,) = fitted(classed, "em").values()
    assert set(ShiftedFill.of(em, 1).fill(values)[1]) == {-1, 1}
