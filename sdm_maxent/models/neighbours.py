"""How far into a gap each layer may be estimated from the cells around it."""

from dataclasses import dataclass
from typing import Any

FARTHEST = 64  # cells: no estimate looks further, which bounds the margin that a tile needs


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

    radius: int = FARTHEST - 1  # of the search for measured cells
    stiffness: float = 0.2  # how firmly a neighbourhood's plane is held level
    block: int = 16  # the side of the squares that each have a regression on the guides
    next_block: float = 0.5  # the weight in it of the square next door
    prior_steps: float = 25.0  # the weight in it of `moments`, in steps
    ridge: float = 0.01
    least_contrast: float = 0.3  # so that a neighbour just like the cell does not vote alone
    most_lacking: float = 0.3  # the weight of neighbours without a guide that puts it out of use

    def __post_init__(self) -> None:
        if not (1 < self.radius < FARTHEST and self.block in range(2, FARTHEST // 2 + 1, 2)):
            raise ValueError("its search for neighbours is out of bounds")

    def __hash__(self) -> int:
        """So that the species of one region share each tile's estimates."""
        return hash(tuple(self.tested_error.items()))

    def facts(self, layer: str) -> Any:
        """For a summary."""
        return {"reach_cells": self.reach[layer], "tested_error": self.tested_error.get(layer)}


# What is done about gaps before a model sees them: these estimates, or the `spatial` baseline's
# fill within a radius, which may be 0.
Fill = Neighbours | int
