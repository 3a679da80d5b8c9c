"""What a model remembers of the run that fitted it. It is saved with the model.

A private field, at any depth, is saved with the training table alone, and needs a default.
"""

from dataclasses import dataclass, field
from typing import Any

from sdm_maxent.models.ground import Ground
from sdm_maxent.models.neighbours import Neighbours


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

    def shared(self) -> "Landmarks | None":
        return None if self.may_be_records else self


@dataclass(frozen=True)
class About:
    """A field that a model file lacks takes its default, so a new one needs no migration."""

    species: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # for the tags of its maps
    fill_radius: int = 0  # cells, for the spatial method
    neighbours: Neighbours | None = None
    ground: Ground = field(default_factory=Ground)
    area_layer: str | None = None
    landmarks: Landmarks | None = None
    folds: FoldPlan = field(default_factory=FoldPlan)
    tuning: list[dict[str, Any]] | None = None  # a row for each candidate
    tuned_by: str = "auc"
    threshold_rule: str | float = "max-sss"
    threshold: float | None = field(default=None, metadata={"private": True})  # a record's score
