"""Reads the text that LightGBM's `save_model` writes."""

import json
import re
from collections.abc import Collection

import numpy as np

from recourse_engine.errors import InputError, listed
from recourse_engine.model.additive import Link
from recourse_engine.model.building import Built
from recourse_engine.model.growing import RawTree, sum_of_trees
from recourse_engine.model.inputs import (
    Follow,
    Input,
    NumberInput,
    as_they_are,
    blanked,
    coded,
    own_codes,
)
from recourse_engine.model.readers.checks import multiclass, named, uncovered

LINKS: dict[str, Link] = {
    **dict.fromkeys(("binary", "cross_entropy"), "logit"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "log"),
    **dict.fromkeys(
        ("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"
    ),
}
ZERO = float(np.float32(1e-35))
"""LightGBM reads any smaller value as 0."""
BY_LEVEL, DEFAULT_LEFT = 1, 2
NEVER_MISSING, ZERO_IS_MISSING = 0, 1
Block = dict[str, str]


def read_lightgbm(text: str, columns: Collection[str], follow: Follow = as_they_are) -> Built:
    """`columns` are those of the data, whose spaces LightGBM turns into underscores."""
    body, is_whole, rest = text.replace("\r\n", "\n").partition("\nend of trees")
    if not is_whole:
        raise InputError("The LightGBM model is cut short: it doesn't reach 'end of trees'.")
    head, *blocks = map(_block, re.split(r"\nTree=\d+\n", body))
    link, factor = _link(head)
    if any(block.get("is_linear", "0") != "0" for block in blocks):
        raise uncovered("LightGBM", "linear trees")
    factor /= max(len(blocks), 1) if "average_output" in head else 1
    inputs = list(follow(_inputs(head, rest, columns)))
    for at in _zero_is_missing(blocks):
        inputs[at] = blanked(inputs[at], -ZERO, np.nextafter(ZERO, 1))
    trees = [_tree(block, factor) for block in blocks]
    classes = (0, 1) if link == "logit" else ()
    return sum_of_trees(inputs, trees, 0.0, link, classes=classes, kind="LightGBM model")


def _block(text: str) -> Block:
    return {key: value for key, _, value in (line.partition("=") for line in text.split("\n"))}


def _link(head: Block) -> tuple[Link, float]:
    if int(head["num_class"]) > 1:
        raise multiclass(int(head["num_class"]))
    objective, *options = head.get("objective", "custom").split()
    if objective not in LINKS or "sqrt" in options:
        raise uncovered("LightGBM", f"the objective {head.get('objective', 'custom')!r}")
    sigmoids = [float(x.removeprefix("sigmoid:")) for x in options if x.startswith("sigmoid:")]
    return LINKS[objective], sigmoids[0] if sigmoids else 1.0


def _codes_read(head: Block) -> dict[int, list[int]]:
    """For each feature that is split by level, the codes that it had at fitting."""
    return {
        at: sorted(code for code in map(int, info.split(":")) if code >= 0)
        for at, info in enumerate(head["feature_infos"].split())
        if info != "none" and not info.startswith("[")
    }


def _inputs(head: Block, rest: str, columns: Collection[str]) -> list[Input]:
    names, codes = _names(head["feature_names"].split(" "), columns), _codes_read(head)
    inputs: list[Input] = [NumberInput(name) for name in names]
    stored = re.search(r"^pandas_categorical:(.*)$", rest, re.MULTILINE)
    categories = json.loads(stored[1]) if stored else None
    if not categories:  # the column holds the codes themselves
        for at, known in codes.items():
            inputs[at] = own_codes(names[at], known)
        return inputs
    # The file lists a DataFrame's categories in order, and doesn't say which column has which.
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", rest, re.MULTILINE)
    places = sorted({*codes, *(map(int, declared[1].split(",")) if declared else ())})
    if len(places) != len(categories) or any(
        max(codes.get(at, [0])) >= len(levels)
        for at, levels in zip(places, categories, strict=True)
    ):
        raise InputError(
            f"The LightGBM model splits {listed(names[at] for at in places) or 'no column'} by "
            f"level, but lists the levels of {len(categories)} columns, so they can't be matched. "
            "Fit it with an unordered pandas category for each such column, and for no other."
        )
    for at, levels in zip(places, categories, strict=True):
        inputs[at] = coded(names[at], levels, np.nan, True)
    return inputs


def _names(written: list[str], columns: Collection[str]) -> list[str]:
    if written == [f"Column_{at}" for at in range(len(written))] and written[0] not in columns:
        return named(None, len(written))
    names = []
    for name in written:
        matches = [column for column in columns if column.replace(" ", "_") == name]
        if len(matches) > 1:
            raise InputError(f"LightGBM writes {listed(matches)} alike. Rename or drop one.")
        names.append(matches[0] if matches else name)
    return names


def _numbers(block: Block, key: str, kind: type = int) -> np.ndarray:
    return np.array(block.get(key, "").split(), float).astype(kind)


def _zero_is_missing(blocks: list[Block]) -> set[int]:
    found = set[int]()
    for block in blocks:
        kinds = _numbers(block, "decision_type")
        is_so = (kinds >> 2 == ZERO_IS_MISSING) & (kinds & BY_LEVEL == 0)
        found.update(_numbers(block, "split_feature")[is_so].tolist())
    return found


def _tree(block: Block, factor: float) -> RawTree:
    """The splits come first, and then the leaves, which the file numbers from -1 down."""
    values, kinds = _numbers(block, "leaf_value", float), _numbers(block, "decision_type")
    bounds, count = _numbers(block, "threshold", float), len(kinds)
    least_right = np.where((bounds >= -ZERO) & (bounds < 0), -ZERO, np.nextafter(bounds, np.inf))
    missing_right = np.where(kinds >> 2 == NEVER_MISSING, bounds < 0, kinds & DEFAULT_LEFT == 0)
    left, right = (
        np.where(children < 0, count + ~children, children)
        for children in (_numbers(block, "left_child"), _numbers(block, "right_child"))
    )
    # A level in a split's set goes left, so its children change places.
    by_level = kinds & BY_LEVEL > 0
    left, right = np.where(by_level, right, left), np.where(by_level, left, right)
    splits = (left, right, _numbers(block, "split_feature"), least_right, missing_right & ~by_level)
    weights = _numbers(block, "leaf_count", float) if count else np.ones(1)
    left, right, inputs, least_right, missing_right = (
        np.append(array, np.full(len(values), -1, array.dtype)) for array in splits
    )
    return RawTree(
        left,
        right,
        inputs,
        least_right,
        missing_right,
        np.append(np.zeros(count), values * factor),
        np.append(np.zeros(count), weights),
        {at: _set(block, int(bounds[at])) for at in np.flatnonzero(by_level).tolist()},
    )


def _set(block: Block, which: int) -> frozenset[int]:
    start, stop = _numbers(block, "cat_boundaries")[which : which + 2]
    words = _numbers(block, "cat_threshold")[start:stop].astype("<u4")
    return frozenset(np.flatnonzero(np.unpackbits(words.view("u1"), bitorder="little")).tolist())
