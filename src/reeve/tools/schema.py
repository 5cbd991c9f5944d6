"""The JSON Schema that the tools' arguments have in common."""

from typing import Any

PATH = {"type": "string", "minLength": 1, "description": "Absolute, or relative to the working directory."}
WHERE = {
    "host": {
        "type": "string",
        "minLength": 1,
        "maxLength": 255,
        "description": "An SSH host, or a group of them. Leave it out for this machine.",
    },
    "become": {"type": "boolean", "description": "Act as root, through sudo."},
}


def arguments_schema(required: dict[str, Any], optional: dict[str, Any] | None = None) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }
