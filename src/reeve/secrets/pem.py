"""Private keys: whole, escaped onto one line, behind log prefixes, or cut off at either end."""

from collections.abc import Iterator

from reeve.secrets.spans import Span, anchored, line_start, linear

_LABEL = rb"(?:[A-Z0-9]+ )*(?:PRIVATE KEY(?: BLOCK)?|Static key V1)"
_ARMOUR = rb"-{4,5} ?(BEGIN|END) (?:OpenVPN )?" + _LABEL + rb" ?-{4,5}"
# How OpenSSH, PKCS #1, PKCS #8 and SEC 1 keys begin in base64, and how PuTTY announces one.
_BODY_START = (
    rb"b3BlbnNzaC1rZXktdjE|MII[\w+/]{3}IBA(?:AK[BC]|DANBgkq)|MIG[\w+/]AgEAMB[AM]G|MHcCAQEE|MIGkAgEBBD|MC4CAQAwBQYD|"
    rb"Private-Lines: \d+\r?\n"
)
# `-----BEGIN ... PRIVATE KEY` encoded once more, as kubeconfigs hold it.
_ENCODED = rb"LS0tLS1CRUdJTi[\w+/]{0,16}(?:UFJJVkFURSBLRV|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW)[\w+/]*=*"
TRIGGER = (
    rb"PRIVATE KEY|Static key V1|b3BlbnNzaC1r|IBA(?:AK|DAN)|AgEAMB|CAQEE|AgEBBD|MC4CAQAw|Private-Lines|LS0tLS1CRUdJTi"
)

_RUN = rb"[A-Za-z0-9+/]{24}"
_LONGEST = 16 << 10
_LONGEST_LINE = 400
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="


def find(data: bytes, start: int, end: int) -> Iterator[Span]:
    covered = 0
    for match in linear(b"|".join((_ARMOUR, _BODY_START, _ENCODED))).finditer(data, start, end):
        first, last = match.span()
        if first < covered:
            continue
        if match[1] == b"END":
            first = _body_before(data, first, covered)
        elif match[1]:
            last = _closing(data, last) or _body_after(data, last)
        elif match[0].startswith(b"Private-Lines"):
            first, last = last, _body_after(data, last)
        elif not match[0].startswith(b"LS0t"):
            last = _closing(data, first) or _body_after(data, first)
        covered = last
        if linear(_RUN).search(data, first, last) or (match[1] and (first, last) != match.span()):
            yield Span(first, last, "privatekey")


def _closing(data: bytes, position: int) -> int:
    """The end of the armour that closes the key, if what lies before it is mostly key."""
    match = linear(_ARMOUR).search(data, position, position + _LONGEST)
    if not match or match[1] != b"END":
        return 0
    body = sum(map(len, anchored(_RUN + rb"[A-Za-z0-9+/]*").findall(data, position, match.start())))
    return int(match.end()) if body and body * 4 > match.start() - position else 0


def _body_after(data: bytes, position: int) -> int:
    gap = rb"(?:[ \t\r\n]|\\++[nr]|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*+){0,80}+"
    full = anchored(gap + rb"(?:[^\n]{0,120}?[-:|>#\"' \t\]])??[A-Za-z0-9+/]{32,}+={0,2}")
    while line := full.match(data, position):
        position = line.end()
    partial = anchored(gap + rb"(?![A-Z]?[a-z]+\s)[A-Za-z0-9+/]{4,}+={0,2}(?=\r?\n|\\|\Z|\.\.\.)").match(data, position)
    return partial.end() if partial else position


def _body_before(data: bytes, position: int, floor: int) -> int:
    """Where the lines of base64 above a closing armour begin. The last may be short, and the first cut."""
    text = data[max(floor, position - _LONGEST) : position]
    offset, first = position - len(text), position
    text = text.replace(b"\\n", b" \n").replace(b"\\r", b"  ")
    end = line_start(text, len(text), _LONGEST_LINE)
    for number in range(len(text)):
        start = line_start(text, max(0, end - 1), _LONGEST_LINE)
        line = text[start:end].rstrip()
        run = len(line) - len(line.rstrip(_BASE64))
        if not run or (run < 24 and number > 1 and (start or run < len(line))):
            break
        is_stub = run == len(line.lstrip()) and (not start or number == 0) and not line.strip().istitle()
        if run >= 24 or is_stub:
            first = offset + start + len(line) - run
        end = start
    return first
