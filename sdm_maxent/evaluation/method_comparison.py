"""The tests of `compare`: held-out scores, recovery of a known map, and sensitivity.

Any one known map might suit some method, so the methods take equal turns at supplying it. Each
round draws new records from it: fitted to the very records that made the map, a method would be
rewarded for copying their noise.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.folds import Folds, make_folds
from sdm_maxent.evaluation.scores import ranks
from sdm_maxent.models.gaps import DEFAULT
from sdm_maxent.models.gaps.baselines import Imputer
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.sample import Sample
from sdm_maxent.progress import track
from sdm_maxent.threads import in_order

# The chance that one test rules out the best method. The verdict rests on two tests.
RISK = 0.025
NEGLIGIBLE = 0.01  # a smaller difference of AUC, or of recovery error, decides nothing
CLUSTERS = 12  # spatial blocks of records, each of which counts once as evidence
MEASURED_ONLY = f"{DEFAULT}-no-neighbours"  # the one row that is no gap method of its own


@dataclass(frozen=True)
class Standing:
    """Each method's mean score, and how it stands to the leader's, from paired differences."""

    score: dict[str, float]
    behind: dict[str, float]
    margin: dict[str, float]  # how far behind chance alone could put it

    @classmethod
    def of(
        cls,
        scores: Mapping[str, np.ndarray],
        cluster: np.ndarray,
        lower_is_better: bool = False,
        shared_training: bool = False,
    ) -> Self:
        """Scores in one cluster may depend on each other, so only clusters count as evidence.

        The margins are those of Gupta's subset selection, with Bonferroni's bound: if the best
        method is not the leader, it is within its margin of the leader, but for RISK.
        """
        from scipy.special import stdtrit

        means = {name: float(each.mean()) for name, each in scores.items()}
        leader = (min if lower_is_better else max)(means, key=means.__getitem__)
        _, cluster = np.unique(cluster, return_inverse=True)
        count = cluster.max() + 1
        behind = {name: abs(mean - means[leader]) for name, mean in means.items()}
        if count < 2:
            return cls(means, behind, dict.fromkeys(means, np.inf))
        # The models of folds learn from nearly the same records (Nadeau and Bengio 2003).
        inflation = count / (count - 1) * (1 + shared_training * count / (count - 1))
        critical = stdtrit(count - 1, 1 - RISK / max(len(scores) - 1, 1))

        def margin(differences: np.ndarray) -> float:
            sums = np.bincount(cluster, differences - differences.mean())
            return float(critical * np.sqrt(inflation * (sums @ sums)) / len(cluster))

        return cls(means, behind, {name: margin(scores[name] - scores[leader]) for name in scores})

    def is_clearly_worse(self, name: str) -> bool:
        return self.behind[name] > max(self.margin[name], NEGLIGIBLE)


@dataclass(frozen=True)
class Verdict:
    use: str
    contenders: list[str]  # one, if there is a clear winner
    tests_disagree: bool = False

    @classmethod
    def of(cls, methods: Sequence[str], tests: Sequence[Standing]) -> Self:
        """The first method is the default, and stays unless it is clearly worse in a test.

        If no method passes every test, the first test rules.
        """
        passed = [[name for name in methods if not test.is_clearly_worse(name)] for test in tests]
        agreed = [name for name in methods if all(name in each for each in passed)]
        contenders = agreed or passed[0]
        if methods[0] in contenders:
            return cls(methods[0], contenders, not agreed)
        return cls(min(contenders, key=tests[-1].behind.__getitem__), contenders, not agreed)


def table_of(model: Maxent) -> Sample:
    assert model.sample_ is not None
    return model.sample_


def log_density(model: Maxent, values: np.ndarray) -> np.ndarray:
    """The log of density over the study area's mean. A hole says nothing, so it gets the mean."""
    scale = model.scale_
    return np.nan_to_num(model.log_score(values) - scale.log_total + np.log(scale.size))


def refitted_densities(
    tasks: Iterable[tuple[Maxent, Sample, np.ndarray]],
) -> Iterator[np.ndarray]:
    """`log_density` at some values, after a refit on a table. The tables hold the same points.

    Each fit starts from the first. A method that cannot be fitted leaves one large hole.
    """
    first = None
    for model, training, values in tasks:
        try:
            fitted = model.refit(training, first, rough=True)
        except InputError:
            yield np.zeros(values.shape[1])
        else:
            first = first or fitted
            yield log_density(fitted, values)


def held_out_auc(
    models: Mapping[str, Maxent], folds: Folds, gappy: np.ndarray
) -> dict[str, Standing]:
    """Standings for "all" points, and apart for the "complete" and "gappy" ones that exist.

    A held-out record is ranked among the whole background of its group, by its fold's model.
    """
    presence = folds.presence
    every = {"all": np.ones_like(gappy), "complete": ~gappy, "gappy": gappy}
    groups = {name: g for name, g in every.items() if (g & presence).any() and g[~presence].any()}
    found = {group: {name: np.empty(len(gappy)) for name in models} for group in groups}

    def rank(fold: int) -> None:
        tables = [(model, table_of(model)) for model in models.values()]
        tasks = ((model, own.take(folds.train(fold)), own.values) for model, own in tables)
        for name, density in zip(models, refitted_densities(tasks), strict=True):
            sample = table_of(models[name])
            for group, members in groups.items():
                held, background = members & presence & (folds.fold == fold), members & ~presence
                weights = (sample.area * sample.effort)[background]
                found[group][name][held] = ranks(density[held], density[background], weights)

    list(track(in_order(rank, range(len(folds))), "Testing on held-out records", len(folds)))
    clusters = make_folds(table_of(next(iter(models.values()))), "block", CLUSTERS).fold
    return {
        group: Standing.of(
            {name: each[members & presence] for name, each in found[group].items()},
            clusters[members & presence],
            shared_training=True,
        )
        for group, members in groups.items()
    }


