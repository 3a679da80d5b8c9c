"""Every setting, defined once for the command line, the study file and Python."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from datetime import date
from enum import IntEnum
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.files import web_file
from sdm_maxent.models.gaps import DEFAULT, METHODS
from sdm_maxent.notes import option

FOLD_METHODS = ("auto", "block", "checkerboard", "time", "random", "leave-one-out")
THRESHOLD_RULES = (
    *("max-sss", "equal-ss", "min-presence", "10-percentile"),
    *("cumulative-1", "cumulative-5", "cumulative-10", "balance", "entropy"),
)
OWN_GROUP = "records"
TUNING_RULES = ("auc", "omission", "aicc")
FOLDS = ("folds", "fold_count", "fold_column")

FIT = ("fit",)
MODELLING = ("fit", "compare")
WITH_RECORDS = ("inspect", *MODELLING)
PREDICT = ("predict",)
EVERY = (*WITH_RECORDS, *PREDICT)


class Stage(IntEnum):
    """The first step of the pipeline that a setting changes, and so the caches that it keys."""

    READING = 1  # the records
    OPENING = 2  # the layers
    SAMPLING = 3
    FITTING = 4
    ASSESSING = 5  # all that is made of a fitted model
    NONE = 6  # it changes no result


def _setting(default: Any, metavar: str, help: str, **about: Any) -> Any:
    """`about` gives the `group`, the `commands` and the `stage`, and may give:

    - `choices`, `least`, `above` and `most`, which bound the value;
    - `tables`, if it also goes with SWD tables;
    - `extra`, if only a full run writes its result.

    In Python a FILE may be data.
    """
    return field(default=default, metadata={"metavar": metavar, "help": help} | about)


_records = partial(_setting, group="records", commands=WITH_RECORDS, stage=Stage.READING)
_of_any_sites = partial(_records, commands=EVERY)  # in predict, those of a survey
_placing = partial(_records, stage=Stage.SAMPLING)
_layers = partial(_setting, group="layers and study area", commands=EVERY, stage=Stage.OPENING)
_time = partial(_layers, group="layers that change in time")
_types = partial(_layers, (), "NAME", commands=WITH_RECORDS, tables=True)
_choosing = partial(_layers, commands=WITH_RECORDS, stage=Stage.SAMPLING, tables=True)
_model = partial(_setting, group="model", commands=MODELLING, stage=Stage.FITTING, tables=True)
_drawing = partial(_model, commands=WITH_RECORDS, stage=Stage.SAMPLING)
_bias = partial(_placing, None, "FILE", group="sampling bias", commands=MODELLING)
_evaluation = partial(_model, group="evaluation", commands=FIT)
_folds = partial(_evaluation, commands=MODELLING)
_extra = partial(_evaluation, extra=True, stage=Stage.ASSESSING)
_projection = partial(_setting, group="projection", commands=PREDICT, stage=Stage.FITTING)
_output = partial(_model, group="output", stage=Stage.ASSESSING)
_mapping = partial(_output, commands=(*FIT, *PREDICT), tables=False, extra=True)
_figures = partial(_mapping, commands=EVERY)


@dataclass(frozen=True)
class Settings:
    """A field `map_only` is `--map-only` on the command line and `map_only` everywhere else."""

    species: tuple[str, ...] = _records(
        (), "NAME", "model only this species (default: all)", stage=Stage.NONE, tables=True
    )
    species_column: str | None = _records(
        None,
        "NAME",
        "the column of species names, to be used as typed; 'none' if all are one species, or "
        "'headers' if each species has a column",
    )
    x_column: str | None = _of_any_sites(None, "NAME", "the column of longitudes or eastings")
    y_column: str | None = _of_any_sites(None, "NAME", "the column of latitudes or northings")
    presence_column: str | None = _records(
        None,
        "NAME",
        "the column that tells presences from absences (NAME=VALUE says which value is a "
        "presence), or 'none' if there is none",
    )
    occurrence_crs: Any = _of_any_sites(
        None, "CRS", "the CRS of records that carry none", tables=True
    )
    years: str | None = _records(None, "FROM-TO", "use only the records of these years")
    months: str | None = _records(None, "FROM-TO", "use only these months; 11-2 is November on")
    date_order: str | None = _of_any_sites(
        None, "ORDER", "how dates such as 03/04/19 are written", choices=("dmy", "mdy", "ymd")
    )
    only: tuple[str, ...] = _records((), "COLUMN=VALUE", "use only the rows that have this value")
    exclude: tuple[str, ...] = _records((), "COLUMN=VALUE", "leave out the rows with this value")
    keep_flagged: bool = _records(
        False, "", "also use records flagged as fossil, captive, rejected or misplaced"
    )
    max_uncertainty: float | None = _placing(
        None,
        "METRES",
        "leave out records whose coordinates are less certain than this (default: 10 km or two "
        "cells, whichever is more)",
        least=0,
    )
    snap: float = _placing(
        0.0, "METRES", "move records this near the study area to its nearest cell", least=0
    )
    thin: float = _records(
        0.0, "METRES", "keep records at least this far apart", least=0, stage=Stage.FITTING
    )
    min_records: int = _model(
        3, "N", "the fewest records for a species", least=2, group="records", commands=WITH_RECORDS
    )

    layer: tuple[str, ...] = _layers(
        (), "NAME", "use only these layers or bands; * is a wildcard", tables=True
    )
    rename: tuple[str, ...] = _layers((), "OLD=NEW", "give a layer another name as it is read")
    nodata: tuple[str, ...] = _layers(
        (), "[NAME=]VALUE", "a value that marks a gap; NAME=none says that a suspect value is data"
    )
    max_vif: float | None = _choosing(
        None, "X", "drop collinear layers until no variance inflation is above this", above=1
    )
    keep_layer: tuple[str, ...] = _choosing((), "NAME", "a layer that --max-vif may not drop")
    categorical: tuple[str, ...] = _types("this layer holds classes")
    continuous: tuple[str, ...] = _types("this layer holds measurements")
    terrain: tuple[str, ...] = _layers(
        (), "NAME", "add the slope, northness, eastness and position of this elevation layer"
    )
    distance_to: tuple[str, ...] = _layers(
        (),
        "FILE|coast",
        "add the distance to a vector file's features, a mask's cells or the coast",
    )
    shares: tuple[str, ...] = _layers(
        (),
        "NAME[=METRES]",
        "replace a class layer by each class's share of the cell, or of a radius",
    )
    attribute: tuple[str, ...] = _layers((), "FILE=COLUMN", "add a column of polygons as a layer")
    layer_crs: Any = _layers(None, "CRS", "the CRS of layers that carry none")
    grid: Any = _layers(None, "FILE", "map on the grid of this raster")
    area: Any = _layers(
        None,
        "FILE",
        "the study area: polygons, a raster's valid cells, a layer's name, or 'all' "
        "(default: every cell with at least one layer)",
    )
    buffer: float | None = _layers(
        None,
        "KM",
        "limit the study area to this distance from the species' records",
        commands=MODELLING,
        stage=Stage.FITTING,
        above=0,
    )

    time: str | None = _time(
        None,
        "HOW",
        "give each record the values of its own date (the default), average each series, or take "
        "each step as a layer",
        choices=("matched", "mean", "separate"),
    )
    period: str | None = _time(
        None,
        "FROM/TO",
        "the steps to map or average, such as 2018-06/2018-09 (default: the records' years; in "
        "predict, all)",
    )
    window: tuple[str, ...] = _time(
        (), "[NAME=]DAYS", "use the mean of so many days up to each date", commands=WITH_RECORDS
    )
    every: str | None = _time(
        None,
        "GROUP",
        "the maps in times/ are one for each (default: month for steps under a year, else step)",
        choices=("step", "month", "year", "none"),
        commands=(*FIT, *PREDICT),
        stage=Stage.ASSESSING,
    )

    missing: str = _model(DEFAULT, "METHOD", "how gaps are handled", commands=FIT, choices=METHODS)
    neighbours: bool = _model(
        True,
        "",
        "let 'aware' use what nearby cells show about a gap",
        commands=("inspect", *FIT),
        tables=False,
    )
    averaging: bool = _model(True, "", "restrain each layer a little; off is plain Maxent")
    # These two have no default here, so that --tune can tell a value that the user set.
    features: str | None = _model(
        None,
        "lqpht",
        "feature classes: linear, quadratic, product, hinge, threshold (default: auto)",
    )
    regularization: float | None = _model(
        None, "X", "a multiplier on every beta (default: 1)", above=0
    )
    background: int = _drawing(10000, "N", "background cells", least=2, most=10**7, tables=False)
    clamp: bool = _model(
        True, "", "hold values beyond the training range at its edge", commands=FIT
    )
    fill_radius: int = _model(
        10, "CELLS", "how far the 'spatial' method looks", least=1, most=500, tables=False
    )
    seed: int = _drawing(0, "N", "governs every random choice", least=0)

    bias: Any = _bias("a raster of relative sampling effort")
    target_group: Any = _bias(
        "records of species collected the same way, as the background; or 'records' for your own"
    )
    background_points: Any = _bias("your own background points")

    folds: str = _folds("auto", "METHOD", "how records are held out", choices=FOLD_METHODS)
    fold_count: int = _folds(4, "N", "how many folds", least=2, most=200)
    fold_column: str | None = _folds(
        None, "NAME", "the records' column of your own folds", stage=Stage.READING, tables=False
    )
    threshold: Any = _evaluation(
        None,
        "RULE",
        f"from where a cell is suitable: a number from 0 to 1, or {', '.join(THRESHOLD_RULES)} "
        "(default: max-sss; in predict, the model's)",
        commands=(*FIT, *PREDICT),
    )
    tune: bool = _evaluation(False, "", "choose features and regularization by cross-validation")
    tune_by: str = _evaluation("auc", "RULE", "the score that --tune goes by", choices=TUNING_RULES)
    tune_features: tuple[str, ...] = _evaluation((), "LIST", "the classes to try, such as l,lq,lqh")
    tune_regularization: tuple[str, ...] = _evaluation(
        (), "LIST", "the multipliers to try, such as 0.5,1,2"
    )
    jackknife: bool = _extra(False, "", "refit without each layer, and with it alone")
    bootstrap: int = _extra(0, "N", "refit on N resamples of the records", least=0, most=1000)
    null_models: int = _extra(0, "N", "test against N random-record models", least=0, most=10000)
    survey: Any = _extra(
        None,
        "FILE",
        "independent presences, with or without absences, to score the map on",
        commands=(*FIT, *PREDICT),
        tables=False,
    )

    present: Any = _projection(
        None,
        "FILE",
        "map range change from this: fit's suitability.tif, or a folder of layers",
        extra=True,
    )
    without: tuple[str, ...] = _projection((), "NAME", "refit without this layer", tables=True)
    unchanged: tuple[str, ...] = _projection((), "NAME", "take this layer from the present")
    dispersal: float | None = _projection(
        None, "KM", "gains farther than this from present habitat are out of reach", least=0
    )
    trust_layer: tuple[str, ...] = _projection(
        (), "NAME", "go on although this layer seems to be in other units, or its change is dropped"
    )
    trust_units: bool = _projection(False, "", "go on even if a layer seems to be in other units")

    map_only: bool = _output(
        False, "", "skip evaluation, figures and report", commands=(*FIT, *PREDICT)
    )
    extrapolation: bool = _mapping(
        True, "", "map novel conditions too; off, they are left out of maps and areas", extra=False
    )
    zones: Any = _mapping(None, "FILE", "polygons, such as reserves, to give the habitat of each")
    zone_column: str | None = _mapping(None, "NAME", "the column of the zones' names")
    exact_records: bool = _mapping(
        False,
        "",
        "show the records' exact places in pages and figures",
        commands=EVERY,
        extra=False,
    )
    figures: str = _figures(
        "map", "WHICH", "the figures to write as PDF and PNG files", choices=("map", "all")
    )
    figure_width: float | None = _figures(
        None,
        "MM",
        "the width of the figure files (default: 85, 120 or 170, as suits each)",
        least=70,
        most=400,
    )
    lambdas: bool = _output(False, "", "also write Maxent's .lambdas file", commands=FIT)
    overwrite: bool = _output(
        False,
        "",
        "replace an earlier result",
        commands=(*EVERY, "run", "qgis-plugin"),
        stage=Stage.NONE,
    )
    threads: int | None = _output(
        None,
        "N",
        "threads to use (default: one a core)",
        commands=EVERY,
        stage=Stage.NONE,
        least=1,
        most=1024,
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))
        for letters in (*self.tune_features, *[self.features] * (self.features is not None)):
            if not re.fullmatch("(?i)auto|[lqpht]+", str(letters)):
                raise InputError(f"features must be 'auto' or letters of 'lqpht', not {letters!r}.")
        ways = ("bias", "target_group", "background_points")
        if len(given := [name for name in ways if getattr(self, name) is not None]) > 1:
            raise InputError(f"Give only one of {' and '.join(map(option, given))}.")
        object.__setattr__(self, "threshold", _checked_threshold(self.threshold))
        self._check_evaluation()

    def _check_evaluation(self) -> None:
        if self.bootstrap == 1:
            raise InputError("bootstrap must be at least 2: one replicate has no spread.")
        if self.fold_column is not None and (others := self.changed("folds", "fold_count")):
            raise InputError(f"Give only one of {option('fold_column')} and {option(others[0])}.")
        if self.folds == "leave-one-out" and self.changed("fold_count"):
            raise InputError(
                f"Leave-one-out makes a fold of each record, so drop {option('fold_count')}."
            )
        if self.tune and len(self.changed("features", "regularization")) == 2:
            raise InputError(
                f"With {option('features')} and {option('regularization')} both given, "
                f"{option('tune')} has no choice."
            )
        for name in self.changed("tune_by", "tune_features", "tune_regularization"):
            if not self.tune:
                raise InputError(f"{option(name)} is for {option('tune')}. Add that, or drop it.")
            if (fixed := name.removeprefix("tune_")) != "by" and self.changed(fixed):
                raise InputError(f"Give only one of {option(fixed)} and {option(name)}.")
        skipped = self.changed(*self.named(extra=True), *(() if self.tune else FOLDS))
        if self.unchanged and "present" in skipped:  # it supplies layers too
            skipped.remove("present")
        if self.map_only and skipped:
            raise InputError(
                f"{option('map_only')} skips the evaluation that {option(skipped[0])} is for. "
                "Drop one."
            )

    @property
    def has_own_group(self) -> bool:
        return isinstance(self.target_group, str) and self.target_group == OWN_GROUP

    def with_own_group(self, records: Any) -> Self:
        """With the records in place of the word that makes them the target group."""
        return replace(self, target_group=records) if self.has_own_group else self

    def changed(self, *names: str) -> list[str]:
        """Those of these settings that are not at their defaults."""
        defaults = {setting.name: setting.default for setting in fields(self)}
        return [name for name in names if _plain(getattr(self, name)) != _plain(defaults[name])]

    @classmethod
    def of(cls, command: str) -> list[Field[Any]]:
        """The settings that a command takes, or one of the `PYTHON_FUNCTIONS`."""
        if command in PYTHON_FUNCTIONS:
            whole, is_taken = PYTHON_FUNCTIONS[command]
            return [setting for setting in cls.of(whole) if is_taken(setting)]
        return [setting for setting in fields(cls) if command in setting.metadata["commands"]]

    @classmethod
    def named(cls, **about: Any) -> list[str]:
        """The names of the settings that have these properties, such as metavar="FILE"."""
        return [each.name for each in fields(cls) if about.items() <= each.metadata.items()]

    def key(self, *stages: Stage) -> tuple[str, ...]:
        """Equal for settings under which these stages give the same result."""
        return tuple(repr(getattr(self, n)) for each in stages for n in self.named(stage=each))

    def updated(self, changes: Mapping[str, Any], *commands: str) -> Self:
        """With these changes, which must be settings of the commands."""
        known = {setting.name for command in commands for setting in self.of(command)}
        for name in changes:
            if name not in known:
                raise unknown_name("setting", name, known)
        return replace(self, **changes)

    def described(self, command: str) -> dict[str, Any]:
        """A command's settings as plain JSON values."""
        return {setting.name: _plain(getattr(self, setting.name)) for setting in self.of(command)}


