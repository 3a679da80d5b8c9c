"""Fit each species on its presences and score it on an independent survey, with no gaps.

The target-group background is every place where the species' group was recorded.
"""

import numpy as np
import pandas as pd
from regions import Region, paired, parser, read_regions
from sklearn.metrics import roc_auc_score


def scores(region: Region, species: str) -> dict:
    records, survey = region.records(species), region.survey.dropna(subset=species)
    suitability = region.fit(records, region.background).predict(survey)
    group = region.presences
    if "group" in group:
        group = group[group["group"] == records["group"].iloc[0]]
    corrected = region.fit(records, group.drop_duplicates(["x", "y"])).predict(survey)
    return {
        "region": region.name,
        "species": species,
        "auc": roc_auc_score(survey[species], suitability),
        "cor": np.corrcoef(survey[species], suitability)[0, 1],
        "target_group_auc": roc_auc_score(survey[species], corrected),
    }


def main() -> None:
    options = parser(__doc__).parse_args()
    regions = read_regions(options.folder, options.categorical)
    table = pd.DataFrame(scores(region, name) for region in regions for name in region.species())
    print(table.groupby("region").mean(numeric_only=True).round(4), end="\n\n")
    print(f"{len(table)} species: mean AUC {table.auc.mean():.4f}, r {table.cor.mean():.4f}")
    print(f"Target-group background: AUC {paired(table.target_group_auc - table.auc)}")
    for path in options.folder.glob("maxent*scores.csv"):
        both = table.merge(pd.read_csv(path), on=["region", "species"], suffixes=("", "_maxent"))
        print(
            f"Maxent: mean AUC {both.auc_maxent.mean():.4f}, r {both.cor_maxent.mean():.4f}; "
            f"ours less Maxent's AUC {paired(both.auc - both.auc_maxent)}"
        )


if __name__ == "__main__":
    main()
