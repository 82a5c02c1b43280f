"""What a finished run has to tell whoever started it."""

import warnings
from collections.abc import Iterator

from recourse_engine.notices import AuditWarning, Code, Notice
from recourse_engine.report.context import Context, context_of
from recourse_engine.report.wording.caveats import blank_records, left_out
from recourse_engine.report.wording.checks import doubts
from recourse_engine.store.stored_run import StoredRun

HIDDEN_GROUPS = Notice(
    Code.hidden_groups,
    "The reports hide a very small group, and with it the figures of others from which its count "
    "would follow.",
    "To show more, merge small groups with groups.merge, or lower report.hide_below.",
)


def late_notices(context: Context) -> Iterator[Notice]:
    """Those that only the results show. The manifest has the others."""
    yield from context.summary.notices[len(context.manifest.notices) :]
    for code, sentences in (
        (Code.uneven_groups, left_out),
        (Code.blank_records, blank_records),
    ):
        yield from (Notice(code, sentence) for sentence in sentences(context))
    yield from doubts(context)
    if any(context.disclosed.hidden_groups[x.attributes] for x in context.summary.single_splits):
        yield HIDDEN_GROUPS


def all_notices(run: StoredRun) -> list[Notice]:
    return [*run.manifest.notices, *late_notices(context_of(run))]


def warn_of_notices(run: StoredRun) -> None:
    """At the line that called `run_audit`."""
    for notice in all_notices(run):
        warnings.warn(notice.with_code, AuditWarning, stacklevel=3)
