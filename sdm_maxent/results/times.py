"""What a result says of its steps in time: times.csv, and steps.csv."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.timeline import DAY, Period, describe, groups, label
from sdm_maxent.maps.derived import by_evidence
from sdm_maxent.maps.series import TIMES
from sdm_maxent.maps.writing import Totals
from sdm_maxent.results.result import MapTotals


def time_facts(
    layers: Layers, every: str | None, totals: MapTotals, records: Iterable[int] | None = None
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """The entry of the summary, and the tables. `records` are the codes of their steps."""
    if "measured" not in totals:
        return {}, {}
    by_step = totals["frequency"]
    held = Counter(
        layers.timeline.period_of(code).start for code in ([] if records is None else records)
    )

    def row(name: str, steps: list[Period], suitable: float) -> dict[str, Any]:
        measured, known = (
            sum(by_step[f"{label(step)} {key}_km2"] for step in steps)
            for key in ("measured", "known")
        )
        whole = len(steps) * totals["suitability"]["mapped_km2"] or 1
        ends = (
            str(day)[5 * steps[0].climatology :] for day in (steps[0].start, steps[-1].end - DAY)
        )
        counted = {} if records is None else {"records": sum(held[step.start] for step in steps)}
        return {
            "time": name,
            **dict(zip(("first_day", "last_day"), ends, strict=True)),
            "steps": len(steps),
            "suitable_km2": suitable if has_threshold else None,
            **counted,
            "measured_share": min(measured / whole, 1),
            "estimated_share": (known - measured) / whole,
        }

    has_threshold = "suitable_km2" in totals["suitability"]
    steps = [row(label(s), [s], by_step[f"{label(s)} suitable_km2"]) for s in layers.steps]
    times = [
        row(name, own, totals[f"{TIMES}/{name}"]["suitable_km2"])
        for name, own in groups(layers.steps, every).items()
        if name
    ]
    tables = {"times": pd.DataFrame(times or steps)}
    if times and len(times) < len(steps):
        tables["steps"] = pd.DataFrame(steps)
    overall = row("", [*layers.steps], 0)
    facts = {
        "mapped": describe(layers.steps),
        "series": {name: describe(own) for name, own in layers.timeline.series.items()},
        "window_days": dict(layers.timeline.windows),
        **{
            key: overall[key]
            for key in ("steps", "first_day", "last_day", "measured_share", "estimated_share")
        },
        **(_suitable(layers.steps, times or steps, by_step) if has_threshold else {}),
        "maps": times,
    }
    return {"time": facts}, tables


def _suitable(
    steps: Sequence[Period], rows: list[dict[str, Any]], by_step: Totals
) -> dict[str, Any]:
    """The mean map hides a migrant's habitat, so these are of each step's or group's own map."""
    sums = [
        fmean(by_step[f"{label(step)} suitable{part}_km2"] for step in steps)
        for part in ("_measured", "_known", "")
    ]
    facts = {
        "suitable_in_any_step_km2": by_step["ever_km2"],
        "suitable_in_average_step_km2": sums[-1],
        "suitable_by_evidence_km2": by_evidence(sums),
    }
    for end, pick in (("least", min), ("most", max)):
        row = pick(rows, key=lambda row: row["suitable_km2"])
        facts |= {f"{end}_suitable_km2": row["suitable_km2"], f"{end}_time": row["time"]}
    return facts
