"""Trains a model of 100 features with interpret's defaults, on made-up data, and writes its audit.

python benchmarks/wide_model.py FOLDER
"""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier

ROWS, NUMBERS, CATEGORIES = 10_000, 80, 20


def population(random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Correlated columns whose effects fall off slowly, so that many features matter."""
    shared = random.normal(size=(ROWS, 5))
    latent = random.normal(size=(ROWS, NUMBERS + CATEGORIES))
    latent += shared @ random.normal(scale=0.3, size=(5, NUMBERS + CATEGORIES))
    strength = random.permutation(np.arange(1, NUMBERS + CATEGORIES + 1) ** -0.5)
    risk = np.tanh(latent) @ (strength * random.choice([-1, 1], len(strength)))
    for first, second in random.integers(len(strength), size=(15, 2)):
        risk += 0.3 * np.tanh(latent[:, first] * latent[:, second])
    columns = {
        f"amount_{at}": np.round(np.exp(latent[:, at] / 2) * 100, 1) for at in range(NUMBERS)
    }
    for at in range(CATEGORIES):
        bands = np.digitize(latent[:, NUMBERS + at], [-1, -0.3, 0.3, 1])
        columns[f"kind_{at}"] = np.array(list("abcde"))[bands]
    return pd.DataFrame(columns), (risk + random.logistic(size=ROWS) > 0).astype(int)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    people, repaid = population(np.random.default_rng(0))
    ebm = ExplainableBoostingClassifier().fit(people, repaid)
    people.to_parquet(folder / "people.parquet")
    joblib.dump(ebm, folder / "model.joblib")
    ebm.to_json(folder / "model.json", detail="minimal")
    head = 'model = "model.json"\ndata = "people.parquet"\n[decision]\nfavourable = 1\n'
    features = "[features]\n" + "".join(f"{name} = {{}}\n" for name in people)
    (folder / "wide.toml").write_text(head + features, encoding="utf-8")
    capped = head + "[plans]\nmax_changes = 3\n" + features
    (folder / "wide-capped.toml").write_text(capped, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
