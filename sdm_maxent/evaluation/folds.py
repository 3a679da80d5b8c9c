"""Dividing a training table into folds for cross-validation."""

from dataclasses import asdict, dataclass, replace
from math import isqrt
from typing import Any, Self

import numpy as np

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.models.protocols import Refittable, training_sample
from sdm_maxent.models.sample import Sample
from sdm_maxent.notes import option

METHODS = ("auto", "block", "checkerboard", "time", "random", "leave-one-out")
FEW_RECORDS = 20  # with fewer, "auto" leaves one out at a time
MAX_FOLDS = 200
FEWEST_BACKGROUND = 20  # points that a fold needs of its own to be scored against them
SQUARES_ACROSS = 8  # of a checkerboard, over the records' extent
SHARED = -1


@dataclass(frozen=True, eq=False)
class Folds:
    """Every fold holds records. Those in space or time hold their part of the background too."""

    method: str
    fold: np.ndarray  # for each point of the sample, from 0; SHARED for background in no fold
    presence: np.ndarray
    names: tuple[str, ...]
    coordinates: np.ndarray  # the sample's

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_spatial(self) -> bool:
        return self.method in ("block", "checkerboard")

    def train(self, fold: int) -> np.ndarray:
        """The points that this fold's model may learn from, as a mask."""
        return self.fold != fold

    def test(self, fold: int) -> np.ndarray:
        """The fold's records, and its background: all of it, if it has too little of its own."""
        own = self.fold == fold
        return own if (own & ~self.presence).sum() >= FEWEST_BACKGROUND else own | ~self.presence

    def within(self, points: np.ndarray, most: int) -> Self:
        """Folds of a part of the sample: those that are left, merged until there are `most`."""
        fold, presence = self.fold[points], self.presence[points]
        held = np.unique(fold[presence])
        if len(held) > 1:
            count = min(len(held), most)
            fold = np.where(np.isin(fold, held), held.searchsorted(fold) % count, SHARED)
        else:  # one fold cannot be tested against itself, so its records take turns
            count = min(int(presence.sum()), most)
            fold = np.where(presence, presence.cumsum() % max(count, 1), SHARED)
        return replace(self, fold=fold, presence=presence, names=_numbered(count))

    def like(self, sample: Sample, seed: int) -> "Folds":
        """Folds of the same kind for other records. Random ones stand in for the user's."""
        method = "random" if self.method == "given" else self.method
        return make_folds(sample, method, max(len(self), 2), seed)

    @property
    def description(self) -> str:
        return {
            "block": f"{len(self)} spatial blocks",
            "checkerboard": f"{len(self)} folds laid out as a checkerboard",
            "time": f"{len(self)} periods of time",
            "random": f"{len(self)} random folds",
            "leave-one-out": "one record left out at a time",
            "given": f"{len(self)} predefined folds",
        }[self.method]


def make_folds(
    sample: Sample, method: str = "auto", count: int = 4, seed: int = 0, labels: Any = None
) -> Folds:
    """Folds for a model's `sample_`. There are fewer than `count` if the records cannot fill them.

    "auto" leaves one out for few records, and otherwise makes blocks, or random folds if the
    sample has no coordinates. `labels` are your own folds instead: one for each record, or one for
    each point to hold background out too.
    """
    if method not in METHODS:
        raise unknown_name("way to make folds", method, METHODS)
    if labels is not None:
        return _given(sample, np.asarray(labels))
    presence, records = sample.presence, int(sample.presence.sum())
    if method == "auto":
        spatial = "block" if sample.coordinates.size else "random"
        method = "leave-one-out" if records < FEW_RECORDS else spatial
    count = records if method == "leave-one-out" else min(count, records)
    _check_count(count, method)

    fold = np.full(len(presence), SHARED)
    if method == "leave-one-out":
        fold[presence] = np.arange(records)
    elif method == "random":
        fold[presence] = np.random.default_rng(seed).permutation(records) % count
    elif method == "time":
        fold = _periods(sample, count)
    else:
        divide = _blocks if method == "block" else _checkerboard
        fold = divide(*_on_a_plane(sample), presence, count)
    # A part with no record is no fold, and its background is never held out.
    held = np.unique(fold[presence])
    fold = np.where(np.isin(fold, held), held.searchsorted(fold), SHARED)
    return Folds(method, fold, presence, _numbered(len(held)), sample.coordinates)


