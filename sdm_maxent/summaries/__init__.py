"""What each command's summary.json holds. Workflows write it; reports and messages read it."""

import json
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

Summary = Mapping[str, Any]  # of any command


class Closing(TypedDict):
    """How a result was made."""

    settings: dict[str, Any]
    seed: int
    inputs: dict[str, str]  # each file's checksum
    versions: dict[str, str]


class InStudy(TypedDict, total=False):
    """Where a result lies in a study."""

    region: str
    scenario: str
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
    missing_cells: NotRequired[int]
    missing_records: NotRequired[int]
    reach_cells: NotRequired[int]  # how deep into a gap it is estimated from its neighbours
    tested_error: NotRequired[float | None]


class MapFacts(TypedDict, total=False):
    """What comes of mapping. A model of SWD tables has none of it."""

    cells: dict[str, int]
    mapped_km2: float
    suitable_km2: float | None
    novel_km2: float
    novel_km2_by_layer: dict[str, float]
    area_unit: str  # "km2"; or "cells", which every *_km2 then counts, if the grid has no unit
    thin_evidence_km2: float  # suitable, but without the layers that carry most of the model
    unsampled_km2: float  # suitable, in conditions that a given background never reached
    unsampled_mapped_km2: float  # all that lies in such conditions, suitable or not
    coast: dict[str, Any]  # the `side` that is kept, and the gappy `cells_left_out` across it
    patches: dict[str, float]  # `count` and `largest_km2`
    zones: list[dict[str, Any]]  # the rows of zones.csv


def to_json(summary: Any) -> str:
    """Strict JSON, in which a score that could not be computed is null."""
    loose = json.dumps(summary, default=lambda value: value.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2) + "\n"
