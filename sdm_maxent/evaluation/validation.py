"""How well a model predicts what it was not fitted on, and tuning by that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product
from math import isnan, nan
from operator import itemgetter
from typing import Any, Generic, Self

import numpy as np
import pandas as pd

from sdm_maxent.core.features import automatic_classes
from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.evaluation import scores
from sdm_maxent.evaluation.folds import FEW_RECORDS, FEWEST_BACKGROUND, Folds, folds_for
from sdm_maxent.evaluation.scores import aicc_of, information, threshold
from sdm_maxent.models.protocols import Model, Refittable, Scorer, training_sample
from sdm_maxent.models.sample import Sample
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

FEWEST_FOR_BOYCE = 10  # records


@dataclass(frozen=True, eq=False)
class Trial(Generic[Model]):
    """Arrays have an entry for each point of the whole sample."""

    name: str
    model: Model
    sample: Sample
    trained: np.ndarray
    tested: np.ndarray

    @cached_property
    def log_score(self) -> np.ndarray:
        return self.model.log_score(self.sample.values)

    @cached_property
    def cloglog(self) -> np.ndarray:
        return self.model.scale_.transform(self.log_score)

    @cached_property
    def thresholds(self) -> dict[str, float]:
        """Set on the training points alone."""
        rules = self.model.thresholds_
        return {
            "omission": threshold(self.model),
            "omission_min_presence": rules["min-presence"],
            "omission_10_percentile": rules["10-percentile"],
        }

    def made(self) -> Self:
        """With its scores and thresholds worked out, by the thread that calls this."""
        _ = self.cloglog, self.thresholds
        return self

    def split(self, values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of the points that have a score: values at records and background, and its weights."""
        points, sample = points & ~np.isnan(self.log_score), self.sample
        cells = points & ~sample.presence
        return values[points & sample.presence], values[cells], (sample.area * sample.effort)[cells]

    def ranks(self, points: np.ndarray) -> np.ndarray:
        return scores.ranks(*self.split(self.log_score, points))

    def scored(self, among: np.ndarray | None = None) -> np.ndarray:
        """The held-out records and all the background, as in ENMeval, of one kind of cell.

        A block's own background may be suitable throughout, and would make a true map look poor.
        """
        points = self.tested | ~self.sample.presence
        return points if among is None else points & among


def try_fold(
    model: Model, sample: Sample, folds: Folds, fold: int, **changes: Any
) -> Trial[Model] | None:
    """None if what the fold leaves is too little to fit on."""
    train = folds.train(fold)
    try:
        fitted = model.refit(sample.take(train), **changes)
    except InputError:
        return None
    return Trial(folds.names[fold], fitted, sample, train, folds.test(fold))


def try_folds(model: Model, sample: Sample, folds: Folds) -> list[Trial[Model]]:
    trials = (try_fold(model, sample, folds, fold) for fold in range(len(folds)))
    return [trial for trial in trials if trial]


def held_out_auc(trials: Sequence[Trial[Any]]) -> float:
    return scores.known_mean(_joined([trial.ranks(trial.scored()) for trial in trials]))


def pooled_scores(
    trials: Sequence[Trial[Any]], among: np.ndarray | None = None
) -> dict[str, float]:
    """Means over the held-out records, each scored by its own fold's model."""
    folds = [(trial, trial.scored(among)) for trial in trials]
    ranks = [trial.ranks(points) for trial, points in folds]
    records = int(np.isfinite(_joined(ranks)).sum())
    result = {"records": records, "auc": scores.known_mean(_joined(ranks))}
    result["auc_se"] = standard_error(ranks)
    result["boyce"] = result["boyce_levels"] = np.nan
    if records >= FEWEST_FOR_BOYCE:
        found, cells, weights = pooled_predictions(trials, among)
        result["boyce"] = scores.boyce(found, cells, weights)
        result["boyce_levels"] = scores.boyce_levels(found, cells)

    columns: dict[str, list[np.ndarray]] = {name: [] for name in _MEANS}
    for trial, points in folds:
        columns["gain"].append(scores.gains(*trial.split(trial.log_score, points)))
        for name, value in trial.thresholds.items():
            columns[name].append(trial.split(trial.cloglog, points)[0] < value)
        columns["auc_within_fold"].append(trial.ranks(points & trial.tested))
    return result | {name: scores.known_mean(_joined(parts)) for name, parts in columns.items()}


_MEANS = (
    *("gain", "omission", "omission_min_presence", "omission_10_percentile"),
    "auc_within_fold",
)


