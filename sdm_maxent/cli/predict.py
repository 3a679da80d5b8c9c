"""The `predict` command."""

from argparse import Namespace
from typing import Any

from sdm_maxent.cli import messages
from sdm_maxent.cli.terminal import say, showing_progress
from sdm_maxent.geo.swd import is_swd
from sdm_maxent.study.predict import project
from sdm_maxent.study.settings import Settings


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    if is_swd(options.layers):
        from sdm_maxent.study.swd import project_table

        summary = project_table(options.model, options.layers[0], options.out, settings)
        rows, path = summary["rows"], options.out / "predictions.csv"
        say(f"Predicted {rows['predicted']:,} of {rows['read']:,} rows. They are in {path}")
        return summary, 0
    with showing_progress():
        summary = project(options.model, options.layers, options.out, settings)
    say(*messages.layer_lines(summary), "", *messages.predict_lines(summary, options.out))
    return summary, 0
