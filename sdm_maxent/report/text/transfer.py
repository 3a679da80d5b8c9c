"""A projection's paragraph for a paper, and what a reader of any map should beware of."""

from sdm_maxent.report.text.findings import area, listed, share, shift_of
from sdm_maxent.report.text.methods import EVERY, limited_to, suspects_in_words, thin_and_unsampled
from sdm_maxent.summaries import Summary


def sentences(summary: Summary) -> dict[str, str]:
    """By topic, in the paragraph's order. One that does not apply is empty."""
    held = (
        "were held at its edge" if summary["settings"].get("clamp", True) else "were extrapolated"
    )
    return {
        "model": f"We projected the Maxent model (Phillips et al. 2006) of "
        f"{summary['species'] or 'the species'} onto {_target(summary)} in sdm-maxent "
        f"{summary['versions']['sdm_maxent']}.",
        "layers": _layers(summary),
        "area": limited_to(summary, summary.get("buffer_km")),
        "clamping": f"Values beyond the training range {held}.",
        "members": _members(summary),
        "threshold": _threshold(summary),
        "caution": thin_and_unsampled(summary),
        "change": _change(summary),
        "novelty": _novelty(summary),
    }


def dispersal_name(dispersal: str, summary: Summary) -> str:
    if dispersal == "limited":
        return f"dispersal of up to {summary['settings']['dispersal']:g} km"
    return {"unlimited": "unlimited dispersal", "none": "no dispersal"}[dispersal]


def _target(summary: Summary) -> str:
    return f"the scenario {summary['scenario']}" if "scenario" in summary else "new layers"


def _layers(summary: Summary) -> str:
    settings, said = summary["settings"], []
    if without := settings["without"]:
        said.append(f"It was first refitted without {listed(without, EVERY)}.")
    if unchanged := settings["unchanged"]:
        said.append(f"We kept {listed(unchanged, EVERY)} as at present.")
    for note in summary["notes"]:
        if note.startswith(("Resampled ", "Reprojected ")):
            said.append(f"These layers were {note[0].lower()}{note[1:]}")
    return " ".join(said)


def _members(summary: Summary) -> str:
    if len(members := summary.get("members", ())) < 2:
        return ""
    said = (
        f"Suitability is the mean over {len(members)} members "
        f"({listed([member['member'] for member in members], EVERY)}), each counted where it had "
        "a value."
    )
    if ends := summary["member_range"].get("suitable_km2"):
        least, most = (area(end, summary) for end in ends)
        said += f" Their own suitable areas ran from {least} to {most}."
    return said


def _threshold(summary: Summary) -> str:
    if summary["threshold"] is None:
        return ""
    return (
        f"Cells with a suitability of at least {summary['threshold']:.3g} were classed as "
        f"suitable, which gave {area(summary['suitable_km2'], summary)}."
    )


def _change(summary: Summary) -> str:
    if not (change := summary.get("change")):
        return ""
    gains = [
        f"{area(each['gained_km2'], summary)} with {dispersal_name(each['dispersal'], summary)}"
        for each in summary["outcomes"]
        if each["dispersal"] != "none"
    ]
    said = (
        f"Of the present's range, {area(change['lost_km2'], summary)} were lost and "
        f"{area(change['kept_km2'], summary)} kept, which is all that remains with no dispersal; "
        f"the gain was {listed(gains)}."
    )
    if shift := shift_of(summary):
        said += f" The range's centre moved {shift}."
    if unknown := change["not_compared_km2"]:
        said += f" Change was left unknown in {area(unknown, summary)} for want of layers"
        if suitable := change["not_compared_suitable_km2"]:
            whole = suitable + change["lost_km2"] + change["kept_km2"]
            said += f", which includes {share(suitable, whole)} of the present's range"
        said += "."
    return said


def _novelty(summary: Summary) -> str:
    if "novel_km2" not in summary:
        return ""
    said = (
        "By multivariate environmental similarity (Elith et al. 2010), "
        f"{share(summary['novel_km2'], summary['mapped_km2'])} of the mapped area had novel "
        f"conditions{' in at least one member' * (len(summary.get('members', ())) > 1)}"
    )
    change = summary.get("change", {})
    if summary["novel_km2"] and "lost_novel_km2" in change:
        lost, gained = (area(change[f"{way}_novel_km2"], summary) for way in ("lost", "gained"))
        said += f", including {lost} of the loss and {gained} of the gain"
    return f"{said}."


WORTH_SAYING = 0.01  # the share of the area or the records that is touched

Shares = dict[str, float]  # of each caution


def cautions(summary: Summary) -> list[str]:
    """Of a fit or a projection. The one that touches the largest share comes first."""
    found = _of_the_map(summary) | _of_the_change(summary) | _of_records(summary)
    ordered = sorted(found, key=lambda words: -found[words])
    return [words for words in ordered if found[words] >= WORTH_SAYING]


def _of_the_map(summary: Summary) -> Shares:
    found, mapped, suitable = {}, summary["mapped_km2"], summary["suitable_km2"]
    if novel := summary.get("novel_km2"):
        words = (
            f"The model never saw the conditions of {share(novel, mapped)} of the map, most often "
            f"in {next(iter(summary['novel_km2_by_layer']))}."
        )
        found[words] = novel / mapped
    if thin := summary.get("thin_evidence_km2"):
        words = (
            f"{area(thin, summary)} of the suitable area ({share(thin, suitable)}) lack the layers "
            "that carry most of the model."
        )
        found[words] = thin / suitable
    if unsampled := summary.get("unsampled_mapped_km2"):
        words = (
            f"The background never reached the conditions of {share(unsampled, mapped)} of the "
            f"map, so it is a guess there. That includes {area(summary['unsampled_km2'], summary)} "
            "of the suitable area."
        )
        found[words] = unsampled / mapped
    if "unanimous_km2" in summary and suitable:
        disputed = suitable - summary["unanimous_km2"]
        words = f"The members disagree on {share(disputed, suitable)} of the suitable area."
        found[words] = disputed / suitable
    return found


def _of_the_change(summary: Summary) -> Shares:
    found, change = {}, summary.get("change", {})
    if novel := change.get("lost_novel_km2", 0) + change.get("gained_novel_km2", 0):
        moved = change["lost_km2"] + change["gained_km2"]
        words = f"Of the area lost or gained, {share(novel, moved)} lies in novel conditions."
        found[words] = novel / moved
    if unknown := change.get("not_compared_suitable_km2"):
        words = (
            f"Nothing is known of change in {area(unknown, summary)} of the present's range, for "
            "want of layers there."
        )
        found[words] = unknown / (unknown + change["lost_km2"] + change["kept_km2"])
    return found


def _of_records(summary: Summary) -> Shares:
    records = summary.get("records", {})
    if not (suspects := records.get("suspects")):
        return {}
    words = (
        f"Some records look suspect: {suspects_in_words(suspects)}. The table of records has them."
    )
    return {words: max(sum(suspects.values()) / records["read"], WORTH_SAYING)}
