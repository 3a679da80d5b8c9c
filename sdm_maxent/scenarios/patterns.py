"""Paths with {fields} in them, which stand for sets of scenarios and their members."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.files import web_file
from sdm_maxent.layers.names import listed
from sdm_maxent.layers.opening import list_bands
from sdm_maxent.layers.series import TIME_FIELDS
from sdm_maxent.layers.sources import FIELD, field_matches, path_fields

LONE = ""  # the one member of a scenario that is not a set

Values = dict[str, str]  # of fields
Members = dict[str, tuple[Any, ...]]  # each one's sources


@dataclass(frozen=True)
class Found:
    """One scenario."""

    fields: Values  # those of its name
    members: Members


def is_pattern(path: Any) -> bool:
    return isinstance(path, Path) and bool(path_fields(path))


def find_scenarios(paths: Sequence[Any], name: str = "", in_time: bool = False) -> dict[str, Found]:
    """The scenarios by their names: one for each value of the fields that are also in `name`.

    For a model of series, which is `in_time`, the other fields of time make series and not members.
    """
    kept = TIME_FIELDS - {*FIELD.findall(name)} if in_time else frozenset()
    matches = {p: _matches(p, kept) for p in paths if is_pattern(p) and path_fields(p) - kept}
    if not matches:
        return {name: Found({}, {LONE: tuple(paths)})}
    rows = _combinations(matches)
    if unknown := [field for field in FIELD.findall(name) if field not in rows[0]]:
        raise InputError(f"The name has {{{unknown[0]}}}, but the layers' paths do not. Add it.")
    scenarios: dict[str, Found] = {}
    for row in rows:
        named = {field: row[field] for field in FIELD.findall(name)}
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


def _matches(path: Path, kept: frozenset[str]) -> list[tuple[Values, list[Path]]]:
    """The files of each set of values; or the path of their series, if it has fields to keep."""
    if not path_fields(path) & kept:
        return field_matches(path)
    sets = ({k: v for k, v in values.items() if k not in kept} for values, _ in field_matches(path))
    return [*{str(each): (each, [Path(_filled(str(path), each))]) for each in sets}.values()]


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


def _filled(text: str, values: Values) -> str:
    return FIELD.sub(lambda field: values.get(field[1], field[0]), text)


def as_sources(given: Any) -> tuple[Any, ...]:
    """Layers as users give them, in a form that can key a cache: paths, `Layers` and bands."""
    sources: list[Any] = []
    for each in listed(given):
        if isinstance(each, str | os.PathLike):
            sources.append(web_file(each) or Path(each).expanduser())
        else:
            sources += list_bands(each)[0] if hasattr(each, "coords") else [each]
    return tuple(sources)
