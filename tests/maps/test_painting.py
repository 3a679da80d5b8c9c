import numpy as np
import rasterio
from small_rasters import ramp, write

import sdm_maxent as sdm
from sdm_maxent.maps.writing import CoverageMap, write_maps


def test_only_coverage_maps_that_are_alike_share_a_painting(tmp_path):
    holed = ramp()
    holed[2, 3] = np.nan
    files = [write(tmp_path / "holed.tif", holed), write(tmp_path / "whole.tif", ramp())]
    radii = {"first": 0, "filled": 2, "second": 0}
    maps = [CoverageMap(tmp_path / f"{name}.tif", 2, radius) for name, radius in radii.items()]
    totals = write_maps(sdm.open_layers(files), maps)

    for each in maps:
        with rasterio.open(each.path) as raster:
            measured, estimated = raster.read()
        np.testing.assert_array_equal(measured, 2 - np.isnan(holed))
        np.testing.assert_array_equal(estimated, np.isnan(holed) & (each.fill > 0))
        assert totals[each.path]["estimated"] == estimated.sum()
