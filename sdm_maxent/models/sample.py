"""The training table: presences and background with their gaps, and what it shows of each layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sdm_maxent.core.problem import Problem, Recipe
from sdm_maxent.core.solver import Prior
from sdm_maxent.errors import InputError

TRAINING_SUFFIX = ".training"  # after the name of the model file that the table is saved beside
JOINERS_SHARE = 0.05  # or many records would swamp the background and flatten the map
RANDOM_SHARE = 0.1  # of a target group's background, for conditions that the group never visited
ENOUGH_RANDOM = 1000  # cells beside a target group, to stand for the study area without it
_OF_POINTS = "values", "presence", "area", "effort", "coordinates", "mixed_in", "steps", "years"


@dataclass(frozen=True)
class Sample:
    """One column of `values` a point, one row a layer, NaN in gaps."""

    names: tuple[str, ...]
    categorical: np.ndarray  # for each layer
    values: np.ndarray
    presence: np.ndarray  # for each point; the others are background
    area: np.ndarray  # of its cell, in any unit
    effort: np.ndarray  # relative sampling effort there
    # A row of longitudes and a row of latitudes, for spatial folds; empty if they are not known.
    coordinates: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))
    # For each point, whether it is a random cell beside a target group; empty without a group.
    mixed_in: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    # For each point of layers that change in time, a number for its step and its year; or empty.
    # Records are then set against the background of their own step alone.
    steps: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    years: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def with_target_group(self, in_group: np.ndarray) -> Self:
        """The marked background points are where the group was recorded, and the others random.

        Visits already follow area, so each counts once. The random points share a fixed weight.
        """
        mixed_in, group = ~self.presence & ~in_group, np.count_nonzero(~self.presence & in_group)
        area, random = np.ones(len(mixed_in)), self.area[mixed_in]
        area[mixed_in] = random * group * RANDOM_SHARE / (1 - RANDOM_SHARE) / random.sum()
        return replace(self, area=area, mixed_in=mixed_in)

    @property
    def visited(self) -> np.ndarray:
        """For each point, whether the species could have been recorded there."""
        return ~self.mixed_in if self.mixed_in.size else np.ones_like(self.presence)

    @property
    def drawn(self) -> np.ndarray:
        """For each point, whether it is background that was chosen without regard to records."""
        return self.mixed_in if self.mixed_in.sum() >= ENOUGH_RANDOM else ~self.presence

    @property
    def presences(self) -> np.ndarray:
        return self.values.compress(self.presence, axis=1)

    @property
    def background(self) -> np.ndarray:
        return self.values.compress(~self.presence, axis=1)

    def take(self, points: np.ndarray) -> Self:
        """These points, by mask or index."""
        index = np.arange(len(self.presence))[points]
        given = [name for name in _OF_POINTS if getattr(self, name).shape[-1]]
        return replace(self, **{name: getattr(self, name).take(index, axis=-1) for name in given})

    def select(self, layers: np.ndarray) -> Self:
        """These layers, by mask or index."""
        return replace(
            self,
            names=tuple(self.names[layer] for layer in np.arange(len(self.names))[layers]),
            categorical=self.categorical[layers],
            values=self.values[layers],
        )

    @cached_property
    def in_background(self) -> np.ndarray:
        """For each layer, whether any background point has it."""
        return (~np.isnan(self.values) & ~self.presence).any(axis=1)

    @property
    def informed(self) -> Self:
        """Without the layers that no background point has: records have nothing to differ from."""
        return self if self.in_background.all() else self.select(self.in_background)

    @cached_property
    def pool(self) -> np.ndarray:
        """The points that p is spread over: the background, then the presences not already in it.

        With those, some distribution always meets the constraints. Steps come one after another.
        """
        background, presences = np.flatnonzero(~self.presence), np.flatnonzero(self.presence)
        joining = presences[~self.matches(presences, background)]
        return self._by_step(np.concatenate([background, joining]))

    def _by_step(self, points: np.ndarray) -> np.ndarray:
        return points[self.steps[points].argsort(kind="stable")] if self.steps.size else points

    def matches(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """For each point, whether one of the others has just the same step, values and gaps."""
        key = self.steps - self.steps.min() if self.steps.size else np.zeros(len(self.presence))
        for row in self.values:
            key = key * 0.7390851332151607 + np.where(np.isnan(row), -0.5772156649015329, row)
        keys = np.sort(key[others])
        return keys.take(keys.searchsorted(key[points]), mode="clip") == key[points]

    def pooled(self, weights: np.ndarray) -> np.ndarray:
        """The pool's weights, with the share of the presences in it capped."""
        weights, joined = weights[self.pool], self.presence[self.pool]
        if joined.any():
            allowed = weights[~joined].sum() * JOINERS_SHARE / (1 - JOINERS_SHARE)
            weights[joined] *= min(1, allowed / weights[joined].sum())
        return weights

    @property
    def comparable(self) -> Self:
        """Without the steps that lack records or background, as a fold may leave them."""
        if not self.steps.size:
            return self
        kept = np.isin(self.steps, self.steps[self.presence])
        kept &= np.isin(self.steps, self.steps[~self.presence])
        if (kept & self.presence).sum() < 2:
            raise InputError("Fewer than two records have any background at their own date.")
        return self if kept.all() else self.take(kept)

    def prior(self) -> Prior:
        """The weights of the pool, with each step's share of the records."""
        q = self.pooled(self.area * self.effort)
        if not self.steps.size:
            return Prior(q)
        steps, sizes = np.unique(self.steps[self.pool], return_counts=True)
        records = np.bincount(steps.searchsorted(self.steps[self.presence]), minlength=len(steps))
        return Prior(q, sizes, records / records.sum())

    def problem(self, recipe: Recipe, gap_layers: np.ndarray | None = None) -> Problem:
        """The paper's problem on this table, with a feature for each of these layers' gaps."""
        posed = vars(self).get("_posed", {})
        key = recipe.features, recipe.averaging, None if gap_layers is None else (*gap_layers,)
        known = posed.get(key)
        posed[key] = known.following(recipe) if known else self._pose(recipe, gap_layers)
        return posed[key]

    @contextmanager
    def sharing_problems(self) -> Iterator[None]:
        """In this block, fits that differ only in their regularization sort the layers once."""
        vars(self)["_posed"] = {}
        try:
            yield
        finally:
            del vars(self)["_posed"]

    def _pose(self, recipe: Recipe, gap_layers: np.ndarray | None) -> Problem:
        sample = self.comparable
        values = sample.values
        if gap_layers is not None:
            values = np.concatenate([values, np.isnan(values[gap_layers])])
        return Problem(
            values.take(sample.pool, axis=1),
            values.take(sample._by_step(np.flatnonzero(sample.presence)), axis=1),
            sample.prior(),
            sample.drawn[sample.pool],
            self.names,
            self.categorical,
            recipe,
        )


