"""What a user should be told about the data and the fit, beyond the counts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from sdm_maxent.evaluation.novelty import any_unvisited
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.report.text.findings import listed, share
from sdm_maxent.sampling.land_sea import coast_note
from sdm_maxent.sampling.placement import snap_suggestion
from sdm_maxent.sampling.records import record_notes
from sdm_maxent.sampling.training import RasterTraining, Training
from sdm_maxent.summaries import MapFacts

NOTICEABLE_GAP_TERM = 0.05
NOTICEABLE_AREA = 0.005  # share of the suitable area
GROUP_SPECIES, GROUP_ROWS = 3, 150  # the least that make a target group
MUCH_UNSEEN = 0.1  # share of the study area


def fit_notes(training: Training, model: Maxent) -> list[str]:
    notes = [*record_notes(training.records), *_on_the_model(training, model)]
    if isinstance(training, RasterTraining):
        layers, across = training.region.layers, training.region.census.across_the_coast
        notes = [*layers.notes, *coast_note(layers.side, across), *notes, *_on_records(training)]
    return notes


def map_notes(summary: MapFacts) -> list[str]:
    """How much of the suitable area rests on little."""
    notes, suitable = [], summary.get("suitable_km2") or 0
    if (thin := summary.get("thin_evidence_km2", 0)) > NOTICEABLE_AREA * suitable:
        notes.append(
            f"{share(thin, suitable).capitalize()} of the suitable area lacks the layers that "
            "carry most of the model; caution.tif marks it."
        )
    if unsampled := summary.get("unsampled_km2"):
        notes.append(
            f"{share(unsampled, suitable).capitalize()} of the suitable area lies in conditions "
            "that were never searched; caution.tif marks them."
        )
    return notes


def unseen_share(training: Training, model: Maxent) -> float:
    """How much of the study area has conditions that a given background never reached."""
    if not isinstance(training, RasterTraining):
        return 0.0
    cells = training.region.census.background_values
    return float(any_unvisited(model.about_.ground.unvisited, model.layers_, cells).mean())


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
    if unseen := unseen_share(training, model):
        layers = listed([*model.about_.ground.unvisited])
        yield (
            f"{unseen:.0%} of the study area has values of {layers} that the background never "
            "reached, so suitability there is unknown and the map is a guess. Give more background "
            "points, or narrow --area to where they are."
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
    if region.layers.grid.has_unit and 0 < settings.thin < cell_metres / 10:
        yield f"--thin is in metres, and a cell is {cell_metres:,.0f} across, so it does little."
    species, rows = training.records.attrs.get("totals", (1, 0))
    others = rows - len(training.used)
    is_corrected = settings.changed("bias", "target_group", "background_points")
    if not is_corrected and species >= GROUP_SPECIES and others >= max(GROUP_ROWS, rows / 2):
        yield (
            f"The file holds {species:,} species. If they were collected in the same way, "
            "--target-group records corrects for where people looked."
        )
    if not settings.snap:
        with region.layers:
            suggestion = snap_suggestion(training.records, region.layers)
        if suggestion:
            count, metres = suggestion
            yield (
                f"--snap {metres:.10g} would rescue {count:,} of the records that lie just off the "
                "study area."
            )
