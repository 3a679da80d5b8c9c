from typing import Any

from sdm_maxent.summaries import Closing, RecordCounts


class InspectionSummary(Closing):
    cells: dict[str, int]
    records: RecordCounts
    by_species: dict[str, dict[str, int]]
    layers: dict[str, dict[str, Any]]
    patterns: dict[str, Any]
    little_test: dict[str, float] | None
    contrasts: list[dict[str, Any]]
    collinear: list[dict[str, Any]]
    sketch: list[str]
    notes: list[str]
    advice: list[str]


class ComparisonSummary(Closing):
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
