"""TOML files and keyword settings, checked against a schema, with errors that a person can act on."""

import tomllib
from collections.abc import Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from bootwise.core.errors import InputError, suggestion
from bootwise.tables.files import InputFile


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


Checked = TypeVar("Checked", bound=Schema)
Built = TypeVar("Built")


def read_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Check the quotes and brackets there, and write paths with /."
        ) from None


def checked(schema: type[Checked], content: Mapping[str, Any]) -> Checked:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    if isinstance(own := fault.get("ctx", {}).get("error"), InputError):
        raise own
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        known = _keys(schema, nested=len(fault["loc"]) > 1)
        raise InputError(f"'{key}' is not a known setting. {suggestion(str(fault['loc'][-1]), known)}")
    if fault["type"] == "missing":
        raise InputError(f"'{key}' is missing. Add it.")
    raise InputError(f"{key} cannot be {str(fault['input'])[:60]!r}. {fault['msg']}.")


def built(kind: type[Built], content: Mapping[str, Any]) -> Built:
    """Build a dataclass from content that is checked against its fields. A path becomes an `InputFile`."""
    members: dict[str, Any] = {}
    for member in fields(kind):  # type: ignore[arg-type]
        required = member.default is MISSING and member.default_factory is MISSING
        # The underscore keeps an option such as `validate` apart from pydantic's own names.
        members[f"{member.name}_"] = (
            Path if InputFile in (member.type, *get_args(member.type)) else member.type,
            Field(... if required else None, alias=member.name),
        )
    given = checked(create_model(kind.__name__, __base__=Schema, **members), content)
    values = {name: getattr(given, f"{name}_") for name in content}
    return kind(**{name: InputFile.read(value) if isinstance(value, Path) else value for name, value in values.items()})


def _keys(annotation: Any, nested: bool = False) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, Schema):
        fields = annotation.model_fields
        own = [field.alias or name for name, field in fields.items()]
        return [key for field in fields.values() for key in _keys(field.annotation)] if nested else own
    return [key for part in get_args(annotation) for key in _keys(part)]
