"""What held-out scores come to, in plain words."""

from collections.abc import Mapping
from math import isnan, nan

from sdm_maxent.evaluation.folds import FEW_RECORDS

FEWEST_TO_JUDGE = 10  # held-out records
GOOD_AUC, FAIR_AUC, GOOD_BOYCE = 0.8, 0.7, 0.5
FEWEST_BOYCE_LEVELS = 4  # with fewer, the index has no say in the grade
HIGH_OMISSION, MOST_OMITTED = 1 / 3, 1 / 2


def verdict(scores: Mapping[str, float], spatial: bool, flat: bool) -> dict[str, str]:
    """A `grade` of one or two words, and the `text` that says why, from pooled scores."""
    records, auc, boyce = int(scores["records"]), scores["auc"], scores["boyce"]
    if flat:
        why = "No layer sets the records apart from the background, so the map says little."
        return {"grade": "no pattern", "text": why}
    if not records:
        why = "No fold left enough data to fit on, so nothing is known of the map's accuracy."
        return {"grade": "untested", "text": why}
    if records < FEWEST_TO_JUDGE:
        why = (
            f"With only {records} record{'s' * (records > 1)} to test on, scores are mostly "
            "chance. Take the map as a hint of where to search, not as the species' range."
        )
        return {"grade": "too few records", "text": why}

    if coarse := scores["boyce_levels"] < FEWEST_BOYCE_LEVELS:
        boyce = nan
    if auc - 2 * scores["auc_se"] <= 0.5:
        grade, finding = "unproven", "is not clearly better than chance at finding"
    elif records < FEW_RECORDS:
        grade, finding = (
            "tentative",
            f"does better than chance, though on only {records}, at finding",
        )
    elif auc >= GOOD_AUC and not boyce < GOOD_BOYCE and scores["omission"] <= MOST_OMITTED:
        grade, finding = "good", "does well at finding"
    elif auc >= FAIR_AUC and not boyce <= 0:
        grade, finding = "fair", "does fairly well at finding"
    else:
        grade, finding = "weak", "does better than chance, but is an unreliable guide to"
    where = "in areas that it was not fitted on" if spatial else "that it was not fitted on"
    figures = f"AUC {auc:.2f}" + ("" if isnan(boyce) else f", Boyce index {boyce:z.2f}")
    text = f"The model {finding} records {where} ({figures})."
    if scores["omission"] > HIGH_OMISSION:
        text += f" {scores['omission']:.0%} of them fell outside the area that it called suitable."
    if coarse:
        text += " Their suitability takes too few levels for the Boyce index to count."
    return {"grade": grade, "text": text}
