"""The keyed hash chain that ties each event of a stream to all those before it."""

import hmac

SYSTEM = "system"
GENESIS = ""


def link(key: bytes, previous: str, stream: str, seq: int, at: str, body: bytes) -> str:
    return hmac.digest(key, f"{previous}\n{stream}\n{seq}\n{at}\n".encode() + body, "sha256").hex()
