"""Going on with a `fit` of many species where it stopped."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from sdm_maxent import __version__
from sdm_maxent.settings import Settings, Stage
from sdm_maxent.study.results.folders import written_files
from sdm_maxent.study.results.provenance import Inputs, seen_from


def fingerprint_of(settings: Settings, inputs: dict[str, str]) -> str:
    chosen = settings.described("fit")
    for name in Settings.named(stage=Stage.NONE):
        del chosen[name]
    return hashlib.sha256(json.dumps([__version__, chosen, inputs]).encode()).hexdigest()


def left_by_a_stopped_run(
    folders: dict[str, Path], settings: Settings, inputs: Inputs
) -> dict[str, Any]:
    """The summaries of the species that this very run has made already, if it has more to make."""
    found = {}
    for name, folder in folders.items():
        if "summary.json" in written_files(folder):
            with suppress(ValueError, LookupError, TypeError):  # edited, or of an older release
                summary = json.loads((folder / "summary.json").read_bytes())
                if summary["fingerprint"] == fingerprint_of(settings, seen_from(folder, inputs())):
                    found[name] = summary
    return found if len(found) < len(folders) else {}
