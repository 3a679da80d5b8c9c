"""Which side of the coast a study keeps to."""

import numpy as np

from sdm_maxent.layers.coast import LAND, SEA, side_of
from sdm_maxent.layers.stack import Layers
from sdm_maxent.sampling.background import Census

STRAY_CELLS, STRAY_RECORDS = 0.02, 0.05  # shares that may lie clearly on the other side
FEWEST_TESTED, MOST_TESTED = 20, 2000


def side_of_layers(layers: Layers, census: Census) -> str | None:
    """The side that nearly all the complete cells, or else the fullest, are on."""
    coverage = (~np.isnan(census.background_values)).sum(axis=0)
    sides = _sides(layers, census.background[coverage == coverage.max()])
    count = len(sides[LAND])
    return side_of(sides, STRAY_CELLS * count) if count >= FEWEST_TESTED else None


def likely_side(layers: Layers, records: np.ndarray) -> str | None:
    """The side that the records keep to, which can be told before the census."""
    side = side_of(_sides(layers, records[records >= 0]), len(records))
    return side if side and records_allow(layers, records, side) else None


def records_allow(layers: Layers, records: np.ndarray, side: str) -> bool:
    """Whether nearly all the records that some layer covers keep to this side."""
    cells = _spread(records[records >= 0])
    other, places = SEA if side == LAND else LAND, np.divmod(cells, layers.grid.width)
    across = cells[layers.coast.clearly_on(other, *places)]
    spare = int(max(STRAY_RECORDS * len(cells), len(cells) >= 10))
    with layers.keeping_to(None) as whole:
        while 0 <= spare < len(across):  # each look-up may cost a tile, so stop once it is settled
            some, across = np.split(across, [max(spare + 1, FEWEST_TESTED)])
            spare -= int((~np.isnan(whole.values_at(some))).any(axis=0).sum())
    return spare >= 0


def coast_note(side: str | None, cells: int) -> list[str]:
    if not cells:
        return []
    here, there = ("on land", "at sea") if side == LAND else ("at sea", "on land")
    return [
        f"The records and the complete cells are {here}, so {cells:,} cells with gaps that lie "
        f"clearly {there} are outside the study area. --area all keeps them."
    ]


def _spread(cells: np.ndarray) -> np.ndarray:
    cells = np.unique(cells)
    return cells[:: 1 + len(cells) // MOST_TESTED]


def _sides(layers: Layers, cells: np.ndarray) -> dict[str, np.ndarray]:
    if layers.grid.crs is None:
        return {side: np.zeros(len(cells), bool) for side in (LAND, SEA)}
    return layers.coast.sides(*np.divmod(_spread(cells), layers.grid.width))
