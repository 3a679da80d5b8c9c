"""What can become of an input record."""

from enum import StrEnum
from typing import Any, Self

import numpy as np


class Step(StrEnum):
    """The steps at which records are left out, in order."""

    READ = "read"  # not a presence of a species at a place
    FILTERED = "filtered"  # by the user's choice
    FLAGGED = "flagged"  # not a wild presence at that place
    PLACED = "placed"  # in no cell that the model can use
    THINNED = "thinned"


class Fate(StrEnum):
    """A record is USED until something rules it out, and keeps the first reason that does."""

    step: Step | None
    explanation: str  # one line for summaries, which reads well after a count

    def __new__(cls, value: str, step: Step | None = None, explanation: str = "") -> Self:
        fate = str.__new__(cls, value)
        fate._value_, fate.step, fate.explanation = value, step, explanation
        return fate

    USED = "used", None, "used to fit the model"
    DUPLICATE = "duplicate", Step.THINNED, "in the same cell as another record of the species"
    THINNED = "thinned", Step.THINNED, "within the thinning distance of a record that was kept"
    OFF_GRID = "off the grid", Step.PLACED, "beyond the edges of the layers"
    OUTSIDE_AREA = (
        "outside the study area",
        Step.PLACED,
        "outside the study area, or in a cell where no layer has a value",
    )
    NO_COORDINATES = "no coordinates", Step.READ, "with one or both coordinates blank"
    BAD_COORDINATES = (
        "bad coordinates",
        Step.READ,
        "with coordinates that are unreadable or impossible",
    )
    ZERO_ZERO = "at 0,0", Step.READ, "at 0,0, which stands for an unknown place"
    ABSENCE = "absence", Step.READ, "marked as an absence, not a presence"
    TOO_UNCERTAIN = (
        "too uncertain",
        Step.FLAGGED,
        "obscured, or with a coordinate uncertainty above the limit",
    )
    NO_SPECIES = "no species", Step.READ, "with no species name"
    INCOMPLETE = (
        "incomplete",
        Step.PLACED,
        "in a cell that lacks a layer, which the listwise method drops",
    )
    NO_EFFORT = "no sampling effort", Step.PLACED, "in a cell where the bias raster has no value"
    NOT_MODELLED = (
        "not modelled",
        Step.FILTERED,
        "of a species that was not asked for or could not be fitted",
    )
    OTHER_YEAR = "other year", Step.FILTERED, "from outside the chosen years"
    OTHER_MONTH = "other month", Step.FILTERED, "from outside the chosen months"
    UNDATED = "undated", Step.FILTERED, "with no date exact enough for the chosen years or months"
    NOT_CHOSEN = "not chosen", Step.FILTERED, "without a value that --only asks for"
    EXCLUDED = "excluded", Step.FILTERED, "with a value that --exclude names"
    FOSSIL = "fossil", Step.FLAGGED, "marked as a fossil"
    LIVING_COLLECTION = "living collection", Step.FLAGGED, "from a zoo, garden or seed bank"
    CAPTIVE = "captive or cultivated", Step.FLAGGED, "marked as captive or cultivated"
    REJECTED = "rejected", Step.FLAGGED, "with an identification that was rejected"
    WRONG_COUNTRY = "wrong country", Step.FLAGGED, "with coordinates outside the stated country"
    CENTROID = "centroid", Step.FLAGGED, "placed at the centre of a country or province"
    SUSPECT = "suspect", Step.FLAGGED, "marked as suspect, and left out by --exclude"


class Suspect(StrEnum):
    """Why a record deserves a second look. It is used all the same, unless the user says not."""

    ISOLATED = "isolated"
    EXTREME = "extreme"
    SHARED = "shared"
    ROUNDED = "rounded"

    @property
    def explanation(self) -> str:
        return {
            Suspect.ISOLATED: "far from all the species' other records",
            Suspect.EXTREME: "in extreme conditions for the species",
            Suspect.SHARED: "at a point that many species share",
            Suspect.ROUNDED: "with coordinates rounded far coarser than the cells",
        }[self]


def fates_of(records: Any) -> np.ndarray:
    """The records' fates, as an array that is safe to change."""
    # Not `to_numpy(copy=True)`: once unpickled, a text column of pandas 3 gives its own memory.
    return records["fate"].to_numpy(dtype=object).copy()
