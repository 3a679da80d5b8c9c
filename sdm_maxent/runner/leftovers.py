"""What a command on several species says of those that failed, and of the rows in no folder."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing, write_csv
from sdm_maxent.notes import option
from sdm_maxent.records.fates import Fate, write_records
from sdm_maxent.report.qgis.projects import write_styles
from sdm_maxent.runner.batches import Outcome, Status
from sdm_maxent.runner.plan import OTHER_RECORDS, Plan
from sdm_maxent.sampling.training import TooFewRecords

MOST_LISTED = 3  # species with too few records; more go into a table


def account_for_the_rest(plan: Plan, outcomes: dict[Path, Outcome]) -> tuple[list[str], list[str]]:
    """Write or count the rows that no folder holds. Returns the failures in words, and notes."""
    jobs = [each.job for each in plan.jobs]
    failures = {job.species: error for job in jobs if (error := outcomes[job.folder].error)}
    said = {name: str(e) if name in str(e) else f"{name}: {e}" for name, e in failures.items()}
    if len(failures) == len(jobs):
        lead = f"None of the {len(jobs)} species could be fitted. " * (len(jobs) > 1)
        raise InputError(lead + said[jobs[0].species])
    notes = lookalike_notes(plan.species)
    if earlier := sum(each.status == Status.UP_TO_DATE for each in outcomes.values()):
        notes.insert(0, f"{earlier:,} species were done already, by an earlier run.")
    records, out, overwrite = plan.inputs.records, plan.study.out, plan.study.settings.overwrite
    if (names := records["species"]).nunique() == 1:
        return [], notes
    rest = records[names.isna() | names.isin([*failures])].copy()
    rare = {name: why for name, why in failures.items() if isinstance(why, TooFewRecords)}
    for name, error in rare.items():
        if error.records is not None:
            rest.loc[rest["species"] == name, "fate"] = error.records["fate"].to_numpy()
    if unasked := int((names.notna() & ~names.isin(plan.species)).sum()):
        notes.append(f"Rows of species that {option('species')} left out: {unasked:,}.")
    if len(rare) > MOST_LISTED:
        _write_too_few(path := _free_path(out / "too-few-records.csv", overwrite), rare, rest)
        notes.append(f"Not modelled: {len(rare):,} species with too few records. See {path}.")
        said = {name: words for name, words in said.items() if name not in rare}
    if len(rest):
        fates = rest["fate"].replace(Fate.USED.value, Fate.NOT_MODELLED.value)
        write_records(rest.assign(fate=fates), path := _free_path(out / OTHER_RECORDS, overwrite))
        write_styles(path)
        notes.append(f"{path} has the rows of no species or of failed ones: {len(rest):,}.")
    return [*said.values()], notes


def _write_too_few(path: Path, rare: dict[str, TooFewRecords], records: pd.DataFrame) -> None:
    counts = (records["fate"] == Fate.USED).groupby(records["species"]).agg(["size", "sum"])
    rows = [(name, *counts.loc[name], str(why)) for name, why in rare.items()]
    with replacing(path) as draft:
        write_csv(draft, pd.DataFrame(rows, columns=["species", "read", "usable", "message"]))


def _free_path(path: Path, overwrite: bool) -> Path:
    paths = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(path for path in paths if overwrite or not path.exists())


def lookalike_notes(species: Iterable[str]) -> list[str]:
    spellings = defaultdict(list)
    for name in species:
        spellings[name.replace("_", " ").casefold()].append(repr(name))
    return [
        f"{' and '.join(names)} are taken as different species. If they are one, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    ]
