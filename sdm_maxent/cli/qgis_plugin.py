"""The `qgis-plugin` command."""

from argparse import Namespace
from typing import Any

from sdm_maxent.cli.terminal import say
from sdm_maxent.settings import Settings
from sdm_maxent.study.commands.plugin import write_plugin


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    path = write_plugin(options.out, settings.overwrite).absolute()
    say(
        f"Wrote {path}",
        "In QGIS, choose Plugins > Manage and Install Plugins > Install from ZIP, and pick it.",
        "SDM Maxent then appears in the Processing Toolbox.",
    )
    return {"plugin": str(path)}, 0
