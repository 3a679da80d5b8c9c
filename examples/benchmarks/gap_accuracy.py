"""How well each method maps through gaps: against a known truth, and against real surveys.

docs/benchmarks.md gives the protocol. Differences are paired, with one value a species.
"""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np
import pandas as pd
from regions import Region, paired, parser, read_regions
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

METHODS = ["aware", "aware-single", "mean", "em", "direct-ml"]
KINDS = ["blobs", "at random", "not at random"]
GAP_SHARE = 0.3


def standardised(values: pd.Series | np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean()) / (values.std() or 1))


def cut_gaps(
    region: Region, tables: list[pd.DataFrame], kind: str, rng: np.random.Generator
) -> list[pd.DataFrame]:
    """The same gaps in every table, each over 30% of the first."""
    rows = pd.concat([t[["x", "y", *region.layers]] for t in tables], ignore_index=True)
    whole, gappy, size = rows.astype(float), rows.astype(float), len(tables[0])
    places = whole[["x", "y"]].to_numpy() / np.ptp(whole[["x", "y"]].to_numpy(), axis=0).max()
    intact, *groups = np.array_split(rng.permutation(region.layers), 4)
    for group in [[layer] for layer in region.layers] if kind == "scattered" else groups:
        waves = np.cos(places @ rng.normal(0, 10, (2, 30)) + rng.uniform(0, 2 * np.pi, 30))
        score = standardised(waves.sum(axis=1))
        if kind.endswith("at random"):
            driver = rng.choice(intact if kind == "at random" else group)
            score = score / 2 + standardised(whole[driver])
        gappy.loc[score > np.quantile(score[:size], 1 - GAP_SHARE), group] = np.nan
    ends = np.cumsum([len(table) for table in tables])
    return [gappy[end - len(table) : end] for end, table in zip(ends, tables, strict=True)]


def known_truth(
    region: Region,
    species: str,
    records: int,
    kind: str,
    methods: list[str],
    rng: np.random.Generator,
) -> Iterator[dict]:
    cells = region.background
    truth = region.fit(
        region.records(species), cells, features="lq", regularization=3, averaging=False
    )
    p = truth.predict(cells, "raw")
    p /= p.sum()
    presences = rng.choice(len(p), records, p=p)
    background = rng.choice(len(p), min(4000, len(p)), replace=False)
    (gappy,) = cut_gaps(region, [cells], kind, rng)
    for method in ["complete data", *methods]:
        table, missing = (cells, "aware") if method == "complete data" else (gappy, method)
        model = region.fit(table.iloc[presences], table.iloc[background], missing=missing)
        raw = model.predict(table, "raw")
        kl = p @ np.log(p / (raw / raw.sum()))
        yield {"method": method, "KL": kl, "rank": spearmanr(p, raw).statistic}


def real_survey(
    region: Region, species: str, kind: str, methods: list[str], rng: np.random.Generator
) -> Iterator[dict]:
    whole = [region.background, region.records(species), region.survey.dropna(subset=species)]
    gappy, found = cut_gaps(region, whole, kind, rng), whole[2][species]
    for method in ["complete data", *methods]:
        tables, missing = (whole, "aware") if method == "complete data" else (gappy, method)
        background, presences, survey = tables
        suitability = region.fit(presences, background, missing=missing).predict(survey)
        yield {"method": method, "AUC": roc_auc_score(found, suitability)}


def show(results: pd.DataFrame, score: str) -> None:
    by_species = results.pivot_table(score, "species", "method", sort=False)
    table = pd.DataFrame({"mean": by_species.mean().round(4)})
    table["aware less it"] = [paired(by_species["aware"] - by_species[m]) for m in table.index]
    table["in %"] = (100 * (table["mean"]["aware"] / table["mean"] - 1)).round(1)
    print(f"\n{score}, {len(by_species)} species, all kinds of gap\n{table}")
    for kind, cases in results.groupby("kind", sort=False):
        each = cases.pivot_table(score, "species", "method")
        difference = paired(each["aware"] - each["em"])
        print(f"  {kind}: aware {each.aware.mean():.4f}, em {each.em.mean():.4f}, {difference}")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--species", type=int, default=72, help="how many (default: 72)")
    arguments.add_argument("--kind", action="append", choices=[*KINDS, "scattered"])
    arguments.add_argument("--method", action="append", choices=METHODS, help="beside aware and em")
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    methods = [name for name in METHODS if name in ("aware", "em", *(options.method or METHODS))]
    rng = np.random.default_rng(options.seed)
    candidates = [
        [(region, name) for name in rng.permutation(region.species(fewest_records=30))]
        for region in read_regions(options.folder, options.categorical)
    ]
    in_turn = [case for cases in zip_longest(*candidates) for case in cases if case]

    virtual, real = [], []
    for number, (region, name) in enumerate(in_turn[: options.species]):
        for kind in options.kind or KINDS:
            case = {"species": f"{region.name} {name}", "kind": kind}
            records = (40, 120)[number % 2]
            virtual += [
                case | row for row in known_truth(region, name, records, kind, methods, rng)
            ]
            real += [case | row for row in real_survey(region, name, kind, methods, rng)]
    show(pd.DataFrame(virtual), "KL")
    show(pd.DataFrame(virtual), "rank")
    show(pd.DataFrame(real), "AUC")


if __name__ == "__main__":
    main()
