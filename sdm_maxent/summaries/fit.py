from typing import Any, NotRequired, TypedDict

from sdm_maxent.summaries import Closing, InStudy, LayerFacts, MapFacts, RecordCounts


class ModelFacts(TypedDict):
    features: str
    regularization: float
    entropy: float
    coefficients: dict[str, float]
    gap_terms: dict[str, float]
    parts: int  # how many fits on random parts of the layers are averaged in
    tuning: list[dict[str, Any]] | None


class FitSummary(MapFacts, InStudy, Closing):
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
    fingerprint: str  # of the inputs and settings, by which a stopped run knows its own
    collinearity: dict[str, Any]
    verdict: NotRequired[dict[str, str]]  # these two come with the evaluation
    validation: NotRequired[dict[str, Any]]
