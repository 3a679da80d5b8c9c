"""Each layer's guides: those of the layers in its gaps that change where it does."""

from collections.abc import Sequence

import numpy as np

from sdm_maxent.models.neighbours import Neighbours

MOST_GUIDES = 8  # so that those which a cell has fit in a byte
EVERY = 6  # of the rows and columns, one in so many is looked at


def layers_in_gaps(sample: np.ndarray) -> np.ndarray:
    """[i, j]: whether layer j is known in at least half of layer i's gaps, or i has none."""
    gaps = np.isnan(sample).astype(np.float32)
    both = gaps @ gaps.T
    return (2 * both <= both.diagonal()[:, None]) & ~np.eye(len(gaps), dtype=bool)


def choose_guides(
    names: Sequence[str],
    images: np.ndarray,
    sample: np.ndarray,
    is_class: np.ndarray,
    in_gaps: np.ndarray,
) -> Neighbours:
    """All that estimating needs, before any test of it."""
    low, high = (
        np.nan_to_num(end(end.reduce(images, axis=(1, 2)), end.reduce(sample, axis=1), dtype=float))
        for end in (np.fmin, np.fmax)
    )
    span = np.where(high > low, high - low, 1)
    both_ways = np.diff(images[:, ::EVERY], axis=2), np.diff(images[:, :, ::EVERY], axis=1)
    steps = np.hstack([each.reshape(len(names), -1) for each in both_ways]) / span[:, None]
    known = ~np.isnan(steps)
    steps[~known] = 0
    products = steps @ steps.T
    likeness = np.abs(products) / np.sqrt(products.diagonal() + 1e-30)
    chosen = Neighbours({}, {}, {}, {}, {}, {}, {}, {})
    for layer, name in enumerate(names):
        own = known[layer]
        if is_class[layer]:
            sizes = np.abs(steps)
            usual, at_borders = _mean(sizes, known & own), _mean(sizes, known & (steps[layer] != 0))
            likeness[layer] = np.maximum(at_borders / (usual + 1e-30) - 1, 0) ** 2
        merit = likeness[layer] * (in_gaps[layer] & ~is_class)
        best = (-merit).argsort(kind="stable")[: min(MOST_GUIDES, np.count_nonzero(merit))]
        chosen.guides[name] = [names[guide] for guide in best]
        if is_class[layer]:
            shares = merit[best] / merit[best].sum()
            chosen.contrasts[name] = (shares / (usual * span)[best]).tolist()
        else:
            chosen.carry[name] = 0.0  # so that the cells behind the neighbours are looked at
            rows = steps[[*best, layer]].compress(own, axis=1)
            chosen.moments[name] = (rows @ rows.T / max(own.sum(), 1)).tolist()
            chosen.limits[name] = [float(low[layer]), float(high[layer])]
    return chosen


def _mean(rows: np.ndarray, where: np.ndarray) -> np.ndarray:
    return (rows * where).sum(axis=1) / np.maximum(where.sum(axis=1), 1)
