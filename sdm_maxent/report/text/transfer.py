"""A projection's paragraph for a paper."""

from sdm_maxent.report.text import headlines
from sdm_maxent.report.text.findings import area, listed, share, shift_of
from sdm_maxent.report.text.methods import (
    EVERY,
    limited_to,
    mapped_steps,
    on_a_survey,
    rests_on,
    suitable_area,
)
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
        "steps": mapped_steps(summary),
        "threshold": suitable_area(summary),
        "survey": on_a_survey(summary),
        "caution": rests_on(summary),
        "change": _change(summary),
        "novelty": _novelty(summary),
    }


def dispersal_name(dispersal: str, summary: Summary) -> str:
    if dispersal == "limited":
        return f"dispersal of up to {summary['settings']['dispersal']:g} km"
    return {"unlimited": "unlimited dispersal", "none": "no dispersal"}[dispersal]


def _target(summary: Summary) -> str:
    if "scenario" in summary:
        return f"the scenario {summary['scenario']}"
    return f"the layers of {summary['projected_on']}" if summary["projected_on"] else "new layers"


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
        said += f" Over the same cells, their own suitable areas ran from {least} to {most}."
    if "change" in summary and (losses := headlines.loss_range(summary)):
        kept = area(summary["change"]["kept_by_all_km2"], summary)
        said += f" Singly they lost {losses} of the present's range, and all kept {kept} of it."
    return said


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
        why = headlines.why_not_compared(summary)
        said += f" Change was left unknown in {area(unknown, summary)} for {why}"
        if suitable := change["not_compared_suitable_km2"]:
            said += (
                f", which includes {share(suitable, change['present_km2'])} of the present's range"
            )
        said += "."
    return said


def _novelty(summary: Summary) -> str:
    if "novel_km2" not in summary:
        return ""
    said = (
        "By multivariate environmental similarity (Elith et al. 2010), "
        f"{share(summary['novel_km2'], summary['study_area_km2'])} of the study area had novel "
        f"conditions{headlines.where_novel(summary)}"
    )
    change = summary.get("change", {})
    if summary["novel_km2"] and "lost_novel_km2" in change:
        lost, gained = (area(change[f"{way}_novel_km2"], summary) for way in ("lost", "gained"))
        said += f", including {lost} of the loss and {gained} of the gain"
    if unknown := summary["novelty_unknown_km2"]:
        said += f"; {share(unknown, summary['study_area_km2'])} lacked the layers to tell"
    return f"{said}."
