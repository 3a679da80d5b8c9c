"""Pairing a model's layers, and their classes, with those of another place or time."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.layers.bands import Band, chosen, renamed
from sdm_maxent.layers.names import listed
from sdm_maxent.layers.opening import list_bands
from sdm_maxent.settings import Settings

Words = tuple[str, ...]

BIOCLIMS = 19
_BIOCLIM = re.compile(
    r"""bio10_(0[1-9]|1[0-9])(?![0-9a-z])              # CHELSA 1, where 10 is a scale
    | (?<![a-z])bio(?:c|clim)?[ _.-]?([0-9]{1,2})(?![0-9])
    | ^[a-z]{2}(?:(?:26|45|60|85)bi[57]0|(?:lgm|mid)bi)([0-9]{1,2})$  # WorldClim 1.4
    """,
    re.VERBOSE,
)
# A band of a WorldClim stack, named after its place in it.
_IN_A_STACK = re.compile(r"(?:^wc2|(?<![a-z])bioc?_.+)_([0-9]{1,2})$")
# What tells of a time, a pathway or a source, and not of a variable.
_SETTING = re.compile(
    r"""(?<![a-z0-9])(?:
    (?:1[89]|2[0-3])[0-9]{2}s? | (?:ssp|rcp)[0-9._-]*[0-9] | wc2(?:\.[01])? | v\.?[0-9](?:\.[0-9])?
    | (?:10|5|2\.5)m | 30s | chelsa | worldclim | current | present | now | today | baseline
    | hist(?:orical)? | future | past | lgm | lig | holocene
    )(?![a-z0-9])""",
    re.VERBOSE,
)
# What makes another variable of a name, however many names have it.
_QUALIFIER = re.compile(
    "min(imum)?|max(imum)?|mean|median|sum|range|sd|std|cv|var|seasonality|anom(aly)?|delta|diff"
    "|change|trend|log|error|uncertainty|qa|qc|mask|spring|summer|autumn|fall|winter|wet|dry"
)


def match_names(needed: Sequence[str], bands: Sequence[Band]) -> dict[str, Band]:
    """The one band that is plainly each needed layer. A layer that has none is left out."""
    found = candidates(needed, bands)
    claims = Counter(band for each in found.values() for band in each)
    for name, each in found.items():
        if len(each) > 1 and len({band.name for band in each}) == 1:
            raise InputError(
                f"Two layers are named {each[0].name!r}: in {each[0].origin} and in "
                f"{each[1].origin}. Leave one out. For several climate models, give a file "
                "pattern such as future/{model}.tif."
            )
        if len(each) > 1 or claims[each[0]] > 1:
            raise InputError(
                f"It is unclear which layer is the model's {name}: "
                f"{' or '.join(band.name for band in each[:6])}"
                f"{', which suits another of its layers too' * (len(each) == 1)}. Say so with "
                f"{rename_option(each[0].name, name)}"
            )
    return {name: each[0] for name, each in found.items()}


def candidates(needed: Sequence[str], bands: Sequence[Band]) -> dict[str, list[Band]]:
    """For each name, the bands that pass the strictest test that any passes."""
    stacks = Counter(band.origin for band in bands)
    bioclims = {band: _bioclim_of(band, stacks[band.origin]) for band in bands}
    affixed = _affixed([name for name in needed if not _bioclim(name)], bands)
    tests: list[Callable[[str, Band], bool]] = [
        lambda name, band: band.name == name,
        lambda name, band: _spelling(band.name) == _spelling(name),
        lambda name, band: bioclims[band] == _bioclim(name) != 0,
        lambda name, band: not bioclims[band] and (name, band) in affixed,
    ]
    found: dict[str, list[Band]] = {}
    for test in tests:
        taken = {band for each in found.values() for band in each}
        for name in needed:
            if name not in found and (
                hits := [b for b in bands if b not in taken and test(name, b)]
            ):
                found[name] = hits
    return {name: found[name] for name in needed if name in found}


def rename_option(old: str, new: str) -> str:
    """As it can be pasted into any shell."""
    pair = f"{old}={new}"
    return f"--rename {pair}" if shlex.quote(pair) == pair else f'--rename "{pair}"'


def _words(name: str) -> Words:
    found = re.findall(r"[^\W\d_]+|[0-9]+", name.casefold())
    return tuple(str(int(word)) if word.isdecimal() else word for word in found)


def _spelling(name: str) -> str:
    """Without case, spacing, punctuation and leading zeros, but with numbers kept apart."""
    return "".join(f"({word})" if word.isdecimal() else word for word in _words(name))


def _bioclim(name: str) -> int:
    """Which of the bioclimatic variables a name is, or 0."""
    found = _BIOCLIM.search(name.casefold()) or _IN_A_STACK.search(name.casefold())
    number = int(next(filter(None, found.groups()))) if found else 0
    qualified = any(_QUALIFIER.fullmatch(word) for word in _words(name)[1:][-1:])
    return number if number <= BIOCLIMS and not qualified else 0


def _bioclim_of(band: Band, in_its_file: int) -> int:
    by_place = not _BIOCLIM.search(band.name.casefold())
    return 0 if by_place and in_its_file != BIOCLIMS else _bioclim(band.name)


def _affixed(needed: Sequence[str], bands: Sequence[Band]) -> set[tuple[str, Band]]:
    """The pairs that differ by words of a setting, or by words that other pairs differ by too."""
    cores = {band: _words(_SETTING.sub(" ", band.name.casefold())) for band in bands}
    differences: dict[tuple[Words, Words], list[tuple[str, Band]]] = {}
    for name in needed:
        core = _words(_SETTING.sub(" ", name.casefold()))
        for band, other in cores.items():
            if core and "".join(core) == "".join(other) and _numbers(core) == _numbers(other):
                differences.setdefault(((), ()), []).append((name, band))
            elif set(core) & set(other):
                own = tuple(word for word in core if word not in other)
                theirs = tuple(word for word in other if word not in core)
                is_stem = not (own and theirs) or core[0] == other[0]
                if (
                    is_stem
                    and not _numbers(own)
                    and not any(map(_QUALIFIER.fullmatch, own + theirs))
                ):
                    differences.setdefault((own, theirs), []).append((name, band))
    return {
        pair
        for difference, pairs in differences.items()
        if difference == ((), ()) or len({name for name, _ in pairs}) > 1
        for pair in pairs
    }


def _numbers(words: Words) -> list[str]:
    return [word for word in words if word.isdecimal()]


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
