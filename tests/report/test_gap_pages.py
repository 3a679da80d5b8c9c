"""The pages of `inspect` and `compare` in a browser."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import assert_fits, linked_files
from small_rasters import write

LONG = "seasurface_temperature_amplitude_2005_2012"


@pytest.mark.parametrize(
    ("command", "options"), [("inspect", []), ("compare", ["--features", "l", "--fold-count", 2])]
)
def test_the_page_fits_and_its_links_lead_to_files(tmp_path, cli, visit, command, options):
    rng = np.random.default_rng(0)
    heat, rain = (np.indices((20, 20))[1] + rng.random((2, 20, 20))).astype("float32")
    rain[:3] = np.nan
    layers = [write(tmp_path / f"{LONG}_{n}.tif", each) for n, each in enumerate((heat, rain))]
    records = {"lon": rng.uniform(10, 14, 20), "lat": rng.uniform(40, 50, 20)}
    pd.DataFrame(records).to_csv(tmp_path / "frog.csv", index=False)
    options = [*options, "--area", "all", "--out", tmp_path / "out"]
    assert cli(command, tmp_path / "frog.csv", *layers, *options).status == 0
    page = visit(tmp_path / "out/report.html")
    assert_fits(page)
    assert set(map(Path, linked_files(page))) == set((tmp_path / "out/figures").iterdir())
    assert "square of 0.1°" in page.inner_text("main")
