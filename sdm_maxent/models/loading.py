"""Opening a model, whoever wrote it."""

from os import PathLike
from pathlib import Path

from sdm_maxent.models import model_file
from sdm_maxent.models.lambdas import read_lambdas
from sdm_maxent.models.maxent import Maxent


def load_model(path: str | PathLike[str]) -> Maxent:
    """Read a model.sdm, or Maxent's .lambdas. Both are data: opening one cannot run code.

    Parameters
    ----------
    path
        The file. A training table beside a model.sdm is read too; evaluation and refits need it.

    Examples
    --------
    >>> sdm.fit("data/demo/records.csv", "data/demo/layers", species="Cloud frog").save("frog.sdm")
    >>> sdm.load_model("frog.sdm").about_.species
    'Cloud frog'
    """
    if Path(path).suffix.lower() == ".lambdas":
        return read_lambdas(path)
    return model_file.read(Path(path), Maxent)
