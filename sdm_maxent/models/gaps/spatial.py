"""Filling a gap from the cells around it, as a GIS does."""

from sdm_maxent.models.gaps.mean import MeanFill


class SpatialFill(MeanFill):
    """The tiles come filled from their neighbours, and the gaps that remain take the mean."""

    in_brief = "fills from neighbouring cells"
    in_a_paper = (
        "Missing values were filled from cells up to {fill_radius} cells away, and beyond that "
        "with the background's mean or commonest class."
    )
