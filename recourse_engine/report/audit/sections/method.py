"""The report's closing sections: method, limits and provenance."""

import hashlib
from collections.abc import Iterator
from pathlib import PurePath

from recourse_engine import words
from recourse_engine.documents.blocks import Block, Bullets, Heading, Paragraph, Table
from recourse_engine.report.audit.section import APPENDIX, Section
from recourse_engine.report.audit.sections.features import sample_sentence
from recourse_engine.report.context import Context

MOST_FILES = 6
LIMITS = (
    "This report measures. It passes no legal verdict: a finding is not proof of unlawful "
    "discrimination, and having none is not proof of fairness.",
    "Plans describe the model, not what causes repayment. A person who follows one wins this "
    "model's approval, and may be no more likely to repay.",
    "Plans are not adverse-action reasons, and must not be given to applicants as such.",
    "“No recourse” and every cost hold under the rules above. Other rules give other figures. "
    "Unless a rule links them, features change independently, though in life one change may bring "
    "another.",
    "Costs are those of people who have a plan. A group can have low costs because its hardest "
    "cases have no plan at all.",
    "A gap is adjusted for other differences between the groups only where it says “like "
    "for like”.",
)
ESTIMATED_MEMBERSHIP = (
    "Where membership is estimated, the calibrated estimate leads. It has no bias if the "
    "probabilities are right on average and say nothing else about the outcome. If what they rest "
    "on, such as an address, also bears on the score, it usually overstates the gap. The tables "
    "of groups, and any gap that has no calibrated estimate, weight each person by their "
    "probability. That blurs the groups, so those gaps usually come out too small, and their "
    "intervals don't include this bias."
)


def _closing(context: Context) -> Iterator[Block]:
    yield Heading("Method", 3)
    yield Bullets(list(_method(context)))
    yield Heading("Limits", 3)
    estimated = any(split.is_estimated for split in context.summary.splits)
    yield Bullets([*LIMITS, *[ESTIMATED_MEMBERSHIP] * estimated])
    yield Heading("Provenance", 3)
    yield Paragraph(
        "With the run's folder, the command “recourse-audit verify” checks these hashes, every "
        "plan and every figure."
    )
    yield Table("Inputs and software", ["Item", "Value"], list(_provenance(context)), 2)


def _method(context: Context) -> Iterator[str]:
    settings, unproven = context.settings.statistics, context.summary.unproven
    by_ratio = (
        f" So is a ratio of {settings.min_rate_ratio or 0:g} either way between approval rates, or "
        "between the shares with no way back."
    ) * bool(settings.min_rate_ratio)
    yield (
        f"For each refused person{f' but {unproven:,}' if unproven else ''}, an exact search found "
        "the cheapest allowed plan that the model approves, or proved that there is none. Each "
        "plan was scored again before it counted."
    )
    yield (
        "A person is undecided if the search reached its limit before any plan. They never count "
        "as having no recourse. Intervals widen to cover whatever an unproven person might turn "
        "out to be. A finding that holds only on the best plans found says so."
    )
    yield (
        "An interval says how far a figure could differ among other people drawn like these: "
        "Wilson's for rates, Student's with Hall's correction for means, and Hutson's for "
        "quantiles. Those of gaps combine the two groups' intervals."
    )
    yield (
        f"A gap is a finding if it is significant at {100 * settings.significance:g}% after Holm's "
        "correction for all comparisons together, and material: at least "
        f"{100 * settings.min_rate_gap:g} percentage points for a rate, or a ratio of "
        f"{settings.min_cost_ratio:g} either way for a cost.{by_ratio} A comparison is not "
        f"tested if either "
        f"side has fewer than {settings.min_group_size} people."
    )
    yield (
        f"The audit has {words.counted(len(context.disclosed.findings), 'finding')}. A conclusion "
        "gathers those of one group. A pair of attributes gets its own only if its gap is larger "
        "than the two alone explain. Conclusions are ranked by their size times the people "
        "affected."
    )
    if context.manifest.scenarios:
        yield (
            "Under each scenario, each finding was tested again on its own. It holds if it is "
            "still significant and material in the same direction. " + sample_sentence(context)
        )
    if context.disclosed.hides_anything:
        yield (
            f"A group's counts from 1 to {context.settings.report.hide_below - 1} are hidden, "
            "with the figures that rest on them. Some larger counts are hidden too, so that the "
            "small ones can't be worked out from the totals. Tiny groups are pooled, with a larger "
            "one if need be."
        )


def _provenance(context: Context) -> Iterator[list[str]]:
    yield ["Finished", context.finished]
    inputs, versions = context.manifest.inputs, context.manifest.versions.items()
    roles = [("Model", [inputs.model]), ("Other model", list(inputs.other_models.values()))]
    for role, sources in (*roles, ("Data", inputs.data), ("Reference data", inputs.reference)):
        # Without its folders: a hive folder is named after people's values.
        files = [(PurePath(source.name).name, source.sha256) for source in sources]
        if len(files) > MOST_FILES:
            digest = hashlib.sha256("".join(each for _, each in files).encode()).hexdigest()
            files = [(f"{len(files):,} files; this is the hash of their joined hashes", digest)]
        yield from ([role, f"{name}\nSHA-256 {digest}"] for name, digest in files)
    model = context.judge.model
    yield [
        "Kind of model",
        f"{model.kind}, {words.counted(len(model.shown_inputs), 'input')}"
        + f", {words.counted(*model.size)}" * (not model.head),
    ]
    yield [
        "Solver",
        f"{context.solver}, at most {context.settings.search.node_limit:,} nodes a person",
    ]
    yield ["Software", ", ".join(f"{name} {version}" for name, version in versions)]


METHOD = Section(APPENDIX + 70, _closing)
