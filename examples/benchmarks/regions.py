"""Folders laid out like the NCEAS data (Elith et al. 2020), and what accuracy benchmarks share.

A region is a folder with presences.csv (species, x, y, layers), background.csv (x, y, layers) and
survey.csv (x, y, layers, and a 0/1 column for each species).
"""

from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from measure import SHARED

import sdm_maxent as sdm

# The layers of classes in the six NCEAS regions.
CATEGORICAL = ["age", "calc", "ontveg", "toxicats", "vegsys"]


@dataclass(frozen=True)
class Region:
    name: str
    presences: pd.DataFrame
    background: pd.DataFrame
    survey: pd.DataFrame
    layers: list[str]
    categorical: list[str]

    def records(self, species: str) -> pd.DataFrame:
        return self.presences[self.presences["species"] == species]

    def species(self, fewest_records: int = 1) -> list[str]:
        counts = self.presences["species"].value_counts()
        return sorted(counts.index[counts >= fewest_records])

    def table(self, presences: pd.DataFrame, background: pd.DataFrame) -> tuple:
        """X and y."""
        X = pd.concat([presences[self.layers], background[self.layers]], ignore_index=True)
        return X, np.arange(len(X)) < len(presences)

    def fit(self, presences: pd.DataFrame, background: pd.DataFrame, **settings) -> sdm.Maxent:
        model = sdm.Maxent(categorical=self.categorical, **settings)
        return model.fit(*self.table(presences, background))


def parser(description: str) -> ArgumentParser:
    options = ArgumentParser(description=description)
    options.add_argument("folder", type=Path, nargs="?", default=SHARED / "nceas")
    options.add_argument("--categorical", action="append", help=f"default: {CATEGORICAL}")
    return options


def read_regions(folder: Path, categorical: list[str] | None = None) -> list[Region]:
    regions = []
    for path in sorted(folder.glob("*/presences.csv")):
        presences, background, survey = (
            pd.read_csv(path.with_stem(name)) for name in ("presences", "background", "survey")
        )
        layers = [name for name in background if name not in ("x", "y")]
        classes = [name for name in layers if name in (categorical or CATEGORICAL)]
        regions.append(Region(path.parent.name, presences, background, survey, layers, classes))
    if not regions:
        raise SystemExit(f"{folder} holds no folder with a presences.csv.")
    return regions


def paired(differences: pd.Series, digits: int = 4) -> str:
    """The mean of one difference a species, and its standard error."""
    return f"{differences.mean():+.{digits}f} ± {differences.sem():.{digits}f}"
