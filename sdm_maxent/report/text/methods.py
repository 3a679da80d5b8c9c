"""What was done in a fit, as a paragraph for a paper, and the works that it cites."""

import pandas as pd

from sdm_maxent.evaluation.scores import RULES
from sdm_maxent.models.gaps import gap_method
from sdm_maxent.records.fates import Fate, Step
from sdm_maxent.report.text import headlines
from sdm_maxent.report.text.findings import area, counted, listed, number, share
from sdm_maxent.summaries import Summary

REFERENCES = {
    "Elith et al. 2010": (
        "Elith, J., Kearney, M. and Phillips, S. (2010). The art of modelling range-shifting "
        "species. Methods in Ecology and Evolution 1, 330-342. "
        "doi:10.1111/j.2041-210X.2010.00036.x"
    ),
    "Hirzel et al. 2006": (
        "Hirzel, A. H., Le Lay, G., Helfer, V., Randin, C. and Guisan, A. (2006). Evaluating the "
        "ability of habitat suitability models to predict species presences. Ecological Modelling "
        "199, 142-152. doi:10.1016/j.ecolmodel.2006.05.017"
    ),
    "Huang and Salleb-Aouissi 2009": (
        "Huang, B. and Salleb-Aouissi, A. (2009). Maximum entropy density estimation with "
        "incomplete presence-only data. Proceedings of the 12th International Conference on "
        "Artificial Intelligence and Statistics, 240-247."
    ),
    "Phillips et al. 2006": (
        "Phillips, S. J., Anderson, R. P. and Schapire, R. E. (2006). Maximum entropy modeling of "
        "species geographic distributions. Ecological Modelling 190, 231-259. "
        "doi:10.1016/j.ecolmodel.2005.03.026"
    ),
    "Phillips et al. 2009": (
        "Phillips, S. J., Dudík, M., Elith, J., Graham, C. H., Lehmann, A., Leathwick, J. and "
        "Ferrier, S. (2009). Sample selection bias and presence-only distribution models: "
        "implications for background and pseudo-absence data. Ecological Applications 19, "
        "181-197. doi:10.1890/07-2153.1"
    ),
    "Phillips et al. 2017": (
        "Phillips, S. J., Anderson, R. P., Dudík, M., Schapire, R. E. and Blair, M. E. (2017). "
        "Opening the black box: an open-source release of Maxent. Ecography 40, 887-893. "
        "doi:10.1111/ecog.03049"
    ),
    "Raes and ter Steege 2007": (
        "Raes, N. and ter Steege, H. (2007). A null-model for significance testing of "
        "presence-only species distribution models. Ecography 30, 727-736. "
        "doi:10.1111/j.2007.0906-7590.05041.x"
    ),
    "Roberts et al. 2017": (
        "Roberts, D. R. et al. (2017). Cross-validation strategies for data with temporal, "
        "spatial, hierarchical, or phylogenetic structure. Ecography 40, 913-929. "
        "doi:10.1111/ecog.02881"
    ),
    "Warren and Seifert 2011": (
        "Warren, D. L. and Seifert, S. N. (2011). Ecological niche modeling in Maxent: the "
        "importance of model complexity and the performance of model selection criteria. "
        "Ecological Applications 21, 335-342. doi:10.1890/10-1171.1"
    ),
}


def cited_in(text: str) -> list[str]:
    return [full for short, full in REFERENCES.items() if short in text]


Tables = dict[str, pd.DataFrame]

CLASSES = {"l": "linear", "q": "quadratic", "p": "product", "h": "hinge", "t": "threshold"}
STEPS = {
    Step.READ: "We set aside {} as unusable",
    Step.FILTERED: "We filtered out {}",
    Step.FLAGGED: "We left out {} as flagged",
    Step.PLACED: "We excluded {} by location",
    Step.THINNED: "Thinning removed {}",
}
TUNED_BY = {
    "omission": "lowest held-out omission at the 10th percentile, and then the highest AUC,",
    "aicc": "lowest AICc (Warren and Seifert 2011)",
}
EVERY = 10**6  # for `listed`: a paper names them all


def methods_paragraph(summary: Summary, tables: Tables) -> str:
    return " ".join(filter(None, sentences(summary, tables).values()))


