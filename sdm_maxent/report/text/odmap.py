"""The ODMAP protocol (Zurell et al. 2020), under its own sections and names.

Every mandatory field has a row, which is empty where only the author can know the entry. An
optional field has one only where the run knows it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from sdm_maxent.layers.extent import crs_name
from sdm_maxent.layers.grid import Grid, nearest_turn
from sdm_maxent.report.text.findings import area, listed, number
from sdm_maxent.report.text.methods import EVERY, Tables, sentences
from sdm_maxent.summaries import Summary

Rows = list[tuple[str, str, str]]  # section, field and entry


@dataclass(frozen=True)
class Footprint:
    """Where a map lies. `lonlat` has its bounds, unless they are unknown or may not be told."""

    grid: Grid
    lonlat: tuple[float, ...] | None

    def extent(self, summary: Summary) -> str:
        mapped = f"{area(summary['mapped_km2'], summary)} mapped"
        if not self.lonlat:
            return mapped
        west, south, east, north = self.lonlat
        west, east = nearest_turn(west, 0), -nearest_turn(-east, 0)
        return f"Longitude {west:.6g} to {east:.6g}, latitude {south:.6g} to {north:.6g}; {mapped}"

    @property
    def resolution(self) -> str:
        crs, t = self.grid.crs, self.grid.transform
        return f"{t.a:.6g} by {-t.e:.6g} ({crs.units_factor[0] if crs else 'unit unknown'})"

    @property
    def crs(self) -> str:
        return crs_name(self.grid.crs) if self.grid.crs else ""


def fit_rows(
    summary: Summary,
    tables: Tables,
    footprint: Footprint,
    units: Mapping[str, str],
    dates: pd.Series | None,
) -> Rows:
    """For the objective "mapping and interpolation". `dates` are those of the used records."""
    said = sentences(summary, tables)
    return _rows(
        {
            "Overview": _overview(summary, said, footprint, dates),
            "Data": _data(summary, said, footprint, units),
            "Model": _model(summary, said),
            "Assessment": _assessment(summary, said),
            "Prediction": {
                "Prediction unit": "Suitability from 0 to 1 (cloglog); suitable or not",
                "Uncertainty and novel environments": said["uncertainty"],
                **_known({"Input data uncertainty": said["caution"]}),
            },
        }
    )


def transfer_rows(summary: Summary, said: Mapping[str, str], footprint: Footprint) -> Rows:
    """What the objective "forecast and transfer" adds to the fit's rows."""
    members = [member["member"] for member in summary.get("members", ())]
    scenario = "; ".join(filter(None, [summary.get("scenario"), listed(members, EVERY)]))
    return _rows(
        {
            "Overview": {"Model objective": "Forecast and transfer"},
            "Data": {
                "Transfer data: sources": "",
                "Transfer data: spatial extent": footprint.extent(summary),
                "Transfer data: spatial resolution": footprint.resolution,
                "Transfer data: temporal extent": summary.get("scenario_fields", {}).get(
                    "period", ""
                ),
                "Transfer data: models and scenarios": scenario,
                **_known(
                    {
                        "Transfer data: boundary": said["area"],
                        "Transfer data: processing": said["layers"],
                    }
                ),
                "Transfer data: quantification of novelty": said["novelty"],
            },
            "Model": {
                "Model settings (extrapolation)": said["clamping"],
                "Threshold selection": said["threshold"],
            },
            "Assessment": _known({"Performance on test data": said["survey"]}),
            "Prediction": {
                "Prediction unit": "Suitability from 0 to 1 (cloglog)",
                **_known({"Post-processing": said["change"]}),
                "Scenario uncertainty": said["members"]
                or "Not assessed: there was one set of layers",
                "Novel environments": said["novelty"]
                and (
                    "Hatched, and not masked" if summary["settings"]["extrapolation"] else "Masked"
                ),
            },
        }
    )


