from typing import NotRequired

from sdm_maxent.summaries import Closing, LayerFacts, MapFacts


class ProjectionSummary(MapFacts, Closing):
    species: str | None
    threshold: float | None
    layers: dict[str, LayerFacts]
    notes: list[str]
    change: NotRequired[dict[str, float]]