def sentences(summary: Summary, tables: Tables) -> dict[str, str]:
    """By topic, in the paragraph's order. One that does not apply is empty."""
    return {
        "model": f"We modelled the distribution of {summary['species']} by maximum entropy "
        f"(Phillips et al. 2006) in sdm-maxent {summary['versions']['sdm_maxent']}, with "
        f"{counted(len(summary['layers']), 'environmental layer')}.",
        "derived": " ".join({f["made"]: 0 for f in summary["layers"].values() if "made" in f}),
        "collinearity": _collinearity(summary),
        "records": _records(summary),
        "series": _series(summary),
        "area": _study_area(summary),
        "background": _background(summary),
        "gaps": _gaps(summary),
        "settings": _settings(summary),
        "averaging": _averaging(summary),
        "tuning": _tuning(summary, tables),
        "scores": _validation(summary),
        "null": _null_models(summary, tables),
        "survey": on_a_survey(summary),
        "steps": mapped_steps(summary),
        "threshold": suitable_area(summary, _threshold_rule(summary)),
        "caution": rests_on(summary),
        "uncertainty": _uncertainty(summary, tables),
    }


def threshold_name(rule: str | float) -> str:
    return RULES[rule].lower() if isinstance(rule, str) else "set by hand"


def corrects_bias(summary: Summary) -> bool:
    ways = ("bias", "target_group", "background_points")
    return any(summary["settings"][way] is not None for way in ways)


def rests_on(summary: Summary) -> str:
    """The evidence for the suitable area, and what was left off the map."""
    said, evidence = [], headlines.evidence_parts(summary)
    if not summary["settings"]["extrapolation"]:
        said.append("Cells with novel conditions were left out of every map and area.")
    if unmapped := summary["unmapped_km2"]:
        part = share(unmapped, summary["study_area_km2"])
        said.append(f"In all, {part} of the study area was unmapped.")
    if headlines.share_on_gaps(summary):
        found = [
            f"{area(size, summary)} with {headlines.EVIDENCE[kind]}"
            for kind, size in evidence.items()
            if size
        ]
        said.append(f"{headlines.habitat_name(summary).capitalize()} had {listed(found)}.")
    parts = {
        **{key: f"lay in {words}" for key, words in [*headlines.NOVELTY.items()][1:]},
        "thin_evidence_km2": "lacked the layers that carry most of the model",
        "unsampled_km2": "lay in conditions that the background never reached",
    }
    found = [
        f"{area(summary[key], summary)} {what}" for key, what in parts.items() if summary.get(key)
    ]
    if unsampled := summary.get("unsampled_mapped_km2"):
        part = share(unsampled, summary["mapped_km2"])
        said.append(f"The background never reached the conditions of {part} of the map.")
    if found:
        said.append(f"Of the suitable area{headlines.of_the_mean(summary)}, {listed(found)}.")
    return " ".join(said)


def limited_to(summary: Summary, buffer_km: float | None) -> str:
    limits = [f"the region {summary['region']}"] if summary.get("region") else []
    limits += [f"{buffer_km:g} km around the records"] if buffer_km else []
    return f"The study area was limited to {' and to '.join(limits)}." if limits else ""


def _collinearity(summary: Summary) -> str:
    collinearity = summary.get("collinearity", {})
    if not collinearity.get("max_vif"):
        return ""
    spared = summary["settings"]["keep_layer"]
    rule = f"variance inflation factor over the background was above {collinearity['max_vif']:g}"
    rule += f", sparing {listed(spared, EVERY)}" if spared else ""
    if not (dropped := [each["layer"] for each in collinearity["dropped"]]):
        return f"No continuous layer's {rule}."
    return (
        f"These remained of {len(summary['layers']) + len(dropped)} once {listed(dropped, EVERY)} "
        f"had been dropped, one at a time, while any continuous layer's {rule}."
    )


def _records(summary: Summary) -> str:
    records, settings = summary["records"], summary["settings"]
    said = [f"We read {counted(records['read'], 'record')}."]
    for step, words in STEPS.items():
        counts = {
            fate: n for fate in Fate if fate.step == step and (n := records["fates"].get(fate))
        }
        if counts:
            each = "{:,} {}" if len(counts) > 1 else "{1}"
            reasons = "; ".join(
                each.format(n, _reason(fate, settings)) for fate, n in counts.items()
            )
            said.append(words.format(f"{sum(counts.values()):,}") + f" ({reasons}).")
    apart = f", at least {settings['thin']:,g} m apart" if settings["thin"] else ""
    left = "All were used" if len(said) == 1 else f"That left {records['used']:,} for the model"
    said.append(f"{left} (one per cell{' and step' * ('time' in summary)}{apart}).")
    if suspects := records.get("suspects"):
        kept = "" if Fate.SUSPECT in records["fates"] else ", which were not left out for it"
        kinds = headlines.suspects_in_words(suspects)
        said.append(f"Automatic checks marked suspect records ({kinds}){kept}.")
    return " ".join(said)


