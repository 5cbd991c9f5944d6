"""`reeve redact`."""

import codecs
import os
import select
import sys

import click

from reeve.cli.opening import open_redactor
from reeve.core.home import Home, current_user
from reeve.secrets.privacy import Privacy
from reeve.warden.warden import Warden

_CHUNK_BYTES = 1 << 18
_QUIET_SECONDS = 0.2


@click.command()
@click.option("--privacy", is_flag=True, help="Also hide addresses, names, account ids and variables.")
@click.option(
    "--live",
    is_flag=True,
    help="Pass on whole lines whenever the input pauses, as for `tail -f`. What follows a pause cannot then mark"
    " an earlier line as secret. On a terminal this is the default.",
)
def redact(privacy: bool, live: bool) -> None:
    """Copy standard input to standard output with its secrets hidden. Nothing is stored."""
    redactor, patterns = open_redactor(), Warden(Home().path).policy(os.getcwd()).secret_patterns
    redactor.configure(patterns, Privacy.of(os.environ, current_user()) if privacy else None)
    stream, decode = redactor.stream(), codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
    while chunk := os.read(sys.stdin.fileno(), _CHUNK_BYTES):
        _write(stream.feed(decode(chunk)))
        if (live or sys.stdout.isatty()) and not select.select([sys.stdin], [], [], _QUIET_SECONDS)[0]:
            _write(stream.flush())
    _write(stream.feed(decode(b"", True)) + stream.finish())


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()
