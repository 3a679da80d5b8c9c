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
    lines = [f"Used {records['used']:,} of {records['read']:,} records."]
    for fate, count in records["fates"].items():
        if fate != Fate.USED:
            lines.append(f"  {count:,} {fate}: {Fate(fate).explanation}")
    lines += [f"The background is {summary['background']['description']}.", _mapped(cells)]
    if records["partial"] or cells["partial"]:
        lines.append(
            f"A tool that needs complete data would have lost {records['partial']:,} of these "
            f"records ({_share(records['partial'], records['used'])}) and {cells['partial']:,} of "
            f"these cells ({_share(cells['partial'], cells['mapped'])})."
        )
    lines += [*summary["notes"], f"Results are in {out / summary['folder']}"]
    return [summary["species"], *(f"  {line}" for line in lines)]


def predict_lines(summary: dict[str, Any], out: Path) -> list[str]:
    cells = summary["cells"]
    lines = [_mapped(cells)]
    if cells["partial"]:
        lines.append(
            f"{cells['partial']:,} of them ({_share(cells['partial'], cells['mapped'])}) lack a "
            "layer; a tool that needs complete data would have left holes there."
        )
    return [*lines, *summary["notes"], f"Results are in {out}"]


def _mapped(cells: dict[str, int]) -> str:
    holes = cells["study_area"] - cells["mapped"]
    left = f", and left {holes:,} that lack a layer as holes" if holes else ""
    return f"Mapped {cells['mapped']:,} cells{left}."


def _share(part: int, whole: int) -> str:
    return "under 1%" if 0 < part < 0.005 * whole else f"{part / max(whole, 1):.0%}"
