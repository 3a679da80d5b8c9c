"""Layers that are made from other layers or from vector files, by recipes that a model keeps."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.area import burn, polygons_on, under
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.decisions import class_counts, without_questions
from sdm_maxent.layers.extent import infer_crs
from sdm_maxent.layers.formats import file_bands
from sdm_maxent.layers.grid import LONLAT, Grid
from sdm_maxent.layers.names import composed, fits, listed, matching
from sdm_maxent.layers.nodata import in_words
from sdm_maxent.layers.sources import names_a_raster
from sdm_maxent.layers.vector_files import column_of, crs_of, read_vector, vector_files
from sdm_maxent.limits import MAX_CLASSES
from sdm_maxent.notes import Answer, Decision, OpenQuestions, option
from sdm_maxent.settings import RECIPES, Settings

TOPIC = "recipe"
COAST = "coast"
# Of more classes than this, only so many of the commonest get a share, and none that is rarer.
MOST_SHARES, RAREST_SHARE = 15, 0.005

_ANGLE, _HEIGHT = (("kind", "angle"),), (("kind", "height"),)
_last = threading.local()


@dataclass(frozen=True)
class Recipe:
    setting: str  # terrain, shares, distance_to or attribute
    source: str  # a layer's name, a file or "coast"
    argument: str = ""  # a radius or a column
    # What a fit chose, such as the code of each class by its name.
    chosen: tuple[tuple[str, str], ...] = ()
    of_layer: bool = True  # whether the source is a layer
    suffix: str = ""  # tells the shares of one layer at several radii apart
    table: Any = None  # features in memory, in place of a file

    @property
    def key(self) -> tuple[str, str]:
        """Equal for recipes that make layers of the same names."""
        if self.setting == "attribute":
            return self.setting, self.argument
        if self.setting == "shares" and self.argument:
            return self.setting, f"{self.source}={self.argument}"
        return self.setting, self.source if self.of_layer else Path(self.source).stem

    @property
    def name(self) -> str:
        """What the names of its layers start with."""
        if self.setting == "distance_to":
            return f"distance_to_{self.key[1]}"
        if self.setting == "attribute":
            return self.argument
        return f"{self.source}_"

    @property
    def value(self) -> str:
        """As its setting gives it."""
        return "=".join(filter(None, [self.source, self.argument]))

    @property
    def file(self) -> Path | None:
        is_file = not self.of_layer and self.table is None and Path(self.source).suffix
        return Path(self.source).expanduser() if is_file else None

    def may_make(self, pattern: str) -> bool:
        return fits(pattern, self.name) or pattern.startswith(self.name)

    def decision(self, name: str, how: str) -> Decision:
        kind = Answer("it is made from a layer", "of_layer", self.of_layer)
        suffix = Answer("its name ends so", "suffix", self.suffix)
        chosen = (Answer(meaning, "chosen", text) for meaning, text in self.chosen)
        taken = Answer("it is to be made again", self.setting, self.value)
        return Decision(TOPIC, name, how, taken, (kind, suffix, *chosen))

    @classmethod
    def of(cls, decision: Decision) -> "Recipe":
        assert decision.taken
        kind, suffix, *chosen = decision.others
        recipe = _parsed(decision.taken.setting, str(decision.taken.value))
        own = tuple((answer.meaning, str(answer.value)) for answer in chosen)
        return replace(recipe, chosen=own, of_layer=bool(kind.value), suffix=str(suffix.value))


def recipes_of(decisions: Iterable[Decision]) -> dict[str, Recipe]:
    """The recipe of each derived layer."""
    return {each.subject: Recipe.of(each) for each in decisions if each.topic == TOPIC}


def is_direction(band: Band) -> bool:
    return band.recipe is not None and Recipe.of(band.recipe).chosen == _ANGLE


def read_recipes(
    given: Mapping[str, Any], offered: Sequence[Band], remembered: Iterable[Decision] = ()
) -> list[Recipe]:
    """The recipes that settings give, but for those that the offered bands were made by.

    They choose as the `remembered` ones did, and so give layers of the same names.
    """
    done = {recipe.key for recipe in recipes_of(b.recipe for b in offered if b.recipe).values()}
    labels = list(dict.fromkeys(band.label for band in offered))
    wanted = [recipe for setting in given for recipe in _each_given(setting, given[setting])]
    labels += [recipe.name for recipe in wanted if recipe.setting == "attribute"]
    earlier = {recipe.key: recipe for recipe in recipes_of(remembered).values()}
    recipes: list[Recipe] = []
    for recipe in wanted:
        if recipe.setting == "distance_to" and recipe.table is None and recipe.source in labels:
            recipe = replace(recipe, of_layer=True)
        if recipe.key not in done:
            names = matching([recipe.source], labels) if recipe.of_layer else [recipe.source]
            recipes += [replace(recipe, source=name) for name in names]
    sources: dict[tuple[str, str], Recipe] = {}
    for recipe in (recipe for recipe in recipes if recipe.key not in done):
        if (other := sources.setdefault(recipe.key, recipe)).source != recipe.source:
            raise InputError(
                f"{other.source} and {recipe.source} would give two layers of one name. Rename one."
            )
    radii = [recipe.source for recipe in sources.values() if recipe.setting == "shares"]
    recipes = []
    for key, recipe in sources.items():
        is_one_of_many = recipe.setting == "shares" and radii.count(recipe.source) > 1
        suffix = f"_{recipe.argument}m" if is_one_of_many and recipe.argument else ""
        old = earlier.get(key, replace(recipe, suffix=suffix))
        recipes.append(replace(recipe, chosen=old.chosen, suffix=old.suffix))
    return recipes


def given_recipes(settings: Settings) -> list[Recipe]:
    return [recipe for name in RECIPES for recipe in _each_given(name, getattr(settings, name))]


def _each_given(setting: str, values: Any) -> Iterator[Recipe]:
    if hasattr(values, "geometry"):
        raise InputError(f"Give the features a name, as in {setting}={{'rivers': rivers}}.")
    if not isinstance(values, Mapping):
        yield from (_parsed(setting, str(value)) for value in listed(values))
        return
    for name, value in values.items():
        if hasattr(value, "geometry"):
            column = name if setting == "attribute" else ""
            yield Recipe(setting, name, column, of_layer=False, table=value)
        else:
            yield from (_parsed(setting, f"{name}={each}") for each in listed(value))


def _parsed(setting: str, text: str) -> Recipe:
    source, sign, argument = text.rpartition("=")
    if setting == "attribute" and not (source and argument):
        raise InputError(f"{option(setting)} takes FILE=COLUMN, not {text!r}.")
    if setting in ("terrain", "distance_to") or not sign:
        source, argument = text, ""
    elif setting == "shares":
        if not re.fullmatch(r"\d+(\.\d*)?", argument) or not float(argument):
            raise InputError(f"{option(setting)} takes NAME or NAME=METRES, not {text!r}.")
        argument = f"{float(argument):.10g}"
    of_layer = setting in ("terrain", "shares")
    return Recipe(setting, composed(source) if of_layer else source, argument, of_layer=of_layer)


@dataclass(frozen=True, eq=False)
class _Part:
    """One of the layers that a function gives together. A thread keeps its last result."""

    compute: Callable[[Window], np.ndarray]
    index: int
    inputs: tuple[Band, ...]
    own_files: tuple[Path, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        return *self.own_files, *(file for band in self.inputs for file in band.store.files)

    def read(self, window: Window, out: np.ndarray) -> None:
        if (last := getattr(_last, "result", None)) is None or last[:2] != (self.compute, window):
            _last.result = last = None
            _last.result = last = self.compute, window, self.compute(window)
        out[:] = last[2][self.index]

    def close(self) -> None:
        _last.result = None
        for band in self.inputs:
            band.close()


def _made(
    recipe: Recipe,
    how: str,
    compute: Callable[[Window], np.ndarray],
    names: Sequence[str],
    cells: Any,
    source: Band | None = None,
    files: tuple[Path, ...] = (),
    **facts: Any,
) -> list[Band]:
    """A band for each of `names`, in which {} stands for the source's. `cells` may be a Grid."""
    crs, transform, shape = (cells.crs, cells.transform, cells.shape)
    inputs = (source,) if source else ()
    version = source.version if source else COAST * (recipe.source == COAST and not files)
    bands = []
    for index, pattern in enumerate(names):
        name, label = (pattern.replace("{}", getattr(source, n, "")) for n in ("name", "label"))
        band = Band(
            name,
            source.origin if source else Path(recipe.source).name,
            _Part(compute, index, inputs, files),
            crs,
            transform,
            shape,
            block_shape=source.block_shape if source else (512, 512),
            stored_dtype=np.dtype(np.float32),
            version=version and f"{version} {name} {recipe.key}",
            lazy=bool(source and source.lazy),
            variable=label if source and source.variable else "",
            period=source.period if source else None,
            notes=(*(source.notes if source else ()), how),
            is_everywhere=not source or source.is_everywhere,
            recipe=recipe.decision(label, how),
            inputs=inputs if recipe.of_layer else (),
            trusted=True,
            vouched=True,
            type_given=True,
            examined=True,
        )
        bands.append(replace(band, **facts))
    return bands


