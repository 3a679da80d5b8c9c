"""Numbers that may be gaps or data, which only the user can tell."""

from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from sdm_maxent.rasters.layers.stack import Layers
from sdm_maxent.rasters.reading.fills import CLIFF, doubt
from sdm_maxent.rasters.reading.samples import spread_windows
from sdm_maxent.rasters.reading.settling import Finding

# Two sets of cells are the same if they share this much of their union: coasts differ a little.
_SAME = 0.9
_FEWEST_ZEROS = 20


def check_doubts(layers: Layers, findings: Sequence[Finding]) -> None:
    """Stop if a doubtful number lies in the study area."""
    with layers:
        for found in findings:
            band = found.band
            if found.has_many_zeros and (others := _ending_at_zeros(layers, band.name)):
                evidence = (
                    f"and its zeros lie just where other layers end ({', '.join(others[:3])})"
                )
                raise doubt(band.name, band.origin, 0, evidence)
            if found.doubtful is not None and _in_area(layers, band.name, found.doubtful):
                raise doubt(band.name, band.origin, found.doubtful, CLIFF)


def _windows(layers: Layers) -> list[Window]:
    block_width = min(band.block_shape[1] for band in layers.bands)
    return spread_windows(Window(0, 0, layers.grid.width, layers.grid.height), block_width)


def _in_area(layers: Layers, name: str, stored: float) -> bool:
    own = layers.select([name])
    value = own.bands[0].measured(stored)
    return not own.area_given or any((own.read(w) == value).any() for w in _windows(own))


def _ending_at_zeros(layers: Layers, name: str) -> list[str]:
    """The layers whose gaps are this one's zeros, if most others have gaps or zeros there."""
    own = layers.select([name])
    others = [layers.select([b.name]) for b in layers.bands if b.name != name and not b.lazy]
    windows = _windows(own)
    patches = [own.read(window) for window in windows]
    zeros = [patch == own.bands[0].measured(0) for patch in patches]
    counts = np.array([np.count_nonzero(each) for each in zeros])
    if counts.sum() < _FEWEST_ZEROS:
        return []

    ending: list[str] = []
    unlike = 0
    for other in others:
        missed, stray = np.zeros((2, 2))  # by its gaps, and by its gaps and zeros
        for i in np.argsort(-counts):  # so that honest zeros are cleared after a read or two
            theirs, known = other.read(windows[i]), ~np.isnan(patches[i])
            for way, blank in enumerate((np.isnan(theirs), np.isnan(theirs) | (theirs == 0))):
                missed[way] += np.count_nonzero(zeros[i] & ~blank)
                stray[way] += np.count_nonzero(known & blank & ~zeros[i])
            agrees = counts.sum() - missed >= _SAME * (counts.sum() + stray)
            if not agrees.any():
                break
        unlike += not agrees.any()
        if 2 * unlike > len(others):
            return []
        ending += other.names if agrees[0] else []
    return ending
