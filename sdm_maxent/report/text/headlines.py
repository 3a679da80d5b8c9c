"""A result's headline figures, each with what it rests on, for the terminal and the pages alike.

A sentence that does not apply is empty.
"""

from sdm_maxent.notes import option
from sdm_maxent.records.fates import Suspect
from sdm_maxent.report.text.findings import area, listed, share, shift_of, signed_percent
from sdm_maxent.summaries import Summary

WORTH_SAYING = 0.01  # the share of the area or the records that is touched
MONTHS = (  # not the locale's, since the rest is in English
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
GRADES = (  # by merit
    *("good", "fair", "tentative", "weak", "unproven"),
    *("too few records", "untested", "no pattern"),
)
EVIDENCE = {
    "measured": "every layer measured",
    "estimated": "gaps that were estimated",
    "missing": "a layer that is missing",
}
NOVELTY = {
    "suitable_familiar_km2": "familiar conditions",
    "suitable_novel_km2": "novel conditions",
    "suitable_novelty_unknown_km2": "conditions that are not known",
}


def suitable(summary: Summary) -> str:
    size, whole = summary["suitable_km2"], summary["mapped_km2"]
    if size is None:
        return ""
    cut = f"{summary['threshold']:.3g} or more"
    if time := in_time(summary):
        ever = time["suitable_in_any_step_km2"]
        return (
            f"Suitable area: {range_in_time(summary)}, at a suitability of {cut}. In all, "
            f"{area(ever, summary)} ({share(ever, whole)} of the map) are suitable at some step, "
            f"and {area(size, summary)} by the mean of the steps."
        )
    mean = " mean" * ("time" in summary or "members" in summary)
    return (
        f"Suitable area: {area(size, summary)}, or {share(size, whole)} of the map, at a{mean} "
        f"suitability of {cut}."
    )


def in_time(summary: Summary) -> Summary:
    """The suitable areas of a series' own steps. Empty unless there are several."""
    time = summary.get("time", {})
    return time if "most_time" in time and time["steps"] > 1 else {}


def range_in_time(summary: Summary) -> str:
    """Such as "from 0 km² in January to 310 km² in July"."""
    time = in_time(summary)
    least, most = (
        f"{area(time[f'{end}_suitable_km2'], summary)} in {when(time, end)}"
        for end in ("least", "most")
    )
    if least == most and len(time["maps"]) != 1:
        return f"{area(time['most_suitable_km2'], summary)} at every time"
    return most if least == most else f"from {least} to {most}"


def when(time: Summary, end: str) -> str:
    """The time with the "least" or the "most" suitable area, or how many times have that."""
    equal = sum(each["suitable_km2"] == time[f"{end}_suitable_km2"] for each in time["maps"])
    times = "months" if len(time[f"{end}_time"]) == 2 else "maps"
    return (
        f"{equal} of {len(time['maps'])} {times}" if equal > 1 else time_name(time[f"{end}_time"])
    )


def time_name(label: str) -> str:
    return MONTHS[int(label) - 1] if len(label) == 2 else label


def habitat_of(zone: Summary) -> float:
    return zone.get("suitable_in_average_step_km2", zone["suitable_km2"])


def evidence_parts(summary: Summary) -> dict[str, float]:
    """Of the suitable area; of a series, of that of an average step."""
    return (in_time(summary) or summary).get("suitable_by_evidence_km2", {})


def habitat_name(summary: Summary) -> str:
    return "an average step's suitable area" if in_time(summary) else "the suitable area"


def share_on_gaps(summary: Summary) -> float:
    parts = evidence_parts(summary)
    whole = sum(parts.values())
    return (parts["estimated"] + parts["missing"]) / whole if whole else 0


def evidence(summary: Summary) -> str:
    if not (gappy := share_on_gaps(summary)):
        return ""
    parts = evidence_parts(summary)
    found = [
        f"{area(parts[kind], summary)} ({share(parts[kind], sum(parts.values()))}) {words}"
        for kind, words in (("estimated", "on estimates"), ("missing", "with a layer missing"))
        if parts[kind]
    ]
    return f"Of {habitat_name(summary)}, {share(gappy, 1)} rests on gaps: {listed(found)}."


def protected(summary: Summary) -> str:
    if summary.get("protected_share") is None:
        return ""
    return (
        f"The zones hold {area(summary['protected_km2'], summary)}, or "
        f"{share(summary['protected_share'], 1)} of {habitat_name(summary)}."
    )


def novel_habitat(summary: Summary) -> str:
    parts = {words: summary[key] for key, words in NOVELTY.items() if summary.get(key)}
    if not parts.keys() - {NOVELTY["suitable_familiar_km2"]}:
        return ""
    found = [
        f"{area(size, summary)} ({share(size, summary['suitable_km2'])}) in {words}"
        for words, size in parts.items()
    ]
    worst = " A cell is novel if it is so in any member." * (len(summary.get("members", ())) > 1)
    return f"The suitable area{of_the_mean(summary)} has {listed(found)}.{worst}"


def of_the_mean(summary: Summary) -> str:
    return " of the mean map" * bool(in_time(summary))


def novelty(summary: Summary) -> str:
    """With the share that is unknown, so that worse data never look safer."""
    said, whole = [], summary["study_area_km2"]
    if novel := summary.get("novel_km2"):
        said.append(
            f"The model never saw the conditions of {share(novel, whole)} of the study area"
            f"{where_novel(summary)}, most often in {next(iter(summary['novel_km2_by_layer']))}."
        )
        if len(summary.get("members", ())) > 1:
            least, most = (share(end, whole) for end in summary["member_range"]["novel_km2"])
            said.append(f"In single members that share is {least} to {most}.")
    if unknown := summary.get("novelty_unknown_km2"):
        said.append(
            f"Novelty is unknown in {share(unknown, whole)} of the study area "
            f"({area(unknown, summary)}), for want of layers."
        )
    return " ".join(said)


def where_novel(summary: Summary) -> str:
    if len(summary.get("members", ())) > 1:
        return " in at least one member"
    return " in at least one step" * ("time" in summary)


def unmapped(summary: Summary) -> str:
    if not (size := summary["unmapped_km2"]):
        return ""
    why = "it lacks a layer"
    if not summary["settings"]["extrapolation"] and summary["novel_km2"]:
        why = f"{option('extrapolation', False)} leaves out novel conditions"
        why += ", or it lacks a layer" * (size > 1.001 * summary["novel_km2"])
    elif summary["settings"].get("missing") == "listwise":
        why = "the listwise method leaves out every cell that lacks a layer"
    return (
        f"{share(size, summary['study_area_km2']).capitalize()} of the study area is unmapped "
        f"({area(size, summary)}): {why}."
    )


def loss(summary: Summary) -> str:
    change = summary["change"]
    before, unknown = change["lost_km2"] + change["kept_km2"], change["not_compared_suitable_km2"]
    by_means = ", by the mean of the steps" * bool(in_time(summary))
    if not before:
        return (
            "None of the present's range could be compared."
            if unknown
            else f"Nothing here is suitable at present{by_means}."
        )
    lost, ends = share(change["lost_km2"], before).capitalize(), loss_range(summary)
    is_partial = unknown >= WORTH_SAYING * change["present_km2"]
    whose = "compared" if is_partial else "present's"
    said = f"{lost} of the {whose} range is lost{by_means}"
    if ends:
        said += f" by the members' mean, and {ends} by each alone"
    if is_partial:
        part = share(unknown, change["present_km2"])
        said += f", but {part} of the present's range could not be compared"
    return f"{said}."


def loss_range(summary: Summary) -> str:
    """Such as "4% to 82%"."""
    before = summary["change"]["lost_km2"] + summary["change"]["kept_km2"]
    if len(summary.get("members", ())) < 2 or not before:
        return ""
    return " to ".join(share(end, before) for end in summary["member_range"]["lost_km2"])


def kept_by_all(summary: Summary) -> str:
    change, count = summary.get("change", {}), len(summary.get("members", ()))
    if count < 2 or not change.get("present_km2"):
        return ""
    size = change["kept_by_all_km2"]
    said = (
        f"All {count} members keep {area(size, summary)}, or "
        f"{share(size, change['present_km2'])} of the present's range."
    )
    if (more := change["kept_where_mapped_km2"]) >= WORTH_SAYING * change["present_km2"]:
        said += f" Another {area(more, summary)} are kept by all that map them, but some do not."
    return said


def outcome(summary: Summary) -> str:
    change, unlimited = summary["change"], summary["outcomes"][0]
    before = change["lost_km2"] + change["kept_km2"]
    net = f" ({signed_percent(unlimited['net_share'])})" if before else ""
    said = (
        f"With unlimited dispersal the {'compared ' * bool(change['not_compared_suitable_km2'])}"
        f"range goes from {area(before, summary)} to {area(unlimited['range_km2'], summary)}{net}; "
        f"with none, to {area(change['kept_km2'], summary)}."
    )
    return f"{said} Its centre moves {shift}." if (shift := shift_of(summary)) else said


def partial_members(summary: Summary) -> str:
    whole = summary["mapped_km2"]
    found = [
        f"{member['member']} maps only {share(member['mapped_km2'], whole)}"
        for member in summary.get("members", ())
        if member["mapped_km2"] < (1 - 5 * WORTH_SAYING) * whole
    ]
    return (
        f"Of the mapped area, {listed(found)}. The least and the most are of the whole area: where "
        "a member has no value, it takes the mean of the others."
    ) * bool(found)


def suspects_in_words(counts: dict[str, int]) -> str:
    return "; ".join(f"{n:,} {Suspect(reason).explanation}" for reason, n in counts.items())


Shares = dict[str, float]  # of each caution


def cautions(summary: Summary) -> list[str]:
    """Of a fit or a projection. The one that touches the largest share comes first."""
    found = _of_the_map(summary) | _of_the_change(summary) | _of_records(summary)
    ordered = sorted(found, key=lambda words: -found[words])
    return [words for words in ordered if words and found[words] >= WORTH_SAYING]


def _of_the_map(summary: Summary) -> Shares:
    whole, habitat = summary["study_area_km2"], summary["suitable_km2"]
    doubtful = summary.get("novel_km2", 0) + summary.get("novelty_unknown_km2", 0)
    found = {novelty(summary): doubtful / whole, **weak_habitat(summary)}
    if unsampled := summary.get("unsampled_mapped_km2"):
        words = (
            f"The background never reached the conditions of "
            f"{share(unsampled, summary['mapped_km2'])} of the map, so it is a guess there."
        )
        found[words] = unsampled / summary["mapped_km2"]
    if "unanimous_km2" in summary and habitat:
        disputed = habitat - summary["unanimous_km2"]
        words = f"The members disagree on {share(disputed, habitat)} of the suitable area."
        found[words] = disputed / habitat
        least = min(member["mapped_km2"] for member in summary["members"])
        found[partial_members(summary)] = 1 - least / summary["mapped_km2"]
    return found


def weak_habitat(summary: Summary) -> Shares:
    """The parts of the suitable area that caution.tif marks."""
    parts = {
        "thin_evidence_km2": "lack the layers that carry most of the model",
        "unsampled_km2": "lie in conditions that were never searched",
    }
    whole = summary["suitable_km2"]
    return {
        f"{area(size, summary)} of the suitable area{of_the_mean(summary)} ({share(size, whole)}) "
        f"{words}; caution.tif marks them.": size / whole
        for key, words in parts.items()
        if (size := summary.get(key))
    }


def _of_the_change(summary: Summary) -> Shares:
    found, change = {}, summary.get("change", {})
    if novel := change.get("lost_novel_km2", 0) + change.get("gained_novel_km2", 0):
        moved = change["lost_km2"] + change["gained_km2"]
        words = f"Of the area lost or gained, {share(novel, moved)} lies in novel conditions."
        found[words] = novel / moved
    found[change_of_means(summary)] = 1
    if unknown := change.get("not_compared_suitable_km2"):
        words = (
            f"Nothing is known of change in {area(unknown, summary)} of the present's range, for "
            f"{why_not_compared(summary)}."
        )
        found[words] = unknown / change["present_km2"]
    return found


def change_of_means(summary: Summary) -> str:
    return (
        "Range change compares the two times' mean maps, which hide habitat that lasts only a "
        "season. For that, compare their times.csv."
    ) * bool("change" in summary and in_time(summary))


def why_not_compared(summary: Summary) -> str:
    return "novel conditions or " * (not summary["settings"]["extrapolation"]) + "want of layers"


def _of_records(summary: Summary) -> Shares:
    records = summary.get("records", {})
    if not (suspects := records.get("suspects")):
        return {}
    words = (
        f"Some records look suspect: {suspects_in_words(suspects)}. The table of records has them."
    )
    return {words: max(sum(suspects.values()) / records["read"], WORTH_SAYING)}
