"""Folds, cross-validation and what is built on it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from sklearn.metrics import roc_auc_score
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent import evaluation as ev
from sdm_maxent.evaluation.validation import hold_out


def places(count, seed=0):
    return np.random.default_rng(seed).uniform([[10], [-5]], [[30], [5]], (2, count))


def fitted(missing="aware", **sizes):
    X, y, _ = landscape(cells=800, **sizes)
    model = sdm.Maxent(missing, "lq", categorical=["cover"]).fit(X, y)
    model.sample_ = replace(model.sample_, coordinates=places(len(y)))
    return model


def random_species(seed, records=30, cells=300, layers=3):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(cells, layers))
    X = np.vstack([table, table[rng.choice(cells, records, replace=False)]])
    return sdm.Maxent(features="l", seed=seed, averaging=False).fit(X, np.arange(len(X)) >= cells)


@pytest.mark.parametrize("method", ["block", "checkerboard", "random"])
@pytest.mark.parametrize(("records", "count"), [(3, 4), (21, 2), (21, 4), (50, 7)])
def test_every_fold_holds_records(method, records, count):
    sample = fitted(records=records).sample_
    folds = ev.make_folds(sample, method, count)
    held = np.bincount(folds.fold[sample.presence])
    assert len(held) == len(folds) == min(records, count) and held.min() > 0
    assert method == "checkerboard" or np.ptp(held) <= 1
    assert (folds.fold[~sample.presence] >= 0).any() == (method != "random")


def test_blocks_are_quadrants_even_across_the_antimeridian():
    sample = fitted().sample_
    lon, lat = sample.coordinates
    fold = ev.make_folds(sample).fold
    assert lat[fold < 2].max() < lat[fold >= 2].min()
    assert all(lon[fold == west].max() < lon[fold == west + 1].min() for west in (0, 2))
    astride = replace(sample, coordinates=np.array([(lon + 343) % 360 - 180, lat]))
    assert np.ptp(astride.coordinates[0]) > 350
    for method in ("block", "checkerboard"):
        assert (ev.make_folds(astride, method).fold == ev.make_folds(sample, method).fold).all()


def test_auto_suits_the_records_and_tables_can_be_given_coordinates():
    assert ev.folds_for(fitted(records=19)).method == "leave-one-out"
    table = random_species(0)
    assert ev.folds_for(table).method == "random"
    assert ev.folds_for(table, coordinates=places(330)).method == "block"
    with pytest.raises(sdm.InputError, match="need coordinates"):
        ev.cross_validate(table, "block")
    with pytest.raises(sdm.InputError, match="each of the 30 records"):
        ev.cross_validate(table, [1, 2, 3])


@pytest.mark.parametrize("missing", ["aware", "listwise", "mean", "em", "direct-ml", "tuned"])
def test_nothing_in_a_fold_reaches_its_model(missing):
    def first_trial(model):
        if missing == "tuned":
            model = ev.tune(model, ["l", "lq"], [0.3, 3])
        return hold_out(model, folds)[0]

    model = fitted(missing.replace("tuned", "aware"))
    sample, folds = model.sample_, ev.folds_for(model)
    spoilt = sample.values.copy()
    spoilt[1:, folds.fold == 0] *= np.random.default_rng(0).uniform(-9, 9, (folds.fold == 0).sum())
    before, after = first_trial(model), first_trial(model.refit(replace(sample, values=spoilt)))
    np.testing.assert_array_equal(
        before.model.predict_values(sample.values), after.model.predict_values(sample.values)
    )
    assert before.thresholds == after.thresholds


def test_cross_validation_matches_a_loop_written_by_hand():
    X, y, _ = landscape(cells=800)
    rng = np.random.default_rng(0)
    (area, effort), labels = rng.uniform(0.1, 1, (2, len(y))), rng.integers(3, size=len(y))
    weights, gappy = np.where(y, 1, area * effort), X.isna().any(axis=1).to_numpy()

    def fit(rows):
        model = sdm.Maxent(features="lq", categorical=["cover"])
        return model.fit(X[rows], y[rows], area[rows], effort[rows])

    table = ev.cross_validate(fit(labels >= 0), labels).set_index("held_out")
    gappy_aucs = []
    for fold in range(3):
        model, held, row = fit(labels != fold), labels == fold, table.loc[f"fold {fold}"]
        cloglog, raw, found = model.predict(X), model.predict(X, "raw"), held & (y == 1)

        def auc(rows, cloglog=cloglog):
            return roc_auc_score(y[rows], cloglog[rows], sample_weight=weights[rows])

        trained = np.sort(cloglog[~held & (y == 1)])
        flat = np.average(raw[y == 0], weights=weights[y == 0])
        expected = {
            "records": found.sum(),
            "auc": auc(held | (y == 0)),
            "auc_within_fold": auc(held),
            "gain": np.log(raw[found] / flat).mean(),
            "omission_min_presence": np.mean(cloglog[found] < trained[0]),
            "omission_10_percentile": np.mean(cloglog[found] < trained[len(trained) // 10]),
        }
        assert row[list(expected)].to_dict() == pytest.approx(expected)
        gappy_aucs += [auc((held | (y == 0)) & gappy)] * (found & gappy).sum()
    each = table.filter(like="fold ", axis=0)
    assert table["auc"]["all"] == pytest.approx(np.average(each["auc"], weights=each["records"]))
    assert table["auc"]["gappy cells"] == pytest.approx(np.mean(gappy_aucs))


def test_tuning_does_not_flatter_the_winner():
    winners, reported = [], []
    for seed in range(16):
        model = random_species(seed, 24, 120)
        model = ev.tune(model, ["l", "lp", "qp"], [0.3, 2], ev.folds_for(model, count=3))
        table = ev.tuning_table(model)
        (winner,) = table[table["chosen"]].itertuples()
        assert len(table) == 6 and winner.auc == pytest.approx(table["auc"].max())
        assert (model.features, model.regularization) == (winner.features, winner.regularization)
        winners.append(winner.auc)
        reported.append(ev.cross_validate(model, count=3)["auc"][0])
    assert np.mean(reported) < 0.52 < np.mean(winners)


def test_tuning_leaves_the_defaults_only_when_held_out_records_call_for_it():
    def chosen(model, *grid):
        table = ev.tuning_table(ev.tune(model, *grid))
        return table[table["chosen"]].iloc[0], table["auc"].max()

    noise = [chosen(random_species(seed), ["l", "auto"], [1, 3]) for seed in range(8)]
    assert sum(row["default"] for row, _ in noise) >= 7 > sum(r["auc"] == top for r, top in noise)

    # With 70 records the automatic classes have no product, and this species needs one.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    X = np.vstack([X, X[X.prod(axis=1) > 0.1][:70]])
    row, _ = chosen(sdm.Maxent().fit(X, np.arange(len(X)) >= 1000), ["lqh", "lqp"], ["1"])
    assert row["features"] == "lqp" and not row["default"]


@pytest.mark.parametrize(
    ("by", "score"), [("aicc", "aicc"), ("omission", "omission_10_percentile")]
)
def test_the_other_tuning_rules_take_the_lowest_score(by, score):
    model = ev.tune(fitted(gaps=False), ["l", "lq"], [0.5, 8], by=by)
    table = ev.tuning_table(model)
    assert table[score][table["chosen"]].item() == table[score].min() < table[score].max()
    assert ev.cross_validate(model, count=2)["records"][0] == 90
    with pytest.raises(sdm.InputError, match="above 0, not 'one'"):
        ev.tune(model, regularization=["one"], by=by)


@pytest.mark.parametrize("missing", ["aware", "em"])
def test_candidates_that_share_their_work_score_as_they_would_alone(missing):
    model = sdm.Maxent(missing, categorical=["cover"]).fit(*landscape(cells=600)[:2])
    for row in ev.tuning_table(ev.tune(model, ["lq", "lqh"], [4, 1, 0.5])).itertuples():
        settings = {"features": row.features, "regularization": row.regularization}
        alone = model.refit(model.sample_, **settings)
        assert row.auc == pytest.approx(ev.cross_validate(alone)["auc"][0], abs=5e-4)
        assert row.aicc == pytest.approx(ev.fit_statistics(alone)["aicc"], abs=0.05)


def test_each_fold_gets_the_candidate_that_tuning_without_it_would_choose():
    grid, chosen = (["l", "lp", "qp"], [0.3, 2]), set()
    for seed in range(4):
        model = random_species(seed, 24, 120)
        folds = ev.folds_for(model, "random", count=4)
        for trial in hold_out(ev.tune(model, *grid, folds), folds):
            alone = ev.tune(trial.model, *grid, folds.within(trial.trained, 3))
            assert alone.get_params() == trial.model.get_params()
            chosen.add((alone.features, alone.regularization))
    assert len(chosen) > 2


def test_null_models_of_a_random_species_give_uniform_p_values():
    def p(model):
        observed = ev.cross_validate(model, "random", count=2)["auc"][0]
        return ev.p_value(observed, ev.null_models(model, 9, "random", count=2))

    values = np.array([p(random_species(seed, cells=150)) for seed in range(40)])
    assert kstest(values - 0.05, "uniform").pvalue > 0.05
    assert np.mean(values <= 0.1) < 0.2
    assert p(fitted()) == 1 / 10


@pytest.fixture(scope="module")
def hump():
    """A species that peaks at a = 0.5, likes b a little and ignores c."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-2, 2, (1500, 3)), columns=list("abc"))
    p = np.exp(-2 * (table["a"] - 0.5) ** 2 + 0.5 * table["b"])
    table.loc[::4, "b"] = np.nan
    X = pd.concat([table, table.sample(300, weights=p, replace=True, random_state=0)])
    return sdm.Maxent(features="lq").fit(X, np.arange(len(X)) >= 1500)


