"""One person's outcome and plans, from a stored run."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from recourse_engine.errors import InputError
from recourse_engine.report import words
from recourse_engine.report.document import Block, Heading, Paragraph
from recourse_engine.report.plan import Change, obstacles, plan_table, standing
from recourse_engine.report.rules import decision_sentence
from recourse_engine.report.text import as_text
from recourse_engine.store.stored_run import StoredRun, new_values

MOST_JOINT_TERMS, MOST_NAMESAKES = 6, 10
VERDICTS = {
    "approved": "They are approved, so they need no plan.",
    "optimal": "They are refused. It is proven that no allowed plan is cheaper than plan 1.",
    "feasible": "They are refused. The search limit came before a proof, so a cheaper plan may "
    "exist, though none below a cost of {bound}.",
    "infeasible": "They are refused, with no recourse: it is proven that no allowed plan exists.",
    "undecided": "They are refused. The search limit came before any plan, so whether they have "
    "recourse is not known. No plan costs less than {bound}.",
}


def explain(run: StoredRun, person: object) -> str:
    """`person` is an id, or a row number if the audit names no id."""
    found = _find(run, str(person))
    blocks: list[Block] = []
    if len(found) > 1:
        blocks.append(Paragraph(f"{len(found):,} rows have this id.", "warning"))
    for outcome in found.head(MOST_NAMESAKES).iter_rows(named=True):
        named = f"{run.manifest.settings.id} {person}, row" if run.manifest.settings.id else "Row"
        blocks += [Heading(f"{named} {outcome['row']}"), *_account(run, outcome)]
    return as_text(blocks)


def _find(run: StoredRun, wanted: str) -> pl.DataFrame:
    name = run.manifest.settings.id
    column = "row" if name is None else run.manifest.columns[name]
    found = []
    for partition, part in enumerate(run.parts("outcomes", [column])):
        ids = part.to_series()
        is_wanted = ids == pl.Series([wanted]).cast(ids.dtype, strict=False)
        if is_wanted.any():
            found.append(run.part("outcomes", partition).filter(is_wanted))
    if found:
        return pl.concat(found)
    if name is None:
        raise InputError(
            f"The audit names no id, so give a row number from 0 to {run.manifest.rows - 1}."
        )
    raise InputError(f"No row has the {name} {wanted!r}.")


def _account(run: StoredRun, outcome: dict[str, Any]) -> Iterator[Block]:
    if outcome["status"] == "invalid":
        yield Paragraph(f"This row could not be read: {outcome['problem']}.")
        return
    decision, row = run.manifest.decision, outcome["row"]
    verdict = VERDICTS[outcome["status"]].format(bound=words.number(outcome["lower_bound"]))
    way = " A lower score is better for them." * (outcome["score"] > decision.window().high)
    yield Paragraph(
        f"{decision_sentence(run.model, decision)}\n"
        f"This person has {standing(decision, outcome['score'])}.{way}\n{verdict}"
    )
    record = run.rows("people", row, row + 1)
    if outcome["status"] == "infeasible":
        yield from _no_recourse(run, record, outcome["score"])
    for (plan,), changes in run.rows("changes", row, row + 1).group_by("plan", maintain_order=True):
        yield _plan(run, record, f"Plan {plan + 1}", changes)
    if outcome["status"] == "optimal" and outcome["plans"] < run.manifest.policy.count:
        proven = outcome["plans_proven"]
        yield Paragraph(
            "No other alternative exists." if proven else "The search limit ends this list."
        )
    if outcome["plans"]:
        yield Paragraph(
            "A plan describes the model. It is not advice, or an adverse-action reason."
        )


def _plan(run: StoredRun, record: pl.DataFrame, caption: str, changes: pl.DataFrame) -> Block:
    people, listed = np.repeat(run.people(record), 2, axis=0), []
    for at, line in enumerate(changes.iter_rows(named=True)):
        name, kind = line["feature"], "number" if line["new_level"] is None else "level"
        people[1, run.model.index[name]] = new_values(changes[at], run.model, name)[0]
        listed.append(Change(name, line[f"old_{kind}"], line[f"new_{kind}"], line["cost"]))
    return plan_table(caption, listed, people, run.names, run.manifest.decision, MOST_JOINT_TERMS)


def _no_recourse(run: StoredRun, record: pl.DataFrame, score: float) -> Iterator[Block]:
    manifest, (person,) = run.manifest, run.people(record)
    best, proven = run.solver(manifest.policy).best_score(person)
    reach = "within reach" if proven else "found before the search limit"
    yield Paragraph(f"The best {reach} is {standing(manifest.decision, best)}.")
    if manifest.policy.margin:
        yield Paragraph(f"A plan must clear approval by a margin of {manifest.policy.margin:g}.")
    fixed = [name for name in run.model.inputs if name not in manifest.policy.features]
    values = {name: record.get_column(manifest.columns[name])[0] for name in fixed}
    yield from obstacles(person, values, run.names, score < manifest.decision.window().low)