def pooled_predictions(
    trials: Sequence[Trial[Any]], among: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """Held-out cloglog at records and background, each fold's weighted by its count of records."""
    parts = [trial.split(trial.cloglog, trial.scored(among)) for trial in trials]
    parts = [(found, cells, w * len(found) / w.sum()) for found, cells, w in parts if len(w)]
    return tuple(_joined([part[column] for part in parts if len(part[0])]) for column in range(3))


def standard_error(ranks: list[np.ndarray]) -> float:
    """The larger of that between records and that between folds, since neighbours are alike."""
    ranks = [known for each in ranks if len(known := each[np.isfinite(each)])]
    every = _joined(ranks)
    if len(every) < 2:
        return np.nan
    variance = every.var(ddof=1) / len(every)
    if (folds := len(ranks)) > 1:
        pulls = np.array([(each - every.mean()).sum() for each in ranks]) / len(every)
        variance = max(variance, pulls @ pulls * folds / (folds - 1))
    return float(np.sqrt(variance))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0), *parts])


RULES = ("auc", "omission", "aicc")
# Both run from the simplest model, which wins a tie. Classes come with the records that they need.
FEATURES = {"l": 0, "lq": 5, "lqh": 10, "lqph": 40}
REGULARIZATION = (4.0, 2.0, 1.0, 0.5)
INNER_FOLDS = 3
# By "auc", the defaults give way only to a lead of this much AUC and this many standard errors.
CLEAR_LEAD, CLEAR_ERRORS = 0.01, 2

Candidate = dict[str, Any]


def tune(
    model: Model,
    features: Sequence[str] | None = None,
    regularization: Sequence[float | str] | None = None,
    folds: Folds | None = None,
    by: str = "auc",
) -> Model:
    """The model refitted with the best candidate `by` a rule.

    "auc" keeps the defaults unless held-out AUC is clearly higher without them. "omission" takes
    the lowest held-out omission at the 10th percentile, and then the highest AUC. "aicc" takes
    the lowest AICc.

    `tuning_table` lists the candidates. The winner's score there flatters it, for it was picked for
    that score; `cross_validate` repeats the search within each fold, and so does not.
    """
    if by not in RULES:
        raise unknown_name("tuning rule", by, RULES)
    sample = training_sample(model)
    folds = folds_for(model) if folds is None else folds
    grid, usual = _grid(features, regularization, int(sample.presence.sum()))

    def attempt(task: tuple[list[Candidate], int | None]) -> list[Any]:
        path, fold = task
        if fold is None:
            return _along(model, replace(sample), path, information, rough=False)

        def trial(fitted: Model) -> Trial[Model]:
            return Trial(folds.names[fold], fitted, sample, folds.train(fold), folds.test(fold))

        return _along(model, sample.take(folds.train(fold)), path, lambda each: trial(each).made())

    tasks = [*product(_paths(grid), [None, *range(len(folds))])]
    results = track(in_order(attempt, tasks), "Tuning", len(tasks))
    rows, ranks = list[dict[str, Any]](), list[list[np.ndarray]]()
    for _, own in groupby(zip(results, tasks, strict=True), lambda each: each[1][0]):
        for criteria, *tried in zip(*(result for result, _ in own), strict=True):
            trials = [trial for trial in tried if trial]
            rows.append(grid[len(rows)] | pooled_scores(trials) | criteria)
            ranks.append([trial.ranks(trial.scored()) for trial in trials])
    winner = _choose(by, rows, ranks, usual)
    tuned = model.refit(sample, **grid[winner])
    table = [row | {"default": n in usual, "chosen": n == winner} for n, row in enumerate(rows)]
    tuned.about_ = replace(tuned.about_, tuning=table, tuned_by=by, threshold=threshold(tuned))
    return tuned


def tuning_table(model: Refittable) -> pd.DataFrame:
    """A row for each candidate that a tuned model was chosen from."""
    return pd.DataFrame(model.about_.tuning)


def _paths(grid: list[Candidate]) -> list[list[Candidate]]:
    """The runs of candidates that differ only in their regularization."""
    return [[*path] for _, path in groupby(grid, itemgetter("features"))]


def _along(
    model: Model,
    training: Sample,
    path: list[Candidate],
    judge: Callable[[Model], Any],
    rough: bool = True,
) -> list[Any]:
    """Each candidate's fit, judged; None if there is too little to fit on. Each starts the next."""
    fitted, judged = None, []
    with training.sharing_problems():
        for candidate in path:
            try:
                fitted = model.refit(training, fitted, rough, **candidate)
            except InputError:
                if not rough:
                    raise
                fitted = None
            judged.append(fitted and judge(fitted))
    return judged


