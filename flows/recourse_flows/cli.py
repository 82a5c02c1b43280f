"""The command line. Each command imports what it needs itself, so that `--help` is quick."""

import os
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter, validators

from recourse_engine.errors import InputError, is_from_store, safe_message
from recourse_engine.places import as_path

DONE, FAILED, BAD_INPUT, FINDINGS = range(4)
SolverName = Literal["search", "milp"]

app = App(
    name="recourse-audit",
    help="Find each refused person's cheapest way to approval, or prove that there is none.",
    help_epilogue="Exit status: 0 done, 1 failed, 2 bad input or usage, 3 findings (if asked for).",
    help_format="plaintext",
    version=lambda: version("recourse-audit"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


@app.command(sort_key=1)
def run(
    audit: Path,
    /,
    *,
    out: Path | None = None,
    data: Path | None = None,
    period: str | None = None,
    workers: int | None = None,
    solver: SolverName | None = None,
    direct: bool = False,
    dask: str | None = None,
    reuse: Path | None = None,
    fail_on_findings: bool = False,
) -> int:
    """Run an audit as a Prefect flow.

    Parameters
    ----------
    audit
        The audit file.
    out
        The run folder, in which an unfinished run is resumed. Default: a new one under reports/.
    data
        A file, folder or glob to audit in place of the audit file's data.
    period
        What the report and a trend call this run's period.
    workers
        Worker processes. Default: one for each core.
    solver
        Default: the audit file's, or else search.
    direct
        Run the same stages without Prefect, which starts sooner.
    dask
        The address of a Dask scheduler to run the partitions on.
    reuse
        A run of this audit under a lower search.node_limit. Only its unproven rows are solved.
    fail_on_findings
        Exit with 3 if a gap is flagged.
    """
    from recourse_engine.run.job import run_direct
    from recourse_engine.run.opening import open_job
    from recourse_engine.run.request import make_request
    from recourse_flows.launch import check_dask, run_with_prefect
    from recourse_flows.progress import progress_of

    if direct and dask is not None:
        raise InputError("--dask runs Prefect's tasks, so it doesn't fit --direct.")
    check_dask(dask, workers)
    request = replace(make_request(audit, data, solver, None, workers), period=period)
    with open_job(request, out, reuse) as job:
        for notice in job.run.manifest.notices:
            _tell(f"Warning: {notice.with_code}")
        if job.is_finished:
            _tell(f"{job.run.folder} already holds this run, so nothing was solved.")
        elif direct:
            with progress_of(shows_bars=True) as progress:
                run_direct(job, progress)
        else:
            run_with_prefect(job, audit, dask, shows_bars=True)
    from recourse_flows.results import show_result

    return FINDINGS if show_result(job.run) and fail_on_findings else DONE


@app.command(sort_key=2)
def init(
    model: Path,
    data: Path,
    /,
    *,
    out: Path | None = None,
    trust_pickle: bool = False,
    decimal: Literal[".", ","] | None = None,
    missing: list[str] | None = None,
    percent: Literal["points", "fraction"] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    escape: str | None = None,
) -> None:
    """Draft a commented audit file.

    Parameters
    ----------
    model
        The model's file: an EBM, boosted trees, a scorecard or a pickle.
    data
        A Parquet or CSV file, a folder or a glob.
    out
        A new file to write the draft to. Default: standard output.
    trust_pickle
        Load a pickled model, which runs its code.
    decimal
        The decimal mark of a CSV file, if its numbers leave that open.
    missing
        A word that means no value in a CSV file. Repeat it for each.
    percent
        Whether 13.5% in a CSV file is 13.5 or 0.135.
    separator
        The character between a CSV file's cells, if it is no comma, semicolon, tab or bar.
    encoding
        That of a CSV file, if it is not UTF-8.
    escape
        The character that a CSV file puts before a quote inside a cell.
    """
    from recourse_engine.commands.draft.audit import draft
    from recourse_engine.store.folder import require_new, write_new

    if out:
        require_new(out := as_path(out))
    csv: dict[str, object] = {"decimal": decimal, "missing": missing, "percent": percent}
    csv |= {"separator": separator, "encoding": encoding, "escape": escape}
    given = {key: value for key, value in csv.items() if value is not None}
    text, warnings = draft(
        as_path(model), as_path(data), out.parent if out else None, trust_pickle, given
    )
    if out:
        write_new(out, text.encode())
        _tell(f"Wrote {out}.")
    else:
        sys.stdout.buffer.write(text.encode())
    for warning in warnings:
        _tell(f"Warning: {warning}")
    _tell("The draft's rules, groups and decision are guesses: review them.")


@app.command(sort_key=3)
def explain(
    run: Path,
    id: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    row: bool = False,
    set: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    fix: list[str] | None = None,
    json: bool = False,
    letter: Path | None = None,
    template: Path | None = None,
    arithmetic: bool = False,
) -> None:
    """Show one person's case: the decision, its reasons and the plans.

    Parameters
    ----------
    run
        The run folder.
    id
        The person's id, or their row number if the audit names no id.
    row
        ID is a row number, as is needed where people share an id.
    set
        COLUMN=VALUE. Decide and solve again with this value corrected. Repeat it for each.
    fix
        Solve again without this lever. Repeat it for each.
    json
        Print the case as JSON.
    letter
        A new file for their letter, that ends in .html or .pdf.
    template
        Your own template for the letter.
    arithmetic
        Also show what each change adds to the score.
    """
    from recourse_engine.commands.cases import explain
    from recourse_engine.commands.cases.building import Cases
    from recourse_engine.commands.cases.finding import rows_with_id
    from recourse_engine.documents.text import as_text
    from recourse_engine.store.stored_run import StoredRun

    if template and not letter:
        raise InputError("--template needs --letter.")
    cases = Cases(StoredRun.finished(run))
    rows = rows_with_id(cases.run, id, row)
    if not (set or fix or json or letter):
        print(explain.explain(cases, rows, arithmetic))
        return
    case = explain.case_of(cases, rows, explain.edits_from(cases.run, set or (), fix or ()))
    if letter:
        explain.write_letter(cases, case, as_path(letter), template and as_path(template))
        _tell(f"Wrote {as_path(letter)}. It holds personal data.")
    print(cases.account.as_json(case) if json else as_text(cases.account.blocks(case, arithmetic)))


@app.command(sort_key=3.1)
def review(
    run: Path,
    /,
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 0,
    template: Path | None = None,
) -> None:
    """Serve a page for working through people's cases, until stopped.

    Parameters
    ----------
    run
        The run folder, which is only read.
    port
        On this machine. 0 takes any that is free.
    template
        Your own template for the letters.
    """
    from recourse_engine.commands.review.serving import serve
    from recourse_engine.store.stored_run import StoredRun

    def announce(address: str) -> None:
        _tell("Open this address. Whoever has it can read the run's people. Ctrl-C stops it.")
        print(address, flush=True)

    with suppress(KeyboardInterrupt):
        serve(StoredRun.finished(run), port, template and as_path(template), announce)


@app.command(sort_key=8.1)
def letters(run: Path, /, *, out: Path, pdf: bool = False, template: Path | None = None) -> None:
    """Write the letter of everyone who was refused.

    Parameters
    ----------
    run
        The run folder.
    out
        A new folder. It will hold personal data.
    pdf
        Write PDF files, in place of web pages.
    template
        Your own template.
    """
    from recourse_engine.commands.cases.letters import write_letters
    from recourse_engine.store.stored_run import StoredRun

    given = as_path(out), "pdf" if pdf else "html", template and as_path(template)
    _tell("\n".join(write_letters(StoredRun.finished(run), *given)))


@app.command(sort_key=4)
def report(run: Path, /, *, fail_on_findings: bool = False) -> int:
    """Rebuild the summary and the reports without solving.

    Parameters
    ----------
    run
        The run folder.
    fail_on_findings
        Exit with 3 if a gap is flagged.
    """
    from recourse_engine.run.summarise.publish import republish
    from recourse_flows.results import show_result

    return FINDINGS if show_result(republish(as_path(run), _tell)) and fail_on_findings else DONE


@app.command(sort_key=5)
def verify(
    run: Path,
    /,
    *,
    data: Path | None = None,
    sample: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 10,
    hash: str | None = None,
    trust_pickle: bool = False,
) -> int:
    """Check a stored run against its inputs.

    Parameters
    ----------
    run
        The run folder.
    data
        Where the data is now, if it has moved.
    sample
        How many people of each status the other solver solves again.
    hash
        The run hash that you kept. Any other is a difference.
    trust_pickle
        Load the run's model, if it can only be called. That runs its code.
    """
    from recourse_engine.commands.verify.whole_run import verify
    from recourse_engine.store.stored_run import StoredRun
    from recourse_flows.results import show_verification

    stored = StoredRun.finished(run)
    result = verify(stored, data and as_path(data).absolute(), sample, hash, trust_pickle)
    show_verification(stored, result)
    return FAILED if result.differences else DONE


@app.command(sort_key=6)
def compare(
    old: Path, new: Path, /, *, out: Path | None = None, fail_on_findings: bool = False
) -> int:
    """Test what changed between two runs, and say why.

    Parameters
    ----------
    old
        The earlier run folder.
    new
        The later run folder.
    out
        A new file for the comparison, that ends in .html or .json.
    fail_on_findings
        Exit with 3 if a gap is wider.
    """
    from recourse_engine.analysis.over_time.changes import Change
    from recourse_engine.commands.compare.runs import compare
    from recourse_engine.documents.pages import as_html
    from recourse_engine.documents.text import as_text
    from recourse_engine.report.comparison.changes import TITLE, comparison_blocks, comparison_json
    from recourse_engine.store.folder import require_new, write_new
    from recourse_engine.store.stored_run import StoredRun

    if out and out.suffix.lower() not in (".html", ".htm", ".json"):
        raise InputError(f"{out.name} must end in .html or .json.")
    if out:
        require_new(out := as_path(out))
    comparison = compare(StoredRun.finished(old), StoredRun.finished(new))
    blocks = list(comparison_blocks(comparison))
    if out:
        is_json = out.suffix.lower() == ".json"
        write_new(out, comparison_json(comparison) if is_json else as_html(TITLE, "", blocks))
        _tell(f"Wrote {out}.")
    print(as_text(blocks))
    return FINDINGS if fail_on_findings and comparison.with_verdict(Change.wider) else DONE


@app.command(sort_key=6.5)
def trend(folder: Path, /, *, out: Path, fail_on_findings: bool = False) -> int:
    """Chart all the runs in a folder by period, and raise alerts.

    Parameters
    ----------
    folder
        It holds a run folder for each period.
    out
        A folder for the page and the tables. An earlier trend in it is replaced.
    fail_on_findings
        Exit with 3 if the last year has an alert.
    """
    from recourse_engine.commands.trend.writing import trend
    from recourse_engine.report.comparison.trend import PAGE
    from recourse_engine.words import printable

    found = trend(as_path(folder), out := as_path(out))
    for note in found.notes:
        _tell(f"Warning: {note}")
    alerts = [f"  - {alert.sentence}" for alert in found.alerts]
    print(printable("\n".join([found.verdict, *alerts, f"Report: {out / PAGE}"])))
    return FINDINGS if fail_on_findings and alerts else DONE


@app.command(sort_key=7)
def schedule(
    audit: Path,
    /,
    *,
    cron: str,
    timezone: str = "UTC",
    out: Path | None = None,
    data: Path | None = None,
    workers: int | None = None,
    solver: SolverName | None = None,
    dask: str | None = None,
) -> None:
    """Serve an audit on a schedule, until stopped.

    Parameters
    ----------
    audit
        The audit file. Each run reads it anew.
    cron
        When to run, such as '0 2 * * *'.
    timezone
        The time zone of the cron expression, and of {date}.
    out
        It gets a dated folder for each run. Default: reports/ and the audit file's path.
    data
        In place of the audit file's data. {date} stands for the day of the run.
    workers
        Worker processes. Default: one for each core.
    solver
        Default: the audit file's, or else search.
    dask
        The address of a Dask scheduler to run the partitions on.
    """
    from recourse_engine.run.request import make_request
    from recourse_flows.launch import check_dask
    from recourse_flows.schedule import default_folder, serve

    check_dask(dask, workers)
    request = make_request(audit, data, solver, None, workers)
    reports = as_path(out) if out else default_folder(audit)
    serve(request, cron, timezone, reports, dask, lambda text: print(text, flush=True))


@app.command(sort_key=8)
def export(run: Path, file: Path, /) -> None:
    """Write each refused person's reasons and cheapest plan.

    Parameters
    ----------
    run
        The run folder.
    file
        A new file that ends in .csv, .parquet or .xlsx. It will hold personal data.
    """
    from recourse_engine.commands.cases.export import export
    from recourse_engine.store.stored_run import StoredRun

    _tell(export(StoredRun.finished(run), as_path(file)))


@app.command(sort_key=9)
def alternatives(
    run: Path,
    /,
    *,
    out: Path,
    model: list[Path] | None = None,
    edits: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 50,
    workers: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
) -> None:
    """Look for a fairer model, on the same people and at the same approval rate.

    Parameters
    ----------
    run
        The run folder. Its audit must name population.outcome.
    out
        A new folder for the page, the tables and the models.
    model
        Another model of yours. Repeat it for each.
    edits
        The most edited versions of the run's own model to try.
    workers
        Worker processes. Default: one for each core.
    """
    from recourse_engine.commands.alternatives.search import PAGE, alternatives
    from recourse_engine.store.stored_run import StoredRun
    from recourse_engine.words import printable

    out, models = as_path(out), list(map(as_path, model or []))
    result = alternatives(StoredRun.finished(run), out, models, edits, workers)
    print(printable(f"{result}\nReport: {out / PAGE}"))


def _tell(message: str) -> None:
    print(
        "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in message), file=sys.stderr
    )


def exit_status(arguments: list[str]) -> int:
    try:
        return app(arguments, exit_on_error=False) or DONE
    except CycloptsError:  # it has printed its own message
        return BAD_INPUT
    except InputError as error:
        _tell("\n".join(f"Error: {problem}" for problem in error.problems))
        return BAD_INPUT
    except KeyboardInterrupt as stop:
        _tell(" ".join(["Stopped.", *getattr(stop, "__notes__", [])]))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError) as error:
        cause = f"{error.strerror}: {error.filename}"
        _tell(f"Error: {safe_message(error, 'The command') if is_from_store(error) else cause}")
        return BAD_INPUT
    except Exception as error:
        if os.environ.get("RECOURSE_AUDIT_DEBUG"):
            raise
        _tell(f"Error: {safe_message(error, 'The command')}")
    return FAILED


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is a Ctrl-C
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Prefect's own log goes to its server. The terminal gets our messages.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    sys.exit(exit_status(sys.argv[1:]))
