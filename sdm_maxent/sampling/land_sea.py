"""The land and sea mask of a study: which side of the coast it keeps to, and which coast."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from sdm_maxent.layers.coast import LAND, SEA
from sdm_maxent.layers.stack import Layers
from sdm_maxent.notes import Answer, Decision, option
from sdm_maxent.sampling.background import Census

STRAY_CELLS, STRAY_RECORDS = 0.02, 0.05  # shares that may lie clearly on the other side
OFF_THE_SHORE = 0.2  # the share of the records that it takes to show a side
FEWEST_TESTED, MOST_TESTED = 20, 2000
LATTICE, MOST_READ = 64, 300  # cells along each edge of the grid, and on each side of the coast
# Shares of the other side: as much as islets make up, and as much as a layer with no coast covers.
ISLETS, NEARLY_ALL = 0.1, 0.95

OTHER = {LAND: SEA, SEA: LAND}
WHERE = {LAND: "on land", SEA: "at sea"}


@dataclass(frozen=True)
class Coverage:
    """How much of each side of Natural Earth's coast the layers have values on."""

    side: str
    own: dict[str, float]
    other: dict[str, float]
    coarse: set[str]  # layers that reach across only by the size of their cells
    sampled: int = 0  # cells of the other side

    @classmethod
    def of(cls, layers: Layers, side: str) -> "Coverage":
        grid, names = layers.grid, layers.names
        steps = (np.arange(LATTICE) + 0.5) / LATTICE
        rows, cols = (np.unique((steps * size).astype(int)) for size in grid.shape)
        lattice = (rows[:, None] * grid.width + cols).ravel()
        on = _on_each_side(layers, lattice)
        across, home = _spread(on[OTHER[side]], MOST_READ), _spread(on[side], MOST_READ)
        if not len(across):
            return cls(side, {}, {}, set())
        with layers.keeping_to(None) as whole:
            # Most layers end at the coast, and each cell may cost a block of every one.
            if np.isnan(whole.values_at(_spread(across, FEWEST_TESTED))).all():
                return cls(side, dict.fromkeys(names, 1.0), dict.fromkeys(names, 0.0), set())
            known = ~np.isnan(whole.values_at(np.append(across, home)))
        there, here = np.split(known, [len(across)], axis=1)
        coarse = set()
        for band, row in zip(layers.bands, there, strict=True):
            middle = band.grid.height // 2 * band.grid.width + band.grid.width // 2
            overhang = sqrt(band.grid.cell_areas([middle])[0]) / layers.coast.cell_km
            if overhang > max(1.5, layers.coast.margin) and row.any():
                rows, cols = np.divmod(across[row], grid.width)
                if not layers.coast.clearly_on(OTHER[side], rows, cols, 1.5 * overhang).any():
                    coarse.add(band.name)
        own = here.mean(axis=1) if len(home) else np.ones(len(names))
        shares = dict(zip(names, own, strict=True)), dict(zip(names, there.mean(1), strict=True))
        return cls(side, *shares, coarse, len(across))

    def ending(self, before: tuple[str, ...] = ()) -> tuple[str, ...]:
        """The layers that end at a coast of their own. It may have moved since `before`."""
        return tuple(
            name
            for name, share in self.other.items()
            if share < (NEARLY_ALL if name in before else ISLETS * self.own[name])
        )

    def confined(self, before: tuple[str, ...] = ()) -> tuple[str, ...]:
        """Those whose values show land. Marine layers are often interpolated onto the shore."""
        return tuple(n for n in self.ending(before) if self.side == LAND and n not in self.coarse)

    def question(self, before: tuple[str, ...] = ()) -> Decision | None:
        """About a layer whose values across the coast may show another coast, or may not."""
        confined, there = self.confined(before), OTHER[self.side]
        for name, share in self.other.items():
            if name in (*confined, *self.coarse) or share * self.sampled < FEWEST_TESTED:
                continue
            if name in before or (confined and self.own[name] > NEARLY_ALL > share):
                evidence = f"{name} has values on {share:.0%} of what is {there} today"
                evidence += ", but in the fit it ended at the coast." if name in before else "."
                answers = [Answer(f"that is {self.side} in these layers", "area", "all")]
                if confined:
                    best = max(confined, key=self.own.__getitem__)
                    answers.insert(0, Answer(f"that is {there}", "area", best))
                else:
                    evidence += f" If that is {there}, give the land as {option('area')}."
                return Decision("coast", name, evidence, others=tuple(answers))
        return None