def _winners_within(model: Model, folds: Folds) -> list[Candidate]:
    """For each fold, the candidate that wins when the fold has no part in the choice."""
    sample, table, by = training_sample(model), model.about_.tuning or [], model.about_.tuned_by
    grid = [{name: row[name] for name in ("features", "regularization")} for row in table]
    # Testing on one block without a second, and on the second without the first, take one fit.
    tests: dict[bytes, list[tuple[int, np.ndarray]]] = {}
    for fold in range(len(folds)):
        for train, scored in _inner_splits(folds, fold, by):
            tests.setdefault(train.tobytes(), []).append((fold, scored))

    def attempt(task: tuple[list[Candidate], bytes]) -> list[Any]:
        path, train = task[0], np.frombuffer(task[1], bool)

        def judge(fitted: Model) -> list[dict[str, np.ndarray]]:
            trial = Trial("", fitted, sample, train, ~train)
            return [_criteria(trial, scored, by) for _, scored in tests[task[1]]]

        return _along(model, sample.take(train), path, judge)

    found: list[list[list[dict[str, np.ndarray]]]] = [[[] for _ in grid] for _ in folds.names]
    tasks = [*product(_paths(grid), tests)]
    results = track(in_order(attempt, tasks), "Tuning within each fold", len(tasks))
    for judged, (path, train) in zip(results, tasks, strict=True):
        for candidate, each in zip(path, judged, strict=True):
            for (fold, _), criteria in zip(tests[train], each or (), strict=False):
                found[fold][grid.index(candidate)].append(criteria)

    usual, winners = [n for n, row in enumerate(table) if row.get("default", True)], []
    for own in found:
        columns = [{name: [each[name] for each in tried] for name in _CRITERIA} for tried in own]
        rows = [{n: scores.known_mean(_joined(parts)) for n, parts in c.items()} for c in columns]
        winners.append(grid[_choose(by, rows, [each["auc"] for each in columns], usual)])
    return winners


def _inner_splits(folds: Folds, fold: int, by: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The points to fit on and those to score, none of them of this fold. AICc holds none out."""
    rest = folds.train(fold)
    if by == "aicc":
        yield rest, rest
        return
    inner = folds.within(rest, INNER_FOLDS)
    for number in range(len(inner)):
        train = rest.copy()
        train[rest] = inner.train(number)
        yield train, rest & ~(train & folds.presence)


_CRITERIA = "aicc", "omission_10_percentile", "auc"


def _criteria(trial: Trial[Any], points: np.ndarray, by: str) -> dict[str, np.ndarray]:
    """What a rule chooses by: a value for the model, or one for each of these points' records."""
    found: dict[str, np.ndarray] = dict.fromkeys(_CRITERIA, np.empty(0))
    if by == "aicc":
        return found | {"aicc": np.array([aicc_of(trial.model)])}
    if by == "omission":
        name = "omission_10_percentile"
        found[name] = trial.split(trial.cloglog, points)[0] < trial.thresholds[name]
    return found | {"auc": trial.ranks(points)}


def _grid(
    features: Sequence[str] | None, regularization: Sequence[float | str] | None, records: int
) -> tuple[list[Candidate], list[int]]:
    """The candidates, and which of them are as near the defaults as the lists allow."""
    automatic = automatic_classes(records)

    def is_automatic(letters: str) -> bool:
        return letters.lower() == "auto" or set(letters.lower()) == automatic

    earned = [letters for letters, least in FEATURES.items() if records >= least]
    classes = dict.fromkeys(features or ["auto" if is_automatic(each) else each for each in earned])
    betas = dict.fromkeys(map(_multiplier, regularization or REGULARIZATION))
    pairs = [*product(classes, betas)]
    usual = [*product([*filter(is_automatic, classes)] or classes, betas.keys() & {1} or betas)]
    grid = [{"features": letters, "regularization": beta} for letters, beta in pairs]
    return grid, [n for n, pair in enumerate(pairs) if pair in usual]


def _multiplier(text: float | str) -> float:
    try:
        if 0 < float(text) < np.inf:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"Each regularization to try must be a number above 0, not {text!r}.")


