"""A study's index page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sdm_maxent.geo.geotiff import read_preview
from sdm_maxent.report.drawing import map_panel, map_shape, new_figure
from sdm_maxent.report.pages import embed, write_page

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
    shown, failures = [], []
    for number, section in enumerate(sections):
        jobs = section.jobs
        results = [job | {"link": _link(job["folder"], out)} for job in jobs if job["folder"]]
        failures += [job | {"section": section.title} for job in jobs if not job["folder"]]
        richness = section.richness
        has_picture = richness and number < MOST_PICTURES
        shown.append(
            {
                "title": section.title,
                "results": results,
                "columns": {name for job in results for name in job if job[name] is not None},
                "richness": richness and richness.relative_to(out).as_posix(),
                "picture": has_picture and richness and embed(_figure(richness, len(results))),
            }
        )
    species = {job["species"] for section in sections for job in section.jobs}
    context = {"sections": shown, "failures": failures, "notes": notes, "species": len(species)}
    write_page(path, "study.html", title=title, **context)


def _link(folder: str, out: Path) -> str:
    return f"{folder}/report.html" if (out / folder / "report.html").exists() else f"{folder}/"


def _figure(path: Path, species: int) -> Figure:
    bands, grid = read_preview(path, 600)
    most = int(np.nanmax(bands[0], initial=1))
    figure, (axes,) = new_figure(6.5, 5.3 * map_shape(grid) + 0.4)
    colours = colormaps["viridis"].resampled(most + 1)
    steps = BoundaryNorm(np.arange(most + 2) - 0.5, most + 1)
    image = map_panel(axes, bands[0], grid, f"Species, of {species:,}", cmap=colours, norm=steps)
    assert image.colorbar
    image.colorbar.set_ticks(MaxNLocator(6, integer=True))
    image.colorbar.minorticks_off()
    return figure
