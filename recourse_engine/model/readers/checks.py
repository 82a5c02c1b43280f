"""What several readers share."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from recourse_engine.errors import InputError


def uncovered(library: str, what: str) -> InputError:
    return InputError(f"The {library} model has {what}, which can't be scored exactly.")


def multiclass(count: int) -> InputError:
    return InputError(
        f"This is a multiclass model ({count} classes). Only binary classifiers and regressors "
        "are covered."
    )


def named(names: Sequence[str] | None, count: int) -> list[str]:
    """A model that was fitted on an array gets the names that interpret would make up."""
    if names is None or not len(names):
        return [f"feature_{at:04}" for at in range(count)]
    return list(map(str, names))


class Known(NamedTuple):
    """What a model's file leaves out, and the audit knows."""

    columns: Collection[str] = ()
    special: Mapping[str, Sequence[float]] = {}
    levels: Mapping[str, Sequence[str]] = {}
