"""A study file, and what it asks for, checked as far as can be without opening its data."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.files import encoding_of, web_file
from sdm_maxent.layers.series import has_time_fields
from sdm_maxent.layers.stack import Layers
from sdm_maxent.notes import concerning
from sdm_maxent.scenarios.scenario import Found, as_sources, find_scenarios, is_pattern
from sdm_maxent.settings import FILES, OWN_GROUP, Settings, Stage

MAX_STUDY_BYTES = 2**23

# The first pattern that is in the offending line gives the remedy.
_REMEDIES = {
    "[\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb]": "It has curly quotes. Type straight ones, in "
    "a plain text editor.",
    "[\u202f\u200b\ufeff]": "It has a thin or invisible space. Type the line again.",
    r'"[^"]*\\': "Between double quotes a backslash starts a code. Write paths with / or put them "
    "in 'single quotes'.",
    r"=\s*\d+(,\d+)+\s*(#|$)": "Write numbers with a decimal point and no commas: 1.5, 10000.",
    r"=\s*(?i:true|false|yes|no)\s*(#|$)": "Write true or false, in small letters.",
    r"^\s*\[[^\"']*\w +\w": 'Put a name with spaces in quotes: [overrides."Cloud frog"].',
    r"=\s*[\"'].*[\"']\s*,": 'Put a list in brackets: ["one", "two"].',
    r"=\s*\[?\s*([^\W\d]|[./~])": 'Put text in quotes: name = "text".',
    r"^[^=\[\]\"']+(:.*)?$": "Each line is name = value, or a comment that starts with #.",
}


def read_study_file(path: Path) -> dict[str, Any]:
    text = _text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        lines = text.rstrip().split("\n")
        line = lines[min(int(place[1]), len(lines)) - 1] if place else lines[-1]
        if re.search("overwrite|twice", str(error)):
            remedy = "That name was given before. Keep one of the two."
        else:
            fitting = (words for pattern, words in _REMEDIES.items() if re.search(pattern, line))
            remedy = next(fitting, "Check the quotes, commas and brackets there and just before.")
        raise InputError(f"{error}: {line.strip()[:200]}  {remedy}") from error


def _text(path: Path) -> str:
    if not path.is_file():
        raise InputError("There is no such file. 'sdm-maxent init' writes one to start from.")
    if path.stat().st_size > MAX_STUDY_BYTES:
        raise InputError(f"It is over {MAX_STUDY_BYTES // 2**20} MB, so it is not a study file.")
    data = path.read_bytes()
    if not (encoding := encoding_of(data)):
        raise InputError("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as plain text.")
    text = data.decode(encoding).removeprefix("\ufeff")
    text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")  # as pasted from elsewhere
    return re.sub(r"\r+\n?", "\n", text)


CURRENT = "current"  # stands for the layers that the models are fitted on
RICHNESS = "richness"  # the folder beside the scenarios' folders

OF_THE_RUN = Settings.named(stage=Stage.NONE)


@dataclass(frozen=True)
class OtherLayers:
    """A scenario: the files of its members, and its own settings."""

    found: Found
    changes: Mapping[str, Any]


@dataclass(frozen=True)
class Variation:
    """How one species differs from the rest of the study."""

    layers: tuple[Any, ...]
    changes: Mapping[str, Any]
    regions: tuple[str, ...] = ()  # a species' only ones, if any


@dataclass(frozen=True)
class Regions:
    file: Path
    name_column: str
    names: tuple[str, ...]  # the only ones wanted, if any


@dataclass(frozen=True, eq=False)
class Study:
    """Its paths are absolute, so they hold in any worker's directory."""

    file: Path | None
    base: Path  # from which the paths that were typed start
    title: str
    records: Any  # a path, or in Python a data frame
    layers: tuple[Any, ...]  # paths, or in Python also arrays and `Layers`
    out: Path
    settings: Settings
    regions: Regions | None = None
    scenarios: dict[str, OtherLayers] = field(default_factory=dict)
    overrides: dict[str, Variation] = field(default_factory=dict)


def load_study(source: str | os.PathLike[str] | Mapping[str, Any]) -> Study:
    if isinstance(source, Mapping):
        return _study(source, None, Path.cwd())
    file = Path(source).expanduser().absolute()
    with concerning(source):
        return _study(read_study_file(file), file, file.parent)


def _study(table: Mapping[str, Any], file: Path | None, base: Path) -> Study:
    own = ("title", "records", "layers", "out", "regions", "scenarios", "overrides")
    changes = _changes(table, own, _names("fit") | _names("predict"), base)
    settings = Settings(**changes)
    scenarios, overrides = (_sections(table, key) for key in ("scenarios", "overrides"))
    regions = None
    if "regions" in table:
        with concerning("[regions]"):
            regions = _regions(table["regions"], base)
    records = _required(table, "records", '"records.csv"')
    if not hasattr(records, "columns"):
        records = _path("records", records, base)
    layers = _paths("layers", _required(table, "layers", '"layers"'), base)

    name = file.stem if file else "study"
    out = _path("out", table.get("out", f"{name}-results"), base, must_exist=False)
    title = str(table.get("title", name))
    study = Study(file, base, title, records, layers, out, settings, regions)
    for name, section in scenarios.items():
        with concerning(f"[scenarios.{name}]"):
            for each, scenario in _scenarios(name, section, study).items():
                if each in study.scenarios:
                    raise InputError(f"Another section gives {each!r} too. Rename one.")
                study.scenarios[each] = scenario
    for name, section in overrides.items():
        with concerning(f'[overrides."{name}"]'):
            study.overrides[name] = _override(section, study, base)
    return study


