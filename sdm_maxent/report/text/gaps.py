"""What `inspect` and `compare` found, in words, with the advice that follows."""

from collections.abc import Collection, Iterable
from typing import Any

from sdm_maxent.evaluation.method_comparison import MEASURED_ONLY
from sdm_maxent.maps.derived import NOTABLE
from sdm_maxent.models.gaps import DEFAULT
from sdm_maxent.notes import option
from sdm_maxent.records.fates import Fate
from sdm_maxent.report.text.findings import Section, count_and_share, counted, listed, share
from sdm_maxent.summaries import ComparisonSummary, InspectionSummary, Summary

COLLINEAR = 0.8  # |r|
STAND_IN = 0.9  # |r| at which one layer says nearly all that another does
SLIGHT_SHARE = 0.02  # of cells and of records
LARGE_DIFFERENCE = 0.5  # standard deviations
FEW_RECORDS = 10  # with a layer; fewer earn it only a linear feature
ROWS_LISTED = 12


def findings(summary: InspectionSummary, most: int | None = None) -> list[Section]:
    """`most` limits the rows of the tables that may be very long."""
    gaps = [_costs, _patterns, _values] if summary["cells"]["partial"] else []
    if gaps and summary["settings"]["neighbours"]:
        gaps.insert(1, _reach)
    return [
        *(section(summary) for section in gaps[:1]),
        _records(summary, most),
        *(section(summary) for section in gaps[1:]),
        _collinear(summary, most),
    ]


def headline(summary: InspectionSummary) -> str:
    """It leads with the layer that costs most."""
    cells, records = summary["cells"], summary["records"]
    steps = " in an average step" * ("time" in summary)
    if not cells["partial"] or not _gappy(summary):
        return f"No gaps: all {cells['study_area']:,} cells have every layer{steps}."
    costs = {
        n: (own["missing_cells"], own["missing_records"]) for n, own in _gappy(summary).items()
    }
    worst, every = next(iter(costs.values())), (cells["partial"], records["partial"])
    names = [name for name, own in costs.items() if own == worst]

    def in_words(in_cells: int, in_records: int) -> str:
        return (
            f"{in_cells:,} of {cells['study_area']:,} cells{steps} "
            f"({share(in_cells, cells['study_area'])}) and {in_records:,} of {records['used']:,} "
            f"usable records ({share(in_records, records['used'])})"
        )

    lead = "layer is {}, which is" if len(names) == 1 else "layers are {}, each"
    said = f"The costliest {lead.format(listed(names))} missing in {in_words(*worst)}."
    if every != worst:
        said += f" In all, {in_words(*every)} lack a layer."
    return f"{said} A tool that needs complete data would lose them."


def advise(summary: InspectionSummary) -> list[str]:
    cells, records, least = summary["cells"], summary["records"], summary["settings"]["min_records"]
    advice = []
    few = [name for name, own in summary["by_species"].items() if own["used"] < least]
    if few and records["used"]:
        advice.append(f"Too few usable records to fit (under {least}): {listed(few)}.")
    if not cells["partial"]:
        return [*advice, "With no gaps, every gap method gives the same map. Go on to 'fit'."]
    if cells["partial"] < SLIGHT_SHARE * cells["study_area"] and (
        records["partial"] <= SLIGHT_SHARE * records["used"]
    ):
        return [*advice, "The gaps are slight. Go on to 'fit', which maps those cells too."]
    advice += filter(None, [_unsampled(summary), _unlike(summary), _stand_ins(summary)])
    return [
        *advice,
        "Go on to 'fit': its default method keeps every record and cell. To see how much the "
        "choice of gap method matters for your data, run 'compare'.",
    ]


def _gappy(summary: InspectionSummary) -> dict[str, dict[str, Any]]:
    """The layers with gaps, first that which takes the largest shares of cells and of records."""
    cells, used = summary["cells"]["study_area"], summary["records"]["used"] or 1
    ranked = sorted(
        summary["layers"].items(),
        key=lambda item: -item[1]["missing_cells"] / cells - item[1]["missing_records"] / used,
    )
    return {name: layer for name, layer in ranked if layer["missing_cells"]}


def _records_in_gap(summary: InspectionSummary, layer: dict[str, Any]) -> str:
    """Whether a gap holds clearly more or fewer records than its size would give it."""
    used, held = summary["records"]["used"], layer["missing_records"]
    area = layer["missing_cells"] / summary["cells"]["study_area"]
    expected = used * area
    # Records cluster, so the bar is three binomial deviations, and half as much again or as little.
    if (held - expected) ** 2 <= 9 * max(expected * (1 - area), 1):
        return ""
    odds, even = held * (1 - area), (used - held) * area
    return "more" if odds > 1.5 * even else "fewer" if 1.5 * odds < even else ""


def _unsampled(summary: InspectionSummary) -> str:
    gappy, used = _gappy(summary), summary["records"]["used"]
    sides = {name: _records_in_gap(summary, layer) for name, layer in gappy.items()}
    sentences = []
    for side, meaning in (
        ("more", "The map rests on fewer layers just where the species was found."),
        ("fewer", "They may be poor habitat or just less surveyed; the records cannot tell."),
    ):
        if names := [name for name in gappy if sides[name] == side]:
            sentences.append(
                f"The gaps in {listed(names)} hold {side} records than their area would. {meaning}"
            )
    if thin := [
        name
        for name, layer in gappy.items()
        if used - layer["missing_records"] < min(FEW_RECORDS, used / 2)
    ]:
        sentences.append(f"Under {FEW_RECORDS} records have {listed(thin)}: too few to learn much.")
    return " ".join(sentences)


def _unlike(summary: InspectionSummary) -> str:
    layers, cells = summary["layers"], summary["cells"]["study_area"]
    large = [
        each
        for each in summary["contrasts"]
        if abs(each["difference"]) >= LARGE_DIFFERENCE
        and layers[each["gap"]]["missing_cells"] >= SLIGHT_SHARE * cells
    ]
    if not large:
        return ""
    worst = max(large, key=lambda e: abs(e["difference"]) * layers[e["gap"]]["missing_cells"])
    return (
        f"The gaps are unlike the rest of the area: where {worst['gap']} is missing, "
        f"{worst['layer']} is {abs(worst['difference']):.1f} standard deviations "
        f"{'higher' if worst['difference'] > 0 else 'lower'}. Dropping those cells, or filling "
        "them with the mean, may bias the map."
    )


def _stand_ins(summary: InspectionSummary) -> str:
    """The layer that costs most by itself, if a much fuller one says the same."""
    layers, cells = summary["layers"], summary["cells"]["study_area"]
    choices = [
        (layers[gappy]["cells_missing_only_this"], abs(pair["r"]), gappy, other)
        for pair in summary["collinear"]
        for gappy, other in (pair["layers"], pair["layers"][::-1])
        if abs(pair["r"]) >= STAND_IN
        and layers[gappy]["cells_missing_only_this"] >= SLIGHT_SHARE * cells
        and 2 * layers[other]["missing_cells"] < layers[gappy]["missing_cells"]
    ]
    if not choices:
        return ""
    _, r, gappy, other = max(choices)
    return (
        f"{gappy} says much the same as {other} (correlation {r:.2f}), which has fewer gaps, "
        f"so little is lost where {gappy} is missing."
    )


def _records(summary: InspectionSummary, most: int | None) -> Section:
    records, species = summary["records"], summary["by_species"]
    sentences = [f"{records['used']:,} of {records['read']:,} records are usable."]
    sentences += [
        f"{count:,} {Fate(fate).explanation}."
        for fate, count in records["fates"].items()
        if fate != Fate.USED
    ]
    rows = [
        [name, f"{n['read']:,}", f"{n['used']:,}", count_and_share(n["partial"], n["used"])]
        for name, n in sorted(species.items(), key=lambda item: -item[1]["partial"])
    ]
    sentences += _cut_short(rows, most, "species")
    return Section("Records", sentences, ["Species", "Read", "Usable", "In gaps"], rows[:most])


def _costs(summary: InspectionSummary) -> Section:
    cells, used, gappy = summary["cells"]["study_area"], summary["records"]["used"], _gappy(summary)
    sentences = [
        "'Alone' counts the cells / records that lack no other layer. 'More' and 'fewer' mark "
        "gaps that hold clearly more or fewer records than their area would."
    ]
    if "time" in summary:
        sentences.append("Cells are those of an average step, estimated from a sample.")
    if whole := [name for name in summary["layers"] if name not in gappy]:
        sentences.append(f"No gaps: {', '.join(whole)}.")
    rows = [
        [
            name + " (classes)" * (layer["type"] == "categorical"),
            count_and_share(layer["missing_cells"], cells),
            f"{_records_in_gap(summary, layer)} {count_and_share(layer['missing_records'], used)}",
            f"{layer['cells_missing_only_this']:,} / {layer['records_missing_only_this']:,}",
        ]
        for name, layer in gappy.items()
    ]
    return Section("What each layer costs", sentences, ["Layer", "Cells", "Records", "Alone"], rows)