def test_importance_and_jackknife_find_the_true_order(hump):
    table = ev.permutation_importance(hump).set_index("layer")
    assert list(table.index) == list("abc") and table["importance"]["c"] < 2
    assert table["importance"].sum() == pytest.approx(100)
    assert table["missing_in_background"]["b"] == 0.25
    table = ev.jackknife(hump)
    for score in ("gain", "auc"):
        assert table[f"{score}_alone"].is_monotonic_decreasing
        assert table[f"{score}_without"].is_monotonic_increasing
    assert table["gain_without"][0] == pytest.approx(hump.without("a").gain_)


def test_response_curves_recover_the_true_shape(hump):
    curves = ev.response_curves(hump)
    a, b = (curves[curves["layer"] == name] for name in "ab")
    assert a["value"][a["suitability"].idxmax()] == pytest.approx(0.5, abs=0.1)
    assert b["suitability"].iloc[-1] > b["suitability"].iloc[0] + 0.2


def test_bootstrap_scores_the_records_that_were_not_drawn(hump):
    table = ev.bootstrap(hump, 8)
    assert table["records"].mean() == pytest.approx(300 / np.e, rel=0.08)
    assert table["threshold"].nunique() == 8
    assert table["auc"].mean() == pytest.approx(ev.cross_validate(hump)["auc"][0], abs=0.02)
