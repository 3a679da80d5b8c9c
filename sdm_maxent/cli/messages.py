"""Closing summaries in plain words."""

from pathlib import Path

from sdm_maxent.records.fates import Fate
from sdm_maxent.report.words.findings import km2, share
from sdm_maxent.summaries import RecordCounts, Summary
from sdm_maxent.summaries.fit import FitSummary
from sdm_maxent.summaries.projection import ProjectionSummary


def layer_lines(summary: Summary) -> list[str]:
    width = max(map(len, summary["layers"]))
    lines = ["Layers:"]
    for name, layer in summary["layers"].items():
        gaps = ""
        if cells := layer.get("missing_cells"):
            gaps = f"missing in {share(cells, summary['cells']['study_area'])} of cells"
        lines.append(f"  {name:{width}}  {layer['type']:11}  {gaps}".rstrip())
    return lines


def fit_lines(summary: FitSummary, out: Path) -> list[str]:
    records, cells = summary["records"], summary.get("cells")
    lines = [*fate_lines(records), f"The background is {summary['background']['description']}."]
    lost = [(records["partial"], records["used"], "records")]
    if cells:
        lines.append(_mapped(cells))
        lost.append((cells["partial"], cells["mapped"], "cells"))
    if any(part for part, *_ in lost):
        parts = [f"{part:,} of these {what} ({share(part, whole)})" for part, whole, what in lost]
        lines.append(f"A tool that needs complete data would have lost {' and '.join(parts)}.")
    lines += [*summary["notes"], *([_suitable(summary)] if cells else [])]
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
    return [f"Used {records['used']:,} of {records['read']:,} records.", *lines]


def predict_lines(summary: ProjectionSummary, out: Path) -> list[str]:
    cells = summary["cells"]
    lines = [_mapped(cells)]
    if cells["partial"]:
        lines.append(
            f"{cells['partial']:,} of them ({share(cells['partial'], cells['mapped'])}) lack a "
            "layer; a tool that needs complete data would have left holes there."
        )
    if summary["threshold"] is not None:
        lines.append(_suitable(summary))
    if novel := summary.get("novel_km2"):
        part, (layer, *_) = share(novel, summary["mapped_km2"]), summary["novel_km2_by_layer"]
        lines.append(
            f"Conditions are new to the model in {part} of the area, most often in {layer}; see "
            "novelty.tif."
        )
    if change := summary.get("change"):
        parts = (f"{_km2(change[f'{name}_km2'])} {name}" for name in ("lost", "kept", "gained"))
        lines.append(f"Range change: {', '.join(parts)}.")
        lines.append(f"That is within the {_km2(change['compared_km2'])} that both maps cover.")
    return [*lines, *summary["notes"], f"Results are in {out}"]


def _suitable(summary: Summary) -> str:
    area = summary["suitable_km2"]
    return (
        f"Suitable area: {_km2(area)}, or {share(area, summary['mapped_km2'])} of the map, at a "
        f"suitability of {summary['threshold']:.3g} or more."
    )


def _km2(area: float) -> str:
    return km2(area).replace("²", "2")  # which every console can show


def _mapped(cells: dict[str, int]) -> str:
    holes = cells["study_area"] - cells["mapped"]
    left = f", and left {holes:,} that lack a layer as holes" if holes else ""
    return f"Mapped {cells['mapped']:,} cells{left}."
