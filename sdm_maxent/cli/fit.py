"""The `fit` command."""

from argparse import Namespace
from typing import Any

from sdm_maxent.cli import messages
from sdm_maxent.cli.terminal import say, showing_progress
from sdm_maxent.settings import Settings
from sdm_maxent.study.commands.fit import fit_species
from sdm_maxent.study.results.species import failures_in_words


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    with showing_progress():
        results = fit_species(options.occurrences, options.layers, options.out, settings)
    summaries = [*results.summaries.values()]
    say(*messages.layer_lines(summaries[0]))
    for summary in summaries:
        say("", *messages.fit_lines(summary, options.out))
    for failure in failures_in_words(results):
        say("", f"Not modelled: {failure}")
    say(*results.notes)
    is_one = len(summaries) + len(results.failures) == 1
    return summaries[0] if is_one else summaries, int(bool(results.failures))
