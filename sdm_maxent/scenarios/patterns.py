"""Paths with {fields} in them, which stand for sets of scenarios and their members."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.files import web_file
from sdm_maxent.layers.names import listed
from sdm_maxent.layers.opening import list_bands
from sdm_maxent.layers.sources import RASTER_SUFFIXES

LONE = ""  # the one member of a scenario that is not a set
_FIELD = re.compile(r"\{([^\W\d]\w*)\}")

Values = dict[str, str]  # of fields
Members = dict[str, tuple[Any, ...]]  # each one's sources


@dataclass(frozen=True)
class Found:
    """One scenario."""

    fields: Values  # those of its name
    members: Members


def is_pattern(path: Any) -> bool:
    return isinstance(path, Path) and bool(_FIELD.search(_split(path)[1]))


def find_scenarios(paths: Sequence[Any], name: str = "") -> dict[str, Found]:
    """The scenarios by their names: one for each value of the fields that are also in `name`."""
    matches = {path: _matches(path) for path in paths if is_pattern(path)}
    if not matches:
        return {name: Found({}, {LONE: tuple(paths)})}
    rows = _combinations(matches)
    if unknown := [field for field in _FIELD.findall(name) if field not in rows[0]]:
        raise InputError(f"The name has {{{unknown[0]}}}, but the layers' paths do not. Add it.")
    scenarios: dict[str, Found] = {}
    for row in rows:
        named = {field: row[field] for field in _FIELD.findall(name)}
        members = scenarios.setdefault(_filled(name, row), Found(named, {})).members
        member = " ".join(value for field, value in row.items() if field not in named)
        if member in members:
            raise InputError(f"Two sets of files are both called {_filled(name, row)} {member}.")
        members[member] = tuple(
            file
            for path in paths
            for values, files in matches.get(path, [({}, [path])])
            if values.items() <= row.items()
            for file in files
        )
    return dict(sorted(scenarios.items()))


def _combinations(matches: dict[Path, list[tuple[Values, list[Path]]]]) -> list[Values]:
    """The values that go together. The path with the most fields leads, and needs all the rest."""
    order = sorted(matches, key=lambda path: -len(matches[path][0][0]))
    rows: list[Values] = [{}]
    for path in order:
        joined = []
        for row in rows:
            if not (fitting := [each for each, _ in matches[path] if _agree(each, row)]):
                raise _absent(path, row)
            joined += [row | each for each in fitting]
        for values, _ in matches[path]:
            if values.keys() == joined[0].keys() and values not in joined:
                raise _absent(order[0], values)
        rows = joined
    return rows


def _agree(one: Values, other: Values) -> bool:
    return all(other.get(field, value) == value for field, value in one.items())


def _absent(path: Path, values: Values) -> InputError:
    return InputError(
        f"{_filled(str(path), values)} does not exist, though other layers of "
        f"{' '.join(values.values())} do. Add it, or move those away."
    )


def _matches(path: Path) -> list[tuple[Values, list[Path]]]:
    """The files of each set of values. With a *, there may be several."""
    root, pattern = _split(path)
    wild, exact, seen = "", "", set()
    for piece in re.split(r"(\*|\{[^\W\d]\w*\})", pattern):
        if piece == "*":
            wild, exact = wild.removesuffix("*") + "*", exact + "[^/]*?"
        elif _FIELD.fullmatch(piece):
            wild = wild.removesuffix("*") + "*"
            exact += f"(?P={piece[1:-1]})" if piece in seen else f"(?P<{piece[1:-1]}>[^/]+)"
            seen.add(piece)
        else:
            wild, exact = wild + glob.escape(piece), exact + re.escape(piece)
    found = defaultdict(list)
    for name in sorted(glob.glob(wild, root_dir=root)):
        file = root / name
        # A pattern with an open end also meets the files that accompany rasters.
        is_layers = wild[-1] != "*" or file.is_dir() or file.suffix.lower() in RASTER_SUFFIXES
        if is_layers and (match := re.fullmatch(exact, Path(name).as_posix(), re.IGNORECASE)):
            found[tuple(match.groupdict().items())].append(file)
    if not found:
        raise InputError(f"No file matches {path}. Check the folder, and the text around {{...}}.")
    return [(dict(values), files) for values, files in found.items()]


def _split(path: Path) -> tuple[Path, str]:
    """The part that exists, whose braces are only text, and the rest."""
    root = next((each for each in (path, *path.parents) if each.exists()), path)
    return root, path.relative_to(root).as_posix()


def _filled(text: str, values: Values) -> str:
    return _FIELD.sub(lambda field: values.get(field[1], field[0]), text)


def as_sources(given: Any) -> tuple[Any, ...]:
    """Layers as users give them, in a form that can key a cache: paths, `Layers` and bands."""
    sources: list[Any] = []
    for each in listed(given):
        if isinstance(each, str | os.PathLike):
            sources.append(web_file(each) or Path(each).expanduser())
        else:
            sources += list_bands(each)[0] if hasattr(each, "coords") else [each]
    return tuple(sources)
