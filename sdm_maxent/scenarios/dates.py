"""Which steps of another time's series a model is projected on. It is never told by position."""

from collections.abc import Mapping
from dataclasses import replace

from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.series import averaged, no_series, period_of
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.timeline import days, describe, label, parse_period, span
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.notes import Answer, Decision, ask, option
from sdm_maxent.settings import Settings

_YEAR = 366  # days


def remembered(model: Maxent, setting: str) -> dict[str, str]:
    """The fit's value of a setting of time, by layer. "" has that of the steps that it mapped."""
    answers = (
        (each.subject, each.taken) for each in model.about_.decisions if each.topic == "time"
    )
    return {name: str(taken.value) for name, taken in answers if taken and taken.setting == setting}


def as_in_the_fit(model: Maxent, settings: Settings) -> Settings:
    """The settings, with the fit's way of taking steps unless the user gives another."""
    ways = sorted(remembered(model, "time").values())
    return replace(settings, time=settings.time or next(iter(ways), None))


def fitted_period(model: Maxent) -> str | None:
    """The time that the fit mapped or averaged, if its layers had dates."""
    periods = [*map(parse_period, remembered(model, "period").values())]
    return label(span(periods)) if periods else None


def windows_of(model: Maxent, bands: Mapping[str, Band]) -> list[str]:
    return [
        text
        for name, text in remembered(model, "window").items()
        if name in bands and bands[name].steps
    ]


def in_time(model: Maxent, layers: Layers, settings: Settings) -> Layers:
    """The layers, with each series kept or averaged as suits the model."""
    ways, fitted = remembered(model, "time"), remembered(model, "period")
    period = parse_period(settings.period) if settings.period else None
    if (
        period
        and settings.period != fitted_period(model)
        and not any(b.steps or b.period for b in layers.bands)
    ):
        raise no_series("period")
    bands = []
    for band in layers.bands:
        own = fitted.get(band.name)
        is_mapped_in_time = ways.get(band.name) == "matched" and settings.time != "mean"
        if band.steps and not (is_mapped_in_time or settings.every):
            band = _for_a_static_model(band, settings, own)
        elif (
            band.period
            and ways.get(band.name) == "separate"
            and not period
            and own not in (None, label(band.period))
        ):
            evidence = (
                f"The model's {band.name} is of {own}, and the step in its place here is of "
                f"{label(band.period)}. To pair one step with it, use {option('rename')}."
            )
            dates = label(span(each.period for each in layers.bands if each.period))
            answer = Answer(
                "the steps of this or another period are meant, in order", "period", dates
            )
            ask(Decision("time", band.name, evidence, others=(answer,)))
        elif (
            band.period
            and not band.steps
            and ways.get(band.name) != "mean"
            and settings.time != "mean"
        ):
            band = band.noting(f"{band.name} is the step of {label(band.period)}.")
        bands.append(band)
    layers = layers if bands == [*layers.bands] else layers.with_bands(bands)
    return layers.during(period or layers.period) if layers.series else layers


def _for_a_static_model(band: Band, settings: Settings, fitted: str | None) -> Band:
    """The seasons of one year are mapped, or averaged as in the fit. Of more, the user chooses."""
    if settings.period:
        return averaged(band, parse_period(settings.period))
    periods = [*map(period_of, band.steps)]
    whole, before = span(periods), parse_period(fitted) if fitted else None
    if days(whole) > max(_YEAR, days(before) + 31 if before else 0):
        evidence = (
            f"{band.name} has {describe(periods)}, and the model needs one layer"
            f"{f', which was of {fitted} in the fit' * bool(fitted)}."
        )
        answers = (
            Answer(
                "the last step is meant; any other, or a range, may be named",
                "period",
                label(periods[-1]),
            ),
            Answer("each step should be mapped", "every", "step"),
        )
        ask(Decision("time", band.name, evidence, others=answers))
    return averaged(band, None) if settings.time == "mean" else band
