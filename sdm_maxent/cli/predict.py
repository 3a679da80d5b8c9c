"""The `predict` command."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from sdm_maxent.cli import messages
from sdm_maxent.cli.messages import area_text, mapped_line, suitable_line
from sdm_maxent.cli.terminal import say, showing_progress
from sdm_maxent.report.words.findings import share
from sdm_maxent.study.commands.predict import project
from sdm_maxent.study.settings import Settings
from sdm_maxent.summaries.projection import ProjectionSummary


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    with showing_progress():
        summary = project(options.model, options.layers, options.out, settings)
    if rows := summary.get("rows"):
        path = options.out / "predictions.csv"
        say(f"Predicted {rows['predicted']:,} of {rows['read']:,} rows. They are in {path}")
    else:
        say(*messages.layer_lines(summary), "", *_lines(summary, options.out))
    return summary, 0


def _lines(summary: ProjectionSummary, out: Path) -> list[str]:
    cells = summary["cells"]
    lines = [mapped_line(cells)]
    if cells["partial"]:
        lines.append(
            f"{cells['partial']:,} of them ({share(cells['partial'], cells['mapped'])}) lack a "
            "layer; a tool that needs complete data would have left holes there."
        )
    if summary["threshold"] is not None:
        lines.append(suitable_line(summary))
    if novel := summary.get("novel_km2"):
        part, (layer, *_) = share(novel, summary["mapped_km2"]), summary["novel_km2_by_layer"]
        lines.append(
            f"Conditions are new to the model in {part} of the area, most often in {layer}; see "
            "novelty.tif."
        )
    if change := summary.get("change"):
        lines.append(
            f"Range change: {area_text(change['lost_km2'])} lost, {area_text(change['kept_km2'])} "
            f"kept, {area_text(change['gained_km2'])} gained."
        )
        lines.append(
            f"That is within the {area_text(change['compared_km2'])} that both maps cover."
        )
    return [*lines, *summary["notes"], f"Results are in {out}"]
