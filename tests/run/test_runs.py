"""Runs without Prefect: the same tables however they are split, stopped or resumed."""

import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from audits import COMMAND, command, differing_tables, wait_for
from lender import FEATURES, Lender, applicants, fit
from recourse_engine import InputError, run_audit
from recourse_engine.run.opening import open_job
from recourse_engine.run.request import make_request

MANY_PARTITIONS = {"search": {"partition_rows": 50}, "what_if": {"sample": 300}}


@pytest.fixture(scope="module")
def unbroken(ebm, tmp_path_factory):
    """An audit that is long enough to interrupt, and the folder of a run that wasn't."""
    lender = Lender(tmp_path_factory.mktemp("unbroken"), ebm, applicants(2000))
    audit = lender.audit(**MANY_PARTITIONS)
    return audit, run_audit(audit, out=lender.folder / "run", workers=1).folder


@contextmanager
def under_way(audit, out):
    """Yields a run that has solved some partitions, and its child processes."""
    arguments = [COMMAND, "run", audit, "--out", out, "--direct", "--workers", "2"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            wait_for(lambda: len(list(out.glob("work/solve-*.json"))) >= 5)
            yield process, psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def test_the_tables_do_not_depend_on_workers_or_partitions(unbroken, lender):
    lender.save(applicants(2000))
    audit = lender.audit(**MANY_PARTITIONS | {"search": {"partition_rows": 777}})
    run = run_audit(audit, out=lender.folder / "run", workers=2)
    assert differing_tables(run.folder, unbroken[1]) == []


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_keeps_its_partitions_and_resumes(unbroken, tmp_path, stop):
    audit, out = unbroken[0], tmp_path / "run"
    with under_way(audit, out) as (process, children):
        # Ctrl-C reaches the whole group. A kill reaches the parent alone.
        os.killpg(process.pid, stop) if stop == signal.SIGINT else process.send_signal(stop)
        message = process.communicate()[1]
    assert children and wait_for(lambda: have_ended(children))
    if stop != signal.SIGKILL:
        assert process.returncode == 1 and "To resume" in message and "Traceback" not in message
    assert not (out / "manifest.json").exists()
    receipts = [json.loads(path.read_text()) for path in out.glob("work/solve-*.json")]
    kept = {name: (out / name).stat().st_mtime_ns for files, *_ in receipts for name in files}
    run_audit(audit, out=out, workers=1)
    assert kept and kept == {name: (out / name).stat().st_mtime_ns for name in kept}
    assert differing_tables(out, unbroken[1]) == []


def test_a_worker_that_dies_is_replaced(unbroken, tmp_path):
    with under_way(unbroken[0], tmp_path / "run") as (process, children):
        next(child for child in children if "popen_loky" in " ".join(child.cmdline())).kill()
        process.communicate()
    assert process.returncode == 0
    assert differing_tables(tmp_path / "run", unbroken[1]) == []


def test_a_write_that_fails_leaves_a_run_that_resumes(unbroken, tmp_path):
    def cap_file_size():  # the model's copy fits, and the report doesn't
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    arguments = ["run", unbroken[0], "--out", tmp_path / "run", "--direct", "--workers", 1]
    failed = command(*arguments, preexec_fn=cap_file_size)
    assert failed.returncode == 1 and "To resume" in failed.stderr
    assert "File too large" in failed.stderr and "Traceback" not in failed.stderr
    assert not (tmp_path / "run" / "report.html").exists()
    assert "Resuming: 40 of 40" in command(*arguments).stderr
    assert differing_tables(tmp_path / "run", unbroken[1]) == []


@pytest.mark.parametrize("changed", ["model", "data", "setting"])
def test_other_inputs_are_never_mixed_into_a_run(lender, changed):
    lender.solve()
    features = FEATURES | ({"late": {}} if changed == "setting" else {})
    if changed == "model":
        fit(lender.data).to_json(lender.folder / "model.json")
    if changed == "data":
        lender.save(applicants(600, seed=1))
    with pytest.raises(InputError, match=f"other inputs: .*{changed}"):
        run_audit(lender.audit(features=features), out=lender.folder / "solve-1")


def test_a_damaged_partition_is_solved_again(lender):
    expected = lender.solve().outcomes
    (lender.folder / "solve-1" / "outcomes" / "part-000000.parquet").write_bytes(b"PAR1")
    run = run_audit(lender.audit(), out=lender.folder / "solve-1")
    assert run.table("outcomes").equals(expected)


def test_two_runs_cannot_share_a_folder(lender):
    audit, out = lender.audit(), lender.folder / "run"
    with open_job(make_request(audit, None, None, None, 1), out):
        second = command("run", audit, "--out", out, "--direct")
    assert second.returncode == 2 and "Another run is writing" in second.stderr


def test_repeating_a_finished_run_solves_nothing(finished, cli):
    audit, before = finished.folder.parent / "audit.toml", finished.report.stat().st_mtime_ns
    status, text = cli("run", audit, "--out", finished.folder, "--fail-on-findings")
    assert status == 3 and "nothing was solved" in text
    assert finished.report.stat().st_mtime_ns == before


def test_workers_and_help_import_nothing_slow():
    def loaded(module):
        script = f"import sys, {module}; print(*sys.modules)"

        return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert not loaded("recourse_engine.run.execute.stages") & {"prefect", "interpret", "matplotlib"}
    assert not loaded("recourse_flows.cli") & {"prefect", "numpy", "polars"}
    assert not loaded("recourse_engine.run.opening") & {"numba", "scipy", "pandas"}


def test_a_cache_that_cannot_be_written_to_is_still_used(tmp_path):
    script = """
from recourse_engine.solve.compiler.jit import entry
double = entry(lambda x: 2 * x)
print(double(2), sum(double.stats.cache_hits.values()))
"""
    (tmp_path / "kernel.py").write_text(script)
    # Root may write anywhere, until it gives up that capability.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    run = [*as_user, sys.executable, tmp_path / "kernel.py"]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert subprocess.check_output(run, env=env, text=True) == "4 0\n"
    for folder in (tmp_path / "cache", *(tmp_path / "cache").iterdir()):
        folder.chmod(0o555)
    assert subprocess.check_output(run, env=env, text=True) == "4 1\n"
