"""Closing summaries in plain words."""

from collections.abc import Iterator
from pathlib import Path

from sdm_maxent.cli.terminal import paragraph, section_lines
from sdm_maxent.records.fates import Fate, Suspect
from sdm_maxent.report.text.findings import area, counted, share, shift_of
from sdm_maxent.report.text.gaps import scoreboard
from sdm_maxent.summaries import (
    ComparisonSummary,
    FitSummary,
    ProjectionSummary,
    RecordCounts,
    Summary,
)


def layer_lines(summary: Summary) -> list[str]:
    width = max(map(len, summary["layers"]))
    lines = ["Layers:"]
    for name, layer in summary["layers"].items():
        gaps = ""
        if cells := layer.get("missing_cells"):
            gaps = f"missing in {share(cells, summary['cells']['study_area'])} of cells"
            if reach := layer.get("reach_cells"):
                gaps += f", estimated up to {counted(reach, 'cell')} into a gap"
        lines.append(f"  {name:{width}}  {layer['type']:11}  {gaps}".rstrip())
    return lines


def fit_lines(summary: FitSummary, out: Path) -> list[str]:
    records, cells = summary["records"], summary.get("cells")
    lines = [*fate_lines(records), f"The background is {summary['background']['description']}."]
    lost = [(records["partial"], records["used"], "records")]
    if cells:
        lines.append(mapped_line(cells))
        lost.append((cells["partial"], cells["mapped"], "cells"))
    if any(part for part, *_ in lost):
        parts = [f"{part:,} of these {what} ({share(part, whole)})" for part, whole, what in lost]
        lines.append(f"A tool that needs complete data would have lost {' and '.join(parts)}.")
    lines += [*summary["notes"], *([suitable_line(summary)] if cells else [])]
    if summary["model"]["tuning"]:
        model = summary["model"]
        lines.append(
            f"Tuning chose --features {model['features']} --regularization "
            f"{model['regularization']:g}."
        )
    if verdict := summary.get("verdict"):
        lines.append(f"Verdict: {verdict['grade']}. {verdict['text']}")
    then = "; open report.html" * bool(verdict) if cells else "; for a map, run predict on rasters."
    lines.append(f"Results are in {out / summary['folder']}{then}")
    return [summary["species"], *(f"  {line}" for line in lines)]


def fate_lines(records: RecordCounts) -> list[str]:
    unused = {fate: count for fate, count in records["fates"].items() if fate != Fate.USED}
    lines = [f"  {count:,} {fate}: {Fate(fate).explanation}" for fate, count in unused.items()]
    if suspects := records.get("suspects"):
        found = "; ".join(
            f"{n:,} {why} ({Suspect(why).explanation})" for why, n in suspects.items()
        )
        lines.append(f"Marked as suspect in records.gpkg: {found}.")
        if Fate.SUSPECT not in unused:
            options = " ".join(f"--exclude suspect={why}" for why in suspects)
            lines[-1] += f" To leave these out, add {options}."
    return [f"Used {records['used']:,} of {records['read']:,} records.", *lines]


def suitable_line(summary: Summary) -> str:
    size, whole = summary["suitable_km2"], summary["mapped_km2"]
    return (
        f"Suitable area: {area_text(size, summary)}, or {share(size, whole)} of the map, at a "
        f"suitability of {summary['threshold']:.3g} or more."
    )


def area_text(size: float, summary: Summary) -> str:
    return area(size, summary).replace("²", "2")  # which every console can show


def mapped_line(cells: dict[str, int]) -> str:
    holes = cells["study_area"] - cells["mapped"]
    left = f", and left {holes:,} that lack a layer as holes" if holes else ""
    return f"Mapped {cells['mapped']:,} cells{left}."


def projection_lines(summary: ProjectionSummary, out: Path) -> list[str]:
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


def comparison_lines(summary: ComparisonSummary) -> list[str]:
    records, verdict = summary["records"], summary["verdict"]
    lines = section_lines(scoreboard(summary)) if summary["held_out"] else ["", summary["species"]]
    lines += [f"  {line}" for line in fate_lines(records)]
    for note in (*summary["notes"], *summary["not_fitted"].values()):
        lines += paragraph(note)
    how = verdict["options"] and f" Give 'fit' the option {verdict['options']}"
    lines += ["", f"  {verdict['headline']}{how}"]
    return lines + [line for reason in verdict["reasons"] for line in paragraph(reason, "  - ")]
