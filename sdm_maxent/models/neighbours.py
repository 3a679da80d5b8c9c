"""How far into a gap each layer may be estimated from the cells around it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Neighbours:
    """It is kept in the model, so that a map is made as the training table was."""
