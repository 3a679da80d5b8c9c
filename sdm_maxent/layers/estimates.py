"""Estimates in gaps, from the cells around them and from guides that the cell has.

A guide is another layer or, in a series, another step. All arithmetic is by element and in a fixed
order, so a cell's result does not depend on the others asked about.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from rasterio.fill import fillnodata

from sdm_maxent.models.metadata import InTime, Neighbours
from sdm_maxent.threads import swapping_filters

DEPTHS = np.array([1, 2, 4, 6, 8, 12, 16, 24, 32, 64])  # the reaches; the last is for series alone

_NONE = 128  # as a distance
_ROW_BITS = 6  # a quadrant's key is its distance along both axes, and then the rows of that
_DOWN = np.array([0, 0, 1, -1, 1, 1, -1, -1], np.int8)[:, None]
_ACROSS = np.array([1, -1, 0, 0, 1, -1, 1, -1], np.int8)[:, None]


@dataclass(frozen=True)
class Ring:
    """The nearest measured cell along each axis, and the nearest within each quadrant.

    Arrays have a row for each of the eight neighbours, and a column for each cell.
    """

    cells: np.ndarray  # flat positions
    down: np.ndarray  # from the cell to its neighbour, or 0 and 0 where there is none
    across: np.ndarray
    width: int

    @classmethod
    def around(cls, cells: np.ndarray, known: np.ndarray, radius: int) -> Self:
        """The cells are not `known`, and lie at least `radius` from its edges."""
        whole_width, wanted = known.shape[1], cells
        if len(cells):  # the search costs by the area, and gaps are often in a corner of it
            rows = cells // whole_width
            cols = cells - rows * whole_width
            top, left = rows.min() - radius, cols.min() - radius
            known = known[top : rows.max() + radius + 1, left : cols.max() + radius + 1]
            cells = (rows - top) * known.shape[1] + cols - left
        width = known.shape[1]
        start = np.logical_not(known).view(np.uint8).ravel() * np.uint8(_NONE)
        down, across = np.zeros((2, 8, len(cells)), np.uint8)
        along, keys = np.empty((2, len(start)), np.uint8), np.empty((2, len(start)), np.uint16)
        for row, side in enumerate((1, -1)):
            along[0] = start
            down[2 + row] = _scan(along, side * width, 1, radius).take(cells)
            along[0] = start
            across[row] = _scan(along, side, 1, radius).take(cells)
            for quadrant, stride in ((4 + row, width), (6 + row, -width)):
                np.multiply(along[0], np.uint16(2**_ROW_BITS), out=keys[0])
                key = _scan(keys, stride, 2**_ROW_BITS + 1, radius).take(cells + stride + side)
                rows = key & 2**_ROW_BITS - 1
                down[quadrant], across[quadrant] = rows + 1, (key >> _ROW_BITS) - rows + 1
        found = (down < _NONE) & (across < _NONE)
        steps = (down * found).view(np.int8) * _DOWN, (across * found).view(np.int8) * _ACROSS
        return cls(wanted, *steps, whole_width)

    def take(self, which: np.ndarray | slice) -> Self:
        down, across = (  # indexing by an array would lay the rows out by column, which is slow
            each[:, which] if isinstance(which, slice) else each.take(which, axis=1)
            for each in (self.down, self.across)
        )
        return type(self)(self.cells[which], down, across, self.width)

    @property
    def squares(self) -> np.ndarray:
        """Of the distances."""
        down, across = self.down.astype(np.int16), self.across.astype(np.int16)
        return (down * down + across * across).view(np.uint16)

    @cached_property
    def depth(self) -> np.ndarray:
        """How far each cell is from the nearest of its neighbours; 256 if it has none."""
        least = [(part.squares - np.uint16(1)).min(axis=0) for _, part in _in_parts(self)]
        return np.sqrt(np.concatenate([np.empty(0, np.uint16), *least]) + np.float32(1))

    @cached_property
    def places(self) -> np.ndarray:
        """Flat positions. A neighbour that is lacking has no weight, and the place of another."""
        offsets = self.down * np.int32(self.width) + self.across
        if not offsets.all():
            highest, lowest = offsets.max(axis=0), offsets.min(axis=0)
            offsets += (offsets == 0) * np.where(highest > 0, highest, lowest)
        return offsets + self.cells

    def behind(self, image: np.ndarray) -> np.ndarray:
        """The place one cell further out from each neighbour, if the image has a value there."""
        steps = np.sign(self.down) * np.int32(self.width) + np.sign(self.across)
        further = image.take(self.places + steps)
        return self.places + steps * (further == further)

    @cached_property
    def nearness(self) -> np.ndarray:
        """The inverse distances."""
        squares = self.squares.astype(np.float32)
        return np.sqrt(squares) / np.maximum(squares, 1)

    @cached_property
    def closeness(self) -> np.ndarray:
        """The inverse cubes of the distances, as shares."""
        squares = self.squares.astype(np.float32)
        weights = np.sqrt(squares) / (squares * squares + np.float32(1e-9))
        return weights / total(weights)

    def weights(self, stiffness: float) -> np.ndarray:
        """Those that give the height, at the cell, of a plane fitted to its neighbours.

        A plane follows a slope out to a coast, where a weighted mean would level off.
        """
        close = self.closeness
        y, x = self.down.astype(np.float32), self.across.astype(np.float32)
        mean_y, mean_x = total(close * y), total(close * x)
        y -= mean_y
        x -= mean_x
        close_y, close_x = close * y, close * x
        yy, xy, xx = total(close_y * y), total(close_y * x), total(close_x * x)
        ridge = stiffness * (yy + xx + mean_y * mean_y + mean_x * mean_x)
        yy, xx = yy + ridge, xx + ridge
        determinant = yy * xx - xy * xy
        close_y *= (xx * mean_y - xy * mean_x) / determinant
        close_x *= (yy * mean_x - xy * mean_y) / determinant
        return close - close_y - close_x


def total(rows: np.ndarray) -> np.ndarray:
    """The sum of eight rows. `sum` would add a lone column in another order."""
    halves = rows[:4] + rows[4:]
    quarters = halves[:2] + halves[2:]
    return quarters[0] + quarters[1]


def _scan(rows: np.ndarray, stride: int, step_cost: int, radius: int) -> np.ndarray:
    """In place, the least cost less than `radius` strides on, with that of the steps to it.

    `rows` are the costs, and room to work in. Each round doubles the strides covered.
    """
    (costs, ahead), covered = rows, 1
    while covered < radius:
        steps = min(covered, radius - covered)
        near, far = slice(None, -steps * abs(stride)), slice(steps * abs(stride), None)
        here, there = (near, far) if stride > 0 else (far, near)
        np.add(costs[there], steps * step_cost, out=ahead[here])
        np.minimum(costs[here], ahead[here], out=costs[here])
        covered += steps
    return costs


class Blocks:
    """The squares that each have a regression. They are fixed to the Earth, so no crop moves them.

    Regressions are on differences between cells, since they correct what the neighbours suggest.
    """

    def __init__(
        self, shape: tuple[int, ...], corner: tuple[int, int], neighbours: Neighbours
    ) -> None:
        """For images of this shape, whose first cell has the row and column `corner` on Earth."""
        self.width, self.side = shape[1], neighbours.block
        self.top, self.left = (-start % self.side for start in corner)
        self.shape = (shape[0] - self.top) // self.side, (shape[1] - self.left) // self.side
        weights = neighbours.next_block ** np.abs([-1, 0, 1])
        self.weights = np.outer(weights, weights).ravel().tolist()

    def of(self, cells: np.ndarray) -> np.ndarray:
        rows = cells // self.width  # far quicker than divmod
        cols = cells - rows * self.width
        return (rows - self.top) // self.side * self.shape[1] + (cols - self.left) // self.side

    def starts(self, blocks: np.ndarray) -> np.ndarray:
        rows, cols = np.divmod(blocks, self.shape[1])
        return (rows * self.side + self.top) * self.width + cols * self.side + self.left

    def around(self, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The blocks in and beside these, and which nine of them belong to each."""
        beside = np.array([-1, 0, 1])
        return _distinct((beside[:, None] * self.shape[1] + beside).reshape(-1, 1) + blocks)

    def pooled(self, sums: np.ndarray, around: np.ndarray, start: Any = 0) -> np.ndarray:
        return sum((w * sums[each] for w, each in zip(self.weights, around, strict=True)), start)


