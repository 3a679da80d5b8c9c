"""Table 1 of Huang and Salleb-Aouissi, "Maximum Entropy Density Estimation with Incomplete Data".

    python examples/papers/huang_table_1.py FOLDER

FOLDER holds the UCI files horse-colic.data, horse-colic.test, house-votes-84.data,
echocardiogram.data and hepatitis.data.
"""

from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import sdm_maxent as sdm
from sdm_maxent.core.gaussian import Gaussian
from sdm_maxent.evaluation.scores import auc
from sdm_maxent.threads import one_blas_thread

BETAS = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)  # on features scaled to 0..1; the widest wins a tie
FOLDS = 5
METHODS = ("masked", "mean", "em")


@dataclass(frozen=True)
class DataSet:
    """Columns count from 1, as in the UCI descriptions."""

    files: tuple[str, ...]
    label: int
    features: tuple[int, ...]
    classes: dict[str, str]
    paper: tuple[float, float, float]


DATA_SETS = {
    "horse-colic": DataSet(
        ("horse-colic.data", "horse-colic.test"),
        24,
        (1, 2, *range(4, 23)),
        {"2": "no surgical lesion", "1": "surgical lesion"},
        (0.7853, 0.7770, 0.7748),
    ),
    "house-votes-84": DataSet(
        ("house-votes-84.data",),
        1,
        tuple(range(2, 18)),
        {"democrat": "democrat", "republican": "republican"},
        (0.7416, 0.7430, 0.7420),
    ),
    "echocardiogram": DataSet(
        ("echocardiogram.data",),
        2,
        tuple(range(3, 10)),
        {"1": "alive", "0": "dead"},
        (0.7079, 0.6948, 0.6909),
    ),
    "hepatitis": DataSet(
        ("hepatitis.data",),
        1,
        tuple(range(2, 21)),
        {"1": "died", "2": "lived"},
        (0.8541, 0.8467, 0.8496),
    ),
}


def read(folder: Path, data: DataSet) -> tuple[np.ndarray, np.ndarray]:
    """The less complete half of the features, scaled to 0..1 with NaN in gaps, and the labels."""
    text = "\n".join((folder / name).read_text(encoding="utf-8") for name in data.files)
    rows = np.array([line.replace(",", " ").split() for line in text.splitlines() if line.strip()])
    words = {"?": "nan", "y": "1", "n": "0"}
    cells = rows[:, np.array(data.features) - 1]
    F = np.array([[float(words.get(cell, cell)) for cell in row] for row in cells])
    gappiest = np.argsort(-np.isnan(F).sum(axis=0), kind="stable")
    F = F[:, gappiest[: (F.shape[1] + 1) // 2]]
    low, high = np.nanmin(F, axis=0), np.nanmax(F, axis=0)
    return (F - low) / (high - low), rows[:, data.label - 1]


def treatments(F: np.ndarray) -> dict[str, np.ndarray]:
    """The features as each method sees them. No fill looks at the labels."""
    filled = np.where(np.isnan(F), np.nanmean(F, axis=0), F), Gaussian.fit(F.T).fill(F.T).T
    return dict(zip(METHODS, (F, *filled), strict=True))


def log_density(F: np.ndarray, training: np.ndarray, beta: float) -> np.ndarray:
    """Equation 3 of the paper, solved over all rows."""
    O = ~np.isnan(F)
    m = np.ma.masked_invalid(F[training]).mean(axis=0).filled(np.nan)
    return np.log(sdm.solve(F, O, m, beta).p).round(9)  # rows that are alike must tie


def choose_beta(F: np.ndarray, training: np.ndarray) -> float:
    """By cross-validation within the training positives, against all the unlabelled rows."""
    folds = np.array_split(training, FOLDS)

    def held_out_auc(beta: float) -> float:
        scores = [log_density(F, np.setdiff1d(training, fold), beta) for fold in folds]
        pairs = zip(scores, folds, strict=True)
        return sum(auc(score[fold], np.delete(score, training)) for score, fold in pairs)

    return max(BETAS, key=held_out_auc)


def experiment(F: np.ndarray, positive: np.ndarray, splits: int, seed: int = 0) -> np.ndarray:
    """Test AUCs as (reference, method, split): against the negatives, then all other rows."""
    rng, versions = np.random.default_rng(seed), treatments(F)
    results = np.empty((2, len(METHODS), splits))
    for split in range(splits):
        training, test = np.array_split(rng.permutation(np.flatnonzero(positive)), 2)
        for method, features in enumerate(versions.values()):
            score = log_density(features, training, choose_beta(features, training))
            references = score[~positive], np.delete(score, test)
            results[:, method, split] = [auc(score[test], each) for each in references]
    return results


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the UCI files")
    parser.add_argument("--splits", type=int, default=50)
    options = parser.parse_args()
    print(
        "| Set, positive class | Against negatives | Masked less mean | Masked less EM "
        "| Against all other rows | Paper |\n|---|---|---|---|---|---|"
    )
    for name, data in DATA_SETS.items():
        F, labels = read(options.folder, data)
        for label, meaning in data.classes.items():
            with one_blas_thread():
                negatives, others = experiment(F, labels == label, options.splits)
            leads = [
                f"{lead.mean():+.3f} ({lead.std(ddof=1) / np.sqrt(len(lead)):.3f})"
                for lead in negatives[0] - negatives[1:]
            ]
            first, second, paper = (
                " / ".join(f"{value:.3f}" for value in values)
                for values in (negatives.mean(axis=1), others.mean(axis=1), data.paper)
            )
            print(
                f"| {name}, {meaning} | {' | '.join([first, *leads, second, paper])} |", flush=True
            )


if __name__ == "__main__":
    main()
