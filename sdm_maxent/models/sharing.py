"""A model as it is shared: with no number so exact that it marks a record's cell.

Layers are public and a fit can be repeated, so every exact number of a model is an equation in its
records' values, and a few of those give the cells. The fewer the records, the more each one moves
the numbers, and the coarser the steps that they are rounded to. docs/sharing.md has the effects.
"""

from copy import copy
from dataclasses import dataclass, fields, is_dataclass, replace
from decimal import ROUND_DOWN, Context
from typing import Any, TypeVar

import numpy as np

from sdm_maxent.core.features import Kind, product_range
from sdm_maxent.core.outputs import OutputScale
from sdm_maxent.core.problem import expectation
from sdm_maxent.core.scoring import Basis, LogLinear
from sdm_maxent.models.gaps.aware import Aware, StandIns, broadened
from sdm_maxent.models.metadata import About
from sdm_maxent.models.sample import Seen

FEW_RECORDS = 10  # assumed of an older model that does not tell how many it had
MOST_QUANTILES = 200
# Steps across a layer's range, for an end that a record may have set, and for any other.
COARSE, FINE = 64, 2**14
STEPS_OF_A_HINGE = 8  # at least, so that a steep one is not drawn far beyond its range
STEPS_TO_A_KNOT = 16  # for each step of the range, from the nearer end

Model = TypeVar("Model")


def for_sharing(model: Model) -> Model:
    """A rounded copy of a fitted `Maxent`, without its training table."""
    exact: Any = model
    shared = copy(exact)
    if exact.about_.is_rounded:
        return shared
    # An averaged fit takes its ranges from random cells, unless a buffer drew those to the records.
    is_random = exact.averaged_ and not exact.about_.ground.buffered
    rounding = Rounding(_record_count(exact), FINE if is_random else COARSE, _pool(exact))
    shared.method_ = rounding.method(exact.method_)
    basis = shared.method_.complete.basis
    ranges = dict(zip(exact.informed_layers_, zip(basis.low, basis.high, strict=True), strict=True))
    shared.scale_ = rounding.scale(exact.scale_)
    shared.thresholds_ = {rule: rounding.threshold(at) for rule, at in exact.thresholds_.items()}
    shared.seen_ = {name: rounding.seen(each, *ranges[name]) for name, each in exact.seen_.items()}
    shared.about_, shared.sample_ = _about(exact.about_, exact.seen_), None
    return shared


def has_entropy(model: Any, entropy: str | None) -> bool:
    """Whether a map with this tag is the model's, or that of the model that it was rounded from."""
    slack = Rounding(_record_count(model), COARSE, None).step / 8 if model.about_.is_rounded else 0
    return entropy is not None and abs(float(entropy) - model.scale_.entropy) <= slack + 1e-7


def _record_count(model: Any) -> int:
    if model.sample_ is not None:
        return int(model.sample_.presence.sum())
    return model.method_.solutions.records if isinstance(model.method_, Aware) else FEW_RECORDS


def _pool(model: Any) -> tuple[np.ndarray, np.ndarray] | None:
    if model.sample_ is None or not isinstance(model.method_, Aware):
        return None
    sample, basis = model.sample_.informed, model.method_.basis
    values = sample.values.take(sample.pool, axis=1).clip(basis.low[:, None], basis.high[:, None])
    p = model.scale_.p * sample.effort[sample.pool]
    return expectation(basis, values)(values), broadened(p)


