"""Closing summaries in plain words."""

from pathlib import Path

from sdm_maxent.records.fates import Fate, Suspect
from sdm_maxent.report.text.findings import area, counted, share
from sdm_maxent.summaries import FitSummary, RecordCounts, Summary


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
