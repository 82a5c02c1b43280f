"""What every table of settings is built from: its base class and the types of its values."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from recourse_engine.errors import InputError
from recourse_engine.model.levels import level_key


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, ser_json_inf_nan="strings", defer_build=True
    )


AnySection = TypeVar("AnySection", bound=Section)


def validated(kind: type[AnySection], keys: Mapping[str, Any], where: str) -> AnySection:
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        raise InputError(*(f"{where}: {fault_in_words(f)}" for f in error.errors())) from error


def fault_in_words(fault: Any) -> str:
    """One of pydantic's errors."""
    location = ".".join(part for part in fault["loc"] if isinstance(part, str))
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] in ("model_type", "dict_type"):
        message = "should be a table"
    return f"{location}: {message} (it is {str(fault['input'])[:60]!r})."


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _level(value: Any) -> str:
    if not isinstance(value, bool | int | float | str):
        raise ValueError("should be a level: text, a number or a boolean")
    return level_key(value)


def _start(value: Any) -> float | str:
    if isinstance(value, str) or (isinstance(value, int | float) and math.isfinite(value)):
        return value if isinstance(value, str) else float(value)
    raise ValueError("should be a number, or the text of a level")


def _fraction_or_formula(value: Any) -> float | str:
    with suppress(ValueError):
        if isinstance(value := _number_or_formula(value), str) or 0 < value < 1:
            return value
    raise ValueError(
        "should be a number between 0 and 1, or a formula. A scorecard takes decision.cutoff"
    )


def _number_or_formula(value: Any) -> float | str:
    with suppress(ValueError):
        value = float(value) if isinstance(value, str) else value
    if isinstance(value, str):
        return value
    if isinstance(_no_boolean(value), int | float) and math.isfinite(value):
        return float(value)
    raise ValueError("should be a number, or a formula")


def _interval(ends: list[float]) -> list[float]:
    if len(ends) != 2 or not ends[0] <= ends[1] or ends[0] == math.inf or ends[1] == -math.inf:
        raise ValueError("should be [low, high], with low not above high")
    return ends


def _amount_or_percent(value: Any) -> float | str:
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)? ?%", value.strip()):
        return value.strip()
    if isinstance(_no_boolean(value), int | float) and 0 <= value < math.inf:
        return float(value)
    raise ValueError('should be an amount of 0 or more, or a percentage such as "10%"')


def _formulas(value: Any) -> Any:
    texts = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | list) and all(isinstance(x, str) and x for x in texts):
        return value
    raise ValueError("should be a list of formulas, or a table of them by name")


def _changed_formulas(value: Any) -> Any:
    _formulas(
        {k: x for k, x in value.items() if x is not False} if isinstance(value, dict) else value
    )
    return value


def _weight_or_auto(value: Any) -> Any:
    if value == "auto" or (isinstance(_no_boolean(value), int | float) and 0 < value < math.inf):
        return value
    raise ValueError('should be a number above 0, or "auto"')


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_no_boolean)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(gt=0, lt=1)]
Whole = Annotated[int, BeforeValidator(_no_boolean)]
AtLeastOne = Annotated[Whole, Field(ge=1, le=2**62)]
Level = Annotated[str, BeforeValidator(_level)]
Interval = Annotated[
    list[Annotated[float, BeforeValidator(_no_boolean)]], AfterValidator(_interval)
]
Start = Annotated[float | str, BeforeValidator(_start)]
Threshold = Annotated[float | str, BeforeValidator(_fraction_or_formula)]
Cutoff = Annotated[float | str, BeforeValidator(_number_or_formula)]
Name = Annotated[str, Field(min_length=1)]
Formulas = Annotated[list[str] | dict[str, str], BeforeValidator(_formulas)]
ChangedFormulas = Annotated[list[str] | dict[str, str | bool], BeforeValidator(_changed_formulas)]
"""A table changes those that it names, and false drops one. A list or an empty table is all."""
Allowance = Annotated[float | str, BeforeValidator(_amount_or_percent)]
WeightOrAuto = Annotated[float | str, BeforeValidator(_weight_or_auto)]
