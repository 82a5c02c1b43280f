"""All that a page may know of a run: what has passed disclosure, and how the run was set up."""

from dataclasses import dataclass, replace

from recourse_engine.analysis.summary import Summary
from recourse_engine.audit_file.sections import AuditFile
from recourse_engine.disclosure.gate import Disclosed
from recourse_engine.disclosure.shown import Shown
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy
from recourse_engine.report.wording.names import Names, names_of
from recourse_engine.store.manifest import Manifest
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.store.summary_files import gate_of


@dataclass(frozen=True)
class Context:
    shown: Shown[Disclosed]
    manifest: Manifest
    judge: Judge
    names: Names
    solver: str

    @property
    def disclosed(self) -> Disclosed:
        return self.shown.value

    @property
    def summary(self) -> Summary:
        return self.shown.value.summary

    @property
    def settings(self) -> AuditFile:
        return self.manifest.settings

    @property
    def policy(self) -> Policy:
        return self.manifest.policy

    @property
    def finished(self) -> str:
        return self.manifest.finished or self.manifest.started


def context_of(run: StoredRun, summary: Summary | None = None) -> Context:
    """By default, of the stored summary."""
    shown = gate_of(run, summary).disclose(run.manifest.settings.statistics)
    names = replace(names_of(run), pools=shown.value.summary.pools)
    return Context(shown, run.manifest, run.judge, names, _routes(run))


def _routes(run: StoredRun) -> str:
    main = run.route(run.manifest.policy)
    routes = {x: run.route(p, run.judge_under(x)) for x, p in run.manifest.scenarios.items()}
    others = [f"{route} under “{name}”" for name, route in routes.items() if route != main]
    return main + (f" ({', '.join(others)})" if others else "")
