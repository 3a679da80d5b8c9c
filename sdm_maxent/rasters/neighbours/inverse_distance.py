"""The `spatial` baseline: gaps filled from the cells around them, as a GIS does it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from rasterio.fill import fillnodata

from sdm_maxent.threads import swapping_filters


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
