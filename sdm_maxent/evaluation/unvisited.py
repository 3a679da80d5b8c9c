"""Conditions that the study area holds and that the collectors behind a background never met."""

from collections.abc import Mapping, Sequence

import numpy as np

from sdm_maxent.limits import HUGE

SMALLEST_SHARE = 0.02  # of the study area
FEWEST_EXPECTED = 10  # visits that a span would have had by chance

Spans = Mapping[str, Sequence[Sequence[float]]]


def unvisited_spans(
    names: Sequence[str], visited: np.ndarray, everywhere: np.ndarray
) -> dict[str, list[list[float]]]:
    """For each layer, the least and greatest value of each long run of cells with no visit."""
    spans = {}
    for name, visits, cells in zip(names, visited, everywhere, strict=True):
        visits, cells = np.sort(visits[~np.isnan(visits)]), np.sort(cells[~np.isnan(cells)])
        if not len(visits):
            continue
        least = max(SMALLEST_SHARE, FEWEST_EXPECTED / len(visits)) * len(cells)
        starts = np.append(0, cells.searchsorted(visits, "right"))
        ends = np.append(cells.searchsorted(visits), len(cells))
        cells = np.concatenate([[-HUGE], cells[1:-1], [HUGE]])  # the outer runs have no end
        long = ends - starts > min(least, len(cells) / 4)
        if long.any():
            spans[name] = np.column_stack([cells[starts[long]], cells[ends[long] - 1]]).tolist()
    return spans


def is_unvisited(spans: Sequence[Sequence[float]], values: np.ndarray) -> np.ndarray:
    return np.logical_or.reduce([(values >= low) & (values <= high) for low, high in spans])


def any_unvisited(spans: Spans, names: Sequence[str], values: np.ndarray) -> np.ndarray:
    found = np.zeros(values.shape[1], bool)
    for name, row in zip(names, values, strict=True):
        if name in spans:
            found |= is_unvisited(spans[name], row)
    return found
