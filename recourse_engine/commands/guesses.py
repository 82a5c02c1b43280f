"""What `init` guesses from names. Every guess is shown to the user as one."""

import re

from recourse_engine.model.additive import Model
from recourse_engine.model.levels import Label

GROUP_WORDS = frozenset(
    "age sex gender race ethnicity ethnic hispanic religion marital marriage married nationality "
    "native citizenship foreign disability disabled veteran".split()
)
PROTECTED_WORDS = GROUP_WORDS | frozenset(
    "birth born dob male female pregnant relationship dependents children "
    "zip zipcode postcode".split()
)
HISTORY_WORDS = frozenset(
    "history historical past prior previous earliest since ever late delinq delinquency "
    "delinquencies delinquent default defaults bankruptcy bankruptcies derog derogatory "
    "foreclosure collections inq inquiries rec missed".split()
)
GOOD_WORDS = frozenset(
    "good yes approve approved approval accept accepted paid repaid pass".split()
)
BAD_WORDS = frozenset(
    "bad no not non reject rejected rejection denied deny refused "
    "default defaulted charged fail".split()
)


def words_of(name: str) -> set[str]:
    """`monthsLate_2` has the words months and late."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def reason_to_fix(name: str) -> str | None:
    if words_of(name) & PROTECTED_WORDS:
        return "looks protected"
    return "looks historical" if words_of(name) & HISTORY_WORDS else None


def looks_like_group(name: str) -> bool:
    return bool(words_of(name) & GROUP_WORDS)


def looks_like_id(name: str) -> bool:
    return "id" in words_of(name)


def favourable_class(model: Model) -> Label:
    def goodness(label: Label) -> int:
        words = words_of(str(label))
        return -1 if words & BAD_WORDS else int(bool(words & GOOD_WORDS))

    first, second = model.class_names if len(model.class_names) == 2 else model.classes
    return first if goodness(first) > goodness(second) else second