class Slopes:
    """Of a layer on the other layers that guide it."""

    def __init__(self, blocks: Blocks, neighbours: Neighbours) -> None:
        self.blocks, self.neighbours = blocks, neighbours
        self._last: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def at(
        self, cells: np.ndarray, images: Mapping[str, np.ndarray], has: np.ndarray
    ) -> np.ndarray:
        """(guide, cell): slopes of the last image on those before it that each cell `has`."""
        *guides, layer = images
        neighbours, count = self.neighbours, len(guides)
        block = self.blocks.of(cells)
        pattern = np.packbits(has, axis=0, bitorder="little")[0]  # at most eight guides
        cases, case = _distinct(block << count | pattern)
        blocks, block = _distinct(cases >> count)
        moments = self._pooled(blocks, images)[block]
        used = cases[:, None] >> np.arange(count) & 1
        gram = moments[:, :-1, :-1] * (used[:, :, None] & used[:, None])
        diagonal = np.einsum("nii->ni", gram)
        diagonal += neighbours.ridge * diagonal + 1e-18
        slopes = np.linalg.solve(gram, moments[:, :-1, -1:] * used[..., None])[..., 0]
        slopes *= [self._span(layer) / self._span(guide) for guide in guides]
        return slopes.T.astype(images[layer].dtype).take(case, axis=1)

    def _differences(self, layer: str, image: np.ndarray) -> np.ndarray:
        """A row for each block: from every fourth cell to the next across and down, in ranges."""
        if layer not in self._last or self._last[layer][0] is not image:
            (rows, cols), side = self.blocks.shape, self.blocks.side
            whole = image[self.blocks.top :, self.blocks.left :][: rows * side, : cols * side]
            blocks = whole.reshape(rows, side, cols, side).swapaxes(1, 2)
            found = np.empty((rows, cols, 2, side // 2, side // 2), image.dtype)
            np.subtract(blocks[..., ::2, 1::2], blocks[..., ::2, ::2], out=found[:, :, 0])
            np.subtract(blocks[..., 1::2, ::2], blocks[..., ::2, ::2], out=found[:, :, 1])
            found /= self._span(layer)
            self._last[layer] = image, found.reshape(rows * cols, -1).astype(np.float32, copy=False)
        return self._last[layer][1]

    def _pooled(self, blocks: np.ndarray, images: Mapping[str, np.ndarray]) -> np.ndarray:
        """Sums of products of differences in and around each block. A guide's gap counts as 0."""
        *guides, layer = images
        neighbours, (needed, around) = self.neighbours, self.blocks.around(blocks)
        rows = np.stack([self._differences(*each)[needed] for each in images.items()], axis=1)
        lacking = np.isnan(rows)
        np.copyto(rows, 0, where=lacking | lacking[:, -1:])
        kept = [*map(neighbours.guides[layer].index, guides), -1]
        prior = neighbours.prior_steps * np.array(neighbours.moments[layer])[np.ix_(kept, kept)]
        return self.blocks.pooled((rows @ rows.swapaxes(1, 2)).astype(float), around, prior)

    def _span(self, layer: str) -> float:
        low, high = self.neighbours.limits[layer]
        return high - low or 1.0


@dataclass(frozen=True, eq=False)
class Steps:
    """A run of a series' steps, on the cells of a scene. The step itself is never looked at."""

    values: np.ndarray  # float32 (cell, SPAN)
    lags: np.ndarray  # from the step, in the usual time between two; infinite for itself and none

    def nearness(self, power: float) -> np.ndarray:
        return (np.isfinite(self.lags) * self.lags**-power).astype(np.float32)

    def mean(self, cells: np.ndarray, power: float, within: float = np.inf) -> np.ndarray:
        """Of each cell's own values, weighted by nearness in time; NaN if none is `within`."""
        from sdm_maxent.layers.kernels import means

        found = means(self.values, cells, self.nearness(power))
        if within < np.inf:
            near = means(self.values, cells, (self.lags < within + 0.5).astype(np.float32))
            found[np.isnan(near)] = np.nan
        return found

    def nearest(self, cells: np.ndarray, within: float = np.inf) -> np.ndarray:
        """Each cell's value at the nearest step that has it."""
        found = np.full(len(cells), np.nan, np.float32)
        for step in np.argsort(self.lags, kind="stable")[::-1]:
            if self.lags[step] < within + 0.5:
                values = self.values[:, step].take(cells)
                np.copyto(found, values, where=values == values)
        return found


FEW_PAIRS, FEW_CELLS = 5, 10


class Guidance:
    """The other steps as guides. Each counts by how well it matches the step around a block."""

    def __init__(
        self, steps: Steps, image: np.ndarray, cells: np.ndarray, blocks: Blocks, power: float
    ) -> None:
        from sdm_maxent.layers import kernels

        self.steps, self.nearness, self._kernel = steps, steps.nearness(power), kernels.from_steps
        own, self.block = _distinct(blocks.of(cells))
        near, around_own = blocks.around(own)
        far, around_near = blocks.around(near)
        arrays = image.ravel(), steps.values, blocks.width
        sums = kernels.misfits(*arrays, blocks.starts(far), blocks.side)
        count, misfit, squares = blocks.pooled(sums, around_near).swapaxes(0, 1)
        # A step with few cells in common is taken to be unrelated, and so to misfit by 2.
        share = count / (count + FEW_PAIRS)
        misfit = share * np.minimum(misfit / (squares + 1e-30), 1e3) + (1 - share) * 2 + 0.02
        likeness = np.isfinite(steps.lags) / (misfit * misfit)
        self.likeness = likeness[around_own[4]]  # the middle one of the nine

        # A step may show more or less of the pattern than the others. With few cells, as much.
        sums = kernels.moments(*arrays, blocks.starts(near), blocks.side, likeness)
        count, xx, xy, yy = blocks.pooled(sums, around_own).T
        prior = FEW_CELLS * np.maximum(xx - 2 * xy + yy, 0) / np.maximum(count, 1) + 1e-30
        self.slopes = ((xy + prior) / (xx + prior)).astype(np.float32)

    def at(self, some: slice, ring: Ring, weights: np.ndarray) -> np.ndarray:
        """For some of the cells: the correction of the plane, and the mean of their own steps."""
        where = ring.cells, ring.places, weights, self.block[some]
        found = self._kernel(self.steps.values, *where, self.likeness, self.nearness)
        found[0] *= self.slopes.take(self.block[some])
        return found


def _distinct(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with the inverse, for small whole numbers and without a sort."""
    rank = np.zeros(numbers.max() + 1, np.intp)
    rank[numbers] = 1
    distinct = np.flatnonzero(rank)
    rank[distinct] = np.arange(len(distinct))
    return distinct, rank.take(numbers)


CELLS_AT_ONCE = 8192  # so that the arrays stay in the processor's cache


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
        values, gaps, row_of = values.copy(), np.isnan(values), names.index
        if not self.is_series:  # a cell with no layer is outside the study area, and not clouded
            gaps &= ~gaps.all(axis=0)
        reach = {name: self._reach(name) for name in self.images if gaps[row_of(name)].any()}
        for known, group in self.alike([name for name in reach if reach[name]]):
            own = np.flatnonzero(gaps[row_of(group[0])])
            ring = Ring.around(cells[own], known, self.neighbours.radius)
            near = np.flatnonzero(ring.depth <= max(reach[name] for name in group))
            if len(near) < len(own):
                ring, own = ring.take(near), own[near]
            for name, parts in self.parts(ring, group).items():
                found = self.estimate(name, ring, parts)
                values[row_of(name)][own] = np.where(ring.depth <= reach[name], found, np.nan)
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
        by_depth = np.array([*in_time.blend, 0], np.float32)[DEPTHS.searchsorted(range(257))]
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
        for some, part in _in_parts(ring):
            weights = part.weights(self.neighbours.stiffness)
            for name, guidance in by_steps.items():
                in_time[name][:, some] = guidance.at(some, part, weights)
            for row in range(shape[0]):
                places = part.behind(images[names[0]]) if row else part.places
                for name in names:
                    around = images[name].take(places)
                    # Counted from one of them, so that a flat stays just flat.
                    plain[name][row, some] = around[0] + total(weights * (around - around[0]))
                for guide, above in excess.items():
                    above[row, some] = self._excess(images[guide], part, places, weights)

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


def blended(found: np.ndarray, own: np.ndarray, share: Any) -> np.ndarray:
    """With this share of the cells' `own` values in time, where they have any."""
    return np.where(own == own, (1 - share) * found + share * own, found)


def _in_parts(ring: Ring) -> Iterator[tuple[slice, Ring]]:
    for start in range(0, len(ring.cells), CELLS_AT_ONCE):
        some = slice(start, start + CELLS_AT_ONCE)
        yield some, ring.take(some)


def _vote(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    support = np.array([total(weights * (classes == each)) for each in classes])
    return np.take_along_axis(classes, support.argmax(axis=0)[None], axis=0)[0]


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
