"""What a model remembers of the run that fitted it. It is saved with the model.

A private field, at any depth, is saved with the training table alone, and needs a default.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdm_maxent.notes import Decision

FARTHEST = 64  # cells: no estimate looks further, which bounds the margin that a tile needs


@dataclass(frozen=True)
class InTime:
    """How a series is estimated from its other steps."""

    reach: int  # in cells, in place of the layer's reach from its own step alone
    trust: float  # the share of their correction that is applied; with 0, other layers guide it
    blend: list[float]  # at each tested depth, the share of the cell's own values at other steps
    power: float  # of the time between two steps, by which the weight of those values falls
    steps: int  # how far off in time they may be to stand alone, beyond the reach; 0 for never


@dataclass(frozen=True)
class Neighbours:
    """It is kept in the model, so that a map is made as the training table was.

    Dictionaries go by the layer's name. docs/neighbours.md explains the method.
    """

    reach: dict[str, int]  # in cells from the nearest measured one; 0 for none
    # Within the reach, or else next to a measured cell, as a share of that of leaving it missing.
    tested_error: dict[str, float]
    limits: dict[str, list[float]]  # the lowest and highest value; a class layer has none
    guides: dict[str, list[str]]  # the layers whose ups and downs its values or classes follow
    trust: dict[str, float]  # the share of the guides' correction that is applied
    # The share of the trend towards the gap that is carried on into it. Below 0 it smooths.
    carry: dict[str, float]
    # Mean products of the steps from cell to cell in the guides and, last, in the layer itself.
    moments: dict[str, list[list[float]]]
    # For a class layer: how unlike a neighbour a unit of difference in each guide makes it.
    contrasts: dict[str, list[float]]
    in_time: dict[str, InTime] = field(default_factory=dict)  # for the layers that are series

    radius: int = FARTHEST - 1  # of the search for measured cells
    stiffness: float = 0.2  # how firmly a neighbourhood's plane is held level
    block: int = 16  # the side of the squares that each have a regression on the guides
    next_block: float = 0.5  # the weight in it of the square next door
    prior_steps: float = 25.0  # the weight in it of `moments`, in steps
    ridge: float = 0.01
    least_contrast: float = 0.3  # so that a neighbour just like the cell does not vote alone
    most_lacking: float = 0.3  # the weight of neighbours without a guide that puts it out of use

    def __post_init__(self) -> None:
        largest = FARTHEST // (4 if self.in_time else 2)  # steps are compared two blocks away
        if not (1 < self.radius < FARTHEST and self.block in range(2, largest + 1, 2)):
            raise ValueError("its search for neighbours is out of bounds")

    def __hash__(self) -> int:
        """So that the species of one region share each tile's estimates."""
        return hash(tuple(self.tested_error.items()))

    def estimates(self, layer: str) -> bool:
        in_time = self.in_time.get(layer)
        return bool(self.reach[layer] or (in_time and (in_time.reach or in_time.steps)))

    def facts(self, layer: str) -> Any:
        """For a summary."""
        facts = {"reach_cells": self.reach[layer], "tested_error": self.tested_error.get(layer)}
        if in_time := self.in_time.get(layer):
            facts |= {"reach_cells": in_time.reach, "reach_steps": in_time.steps}
        return facts


# What is done about gaps before a model sees them: these estimates, or the `spatial` baseline's
# fill within a radius, which may be 0.
Fill = Neighbours | int


@dataclass(frozen=True)
class Cells:
    """A north-up grid."""

    crs: str | None
    transform: list[float]
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class Outline:
    """A study area, as the cells at which a walk along the rows enters or leaves it."""

    cells: Cells
    edges: np.ndarray


@dataclass(frozen=True)
class Ground:
    cells: Cells | None = None  # all that the layers covered
    complete: bool = False  # whether every cell had every layer
    area: Outline | None = None
    buffered: bool = False
    # The area within the buffer, whose circles would give the records away.
    buffer: Outline | None = field(default=None, metadata={"private": True})
    side: str | None = None  # "land" or "sea", if its records and complete cells keep to one
    kept_to_side: bool = False
    unused: list[str] = field(default_factory=list)  # layers that the fit was given and dropped
    redundant: list[str] = field(default_factory=list)  # those of them that --max-vif dropped
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)  # by layer and code
    # For each layer, the spans of values that are common in the study area but that a given
    # background never reached.
    unvisited: dict[str, list[list[float]]] = field(default_factory=dict)


@dataclass(frozen=True)
class FoldPlan:
    method: str = "auto"
    count: int = 4
    # The user's own fold for each presence.
    labels: list[str] | None = field(default=None, metadata={"private": True})


@dataclass(frozen=True)
class Landmarks:
    """Some training cells with their places, to check the units of other layers against."""

    crs: str | None
    x: list[float]
    y: list[float]
    values: dict[str, list[float | None]]
    may_be_records: bool = False  # format 1 took them from any background, even a target group


@dataclass(frozen=True)
class About:
    """A field that a model file lacks takes its default, so a new one needs no migration."""

    species: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # for the tags of its maps
    fill_radius: int = 0  # cells, for the spatial method
    neighbours: Neighbours | None = None
    ground: Ground = field(default_factory=Ground)
    area_layer: str | None = None
    decisions: list[Decision] = field(default_factory=list)  # on its layers, for its projections
    landmarks: Landmarks | None = None
    folds: FoldPlan = field(default_factory=FoldPlan)
    # A row for each candidate.
    tuning: list[dict[str, Any]] | None = field(default=None, metadata={"private": True})
    tuned_by: str = "auc"
    verdict: dict[str, str] | None = None  # of its assessment, for its projections to repeat
    # What a summary says of the fit's data, and which points had a gap before any was estimated.
    facts: dict[str, Any] | None = field(default=None, metadata={"private": True})
    gappy: np.ndarray | None = field(default=None, metadata={"private": True})
    threshold_rule: str | float = "max-sss"
    threshold: float | None = field(default=None, metadata={"private": True})  # a record's score
    is_rounded: bool = False  # whether it is as it was shared, and has no exact form
