"""The JSON Schema that the tools' arguments have in common."""

from typing import Any

PATH = {"type": "string", "minLength": 1, "description": "Absolute, or relative to the working directory."}


def arguments_schema(required: dict[str, Any], optional: dict[str, Any] | None = None) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }
