"""What `compare` found, in words."""

from collections.abc import Collection, Iterable

from sdm_maxent.evaluation.gaps.comparison import MEASURED_ONLY
from sdm_maxent.maps.differences import NOTABLE
from sdm_maxent.models.gaps import DEFAULT
from sdm_maxent.report.words.findings import Section, listed, share
from sdm_maxent.summaries import Summary
from sdm_maxent.summaries.gaps import ComparisonSummary

TESTS = {"auc_all": "on held-out records", "recovery_error": "at restoring cut gaps"}
AWARE_ROWS = {
    DEFAULT: "estimates what nearby cells pin down, and uses the layers that a cell then has",
    MEASURED_ONLY: "uses only the layers that were measured in a cell",
}
MATTERS = 0.01  # the share of the habitat that must differ notably for the choice to matter


def verdict_in_words(summary: ComparisonSummary) -> Summary:
    """The winning `row` as a gap method to `use` and as `options` of `fit`, and in words."""
    row = summary["verdict"]["use"]
    options = {DEFAULT: "", MEASURED_ONLY: "--no-neighbours"}.get(row, f"--missing {row}")
    use = DEFAULT if row == MEASURED_ONLY else row
    return {"row": row, "use": use, "options": options, **_in_words(summary)}


def _in_words(summary: ComparisonSummary) -> Summary:
    """A headline, and the sentences that back it."""
    verdict, methods = summary["verdict"], summary["methods"]
    use, contenders = verdict["use"], verdict["contenders"]
    if not summary["cells"]["partial"]:
        return {
            "headline": "No gaps, so nothing to choose.",
            "reasons": ["Every cell has every layer, and all gap methods give the same map."],
        }
    named = {DEFAULT: f"{DEFAULT}, the default", MEASURED_ONLY: f"{DEFAULT} with --no-neighbours"}
    choice = named.get(use, use)
    if len(contenders) == 1 and not verdict["tests_disagree"]:
        headline, reasons = f"Use {choice}: it is the clear winner.", []
    else:
        headline = f"No clear winner. Use {choice}."
        if verdict["tests_disagree"]:
            reasons = ["The two tests disagree, so the one on your real records decides."]
        else:
            reasons = [f"The tests cannot separate {listed(contenders, len(methods))}."]
        if use != DEFAULT and len(contenders) > 1:
            reasons[0] += f" Of those that remain, {use} scored best."
    for test, where in TESTS.items():
        if worse := [name for name in methods if test in worse_in(methods[name])]:
            reasons.append(f"Clearly worse {where}: {listed(worse, len(methods))}.")
    if use == "listwise":
        holes = share(summary["cells"]["partial"], summary["cells"]["study_area"])
        reasons.append(f"Beware: listwise leaves {holes} of the area unmapped.")
    reasons += [f"{name} could not be fitted." for name in summary["not_fitted"]]
    reasons += filter(None, [_stakes(summary), _sensitivity(summary)])
    return {"headline": headline, "reasons": reasons}


def worse_in(method: Summary) -> list[str]:
    """The deciding tests in which a method is clearly worse than the leader."""
    return [test for test in TESTS if test in method and method[test]["clearly_worse"]]


def scoreboard(summary: ComparisonSummary) -> Section:
    def score(method: Summary, test: str) -> str:
        if test not in method:
            return "n/a"
        return f"{method[test]['score']:.3f}{'*' if method[test]['clearly_worse'] else ' '}"

    rows = [
        [
            name,
            f"{method['records_kept']:,}",
            share(method["cells_mapped"], summary["cells"]["study_area"]),
            *(score(method, t) for t in ("auc_all", "auc_complete", "auc_gappy", "recovery_error")),
        ]
        for name, method in summary["methods"].items()
    ]
    key = (
        "Higher AUC is better; lower recovery error is better. * is clearly worse than the leader."
    )
    header = ["Method", "Records", "Mapped", "AUC", "AUC complete", "AUC gappy", "Recovery error"]
    return Section(summary["species"], [key], header, rows)


def _sensitivity(summary: ComparisonSummary) -> str:
    sides = summary["sensitivity"]["all_layers"].values()
    if not sides:
        return ""
    return (
        "If the hidden values lie one standard deviation above or below what the other layers "
        f"suggest, suitability moves by over {NOTABLE} in {_where(sides)}."
    )


def _stakes(summary: ComparisonSummary) -> str:
    """How much the choice changes the map."""
    differences = [each.get("difference", {}) for each in summary["methods"].values()]
    is_slight = max(_most(differences, "habitat"), _most(differences, "gappy_habitat")) < MATTERS
    return "The choice hardly matters here. " * is_slight + (
        f"The other methods' suitability (0 to 1) differs from the default's by over {NOTABLE} in "
        f"{_where(differences)}."
    )


def _most(differences: Iterable[Summary], group: str) -> float:
    return max((each[group]["share_notable"] for each in differences if group in each), default=0)


def _where(differences: Collection[Summary]) -> str:
    """Of the habitat, since all maps agree on the wide ground that suits no one."""
    everywhere, in_gaps = (_up_to(_most(differences, g)) for g in ("habitat", "gappy_habitat"))
    return f"{everywhere} of the habitat, and {in_gaps} of the habitat in gaps"


def _up_to(part: float) -> str:
    return "none" if not part else "up to " * (0.005 <= part < 0.995) + share(part, 1)