def _overview(
    summary: Summary, said: Mapping[str, str], footprint: Footprint, dates: pd.Series | None
) -> dict[str, str]:
    years = pd.Series() if dates is None else dates.dropna().astype(str).str[:4]
    settings = summary["settings"]
    return {
        "Study title, authors, contact and link": "",
        "Model objective": "Mapping and interpolation",
        "Target output": "Continuous habitat suitability; suitable against unsuitable habitat",
        "Focal taxon": summary["species"],
        "Location": summary.get("region", ""),
        "Spatial extent": footprint.extent(summary),
        "Spatial resolution": footprint.resolution,
        "Temporal extent": f"Dated records from {years.min()} to {years.max()}"
        if len(years)
        else "",
        **_known({"Temporal resolution": said["series"]}),
        "Boundary": said["area"]
        or ("The edge of the layers" if settings["area"] in (None, "all") else ""),
        "Observation type": "",
        "Response data type": "Presence-only, with background",
        "Predictor types": "",
        "Hypotheses": "",
        "Model assumptions": "The species is at equilibrium with its environment; the layers hold "
        "what limits it; records are independent, and sought as the background is weighted",
        "Modelling techniques": "Maximum entropy (Maxent)",
        "Model complexity": " ".join(filter(None, [said["settings"], said["tuning"]])),
        "Model averaging": said["averaging"] or "None",
        "Model workflow": "Records were cleaned and placed on the layers' grid; the model was "
        "fitted, cross-validated, mapped, and cut at a threshold",
        "Software": ", ".join(f"{name} {version}" for name, version in summary["versions"].items()),
        "Code and data availability": "",
    }


def _data(
    summary: Summary, said: Mapping[str, str], footprint: Footprint, units: Mapping[str, str]
) -> dict[str, str]:
    records = summary["records"]
    predictors = (
        f"{name} ({units.get(name) or layer['type']})" for name, layer in summary["layers"].items()
    )
    return {
        "Taxon names": summary["species"],
        "Taxonomic reference system": "",
        "Ecological level": "",
        "Sources of the records": "",
        "Sampling design": "",
        "Sample size": f"{records['used']:,} presences, of {records['read']:,} records",
        "Cleaning and scaling": said["records"],
        "Absence data": "None in the fit",
        "Background data": said["background"],
        "Training data": f"All {records['used']:,} presences",
        "Validation data": summary["validation"]["description"].capitalize(),
        **_known({"Test data": said["survey"]}),
        "Predictor variables": ", ".join(predictors),
        "Sources and temporal extent of the predictors": "",
        "Extent and resolution of the raw predictors, if not as above": "",
        "Coordinate reference system": footprint.crs,
        "Data processing": said["gaps"] or "No value was missing",
    }


def _model(summary: Summary, said: Mapping[str, str]) -> dict[str, str]:
    clamping = "Clamped" if summary["settings"]["clamp"] else "Not clamped"
    is_spatial = summary["validation"]["method"] in ("block", "checkerboard")
    return {
        "Multicollinearity": said["collinearity"] or "No layer was dropped; the fit is regularized",
        "Model settings (fitting)": said["settings"],
        "Model settings (extrapolation)": f"{clamping} to the training range",
        "Coefficients": f"{len(summary['model']['coefficients']):,} are not 0; see summary.json",
        "Variable importance": "Permutation importance",
        **_known({"Model selection": said["tuning"], "Model averaging": said["averaging"]}),
        "Spatial autocorrelation": "Not modelled. Each cell counted once"
        + " in each step" * ("time" in summary)
        + ", and validation was on spatial blocks" * is_spatial,
        "Threshold selection": said["threshold"],
    }


def _assessment(summary: Summary, said: Mapping[str, str]) -> dict[str, str]:
    scores = summary["scores"]
    return {
        "Performance on training data": f"AUC {number(scores['training_auc'])}; regularized gain "
        f"{number(scores['regularized_gain'])}; AICc {number(scores['aicc'], 1)}",
        "Performance on validation data": f"{said['scores']} {said['null']}".strip(),
        "Performance on test data": said["survey"] or "There were no independent data",
        "Response shapes": "Response curves, with the other layers at the records' average",
        "Expert judgement": "",
    }


def _known(optional: dict[str, str]) -> dict[str, str]:
    return {field: entry for field, entry in optional.items() if entry}


def _rows(sections: dict[str, dict[str, str]]) -> Rows:
    return [(section, *row) for section, rows in sections.items() for row in rows.items()]