UNSAMPLED = 1e-6  # points with less than this share of the highest effort taught the model nothing


@dataclass(frozen=True)
class Seen:
    """One layer's values at the background and the records."""

    distinct: np.ndarray  # ascending
    below: np.ndarray  # the share under each of them, and then 1
    categorical: bool

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray, categorical: bool) -> Self:
        distinct, which = np.unique(x, return_inverse=True)
        below = np.append(0, np.bincount(which, weights).cumsum() / weights.sum())
        return cls(distinct, below, categorical)

    @property
    def discrete(self) -> bool:
        return self.categorical or len(self.distinct) < 2

    def quantiles(self, count: int) -> np.ndarray:
        """As many values, which stand for equal shares."""
        return self.distinct[self.below[1:].searchsorted((np.arange(count) + 0.5) / count)]


def seen_in(sample: Sample, scored: np.ndarray) -> dict[str, Seen]:
    """Each layer, over the points of the pool that were sampled and that the model `scored`."""
    points, area = sample.values.take(sample.pool, axis=1), sample.pooled(sample.area)
    sampled = sample.visited & (sample.effort >= UNSAMPLED * sample.effort.max())
    taught = scored & sampled[sample.pool]
    return {
        name: Seen.of(row[known], area[known], bool(categorical))
        for name, row, categorical, known in zip(
            sample.names, points, sample.categorical, taught & ~np.isnan(points), strict=True
        )
    }
