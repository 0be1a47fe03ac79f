"""The base of all settings: frozen, no unknown keys, and one-line errors."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from laprl.settings.errors import UserError, choose, unknown
from laprl.settings.yaml import read_yaml


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {str(value).lower()}")
    return value


Whole = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0, le=10**12)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0, lt=2**32)]
Amount = Annotated[float, BeforeValidator(_not_a_flag), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[Amount, Field(gt=0)]
Fraction = Annotated[Amount, Field(le=1)]


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, values: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        if problem["type"] == "value_error":
            message = str(problem["ctx"]["error"])
        elif problem["type"] == "missing":
            message = "this setting is required"
        else:
            wanted = "expected a mapping" if problem["type"] == "model_type" else problem["msg"]
            message = f"{wanted[0].lower()}{wanted[1:]}, got {problem['input']!r:.60}"
        raise UserError(f"{place}: {message}" if place else message)

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, values: Any) -> Any:
        if values is None:  # A heading with nothing under it.
            return {}
        if not isinstance(values, Mapping):
            return values
        checked = dict(values)
        for key, value in values.items():
            if key not in cls.model_fields:
                raise UserError(unknown("setting", key, cls.paths()))
            annotation = cls.model_fields[key].annotation
            if get_origin(annotation) is Literal:
                checked[key] = choose(key, value, get_args(annotation))
        return checked

    @classmethod
    def paths(cls) -> list[str]:
        """List the dotted name of every setting."""
        names = []
        for name, field in cls.model_fields.items():
            names.append(name)
            if isinstance(field.annotation, type) and issubclass(field.annotation, Schema):
                names += [f"{name}.{inner}" for inner in field.annotation.paths()]
        return names


def layer(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested settings, later over earlier. A dotted key stands for nested ones."""
    merged: dict[str, Any] = {}
    for values in layers:
        for path, value in values.items():
            key, dot, rest = str(path).partition(".")
            inner = {rest: value} if dot else value
            if isinstance(inner, Mapping):
                below = merged.get(key)
                inner = layer(below if isinstance(below, dict) else {}, inner)
            merged[key] = inner
    return merged


def dotted(values: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten nested settings to dotted names. It is the inverse of `layer`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{name}": inner for name, inner in dotted(value).items()}
        else:
            flat[str(key)] = value
    return flat


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    """Turn words of the form `dotted.key=value` into nested settings."""
    layers = []
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes dotted.key=value, got {assignment!r}")
        layers.append({key.strip(): read_yaml(value, f"--set {key}")})
    return layer(*layers)
