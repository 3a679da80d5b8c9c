"""What a model remembers of the ground that it was fitted on, for its projections to keep."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Ground:
    side: str | None = None  # "land" or "sea", if its records and complete cells keep to one
    # For each layer, the spans of values that are common in the study area but that a given
    # background never reached.
    unvisited: dict[str, list[list[float]]] = field(default_factory=dict)