FILES = Settings.named(metavar="FILE")
OF_ANY_SITES = Settings.named(stage=Stage.READING, commands=EVERY)
RECIPES = ("terrain", "shares", "distance_to", "attribute")  # the settings that make layers


def _of_the_model(setting: Field[Any]) -> bool:
    return setting.metadata["stage"] != Stage.ASSESSING and setting.name != "overwrite"


def _of_the_problem(setting: Field[Any]) -> bool:
    of_a_method = ("missing", "neighbours", "averaging", "clamp", "fill_radius")
    is_later = setting.metadata["group"] == "evaluation" or setting.name in of_a_method
    return _of_the_model(setting) and not is_later


def _of_the_assessment(setting: Field[Any]) -> bool:
    also = ("folds", "fold_count", "threshold", "threads")
    return setting.metadata["stage"] == Stage.ASSESSING or setting.name in also


def _of_one_map(setting: Field[Any]) -> bool:
    is_of_the_map = _of_the_model(setting) or setting.name == "extrapolation"
    return is_of_the_map and setting.name not in ("threshold", "dispersal", *OF_ANY_SITES)


# A Python function takes those of a command's settings that have a say in what it returns.
PYTHON_FUNCTIONS: dict[str, tuple[str, Callable[[Field[Any]], bool]]] = {
    "sdm.fit": ("fit", _of_the_model),
    "sdm.build_problem": ("fit", _of_the_problem),
    "sdm.assess": ("fit", _of_the_assessment),
    "sdm.project": ("predict", lambda setting: setting.name != "overwrite"),
    "sdm.predict_map": ("predict", _of_one_map),
    "sdm.write_map": ("predict", lambda each: _of_one_map(each) or each.name == "overwrite"),
    "sdm.inspect_gaps": ("inspect", lambda setting: True),
    "sdm.compare_methods": ("compare", lambda setting: True),
}


