"""Turning a server's input schema into one that every model API and the gate's validator accept.

Where something has to go, the schema gets looser: the server checks its arguments itself.
"""

from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
import msgspec

Schema = dict[str, Any]
MAX_BYTES = 256 << 10  # once references are written out
MAX_DEPTH = 40

_HOLDS_ONE = frozenset({"items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else"})
_HOLDS_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_HOLDS_TABLE = frozenset({"properties", "patternProperties", "dependentSchemas"})
_DROPPED = frozenset(
    {"$schema", "$id", "id", "$ref", "$defs", "definitions", "$anchor", "$dynamicRef", "$dynamicAnchor", "$comment"}
    | {"$recursiveRef", "$recursiveAnchor", "additionalItems", "dependencies", "discriminator", "x-mcp-header"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
_KEPT_AT_ROOT = ("title", "description", "additionalProperties", "patternProperties")


class Unusable(Exception):
    """Its text completes "The tool is left out because ..."."""


def adapt(sent: Any, pinned: Collection[str] = ()) -> Schema:
    """A self-contained draft 2020-12 schema with a plain object at its root, and without the pinned arguments."""
    sent = {} if sent is None else sent
    if not isinstance(sent, dict):
        raise Unusable("its input schema is not a JSON object")
    try:
        schema = _flat(_Inliner(sent).rewrite(sent, (id(sent),), 0))
        jsonschema_rs.validator_for(schema, offline=True)
    except (ValueError, TypeError, AttributeError):
        raise Unusable("its input schema is not valid JSON Schema") from None
    for name in pinned:
        # A misspelt pin would leave the real argument to the model.
        if schema["properties"] and name not in schema["properties"]:
            raise Unusable(f"it has no argument `{name}` to pin")
    schema["properties"] = {name: it for name, it in schema["properties"].items() if name not in pinned}
    required = [name for name in schema.pop("required") if name not in pinned]
    return schema | ({"required": required} if required else {})


class _Inliner:
    def __init__(self, root: Schema) -> None:
        self._root, self._size = root, 0

    def rewrite(self, node: Any, within: tuple[int, ...], depth: int) -> Any:
        """`within` identifies the referenced schemas that are being written out around this one."""
        if not isinstance(node, dict):
            return self._counted(node, depth)
        self._counted([*node, node.get("$ref")], depth)
        schema = self._referenced(node["$ref"], within, depth) if "$ref" in node else {}
        for key, value in _modernised(node).items():
            if key in _HOLDS_ONE:
                schema[key] = self.rewrite(value, within, depth + 1)
            elif key in _HOLDS_LIST:
                schema[key] = [self.rewrite(item, within, depth + 1) for item in value]
            elif key in _HOLDS_TABLE:
                table = {self._counted(name, depth): self.rewrite(it, within, depth + 1) for name, it in value.items()}
                schema[key] = schema.get(key, {}) | table
            elif key not in _DROPPED:
                schema[key] = self._counted(value, depth)
        if schema.get("type") == "array":
            schema.setdefault("items", {})
        return schema

    def _counted(self, value: Any, depth: int) -> Any:
        self._size += len(msgspec.json.encode(value))
        if self._size > MAX_BYTES or depth > MAX_DEPTH:
            raise Unusable("its input schema is too large or too deep")
        return value

    def _referenced(self, reference: str, within: tuple[int, ...], depth: int) -> Schema:
        """Anything passes where a schema refers to itself, or to something that is not in this document."""
        target: Any = self._root if reference.partition("/")[0] == "#" else None
        for step in unquote(reference).split("/")[1:]:
            steps = {str(index): it for index, it in enumerate(target)} if isinstance(target, list) else target
            target = steps.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(steps, dict) else None
        if not isinstance(target, dict) or id(target) in within:
            return {}
        return dict(self.rewrite(target, (*within, id(target)), depth + 1))


def _modernised(node: Schema) -> Schema:
    """The spellings of older drafts and of OpenAPI, as draft 2020-12 has them."""
    node = {key: value for key, value in node.items() if value is not None or key in ("const", "default")}
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    if isinstance(node.get("required"), bool):
        del node["required"]
    if "oneOf" in node and "anyOf" not in node:  # branches that have been loosened may overlap
        node["anyOf"] = node.pop("oneOf")
    if node.pop("nullable", False) and isinstance(node.get("type"), str) and node["type"] != "null":
        node["type"] = [node["type"], "null"]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    return node


def _flat(root: Schema) -> Schema:
    """Model APIs refuse a choice of schemas at the root, so the properties of all its branches are offered."""
    kind = root.get("type", "object")
    if "object" not in (kind if isinstance(kind, list) else [kind]):
        raise Unusable("its input schema does not describe an object")
    choices: dict[str, list[Any]] = {}
    required = list(root.get("required", ()))
    for key in ("allOf", "anyOf", "oneOf"):
        for branch in (_flat(it) for it in root.get(key, ()) if isinstance(it, dict) and it.get("type") != "null"):
            required += branch["required"] if key == "allOf" else ()
            for name, schema in branch["properties"].items():
                choices.setdefault(name, []).append(schema)
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in choices.items()}
    return {key: root[key] for key in _KEPT_AT_ROOT if key in root} | {
        "type": "object",
        "properties": properties | root.get("properties", {}),
        "required": list(dict.fromkeys(required)),
    }
