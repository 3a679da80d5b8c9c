"""The keywords of the Python functions, for editors and type checkers.

examples/make_reference.py writes this file from settings.py.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict


class Assess(TypedDict, total=False):
    every: str | None
    folds: str
    fold_count: int
    threshold: Any
    jackknife: bool
    bootstrap: int
    null_models: int
    survey: Any
    map_only: bool
    extrapolation: bool
    zones: Any
    zone_column: str | None
    exact_records: bool
    figures: str
    figure_width: float | None
    lambdas: bool
    threads: int | None


class PredictMap(TypedDict, total=False):
    layer: str | Iterable[str]
    rename: str | float | Iterable[str | float] | Mapping[str, Any]
    nodata: str | float | Iterable[str | float] | Mapping[str, Any]
    terrain: str | Iterable[str]
    distance_to: str | float | Iterable[str | float]
    shares: str | float | Iterable[str | float] | Mapping[str, Any]
    attribute: str | float | Iterable[str | float] | Mapping[str, Any]
    layer_crs: Any
    grid: Any
    area: Any
    time: str | None
    period: str | int | tuple[int, int] | None
    present: Any
    without: str | Iterable[str]
    unchanged: str | Iterable[str]
    trust_layer: str | Iterable[str]
    trust_units: bool
    extrapolation: bool
    threads: int | None


class WriteMap(PredictMap, total=False):
    overwrite: bool


class Project(PredictMap, total=False):
    x_column: str | None
    y_column: str | None
    occurrence_crs: Any
    date_order: str | None
    every: str | None
    threshold: Any
    survey: Any
    dispersal: float | None
    map_only: bool
    zones: Any
    zone_column: str | None
    exact_records: bool
    figures: str
    figure_width: float | None


class InspectGaps(TypedDict, total=False):
    species: str | Iterable[str]
    species_column: str | None
    x_column: str | None
    y_column: str | None
    presence_column: str | None
    occurrence_crs: Any
    years: str | int | tuple[int, int] | None
    months: str | int | tuple[int, int] | None
    date_order: str | None
    only: str | float | Iterable[str | float] | Mapping[str, Any]
    exclude: str | float | Iterable[str | float] | Mapping[str, Any]
    keep_flagged: bool
    max_uncertainty: float | None
    snap: float
    thin: float
    min_records: int
    layer: str | Iterable[str]
    rename: str | float | Iterable[str | float] | Mapping[str, Any]
    nodata: str | float | Iterable[str | float] | Mapping[str, Any]
    max_vif: float | None
    keep_layer: str | Iterable[str]
    categorical: str | Iterable[str]
    continuous: str | Iterable[str]
    terrain: str | Iterable[str]
    distance_to: str | float | Iterable[str | float]
    shares: str | float | Iterable[str | float] | Mapping[str, Any]
    attribute: str | float | Iterable[str | float] | Mapping[str, Any]
    layer_crs: Any
    grid: Any
    area: Any
    time: str | None
    period: str | int | tuple[int, int] | None
    window: str | float | Iterable[str | float] | Mapping[str, Any]
    neighbours: bool
    background: int
    seed: int
    exact_records: bool
    figures: str
    figure_width: float | None
    overwrite: bool
    threads: int | None


class BuildProblem(TypedDict, total=False):
    species: str | Iterable[str]
    species_column: str | None
    x_column: str | None
    y_column: str | None
    presence_column: str | None
    occurrence_crs: Any
    years: str | int | tuple[int, int] | None
    months: str | int | tuple[int, int] | None
    date_order: str | None
    only: str | float | Iterable[str | float] | Mapping[str, Any]
    exclude: str | float | Iterable[str | float] | Mapping[str, Any]
    keep_flagged: bool
    max_uncertainty: float | None
    snap: float
    thin: float
    min_records: int
    layer: str | Iterable[str]
    rename: str | float | Iterable[str | float] | Mapping[str, Any]
    nodata: str | float | Iterable[str | float] | Mapping[str, Any]
    max_vif: float | None
    keep_layer: str | Iterable[str]
    categorical: str | Iterable[str]
    continuous: str | Iterable[str]
    terrain: str | Iterable[str]
    distance_to: str | float | Iterable[str | float]
    shares: str | float | Iterable[str | float] | Mapping[str, Any]
    attribute: str | float | Iterable[str | float] | Mapping[str, Any]
    layer_crs: Any
    grid: Any
    area: Any
    buffer: float | None
    time: str | None
    period: str | int | tuple[int, int] | None
    window: str | float | Iterable[str | float] | Mapping[str, Any]
    features: str | None
    regularization: float | None
    background: int
    seed: int
    bias: Any
    target_group: Any
    background_points: Any
    threads: int | None


class CompareMethods(BuildProblem, total=False):
    averaging: bool
    fill_radius: int
    folds: str
    fold_count: int
    fold_column: str | None
    exact_records: bool
    figures: str
    figure_width: float | None
    overwrite: bool


class Fit(BuildProblem, total=False):
    missing: str
    neighbours: bool
    averaging: bool
    clamp: bool
    fill_radius: int
    folds: str
    fold_count: int
    fold_column: str | None
    threshold: Any
    tune: bool
    tune_by: str
    tune_features: str | float | Iterable[str | float]
    tune_regularization: str | float | Iterable[str | float]
