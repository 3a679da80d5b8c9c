"""The pages of `inspect` and `compare`."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from sdm_maxent.maps.derived import NOTABLE
from sdm_maxent.models.gaps import DEFAULT, METHODS, gap_method
from sdm_maxent.records.fates import Fate
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.drawing import FigureFiles, publish
from sdm_maxent.report.figures.maps import panel, side_by_side, single_map
from sdm_maxent.report.figures.scores import standings_figure
from sdm_maxent.report.pages.rendering import render
from sdm_maxent.report.text.gaps import AWARE_ROWS, findings, headline, worse_in
from sdm_maxent.summaries import ComparisonSummary, InspectionSummary


def inspect_page(atlas: Atlas, files: FigureFiles | None, summary: InspectionSummary) -> str:
    stem = "measured" if "time" in summary else "coverage"
    return render(
        "inspect.html",
        title="What the gaps cost",
        headline=headline(summary),
        summary=summary,
        atlas=atlas,
        pictures=publish(files, [("map", single_map(atlas, stem, has_records=True))]),
        sections=findings(summary),
    )


AUC_GROUPS = {
    "auc_all": "All records",
    "auc_complete": "Records in complete cells",
    "auc_gappy": "Records in gaps",
}
TEST_NUMBERS = {"auc_all": "1", "recovery_error": "2"}


def compare_page(atlas: Atlas, files: FigureFiles | None, summary: ComparisonSummary) -> str:
    methods = summary["methods"]
    return render(
        "compare.html",
        title=f"{summary['species']}: gap methods compared",
        summary=summary,
        atlas=atlas,
        pictures=publish(files, _figures(atlas, summary)),
        descriptions={name: gap_method(name).in_brief for name in METHODS} | AWARE_ROWS,
        notable=NOTABLE,
        fates={fate: Fate(fate).explanation for fate in summary["records"]["fates"]},
        worse={name: [TEST_NUMBERS[t] for t in worse_in(each)] for name, each in methods.items()},
    )


def _figures(atlas: Atlas, summary: ComparisonSummary) -> Iterator[tuple[str, Figure]]:
    methods = summary["methods"]
    if groups := {test: title for test, title in AUC_GROUPS.items() if test in methods[DEFAULT]}:
        yield "held-out", standings_figure(methods, groups, "Held-out AUC (higher is better)", 1)
    if "recovery_error" in methods[DEFAULT]:
        label = "Recovery error (lower is better)"
        yield "recovery", standings_figure(methods, {"recovery_error": ""}, label, -1)
    if atlas.is_withheld:
        return
    gaps = panel(atlas, "coverage", "Your gaps and records", has_records=True)
    yield "map", side_by_side(atlas, {name: name for name in methods}, gaps)
    if others := {f"{name}-minus-{DEFAULT}": name for name in methods if name != DEFAULT}:
        yield "differences", side_by_side(atlas, others)
    sides = summary["sensitivity"]["all_layers"]
    if shifts := {f"hidden-{side}": f"Hidden values {side} the fill" for side in sides}:
        yield "hidden-values", side_by_side(atlas, shifts)
