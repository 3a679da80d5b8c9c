"""The `predict` command."""

from argparse import Namespace
from typing import Any

from sdm_maxent.cli import messages
from sdm_maxent.cli.terminal import say, showing_progress
from sdm_maxent.study.commands.predict import project
from sdm_maxent.study.settings import Settings


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    with showing_progress():
        summary = project(options.model, options.layers, options.out, settings)
    if rows := summary.get("rows"):
        path = options.out / "predictions.csv"
        say(f"Predicted {rows['predicted']:,} of {rows['read']:,} rows. They are in {path}")
    else:
        say(*messages.layer_lines(summary), "", *messages.predict_lines(summary, options.out))
    return summary, 0
