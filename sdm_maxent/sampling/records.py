"""The records that the settings describe: read, placed, checked and thinned."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS

from sdm_maxent.core.scoring import find_patterns
from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.layers.distances import cell_metres, chord, positions
from sdm_maxent.layers.stack import Layers
from sdm_maxent.records.columns import Role
from sdm_maxent.records.fates import Fate, Suspect, coordinates_of, crs_of, fates_of
from sdm_maxent.records.filters import Filters
from sdm_maxent.records.occurrences import read_occurrences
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
    """One species' located records, with each usable one's reasons under `suspect`."""
    fates = fates_of(records)
    usable = np.flatnonzero(fates == Fate.USED)
    x, y = (axis[usable] for axis in coordinates_of(records))
    # Each cell counts once, so that a pile of duplicates does not make its place usual.
    cells, first, cell_of = np.unique(
        records["cell"].to_numpy()[usable], return_index=True, return_inverse=True
    )
    isolated, extreme = np.zeros((2, len(cells)), bool)
    if len(cells) >= FEWEST_CELLS:
        isolated = _isolated(positions(*layers.grid.centres(cells), layers.grid.crs))
        for layer in np.flatnonzero(~np.isin(layers.names, layers.categorical)):
            extreme |= _extreme(values[layer, usable[first]].astype(float))
    found = {
        Suspect.ISOLATED: isolated[cell_of],
        Suspect.EXTREME: extreme[cell_of],
        Suspect.SHARED: records["suspect"].to_numpy()[usable] == Suspect.SHARED,
        Suspect.ROUNDED: _rounded(x, y, records.attrs.get("source_crs"), layers),
    }
    reasons = np.full(len(records), "", object)
    for reason, is_so in found.items():
        rows = usable[is_so]
        reasons[rows] = [f"{earlier}, {reason}".removeprefix(", ") for earlier in reasons[rows]]
        if reason in leave_out:
            fates[rows] = Fate.SUSPECT.value
    return records.assign(fate=fates, suspect=reasons)


def _isolated(places: np.ndarray) -> np.ndarray:
    """Farther from the nearest other than the circle around three quarters of them is wide."""
    from_middle = np.linalg.norm(places - np.median(places, axis=0), axis=1)
    width = 2 * np.quantile(from_middle, 0.75)
    isolated = np.zeros(len(places), bool)
    outermost = np.argsort(from_middle, kind="stable")[-_MOST_ISOLATED:]
    for index in outermost[from_middle[outermost] > width / 2]:
        isolated[index] = (np.linalg.norm(places - places[index], axis=1) <= width).sum() == 1
    return isolated


def _extreme(values: np.ndarray) -> np.ndarray:
    """Beyond the middle nine tenths by more than one and a half times their span."""
    known = values[~np.isnan(values)]
    if len(known) < FEWEST_CELLS:
        return np.zeros(len(values), bool)
    low, high = np.quantile(known, 0.05, method="higher"), np.quantile(known, 0.95, method="lower")
    margin = 1.5 * (high - low) or np.inf
    return (values < low - margin) | (values > high + margin)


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
    THINNED record is nearer than that to one of them. The order of the rows has no say.
    """
    fates = fates_of(records)
    cells = records["cell"].to_numpy()
    x, y = coordinates_of(records)
    used = np.flatnonzero(fates == Fate.USED)
    # A record that was seen in the cell stands for it before one that was snapped there.
    snapped = np.nan_to_num(np.asarray(records.get("snapped_metres", np.zeros(len(records)))))
    used = used[np.lexsort((y[used], x[used], snapped[used], cells[used]))]
    kept = used[np.unique(cells[used], return_index=True)[1]]
    fates[used] = Fate.DUPLICATE.value
    if metres > 0 and len(kept) > 1:
        fates[kept] = Fate.THINNED.value
        kept = np.random.default_rng(seed).permutation(kept)
        places = positions(x[kept], y[kept], crs_of(records))
        kept = kept[_spaced(places, chord(metres, crs_of(records)))]
    fates[kept] = Fate.USED.value
    return records.assign(fate=fates)


def _spaced(places: np.ndarray, distance: float) -> np.ndarray:
    """Take the places in order, passing over those too near one already taken.

    Only taken places are searched around, and each place is near few of those, so the work is
    near-linear however dense the places are.
    """
    from scipy.spatial import KDTree

    tree = KDTree(places)
    radius = np.nextafter(distance, 0)
    is_kept = np.ones(len(places), dtype=bool)
    crowded = np.isfinite(tree.query(places, k=[2], distance_upper_bound=distance)[0][:, 0])
    for index in np.flatnonzero(crowded):
        if is_kept[index]:
            is_kept[tree.query_ball_point(places[index], radius)] = False
            is_kept[index] = True
    return is_kept


FILTERS = ("years", "months", "only", "exclude")


def read_records(source: Any, settings: Settings, role: Role = Role.RECORDS) -> pd.DataFrame:
    """The records, or a file beside them. A survey is independent, so it takes no filter."""
    names = ["occurrence_crs", "species_column", "x_column", "y_column", "presence_column"]
    names += ["keep_flagged", *(() if role == Role.SURVEY else FILTERS)]
    folds = [settings.fold_column] if settings.fold_column and role == Role.RECORDS else []
    options = {name: getattr(settings, name) for name in names}
    keep = role == Role.SURVEY or folds
    records = read_occurrences(source, **options, keep=keep, role=role, geometry=False)
    counts = records["species"][records["fate"] == Fate.USED].value_counts()
    # A batch of a study sees only its own species' rows, so the file's totals go with them.
    records.attrs["totals"] = int((counts > 0).sum()), int(counts.sum())
    return records


def require_group(records: pd.DataFrame, settings: Settings) -> None:
    if settings.has_own_group and records.attrs["totals"][0] < 2:
        raise InputError(
            "--target-group records needs other species in the records, to show where people "
            "looked. Add some, or give a file of them."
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
            f"--species, or species={first!r} in Python."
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
