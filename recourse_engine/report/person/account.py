"""A case in words, and for programs."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from recourse_engine import words
from recourse_engine.documents.blocks import Block, Bullets, Heading, Paragraph, Table
from recourse_engine.documents.text import as_json_can_hold
from recourse_engine.population.survey import FAR_OUT
from recourse_engine.report.person import plan as wording
from recourse_engine.report.person.case import Case, Obstacles, Plan, Standing
from recourse_engine.report.wording.names import Names, names_of
from recourse_engine.report.wording.rules import OTHERS, decision_sentence
from recourse_engine.store.stored_run import StoredRun

MOST_JOINT_TERMS = 6
VERDICTS = {
    "approved": "The model approves them, so they need no plan.",
    "optimal": "They are refused by the model. It is proven that no allowed plan is cheaper than "
    "plan 1.",
    "feasible": "They are refused by the model. The search limit came before a proof, so a cheaper "
    "plan may exist, though none below a cost of {bound}.",
    "infeasible": "They are refused by the model, with no recourse: it is proven that no allowed "
    "plan exists.",
    "undecided": "They are refused by the model. The search limit came before any plan, so whether "
    "they have recourse is not known. No plan costs less than {bound}.",
}
NO_ADVICE = "A plan describes the model. It is not advice, or an adverse-action reason."


@dataclass(frozen=True)
class Account:
    """Puts one run's cases in words."""

    run: StoredRun

    @cached_property
    def names(self) -> Names:
        return names_of(self.run)

    def title(self, case: Case) -> str:
        name = self.run.manifest.settings.id
        return f"{name} {case.id}, row {case.row}" if name else f"Row {case.row}"

    def blocks(self, case: Case, arithmetic: bool) -> Iterator[Block]:
        yield from (Heading(self.title(case)), *self.edits(case), *self.decision(case))
        if case.standing is None:
            return
        yield from (*self.reasons(case), *self.obstacles(case.obstacles))
        for number, plan in enumerate(case.plans, start=1):
            yield Paragraph(f"Plan {number}, at a cost of {words.number(plan.cost)}. What they do:")
            yield from self.plan(plan)
            yield Paragraph(f"The model then approves them, with {self.standing(plan.standing)}.")
            if arithmetic:
                changes, decision = [*plan.changes, *plan.effects], self.run.manifest.decision
                given = changes, plan.before_and_after, self.names, decision, MOST_JOINT_TERMS
                yield wording.plan_table(f"Plan {number}", *given)
        yield from self.end_of_plans(case)
        yield Paragraph(
            decision_sentence(self.run.judge, self.run.manifest.settings.report.favourable)
        )
        yield from [Paragraph(NO_ADVICE)] * bool(case.plans)

    def edits(self, case: Case) -> Iterator[Block]:
        lines = [wording.correction_in_words(change, self.names) for change in case.corrections]
        lines += [f"So {wording.in_words(change, self.names)}" for change in case.followers]
        if lines or case.limits:
            yield Paragraph("This is decided and solved again, and is not what the run holds:")
            yield Bullets([*map(words.capital, lines), *case.limits])
        for change in case.corrections:
            feature, kind = (
                self.run.model.feature(change.feature),
                self.run.manifest.links.type_of(change.feature),
            )
            is_amount = isinstance(change.new, float) and change.new not in kind.codes
            if (
                is_amount
                and len(feature.usual_cuts)
                and abs(float(change.new or 0)) > FAR_OUT * feature.usual_size
            ):
                label = words.capital(self.names.feature(change.feature))
                yield Paragraph(
                    f"{label} is far past what the model knows. Check its unit.", "warning"
                )
        if stale := words.joined(map(self.names.feature, case.stale)):
            text = f"The record's {stale} doesn't follow from its other values. Check the record."
            yield Paragraph(text, "warning")

    def decision(self, case: Case) -> Iterator[Block]:
        if case.recorded:
            is_contrary = case.standing and (case.recorded == "approved") == case.is_refused
            against = ", against the model" * bool(is_contrary and not case.corrections)
            yield Paragraph(f"The lender {case.recorded} this person{against}.")
        elif self.run.manifest.settings.population.recorded:
            yield Paragraph("The lender recorded neither an approval nor a refusal.")
        if case.status == "invalid":
            yield Paragraph(f"This row could not be read: {case.problem}.")
        elif case.standing is None:
            yield Paragraph(f"This row is not audited: {case.problem}.")
        else:
            verdict = VERDICTS[case.status].format(bound=words.number(case.lower_bound))
            if case.recorded == "approved":
                verdict = verdict.replace("They are refused by the model", "The model would refuse")
            yield Paragraph(f"This person has {self.standing(case.standing)}.\n{verdict}")

    def standing(self, standing: Standing) -> str:
        decision = self.run.manifest.decision
        result = wording.prediction(decision, standing.score)
        text = f"a prediction of {result}"
        if decision.link == "points":
            cutoff = f", against a cut-off of {standing.threshold:,.10g}"
            text = f"{result} points{cutoff * (decision.window().high == math.inf)}"
        elif decision.target is None:
            text = (
                f"a probability of {result}, against a threshold of {100 * standing.threshold:.6g}%"
            )
        failed = words.joined(standing.failed)
        return f"{text}, and fails the requirement {failed}" if failed else text

    def reasons(self, case: Case) -> Iterator[Block]:
        manifest = self.run.manifest
        source = manifest.profile.reasons.source if manifest.profile.reasons else "data"
        others = OTHERS[manifest.settings.reasons.against]
        others += " in the reference data" if source == "reference" else " in this run"
        if case.reasons:
            against = "the model's own scale" if source == "model" else others
            yield Paragraph(f"The model's principal reasons, against {against}:")
            yield Bullets([reason.in_words for reason in case.reasons])

    def plan(self, plan: Plan) -> Iterator[Block]:
        yield Bullets([wording.in_words(change, self.names) for change in plan.changes])
        if plan.effects:
            yield Paragraph("What follows:")
            yield Bullets([wording.in_words(change, self.names) for change in plan.effects])

    def end_of_plans(self, case: Case) -> Iterator[Block]:
        if case.has_all_plans is not None:
            is_all = case.has_all_plans
            yield Paragraph(
                "No other alternative exists." if is_all else "The search limit ends this list."
            )

    def obstacles(self, obstacles: Obstacles | None) -> Iterator[Block]:
        if obstacles is None:
            return
        manifest, names = self.run.manifest, self.names
        if obstacles.best:
            reach = "within reach" if obstacles.best[1] else "found before the search limit"
            best = wording.standing(manifest.decision, obstacles.best[0])
            yield Paragraph(f"The best {reach} is {best}.")
        if margin := manifest.policy.margin:
            yield Paragraph(f"A plan must clear approval by a margin of {margin:g}.")
        if obstacles.barriers:
            yield Paragraph("They would have a way back without any one of these:")
            yield Bullets(list(map(words.capital, obstacles.barriers)))
        elif obstacles.is_proven:
            yield Paragraph("No one rule that was tried stands in the way alone.")
        rows = [
            [names.feature(x.feature), names.value(x.feature, x.value), words.signed(x.effect)]
            for x in obstacles.weights
        ]
        if rows:
            caption = "These fixed features hold them back most, against an average person."
            yield Table(caption, ["Feature", "Value", "Effect on the score"], rows, 2)

    def as_json(self, case: Case) -> str:
        def changes(each: tuple[wording.Change, ...] | list[wording.Change]) -> list[dict]:
            return [change._asdict() for change in each]

        def standing(of: Standing | None) -> dict:
            return of._asdict() if of else dict.fromkeys(Standing._fields)

        plain = "row", "id", "status", "problem", "recorded", "cost", "lower_bound"
        document = {key: getattr(case, key) for key in plain} | standing(case.standing)
        document["reasons"] = [reason._asdict() for reason in case.reasons]
        document["plans"] = [
            {"cost": x.cost, "changes": changes(x.changes), "effects": changes(x.effects)}
            | standing(x.standing)
            for x in case.plans
        ]
        document["corrections"] = changes((*case.corrections, *case.followers))
        document["limits"], document["stale"] = list(case.limits), list(case.stale)
        document["barriers"] = case.obstacles.barriers if case.obstacles else []
        document["obstacles"] = (
            [x._asdict() for x in case.obstacles.weights] if case.obstacles else []
        )
        return json.dumps(as_json_can_hold(document), indent=1, allow_nan=False)
