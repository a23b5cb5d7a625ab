"""What every config class is made of: strict types for its values."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Config(BaseModel):
    """Some parameters. The defaults are the paper's for CNN. See docs/parameters.md.

    A run's key has the values that differ from the defaults, so a default must never change.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def as_text(value: Any) -> Any:
    """papermill turns a folder called 2015 into a number."""
    if isinstance(value, Path) or type(value) is int:
        return str(value)
    return value


def as_list(value: Any) -> list[Any]:
    """In text, commas or spaces part the items."""
    if value is None:
        return []
    if isinstance(value, str):
        return value.replace(",", " ").split()
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


Number = BeforeValidator(refuse_bool)
Count = Annotated[int, Number, Field(ge=1)]
Natural = Annotated[int, Number, Field(ge=0, lt=2**31)]
Rate = Annotated[float, Number, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Number, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Number, Field(ge=0, le=1)]
Text = Annotated[str, BeforeValidator(as_text), Field(min_length=1)]
