"""The `predict` command."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sdm_maxent.cli import messages
from sdm_maxent.cli.messages import area_text, mapped_line, suitable_line
from sdm_maxent.cli.terminal import say, showing_progress
from sdm_maxent.report.text.findings import share, shift_of
from sdm_maxent.settings import Settings
from sdm_maxent.study.commands.predict import project
from sdm_maxent.summaries import ProjectionSummary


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
    if unknown := summary.get("novelty_unknown_km2"):
        lines.append(
            f"Novelty is unknown in {area_text(unknown, summary)}, which lack the changing layers."
        )
    if "change" in summary:
        lines += _change_lines(summary)
    if "members" in summary:
        lines += _member_lines(summary)
    return [*lines, *summary["notes"], f"Results are in {out}"]


def _change_lines(summary: ProjectionSummary) -> Iterator[str]:
    change = summary["change"]
    areas = change["lost_km2"], change["kept_km2"], change["gained_km2"]
    lost, kept, gained = (area_text(each, summary) for each in areas)
    yield f"Range change: {lost} lost, {kept} kept, {gained} gained."
    if (reached := change.get("gained_within_reach_km2")) is not None:
        km = summary["settings"]["dispersal"]
        yield f"Of the gain, {area_text(reached, summary)} lie within {km:g} km of present habitat."
    if change["gained_km2"]:
        yield f"With no dispersal, only the {kept} that are kept remain."
    if change.get("lost_novel_km2") or change.get("gained_novel_km2"):
        yield (
            f"{area_text(change['lost_novel_km2'], summary)} of the loss and "
            f"{area_text(change['gained_novel_km2'], summary)} of the gain lie in novel conditions."
        )
    if shift := shift_of(summary):
        yield f"The centre of the range moves {shift}."
    compared = area_text(change["compared_km2"], summary)
    yield f"Change is measured in the {compared} that both times cover."
    if unknown := change["not_compared_km2"]:
        yield (
            f"Change is unknown in {area_text(unknown, summary)}, of which "
            f"{area_text(change['not_compared_suitable_km2'], summary)} are suitable at present."
        )


def _member_lines(summary: ProjectionSummary) -> Iterator[str]:
    names = [member["member"] for member in summary["members"]]
    yield f"The maps are the consensus of {len(names)}: {', '.join(names)}."
    spans = [
        f"{area_text(span[0], summary)} to {area_text(span[1], summary)} {name}"
        for name in ("suitable", "lost", "gained")
        if (span := summary["member_range"].get(f"{name}_km2"))
    ]
    if spans:
        yield f"Singly they give {'; '.join(spans)}. See members.csv and agreement.tif."
