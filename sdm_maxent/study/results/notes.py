"""What a user should be told about the data and the fit, beyond the counts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from sdm_maxent.models.maxent import Maxent
from sdm_maxent.sampling.snapping import snap_suggestion
from sdm_maxent.study.data.on_rasters import RasterTraining
from sdm_maxent.study.data.records import record_notes
from sdm_maxent.study.data.training import Training

NOTICEABLE_GAP_TERM = 0.05
MUCH_UNSEEN = 0.1  # share of the study area


def fit_notes(training: Training, model: Maxent) -> list[str]:
    notes = [*record_notes(training.records), *_on_the_model(training, model)]
    if isinstance(training, RasterTraining):
        notes = [*training.region.layers.notes, *notes, *_on_records(training)]
    return notes


def unseen_share(training: Training, model: Maxent) -> float:
    """How much of the study area lies beyond the range of a background that the user gave."""
    if not isinstance(training, RasterTraining) or training.region.background.by_area:
        return 0.0
    cells, seen = training.region.census.background_values, training.sample(model.missing).values
    low, high = np.fmin.reduce(seen, axis=1), np.fmax.reduce(seen, axis=1)
    return float(((cells < low[:, None]) | (cells > high[:, None])).any(axis=0).mean())


def lookalike_notes(species: Iterable[str]) -> list[str]:
    spellings = defaultdict(list)
    for name in species:
        spellings[name.replace("_", " ").casefold()].append(repr(name))
    return [
        f"{' and '.join(names)} are taken as different species. If they are one, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    ]


def _on_the_model(training: Training, model: Maxent) -> Iterator[str]:
    if not model.coefficients_:
        yield "No layer sets the records apart from the background, so the map is flat."
    if (unseen := unseen_share(training, model)) > MUCH_UNSEEN:
        yield (
            f"{unseen:.0%} of the study area has conditions that the background lacks, so the map "
            "there is a guess. Give more background points, or narrow --area to where they are."
        )
    for names, effect in model.gap_terms_.items():
        if abs(effect) >= NOTICEABLE_GAP_TERM:
            more, rated = ("more", "higher") if effect > 0 else ("fewer", "lower")
            yield (
                f"The gap in {', '.join(names)} holds {more} records than the other layers "
                f"explain, so its cells are rated {np.exp(abs(effect)):.3g} times {rated}."
            )


def _on_records(training: RasterTraining) -> Iterator[str]:
    region, settings = training.region, training.settings
    held = (~np.isnan(region.values[:, training.used])).sum(axis=1)
    if unknown := [name for name, n in zip(region.layers.names, held, strict=True) if n < 2]:
        yield f"Fewer than two records have {', '.join(unknown)}: too few to learn a response from."
    cell_metres = 1000 * np.sqrt(region.layers.grid.cell_areas(training.cells[-1:])[0])
    if 0 < settings.thin < cell_metres / 10:
        yield f"--thin is in metres, and a cell is {cell_metres:,.0f} across, so it does little."
    if not settings.snap:
        with region.layers:
            suggestion = snap_suggestion(training.records, region.layers)
        if suggestion:
            count, metres = suggestion
            yield (
                f"--snap {metres:.10g} would rescue {count:,} of the records that lie just off the "
                "study area."
            )
