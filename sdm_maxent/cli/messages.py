"""Closing summaries in plain words."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from sdm_maxent.cli.terminal import paragraph, section_lines
from sdm_maxent.records.fates import Fate, Suspect
from sdm_maxent.report.text import headlines
from sdm_maxent.report.text.findings import area, counted, share
from sdm_maxent.report.text.gaps import scoreboard
from sdm_maxent.report.text.methods import corrects_bias
from sdm_maxent.summaries import (
    ComparisonSummary,
    FitSummary,
    ProjectionSummary,
    RecordCounts,
    Summary,
)

BIAS_ADVICE = (
    "Nothing corrects for where people looked. That often gains more than any other setting: give "
    "records of species collected the same way as --target-group."
)


def layer_lines(summary: Summary) -> list[str]:
    width = max(map(len, summary["layers"]))
    lines = ["Layers:"]
    for name, layer in summary["layers"].items():
        gaps = ""
        if cells := layer.get("missing_cells"):
            gaps = f"missing in {share(cells, summary['cells']['study_area'])} of cells"
            gaps += " in an average step" * (name in summary.get("time", {}).get("series", ()))
            if reach := layer.get("reach_cells"):
                gaps += f", estimated up to {counted(reach, 'cell')} into a gap"
        lines.append(f"  {name:{width}}  {layer['type']:11}  {gaps}".rstrip())
    return lines


def fit_lines(summary: FitSummary, out: Path) -> list[str]:
    records, cells = summary["records"], summary.get("cells")
    lines = [*fate_lines(records), f"The background is {summary['background']['description']}."]
    if cells and not corrects_bias(summary):
        lines.append(BIAS_ADVICE)
    lines += [_kept_line(summary), *summary["notes"], *(_map_lines(summary) if cells else ())]
    if summary["model"]["tuning"]:
        model = summary["model"]
        lines.append(
            f"Tuning chose --features {model['features']} --regularization "
            f"{model['regularization']:g}."
        )
    lines.append(_verdict_line("Verdict", verdict := summary.get("verdict")))
    then = "; open report.html" * bool(verdict) if cells else "; for a map, run predict on rasters."
    lines.append(f"Results are in {out / summary['folder']}{then}")
    return [summary["species"], *(f"  {line}" for line in _for_a_console(lines))]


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


def projection_lines(summary: ProjectionSummary, out: Path) -> list[str]:
    lines = [_kept_line(summary), *summary["notes"], *_map_lines(summary)]
    lines += _change_lines(summary) if "change" in summary else ()
    lines += _member_lines(summary) if "members" in summary else ()
    lines.append(_verdict_line("The model's verdict", summary.get("model_verdict")))
    lines.append(_verdict_line("Verdict on this map", summary.get("verdict")))
    return _for_a_console([*lines, f"Results are in {out}"])


def _verdict_line(title: str, verdict: Summary | None) -> str:
    return f"{title}: {verdict['grade']}. {verdict['text']}" if verdict else ""


def _for_a_console(lines: Iterable[str]) -> list[str]:
    return [line.replace("km²", "km2") for line in lines if line]


def _kept_line(summary: Summary) -> str:
    """What was mapped, and what of it a tool that needs complete data would not have."""
    records, cells, lost = summary.get("records"), summary.get("cells"), []
    if records and (part := records["partial"]):
        lost.append(f"{part:,} of these records ({share(part, records['used'])})")
    if time := summary.get("time"):
        if (gappy := 1 - time["measured_share"]) > 1e-6:
            lost.append(f"{share(gappy, 1)} of the map in an average step")
    elif cells and (part := cells["partial"]):
        lost.append(f"{part:,} of these cells ({share(part, cells['mapped'])})")
    steps = f" in {time['mapped']}" if time else ""
    said = [f"Mapped {cells['mapped']:,} cells{steps}."] if cells else []
    if lost:
        said.append(f"A tool that needs complete data would have lost {' and '.join(lost)}.")
    return " ".join(said)


def _map_lines(summary: Summary) -> Iterator[str]:
    yield from (headlines.unmapped(summary), headlines.suitable(summary))
    yield from (headlines.evidence(summary), headlines.protected(summary))
    weak = headlines.weak_habitat(summary)
    yield from (words for words in weak if weak[words] >= headlines.WORTH_SAYING)
    doubtful = summary.get("novel_km2", 0) + summary.get("novelty_unknown_km2", 0)
    # A fit's background is a sample, so a few cells always lie beyond it.
    if "records" not in summary or doubtful >= headlines.WORTH_SAYING * summary["study_area_km2"]:
        yield from (headlines.novel_habitat(summary), headlines.novelty(summary))


def _change_lines(summary: Summary) -> Iterator[str]:
    change = summary["change"]
    sizes = {name.removesuffix("_km2"): area(size, summary) for name, size in change.items()}
    yield "Range change: {lost} lost, {kept} kept, {gained} gained.".format_map(sizes)
    yield from (headlines.loss(summary), headlines.kept_by_all(summary), headlines.outcome(summary))
    yield headlines.change_of_means(summary)
    if reached := sizes.get("gained_within_reach"):
        km = summary["settings"]["dispersal"]
        yield f"Of the gain, {reached} lie within {km:g} km of present habitat."
    if change.get("lost_novel_km2") or change.get("gained_novel_km2"):
        yield (
            f"{sizes['lost_novel']} of the loss and {sizes['gained_novel']} of the gain lie in "
            "novel conditions."
        )
    if change["not_compared_km2"]:
        yield (
            f"Change is unknown in {sizes['not_compared']}, of which "
            f"{sizes['not_compared_suitable']} are suitable at present."
        )


def _member_lines(summary: Summary) -> Iterator[str]:
    names = [member["member"] for member in summary["members"]]
    yield f"The maps are the consensus of {len(names)}: {', '.join(names)}."
    spans = [
        f"{area(span[0], summary)} to {area(span[1], summary)} {name}"
        for name in ("suitable", "lost", "gained")
        if (span := summary["member_range"].get(f"{name}_km2"))
    ]
    if spans:
        yield f"Singly they give {'; '.join(spans)}. See members.csv and agreement.tif."
    yield headlines.partial_members(summary)


def comparison_lines(summary: ComparisonSummary) -> list[str]:
    records, verdict = summary["records"], summary["verdict"]
    lines = section_lines(scoreboard(summary)) if summary["held_out"] else ["", summary["species"]]
    lines += [f"  {line}" for line in fate_lines(records)]
    for note in (*summary["notes"], *summary["not_fitted"].values()):
        lines += paragraph(note)
    how = verdict["options"] and f" Give 'fit' the option {verdict['options']}"
    lines += ["", f"  {verdict['headline']}{how}"]
    return lines + [line for reason in verdict["reasons"] for line in paragraph(reason, "  - ")]
