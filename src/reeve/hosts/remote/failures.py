"""Why ssh gave no shell, in words that say what to do next."""

import re
import shlex

from reeve.core.config import HostEntry
from reeve.core.errors import ErrorKind, ReeveError
from reeve.hosts.remote.channel import last_words

# The first that matches wins. `{said}` is the line that matched, and `{ssh}` the command that a person would type.
_CAUSES: tuple[tuple[str, ErrorKind, str], ...] = (
    (
        r"(?i)host key for .* has changed|Offending \S+ key|REVOKED HOST KEY",
        "failed_precondition",
        "Refused to connect to {host}: a host key has changed or is revoked ({said}). Someone may be intercepting the "
        "connection. If the change is expected, a person can remove the old key with `ssh-keygen -R` and run `{ssh}`.",
    ),
    (
        r"Host key verification failed",
        "failed_precondition",
        "Refused to connect to {host}: its host key, or that of its jump host, is not known. "
        "A person can check the fingerprint and accept it by running `{ssh}`.",
    ),
    (
        r"Permission denied \(|Too many authentication failures",
        "unauthenticated",
        "The login to {host} was refused ({said}). Check the user, and the key or the host's `password_secret`. "
        "A key with a passphrase must be in the SSH agent.",
    ),
    (
        r"Could not resolve|connect to host|open failed|(?i:timed out)|Connection (closed|reset)",
        "unavailable",
        "{host} is unreachable ({said}). Check its address, and that it is up, with `{ssh}`.",
    ),
    (
        r"bash: .*not found|Unknown command.*bash",
        "unsupported",
        "Reeve needs bash on {host}, and it is not installed ({said}).",
    ),
)


def ssh_failure(host: str, entry: HostEntry, stderr: str) -> ReeveError:
    ssh = shlex.join(["ssh", *entry.ssh_options, entry.ssh])
    for pattern, kind, message in _CAUSES:
        for line in stderr.splitlines():
            if re.search(pattern, line):
                return ReeveError(kind, message.format(host=host, said=last_words(line), ssh=ssh))
    return ReeveError("unavailable", f"Cannot get a shell on {host}: {last_words(stderr)}. Try `{ssh}`.")
