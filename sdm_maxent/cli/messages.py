"""Closing summaries in plain words."""

from pathlib import Path
from typing import Any

from sdm_maxent.geo.fates import Fate


def layer_lines(summary: dict[str, Any]) -> list[str]:
    width = max(map(len, summary["layers"]))
    lines = ["Layers:"]
    for name, layer in summary["layers"].items():
        gaps = ""
        if cells := layer.get("missing_cells"):
            gaps = f"missing in {_share(cells, summary['cells']['study_area'])} of cells"
        lines.append(f"  {name:{width}}  {layer['type']:11}  {gaps}".rstrip())
    return lines


def fit_lines(summary: dict[str, Any], out: Path) -> list[str]:
    records, cells = summary["records"], summary["cells"]
    lines = _fate_lines(records)
    lines += [f"The background is {summary['background']['description']}.", _mapped(cells)]
    if records["partial"] or cells["partial"]:
        lines.append(
            f"A tool that needs complete data would have lost {records['partial']:,} of these "
            f"records ({_share(records['partial'], records['used'])}) and {cells['partial']:,} of "
            f"these cells ({_share(cells['partial'], cells['mapped'])})."
        )
    lines += [*summary["notes"], _suitable(summary)]
    if summary["model"]["tuning"]:
        model = summary["model"]
        lines.append(
            f"Tuning chose --features {model['features']} --regularization "
            f"{model['regularization']:g}."
        )
    if verdict := summary.get("verdict"):
        lines.append(f"Verdict: {verdict['grade']}. {verdict['text']}")
    lines.append(f"Results are in {out / summary['folder']}{'; open report.html' * bool(verdict)}")
    return [summary["species"], *(f"  {line}" for line in lines)]


def table_fit_lines(summary: dict[str, Any], out: Path) -> list[str]:
    records, background = summary["records"], summary["background"]
    lines = _fate_lines(records)
    if records["partial"]:
        lines.append(
            f"A tool that needs complete data would have lost {records['partial']:,} of them."
        )
    lines.append(f"The background is {background['cells']:,} of {background['read']:,} rows.")
    if (auc := summary["scores"].get("auc", 0)) > 0:
        lines.append(f"The AUC on held-out records is {auc:.3f}.")
    lines.append(f"Results are in {out / summary['folder']}; for a map, run predict on rasters.")
    return [summary["species"], *(f"  {line}" for line in lines)]


def _fate_lines(records: dict[str, Any]) -> list[str]:
    unused = {fate: count for fate, count in records["fates"].items() if fate != Fate.USED}
    lines = [f"  {count:,} {fate}: {Fate(fate).explanation}" for fate, count in unused.items()]
    return [f"Used {records['used']:,} of {records['read']:,} records.", *lines]


def predict_lines(summary: dict[str, Any], out: Path) -> list[str]:
    cells = summary["cells"]
    lines = [_mapped(cells)]
    if cells["partial"]:
        lines.append(
            f"{cells['partial']:,} of them ({_share(cells['partial'], cells['mapped'])}) lack a "
            "layer; a tool that needs complete data would have left holes there."
        )
    if summary["threshold"] is not None:
        lines.append(_suitable(summary))
    if novel := summary.get("novel_km2"):
        share, (layer, *_) = _share(novel, summary["mapped_km2"]), summary["novel_km2_by_layer"]
        lines.append(
            f"Conditions are new to the model in {share} of the area, most often in {layer}; see "
            "novelty.tif."
        )
    if change := summary.get("change"):
        parts = (f"{_km2(change[f'{name}_km2'])} {name}" for name in ("lost", "kept", "gained"))
        lines.append(f"Range change: {', '.join(parts)}.")
        lines.append(f"That is within the {_km2(change['compared_km2'])} that both maps cover.")
    return [*lines, *summary["notes"], f"Results are in {out}"]


def _suitable(summary: dict[str, Any]) -> str:
    area = summary["suitable_km2"]
    return (
        f"Suitable area: {_km2(area)}, or {_share(area, summary['mapped_km2'])} of the map, at a "
        f"suitability of {summary['threshold']:.3g} or more."
    )


def _km2(area: float) -> str:
    return f"{area:,.0f} km2" if area >= 100 else f"{area:.3g} km2"


def _mapped(cells: dict[str, int]) -> str:
    holes = cells["study_area"] - cells["mapped"]
    left = f", and left {holes:,} that lack a layer as holes" if holes else ""
    return f"Mapped {cells['mapped']:,} cells{left}."


def _share(part: float, whole: float) -> str:
    return "under 1%" if 0 < part < 0.005 * whole else f"{part / (whole or 1):.0%}"
