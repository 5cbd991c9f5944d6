"""A script that looks around a new sandbox, because an engine may ignore an option without a word."""

import shlex
from collections.abc import Iterator, Sequence

from reeve.core.agent_config import AgentConfig
from reeve.core.config import Profile
from reeve.hosts.sandbox.layout import Layout, Mount

SOUND = b"sound\n"
_ALWAYS = r"""
fail() { echo "$1" >&2; exit 1; }
[[ $(</proc/self/status) =~ CapEff:[[:space:]]+0+$'\n' ]] || fail "commands keep some capabilities."
"""
_NO_NETWORK = r"""
[[ $(</proc/net/route) =~ $'\n'[^l] ]] && fail "commands have a route to the network."
"""
_READ_ONLY_ROOT = r"""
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
# Without root an engine may ignore limits. A control group shows them, and gVisor shows only that on memory.
_MEMORY = """
read -r most 2>/dev/null </sys/fs/cgroup/memory.max ||
    read -r most 2>/dev/null </sys/fs/cgroup/memory/memory.limit_in_bytes ||
    {{ read -r _ most _ </proc/meminfo && most=$((most * 1024)); }}
[[ $most =~ ^[0-9]+$ ]] && ((most <= {most})) || fail "the limit on memory is not in force."
"""
_CPUS = """
read -r quota _ 2>/dev/null </sys/fs/cgroup/cpu.max || read -r quota 2>/dev/null </sys/fs/cgroup/cpu/cpu.cfs_quota_us
[[ $quota =~ ^[0-9]+$ ]] || fail "the limit on CPUs is not in force."
"""


def probe(profile: Profile, layout: Layout) -> str:
    """It uses only what is built into bash, changes nothing, and prints `SOUND` or else a fault."""
    lines = [_ALWAYS, _NO_NETWORK, _READ_ONLY_ROOT, _GVISOR * (profile.sandbox_runtime == "gvisor")]
    lines += [_PROXY * bool(profile.sandbox_network), *_mount_checks(layout.mounts())]
    return "\n".join([*lines, f"printf {shlex.quote(SOUND.decode())}"])


def resident_probe(config: AgentConfig, runtime: str, mounts: Sequence[Mount]) -> str:
    """The same for a plugin's container. Its exit status tells."""
    lines = [_ALWAYS, _NO_NETWORK * (not config.network), _READ_ONLY_ROOT * config.read_only_root]
    lines += [_GVISOR if runtime == "gvisor" else _CPUS * bool(config.cpus)]
    lines += [_MEMORY.format(most=config.memory_bytes) * bool(config.memory), *_mount_checks(mounts)]
    return "\n".join([*lines, "true"])


def _mount_checks(mounts: Sequence[Mount]) -> Iterator[str]:
    for mount in mounts:
        path = shlex.quote(mount.path)
        if mount.access == "read":
            yield f'[[ -w {path} && ! -S {path} ]] && fail {path}" is writable."'
        elif mount.access == "hidden" and not any(it.path.startswith(f"{mount.path}/") for it in mounts):
            test = f"compgen -G {path}/'*' >/dev/null" if mount.is_folder else f"[[ -s {path} || -S {path} ]]"
            yield f'{test} && fail {path}" is not hidden."'
