"""The `compare` command."""

from argparse import Namespace
from typing import Any

from sdm_maxent.cli.messages import fate_lines
from sdm_maxent.cli.sections import paragraph, section_lines
from sdm_maxent.cli.terminal import say, showing_progress
from sdm_maxent.report.text.gaps import scoreboard
from sdm_maxent.sampling.training import Rasters
from sdm_maxent.settings import Settings
from sdm_maxent.study.commands.compare import compare
from sdm_maxent.summaries import ComparisonSummary


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    with showing_progress():
        source = Rasters(options.occurrences, options.layers, settings)
        results = compare(source, options.occurrences, options.out)
    summaries = [*results.summaries.values()]
    is_one = len(summaries) + len(results.failures) == 1
    for summary in summaries:
        folder = options.out if is_one else options.out / summary["folder"]
        say(*_lines(summary), f"  See {folder / 'report.html'}")
    for name, why in results.failures.items():
        say("", f"{name} was not compared. {why}")
    say(*results.notes)
    return summaries[0] if is_one else summaries, int(bool(results.failures))


def _lines(summary: ComparisonSummary) -> list[str]:
    records, verdict = summary["records"], summary["verdict"]
    lines = section_lines(scoreboard(summary)) if summary["held_out"] else ["", summary["species"]]
    lines += [f"  {line}" for line in fate_lines(records)]
    for note in (*summary["notes"], *summary["not_fitted"].values()):
        lines += paragraph(note)
    how = verdict["options"] and f" Give 'fit' the option {verdict['options']}"
    lines += ["", f"  {verdict['headline']}{how}"]
    return lines + [line for reason in verdict["reasons"] for line in paragraph(reason, "  - ")]
