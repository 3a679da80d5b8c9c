"""One record a cell, and none too near another."""

import numpy as np
import pandas as pd

from sdm_maxent.records.fates import Fate, fates_of
from sdm_maxent.records.places import coordinates_of, crs_of
from sdm_maxent.sampling.distances import chord, positions


def thin(records: pd.DataFrame, metres: float = 0, seed: int = 0) -> pd.DataFrame:
    """Mark the duplicates among one species' located records, then thin the rest.

    The records that stay USED are in different cells and at least `metres` apart, and every
    THINNED record is nearer than that to one of them. The order of the rows has no say.
    """
    fates = fates_of(records)
    cells = records["cell"].to_numpy()
    x, y = coordinates_of(records)
    used = np.flatnonzero(fates == Fate.USED)
    # A record that was seen in the cell stands for it before one that was snapped there.
    snapped = np.nan_to_num(np.asarray(records.get("snapped_metres", np.zeros(len(records)))))
    used = used[np.lexsort((y[used], x[used], snapped[used], cells[used]))]
    kept = used[np.unique(cells[used], return_index=True)[1]]
    fates[used] = Fate.DUPLICATE.value
    if metres > 0 and len(kept) > 1:
        fates[kept] = Fate.THINNED.value
        kept = np.random.default_rng(seed).permutation(kept)
        places = positions(x[kept], y[kept], crs_of(records))
        kept = kept[_spaced(places, chord(metres, crs_of(records)))]
    fates[kept] = Fate.USED.value
    return records.assign(fate=fates)


def _spaced(places: np.ndarray, distance: float) -> np.ndarray:
    """Take the places in order, passing over those too near one already taken.

    Only taken places are searched around, and each place is near few of those, so the work is
    near-linear however dense the places are.
    """
    from scipy.spatial import KDTree

    tree = KDTree(places)
    radius = np.nextafter(distance, 0)
    is_kept = np.ones(len(places), dtype=bool)
    crowded = np.isfinite(tree.query(places, k=[2], distance_upper_bound=distance)[0][:, 0])
    for index in np.flatnonzero(crowded):
        if is_kept[index]:
            is_kept[tree.query_ball_point(places[index], radius)] = False
            is_kept[index] = True
    return is_kept
