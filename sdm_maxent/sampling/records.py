"""The records that the settings describe: read, placed, checked and thinned."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS

from sdm_maxent.core.scoring import find_patterns
from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.layers.distances import arc, cell_metres, chord, positions
from sdm_maxent.layers.stack import Layers
from sdm_maxent.notes import option
from sdm_maxent.records.columns import Role, Wanted
from sdm_maxent.records.fates import Fate, Suspect, coordinates_of, crs_of, fates_of
from sdm_maxent.records.filters import Filters
from sdm_maxent.records.occurrences import read_table
from sdm_maxent.records.points import reproject
from sdm_maxent.sampling.placement import locate, lost_sign_note
from sdm_maxent.settings import Settings
from sdm_maxent.summaries import RecordCounts

FEWEST_CELLS = 10  # with fewer, nothing is usual or unusual for a species
COARSE = 5  # cells
_MOST_ISOLATED = 50  # so many of the outermost cells are tried
_DEGREE = 111_000  # metres


def mark_suspects(
    records: pd.DataFrame, values: np.ndarray, layers: Layers, leave_out: Collection[Suspect]
) -> pd.DataFrame:
    """One species' located records, with each usable one's kinds under `suspect`, and why."""
    fates = fates_of(records)
    usable = np.flatnonzero(fates == Fate.USED)
    x, y = (axis[usable] for axis in coordinates_of(records))
    # Each cell counts once, so that a pile of duplicates does not make its place usual.
    cells, first, cell_of = np.unique(
        records["cell"].to_numpy()[usable], return_index=True, return_inverse=True
    )
    isolated, extreme = np.full((2, len(cells)), "", object)
    if len(cells) >= FEWEST_CELLS:
        places = positions(*layers.grid.centres(cells), layers.grid.crs)
        for cell, metres in _isolated(places).items():
            isolated[cell] = (
                f"about {_rough(arc(metres, layers.grid.crs) / 1000)} km from any other record"
            )
        for layer in np.flatnonzero(~np.isin(layers.names, layers.categorical)):
            texts = _extreme(values[layer, usable[first]].astype(float), layers.names[layer])
            extreme = _join(extreme, texts, "; ")
    is_shared = records["suspect"].to_numpy()[usable] == Suspect.SHARED
    is_rounded = _rounded(x, y, records.attrs.get("source_crs"), layers)
    found = {
        Suspect.ISOLATED: isolated[cell_of],
        Suspect.EXTREME: extreme[cell_of],
        Suspect.SHARED: np.array(["", Suspect.SHARED.explanation], object)[is_shared * 1],
        Suspect.ROUNDED: np.array(["", Suspect.ROUNDED.explanation], object)[is_rounded * 1],
    }
    kinds, reasons = np.full((2, len(records)), "", object)
    for kind, texts in found.items():
        rows = usable[texts != ""]
        kinds[rows] = _join(kinds[rows], kind.value, ", ")
        reasons[rows] = _join(reasons[rows], texts[texts != ""], "; ")
        if kind in leave_out:
            fates[rows] = Fate.SUSPECT.value
    return records.assign(fate=fates, suspect=kinds, reason=reasons)


def _rough(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.10g}"


def _join(first: np.ndarray, second: np.ndarray | str, mark: str) -> np.ndarray:
    """Each pair of texts as one, with the mark between them where both say something."""
    return first + np.array(["", mark], object)[((first != "") & (second != "")) * 1] + second


def _isolated(places: np.ndarray) -> dict[int, Any]:
    """Those farther from any other than the circle around three quarters is wide, and how far."""
    from_middle = np.linalg.norm(places - np.median(places, axis=0), axis=1)
    width = 2 * np.quantile(from_middle, 0.75)
    outermost = np.argsort(from_middle, kind="stable")[-_MOST_ISOLATED:]
    nearest = {
        index: np.partition(np.linalg.norm(places - places[index], axis=1), 1)[1]
        for index in outermost[from_middle[outermost] > width / 2]
    }
    return {index: distance for index, distance in nearest.items() if distance > width}


def _extreme(values: np.ndarray, layer: str) -> np.ndarray:
    """A text for each value beyond the middle nine tenths by over 1.5 times their span."""
    known, texts = values[~np.isnan(values)], np.full(len(values), "", object)
    if len(known) < FEWEST_CELLS:
        return texts
    low, high = np.quantile(known, 0.05, method="higher"), np.quantile(known, 0.95, method="lower")
    if low == high:
        return texts
    # Pages show this, and an exact value would give away the record's cell.
    digits = -math.floor(math.log10((high - low) / 2))
    for at in np.flatnonzero(np.abs(values - np.clip(values, low, high)) > 1.5 * (high - low)):
        own, least, most = (f"{round(each, digits) + 0:.10g}" for each in (values[at], low, high))
        texts[at] = f"{layer} is {own}, and most records have {least} to {most}"
    return texts


def _rounded(x: np.ndarray, y: np.ndarray, source: CRS | None, layers: Layers) -> np.ndarray:
    """Whether both coordinates, as the file had them, are multiples of a coarse, round step."""
    grid = layers.grid
    coarse = COARSE * cell_metres(grid, x, y)
    x, y = reproject(x, y, grid.crs, source)
    in_degrees = bool(grid.crs and source and source.is_geographic)
    steps = (1, 0.5, 0.1, 0.01, 0.001) if in_degrees else (100_000, 10_000, 1000, 100)
    rounded = np.zeros(len(x), bool)
    for step in steps:
        is_round = [np.abs(axis / step - np.round(axis / step)) < 1e-5 for axis in (x, y)]
        rounded |= is_round[0] & is_round[1] & (step * (_DEGREE if in_degrees else 1) >= coarse)
    return rounded


def thin(records: pd.DataFrame, metres: float = 0, seed: int = 0) -> pd.DataFrame:
    """Mark the duplicates among one species' located records, then thin the rest.

    The records that stay USED are in different cells and at least `metres` apart, and every
    THINNED record is nearer than that to one of them. With a column `step`, this holds within each
    time step. The order of the rows has no say.
    """
    fates, reasons = fates_of(records), records["reason"].to_numpy(object).copy()
    x, y = coordinates_of(records)
    cells, lines = records["cell"].to_numpy(), records["row"].to_numpy()
    steps = np.asarray(records.get("step", np.zeros(len(records), int)))
    used = np.flatnonzero(fates == Fate.USED)
    # A record that was seen in the cell stands for it before one that was snapped there.
    snapped = np.nan_to_num(np.asarray(records.get("snapped_metres", np.zeros(len(records)))))
    used = used[np.lexsort([key[used] for key in (y, x, snapped, cells, steps)])]
    is_first = np.ones(len(used), bool)
    is_first[1:] = (np.diff(cells[used]) != 0) | (np.diff(steps[used]) != 0)
    firsts = used[is_first]

    def leave_out(rows: np.ndarray, kept: np.ndarray, fate: Fate, words: str) -> None:
        numbers, which = np.unique(lines[kept], return_inverse=True)
        texts = np.array([f"{words} row {number}" for number in numbers.tolist()], object)
        fates[rows], reasons[rows] = fate.value, _join(texts[which], reasons[rows], "; ")

    first_of = firsts[np.cumsum(is_first) - 1]
    leave_out(used[~is_first], first_of[~is_first], Fate.DUPLICATE, "in the same cell as")
    if metres > 0 and len(firsts) > 1:
        order = np.random.default_rng(seed).permutation(firsts)
        distance = chord(metres, crs_of(records))
        # Time is one more axis, on which any two steps are too far apart to crowd each other.
        places = positions(x[order], y[order], crs_of(records))
        kept = order[_spaced(np.column_stack([places, 2.0 * distance * steps[order]]), distance)]
        leave_out(order[kept != order], kept[kept != order], Fate.THINNED, "too near")
    return records.assign(fate=fates, reason=reasons)


def _spaced(places: np.ndarray, distance: float) -> np.ndarray:
    """Take the places in order. For each, itself or the earlier one that it is too near.

    Only taken places are searched around, and each place is near few of those, so the work is
    near-linear however dense the places are.
    """
    from scipy.spatial import KDTree

    tree = KDTree(places)
    radius = np.nextafter(distance, 0)
    kept = np.arange(len(places))
    crowded = np.isfinite(tree.query(places, k=[2], distance_upper_bound=distance)[0][:, 0])
    for index in np.flatnonzero(crowded):
        if kept[index] == index:
            kept[tree.query_ball_point(places[index], radius)] = index
    return kept


FILTERS = ("years", "months", "only", "exclude")


def read_records(
    source: Any, settings: Settings, role: Role = Role.RECORDS, modelled: Sequence[str] = ()
) -> pd.DataFrame:
    """The records, or a file beside them. A survey is independent, so it takes no filter."""
    folds = (settings.fold_column,) if settings.fold_column and role == Role.RECORDS else ()
    named = settings.species_column, settings.x_column, settings.y_column, settings.presence_column
    wanted = Wanted(*named, keep=folds, role=role, modelled=tuple(modelled))
    names = ("date_order", "keep_flagged", *(() if role == Role.SURVEY else FILTERS))
    filters = Filters.parse(**{name: getattr(settings, name) for name in names})
    records = read_table(source, wanted, filters, settings.occurrence_crs)
    counts = records["species"][records["fate"] == Fate.USED].value_counts()
    # A batch of a study sees only its own species' rows, so the file's totals go with them.
    records.attrs["totals"] = int((counts > 0).sum()), int(counts.sum())
    return records


def require_group(records: pd.DataFrame, settings: Settings) -> None:
    if settings.has_own_group and records.attrs["totals"][0] < 2:
        raise InputError(
            f"{option('target_group', 'records')} needs other species in the records, to show "
            "where people looked. Add some, or give a file of them."
        )


def chosen_species(records: pd.DataFrame, settings: Settings) -> list[str]:
    """The species asked for, or all. An underscore may stand for a space, and the reverse."""
    names = sorted(records["species"].dropna().unique())
    chosen = []
    for asked in settings.species:
        alike = [name for name in names if name.replace("_", " ") == asked.replace("_", " ")]
        if asked not in names and len(alike) != 1:
            raise unknown_name("species", asked, names)
        chosen.append(asked if asked in names else alike[0])
    return sorted(set(chosen)) or names


def one_species(records: pd.DataFrame, settings: Settings) -> str:
    first, *others = chosen_species(records, settings)
    if others:
        raise InputError(
            f"The records hold {len(others) + 1} species, and this takes one. Choose it with "
            f"{option('species', first)}."
        )
    return first


def located(records: pd.DataFrame, layers: Layers, settings: Settings) -> pd.DataFrame:
    """All the records with their cells, numbered from 0."""
    return locate(records, layers, settings.max_uncertainty).reset_index(drop=True)


def sifted(
    records: pd.DataFrame, values: np.ndarray, layers: Layers, settings: Settings
) -> pd.DataFrame:
    """One species' located records with their last fates. `values` has a column for each."""
    records = mark_suspects(
        records, values, layers, Filters.parse(exclude=settings.exclude).suspects
    )
    records = thin(records, settings.thin, settings.seed)
    if hint := lost_sign_note(records, layers):
        records.attrs["notes"] = (*record_notes(records), hint)
    return records


def record_notes(records: pd.DataFrame) -> list[str]:
    """What was guessed or noticed about the records."""
    return list(records.attrs.get("notes", ()))


def record_counts(records: pd.DataFrame) -> RecordCounts:
    used = records["fate"] == Fate.USED
    suspects = Counter(", ".join(filter(None, records.get("suspect", ()))).split(", "))
    return {
        "read": len(records),
        "used": used.sum().item(),
        "partial": (used & (records["missing_layers"] != "")).sum().item(),
        "fates": records["fate"].value_counts().to_dict(),
        "suspects": {reason.value: suspects[reason] for reason in Suspect if suspects[reason]},
    }


def rows_by_species(records: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each species' rows. Nameless ones go with the species, if there is only one."""
    rows = records.groupby("species").indices
    return dict.fromkeys(rows, np.arange(len(records))) if len(rows) == 1 else rows


def missing_layers(gaps: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """For each record, the layers that it lacks; none for a record that has no cell."""
    patterns, pattern = find_patterns(gaps)
    lists = ["" if lacks.all() else ", ".join(np.array(names)[lacks]) for lacks in patterns]
    return np.array(lists, object)[pattern]
