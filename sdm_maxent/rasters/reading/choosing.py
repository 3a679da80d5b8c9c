"""Picking and renaming bands, before anything else is settled."""

from collections.abc import Sequence
from typing import Any

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.rasters.naming import fits, pairs, unmatched
from sdm_maxent.rasters.reading.bands import Band


def renamed(bands: Sequence[Band], rename: Any) -> list[Band]:
    """The bands under the names that `--rename` gives them, in the same order."""
    names, new_names = {band.name for band in bands}, dict[str, str]()
    for old, new in pairs(rename):
        if not old or not new:
            raise InputError(f"--rename takes OLD=NEW, not {old or new!r} alone.")
        if new_names.setdefault(old, new) != new:
            raise InputError(f"--rename gives {old} two names, {new_names[old]} and {new}.")
        if not {old, new} & names:  # of a study's present and future, only one may need it
            raise unknown_name("layer", old, names)
    return [band.named(new_names.get(band.name, band.name)) for band in bands]


def chosen(bands: Sequence[Band], patterns: Sequence[str], rename: Any = ()) -> list[Band]:
    """The bands that `--layer` picks, renamed. With no pattern, all of them.

    A pattern is for the layers' new names; if it fits none, for the old ones; and then for the
    names of their files.
    """
    named = renamed(bands, rename)
    ways = (
        [[band.name] for band in named],
        [[band.name] for band in bands],
        [[band.file.name, band.file.stem] if band.file else [] for band in bands],
    )
    picked: set[int] = set()
    for pattern in patterns:
        hits = (
            {i for i, names in enumerate(way) if any(fits(pattern, name) for name in names)}
            for way in ways
        )
        if not (found := next(filter(None, hits), None)):
            raise unmatched(pattern, [band.name for band in named])
        picked |= found
    return [named[i] for i in sorted(picked)] if patterns else named
