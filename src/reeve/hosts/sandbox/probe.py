"""A script that looks around a new sandbox, because an engine may ignore an option without a word."""

import shlex

from reeve.core.config import Profile
from reeve.hosts.sandbox.layout import Layout

SOUND = b"sound\n"
_ALWAYS = r"""
fail() { echo "$1" >&2; exit 1; }
[[ $(</proc/self/status) =~ CapEff:[[:space:]]+0+$'\n' ]] || fail "commands keep some capabilities."
[[ $(</proc/net/route) =~ $'\n'[^l] ]] && fail "commands have a route to the network."
[[ $(</proc/mounts) =~ [^[:space:]]\ /\ [^\ ]+\ ro[,\ ] ]] || fail "the root file system is writable."
"""
# gVisor's kernel gives its name, or in older releases a fixed date.
_GVISOR = """
[[ $(</proc/version) =~ gvisor|"Jan 10 15:06:54 PST 2016" ]] || fail "the container does not run under gVisor."
"""
_PROXY = r"""
[[ $HTTP_PROXY ]] || fail "sandbox_network needs python3 in the sandbox, to relay traffic. Add it to the image."
exec 3<>"/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}" && printf '\r\n\r\n' >&3 && read -r _ <&3 ||
    fail "the proxy is out of reach from inside, as with an engine in a virtual machine. Unset sandbox_network."
"""


def probe(profile: Profile, layout: Layout) -> str:
    """It uses only what is built into bash, changes nothing, and prints `SOUND` or else a fault."""
    lines = [_ALWAYS, _GVISOR * (profile.sandbox_runtime == "gvisor"), _PROXY * bool(profile.sandbox_network)]
    mounts = layout.mounts()
    for mount in mounts:
        path = shlex.quote(mount.path)
        if mount.access == "read":
            lines.append(f'[[ -w {path} && ! -S {path} ]] && fail {path}" is writable."')
        elif mount.access == "hidden" and not any(it.path.startswith(f"{mount.path}/") for it in mounts):
            test = f"compgen -G {path}/'*' >/dev/null" if mount.is_folder else f"[[ -s {path} || -S {path} ]]"
            lines.append(f'{test} && fail {path}" is not hidden."')
    return "\n".join([*lines, f"printf {shlex.quote(SOUND.decode())}"])
