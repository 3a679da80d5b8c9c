"""The records that the settings describe: read, placed and chosen."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.core.patterns import find_patterns
from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.records.columns import Role
from sdm_maxent.records.fates import Fate, Suspect
from sdm_maxent.records.filters import Filters
from sdm_maxent.records.occurrences import read_occurrences
from sdm_maxent.sampling.placement import locate, lost_sign_note
from sdm_maxent.sampling.suspects import mark_suspects
from sdm_maxent.sampling.thinning import thin
from sdm_maxent.study.settings import Settings
from sdm_maxent.summaries import RecordCounts

FILTERS = ("years", "months", "only", "exclude")


def read_records(source: Any, settings: Settings, role: Role = Role.RECORDS) -> pd.DataFrame:
    """The records, or a file beside them. A survey is independent, so it takes no filter."""
    names = ["occurrence_crs", "species_column", "x_column", "y_column", "presence_column"]
    names += ["keep_flagged", *(() if role == Role.SURVEY else FILTERS)]
    folds = [settings.fold_column] if settings.fold_column and role == Role.RECORDS else []
    options = {name: getattr(settings, name) for name in names}
    keep = role == Role.SURVEY or folds
    records = read_occurrences(source, **options, keep=keep, role=role, geometry=False)
    counts = records["species"][records["fate"] == Fate.USED].value_counts()
    # A batch of a study sees only its own species' rows, so the file's totals go with them.
    records.attrs["totals"] = int((counts > 0).sum()), int(counts.sum())
    return records


def require_group(records: pd.DataFrame, settings: Settings) -> None:
    if settings.has_own_group and records.attrs["totals"][0] < 2:
        raise InputError(
            "--target-group records needs other species in the records, to show where people "
            "looked. Add some, or give a file of them."
        )


def chosen_species(records: pd.DataFrame, settings: Settings) -> list[str]:
    """The species asked for, or all. An underscore may stand for a space, and the reverse."""
    names = sorted(records["species"].dropna().unique())
    chosen = []
    for asked in settings.species:
        alike = [name for name in names if name.replace("_", " ") == asked.replace("_", " ")]
        if asked not in names and len(alike) != 1:
            raise unknown_name("species", asked, names)
        chosen.append(asked if asked in names else alike[0])
    return sorted(set(chosen)) or names


def one_species(records: pd.DataFrame, settings: Settings) -> str:
    first, *others = chosen_species(records, settings)
    if others:
        raise InputError(
            f"The records hold {len(others) + 1} species, and this takes one. Choose it with "
            f"--species, or species={first!r} in Python."
        )
    return first


def located(records: pd.DataFrame, layers: Layers, settings: Settings) -> pd.DataFrame:
    """All the records with their cells, numbered from 0."""
    return locate(records, layers, settings.max_uncertainty).reset_index(drop=True)


def sifted(
    records: pd.DataFrame, values: np.ndarray, layers: Layers, settings: Settings
) -> pd.DataFrame:
    """One species' located records with their last fates. `values` has a column for each."""
    records = mark_suspects(
        records, values, layers, Filters.parse(exclude=settings.exclude).suspects
    )
    records = thin(records, settings.thin, settings.seed)
    if hint := lost_sign_note(records, layers):
        records.attrs["notes"] = (*record_notes(records), hint)
    return records


def record_notes(records: pd.DataFrame) -> list[str]:
    """What was guessed or noticed about the records."""
    return list(records.attrs.get("notes", ()))


def record_counts(records: pd.DataFrame) -> RecordCounts:
    used = records["fate"] == Fate.USED
    suspects = Counter(", ".join(filter(None, records.get("suspect", ()))).split(", "))
    return {
        "read": len(records),
        "used": used.sum().item(),
        "partial": (used & (records["missing_layers"] != "")).sum().item(),
        "fates": records["fate"].value_counts().to_dict(),
        "suspects": {reason.value: suspects[reason] for reason in Suspect if suspects[reason]},
    }


def rows_by_species(records: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each species' rows. Nameless ones go with the species, if there is only one."""
    rows = records.groupby("species").indices
    return dict.fromkeys(rows, np.arange(len(records))) if len(rows) == 1 else rows


def missing_layers(gaps: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """For each record, the layers that it lacks; none for a record that has no cell."""
    patterns, pattern = find_patterns(gaps)
    lists = ["" if lacks.all() else ", ".join(np.array(names)[lacks]) for lacks in patterns]
    return np.array(lists, object)[pattern]
