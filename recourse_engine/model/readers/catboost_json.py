"""Reads what CatBoost's `save_model` writes with `format="json"`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recourse_engine.errors import InputError, listed
from recourse_engine.model.additive import Link
from recourse_engine.model.building import Built
from recourse_engine.model.growing import RawTree, in_32_bits, sum_of_trees
from recourse_engine.model.inputs import (
    REFUSED,
    Follow,
    Input,
    NumberInput,
    as_they_are,
    coded,
    filled,
)
from recourse_engine.model.readers.checks import multiclass, uncovered

LINKS: dict[str, Link] = {
    **dict.fromkeys(("Logloss", "CrossEntropy"), "logit"),
    **dict.fromkeys(("Poisson", "Tweedie"), "log"),
    **dict.fromkeys("RMSE MAE MAPE Quantile Huber Expectile Lq LogCosh".split(), "identity"),
}
Entry = dict[str, Any]


def read_catboost(
    document: Entry, named_levels: Mapping[str, Sequence[str]], follow: Follow = as_they_are
) -> Built:
    """The file has one list of levels for all columns. `named_levels` are those of the audit."""
    about, features = document["model_info"], document["features_info"]
    link, classes = _output(about)
    for key, what in (("text_features", "text features"), ("embedding_features", "embeddings")):
        if features.get(key):
            raise uncovered("CatBoost", what)
    if features.get("ctrs"):
        raise InputError(
            "The CatBoost model uses target statistics for levels, which can't be scored exactly. "
            "Fit it with one_hot_max_size above its largest number of levels."
        )
    texts = {x["hash"] % 2**32: x["value"] for x in features.get("cat_features_hash", ())}
    inputs = _inputs(features, texts, named_levels)
    scale, (bias, *_) = document.get("scale_and_bias", (1, [0]))
    nested = document.get("trees") or [_nested(tree) for tree in document["oblivious_trees"]]
    trees = [_tree(tree, features, scale) for tree in nested]
    placed = {key for given in inputs for key in getattr(given, "levels", ())}
    warnings = [
        f"The CatBoost file doesn't say which column has the levels {listed(loose)}. They are "
        "scored rightly, but a plan moves to one only if the feature lists it in levels."
        for loose in [sorted({*texts.values()} - placed)]
        if loose
    ]
    about = {"classes": classes, "kind": "CatBoost model", "warnings": tuple(warnings)}
    return sum_of_trees(follow(inputs), in_32_bits(trees, True), bias, link, **about)


def _output(about: Entry) -> tuple[Link, tuple[Any, ...]]:
    loss, names = (
        about["params"]["loss_function"]["type"],
        about.get("class_params", {}).get("class_names", ()),
    )
    if len(names) > 2:
        raise multiclass(len(names))
    if loss not in LINKS:
        raise uncovered("CatBoost", f"the loss {loss!r}")
    if float(about.get("binclass_probability_threshold", 0.5)) != 0.5:
        raise InputError(
            "The CatBoost model has a probability threshold of its own. Save it without one, and "
            "write it as decision.threshold."
        )
    return LINKS[loss], (tuple(names) or (0, 1)) if LINKS[loss] == "logit" else ()


def _inputs(
    features: Entry, texts: dict[int, str], named_levels: Mapping[str, Sequence[str]]
) -> list[Input]:
    numeric, categorical = (
        features.get(f"{kind}_features", []) for kind in ("float", "categorical")
    )
    inputs: dict[int, Input] = {x["flat_feature_index"]: NumberInput(_name(x)) for x in numeric}
    for entry in categorical:
        name, hashes = _name(entry), [value % 2**32 for value in entry.get("values", ())]
        if not texts.keys() >= set(hashes):
            raise InputError(
                f"The CatBoost model knows the levels of {name!r} only by their hashes. Save it "
                'with model.save_model("model.json", format="json", pool=training_pool).'
            )
        others = [
            x for x in texts.values() if len(categorical) == 1 or x in named_levels.get(name, ())
        ]
        levels = list(dict.fromkeys([*(texts[value] for value in hashes), *others]))
        inputs[entry["flat_feature_index"]] = filled(coded(name, levels, -1), REFUSED)
    return [inputs[at] for at in range(len(inputs))]


def _name(feature: Entry) -> str:
    name, at = feature.get("feature_id"), feature["flat_feature_index"]
    return name if name and name != str(at) else f"feature_{at:04}"


def _nested(tree: Entry, depth: int = 0, leaf: int = 0) -> Entry:
    """A symmetric tree has one split for each level, and each gives one bit of a leaf's number."""
    if depth == len(tree["splits"] or ()):
        return {"value": tree["leaf_values"][leaf], "weight": tree["leaf_weights"][leaf]}
    left, right = (_nested(tree, depth + 1, leaf | bit << depth) for bit in (0, 1))
    return {"split": tree["splits"][depth], "left": left, "right": right}


def _tree(root: Entry, features: Entry, scale: float) -> RawTree:
    nodes, lines, sets = [root], [], {}
    for at, node in enumerate(nodes):
        if (split := node.get("split")) is None:
            lines.append((-1, -1, 0, 0.0, False, node["value"] * scale, float(node["weight"])))
            continue
        if split["split_type"] == "OneHotFeature":
            feature = features["categorical_features"][split["cat_feature_index"]]
            sets[at] = frozenset([feature["values"].index(split["value"])])
        else:
            feature = features["float_features"][split["float_feature_index"]]
        test = float(split.get("border", 0)), feature.get("nan_value_treatment") == "AsTrue"
        lines.append((len(nodes), len(nodes) + 1, feature["flat_feature_index"], *test, 0.0, 0.0))
        nodes += [node["left"], node["right"]]
    left, right, inputs, borders, missing_right, values, weights = map(
        np.array, zip(*lines, strict=True)
    )
    return RawTree(left, right, inputs, borders, missing_right, values, weights, sets)
