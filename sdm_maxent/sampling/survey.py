"""An independent survey: sites where species were looked for, and found or not."""

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.evaluation.validation import survey_scores
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import fill_of
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.records.columns import Role
from sdm_maxent.records.fates import Fate, Step
from sdm_maxent.records.occurrences import nameless_species
from sdm_maxent.records.species import is_same_species
from sdm_maxent.sampling.background import filled_values_at
from sdm_maxent.sampling.placement import check_axes, locate
from sdm_maxent.sampling.records import read_records
from sdm_maxent.sampling.steps import code_of, dated, values_in_steps
from sdm_maxent.settings import Settings


class Survey:
    """A column for each species, a row for each species and site, or presences alone."""

    def __init__(self, settings: Settings, layers: Layers, modelled: list[str]) -> None:
        sites = read_records(settings.survey, settings, Role.SURVEY, modelled)
        self.layers, self.label = layers, sites.attrs["source"]
        self.notes = [f"In the survey: {note}" for note in sites.attrs["notes"]]
        self.absent = (sites["fate"] == Fate.ABSENCE).to_numpy()
        # An absence in an uncertain place is no better than a presence there.
        sites.loc[self.absent, "fate"] = Fate.USED.value
        self.sites: pd.DataFrame = locate(sites, layers, settings.max_uncertainty)
        flagged = self.sites["fate"].isin([fate for fate in Fate if fate.step == Step.FLAGGED])
        self.sites.loc[flagged, "cell"] = -1
        # A file that names no species can only be about a lone species.
        self._species_of, names = pd.factorize(sites["species"])
        is_nameless = len(modelled) == 1 and [*names] == [nameless_species(settings.survey)]
        self._names: list[str] = modelled if is_nameless else [*names]

    def require_any(self, species: list[str]) -> None:
        """Refuse a survey that could score none of these species."""
        with self.layers:
            check_axes(self.sites, self.layers)
        present = np.any([self.answers(name) == 1 for name in species], axis=0)
        if not present.any():
            raise InputError(
                f"{self.label} holds no presences of "
                f"{species[0] if len(species) == 1 else 'any of the species'}. Give it a 0/1 "
                "column named after each species, or a column named species."
            )
        if not (self.sites["cell"][present] >= 0).any():
            raise InputError(
                f"{self.label} has no presences within the layers. Check its coordinates."
            )

    def answers(self, species: str) -> np.ndarray:
        """For each row of `sites`: 1, 0, or NaN if it says nothing of the species."""
        own = [at for at, name in enumerate(self._names) if name == species] or [
            at for at, name in enumerate(self._names) if is_same_species(name, species)
        ]
        return np.where(np.isin(self._species_of, own), ~self.absent, np.nan)

    def scores(self, model: Maxent) -> dict[str, float]:
        """The model's scores at the sites that it maps, and how many others there were."""
        present = self.answers(model.about_.species or "")
        surveyed = ~np.isnan(present)
        cloglog = self._suitability(model, self.sites[surveyed])
        found = survey_scores(cloglog, present[surveyed], threshold(model))
        return found | {"unmapped_sites": len(cloglog) - found["presences"] - found["absences"]}

    def _suitability(self, model: Maxent, sites: pd.DataFrame) -> np.ndarray:
        """At each site on its own date, or NaN. A survey without dates meets the mean map."""
        layers, cells, fill = self.layers, sites["cell"].to_numpy(), fill_of(model)
        with layers:
            values = layers.values_at(cells)
        inside = ~np.isnan(values).all(axis=0)
        if not layers.series:
            steps, values = np.zeros((1, len(cells))), values[:, inside]
            values = filled_values_at(layers, cells[inside], values, fill) if fill else values
        else:
            if sites["date"].notna().any():
                steps = dated(sites, layers)["step"].to_numpy()[None]
                inside &= steps[0] > 0
            else:
                steps = np.array([[code_of(step)] * len(cells) for step in layers.steps])
            visits = np.tile(cells[inside], len(steps)), steps[:, inside].ravel()
            values = values_in_steps(layers, *visits)
            values = values_in_steps(layers, *visits, fill, values) if fill else values
        cloglog = np.full(steps.shape, np.nan)
        cloglog[:, inside] = model.predict_values(values).reshape(len(steps), -1)
        return pd.DataFrame(cloglog).mean().to_numpy()
