"""The `fit` command."""

from argparse import Namespace
from typing import Any

from sdm_maxent.cli import messages
from sdm_maxent.cli.terminal import say, showing_progress
from sdm_maxent.geo.record_files import TEXTS
from sdm_maxent.geo.swd import is_swd
from sdm_maxent.study.fit import fit_species
from sdm_maxent.study.settings import Settings


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    fit, describe = fit_species, messages.fit_lines
    if is_swd(options.layers) and options.occurrences.suffix.lower() in TEXTS:
        from sdm_maxent.study.swd import fit_tables

        fit, describe = fit_tables, messages.table_fit_lines
    with showing_progress():
        results = fit(options.occurrences, options.layers, options.out, settings)
    summaries = results.summaries
    say(*messages.layer_lines(summaries[0]))
    for summary in summaries:
        say("", *describe(summary, options.out))
    for why in results.failures.values():
        say("", f"Not modelled: {why}")
    say(*results.notes)
    is_one = len(summaries) + len(results.failures) == 1
    return summaries[0] if is_one else summaries, int(bool(results.failures))