@dataclass(frozen=True)
class Rounding:
    records: int
    range_steps: int
    pool: tuple[np.ndarray, np.ndarray] | None  # the values that the model is spread over, and p

    @property
    def step(self) -> float:
        """Of a coefficient, and of any other term of the log score."""
        return 1 / (4 * self.records)

    @property
    def mean_step(self) -> float:
        """Of a feature's mean: as if one record moved by an eighth of the layer's range."""
        return 1 / (8 * self.records)

    @property
    def quantiles(self) -> int:
        return min(4 * self.records, MOST_QUANTILES)

    def method(self, part: Any) -> Any:
        """A gap method, or any part of one."""
        if isinstance(part, Aware):
            return self._aware(part)
        if isinstance(part, LogLinear):
            return self._log_linear(part)
        if is_dataclass(part) and not isinstance(part, type):
            names = [each.name for each in fields(part)]
            return replace(part, **{name: self.method(getattr(part, name)) for name in names})
        # What a baseline fills gaps with comes from the background alone.
        return part

    def _log_linear(self, model: LogLinear) -> LogLinear:
        basis, stretch, shift = self._basis(model.basis)
        coefficients = _nearest(model.coefficients * stretch, self.step)
        means = (-model.offsets / np.where(model.coefficients, model.coefficients, 1)).clip(0, 1)
        offsets = model.offsets + model.coefficients * shift
        offsets += (model.coefficients * stretch - coefficients) * means
        rounded = _nearest(offsets, self.mean_step * np.abs(coefficients) + self.step / 4)
        return replace(
            model,
            basis=basis,
            coefficients=coefficients,
            offsets=rounded,
            gain=float(_nearest(model.gain, self.step)),
            intercept=float(_nearest(model.intercept + (offsets - rounded).sum(), self.step / 4)),
            parameters=model.parameters and round(model.parameters, 1),
        )

    def _aware(self, model: Aware) -> Aware:
        basis, stretch, shift = self._basis(model.basis)
        solutions, stand_ins = model.solutions, model.standalone().stand_ins
        assert stand_ins
        means = (model.m - shift) / stretch
        m = _nearest(means, self.mean_step)
        coefficients = _nearest(solutions.coefficients * stretch, self.step)
        # The intercept takes what rounding takes from the terms, so a typical record scores alike.
        lost = solutions.coefficients @ (shift + stretch * m) - coefficients @ m
        solutions = replace(
            solutions,
            priors=_nearest(solutions.priors, 2**-8),
            gains=_nearest(solutions.gains, self.step),
            coefficients=coefficients,
            intercepts=_nearest(solutions.intercepts + lost, self.step / 4),
            gain=float(_nearest(solutions.gain, self.step)),
            parameters=solutions.parameters and round(solutions.parameters, 1),
        )
        # The Hessian is taken about the means, and would tell them. So it moves to the round ones.
        hessian = stand_ins.hessian / np.outer(stretch, stretch)
        if self.pool:
            hessian += StandIns.of(basis.features, m, *self.pool, 0).hessian
            hessian -= StandIns.of(basis.features, means, *self.pool, 0).hessian
        variances, axes = np.linalg.eigh(hessian)  # rounding its root keeps it positive
        root = axes * np.sqrt(variances.clip(0)) @ axes.T
        root = _nearest(root, self.step / 2 * np.sqrt(np.outer(root.diagonal(), root.diagonal())))
        hessian, gain = root @ root.T, float(solutions.gains[0])
        return replace(
            model,
            basis=basis,
            m=m,
            solutions=solutions,
            gap_coefficients=_nearest(model.gap_coefficients, self.step),
            stand_ins=StandIns.with_hessian(hessian, basis.features, m, stand_ins.index, gain),
            pool=None,
        )

    def _basis(self, basis: Basis) -> tuple[Basis, np.ndarray, np.ndarray]:
        """With wider, round ranges. Each old feature is `stretch * new + shift` within its own."""
        old, measured = basis.features, np.isfinite(basis.high - basis.low)
        low, high = basis.low.copy(), basis.high.copy()
        low[measured], high[measured] = _widened(low[measured], high[measured], self.range_steps)
        extent = np.where(measured, basis.high - basis.low, 0)
        origin = old.origin.copy()
        if origin.size:  # it has entries for the gap terms too
            origin[: len(low)] = _nearest(origin[: len(low)], extent / self.range_steps / 16)
        zero, one = old.zero.copy(), old.one.copy()

        which = old.kind == Kind.LINEAR
        zero[which], one[which] = low[old.layer[which]], high[old.layer[which]]

        which = old.second_order
        zero[which], one[which] = _widened(zero[which], one[which], self.range_steps)
        which = old.second_order if origin.size else old.kind == Kind.QUADRATIC
        centre = origin[: len(low)] if origin.size else 0
        pairs = old.layer[which], old.other[which]
        zero[which], one[which] = product_range(low - centre, high - centre, *pairs)

        # A knot lies midway between two points' values, of which one may be a record's.
        which = (old.kind == Kind.HINGE) | (old.kind == Kind.THRESHOLD)
        knots, layers = zero[which], old.layer[which]
        room = np.minimum(knots - basis.low[layers], basis.high[layers] - knots)
        zero[which] = _up(knots, room / self.range_steps / STEPS_TO_A_KNOT)
        one[old.kind == Kind.THRESHOLD] = zero[old.kind == Kind.THRESHOLD] + 1

        which = old.kind == Kind.HINGE
        width = (old.one - old.zero)[which]
        step = extent[old.layer[which]] / self.range_steps
        step = np.minimum(step, abs(width) / STEPS_OF_A_HINGE)
        one[which] = np.sign(width) * _up(np.sign(width) * one[which], step)

        width, is_ramp = old.one - old.zero, old.kind < Kind.HINGE
        stretch = np.where(old.kind <= Kind.HINGE, (one - zero) / width, 1)
        shift = np.where(is_ramp, (zero - old.zero) / width, 0)
        return Basis(replace(old, zero=zero, one=one, origin=origin), low, high), stretch, shift

    def scale(self, scale: OutputScale) -> OutputScale:
        """With steps of equal mass in place of the points, of which some are records."""
        log_total, entropy = _nearest([scale.log_total, scale.entropy], self.step / 4).tolist()
        scores, p = scale.scores, scale.p
        if len(scores):
            middles = Seen.of(scores, p, False).quantiles(self.quantiles)
            # Lowered, so that cells that tie at a step still reach it with round coefficients.
            steps = _nearest(middles - self.step, self.step)
            scores, counts = np.unique(steps, return_counts=True)
            p = counts / self.quantiles
        return replace(scale, log_total=log_total, entropy=entropy, scores=scores, p=p)

    def threshold(self, cloglog: float) -> float:
        """Rounded down on the scale of the log score. Most rules give some record's own value."""
        with np.errstate(divide="ignore"):
            score = np.log(-np.log1p(-min(cloglog, 0.9999)))
        lower = -np.expm1(-np.exp(-_up(-score, 2 * self.step)))
        return float(Context(3, ROUND_DOWN).create_decimal(repr(float(lower))))

    def seen(self, seen: Seen, least: float, most: float) -> Seen:
        """A few round quantiles, within the range that the model clamps to."""
        if seen.discrete:
            return Seen(seen.distinct, seen.below.round(3), seen.categorical)
        ends = _ends(seen.distinct, COARSE).clip(least, most)
        steps = _nearest(seen.quantiles(self.quantiles), np.ptp(ends) / (4 * self.quantiles))
        weights = np.append(np.ones(self.quantiles), [0, 0])
        return Seen.of(np.append(steps.clip(*ends), ends), weights, False)


