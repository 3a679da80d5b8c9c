"""Estimates in gaps, from the cells around them and from guides that the cell has.

A guide is another layer or, in a series, another step. All arithmetic is by element and in a fixed
order, so a cell's result does not depend on the others asked about.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from rasterio.fill import fillnodata

from sdm_maxent.compiled import kernel, unsigned
from sdm_maxent.layers.neighbours import NO_DEPTH, Blocks, Ring, distinct
from sdm_maxent.layers.time_guides import Guidance, Steps
from sdm_maxent.models.metadata import InTime, Neighbours
from sdm_maxent.threads import swapping_filters

DEPTHS = np.array([1, 2, 4, 6, 8, 12, 16, 24, 32, 64])  # the reaches; the last is for series alone


class Slopes:
    """Of a layer on the other layers that guide it."""

    def __init__(self, blocks: Blocks, neighbours: Neighbours) -> None:
        self.blocks, self.neighbours = blocks, neighbours

    def at(
        self, cells: np.ndarray, images: Mapping[str, np.ndarray], has: np.ndarray
    ) -> np.ndarray:
        """(guide, cell): slopes of the last image on those before it that each cell `has`."""
        *guides, layer = images
        neighbours, count = self.neighbours, len(guides)
        block = self.blocks.of(cells)
        pattern = np.packbits(has, axis=0, bitorder="little")[0]  # at most eight guides
        cases, case = distinct(block << count | pattern)
        blocks, block = distinct(cases >> count)
        moments = self._pooled(blocks, images)[block]
        used = cases[:, None] >> np.arange(count) & 1
        gram = moments[:, :-1, :-1] * (used[:, :, None] & used[:, None])
        diagonal = np.einsum("nii->ni", gram)
        diagonal += neighbours.ridge * diagonal + 1e-18
        slopes = np.linalg.solve(gram, moments[:, :-1, -1:] * used[..., None])[..., 0]
        slopes *= [self._span(layer) / self._span(guide) for guide in guides]
        return slopes.T.astype(images[layer].dtype).take(case, axis=1)

    def _pooled(self, blocks: np.ndarray, images: Mapping[str, np.ndarray]) -> np.ndarray:
        """Sums of products of differences in and around each block. A guide's gap counts as 0."""
        *guides, layer = images
        neighbours, (needed, around) = self.neighbours, self.blocks.around(blocks)
        rows = np.empty((len(needed), len(images), self.blocks.side**2 // 2), np.float32)
        where = self.blocks.starts(needed), self.blocks.width, self.blocks.side
        for row, (name, image) in enumerate(images.items()):
            _differences(image.ravel(), *where, self._span(name), row, rows)
        _blank_gaps(rows)
        kept = [*map(neighbours.guides[layer].index, guides), -1]
        prior = neighbours.prior_steps * np.array(neighbours.moments[layer])[np.ix_(kept, kept)]
        return self.blocks.pooled((rows @ rows.swapaxes(1, 2)).astype(float), around, prior)

    def _span(self, layer: str) -> float:
        low, high = self.neighbours.limits[layer]
        return float(high - low or 1)


@kernel
def _differences(
    image: np.ndarray,
    starts: np.ndarray,
    width: int,
    side: int,
    span: float,
    row: int,
    rows: np.ndarray,
) -> None:
    """In each block: from every fourth cell to the next across and down, as shares of `span`."""
    for block in range(len(starts)):
        found, at = rows[block, row], 0
        for first in range(starts[block], starts[block] + side * width, 2 * width):
            for cell in range(first, first + side, 2):
                own = image[unsigned(cell)]
                found[unsigned(at)] = (image[unsigned(cell + 1)] - own) / span
                found[unsigned(at + 1)] = (image[unsigned(cell + width)] - own) / span
                at += 2


@kernel
def _blank_gaps(rows: np.ndarray) -> None:
    """Zeros where a row lacks a difference, or the last row does."""
    for block in range(len(rows)):
        last = rows[block, -1]
        for row in range(rows.shape[1]):
            own = rows[block, row]
            for at in range(len(own)):
                own[at] = 0 if np.isnan(own[at] + last[at]) else own[at]


class Parts(NamedTuple):
    """What the neighbours suggest in each cell. A second row is from the cells just behind them."""

    plain: np.ndarray
    guided: np.ndarray
    own: np.ndarray | None = None  # what the cell's other steps suggest, if that came with it


class Scene:
    """Layers in a window, whose cells of interest lie at least FARTHEST from its edges."""

    def __init__(
        self,
        images: Mapping[str, np.ndarray],
        corner: tuple[int, int],
        neighbours: Neighbours,
        steps: Mapping[str, Steps] | None = None,
    ) -> None:
        """`steps` is given for a series, with those of the layers that `neighbours` has in time."""
        self.images, self.neighbours, self.steps = images, neighbours, steps or {}
        self.is_series = steps is not None
        self.blocks = Blocks(next(iter(images.values())).shape, corner, neighbours)
        self.slopes = Slopes(self.blocks, neighbours)

    def filled(self, cells: np.ndarray, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        """These layers' `values` at flat positions, with the gaps in reach estimated."""
        values, row_of = values.copy(), names.index
        gaps = {name: np.flatnonzero(np.isnan(values[row_of(name)])) for name in self.images}
        if not self.is_series:  # a cell with no layer is outside the study area, and not clouded
            empty = min(gaps.values(), key=len)
            for row in values:
                empty = empty[np.isnan(row.take(empty))]
            gaps = {
                name: np.setdiff1d(own, empty, True) if len(empty) else own
                for name, own in gaps.items()
            }
        reach = {name: self._reach(name) for name in self.images if len(gaps[name])}
        for known, group in self.alike([name for name in reach if reach[name]]):
            own = gaps[group[0]]
            ring = Ring.around(cells[own], known, self.neighbours.radius)
            near = np.flatnonzero(ring.depth <= max(reach[name] for name in group))
            if len(near) < len(own):
                ring, own = ring.take(near), own[near]
            for name, parts in self.parts(ring, group).items():
                found = self.estimate(name, ring, parts)
                is_near = ring.depth <= reach[name]
                if self._in_time(name):  # that reach is for the cells which another step shows
                    seen = self.from_steps(name, ring.cells, 0) if parts.own is None else parts.own
                    is_near &= (seen == seen) | (ring.depth <= self.neighbours.reach[name])
                values[row_of(name)][own] = np.where(is_near, found, np.nan)
        for name in reach:
            if (in_time := self._in_time(name)) and in_time.steps:
                left = np.flatnonzero(np.isnan(row := values[row_of(name)]))
                row[left] = self.from_steps(name, cells[left], in_time.power, in_time.steps)
        return values

    def estimate(self, name: str, ring: Ring, parts: Parts) -> np.ndarray:
        """In the way that the test chose."""
        way = self.neighbours.trust.get(name, 0), self.neighbours.carry.get(name, 0)
        if not (in_time := self._in_time(name)):
            return self.joined(name, ring, parts, *way)
        found = self.joined(name, ring, parts, *((in_time.trust, 0) if in_time.trust else way))
        if not any(in_time.blend):
            return found
        own = self.from_steps(name, ring.cells, in_time.power) if parts.own is None else parts.own
        by_depth = np.array([*in_time.blend, 0], np.float32)[
            DEPTHS.searchsorted(range(NO_DEPTH + 1))
        ]
        return blended(found, own, by_depth.take(np.ceil(ring.depth).astype(np.intp)))

    def from_steps(
        self, name: str, cells: np.ndarray, power: float, within: float = np.inf
    ) -> np.ndarray:
        """What the cells' own values at other steps suggest."""
        if name in self.neighbours.limits:
            return self.steps[name].mean(cells, power, within)
        return self.steps[name].nearest(cells, within)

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
        plain, guided, _ = parts
        if name not in self.neighbours.limits:
            return (guided if trust else plain)[0]
        rows = plain + trust * (guided - plain) if trust else plain
        found = rows[0] + carry * (rows[0] - rows[1]) if carry else rows[0].copy()
        low, high = self.neighbours.limits[name]
        if (beyond := np.flatnonzero((found < low) | (found > high))).size:
            around = self.images[name].take(ring.take(beyond).places)
            if self._follows_steps(name):
                steps = self.steps[name]
                others = steps.values[ring.cells[beyond]][:, np.isfinite(steps.lags)]
                around = np.vstack([around, others.T])
            bounds = np.fmin.reduce(around, initial=low), np.fmax.reduce(around, initial=high)
            found[beyond] = found[beyond].clip(*bounds)
        return found

    def _in_time(self, name: str) -> InTime | None:
        return self.neighbours.in_time[name] if name in self.steps else None

    def _reach(self, name: str) -> int:
        return in_time.reach if (in_time := self._in_time(name)) else self.neighbours.reach[name]

    def _follows_steps(self, name: str) -> bool:
        return bool((in_time := self._in_time(name)) and in_time.trust)

    def _guides(self, name: str) -> list[str]:
        guides = () if self._follows_steps(name) else self.neighbours.guides.get(name, ())
        return [guide for guide in guides if guide in self.images]

    def _interpolated(self, ring: Ring, names: list[str]) -> dict[str, Parts]:
        images, guides = self.images, {name: self._guides(name) for name in names}
        by_steps = {
            name: Guidance(
                self.steps[name],
                images[name],
                ring.cells,
                self.blocks,
                self.neighbours.in_time[name].power,
            )
            for name in filter(self._follows_steps, names)
        }
        shape = (
            1 + any(name in self.neighbours.carry for name in {*names} - {*by_steps}),
            len(ring.cells),
        )
        plain = {name: np.empty(shape, images[name].dtype) for name in names}
        excess = {
            each: np.empty(shape, images[each].dtype) for each in set().union(*guides.values())
        }
        in_time = {name: np.empty((2, len(ring.cells)), np.float32) for name in by_steps}
        most_lacking = self.neighbours.most_lacking
        for some, part in ring.in_parts():
            weights = part.weights(self.neighbours.stiffness)
            for name, guidance in by_steps.items():
                in_time[name][:, some] = guidance.at(some, part, weights)
            for row in range(shape[0]):
                places = part.behind(images[names[0]]) if row else part.places
                for name in names:
                    plain[name][row, some] = part.plane(images[name], places, weights)
                for guide, above in excess.items():
                    above[row, some] = part.excess(images[guide], places, weights, most_lacking)

        def guided(name: str) -> np.ndarray:
            if not guides[name]:
                return plain[name] + in_time[name][0] if name in by_steps else plain[name]
            above = np.array([excess[guide] for guide in guides[name]])
            has, found = ~np.isnan(above[:, 0]), plain[name].copy()
            above = np.where(has[:, None], np.where(above == above, above, above[:, :1]), 0)
            used = {each: images[each] for each in (*guides[name], name)}
            for term in above * self.slopes.at(ring.cells, used, has)[:, None]:
                found += term
            return found

        return {
            n: Parts(plain[n], guided(n), in_time[n][1] if n in in_time else None) for n in names
        }

    def _voted(self, ring: Ring, name: str) -> Parts:
        """A neighbour counts for more if it is near and, when guided, like the cell."""
        neighbours, guides = self.neighbours, self._guides(name)
        plain, guided = np.empty((2, 1, len(ring.cells)), self.images[name].dtype)
        for some, part in ring.in_parts():
            unlike = np.full(part.places.shape, neighbours.least_contrast)
            plain[0, some] = guided[0, some] = part.vote(self.images[name])
            for guide in guides:
                contrast = neighbours.contrasts[name][neighbours.guides[name].index(guide)]
                image = self.images[guide]
                step = np.abs(image.take(part.cells) - image.take(part.places)) * contrast
                unlike += np.where(step == step, step, np.fmax.reduce(step, axis=0, initial=0))
            if guides:
                guided[0, some] = part.vote(self.images[name], unlike)
        return Parts(plain, guided)


def blended(found: np.ndarray, own: np.ndarray, share: Any) -> np.ndarray:
    """With this share of the cells' `own` values in time, where they have any."""
    return np.where(own == own, (1 - share) * found + share * own, found)


def fill_cells(image: np.ndarray, cells: np.ndarray, radius: int, is_class: bool) -> np.ndarray:
    """The fills at these flat positions, which are over `radius` from the image's edges.

    GDAL's time goes by the gaps that it is shown, so it sees no more than it must.
    """
    rows, cols = np.divmod(cells, image.shape[1])
    halo, side = radius + 1, 2 * radius + 3
    top, left = rows.min() - halo, cols.min() - halo
    box = image[top : rows.max() + halo + 1, left : cols.max() + halo + 1]
    if len(cells) * side**2 < box.size:
        patches = sliding_window_view(image, (side, side))[rows - halo, cols - halo]
        fill_image(patches.reshape(-1, side), radius, is_class)
        return patches[:, halo, halo]
    fill_image(box := box.copy(), radius, is_class)
    return box[rows - top, cols - left]


def fill_image(image: np.ndarray, radius: int, is_class: bool) -> None:
    """In place. Measurements are weighted by inverse distance; a class is the nearest cell's."""
    gaps = np.isnan(image)
    if not gaps.all():
        method = "NEAREST" if is_class else "INV_DIST"
        with swapping_filters:
            filled = fillnodata(image.copy(), ~gaps, radius, interpolation=method)
        image[gaps] = filled[gaps]
