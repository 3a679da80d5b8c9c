"""What was done, for a paper: a methods paragraph, its references, and the ODMAP fields."""

import pandas as pd

from sdm_maxent.evaluation.thresholding import RULES
from sdm_maxent.models.gaps import gap_method
from sdm_maxent.rasters.extent import crs_name
from sdm_maxent.rasters.grid import Grid
from sdm_maxent.records.fates import Fate
from sdm_maxent.report.words.findings import km2, number
from sdm_maxent.summaries.fit import FitSummary

REFERENCES = {
    "Elith et al. 2010": "Elith, J., Kearney, M. and Phillips, S. (2010). The art of modelling "
    "range-shifting species. Methods in Ecology and Evolution 1, 330-342.",
    "Hirzel et al. 2006": "Hirzel, A. H., Le Lay, G., Helfer, V., Randin, C. and Guisan, A. "
    "(2006). Evaluating the ability of habitat suitability models to predict species presences. "
    "Ecological Modelling 199, 142-152.",
    "Huang and Salleb-Aouissi 2009": "Huang, B. and Salleb-Aouissi, A. (2009). Maximum entropy "
    "density estimation with incomplete presence-only data. Proceedings of the 12th International "
    "Conference on Artificial Intelligence and Statistics, 240-247.",
    "Phillips et al. 2006": "Phillips, S. J., Anderson, R. P. and Schapire, R. E. (2006). Maximum "
    "entropy modeling of species geographic distributions. Ecological Modelling 190, 231-259.",
    "Phillips et al. 2009": "Phillips, S. J., Dudík, M., Elith, J., Graham, C. H., Lehmann, A., "
    "Leathwick, J. and Ferrier, S. (2009). Sample selection bias and presence-only distribution "
    "models: implications for background and pseudo-absence data. Ecological Applications 19, "
    "181-197.",
    "Phillips et al. 2017": "Phillips, S. J., Anderson, R. P., Dudík, M., Schapire, R. E. and "
    "Blair, M. E. (2017). Opening the black box: an open-source release of Maxent. Ecography 40, "
    "887-893.",
    "Raes and ter Steege 2007": "Raes, N. and ter Steege, H. (2007). A null-model for significance "
    "testing of presence-only species distribution models. Ecography 30, 727-736.",
    "Roberts et al. 2017": "Roberts, D. R. et al. (2017). Cross-validation strategies for data "
    "with temporal, spatial, hierarchical, or phylogenetic structure. Ecography 40, 913-929.",
}
CLASSES = {"l": "linear", "q": "quadratic", "p": "product", "h": "hinge", "t": "threshold"}


def methods_paragraph(summary: FitSummary, tables: dict[str, pd.DataFrame]) -> str:
    parts = _sentences(summary, tables)
    return " ".join(sentence for sentence in parts.values() if sentence)


def references(paragraph: str) -> list[str]:
    return [full for short, full in REFERENCES.items() if short in paragraph]


def odmap(
    summary: FitSummary, tables: dict[str, pd.DataFrame], grid: Grid
) -> list[tuple[str, ...]]:
    """Section, field and entry. The entry is empty where only the author can know it."""
    said, t = _sentences(summary, tables), grid.transform
    left, bottom, right, top = grid.bounds
    dropped = [
        f"{n:,} {fate}" for fate, n in summary["records"]["fates"].items() if fate != Fate.USED
    ]
    kinds = ", ".join(f"{name} ({layer['type']})" for name, layer in summary["layers"].items())
    software = ", ".join(f"{name} {version}" for name, version in summary["versions"].items())
    sections = {
        "Overview": {
            "Objective, hypotheses and assumptions": "",
            "Focal taxon": summary["species"],
            "Spatial extent": f"x {left:.7g} to {right:.7g}, y {bottom:.7g} to {top:.7g}; "
            f"{km2(summary['mapped_km2'])} mapped",
            "Spatial resolution": f"{t.a:.6g} by {-t.e:.6g}, in "
            + (crs_name(grid.crs) if grid.crs else "unnamed units taken as metres"),
            "Temporal extent": "",
            "Response data type": "Presence-only, with background",
            "Algorithm": "Maximum entropy (Maxent)",
            "Software": software,
        },
        "Data": {
            "Sources and sampling design": "",
            "Sample size": "{used:,} of {read:,} records".format(**summary["records"]),
            "Cleaning": f"Left out: {', '.join(dropped)}" if dropped else "No record was left out",
            "Background": said["background"],
            "Partitioning": summary["validation"]["description"].capitalize(),
            "Predictors": kinds,
            "Missing values": said["gaps"] or "None",
        },
        "Model": {
            "Variable selection and collinearity": "",
            "Settings": said["settings"],
            "Model selection": said["tuning"] or "None",
            "Variable importance": "Permutation importance",
            "Threshold": said["threshold"],
        },
        "Assessment": {
            "Performance": " ".join(filter(None, (said[k] for k in ("scores", "null", "survey")))),
            "Plausibility check": "",
        },
        "Prediction": {
            "Output": "Suitability on the cloglog scale; binary map",
            "Extrapolation": "Clamped" if summary["settings"]["clamp"] else "Not clamped",
            "Uncertainty": said["uncertainty"],
        },
    }
    return [(section, *row) for section, rows in sections.items() for row in rows.items()]