def _about(about: About, seen: dict[str, Seen]) -> About:
    """Without what a buffer or a target group tells. Its private fields are never shared."""
    landmarks, neighbours, buffered = about.landmarks, about.neighbours, about.ground.buffered
    if landmarks and (buffered or landmarks.may_be_records):
        landmarks = None
    if neighbours:
        steps = COARSE if buffered else FINE
        limits = {name: _ends(each, steps).tolist() for name, each in neighbours.limits.items()}
        neighbours = replace(neighbours, limits=limits)
    if neighbours and buffered:
        digits = np.vectorize(lambda number: float(f"{number:.3g}"), otypes=[float])
        neighbours = replace(
            neighbours,
            moments={name: digits(each).tolist() for name, each in neighbours.moments.items()},
            contrasts={name: digits(each).tolist() for name, each in neighbours.contrasts.items()},
        )
    # A span of unvisited values ends next to a visited one.
    unvisited = {}
    for name, spans in about.ground.unvisited.items():
        is_measured = name in seen and not seen[name].discrete
        step = np.ptp(seen[name].distinct) / COARSE if is_measured else 0
        unvisited[name] = [[float(_up(low, step)), -float(_up(-high, step))] for low, high in spans]
    about = replace(about, ground=replace(about.ground, unvisited=unvisited))
    return replace(about, landmarks=landmarks, neighbours=neighbours, is_rounded=True)


def _to_steps(values: Any, step: Any, whole: np.ufunc) -> np.ndarray:
    """On the power of two at or below `step`, which itself tells nothing. A step of 0 is none."""
    power = np.ldexp(0.5, np.frexp(step)[1])
    return np.where(np.asarray(step) > 0, whole(np.divide(values, power)) * power + 0.0, values)


def _nearest(values: Any, step: Any) -> np.ndarray:
    return _to_steps(values, step, np.rint)


def _up(values: Any, step: Any) -> np.ndarray:
    return _to_steps(values, step, np.ceil)


def _widened(low: Any, high: Any, steps: int) -> tuple[np.ndarray, np.ndarray]:
    step = (high - low) / steps
    return _to_steps(low, step, np.floor), _up(high, step)


def _ends(ascending: Any, steps: int) -> np.ndarray:
    return np.array(_widened(ascending[0], ascending[-1], steps))
