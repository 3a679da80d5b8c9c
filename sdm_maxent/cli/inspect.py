"""The `inspect` command."""

from argparse import Namespace
from typing import Any

from sdm_maxent.cli.sections import paragraph, section_lines
from sdm_maxent.cli.terminal import say, showing_progress
from sdm_maxent.report.text.gaps import ROWS_LISTED, findings, headline
from sdm_maxent.settings import Settings
from sdm_maxent.study.commands.inspect import inspect


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    with showing_progress():
        summary = inspect(options.occurrences, options.layers, options.out, settings)
    for sentence in (*summary["notes"], headline(summary)):
        say(*paragraph(sentence, ""))
    if summary["cells"]["partial"] and not options.out:
        say("", "Where the gaps are ( . none   + some cells   # most cells )")
        say(*(f"  {row}" for row in summary["sketch"]))
    for section in findings(summary, ROWS_LISTED):
        say(*section_lines(section))
    if options.out:
        say("", f"The map of the gaps is in {options.out / 'report.html'}")
    say("", "Advice")
    for advice in summary["advice"]:
        say(*paragraph(advice, "  - "))
    return summary, 0
