"""How near the map comes to a known truth, with and without averaging.

Species live on a region's background rows. A smooth one has Gaussian responses to three layers. A
sharply limited one lives only on the highest or lowest 15 to 40% of one layer, and has a Gaussian
response to a second. The score is the KL divergence of the map from the truth, over all rows.
"""

import numpy as np
import pandas as pd
from regions import Region, parser, read_regions
from scipy.stats import entropy

RECORDS = 30, 100, 500


def truth_on(region: Region, kind: str, rng: np.random.Generator) -> np.ndarray:
    measured = [name for name in region.layers if name not in region.categorical]
    x = region.background[rng.choice(measured, 3, replace=False)].to_numpy(float).T
    optimum = x[:, rng.integers(x.shape[1]), None]
    liking = np.exp(-(((x - optimum) / x.std(axis=1, keepdims=True) / 0.8) ** 2) / 2)
    if kind == "sharp":
        limiting = x[0] * rng.choice([-1, 1])
        liking[0], liking[2] = limiting >= np.quantile(limiting, rng.uniform(0.6, 0.85)), 1
    return liking.prod(axis=0) / liking.prod(axis=0).sum()


def divergences(region: Region, kind: str, rng: np.random.Generator) -> list[dict]:
    p, cells, rows = truth_on(region, kind, rng), region.background, []
    for records in RECORDS:
        presences = cells.iloc[rng.choice(len(p), records, p=p)]
        for name, averaging in (("default", True), ("no averaging", False)):
            raw = region.fit(presences, cells, averaging=averaging).predict(cells, "raw")
            rows.append({"kind": kind, "records": records, "model": name, "KL": entropy(p, raw)})
    return rows


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--species", type=int, default=12, help="of each kind in each region")
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    rng = np.random.default_rng(options.seed)
    table = pd.DataFrame(
        row
        for region in read_regions(options.folder, options.categorical)
        for kind in ("smooth", "sharp") * options.species
        for row in divergences(region, kind, rng)
    )
    print(table.pivot_table("KL", "model", ["kind", "records"], sort=False).round(4))


if __name__ == "__main__":
    main()
