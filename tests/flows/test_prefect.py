"""With a real Prefect server and a real Dask cluster, both on loopback."""

import asyncio
import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime, time, timedelta
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import httpx
import polars as pl
import pytest
import uvicorn

from audits import COMMAND, ROOT, command, differing_tables, wait_for
from lender import Lender, applicants
from object_store import SECRET, free_port
from recourse_engine import open_run, run_audit
from recourse_engine.store.folder import dated_name
from recourse_flows.schedule import default_folder
from recourse_flows.server import _send_what_is_queued
from recourse_flows.server_process import listen, run_until_stopped

BIN = Path(sys.executable).parent
MARKERS = ["marker-id", "marker-level", "marker-unreadable", "marker-group", "987654321", SECRET]


@contextmanager
def running(arguments, env, log):
    with (
        log.open("a") as file,
        subprocess.Popen(
            list(map(str, arguments)), env=env, stdout=file, stderr=file, cwd=log.parent
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def marked(ebm, tmp_path_factory):
    """Data in which two people have values of their own, and one of them can't be read."""
    data = applicants(900).cast({"debt": pl.String})
    for name, value in (("id", 0), ("home", 1), ("region", 3)):
        data = data.with_columns(data[name].scatter(0, MARKERS[value]))
    data = data.with_columns(
        data["debt"].scatter(1, MARKERS[2]), data["income"].scatter([0, 1], -int(MARKERS[4]))
    )
    lender = Lender(tmp_path_factory.mktemp("marked"), ebm, data)
    run_audit(lender.audit(search={"partition_rows": 60}), out=lender.folder / "direct", workers=1)
    return lender.folder


@pytest.fixture(scope="module")
def home(marked):
    """The environment of a Prefect home, after its first run, on the embedded server."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= {"PREFECT_HOME": str(marked / "home"), "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    with socket.socket() as proxy:  # bound but not listening, so a call sent there would fail
        proxy.bind(("127.0.0.1", 0))
        proxied = {key: value for key, value in env.items() if "proxy" not in key.lower()}
        proxied["HTTP_PROXY"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        result = command("run", marked / "audit.toml", "--out", marked / "embedded", env=proxied)
    (marked / "embedded.log").write_text(result.stdout + result.stderr)
    assert result.returncode == 0, result.stderr
    return env


@pytest.fixture(scope="module")
def server(home, marked):
    port = free_port()
    env = home | {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    start = [BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    with running(start, env, marked / "server.log"):
        wait_for(lambda: answers(port))
        yield env


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ask(env, path, **query):
    url = f"{env['PREFECT_API_URL']}/{path}"
    return httpx.post(url, json=query, timeout=60, trust_env=False).raise_for_status().json()


def prefect(env, *arguments, cwd=None):
    result = subprocess.run(
        [BIN / "prefect", *arguments], env=env, cwd=cwd, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def assert_no_record_escaped(folder):
    with closing(sqlite3.connect(folder / "home" / "prefect.db")) as database:
        stored = "\n".join(database.iterdump())
    assert "recourse-audit-summary" in stored and "solve-14" in stored
    shared = [*folder.glob("*.log"), *folder.glob("**/report.html"), *folder.glob("**/*.txt")]
    for text in (stored, *(path.read_text() for path in shared)):
        assert [marker for marker in MARKERS if marker in text] == []


def test_the_embedded_server_starts_on_a_fresh_home_and_behind_a_proxy(home, marked):
    assert differing_tables(marked / "embedded", marked / "direct") == []
    printed = (marked / "embedded.log").read_text()
    assert "Traceback" not in printed and str(marked / "embedded" / "report.html") in printed
    assert_no_record_escaped(marked)


def test_a_deployment_audits_the_days_data_and_compares_it_with_the_last(server, marked):
    (marked / "data").mkdir()
    settings = (marked / "audit.toml").read_text().replace('"model.json"', '"../model.json"')
    (marked / "data" / "taiwan.toml").write_text(settings.replace('"data.', '"../data.'))
    shutil.copytree(marked / "direct", marked / "reports" / "nightly" / "2020-01-01T020000Z")
    env, file = server | {"RECOURSE_AUDIT_DIRECTORY": str(marked)}, ROOT / "flows" / "prefect.yaml"
    prefect(env, "work-pool", "create", "audits", "--type", "process")
    prefect(env, "--no-prompt", "deploy", "--all", "--prefect-file", file, cwd=marked)
    prefect(env, "deployment", "run", "recourse-audit/nightly")
    (marked / "worker.log").write_text(
        prefect(env, "worker", "start", "-p", "audits", "--run-once")
    )
    _, newest = sorted((marked / "reports" / "nightly").glob("2*"))
    assert differing_tables(newest, marked / "direct") == []
    assert "Old plans under the new model" in (newest / "comparison.txt").read_text()
    assert "comparison.txt" in json.loads((newest / "manifest.json").read_text())["outputs"]
    keys = {artifact["key"] for artifact in ask(env, "artifacts/filter")}
    assert keys == {
        f"recourse-audit-{x}" for x in ("progress", "summary", "findings", "comparison")
    }
    wanted = {"event": {"name": ["recourse-audit.finding"]}}
    wanted["resource"] = {"id": [f"recourse-audit.run.{newest.name}"]}
    events = wait_for(lambda: ask(env, "events/filter", filter=wanted)["events"])
    assert any(event["payload"]["group"] == "female" for event in events)
    assert_no_record_escaped(marked)


def test_schedule_serves_a_cron_expression(server, marked):
    out, cron = marked / "scheduled", "0 2 1 1 *"
    serve = [COMMAND, "schedule", marked / "audit.toml", "--cron", cron, "--out", out]
    served = {"deployments": {"name": {"like_": "-audit"}}}
    with running([*serve, "--workers", 1], server, marked / "schedule.log"):
        (deployment,) = wait_for(lambda: ask(server, "deployments/filter", **served))
        assert deployment["schedules"][0]["schedule"]["cron"] == cron
        run = ask(server, f"deployments/{deployment['id']}/create_flow_run")
        ended = {"id": {"any_": [run["id"]]}, "end_time": {"is_null_": False}}
        (run,) = wait_for(lambda: ask(server, "flow_runs/filter", flow_runs=ended))
    assert run["state_type"] == "COMPLETED"
    assert differing_tables(next(out.glob("2*")), marked / "direct") == []


def test_a_late_run_audits_its_own_day_and_its_retry_resumes(server, marked):
    shutil.copy(marked / "data.parquet", marked / "2020-03-04.parquet")
    script = """
from datetime import datetime
from recourse_flows.flow import scheduled_audit
from prefect import get_client
from prefect.flow_engine import run_flow
from prefect.states import Scheduled
from recourse_engine.run import job

finish, attempts = job.Job.finish, []

def fail_once(self, *given):
    attempts.append({path: path.stat().st_mtime_ns for path in self.run.folder.glob("outcomes/*")})
    if len(attempts) == 1:
        raise OSError(5, "an outage")
    finish(self, *given)

job.Job.finish, flow = fail_once, scheduled_audit.with_options(retries=1)
parameters = {"audit": "audit.toml", "reports": "late", "data": "{date}.parquet", "workers": 1}
slot = Scheduled(scheduled_time=datetime(2020, 3, 4, 12).astimezone())
late = get_client(sync_client=True).create_flow_run(flow, parameters=parameters, state=slot)
run_flow(flow, late, parameters)
assert len(attempts) == 2 and attempts[0] == attempts[1]
"""
    subprocess.run([sys.executable, "-c", script], env=server, cwd=marked, check=True)
    (folder,) = (marked / "late").glob("2*")
    assert folder.name.startswith("2020-03-0") and differing_tables(folder, marked / "direct") == []


def test_what_is_queued_is_sent_inside_an_event_loop_too(monkeypatch):
    from prefect.events.worker import EventsWorker

    async def as_in_a_notebook():
        _send_what_is_queued()

    drain, results = EventsWorker.drain_all, []
    monkeypatch.setattr(EventsWorker, "drain_all", lambda timeout: results.append(drain(timeout)))
    asyncio.run(as_in_a_notebook())
    assert len(results) == 1 and not asyncio.iscoroutine(results[0])


def test_dask_workers_need_only_the_store_and_one_may_be_killed(server, marked, bucket, tmp_path):
    address, out, log = f"tcp://127.0.0.1:{free_port()}", bucket / "dask", tmp_path / "dask.log"
    local = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [BIN / "dask", "worker", address, "--host", "127.0.0.1", "--nthreads", 1, "--no-nanny"]
    # In a mount namespace of their own, the workers find the driver's folder empty.
    worker = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        marked,
        *worker,
    ]
    (bucket / "marked.parquet").write_bytes((marked / "data.parquet").read_bytes())
    server = server | {name: x for name, x in os.environ.items() if name[:4] == "AWS_"}
    cluster = server | {"PREFECT_HOME": str(tmp_path)}
    with ExitStack() as stack:
        scheduler = [BIN / "dask", "scheduler", "--host", address, *local]
        stack.enter_context(running(scheduler, cluster, log))
        workers = [stack.enter_context(running([*worker, *local], cluster, log)) for _ in range(2)]
        audit = [COMMAND, "run", marked / "audit.toml", "--out", out, "--dask", address]
        audit += ["--data", bucket / "marked.parquet"]
        run = stack.enter_context(running(audit, server, marked / "dask-run.log"))
        wait_for(lambda: len(list(out.glob("work/solve-*.json"))) >= 3 or run.poll() is not None)
        workers[0].kill()
        assert not (out / "manifest.json").exists()
        assert run.wait(200) == 0, (marked / "dask-run.log").read_text()
    assert differing_tables(out, marked / "direct") == []
    assert json.loads((out / "manifest.json").read_text())["solve_cpu_seconds"] > 0
    shutil.copy(log, marked)
    assert_no_record_escaped(marked)


def test_a_server_that_does_not_answer_gets_a_plain_message(home, marked):
    with socket.socket() as closed:  # bound, so that nothing else can listen there
        closed.bind(("127.0.0.1", 0))
        env = home | {"PREFECT_API_URL": f"http://127.0.0.1:{closed.getsockname()[1]}/api"}
        result = command("run", marked / "audit.toml", "--out", marked / "unserved", env=env)
    assert result.returncode == 1 and "doesn't answer" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_stopped_server_does_not_wait_for_a_task_that_never_ends():
    async def never_end():
        while not released.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)

    async def app(scope, receive, send):
        await receive()
        left_over.append(asyncio.create_task(never_end()))
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await send({"type": "lifespan.shutdown.complete"})

    left_over, released = [], threading.Event()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    thread = threading.Thread(target=run_until_stopped, args=(server, listen(False)), daemon=True)
    thread.start()
    wait_for(lambda: server.started)
    server.should_exit = True
    wait_for(lambda: not thread.is_alive())
    assert not left_over[0].done()
    released.set()
    left_over[0].get_loop().run_until_complete(left_over[0])


def test_a_schedule_guards_its_server_audits_the_days_that_it_missed_and_alerts_once(ebm, tmp_path):
    zone = ZoneInfo("Pacific/Kiritimati")  # 14 hours ahead, so its midnight is another day in UTC
    today = datetime.combine(datetime.now(zone).date(), time(), zone)
    slots = [today - timedelta(days) for days in (2, 1, 0)]
    lender, out = Lender(tmp_path, ebm, applicants(1600)), tmp_path / "reports"
    audit = lender.audit(report={"period": str(slots[0].date())})
    run_audit(audit, out=out / dated_name(slots[0]), workers=1)
    for rows, loss, slot in zip((1400, 1500), (0, 1500), slots[1:], strict=True):
        data = applicants(rows, seed=rows)
        poorer = (pl.col("income") - loss * (pl.col("region") == "south")).abs()
        data = data.with_columns(data["home"].scatter(0, "boat"), poorer)
        data.write_parquet(tmp_path / f"{slot.date()}.parquet")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env["PREFECT_HOME"] = str(home := tmp_path / "home")
    home.mkdir()
    serve = [COMMAND, "schedule", "audit.toml", "--cron", "0 0 * * *", "--timezone", zone.key]
    serve += ["--data", "{date}.parquet", "--out", out, "--workers", 1]
    with socket.socket() as elsewhere:  # bound but not listening, so a call sent there would fail
        elsewhere.bind(("127.0.0.1", 0))
        saved = f'PREFECT_API_URL = "http://127.0.0.1:{elsewhere.getsockname()[1]}/api"'
        (home / "profiles.toml").write_text(f'active = "a"\n[profiles.a]\n{saved}\n')
        with running(serve, env, log := tmp_path / "schedule.log"):
            wait_for(lambda: len(list(out.glob("*/comparison.txt"))) == 2, 240)
            url, file = re.search(r"UI is at (.*)\n.*is in (.*)\n", log.read_text()).groups()
            password, mode = Path(file).read_text().strip(), Path(file).stat().st_mode
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                assert client.post("api/flow_runs/filter").status_code == 401
                key, wanted = (
                    tuple(password.split(":")),
                    {"event": {"prefix": ["recourse-audit.al"]}},
                )
                logs = client.post("api/logs/filter", auth=key)
                ask = partial(client.post, "api/events/filter", json={"filter": wanted}, auth=key)
                (alert,) = wait_for(lambda: ask().json()["events"])
                foreign = {"Origin": "http://page.invalid", "Access-Control-Request-Method": "POST"}
                answer = client.options("api/flow_runs/filter", headers=foreign)
    assert "access-control-allow-origin" not in answer.headers and not mode & 0o077
    said = log.read_text()
    assert "[unknown_levels]" in logs.text and "[unknown_levels]" in said
    assert password not in said and "nothing is sent to it" in said
    runs = [open_run(folder) for folder in sorted(out.glob("2*"))]
    assert [run.summary["counts"]["people"] for run in runs] == [1600, 1400, 1500]
    scales = [json.loads((run.folder / "manifest.json").read_text())["scales"] for run in runs]
    assert scales == [scales[0]] * 3
    assert alert["payload"]["period"] == str(today.date()) and "south" in str(alert["payload"])
    assert pl.read_parquet(out / "trend" / "trend.parquet")["period"].n_unique() == 3


def test_two_audit_files_of_one_name_get_two_folders():
    paths = ("audit.toml", "cards/audit.toml", "loans/audit.toml")
    assert [default_folder(Path(x)).name for x in paths] == ["audit", "cards-audit", "loans-audit"]


def test_a_failed_task_waits_before_it_is_tried_again():
    from recourse_flows.fan_out import partition

    assert partition.retries >= 2 and min(partition.retry_delay_seconds) >= 1
