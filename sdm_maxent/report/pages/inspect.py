"""The page of the `inspect` command."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from sdm_maxent.maps.geotiff import read_preview
from sdm_maxent.report.figures.drawing import (
    FONT_SIZE,
    PALE,
    map_panel,
    map_points,
    map_shape,
    new_figure,
)
from sdm_maxent.report.pages.rendering import write_page
from sdm_maxent.report.words.gap_advice import findings, headline
from sdm_maxent.summaries.gaps import InspectionSummary

# By the number of layers missing.
SHADES = {"no gap": PALE, "1 layer missing": "#fdc374", "2": "#f08a24", "3 or more": "#a63603"}


def write_inspect_page(
    folder: Path, summary: InspectionSummary, records: tuple[np.ndarray, ...]
) -> None:
    """The folder already holds coverage.tif. `records` are coordinates in its CRS."""
    _, grid = read_preview(folder / "coverage.tif", 100)
    figure, (axes,) = new_figure(8.5, min(7.8 * map_shape(grid), 7) + 0.7)
    dots = draw_gaps(axes, folder, records, 900)
    keys = [Patch(color=colour, label=label) for label, colour in SHADES.items()]
    figure.legend(
        handles=[*keys, dots],
        loc="outside lower center",
        ncols=5,
        frameon=False,
        fontsize=FONT_SIZE,
    )
    write_page(
        folder / "report.html",
        "inspect.html",
        title="What the gaps cost",
        headline=headline(summary),
        summary=summary,
        gaps=figure,
        sections=findings(summary),
    )


def draw_gaps(axes: Axes, folder: Path, records: tuple[np.ndarray, ...], size: int) -> Any:
    """How many layers each cell lacks, under the records. Returns their dots, for a legend."""
    with rasterio.open(folder / "coverage.tif") as raster:
        layers = int(raster.tags()["layer_count"])
    (coverage,), grid = read_preview(folder / "coverage.tif", size)
    shades = ListedColormap(list(SHADES.values()))
    map_panel(axes, layers - coverage, grid, cmap=shades, vmin=-0.5, vmax=len(SHADES) - 0.5)
    small: dict[str, Any] = {"s": 4, "linewidths": 0.3} if size < 600 else {}
    map_points(axes, records[0], records[1], label="record", **small)
    return axes.collections[-1]
