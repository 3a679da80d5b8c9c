import json

import numpy as np
import pandas as pd
import pytest
from small_rasters import DEGREES, centres, write
from studies import read


@pytest.mark.parametrize("crs", ["EPSG:4326", None])
def test_habitat_without_the_main_layer_is_marked_and_counted(cli, tmp_path, crs):
    """White noise, so that no neighbour stands in. Without a CRS, areas are counts of cells."""
    rng = np.random.default_rng(0)
    main, minor = rng.random((2, 30, 40))
    echo = main + rng.normal(0, 0.25, main.shape)
    cells = rng.choice(np.flatnonzero(main > 0.7), 120, replace=False)
    main[:, :6], minor[:5] = np.nan, np.nan
    grid = DEGREES if crs else DEGREES.translation(3000, 5000) * DEGREES
    for name, values in {"main": main, "minor": minor, "echo": echo}.items():
        write(tmp_path / "layers" / f"{name}.tif", values, grid, crs)
    x, y = (each.flat[cells] for each in centres(grid, main.shape))
    pd.DataFrame({"species": "vole", "x": x, "y": y}).to_csv(tmp_path / "r.csv", index=False)
    run = cli(
        "fit",
        tmp_path / "r.csv",
        tmp_path / "layers",
        "--no-neighbours",
        "--json",
        "--out",
        tmp_path,
    )
    summary, suitable = json.loads(run.out), read(tmp_path / "vole/binary.tif") == 1
    assert ((read(tmp_path / "vole/caution.tif") == 1) == np.isnan(main)).all()
    share = summary["thin_evidence_km2"] / summary["suitable_km2"]
    assert 0 < share == pytest.approx(np.isnan(main)[suitable].mean(), abs=0.01)
    assert (f"Suitable area: {suitable.sum()} cells" in run.err) == (crs is None)
