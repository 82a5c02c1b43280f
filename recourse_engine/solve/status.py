"""What is known about a person after solving."""

from enum import IntEnum


class Status(IntEnum):
    approved = 0
    optimal = 1
    infeasible = 2
    feasible = 3
    undecided = 4
    invalid = 5
    excluded = 6


STATUS_NAMES = [status.name for status in Status]