def threshold_name(rule: str | float) -> str:
    return RULES[rule].lower() if isinstance(rule, str) else "set by hand"


def _sentences(summary: FitSummary, tables: dict[str, pd.DataFrame]) -> dict[str, str]:
    settings, model, scores = summary["settings"], summary["model"], summary["scores"]
    layers, records = summary["layers"], summary["records"]
    letters = model["features"].lower()
    classes = "Maxent's automatic feature classes"
    if letters != "auto":
        *others, last = (name for letter, name in CLASSES.items() if letter in letters)
        classes = f"{', '.join(others)}{' and ' * bool(others)}{last} features"
    apart = f", at least {settings['thin']:,g} m apart" if settings["thin"] else ""
    km = settings["buffer"]
    near = f" The study area was limited to {km:g} km around the records." if km else ""
    corrected = settings["bias"] is not None or settings["target_group"] is not None
    has_gaps = any(layer["missing_cells"] for layer in layers.values())
    said = dict.fromkeys(("model", "background", "gaps", "settings", "tuning", "scores"), "")
    said |= dict.fromkeys(("null", "survey", "threshold", "uncertainty"), "")
    said["model"] = (
        f"We modelled the distribution of {summary['species']} by maximum entropy (Phillips et al. "
        f"2006) in sdm-maxent {summary['versions']['sdm_maxent']}, from {records['used']:,} "
        f"presence records (one per cell{apart}) and {len(layers)} environmental "
        f"layer{'s' * (len(layers) > 1)}."
    )
    said["background"] = (
        f"The background was {summary['background']['description']}"
        f"{', to correct for sampling bias (Phillips et al. 2009)' * corrected}.{near}"
    )
    if has_gaps:
        said["gaps"] = gap_method(settings["missing"]).in_a_paper.format(**settings)
    said["settings"] = (
        f"We used {classes}, a regularization multiplier of {model['regularization']:g} and "
        "cloglog output (Phillips et al. 2017)."
    )
    if "tuning" in tables:
        said["tuning"] = (
            f"These had the highest held-out AUC of {len(tables['tuning'])} candidates; the search "
            "was repeated within each fold, so the scores that follow are not inflated by it."
        )
    said["scores"] = _validation(summary)
    if "null-models" in tables:
        said["null"] = (
            f"Against {len(tables['null-models'])} null models of random records (Raes and ter "
            f"Steege 2007), P = {number(scores['null_p_value'], 3)}."
        )
    if pd.notna(scores.get("survey_auc")):
        found, absent = tables["survey"][["presences", "absences"]].iloc[0]
        said["survey"] = (
            f"On an independent survey of {found:,} presences and {absent:,} absences, AUC was "
            f"{scores['survey_auc']:.2f}."
        )
    said["threshold"] = (
        f"Cells with a suitability of at least {summary['threshold']:.3g} "
        f"({threshold_name(summary['threshold_rule'])}) were classed as suitable, which gave "
        f"{km2(summary['suitable_km2'] or 0)}."
    )
    spread = ", and uncertainty as the standard deviation across folds"
    said["uncertainty"] = (
        "Novel conditions were mapped by multivariate environmental similarity (Elith et al. 2010)"
        f"{spread * bool(summary['validation']['records_tested'])}."
    )
    return said


def _validation(summary: FitSummary) -> str:
    scores, validation = summary["scores"], summary["validation"]
    if not validation["records_tested"]:
        return "The data were too few for cross-validation."
    spatial = validation["method"] in ("block", "checkerboard")
    source = " (Roberts et al. 2017)" * spatial
    boyce = (
        f", a continuous Boyce index (Hirzel et al. 2006) of {number(scores['boyce'])}"
        if pd.notna(scores["boyce"])
        else ""
    )
    return (
        f"Cross-validation with {validation['description']}{source} gave an AUC of "
        f"{number(scores['auc'])}{boyce} and an omission rate of "
        f"{scores['omission']:.0%}."
    )
