"""What a person's page shows."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from recourse_engine import words
from recourse_engine.commands.cases.building import Cases, Worked
from recourse_engine.commands.cases.corrections import correctable, knows_all_levels
from recourse_engine.commands.cases.edits import DIFFICULTIES
from recourse_engine.commands.review import by_hand, plot
from recourse_engine.commands.review.form import Form, as_typed, field_of
from recourse_engine.documents.blocks import Block, Pairs, Paragraph
from recourse_engine.documents.pages import as_part_of_a_page, templates
from recourse_engine.errors import InputError
from recourse_engine.report.person.case import Case, Plan
from recourse_engine.report.person.letter import Letters
from recourse_engine.report.person.plan import Value
from recourse_engine.report.wording.rules import allowed_moves

FOLDER = Path(__file__).with_name("pages")
STATUSES = {
    "approved": "Approved by the model",
    "optimal": "Refused, with a plan",
    "feasible": "Refused, with a plan that may not be the cheapest",
    "infeasible": "Refused, with no way back",
    "undecided": "Refused, and the search found no plan",
    "invalid": "Could not be read",
    "excluded": "Left out of the audit",
}


def rendered(name: str, **values: Any) -> str:
    return templates(FOLDER).get_template(name).render(values, show=as_part_of_a_page)


@dataclass(frozen=True)
class Desk:
    cases: Cases
    letters: Letters

    def page(self, row: int) -> dict[str, Any]:
        """With the case as the run holds it, so that it waits for no solver."""
        run, form = self.cases.run, Form(self.cases, row, {"stored": ["yes"]})
        worked = form.worked()
        return {
            "title": self.cases.account.title(worked.case),
            "levers": [
                self._column(worked, rule.feature)
                | {"rule": words.capital(allowed_moves(rule, self.cases.account.names))}
                | {"targets": rule.costs if rule.kind == "level" else ()}
                for rule in worked.policy.rules
            ],
            "columns": [self._column(worked, name) for name in correctable(run)],
            "difficulties": DIFFICULTIES,
            "cap": worked.policy.max_changes,
            "formats": self.letters.formats,
            "answer": self._answer(worked.case),
        }

    def _column(self, worked: Worked, name: str) -> dict[str, Any]:
        run, names = self.cases.run, self.cases.account.names
        value = worked.record.get_column(run.manifest.columns[name])[0]
        levels = run.model.feature(name).levels if knows_all_levels(run, name) else ()
        return {
            "at": run.model.index[name],
            "label": words.capital(names.feature(name)),
            "value": names.value(name, value),
            "levels": {x: names.level(name, x) for x in levels or ()},
        }

    def update(self, form: Form, worked: Worked) -> dict[str, Any]:
        """The parts of the page that an edit changes."""
        case, moves = worked.case, form.values("try", self.cases.run.manifest.policy.features)
        hand = self._hand(form, worked, moves) if case.standing else {}
        kept = self._kept(form, worked)
        parts = {
            "answer": rendered("answer.html", answer=self._answer(case)),
            "plot": rendered("plot.html", **hand),
            "kept-plan": rendered("kept.html", kept=kept and self._trial(kept)),
        }
        cost = f" The cheapest costs {words.number(case.cost)}." * bool(case.plans)
        unused = " A marked value is not used." * bool(form.errors)
        return {
            "parts": parts,
            "errors": form.errors,
            "status": f"{STATUSES[case.status]}.{cost}{unused}",
            "slider": hand.get("slider"),
            "is_stuck": case.status == "infeasible",
            "no_letter": self._why_no_letter(form, worked, kept),
        }

    def letter(self, form: Form, kind: str) -> bytes:
        case, _, _ = worked = form.worked()
        kept = self._kept(form, worked)
        if problem := self._why_no_letter(form, worked, kept):
            raise InputError(problem)
        return self.letters.written(replace(case, plans=[kept.plan]) if kept else case, kind)

    def _kept(self, form: Form, worked: Worked) -> by_hand.Trial | None:
        moves = form.kept()
        return (
            by_hand.trial(self.cases, worked, moves) if moves and worked.case.is_refused else None
        )

    def _why_no_letter(self, form: Form, worked: Worked, kept: by_hand.Trial | None) -> str | None:
        if any(not key.startswith("try-") for key in form.errors):
            return "Mend the marked value first."
        if kept and not (kept.wins and kept.plan.changes):
            return "The kept plan no longer works. Drop it, or keep another."
        return self.letters.why_none(worked.case)

    def _answer(self, case: Case) -> dict[str, Any]:
        account, decision = self.cases.account, self.cases.run.manifest.decision
        return {
            "opening": [*self._figures(case), *account.edits(case)],
            "gauge": case.standing and plot.gauge_of(case.standing, decision),
            "decision": [*account.decision(case), *account.reasons(case)],
            "plans": list(map(self._plan, case.plans)),
            "end": list(account.end_of_plans(case)),
        }

    def _figures(self, case: Case) -> Iterator[Block]:
        decision, figures = self.cases.run.manifest.decision, []
        if case.standing:
            figures.append(("by the model", "Refused" if case.is_refused else "Approved"))
            figures.append(("is their score", plot.shown(decision, case.standing.prediction)))
            if decision.target is None or decision.window().high == float("inf"):
                figures.append(("is the cut-off", plot.shown(decision, case.standing.threshold)))
        if case.recorded:
            figures.append(("by the lender", words.capital(case.recorded)))
        yield Pairs(figures, "figures")

    def _plan(self, plan: Plan) -> dict[str, Any]:
        run, account = self.cases.run, self.cases.account
        fields = {
            field_of(run, "try", x.feature): as_typed(run, x.feature, x.new) for x in plan.changes
        }
        result = Paragraph(f"They then have {account.standing(plan.standing)}.", "note")
        return {
            "cost": words.number(plan.cost),
            "blocks": [*account.plan(plan), result] if plan.changes else [],
            "fields": json.dumps(fields),
        }

    def _trial(self, trial: by_hand.Trial) -> dict[str, Any]:
        return self._plan(trial.plan) | trial._asdict() | {"wins": trial.wins}

    def _hand(self, form: Form, worked: Worked, moves: Mapping[str, Value]) -> dict[str, Any]:
        run, names = self.cases.run, self.cases.account.names
        found: dict[str, Any] = {"trial": self._trial(by_hand.trial(self.cases, worked, moves))}
        for rule in worked.policy.rules:
            is_chosen = form.text("along") == field_of(run, "try", rule.feature)
            if is_chosen and (course := by_hand.course(self.cases, worked, moves, rule)):
                labels = [names.value(rule.feature, value) for value in course.values]
                typed = [as_typed(run, rule.feature, value) for value in course.values]
                found["slider"] = {"at": course.at, "labels": labels, "values": typed}
                found["plot"] = plot.plot_of(course, run.manifest.decision)
        return found
