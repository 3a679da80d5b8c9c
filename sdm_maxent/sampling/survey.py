"""An independent survey: sites where species were looked for, and found or not."""

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import fill_of
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.records.columns import Role
from sdm_maxent.records.fates import Fate, Step
from sdm_maxent.records.occurrences import nameless_species
from sdm_maxent.records.species import is_same_species
from sdm_maxent.sampling.placement import check_axes, locate
from sdm_maxent.sampling.records import read_records
from sdm_maxent.sampling.steps import dated, values_in_steps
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

    def visits(self, species: str) -> pd.DataFrame:
        """The species' sites: `cell` and `present`, and on series the `step` of any with a date."""
        present = self.answers(species)
        sites = self.sites.assign(present=present)[~np.isnan(present)]
        if self.layers.series and sites["date"].notna().any():
            return dated(sites, self.layers)[["cell", "present", "step"]]
        return sites[["cell", "present"]]

    def suitability_in_steps(
        self, model: Scorer, cells: np.ndarray, steps: np.ndarray
    ) -> np.ndarray:
        """NaN for a cell that is not mapped, or that has no step."""
        with self.layers as layers:
            inside = ~np.isnan(layers.values_at(cells)).all(axis=0) & (steps > 0)
        visits, cloglog = (cells[inside], steps[inside]), np.full(len(cells), np.nan)
        values = values_in_steps(self.layers, *visits)
        if fill := fill_of(model):
            values = values_in_steps(self.layers, *visits, fill, values)
        cloglog[inside] = model.predict_values(values)
        return cloglog
