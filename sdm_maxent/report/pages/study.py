"""A study's index page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sdm_maxent.maps.geotiff import read_preview
from sdm_maxent.rasters.grid import Grid
from sdm_maxent.report.figures.drawing import map_panel, map_shape, new_figure
from sdm_maxent.report.pages.rendering import embed, write_page

MOST_PICTURES = 40  # more would make the page slow to open


@dataclass(frozen=True)
class Section:
    """One region in one scenario."""

    title: str
    jobs: list[dict[str, Any]]  # rows of the study's table
    richness: Path | None


def write_study_page(
    path: Path, title: str, sections: list[Section], notes: list[str], out: Path
) -> None:
    """Links start from `out`, where the page will lie."""
    files = [section.richness for section in sections if section.richness]
    previews = {file: read_preview(file, 600) for file in files[:MOST_PICTURES]}
    # One scale for all, so that a colour means the same in every scenario.
    most = int(max((np.nanmax(bands[0], initial=1) for bands, _ in previews.values()), default=1))
    pictures = {
        file: embed(_figure(bands[0], grid, most)) for file, (bands, grid) in previews.items()
    }
    shown, failures = [], []
    for section in sections:
        jobs, richness = section.jobs, section.richness
        results = [job | {"link": _link(job["folder"], out)} for job in jobs if job["folder"]]
        failures += [job | {"section": section.title} for job in jobs if not job["folder"]]
        shown.append(
            {
                "title": section.title,
                "results": results,
                "columns": {name for job in results for name in job if job[name] is not None},
                "richness": richness and richness.relative_to(out).as_posix(),
                "picture": richness and pictures.get(richness),
            }
        )
    species = {job["species"] for section in sections for job in section.jobs}
    context = {"sections": shown, "failures": failures, "notes": notes, "species": len(species)}
    write_page(path, "study.html", title=title, **context)


def _link(folder: str, out: Path) -> str:
    return f"{folder}/report.html" if (out / folder / "report.html").exists() else f"{folder}/"


def _figure(counts: np.ndarray, grid: Grid, most: int) -> Figure:
    figure, (axes,) = new_figure(6.5, 5.3 * map_shape(grid) + 0.4)
    colours = colormaps["viridis"].resampled(most + 1)
    steps = BoundaryNorm(np.arange(most + 2) - 0.5, most + 1)
    image = map_panel(axes, counts, grid, "Species", cmap=colours, norm=steps)
    assert image.colorbar
    image.colorbar.set_ticks(MaxNLocator(6, integer=True))
    image.colorbar.minorticks_off()
    return figure
