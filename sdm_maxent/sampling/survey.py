"""An independent survey: sites where species were looked for, and found or not."""

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.evaluation.validation import survey_scores
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import fill_of
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.records import columns
from sdm_maxent.records.columns import Role
from sdm_maxent.records.fates import Fate, Step
from sdm_maxent.records.occurrences import OWN_COLUMNS, nameless_species
from sdm_maxent.sampling.background import filled_values_at
from sdm_maxent.sampling.placement import check_axes, locate
from sdm_maxent.sampling.records import read_records
from sdm_maxent.settings import Settings

ADDED_COLUMNS = (*OWN_COLUMNS, "cell")
ANSWERS = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "0": 0, "0.0": 0, "false": 0, "no": 0}


class Survey:
    """A file with a 0/1 column for each species, or a row for each species and site."""

    def __init__(self, settings: Settings, layers: Layers, modelled: list[str]) -> None:
        sites = read_records(settings.survey, settings, Role.SURVEY)
        self.layers, self.label = layers, sites.attrs["source"]
        self.notes = [f"In the survey: {note}" for note in sites.attrs["notes"]]
        self.presence_column = settings.presence_column
        self.absent = (sites["fate"] == Fate.ABSENCE).to_numpy()
        # An absence in an uncertain place is no better than a presence there.
        sites.loc[self.absent, "fate"] = Fate.USED.value
        self.sites: pd.DataFrame = locate(sites, layers, settings.max_uncertainty)
        flagged = self.sites["fate"].isin([fate for fate in Fate if fate.step == Step.FLAGGED])
        self.sites.loc[flagged, "cell"] = -1
        # A file that names no species can only be about a lone species.
        if len(modelled) == 1 and (sites["species"] == nameless_species(settings.survey)).all():
            self.sites["species"] = modelled[0]

    def require_any(self, species: list[str]) -> None:
        """Refuse a survey that could score none of these species."""
        with self.layers:
            check_axes(self.sites, self.layers)
        on_grid = self.sites["cell"].to_numpy() >= 0
        answers = [self.answers(name) for name in species]
        if not any({0, 1} <= set(each) for each in answers):
            raise InputError(
                f"{self.label} does not hold both presences and absences of "
                f"{species[0] if len(species) == 1 else 'any of the species'}. Give it a 0/1 "
                "column named after each species, or columns named species and presence."
            )
        if not any({0, 1} <= set(each[on_grid]) for each in answers):
            raise InputError(
                f"{self.label} has no presences, or no absences, within the layers. Check its "
                "coordinates."
            )

    def answers(self, species: str) -> np.ndarray:
        """For each row: 1, 0, or NaN if it says nothing of the species."""
        sites = self.sites
        header = ["" if name in ADDED_COLUMNS else name for name in sites.columns]
        if (at := columns.named(header, species)) is not None:
            cells = sites.iloc[:, at]
            said = cells.astype(str).str.strip().str.lower().map(ANSWERS)
            said = said.fillna(np.sign(pd.to_numeric(cells, errors="coerce")))  # counts will do
            if (odd := cells.notna() & ~said.isin((0, 1))).any():
                raise InputError(
                    f"{self.label}: row {sites['row'][odd].iloc[0]} has {cells[odd].iloc[0]!r} "
                    f"under {header[at]}. Use 1 for present, 0 for absent, or leave it blank."
                )
            return said.to_numpy(float)
        own = sites["species"].str.replace("_", " ") == species.replace("_", " ")
        named = columns.named(header, self.presence_column or columns.NONE)
        for at in columns.matching(header, columns.PRESENCE)[:1] if named is None else [named]:
            own &= sites.iloc[:, at].notna()  # not surveyed
        return np.where(own, ~self.absent, np.nan)

    def scores(self, model: Maxent) -> dict[str, float]:
        """The model's scores at the sites that it maps, and how many others there were."""
        present = self.answers(model.about_.species or "")
        surveyed = ~np.isnan(present)
        cells = self.sites["cell"].to_numpy()[surveyed]
        with self.layers:
            values = self.layers.values_at(cells)
        inside = ~np.isnan(values).all(axis=0)
        values = values[:, inside]
        if fill := fill_of(model):
            values = filled_values_at(self.layers, cells[inside], values, fill)
        found = survey_scores(
            model.predict_values(values), present[surveyed][inside], threshold(model)
        )
        return found | {"unmapped_sites": len(cells) - found["presences"] - found["absences"]}