def _choose(
    by: str, rows: Sequence[dict[str, Any]], ranks: Sequence[list[np.ndarray]], usual: list[int]
) -> int:
    """The winner's number. Where no score can be had, the defaults stay."""

    def lowest(among: Sequence[int], *columns: str) -> int:
        def key(n: int) -> list[float]:
            signed = [-rows[n][name] if name == "auc" else rows[n][name] for name in columns]
            return [*np.nan_to_num(np.round(signed, 9), nan=np.inf), n not in usual]

        return min(among, key=key)

    every = range(len(rows))
    if by == "aicc":
        return lowest(every, "aicc")
    if by == "omission":
        return lowest(every, "omission_10_percentile", "auc")
    default = lowest(usual, "auc")
    ahead = [n for n in every if _clearly_ahead(ranks[n], ranks[default])]
    return lowest(ahead, "auc") if ahead else default


def _clearly_ahead(ranks: list[np.ndarray], others: list[np.ndarray]) -> bool:
    """From the ranks that two candidates give the same held-out records, fold by fold."""
    if not ranks or len(ranks) != len(others):
        return False
    leads = [own - other for own, other in zip(ranks, others, strict=True)]
    lead = scores.known_mean(np.concatenate(leads))
    return lead > CLEAR_LEAD and lead > CLEAR_ERRORS * standard_error(leads)


FEWEST_APART = 10  # records that complete cells and gappy cells each need to be scored apart


def cross_validate(model: Refittable, folds: Any = None, **how: Any) -> pd.DataFrame:
    """Held-out scores: of "all" records, of complete and gappy cells apart, and of each fold.

    `folds` and `how` are those of `folds_for`. A tuned model is tuned afresh within each fold.
    """
    trials = hold_out(model, folds_for(model, folds, **how))
    return score_table(trials, np.isnan(training_sample(model).values).any(axis=0))


def hold_out(model: Model, folds: Folds) -> list[Trial[Model]]:
    """The trial of each fold that leaves enough to fit on."""
    winners = _winners_within(model, folds) if model.about_.tuning else [{}] * len(folds)

    def attempt(fold: int) -> Trial[Model] | None:
        trial = try_fold(model, training_sample(model), folds, fold, **winners[fold])
        return trial and trial.made()

    trials = track(in_order(attempt, range(len(folds))), "Cross-validating", len(folds))
    return [trial for trial in trials if trial]


def score_table(trials: Sequence[Trial[Any]], gappy: np.ndarray) -> pd.DataFrame:
    rows = {"all": pooled_scores(trials)}
    if trials and gappy.any():
        background = ~trials[0].sample.presence
        for name, among in (("complete cells", ~gappy), ("gappy cells", gappy)):
            if (among & background).sum() >= FEWEST_BACKGROUND:
                row = pooled_scores(trials, among)
                rows |= {name: row} if row["records"] >= FEWEST_APART else {}
    rows |= {f"fold {trial.name}": pooled_scores([trial]) for trial in trials}
    return pd.DataFrame({"held_out": name} | row for name, row in rows.items())


def bootstrap(model: Refittable, replicates: int = 20) -> pd.DataFrame:
    """For each resample of the records: its threshold, and scores at the records that it lacks."""
    return bootstrap_table(resample(model, replicates))


def resample(model: Model, replicates: int) -> list[Trial[Model]]:
    """Trials of models fitted on records drawn with replacement."""
    sample = training_sample(model)
    records, background = np.flatnonzero(sample.presence), np.flatnonzero(~sample.presence)

    def replicate(number: int) -> Trial[Model] | None:
        drawn = np.random.default_rng([model.seed, number]).choice(records, len(records))
        points = np.concatenate([background, drawn])
        trained = np.bincount(points, minlength=len(sample.presence)) > 0
        try:
            fitted = model.refit(sample.take(points))
        except InputError:  # listwise, with too few complete records among those drawn
            return None
        return Trial(str(number + 1), fitted, sample, trained, ~trained | ~sample.presence)

    trials = track(in_order(replicate, range(replicates)), "Bootstrapping", replicates)
    return [trial for trial in trials if trial]


