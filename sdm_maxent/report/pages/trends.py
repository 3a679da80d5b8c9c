"""Each species' change of range over a study's scenarios, by pathway and period."""

import re
from collections import defaultdict
from dataclasses import dataclass

from sdm_maxent.summaries import Summary

MOST_DRAWN = 12  # species
_PERIOD = re.compile(r"(?<!\d)(19|2\d)\d\d([-_ ]?(19|2\d)\d\d)?(?!\d)")  # 2070, or 2041-2060


@dataclass(frozen=True)
class Trends:
    """Of one region."""

    region: str
    periods: dict[str, list[str]]  # of each pathway
    results: dict[str, dict[tuple[str, str], Summary]]  # by species, then pathway and period

    @property
    def lines(self) -> dict[str, dict[str, dict[str, float]]]:
        """The net change by species, pathway and period, if there is a course of time to draw."""
        lines: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for species, results in [*self.results.items()][:MOST_DRAWN]:
            for (pathway, period), result in results.items():
                if period and (net := result["outcomes"][0]["net_share"]) is not None:
                    lines[species][pathway][period] = net
        return lines if any(len(periods) > 1 for periods in self.periods.values()) else {}


def trends_of(results: list[Summary]) -> list[Trends]:
    regions: dict[str, dict[str, dict[tuple[str, str], Summary]]] = defaultdict(dict)
    for result in results:
        if "outcomes" in result:
            by_species = regions[result["region"] or ""].setdefault(result["species"], {})
            by_species[_pathway_and_period(result["scenario"])] = result
    return [Trends(region, _periods(found), found) for region, found in regions.items()]


def _pathway_and_period(scenario: str) -> tuple[str, str]:
    """The years in a scenario's name are its period, and the rest is its pathway."""
    if not (years := _PERIOD.search(scenario)):
        return scenario, ""
    return f"{scenario[: years.start()]}{scenario[years.end() :]}".strip(" _-,"), years[0]


def _periods(by_species: dict[str, dict[tuple[str, str], Summary]]) -> dict[str, list[str]]:
    periods = defaultdict(list)
    for pathway, period in sorted({key for results in by_species.values() for key in results}):
        periods[pathway].append(period)
    return dict(periods)
