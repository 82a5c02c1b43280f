"""The JSON in which a run keeps any model but an EBM, so that it needs no pickle and no library."""

import json
from dataclasses import fields, replace
from typing import Any

import numpy as np

from recourse_engine.errors import InputError
from recourse_engine.model.feature import Feature
from recourse_engine.model.forest import LEAF, NO_SET, NODE, Forest
from recourse_engine.model.heads import Average, Called
from recourse_engine.model.model import Head, Model
from recourse_engine.model.slope import Slope
from recourse_engine.model.table import Term

MARK, VERSION = "recourse_audit_model", 1
ARRAYS = ("features", "terms", "gaps", "reason_codes", "slopes", "forests", "head")
SET_BY_THE_AUDIT = ("offset",)
PLAIN = [field.name for field in fields(Model) if field.name not in (*ARRAYS, *SET_BY_THE_AUDIT)]


def stored_json(model: Model) -> bytes:
    return json.dumps(
        _document(model), default=lambda x: x.tolist(), separators=(",", ":")
    ).encode()


def _document(model: Model) -> dict[str, Any]:
    head = model.head and _fields_of(model.head)
    if isinstance(model.head, Average):
        head = {"members": list(map(_document, model.head.members)), "weights": model.head.weights}
    return {
        "head": head,
        MARK: VERSION,
        **{name: getattr(model, name) for name in PLAIN},
        "features": [_fields_of(feature) for feature in model.features],
        "terms": [_fields_of(term) for term in model.terms],
        "gaps": [_fields_of(gap) for gap in model.gaps],
        "reason_codes": [_fields_of(codes) for codes in model.reason_codes],
        "slopes": [slope._asdict() for slope in model.slopes],
        "forests": [
            _fields_of(forest) | {"nodes": {name: forest.nodes[name] for name in NODE.names or ()}}
            for forest in model.forests
        ],
    }


def _fields_of(instance: Any) -> dict[str, Any]:
    stored = (field.name for field in fields(instance) if field.metadata.get("stored", True))
    return {name: getattr(instance, name) for name in stored}


def read_stored_json(document: dict[str, Any]) -> Model:
    if document[MARK] != VERSION:
        raise InputError("The model was saved by a later release. Upgrade recourse-audit.")
    plain: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in document.items()
        if name in PLAIN
    }
    features = tuple(map(_feature, document["features"]))
    return Model(
        features=features,
        terms=tuple(_term(term, features, float) for term in document["terms"]),
        gaps=tuple(_term(gap, features, bool) for gap in document["gaps"]),
        reason_codes=tuple(_term(x, features, str) for x in document.get("reason_codes", ())),
        slopes=tuple(Slope(**slope) for slope in document["slopes"]),
        forests=tuple(_forest(forest, features) for forest in document["forests"]),
        head=_head(document.get("head")),
        **plain,
    )


def _head(entry: dict[str, Any] | None) -> Head | None:
    if entry is None:
        return None
    if "members" not in entry:
        return replace(Called(**entry), is_trusted=False)
    return Average(tuple(map(read_stored_json, entry["members"])), tuple(entry["weights"]))


def _feature(entry: dict[str, Any]) -> Feature:
    levels = None if entry["levels"] is None else tuple(entry["levels"])
    cuts, codes = np.array(entry["cuts"], float), tuple(entry.get("codes", ()))
    return replace(Feature(**entry), cuts=cuts, levels=levels, codes=codes)


def _term(entry: dict[str, Any], features: tuple[Feature, ...], kind: type) -> Term:
    table: np.ndarray = np.array(entry["table"], kind)
    bins = tuple(np.array(of_cells, int) for of_cells in entry["bins"])
    for at, size, of_cells in zip(entry["features"], table.shape, bins, strict=True):
        if (
            len(of_cells) != features[at].cell_count
            or not ((of_cells >= 0) & (of_cells < size)).all()
        ):
            raise ValueError("a table doesn't match its bins")
    return Term(tuple(entry["features"]), table, bins)


def _forest(entry: dict[str, Any], features: tuple[Feature, ...]) -> Forest:
    """The compiled search checks no index, so each is checked here."""
    nodes = np.zeros(len(entry["nodes"]["value"]), NODE)
    for name in NODE.names or ():
        nodes[name] = entry["nodes"][name]
    roots, sets = np.array(entry["roots"], np.int32), np.array(entry["sets"], bool)
    places = np.flatnonzero(nodes["feature"] != LEAF)
    splits, cell_counts = nodes[places], np.array([feature.cell_count for feature in features])
    children = np.concatenate([roots, splits["left"], splits["left"] + 1])
    tree_of = np.searchsorted(roots, [places, splits["left"] + 1], "right")
    fits = (splits["left"] > places) & (tree_of[0] == tree_of[1]) & (splits["feature"] >= 0)
    fits &= (splits["set"] == NO_SET) | (
        (splits["set"] >= 0) & (splits["set"] + cell_counts[splits["feature"]] <= len(sets))
    )
    if not fits.all() or not np.array_equal(np.sort(children), np.arange(len(nodes))):
        raise ValueError("its nodes don't form trees")
    return Forest(nodes, roots, sets)
