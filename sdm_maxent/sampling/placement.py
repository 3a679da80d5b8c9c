"""Putting records on the layers' grid, and saying why they do not fit when they do not."""

import math
import warnings
from collections import Counter
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.distances import arc, cell_metres, cell_sides, grid_positions, positions
from sdm_maxent.layers.grid import Grid, apply
from sdm_maxent.layers.stack import Layers
from sdm_maxent.notes import Answer, Decision, OpenQuestions, ask, option
from sdm_maxent.records.columns import axis_options
from sdm_maxent.records.coordinates import fit_degrees
from sdm_maxent.records.fates import Fate, coordinates_of, crs_of, fates_of, placed_at
from sdm_maxent.records.filters import FLAGGED
from sdm_maxent.records.points import WGS84, reproject

_TILE = 256
_CANDIDATES = 8  # the cell with the nearest edge is among those with the nearest centres
_MODEST_CELLS = 2
_SUGGESTION_TILES = 64  # a hint that nobody asked for must not read the rasters again


def snap(records: pd.DataFrame, layers: Layers, metres: float) -> pd.DataFrame:
    """Give each stranded record the nearest study-area cell whose edge is within `metres`.

    Its fate becomes USED and `snapped_metres` says how far it was. Its point stays where it was.
    """
    stranded = _stranded(records)
    nearest, distances = _nearest_cells(records.iloc[stranded], layers, metres)
    rescued = distances <= metres
    fates = fates_of(records)
    cells = records["cell"].to_numpy().copy()
    moved = np.array(records.get("snapped_metres", np.full(len(records), np.nan)), dtype=float)
    fates[stranded[rescued]] = Fate.USED.value
    cells[stranded[rescued]] = nearest[rescued]
    moved[stranded[rescued]] = distances[rescued]
    return records.assign(fate=fates, cell=cells, snapped_metres=moved)


def snap_suggestion(records: pd.DataFrame, layers: Layers) -> tuple[int, float] | None:
    """How many records a snap of a cell or two would rescue, at least, and the metres it needs."""
    stranded = _stranded(records)
    stranded = stranded[~beyond_the_area(records.iloc[stranded], layers)]
    if not len(stranded):
        return None
    grid = layers.grid
    middle = np.array([grid.width / 2]), np.array([grid.height / 2])
    modest = _round_up(_MODEST_CELLS * float(np.max(cell_sides(grid, *middle))))
    _, distances = _nearest_cells(records.iloc[stranded], layers, modest, _SUGGESTION_TILES)
    near = distances[distances <= modest]
    return (len(near), _round_up(near.max())) if len(near) else None


def beyond_the_area(records: pd.DataFrame, layers: Layers) -> np.ndarray:
    """The located records that only the user's own area, region or buffer leaves out."""
    outside = (records["fate"] == Fate.OUTSIDE_AREA).to_numpy()
    if not outside.any() or layers.area_layer or (outline := layers.outline) is None:
        return np.zeros(len(records), bool)
    return outside & (np.searchsorted(outline.edges, records["cell"], "right") % 2 == 0)


def _round_up(metres: float) -> float:
    """To two significant figures, and whole metres."""
    metres = max(metres, 1)
    step = 10 ** max(math.floor(math.log10(metres)) - 1, 0)
    return float(math.ceil(metres / step) * step)


def _stranded(records: pd.DataFrame) -> np.ndarray:
    is_stranded = records["fate"].isin([Fate.OFF_GRID, Fate.OUTSIDE_AREA])
    return np.flatnonzero(is_stranded & np.isfinite(coordinates_of(records)[0]))


def _columns_round_the_globe(grid: Grid) -> float:
    """After how many columns the longitudes repeat; 0 on a projected grid."""
    return 360 / grid.transform.a if grid.is_geographic else 0


