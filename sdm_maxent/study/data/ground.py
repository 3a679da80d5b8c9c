"""What a fit notes of its ground, for its maps and projections."""

import numpy as np

from sdm_maxent.evaluation.unvisited import unvisited_spans
from sdm_maxent.models.ground import Ground
from sdm_maxent.models.sample import Sample
from sdm_maxent.rasters.areas.outlines import cells_of
from sdm_maxent.study.data.region import Region

NO_EFFORT = 1e-6  # of the highest


def ground_of(region: Region, records: np.ndarray, sample: Sample, buffered: bool) -> Ground:
    """`records` are the cells of the sample's presences."""
    background, census = region.background, region.census
    unvisited = {}
    searched = sample.visited & (sample.effort >= NO_EFFORT * sample.effort.max()) | sample.presence
    if not (background.by_area and searched.all()):
        visited = sample.values[:, searched]
        unvisited = unvisited_spans(sample.names, visited, census.background_values)
    layers = region.layers
    return Ground(
        cells_of(layers.whole_grid),
        complete=census.complete == census.cells,
        area=None if buffered else layers.outline,
        buffered=buffered,
        buffer=layers.outline if buffered else None,
        side=layers.side or region.side_for(records),
        kept_to_side=bool(layers.side),
        unused=[name for name in region.as_opened.names if name not in layers.names],
        redundant=[each["layer"] for each in (layers.collinearity or {}).get("dropped", ())],
        class_names={
            name: {str(code): label for code, label in labels.items()}
            for name, labels in layers.class_names.items()
        },
        unvisited=unvisited,
    )