def _regions(section: Any, base: Path) -> Regions:
    if not isinstance(section, Mapping):
        raise InputError('Write a line [regions], and under it file = "..." and name_column.')
    _changes(section, ("file", "name_column", "names"), (), base)
    file = _path("file", _required(section, "file", '"regions.gpkg"'), base)
    return Regions(file, str(section.get("name_column", "name")), _texts(section.get("names", ())))


def _scenarios(name: str, section: Mapping[str, Any], study: Study) -> dict[str, OtherLayers]:
    base = study.base
    changes = _changes(section, ("layers",), _names("predict") - {*OF_THE_RUN}, base)
    Settings(**changes)
    paths = _paths("layers", _required(section, "layers", '"future"'), base, patterns=True)
    scenarios = find_scenarios(paths, name, in_time=any(map(has_time_fields, study.layers)))
    for each in scenarios:
        if each.strip().casefold() in (CURRENT, RICHNESS, ""):
            raise InputError(f"The study has its own use for the name {each!r}. Choose another.")
    return {each: OtherLayers(found, changes) for each, found in scenarios.items()}


def _override(section: Mapping[str, Any], study: Study, base: Path) -> Variation:
    allowed = _names("fit") - {*OF_THE_RUN, "species_column"}
    changes = _changes(section, ("layers", "regions"), allowed, base)
    study.settings.updated(changes, "fit")
    layers = _paths("layers", section["layers"], base) if "layers" in section else study.layers
    return Variation(layers, changes, _texts(section.get("regions", ())))


def _sections(table: Mapping[str, Any], key: str) -> Mapping[str, Mapping[str, Any]]:
    sections = table.get(key, {})
    if not isinstance(sections, Mapping) or not all(
        isinstance(name, str) and isinstance(each, Mapping) for name, each in sections.items()
    ):
        raise InputError(f'Give each of the {key} its own section, headed [{key}."its name"].')
    return sections


def _names(command: str) -> set[str]:
    return {setting.name for setting in Settings.of(command)}


def _changes(
    table: Mapping[str, Any], own: Iterable[str], allowed: Iterable[str], base: Path
) -> dict[str, Any]:
    """The settings in a table. Its other keys must be among its `own`."""
    known = {*own, *allowed}
    for key in table:
        if key in known:
            continue
        if key in _names("fit") | _names("predict") | {"records", "layers", "out", "title"}:
            raise InputError(f"{key} cannot be set here. Move it above the first [section].")
        if isinstance(table[key], Mapping) and "records" not in known:
            raise InputError(f'Put a name that has a dot in quotes, as in "ssp2.{key}".')
        raise unknown_name("key", str(key), known)
    return {key: _value(key, value, base) for key, value in table.items() if key not in own}


def _value(key: str, value: Any, base: Path) -> Any:
    if getattr(Settings, key) is None and (value is None or value is False):
        return None  # TOML has no other way to take back a setting for one species
    if key == "target_group" and isinstance(value, str) and value == OWN_GROUP:
        return value
    if key == "area" and isinstance(value, str) and not Path(value).is_file():
        path = _path(key, value, base, must_exist=False)
        return path if value != "all" and path.exists() else value  # or else a layer's name
    if key in ("distance_to", "attribute"):
        texts = getattr(Settings(**{key: value}), key)
        return [_recipe_file(key, text, base) for text in texts]
    return _path(key, value, base) if key in FILES and not web_file(value) else value


def _recipe_file(key: str, text: str, base: Path) -> str:
    """FILE=COLUMN, or what a distance is to: a file, a layer's name or the coast."""
    if key == "attribute":
        file, sign, column = text.rpartition("=")
        return f"{_path(key, file, base)}={column}" if sign else text
    path = _path(key, text, base, must_exist=False)
    return str(path) if path.is_file() or re.search(r"[/\\]|\.[a-z]+$", text) else text


def _required(table: Mapping[str, Any], key: str, example: str) -> Any:
    if key not in table:
        raise InputError(f"{key} is missing. Add a line such as {key} = {example}.")
    return table[key]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, _listed(value)))


def _paths(key: str, value: Any, base: Path, patterns: bool = False) -> tuple[Any, ...]:
    def one(typed: Any) -> tuple[Any, ...]:
        if isinstance(typed, Layers) or hasattr(typed, "coords") or web_file(typed):
            return as_sources(typed)
        path = _path(key, typed, base, must_exist=False)
        is_set = has_time_fields(path) or (patterns and is_pattern(path))
        return (path if is_set else _path(key, typed, base),)

    return tuple(each for typed in _listed(value) or [value] for each in one(typed))


def _path(key: str, value: Any, base: Path, must_exist: bool = True) -> Path:
    if not isinstance(value, str | os.PathLike) or not (text := os.fspath(value).strip()):
        raise InputError(f"{key} must be a path in quotes, not {value!r:.60}.")
    if min(text) < " ":
        raise InputError(
            f"In {key} = {text!r}, a backslash between double quotes became a tab or the like. "
            "Write paths with / or put them in 'single quotes'."
        )
    # A study written on Windows must run on a Linux cluster.
    path = base / Path(text.replace("\\", "/")).expanduser()
    if must_exist and not path.exists() and "*" not in text:
        raise InputError(f"{key}: {path} does not exist. Paths start from {base}.")
    return path
