"""What a first run says while it compiles, and when it must compile again."""

import os
import subprocess
import sys

from audits import ROOT
from recourse_engine.solve.compiler.announcing import COMPILING


def test_a_first_run_from_python_says_that_it_compiles(tmp_path):
    audit = ROOT / "tests" / "stored" / "format-4" / "audit.toml"
    script = "import sys, recourse_engine; recourse_engine.run_audit(sys.argv[1], out=sys.argv[2])"
    with subprocess.Popen(
        [sys.executable, "-c", script, audit, tmp_path / "run"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")},
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        first = run.stderr.readline()
        run.kill()
    assert first.strip() == COMPILING