def side_of_layers(layers: Layers, census: Census) -> str | None:
    """The side that nearly all the complete cells, or else the fullest, are on."""
    coverage = (~np.isnan(census.background_values)).sum(axis=0)
    cells = _spread(census.background[coverage == coverage.max()])
    return _side_of(layers, cells, STRAY_CELLS) if len(cells) >= FEWEST_TESTED else None


def side_of_records(layers: Layers, records: np.ndarray) -> str | None:
    """The side that most records are clearly on. Records on the shore show neither."""
    return _side_of(layers, cells := _spread(records[records >= 0]), 1, OFF_THE_SHORE * len(cells))


def records_allow(layers: Layers, records: np.ndarray) -> bool:
    """Whether the records show the side that the layers keep to, and nearly all would stay."""
    assert layers.side
    cells = _spread(records[records >= 0])
    on = _on_each_side(layers, cells)
    across, spare = on[OTHER[layers.side]], int(max(STRAY_RECORDS * len(cells), len(cells) >= 10))
    if len(on[layers.side]) < max(1, OFF_THE_SHORE * (len(cells) - len(across))):
        return False
    crossing = ~np.isin(layers.names, layers.confined)
    with layers.keeping_to(None) as whole:
        # Each look-up may cost a tile, so stop once it is settled.
        while crossing.any() and 0 <= spare < len(across):
            some, across = np.split(across, [max(spare + 1, FEWEST_TESTED)])
            known = ~np.isnan(whole.values_at(some))
            spare -= int((known[crossing].any(axis=0) & ~known[~crossing].any(axis=0)).sum())
    return spare >= 0


def is_on_the_shore(layers: Layers, records: np.ndarray) -> bool:
    cells = _spread(records)
    return sum(map(len, _on_each_side(layers, cells).values())) < OFF_THE_SHORE * len(cells)


def coast_decisions(layers: Layers) -> list[Decision]:
    """One for each layer that ends at the coast, so that a projection can see it move."""
    return [
        Decision("coast", name, f"{name} ends at the coast.", Answer("it does", "area", name))
        for name in layers.confined
    ]


def coast_note(side: str | None, cells: int) -> list[str]:
    if not (side and cells):
        return []
    return [
        f"The records and the complete cells are {WHERE[side]}, so {cells:,} cells with gaps that "
        f"lie clearly {WHERE[OTHER[side]]} are outside the study area. {option('area', 'all')} "
        "keeps them."
    ]


def _side_of(layers: Layers, cells: np.ndarray, strays: float, least: float = 0) -> str | None:
    """The side that cells keep to, but for this share that is clearly on the other."""
    on = _on_each_side(layers, cells)
    (few, _), (most, side) = sorted((len(each), side) for side, each in on.items())
    return side if few <= strays * len(cells) and 2 * few < most >= least else None


def _spread(cells: np.ndarray, most: int = MOST_TESTED) -> np.ndarray:
    cells = np.unique(cells)
    if len(cells) <= most:
        return cells
    return np.sort(np.random.default_rng(0).choice(cells, most, replace=False))


def _on_each_side(layers: Layers, cells: np.ndarray) -> dict[str, np.ndarray]:
    """Those of the cells that are clearly on land, and those clearly at sea."""
    if layers.grid.crs is None:
        return dict.fromkeys(OTHER, cells[:0])
    places = np.divmod(cells, layers.grid.width)
    return {side: cells[layers.coast.clearly_on(side, *places)] for side in OTHER}
