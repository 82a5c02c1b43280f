"""One person's plan in words."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from recourse_engine import words
from recourse_engine.documents.blocks import Table
from recourse_engine.model.decision import Decision
from recourse_engine.report.wording.names import Names

Value = float | str | None


class Change(NamedTuple):
    feature: str
    old: Value
    new: Value
    cost: float | None = None
    """None for a column that only follows."""


def prediction(decision: Decision, score: float) -> str:
    value = float(decision.prediction(np.array(score)))
    return f"{100 * value:.2f}%" if decision.target is None else f"{value:,.6g}"


def standing(decision: Decision, score: float) -> str:
    if decision.link == "points":
        return f"{prediction(decision, score)} points"
    kind = "probability" if decision.target is None else "prediction"
    return f"score {words.number(score)}, {kind} {prediction(decision, score)}"


def plan_table(
    caption: str,
    changes: Sequence[Change],
    before_and_after: np.ndarray,
    names: Names,
    decision: Decision,
    most_joint_terms: int | None = None,
) -> Table:
    """The effects add up to the change in score."""
    model = names.model
    parts = list(model.parts(before_and_after))
    effects = [float(after - before) for _, (before, after) in parts]
    main_effects = {model.index[change.feature]: 0.0 for change in changes}
    joint = []
    for (features, _), effect in zip(parts, effects, strict=True):
        if len(features) == 1 and features[0] in main_effects:
            main_effects[features[0]] += effect
        elif effect:
            joint.append(
                (f"Joint effect {'of' if features[1:] else 'with'} {names.term(features)}", effect)
            )
    joint.sort(key=lambda part: -abs(part[1]))
    if most_joint_terms is not None and len(rest := joint[most_joint_terms:]) > 1:
        joint[most_joint_terms:] = [(f"{len(rest)} smaller joint effects", sum(e for _, e in rest))]
    rows = [
        [in_words(change, names), words.number(change.cost), words.signed(effect)]
        for change, effect in zip(changes, main_effects.values(), strict=True)
    ]
    rows += [[text, "", words.signed(effect)] for text, effect in joint]
    total = sum(change.cost or 0 for change in changes)
    rows.append(["In all", words.number(total), words.signed(sum(effects))])
    result = standing(decision, float(model.score(before_and_after)[1]))
    return Table(f"{caption} leads to {result}.", ["Change", "Cost", "Effect on the score"], rows)


def in_words(change: Change, names: Names) -> str:
    name, rises = names.feature(change.feature), None
    if isinstance(change.new, float) and isinstance(change.old, float):
        rises = change.new > change.old
    if change.cost is None:
        old, new = (names.rough_value(change.feature, x) for x in (change.old, change.new))
        verb = "goes" if rises is None else "rises" if rises else "falls"
        return f"{name} {verb} from {old} to {new}"
    old, new = (names.value(change.feature, value) for value in (change.old, change.new))
    if names.of(change.feature).start == 0:
        return f"{name}: {new}"
    return (
        f"{'Change' if rises is None else 'Raise' if rises else 'Lower'} {name} from {old} to {new}"
    )


def correction_in_words(change: Change, names: Names) -> str:
    old, new = (names.value(change.feature, value) for value in (change.old, change.new))
    return f"{names.feature(change.feature)} is {new}, not {old}"


def listed_changes(lines: Iterable[Mapping[str, Any]]) -> list[Change]:
    """From lines of the changes or of the effects."""
    listed = []
    for line in lines:
        kind = "number" if line["new_level"] is None else "level"
        listed.append(
            Change(line["feature"], line[f"old_{kind}"], line[f"new_{kind}"], line.get("cost"))
        )
    return listed
