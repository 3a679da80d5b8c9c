"""A run over several species: their folders, their failures, and the rows that none holds."""

from itertools import count
from pathlib import Path

import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing
from sdm_maxent.records.fates import Fate, write_records
from sdm_maxent.report.qgis.projects import write_styles
from sdm_maxent.sampling.training import TooFewRecords
from sdm_maxent.study.results.folders import safe_names
from sdm_maxent.study.results.jobs import Results
from sdm_maxent.study.results.tables import write_csv

MOST_LISTED = 3  # species with too few records; more go into a table


def species_folders(names: list[str], out: Path) -> dict[str, Path]:
    return {name: out / folder for name, folder in safe_names(names, out).items()}


def failure_in_words(species: str, error: Exception) -> str:
    return str(error) if species in str(error) else f"{species}: {error}"


def failures_in_words(results: Results[str]) -> list[str]:
    """Of the failures that no table holds."""
    tabled = _too_few_to_list(results)
    return [failure_in_words(*each) for each in results.failures.items() if each[0] not in tabled]


def account_for_the_rest(
    records: pd.DataFrame, results: Results[str], out: Path, overwrite: bool
) -> None:
    """Write or count the rows that no species' folder holds. With no folder at all, give up."""
    if not results.summaries:
        why, *others = (failure_in_words(*each) for each in results.failures.items())
        lead = f"None of the {len(others) + 1} species could be fitted. " if others else ""
        raise InputError(lead + why)
    names = records["species"]
    if names.nunique() == 1:
        return
    done = names.isin([*results.summaries])
    records = records.assign(fate=records["fate"].copy())
    for error in results.failures.values():
        if isinstance(error, TooFewRecords) and error.records is not None:
            records.loc[error.records.index, "fate"] = error.records["fate"]
    rest = records[names.isna() | names.isin([*results.failures])]
    if unasked := len(records) - done.sum() - len(rest):
        results.notes.append(f"Rows of species that --species left out: {unasked:,}.")
    if rare := _too_few_to_list(results):
        path = _free_path(out / "too-few-records.csv", overwrite)
        _write_too_few(path, rare, rest)
        results.notes.append(
            f"Not modelled: {len(rare):,} species with too few records. See {path}."
        )
    if len(rest):
        path = _free_path(out / "other-records.gpkg", overwrite)
        fates = rest["fate"].replace(Fate.USED.value, Fate.NOT_MODELLED.value)
        write_records(rest.assign(fate=fates), path)
        write_styles(path)
        results.notes.append(f"{path} has the rows of no species or of failed ones: {len(rest):,}.")


def _too_few_to_list(results: Results[str]) -> dict[str, TooFewRecords]:
    rare = {name: why for name, why in results.failures.items() if isinstance(why, TooFewRecords)}
    return rare if len(rare) > MOST_LISTED else {}


def _write_too_few(path: Path, rare: dict[str, TooFewRecords], records: pd.DataFrame) -> None:
    counts = (records["fate"] == Fate.USED).groupby(records["species"]).agg(["size", "sum"])
    rows = [(name, *counts.loc[name], str(why)) for name, why in rare.items()]
    with replacing(path) as draft:
        write_csv(draft, pd.DataFrame(rows, columns=["species", "read", "usable", "message"]))


def _free_path(path: Path, overwrite: bool) -> Path:
    paths = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(path for path in paths if overwrite or not path.exists())
