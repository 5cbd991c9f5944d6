"""Fake credentials, built from a seed so that none is committed."""

import base64
import random
import re
import string
import textwrap
import uuid

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "alnum": ALNUM,
    "lower": string.ascii_lowercase + string.digits,
    "upper32": string.ascii_uppercase + "234567",
    "digits": string.digits,
    "hex": string.digits + "abcdef",
    "b64": ALNUM + "+/",
    "b64url": ALNUM + "-_",
    "password": ALNUM + "!#%*+-_.^~",
}


def fill(template, seed=0):
    """`template` with each `{alphabet:length}`, `{uuid}`, `{jwt}` and `{pem}` drawn at random, and ⏎ as a newline."""
    rng = random.Random(f"{seed}{template}")

    def draw(alphabet, length):
        return "".join([rng.choice(ALPHABETS[alphabet][:62]), *rng.choices(ALPHABETS[alphabet], k=length - 1)])

    def field(match):
        match match[0]:
            case "{uuid}":
                return str(uuid.UUID(bytes=rng.randbytes(16), version=4))
            case "{jwt}":
                parts = b'{"alg":"ES256"}', b'{"sub":"%d"}' % rng.getrandbits(40), rng.randbytes(64)
                return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
            case "{pem}":
                body = textwrap.wrap(draw("b64", 600), 64)
                return "\n".join([armour("BEGIN"), *body, armour("END")])
        return draw(match[1], int(match[2]))

    return re.sub(rf"\{{(?:uuid|jwt|pem|({'|'.join(ALPHABETS)}):(\d+))\}}", field, template).replace("⏎", "\n")


def armour(edge):
    return f"-----{edge} RSA PRIVATE KEY-----"


def sample(template, seed=0):
    """The filled text, and the secrets in it that the template marks with «...»."""
    text = fill(template, seed)
    return re.sub("[«»]", "", text), re.findall("«(.*?)»", text, re.DOTALL)
