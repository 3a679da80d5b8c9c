"""What a fit notes of its ground, for its maps and projections."""

import numpy as np

from sdm_maxent.evaluation.unvisited import unvisited_spans
from sdm_maxent.models.ground import Ground
from sdm_maxent.models.sample import Sample
from sdm_maxent.study.data.region import Region

NO_EFFORT = 1e-6  # of the highest


def ground_of(region: Region, records: np.ndarray, sample: Sample) -> Ground:
    """`records` are the cells of the sample's presences."""
    background, census = region.background, region.census
    unvisited = {}
    searched = background.effort >= NO_EFFORT * background.effort.max()
    if not (background.by_area and searched.all()):
        visited = np.hstack([background.values[:, searched], sample.presences])
        unvisited = unvisited_spans(sample.names, visited, census.background_values)
    return Ground(region.side_for(records), unvisited)
