"""Compiles what the solver of the given name needs."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from lender import Lender, applicants, fit

with TemporaryDirectory() as folder:
    Lender(Path(folder), fit(applicants(200)), applicants(20)).solve(search={"solver": sys.argv[1]})
