"""Draw docs/images/seasons.png: a cloudy series, and the maps that are made through it."""

from calendar import month_name
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap

import sdm_maxent as sdm
from sdm_maxent.report.figures import drawing

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "data" / "demo" / "seasons"
MONTHS = 1, 4, 7, 10

layers = sdm.open_layers(DEMO / "layers")
maps = sdm.predict_map(sdm.fit(DEMO / "records.csv", layers), layers).to_numpy()
temperature = layers.to_xarray()["temperature"].to_numpy()

figure, panels = drawing.new_figure(12.5, 4.7, 2, len(MONTHS))
rows = (
    (temperature, "Temperature (°C); clouds are grey", "YlOrRd", 5, 30),
    (maps, "Suitability for the warbler", drawing.SUITABILITY, 0, 1),
)
for row, (values, label, colours, low, high) in zip(np.reshape(panels, (2, -1)), rows, strict=True):
    for axes, month in zip(row, MONTHS, strict=True):
        drawing.map_panel(axes, 0 * maps[0], layers.grid, cmap=ListedColormap([drawing.GREY]))
        scale = label if month == MONTHS[-1] else None
        drawing.map_panel(
            axes, values[month - 1], layers.grid, scale, cmap=colours, vmin=low, vmax=high
        )
        axes.set_axis_off()
for axes, month in zip(panels, MONTHS, strict=False):
    axes.set_title(month_name[month], color=drawing.INK, fontsize=13, fontweight="bold")
figure.text(0.01, 0.01, "Synthetic data", color=drawing.INK, fontsize=9, style="italic")
figure.savefig(ROOT / "docs" / "images" / "seasons.png", dpi=110, bbox_inches="tight")
