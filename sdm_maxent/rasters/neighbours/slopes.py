"""How a layer rises and falls with its guides, in each block of cells.

The regression is on steps from cell to cell, not on levels, since it is used to correct what the
neighbours suggest. Blocks are fixed to the ground, so no window or crop moves them.
"""

from collections.abc import Mapping

import numpy as np

from sdm_maxent.models.neighbours import Neighbours


class Slopes:
    def __init__(
        self, shape: tuple[int, ...], corner: tuple[int, int], neighbours: Neighbours
    ) -> None:
        """For images of this shape, whose first cell has the row and column `corner` on Earth."""
        self.neighbours, self.width, side = neighbours, shape[1], neighbours.block
        self.top, self.left = (-start % side for start in corner)
        self.shape = (shape[0] - self.top) // side, (shape[1] - self.left) // side
        self._last_steps: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def at(
        self, cells: np.ndarray, images: Mapping[str, np.ndarray], has: np.ndarray
    ) -> np.ndarray:
        """(guide, cell): slopes of the last image on those before it that each cell `has`."""
        *guides, layer = images
        neighbours, count = self.neighbours, len(guides)
        rows, cols = np.divmod(cells, self.width)
        block = (rows - self.top) // neighbours.block * self.shape[1]
        block += (cols - self.left) // neighbours.block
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

    def _steps(self, layer: str, image: np.ndarray) -> np.ndarray:
        if layer not in self._last_steps or self._last_steps[layer][0] is not image:
            self._last_steps[layer] = image, self._steps_in(image, layer)
        return self._last_steps[layer][1]

    def _steps_in(self, image: np.ndarray, layer: str) -> np.ndarray:
        """(block, step): from every fourth cell to the next across and down, as shares of range."""
        (rows, cols), side = self.shape, self.neighbours.block
        image = image[self.top :, self.left :][: rows * side, : cols * side]
        blocks = image.reshape(rows, side, cols, side).swapaxes(1, 2)
        steps = np.empty((rows, cols, 2, side // 2, side // 2), image.dtype)
        np.subtract(blocks[..., ::2, 1::2], blocks[..., ::2, ::2], out=steps[:, :, 0])
        np.subtract(blocks[..., 1::2, ::2], blocks[..., ::2, ::2], out=steps[:, :, 1])
        steps /= self._span(layer)
        return steps.reshape(rows * cols, -1).astype(np.float32, copy=False)

    def _pooled(self, blocks: np.ndarray, images: Mapping[str, np.ndarray]) -> np.ndarray:
        """Sums of products of steps in and around each block. A guide's gap counts as no step."""
        *guides, layer = images
        neighbours, beside = self.neighbours, np.array([-1, 0, 1])
        around = (beside[:, None] * self.shape[1] + beside).reshape(-1, 1) + blocks
        needed, around = _distinct(around)
        steps = np.stack([self._steps(*each)[needed] for each in images.items()], axis=1)
        lacking = np.isnan(steps)
        np.copyto(steps, 0, where=lacking | lacking[:, -1:])
        products = (steps @ steps.swapaxes(1, 2)).astype(float)
        kept = [*map(neighbours.guides[layer].index, guides), -1]
        pooled = neighbours.prior_steps * np.array(neighbours.moments[layer])[np.ix_(kept, kept)]
        weights = neighbours.next_block ** np.abs(beside)
        for weight, each in zip(np.outer(weights, weights).flat, around, strict=True):
            pooled = pooled + weight * products[each]
        return pooled

    def _span(self, layer: str) -> float:
        low, high = self.neighbours.limits[layer]
        return high - low or 1.0


def _distinct(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with the inverse, for small whole numbers and without a sort."""
    rank = np.zeros(numbers.max() + 1, np.intp)
    rank[numbers] = 1
    distinct = np.flatnonzero(rank)
    rank[distinct] = np.arange(len(distinct))
    return distinct, rank.take(numbers)
