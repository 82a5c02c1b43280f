"""Inputs and runs in a real S3 server."""

import gzip
import io
import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from audits import COMMAND, command, differing_tables, wait_for
from lender import Lender, applicants
from object_store import SECRET, client_settings, free_port, minio
from recourse_engine import InputError, RunError, open_run, run_audit
from recourse_engine.store import lock

SETTINGS = {"search": {"partition_rows": 200}, "what_if": {"dependence": False}}
SETTINGS["population"] = {"outcome": {"column": "late", "good": [0]}}


@pytest.fixture(scope="module")
def local(ebm, tmp_path_factory):
    lender = Lender(tmp_path_factory.mktemp("local"), ebm, applicants(1200).sort("region"))
    run_audit(lender.audit(**SETTINGS), out=lender.folder / "run", workers=1)
    return lender


def test_every_command_works_in_the_store(bucket, local, cli, tmp_path):
    for (region,), people in local.data.group_by("region"):
        people.drop("region").write_parquet(buffer := io.BytesIO(), row_group_size=130)
        (bucket / f"people/region={region}/a.parquet").write_bytes(buffer.getvalue())
    (bucket / "people/_SUCCESS").write_bytes(b"")
    (bucket / "model.json").write_bytes((local.folder / "model.json").read_bytes())
    audit = local.audit(model=bucket / "model.json", data=bucket / "people", **SETTINGS)
    out = bucket / "runs/first"
    for arguments in (
        ["run", audit, "--out", out, "--direct", "--workers", 1],
        ["run", audit, "--out", out, "--direct", "--data", bucket / "people/*/*.parquet"],
        ["init", bucket / "model.json", bucket / "people", "--out", tmp_path / "draft.toml"],
        ["explain", out, "A000003"],
        ["trend", out.parent, "--out", bucket / "trend"],
        ["compare", local.folder / "run", out, "--out", bucket / "changes.html"],
        ["export", out, bucket / "refused.csv"],
        ["alternatives", out, "--out", bucket / "others", "--edits", 1, "--workers", 1],
    ):
        status, said = cli(*arguments)
        assert status == 0, said
    assert differing_tables(out, local.folder / "run") == [] and not (out / "work").exists()
    assert 'data = "s3://audits/people"' in (tmp_path / "draft.toml").read_text()
    assert (
        SECRET not in (out / "manifest.json").read_text() and open_run(str(out)).summary["counts"]
    )
    (out / "report.pdf").write_bytes(b"signed")
    assert "report.pdf was changed" in cli("verify", out, "--sample", 0)[1]
    assert "kept-" in cli("report", out)[1] and next(out.glob("kept-*")).read_bytes() == b"signed"
    status, said = cli("verify", out, "--sample", 1)
    assert status == 0 and "not checked" not in said, said


def test_packed_csv_and_tables_go_through_the_store(bucket, local):
    (bucket / "people.csv.gz").write_bytes(gzip.compress(local.data.write_csv().encode()))
    expected = open_run(local.folder / "run").table("outcomes")["cost"]
    for name, data in (("csv", "s3://audits/people.csv.gz"), ("table", local.data)):
        run = run_audit(local.audit(), data=data, out=f"s3://audits/runs/{name}", workers=1)
        assert run.table("outcomes")["cost"].equals(expected)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("s3://audits/mine", "something other than a run"),
        ("s3://nowhere/run", "no bucket 'nowhere'"),
        (f"s3://key:{SECRET}@audits/run", "holds credentials"),
    ],
)
def test_a_place_that_cannot_be_used_is_named(bucket, local, cli, out, message):
    (bucket / "mine/notes.txt").write_bytes(b"mine")
    status, said = cli("run", local.audit(), "--out", out, "--direct")
    assert status == 2 and message in said and SECRET not in said
    assert [path.name for path in (bucket / "mine").iterdir()] == ["notes.txt"]


def test_a_wrong_key_gets_a_plain_message(bucket):
    result = command(
        "verify", bucket / "runs/first", env=os.environ | {"AWS_SECRET_ACCESS_KEY": "x"}
    )
    assert result.returncode == 2 and "the object store refused" in result.stderr


def test_a_live_lease_is_kept_and_a_silent_one_is_taken_over(bucket, monkeypatch):
    monkeypatch.setattr(lock, "SECONDS_BETWEEN_BEATS", 0.05)
    folder = bucket / "leased"
    with lock.locked(folder):
        with pytest.raises(InputError, match="Another run is writing"), lock.locked(folder):
            pass
        (folder / lock.LOCK / "2").write_bytes(b"of a run that then died")
        with pytest.raises(RunError, match="taken over"):
            lock.require_still_held()
    monkeypatch.setattr(lock, "SECONDS_OF_SILENCE", 0.3)
    with lock.locked(folder):
        monkeypatch.setattr(lock, "_last_lease", lambda _: 2)  # a rival who looked just before
        with pytest.raises(InputError, match="Another run is writing"), lock.locked(folder):
            pass


def test_a_store_that_stalls_and_then_vanishes_leaves_a_run_that_resumes(bucket, local, tmp_path):
    port, stored = free_port(), tmp_path / "data/audits/run"
    env = os.environ | client_settings(port) | {"AWS_MAX_ATTEMPTS": "1"}
    audit = local.audit(**SETTINGS | {"search": {"partition_rows": 120}})
    arguments = ["run", audit, "--out", "s3://audits/run", "--direct", "--workers", "1"]

    def solved():
        return len(list(stored.glob("work/solve-*")))

    with (
        minio(tmp_path, port) as server,
        subprocess.Popen([COMMAND, *arguments], env=env, stderr=subprocess.PIPE, text=True) as run,
    ):
        wait_for(lambda: solved() >= 2)
        server.send_signal(signal.SIGSTOP)
        before = solved()
        time.sleep(1)
        server.send_signal(signal.SIGCONT)
        wait_for(lambda: solved() >= before + 3)
        server.kill()
        said = run.communicate()[1]
    assert run.returncode == 1 and "the object store kept failing" in said and "To resume" in said
    assert "Traceback" not in said
    with minio(tmp_path, port):
        # The dead run's lease would otherwise take 15 s to be seen as ended.
        script = "from recourse_engine.store import lock; lock.SECONDS_OF_SILENCE = 0.5\n"
        script += "from recourse_flows.cli import main; main()"
        resume = [sys.executable, "-c", script, *arguments]
        again = subprocess.run(resume, env=env, capture_output=True, text=True)
        command("export", "s3://audits/run", tmp_path / "out.parquet", env=env)
    assert again.returncode == 0 and "Resuming" in again.stderr
    expected = open_run(local.folder / "run").table("outcomes")["cost"].drop_nulls()
    assert pl.read_parquet(tmp_path / "out.parquet")["cost"].drop_nulls().equals(expected)
