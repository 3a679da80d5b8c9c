"""The section on time, in the pages of a fit and of a projection."""

import numpy as np
import pandas as pd
import pytest
from pages import assert_fits

from sdm_maxent.report.figures.scores import steps_figure


def test_both_pages_show_the_seasons(demo, cli, tmp_path, visit):
    records, layers = (demo / "seasons" / name for name in ("records.csv", "layers"))
    assert cli("fit", records, layers, "--out", tmp_path, "--background=500").status == 0
    fit, summer = tmp_path / "Hill_warbler", tmp_path / "summer"
    assert cli("predict", fit, layers, "--out", summer, "--period=2024-06/2024-08").status == 0
    for folder, count in ((fit, 12), (summer, 3)):
        page, times = visit(folder / "report.html"), pd.read_csv(folder / "times.csv")
        assert_fits(page)
        assert page.get_by_alt_text("Maps of suitability through time").is_visible()
        rows = page.locator("details:has-text('Each map in') tbody tr").all_inner_texts()
        assert len(rows) == len(times) == count
        for row, km2 in zip(rows, times["suitable_km2"], strict=True):
            assert f"{km2:,.0f} km²" in row


@pytest.mark.parametrize("year", ["2024-", ""], ids=["dated", "climatology"])
def test_the_chart_has_each_step_and_nothing_between(year):
    steps = pd.DataFrame(
        {
            "first_day": [f"{year}01-01", f"{year}06-01"],
            "last_day": [f"{year}02-29", f"{year}06-30"],
            "suitable_km2": [5, 7],
            "measured_share": [0.5, 1],
            "estimated_share": [0.25, 0],
        }
    )
    area, evidence = steps_figure(steps, "km2").axes
    values, edges, _ = area.patches[0].get_data()
    np.testing.assert_array_equal(values, [5, np.nan, 7])
    assert np.diff(edges).tolist() == [60, 92, 30]
    assert [each.get_data().values[0] for each in evidence.patches] == [100, 75, 50]
