"""Secrets that only their place in a document gives away."""

from collections.abc import Iterator

from reeve.secrets.encodings import from_base64
from reeve.secrets.names import Claim, claim, holds_secret
from reeve.secrets.outline import Field, Group, by_brackets, by_indentation
from reeve.secrets.spans import Span, anchored, line_end, line_start
from reeve.secrets.values import is_generated, is_literal, is_unusual

_IS = rb"""\\?["']? *[:=] *\\?["']?"""
_SECRET_WORD = rb"(?i:pass(?:word|wd|phrase)?|pwd|secret|token|key|credentials?)"
# A document that marks its secrets, perhaps far from where they stand.
DOCUMENT_TRIGGER = b"|".join(
    (
        rb"kind"
        + _IS
        + rb"Secret|Opaque|stringData|(?m:^[-+ ]*data:\r?$)|Secure(?:String|Value)|Secret(?:String|Binary)",
        rb"(?:sensitive|masked|secure|secret)" + _IS + rb"true|_sensitive|sensitive_|random_password|kubernetes_secret",
        rb'"Plaintext"|\.azure\.net/secrets|"keyName"|lease_duration|/versions/\d|=== Data ===',
    )
)
# A name that stands beside its value, or above it.
PAIR_TRIGGER = rb"(?:[Nn]ame|[Kk]ey)" + _IS + rb"[\w./:-]*" + _SECRET_WORD + rb"|" + _SECRET_WORD + rb'" ?:? ?\{'

DOCUMENT_MARGIN = 64 << 10

_NAME_KEYS = (b"name", b"key", b"parameterkey", b"outputkey", b"optionname", b"parametername")
_VALUE_KEYS = frozenset({b"value", b"parametervalue", b"outputvalue", b"default", b"values"})
_ALWAYS = frozenset({b"secretstring", b"secretbinary", b"securevalue"})
_FLAGS = (b"sensitive", b"masked", b"secure", b"secret")


def in_documents(data: bytes, start: int, end: int) -> Iterator[Span]:
    yield from _judge(data, start, end, DOCUMENT_MARGIN)
    yield from _vault_tables(data, start, end)


def in_pairs(data: bytes, start: int, end: int) -> Iterator[Span]:
    return _judge(data, start, end, 1 << 10)


def _judge(data: bytes, start: int, end: int, margin: int) -> Iterator[Span]:
    start, end = line_start(data, max(0, start - margin), margin), line_end(data, min(len(data), end + margin))
    for read in (by_brackets, by_indentation):
        for field in read(data, start, end):
            value = data[field.start : field.end]
            if _in_kubernetes_secret(field, value):
                if _is_content(value):
                    yield Span(field.start, field.end, "kubernetes")
            elif _is_marked(field, value):
                if _is_content(value):
                    yield Span(field.start, field.end, "secret")
            elif found := _is_named_beside(field, value):
                yield Span(field.start, field.end, found.value)


def _is_content(value: bytes) -> bool:
    return is_literal(value) and not anchored(rb"[{\[]\s*[}\]]|\{\{").match(value)


def _in_kubernetes_secret(field: Field, value: bytes) -> bool:
    owner = field.group.parent
    if field.group.key not in (b"data", b"stringData") or not owner or not field.key:
        return False
    if kind := owner.values.get(b"kind"):
        return kind == b"Secret"
    listing = owner.parent and owner.parent.parent
    if listing and listing.values.get(b"kind", b"List") != b"List":
        return listing.values[b"kind"] == b"SecretList"
    if field.group.key == b"stringData" or owner.values.get(b"type", b"").startswith((b"Opaque", b"kubernetes.io/")):
        return True
    # The kind was cut off. A ConfigMap seldom holds base64.
    is_base64 = len(value) % 4 == 0 and anchored(rb"[A-Za-z0-9+/]{12,}={0,2}").fullmatch(value)
    unsigned = not value.startswith(b"LS0tLS1CRUdJTiBDRVJU") and not anchored(rb"[0-9a-f]+").fullmatch(value)
    return bool(is_base64) and unsigned and (is_generated(value) or bool(from_base64(value)))


def _is_marked(field: Field, value: bytes) -> bool:
    """Whether Terraform, Vault or a cloud's secret store says that this is a secret."""
    key, group = field.key.lower(), field.group
    if key in _ALWAYS or (key == b"plaintext" and b"keyid" in group.values):
        return True
    if key == b"data" and group.key == b"payload":
        return True
    if (key in _VALUE_KEYS and _marks_its_value(group)) or _is_sensitive_attribute(field):
        return True
    lineage = _lineage(group)
    if any(inner.key.lower() == b"value" and inner.parent and _marks_its_value(inner.parent) for inner in lineage):
        return is_unusual(value) or not key
    in_vault = group.key == b"data" and any(b"lease_id" in outer.values for outer in lineage)
    return in_vault and claim(key) is None and not key.endswith((b"id", b"accessor", b"time")) and is_generated(value)


def _lineage(group: Group) -> list[Group]:
    """The group and the few that enclose it most closely."""
    lineage = [group]
    while len(lineage) < 5 and lineage[-1].parent:
        lineage.append(lineage[-1].parent)
    return lineage


def _marks_its_value(group: Group) -> bool:
    values = group.values
    return (
        any(values.get(flag) == b"true" for flag in _FLAGS)
        or values.get(b"type") == b"SecureString"
        or b".azure.net/secrets/" in values.get(b"id", b"")
        or (b"keyname" in values and b"permissions" in values)
    )


def _is_sensitive_attribute(field: Field) -> bool:
    key, group, owner = field.key.lower(), field.group, field.group.parent
    if key == b"result" and b"bcrypt_hash" in group.values:
        return True
    if not owner:
        return False
    mask = {b"values": b"sensitive_values", b"after": b"after_sensitive", b"before": b"before_sensitive"}.get(group.key)
    if mask in owner.groups and owner.groups[mask].values.get(key) == b"true":
        return True
    types = {outer.values.get(b"type") for outer in _lineage(owner)}
    if key == b"result":
        return b"random_password" in types
    return group.key == b"data" and bool(types & {b"kubernetes_secret", b"kubernetes_secret_v1"})


def _is_named_beside(field: Field, value: bytes) -> Claim | None:
    """`name: DB_PASSWORD` with `value:`, or `"db_password": {"value": ...}`."""
    if field.key.lower() not in _VALUE_KEYS:
        return None
    values = field.group.values
    return holds_secret(next((values[key] for key in _NAME_KEYS if key in values), field.group.key), value)


def _vault_tables(data: bytes, start: int, end: int) -> Iterator[Span]:
    for table in anchored(rb"=== Data =++\r?\nKey ++Value\r?\n((?:[^\r\n]++\r?\n?)++)").finditer(data, start):
        if table.start() >= end:
            return
        for row in anchored(rb"(?m)^\S++ {2,}+(\S++)\r?$").finditer(data, *table.span(1)):
            if is_generated(row[1], 8):
                yield Span(*row.span(1), "secret")
