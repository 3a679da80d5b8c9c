"""The guided estimate: what the neighbours suggest, corrected by the layers that the cell has."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy

import numpy as np

from sdm_maxent.models.neighbours import Neighbours
from sdm_maxent.rasters.neighbours.search import Ring, total
from sdm_maxent.rasters.neighbours.slopes import Slopes

CELLS_AT_ONCE = 8192  # so that the arrays stay in the processor's cache


def any_in_reach(values: np.ndarray, names: Sequence[str], neighbours: Neighbours) -> bool:
    """Whether a cell lacks a layer that has a reach, and so is worth a look around."""
    rows = zip(names, values, strict=True)
    return any(np.isnan(row).any() for name, row in rows if neighbours.reach[name])


class Scene:
    """Layers in a window, whose cells of interest lie at least FARTHEST from its edges."""

    def __init__(
        self, images: Mapping[str, np.ndarray], corner: tuple[int, int], neighbours: Neighbours
    ) -> None:
        self.images, self.neighbours = images, neighbours
        self.slopes = Slopes(next(iter(images.values())).shape, corner, neighbours)

    def filled(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        """All the layers' `values` at these flat positions, with the gaps in reach estimated."""
        values, gaps, row_of = values.copy(), np.isnan(values), [*self.images].index
        gaps &= ~gaps.all(axis=0)
        wanted = [n for n in self.images if self.neighbours.reach[n] and gaps[row_of(n)].any()]
        for known, group in self.alike(wanted):
            own = np.flatnonzero(gaps[row_of(group[0])])
            for name, found in self._estimates(cells[own], known, group).items():
                values[row_of(name), own] = found
        return values

    def _estimates(
        self, cells: np.ndarray, known: np.ndarray, names: list[str]
    ) -> dict[str, np.ndarray]:
        """For layers that are `known` alike: their values in gaps, or NaN beyond their reach."""
        reach, ring = self.neighbours.reach, Ring.around(cells, known, self.neighbours.radius)
        near = ring.depth <= max(reach[name] for name in names)
        ring = ring if near.all() else ring.take(np.flatnonzero(near))
        estimates = {}
        for name, parts in self.parts(ring, names).items():
            found = self.joined(name, ring, *parts, self.neighbours.trust.get(name))
            found[ring.depth > reach[name]] = np.nan
            estimates[name] = np.full(len(cells), np.nan, found.dtype)
            estimates[name][near] = found
        return estimates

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

    def parts(self, ring: Ring, names: list[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each layer: what the neighbours suggest, alone and with the guides."""
        neighbours, count = self.neighbours, len(ring.cells)
        if not count:
            return {}
        guides = {
            name: [guide for guide in neighbours.guides.get(name, ()) if guide in self.images]
            for name in names
        }
        plain = {name: np.empty(count, self.images[name].dtype) for name in names}
        guided = {
            name: np.empty_like(each) if guides[name] else each for name, each in plain.items()
        }
        in_use = {guide for name in names if name in neighbours.limits for guide in guides[name]}
        excess = {guide: np.empty(count, self.images[guide].dtype) for guide in in_use}
        for start in range(0, count, CELLS_AT_ONCE):
            some = slice(start, start + CELLS_AT_ONCE)
            part = ring.take(some)
            weights = part.weights(neighbours.stiffness)
            for name in names:
                around = self.images[name].take(part.places)
                if name in neighbours.limits:  # from the first, so that a flat stays just flat
                    plain[name][some] = around[0] + total(weights * (around - around[0]))
                else:
                    plain[name][some] = _vote(around, part.nearness)
                    if guides[name]:
                        guided[name][some] = _vote(around, self._votes(name, guides[name], part))
            for guide, above in excess.items():
                above[some] = self._excess(self.images[guide], part, weights)

        for name in neighbours.limits.keys() & names:
            if guides[name]:
                guided[name][:] = plain[name]
                above = np.array([excess[guide] for guide in guides[name]])
                has = above == above
                above[~has] = 0
                images = {each: self.images[each] for each in (*guides[name], name)}
                for term in above * self.slopes.at(ring.cells, images, has):
                    guided[name] += term
        return {name: (plain[name], guided[name]) for name in names}

    def joined(
        self, name: str, ring: Ring, plain: np.ndarray, guided: np.ndarray, trust: float | None
    ) -> np.ndarray:
        """The estimate, kept within the layer's range, or the neighbours' where that is wider."""
        if name not in self.neighbours.limits:
            return guided if trust else plain
        found = plain + trust * (guided - plain) if trust else plain.copy()
        low, high = self.neighbours.limits[name]
        beyond = np.flatnonzero((found < low) | (found > high))
        around = self.images[name].take(ring.take(beyond).places)
        bounds = around.min(axis=0, initial=low), around.max(axis=0, initial=high)
        found[beyond] = found[beyond].clip(*bounds)
        return found

    def _votes(self, name: str, guides: list[str], ring: Ring) -> np.ndarray:
        """A neighbour counts for more if it is near, and like the cell in the guides."""
        neighbours = self.neighbours
        unlike = np.full(ring.places.shape, neighbours.least_contrast)
        for guide in guides:
            contrast = neighbours.contrasts[name][neighbours.guides[name].index(guide)]
            image = self.images[guide]
            step = np.abs(image.take(ring.cells) - image.take(ring.places)) * contrast
            unlike += np.where(step == step, step, np.fmax(np.fmax.reduce(step, axis=0), 0))
        return ring.nearness / (unlike * unlike)

    def _excess(self, guide: np.ndarray, ring: Ring, weights: np.ndarray) -> np.ndarray:
        """How far a guide lies above what the neighbours suggest; NaN if it cannot be told."""
        own = guide.take(ring.cells)
        if np.isnan(own).all():
            return own
        above = own - guide.take(ring.places)
        if not (lacking := np.isnan(above)).any():
            return total(weights * above)
        above[lacking] = 0
        is_told = total(ring.closeness * lacking) < self.neighbours.most_lacking
        return np.where(is_told, total(weights * above), np.nan)


def _vote(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    support = np.array([total(weights * (classes == each)) for each in classes])
    return np.take_along_axis(classes, support.argmax(axis=0)[None], axis=0)[0]