def derive(recipe: Recipe, bands: Sequence[Band], cells: Grid, region: Grid) -> list[Band]:
    """The layers of a recipe, for the cells of a grid. `region` bounds the study area."""
    steps = [band for band in bands if recipe.of_layer and band.label == recipe.source]
    if cells.crs is None and cells.fits_degrees and (recipe.setting != "shares" or recipe.argument):
        raise _no_crs(recipe, LONLAT)
    if recipe.setting == "terrain":
        return [band for step in steps for band in _terrain(recipe, step, steps[0].is_angle)]
    if recipe.setting == "shares":
        return _shares(recipe, steps, cells, region)
    return _distances(recipe, steps, bands, cells)


def _no_crs(recipe: Recipe, likely: str) -> OpenQuestions:
    evidence = f"The layers have no CRS, and {option(recipe.setting)} needs one."
    answer = Answer(f"they are in {likely}", "layer_crs", likely)
    return OpenQuestions(Decision("crs", recipe.source, evidence, others=(answer,)))


def _terrain(recipe: Recipe, source: Band, is_angle: bool) -> list[Band]:
    from sdm_maxent.layers.focal import ANGLE_PARTS, PARTS, Direction, Terrain

    name = source.label
    chosen = recipe.chosen or (_ANGLE if is_angle else _HEIGHT)
    compute: Callable[[Window], np.ndarray]
    parts: Sequence[str]
    if chosen == _ANGLE:
        compute, parts = Direction(source), ANGLE_PARTS
        how = f"The direction {name} was replaced by its cosine (northness) and sine (eastness)."
    else:
        compute, parts = Terrain(source), PARTS
        how = (
            "Slope (Horn's method), northness and eastness (the cosine and sine of aspect) and "
            "topographic position (height above the eight neighbours) were computed on the cells "
            f"of {name}."
        )
    cells = Grid(source.crs, source.read_transform, *source.shape[::-1])
    recipe, names = replace(recipe, chosen=chosen), [f"{{}}_{part}" for part in parts]
    bands = _made(recipe, how, compute, names, cells, source)
    units = {"slope": "degrees", "position": "m"}
    return [replace(b, unit=units.get(part, "")) for b, part in zip(bands, parts, strict=True)]


