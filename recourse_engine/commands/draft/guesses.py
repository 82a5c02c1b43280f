"""What `init` guesses from names and values. Every guess is shown to the user as one."""

import re

import numpy as np

from recourse_engine.model.levels import Label, level_key
from recourse_engine.model.model import Model
from recourse_engine.population.protected import GROUP_WORDS, words_about_the_person, words_of

PROTECTED_WORDS = GROUP_WORDS | frozenset(
    "birth born dob male female pregnant relationship dependents children "
    "zip zipcode postcode".split()
)
HISTORY_WORDS = frozenset(
    "history historical past prior previous earliest since ever late delinq delinquency "
    "delinquencies delinquent default defaults bankruptcy bankruptcies derog derogatory "
    "foreclosure collections inq inquiries rec missed delq never trades estimate fico".split()
)
GOOD_WORDS = frozenset(
    "good yes approve approved approval accept accepted paid repaid pass".split()
)
BAD_WORDS = frozenset(
    "bad no not non reject rejected rejection denied deny refused "
    "default defaulted charged fail".split()
)


RATIO_WORDS = frozenset(
    "ratio dti ltv pti util utilisation utilization pct percent share to per".split()
)
PROBABILITY_WORDS = frozenset("bisg bifsg white black asian api aian".split())
CLOCK = re.compile(
    r"(^|[^a-z]|average)m(onths|ths|os?)?_?(since|in_?file|on_?book)|file_?age", re.I
)
MOST_CODES = 4
CODE = re.compile(r"9+[6-9]|7{3,}|8{3,}|1{4,}")


def reason_to_fix(name: str) -> str | None:
    if words_about_the_person(name) & PROTECTED_WORDS:
        return "looks protected"
    return "looks historical" if words_about_the_person(name) & HISTORY_WORDS else None


def looks_like_clock(name: str) -> bool:
    """Such as the months since the last late payment."""
    return bool(CLOCK.search(name))


def looks_like_id(name: str) -> bool:
    return "id" in words_of(name)


def looks_like_ratio(name: str) -> bool:
    return bool(words_of(name) & RATIO_WORDS)


def looks_like_probability(name: str, values: np.ndarray) -> bool:
    known = np.unique(values[~np.isnan(values)])
    is_named = bool(words_of(name) & (PROBABILITY_WORDS | GROUP_WORDS))
    return is_named and len(known) > 2 and known[0] >= 0 and known[-1] <= 1


def special_codes(column: np.ndarray) -> list[float]:
    """A few whole numbers below amounts that start at 0, or a run of nines far above them."""
    values = np.unique(column[np.isfinite(column)])
    negative, amounts = values[values < 0], values[values >= 0]
    is_few = len(negative) <= MOST_CODES and len(amounts) >= 2 * len(negative)
    stands_apart = (
        len(negative) <= MOST_CODES and len(amounts) > 0 and negative.max(initial=-2) < -1
    )
    are_usual = all(x in range(-9, 0) or CODE.fullmatch(level_key(-x)) for x in negative.tolist())
    codes = negative.tolist() if (is_few or stands_apart) and are_usual else []
    for count in range(min(MOST_CODES, len(amounts) - 2), 0, -1):
        top, rest = amounts[-count:], amounts[:-count]
        if top[0] > 1.5 * rest[-1] and all(CODE.fullmatch(level_key(code)) for code in top):
            return codes + top.tolist()
    return codes


def favourable_class(model: Model) -> Label:
    def goodness(label: Label) -> int:
        words = words_of(str(label))
        return -1 if words & BAD_WORDS else int(bool(words & GOOD_WORDS))

    first, second = model.class_names if len(model.class_names) == 2 else model.classes
    return first if goodness(first) > goodness(second) else second