def _checked(setting: Field[Any], value: Any) -> Any:
    kind, rules = setting.type, setting.metadata

    def refuse(wanted: str) -> InputError:
        return InputError(f"{setting.name} must be {wanted}, not {value!r}.")

    if setting.name in ("bias", "grid", "present"):  # rasters
        return web_file(value) or value
    if kind is Any or (value is None and setting.default is None):
        return value
    if kind == tuple[str, ...]:
        several = isinstance(value, Iterable) and not isinstance(value, str)
        if isinstance(value, Mapping) and "=" in rules["metavar"]:
            value = [f"{name}={each}" for name, each in value.items()]
        names = tuple(value) if several else () if value is None else (value,)
        names = tuple(os.fspath(name) if isinstance(name, os.PathLike) else name for name in names)
        if not all(
            isinstance(name, str if rules["metavar"] == "NAME" else str | Real) for name in names
        ):
            raise refuse("a name or a list of names")
        if rules["metavar"] == "LIST":
            names = tuple(re.findall(r"[^,\s]+", ",".join(map(str, names))))
        return tuple(map(str, names))
    if kind is bool:
        if value not in (True, False):
            raise refuse("true or false")
        return bool(value)
    if kind in (str, str | None):
        if rules["metavar"].startswith("FROM") and isinstance(
            value, Integral | date | list | tuple
        ):
            value = (
                rules["metavar"][4].join(map(str, value))
                if isinstance(value, list | tuple)
                else str(value)
            )
        if not isinstance(value, str):
            raise refuse("text")
        if value not in rules.get("choices", (value,)):
            raise unknown_name(f"choice for {setting.name}", value, rules["choices"])
        return value
    whole = kind in (int, int | None)
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, Integral if whole else Real):
        raise refuse("a whole number" if whole else "a number")
    if not math.isfinite(number):
        raise refuse("a finite number")
    if number < rules.get("least", number):
        raise refuse(f"at least {rules['least']}")
    if number <= rules.get("above", -math.inf):
        raise refuse(f"above {rules['above']}")
    if number > rules.get("most", number):
        raise refuse(f"at most {rules['most']:,}")
    return int(number) if whole else float(number)


def _checked_threshold(value: Any) -> str | float | None:
    if value is None or value in THRESHOLD_RULES:
        return value
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise unknown_name("threshold rule", str(value), THRESHOLD_RULES) from None
    if not 0 < number < 1:
        raise InputError(f"threshold must be a rule or a number between 0 and 1, not {value!r}.")
    return number


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike) or type(value).__name__ == "CRS":
        return str(value)
    return f"({type(value).__name__})"