def _reach(summary: InspectionSummary) -> Section:
    steps = " and from other steps" * ("time" in summary)
    sentence = (
        f"Measured cells were hidden and estimated from the cells around them{steps}. 'fit' uses "
        "such estimates as far into a gap as they beat leaving the value missing, and no further. "
        "The tested error is a share of the error of leaving it missing."
    )
    rows = [
        [
            name,
            _how_far(layer),
            "not tested" if layer["tested_error"] is None else f"{layer['tested_error']:.0%}",
        ]
        for name, layer in _gappy(summary).items()
    ]
    return Section("What nearby cells show", [sentence], ["Layer", "Reach", "Tested error"], rows)


def _how_far(layer: Summary) -> str:
    reaches = {"cell": layer["reach_cells"], "step": layer.get("reach_steps")}
    return listed([counted(count, unit) for unit, count in reaches.items() if count]) or "none"


def _patterns(summary: InspectionSummary) -> Section:
    patterns, cells = summary["patterns"], summary["cells"]["study_area"]
    rows = [
        [
            ", ".join(each["missing"]),
            count_and_share(each["cells"], cells),
            count_and_share(each["records"], summary["records"]["used"]),
        ]
        for each in patterns["commonest"]
    ]
    count = f"{'' if patterns['all_counted'] else 'over '}{patterns['distinct']:,}"
    sentence = f"A pattern is a set of layers missing together. Patterns here: {count}."
    return Section("The commonest patterns", [sentence], ["Missing", "Cells", "Records"], rows)


def _values(summary: InspectionSummary) -> Section:
    if test := summary["little_test"]:
        size, p = test["effect_size"], test["p_value"]
        word = "small" if size < 0.2 else "moderate" if size < LARGE_DIFFERENCE else "large"
        verdict = (
            f"The layers' means differ between patterns by {size:.2f} standard deviations, a "
            f"{word} effect (Little's test: chi-squared {test['statistic']:,.0f} on "
            f"{test['degrees_of_freedom']:,} degrees of freedom, "
            f"{'p < 0.001' if p < 0.001 else f'p = {p:.3f}'}). Go by the size: neighbouring cells "
            "are alike, so p is too small."
        )
    else:
        verdict = "Little's test cannot be made: it needs a continuous layer seen in two patterns."
    sentences = [
        f"{verdict} {_basis(summary)}",
        "No test can show whether a gap depends on the very value that is missing. 'compare' "
        "shows how much that could matter.",
    ]
    rows = [
        [each["gap"], each["layer"], f"{each['difference']:+.2f}"]
        for each in sorted(summary["contrasts"], key=lambda each: -abs(each["difference"]))
    ]
    header = ["Where this is missing", "this differs most", "by (SD)"]
    return Section("Do the gaps go with other layers' values?", sentences, header, rows, 2)


def _collinear(summary: InspectionSummary, most: int | None) -> Section:
    rows = [[*pair["layers"], f"{pair['r']:+.2f}"] for pair in summary["collinear"]]
    found = (
        f"These pairs correlate at {COLLINEAR} or more. One can stand in where the other is "
        "missing, but their separate effects are hard to tell apart."
        if rows
        else f"No two continuous layers correlate at {COLLINEAR} or more."
    )
    sentences = [f"{found} {_basis(summary)}", *_cut_short(rows, most, "pairs")]
    return Section("Collinear layers", sentences, ["Layer", "Layer", "r"], rows[:most], 2)


def _basis(summary: InspectionSummary) -> str:
    cells = summary["cells"]
    if cells["sampled"] == cells["study_area"]:
        return f"From all cells{', each at one step' * ('time' in summary)}."
    return f"From a random sample of {cells['sampled']:,} cells."


def _cut_short(rows: list[Any], most: int | None, what: str) -> list[str]:
    if most is None or len(rows) <= most:
        return []
    return [f"The first {most} of {len(rows):,} {what}; --out or --json gives them all."]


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
    named = {
        DEFAULT: f"{DEFAULT}, the default",
        MEASURED_ONLY: f"{DEFAULT} with {option('neighbours', False)}",
    }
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
