"""The shape of the windows in which a stack of layers is read."""

from collections.abc import Sequence
from math import isqrt

from sdm_maxent.rasters.reading.bands import Band

TILE_SIDE = 512
# The most values in a window, over all layers.
_MAX_WINDOW_VALUES = 2**24


def window_shape(bands: Sequence[Band], width: int, cells: int) -> tuple[int, int]:
    """Rows and columns, of at most `cells` cells, that suit the files' blocks on a grid."""
    cells = max(1, min(cells, _MAX_WINDOW_VALUES // len(bands)))
    # Suit the layout that holds most of the data: small, coarse layers cost little anyway.
    striped = [band for band in bands if band.is_striped]
    if 2 * sum(map(_cell_count, striped)) >= sum(map(_cell_count, bands)):
        rows = max(1, cells // width)
        strip = max(striped, key=_cell_count).block_shape[0]
        return rows // strip * strip or rows, min(width, cells)
    side = min(TILE_SIDE, 1 << isqrt(cells).bit_length() - 1)
    across = min(cells // side**2, -(-width // side))
    return cells // side**2 // across * side, across * side


def _cell_count(band: Band) -> int:
    return band.shape[0] * band.shape[1]
