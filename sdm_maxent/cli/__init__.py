"""The command line: options in, messages out. Nothing else in the package prints."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from sdm_maxent.cli.options import parse
from sdm_maxent.errors import InputError
from sdm_maxent.notes import as_flags
from sdm_maxent.summaries import to_json
from sdm_maxent.threads import reuse_memory, using_threads

_LIGHT_COMMANDS = ("init", "qgis-plugin")  # their module loads no NumPy


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0 on success, 2 on bad input, and 1 if a part of the work failed."""
    _suit_our_threads()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    wording = as_flags.set(True)
    try:
        options, settings = parse(arguments)
        is_light = options.command in _LIGHT_COMMANDS
        module = _load(f"{__name__}.{'starters' if is_light else 'commands'}")
        with using_threads(settings.threads):
            summary, status = getattr(module, options.command.replace("-", "_"))(options, settings)
        if options.json:
            print(to_json(summary), end="")
        return status
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. Nothing is half written.", file=sys.stderr)
        return 130
    finally:
        as_flags.reset(wording)


def _suit_our_threads() -> None:
    # Set before NumPy loads: OpenBLAS would start a spinning thread on each core, all in our way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    reuse_memory()


def _load(name: str) -> ModuleType:
    """Modules live to the end, and searching them for garbage is a tenth of a small run."""
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
