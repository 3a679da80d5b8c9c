"""The `init` command."""

from argparse import Namespace
from typing import Any

from sdm_maxent.cli.terminal import say
from sdm_maxent.settings import Settings
from sdm_maxent.study.batch.starter import write_starter


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    write_starter(options.study)
    say(
        f"Wrote {options.study}. Name your records and layers in it, then check it with:",
        f'  sdm-maxent run "{options.study}" --dry-run',
    )
    return {"study": str(options.study)}, 0
