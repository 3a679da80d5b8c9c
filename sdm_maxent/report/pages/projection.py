"""report.html of a projection, and its figures."""

from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sdm_maxent.layers.grid import LONLAT, reproject
from sdm_maxent.maps.consensus import KEPT_BY
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.notes import coded
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.drawing import FigureFiles, publish
from sdm_maxent.report.figures.maps import side_by_side, single_map
from sdm_maxent.report.pages.explorer import explorer
from sdm_maxent.report.pages.rendering import page_title, render
from sdm_maxent.report.pages.time import time_figures
from sdm_maxent.report.text import transfer as transfer_text
from sdm_maxent.report.text.headlines import cautions
from sdm_maxent.report.text.methods import cited_in
from sdm_maxent.report.text.odmap import transfer_rows
from sdm_maxent.summaries import ProjectionSummary

PREVIEW = 700  # cells; this page has more maps than a fit's, and must stay as small
# By the stems of their rasters.
VIEWS = {
    "suitability": "Suitability",
    "present": "Present",
    "change": "Change",
    "kept": "Kept",
    "binary": "Habitat",
    "agreement": "Agreement (%)",
    "coverage": "Gaps",
    "novelty": "Novelty",
}


def projection_page(
    atlas: Atlas,
    files: FigureFiles | None,
    summary: ProjectionSummary,
    tables: dict[str, pd.DataFrame],
) -> str:
    doubts = [*coded(summary["notes"], "redundant"), *coded(summary["notes"], "units")]
    said = transfer_text.sentences(summary)
    paragraph = " ".join(filter(None, said.values()))
    return render(
        "projection.html",
        title=page_title(summary),
        summary=summary,
        atlas=atlas,
        pictures=publish(
            files, chain(_figures(atlas, summary), time_figures(atlas, summary, tables))
        ),
        explorer=explorer(atlas, VIEWS),
        cautions=[*doubts, *cautions(summary)],
        kept_by=KEPT_BY,
        dispersal_name=transfer_text.dispersal_name,
        paragraph=paragraph,
        references=cited_in(paragraph),
        odmap=transfer_rows(summary, said, atlas.footprint),
    )


def projection_atlas(
    path: PurePath, settings: dict[str, Any], model: Maxent, present_is_map: bool
) -> Atlas:
    """It marks no record, unless a map keeps to the fit's buffer and so must lose its rim."""
    whole, sample = Atlas(path, (), settings, PREVIEW), model.sample_
    if not (km := model.about_.settings.get("buffer")):
        return whole
    records, buffered = np.empty((2, 0)), settings | {"buffer": km}
    is_within = bool(model.about_.ground.buffer) and settings["area"] is None
    if sample is not None and whole.geography.is_on_earth:
        lon, lat = sample.coordinates[:, sample.presence]
        records = np.array(reproject(lon, lat, LONLAT, whole.grid.crs))
        if (whole.grid.cells_at(*records) < 0).all():  # another part of the world
            is_within = False
    if is_within:
        return Atlas(path, records, buffered, PREVIEW)
    if present_is_map:
        return Atlas(path, records, buffered, PREVIEW, within_buffer=("present", "change", "kept"))
    return whole


def _figures(atlas: Atlas, summary: ProjectionSummary) -> Iterator[tuple[str, Figure]]:
    if "present" in atlas and "change" in atlas:
        then = summary.get("scenario", "Projected")
        titles = {"present": "Present", "suitability": then, "change": "Change"}
        yield "map", side_by_side(atlas, titles)
    elif "suitability" in atlas:
        yield "map", single_map(atlas, "suitability")
    for stem in ("change", "kept", "novelty", "agreement", "spread"):
        if stem in atlas:
            yield stem, single_map(atlas, stem)