def _reason(fate: Fate, settings: Summary) -> str:
    """With the setting's value, where the fate's own words only point to it."""
    limit = settings["max_uncertainty"]
    return {
        Fate.OTHER_YEAR: f"from outside the years {settings['years']}",
        Fate.OTHER_MONTH: f"from outside the months {settings['months']}",
        Fate.NOT_CHOSEN: f"without {', '.join(settings['only'])}",
        Fate.EXCLUDED: f"with {' or '.join(settings['exclude'])}",
        Fate.SUSPECT: "marked as suspect by automatic checks",
        Fate.TOO_UNCERTAIN: "obscured, or with a coordinate uncertainty above "
        + ("both 10 km and two cells" if limit is None else f"{limit:,g} m"),
    }.get(fate, fate.explanation)


def _study_area(summary: Summary) -> str:
    said = [limited_to(summary, summary["settings"]["buffer"])]
    if coast := summary.get("coast"):
        side = "at sea" if coast["side"] == "land" else "on land"
        said.append(
            f"The study area left out {counted(coast['cells_left_out'], 'incomplete cell')} that "
            f"lay {side} by Natural Earth's coastline."
        )
    return " ".join(filter(None, said))


def _background(summary: Summary) -> str:
    settings, said = (
        summary["settings"],
        f"The background was {summary['background']['description']}",
    )
    if settings["bias"] is not None or settings["target_group"] is not None:
        return f"{said}, to correct for sampling bias (Phillips et al. 2009)."
    if corrects_bias(summary):
        return f"{said}."
    return (
        f"{said}. Sampling bias was not corrected for, so the model may partly reflect where "
        "people looked (Phillips et al. 2009)."
    )


def _gaps(summary: Summary) -> str:
    layers, settings = summary["layers"], summary["settings"]
    if not any(layer["missing_cells"] for layer in layers.values()):
        return ""
    said = gap_method(settings["missing"]).in_a_paper.format(**settings)
    reaches = [
        f"{name} ({layer['reach_cells']:g}; {number(layer.get('tested_error'))})"
        for name, layer in layers.items()
        if layer.get("reach_cells") and layer["missing_cells"]
    ]
    if not reaches:
        return said
    steps = ", other steps" * any(layer.get("reach_steps") for layer in layers.values())
    return (
        f"Near the edge of a gap, a missing value was estimated from nearby cells{steps} and the "
        "cell's other layers, as deep into the gap as that beat leaving it missing in tests on "
        f"hidden cells. This applied to {listed(reaches, EVERY)}, each given with its reach in "
        "cells and its tested error as a share of that of leaving the value missing. "
        + said.replace("Missing values", "Other missing values", 1)
    )


def _settings(summary: Summary) -> str:
    model = summary["model"]
    letters, classes = model["features"].lower(), "Maxent's automatic feature classes"
    if letters != "auto":
        names = [name for letter, name in CLASSES.items() if letter in letters]
        classes = f"{listed(names, EVERY)} features"
    return (
        f"We used {classes}, a regularization multiplier of {model['regularization']:g} and "
        "cloglog output (Phillips et al. 2017)."
    )


def _threshold_rule(summary: Summary) -> str:
    rule = summary["threshold_rule"]
    smoothed = summary["model"].get("averaged", False) and rule in ("max-sss", "balance")
    return threshold_name(rule) + smoothed * ", averaged over the thresholds near that optimum"


def _averaging(summary: Summary) -> str:
    if summary["model"].get("averaged"):
        return (
            "Maxent's L1 penalty was reduced by a fifth and joined by a quadratic penalty on the "
            "variance of each layer's contribution, which imitates averaging over subsets of the "
            "layers. Squares and products were of shifted layers, so that units have no effect."
        )
    return bool(summary["model"].get("parts")) * (
        "The fit with all layers was averaged, on the log scale, with fits on random subsets of "
        "them, each weighted by its penalised likelihood."
    )