def folds_for(
    model: Refittable, folds: Any = None, count: int | None = None, coordinates: Any = None
) -> Folds:
    """A model's folds: by default those that it was fitted with, or "auto".

    `folds` may be a method's name, or labels as in `make_folds`. `coordinates` are the longitudes
    and the latitudes of the rows of a model that was fitted on a table.
    """
    if isinstance(folds, Folds):
        return folds
    sample = training_sample(model)
    if coordinates is not None:
        places = np.asarray(coordinates, float)
        if places.shape != (2, len(sample.presence)) or not (np.abs(places.T) <= (360, 90)).all():
            raise InputError(
                "coordinates must be (longitudes, latitudes), in degrees, of every row."
            )
        sample = replace(sample, coordinates=places)
    how = asdict(model.about_.folds)
    if folds is not None:
        how |= {"method": folds, "labels": None} if isinstance(folds, str) else {"labels": folds}
    if count is not None:
        how["count"] = count
    return make_folds(sample, seed=model.seed, **how)


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(str(number + 1) for number in range(count))


def _check_count(count: int, method: str) -> None:
    if not 2 <= count <= MAX_FOLDS:
        raise InputError(
            f"Cross-validation takes 2 to {MAX_FOLDS} folds, and {method} would make {count:,}. "
            "Choose other folds."
        )


def _given(sample: Sample, labels: np.ndarray) -> Folds:
    presence = sample.presence
    if labels.shape not in (presence.shape, (presence.sum(),)):
        raise InputError(
            f"Give a fold for each of the {presence.sum():,} records, or for each of the "
            f"{len(presence):,} points, not {labels.size:,} labels."
        )
    labelled = np.ones_like(presence) if labels.shape == presence.shape else presence
    held = np.unique(labels[presence[labelled]])
    _check_count(len(held), "your labels")
    fold = np.full(len(presence), SHARED)
    fold[labelled] = np.where(np.isin(labels, held), held.searchsorted(labels), SHARED)
    return Folds("given", fold, presence, tuple(map(str, held)), sample.coordinates)


def _periods(sample: Sample, count: int) -> np.ndarray:
    """Runs of whole years with about as many records each; or of steps, within a single year."""
    for times in (sample.years, sample.steps) if sample.steps.size else ():
        held, records = np.unique(times[sample.presence], return_counts=True)
        if len(held) > 1:
            middles = (records.cumsum() - records / 2) / records.sum()
            runs = (middles * count).astype(int) if len(held) > count else np.arange(len(held))
            return runs.take(held.searchsorted(times), mode="clip")
    raise InputError(
        "Folds in time need layers that change in time, and records in two or more of their steps. "
        f"With static layers, hold out years by {option('fold_column')}."
    )


def _on_a_plane(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Eastings and northings, with the seam in the widest span of longitude that has no point."""
    if not sample.coordinates.size:
        raise InputError(
            "Spatial folds need coordinates, and this model was fitted on a table without them. "
            "Pass coordinates=(longitudes, latitudes), or use random folds."
        )
    lon, lat = np.nan_to_num(sample.coordinates)
    # Where the study area rings the globe, only the records can say where the seam should be.
    for points in (lon, lon[sample.presence]):
        around = np.sort(points % 360)
        spans = np.diff(around, append=around[0] + 360)
        if spans.max() > 10:
            break
    seam = around[spans.argmax()] + spans.max() / 2
    return (lon - seam) % 360 * np.cos(np.radians(lat[sample.presence].mean())), lat


def _blocks(x: np.ndarray, y: np.ndarray, presence: np.ndarray, count: int) -> np.ndarray:
    """Bands of latitude, each cut by longitude, so that all blocks hold about as many records."""
    blocks = np.array_split(np.arange(count), max(2, isqrt(count)))
    # The tilt orders records of one row or column of cells, and keeps each place in one block.
    band = _cut(y + 1e-8 * x, presence, [len(each) for each in blocks])
    fold = np.empty(len(x), int)
    for number, each in enumerate(blocks):
        here = band == number
        fold[here] = each[0] + _cut((x + 1e-8 * y)[here], presence[here], [1] * len(each))
    return fold


def _cut(position: np.ndarray, presence: np.ndarray, shares: list[int]) -> np.ndarray:
    """Each point's part, of parts that hold these shares of the records, cut midway between two."""
    records = np.sort(position[presence])
    firsts = -(-np.cumsum(shares[:-1], dtype=int) * len(records) // sum(shares))
    firsts = firsts[(firsts > 0) & (firsts < len(records))]
    return ((records[firsts - 1] + records[firsts]) / 2).searchsorted(position)


def _checkerboard(x: np.ndarray, y: np.ndarray, presence: np.ndarray, count: int) -> np.ndarray:
    """Squares that take turns among the folds. They shrink until every fold holds a record."""
    side = max(np.ptp(x[presence]), np.ptp(y[presence]), 1e-9) / max(SQUARES_ACROSS, count)
    for shrunk in side * 0.8 ** np.arange(20):
        across, up = (np.floor((v - v[presence].min()) / shrunk + 0.5).astype(int) for v in (x, y))
        fold = (across + isqrt(count) * up) % count
        if len(np.unique(fold[presence])) == count:
            break
    return fold
