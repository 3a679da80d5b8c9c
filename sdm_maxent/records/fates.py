"""What can become of an input record."""

from enum import StrEnum


class Fate(StrEnum):
    """A record is USED until something rules it out, and keeps the first reason that does."""

    USED = "used"
    DUPLICATE = "duplicate"
    THINNED = "thinned"
    OFF_GRID = "off the grid"
    OUTSIDE_AREA = "outside the study area"
    NO_COORDINATES = "no coordinates"
    BAD_COORDINATES = "bad coordinates"
    ZERO_ZERO = "at 0,0"
    ABSENCE = "absence"
    TOO_UNCERTAIN = "too uncertain"
    NO_SPECIES = "no species"
    INCOMPLETE = "incomplete"
    NO_EFFORT = "no sampling effort"
    NOT_MODELLED = "not modelled"

    @property
    def explanation(self) -> str:
        """One line for summaries, which reads well after a count."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Fate.USED: "used to fit the model",
    Fate.DUPLICATE: "in the same cell as another record of the species",
    Fate.THINNED: "within the thinning distance of a record that was kept",
    Fate.OFF_GRID: "beyond the edges of the layers",
    Fate.OUTSIDE_AREA: "outside the study area, or in a cell where no layer has a value",
    Fate.NO_COORDINATES: "with one or both coordinates blank",
    Fate.BAD_COORDINATES: "with coordinates that are unreadable or impossible",
    Fate.ZERO_ZERO: "at 0,0, which stands for an unknown place",
    Fate.ABSENCE: "marked as an absence, not a presence",
    Fate.TOO_UNCERTAIN: "with a coordinate uncertainty above the limit",
    Fate.NO_SPECIES: "with no species name",
    Fate.INCOMPLETE: "in a cell that lacks a layer, which the listwise method drops",
    Fate.NO_EFFORT: "in a cell where the bias raster has no value",
    Fate.NOT_MODELLED: "of a species that was not asked for or could not be fitted",
}
