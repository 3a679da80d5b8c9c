"""A virtual species in a small table, for tests that need no rasters."""

import numpy as np
import pandas as pd


def landscape(seed=0, cells=2000, records=90, gaps=True):
    """X (presences, then every cell), y, and the true distribution over the cells."""
    rng = np.random.default_rng(seed)
    height, wet, rough, other = rng.normal(size=(4, cells))
    table = pd.DataFrame(
        {
            "height": 800 + 300 * height,
            "heat": 15 - 4 * height + other,
            "rain": 10 + 3 * wet,
            "soil": 6 - 0.6 * wet + 0.3 * rng.normal(size=cells),
            "slope": np.exp(rough / 2),
            "cover": np.digitize(wet + rng.normal(size=cells), [-1, 0, 1]) + 1.0,
        }
    )
    p = np.exp(-(((table["heat"] - 12) / 3) ** 2) / 2 + 0.9 * wet).to_numpy()
    p = p / p.sum()
    if gaps:
        for layers, share in ((["heat"], 0.3), (["rain", "cover"], 0.25), (["slope"], 0.1)):
            table.loc[rng.random(cells) < share, layers] = np.nan
    X = pd.concat([table.iloc[rng.choice(cells, records, p=p)], table], ignore_index=True)
    return X, (np.arange(len(X)) < records).astype(int), p
