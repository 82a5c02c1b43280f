"""What the commands print when they end."""

import sys
from typing import TYPE_CHECKING

from recourse_engine.report import words
from recourse_engine.report.checks import doubts, firmness
from recourse_engine.report.findings import finding_sentence, findings_by_group, left_out, overview
from recourse_engine.run.publish import context_of
from recourse_engine.run.summarising import load_disclosed, run_warnings
from recourse_engine.store.stored_run import StoredRun

if TYPE_CHECKING:
    from recourse_engine.commands.verification import Verification

FINDINGS_SHOWN = 3
HIDDEN_GROUPS = (
    "Warning: The reports hide a very small group, and with it the figures of others from which "
    "its count would follow. To show more, merge small groups in the data, or lower "
    "report.hide_below."
)


def show_result(run: StoredRun) -> int:
    """Returns the number of findings. A terminal is often a log, so small counts stay hidden."""
    disclosed = load_disclosed(run)
    summary = disclosed.summary
    for warning in run_warnings(run, summary)[len(run.manifest.warnings) :]:
        print(words.printable(f"Warning: {warning}"), file=sys.stderr)
    context = context_of(run, summary)
    for warning in (*left_out(summary), *doubts(summary, context)):
        print(words.printable(f"Warning: {warning}"), file=sys.stderr)
    if any(disclosed.hidden_groups.get(spec.name) for spec in run.manifest.attributes):
        print(HIDDEN_GROUPS, file=sys.stderr)
    count = len(disclosed.all_findings)
    lines = [*overview(summary, run.manifest.policy.margin), *firmness(summary, context)]
    if summary.attributes:
        leading = [
            finding_sentence(summary, gaps[0]) for gaps in findings_by_group(summary).values()
        ]
        leading += dict.fromkeys(line["sentence"] for line in disclosed.veiled)
        lines.append(f"{words.counted(count, 'finding')}{', such as:' if leading else '.'}")
        lines += [f"  - {sentence}" for sentence in leading[:FINDINGS_SHOWN]]
    where = f"Report: {run.folder / 'report.html'}", hash_line(run)
    print(words.printable("\n".join([*lines, *where])))
    return count


def hash_line(run: StoredRun) -> str:
    return f"Run hash, to keep apart from the folder: {run.hash}"


def show_verification(run: StoredRun, result: "Verification") -> None:
    kinds = [("ok", result.passed), ("solved", result.notes)]
    kinds += [("not checked", result.skipped), ("DIFFERS", result.differences)]
    lines = [f"{kind:<12}{text}" for kind, texts in kinds for text in texts]
    verdict = "Verified, apart from what was not checked." if result.skipped else "Verified."
    print(
        words.printable(
            "\n".join([*lines, hash_line(run), "Not verified." if result.differences else verdict])
        )
    )
