"""Whether people could follow the plans, and whether the plans would hold, in sentences."""

from collections.abc import Iterator
from pathlib import PurePath

from recourse_engine import words
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.plans.checks import IMPLAUSIBLE, Check, CheckResult
from recourse_engine.analysis.rows import Figure
from recourse_engine.analysis.summary import Summary
from recourse_engine.notices import Code, Notice
from recourse_engine.report.context import Context

FAULTS = {
    Check.out_of_range: "take a value beyond any in the data",
    Check.breaks_order: "break an ordering that nearly every record keeps",
    Check.breaks_one_hot: "break a one-hot group that nearly every record keeps",
    Check.against_trend: "move a feature against the model's overall trend",
}


def remedy(check: Check, subject: str, context: Context) -> str:
    if check == Check.breaks_order:
        return f"add “{subject}” to [constraints]"
    if check == Check.breaks_one_hot:
        return "make them one feature, with columns"
    if check == Check.out_of_range:
        is_lever = subject in context.policy.features
        return (
            f"narrow features.{subject}.range" if is_lever else f"bound {subject} in [constraints]"
        )
    if any(x.feature == subject and x.direction != "any" for x in context.policy.rules):
        return f"fix features.{subject}, or mend the model where it rewards such a move"
    window = context.judge.decision.window()
    if window.low > -float("inf") and window.high < float("inf"):
        return f"give features.{subject} a direction, if people can move it only one way"
    rises = (context.manifest.profile.trends[subject] > 0) == (window.high == float("inf"))
    return f'set features.{subject}.change = "{"increase" if rises else "decrease"}"'


def result_of(
    summary: Summary, check: Check, subject: str | None = None, group: Group = OVERALL
) -> CheckResult | None:
    results = summary.rows(CheckResult, group)
    return next((x for x in results if (x.check, x.subject) == (check, subject)), None)


def by_subject(summary: Summary, check: Check) -> dict[str, CheckResult]:
    """Those that most people fail come first."""
    results = sorted(summary.rows(CheckResult), key=lambda result: -result.failed)
    return {x.subject: x for x in results if x.check == check and x.subject}


def doubts(context: Context) -> Iterator[Notice]:
    """That the rules allow what nobody could do."""
    for check in IMPLAUSIBLE:
        if (result := result_of(context.summary, check)) and result.failed:
            subject = next(iter(by_subject(context.summary, check)))
            yield Notice(
                Code.doubtful_plans,
                f"{result.failed:,} of the {result.people:,} plans "
                f"({words.percent(result.value.value)}) {FAULTS[check]}, most often {subject}.",
                f"To stop that, {remedy(check, subject, context)}.",
            )


def firmness(context: Context) -> Iterator[str]:
    summary = context.summary
    if result := result_of(summary, Check.fails_overshoot):
        yield (
            f"{words.percent(surviving(result).value)} of the plans still win if the person goes "
            f"up to {100 * context.settings.what_if.overshoot:g}% further than asked."
            + _unknown(result)
        )
    for path, result in by_subject(summary, Check.fails_other_model).items():
        share = words.percent(surviving(result).value)
        yield f"{share} of the plans also win under {PurePath(path).name}."


def surviving(result: CheckResult) -> Figure:
    failed, low, high = result.value
    return Figure(1 - failed - result.unproven / (result.people or 1), 1 - high, 1 - low)


def _unknown(result: CheckResult) -> str:
    return f" For {result.unproven:,} more the limit came first." * bool(result.unproven)


def reasons_sentence(summary: Summary, group: Group) -> str:
    sentences = (
        (Check.reasons_fixed, "of the refused can change none of the reasons for their refusal."),
        (
            Check.plan_misses_reasons,
            "of the cheapest plans change none of the reasons for the refusal.",
        ),
    )
    return " ".join(
        f"{words.percent(result.value.value)} {text}"
        for check, text in sentences
        if (result := result_of(summary, check, None, group)) and result.failed
    )
