"""Compiles the search over `tables` or over `trees`, whichever its argument names."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.tree import DecisionTreeClassifier

from audits import Solved
from lender import Lender, applicants, fit

with TemporaryDirectory() as folder:
    lender = Lender(Path(folder), fit(applicants(200)), applicants(20))
    if sys.argv[1] == "tables":
        for solver in ("search", "milp"):
            lender.solve(search={"solver": solver})
    else:
        incomes = lender.data.select("income").to_pandas()
        tree = DecisionTreeClassifier().fit(incomes, incomes["income"] > incomes["income"].median())
        Solved(lender.audit(features={"income": {}}), Path(folder, "run"), tree)