def _shares(recipe: Recipe, steps: Sequence[Band], cells: Grid, region: Grid) -> list[Band]:
    from sdm_maxent.layers.focal import Shares

    named = {_slug(label): code for code, label in steps[0].class_names.items()}
    chosen = recipe.chosen or _common_classes(steps, region)
    # Another edition of a map may give its classes other codes, and a class's code to another.
    taken = {named[name] for name, _ in chosen if name in named}
    codes = tuple(
        named.get(name, np.nan if float(code) in taken else float(code))
        for name, code in chosen
        if code
    )
    metres = float(recipe.argument or 0)
    where = f"within {metres:,g} m of each cell" if metres else "in each cell"
    rest = ", with the rarest together as 'other'" * (len(codes) < len(chosen))
    how = f"The classes of {recipe.source} were turned into their shares {where}{rest}."
    bands, suffix = [], recipe.suffix
    for step in steps:
        shares = Shares.for_grid(step, codes, metres, cells)
        own = Grid(step.crs, shares.transform, *shares.shape[::-1])
        names = [f"{{}}_{name}{suffix}" for name, _ in chosen]
        bands += _made(replace(recipe, chosen=chosen), how, shares, names, own, step)
    has_no_other = recipe.chosen and len(codes) == len(chosen)
    if has_no_other and len(new := np.setdiff1d(class_counts(steps, region)[0], codes)):
        note = (
            f"{recipe.source} has classes that the fit never saw ({in_words(new)}). They count "
            "only as a loss of the other classes."
        )
        return [band.noting(note) for band in bands]
    return bands