def _nearest_cells(
    records: pd.DataFrame, layers: Layers, reach: float, max_tiles: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each record's nearest study-area cell and the metres to its edge; exact within `reach`."""
    grid = layers.grid
    nearest, distances = np.full(len(records), -1), np.full(len(records), np.inf)
    x, y = coordinates_of(records)
    places = positions(x, y, grid.crs)
    real = np.flatnonzero(np.isfinite(places).all(axis=1))
    if not len(real):
        return nearest, distances
    columns, rows = apply(~grid.transform, x[real], y[real])
    places = places[real]
    tiles = _tiles_in_reach(grid, columns, rows, reach).most_common(max_tiles)
    shore = np.concatenate(
        [np.empty(0, int), *(_shore(layers, *tile) for tile, _ in sorted(tiles))]
    )
    centres = grid_positions(grid, shore % grid.width + 0.5, shore // grid.width + 0.5)
    on_earth = np.isfinite(centres).all(axis=1)
    if not on_earth.any():
        return nearest, distances

    from scipy.spatial import KDTree

    ranks = range(1, min(_CANDIDATES, on_earth.sum()) + 1)
    _, found = KDTree(centres[on_earth]).query(places, k=list(ranks))
    turn = _columns_round_the_globe(grid)
    for cells in shore[on_earth][found].T:
        top, left = np.divmod(cells, grid.width)
        near_side = columns - turn * np.round((columns - left) / turn) if turn else columns
        edge = grid_positions(grid, np.clip(near_side, left, left + 1), np.clip(rows, top, top + 1))
        metres = arc(np.linalg.norm(edge - places, axis=1), grid.crs)
        nearer = metres < distances[real]
        nearest[real[nearer]], distances[real[nearer]] = cells[nearer], metres[nearer]
    return nearest, distances


def _tiles_in_reach(
    grid: Grid, columns: np.ndarray, rows: np.ndarray, reach: float
) -> Counter[tuple[int, int]]:
    """The tiles, by column and row, that come within reach of a record, and of how many."""
    sides = cell_sides(grid, columns, rows)
    # Twice the reach, since cells shrink towards the poles and projections shear them.
    margins = 2 * reach / np.fmax(sides, 1e-6) + 1
    size = np.array([[grid.width], [grid.height]])
    turn = _columns_round_the_globe(grid)
    tiles: Counter[tuple[int, int]] = Counter()
    for shift in sorted({-turn, 0, turn}):
        at = np.array([columns + shift, rows])
        low, high = np.maximum(at - margins, 0), np.minimum(at + margins, size - 0.5)
        boxes = (np.vstack([low, high])[:, (low <= high).all(axis=0)] // _TILE).astype(int)
        for (left, top, right, bottom), count in Counter(map(tuple, boxes.T.tolist())).items():
            for tile in product(range(left, right + 1), range(top, bottom + 1)):
                tiles[tile] += count
    return tiles


def _shore(layers: Layers, tile_column: int, tile_row: int) -> np.ndarray:
    """A tile's study-area cells that are not surrounded by others: no inland one can be nearest."""
    grid = layers.grid
    left, top = tile_column * _TILE, tile_row * _TILE
    window = Window(left, top, min(_TILE, grid.width - left), min(_TILE, grid.height - top))
    inside = ~np.isnan(layers.read(window)).all(axis=0)
    padded = np.pad(inside, 1)
    inland = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    rows, columns = np.nonzero(inside & ~inland)
    return (rows + top) * grid.width + columns + left


UNCERTAIN_METRES, UNCERTAIN_CELLS = 10_000, 2  # by default, a record must exceed both
_LARGEST_PLOT = 2000  # metres
_PLACED_AT_ONCE = 100_000
_PROBES = 200  # records enough to tell whether another reading of the coordinates fits


def settle_crs(layers: Layers, records: pd.DataFrame) -> Layers:
    """The layers, once it is clear how their coordinates relate to the records'."""
    grid = layers.grid
    if grid.crs is not None and crs_of(records) is not None:
        return layers
    x, y = _places(records)
    if not len(x):
        return layers  # nothing to relate; explain_no_records says why
    if grid.crs is not None:
        check_axes(records, layers)
        raise OpenQuestions(_which_crs(records, layers))

    own = crs_of(records)
    if own and own.is_projected and (inside := (grid.cells_at(x, y) >= 0).mean()) > 0.5:
        # Another zone or datum would have much the same numbers, so this is no proof.
        evidence = (
            f"The layers have no CRS. The records are in {own.name}, and {inside:.0%} of their "
            "places lie on the layers as they are."
        )
        answer = Answer("the layers are in it too", "layer_crs", _short_name(own))
        ask(Decision("crs", "layers", evidence, others=(answer,)))
        return layers.with_crs(own.to_wkt())
    if grid.fits_degrees and crs_of(records) is not None:
        in_degrees = layers.with_crs("EPSG:4326")
        if (in_degrees.grid.cells_at(*reproject(x, y, crs_of(records), WGS84)) >= 0).any():
            return in_degrees.with_note(
                "The layers have no CRS. They fit degrees and hold the records, so they are taken "
                "as longitude and latitude (EPSG:4326).",
            )
    elif crs_of(records) is None or records.attrs.get("crs_guessed"):
        # Numbers that fit degrees can be metres in a small plot, but not on a continent's grid.
        is_plausible = crs_of(records) is None or np.abs(grid.bounds).max() <= _LARGEST_PLOT
        if is_plausible and (grid.cells_at(x, y) >= 0).any():
            return layers.with_note(
                "Neither the layers nor the records have a CRS. They are taken to share one, with "
                f"distances in metres, and the maps have none. Give {option('layer_crs')} and "
                f"{option('occurrence_crs')} to name it.",
            )
    assumed = layers.with_crs("EPSG:4326") if grid.fits_degrees else layers
    check_axes(records, assumed)
    if grid.fits_degrees and (hint := _other_sign(records, assumed)):
        raise InputError(f"{_source(records)}: No record lies on the layers. {hint}")
    remedy = f"Say what the layers' CRS is with {option('layer_crs')}"
    if crs_of(records) is None:
        remedy += f", and the records' with {option('occurrence_crs')}"
    evidence = (
        f"The layers have no CRS, and nothing shows how the records relate to them. "
        f"{_extents(records, layers)} {remedy}, or check that both cover the same region."
    )
    raise OpenQuestions(Decision("crs", "layers", evidence))


def _short_name(crs: Any) -> str:
    """A CRS as one can type it."""
    crs = CRS.from_user_input(crs)
    with warnings.catch_warnings(action="ignore"):  # that PROJ's strings are less exact than WKT
        return ":".join(crs.to_authority() or ()) or crs.to_proj4()


def locate(
    records: pd.DataFrame, layers: Layers, max_uncertainty: float | None = None
) -> pd.DataFrame:
    """The records in the grid's CRS, with the flat index of their `cell` (-1 off the grid).

    `max_uncertainty` is in metres, and None is the default limit. An unknown uncertainty passes.
    """
    grid = layers.grid
    x, y = coordinates_of(records)
    fates = fates_of(records)
    if grid.crs is None and records.attrs.get("crs_guessed"):
        # They were not degrees after all, so 95 is not an impossible y.
        fates[(fates == Fate.BAD_COORDINATES) & np.isfinite(x + y)] = Fate.USED.value
    x, y = reproject(x, y, crs_of(records), grid.crs)
    cells = np.full(len(records), -1, dtype=np.int64)
    placed = np.isfinite(x + y) & ~np.isin(fates, (Fate.BAD_COORDINATES, Fate.ZERO_ZERO))
    for rows in np.array_split(np.flatnonzero(placed), 1 + len(x) // _PLACED_AT_ONCE):
        cells[rows] = grid.cells_at(x[rows], y[rows])

    # First, or snapping would bring these back.
    metres = records["uncertainty"].to_numpy()
    too_uncertain = metres > (UNCERTAIN_METRES if max_uncertainty is None else max_uncertainty)
    if max_uncertainty is None and len(rows := np.flatnonzero(too_uncertain)):
        sides = cell_metres(layers.whole_grid, x[rows], y[rows])
        too_uncertain[rows] = ~(metres[rows] <= UNCERTAIN_CELLS * sides)
    fates[(fates == Fate.USED) & too_uncertain] = Fate.TOO_UNCERTAIN.value
    cropped = np.flatnonzero((fates == Fate.USED) & (cells < 0))
    fates[cropped] = Fate.OFF_GRID.value
    cropped = cropped[placed[cropped]]
    fates[cropped[layers.whole_grid.cells_at(x[cropped], y[cropped]) >= 0]] = (
        Fate.OUTSIDE_AREA.value
    )

    located = placed_at(records.assign(fate=fates, cell=cells), x, y, grid.crs)
    located.attrs["crs_guessed"] = False
    return located


def check_axes(records: pd.DataFrame, layers: Layers) -> None:
    """Refuse records that fit the layers far better with x and y exchanged.

    Give it all the records and the whole of the layers: one region of a study may well lie where
    another's records would be if they were swapped.
    """
    if message := _swapped(records, layers):
        raise OpenQuestions(Decision("columns", "coordinates", f"{_source(records)}: {message}"))


def lost_sign_note(records: pd.DataFrame, layers: Layers) -> str | None:
    """A hint, if the located records that miss the layers would fit with another sign."""
    is_stranded = records["fate"].isin([Fate.OFF_GRID, Fate.OUTSIDE_AREA]).to_numpy()
    stranded = records[is_stranded & ~beyond_the_area(records, layers)]
    # On a map of the world, a point or two would land somewhere with any sign.
    if (stranded["fate"] == Fate.OFF_GRID).any() or len(stranded) >= 5:
        with layers:
            if (hint := _other_sign(stranded, layers)) and not _just_offshore(stranded, layers):
                return f"Records that miss the layers: {len(stranded):,}. {hint}"
    return None


def _just_offshore(stranded: pd.DataFrame, layers: Layers) -> bool:
    """Whether most lie a cell or two from the study area, which a lost sign would not explain."""
    near, _ = snap_suggestion(stranded, layers) or (0, 0)
    return near >= len(stranded) / 2


def explain_no_records(records: pd.DataFrame, layers: Layers) -> str:
    """Why none of the records, or hardly any, can be used, and what to do about it."""
    counts = Counter(map(Fate, records["fate"]))
    if not counts:
        return f"{_source(records)}: There are no records."
    tally = "; ".join(
        f"{count:,} {'usable' if fate == Fate.USED else fate.explanation}"
        for fate, count in counts.most_common()
    )
    stranded = counts[Fate.OFF_GRID] + counts[Fate.OUTSIDE_AREA]
    commonest = max(counts.keys() - {Fate.USED}, key=lambda f: (counts[f], f), default=Fate.USED)
    if crs_of(records) is None and layers.grid.crs is not None and len(_places(records)[0]):
        return str(_which_crs(records, layers))
    elif "cell" not in records:
        return explain_no_records(locate(records, layers), layers)
    elif swapped := _swapped(records, layers):
        advice = swapped
    elif stranded >= max(counts[commonest], 1):
        advice = _misplaced(records, layers)
    else:
        first = records["row"][records["fate"] == commonest].iloc[0]
        advice = " ".join([_remedy(commonest, first), *_overridable(records)])
    return f"{_source(records)}: Of the records, {tally}. {advice}".strip()


def _overridable(records: pd.DataFrame) -> list[str]:
    """The decisions that may have cost the records, since a refusal prints no notes."""
    return [str(each) for each in records.attrs.get("decisions", ()) if each.others]


def _remedy(fate: Fate, row: int) -> str:
    return {
        Fate.ABSENCE: "A Maxent model is fitted to presences; give some.",
        Fate.NO_COORDINATES: f"Check the coordinate columns (row {row} is one such record), or "
        f"name others with {axis_options()}.",
        Fate.BAD_COORDINATES: f"Check the coordinates, starting with row {row}.",
        Fate.ZERO_ZERO: f"Give their true coordinates, starting with row {row}.",
        Fate.NO_SPECIES: f"Fill in the names (row {row} has none), or choose another column with "
        f"{option('species_column')}.",
        Fate.TOO_UNCERTAIN: f"Raise {option('max_uncertainty')}.",
        **dict.fromkeys(FLAGGED, f"To use them all the same, give {option('keep_flagged', True)}."),
        Fate.OTHER_YEAR: f"Widen {option('years')}.",
        Fate.OTHER_MONTH: f"Widen {option('months')}.",
        Fate.UNDATED: f"Fill in the dates (row {row} is one such record).",
        Fate.VAGUE_DATE: f"Give exact dates (row {row} has none), or layers with longer steps.",
        Fate.OUTSIDE_SERIES: "Give layers that cover the records' dates.",
        Fate.NOT_CHOSEN: f"Check {option('only')}.",
        **dict.fromkeys((Fate.EXCLUDED, Fate.SUSPECT), f"Check {option('exclude')}."),
        Fate.THINNED: "Thin by a shorter distance.",
        Fate.DUPLICATE: "Only one record counts in each cell; finer layers would tell more apart.",
        Fate.INCOMPLETE: f"Use {option('missing', 'aware')}, which keeps records in gaps.",
        Fate.NO_EFFORT: "Give a bias raster that covers the records.",
    }.get(fate, "")


def _source(records: pd.DataFrame) -> str:
    return records.attrs.get("source", "The records")


def _places(records: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The distinct places that the records claim, sorted."""
    x, y = coordinates_of(records)
    claimed = np.isfinite(x + y) & (records["fate"] != Fate.ZERO_ZERO).to_numpy()
    places = np.unique(x[claimed] + 1j * y[claimed])
    return places.real, places.imag


def _probes(records: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, object]:
    """An even sample of the places as their file had them, even once located, and their CRS."""
    x, y = _places(records)
    step = max(1, -(-len(x) // _PROBES))
    crs = (records.attrs.get("source_crs") if "cell" in records else None) or crs_of(records)
    return *reproject(x[::step], y[::step], crs_of(records), crs), crs


def _cells(x: np.ndarray, y: np.ndarray, crs: object, layers: Layers) -> np.ndarray:
    """The cells of those points that fall on the grid."""
    x, y = reproject(x, y, crs, layers.grid.crs)
    finite = np.isfinite(x + y)
    cells = layers.grid.cells_at(x[finite], y[finite])
    return cells[cells >= 0]


def _in_area(cells: np.ndarray, layers: Layers) -> int:
    return int((~np.isnan(layers.values_at(cells))).any(axis=0).sum()) if len(cells) else 0


def _swapped(records: pd.DataFrame, layers: Layers) -> str | None:
    x, y, crs = _probes(records)
    if not len(x):
        return None
    exchanged = _cells(y, x, crs, layers)
    if len(exchanged) < 0.2 * len(x):
        return None  # the usual case, which reads no raster
    # A global grid, or one astride the diagonal, holds both readings: only its values can tell.
    as_given = _in_area(_cells(x, y, crs, layers), layers)
    if as_given > len(x) / 2:
        return None
    swapped = _in_area(exchanged, layers)
    most_fit = swapped >= max(0.7 * len(x), 2 * as_given)
    many_more_fit = swapped >= max(0.2 * len(x), 5 * as_given, 5)
    if not (most_fit or many_more_fit):
        return None
    return (
        f"Longitude and latitude (x and y) look swapped: {as_given / len(x):.0%} of the records "
        f"lie in the study area as they are, and {swapped / len(x):.0%} would the other way round. "
        f"Exchange the two column names, or give {axis_options()}. If they are right, leave out "
        "the records from other regions."
    )


def _which_crs(records: pd.DataFrame, layers: Layers) -> Decision:
    x, y = _places(records)
    first = np.argmin(fit_degrees(x, y))
    evidence = (
        f"{_source(records)}: Coordinates such as {x[first]:.10g}, {y[first]:.10g} look like "
        "metres, not degrees, and have no CRS."
    )
    if len(_cells(x, y, None, layers)) > len(x) / 2:
        code = _short_name(layers.grid.crs)
        answer = Answer("they are in the layers' own, where they fit", "occurrence_crs", code)
        return Decision("crs", "records", evidence, others=(answer,))
    example = option("occurrence_crs", "EPSG:32629")
    return Decision("crs", "records", f"{evidence} Give it: UTM zone 29 north is {example}.")


def _misplaced(records: pd.DataFrame, layers: Layers) -> str:
    if beyond_the_area(records, layers).sum() > (records["fate"] == Fate.OFF_GRID).sum():
        return "The study area or region does not reach them."
    if suggestion := snap_suggestion(records, layers):
        count, metres = suggestion
        return f"{option('snap', metres)} would move {count:,} of them to the nearest mapped cell."
    stranded = records[records["fate"].isin([Fate.OFF_GRID, Fate.OUTSIDE_AREA])]
    return _other_sign(stranded, layers) or (
        f"{_extents(records, layers)} Check that both cover the same region, and that "
        f"{option('occurrence_crs')} and {option('layer_crs')} are right."
    )


def _other_sign(records: pd.DataFrame, layers: Layers) -> str | None:
    x, y, crs = _probes(records)
    if len(x) and fit_degrees(x, y).all():
        signs = {"longitudes": (-x, y), "latitudes": (x, -y), "coordinates": (-x, -y)}
        for what, (new_x, new_y) in signs.items():
            # Records on both sides of the meridian or the equator have not lost that sign.
            changed = [old > 0 for old, new in ((x, new_x), (y, new_y)) if new is not old]
            if any(0.2 < each.mean() < 0.8 for each in changed):
                continue
            if _in_area(_cells(new_x, new_y, crs, layers), layers) >= 0.7 * len(x):
                return (
                    f"They would fit if the {what} had the other sign: west and south are negative."
                )
    return None


def _extents(records: pd.DataFrame, layers: Layers) -> str:
    def span(left: float, bottom: float, right: float, top: float) -> str:
        return f"x {left:.7g} to {right:.7g} and y {bottom:.7g} to {top:.7g}"

    x, y = _places(records)
    theirs = f"span {span(x.min(), y.min(), x.max(), y.max())}" if len(x) else "cannot be projected"
    return f"The records {theirs}; the layers span {span(*layers.grid.bounds)}."
