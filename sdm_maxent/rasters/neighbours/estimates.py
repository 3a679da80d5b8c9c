"""The guided estimate: what the neighbours suggest, corrected by the layers that the cell has."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from sdm_maxent.models.neighbours import Neighbours
from sdm_maxent.rasters.neighbours.search import Ring, total
from sdm_maxent.rasters.neighbours.slopes import Slopes

CELLS_AT_ONCE = 8192  # so that the arrays stay in the processor's cache


class Parts(NamedTuple):
    """What the neighbours suggest in each cell. A second row is from the cells just behind them."""

    plain: np.ndarray
    guided: np.ndarray


class Scene:
    """Layers in a window, whose cells of interest lie at least FARTHEST from its edges."""

    def __init__(
        self, images: Mapping[str, np.ndarray], corner: tuple[int, int], neighbours: Neighbours
    ) -> None:
        self.images, self.neighbours = images, neighbours
        self.slopes = Slopes(next(iter(images.values())).shape, corner, neighbours)

    def filled(self, cells: np.ndarray, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        """These layers' `values` at flat positions, with the gaps in reach estimated."""
        neighbours, reach = self.neighbours, self.neighbours.reach
        values, gaps, row_of = values.copy(), np.isnan(values), names.index
        gaps &= ~gaps.all(axis=0)
        wanted = [name for name in self.images if reach[name] and gaps[row_of(name)].any()]
        for known, names in self.alike(wanted):
            own = np.flatnonzero(gaps[row_of(names[0])])
            ring = Ring.around(cells[own], known, neighbours.radius)
            near = np.flatnonzero(ring.depth <= max(reach[name] for name in names))
            if len(near) < len(own):
                ring, own = ring.take(near), own[near]
            for name, parts in self.parts(ring, names).items():
                trust, carry = neighbours.trust.get(name, 0), neighbours.carry.get(name, 0)
                found = self.joined(name, ring, parts, trust, carry)
                values[row_of(name), own] = np.where(ring.depth <= reach[name], found, np.nan)
        return values

    def hiding(self, name: str, cells: np.ndarray) -> "Scene":
        """The same scene, without a layer's values where `cells` is true."""
        cut = copy(self)
        cut.images = {**self.images, name: np.where(cells, np.nan, self.images[name])}
        return cut

    def alike(self, names: Sequence[str]) -> Iterator[tuple[np.ndarray, list[str]]]:
        """Layers that are known in the same cells, and so share their neighbours."""
        groups: dict[bytes, list[str]] = {}
        for name in names:
            groups.setdefault(np.packbits(np.isnan(self.images[name])).tobytes(), []).append(name)
        return ((~np.isnan(self.images[group[0]]), group) for group in groups.values())

    def parts(self, ring: Ring, names: list[str]) -> dict[str, Parts]:
        """For layers that are known alike."""
        if not len(ring.cells):
            return {}
        measures = [name for name in names if name in self.neighbours.limits]
        classes = {name: self._voted(ring, name) for name in names if name not in measures}
        return classes | (self._interpolated(ring, measures) if measures else {})

    def joined(self, name: str, ring: Ring, parts: Parts, trust: float, carry: float) -> np.ndarray:
        """The estimate, kept within the layer's range, or the neighbours' where that is wider."""
        plain, guided = parts
        if name not in self.neighbours.limits:
            return (guided if trust else plain)[0]
        rows = plain + trust * (guided - plain) if trust else plain
        found = rows[0] + carry * (rows[0] - rows[1]) if carry else rows[0].copy()
        low, high = self.neighbours.limits[name]
        if (beyond := np.flatnonzero((found < low) | (found > high))).size:
            around = self.images[name].take(ring.take(beyond).places)
            bounds = around.min(axis=0, initial=low), around.max(axis=0, initial=high)
            found[beyond] = found[beyond].clip(*bounds)
        return found

    def _guides(self, name: str) -> list[str]:
        return [guide for guide in self.neighbours.guides.get(name, ()) if guide in self.images]

    def _interpolated(self, ring: Ring, names: list[str]) -> dict[str, Parts]:
        images, guides = self.images, {name: self._guides(name) for name in names}
        shape = 1 + any(name in self.neighbours.carry for name in names), len(ring.cells)
        plain = {name: np.empty(shape, images[name].dtype) for name in names}
        excess = {
            each: np.empty(shape, images[each].dtype) for each in set().union(*guides.values())
        }
        for some, part in _in_parts(ring):
            weights = part.weights(self.neighbours.stiffness)
            for row in range(shape[0]):
                places = part.behind(images[names[0]]) if row else part.places
                for name in names:
                    around = images[name].take(places)
                    # Counted from one of them, so that a flat stays just flat.
                    plain[name][row, some] = around[0] + total(weights * (around - around[0]))
                for guide, above in excess.items():
                    above[row, some] = self._excess(images[guide], part, places, weights)

        def guided(name: str) -> np.ndarray:
            above = np.array([excess[guide] for guide in guides[name]])
            has, found = ~np.isnan(above[:, 0]), plain[name].copy()
            above = np.where(has[:, None], np.where(above == above, above, above[:, :1]), 0)
            used = {each: images[each] for each in (*guides[name], name)}
            for term in above * self.slopes.at(ring.cells, used, has)[:, None]:
                found += term
            return found

        return {n: Parts(plain[n], guided(n) if guides[n] else plain[n]) for n in names}

    def _excess(
        self, guide: np.ndarray, ring: Ring, places: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """How far a guide lies above what the neighbours suggest; NaN if it cannot be told."""
        own = guide.take(ring.cells)
        if np.isnan(own).all():
            return own
        above = own - guide.take(places)
        if not (lacking := np.isnan(above)).any():
            return total(weights * above)
        above[lacking] = 0
        is_told = total(ring.closeness * lacking) < self.neighbours.most_lacking
        return np.where(is_told, total(weights * above), np.nan)

    def _voted(self, ring: Ring, name: str) -> Parts:
        """A neighbour counts for more if it is near and, when guided, like the cell."""
        neighbours, guides = self.neighbours, self._guides(name)
        plain, guided = np.empty((2, 1, len(ring.cells)), self.images[name].dtype)
        for some, part in _in_parts(ring):
            unlike = np.full(part.places.shape, neighbours.least_contrast)
            for guide in guides:
                contrast = neighbours.contrasts[name][neighbours.guides[name].index(guide)]
                image = self.images[guide]
                step = np.abs(image.take(part.cells) - image.take(part.places)) * contrast
                unlike += np.where(step == step, step, np.fmax.reduce(step, axis=0, initial=0))
            classes = self.images[name].take(part.places)
            plain[0, some] = guided[0, some] = _vote(classes, part.nearness)
            if guides:
                guided[0, some] = _vote(classes, part.nearness / (unlike * unlike))
        return Parts(plain, guided)


def _in_parts(ring: Ring) -> Iterator[tuple[slice, Ring]]:
    for start in range(0, len(ring.cells), CELLS_AT_ONCE):
        some = slice(start, start + CELLS_AT_ONCE)
        yield some, ring.take(some)


def _vote(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    support = np.array([total(weights * (classes == each)) for each in classes])
    return np.take_along_axis(classes, support.argmax(axis=0)[None], axis=0)[0]
