"""Where on Earth a map is: its coasts, borders, graticule and scale, in the map's own CRS."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from matplotlib.axes import Axes
from pyproj import Geod

from sdm_maxent.layers import coast as natural_earth
from sdm_maxent.layers.grid import LONLAT, Grid, lerp, nearest_turn, reproject
from sdm_maxent.report.figures.drawing import FONT_SIZE, GREY, INK

SMALLEST_WITH_OUTLINES = 0.3  # degrees; on a smaller map, Natural Earth's are visibly misplaced
DEGREE_STEPS = np.append(np.outer(10.0 ** np.arange(-5, 1), [1, 2, 5]), [10, 20, 30, 60, 90])
MESH = 33  # points a side
GAP = np.full((1, 2), np.nan)  # between two lines


@dataclass(frozen=True)
class Geography:
    """Lines are rows of x and y, with a row of NaN between them. A grid with no CRS has none."""

    grid: Grid

    @property
    def is_on_earth(self) -> bool:
        return self.grid.crs is not None and (self.grid.is_geographic or self.grid.crs.is_projected)

    @cached_property
    def lonlat_bounds(self) -> tuple[float, ...]:
        """West, south, east and north. They run past 180 where the map does."""
        left, bottom, right, top = self.grid.bounds
        if self.grid.is_geographic:
            return left, bottom, right, top
        mesh = np.meshgrid(np.linspace(left, right, MESH), np.linspace(bottom, top, MESH))
        lon, lat = reproject(mesh[0], mesh[1], self.grid.crs, LONLAT)
        middle = np.degrees(np.angle(np.nansum(np.exp(1j * np.radians(lon)))))
        lon = nearest_turn(lon, middle)
        if np.nanmax(lon) - np.nanmin(lon) > 300:  # the whole world, or a pole
            return -180, max(np.nanmin(lat) - 5, -90), 180, min(np.nanmax(lat) + 5, 90)
        return np.nanmin(lon), np.nanmin(lat), np.nanmax(lon), np.nanmax(lat)

    @cached_property
    def outlines(self) -> dict[str, np.ndarray]:
        if not self.is_on_earth or self._span < SMALLEST_WITH_OUTLINES:
            return {}
        sources = {"borders": natural_earth.borders, "coast": natural_earth.coastline}
        found = {name: source(self.lonlat_bounds) for name, source in sources.items()}
        return {name: self._joined(lines) for name, lines in found.items() if len(lines)}

    def km_across(self) -> float:
        """The map's width on the ground, at the scale of its centre."""
        left, bottom, right, top = self.grid.bounds
        x = (left + right) / 2 + np.array([0, right - left]) / 1000
        lon, lat = reproject(x, (bottom + top) / 2, self.grid.crs, LONLAT)
        return Geod(ellps="WGS84").line_length(lon, lat)

    def draw_outlines(self, axes: Axes, thickness: float = 1) -> None:
        for name, line in self.outlines.items():
            colour, width = (INK, 0.4) if name == "coast" else (GREY, 0.5)
            axes.plot(*line.T, color=colour, linewidth=width * thickness, gid=name)

    def draw_graticule(self, axes: Axes, inches: tuple[float, float], is_alone: bool) -> None:
        """Meridians and parallels, named where they meet the bottom and left edges."""
        if not self.is_on_earth:
            axes.locator_params(nbins=3)
            axes.ticklabel_format(style="plain", useOffset=False)
            return
        bounds = np.reshape(self.grid.bounds, (2, 2))
        drawn = []
        for along, (axis, signs) in enumerate([(axes.xaxis, "EW"), (axes.yaxis, "NS")]):
            (low, high), edge = bounds[:, along], bounds[0, 1 - along]
            ticks: dict[float, str] = {}
            room = 0.2 if along else 0.45  # inches, for a label
            # A label at a corner would run into that of the next panel.
            margin = 0 if is_alone or along else 0.15 / inches[along] * (high - low)
            for degrees, line in self._graticule(along, max(inches[along] / 0.6, 4)).items():
                drawn += [line, GAP]
                at = _crossing(line[:, along], line[:, 1 - along] - edge)
                is_clear = all(abs(at - t) / (high - low) * inches[along] > room for t in ticks)
                if low + margin <= at <= high - margin and is_clear:
                    ticks[at] = degrees_in_words(degrees, signs)
            axis.set_ticks([*ticks], [*ticks.values()])
        lines = np.vstack([GAP, *drawn]).T
        axes.plot(*lines, color=GREY, linewidth=0.3, alpha=0.5, gid="graticule")

    def draw_scale_bar(
        self, axes: Axes, corner: tuple[bool, bool], inches: tuple[float, float]
    ) -> None:
        """`corner` says whether it goes on the right, and whether at the top."""
        if not self.is_on_earth or not np.isfinite(across := self.km_across()):
            return
        lengths = np.outer(10.0 ** np.arange(-3, 5), [1, 2, 5]).ravel()
        km = lengths[max(int(lengths.searchsorted(across / 4)) - 1, 0)]
        label = f"{km:,g} km" if km >= 1 else f"{1000 * km:g} m"
        _, south, _, north = self.lonlat_bounds
        if (
            self.grid.is_geographic
            and np.ptp(np.cos(np.radians([south, north, (south + north) / 2]))) > 0.1
        ):
            label += f" at {degrees_in_words(round((south + north) / 2), 'NS')}"
        (is_right, is_top), (width, height) = corner, inches
        start = 1 - 0.1 / width if is_right else 0.1 / width
        ends = [start, start + km / across * (-1 if is_right else 1)]
        level = 1 - 0.24 / height if is_top else 0.1 / height
        for colour, thickness, cap in (("white", 3.6, "projecting"), (INK, 2, "butt")):
            axes.plot(
                ends,
                [level, level],
                transform=axes.transAxes,
                color=colour,
                linewidth=thickness,
                solid_capstyle=cap,
                zorder=5,
                gid="scale",
            )
        axes.text(
            start,
            level + 0.05 / height,
            label,
            transform=axes.transAxes,
            ha="right" if is_right else "left",
            va="bottom",
            fontsize=FONT_SIZE - 1,
            color=INK,
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
            zorder=5,
        )

    @property
    def _span(self) -> float:
        west, south, east, north = self.lonlat_bounds
        return max(east - west, north - south)

    def _graticule(self, along: int, most: float) -> dict[float, np.ndarray]:
        """The meridians (0) or the parallels (1), by their degrees."""
        bounds = np.reshape(self.lonlat_bounds, (2, 2))
        (low, high), (start, end) = bounds[:, along], bounds[:, 1 - along]
        step = DEGREE_STEPS[
            min(DEGREE_STEPS.searchsorted((high - low) / most), len(DEGREE_STEPS) - 1)
        ]
        run = np.linspace(start - (end - start) / 50, end + (end - start) / 50, 181)
        lines = {}
        for degrees in np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step:
            line = np.column_stack([np.full_like(run, degrees), run])
            lines[degrees] = self._projected(line[:, ::-1] if along else line)
        return lines

    def _joined(self, lines: np.ndarray) -> np.ndarray:
        lines = shapely.simplify(lines, self._span / 2500, preserve_topology=False)
        lines = lines[shapely.length(lines) > self._span / 300]  # islets would be specks
        points, line = shapely.get_coordinates(
            shapely.segmentize(lines, self._span / 50), return_index=True
        )
        return self._projected(np.insert(points, np.flatnonzero(np.diff(line)) + 1, GAP, axis=0))

    def _projected(self, lonlat: np.ndarray) -> np.ndarray:
        if self.grid.is_geographic:
            return lonlat
        line = np.column_stack(reproject(lonlat[:, 0], lonlat[:, 1], LONLAT, self.grid.crs))
        left, bottom, right, top = self.grid.bounds
        leaps = np.hypot(*np.diff(line, axis=0).T) > max(right - left, top - bottom) / 4
        return np.insert(line, np.flatnonzero(leaps) + 1, GAP, axis=0)  # at the projection's seam


def degrees_in_words(degrees: float, signs: str) -> str:
    """`signs` are "EW" or "NS"."""
    degrees = round(nearest_turn(degrees, 0), 8)
    return f"{abs(degrees):.8g}°{signs[int(degrees < 0)] if degrees % 180 else ''}"


def _crossing(position: np.ndarray, offset: np.ndarray) -> float:
    """The position at which a line's offset from an edge first changes sign, or NaN."""
    for at in np.flatnonzero((offset[:-1] * offset[1:] <= 0) & (offset[:-1] != offset[1:]))[:1]:
        return float(
            lerp(position[at], position[at + 1], offset[at] / (offset[at] - offset[at + 1]))
        )
    return np.nan
