"""Against four runs of Maxent 3.4.4."""

import numpy as np
import pandas as pd
import pytest

import sdm_maxent as sdm
from sdm_maxent.core.problem import Recipe


@pytest.fixture(scope="module")
def reference(shared):
    folder = shared / "maxent-reference"
    tables = [pd.read_csv(folder / f"{name}.csv").iloc[:, 3:] for name in ("samples", "background")]
    X = pd.concat(tables, ignore_index=True)
    return folder, X, np.arange(len(X)) < len(tables[0])


def maxents_map(run):
    parts = (pd.read_csv(run / f"{name}_cloglog.csv") for name in ("samples", "background"))
    return pd.concat(parts).iloc[:, 2].to_numpy()


@pytest.mark.parametrize(
    ("run", "features"), [("linear", "l"), ("lqp", "lqp"), ("default", "auto")]
)
def test_reaches_maxents_gain_and_map(reference, run, features):
    folder, X, y = reference
    model = sdm.Maxent(features=features, categorical=["biome"], averaging=False).fit(X, y)
    theirs = pd.read_csv(folder / run / "maxentResults.csv")["Regularized training gain"][0]
    assert model.gain_ >= theirs - 0.01
    assert np.corrcoef(model.predict(X), maxents_map(folder / run))[0, 1] >= 0.99


@pytest.mark.parametrize(("run", "features"), [("linear", "l"), ("lqp", "lqp")])
def test_is_maxents_optimum_once_empty_classes_are_frozen_as_it_does(reference, run, features):
    folder, X, y = reference
    sample = sdm.Maxent(features="l", categorical=["biome"]).fit(X, y).sample_
    problem = sample.problem(Recipe(features))
    theirs = pd.read_csv(folder / run / "maxentResults.csv")["Regularized training gain"][0]
    assert problem.solve(allowed=problem.m > 1e-12).gain == pytest.approx(theirs, abs=2e-4)


@pytest.mark.parametrize("run", ["linear", "lqp", "default", "threshold"])
def test_its_lambdas_files_give_its_predictions(reference, run):
    folder, X, _ = reference
    model = sdm.load_model(folder / run / "bradypus.lambdas")
    assert model.predict(X) == pytest.approx(maxents_map(folder / run), abs=1e-5)
