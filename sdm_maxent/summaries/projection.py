"""A projection's summary. The rasters in its folder share one grid:

suitability.tif  the other time; in a set of members, their mean
binary.tif, coverage.tif
novelty.tif      MESS and the limiting layer, nodata where unknown; in a set, the least MESS
present.tif      with `change`: the present's suitability, by the same model
change.tif       with `change`. Band 1: 0 unsuitable in both, 1 lost, 2 kept, 3 gained, 255 no data.
                 Band 2: 0 no caveat, 1 lost or gained in novel conditions, 2 gained but out of
                 reach, 3 unknown (band 1 has no data there), 255 outside both times
agreement.tif    with `members`: the share, from 0 to 1, of those with a value that call it suitable
spread.tif       with `members`: their standard deviation
"""

from typing import NotRequired, TypedDict

from sdm_maxent.summaries import Closing, InStudy, LayerFacts, MapFacts

REDUNDANT = "The fit dropped as redundant"  # starts the note that the page repeats as a caution


class Change(TypedDict):
    """Areas over the cells that could be compared. Lost and kept make up the present's range."""

    lost_km2: float
    kept_km2: float  # which is the whole range of the other time if there is no dispersal
    gained_km2: float  # with unlimited dispersal
    compared_km2: float  # with the cells that are unsuitable in both
    not_compared_km2: float  # unknown: only one time has the cell, or the changing layers lack it
    not_compared_suitable_km2: float  # the part of that which is suitable at present
    lost_novel_km2: NotRequired[float]  # the part of lost_km2 in novel conditions, if MESS is known
    gained_novel_km2: NotRequired[float]  # likewise
    gained_within_reach_km2: NotRequired[float]  # with --dispersal: the part of gained_km2


class Outcome(TypedDict):
    """A row of the table of areas: the change under one assumption about dispersal."""

    dispersal: str  # "unlimited", "limited" (to settings["dispersal"] km) or "none"
    lost_km2: float
    kept_km2: float
    gained_km2: float
    range_km2: float  # kept and gained
    net_share: float | None  # of the present's range: -0.25 is a quarter smaller; None if no range


class Shift(TypedDict):
    """How the centre of the range moves, by area, with unlimited dispersal."""

    km: float
    bearing: float  # degrees clockwise from north
    direction: str  # "north", "north-east" and so on
    present: list[float] | None  # longitude and latitude; None if the layers have no CRS
    projected: list[float] | None


class Member(TypedDict):
    """A row of members.csv. Its map is members/<folder>/suitability.tif."""

    member: str  # what its files have in place of the pattern's fields
    folder: str
    mapped_km2: float
    suitable_km2: float | None  # None if there is no threshold
    novel_km2: NotRequired[float]
    lost_km2: NotRequired[float]  # these three come with `change`
    kept_km2: NotRequired[float]
    gained_km2: NotRequired[float]


class ProjectionSummary(MapFacts, InStudy, Closing):
    species: str | None
    threshold: float | None  # None only for a model that came without its training table
    layers: dict[str, LayerFacts]
    notes: list[str]
    buffer_km: NotRequired[float]  # if the map keeps to the fit's buffer around its records
    novelty_unknown_km2: NotRequired[float]  # mapped, but without the layers that change
    change: NotRequired[Change]  # if there is a present to compare with
    outcomes: NotRequired[list[Outcome]]  # with `change`: unlimited, limited if asked for, none
    shift: NotRequired[Shift]  # with `change`, if both times have a range
    changing_layers: NotRequired[dict[str, float]]  # each one's share of the change, largest first
    members: NotRequired[list[Member]]  # if the layers were a file pattern
    member_range: NotRequired[dict[str, list[float]]]  # the least and most of each km2 of `members`
    unanimous_km2: NotRequired[float]  # suitable in every member that has a value there
