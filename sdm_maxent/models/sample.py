"""The training table: presences and background, with their gaps."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sdm_maxent.core.problem import Problem, Recipe

TRAINING_SUFFIX = ".training"  # after the name of the model file that the table is saved beside
JOINERS_SHARE = 0.05  # or many records would swamp the background and flatten the map
RANDOM_SHARE = 0.1  # of a target group's background, for conditions that the group never visited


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
    def presences(self) -> np.ndarray:
        return self.values.compress(self.presence, axis=1)

    @property
    def background(self) -> np.ndarray:
        return self.values.compress(~self.presence, axis=1)

    def take(self, points: np.ndarray) -> Self:
        """These points, by mask or index."""
        return replace(
            self,
            values=np.ascontiguousarray(self.values[:, points]),
            presence=self.presence[points],
            area=self.area[points],
            effort=self.effort[points],
            coordinates=self.coordinates[:, points] if self.coordinates.size else self.coordinates,
            mixed_in=self.mixed_in[points] if self.mixed_in.size else self.mixed_in,
        )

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

        With those, some distribution always meets the constraints.
        """
        background, presences = np.flatnonzero(~self.presence), np.flatnonzero(self.presence)
        return np.concatenate([background, presences[~self.matches(presences, background)]])

    def matches(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """For each point, whether one of the others has just the same values and gaps."""
        key = np.zeros(len(self.presence))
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

    def problem(self, recipe: Recipe, indicators: np.ndarray | None = None) -> Problem:
        """The paper's problem on this table, with any gap indicators as further features."""
        values = self.values if indicators is None else np.concatenate([self.values, indicators])
        return Problem(
            values.take(self.pool, axis=1),
            values.compress(self.presence, axis=1),
            self.pooled(self.area * self.effort),
            self.names,
            self.categorical,
            recipe,
        )
