"""Judging a value by its looks: a word, a reference, a mask, or something generated."""

from reeve.secrets.spans import anchored

_PIECE = rb"(?:[A-Z]{0,5}[a-z]{2,}+(?:[A-Z][a-z]{2,}+|Id|Db|Of|To)*+(?:[A-Z]{2,4})?|[A-Z]{2,}+|[A-Za-z])?\d*+"
_JARGON = rb"(?i)k[38]s|e2e|i18n|2fa|https?|ssl|tls|ssh|sql|smtp|jwt|kms|dns|cfg|pwd|psk|gpg|csrf"


def is_wordy(value: bytes) -> bool:
    """Whether a person would have typed it as a name: `orders-db`, `var.dbPassword`, `API_TOKEN_V2`."""
    if len(value) > 200:
        return False
    pieces = anchored(rb"[-_./:@ ]+").split(anchored(_JARGON).sub(b"-", value))
    if not all(anchored(_PIECE).fullmatch(piece) for piece in pieces):
        return False
    letters = b"".join(pieces).translate(None, b"0123456789").lower()
    vowels = len(letters) - len(letters.translate(None, b"aeiouy"))
    return vowels * 5 >= len(letters) - 3 and not any(
        anchored(rb"[b-df-hj-np-tv-xz]{6}").search(piece) for piece in pieces
    )


def is_distinctive(value: bytes) -> bool:
    """Whether the value is unlikely to turn up in ordinary text, and so can be hidden everywhere."""
    if len(value) < 8 or len(set(value)) < 5:
        return False
    return len(value) >= 16 or not is_wordy(value) or (value[-3:].isdigit() and not value.isdigit())
