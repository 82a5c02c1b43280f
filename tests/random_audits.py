"""Small real EBMs on awkward columns, with rules drawn at random."""

import copy
from functools import cache

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

KINDS = ("classifier", "text labels", "regressor", "log link", "three-way")
TYPES = {
    "row": [-2.0, -0.5, 1.0, 2.5, 4.0],  # integers, with negative and whole cuts
    "cost": [0.2, 0.45, 0.7],  # float32, in which 0.7 falls below the cut at 0.7
    "a x b": [1.0, 1.00001, 2.0, 2.2, 2.3, 3.0],  # NaN, values on cuts, and narrow bins
    "zeros": "continuous",  # a MAD of 0
    "income": "continuous",  # logarithms
    "fine": "continuous",  # its pair cuts are not its main cuts
    "flag": "nominal",
    "grade": "nominal",
    "home": "nominal",  # missing and unseen levels
    "school": ["low", "middle", "high"],
}
NUMBERS = {
    "row": {"step": 1, "range": [-3, 4]},
    "cost": {"step": 0.1, "range": [0.1, 0.9]},
    "a x b": {"step": 0.5, "range": [0.5, 3.5]},
    "zeros": {"step": 1, "range": [0, 3]},
    "income": {"step": 1000, "range": [3, 4], "transform": "log10"},
    "fine": {"step": 0.25, "range": [-1.3, 1.1]},
}
LEVELS = {
    "flag": [False, True],
    "grade": [1, 2, 30],
    "home": ["own", "rent", "other"],
    "school": TYPES["school"],
}


def population(rng, rows=300):
    return pd.DataFrame(
        {
            "row": rng.integers(-4, 6, rows),
            "cost": (rng.integers(0, 10, rows) / 10).astype(np.float32),
            "a x b": rng.choice([*np.arange(0, 4.5, 0.5), 1.000005, 2.25, np.nan], rows),
            "zeros": rng.choice([0, 1, 2, 3], rows, p=[0.7, 0.1, 0.1, 0.1]).astype(np.uint8),
            "income": np.log10(rng.integers(2, 25, rows) * 500.0),
            "fine": rng.normal(size=rows),
            **{name: rng.choice(levels, rows) for name, levels in LEVELS.items()},
        }
    ).assign(home=lambda frame: frame["home"].where(rng.random(rows) > 0.1))


@cache
def fitted(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    data = population(rng)
    signal = data["row"] / 3 + data["fine"] * (data["flag"] * 2 - 1) + (data["grade"] == 2)
    signal += data["cost"] * data["zeros"] - (data["home"] == "rent") + rng.normal(size=len(data))
    pairs = [(i, j) for i in range(10) for j in range(i) if rng.random() < 0.6]
    options = {
        "feature_types": list(TYPES.values()),
        "interactions": [*pairs[:8], (0, 5, 7), (2, 6, 8)] if kind == "three-way" else pairs,
        "max_bins": 12,
        "max_interaction_bins": 6,
        "max_rounds": 40,
        "outer_bags": 1,
        "n_jobs": 1,
    }
    if kind == "regressor":
        return ExplainableBoostingRegressor(**options).fit(data, signal)
    if kind == "log link":
        regressor = ExplainableBoostingRegressor(objective="gamma_deviance", **options)
        return regressor.fit(data, np.exp(signal / 3))
    labels = np.where(signal > 0.5, *(("yes", "no") if kind == "text labels" else (1, 0)))
    return ExplainableBoostingClassifier(**options).fit(data, labels)


def shaken(ebm, rng):
    """Rugged tables, often with the pairs alone, make moves that help only together."""
    ebm, main_size = copy.deepcopy(ebm), rng.choice([0, 0.2, 0.5])
    for at, table in enumerate(ebm.term_scores_):
        size = main_size if table.ndim == 1 else 0.25
        ebm.term_scores_[at] = rng.normal(size=table.shape) * size
    return ebm


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def number_rule(rng, name, measure):
    rule = NUMBERS[name] | {"change": pick(rng, ["any", "any", "increase", "decrease"])}
    extras = [{}, {}]
    if name in ("a x b", "fine"):
        extras += [{"step": 0}] * 2
    if name == "row":
        extras += [{"special": [1]}, {"special": [-4, 2]}]
    if measure == "distance":
        extras.append({"scale": 0.7})
    for limit, forbidden in (("max_increase", "decrease"), ("max_decrease", "increase")):
        if rule["change"] != forbidden:
            extras += [{limit: 2 * rule["step"]}, {limit: "50%"}]
    return rule | pick(rng, extras)


def level_rule(rng, name, measure):
    levels = LEVELS[name]
    keys = [level if isinstance(level, str) else str(int(level)) for level in levels]
    rules = [
        {},
        {"levels": levels[1:]},
        {"order": levels, "change": pick(rng, ["increase", "decrease"])},
        {"moves": {keys[0]: levels[1:], keys[-1]: levels[:1]}},
    ]
    if measure != "changes":
        rules += [{"level_costs": {keys[0]: 0.05}}, {"order": levels, "step_cost": 0.4}]
    return pick(rng, rules)


def decision(rng, ebm, data):
    if not hasattr(ebm, "classes_"):
        ends = pick(rng, [(0.45, 0.55), (0.6, 0.62), (0.8, 1), (0, 0.3)])
        low, high = np.quantile(ebm.predict(data), ends).round(3).tolist()
        target = [low, np.inf if ends[1] == 1 else high]
        return {"target": target, "margin": pick(rng, [0, (high - low) / 10])}
    favourable, threshold = pick(rng, ebm.classes_.tolist()), pick(rng, [0.5, 0.5, 0.4, 0.7])
    return {"favourable": favourable, "threshold": threshold, "margin": pick(rng, [0, 0, 0.05])}


def random_audit(seed):
    """An EBM, its data and the settings of an audit."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    ebm, data = fitted(kind), population(rng, 24)
    ebm = shaken(ebm, rng) if rng.random() < 0.7 else ebm
    data.loc[:2, "home"] = "boat"
    measure = pick(rng, ["distance", "distance", "distance", "percentile", "changes"])
    names = rng.choice(list(TYPES), rng.integers(2, 6), replace=False).tolist()
    features = {
        name: (number_rule if name in NUMBERS else level_rule)(rng, name, measure)
        | pick(rng, [{}, {}, {"weight": 3}, {"difficulty": pick(rng, [1, 2, 4, 5])}])
        for name in (["row", "fine", "grade", "flag"] if seed % 10 == 4 else names)
    }
    plans = pick(rng, [{}, {}, {"max_changes": 1}, {"max_changes": 2}, {"max_changes": 3}])
    more = pick(rng, [{}, {"count": 3}, {"count": 3, "alternatives": "bins"}])
    settings = {
        "decision": decision(rng, ebm, data),
        "plans": plans | more,
        "cost": {"measure": measure, "categorical_weight": pick(rng, [1, 1, 0.3])},
        "features": features,
    }
    return ebm, data, settings
