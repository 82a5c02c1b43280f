"""Sizes past which an input is refused. docs/operating.md lists them for users."""

from recourse_engine.errors import InputError

AUDIT_FILE_BYTES = 1_000_000
MODEL_FILE_BYTES = 250_000_000
FEATURES = 2_000
BINS = 32_000  # the search holds a cell number in 16 bits
CARD_LINES = 50_000
LEVELS_THAT_CHANGE = 2_000  # their costs form a square table
TABLE_CELLS = 20_000_000
TREE_NODES = 5_000_000
PLANS = 100
GROUP_LEVELS = 200
GROUPS = 5_000  # with intersections
SCENARIOS = 20
KNOCK_OUTS = 60  # those that a person fails are held in 64 bits
FACTORS, FACTOR_LEVELS = 50, 60
OTHER_MODELS = 20
FORMULA_LENGTH = 10_000
CELL_LENGTH = 10_000_000
LINKED_LEVERS = 64  # the search holds a set of them in 64 bits
LINKED_STEPS = 1_000_000_000


def require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"Too many {what}: {count:,}, and the limit is {limit:,}.")
