"""What each command's summary.json holds. Workflows write it; reports and messages read it.

docs/results.md describes the rasters that these figures are counted from.
"""

import json
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

Summary = Mapping[str, Any]  # of any command


class Provenance(TypedDict):
    """How a result was made."""

    settings: dict[str, Any]
    seed: int
    inputs: dict[str, str]  # each file's checksum
    versions: dict[str, str]


class InStudy(TypedDict, total=False):
    """Where a result lies in a study."""

    region: str
    scenario: str
    fit_page: str  # of a projection: the link from its folder to its model's report
    scenario_fields: Mapping[str, str]  # of a set, such as {"ssp": "ssp245"}
    study_page: str  # the link from its folder to the study's index


class RecordCounts(TypedDict):
    read: int
    used: int
    partial: int  # used, in a cell that lacks a layer
    fates: dict[str, int]
    suspects: NotRequired[dict[str, int]]  # by reason, of which a record may have several


class LayerFacts(TypedDict):
    type: str
    read_from: NotRequired[str]  # in a projection; of a set, its first member's
    made: NotRequired[str]  # of a derived layer: how, in a sentence
    missing_cells: NotRequired[int]
    missing_records: NotRequired[int]
    reach_cells: NotRequired[int]  # how deep into a gap it is estimated from its neighbours
    tested_error: NotRequired[float | None]


class MapFacts(TypedDict, total=False):
    """What comes of mapping. A model of SWD tables has none of it."""

    cells: dict[str, int]
    study_area_km2: float  # mapped and unmapped; with `change`, all that either time has
    mapped_km2: float
    unmapped_km2: float  # for want of a layer, or left out as novel
    suitable_km2: float | None
    suitable_by_evidence_km2: dict[str, float]  # measured, estimated and missing add up to it
    suitable_familiar_km2: float  # and so do these three
    suitable_novel_km2: float
    suitable_novelty_unknown_km2: float
    novel_km2: float  # of the study area, suitable or not
    novelty_unknown_km2: float  # likewise: it lacks a layer that may be novel
    novel_km2_by_layer: dict[str, float]
    area_unit: str  # "km2"; or "cells", which every *_km2 then counts, if the grid has no unit
    thin_evidence_km2: float  # suitable, but without the layers that carry most of the model
    unsampled_km2: float  # suitable, in conditions that a given background never reached
    unsampled_mapped_km2: float  # all that lies in such conditions, suitable or not
    coast: dict[str, Any]  # the `side` that is kept, and the gappy `cells_left_out` across it
    patches: dict[str, float]  # `count` and `largest_km2`
    time: dict[str, Any]  # of series: what was mapped, and in `maps` the rows of times.csv
    zones: list[dict[str, Any]]  # the rows of zones.csv
    protected_km2: float  # suitable, and in any zone; of series, in an average step
    protected_share: float | None  # of all that is suitable


def to_json(summary: Any) -> str:
    """Strict JSON, in which a score that could not be computed is null."""
    loose = json.dumps(summary, default=lambda value: value.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2) + "\n"


def survey_scores(summary: Summary) -> dict[str, float]:
    """The main ones, as they are named among other scores."""
    survey = summary.get("survey", {})
    names = "auc", "correlation", "tss", "omission", "boyce"
    return {f"survey_{name}": survey[name] for name in names if name in survey}


class ModelFacts(TypedDict):
    features: str
    regularization: float
    entropy: float
    coefficients: dict[str, float]
    gap_terms: dict[str, float]
    averaged: bool  # by a penalty on each layer's variance
    parts: int  # of a model of format 2: the fits on random parts of the layers in its mean
    tuning: list[dict[str, Any]] | None


class FitSummary(MapFacts, InStudy, Provenance):
    species: str
    folder: str
    records: RecordCounts
    background: dict[str, Any]
    layers: dict[str, LayerFacts]
    model: ModelFacts
    threshold: float
    threshold_rule: str | float
    scores: dict[str, float]
    notes: list[str]
    collinearity: dict[str, Any]
    verdict: NotRequired[dict[str, str]]  # these two come with the evaluation
    validation: NotRequired[dict[str, Any]]
    survey: NotRequired[dict[str, float]]  # the row of survey.csv


class InspectionSummary(Provenance):
    cells: dict[str, int]
    records: RecordCounts
    by_species: dict[str, dict[str, int]]
    layers: dict[str, dict[str, Any]]
    patterns: dict[str, Any]
    little_test: dict[str, float] | None
    contrasts: list[dict[str, Any]]
    collinear: list[dict[str, Any]]
    sketch: list[str]
    time: NotRequired[dict[str, str]]  # of series, whose counts of cells are of an average step
    notes: list[str]
    advice: list[str]


class ComparisonSummary(Provenance):
    species: str
    folder: str
    verdict: dict[str, Any]
    records: RecordCounts
    cells: dict[str, int]
    background: str
    methods: dict[str, dict[str, Any]]
    not_fitted: dict[str, str]
    held_out: dict[str, str] | None
    recovery: dict[str, Any] | None
    sensitivity: dict[str, Any]
    notes: list[str]


class Change(TypedDict):
    """The present's range is lost, kept or not compared; the other is kept, gained or so."""

    present_km2: float
    lost_km2: float
    kept_km2: float  # which is the whole range of the other time if there is no dispersal
    gained_km2: float  # with unlimited dispersal
    compared_km2: float  # with the cells that are unsuitable in both
    not_compared_km2: float  # unknown: only one time has the cell, or the changing layers lack it
    not_compared_suitable_km2: float  # the part of that which is suitable at present
    not_compared_projected_km2: float  # and the part that is suitable in the other time
    lost_novel_km2: NotRequired[float]  # the part of lost_km2 in novel conditions, if MESS is known
    kept_novel_km2: NotRequired[float]  # likewise
    gained_novel_km2: NotRequired[float]
    gained_within_reach_km2: NotRequired[float]  # with --dispersal: the part of gained_km2
    # With `members`: the classes of kept.tif, which add up to lost_km2 and kept_km2.
    lost_by_all_km2: NotRequired[float]
    kept_by_some_km2: NotRequired[float]
    kept_where_mapped_km2: NotRequired[float]  # by every member with a value, but some have none
    kept_by_all_km2: NotRequired[float]


class DispersalOutcome(TypedDict):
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


class ProjectionSummary(MapFacts, InStudy, Provenance):
    species: str | None
    projected_on: str  # what the names of the layers' files or folders share; empty for arrays
    threshold: float | None  # None only for a model that came without its training table
    layers: dict[str, LayerFacts]
    notes: list[str]
    model_verdict: NotRequired[dict[str, str]]  # that of the fit
    verdict: NotRequired[dict[str, str]]  # of the transfer; these come with a survey
    scores: NotRequired[dict[str, float]]
    survey: NotRequired[dict[str, float]]  # the row of survey.csv
    buffer_km: NotRequired[float]  # if the map keeps to the fit's buffer around its records
    change: NotRequired[Change]  # if there is a present to compare with
    outcomes: NotRequired[
        list[DispersalOutcome]
    ]  # with `change`: unlimited, limited if asked for, none
    shift: NotRequired[Shift]  # with `change`, if both times have a range
    changing_layers: NotRequired[dict[str, float]]  # each one's share of the change, largest first
    members: NotRequired[list[Member]]  # if the layers were a file pattern
    member_range: NotRequired[dict[str, list[float]]]  # least and most, over the same cells
    unanimous_km2: NotRequired[float]  # suitable in every member that has a value there
