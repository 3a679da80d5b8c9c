"""Draw docs/images/demo.png: a map with holes, our map, and what its cells rest on."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sdm_maxent.report.figures import drawing
from sdm_maxent.report.figures.atlas import Atlas

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "data" / "demo"
TITLES = {"listwise": "Tools that need every layer", "aware": "sdm-maxent"}

KINDS = {
    "every layer measured": "#f3efe6",
    "gaps estimated": "#e69f00",
    "a layer left missing": "#0072b2",
}


def label(axes, title: str, caption: str) -> None:
    axes.set_title(title, color=drawing.INK, fontsize=13, fontweight="bold", pad=18)
    axes.text(0.5, 1.015, caption, transform=axes.transAxes, ha="center", color=drawing.INK)
    axes.set_axis_off()


figure, (*panels, last) = drawing.new_figure(12.5, 3.6, columns=3)
for axes, (method, title) in zip(panels, TITLES.items(), strict=True):
    with tempfile.TemporaryDirectory() as out:
        fit = [sys.executable, "-m", "sdm_maxent", "fit", DEMO / "records.csv", DEMO / "layers"]
        fit += ["--species=Cloud frog", f"--missing={method}", "--map-only", "--json", "--out", out]
        summary = json.loads(subprocess.check_output(fit))
        folder = Path(out, summary["folder"])
        atlas = Atlas(folder / "suitability.tif", (), {})
        (suitability,), grid = atlas["suitability"].bands, atlas.grid
        measured, estimated = atlas["coverage"].bands
        records = gpd.read_file(folder / "records.gpkg")
    drawing.map_panel(axes, np.sign(measured), grid, cmap=ListedColormap([drawing.PALE]))
    scale = "Habitat suitability" if axes is panels[-1] else None
    drawing.map_panel(axes, suitability, grid, scale, cmap=drawing.SUITABILITY, vmin=0, vmax=1)
    used, lost = (records[records["fate"] == fate].geometry for fate in ("used", "incomplete"))
    drawing.map_points(axes, used.x, used.y, s=9, linewidths=0.4)
    axes.scatter(lost.x, lost.y, s=11, c=drawing.RED, marker="x", linewidths=0.8)
    share = summary["cells"]["mapped"] / summary["cells"]["study_area"]
    caption = f"{share:.0%} of the island mapped, from {len(used)} of {len(records)} records"
    label(axes, title, caption)

known = measured + np.nan_to_num(estimated)
kinds = np.sign(measured) * (measured < np.nanmax(measured)) + (known < np.nanmax(measured))
drawing.map_panel(last, kinds, grid, cmap=ListedColormap([*KINDS.values()]), vmin=0, vmax=2)
label(last, "What each cell rests on", "from coverage.tif, written beside every map")

key = [
    Line2D([], [], ls="", marker="o", ms=4, mfc="white", mec="black", label="record used"),
    Line2D([], [], ls="", marker="x", ms=4, color=drawing.RED, label="record lost"),
    Patch(color=drawing.PALE, label="not mapped"),
    *(Patch(facecolor=colour, edgecolor="0.6", label=kind) for kind, colour in KINDS.items()),
]
figure.legend(handles=key, loc="outside lower left", ncols=6, frameon=False, fontsize=9)
note = "Synthetic data: an invented island"
figure.text(0.99, 0.03, note, ha="right", color=drawing.INK, fontsize=9, style="italic")
figure.savefig(ROOT / "docs" / "images" / "demo.png", dpi=140, bbox_inches="tight")
