"""Pairing a model's layers with those of another place or time: by name, class and recipe."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.layers.bands import Band, chosen, renamed
from sdm_maxent.layers.derived import Recipe, given_recipes, recipes_of
from sdm_maxent.layers.names import listed
from sdm_maxent.layers.opening import list_bands
from sdm_maxent.layers.series import as_series, chosen_steps
from sdm_maxent.layers.timeline import parse_period
from sdm_maxent.notes import Answer, Decision, ask, asking_once, option
from sdm_maxent.settings import RECIPES, Settings

BIOCLIMS = 19
_VECTOR_SUFFIXES = ".gpkg", ".shp", ".geojson"
_WORLDCLIM_1 = {"bi": "bio", "tn": "tmin", "tx": "tmax", "pr": "prec"}
# How products write a variable, and the plain way. They are applied in this order.
_PRODUCTS: list[tuple[str, Any]] = [
    (r"(?<=chelsa_)bio10_(0?[1-9]|1[0-9])(?![0-9a-z])", r"bio\1"),  # 10 is CHELSA 1's scale
    (r"^bio10_(0[1-9]|1[0-9])$", r"bio\1"),
    (r"^[a-z]{2}(?:26|45|60|85|lgm|mid)(bi|tn|tx|pr)(?:[57]0)?", lambda m: _WORLDCLIM_1[m[1]]),
    (r"^((?:wc2|worldclim|bio).*?)[_ ](?:10m|5m|2[._]5m|30s)(?![a-z])", r"\1"),  # a cell size
    (r"^(wc2\.1_bioc)_[^_]+(?=_ssp)", r"\1"),  # the place of any climate model
    (r"(?<![a-z])bioc(?:lim)?(?![a-z])", "bio"),
]
# What tells of a time, a pathway, a product or a climate model, and never of a variable.
_SCENARIO = re.compile(
    r"""(?<![a-z0-9])(?:
    (?<!depth.)(?<!level.)(?:1[89]|2[0-3])[0-9]{2}(?:s|aogcm)?(?!.k?m(?![a-z]))
    | (?:ssp|rcp).?(?:[1-5][-_]?)?(?:1.?9|2.?6|3.?4|4.?5|6.?0|7.?0|8.?5) | ssp[1-5]
    | wc2(?:\.[01])? | v\.?[0-9]\.[0-9] | chelsa | worldclim | cmip[56] | r[0-9]+i1p1(?:f[0-9])?
    | current(?!.(?:speed|vel|dir)) | present | now | today | baseline | hist(?:orical)?
    | future | later | past | lgm | lig | holocene | ensemble
    | (?:access|bcc|canesm|ccsm|cesm|cmcc|cnrm|csiro|ec.?earth|fgoals|fio|gfdl|giss|hadcm|hadgem
      |inm|ipsl|miroc|mpi|mri|noresm|ukesm)[0-9]?
      (?:[-_]?(?:esm|csm|cgcm|cm|gc|mk|g|e)[0-9]{0,2}a?(?:-[0-9](?![0-9]))? | -[0-9](?![0-9])
      | [-_](?:[lmh][rlm]|es|es2l|cc|ao|veg|chem|[ghpr]))*
    )(?![a-z0-9])""",
    re.VERBOSE,
)


def variable(name: str) -> str:
    """What is left of a name without its time, its source and its spelling."""
    name = name.casefold()
    for written, plain in _PRODUCTS:
        name = re.sub(written, plain, name)
    # WorldClim numbers the bands of a stack without saying what they are.
    return _spelling(_SCENARIO.sub(" ", re.sub(r"^wc2_(?=[0-9]+$)", "bio", name)))


def _spelling(name: str) -> str:
    """Without case, spacing, punctuation and leading zeros, but with numbers kept apart."""
    words = re.findall(r"[^\W\d_]+|[0-9]+", name.casefold())
    return "".join(f"({int(word)})" if word.isdecimal() else word for word in words)


def candidates(needed: Sequence[str], bands: Sequence[Band]) -> dict[str, list[Band]]:
    """For each name, the bands that pass the strictest test that any passes."""
    stacks, wanted = Counter(band.origin for band in bands), Counter(map(variable, needed))
    found: dict[str, list[Band]] = {}
    for key in (str, _spelling, variable):
        taken = {band for each in found.values() for band in each}
        keys = {band: key(band.name) for band in bands if band not in taken}
        if key is variable:
            keys = {b: keys[b] for b in keys if not _is_bare_number(b, stacks[b.origin])}
        for name in needed:
            # Two dates of one variable are told apart by nothing but their own names.
            if name in found or not (own := key(name)) or (key is variable and wanted[own] > 1):
                continue
            if hits := [band for band in keys if keys[band] == own]:
                found[name] = hits
    return {name: found[name] for name in needed if name in found}


def _is_bare_number(band: Band, in_its_file: int) -> bool:
    """Whether a bioclim's number is only the band's place, in a stack that lacks some of them."""
    if in_its_file == BIOCLIMS or not variable(band.name).startswith("bio("):
        return False
    by_place = in_its_file > 1 and not band.description and band.name.endswith(f"_{band.number}")
    return by_place or band.name.startswith("wc2_")


@asking_once()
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
            answers = (Answer(f"it is {b.name}", "rename", f"{b.name}={name}") for b in each[:6])
            evidence = f"It is unclear which layer is the model's {name}."
            ask(Decision("pairing", name, evidence, others=tuple(answers)))
    return {name: each[0] for name, each in found.items()}


def offered_bands(
    sources: Any, settings: Settings, needed: Collection[str], decisions: Iterable[Decision] = ()
) -> tuple[list[Band], list[str]]:
    """The bands of the sources, picked and renamed, and notes on those passed over.

    A series is one band, unless its steps were layers of their own among the `needed`.
    """
    bands, notes = list_bands(sources, settings.time)
    needed = {*needed} - {*recipes_of(decisions)}  # the share cover_1 is not cover's first step
    try:
        bands = chosen(bands, settings.layer, settings.rename)
    except InputError:  # a study's `layer` is for the present's names, and the model has those
        bands = renamed(bands, settings.rename)
    if settings.time != "separate" and not any(b.variable and b.name in needed for b in bands):
        return as_series(chosen_steps(bands, None, None, needed)), notes
    period = parse_period(settings.period) if settings.period else None
    steps = chosen_steps(bands, "separate", period)
    return _numbered_from_one(steps) if period else steps, notes


def _numbered_from_one(steps: list[Band]) -> list[Band]:
    """The steps that the user chose of a time axis, named as if their file held no others."""
    counts: Counter[str] = Counter()
    for number, step in enumerate(steps):
        if step.period and (found := re.fullmatch(r"(.*)_\d{1,3}", step.name)):
            counts[found[1]] += 1
            steps[number] = step.named(f"{found[1]}_{counts[found[1]]}")
    return steps


@asking_once()
def matched_bands(
    needed: Sequence[str], offered: Sequence[Band], settings: Settings, present: Any = None
) -> dict[str, Band]:
    """The band for each of the needed layers, under its own name still. It asks about the rest."""
    found = match_names([name for name in needed if name not in settings.unchanged], offered)
    if settings.unchanged:
        found |= _unchanged(needed, settings, present)
    spare = [band.name for band in offered if band not in found.values()]
    _ask_about_absent([name for name in needed if name not in found], needed, spare)
    return found


def _unchanged(needed: Sequence[str], settings: Settings, present: Any) -> dict[str, Band]:
    remedy = f"Give their folder as {option('present')}, or add their files to the layers."
    if present is None:
        raise InputError(f"{option('unchanged')} takes layers from the present. {remedy}")
    bands, _ = offered_bands(listed(present), replace(settings, layer=(), period=None), needed)
    found = match_names(settings.unchanged, bands)
    if absent := [name for name in settings.unchanged if name not in found]:
        raise InputError(
            f"{option('unchanged', absent[0])}: the present layers are only "
            f"{', '.join(band.name for band in bands) or 'results'}. {remedy}"
        )
    return {name: band for name, band in found.items() if name in needed}


def _ask_about_absent(absent: list[str], needed: Sequence[str], spare: Sequence[str]) -> None:
    """It proposes no pair, since names that are nearly the same are often of other variables."""
    unlike = []
    for name in absent:
        ours, theirs = ([n for n in names if _stem(n) == _stem(name)] for names in (needed, spare))
        if len(ours) > 1 and theirs:
            evidence = (
                f"The model has {len(ours)} dates or bands of one variable ({_some(ours)}), and "
                f"the layers given have {len(theirs)} ({_some(theirs)}). Give a layer for each, "
                f"and pair them with {option('rename')}, or fit again on one of them."
            )
            ask(Decision("pairing", ours[0], evidence))
        elif spare:
            unlike.append(name)
        else:
            answers = (
                Answer("it does not change and the present has it", "unchanged", name),
                Answer("the model should be fitted again without it", "without", name),
            )
            ask(Decision("pairing", name, f"The model needs {name}.", others=answers))
    if unlike:
        evidence = (
            f"The model needs {', '.join(unlike)}, and no layer that is left over ({_some(spare)}) "
            "is plainly the same variable. For each, add its file, or name it as in "
            f"{option('rename', f'ITS_NAME={unlike[0]}')}, or take it from the present as in "
            f"{option('unchanged', unlike[0])}, or go without it as in "
            f"{option('without', unlike[0])}."
        )
        if sum(_stem(name) == variable(unlike[0]) for name in spare) == 12:
            evidence += " If those are months, give their path with {month} in place of the number."
        ask(Decision("pairing", unlike[0], evidence))


def _stem(name: str) -> str:
    """The variable without the number of its band or its month."""
    return re.sub(r"(?<!^bio)\([0-9]+\)$", "", variable(name))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + ", ..." * (len(names) > 8)


def match_notes(found: Mapping[str, Band], settings: Settings) -> list[str]:
    notes = []
    if pairs := [f"{name} is {band.name}" for name, band in found.items() if band.name != name]:
        notes.append(f"Layers are matched by what their names mean: {'; '.join(pairs)}.")
    if kept := [name for name in found if name in settings.unchanged]:
        notes.append(f"Taken unchanged from the present: {', '.join(kept)}.")
    return notes


def with_trained_codes(band: Band, trained: Mapping[str, str]) -> tuple[Band, list[str]]:
    """A class layer whose named classes have the codes that those names had in the fit."""
    before = {int(code): _spelling(label) for code, label in trained.items()}
    now = {code: _spelling(label) for code, label in band.class_names.items()}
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


@dataclass
class Remaking:
    needed: list[str]  # the layers to find: the model's own, and those that others are made from
    settings: Settings  # in which `unchanged` names such layers
    recipes: list[Recipe] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def keywords(self, found: Iterable[str]) -> dict[str, Any]:
        """For `open_layers`, the recipes whose layers were found."""
        known = {*found, *(recipe.name for recipe in self.recipes)}
        usable = [each for each in self.recipes if each.source in known or not each.of_layer]
        return {name: [r.value for r in usable if r.setting == name] for name in RECIPES}


def left_out(
    without: Sequence[str], names: Sequence[str], decisions: Iterable[Decision]
) -> tuple[str, ...]:
    """The layers to go `without`, and those of `names` that are made from them."""
    recipes = {name: own for name, own in recipes_of(decisions).items() if name in names}
    made = {name: own.source for name, own in recipes.items() if own.source in without}
    return *(name for name in without if name in names or name not in made.values()), *made


def remaking(
    names: Sequence[str],
    decisions: Iterable[Decision],
    offered: Sequence[Band],
    settings: Settings,
    present: Any = None,
    dropped: Sequence[str] = (),
) -> Remaking:
    """What it takes to have the layers of these names. One that is offered is not made again."""
    recipes, at_hand = recipes_of(decisions), {band.label for band in offered}
    given = {recipe.key: recipe for recipe in given_recipes(settings)}
    for recipe in given.values():
        if "*" not in recipe.source and not any(map(recipe.may_make, dropped)):
            _check_known(recipe, recipes.values())
    needed, unchanged = dict[str, None](), list(settings.unchanged)
    remade = Remaking([], settings)

    def find(name: str) -> None:
        recipe = recipes.get(name)
        own = [each for each in (*names, name) if recipe and recipes.get(each) == recipe]
        is_in_memory = recipe and not (recipe.of_layer or recipe.file or recipe.source == "coast")
        if recipe is None or at_hand.issuperset(own) or is_in_memory:
            needed[name] = None
        elif all(recipe.key != each.key for each in remade.recipes):
            if stays := not {*own}.isdisjoint(unchanged):
                unchanged[:] = [each for each in unchanged if each not in own]
            if recipe.file:
                folders = [] if stays else [band.file.parent for band in offered if band.file]
                file, note = _file_for(recipe, given.get(recipe.key), folders, offered, present)
                recipe = replace(recipe, source=str(file))
                remade.notes.append(note)
            remade.recipes.append(recipe)
            if recipe.of_layer:
                unchanged.extend([recipe.source] * stays)
                find(recipe.source)

    for name in names:
        find(name)
    return replace(remade, needed=[*needed], settings=replace(settings, unchanged=(*unchanged,)))


def _check_known(recipe: Recipe, known: Iterable[Recipe]) -> None:
    """A setting that the model has no use for must not pass for a change that was mapped."""
    own = [each for each in known if each.setting == recipe.setting]
    if all(each.key != recipe.key and each.value != recipe.value for each in own):
        fitted = ", ".join(dict.fromkeys(Path(each.value).name for each in own)) or "none"
        raise InputError(
            f"{option(recipe.setting, recipe.value)} gives no layer of the model. The fit had: "
            f"{fitted}. A projection needs that setting only for another file of the same name."
        )


def _file_for(
    recipe: Recipe,
    given: Recipe | None,
    folders: Sequence[Path],
    offered: Sequence[Band],
    present: Any,
) -> tuple[Path, str]:
    """The file that is given now, or the scenario's own of the same name, or else the fit's."""
    assert recipe.file
    name, typed = recipe.file.name, recipe.file.parts
    if given and given.file and given.file.parts[-len(typed) :] != typed:
        return given.file, f"{recipe.name} is made from {given.file.name}, as given."
    others = _VECTOR_SUFFIXES if recipe.file.suffix.lower() in _VECTOR_SUFFIXES else ()
    for folder, suffix in product(dict.fromkeys(folders), (recipe.file.suffix, *others)):
        if (own := (folder / name).with_suffix(suffix)).exists():
            return own, f"{recipe.name} is made from {own.name} in {folder.absolute().name}."
    # The fit's path starts from a folder that is likely to be above some of the layers.
    paths = [getattr(each, "file", each) for each in (*listed(present), *offered[:1])]
    above = [up for path in paths if isinstance(path, Path) for up in path.absolute().parents]
    for file in (given and given.file, recipe.file, *(up / recipe.file for up in above)):
        if file and file.exists():
            return file, f"{recipe.name} is taken as unchanged, from the fit's {name}."
    raise InputError(
        f"The model needs {recipe.name}, which was made from {recipe.source}. Give that file, or "
        f"its like for this projection, as in {option(recipe.setting, Path(recipe.value).name)}."
    )