def _common_classes(steps: Sequence[Band], region: Grid) -> tuple[tuple[str, str], ...]:
    """The name and the code of each class that gets a share. That of all others has no code."""
    codes, counts, is_all = class_counts(steps, region)
    if (codes % 1).any():
        raise InputError(f"{steps[0].label} holds fractions, so it has no classes to share out.")
    common = np.argsort(-counts, kind="stable")[:MOST_SHARES]
    if len(codes) > MOST_SHARES:
        common = common[counts[common] >= RAREST_SHARE * counts.sum()]
    whole = np.sort(codes[common]).astype(int).tolist()
    names = [_slug(steps[0].class_names.get(code, "")) or str(code) for code in whole]
    names = [
        f"{name}_{code}" if name == "other" or names.count(name) > 1 else name
        for name, code in zip(names, whole, strict=True)
    ]
    rest = [] if is_all and len(common) == len(codes) else [("other", "")]
    return *zip(names, map(str, whole), strict=True), *rest


def _slug(label: str) -> str:
    return re.sub(r"\W+", "_", label.lower()).strip("_")


def _distances(
    recipe: Recipe, masks: Sequence[Band], bands: Sequence[Band], cells: Grid
) -> list[Band]:
    from sdm_maxent.layers.distances import Proximity

    path, stem = Path(recipe.source).expanduser(), recipe.key[1]
    how = "The distance over the ground to the nearest {} was computed for each cell."
    made = partial(_made, recipe, cells=cells, unit="m", is_everywhere=True)
    if recipe.source == COAST and recipe.table is None and not masks:
        from sdm_maxent.layers.coast import coastline

        if cells.crs is None:
            raise InputError(f"The coast needs the layers' CRS. Give {option('layer_crs')}.")
        lines, lonlat = coastline((-180, -90, 180, 90)), CRS.from_string(LONLAT)
        to_coast = Proximity.to_shapes(lines, lonlat, cells, "The coast")
        how = how.format("coast of Natural Earth (1:10 million)")
        return made(how, to_coast, ["distance_to_coast"])
    if not masks and recipe.table is None and names_a_raster(path):
        located = infer_crs([*file_bands(path), *bands])[0][: -len(bands)]
        masks = without_questions(located)
    if masks:
        if cells.crs is None and masks[0].crs:
            raise _no_crs(recipe, masks[0].crs.to_string())
        return [
            band
            for mask in masks
            for band in made(
                how.format(f"marked cell of {mask.label}"),
                Proximity.to_mask(mask, cells),
                ["distance_to_{}"],
                source=mask,
            )
        ]
    table, crs, files = _features(recipe, cells, polygons=False)
    to_shapes = Proximity.to_shapes(table.geometry.to_numpy(), crs, cells, recipe.source)
    return made(how.format(f"feature of {stem}"), to_shapes, [f"distance_to_{stem}"], files=files)