def bootstrap_table(trials: Sequence[Trial[Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"replicate": int(trial.name), "threshold": trial.thresholds["omission"]}
        | pooled_scores([trial])
        for trial in trials
    )


def null_models(
    model: Refittable, replicates: int = 99, folds: Any = None, **how: Any
) -> np.ndarray:
    """The cross-validated AUC of models of as many records, drawn at random from the background.

    This is Raes and ter Steege's (2007) test, on held-out records. Draws follow area and effort.
    """
    folds = folds_for(model, folds, **how)
    sample = replace(training_sample(model), coordinates=folds.coordinates)
    background = np.flatnonzero(~sample.presence)
    scored = ~np.isnan(model.log_score(sample.values))
    chances = (sample.area * sample.effort * scored)[background]
    chances /= chances.sum()
    records = int((sample.presence & scored).sum())
    # Without replacement, as there is one record a cell, unless that would flatten the chances.
    crowded = records * chances.max() > 1

    def null(number: int) -> float:
        rng = np.random.default_rng([model.seed, number])
        points = np.append(background, rng.choice(background, records, crowded, chances))
        made_up = replace(sample.take(points), presence=np.arange(len(points)) >= len(background))
        return held_out_auc(try_folds(model, made_up, folds.like(made_up, model.seed)))

    return np.array([*track(in_order(null, range(replicates)), "Null models", replicates)])


def p_value(observed: float, null: np.ndarray) -> float:
    """The share of models, the real one among them, that score at least as high as it does."""
    null = null[~np.isnan(null)]
    if np.isnan(observed) or not len(null):
        return np.nan
    return (1 + int((null >= observed - 1e-12).sum())) / (1 + len(null))


def score_survey(model: Scorer, X: Any, present: Any) -> pd.Series:
    """Scores on independent sites: a table of their layers, and 1 or 0 for each (NaN: unknown)."""
    values, present = model.values_of(X), np.asarray(present, float)
    if present.shape != values.shape[1:] or not np.isin(present[present == present], (0, 1)).all():
        raise InputError("The survey needs a 1 (present) or a 0 (absent) for each row of X.")
    cut = threshold(model) if model.thresholds_ else np.nan
    return pd.Series(survey_scores(model.predict_values(values), present, cut))


def survey_scores(cloglog: np.ndarray, present: np.ndarray, cut: float) -> dict[str, float]:
    found, absent = (cloglog[(present == seen) & ~np.isnan(cloglog)] for seen in (1, 0))
    sensitivity, specificity = 1 - scores.omission(found, cut), scores.omission(absent, cut)
    seen = np.arange(len(found) + len(absent)) < len(found)
    return {
        "presences": len(found),
        "absences": len(absent),
        "auc": scores.auc(found, absent),
        "correlation": scores.correlation(np.append(found, absent), seen.astype(float)),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "tss": sensitivity + specificity - 1,
    }


FEWEST_TO_JUDGE = 10  # held-out records
GOOD_AUC, FAIR_AUC, GOOD_BOYCE = 0.8, 0.7, 0.5
FEWEST_BOYCE_LEVELS = 4  # with fewer, the index has no say in the grade
HIGH_OMISSION, MOST_OMITTED = 1 / 3, 1 / 2


def verdict(scores: Mapping[str, float], spatial: bool, flat: bool) -> dict[str, str]:
    """A `grade` of one or two words, and the `text` that says why, from pooled scores."""
    records, auc, boyce = int(scores["records"]), scores["auc"], scores["boyce"]
    if flat:
        why = "No layer sets the records apart from the background, so the map says little."
        return {"grade": "no pattern", "text": why}
    if not records:
        why = "No fold left enough data to fit on, so nothing is known of the map's accuracy."
        return {"grade": "untested", "text": why}
    if records < FEWEST_TO_JUDGE:
        why = (
            f"With only {records} record{'s' * (records > 1)} to test on, scores are mostly "
            "chance. Take the map as a hint of where to search, not as the species' range."
        )
        return {"grade": "too few records", "text": why}

    if coarse := scores["boyce_levels"] < FEWEST_BOYCE_LEVELS:
        boyce = nan
    if auc - 2 * scores["auc_se"] <= 0.5:
        grade, finding = "unproven", "is not clearly better than chance at finding"
    elif records < FEW_RECORDS:
        grade, finding = (
            "tentative",
            f"does better than chance, though on only {records}, at finding",
        )
    elif auc >= GOOD_AUC and not boyce < GOOD_BOYCE and scores["omission"] <= MOST_OMITTED:
        grade, finding = "good", "does well at finding"
    elif auc >= FAIR_AUC and not boyce <= 0:
        grade, finding = "fair", "does fairly well at finding"
    else:
        grade, finding = "weak", "does better than chance, but is an unreliable guide to"
    where = "in areas that it was not fitted on" if spatial else "that it was not fitted on"
    figures = f"AUC {auc:.2f}" + ("" if isnan(boyce) else f", Boyce index {boyce:z.2f}")
    text = f"The model {finding} records {where} ({figures})."
    if scores["omission"] > HIGH_OMISSION:
        text += f" {scores['omission']:.0%} of them fell outside the area that it called suitable."
    if coarse:
        text += " Their suitability takes too few levels for the Boyce index to count."
    return {"grade": grade, "text": text}