def _tuning(summary: Summary, tables: Tables) -> str:
    if "tuning" not in tables:
        return ""
    table, rule = tables["tuning"], summary["settings"]["tune_by"]
    if rule != "auc":
        best = f"These had the {TUNED_BY[rule]} of {len(table)} candidates"
    elif table["default"][table["chosen"]].all():
        best = f"None of {len(table) - 1} other candidates had a clearly higher held-out AUC"
    else:
        best = f"Of {len(table)} candidates, these were the best to beat the defaults' AUC clearly"
    return (
        f"{best}; the search was repeated within each fold, so the scores that follow are not "
        "inflated by it."
    )


def _validation(summary: Summary) -> str:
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
        f"{number(scores['auc'])}{boyce} and an omission rate of {scores['omission']:.0%}."
    )


def _null_models(summary: Summary, tables: Tables) -> str:
    if "null-models" not in tables:
        return ""
    return (
        f"Against {len(tables['null-models'])} null models of random records (Raes and ter "
        f"Steege 2007), P = {number(summary['scores']['null_p_value'], 3)}."
    )


def on_a_survey(summary: Summary) -> str:
    if pd.isna((found := summary.get("survey", {})).get("auc")):
        return ""
    said = f"On an independent survey of {counted(found['presences'], 'presence')}"
    if found["absences"]:
        return f"{said} and {counted(found['absences'], 'absence')}, AUC was {found['auc']:.2f}."
    scores = [f"AUC against the map's cells was {found['auc']:.2f}"]
    if pd.notna(found["boyce"]):
        scores.append(f"the continuous Boyce index (Hirzel et al. 2006) {number(found['boyce'])}")
    if pd.notna(found["omission"]):
        scores.append(f"the omission rate {found['omission']:.0%}")
    return f"{said}, {listed(scores)}."


def suitable_area(summary: Summary, rule: str = "") -> str:
    if summary["threshold"] is None:
        return ""
    said = (
        f"Cells with a suitability of at least {summary['threshold']:.3g}{rule and f' ({rule})'} "
        "were classed as suitable"
    )
    whole = area(summary["suitable_km2"], summary)
    if time := headlines.in_time(summary):
        said += (
            f". The suitable area was {headlines.range_in_time(summary)}; "
            f"{area(time['suitable_in_any_step_km2'], summary)} were suitable at some step, and "
            f"{whole} by the mean of the steps."
        )
    else:
        said += f", which gave {whole}."
    if summary.get("protected_share") is not None:
        said += (
            f" Counting each cell by its share, {counted(len(summary['zones']), 'zone')} held "
            f"{share(summary['protected_share'], 1)} of {headlines.habitat_name(summary)}."
        )
    return said


def mapped_steps(summary: Summary) -> str:
    if "time" not in summary:
        return ""
    return f"We mapped {summary['time']['mapped']} on one scale; the main map is their mean."


def _series(summary: Summary) -> str:
    if summary["settings"]["time"] == "mean":
        return "Layers that changed in time were averaged over their steps."
    if not (time := summary.get("time")):
        return ""
    alike: dict[str, list[str]] = {}
    for name, steps in time["series"].items():
        days = time["window_days"].get(name)
        window = f", as the mean of the {days} days up to the date" if days else ""
        alike.setdefault(steps + window, []).append(name)
    series = [f"{listed(names, EVERY)} ({steps})" for steps, names in alike.items()]
    return (
        f"Each record took the values of its own date in {listed(series, EVERY)}. It was compared "
        "with background of the same step, so that changes of effort in time cancelled."
    ) + summary["model"]["averaged"] * (
        " A weak penalty on the variance between the steps' mean scores at the records limited how "
        "far the steps could differ."
    )


def _uncertainty(summary: Summary, tables: Tables) -> str:
    across = ["folds"] * bool(summary["validation"]["records_tested"])
    across += [f"{len(tables['bootstrap'])} bootstrap replicates"] if "bootstrap" in tables else []
    spread = f", and uncertainty as the standard deviation across {listed(across)}" * bool(across)
    return (
        "Novel conditions were mapped by multivariate environmental similarity (Elith et al. 2010)"
        f"{spread}."
    )
