"""elapid with its defaults, run in its own environment.

elapid_peer.py tables SAMPLES BACKGROUND [CATEGORICAL...]    prints the CPU seconds of the fits
elapid_peer.py map RECORDS FOLDER CATEGORICAL OUT
"""

import sys
import time
from pathlib import Path

import elapid
import numpy as np
import pandas as pd


def fit(presences: pd.DataFrame, background: pd.DataFrame, categorical: list[str]):
    X = pd.concat([presences, background], ignore_index=True)
    columns = [X.columns.get_loc(name) for name in categorical]
    model = elapid.MaxentModel()
    model.fit(X.to_numpy(), np.arange(len(X)) < len(presences), categorical=columns or None)
    return model


def tables(samples: str, background: str, *categorical: str) -> None:
    records, cells = pd.read_csv(samples), pd.read_csv(background).iloc[:, 3:]
    started = time.process_time()
    for _, presences in records.groupby("species"):
        fit(presences[cells.columns], cells, list(categorical))
    print(time.process_time() - started)


def draw_map(records: str, folder: str, categorical: str, out: str) -> None:
    paths = sorted(map(str, Path(folder).glob("*.tif")))
    names, table = [Path(path).stem for path in paths], pd.read_csv(records)
    points = elapid.xy_to_geoseries(table.iloc[:, 1], table.iloc[:, 2])
    presences, background = (
        elapid.annotate(each, paths, labels=names, drop_na=True, quiet=True)[names]
        for each in (points, elapid.sample_raster(paths[0], 10000))
    )
    model = fit(presences, background, [categorical])
    for encoder in model.transformer.estimators_["categorical"].estimators_:
        encoder.handle_unknown = "ignore"  # or a class that the background missed stops the map
    elapid.apply_model_to_rasters(model, paths, out, quiet=True)


if __name__ == "__main__":
    {"tables": tables, "map": draw_map}[sys.argv[1]](*sys.argv[2:])
