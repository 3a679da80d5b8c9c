"""The command line: options in, messages out. Nothing else in the package prints."""

import gc
import os
import signal
import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from dataclasses import Field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from sdm_maxent import __version__
from sdm_maxent.errors import InputError
from sdm_maxent.files import WebFile, web_file
from sdm_maxent.notes import as_flags, flag
from sdm_maxent.settings import Settings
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


RECORDS_HELP = "the records: CSV, xlsx, GeoPackage, shapefile, a GBIF download..."
LAYERS_HELP = "raster files, or folders of them; for fit and predict, or one Maxent SWD table"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def parse(arguments: Sequence[str] | None) -> tuple[Namespace, Settings]:
    options = _parser().parse_args(arguments)
    names = {setting.name for setting in Settings.of(options.command)}
    return options, Settings(**{name: v for name, v in vars(options).items() if name in names})


def _parser() -> ArgumentParser:
    parser = _Parser(prog="sdm-maxent", description="Maxent habitat maps from rasters with gaps.")
    parser.add_argument("--version", action="version", version=f"sdm-maxent {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        sub.add_argument("--json", action="store_true", help="print the summary as JSON")
        groups: dict[str, Any] = {}
        for setting in Settings.of(name):
            title = setting.metadata["group"]
            groups[title] = groups.get(title) or sub.add_argument_group(title)
            groups[title].add_argument(flag(setting.name), **_argument(setting))
        return sub

    def on_layers(name: str, purpose: str, first: str, about: str, needs_out: bool = True) -> None:
        sub = command(name, purpose)
        out = "--out DIR" if needs_out else "[--out DIR]"
        sub.usage = f"%(prog)s {first.upper()} LAYERS... {out} [options]"
        sub.add_argument(first, type=_path, metavar=first.upper(), help=about)
        sub.add_argument("layers", type=_source, nargs="+", metavar="LAYERS", help=LAYERS_HELP)
        sub.add_argument("--out", type=_path, required=needs_out, metavar="DIR", help="for results")

    on_layers(
        "inspect", "see what the gaps cost, before any fit", "occurrences", RECORDS_HELP, False
    )
    on_layers("fit", "fit, map and evaluate a model for each species", "occurrences", RECORDS_HELP)
    on_layers(
        "predict", "map a model in another place or time", "model", "model.sdm, or a .lambdas"
    )
    on_layers("compare", "compare the gap methods on your data", "occurrences", RECORDS_HELP)

    run = command("run", "map many species, regions and scenarios from a study file")
    run.add_argument("study", type=_path, metavar="STUDY.toml", help="the study file")
    run.add_argument("--out", type=_path, metavar="DIR", help="for results (default: the file's)")
    run.add_argument("--workers", type=int, metavar="N", help="processes (default: cores, to 8)")
    run.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster, tcp://...")
    run.add_argument("--dry-run", action="store_true", help="check the file and list the jobs")

    init = command("init", "write a commented study file to start from")
    init.add_argument("study", type=_path, nargs="?", default="study.toml", metavar="STUDY.toml")

    plugin = command("qgis-plugin", "write the QGIS plugin, for 'Install from ZIP'")
    plugin.add_argument("--out", type=_path, default=".", metavar="PATH", help="a folder or a .zip")
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _source(text: str) -> Path | WebFile:
    return web_file(text) or _path(text)


def _argument(setting: Field[Any]) -> dict[str, Any]:
    kind, about = setting.type, setting.metadata
    help = about["help"]
    if kind is bool:
        action = BooleanOptionalAction if setting.default else "store_true"
        return {"action": action, "default": SUPPRESS, "help": help}
    if "choices" in about:
        help += f": {', '.join(about['choices'])}"
    if kind == tuple[str, ...]:
        help += "; may be repeated"
    elif setting.default is not None:
        help += f" (default: {setting.default})"
    return {
        "action": "append" if kind == tuple[str, ...] else "store",
        "type": int
        if kind in (int, int | None)
        else float
        if kind in (float, float | None)
        else str,
        "default": SUPPRESS,
        "metavar": about["metavar"],
        "help": help,
    }
