"""Times treecf on a few people. `trees.py` runs this file in treecf's own environment.

    python treecf_peer.py TASK.json

It prints each person's seconds, plan and whether treecf calls that proven, as JSON.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from treecf import Explainer, Freeze, Grid, Range, Target


def solve(task: dict, values: list[float]) -> dict:
    """A range has to hold the present value, and is also what gives a lever its direction."""
    rules, constraints = task["rules"], []
    for name, value in zip(task["features"], values, strict=True):
        if (rule := rules.get(name)) is None:
            constraints.append(Freeze(name))
            continue
        low = value if rule["direction"] == "increase" else min(rule["low"], value)
        high = value if rule["direction"] == "decrease" else max(rule["high"], value)
        constraints.append(Range(name, low, high))
    explainer = Explainer(
        task["model"],
        constraints=constraints,
        weights={name: rule["weight"] for name, rule in rules.items()},
        normalizers={name: rules.get(name, {}).get("scale", 1.0) for name in task["features"]},
        value_policy={name: Grid(rule["step"]) for name, rule in rules.items()},
    )
    target, start = Target.probability(op=">=", value=task["threshold"]), time.process_time()
    found = explainer.explain(np.array(values), target, "exact", task["seconds"], seed=0)
    seconds, plan = time.process_time() - start, np.array(getattr(found, "x_cf", values)).tolist()
    return {"seconds": seconds, "plan": plan, "proof": found.proof}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    task = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    print(json.dumps([solve(task, values) for values in task["people"]]))
