"""Fit each species on its presences and score it on an independent survey, with no gaps.

The target group is every place where the species' group was recorded.
"""

import numpy as np
import pandas as pd
from regions import Region, paired, parser, read_regions
from sklearn.metrics import roc_auc_score

import sdm_maxent as sdm
from sdm_maxent.evaluation import tune


def models(region: Region, species: str, tuned: bool) -> dict[str, sdm.Maxent]:
    records, group = region.records(species), region.presences
    if "group" in group:
        group = group[group["group"] == records["group"].iloc[0]]
    group = group.drop_duplicates(["x", "y"])
    X, y = region.table(records, pd.concat([group, region.background]))
    in_group = np.arange(len(y)) < len(records) + len(group)
    fitted = {
        "default": region.fit(records, region.background),
        "no averaging": region.fit(records, region.background, averaging=False),
        "target group": sdm.Maxent(categorical=region.categorical).fit(X, y, target_group=in_group),
        "the group alone": region.fit(records, group),
    }
    return fitted | ({"tuned": tune(fitted["default"])} if tuned else {})


def scores(region: Region, species: str, tuned: bool) -> list[dict]:
    survey = region.survey.dropna(subset=species)
    maps = {name: model.predict(survey) for name, model in models(region, species, tuned).items()}
    return [
        {
            "region": region.name,
            "species": species,
            "model": name,
            "auc": roc_auc_score(survey[species], suitability),
            "cor": np.corrcoef(survey[species], suitability)[0, 1],
        }
        for name, suitability in maps.items()
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tune", action="store_true", help="also tune: 20 times as slow")
    options = arguments.parse_args()
    table = pd.DataFrame(
        row
        for region in read_regions(options.folder, options.categorical)
        for name in region.species()
        for row in scores(region, name, options.tune)
    )
    for path in options.folder.glob("maxent*scores.csv"):
        theirs = pd.read_csv(path).merge(table[["region", "species"]].drop_duplicates())
        table = pd.concat([table, theirs.assign(model="Maxent")])
    auc = table.pivot_table("auc", ["region", "species"], "model", sort=False)
    print(auc.groupby("region").mean().round(4), end="\n\n")
    means = table.groupby("model", sort=False)[["auc", "cor"]].mean().round(4)
    means["AUC less the default's"] = [paired(auc[name] - auc["default"]) for name in means.index]
    print(f"{len(auc)} species\n{means}")


if __name__ == "__main__":
    main()
