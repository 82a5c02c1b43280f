"""How many of each group fail a check of their row, their plan or their proof."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from recourse_engine.analysis.comparison import Line, keyed
from recourse_engine.analysis.estimates import Z95, Share
from recourse_engine.analysis.groups import Attribute, all_members, groupings
from recourse_engine.analysis.outcomes import counted_as


class Check(StrEnum):
    unreadable = "unreadable"
    too_large = "too_large"
    out_of_range = "out_of_range"
    breaks_order = "breaks_order"
    breaks_one_hot = "breaks_one_hot"
    against_trend = "against_trend"
    fails_overshoot = "fails_overshoot"
    fails_other_model = "fails_other_model"
    cap_alone = "cap_alone"

    @property
    def among(self) -> str:
        if self in (Check.unreadable, Check.too_large):
            return "people"
        return "no_recourse" if self == Check.cap_alone else "plan_found"


IMPLAUSIBLE = (Check.out_of_range, Check.breaks_order, Check.breaks_one_hot, Check.against_trend)


class Failures(NamedTuple):
    check: Check
    subject: str | None
    """Such as a feature or a model. None stands for any."""
    rows: np.ndarray
    unproven: np.ndarray


def check_lines(
    failures: Sequence[Failures], status: np.ndarray, attributes: Sequence[Attribute]
) -> Iterator[Line]:
    """The interval reaches as far as the unproven rows could take it."""
    groups = list(all_members(attributes, groupings(len(attributes), False), len(status)))
    for check, subject, rows, unproven in failures:
        marks = np.zeros(len(status), np.uint8)
        marks[counted_as(check.among, status)], marks[unproven], marks[rows] = 1, 2, 3
        for members in groups[:1] if subject and check in IMPLAUSIBLE else groups:
            of_group, weights = marks[members.people], members.weights
            _, passed, unknown, failed = np.bincount(of_group, weights, minlength=4).tolist()
            if people := passed + unknown + failed:
                squares = people if weights is None else float(np.sum(weights[of_group > 0] ** 2))
                least, most = (Share.of(x, people, squares) for x in (failed, failed + unknown))
                line = keyed(members.group, check=check.value, subject=subject, value=least.value)
                line |= {
                    "people": round(people),
                    "failed": round(failed),
                    "unproven": round(unknown),
                }
                yield line | {"low": least.bounds(Z95)[0], "high": most.bounds(Z95)[1]}
