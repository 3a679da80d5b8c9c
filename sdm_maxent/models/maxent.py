"""The estimator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from inspect import signature
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from sdm_maxent.core.outputs import OutputScale, apply_rules
from sdm_maxent.core.problem import Recipe
from sdm_maxent.core.solver import ROUGH
from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.limits import MAX_CLASSES, MAX_LAYERS
from sdm_maxent.models import model_file, tables
from sdm_maxent.models.gaps import gap_method
from sdm_maxent.models.metadata import About
from sdm_maxent.models.protocols import GapMethod, training_sample
from sdm_maxent.models.sample import Sample, Seen, seen_in
from sdm_maxent.threads import one_blas_thread


class Maxent:
    """A maximum-entropy species distribution model that accepts gaps, in scikit-learn's style.

    Parameters
    ----------
    missing
        How gaps are handled: "aware", "aware-single", "listwise", "mean", "em" or "direct-ml".
    features
        "auto", or letters out of "lqpht": linear, quadratic, product, hinge, threshold.
    regularization
        A multiplier on every beta.
    categorical
        The names, or positions, of the columns that hold classes.
    clamp
        Whether values beyond the training range are treated as if at its edge.
    seed
        Governs the draws of "direct-ml", random folds and resampling. A default fit needs none.
    averaging
        Whether the fit is restrained as a mean over all subsets of the layers would be, by a
        penalty on the variance of each layer's part of the score. Without it, and with no gaps,
        the model is ordinary Maxent. "aware-single" is never averaged.

    Attributes
    ----------
    layers_ : the names of the layers that the model uses, sorted
    categorical_ : for each of them, whether it holds classes
    informed_ : for each of them, whether any background point has it; if not, it has no say
    sample_ : the training table; None for a model that was read without it
    method_ : the fitted gap method; `method_.complete` is the model of complete cells
    scale_ : the normaliser and entropy
    about_ : what a raster fit adds, such as the species; it is saved with the model
    records_ : after `sdm.fit`, every record with its fate; it is not saved
    """

    layers_: tuple[str, ...]
    categorical_: np.ndarray
    informed_: np.ndarray
    sample_: Sample | None
    method_: GapMethod
    scale_: OutputScale
    labels_: tables.Labels
    columns_: list[str]
    about_: About
    records_: Any

    def __init__(
        self,
        missing: str = "aware",
        features: str = "auto",
        regularization: float = 1.0,
        categorical: Sequence[str | int] | None = None,
        clamp: bool = True,
        seed: int = 0,
        averaging: bool = True,
    ) -> None:
        self.missing = missing
        self.features = features
        self.regularization = regularization
        self.categorical = categorical
        self.clamp = clamp
        self.seed = seed
        self.averaging = averaging

    def fit(
        self, X: Any, y: Any, area: Any = None, effort: Any = None, target_group: Any = None
    ) -> Self:
        """Fit on a table in which NaN is missing, and y is 1 for a presence and 0 for background.

        `area` and `effort` give each row's cell area and sampling effort, in any units.
        `target_group` marks the background rows where species collected the same way were
        recorded. The other background rows are then taken as random, and get 10% of the weight.
        """
        if self.missing == "spatial":
            raise InputError(
                "The 'spatial' method fills from neighbouring cells: it needs rasters."
            )
        columns = tables.columns_of(X)
        names, categorical = sorted(columns), tables.categorical_names(columns, self.categorical)
        labels = tables.text_labels(columns, categorical)
        values, y = tables.to_values(columns, names, labels), np.asarray(y)
        if y.shape != values.shape[1:] or not ((y == 0) | (y == 1)).all():
            raise InputError("y needs a 1 (presence) or a 0 (background) for each row of X.")
        area, effort = (
            np.ones(len(y)) if w is None else np.asarray(w, float) for w in (area, effort)
        )
        if any(w.shape != y.shape or not (0 < w.min() <= w.max() < np.inf) for w in (area, effort)):
            raise InputError("area and effort need a positive number for each row of X.")
        kinds = np.array([name in categorical for name in names])
        sample = Sample(tuple(names), kinds, values, y == 1, area, effort)
        if target_group is not None:
            in_group = np.asarray(target_group) == 1
            if in_group.shape != y.shape or not in_group[y == 0].any():
                raise InputError(
                    "target_group needs True or False for each row of X, and True in some "
                    "background rows."
                )
            sample = sample.with_target_group(in_group)
        self.fit_sample(sample)
        self.labels_, self.columns_ = labels, list(columns)
        return self

    def fit_sample(self, sample: Sample, near: Self | None = None, rough: bool = False) -> Self:
        """Fit on a training table. A layer that no background cell has is carried but unused.

        Both `near`, a like model to start from, and `rough` save time. A rough fit stops once its
        scores are settled, and serves only to compare those.
        """
        method = gap_method(self.missing)
        if not 0 < self.regularization < np.inf:
            raise InputError(f"regularization must be above 0, not {self.regularization}.")
        _check(sample)
        is_alike = near and near.informed_layers_ == [*compress(sample.names, sample.in_background)]
        start = near.method_.complete if near and is_alike else None
        recipe = Recipe(self.features, self.regularization, self.seed, self.averaging, start)
        recipe = replace(recipe, tolerance=ROUGH) if rough else recipe
        with one_blas_thread():
            self.method_ = method.fit(sample.informed, recipe)
        self.layers_, self.categorical_ = sample.names, sample.categorical
        self.labels_, self.columns_, self.about_ = {}, list(sample.names), About()
        self.learned_from(sample)
        return self

    def learned_from(self, sample: Sample) -> None:
        """Take the table that `method_` was fitted on, with all that follows from the two."""
        informed, self.sample_, self.informed_ = sample.informed, sample, sample.in_background
        scores = self.log_score(sample.values.take(informed.pool, axis=1))
        scored = ~np.isnan(scores)
        self.scale_ = OutputScale.of(scores[scored], informed.pooled(sample.area)[scored])
        for cached in ("thresholds_", "seen_"):
            vars(self).pop(cached, None)

    def refit(
        self, sample: Sample, near: Self | None = None, rough: bool = False, **changes: Any
    ) -> Self:
        """A new model with these settings, but for `changes`, fitted on another table."""
        model = type(self)(**self.get_params() | changes).fit_sample(sample, near, rough)
        model.labels_ = self.labels_
        own: dict[str, Any] = dict.fromkeys(("threshold", "facts", "gappy", "verdict"))
        model.about_ = replace(self.about_, **own)
        model.columns_ = [name for name in self.columns_ if name in sample.names]
        return model

    def without(self, *layers: str) -> Self:
        """The model refitted without these layers, for a place or time that has none of them."""
        self._require_fitted()
        for name in layers:
            if name not in self.layers_:
                raise unknown_name("layer in the model", name, self.layers_)
        if not layers:
            return self
        return self.refit(training_sample(self).select(~np.isin(self.layers_, layers)))

    def predict(self, X: Any, output: str = "cloglog") -> np.ndarray:
        """Suitability for each row, as "cloglog", "logistic", "raw" or "cumulative".

        A table has no neighbours, so each row is scored from its own values alone. In a gap, the
        map of a model that was fitted with neighbours knows more.
        """
        return self.predict_values(self.values_of(X), output)

    def values_of(self, X: Any) -> np.ndarray:
        """A table as one row for each of `layers_`. An array's columns are in training order."""
        self._require_fitted()
        columns = tables.columns_of(X)
        if not hasattr(X, "columns"):
            if len(columns) != len(self.columns_):
                raise InputError(f"X has {len(columns)} columns, not {len(self.columns_)}.")
            columns = dict(zip(self.columns_, columns.values(), strict=True))
        if absent := [name for name in self.layers_ if name not in columns]:
            raise InputError(
                f"X lacks the model's layer {absent[0]!r}. Add it, or predict with "
                f"model.without({', '.join(map(repr, absent))})."
            )
        values = tables.to_values(columns, self.layers_, self.labels_)
        if self.missing == "spatial" and (gappy := np.isnan(values).any(axis=0).sum()):
            raise InputError(
                f"{gappy:,} rows have gaps, which the 'spatial' method fills from neighbouring "
                "cells, and a table has no neighbours. Map the rasters (sdm.predict_map), or fit "
                "with another method."
            )
        return values

    def predict_values(self, values: np.ndarray, output: str = "cloglog") -> np.ndarray:
        """`predict` for values that have one row for each of `layers_`."""
        return self.scale_.transform(self.log_score(values), output)

    def log_score(self, values: np.ndarray) -> np.ndarray:
        """The log of relative density, up to a constant. NaN where the method leaves a hole."""
        if not self.informed_.all():
            values = values[self.informed_]
        with one_blas_thread():
            return self.method_.score(values, self.clamp)

    @property
    def informed_layers_(self) -> list[str]:
        return [name for name, has in zip(self.layers_, self.informed_, strict=True) if has]

    @cached_property
    def thresholds_(self) -> dict[str, float]:
        """The cloglog threshold by each of Maxent's rules. A .lambdas file gives none."""
        if self.sample_ is None:
            return {}
        sample, scale, scored = self.sample_.informed, self.scale_, self._scored_in_pool()
        presence = self.predict_values(self.sample_.presences)
        return apply_rules(
            presence[~np.isnan(presence)],
            scale.transform(scale.scores),
            scale.transform(scale.scores, "raw"),
            sample.pooled(sample.area)[scored],
            sample.effort[sample.pool][scored],
            self.averaged_,
        )

    @cached_property
    def seen_(self) -> dict[str, Seen]:
        """The training values of each informed layer. A .lambdas file gives none."""
        if self.sample_ is None:
            return {}
        return seen_in(self.sample_.informed, self._scored_in_pool())

    def _scored_in_pool(self) -> np.ndarray:
        sample = training_sample(self)
        pool = sample.informed.pool
        if self.scale_.size == len(pool):
            return np.ones(len(pool), bool)
        return ~np.isnan(self.log_score(sample.values[:, pool]))

    @property
    def coefficients_(self) -> dict[str, float]:
        """The non-zero coefficients of the model of complete cells, by feature name."""
        model = self.method_.complete.in_maxents_terms()
        names = model.basis.features.names(self.informed_layers_)
        named = zip(names, model.coefficients.tolist(), strict=True)
        return {name: coefficient for name, coefficient in named if coefficient}

    @property
    def gain_(self) -> float:
        """The regularized training gain."""
        return self.method_.complete.gain

    @property
    def averaged_(self) -> bool:
        """Whether the fit had the penalty on each layer's variance that `averaging` asks for."""
        return bool(self.method_.complete.basis.features.origin.size)

    @property
    def parts_(self) -> int:
        """Of a model of format 2: how many fits on parts of the layers it is a mean of."""
        return self.method_.complete.parts

    @property
    def gap_terms_(self) -> dict[tuple[str, ...], float]:
        """The log of the factor on cells that lack these layers, where the records call for one."""
        return getattr(self.method_, "gap_terms", {})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, rounded for sharing, and beside it the exact one with its records.

        That file's name is the model's with ".training" added. `sdm.load_model` reads both.
        """
        self._require_fitted()
        with one_blas_thread():
            model_file.write(self, Path(path))

    # What scikit-learn asks of an estimator. Importing it would cost every run a second.

    classes_ = np.array([0, 1])

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_)

    def decision_function(self, X: Any) -> np.ndarray:
        """The same as `predict`, under the name that the "roc_auc" scorer looks for."""
        return self.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        suitability = self.predict(X)
        return np.column_stack([1 - suitability, suitability])

    def score(self, X: Any, y: Any) -> float:
        """The AUC, which searches maximise unless they are given a scorer."""
        from sklearn.metrics import roc_auc_score

        return float(roc_auc_score(y, self.predict(X)))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            if name not in self.get_params():
                raise unknown_name("parameter", name, self.get_params())
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type=None,  # no classifier: `predict` gives a score, and a 0 is no absence
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(multi_class=False),  # which says that y is 0 or 1
            input_tags=InputTags(allow_nan=True),
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scale_")

    def __repr__(self) -> str:
        return f"Maxent({', '.join(f'{k}={v!r}' for k, v in self.get_params().items())})"

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError("This Maxent model is not fitted yet. Call fit first.")


def _check(sample: Sample) -> None:
    records, cells = sample.presence.sum(), (~sample.presence).sum()
    if min(records, cells) < 2:
        raise InputError(
            f"A model needs 2 or more presences and background points, not {records} and {cells}."
        )
    if len(sample.names) > MAX_LAYERS:
        raise InputError(f"There are {len(sample.names)} layers, and the limit is {MAX_LAYERS}.")
    if not sample.in_background.any():
        raise InputError("No layer has a value at any background point.")
    for layer in np.flatnonzero(sample.categorical):
        if (classes := len(np.unique(sample.values[layer]))) > MAX_CLASSES:
            raise InputError(
                f"The categorical layer {sample.names[layer]!r} has {classes} or more classes, and "
                f"the limit is {MAX_CLASSES}. If it holds measurements, declare it continuous."
            )
