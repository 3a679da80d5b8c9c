"""What a model remembers of the ground that it was fitted on, for its projections to keep."""

from dataclasses import dataclass, field

import numpy as np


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