def _features(recipe: Recipe, cells: Grid, polygons: bool) -> tuple[Any, Any, tuple[Path, ...]]:
    """A recipe's table of features, its CRS and its files."""
    path = Path(recipe.source).expanduser()
    table = read_vector(path, polygons) if recipe.table is None else recipe.table
    crs = crs_of(table)
    if crs and not cells.crs:
        raise _no_crs(recipe, LONLAT if cells.fits_degrees else crs.to_string())
    if cells.crs and not crs:
        left, bottom, right, top = np.abs(table.total_bounds)
        fits_degrees = max(left, right) <= 360 and max(bottom, top) <= 90
        if cells.is_geographic and not fits_degrees:
            raise InputError(f"{recipe.source} has no CRS, and is not in degrees. Give it its CRS.")
        crs = CRS.from_string(LONLAT) if fits_degrees and not cells.is_geographic else cells.crs
    files = vector_files(path) if recipe.table is None else ()
    columns = [file.with_suffix(".dbf") for file in files if file.suffix == ".shp" and polygons]
    return table, crs, (*files, *filter(os.path.isfile, columns))


def attribute_band(recipe: Recipe, cells: Grid) -> Band:
    """A column of polygons on a grid's cells. Where they overlap, the later one counts."""
    import pandas as pd
    import shapely

    from sdm_maxent.layers.polygons import indexed_parts

    table, crs, files = _features(recipe, cells, polygons=True)
    column = table[column_of(table, recipe.argument, recipe.source)]
    text = column.astype("string").str.strip().replace("", pd.NA)
    numbers = pd.to_numeric(column if column.dtype == bool else text, errors="coerce")
    facts: dict[str, Any] = {"examined": False, "trusted": False, "vouched": False}
    if numbers.count() == text.count():
        facts |= {"type_given": False, "stored_dtype": np.dtype(np.float64)}
    else:
        codes = {label: int(code) for label, code in recipe.chosen}
        for label in sorted({*text.dropna()} - {*codes}):
            codes[label] = len(codes) + 1
        if len(codes) > MAX_CLASSES:
            raise InputError(
                f"{recipe.argument} in {recipe.source} has over {MAX_CLASSES:,} different words, "
                "the limit for classes. Choose another column."
            )
        numbers = text.map(codes)
        recipe = replace(recipe, chosen=tuple((label, str(code)) for label, code in codes.items()))
        facts = {"categorical": True, "class_names": {c: label for label, c in codes.items()}}
    values = numbers.astype("Float64").to_numpy(float, na_value=np.nan)
    parts, rows = indexed_parts(shapely.force_2d(table.geometry.to_numpy()))
    shapes, of_part = polygons_on(parts, crs, cells)
    if not len(shapes):
        raise InputError(f"{recipe.source} has no polygon on the layers. Check it and its CRS.")
    order = np.argsort(rows[of_part], kind="stable")
    order = order[~np.isnan(values[rows[of_part[order]]])]
    burnt = partial(_burnt, shapely.STRtree(shapes[order]), values[rows[of_part[order]]])
    stem = Path(recipe.source).stem
    how = f"Each cell took the {recipe.argument} of the polygon of {stem} at its centre."
    return _made(recipe, how, burnt, [recipe.argument], cells, files=files, **facts)[0]


def _burnt(shapes: Any, values: np.ndarray, window: Window) -> np.ndarray:
    near = np.sort(under(shapes, window))
    return burn(shapes.geometries[near], window, values=values[near])[None]
