"""The page of the `inspect` command."""

from pathlib import Path
from typing import Any

from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.maps import single_map
from sdm_maxent.report.pages.pictures import publish
from sdm_maxent.report.pages.rendering import write_page
from sdm_maxent.report.words.gap_advice import findings, headline
from sdm_maxent.summaries.gaps import InspectionSummary


def write_inspect_page(folder: Path, summary: InspectionSummary, records: Any) -> None:
    """The folder already holds coverage.tif. `records` are (x, y) in its CRS."""
    atlas = Atlas(folder / "coverage.tif", records, summary["settings"])
    write_page(
        folder / "report.html",
        "inspect.html",
        title="What the gaps cost",
        headline=headline(summary),
        summary=summary,
        atlas=atlas,
        pictures=publish(folder, [("map", single_map(atlas, "coverage", has_records=True))]),
        sections=findings(summary),
    )
