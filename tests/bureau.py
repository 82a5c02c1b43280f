"""A made-up credit bureau file, with the links that real ones have."""

import numpy as np
import polars as pl
from interpret.glassbox import ExplainableBoostingClassifier

HOMES = ["own", "rent", "other"]
INPUTS = ["income", "dti", "cards", "open_cards", "file_age", *(f"home_{x}" for x in HOMES)]


def records(rows, seed=0):
    rng = np.random.default_rng(seed)
    income, debt = rng.integers(20, 100, rows) * 100, rng.integers(2, 200, rows) * 10
    cards, home, chance = rng.integers(0, 9, rows), rng.choice(HOMES, rows), rng.random(rows)
    return pl.DataFrame(
        {
            "income": income,
            "debt": debt,
            "dti": (100 * debt / income).round(2),
            "cards": cards,
            "open_cards": rng.binomial(cards, 0.7),
            "file_age": np.where(
                rng.random(rows) < 0.1, rng.choice([-9, -8], rows), rng.integers(0, 60, rows)
            ),
            **{f"home_{level}": (home == level).astype(int) for level in HOMES},
            "product": rng.choice(["card", "loan"], rows),
            "p_race_black": chance.round(3),
            "p_race_white": (1 - chance).round(3),
        }
    )


def fit(seed=1):
    data = records(3000, seed)
    signal = data["income"] / 4000 - data["dti"] / 10 + data["open_cards"] / 2 - data["cards"] / 2
    signal += data["file_age"] / 20 + 1.5 * data["home_own"] - 1
    repaid = signal.to_numpy() + np.random.default_rng(seed).logistic(size=len(data)) > 0
    options = {"max_bins": 32, "max_interaction_bins": 6, "learning_rate": 0.1, "max_rounds": 300}
    ebm = ExplainableBoostingClassifier(interactions=[(0, 1)], outer_bags=1, n_jobs=1, **options)
    return ebm.fit(data[INPUTS].to_pandas(), repaid.astype(int))
