"""Reads what XGBoost's `save_model` writes, as JSON or UBJSON."""

import json
import math
from itertools import pairwise
from typing import Any

import numpy as np

from recourse_engine.errors import InputError
from recourse_engine.model.additive import Link
from recourse_engine.model.building import Built
from recourse_engine.model.floats import as_float32
from recourse_engine.model.growing import RawTree, in_32_bits, sum_of_trees
from recourse_engine.model.inputs import (
    REFUSED,
    Follow,
    Input,
    NumberInput,
    as_they_are,
    coded,
    own_codes,
)
from recourse_engine.model.readers.checks import multiclass, named, uncovered

LINKS: dict[str, Link] = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logit"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "log"),
    **dict.fromkeys(
        ("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"), "identity"
    ),
    **dict.fromkeys(("reg:absoluteerror", "reg:quantileerror"), "identity"),
}


def read_xgboost(
    document: dict[str, Any],
    follow: Follow = as_they_are,
    stops_early: bool | None = None,
) -> Built:
    """`stops_early` says whether a fitted object heeds its best iteration. For a file, None."""
    learner = document["learner"]
    booster, link = learner["gradient_booster"], _link(learner)
    if booster["name"] not in ("gbtree", "dart"):
        raise uncovered("XGBoost", f"the booster {booster['name']!r}")
    model = booster.get("gbtree", booster)["model"]
    inputs = follow(_inputs(learner, model, stops_early is None))
    count, warnings = _trees_used(learner, model, stops_early)
    start = _start(learner["learner_model_param"]["base_score"], link)
    trees = in_32_bits([_tree(tree) for tree in model["trees"][:count]])
    if (weights := booster.get("weight_drop")) is not None:
        trees = [_weighted(*pair, start) for pair in zip(trees, weights, strict=False)]
    return sum_of_trees(
        inputs,
        trees,
        start,
        link,
        classes=(0, 1) if link == "logit" else (),
        kind="XGBoost model",
        arithmetic="float32",
        offset_replaces_intercept=True,
        warnings=warnings,
    )


def _link(learner: dict[str, Any]) -> Link:
    settings, objective = learner["learner_model_param"], learner["objective"]["name"]
    if int(settings["num_class"]) > 2:
        raise multiclass(int(settings["num_class"]))
    if int(settings.get("num_target", 1)) > 1:
        raise uncovered("XGBoost", "several targets")
    if objective not in LINKS:
        raise uncovered("XGBoost", f"the objective {objective!r}")
    return LINKS[objective]


def _inputs(learner: dict[str, Any], model: dict[str, Any], is_file: bool) -> list[Input]:
    names = named(learner.get("feature_names"), int(learner["learner_model_param"]["num_feature"]))
    inputs: list[Input] = [NumberInput(name) for name in names]
    stored = model.get("cats", {}).get("enc")
    for at in (at for at, kind in enumerate(learner.get("feature_types", ())) if kind == "c"):
        if stored and len(stored[at]["values"]):
            inputs[at] = coded(names[at], _levels(names[at], stored[at]), REFUSED, True)
        elif is_file:  # the codes may be the column's values, or the places of its categories
            raise InputError(
                f"The XGBoost model splits {names[at]!r} by level, but its file doesn't name the "
                "levels. Fit it on a DataFrame, with XGBoost 3.1 or later."
            )
        else:
            most = max(max(tree["categories"], default=0) for tree in model["trees"])
            inputs[at] = own_codes(names[at], range(most + 1))
    return inputs


def _levels(name: str, stored: dict[str, Any]) -> list[Any]:
    values = list(stored["values"])
    if "offsets" not in stored:
        return values
    if not all(0 <= byte < 128 for byte in values):
        raise InputError(
            f"Some levels of {name!r} have letters outside ASCII, and XGBoost's file cuts such "
            "levels short. Rename them, or encode the column in a pipeline."
        )
    return [bytes(values[start:stop]).decode() for start, stop in pairwise(stored["offsets"])]


def _trees_used(
    learner: dict[str, Any], model: dict[str, Any], stops_early: bool | None
) -> tuple[int, tuple[str, ...]]:
    """scikit-learn's `predict` stops at the best iteration, and a Booster's doesn't."""
    attributes, total = learner.get("attributes", {}), len(model["trees"])
    if "best_iteration" not in attributes or stops_early is False:
        return total, ()
    at_once = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    count = (int(attributes["best_iteration"]) + 1) * at_once
    if stops_early or "scikit_learn" in attributes or count >= total:
        return count, ()
    return count, (
        f"The XGBoost model stopped early, so the audit uses its first {count:,} trees of "
        f"{total:,}. A Booster's own predict uses all. If the lender's does, save it after "
        "booster.set_attr(best_iteration=None).",
    )


def _start(text: str, link: Link) -> float:
    """The file has it as a prediction, and since version 3.1 in brackets."""
    start = np.float32(np.ravel(json.loads(text))[0])
    if link == "logit":
        return float(np.float32(-math.log(np.float32(1) / start - np.float32(1))))
    return float(np.float32(math.log(start)) if link == "log" else start)


def _tree(tree: dict[str, Any]) -> RawTree:
    conditions, codes = (
        as_float32(np.array(tree["split_conditions"], float)),
        tree.get("categories", ()),
    )
    keys = (f"categories_{key}" for key in ("nodes", "segments", "sizes"))
    return RawTree(
        np.array(tree["left_children"]),
        np.array(tree["right_children"]),
        np.array(tree["split_indices"]),
        conditions,
        np.array(list(tree["default_left"])) == 0,
        conditions,
        np.array(tree["sum_hessian"], float),
        {
            node: frozenset(codes[start : start + size])
            for node, start, size in zip(*(tree.get(key, ()) for key in keys), strict=True)
        },
    )


def _weighted(tree: RawTree, weight: float, start: float) -> RawTree:
    """DART predicts with one tree at a time, and takes the start off again."""
    alone = as_float32(as_float32(tree.value + start) - start)
    return tree._replace(value=as_float32(alone * np.float32(weight)))
