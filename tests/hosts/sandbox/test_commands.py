"""Commands in real sandboxes."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from support.installation import until

from reeve.core.errors import ReeveError
from reeve.hosts.host import Command
from reeve.hosts.sandbox import check
from reeve.hosts.spool import Witness

pytestmark = pytest.mark.heavy
HOLD = "touch up; until [ -e go ]; do sleep 0.05; done"
FETCH = r"""fetch() {
    exec 3<>"/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}"; printf 'GET http://%s HTTP/1.1\r\n\r\n' "$1" >&3; cat <&3
}
"""
DRIVER = """
import asyncio, os, sys, msgspec
from reeve.core.config import Profile
from reeve.core.home import Home
from reeve.hosts.host import Command
from reeve.hosts.sandbox import SandboxedHost

async def main():
    host = SandboxedHost(msgspec.json.decode(sys.argv[1], type=Profile), os.getcwd(), os.environ, Home(), print)
    print(witness := await host.prepare(sys.argv[2]), flush=True)
    await host.run(Command(script=sys.argv[3], cwd=None, timeout_s=60), witness)

asyncio.run(main())
"""


def runtimes(*names):
    return pytest.mark.parametrize("site", names, indirect=True)


@runtimes("bubblewrap", "podman", "docker", "gvisor")
def test_a_command_is_confined(site, new_server):
    allowed, other = new_server(), new_server()
    site.env |= {"ODD": "a'b\n$c \udcff", "HTTPS_PROXY": "http://proxy.invalid", "NO_PROXY": "*"}
    host = site.host(sandbox_network=(allowed.address,), sandbox_grants=("~/.aws", "~/.kube/config"))
    script = f"""{FETCH}
        printf '%s|%s|%s\\n' "$ODD" "$NO_PROXY" "$PWD"; [ "$HTTPS_PROXY" = "$HTTP_PROXY" ] || echo private proxy
        cat ~/.ssh/id ~/.aws/* ~/.kube/* ~/.netrc master.key deep/home/* {site.outside}/file {site.tmp}/*/record
        touch made "$TMPDIR/scratch" && echo wrote
        for path in {site.outside}/new ~/.aws/new deep/home/new .git/hooks/new .git/config .reeve/new; do
            (echo changed >> "$path")
        done
        mv .git git; mv deep shallow; rm master.key
        (exec 3<>/dev/tcp/127.0.0.1/{allowed.server_port}) && echo private route
        [[ $(cat /proc/[0-9]*/cmdline) = *@(supervisor|keeper).py* ]] && echo private process
        fetch {allowed.address}/yes; fetch {other.address}/no; fetch {other.address}/again
        exit 93
    """
    outcome = site.run(host, script)
    lines = outcome.stdout.head.decode(errors="surrogateescape").splitlines()
    assert (outcome.ending, outcome.code) == ("exited", 93)
    assert lines[:2] == ["a'b", f"$c \udcff||{site.work}"]
    assert [line for line in lines if "private" in line] == ["private .aws/credentials", "private .kube/config"]
    assert {"wrote", "served /yes", "HTTP/1.1 403 Forbidden"} <= set(lines)
    assert {path.name for path in site.work.iterdir()} == {".git", ".reeve", "deep", "made", "master.key", "user"}
    assert not [*site.root.rglob("new"), *site.root.rglob("scratch")]
    assert (site.work / ".git/config").read_text() == "[core]\n"
    assert [refusal[1:] for refusal in site.refusals] == [("127.0.0.1", other.server_port)]
    assert outcome.stderr.head.count(f"refused a connection to {other.address}".encode()) == 1
    assert not other.seen


@runtimes("bubblewrap", "podman")
def test_read_only_leaves_only_the_temporary_folder_writable(site):
    outcome = site.run(site.host(sandbox="read-only"), "touch made; cat .git/config > /tmp/copy; cat /tmp/copy")
    assert outcome.stdout.head == b"[core]\n"
    assert not (site.work / "made").exists()


@runtimes("bubblewrap", "podman", "docker", "gvisor")
def test_a_stop_is_graceful_and_then_firm(site):
    host = site.host(grace_s=1)
    script = "trap 'sleep 0.1; echo tidied' INT; touch up; while :; do echo >> beat; sleep 0.05; done"
    witness = site.start(host, script)
    until((site.work / "up").exists)
    outcome = site.wait(host.recover(witness, stop=True))
    outcome.release()
    assert (outcome.ending, outcome.stdout.head) == ("stopped", b"tidied\n")
    assert site.run(host, "rm beat; sleep 0.2; [ ! -e beat ]").code == 0


@runtimes("bubblewrap", "podman")
def test_a_command_outlives_its_driver_with_its_network_and_leaves_nothing_behind(site, new_server, request):
    allowed, call_id = new_server(), f"call_{os.urandom(6).hex()}"
    profile = msgspec.json.encode(site.profile(sandbox_network=(allowed.address,)))
    script = f"{FETCH}{HOLD}; fetch {allowed.address}/late; fetch elsewhere.invalid/; exit 93"
    argv = [sys.executable, "-c", DRIVER, profile, call_id, script]
    with subprocess.Popen(argv, cwd=site.work, env=site.env, stdout=subprocess.PIPE, text=True) as driver:
        witness = driver.stdout.readline().strip()
        until((site.work / "up").exists)
        driver.kill()
    (site.work / "go").touch()
    outcome = site.wait(site.host().recover(witness, stop=False))
    outcome.release()
    assert (outcome.code, b"served /late" in outcome.stdout.head) == (93, True)
    assert site.refusals == [(call_id, "elsewhere.invalid", 80)]
    until(lambda: not any(site.tmp.iterdir()))
    if site.runtime == "podman":
        until(lambda: not request.getfixturevalue("engine").containers())


@runtimes("podman")
def test_a_container_serves_many_commands_until_one_of_its_mounts_is_replaced(site):
    host = site.host()
    site.run(host, "touch /tmp/first")
    assert site.run(host, "[ -e /tmp/first ]").code == 0
    (site.work / ".git/config.lock").write_text("[new]\n")
    (site.work / ".git/config.lock").replace(site.work / ".git/config")
    assert site.run(host, "echo changed >> .git/config; cat .git/config").stdout.head == b"[new]\n"


def test_a_timeout_interrupts_and_what_a_command_leaves_running_ends_with_it(site):
    host = site.host()
    outcome = site.run(host, "trap 'echo tidied; exit' INT; sleep 30", timeout_s=1.5)
    assert (outcome.ending, outcome.stdout.head) == ("timeout", b"tidied\n")
    site.run(host, "setsid sh -c 'while :; do echo >> beat; sleep 0.02; done' & until [ -e beat ]; do :; done")
    assert site.run(host, "rm beat; sleep 0.2; [ ! -e beat ]").code == 0


def test_neither_the_script_nor_the_environment_is_in_an_argument_list_or_the_spool(site):
    site.env["TOKEN"] = mark = os.urandom(12).hex()
    host = site.host()
    witness = site.start(host, f": {mark}; {HOLD}")
    until((site.work / "up").exists)
    for path in [*Path("/proc").glob("[0-9]*/cmdline"), Path(Witness.parse(witness).folder, "record")]:
        try:
            assert mark.encode() not in path.read_bytes()
        except OSError:
            continue
    site.wait(host.recover(witness, stop=True)).release()


def test_a_daemons_socket_is_covered_wherever_it_lies_unless_it_is_granted(site):
    path = site.work / "daemon.sock"
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect({path.name!r})"
    script = shlex.join([os.path.realpath(sys.executable), "-IS", "-c", connect])
    host = site.host()
    site.run(host, "true")
    with socket.create_server(str(path), family=socket.AF_UNIX):
        assert b"ConnectionRefusedError" in site.run(host, script).stderr.head
        assert site.run(site.host(sandbox_grants=(str(path),)), script).code == 0


def test_a_link_left_by_one_command_gives_the_next_nothing(site):
    (site.work / ".reeve").rmdir()
    host = site.host()
    site.run(host, "ln -s ~/.ssh .reeve")
    for later in (host, site.host()):
        assert site.run(later, "cat .reeve/id").stdout.head == b""


def test_a_missing_directory_is_named(site):
    host = site.host()
    command = Command(script="touch made", cwd=str(site.outside), timeout_s=9)
    outcome = site.wait(host.run(command, site.wait(host.prepare("call_missing"))))
    outcome.release()
    assert f"has no directory {site.outside}".encode() in outcome.stderr.head


def refusal(site, cwd=None, **settings):
    with pytest.raises(ReeveError) as raised:
        site.wait(check(site.profile(**settings), str(cwd or site.work), site.env, site.home))
    return raised.value.message


def test_nothing_runs_where_isolation_cannot_be_had(site):
    assert "belongs to Reeve" in refusal(site, site.home.path)
    assert "other programs" in refusal(site, "/tmp")
    assert "sandbox_grants" in refusal(site, site.user / ".ssh")
    assert "belongs to Reeve" in refusal(site, sandbox_grants=(str(site.home.key),))
    assert "does not exist" in refusal(site, sandbox_grants=("~/.awz",))
    assert "needs a sandbox_image" in refusal(site, sandbox_runtime="podman", sandbox_image=None)
    for folder in (site.work, site.outside):
        (folder / "bwrap").write_text('#!/bin/bash\nwhile [ "$1" != bash ]; do shift; done; shift; exec "$BASH" "$@"\n')
        (folder / "bwrap").chmod(0o755)
    site.env["PATH"] = str(site.work)
    assert "`bwrap` is not on PATH" in refusal(site)
    site.env["PATH"] = str(site.outside)
    assert "cannot be enforced" in refusal(site)
    host = site.host()
    for _ in range(2):
        with pytest.raises(ReeveError, match="cannot be enforced"):
            site.run(host, "touch made")
    assert not (site.work / "made").exists()


@runtimes("podman")
def test_a_container_that_does_not_start_or_does_not_isolate_is_refused(site, need):
    assert "no-such-image" in refusal(site, sandbox_image="localhost/no-such-image")
    careless = f'#!/bin/bash\nexec {need("podman")} "${{@/--cap-drop=ALL/--cap-add=KILL}}"\n'
    (site.outside / "podman").write_text(careless)
    (site.outside / "podman").chmod(0o755)
    site.env["PATH"] = f"{site.outside}:{site.env['PATH']}"
    assert "capabilities" in refusal(site)
    until(lambda: not any(site.tmp.iterdir()))
