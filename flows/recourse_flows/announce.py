"""What a run tells Prefect: artifacts and events, with no more in them than the report has."""

import json
import textwrap
import time
import uuid
from pathlib import Path

from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.events import emit_event

from recourse_engine.commands.compare.runs import compare
from recourse_engine.commands.trend.writing import trend
from recourse_engine.documents.text import as_text
from recourse_engine.report.audit.summary_json import keys_of
from recourse_engine.report.comparison.changes import comparison_blocks
from recourse_engine.report.comparison.trend import PAGE
from recourse_engine.report.context import context_of
from recourse_engine.report.wording.conclusions import (
    conclusion_sentence,
    main_conclusions,
)
from recourse_engine.report.wording.findings import (
    finding_sentence,
)
from recourse_engine.report.wording.overview import overview
from recourse_engine.run.progress import STEPS, Progress, Step
from recourse_engine.run.summarise.publish import add_output
from recourse_engine.store.folder import COMPARISON
from recourse_engine.store.stored_run import StoredRun

FINDING_EVENT, ALERT_EVENT = "recourse-audit.finding", "recourse-audit.alert"
TREND = "trend"
SECONDS_BETWEEN_UPDATES = 2


class ProgressArtifact(Progress):
    def __init__(self, onward: Progress) -> None:
        self._onward, self._updated = onward, time.monotonic()
        self._artifact = create_progress_artifact(0.0, "recourse-audit-progress", "Progress")

    def note(self, message: str) -> None:
        self._onward.note(message)

    def step(self, step: Step) -> None:
        self._onward.step(step)
        share = (STEPS.index(step.name) + step.done / step.total) / len(STEPS)
        if share == 1 or time.monotonic() - self._updated > SECONDS_BETWEEN_UPDATES:
            text = ", ".join(filter(None, [step.name, step.time_left]))
            update_progress_artifact(self._artifact, 100 * share, text)  # type: ignore[arg-type]
            self._updated = time.monotonic()


def findings(run: StoredRun) -> None:
    context = context_of(run)
    found = context.disclosed.findings
    lines = [keys_of(gap) | {"sentence": finding_sentence(gap, context)} for gap in found]
    text = [
        *overview(context),
        *(conclusion_sentence(x, context) for x in main_conclusions(context)),
    ]
    text += [f"Findings: {len(lines)}.", f"Run folder: {run.folder}", f"Run hash: {run.hash}"]
    _post_text("recourse-audit-summary", "\n".join(text))
    if lines:
        create_table_artifact(lines, "recourse-audit-findings", "Findings")
    for line in lines:
        emit_event(FINDING_EVENT, _resource(run), payload=line | {"folder": str(run.folder)})


def comparison(old: StoredRun, new: StoredRun) -> StoredRun:
    text = as_text(comparison_blocks(compare(old, new)))
    _post_text("recourse-audit-comparison", text)
    return add_output(new, COMPARISON, f"{text}\n".encode())


def alerts(reports: Path, run: StoredRun) -> None:
    """Refreshes the trend. One event has all the alerts that are new in this run's period."""
    found = trend(reports, reports / TREND)
    period = next((x.label for x in found.periods if x.folder == run.folder.name), None)
    if new := [alert._asdict() for alert in found.alerts if alert.period == period]:
        payload = {"period": period, "alerts": new, "page": str(reports / TREND / PAGE)}
        once = uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(payload))  # a retry sends the same id
        emit_event(ALERT_EVENT, _resource(run), payload=payload, id=once)


def _resource(run: StoredRun) -> dict[str, str]:
    return {
        "prefect.resource.id": f"recourse-audit.run.{run.folder.name}",
        "prefect.resource.name": run.manifest.settings.report.title,
    }


def _post_text(key: str, text: str) -> None:
    """As a block of code, in which Markdown reads nothing as markup."""
    create_markdown_artifact(textwrap.indent(text, "    ", lambda _: True), key)