TURNS = 3
FEWEST_CELLS, MOST_CELLS = 100, 3000


class Cut(NamedTuple):
    """The cells' values once gaps are cut into them."""

    measured: np.ndarray
    filled: np.ndarray  # by the `spatial` baseline
    estimated: np.ndarray  # from neighbours, within their reach

    def values_for(self, model: Maxent) -> np.ndarray:
        if model.about_.neighbours:
            return self.estimated
        return self.filled if model.missing == "spatial" else self.measured


@dataclass(frozen=True)
class Recovery:
    """An error is the share of the distribution that lies in the wrong cells (total variation)."""

    standing: Standing
    error_without_gaps: float  # what the records' own noise leaves
    share_cut: float


def recover(
    models: Mapping[str, Maxent],
    cells: Sample,
    records: int,
    cuts: Iterable[Callable[[], Cut]],
    rng: np.random.Generator,
) -> Recovery:
    """Play one round for each cut of the complete `cells`: TURNS of them for each model."""
    count, any_model = len(cells.area), next(iter(models.values()))
    truths = [_shares(log_density(m, cells.values), cells.area) for m in models.values()] * TURNS
    draws = [rng.choice(count, records, p=_shares(0, truth * cells.effort)) for truth in truths]

    def play(task: tuple[np.ndarray, np.ndarray, Callable[[], Cut]]) -> list[float]:
        truth, drawn, cut = *task[:2], task[2]()
        points = np.append(np.arange(count), drawn)
        sample = replace(cells.take(points), presence=np.arange(len(points)) >= count)
        players = [(any_model, cells.values), *((m, cut.values_for(m)) for m in models.values())]
        tasks = ((m, replace(sample, values=own.take(points, axis=1)), own) for m, own in players)
        found = [_shares(density, cells.area) for density in refitted_densities(tasks)]
        return [np.isnan(cut.measured).any(axis=0).mean(), *np.abs(found - truth).sum(axis=1) / 2]

    rounds = in_order(play, zip(truths, draws, cuts, strict=True))
    share_cut, uncut, *errors = np.transpose([*track(rounds, "Restoring cut gaps", len(truths))])
    by_method = dict(zip(models, errors, strict=True))
    standing = Standing.of(by_method, np.arange(len(truths)), lower_is_better=True)
    return Recovery(standing, float(uncut.mean()), float(share_cut.mean()))


def _shares(log_density: np.ndarray | float, weights: np.ndarray) -> np.ndarray:
    mass = np.exp(log_density - np.max(log_density)) * weights
    return mass / mass.sum()


DIRECTIONS = {"above": 1, "below": -1}


@dataclass(frozen=True)
class ShiftedFill:
    """The "em" model fitted and mapped again, with its fills moved by some standard deviations."""

    model: Maxent
    imputer: Imputer
    informed: np.ndarray  # the layers that the imputer knows
    shift: np.ndarray  # for each of those, in its own unit

    @classmethod
    def of(cls, em: Maxent, deviations: np.ndarray | float, rough: bool = False) -> Self:
        """`deviations` is one number, or one a layer. Classes have no above or below, and stay."""
        sample = table_of(em)
        informed, imputer = sample.in_background, em.method_.imputer  # type: ignore[attr-defined]
        steps = (deviations * ~sample.categorical)[informed]
        unfitted = cls(em, imputer, informed, steps * np.nanstd(sample.informed.background, axis=1))
        filled = replace(sample.informed, values=unfitted.fill(sample.values))
        return replace(unfitted, model=em.refit(filled, em, rough, missing="mean"))

    def fill(self, values: np.ndarray) -> np.ndarray:
        values = values[self.informed]
        return self.imputer.fill(values) + np.isnan(values) * self.shift[:, None]

    def predict_values(self, values: np.ndarray) -> np.ndarray:
        return self.model.predict_values(self.fill(values))


def movable_layers(em: Maxent) -> np.ndarray:
    """The continuous layers that have gaps in the training table."""
    sample = table_of(em)
    gaps = np.isnan(sample.values).any(axis=1)
    return np.flatnonzero(gaps & sample.in_background & ~sample.categorical)


def layer_sensitivity(em: Maxent) -> dict[str, dict[str, float]]:
    """Moving one layer at a time: the mean change of suitability, up or down, in the gappy cells.

    When all layers move together, their effects may cancel.
    """
    sample = table_of(em)
    cells = sample.values[:, np.isnan(sample.values).any(axis=0)]
    before, layers = em.predict_values(cells), movable_layers(em)

    def changes(layer: int) -> tuple[str, dict[str, float]]:
        only = np.arange(len(cells)) == layer
        moved = {s: ShiftedFill.of(em, sign * only, rough=True) for s, sign in DIRECTIONS.items()}
        return sample.names[layer], {
            side: float(np.abs(fill.predict_values(cells) - before).mean())
            for side, fill in moved.items()
        }

    return dict(track(in_order(changes, layers), "Moving the hidden values", len(layers)))
