"""The bands that stand for a model's layers in a projection: by name, and their classes too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.rasters.layers import list_bands
from sdm_maxent.rasters.matching import match_names, rename_option
from sdm_maxent.rasters.naming import listed
from sdm_maxent.rasters.reading.bands import Band
from sdm_maxent.rasters.reading.choosing import chosen, renamed
from sdm_maxent.study.settings import Settings


def offered_bands(sources: Any, settings: Settings) -> tuple[list[Band], list[str]]:
    """The bands of the sources, picked and renamed, and notes on those passed over."""
    bands, notes = list_bands(sources)
    try:
        return chosen(bands, settings.layer, settings.rename), notes
    except InputError:  # a study's `layer` is for the present's names, and the model has those
        return renamed(bands, settings.rename), notes


def matched_bands(
    needed: Sequence[str], offered: Sequence[Band], settings: Settings, present: Any = None
) -> dict[str, Band]:
    """The band for each of the needed layers, under its own name still."""
    found = match_names([name for name in needed if name not in settings.unchanged], offered)
    if settings.unchanged:
        found |= _unchanged(needed, settings, present)
    if absent := [name for name in needed if name not in found]:
        spare = [band.name for band in offered if band not in found.values()]
        raise InputError(_absence(absent, spare, [band.name for band in offered]))
    return found


def match_notes(found: Mapping[str, Band], settings: Settings) -> list[str]:
    notes = []
    if pairs := [f"{name} is {band.name}" for name, band in found.items() if band.name != name]:
        notes.append(f"Layers are matched by what their names mean: {'; '.join(pairs)}.")
    if kept := [name for name in found if name in settings.unchanged]:
        notes.append(f"Taken unchanged from the present: {', '.join(kept)}.")
    return notes


def with_trained_codes(band: Band, trained: Mapping[str, str]) -> tuple[Band, list[str]]:
    """A class layer whose named classes have the codes that those names had in the fit."""
    before = {int(code): _key(label) for code, label in trained.items()}
    now = {code: _key(label) for code, label in band.class_names.items()}
    if not before or all(before.get(code) == label for code, label in now.items()):
        return band, []
    code_of = {label: code for code, label in before.items()}
    codes, spare, notes = {}, max(*before, *now) + 1, []
    for code, label in now.items():
        if before.get(code) == label or (label not in code_of and code not in before):
            continue
        if label in code_of:
            codes[code] = code_of[label]
        elif before[code] in now.values():  # a new class, whose code another one had
            codes[code], spare = spare, spare + 1
        else:
            notes.append(
                f"In {band.name}, {band.class_names[code]!r} is taken for {trained[str(code)]!r}, "
                f"which had its code, {code}, in the fit."
            )
    if codes:
        notes.insert(0, f"The classes of {band.name} have other codes, and are matched by name.")
    return band.with_codes(codes), notes


def _key(label: str) -> str:
    return "".join(letter for letter in label.casefold() if letter.isalnum())


def _unchanged(needed: Sequence[str], settings: Settings, present: Any) -> dict[str, Band]:
    remedy = "Give the folder of the present layers as --present, or add their files to the layers."
    if present is None:
        raise InputError(f"--unchanged takes layers from the present. {remedy}")
    bands, _ = offered_bands(listed(present), replace(settings, layer=()))
    found = match_names(settings.unchanged, bands)
    if absent := [name for name in settings.unchanged if name not in found]:
        raise InputError(
            f"--unchanged {absent[0]}: the present has only "
            f"{', '.join(band.name for band in bands) or 'results'}. {remedy}"
        )
    return {name: band for name, band in found.items() if name in needed}


def _absence(absent: list[str], spare: list[str], offered: list[str]) -> str:
    shown = ", ".join(offered[:30]) + ", ..." * (len(offered) > 30)
    guesses, left = [], list(spare)
    for name in absent:
        for nearest in get_close_matches(name, left, 1, 0):
            guesses.append(rename_option(nearest, name))
            left.remove(nearest)
    pairing = f" If these are the pairs, add: {' '.join(guesses)}" * bool(guesses)
    return (
        f"The model needs {', '.join(absent)}, but the layers given are {shown}. Add the file, or "
        f"take it from the present with --unchanged {absent[0]}, or go without it with --without "
        f"{absent[0]} (in Python, model.without({absent[0]!r})).{pairing}"
    )
