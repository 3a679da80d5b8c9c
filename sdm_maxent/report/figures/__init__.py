"""The report's figures, as matplotlib Figures that can be changed and saved."""

from sdm_maxent.report.figures.layers import (
    correlation_figure,
    importance_figure,
    jackknife_figure,
    response_figure,
)
from sdm_maxent.report.figures.maps import CLASS_COLOURS as CLASS_COLOURS
from sdm_maxent.report.figures.maps import map_figure
from sdm_maxent.report.figures.scores import null_figure, tuning_figure, validation_figure

__all__ = [
    "correlation_figure",
    "importance_figure",
    "jackknife_figure",
    "map_figure",
    "null_figure",
    "response_figure",
    "tuning_figure",
    "validation_figure",
]
