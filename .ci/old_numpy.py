"""A pytest plugin for .ci/oldest. Before NumPy 2.4, pyproj warns whenever it moves one point."""

import warnings

import pytest


@pytest.fixture(autouse=True)
def pyproj_may_warn():
    """A fixture, because an option could not overrule a test that makes all warnings errors."""
    warnings.filterwarnings("ignore", "Conversion of an array with ndim > 0", module="pyproj")
