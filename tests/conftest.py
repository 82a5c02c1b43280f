import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from lender import Lender, applicants, fit
from object_store import client_settings, free_port, minio
from recourse_engine import run_audit
from recourse_engine.places import as_path
from recourse_flows import telemetry
from recourse_flows.cli import exit_status

pytest.register_assert_rewrite("plan_checks")
telemetry.switch_off()
os.environ.pop("PREFECT_API_URL", None)  # no test may reach the developer's own server


@pytest.fixture(autouse=True)
def own_record_of_trust(tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.getbasetemp()
    monkeypatch.setattr("recourse_engine.store.trust.user_cache_path", cache.joinpath)


def pytest_sessionstart(session):
    """Fills numba's cache before xdist's workers start, or each would compile for itself."""
    if getattr(session.config.option, "numprocesses", None):
        script = Path(__file__).with_name("compile_search.py")
        runs = [subprocess.Popen([sys.executable, script, kind]) for kind in ("search", "milp")]
        assert [run.wait() for run in runs] == [0, 0]


@pytest.fixture(scope="session")
def ebm():
    return fit(applicants(3000, seed=5))


@pytest.fixture
def lender(ebm, tmp_path):
    return Lender(tmp_path, ebm, applicants(600))


@pytest.fixture(scope="session")
def finished(ebm, tmp_path_factory):
    """A whole run, which tests only read."""
    lender = Lender(tmp_path_factory.mktemp("finished"), ebm, applicants(1500))
    scenarios = {"one change": {"max_changes": 1}, "ranks": {"cost": {"measure": "percentile"}}}
    audit = lender.audit(plans={"count": 2}, scenarios=scenarios)
    return run_audit(audit, out=lender.folder / "run", workers=1)


@pytest.fixture
def run_copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    if shutil.which("minio") is None and "CI" not in os.environ:
        pytest.skip("Install conda-forge's minio-server to run this test.")
    port = free_port()
    with minio(tmp_path_factory.mktemp("minio"), port), pytest.MonkeyPatch.context() as patch:
        for name, value in client_settings(port).items():
            patch.setenv(name, value)
        yield as_path("s3://audits")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None and "CI" not in os.environ:
        pytest.skip("Install Debian's chromium to run this test.")
    assert chromium, "CI needs Debian's chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Returns its exit status and all that it printed."""

    def call(*arguments):
        status = exit_status(list(map(str, arguments)))
        return status, "".join(capsys.readouterr())

    return call
